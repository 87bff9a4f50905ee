//! What an upgrade does with the values and patches of the revision before it.

use std::sync::Arc;

use anyhow::Result;
use gco_chart::{Values, values};
use gco_k8s::Cluster;
use gco_release::ReleaseSpec;
use serde_json::Value;

const MAX_KEYS_NAMED: usize = 20;

// If several are given, the first one here wins, as in Helm.
#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct ReuseArgs {
    /// Use only the values given here, which is the default, and do not warn of those dropped
    #[arg(long)]
    reset_values: bool,
    /// Start from the last revision's values and its chart's defaults
    #[arg(long)]
    reuse_values: bool,
    /// Start from the last revision's values and the new chart's defaults
    #[arg(long)]
    reset_then_reuse_values: bool,
}

impl ReuseArgs {
    /// If a flag asks for that, adds the earlier values to `spec`, and their secrets to `cluster`. Returns warnings
    /// about the values and patches that are dropped, unless a flag says what they should be.
    pub async fn apply(
        &self,
        cluster: &mut Cluster,
        spec: &mut ReleaseSpec,
        names_patches: bool,
    ) -> Result<Vec<String>> {
        let reuses = !self.reset_values && (self.reuse_values || self.reset_then_reuse_values);
        let mut earlier = match gco_release::baseline(cluster, &spec.id).await {
            Ok(Some(earlier)) => earlier,
            Err(error) if reuses => return Err(error.into()),
            // A warning is not worth failing for. If the upgrade needs that record, it will say so.
            Ok(None) | Err(_) => return Ok(Vec::new()),
        };
        let (revision, mut warnings) = (earlier.summary.revision, Vec::new());
        if earlier.record["gco_patched"] == true && !names_patches {
            warnings.push(format!(
                "this upgrade drops the patches that revision {revision} had; pass them again with --patches"
            ));
        }
        if self.reset_values {
            return Ok(warnings);
        }
        // Every stored number becomes a float, as it does for Helm.
        let config = values::from_json_value(earlier.record["config"].take())?;
        if !reuses {
            warnings.extend(warning(revision, &config, &spec.values));
            return Ok(warnings);
        }
        spec.values = values::reuse(&spec.values, &config)?;
        *cluster = cluster.with_secrets(earlier.secrets);
        if self.reuse_values {
            let defaults = values::from_json_value(earlier.record["chart"]["values"].clone())?;
            let defaults = values::computed(defaults, &config)?;
            if let Some(chart) = values::reuse_defaults(&spec.chart, defaults, &spec.values)? {
                spec.chart = Arc::new(chart);
            }
        }
        Ok(warnings)
    }
}

fn warning(revision: u32, earlier: &Values, values: &Values) -> Option<String> {
    let mut keys = Vec::new();
    dropped("", earlier, values, &mut keys);
    if keys.len() > MAX_KEYS_NAMED {
        let more = keys.len() - MAX_KEYS_NAMED;
        keys.splice(MAX_KEYS_NAMED.., [format!("and {more} more")]);
    }
    (!keys.is_empty()).then(|| {
        format!(
            "this upgrade drops values that revision {revision} set: {}; keep them with --reset-then-reuse-values, \
             or drop them quietly with --reset-values",
            keys.join(", ")
        )
    })
}

/// Adds the path of each value in `earlier` that `values` neither sets nor replaces.
fn dropped(prefix: &str, earlier: &Values, values: &Values, keys: &mut Vec<String>) {
    for (key, value) in earlier {
        let path = format!("{prefix}{}", key.replace('.', "\\."));
        match (value, values.get(key)) {
            (Value::Object(inner), Some(Value::Object(kept))) => dropped(&(path + "."), inner, kept, keys),
            (Value::Object(inner), None) => dropped(&(path + "."), inner, &Values::new(), keys),
            (_, None) => keys.push(path),
            (_, Some(_)) => {}
        }
    }
}
