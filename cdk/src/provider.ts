import { Names, Size, Stack } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as eksV1 from 'aws-cdk-lib/aws-eks';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as sns from 'aws-cdk-lib/aws-sns';
import { Construct, IConstruct } from 'constructs';
import { isOpen } from './new-cluster';
import { mistake } from './errors';
import { Parts } from './parts';
import { Roles } from './principal';
import { Fields } from './resources';
import { Template } from './template';

/** Settings of a `Provider`. */
export interface ProviderProps {
  /**
   * The VPC for the functions that connect to the cluster.
   *
   * @default - none, which needs a public endpoint that is open to every address
   */
  readonly vpc?: ec2.IVpc;

  /**
   * Subnets of `vpc`, with a route to the cluster, to AWS's services and to the charts.
   *
   * @default - the private subnets
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * Security groups that may reach the cluster's API on port 443.
   *
   * @default - a new one, which you let in through `connections`
   */
  readonly securityGroups?: ec2.ISecurityGroup[];

  /**
   * A role of your own for the function that serves charts and manifests. It is granted what that needs.
   *
   * @default - a new role
   */
  readonly kubectlRole?: iam.IRole;

  /**
   * Managed policies for the roles that read charts and secrets.
   *
   * @default - none
   */
  readonly managedPolicies?: iam.IManagedPolicy[];

  /**
   * Whether to give the functions' roles access entries on the clusters that they serve.
   *
   * @default true
   */
  readonly accessEntries?: boolean;

  /**
   * A chart repository (https or s3) that replaces every chart's address.
   *
   * @default - none
   */
  readonly chartMirror?: string;

  /**
   * Secret references may read the secrets named PREFIX* and the parameters named /PREFIX*.
   *
   * @default "gco/"
   */
  readonly secretPrefix?: string;

  /**
   * The memory of the functions that render and apply.
   *
   * @default Size.mebibytes(512)
   */
  readonly memory?: Size;

  /**
   * Variables, such as HTTPS_PROXY, for the function that serves charts and manifests.
   *
   * @default - none
   */
  readonly kubectlEnvironment?: Record<string, string>;

  /**
   * How long logs are kept.
   *
   * @default RetentionDays.ONE_MONTH
   */
  readonly logRetention?: logs.RetentionDays;

  /**
   * Whether the log groups stay when the stack is deleted.
   *
   * @default false
   */
  readonly retainLogs?: boolean;

  /**
   * The topic to notify when a run of `Addons` fails.
   *
   * @default - none
   */
  readonly alarmTopic?: sns.ITopic;

  /**
   * The start of the functions' and state machines' names. It cannot change once it is deployed.
   *
   * @default - made from the stack's name and the construct's path
   */
  readonly namePrefix?: string;
}

/**
 * gco's functions and state machines, from the same templates that `sam deploy` takes.
 *
 * Each is made when something first needs it. A grant to the provider goes to the roles that read charts and secrets.
 */
export class Provider extends Construct implements iam.IGrantable, ec2.IConnectable {
  /** The provider of `scope`'s stack for constructs that are given none. It is outside any VPC. */
  public static of(scope: Construct): Provider {
    const stack = Stack.of(scope);
    return (stack.node.tryFindChild('GcoProvider') as Provider | undefined) ?? new Provider(stack, 'GcoProvider');
  }

  /** @internal */
  public readonly _parts: Parts;
  private readonly network?: ec2.Connections;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: ProviderProps = {},
  ) {
    super(scope, id);
    const { vpc } = props;
    if (!vpc && (props.vpcSubnets || props.securityGroups)) {
      throw mistake(this, 'vpcSubnets and securityGroups need vpc; give it too');
    }
    const subnets = vpc?.selectSubnets(props.vpcSubnets);
    if (subnets && (subnets.hasPublic || subnets.subnetIds.length === 0) && !subnets.isPendingLookup) {
      throw mistake(this, 'vpcSubnets: choose private subnets, since a function in a public one has no way out');
    }
    if (vpc) {
      const given = props.securityGroups ?? [];
      const securityGroups = given.length > 0 ? given : [new ec2.SecurityGroup(this, 'SecurityGroup', { vpc })];
      this.network = new ec2.Connections({ securityGroups });
    }
    const template = this.template({
      SubnetIds: subnets?.subnetIds.join(','),
      SecurityGroupIds: this.network?.securityGroups.map((group) => group.securityGroupId).join(','),
    });
    this._parts = new Parts(this, template, props, subnets?.internetConnectivityEstablished);
  }

  /** The security groups of the functions in the VPC. */
  public get connections(): ec2.Connections {
    if (!this.network) {
      throw mistake(this, 'it has no connections, as it is in no VPC; give it vpc');
    }
    return this.network;
  }

  public get grantPrincipal(): iam.IPrincipal {
    return new Roles([this._parts.kubectlRole(), this._parts.installerRole()]);
  }

  /** Lets a role run `gco addons plan` with no access to the cluster. This adds the planner function. */
  public grantPlan(role: iam.IRole): void {
    this._parts.planStatements().forEach((statement) => role.addToPrincipalPolicy(statement));
  }

  /**
   * Lets the functions in the VPC reach a cluster's API, unless they are in its security group.
   *
   * @internal
   */
  public _admitTo(clusterGroup: ec2.ISecurityGroup, scope: Construct): ec2.CfnSecurityGroupIngress[] {
    const groups = this.network?.securityGroups ?? [];
    if (groups.length === 0 || groups.includes(clusterGroup)) {
      return [];
    }
    const rule = { groupId: clusterGroup.securityGroupId, sourceSecurityGroupId: groups[0].securityGroupId };
    return [
      new ec2.CfnSecurityGroupIngress(scope, 'Ingress', { ...rule, ipProtocol: 'tcp', fromPort: 443, toPort: 443 }),
    ];
  }

  /**
   * Refuses a cluster of this app that would not let the functions in, which otherwise shows only once it is created.
   *
   * @internal
   */
  public _checkReaches(cluster: IConstruct): void {
    const acceptsEntries = !(cluster instanceof eksV1.Cluster) || cluster.authenticationMode?.startsWith('API');
    if (!acceptsEntries && this.props.accessEntries !== false) {
      throw mistake(cluster, 'gco needs access entries; set authenticationMode to API_AND_CONFIG_MAP');
    }
    if (!this.network && !isOpen(cluster)) {
      throw mistake(cluster, `its endpoint is not open to ${this.node.path}; use a gco.Provider that has its vpc`);
    }
  }

  /**
   * This provider, or for another stack one with the same settings.
   *
   * @internal
   */
  public _inStackOf(construct: Construct): Provider {
    const stack = Stack.of(construct);
    if (stack === Stack.of(this)) {
      return this;
    }
    const id = `${Names.uniqueId(this)}-Addons`;
    const props = { ...this.props, securityGroups: this.network?.securityGroups };
    return (
      (stack.node.tryFindChild(id) as Provider | undefined) ??
      new Provider(stack, id, { ...props, namePrefix: undefined, kubectlRole: undefined })
    );
  }

  private template(network: Fields): Template {
    const { props } = this;
    const variables = Object.entries(props.kubectlEnvironment ?? {});
    const split = variables.find(([name, value]) => `${name}${value}`.includes(';') || name.includes('='));
    if (split) {
      throw mistake(this, `kubectlEnvironment.${split[0]}: a variable cannot hold a semicolon; remove it`);
    }
    if (props.logRetention === logs.RetentionDays.INFINITE) {
      throw mistake(this, 'logRetention: the longest is RetentionDays.TEN_YEARS');
    }
    const namePrefix =
      props.namePrefix ??
      Names.uniqueResourceName(this, { maxLength: 40, separator: '-', allowedSpecialCharacters: '-' });
    const memory = props.memory?.toMebibytes();
    const template = new Template(this, 'template.json', {
      ...network,
      NamePrefix: namePrefix,
      ChartMirror: props.chartMirror,
      SecretPrefix: props.secretPrefix,
      AdditionalIamPolicies: props.managedPolicies?.map((policy) => policy.managedPolicyArn).join(','),
      WorkerMemory: memory,
      KubectlMemorySize: memory,
      KubectlEnvironment: variables.map(([name, value]) => `${name}=${value}`).join(';'),
      KubectlRoleArn: props.kubectlRole?.roleArn,
      LogRetentionDays: props.logRetention,
      RetainLogs: props.retainLogs?.toString(),
      AlarmTopicArn: props.alarmTopic?.topicArn,
    });
    const constraints = {
      namePrefix: namePrefix ? template.unmetConstraint('NamePrefix', namePrefix) : 'not be empty',
      secretPrefix: template.unmetConstraint('SecretPrefix', props.secretPrefix),
      memory: template.unmetConstraint('WorkerMemory', memory),
    };
    for (const [name, constraint] of Object.entries(constraints)) {
      if (constraint) {
        throw mistake(this, `${name} must ${constraint}`);
      }
    }
    return template;
  }
}
