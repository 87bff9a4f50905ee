//! `UpgradeCheck`: refuses a new `Version` that one of the cluster's Helm releases would not survive.
//!
//! It passes once for each request, before that request's first write. An upgrade that has begun is not stopped half way.

use std::fmt::Display;

use gco_cfn::RequestType;
use gco_release::RecordRef;
use gco_upgrade::{Finding, Minor, Upgrade};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::reconciler::{Observed, PROPAGATION, Reconciler, Stop, fail};

/// What the findings may take of the answer's 4,096 bytes.
const MOST_BYTES: usize = 2400;
/// Names in a record can be of any length.
const MOST_CHARS_EACH: usize = 400;

/// How far the check has come. Many releases may take more than one invocation.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    passed: bool,
    /// The name, namespace and revision of the last record that was read.
    reached: (String, String, u32),
    /// Each failing release's first finding, while there is room.
    named: Vec<String>,
    blocking: usize,
}

impl Survey {
    fn note(&mut self, record: &RecordRef, findings: &[Finding]) {
        let mut blocking = findings.iter().filter(|finding| finding.blocking);
        self.blocking += blocking.clone().count();
        if let Some(finding) = blocking.next() {
            let line = format!("release {}: {}", record.release, finding.message);
            let line: String = line.chars().filter(|it| !it.is_control()).take(MOST_CHARS_EACH).collect();
            if self.named.iter().chain([&line]).map(String::len).sum::<usize>() <= MOST_BYTES {
                self.named.push(line);
            }
        }
        self.reached = position(record);
    }
}

fn position(RecordRef { release, revision, .. }: &RecordRef) -> (String, String, u32) {
    (release.name.clone(), release.namespace.clone(), *revision)
}

impl Reconciler<'_> {
    /// `Ok` if the request may go on. It is not for a rollback, which nothing may stop.
    pub async fn check_upgrade(&mut self, cluster: &Observed) -> Result<(), Stop> {
        let Some(upgrade) = self.upgrade_to_check(cluster) else { return Ok(()) };
        let (name, to, newest) = (&cluster.name, upgrade.to, gco_upgrade::newest());
        if to > newest {
            return Err(fail(format!(
                "UpgradeCheck knows Kubernetes up to {newest}, so it cannot check {to}. Nothing was changed. \
                 Update the provider stack, or set UpgradeCheck to false"
            )));
        }
        self.read_releases(name, &upgrade).await?;
        let Survey { passed, named, blocking, .. } = &mut self.state.survey;
        if *blocking == 0 {
            *passed = true;
            return Ok(());
        }
        let more = match blocking.saturating_sub(named.len()) {
            0 => String::new(),
            more => format!(". And {more} more"),
        };
        Err(fail(format!(
            "UpgradeCheck refuses Version {to}, and nothing was changed: {}{more}. Upgrade or uninstall those \
             releases first, or set UpgradeCheck to false. `gco clusters upgrade-check --cluster {name} --to {to}` \
             lists everything",
            named.join(". ")
        )))
    }

    fn upgrade_to_check(&self, cluster: &Observed) -> Option<Upgrade> {
        let call = self.call;
        let is_asked = call.properties.checks_upgrades() && call.request.request_type == RequestType::Update;
        let (from, to) = cluster.live.version.zip(call.properties.version)?;
        let upgrade = Upgrade { from: Minor(from.0.into()), to: Minor(to.0.into()), patch: None };
        (is_asked && from < to && !self.state.survey.passed).then_some(upgrade)
    }

    async fn read_releases(&mut self, name: &str, upgrade: &Upgrade) -> Result<(), Stop> {
        let deadline = self.deadline();
        let cluster = match gco_eks::connect(&self.provider.aws, name, deadline).await {
            Ok(cluster) => cluster.with_deadline(deadline),
            Err(error) => return Err(self.unread(error.is_transient(), error)),
        };
        let listed = gco_release::records_in_use(&cluster).await;
        let mut records = listed.map_err(|error| self.unread(error.is_transient(), error))?;
        records.retain(|record| position(record) > self.state.survey.reached);
        for (index, record) in records.iter().enumerate() {
            // A Secret and a ConfigMap can share a position, so a pause never comes between them.
            if index > 0 && Instant::now() >= deadline && position(record) > self.state.survey.reached {
                let left = records.len() - index;
                return Err(Stop::Pending(format!("UpgradeCheck has {left} Helm releases left to read")));
            }
            let findings = match record.outline(&cluster).await {
                Ok(outline) => Finding::of_release(&outline, upgrade),
                Err(error) if error.is_transient() => return Err(self.unread(true, error)),
                Err(error) => vec![Finding::unchecked(error)],
            };
            self.state.survey.note(record, &findings);
        }
        Ok(())
    }

    fn unread(&mut self, may_pass: bool, cause: impl Display) -> Stop {
        let message = format!(
            "UpgradeCheck cannot read the cluster's Helm releases, so nothing was changed: {cause}. Let the \
             provider's function reach the endpoint and read Secrets and ConfigMaps in every namespace, or set \
             UpgradeCheck to false"
        );
        if may_pass { self.wait_at_most("releases", PROPAGATION, message) } else { fail(message) }
    }
}
