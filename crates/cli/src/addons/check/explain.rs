//! `gco addons check --explain`: which layer set each of a chart's values.

use std::process::ExitCode;

use anyhow::Result;
use gco_catalog::Origin;
use gco_converge::Desired;

use crate::output::{self, DIM, Format, paint};

/// How much of a value is shown. `-o json` has all of it.
const VALUE_CHARS: usize = 60;

pub fn print(desired: &Desired, chart: &str, format: Format) -> Result<ExitCode> {
    let origins = desired.origins(chart)?;
    output::emit(format, &origins, || match origins.is_empty() {
        true => format!("{chart} has only its chart's own values\n"),
        false => origins.iter().map(describe).collect(),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn describe(Origin { path, value, layer, place, variables, replaces, .. }: &Origin) -> String {
    // Keys are written as `--set` takes them, and values as JSON, so that neither can hold a line break.
    let keys: Vec<_> = path.iter().map(|key| key.escape_debug().to_string().replace('.', "\\.")).collect();
    let mut value = value.to_string();
    if let Some((end, _)) = value.char_indices().nth(VALUE_CHARS) {
        value.replace_range(end.., "...");
    }
    let mut notes = vec![if place.is_empty() { layer.clone() } else { format!("{place} ({layer})") }];
    notes.extend(variables.iter().map(|variable| format!("with {variable}")));
    notes.extend((!replaces.is_empty()).then(|| format!("over {}", replaces.join(", "))));
    format!("{}: {value}\n  {}\n", keys.join("."), paint(DIM, notes.join("; ")))
}
