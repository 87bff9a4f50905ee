import { Aspects, CfnResource, Duration, RemovalPolicies, RemovalPolicy, Stack, Token } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import { aws_eks as interfaces } from 'aws-cdk-lib/interfaces';
import { Construct, IConstruct } from 'constructs';
import { ContentAsset } from './assets';
import { asNew, nodesOf, podIdentityAgentOf } from './new-cluster';
import { ChartEntry } from './chart-entry';
import { entriesOf } from './entries';
import { mistake } from './errors';
import { KubectlProvider } from './kubectl-provider';
import { NEED_RIGHTS, PodIdentity, shippedRights } from './pod-identity';
import { Project } from './project';
import { Provider } from './provider';
import { Fields } from './resources';
import { Template } from './template';

/** Settings of `Addons`. Give `folder`, `charts` or `shipped`, or several of them. */
export interface AddonsProps {
  /** A new or imported cluster of `aws-eks` or `aws-eks-v2`. */
  readonly cluster: interfaces.IClusterRef;

  /**
   * A project's folder, with its `charts.yaml`.
   *
   * @default - none
   */
  readonly folder?: string;

  /**
   * Entries by key. One with the key of a folder's entry, or of a shipped add-on, merges over it.
   *
   * @default - none
   */
  readonly charts?: Record<string, ChartEntry>;

  /**
   * Entries of gco's own catalog, such as `keda`. Those that call AWS come with a role.
   *
   * @default - none
   */
  readonly shipped?: string[];

  /**
   * One of the environments in the folder's catalog.
   *
   * @default - none
   */
  readonly environment?: string;

  /**
   * Values for `((var:NAME))`. They may be tokens.
   *
   * @default - the catalog's own
   */
  readonly variables?: Record<string, unknown>;

  /**
   * Values for the manifests' placeholders, by bare name. They may be tokens.
   *
   * @default - the environment's
   */
  readonly replacements?: Record<string, string>;

  /**
   * Names the project's records. It cannot change, and no two stacks in a region can share it.
   *
   * @default - the context value `project_name`, which the CLI reads too, or else "gco"
   */
  readonly projectName?: string;

  /**
   * Whether the stack waits for the run, and fails and rolls back with it.
   *
   * @default false
   */
  readonly waitForConvergence?: boolean;

  /**
   * Any text. Change it to start a run when nothing else has changed.
   *
   * @default - none
   */
  readonly deploymentToken?: string;

  /**
   * Refuses a run that would uninstall more releases than this. A folder has `max_removals` instead.
   *
   * @default - no limit
   */
  readonly maxRemovals?: number;

  /**
   * How long each of the two validations waits for readiness.
   *
   * @default Duration.minutes(10)
   */
  readonly validationTimeout?: Duration;

  /**
   * How long each group of objects, and the load balancer, may take to be deleted.
   *
   * @default Duration.minutes(10)
   */
  readonly deleteTimeout?: Duration;

  /**
   * The Global Accelerator endpoint group for the Gateway's load balancer.
   *
   * @default - none
   */
  readonly endpointGroupArn?: string;

  /**
   * With RETAIN, the add-ons and their roles stay when the construct or its stack is deleted.
   *
   * @default RemovalPolicy.DESTROY
   */
  readonly removalPolicy?: RemovalPolicy;

  /**
   * Whether synthesis runs `gco addons check`, which also renders the local charts.
   *
   * @default true
   */
  readonly check?: boolean;

  /**
   * The provider that runs the add-ons.
   *
   * @default - the cluster's; from another stack, one with its settings; without any, Provider.of(this)
   */
  readonly provider?: Provider;
}

/** A project's charts and manifests on a cluster. Each change starts a run, and a delete tears them down. */
export class Addons extends Construct {
  /** The provider that runs the add-ons. Grant it the right to read private charts. */
  public readonly provider: Provider;
  /** What the CLI's `--project` takes. */
  public readonly projectName: string;
  /** The Step Functions execution of the newest run. */
  public readonly executionArn: string;

  private readonly cluster: IConstruct;
  private readonly clusterName: string;
  private readonly retains: boolean;
  /** The first of the three resources to be created, and the last to be deleted. */
  private readonly first: CfnResource;
  private readonly shippedRoles = new Map<string, iam.IRole>();

  constructor(scope: Construct, id: string, props: AddonsProps) {
    super(scope, id);
    this.cluster = props.cluster;
    this.clusterName = props.cluster.clusterRef.clusterName;
    this.projectName = props.projectName ?? (this.node.tryGetContext('project_name') as string | undefined) ?? 'gco';
    this.retains = (props.removalPolicy ?? RemovalPolicy.DESTROY) !== RemovalPolicy.DESTROY;
    this.provider = props.provider ?? this.defaultProvider();
    this.validate(props);
    this.provider._checkReaches(this.cluster);

    const stack = Stack.of(this);
    const project = new Project(this, props, entriesOf(this, props.shipped ?? [], props.charts ?? {}));
    // CDK skips bundling for `cdk destroy` and `cdk ls`, which a mistake in the project must not block.
    const zip = stack.bundlingRequired ? project.bundle(this.clusterName) : '';
    const bundle = new ContentAsset(this, 'Bundle', zip, 'zip');
    const part = this.provider._parts.addons(this.cluster, this.clusterName, stack);
    // The whole bucket, because a rollback reads the bundle of an earlier deployment.
    const resources = [bundle.bucket.bucketArn, bundle.bucket.arnForObjects('*.zip')];
    const statement = new iam.PolicyStatement({ actions: ['s3:GetObject', 's3:ListBucket'], resources });
    const readBundles = new iam.Policy(this, 'ReadBundles', { roles: part.bundleReaders, statements: [statement] });

    const shared = { ProjectName: this.projectName, Region: stack.region, EndpointGroupArn: props.endpointGroupArn };
    const DeletionPolicy = this.retains ? 'Retain' : 'Delete';
    const ClusterName = this.clusterName;
    this.first = this.resource('GaDeregistration', { ServiceToken: part.guardToken, ...shared, DeletionPolicy });
    const teardown = this.resource('HelmTeardown', {
      ServiceToken: part.teardownToken,
      ClusterName,
      ...shared,
      DeletionPolicy,
      DeleteTimeout: props.deleteTimeout?.toSeconds(),
    });
    const install = this.resource('HelmInstallCharts', {
      ServiceToken: part.addonsToken,
      ClusterName,
      ...shared,
      Bundle: bundle.url,
      Environment: props.environment,
      Variables: props.variables && variablesProperty(stack, props.variables),
      // Text, because in a map CloudFormation would turn numbers and booleans into strings.
      Charts: Object.keys(project.entries).length > 0 ? stack.toJsonString(project.entries) : undefined,
      ImageReplacements: props.replacements,
      DeploymentTimestamp: props.deploymentToken,
      ValidationTimeout: props.validationTimeout?.toSeconds(),
      WaitForConvergence: props.waitForConvergence,
    });
    this.first.node.addDependency(...part.needs, ...(this.kubectl()?._rules ?? []), readBundles);
    teardown.node.addDependency(this.first);
    install.node.addDependency(teardown);
    this.node.defaultChild = install;
    this.executionArn = install.getAtt('ExecutionArn').toString();

    for (const name of Object.keys(NEED_RIGHTS).filter((each) => props.shipped?.includes(each))) {
      const role = this.addPodIdentity(project.entries[name].namespace as string, NEED_RIGHTS[name].serviceAccount);
      const rights = shippedRights(this, name, this.clusterName, asNew(this.cluster)?.vpc.vpcId);
      rights.forEach((right) => role.addToPrincipalPolicy(right));
      this.shippedRoles.set(name, role);
    }
    // An aspect, so that it finds the node groups that are added later.
    const afterNodes = (node: IConstruct) => {
      if (node === this.first) {
        this.first.node.addDependency(...nodesOf(this.cluster, this));
      }
    };
    Aspects.of(this).add({ visit: afterNodes });
  }

  /** A new role for a service account, by Pod Identity. It exists before the first run and outlasts the teardown. */
  public addPodIdentity(namespace: string, serviceAccount: string): iam.IRole {
    const id = [namespace, serviceAccount].filter((part) => !Token.isUnresolved(part)).join('.');
    const identity = new PodIdentity(this, `Identity-${id}`, this.clusterName, namespace, serviceAccount);
    const agent = podIdentityAgentOf(this.cluster);
    this.first.node.addDependency(identity, ...(agent ? [agent] : []));
    if (this.retains) {
      RemovalPolicies.of(identity).retain();
    }
    return identity.role;
  }

  /** The role of a shipped add-on, to grant it more. */
  public roleOf(shipped: string): iam.IRole {
    const role = this.shippedRoles.get(shipped);
    if (!role) {
      const known = Object.keys(NEED_RIGHTS).join(' and ');
      throw mistake(
        this,
        `${shipped} has no role; ${known} get one when listed under shipped, and others by addPodIdentity`,
      );
    }
    return role;
  }

  private resource(name: string, properties: Fields): CfnResource {
    return new CfnResource(this, name, { type: `Custom::${name}`, properties });
  }

  /** Never another stack's, whose functions would be removed before the teardown that needs them. */
  private defaultProvider(): Provider {
    return this.kubectl()?.provider._inStackOf(this) ?? Provider.of(this);
  }

  private kubectl(): KubectlProvider | undefined {
    const { kubectlProvider } = this.cluster as { kubectlProvider?: unknown };
    return kubectlProvider instanceof KubectlProvider ? kubectlProvider : undefined;
  }

  private validate({ folder, charts, shipped, maxRemovals, environment }: AddonsProps): void {
    if (folder === undefined && charts === undefined && shipped === undefined) {
      throw mistake(this, 'give folder, charts or shipped. To remove every add-on, give `charts: {}`');
    }
    if (folder === '') {
      throw mistake(this, "folder is empty; give the path of a project's folder");
    }
    if (folder !== undefined && maxRemovals !== undefined) {
      throw mistake(this, `maxRemovals: with a folder, write max_removals in its charts.yaml instead`);
    }
    if (folder === undefined && environment !== undefined) {
      throw mistake(this, 'environment: only a folder has environments; give folder, or leave this out');
    }
    const constraint = new Template(this, 'addons.json', {}).unmetConstraint('ProjectName', this.projectName);
    if (constraint) {
      throw mistake(this, `projectName must ${constraint}`);
    }
    // The second would take the project over, and uninstall all that the first has.
    const isTwin = (other: IConstruct) =>
      other instanceof Addons && other !== this && other.projectName === this.projectName;
    const twin = Stack.of(this).node.findAll().find(isTwin);
    if (twin) {
      throw mistake(
        this,
        `${twin.node.path} has the project ${this.projectName} too; give one of them another projectName`,
      );
    }
  }
}

/** Text keeps the variables' types. A token goes into a map instead, since a quote in its value would end the text. */
function variablesProperty(stack: Stack, variables: Fields): unknown[] {
  const isText = ([, value]: [string, unknown]) => typeof value === 'string' && Token.isUnresolved(value);
  const members = Object.entries(variables);
  const typed = Object.fromEntries(members.filter((member) => !isText(member)));
  return [stack.toJsonString(typed), Object.fromEntries(members.filter(isText))];
}
