// Makes a resource of a template as CDK's class for its type, so that tags and aspects reach it.
import { CfnResource } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as events from 'aws-cdk-lib/aws-events';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { packaged } from './assets';

export type Fields = Record<string, unknown>;

const CLASSES = [
  cloudwatch.CfnAlarm,
  eks.CfnAccessEntry,
  events.CfnRule,
  iam.CfnManagedPolicy,
  iam.CfnRole,
  lambda.CfnEventInvokeConfig,
  lambda.CfnFunction,
  lambda.CfnPermission,
  logs.CfnLogGroup,
  s3.CfnBucket,
  s3.CfnBucketPolicy,
  sfn.CfnStateMachine,
];

/** Properties whose keys are data, which CDK takes as they are. */
const VERBATIM = ['AssumeRolePolicyDocument', 'DefinitionSubstitutions', 'EventPattern', 'PolicyDocument', 'Variables'];

export function makeResource(scope: Construct, id: string, type: string, properties: Fields): CfnResource {
  if (type.startsWith('Custom::')) {
    return new CfnResource(scope, id, { type, properties });
  }
  const Class = CLASSES.find((each) => each.CFN_RESOURCE_TYPE_NAME === type);
  if (!Class) {
    throw new Error(`gco's templates have a ${type}, for which this library has no class`);
  }
  return new Class(scope, id, asProps(withAssets(scope, id, properties)) as never);
}

/** The build writes a packaged file's name where the key of an uploaded one goes. */
function withAssets(scope: Construct, id: string, properties: Fields): Fields {
  const { Code, DefinitionS3Location } = properties as Record<string, Record<string, string> | undefined>;
  const name = Code?.S3Key ?? DefinitionS3Location?.Key;
  if (!name) {
    return properties;
  }
  const { s3BucketName, s3ObjectKey } = new Asset(scope, `${id}Asset`, { path: packaged(name) });
  return Code
    ? { ...properties, Code: { S3Bucket: s3BucketName, S3Key: s3ObjectKey } }
    : { ...properties, DefinitionS3Location: { Bucket: s3BucketName, Key: s3ObjectKey } };
}

/** CDK's spelling of the keys: `SSEAlgorithm` is `sseAlgorithm`. */
function asProps(value: unknown): unknown {
  if (Array.isArray(value)) {
    return value.map(asProps);
  }
  if (typeof value !== 'object' || value === null) {
    return value;
  }
  const members = Object.entries(value).map(([key, member]): [string, unknown] => [
    key.replace(/^[A-Z]+(?=[A-Z][a-z])|^[A-Z]/, (start) => start.toLowerCase()),
    VERBATIM.includes(key) ? member : asProps(member),
  ]);
  return Object.fromEntries(members);
}
