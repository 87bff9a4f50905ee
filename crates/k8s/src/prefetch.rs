//! Fills a handle's read cache with a few lists, in place of a request for each object.
//!
//! A list is only ever a shortcut. If it is refused, cut short or lacks an object, [`Cluster::get`] reads that object
//! by name as usual. Each list is limited to about the number of objects sought, however large the cluster is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use gco_resume::concurrently;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::reads::ReadCache;
use crate::transport::Call;
use crate::verbs::{PAGE_SIZE, list_call};
use crate::{ApiResource, Cluster, Object, ObjectRef, Selector};

/// Fewer objects than this are not worth a list that no label narrows.
const FEWEST_UNLABELLED: usize = 8;
/// CRDs are large, and a server without a watch cache decodes all of them for any list.
const FEWEST_CRDS: usize = 24;
const FEWEST_ABSENT_CRDS: usize = 6;
/// Objects in this many namespaces are first looked for in all namespaces at once.
const MANY_NAMESPACES: usize = 3;
/// Room for the cluster's own objects of a cluster-scoped kind, such as its ClusterRoles, in a list of metadata.
const CLUSTER_SCOPED_LIMIT: usize = 250;

/// Objects of one kind, in one namespace or, with none, anywhere.
struct Group<'a> {
    resource: ApiResource,
    namespace: Option<String>,
    /// Each with the request that would read it.
    objects: Vec<(&'a Object, Call)>,
}

#[derive(Deserialize)]
struct Page {
    metadata: Value,
    /// Null in an empty list of metadata.
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
    #[serde(default)]
    namespace: String,
}

impl Cluster {
    /// Reads objects that are expected to exist into the cache of [`Self::with_read_cache`]. Their labels narrow the
    /// lists.
    pub async fn prefetch(&self, objects: &[&Object]) {
        let Some(cache) = &self.reads else { return };
        let mut groups = self.uncached(cache, objects, false).await;
        groups.retain(|group| {
            let namespaces: HashSet<_> = group.objects.iter().map(|(object, _)| object.namespace()).collect();
            group.resource.namespaced && namespaces.len() >= MANY_NAMESPACES
        });
        concurrently(groups.iter().map(|group| self.fetch_group(cache, group)).collect()).await;
        let groups = self.uncached(cache, objects, true).await;
        concurrently(groups.iter().map(|group| self.fetch_group(cache, group)).collect()).await;
    }

    /// As [`Self::prefetch`], for objects that are expected not to exist: it caches that they do not.
    pub async fn prefetch_absent(&self, objects: &[&Object]) {
        let Some(cache) = &self.reads else { return };
        let groups = self.uncached(cache, objects, true).await;
        concurrently(groups.iter().map(|group| self.rule_out(cache, group)).collect()).await;
    }

    /// Puts an object that a write has just returned into the cache of [`Self::with_read_cache`].
    pub async fn remember(&self, live: &Object) {
        if let (Some(cache), Ok(resource), Ok(text)) =
            (&self.reads, self.resolve(live.api_version(), live.kind()).await, to_raw_value(live))
        {
            cache.put(&read_call(&resource, live.namespace(), live.name()), text);
        }
    }

    /// Fills the read cache with many lists of one kind, in few requests. Each is of a namespace and a value of `label`,
    /// and its selector is `common`'s labels followed by `label=value`.
    pub async fn prefetch_lists(
        &self,
        kind: (&str, &str),
        common: &Selector,
        label: &str,
        lists: &[(&str, &str)],
    ) {
        let Some(cache) = self.reads.as_ref().filter(|_| lists.len() > 1) else { return };
        let Ok(resource) = self.resolve(kind.0, kind.1).await else { return };
        let with = |term: String| {
            let labels = if common.labels.is_empty() { term } else { format!("{},{term}", common.labels) };
            Selector { labels, ..common.clone() }
        };
        let call = |(namespace, value): (&str, &str)| {
            list_call(&resource, Some(namespace), &with(format!("{label}={value}")), PAGE_SIZE)
        };
        let lists: Vec<_> = lists.iter().copied().filter(|list| !cache.has(&call(*list))).collect();
        for some in lists.chunks(MOST_VALUES).filter(|some| some.len() > 1) {
            let scope = Some(some[0].0).filter(|first| some.iter().all(|(other, _)| other == first));
            let selector = with(term(label, some.iter().map(|(_, value)| *value).collect()));
            let reader = self.without_read_cache().within(Duration::ZERO);
            let Ok(found) = reader.list(kind.0, kind.1, scope, &selector).await else { return };
            for &(namespace, value) in some {
                let is_own =
                    |item: &&Object| item.namespace() == Some(namespace) && item.label(label) == Some(value);
                if let Ok(text) =
                    to_raw_value(&json!({"items": found.iter().filter(is_own).collect::<Vec<_>>()}))
                {
                    cache.put(&call((namespace, value)), text);
                }
            }
        }
    }

    /// Groups the objects of served kinds that the cache knows nothing of.
    async fn uncached<'a>(
        &self,
        cache: &ReadCache,
        objects: &[&'a Object],
        by_namespace: bool,
    ) -> Vec<Group<'a>> {
        let kinds: BTreeSet<_> = objects.iter().map(|object| (object.api_version(), object.kind())).collect();
        let served =
            concurrently(kinds.iter().map(|(version, kind)| self.resolve(version, kind)).collect()).await;
        let served: HashMap<_, _> = kinds.iter().zip(served).collect();
        let mut groups = BTreeMap::new();
        for &object in objects {
            let kind = (object.api_version(), object.kind());
            let Some(Ok(resource)) = served.get(&kind) else { continue };
            let namespace =
                resource.namespaced.then(|| object.namespace().unwrap_or(self.default_namespace()));
            let (call, namespace) =
                (read_call(resource, namespace, object.name()), namespace.filter(|_| by_namespace));
            if !cache.has(&call) {
                let new = || Group {
                    resource: resource.clone(),
                    namespace: namespace.map(Into::into),
                    objects: Vec::new(),
                };
                groups.entry((kind, namespace)).or_insert_with(new).objects.push((object, call));
            }
        }
        groups.into_values().collect()
    }

    async fn fetch_group(&self, cache: &ReadCache, group: &Group<'_>) {
        let (selector, count) =
            (Selector::shared_by(group.objects.iter().map(|(object, _)| *object)), group.objects.len());
        let fewest = match selector.labels.is_empty() {
            _ if group.is_of_crds() => FEWEST_CRDS,
            true => FEWEST_UNLABELLED,
            false => 2,
        };
        if count < fewest {
            return;
        }
        let Some((mut found, is_whole)) = self.first_page(group, &selector, 2 * count + 8).await else {
            return;
        };
        let ApiResource { api_version, kind, .. } = &group.resource;
        for (_, call) in &group.objects {
            // The items of a built-in kind's list lack these two fields.
            let typed = |item: Box<RawValue>| {
                let fields = item.get().strip_prefix('{')?;
                RawValue::from_string(format!(
                    r#"{{"apiVersion":{},"kind":{},{fields}"#,
                    json!(api_version),
                    json!(kind)
                ))
                .ok()
            };
            match found.remove(&call.key().0) {
                Some(item) => typed(item).into_iter().for_each(|object| cache.put(call, object)),
                None if is_whole && selector.labels.is_empty() => cache.put(call, RawValue::NULL.to_owned()),
                None => {}
            }
        }
    }

    async fn rule_out(&self, cache: &ReadCache, group: &Group<'_>) {
        let count = group.objects.len();
        let limit = if group.namespace.is_some() { 4 * count + 16 } else { CLUSTER_SCOPED_LIMIT + count };
        let lacks_namespace = match group.namespace.as_deref() {
            None | Some("default" | "kube-system") => false,
            Some(name) => matches!(self.get(&ObjectRef::new("v1", "Namespace", None, name)).await, Ok(None)),
        };
        let found = match lacks_namespace {
            true => HashMap::new(),
            false if count < if group.is_of_crds() { FEWEST_ABSENT_CRDS } else { 2 } => return,
            false => match self.first_page(group, &Selector::default().metadata_only(), limit).await {
                Some((found, true)) => found,
                _ => return,
            },
        };
        for (_, call) in group.objects.iter().filter(|(_, call)| !found.contains_key(&call.key().0)) {
            cache.put(call, RawValue::NULL.to_owned());
        }
    }

    /// Up to `limit` items by their URL, and whether those are all. A list that fails is not retried.
    async fn first_page(
        &self,
        Group { resource, namespace, .. }: &Group<'_>,
        selector: &Selector,
        limit: usize,
    ) -> Option<(HashMap<String, Box<RawValue>>, bool)> {
        let call = list_call(resource, namespace.as_deref(), selector, &limit.to_string());
        let page: Page = self.within(Duration::ZERO).send_as(&call).await.ok()?;
        let mut found = HashMap::new();
        for item in page.items.unwrap_or_default() {
            let Named { metadata: Name { name, namespace } } = serde_json::from_str(item.get()).ok()?;
            found.insert(resource.object_url(Some(&namespace), &name), item);
        }
        Some((found, crate::json::text(&page.metadata["continue"]).is_empty()))
    }
}

impl Group<'_> {
    fn is_of_crds(&self) -> bool {
        self.objects.iter().any(|(object, _)| object.is_crd())
    }
}

fn read_call(resource: &ApiResource, namespace: Option<&str>, name: &str) -> Call {
    Call::get("", resource.object_url(namespace, name))
}

/// Labels that say whose an object is, and that an upgrade does not change.
const STABLE_LABELS: [&str; 2] = ["app.kubernetes.io/managed-by", "app.kubernetes.io/instance"];
/// Keeps a selector's URL short.
const MOST_VALUES: usize = 50;

impl Selector {
    /// Selects at least these objects, by the labels that all of them have. It may select everything.
    pub(crate) fn shared_by<'a>(objects: impl Iterator<Item = &'a Object> + Clone) -> Self {
        let terms = STABLE_LABELS.iter().filter_map(|key| {
            let values: BTreeSet<_> =
                objects.clone().map(|object| object.label(key)).collect::<Option<_>>()?;
            (values.len() <= MOST_VALUES).then(|| term(key, values))
        });
        Self::labels(terms.collect::<Vec<_>>().join(","))
    }
}

fn term(key: &str, values: BTreeSet<&str>) -> String {
    format!("{key} in ({})", Vec::from_iter(values).join(","))
}
