//! Checks the readiness of live objects, once.

use gco_resume::try_concurrently;

use super::{Level, Readiness, assess, strict};
use crate::json::text;
use crate::{Cluster, Error, Object, ObjectRef, Selector};

/// How many unready objects are searched for a cause. Each costs requests, and a message shows only a few.
const MAX_CAUSES: usize = 20;
pub(super) const SLICES: (&str, &str) = ("discovery.k8s.io/v1", "EndpointSlice");
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// An object as last read, and its readiness. It has no object if that is absent, or ready and so of no more interest.
pub(super) type Observation = (Option<Object>, Readiness);

impl Cluster {
    /// Checks each object once, and answers in their order. One that is not ready comes with its cause, and a missing
    /// one is waiting, except at [`Level::Hook`].
    pub async fn readiness(&self, objects: &[ObjectRef], level: Level) -> Result<Vec<Readiness>, Error> {
        Ok(self.explain(self.look_at_all(objects, level).await?).await)
    }

    /// Lists the EndpointSlices of all the Services among `objects` together, into the read cache.
    pub(crate) async fn prefetch_related<'a>(
        &self,
        objects: impl Iterator<Item = &'a ObjectRef>,
        level: Level,
    ) {
        let mut services = Vec::new();
        for object in objects {
            if level == Level::Strict && object.is("", "Service") {
                services.push((
                    object.namespace.as_deref().unwrap_or(self.default_namespace()),
                    object.name.as_str(),
                ));
            }
        }
        self.prefetch_lists(SLICES, &Selector::default(), SERVICE_LABEL, &services).await;
    }

    pub(super) async fn look_at_all(
        &self,
        objects: &[ObjectRef],
        level: Level,
    ) -> Result<Vec<Observation>, Error> {
        let reader = self.with_read_cache();
        reader.prefetch_related(objects.iter(), level).await;
        try_concurrently(objects.iter().map(|object| reader.look_at(object, level)).collect()).await
    }

    async fn look_at(&self, reference: &ObjectRef, level: Level) -> Result<Observation, Error> {
        match self.find(reference).await {
            Err(error @ Error::GroupUnavailable { .. }) => Ok((None, Readiness::Waiting(error.to_string()))),
            live => self.judge_live(live?, level).await,
        }
    }

    pub(crate) async fn judge_live(&self, live: Option<Object>, level: Level) -> Result<Observation, Error> {
        let related = match live.as_ref().filter(|_| level == Level::Strict) {
            Some(service) if strict::needs_endpoints(service) => {
                self.list(SLICES.0, SLICES.1, service.namespace(), &slices_of(service)).await?
            }
            Some(certificate) if certificate.is(strict::CERT_MANAGER, "Certificate") => {
                let name = text(&certificate["spec"]["secretName"]);
                let secret = ObjectRef::new("v1", "Secret", certificate.namespace(), name);
                if name.is_empty() { Vec::new() } else { self.get(&secret).await?.into_iter().collect() }
            }
            _ => Vec::new(),
        };
        let mut state = judge(live.as_ref(), &related, level);
        if let (Some(live), Readiness::Waiting(_)) = (&live, &state)
            && Box::pin(self.is_idle(live, level)).await?
        {
            state = Readiness::Ready;
        }
        Ok((live.filter(|_| state != Readiness::Ready), state))
    }

    /// Adds the cause to the first few objects that are not ready.
    pub(crate) async fn explain(&self, mut observations: Vec<Observation>) -> Vec<Readiness> {
        let mut lookups = Vec::new();
        for observation in &mut observations {
            if let (Some(live), Readiness::Waiting(why) | Readiness::Failed(why)) = observation
                && lookups.len() < MAX_CAUSES
            {
                lookups.push(async move {
                    if let Some(cause) = self.stall_cause(live).await {
                        *why = format!("{why}: {cause}");
                    }
                });
            }
        }
        futures::future::join_all(lookups).await;
        observations.into_iter().map(|(_, state)| state).collect()
    }
}

fn judge(live: Option<&Object>, related: &[Object], level: Level) -> Readiness {
    match live {
        Some(live) => assess(live, related, level),
        // A hook may delete itself when it is done, as a Job with a time to live does.
        None if level == Level::Hook => Readiness::Ready,
        None => Readiness::Waiting("it does not exist".into()),
    }
}

pub(super) fn slices_of(service: &Object) -> Selector {
    Selector::labels(format!("{SERVICE_LABEL}={}", service.name()))
}
