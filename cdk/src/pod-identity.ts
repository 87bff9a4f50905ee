// Roles for service accounts, by EKS Pod Identity, and the rights of the shipped add-ons.
import { Aws } from 'aws-cdk-lib';
import { CfnPodIdentityAssociation } from 'aws-cdk-lib/aws-eks';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { statementsOf } from './principal';
import { Template } from './template';

/** The shipped add-ons that call AWS. `policy` is a resource of the platform's `controller-roles.yaml`. */
export const NEED_RIGHTS: Record<string, { serviceAccount: string; policy: string }> = {
  'aws-load-balancer-controller': { serviceAccount: 'aws-load-balancer-controller', policy: 'LoadBalancerPolicy' },
  keda: { serviceAccount: 'keda-operator', policy: 'KedaPolicy' },
};

export function shippedRights(scope: Construct, name: string, clusterName: string, vpcId = '*'): iam.PolicyStatement[] {
  const template = new Template(scope, 'controller-roles.json', {
    ClusterName: clusterName,
    VpcId: vpcId,
    JobQueueArn: `arn:${Aws.PARTITION}:sqs:${Aws.REGION}:${Aws.ACCOUNT_ID}:*`,
  });
  return statementsOf(template.properties(NEED_RIGHTS[name].policy));
}

export class PodIdentity extends Construct {
  public readonly role: iam.Role;

  constructor(scope: Construct, id: string, clusterName: string, namespace: string, serviceAccount: string) {
    super(scope, id);
    const assumedBy = new iam.ServicePrincipal('pods.eks.amazonaws.com').withSessionTags();
    this.role = new iam.Role(this, 'Role', { assumedBy });
    const roleArn = this.role.roleArn;
    new CfnPodIdentityAssociation(this, 'Association', { clusterName, namespace, serviceAccount, roleArn });
  }
}
