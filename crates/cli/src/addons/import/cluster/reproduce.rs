//! Verifies a chart and values against a release's stored manifest, and makes up for what differs.

use std::sync::Arc;

use anyhow::Result;
use gco_chart::{Chart, Values};
use gco_release::{CrdPolicy, Error, Existing, ReleaseId, ReleaseSpec, Rerender};
use serde_json::Value;

use super::difference::Difference;
use super::{Import, patches, some};
use crate::addons::import::values::large_integers;

/// Each costs a few renders.
const MAX_NUMBERS_TRIED: usize = 16;

/// A way to render a release, and how near it comes.
pub struct Reproduction {
    pub spec: ReleaseSpec,
    pub difference: Difference,
    /// A run would make no revision.
    pub is_same: bool,
    /// The JSON pointers of the numbers in the values that must be text.
    quoted: Vec<String>,
    /// The difference is from integers that `--set` gave, and from nothing else.
    needs_integers: bool,
}

impl Reproduction {
    pub async fn attempt(id: &ReleaseId, release: &Existing, chart: Arc<Chart>) -> Result<Self, Error> {
        let floats = gco_chart::values::from_json_value(release.values().clone().into())?;
        let mut spec = ReleaseSpec::new(id.clone(), chart, floats);
        if release.lacks_crds(&spec).await? {
            spec.crds = CrdPolicy::Skip;
        }
        let with_integers = ReleaseSpec { values: release.values().clone(), ..spec.clone() };
        let mut best = match Self::of(release, spec).await {
            Err(Error::Chart(error)) if Self::of(release, with_integers.clone()).await.is_ok() => {
                return Err(Error::Invalid(format!(
                    "its templates need an integer, which --set gives and a values file cannot; convert the value \
                     with `int` in the chart: {error}"
                )));
            }
            tried => tried?,
        };
        let numbers = large_integers(&release.values().clone().into(), "");
        for pointer in numbers.into_iter().take(MAX_NUMBERS_TRIED) {
            if best.difference.is_empty() {
                break;
            }
            let quoted = [best.quoted.as_slice(), &[pointer]].concat();
            let values = gco_chart::values::from_json_value(quote(release.values(), &quoted).into())?;
            match Self::of(release, ReleaseSpec { values, ..best.spec.clone() }).await {
                Ok(tried) if tried.is_closer_than(&best) => best = Self { quoted, ..tried },
                Err(error @ Error::Cluster(_)) => return Err(error),
                // The chart's schema may insist on a number.
                _ => {}
            }
        }
        if !best.difference.is_empty() && with_integers.values != best.spec.values {
            best.needs_integers =
                Self::of(release, with_integers).await.is_ok_and(|tried| tried.difference.is_empty());
        }
        Ok(best)
    }

    pub async fn of(release: &Existing, spec: ReleaseSpec) -> Result<Self, Error> {
        let (difference, is_same) = match release.rerender(&spec).await? {
            Rerender::Same => (Difference::default(), true),
            Rerender::Other(renders) => {
                (Difference::between(&release.objects, &renders, &spec.id.namespace), false)
            }
        };
        Ok(Self { spec, difference, is_same, quoted: Vec::new(), needs_integers: false })
    }

    pub fn is_closer_than(&self, other: &Self) -> bool {
        self.difference.size() < other.difference.size()
    }

    /// Gives the entry and its `values` what they need to render as the release did.
    pub(super) async fn write(self, import: &mut Import<'_>, values: &mut Values) -> Result<()> {
        if self.spec.crds == CrdPolicy::Skip {
            import.entry.fields.set("crds", "skip").comment = Some(
                "The cluster lacks some of the chart's crds/, which a run would otherwise create.".into(),
            );
        }
        if !self.quoted.is_empty() {
            *values = quote(values, &self.quoted);
            let keys = self.quoted.iter().map(|pointer| pointer[1..].replace('/', ".").replace("~1", "/"));
            import.warn(format!(
                "the values have {} in quotes: --set gave an integer, which from a file would render as 1e+06 does",
                some(keys)
            ));
        }
        let cause = match self.needs_integers {
            true => "--set gave integers, which this chart renders differently from a file's numbers",
            false => "a post-renderer changed it, or the chart now finds a different cluster",
        };
        let is_same = match self.difference.is_empty() {
            true => Some(self.is_same),
            false => patches::write(&self, cause, import).await?,
        };
        if is_same == Some(false) {
            import.warn(
                "the first run makes a revision with the same objects, which runs any upgrade hooks and generates \
                 any random values anew",
            );
        }
        Ok(())
    }
}

/// `values`, with the numbers at `pointers` as text.
fn quote(values: &Values, pointers: &[String]) -> Values {
    let mut all = Value::Object(values.clone());
    for pointer in pointers {
        if let Some(number) = all.pointer_mut(pointer) {
            *number = number.to_string().into();
        }
    }
    all.as_object_mut().map(std::mem::take).unwrap_or_default()
}
