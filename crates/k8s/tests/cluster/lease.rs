use std::time::Duration;

use gco_k8s::*;
use serde_json::json;

use crate::proxy::{Fault, Proxy};
use crate::support::*;

fn spec(bed: &Bed, holder: &str, seconds: u64) -> LeaseSpec {
    let labels = [("team".into(), "a".into())].into();
    LeaseSpec { labels, duration: Duration::from_secs(seconds), ..LeaseSpec::new(&bed.name, "lock", holder) }
}

#[tokio::test]
async fn a_live_holder_is_waited_for_and_release_deletes_the_lease() {
    let bed = Bed::new().await;
    let first = done(Lease::acquire(&bed.cluster, &spec(&bed, "first", 30), patiently()).await);
    let second = spec(&bed, "second", 30);
    assert!(pending(Lease::acquire(&bed.cluster, &second, soon()).await).contains("held by first"));
    assert!(pending(Lease::wait_released(&bed.cluster, &bed.name, "team=a", soon()).await).contains("first"));
    assert_eq!(Lease::live(&bed.cluster, &bed.name, "team=b").await.unwrap(), []);

    let gate = first.gate();
    let (second, released) =
        tokio::join!(Lease::acquire(&bed.cluster, &second, patiently()), first.release());
    released.unwrap();
    assert!(gate.check().await.unwrap_err().is_gate_closed());
    done(
        tokio::join!(
            Lease::wait_released(&bed.cluster, &bed.name, "team=a", patiently()),
            done(second).release()
        )
        .0,
    );
    assert_eq!(
        bed.cluster
            .list("coordination.k8s.io/v1", "Lease", Some(&bed.name), &Selector::default())
            .await
            .unwrap(),
        []
    );
}

#[tokio::test]
async fn a_dropped_lease_is_released_without_waiting_for_expiry() {
    let bed = Bed::new().await;
    drop(done(Lease::acquire(&bed.cluster, &spec(&bed, "cancelled", 3600), patiently()).await));
    done(Lease::wait_released(&bed.cluster, &bed.name, "team=a", patiently()).await);
}

#[tokio::test]
async fn only_one_of_many_rivals_wins() {
    let bed = Bed::new().await;
    let spec = spec(&bed, "rival", 60);
    let attempts = futures::future::try_join_all((0..6).map(|_| Lease::acquire(&bed.cluster, &spec, soon())))
        .await
        .unwrap();
    assert_eq!(attempts.iter().filter(|attempt| attempt.is_done()).count(), 1);
}

#[tokio::test]
async fn a_holder_renews_and_once_cut_off_stops_writing_before_its_successor_starts() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    proxy.fail_writes(&[Fault::Lost]);
    let first = done(Lease::acquire(&proxy.cluster, &spec(&bed, "first", 6), patiently()).await);
    eventually("two renewals", async || {
        proxy.requests().iter().filter(|request| request.method == "PATCH").count() >= 2
    })
    .await;

    proxy.inject(|_| Some(Fault::Status(503)));
    let second = done(Lease::acquire(&bed.cluster, &spec(&bed, "second", 30), patiently()).await);
    let (gated, late) = (bed.cluster.with_write_gate(first.gate()), config_map("late", json!({})));
    assert!(gated.with_deadline(soon()).create(&late).await.unwrap_err().is_transient());

    proxy.inject(|_| None);
    assert!(matches!(gated.create(&late).await, Err(Error::LeaseLost(_))));
    assert!(bed.cluster.get(&late.reference()).await.unwrap().is_none());
    first.release().await.unwrap();
    assert!(Lease::live(&bed.cluster, &bed.name, "team=a").await.unwrap()[0].holder.starts_with("second"));
    second.release().await.unwrap();
}

#[tokio::test]
async fn after_an_outage_a_holder_goes_on_unless_somebody_relied_on_its_expiry() {
    let bed = Bed::new().await;
    let proxy = Proxy::new(&bed).await;
    let lease = done(Lease::acquire(&proxy.cluster, &spec(&bed, "first", 2), patiently()).await);
    let gated = bed.cluster.with_write_gate(lease.gate());

    proxy.inject(|_| Some(Fault::Status(503)));
    eventually("the expiry", async || {
        Lease::live(&bed.cluster, &bed.name, "team=a").await.unwrap().is_empty()
    })
    .await;
    assert!(lease.gate().check().await.is_err());
    proxy.inject(|_| None);
    gated.create(&config_map("resumed", json!({}))).await.unwrap();

    proxy.inject(|_| Some(Fault::Status(503)));
    done(Lease::wait_released(&bed.cluster, &bed.name, "team=a", patiently()).await);
    proxy.inject(|_| None);
    assert!(matches!(gated.create(&config_map("late", json!({}))).await, Err(Error::LeaseLost(_))));
}
