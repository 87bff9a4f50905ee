import * as iam from 'aws-cdk-lib/aws-iam';
import { DependencyGroup } from 'constructs';

/** Several roles as one grantee. CDK's CompositePrincipal would add nothing to their own policies. */
export class Roles extends iam.PrincipalBase {
  public override readonly principalAccount: string | undefined;

  constructor(private readonly roles: iam.IRole[]) {
    super();
    this.principalAccount = roles[0].principalAccount;
  }

  public get policyFragment(): iam.PrincipalPolicyFragment {
    return new iam.PrincipalPolicyFragment({ AWS: this.roles.map((role) => role.roleArn) });
  }

  public override addToPrincipalPolicy(statement: iam.PolicyStatement): iam.AddToPrincipalPolicyResult {
    const results = this.roles.map((role) => role.addToPrincipalPolicy(statement));
    return {
      statementAdded: results.every((result) => result.statementAdded),
      policyDependable: new DependencyGroup(...results.flatMap((result) => result.policyDependable ?? [])),
    };
  }

  public dedupeString(): string {
    return `Roles:${this.roles.map((role) => role.roleArn).join(',')}`;
  }
}

/** The statements of a policy in a template, without their ids, which could clash with the role's other statements. */
export function statementsOf(policy: unknown): iam.PolicyStatement[] {
  const { Statement } = (policy as { PolicyDocument: { Statement: object[] } }).PolicyDocument;
  return Statement.map((statement) => iam.PolicyStatement.fromJson({ ...statement, Sid: undefined }));
}
