//! The flags that the release commands share, spelled as in Helm.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use gco_k8s::{Cluster, Progress};
use gco_release::{ReleaseId, Rollout};
use tokio::time::Instant;

use crate::runtime;

/// A command has time for this many hooks and waits that each use up the timeout.
const SLOW_STEPS: u32 = 20;
const SHORTEST_COMMAND: Duration = Duration::from_secs(120);

pub fn release_in(cluster: &Cluster, name: &str) -> ReleaseId {
    ReleaseId::new(name, cluster.default_namespace())
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Wait {
    #[value(aliases = ["true", "legacy"])]
    Watcher,
    #[value(name = "hookOnly", alias = "false")]
    HookOnly,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hooks and waiting")]
pub struct WaitArgs {
    /// Wait until the objects are ready, or after an uninstall gone
    #[arg(long, value_name = "STRATEGY", num_args = 0..=1, require_equals = true, default_missing_value = "watcher")]
    #[arg(hide_possible_values = true)]
    wait: Option<Wait>,
    /// How long each hook and each wait may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
    /// Run no hooks
    #[arg(long)]
    pub no_hooks: bool,
}

impl WaitArgs {
    pub fn waits(&self) -> bool {
        self.wait == Some(Wait::Watcher)
    }

    pub fn deadline(&self) -> Instant {
        deadline(self.timeout)
    }
}

/// The deadline of the whole command. It is one long call, because the release's Lease would be free between several
/// short ones.
pub fn deadline(timeout: Duration) -> Instant {
    Instant::now() + (timeout * SLOW_STEPS).max(SHORTEST_COMMAND)
}

#[derive(clap::Args)]
pub struct RolloutArgs {
    /// Revisions to keep; 0 keeps all
    #[arg(long, env = "HELM_MAX_HISTORY", value_name = "COUNT", default_value_t = 10)]
    history_max: usize,
    /// Adopt objects that belong to another release, or to none
    #[arg(long)]
    take_ownership: bool,
    // The flags after this one come under its heading.
    #[command(flatten)]
    pub waiting: WaitArgs,
    /// While waiting, also wait until Jobs complete
    #[arg(long)]
    wait_for_jobs: bool,
}

impl RolloutArgs {
    pub fn rollout(&self) -> Rollout {
        Rollout {
            wait: self.waiting.waits(),
            wait_for_jobs: self.wait_for_jobs,
            timeout: self.waiting.timeout,
            history_max: self.history_max,
            take_ownership: self.take_ownership,
            no_hooks: self.waiting.no_hooks,
            ..Rollout::default()
        }
    }
}

/// Runs `work` to its end, or until Ctrl-C.
pub async fn finish<T>(work: impl Future<Output = Result<Progress<T>, gco_release::Error>>) -> Result<T> {
    match runtime::until_interrupted(work).await?? {
        Progress::Done(value) => Ok(value),
        Progress::Pending(awaited) => {
            bail!("still waiting: {awaited}; run the same command again to continue")
        }
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
    let valid =
        gco_resume::parse_duration(text).filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    valid.ok_or_else(|| "write a duration such as 90s, 5m or 1h30m, above zero and at most 720h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_above_zero_and_at_most_a_month() {
        for (text, millis) in [("300s", 300_000), ("300", 300_000), ("1h30m", 5_400_000), ("1.5s", 1500)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["-1s", "0s", "soon", "99999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
