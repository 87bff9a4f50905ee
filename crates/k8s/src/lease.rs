//! A lock in the cluster, on a Kubernetes Lease, that frees itself if its holder dies.
//!
//! - A Lease is taken only if nobody else holds it unexpired, by a write that conflicts with any rival's.
//! - The holder renews it every sixth of its duration.
//! - The holder's write gate closes two thirds of the duration after the last successful renewal was sent. The last
//!   third is the margin for writes in flight and for clock skew.
//! - The holder goes on trying to renew, as through an outage. A renewal succeeds only if the Lease is as the holder
//!   left it, so nobody has held it since, and the gate opens again.
//! - Whoever relies on an expired Lease first takes or deletes it. Its holder's gate then stays closed for good.
//! - A holder deletes the Lease only while the Lease still names that holder.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use gco_resume::{Backoff, clock};
use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::json::text;
use crate::{Cluster, Error, Object, ObjectRef, Patch, Progress, Selector, WriteGate, summarize};

const API_VERSION: &str = "coordination.k8s.io/v1";
const KIND: &str = "Lease";
/// Time for the writes of a cancelled holder to land before anyone else starts.
const ABANDONED_WRITE_GRACE: Duration = Duration::from_millis(500);

/// The longest pause after a renewal that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The releases of dropped Leases that are still under way.
static RELEASING: Mutex<Vec<JoinHandle<Result<(), Error>>>> = Mutex::new(Vec::new());

/// Which Lease to take, and for how long.
#[derive(Debug, Clone)]
pub struct LeaseSpec {
    /// It must exist.
    pub namespace: String,
    /// The name of the Lease object. Workers that use the same one exclude each other.
    pub name: String,
    /// Says who holds it, for people. A random suffix makes each acquisition unique.
    pub holder: String,
    /// Put on the Lease, so that [`Lease::live`] and [`Lease::wait_released`] can select it.
    pub labels: BTreeMap<String, String>,
    /// How long others wait for a holder that died, in whole seconds and at least one. A holder that cannot renew
    /// stops writing after two thirds of this.
    pub duration: Duration,
}

impl LeaseSpec {
    /// Thirty seconds, and no labels.
    pub fn new(namespace: &str, name: &str, holder: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            holder: holder.into(),
            labels: BTreeMap::new(),
            duration: Duration::from_secs(30),
        }
    }
}

/// A Lease that has not expired.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LeaseHolder {
    /// The name of the Lease object.
    pub name: String,
    /// [`LeaseSpec::holder`], with its random suffix.
    pub holder: String,
    /// The Lease's labels.
    pub labels: BTreeMap<String, String>,
    /// How long until it expires unless it is renewed, by this machine's clock.
    pub remaining: Duration,
}

impl LeaseHolder {
    fn of(lease: &Object) -> Option<Self> {
        let spec = &lease["spec"];
        let renewed: Timestamp = text(&spec["renewTime"]).parse().ok()?;
        let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?);
        let expiry = renewed.checked_add(duration).ok()?;
        Some(Self {
            name: lease.name().into(),
            holder: spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?.into(),
            labels: serde_json::from_value(lease["metadata"]["labels"].clone()).unwrap_or_default(),
            remaining: expiry.duration_since(Timestamp::now()).try_into().ok()?,
        })
    }

    fn describe(&self) -> String {
        format!("the Lease {} is held by {}", self.name, self.holder)
    }
}

/// A held Lease, renewed in the background. Dropping it closes its gate and tries to release it.
pub struct Lease {
    held: Arc<HeldLease>,
    renewal: JoinHandle<()>,
    released: bool,
}

/// What a [`Lease`], its renewal task and its write gate share.
struct HeldLease {
    /// Without gates: a worker that may write nothing else must still renew and release.
    cluster: Cluster,
    reference: ObjectRef,
    identity: String,
    duration: Duration,
    /// When the last successful renewal was sent; `None` once the Lease is lost.
    renewed: Mutex<Option<Moment>>,
    /// The Lease as this holder last wrote it.
    written: Mutex<Object>,
}

/// A time on both clocks: the monotonic one may stand still while a process is frozen.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Lease {
    /// Takes the Lease, waiting until `deadline` for a live holder to release it or to expire.
    pub async fn acquire(
        cluster: &Cluster,
        spec: &LeaseSpec,
        deadline: Instant,
    ) -> Result<Progress<Self>, Error> {
        let cluster = cluster.without_read_cache().with_deadline(deadline);
        let reference = ObjectRef::new(API_VERSION, KIND, Some(&spec.namespace), &spec.name);
        let identity = format!("{}_{:012x}", spec.holder, fastrand::u64(..1 << 48));
        let duration = Duration::from_secs(spec.duration.as_secs().max(1));
        let (mut backoff, mut is_first_try) = (Backoff::default(), true);
        loop {
            // There is usually none, so the first try creates it without looking.
            let is_blind = std::mem::take(&mut is_first_try);
            let current = if is_blind { None } else { cluster.get(&reference).await? };
            let version = current.as_ref().and_then(Object::resource_version);
            if let Some(rival) =
                current.as_ref().and_then(LeaseHolder::of).filter(|lease| lease.holder != identity)
            {
                if Instant::now() >= deadline {
                    return Ok(Progress::Pending(rival.describe()));
                }
                let changed =
                    |lease: Option<&Object>| done_if(lease.and_then(Object::resource_version) != version);
                let _ = cluster
                    .watch_object(&reference, deadline.min(clock::after(rival.remaining)), changed)
                    .await?;
                continue;
            }
            let sent = Moment::now();
            let claim = Object::new(json!({
                "apiVersion": API_VERSION,
                "kind": KIND,
                "metadata": {"name": spec.name, "namespace": spec.namespace, "labels": spec.labels, "resourceVersion": version},
                "spec": {
                    "holderIdentity": identity,
                    "leaseDurationSeconds": duration.as_secs(),
                    "acquireTime": micro_time(),
                    "renewTime": micro_time(),
                },
            }))?;
            match cluster.store(&claim).await {
                // The write took over a third of the Lease's duration, so write it again with a fresh time.
                Ok(_) if sent.elapsed() > duration / 3 && Instant::now() < deadline => {}
                Ok(lease) => {
                    let mut cluster = cluster;
                    cluster.gates.clear();
                    let (renewed, written) = (Mutex::new(Some(sent)), Mutex::new(lease));
                    let held =
                        Arc::new(HeldLease { cluster, reference, identity, duration, renewed, written });
                    let renewal = tokio::spawn(held.clone().renew());
                    return Ok(Progress::Done(Self { held, renewal, released: false }));
                }
                Err(error) if is_blind && (error.is_conflict() || error.is_denied()) => {}
                Err(error) if error.is_conflict() || (error.is_not_found() && current.is_some()) => {
                    if !backoff.pause(deadline).await {
                        return Ok(Progress::Pending(format!("the Lease {} is contended", spec.name)));
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Stops writes well before anyone else can take the Lease. While the Lease may yet be renewed, they fail as in an
    /// outage, and are retried. Once it cannot be, they fail with [`Error::LeaseLost`].
    pub fn gate(&self) -> Arc<dyn WriteGate> {
        self.held.clone()
    }

    /// Closes the gate and deletes the Lease, unless it has passed to someone else.
    pub async fn release(mut self) -> Result<(), Error> {
        self.renewal.abort();
        self.held.record(None);
        self.released = true;
        self.held.delete().await
    }

    /// Waits until every Lease that this process dropped has been released, or that has failed. Call it before exiting.
    pub async fn await_dropped() {
        let releasing = std::mem::take(&mut *RELEASING.lock().unwrap_or_else(PoisonError::into_inner));
        futures::future::join_all(releasing).await;
    }

    /// The unexpired Leases that match a label selector.
    pub async fn live(cluster: &Cluster, namespace: &str, labels: &str) -> Result<Vec<LeaseHolder>, Error> {
        let leases = cluster.list(API_VERSION, KIND, Some(namespace), &Selector::labels(labels)).await?;
        Ok(leases.iter().filter_map(LeaseHolder::of).collect())
    }

    /// Waits until no Lease that matches a label selector is live, and deletes the expired ones.
    pub async fn wait_released(
        cluster: &Cluster,
        namespace: &str,
        labels: &str,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let (cluster, selector) =
            (cluster.without_read_cache().with_deadline(deadline), Selector::labels(labels));
        let mut backoff = Backoff::default();
        loop {
            let leases = cluster.list(API_VERSION, KIND, Some(namespace), &selector).await?;
            let live: Vec<_> = leases.iter().filter_map(LeaseHolder::of).collect();
            let Some(soonest) = live.iter().map(|lease| lease.remaining).min() else {
                if delete_expired(&cluster, &leases).await? {
                    return Ok(Progress::Done(()));
                }
                if backoff.pause(deadline).await {
                    continue;
                }
                return Ok(Progress::Pending("an expired Lease was renewed".into()));
            };
            if Instant::now() >= deadline {
                return Ok(Progress::Pending(summarize(live.iter().map(LeaseHolder::describe))));
            }
            let all_free =
                |leases: &[Object]| done_if(leases.iter().all(|lease| LeaseHolder::of(lease).is_none()));
            let until = deadline.min(clock::after(soonest));
            let _ =
                cluster.watch_list(API_VERSION, KIND, Some(namespace), &selector, until, all_free).await?;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewal.abort();
        self.held.record(None);
        if let (false, Ok(runtime)) = (self.released, tokio::runtime::Handle::try_current()) {
            let held = self.held.clone();
            let mut releasing = RELEASING.lock().unwrap_or_else(PoisonError::into_inner);
            releasing.retain(|task| !task.is_finished());
            releasing.push(runtime.spawn(async move {
                sleep(ABANDONED_WRITE_GRACE).await;
                held.delete().await
            }));
        }
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Lease({})", self.held.reference.name)
    }
}

impl HeldLease {
    fn written(&self) -> MutexGuard<'_, Object> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn renew(self: Arc<Self>) {
        let interval = self.duration / 6;
        let (mut is_failing, mut last_excused) = (false, Moment::now());
        loop {
            sleep(if is_failing { interval.min(RETRY_PAUSE) } else { interval }).await;
            let (sent, lease) = (Moment::now(), self.written().clone());
            match self.renew_once(&lease).await {
                Ok(Some(renewed)) => {
                    (*self.written(), is_failing, last_excused) = (renewed, false, sent);
                    self.record(Some(sent));
                }
                Ok(None) => return self.record(None),
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(%error, "cannot renew the Lease; trying again");
                    }
                    // An outage may last any time. A refusal that lasts will not end.
                    if error.is_transient() {
                        last_excused = Moment::now();
                    } else if !self.is_fresh(last_excused) {
                        return self.record(None);
                    }
                }
            }
        }
    }

    /// One try. `None` if the Lease was taken or deleted.
    async fn renew_once(&self, lease: &Object) -> Result<Option<Object>, Error> {
        let cluster = self.cluster.with_deadline(Instant::now());
        // A patch, because a replace would bring a deleted Lease back.
        let renewal = |lease: &Object| {
            let version = lease.resource_version();
            Patch::Merge(
                json!({"metadata": {"resourceVersion": version}, "spec": {"renewTime": micro_time()}}),
            )
        };
        match cluster.patch(&self.reference, &renewal(lease)).await {
            // An earlier renewal whose answer was lost causes a conflict too.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                match cluster.get(&self.reference).await?.filter(|current| self.holds(current)) {
                    Some(current) => cluster.patch(&self.reference, &renewal(&current)).await.map(Some),
                    None => Ok(None),
                }
            }
            renewed => renewed.map(Some),
        }
    }

    async fn delete(&self) -> Result<(), Error> {
        let deadline = clock::after(Duration::from_secs(5));
        let (cluster, mut backoff) = (self.cluster.with_deadline(deadline), Backoff::default());
        let mut held = Some(self.written().clone());
        while let Some(lease) = held {
            // Guard by resource version, because the UID stays the same when someone else takes the Lease.
            match cluster.delete_unchanged(&lease).await {
                Err(error) if error.is_conflict() && backoff.pause(deadline).await => {}
                deleted => return deleted,
            }
            held = cluster.get(&self.reference).await?.filter(|lease| self.holds(lease));
        }
        Ok(())
    }

    fn holds(&self, lease: &Object) -> bool {
        lease["spec"]["holderIdentity"] == *self.identity
    }

    /// Notes a renewal, or with `None` that the Lease is lost. Once it is lost, renewals are ignored.
    fn record(&self, moment: Option<Moment>) {
        let mut renewed = self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        *renewed = renewed.and(moment);
    }

    fn is_fresh(&self, since: Moment) -> bool {
        since.elapsed() < self.duration * 2 / 3
    }
}

#[async_trait]
impl WriteGate for HeldLease {
    async fn check(&self) -> Result<(), Error> {
        let (name, renewed) =
            (&self.reference.name, *self.renewed.lock().unwrap_or_else(PoisonError::into_inner));
        match renewed {
            None => Err(Error::LeaseLost(name.clone())),
            Some(renewed) if self.is_fresh(renewed) => Ok(()),
            Some(renewed) => Err(Error::Unreachable {
                action: format!("renew the Lease {name}"),
                endpoint: self.cluster.endpoint().into(),
                cause: format!("it was last renewed {}s ago", renewed.elapsed().as_secs()),
            }),
        }
    }
}

/// False if a holder renewed its Lease first.
async fn delete_expired(cluster: &Cluster, leases: &[Object]) -> Result<bool, Error> {
    for expired in leases {
        match cluster.delete_unchanged(expired).await {
            Err(error) if error.is_conflict() => return Ok(false),
            Err(error) if error.is_denied() => tracing::debug!(%error, "an expired Lease stays"),
            deleted => deleted?,
        }
    }
    Ok(true)
}

fn done_if(done: bool) -> Progress<()> {
    if done { Progress::Done(()) } else { Progress::Pending(String::new()) }
}

fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}
