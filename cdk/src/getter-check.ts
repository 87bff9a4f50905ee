// `Cluster` overrides the getter `kubectlProvider`, which CDK does not document as an extension point. This tries the
// same override in a throwaway app, so that a CDK release which ignores it is reported as that.
import { App, CfnResource, Stack, Stage } from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { Construct } from 'constructs';
import { mistake } from './errors';
import { propertiesOf } from './served';

const TOKEN = 'arn:aws:lambda:us-east-1:111122223333:function:probe';
let passed = false;

export function checkGetterIsHonoured(scope: Construct): void {
  if (passed) {
    return;
  }
  let problem: string | undefined;
  try {
    problem = probe(Stage.of(scope)?.outdir);
  } catch (error) {
    problem = (error as Error).message.split('\n')[0];
  }
  if (problem) {
    throw mistake(
      scope,
      `this release of aws-cdk-lib does not take a cluster's provider from its kubectlProvider getter, which ` +
        `gco.Cluster relies on (${problem}). Upgrade gco-cdk, or go back to the aws-cdk-lib that you had`,
    );
  }
  passed = true;
}

function probe(outdir: string | undefined): string | undefined {
  const stack = new Stack(new App({ outdir, autoSynth: false }), 'Probe');
  const provider = eks.KubectlProvider.fromKubectlProviderAttributes(stack, 'Provider', { serviceToken: TOKEN });
  class Probe extends eks.Cluster {
    public override get kubectlProvider(): eks.IKubectlProvider {
      return provider;
    }
  }
  const cluster = new Probe(stack, 'Cluster', { version: eks.KubernetesVersion.of('1.34') });
  const made = [
    cluster.addManifest('Manifest', {}),
    cluster.addHelmChart('Chart', { chart: 'probe' }),
    cluster.addServiceAccount('Account', { identityType: eks.IdentityType.POD_IDENTITY }),
    new eks.KubernetesPatch(stack, 'Patch', { cluster, resourceName: 'cm/probe', applyPatch: {}, restorePatch: {} }),
    new eks.KubernetesObjectValue(stack, 'Value', { cluster, objectType: 'cm', objectName: 'probe', jsonPath: '.a' }),
  ];
  const isServed = (node: Construct) => CfnResource.isCfnResource(node) && propertiesOf(node).ServiceToken === TOKEN;
  const astray = made.find((construct) => !construct.node.findAll().some(isServed));
  return astray && `a ${astray.constructor.name} got another provider`;
}
