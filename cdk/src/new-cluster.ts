// What gco needs of a cluster that the app itself makes.
import { CfnResource, Token } from 'aws-cdk-lib';
import * as eksV1 from 'aws-cdk-lib/aws-eks';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { IConstruct } from 'constructs';

const NODES = [
  'AWS::EKS::Nodegroup',
  'AWS::EKS::FargateProfile',
  'Custom::AWSCDK-EKS-FargateProfile',
  'AWS::AutoScaling::AutoScalingGroup',
];

/** `undefined` for an imported cluster. */
export function asNew(cluster: IConstruct): eks.Cluster | eksV1.Cluster | undefined {
  return cluster instanceof eks.Cluster || cluster instanceof eksV1.Cluster ? cluster : undefined;
}

/** The cluster's node groups and Fargate profiles, except any that the app has put after `addons`, as for a CNI. */
export function nodesOf(cluster: IConstruct, addons: IConstruct): IConstruct[] {
  const holdsAddons = (other: IConstruct) => addons.node.scopes.includes(other) || other.node.scopes.includes(addons);
  const waits = (node: IConstruct) => node.node.scopes.some((scope) => scope.node.dependencies.some(holdsAddons));
  const isNodes = (node: IConstruct) => CfnResource.isCfnResource(node) && NODES.includes(node.cfnResourceType);
  return cluster.node.findAll().filter((node) => isNodes(node) && !waits(node));
}

/** Adds the agent, unless the cluster is imported or has Auto Mode, whose nodes have it built in. */
export function podIdentityAgentOf(cluster: IConstruct): IConstruct | undefined {
  const compute = (cluster.node.defaultChild as eksV1.CfnCluster | undefined)?.computeConfig;
  const isAutoMode = (compute as eksV1.CfnCluster.ComputeConfigProperty | undefined)?.enabled === true;
  return isAutoMode ? undefined : asNew(cluster)?.eksPodIdentityAgent;
}

/** Whether its endpoint takes any address, as a function outside a VPC needs. True if that is not known. */
export function isOpen(cluster: IConstruct): boolean {
  const network = (cluster.node.defaultChild as eksV1.CfnCluster | undefined)?.resourcesVpcConfig ?? {};
  const { endpointPublicAccess, publicAccessCidrs } = network as Partial<eksV1.CfnCluster.ResourcesVpcConfigProperty>;
  const takesAll = (range: string) => range === '0.0.0.0/0' || Token.isUnresolved(range);
  const ranges = publicAccessCidrs ?? [];
  return endpointPublicAccess !== false && (ranges.length === 0 || Token.isUnresolved(ranges) || ranges.some(takesAll));
}
