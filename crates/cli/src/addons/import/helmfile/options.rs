//! How a release is installed: waiting, timeouts, history and the like, with helmfile's defaults.

use anyhow::Result;
use serde_json::{Value, json};

use super::fields::Fields;
use super::yaml::Object;

/// Helm's, which helmfile leaves in force.
const DEFAULT_TIMEOUT: u32 = 300;
const LONGEST_TIMEOUT: u32 = 24 * 3600;

/// The settings that both a release and `helmDefaults` may have.
#[derive(Default)]
pub struct Options {
    flags: Vec<(&'static str, bool)>,
    numbers: Vec<(&'static str, u32)>,
}

impl Options {
    pub fn take(fields: &mut Fields) -> Result<Self> {
        let mut taken = Self::default();
        for key in [
            "wait",
            "waitForJobs",
            "atomic",
            "rollbackOnFailure",
            "createNamespace",
            "skipCRDs",
            "takeOwnership",
            "plainHttp",
            "devel",
            "deleteWait",
        ] {
            taken.flags.extend(fields.flag(key)?.map(|flag| (key, flag)));
        }
        for key in ["timeout", "historyMax", "deleteTimeout"] {
            taken.numbers.extend(fields.number(key)?.map(|number| (key, number)));
        }
        Ok(taken)
    }

    pub fn flag(&self, under: &Self, key: &str) -> Option<bool> {
        self.flags.iter().chain(&under.flags).find(|(name, _)| *name == key).map(|(_, flag)| *flag)
    }

    /// An entry's fields, wherever helmfile's meaning is not gco's default.
    pub fn settings(&self, under: &Self) -> Object {
        let is_on = |key| self.flag(under, key) == Some(true);
        let number =
            |key| self.numbers.iter().chain(&under.numbers).find(|(name, _)| *name == key).map(|(_, n)| *n);
        let time = |key| match number(key)
            .filter(|&seconds| seconds > 0)
            .unwrap_or(DEFAULT_TIMEOUT)
            .min(LONGEST_TIMEOUT)
        {
            seconds if seconds % 60 == 0 => json!(format!("{}m", seconds / 60)),
            seconds => json!(format!("{seconds}s")),
        };
        let atomic = is_on("atomic") || is_on("rollbackOnFailure");
        let waits = atomic || is_on("wait");
        let fields = [
            ("wait", (!waits).then_some(json!(false))),
            ("wait_timeout", Some(time("timeout")).filter(|time| time != "10m")),
            ("wait_for_jobs", (waits && is_on("waitForJobs")).then_some(json!(true))),
            ("atomic", atomic.then_some(json!(true))),
            (
                "create_namespace",
                (self.flag(under, "createNamespace") == Some(false)).then_some(json!(false)),
            ),
            ("history_max", number("historyMax").filter(|&most| most != 10).map(Value::from)),
            ("crds", is_on("skipCRDs").then(|| json!("skip"))),
            ("take_ownership", is_on("takeOwnership").then_some(json!(true))),
            ("plain_http", is_on("plainHttp").then_some(json!(true))),
            ("uninstall_timeout", is_on("deleteWait").then(|| time("deleteTimeout"))),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}
