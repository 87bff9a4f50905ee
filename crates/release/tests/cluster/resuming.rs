//! Work that outlasts its calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use gco_k8s::{Progress, WriteGate};
use gco_release::{Action, Error, Status, UninstallOutcome, UninstallSpec, uninstall, upgrade_install};

use crate::support::*;

#[tokio::test]
async fn hooks_and_waits_span_calls_in_one_revision() {
    let bed = Bed::new("span").await;
    let objects =
        [hook("before", "pre-install", "a"), deployment("web", "b"), hook("after", "post-install", "c")];
    let (spec, holds) = (bed.spec(&objects), ["a", "b", "c"].map(config_map));
    for hold in &holds {
        bed.create(hold.clone()).await;
    }
    let mut first_seen = Vec::new();
    for (object, hold) in objects.iter().zip(&holds) {
        bed.pending_on(&spec, &reference(object).name).await;
        first_seen.push(bed.live(object).await.unwrap());
        bed.pending_on(&spec, &reference(object).name).await;
        assert_eq!(bed.statuses().await, [Status::PendingInstall]);
        bed.delete(hold).await;
    }
    assert_eq!(bed.finish(&spec).await.unwrap().action, Action::Installed);
    assert_eq!(bed.statuses().await, [Status::Deployed]);
    for (object, first) in objects.iter().zip(first_seen) {
        assert_eq!(bed.live(object).await.unwrap().uid(), first.uid());
    }
    bed.remove().await;
}

#[tokio::test]
async fn the_timeout_counts_across_calls_for_new_and_unchanged_revisions() {
    let bed = Bed::new("timeout").await;
    bed.create(config_map("hold")).await;
    let mut spec = bed.spec(&[deployment("web", "hold")]);
    spec.rollout.timeout = Duration::from_secs(2);
    let error = bed.finish(&spec).await.unwrap_err();
    assert!(
        matches!(error, Error::Failed { revision: 1, .. }) && error.to_string().contains("web"),
        "{error}"
    );

    spec.rollout.wait = false;
    bed.finish(&spec).await.unwrap();
    spec.rollout.wait = true;
    assert!(matches!(bed.finish(&spec).await, Err(Error::Timeout { .. })));
    assert_eq!(bed.statuses().await, [Status::Failed, Status::Deployed]);
    bed.remove().await;
}

#[tokio::test]
async fn an_atomic_rollback_is_continued_and_then_reports_the_cause() {
    let bed = Bed::new("atomic").await;
    let restore = hook("restore", "post-rollback", "hold");
    bed.finish(&bed.spec(&[config_map("a"), restore])).await.unwrap();
    bed.create(config_map("hold")).await;
    let mut spec = bed.spec(&[config_map("Not_A_Name")]);
    spec.atomic = true;
    bed.pending_on(&spec, "restore").await;
    assert_eq!(bed.statuses().await, [Status::Deployed, Status::Failed, Status::PendingRollback]);

    bed.delete(&config_map("hold")).await;
    let error = bed.finish(&spec).await.unwrap_err().to_string();
    assert!(error.contains("rolled back to revision 1") && error.contains("Not_A_Name"), "{error}");
    assert_eq!(bed.statuses().await, [Status::Superseded, Status::Failed, Status::Deployed]);
    bed.remove().await;
}

#[tokio::test]
async fn an_uninstall_continues_its_hook_and_respects_the_owner_label() {
    let bed = Bed::new("uninstall").await;
    let drain = hook("drain", "pre-delete", "hold");
    let mut spec = bed.spec(&[config_map("a"), drain.clone()]);
    spec.labels.insert("stack".into(), "one".into());
    bed.finish(&spec).await.unwrap();
    bed.create(config_map("hold")).await;

    let mut removal = UninstallSpec::new(bed.id.clone());
    removal.required_labels.insert("stack".into(), "two".into());
    assert_eq!(
        uninstall(&bed.cluster, &removal, soon()).await.unwrap(),
        Progress::Done(UninstallOutcome::NotOwned)
    );
    removal.required_labels = spec.labels;
    assert!(!uninstall(&bed.cluster, &removal, soon()).await.unwrap().is_done());
    let first = bed.live(&drain).await.unwrap();
    bed.delete(&config_map("hold")).await;
    assert!(uninstall(&bed.cluster, &removal, later()).await.unwrap().is_done());
    assert_eq!(bed.live(&drain).await.unwrap().uid(), first.uid());
    assert_eq!(bed.statuses().await, []);
    bed.remove().await;
}

/// Lets this many writes through.
struct Allowance(AtomicUsize);

#[gco_k8s::async_trait]
impl WriteGate for Allowance {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        let spent = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
        spent.map(drop).map_err(|_| gco_k8s::Error::WriteRefused("superseded".into()))
    }
}

#[tokio::test]
async fn a_closed_write_gate_stops_the_work_without_failing_it() {
    let bed = Bed::new("gate").await;
    let mut spec = bed.spec(&[config_map("a")]);
    spec.atomic = true;
    let gated = bed.cluster.with_write_gate(Arc::new(Allowance(AtomicUsize::new(2))));
    // Spawning also proves that the future is Send.
    let (error, spec) =
        tokio::spawn(async move { (upgrade_install(&gated, &spec, later()).await.unwrap_err(), spec) })
            .await
            .unwrap();
    assert!(error.is_superseded(), "{error}");
    assert_eq!(bed.statuses().await, [Status::PendingInstall]);
    assert_eq!(bed.finish(&spec).await.unwrap().release.revision, 1);
    bed.remove().await;
}
