// Which of the provider template's resources each use of a provider needs.
import { CfnResource, Names, Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct, IConstruct, IDependable } from 'constructs';
import { statementsOf } from './principal';
import type { ProviderProps } from './provider';
import { Template } from './template';

const ACCESS_ENTRY = 'AWS::EKS::AccessEntry';
// In each of these lists, the resources that those refer to come with them.
const COMMON = ['StateBucketPolicy', 'EmptyStateBucket'];
const ADDONS = ['HelmInstallStateMachine', 'StoppedRunsPermission', 'FailedRunAlarm'];
const BUNDLE_READERS = [
  'OrchestratorRole',
  'KubectlApplierRole',
  'HelmInstallerRole',
  'GaRegistrationRole',
  'TeardownRole',
];

export interface KubectlPart {
  readonly serviceToken: string;
  /** What a resource must be created after, and so deleted before. */
  readonly needs: IDependable[];
}

export interface AddonsPart {
  readonly guardToken: string;
  readonly teardownToken: string;
  readonly addonsToken: string;
  readonly bundleReaders: iam.IRole[];
  readonly needs: IDependable[];
}

export class Parts {
  /** Access entries by the part and the cluster's name. A role can have only one on a cluster. */
  private readonly entries = new Map<string, CfnResource[]>();
  private preparedOwnRole = false;

  constructor(
    private readonly scope: Construct,
    private readonly template: Template,
    private readonly props: ProviderProps,
    private readonly routes?: IDependable,
  ) {}

  /** The kubectl provider, with access to a cluster. Its access entry goes into `scope`. */
  public kubectl(clusterName: string, scope: Construct): KubectlPart {
    const [role, template] = [this.kubectlRole(), this.template.nested('KubectlProvider')];
    // Lambda checks the role's right to join the VPC when it creates the function.
    template.resource('Function').node.addDependency(...(this.props.kubectlRole ? [role] : []));
    const entries = this.once(`kubectl/${clusterName}`, () => [
      template
        .with({ ClusterName: clusterName, 'Role.Arn': this.props.kubectlRole?.roleArn })
        .resource('AccessEntry', scope),
    ]);
    return { serviceToken: template.output('ServiceToken'), needs: [...this.common(), role, ...entries] };
  }

  /** The functions and machines behind `Addons`, with access to a cluster. */
  public addons(cluster: IConstruct, clusterName: string, stack: Stack): AddonsPart {
    const entries = this.once(`addons/${clusterName}`, () => {
      // Not under the Addons construct, which may be renamed, or share the cluster with another.
      const scope = new Construct(
        stack,
        `${Names.nodeUniqueId(cluster.node)}-GcoAccess${this.scope.node.addr.slice(2, 10)}`,
      );
      const template = this.template.with({ ClusterName: clusterName });
      return template.named(ACCESS_ENTRY).map((name) => template.resource(name, scope));
    });
    const machinery = ADDONS.map((name) => this.template.resource(name));
    return {
      guardToken: this.template.output('GuardServiceToken'),
      teardownToken: this.template.output('TeardownServiceToken'),
      addonsToken: this.template.output('AddonsServiceToken'),
      bundleReaders: BUNDLE_READERS.map((name) => this.role(name, this.template.resource(name))),
      needs: [...this.common(), ...machinery, this.installerRole(), ...entries],
    };
  }

  public planStatements(): iam.PolicyStatement[] {
    return statementsOf(this.template.properties('PlanPolicy'));
  }

  public installerRole(): iam.IRole {
    return this.role('HelmInstallerRole', this.template.resource('HelmInstallerRole'));
  }

  public kubectlRole(): iam.IRole {
    const [own, template] = [this.props.kubectlRole, this.template.nested('KubectlProvider')];
    if (!own) {
      return this.role('KubectlRole', template.resource('Role'));
    }
    if (!this.preparedOwnRole) {
      this.preparedOwnRole = true;
      const policies = [template.properties('Policy'), ...((template.property('Role', 'Policies') ?? []) as unknown[])];
      policies.flatMap(statementsOf).forEach((statement) => own.addToPrincipalPolicy(statement));
      this.props.managedPolicies?.forEach((policy) => own.addManagedPolicy(policy));
    }
    return own;
  }

  private common(): IDependable[] {
    return [...COMMON.map((name) => this.template.resource(name)), ...(this.routes ? [this.routes] : [])];
  }

  /** A role of the template as one that takes grants, which become a policy under the returned construct. */
  private role(name: string, resource: CfnResource): iam.IRole {
    const id = `${name}Grants`;
    const made = this.scope.node.tryFindChild(id) as iam.IRole | undefined;
    return made ?? iam.Role.fromRoleName(this.scope, id, resource.ref, { defaultPolicyName: 'grants' });
  }

  private once(key: string, make: () => CfnResource[]): CfnResource[] {
    if (!this.entries.has(key)) {
      this.entries.set(key, this.props.accessEntries === false ? [] : make());
    }
    return this.entries.get(key)!;
  }
}
