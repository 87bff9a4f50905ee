// Moves the objects of a large manifest out of the template, which CloudFormation limits to 1 MB.
import { CfnResource, Lazy, Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import { ContentAsset } from './assets';
import { mistake } from './errors';

const INLINE_BYTES = 32 * 1024;
/** The function's limit. */
const ASSET_BYTES = 16 * 1024 * 1024;
/** With an index after it, it stands for a value that only CloudFormation knows. Digits fit JSON in or out of quotes. */
const MARK = '7391046528';
const MARKED = new RegExp(`${MARK}(\\d{5})`);

interface Halves {
  /** The JSON of the objects that are fully known now. */
  readonly known: string;
  /** The others, as the value of `Manifest`. */
  readonly deferred: unknown;
}

export function moveToAsset(resource: CfnResource, manifest: string, reader: iam.IRole): void {
  const known = halves(Stack.of(resource).resolve(manifest))?.known ?? '';
  const size = Buffer.byteLength(known);
  if (size <= INLINE_BYTES) {
    return;
  }
  if (size > ASSET_BYTES) {
    throw mistake(resource, `the manifest has ${size} bytes, and the limit is 16 MiB; split it into several`);
  }
  const asset = new ContentAsset(resource, 'Manifest', known, 'json');
  asset.bucket.grantRead(reader);
  resource.addPropertyOverride('ManifestAssetURL', asset.url);
  // Resolved again at the end, when logical ids are final and references to other stacks have become imports.
  const deferred = Lazy.uncachedAny({ produce: (context) => halves(context.resolve(manifest))!.deferred });
  resource.addPropertyOverride('Manifest', deferred);
}

/** Splits a resolved JSON array, which is text or the `Fn::Join` of text and functions. */
function halves(resolved: unknown): Halves | undefined {
  const join = (resolved as { 'Fn::Join'?: [string, unknown[]] })['Fn::Join'];
  const parts = join?.[0] === '' ? join[1] : [resolved];
  if (parts.some((part) => typeof part === 'string' && part.includes(MARK))) {
    return undefined;
  }
  const marked = parts.map((part, index) => (typeof part === 'string' ? part : MARK + `${index}`.padStart(5, '0')));
  const objects = parse(marked.join(''))?.map((object) => JSON.stringify(object));
  if (!objects) {
    return undefined;
  }
  // CloudFormation resolves a dynamic reference only in the template.
  const isDeferred = (text: string) => text.includes(MARK) || text.includes('{{resolve:');
  const pieces = `[${objects.filter(isDeferred).join(',')}]`.split(MARKED);
  const restored = pieces.map((piece, index) => (index % 2 ? parts[Number(piece)] : piece));
  return {
    known: `[${objects.filter((text) => !isDeferred(text)).join(',')}]`,
    deferred: restored.length === 1 ? restored[0] : { 'Fn::Join': ['', restored] },
  };
}

/** A hand-made custom resource may hold YAML instead, and is left as it is. */
function parse(text: string): unknown[] | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
