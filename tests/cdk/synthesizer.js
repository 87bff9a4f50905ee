// Synthesizes one app for each line of input, since loading CDK takes longer than most apps do.
const readline = require('node:readline');
const cdk = require('aws-cdk-lib');
const gco = require('gco-cdk');

const modules = { cdk, gco, eks: cdk.aws_eks_v2, eksV1: cdk.aws_eks, ec2: cdk.aws_ec2, iam: cdk.aws_iam, require };
const settings = { ...process.env };

function synthesize({ body, folder, outdir, context, env, platform = 'linux' }) {
  process.chdir(folder);
  Object.defineProperty(process, 'platform', { value: platform });
  process.env = { ...settings, ...env };
  const app = new cdk.App({ outdir, context, analyticsReporting: false, stackTraces: false, treeMetadata: false });
  const names = { ...modules, app, stack: new cdk.Stack(app, 'Shop'), version: cdk.aws_eks_v2.KubernetesVersion.V1_34 };
  new Function(...Object.keys(names), body)(...Object.values(names));
  const messages = app.synth().stacks.flatMap((stack) => stack.messages);
  return { messages: messages.map(({ level, entry }) => `${level}: ${entry.data}`) };
}

readline.createInterface({ input: process.stdin }).on('line', (line) => {
  try {
    console.log(JSON.stringify(synthesize(JSON.parse(line))));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
});
