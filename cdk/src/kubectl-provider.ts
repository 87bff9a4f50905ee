import { Lazy } from 'aws-cdk-lib';
import * as eksV1 from 'aws-cdk-lib/aws-eks';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { Provider } from './provider';
import { register } from './served';

/** Settings of a `KubectlProvider`. */
export interface KubectlProviderProps {
  /** The cluster on which the function gets an access entry. */
  readonly clusterName: string;

  /**
   * The provider whose function serves the cluster.
   *
   * @default Provider.of(this)
   */
  readonly provider?: Provider;
}

/** gco as the `kubectlProvider` of an imported cluster, in `aws-eks` or `aws-eks-v2`. */
export class KubectlProvider extends Construct implements eks.IKubectlProvider, eksV1.IKubectlProvider {
  public readonly provider: Provider;
  /**
   * The security group rules by which the functions reach the cluster.
   *
   * @internal
   */
  public readonly _rules: Construct[] = [];
  private readonly clusterName: string;
  private token?: string;

  constructor(scope: Construct, id: string, props: KubectlProviderProps) {
    super(scope, id);
    this.provider = props.provider ?? Provider.of(this);
    this.clusterName = props.clusterName;
  }

  /** Reading it makes the function and its access entry. */
  public get serviceToken(): string {
    if (!this.token) {
      const { serviceToken, needs } = this.provider._parts.kubectl(this.clusterName, this);
      // A token of this construct's own, by which its resources can be told from another cluster's.
      this.token = Lazy.uncachedString({ produce: () => serviceToken });
      register(this, this.token, { needs: [...needs, ...this._rules], role: this.handlerRole });
    }
    return this.token;
  }

  public get role(): iam.IRole | undefined {
    return this.handlerRole;
  }

  public get handlerRole(): iam.IRole {
    return this.provider._parts.kubectlRole();
  }

  public get roleArn(): string {
    return this.handlerRole.roleArn;
  }
}
