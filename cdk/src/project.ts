// Packs a project into a bundle at synthesis, and checks it as the stack will use it.
import * as fs from 'node:fs';
import * as os from 'node:os';
import * as path from 'node:path';
import { Annotations, Stack, Token } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import type { AddonsProps } from './addons';
import { Cli } from './cli';
import { Entries } from './entries';
import { mistake } from './errors';
import { zipFolder } from './folder-zip';
import { Fields } from './resources';

const BUNDLE = 'bundle.zip';
/** The built-in variables that only a stack knows. */
const BUILT_IN = { cluster_name: null, region: null, partition: null, account_id: null, vpc_id: null };
const STAND_IN = 'unknown';
const STAND_IN_CHART = 'oci://unknown.invalid/chart';

export class Project {
  /** The entries, with the paths that their local charts have in the bundle. */
  public readonly entries: Entries;
  /** By their paths in the bundle. */
  private readonly localCharts = new Map<string, { name: string; source: string }>();

  constructor(
    private readonly scope: Construct,
    private readonly props: AddonsProps,
    entries: Entries,
  ) {
    const placed = Object.entries(entries).map(([name, entry]) => [name, this.placed(name, entry)] as const);
    this.entries = Object.fromEntries(placed);
  }

  /** The bundle's zip. It throws if gco finds the project wrong. */
  public bundle(clusterName: string): Uint8Array {
    const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'gco-'));
    try {
      const folder = this.props.folder === undefined ? this.writeCatalog(scratch) : path.resolve(this.props.folder);
      const cli = Cli.find(this.scope);
      if (!cli) {
        const message =
          "This package's gco does not run on this machine, so the project is checked only when it is deployed, " +
          'and its charts need their dependencies in charts/. Set GCO_CLI to a gco that does.';
        Annotations.of(this.scope).addInfo(message);
        return zipFolder(this.scope, folder);
      }
      const { warnings } = cli.run(['bundle', folder, '--out', BUNDLE], scratch, 'cannot bundle the project');
      this.refuseShippedTwice(cli, scratch);
      if (this.props.check ?? true) {
        warnings.push(...this.check(cli, scratch, clusterName));
      }
      new Set(warnings).forEach((warning) => Annotations.of(this.scope).addWarningV2('gco-cdk:project', warning));
      return fs.readFileSync(path.join(scratch, BUNDLE));
    } finally {
      fs.rmSync(scratch, { recursive: true });
    }
  }

  /** Without a folder, a local chart's path is relative to the app, and the chart is bundled under its entry's key. */
  private placed(name: string, entry: Fields): Fields {
    const { chart } = entry;
    const isLocal = typeof chart === 'string' && (/^\.\.?([/\\]|$)/.test(chart) || path.isAbsolute(chart));
    if (!isLocal || this.props.folder !== undefined) {
      return entry;
    }
    const place = `./charts/${encodeURIComponent(name)}`;
    this.localCharts.set(place, { name, source: path.resolve(chart) });
    return { ...entry, chart: place };
  }

  /** The catalog has only the keys and their order. The rest is in the template, where `cdk diff` shows it. */
  private writeCatalog(scratch: string): string {
    const folder = path.join(scratch, 'project');
    fs.mkdirSync(path.join(folder, 'charts'), { recursive: true });
    for (const [place, { name, source }] of this.localCharts) {
      if (!fs.existsSync(source)) {
        throw mistake(this.scope, `charts.${name}.chart: there is no ${source}; correct the path`);
      }
      if (fs.statSync(source).isDirectory()) {
        fs.symlinkSync(source, path.join(folder, place), 'junction');
      } else {
        fs.copyFileSync(source, path.join(folder, place));
      }
    }
    const isOrdered = Object.values(this.entries).some((entry) => entry.depends_on ?? entry.after);
    const charts = Object.entries(this.entries).map(([name, { chart }]) => {
      if (typeof chart !== 'string') {
        throw mistake(this.scope, `charts.${name}: it has no chart; give one, or list the key under shipped`);
      }
      const entry = {
        chart: this.localCharts.has(chart) ? chart : STAND_IN_CHART,
        ...(isOrdered && { depends_on: [] }),
      };
      return [name, entry] as const;
    });
    const catalog = { version: 1, max_removals: this.props.maxRemovals, charts: Object.fromEntries(charts) };
    fs.writeFileSync(path.join(folder, 'charts.yaml'), JSON.stringify(catalog, undefined, 2));
    return folder;
  }

  /** The shipped entry would silently replace the folder's version and namespace. */
  private refuseShippedTwice(cli: Cli, scratch: string): void {
    const { folder, shipped = [] } = this.props;
    if (folder === undefined || shipped.length === 0) {
      return;
    }
    const { output } = cli.run(['graph', ...this.selection(), '--output', 'json'], scratch, 'cannot read the project');
    const twice = (JSON.parse(output) as { name: string }[]).find(({ name }) => shipped.includes(name));
    if (twice) {
      const remedy = 'remove it from one of them; addPodIdentity gives an entry of your own a role';
      throw mistake(this.scope, `${twice.name} is both under shipped and in ${folder}; ${remedy}`);
    }
  }

  private selection(): string[] {
    const { environment } = this.props;
    const isKnown = environment !== undefined && !Token.isUnresolved(environment);
    return [`--catalog=${BUNDLE}`, ...(isKnown ? [`--env=${environment}`] : [])];
  }

  /** Returns the warnings. */
  private check(cli: Cli, scratch: string, clusterName: string): string[] {
    const { environment, variables = {}, replacements = {} } = this.props;
    if (Token.isUnresolved(environment)) {
      return [];
    }
    const given = (value: unknown) => (Token.isUnresolved(value) ? null : withStandIns(value));
    const files = {
      variables: { ...BUILT_IN, ...mapValues(variables, given) },
      replacements: withStandIns(replacements),
      overrides: mapValues(this.entries, knownFields),
    };
    const words = ['check', '--offline', ...this.selection()];
    for (const [flag, content] of Object.entries(files)) {
      // Messages name the file, so it has the name of the property that it comes from.
      const file = flag === 'overrides' ? 'charts' : flag;
      fs.writeFileSync(path.join(scratch, file), JSON.stringify(content, undefined, 2));
      words.push(`--${flag}=${file}`);
    }
    const known = Object.entries({ cluster: clusterName, region: Stack.of(this.scope).region });
    words.push(...known.filter(([, value]) => !Token.isUnresolved(value)).map(([flag, value]) => `--${flag}=${value}`));
    const context =
      'the project fails `gco addons check`. If that is only for want of a token or a cluster, set check to false';
    return cli.run(words, scratch, context).warnings;
  }
}

function mapValues<T>(map: Record<string, T>, change: (value: T) => unknown): Fields {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));
}

/** An entry for the check: without the settings that are tokens, since no stand-in would be valid for all of them. */
function knownFields(entry: Fields): Fields {
  const repository = `${entry.verify ? 'oci' : 'https'}://unknown.invalid`;
  const valid: Fields = { chart: entry.repo_url ? STAND_IN : STAND_IN_CHART, repo_url: repository };
  const field = ([key, value]: [string, unknown]) => [
    key,
    Token.isUnresolved(value) ? valid[key] : withStandIns(value),
  ];
  return Object.fromEntries(Object.entries(entry).map(field)) as Fields;
}

function withStandIns(value: unknown): unknown {
  if (Token.isUnresolved(value)) {
    return typeof value === 'number' ? 1 : Array.isArray(value) ? [STAND_IN] : STAND_IN;
  }
  if (Array.isArray(value)) {
    return value.map(withStandIns);
  }
  return typeof value === 'object' && value !== null ? mapValues(value as Fields, withStandIns) : value;
}
