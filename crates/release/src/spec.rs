//! The requests that the crate's operations take, and their validation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gco_chart::{Chart, Values, is_dns_label};

use crate::{Definitions, Error, ReleaseId};

/// Labels on a release record.
pub type Labels = BTreeMap<String, String>;

const MAX_LABEL_LENGTH: usize = 63;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
pub(crate) const SYSTEM_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

impl ReleaseId {
    /// Checks both names by Helm's and Kubernetes' rules.
    pub fn validate(&self) -> Result<(), Error> {
        gco_chart::check_release_name(&self.name)?;
        if self.namespace.len() > MAX_LABEL_LENGTH || !is_dns_label(&self.namespace) {
            return Err(Error::Invalid(format!(
                "namespace {:?} is invalid: use at most {MAX_LABEL_LENGTH} lower-case letters, digits and '-', \
                 starting and ending with a letter or digit",
                self.namespace
            )));
        }
        Ok(())
    }
}

/// What to do with the files in a chart's `crds/` folder. No policy ever deletes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CrdPolicy {
    /// Create those that are missing, and leave the others alone.
    #[default]
    Create,
    /// Also bring existing ones up to the chart's version, before its templates.
    Upgrade,
    /// Write none of them, as with Helm's `--skip-crds`.
    Skip,
}

/// How a revision is rolled out, by an install, an upgrade or a rollback.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// Wait until the objects are ready.
    pub wait: bool,
    /// While waiting, also wait until Jobs complete.
    pub wait_for_jobs: bool,
    /// Bounds each hook and each wait, as in Helm, counted across calls. Five minutes by default.
    pub timeout: Duration,
    /// Revisions to keep; 0 keeps all. Ten by default.
    pub history_max: usize,
    /// Adopt objects that belong to another release, or to none.
    pub take_ownership: bool,
    /// When pruning, give back rather than delete what an earlier revision took over. Set it when undoing a change.
    pub spare_adopted: bool,
    /// Run no hook, as with Helm's `--no-hooks`.
    pub no_hooks: bool,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            wait: false,
            wait_for_jobs: false,
            timeout: DEFAULT_TIMEOUT,
            history_max: 10,
            take_ownership: false,
            spare_adopted: false,
            no_hooks: false,
        }
    }
}

/// The wanted state of a release. It has no `Debug`, because values may be secret.
#[derive(Clone)]
pub struct ReleaseSpec {
    /// Which release.
    pub id: ReleaseId,
    /// The loaded chart, with its subcharts.
    pub chart: Arc<Chart>,
    /// All of the user's values: none are carried over from the previous revision.
    pub values: Values,
    /// Waiting, hooks, history and ownership.
    pub rollout: Rollout,
    /// Create the namespace for a first install. Otherwise a missing one is [`Error::Invalid`].
    pub create_namespace: bool,
    /// Undo a failed revision. Implies waiting.
    pub atomic: bool,
    /// What to do with the chart's `crds/`. By default, only missing ones are created.
    pub crds: CrdPolicy,
    /// Merged into the record's labels, without a new revision. The value `null` removes a label.
    pub labels: Labels,
    /// Make a revision even if the chart and values are those deployed.
    pub new_revision: bool,
    /// For a plan: kinds to take as served, because an earlier step would have installed them.
    pub assumed: Definitions,
    /// Do not check the values against `values.schema.json`.
    pub skip_schema_validation: bool,
}

impl ReleaseSpec {
    /// A spec with Helm's defaults.
    pub fn new(id: ReleaseId, chart: Arc<Chart>, values: Values) -> Self {
        Self {
            id,
            chart,
            values,
            rollout: Rollout::default(),
            create_namespace: false,
            atomic: false,
            crds: CrdPolicy::default(),
            labels: Labels::new(),
            new_revision: false,
            assumed: Definitions::default(),
            skip_schema_validation: false,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.id.validate()?;
        self.labels.iter().try_for_each(|(key, value)| validate_label(key, value))
    }

    pub(crate) fn effective_rollout(&self) -> Rollout {
        Rollout { wait: self.rollout.wait || self.atomic, ..self.rollout.clone() }
    }
}

/// A return to an earlier revision.
#[derive(Clone, Debug)]
pub struct RollbackSpec {
    /// Which release.
    pub id: ReleaseId,
    /// `None` means the revision before the newest.
    pub revision: Option<u32>,
    /// Waiting, hooks, history and ownership.
    pub rollout: Rollout,
}

/// The removal of a release.
#[derive(Clone, Debug)]
pub struct UninstallSpec {
    /// Which release.
    pub id: ReleaseId,
    /// Wait until the objects are gone.
    pub wait: bool,
    /// Bounds each hook and the wait, counted across calls. Five minutes by default.
    pub timeout: Duration,
    /// Run no delete hook, as with Helm's `--no-hooks`.
    pub no_hooks: bool,
    /// Keep the records, the newest marked `uninstalled`.
    pub keep_history: bool,
    /// Give back, rather than delete, what the release took over.
    pub spare_adopted: bool,
    /// Leave the release alone unless its newest record has all of these labels.
    pub required_labels: Labels,
}

impl UninstallSpec {
    /// A spec with Helm's defaults.
    pub fn new(id: ReleaseId) -> Self {
        Self {
            id,
            wait: false,
            timeout: DEFAULT_TIMEOUT,
            no_hooks: false,
            keep_history: false,
            spare_adopted: false,
            required_labels: Labels::new(),
        }
    }
}

/// Letters and digits, with `-`, `_` and `.` allowed between them.
fn is_word(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

fn validate_label(key: &str, value: &str) -> Result<(), Error> {
    if SYSTEM_LABELS.contains(&key) {
        return Err(Error::Invalid(format!("label {key:?} is reserved by Helm; choose another name")));
    }
    let is_segment = |text: &str| text.len() <= MAX_LABEL_LENGTH && is_word(text);
    let key_is_valid = match key.split_once('/') {
        Some((prefix, name)) => prefix.split('.').all(is_dns_label) && is_segment(name),
        None => is_segment(key),
    };
    if key_is_valid && (value.is_empty() || is_segment(value)) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "label {key:?} is invalid: its name and value each take at most {MAX_LABEL_LENGTH} letters, digits, \
         '-', '_' and '.', starting and ending with a letter or digit"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_helms_rules() {
        for name in ["a", "a-1.b", &"x".repeat(53)] {
            assert!(ReleaseId::new(name, "ns").validate().is_ok(), "{name}");
        }
        for name in ["", "A", "-a", "a.", "a,owner=x", "a_b", &"x".repeat(54)] {
            assert!(ReleaseId::new(name, "ns").validate().is_err(), "{name}");
        }
        assert!(ReleaseId::new("a", "a.b").validate().is_err());
    }

    #[test]
    fn reserved_and_malformed_labels_are_refused() {
        assert!(validate_label("example.com/Owner_1", "").is_ok());
        assert!(validate_label("status", "x").is_err());
        assert!(validate_label("team", "a b").is_err());
        assert!(validate_label("a/b/c", "x").is_err());
    }
}
