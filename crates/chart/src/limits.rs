//! Bounds on what a chart may cost. Those on unpacked size are Helm's.

use serde_json::Value;

use crate::Error;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const MAX_FILE_BYTES: usize = 5 * MIB;
pub(crate) const MAX_PATH_BYTES: usize = 1024;
pub(crate) const MAX_FOLDER_DEPTH: usize = 64;
pub(crate) const MAX_SUBCHART_DEPTH: usize = 16;
pub(crate) const MAX_VALUES_DEPTH: usize = 120;

/// What is left of a limit, and the message for passing it.
pub(crate) struct Budget {
    left: usize,
    problem: &'static str,
}

impl Budget {
    pub(crate) const UNPACKED_BYTES: Self =
        Self::new(100 * MIB, "the chart unpacks to more than the size limit of 100 MiB");
    pub(crate) const FILES: Self =
        Self::new(20_000, "the chart has more than the limit of 20,000 files and folders");
    pub(crate) const SUBCHARTS: Self =
        Self::new(1_000, "the chart has more than the limit of 1,000 subcharts, aliases included");
    pub(crate) const VALUES_BYTES: Self =
        Self::new(48 * MIB, "the values take more than the limit of 48 MiB in memory");
    pub(crate) const MERGED_BYTES: Self =
        Self::new(160 * MIB, "merging the values of the chart and its subcharts passes the limit of 160 MiB");
    pub(crate) const TEMPLATE_BYTES: Self =
        Self::new(32 * MIB, "the templates are larger than the limit of 32 MiB, aliases included");
    pub(crate) const CRD_BYTES: Self =
        Self::new(64 * MIB, "the files in crds/ are larger than the limit of 64 MiB, aliases included");
    pub(crate) const SCHEMA_STEPS: Self = Self::new(
        1_000_000,
        "checking the values against the schema takes more than the limit of 1,000,000 steps",
    );
    pub(crate) const PATCH_GROWTH: Self =
        Self::new(48 * MIB, "the patches add more than the limit of 48 MiB in memory to one object");
    pub(crate) const PATCH_WORK: Self = Self::new(
        256 * MIB,
        "the patches copy and compare more than the limit of 256 MiB; narrow their targets",
    );

    const fn new(left: usize, problem: &'static str) -> Self {
        Self { left, problem }
    }

    pub(crate) fn spend(&mut self, amount: usize) -> Result<(), Error> {
        self.left = self.left.checked_sub(amount).ok_or_else(|| Error::Limit(self.problem.into()))?;
        Ok(())
    }
}

/// Roughly the memory that a value takes.
pub(crate) fn memory_size(value: &Value) -> usize {
    match value {
        Value::String(text) => 64 + text.len(),
        Value::Array(items) => 64 + items.iter().map(memory_size).sum::<usize>(),
        Value::Object(map) if !map.is_empty() => {
            576 + map.iter().map(|(key, value)| 32 + key.len() + memory_size(value)).sum::<usize>()
        }
        _ => 64,
    }
}

pub(crate) fn check_values_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_VALUES_DEPTH {
        return Err(Error::Limit(format!(
            "the values nest deeper than the limit of {MAX_VALUES_DEPTH} levels"
        )));
    }
    Ok(())
}
