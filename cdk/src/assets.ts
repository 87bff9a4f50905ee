// The files that the package carries, and the files that it publishes for an app.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { FileAssetPackaging, Stack, Stage } from 'aws-cdk-lib';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';

/** The path of a file that the build put into the package. */
export function packaged(name: string): string {
  return path.join(__dirname, '..', 'assets', name);
}

const parsed = new Map<string, unknown>();

/** Read once, and shared: do not change the result. */
export function packagedJson<T>(name: string): T {
  if (!parsed.has(name)) {
    parsed.set(name, JSON.parse(fs.readFileSync(packaged(name), 'utf8')));
  }
  return parsed.get(name) as T;
}

/**
 * A file asset named after the SHA-256 of its content.
 *
 * The functions require that name of a bundle, and CDK's own `Asset` hashes differently.
 */
export class ContentAsset extends Construct {
  public readonly bucket: s3.IBucket;
  /** Its `s3://` address. */
  public readonly url: string;

  constructor(scope: Construct, id: string, content: Uint8Array | string, extension: string) {
    super(scope, id);
    const stage = Stage.of(this)!;
    const sourceHash = createHash('sha256').update(content).digest('hex');
    const file = path.resolve(stage.assetOutdir, `asset.${sourceHash}.${extension}`);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
    const location = Stack.of(this).synthesizer.addFileAsset({
      sourceHash,
      fileName: path.relative(stage.outdir, file),
      packaging: FileAssetPackaging.FILE,
      displayName: this.node.path,
    });
    this.bucket = s3.Bucket.fromBucketName(this, 'Bucket', location.bucketName);
    this.url = location.s3ObjectUrl;
  }
}
