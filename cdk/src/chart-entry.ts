import { Duration } from 'aws-cdk-lib';

/** What to do with a chart's `crds/` folder. */
export enum Crds {
  /** Create those that are missing. */
  CREATE = 'create',
  /** Also upgrade those that exist. */
  UPGRADE = 'upgrade',
  /** Leave them all alone. */
  SKIP = 'skip',
}

/**
 * An entry of the catalog, with the fields and defaults of `charts.yaml`. Any text may be a token.
 *
 * Over an entry of a folder or a shipped add-on, it needs only the fields that differ.
 */
export interface ChartEntry {
  /** A name in `repoUrl`; an `oci://`, `https://` or `s3://` address; or `./path`, a local folder or archive. */
  readonly chart?: string;
  /** An `https://`, `http://`, `oci://` or `s3://` repository. */
  readonly repoUrl?: string;
  /** A version or a range. */
  readonly version?: string;
  /** Whether the release is wanted. With false it is uninstalled. */
  readonly enabled?: boolean;
  /** The Helm release's name, if it is not the entry's key. */
  readonly release?: string;
  /** The release's namespace. */
  readonly namespace?: string;
  /** Whether to create that namespace. */
  readonly createNamespace?: boolean;
  /** The chart's values. They may hold variables and secret references. */
  readonly values?: Record<string, unknown>;
  /** Changes to what the chart renders, each with a `patch` and perhaps a `target`. */
  readonly patches?: Record<string, unknown>[];
  /** Image overrides, each with a `name` and a `newName`, `newTag` or `digest`. */
  readonly images?: Record<string, string>[];
  /** Images that the chart runs, but that gco does not find by itself. */
  readonly extraImages?: string[];
  /** Labels for the CLI's `-l`. They do not reach the cluster. */
  readonly labels?: Record<string, string>;
  /** The user of a private source. */
  readonly username?: string;
  /** Its password. Give a secret reference, since this text is in the template. */
  readonly password?: string;
  /** PEM certificates to trust for the source. */
  readonly ca?: string;
  /** The SHA-256 that the chart must have. */
  readonly digest?: string;
  /** The cosign public key that must have signed the chart: PEM text, or a secret reference. */
  readonly verify?: string;
  /** Whether the OCI registry has no TLS. */
  readonly plainHttp?: boolean;
  /** Whether to wait until the objects are ready. */
  readonly wait?: boolean;
  /** How long to wait for them. */
  readonly waitTimeout?: Duration;
  /** Whether also to wait until Jobs complete. */
  readonly waitForJobs?: boolean;
  /** Whether to run the chart's tests after a change. */
  readonly test?: boolean;
  /** Objects that validation leaves out, as `Kind/name`. */
  readonly skipValidation?: string[];
  /** Whether to roll back a failed install or upgrade. */
  readonly atomic?: boolean;
  /** How many more times to try a chart that failed. */
  readonly retries?: number;
  /** Whether to adopt objects, or a release, that somebody else has. */
  readonly takeOwnership?: boolean;
  /** How many revisions to keep. */
  readonly historyMax?: number;
  /** What to do with the chart's `crds/` folder. */
  readonly crds?: Crds;
  /** Entries that must have succeeded first. */
  readonly dependsOn?: string[];
  /** Entries that must have ended first. */
  readonly after?: string[];
  /** How long an uninstall may take. */
  readonly uninstallTimeout?: Duration;
  /** Groups of custom resources whose objects are deleted before the release is. */
  readonly drainApiGroups?: string[];
  /** Whether, at teardown, the release outlasts the Gateways, Ingresses and load balancers. */
  readonly uninstallLast?: boolean;
  /** Whether a disabled entry is uninstalled at the start of the run. */
  readonly uninstallFirst?: boolean;
  /** Whether the release's claims and other data are deleted with it. */
  readonly deleteData?: boolean;
  /** Whether the release stays installed when its entry, or the stack, goes. */
  readonly retain?: boolean;
  /** Any other fields, spelt as in `charts.yaml`, such as `crd_bundles`. */
  readonly otherFields?: Record<string, unknown>;
}
