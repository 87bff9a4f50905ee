//! Which kinds the cluster serves, and where.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use gco_resume::{Backoff, clock, concurrently};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::json::{items, text};
use crate::reference::group_of;
use crate::resource::{encode, root_url};
use crate::transport::Call;
use crate::{ApiResource, Cluster, Error, Object, ObjectRef, Reason};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
/// How long a group that answers 503 is retried before it counts as broken.
const GROUP_TIMEOUT: Duration = Duration::from_secs(1);

/// How long the server's version and its core group are taken to stay the same. Only an upgrade changes them.
const BUILT_IN_LIFETIME: Duration = Duration::from_secs(60);

/// The last answers that all handles of a cluster share, each with the time at which it was asked for.
///
/// The times are the wall clock's, since the monotonic one may stand still while a process is frozen.
#[derive(Default)]
pub(crate) struct Recent(Mutex<Answers>);

#[derive(Default)]
struct Answers {
    version: Option<(SystemTime, Version)>,
    core: Option<(SystemTime, Arc<Value>)>,
    crds: Option<(SystemTime, Arc<HashSet<String>>)>,
}

impl Recent {
    fn lock(&self) -> MutexGuard<'_, Answers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unexpired<T: Clone>(answer: &Option<(SystemTime, T)>) -> Option<T> {
    answer
        .as_ref()
        .filter(|(asked, _)| clock::age(*asked) < BUILT_IN_LIFETIME)
        .map(|(_, value)| value.clone())
}

/// The answer of `/version`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    /// Such as `1`.
    pub major: String,
    /// Such as `34`. Some providers append a `+`.
    pub minor: String,
    /// Such as `v1.34.1-eks-1234567`.
    pub git_version: String,
}

/// Everything that the cluster serves.
#[derive(Debug, Clone, Default)]
pub struct Discovery {
    /// In the server's order of preference, without subresources.
    pub resources: Vec<ApiResource>,
    /// Each `group/version` and `group/version/Kind`, as Helm's `.Capabilities.APIVersions` lists them.
    pub api_versions: BTreeSet<String>,
    /// Group versions that are registered but do not answer.
    pub unavailable: Vec<String>,
}

impl Discovery {
    /// Resolves a name as kubectl does: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub fn resource_named(&self, name: &str) -> Option<&ApiResource> {
        let name = name.to_lowercase();
        let (word, qualifier) = name.split_once('.').unwrap_or((&name, ""));
        let versioned = qualifier.split_once('.').map(|(version, group)| join(group, version));
        let exactly = |resource: &ApiResource| {
            qualifier.is_empty()
                || resource.group() == qualifier
                || versioned.as_ref() == Some(&resource.api_version)
        };
        let by_prefix = |resource: &ApiResource| resource.group().starts_with(qualifier);
        [&exactly as &dyn Fn(&ApiResource) -> bool, &by_prefix].into_iter().find_map(|in_group| {
            let candidates = || self.resources.iter().filter(|resource| in_group(resource));
            candidates()
                .find(|found| {
                    found.plural == word || found.singular == word || found.kind.to_lowercase() == word
                })
                .or_else(|| candidates().find(|found| found.short_names.iter().any(|short| short == word)))
        })
    }

    fn add(&mut self, api_version: &str, resources: impl IntoIterator<Item = ApiResource>) {
        self.api_versions.insert(api_version.into());
        for resource in resources.into_iter().filter(|resource| !resource.kind.is_empty()) {
            self.api_versions.insert(format!("{api_version}/{}", resource.kind));
            if !resource.is_subresource() {
                self.resources.push(resource);
            }
        }
    }

    fn add_aggregated(&mut self, group: &Value) {
        for (api_version, resources) in aggregated_versions(group) {
            let Some(resources) = resources else {
                self.unavailable.push(api_version);
                continue;
            };
            self.add(&api_version, decode_all(&api_version, resources));
            let subresources = resources.iter().flat_map(|entry| items(&entry["subresources"]));
            let kinds = subresources.filter_map(|entry| entry["responseKind"]["kind"].as_str());
            self.api_versions.extend(kinds.map(|kind| format!("{api_version}/{kind}")));
        }
    }
}

impl Cluster {
    /// Asks the server for its version. The answer is not cached.
    pub async fn version(&self) -> Result<Version, Error> {
        let answer = self.send(&Call::get("read the server's version", "/version".into())).await?;
        let version: Version = serde_json::from_value(answer)
            .map_err(|error| Error::Malformed(format!("cannot understand the server's version: {error}")))?;
        self.shared.recent.lock().version = Some((SystemTime::now(), version.clone()));
        Ok(version)
    }

    /// As [`Self::version`], but an answer from the last minute will do.
    pub async fn recent_version(&self) -> Result<Version, Error> {
        let known = unexpired(&self.shared.recent.lock().version);
        match known {
            Some(version) => Ok(version),
            None => self.version().await,
        }
    }

    /// Finds a kind, from the cache if possible. A miss always asks the server again.
    pub async fn resolve(&self, api_version: &str, kind: &str) -> Result<ApiResource, Error> {
        let find = |resources: &[ApiResource]| {
            resources.iter().find(|resource| resource.kind == kind && !resource.is_subresource()).cloned()
        };
        let cached = self.shared.discovery.lock().get(api_version).cloned();
        match cached.and_then(|resources| find(&resources)) {
            Some(resource) => Ok(resource),
            None => find(&self.fetch_resources(api_version).await?)
                .ok_or_else(|| Error::UnknownKind { api_version: api_version.into(), kind: kind.into() }),
        }
    }

    /// As [`Self::resolve`], but waits until `until` for a kind that is not served yet, as after its CRD was written.
    ///
    /// A transient error is retried for as long, but not beyond the handle's deadline. Returns the last error.
    pub async fn await_kind(&self, object: &ObjectRef, until: Instant) -> Result<ApiResource, Error> {
        let (deadline, mut backoff) = (self.deadline(), Backoff::default());
        loop {
            match self.resolve(&object.api_version, &object.kind).await {
                Err(error) if error.is_unknown_kind() && backoff.pause(until).await => {}
                Err(error) if error.is_transient() && backoff.pause(until.min(deadline)).await => {}
                resolved => return resolved,
            }
        }
    }

    /// Sets the default namespace on a namespaced object that has none, and removes a cluster-scoped one's.
    pub async fn scope(&self, object: &mut Object) -> Result<(), Error> {
        let resource = self.resolve(object.api_version(), object.kind()).await?;
        let namespace = object.namespace().unwrap_or(self.default_namespace()).to_owned();
        object.set_namespace(resource.namespaced.then_some(&namespace));
        Ok(())
    }

    /// The same reference in a version that is served, or `None` if the kind is gone from every version.
    pub async fn relocate(&self, reference: &ObjectRef) -> Result<Option<ObjectRef>, Error> {
        let resource = match self.resolve(&reference.api_version, &reference.kind).await {
            Err(Error::UnknownKind { .. }) => self
                .group_resources(reference.group())
                .await?
                .into_iter()
                .find(|found| found.kind == reference.kind),
            served => Some(served?),
        };
        let namespace = reference.namespace.as_deref().unwrap_or(self.default_namespace());
        Ok(resource.map(|resource| resource.reference(namespace, &reference.name)))
    }

    /// Each kind of a group once, in its preferred version. Empty if the group is not served.
    pub async fn group_resources(&self, group: &str) -> Result<Vec<ApiResource>, Error> {
        let versions = if group.is_empty() {
            vec!["v1".to_owned()]
        } else {
            let call = Call::get(format!("discover {group}"), format!("/apis/{}", encode(group)));
            match self.send(&call).await {
                Err(failure) if failure.error.is_not_found() => Vec::new(),
                answer => versions_of(&answer?),
            }
        };
        let mut found: Vec<ApiResource> = Vec::new();
        for api_version in versions {
            for resource in self.fetch_resources(&api_version).await?.iter() {
                if !resource.is_subresource() && !found.iter().any(|known| known.kind == resource.kind) {
                    found.push(resource.clone());
                }
            }
        }
        Ok(found)
    }

    /// Asks the server for everything. Broken groups are listed as such rather than failing the call.
    pub async fn discover(&self) -> Result<Discovery, Error> {
        let (core, named) = futures::try_join!(self.core_groups(), self.groups("/apis"))?;
        let mut discovery = Discovery::default();
        for group in items(&core["items"]).iter().chain(items(&named["items"])) {
            discovery.add_aggregated(group);
        }
        // A server without aggregated discovery lists only the names of its group versions.
        let mut plain: Vec<String> =
            items(&core["versions"]).iter().map(|version| text(version).into()).collect();
        plain.extend(items(&named["groups"]).iter().flat_map(versions_of));
        let answers = concurrently(plain.iter().map(|version| self.fetch_resources(version)).collect()).await;
        for (api_version, answer) in plain.iter().zip(answers) {
            match answer {
                Err(Error::GroupUnavailable { api_version }) => discovery.unavailable.push(api_version),
                answer => discovery.add(api_version, answer?.iter().cloned()),
            }
        }
        Ok(discovery)
    }

    /// The names of the CRDs that are established, or `None` if the server cannot tell in one request. It may lag behind
    /// by a moment, lacks a CRD that serves no version, and may have one that is being deleted.
    ///
    /// This costs the server next to nothing, whereas it decodes a CRD's whole schema for every read of it.
    pub async fn served_crds(&self) -> Option<Arc<HashSet<String>>> {
        let asked = SystemTime::now();
        let named = self.within(Duration::ZERO).groups("/apis").await.ok()?;
        let mut discovery = Discovery::default();
        named["items"].as_array()?.iter().for_each(|group| discovery.add_aggregated(group));
        // While its objects are being deleted, a CRD lacks the verbs that write.
        let usable = discovery.resources.iter().filter(|resource| resource.supports("create"));
        let names: Arc<HashSet<_>> =
            Arc::new(usable.map(|resource| format!("{}.{}", resource.plural, resource.group())).collect());
        if self.reads.is_none() {
            self.shared.recent.lock().crds = Some((asked, names.clone()));
        }
        Some(names)
    }

    /// As [`Self::served_crds`], but an answer that any handle has asked for after `since` will do.
    pub(crate) async fn served_crds_since(&self, since: SystemTime) -> Option<Arc<HashSet<String>>> {
        let known = self.shared.recent.lock().crds.clone().filter(|(asked, _)| *asked > since);
        match known {
            Some((_, names)) => Some(names),
            None => self.served_crds().await,
        }
    }

    async fn core_groups(&self) -> Result<Arc<Value>, Error> {
        let known = unexpired(&self.shared.recent.lock().core);
        if let Some(core) = known {
            return Ok(core);
        }
        let core = Arc::new(self.groups("/api").await?);
        self.shared.recent.lock().core = Some((SystemTime::now(), core.clone()));
        Ok(core)
    }

    /// Reads `/api` or `/apis`. If the answer has each group's resources, [`Self::resolve`] need not ask for them.
    async fn groups(&self, root: &str) -> Result<Value, Error> {
        let answer = self.send(&Call::get("discover the APIs", root.into()).accept(AGGREGATED)).await?;
        let mut cache = self.shared.discovery.lock();
        for (api_version, resources) in items(&answer["items"]).iter().flat_map(aggregated_versions) {
            cache.extend(
                resources
                    .map(|resources| (api_version.clone(), decode_all(&api_version, resources).collect())),
            );
        }
        drop(cache);
        Ok(answer)
    }

    /// Resolves a name as kubectl does: see [`Discovery::resource_named`].
    pub async fn resource_named(&self, name: &str) -> Result<ApiResource, Error> {
        let discovery = self.discover().await?;
        if let Some(resource) = discovery.resource_named(name) {
            return Ok(resource.clone());
        }
        let qualifier = name.split_once('.').map(|(_, qualifier)| qualifier);
        let may_hide_it =
            |broken: &&String| qualifier.is_some_and(|qualifier| qualifier.ends_with(group_of(broken)));
        Err(match discovery.unavailable.iter().find(may_hide_it) {
            Some(broken) => Error::GroupUnavailable { api_version: broken.clone() },
            None => Error::UnknownResource(name.into()),
        })
    }

    async fn fetch_resources(&self, api_version: &str) -> Result<Arc<[ApiResource]>, Error> {
        let call = Call::get(format!("discover {api_version}"), root_url(api_version));
        let mut answer = self.within(GROUP_TIMEOUT).send(&call).await.map_err(Error::from);
        if let Err(error) = &answer
            && error.is_transient()
        {
            // Check that the server itself answers, so that its outage is not reported as a broken group.
            self.send_as::<Value>(&Call::get(format!("discover {api_version}"), "/api".into())).await?;
            let cluster = if error.reason() == Some(&Reason::Throttled) {
                self.clone()
            } else {
                self.within(Duration::ZERO)
            };
            answer = cluster.send(&call).await.map_err(Error::from);
        }
        let resources: Arc<[_]> = match answer {
            Ok(ref list) => decode_all(api_version, items(&list["resources"])).collect(),
            Err(error) if error.is_not_found() => Arc::default(),
            Err(error) if error.reason() == Some(&Reason::Unavailable) => {
                return Err(Error::GroupUnavailable { api_version: api_version.into() });
            }
            Err(error) => return Err(error),
        };
        self.shared.discovery.lock().insert(api_version.into(), resources.clone());
        Ok(resources)
    }
}

/// Each version of a group in aggregated discovery, with its resources unless it does not answer.
fn aggregated_versions(group: &Value) -> impl Iterator<Item = (String, Option<&[Value]>)> {
    items(&group["versions"]).iter().map(|version| {
        let api_version = join(text(&group["metadata"]["name"]), text(&version["version"]));
        (api_version, (version["freshness"] != "Stale").then(|| items(&version["resources"])))
    })
}

fn decode_all(api_version: &str, resources: &[Value]) -> impl Iterator<Item = ApiResource> {
    resources.iter().map(move |entry| ApiResource::decode(api_version, entry))
}

fn versions_of(group: &Value) -> Vec<String> {
    let preferred = &group["preferredVersion"];
    let others = items(&group["versions"]).iter().filter(|version| *version != preferred);
    let versions = [preferred].into_iter().chain(others);
    versions.filter_map(|version| version["groupVersion"].as_str().map(Into::into)).collect()
}

fn join(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}
