// Finds the resources that a KubectlProvider serves, and completes them.
//
// CDK's constructs take only a service token from a provider, so an aspect adds the rest.
import { Aspects, CfnResource, IAspect, Stage } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import { IConstruct, IDependable } from 'constructs';
import { moveToAsset } from './large-manifest';
import { Fields } from './resources';

export interface Server {
  readonly needs: IDependable[];
  readonly role: iam.IRole;
}

const servers = new Map<unknown, Server>();

const completion: IAspect = {
  visit(node: IConstruct): void {
    const server = serverOf(node);
    if (server && CfnResource.isCfnResource(node)) {
      node.node.addDependency(...server.needs);
      const { Manifest, ManifestAssetURL } = propertiesOf(node);
      if (typeof Manifest === 'string' && !ManifestAssetURL) {
        moveToAsset(node, Manifest, server.role);
      }
    }
  },
};

export function register(provider: IConstruct, serviceToken: string, server: Server): void {
  servers.set(serviceToken, server);
  const aspects = Aspects.of(Stage.of(provider)!);
  if (!aspects.all.includes(completion)) {
    aspects.add(completion);
  }
}

export function serverOf(node: IConstruct): Server | undefined {
  return CfnResource.isCfnResource(node) && node.cfnResourceType.startsWith('Custom::')
    ? servers.get(propertiesOf(node).ServiceToken)
    : undefined;
}

/** With their tokens unresolved. CDK offers them only to subclasses. */
export function propertiesOf(resource: CfnResource): Fields {
  return (resource as unknown as { cfnProperties: Fields }).cfnProperties;
}
