// Zips a project's folder where the gco command cannot run. The functions take any zip of such a folder.
import * as fs from 'node:fs';
import * as path from 'node:path';
import { IgnoreStrategy } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { zipSync } from 'fflate';
import { mistake } from './errors';

/** A bundle's limits. */
const [MAX_BYTES, MAX_FILES] = [64 * 1024 * 1024, 20_000];
const NEVER_PART = /^\.[^/]*$|(^|\/)(\.git|cdk\.out|node_modules)$/;

export function zipFolder(scope: Construct, folder: string): Uint8Array {
  if (!fs.existsSync(path.join(folder, 'charts.yaml'))) {
    throw mistake(scope, `folder: ${folder} has no charts.yaml; start a project with \`gco init\``);
  }
  const files: Record<string, Uint8Array> = {};
  let [bytes, count] = [0, 0];
  for (const name of namesUnder(folder, '', [])) {
    bytes += fs.statSync(path.join(folder, name)).size;
    if (bytes > MAX_BYTES || ++count > MAX_FILES) {
      throw mistake(
        scope,
        `folder: with ${name}, ${folder} passes 64 MiB or ${MAX_FILES} files; keep only the project in it`,
      );
    }
    files[name] = fs.readFileSync(path.join(folder, name));
  }
  // Uncompressed and with a fixed date, so that the same files always give the same bundle.
  return zipSync(files, { level: 0, mtime: new Date(1980, 0, 2) });
}

function* namesUnder(root: string, within: string, inherited: IgnoreStrategy[]): Generator<string> {
  const folder = path.join(root, within);
  const rules = path.join(folder, '.helmignore');
  const ignored = [...inherited];
  if (fs.existsSync(rules) && fs.existsSync(path.join(folder, 'Chart.yaml'))) {
    ignored.push(IgnoreStrategy.git(folder, new TextDecoder().decode(fs.readFileSync(rules)).split(/\r?\n/)));
  }
  for (const child of fs.readdirSync(folder).sort()) {
    const [name, file] = [path.posix.join(within, child), path.join(folder, child)];
    if (NEVER_PART.test(name) || ignored.some((strategy) => strategy.ignores(file))) {
      continue;
    }
    yield* fs.statSync(file).isDirectory() ? namesUnder(root, name, ignored) : [name];
  }
}
