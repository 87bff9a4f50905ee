//! Carrying an earlier revision's values into an upgrade, as Helm does.

use crate::dependencies::Resolver;
use crate::limits::Budget;
use crate::table::{Nulls, Table};
use crate::{Chart, Error, Values};

/// A revision's values over the chart defaults in its record, as `helm get values --all` shows them.
pub fn computed(defaults: Values, values: &Values) -> Result<Values, Error> {
    effective(&Chart { values: defaults, ..Chart::default() }, values)
}

/// Fills in from `earlier` what `values` lacks. A null in `values` removes an earlier key.
pub fn reuse(values: &Values, earlier: &Values) -> Result<Values, Error> {
    let mut memory = Budget::MERGED_BYTES;
    let merged = Table::of(values, &mut memory, 0)?;
    merged.coalesce(&Table::of(earlier, &mut memory, 0)?, Nulls::Delete, &mut memory, 0)?;
    merged.to_values(&mut memory, 0)
}

/// The chart with `defaults` in place of its `values.yaml`, for `--reuse-values`. `None` if templates would see the
/// same values anyway: the chart then keeps its digest, and an unchanged release gets no new revision.
pub fn reuse_defaults(chart: &Chart, defaults: Values, values: &Values) -> Result<Option<Chart>, Error> {
    let replaced = Chart { values: defaults, ..chart.clone() };
    let wanted = effective(&replaced, values)?;
    Ok((effective(chart, values).ok() != Some(wanted)).then_some(replaced))
}

fn effective(chart: &Chart, values: &Values) -> Result<Values, Error> {
    let mut resolver = Resolver::new();
    let root = resolver.resolve(chart, values)?;
    resolver.values(&root, values)?.to_values(&mut resolver.memory, 0)
}
