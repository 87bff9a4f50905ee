// Turns typed and shipped entries into the overrides that the `Charts` property takes.
import { Duration } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { packagedJson } from './assets';
import { ChartEntry } from './chart-entry';
import { mistake } from './errors';
import { Fields } from './resources';

/** Entries by key, spelt as in `charts.yaml`. */
export type Entries = Record<string, Fields>;

export function entriesOf(scope: Construct, shipped: string[], typed: Record<string, ChartEntry>): Entries {
  const catalog = packagedJson<{ charts: Entries }>('charts.json').charts;
  const unknown = shipped.find((name) => !Object.hasOwn(catalog, name));
  if (unknown !== undefined) {
    const known = Object.keys(catalog).join(', ');
    throw mistake(scope, `shipped: there is no add-on ${JSON.stringify(unknown)}; choose from ${known}`);
  }
  const entries: Entries = {};
  // In the catalog's order, which is the order of installation when no entry names another.
  for (const name of Object.keys(catalog).filter((each) => shipped.includes(each))) {
    entries[name] = { ...catalog[name], enabled: true };
  }
  for (const [name, entry] of Object.entries(typed)) {
    const [base, own] = [Object.hasOwn(entries, name) ? entries[name] : {}, fieldsOf(entry)];
    const layers = [base.values, own.values].filter((values) => values !== undefined);
    entries[name] = { ...base, ...own, ...(layers.length > 1 && { values: layers }) };
  }
  return entries;
}

/** A field that the type lacks is passed on too, so that gco can name the one that was meant. */
function fieldsOf({ otherFields, ...fields }: ChartEntry): Fields {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  const spelt = given.map(([key, value]): [string, unknown] => [
    key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
    value instanceof Duration ? value.toSeconds() : value,
  ]);
  return { ...Object.fromEntries(spelt), ...otherFields };
}
