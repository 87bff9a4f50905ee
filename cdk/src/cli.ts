// Runs the gco command at synthesis.
import { spawnSync } from 'node:child_process';
import * as path from 'node:path';
import { Construct } from 'constructs';
import { packaged, packagedJson } from './assets';
import { mistake } from './errors';

interface Packaged {
  Parameters: { Architecture: { Default: string } };
}

export interface Printed {
  readonly output: string;
  readonly warnings: string[];
}

export class Cli {
  /** The one that GCO_CLI names, or else the package's, if this machine can run it. */
  public static find(scope: Construct): Cli | undefined {
    const runs = (program: string) => spawnSync(program, ['--version']).status === 0;
    const named = process.env.GCO_CLI && path.resolve(process.env.GCO_CLI);
    if (named && !runs(named)) {
      throw mistake(scope, `cannot run ${named}; set GCO_CLI to the path of a gco that is built for this machine`);
    }
    if (named) {
      return new Cli(scope, named);
    }
    const built = packagedJson<Packaged>('template.json').Parameters.Architecture.Default;
    const fits = process.platform === 'linux' && process.arch === (built === 'x86_64' ? 'x64' : built);
    // It also needs glibc, which Alpine lacks.
    return fits && runs(packaged('gco')) ? new Cli(scope, packaged('gco')) : undefined;
  }

  private constructor(
    private readonly scope: Construct,
    private readonly program: string,
  ) {}

  /** `context` goes before gco's own message if it fails. */
  public run(words: string[], cwd: string, context: string): Printed {
    const env = { ...process.env, NO_COLOR: '1', COLUMNS: '100000' };
    const done = spawnSync(this.program, ['addons', ...words], { cwd, env, encoding: 'utf8', maxBuffer: Infinity });
    if (done.status !== 0) {
      throw mistake(this.scope, `${context}\n${done.error?.message ?? done.stderr.trim()}`);
    }
    const warnings = done.stderr.split(/^warning: /m).slice(1);
    return { output: done.stdout, warnings: warnings.map((warning) => warning.trim()) };
  }
}
