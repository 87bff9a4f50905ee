import { Annotations, Aspects, CfnResource, Names, Stack } from 'aws-cdk-lib';
import * as ssm from 'aws-cdk-lib/aws-ssm';
import { Construct, IConstruct } from 'constructs';
import { propertiesOf, serverOf } from './served';

const KUBECTL_TYPE = /^Custom::AWSCDK-EKS-(KubernetesResource|HelmChart|KubernetesPatch|KubernetesObjectValue)$/;

/** The deployments that move a stack from CDK's kubectl provider to gco. */
export enum MigrationStep {
  /** First, with the app otherwise as it is: CloudFormation is told to retain the Kubernetes resources. */
  RETAIN = 'RETAIN',
  /** Then, with gco as the cluster's provider: new resources take the objects over in place. */
  ADOPT = 'ADOPT',
}

/** Settings of a `Migration`. */
export interface MigrationProps {
  /** The deployment that this is. */
  readonly step: MigrationStep;
}

/**
 * Moves the charts, manifests and patches of its stack from CDK's provider to gco, and keeps every object.
 *
 * While it is in the stack, removing one of those from the app deletes nothing. Remove it once ADOPT is deployed.
 */
export class Migration extends Construct {
  constructor(scope: Construct, id: string, props: MigrationProps) {
    super(scope, id);
    const [stack, adopts] = [Stack.of(this), props.step === MigrationStep.ADOPT];
    // Without the first step, the second would have CDK's provider delete everything. So the first leaves a parameter,
    // and CloudFormation refuses to start the second unless it can read that.
    const name = `/gco-cdk/${Names.uniqueResourceName(stack, { maxLength: 200 })}/deploy-step-RETAIN-first`;
    const value = adopts ? ssm.StringParameter.valueForStringParameter(this, name) : 'done';
    // Its logical id must not depend on this construct's id, which the app may change between the steps.
    new ssm.CfnParameter(stack, 'GcoMigration', { type: 'String', name, value });

    const visit = (node: IConstruct) => {
      if (isKubectlResource(node)) {
        (adopts && serverOf(node) ? adopt : retain)(node);
      }
    };
    Aspects.of(stack).add({ visit });
    this.node.addValidation({ validate: () => mistakes(stack, adopts) });
    Annotations.of(this).addInfo(
      'Until this Migration is removed, a Kubernetes resource that is deleted leaves its objects.',
    );
  }
}

/** An override, since a removal policy from elsewhere in the app could replace an ordinary one. */
function retain(resource: CfnResource): void {
  resource.addOverride('DeletionPolicy', 'Retain');
  resource.addOverride('UpdateReplacePolicy', 'Retain');
}

function adopt(resource: CfnResource): void {
  // A ServiceToken cannot change, so this has to be another resource. Its construct keeps its path, and so a chart
  // keeps its default release name.
  resource.overrideLogicalId(`${Stack.of(resource).resolve(resource.logicalId) as string}Gco`);
  // Like the old resource, it deletes nothing until the move is over.
  resource.addPropertyOverride('DeletionPolicy', 'Retain');
  if (propertiesOf(resource).PatchType === 'json') {
    resource.addPropertyOverride('AlreadyApplied', true);
  }
}

function mistakes(stack: Stack, adopts: boolean): string[] {
  const served = stack.node
    .findAll()
    .filter(isKubectlResource)
    .map((resource) => serverOf(resource) !== undefined);
  if (adopts && !served.includes(true)) {
    return [
      'step ADOPT finds nothing that gco serves; use gco.Cluster, or gco.KubectlProvider for an imported cluster',
    ];
  }
  if (!adopts && !served.includes(false)) {
    return ["step RETAIN finds nothing that CDK's provider serves; deploy it before you change the cluster's provider"];
  }
  return [];
}

function isKubectlResource(node: IConstruct): node is CfnResource {
  return CfnResource.isCfnResource(node) && KUBECTL_TYPE.test(node.cfnResourceType);
}
