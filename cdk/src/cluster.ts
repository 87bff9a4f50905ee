import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { CfnCluster } from 'aws-cdk-lib/aws-eks';
import { Construct } from 'constructs';
import { mistake } from './errors';
import { checkGetterIsHonoured } from './getter-check';
import { KubectlProvider } from './kubectl-provider';
import { Provider, ProviderProps } from './provider';

/** The settings of an `aws-eks-v2` cluster, without `kubectlProviderOptions`, and gco's. */
export interface ClusterProps extends eks.ClusterProps {
  /**
   * Settings for the cluster's own provider.
   *
   * @default - with a private endpoint, the functions get the cluster's private subnets and its security group
   */
  readonly providerOptions?: ProviderProps;

  /**
   * A provider to use instead, such as one that several clusters share.
   *
   * @default - the cluster has its own
   */
  readonly provider?: Provider;
}

/** The base constructor may read the getter, before this class has any fields. */
let propsUnderConstruction: ClusterProps | undefined;

function baseProps(scope: Construct, id: string, props: ClusterProps): eks.ClusterProps {
  const { provider, providerOptions, ...base } = props;
  if (base.kubectlProviderOptions) {
    throw mistake(scope, `${id}: gco needs no kubectl layer; remove kubectlProviderOptions, or use providerOptions`);
  }
  if (provider && providerOptions) {
    throw mistake(scope, `${id}: give provider or providerOptions, not both`);
  }
  checkGetterIsHonoured(scope);
  propsUnderConstruction = props;
  return base;
}

/** An `aws-eks-v2` cluster whose charts, manifests, service accounts and load balancer controller go through gco. */
export class Cluster extends eks.Cluster {
  constructor(scope: Construct, id: string, props: ClusterProps) {
    super(scope, id, baseProps(scope, id, props));
    this.gco();
    propsUnderConstruction = undefined;
  }

  /** The provider that serves the cluster. Grant it the right to read private charts. */
  public get provider(): Provider {
    return this.gco().provider;
  }

  public override get kubectlProvider(): eks.IKubectlProvider | undefined {
    return this.gco();
  }

  private gco(): KubectlProvider {
    const made = this.node.tryFindChild('GcoKubectl') as KubectlProvider | undefined;
    if (made) {
      return made;
    }
    const props = propsUnderConstruction!;
    const provider = props.provider ?? new Provider(this, 'Gco', this.providerProps(props));
    provider._checkReaches(this);
    const kubectl = new KubectlProvider(this, 'GcoKubectl', { clusterName: this.clusterName, provider });
    kubectl._rules.push(...provider._admitTo(this.clusterSecurityGroup, kubectl));
    return kubectl;
  }

  private providerProps({ providerOptions: options = {}, vpcSubnets = [] }: ClusterProps): ProviderProps {
    const network = (this.node.defaultChild as CfnCluster).resourcesVpcConfig as CfnCluster.ResourcesVpcConfigProperty;
    const publicIds = this.vpc.publicSubnets.map((subnet) => subnet.subnetId);
    const ofCluster = (subnets: ec2.ISubnet[]) =>
      subnets.filter(({ subnetId }) => network.subnetIds.includes(subnetId));
    const chosen = vpcSubnets.flatMap((selection) => selection.subnets ?? []);
    // Subnets with a way out come first, since most charts are on the internet.
    const subnets = [this.vpc.privateSubnets, this.vpc.isolatedSubnets, chosen]
      .map((group) => ofCluster(group).filter(({ subnetId }) => !publicIds.includes(subnetId)))
      .find((group) => group.length > 0);
    const isInside = options.vpcSubnets ?? options.securityGroups ?? (network.endpointPrivateAccess && subnets);
    if (options.vpc ? options.vpc !== this.vpc : !isInside) {
      return options;
    }
    return {
      ...options,
      vpc: this.vpc,
      // Lambda takes 16 at most.
      vpcSubnets: options.vpcSubnets ?? (subnets && { subnets: subnets.slice(0, 16) }),
      securityGroups: options.securityGroups ?? [this.clusterSecurityGroup],
    };
  }
}
