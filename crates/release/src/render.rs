//! Renders a release. Installs, plans, `check` and `template` all come through [`execute`], so they cannot differ.

use std::cell::RefCell;

use aws_lc_rs::digest::{SHA256, digest};
use gco_chart::{Capabilities, File, Lookup, NoCluster, RenderOptions, Rendered};
use gco_k8s::{Cluster, Object, ObjectRef, Selector};
use gco_resume::concurrently;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::manifest::{self, Item};
use crate::record::{Hook, Record};
use crate::{CrdPolicy, Definitions, Error, ReleaseSpec};

/// The objects in the `crds/` folders of the chart and its enabled subcharts.
pub async fn crds(cluster: &Cluster, spec: &ReleaseSpec) -> Result<Vec<Item>, Error> {
    let spec = spec.clone();
    let objects = blocking(move || parse_crds(&gco_chart::crds(&spec.chart, &spec.values)?)).await?;
    let mut definitions = Definitions::default();
    definitions.learn(&objects);
    manifest::place(cluster, objects, &definitions).await
}

/// Whether an installed chart's `crds/` needs nothing, as far as that shows without parsing its schemas.
pub async fn crds_are_present(cluster: &Cluster, spec: &ReleaseSpec) -> Result<bool, Error> {
    if spec.crds != CrdPolicy::Create {
        return Ok(spec.crds == CrdPolicy::Skip);
    }
    let spec = spec.clone();
    let crds = blocking(move || {
        parse_files(&gco_chart::crds(&spec.chart, &spec.values)?, manifest::parse_without_schemas)
    })
    .await?;
    let references: Vec<_> = crds.iter().map(Object::reference).collect();
    let present = concurrently(references.iter().map(|crd| cluster.is_present(crd)).collect()).await;
    Ok(crds.iter().all(Object::is_crd) && present.iter().all(|present| matches!(present, Ok(true))))
}

fn parse_crds(files: &[File]) -> Result<Vec<Object>, Error> {
    parse_files(files, manifest::parse)
}

fn parse_files(files: &[File], parse: manifest::Parse) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::new();
    for file in files {
        let text = gco_yaml::decode_text(&file.data)
            .map_err(|error| Error::Invalid(format!("{}: {error}", file.name)))?;
        objects.extend(parse(&text, &file.name)?);
    }
    Ok(objects)
}

/// What a render sees besides its spec.
struct RenderContext {
    capabilities: Capabilities,
    /// The kinds that will be served by the time the templates' objects are applied.
    coming: Definitions,
    revision: u32,
    is_upgrade: bool,
}

fn execute(
    spec: &ReleaseSpec,
    context: RenderContext,
    lookup: &dyn Lookup,
) -> Result<Rendered, gco_chart::Error> {
    let RenderContext { mut capabilities, coming, revision, is_upgrade } = context;
    for api in coming.api_versions() {
        if !capabilities.api_versions.contains(&api) {
            capabilities.api_versions.push(api);
        }
    }
    let options = RenderOptions {
        capabilities,
        revision,
        is_upgrade,
        skip_schema_validation: spec.skip_schema_validation,
        ..RenderOptions::new(&spec.id.name, &spec.id.namespace)
    };
    gco_chart::render(&spec.chart, &spec.values, &options, lookup)
}

impl ReleaseSpec {
    /// A digest of all that the spec gives a render. It tells integers from floats, as templates can.
    ///
    /// It is stored, so a new input may enter it only when it is set, or every release would get a new revision.
    pub(crate) fn inputs(&self) -> String {
        // Every field is named, so that a new one does not compile until it is hashed or ruled out.
        let Self {
            id,
            chart,
            values,
            rollout: _,
            create_namespace: _,
            atomic: _,
            crds: _,
            labels: _,
            new_revision: _,
            assumed: _,
            skip_schema_validation: _,
        } = self;
        let inputs = json!([id.namespace, id.name, chart.digest(), values]);
        format!("v1:{}", hex::encode(digest(&SHA256, inputs.to_string().as_bytes())))
    }
}

/// Renders a first revision with no cluster. Templates see `spec.assumed`, and unless they are skipped, their own CRDs.
pub fn render_offline(
    spec: &ReleaseSpec,
    capabilities: Capabilities,
    is_upgrade: bool,
) -> Result<Rendered, Error> {
    let mut coming = spec.assumed.clone();
    if spec.crds != CrdPolicy::Skip {
        coming.learn(&parse_crds(&gco_chart::crds(&spec.chart, &spec.values)?)?);
    }
    Ok(execute(spec, RenderContext { capabilities, coming, revision: 1, is_upgrade }, &NoCluster)?)
}

/// Every object of a render: those of `crds/`, the manifest's, and the hooks'.
pub fn rendered_objects(rendered: &Rendered) -> Result<Vec<Object>, Error> {
    let mut objects = parse_crds(&rendered.crds)?;
    objects.extend(manifest::parse(&rendered.manifest, "the manifest")?);
    for hook in &rendered.hooks {
        objects.extend(manifest::parse(&hook.manifest, &hook.path)?);
    }
    Ok(objects)
}

/// The kinds that exist once `crds` are installed.
pub fn definitions(spec: &ReleaseSpec, crds: &[Item]) -> Definitions {
    let mut definitions = spec.assumed.clone();
    definitions.learn(crds.iter().map(|crd| &crd.object).filter(|_| spec.crds != CrdPolicy::Skip));
    definitions
}

/// What the `lookup` function finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookups {
    Live,
    /// Nothing, as before the release was installed.
    Empty,
}

/// A record with the rendered chart, but without its `info`, and the render's warnings.
///
/// Templates see the chart's CRDs as installed, though nothing is written until the result has been checked.
pub async fn render(
    cluster: &Cluster,
    spec: &ReleaseSpec,
    crds: &[Item],
    revision: u32,
    is_upgrade: bool,
    lookups: Lookups,
) -> Result<(Record, Vec<String>), Error> {
    let (version, discovery) = futures::try_join!(cluster.recent_version(), cluster.discover())?;
    let api_versions = discovery.api_versions.into_iter().collect();
    let capabilities =
        Capabilities::of_cluster(&version.git_version, &version.major, &version.minor, api_versions);
    let context = RenderContext { capabilities, coming: definitions(spec, crds), revision, is_upgrade };

    let coming =
        crds.iter().filter(|_| spec.crds != CrdPolicy::Skip).map(|crd| crd.object.reference()).collect();
    let live = ClusterLookup {
        cluster: cluster.clone(),
        runtime: Handle::current(),
        coming,
        failure: RefCell::default(),
    };
    let (spec, secrets) = (spec.clone(), cluster.secrets().to_vec());
    blocking(move || {
        let lookup: &dyn Lookup = if lookups == Lookups::Live { &live } else { &NoCluster };
        let rendered = execute(&spec, context, lookup);
        // If a `lookup` met a transient error, return that, so that the caller can retry.
        let rendered = rendered.map_err(|error| live.failure.take().map_or(error.into(), Error::Cluster))?;
        let Rendered { manifest, hooks, notes, warnings, .. } = rendered;
        let mut record = Record {
            name: spec.id.name,
            namespace: spec.id.namespace,
            version: revision,
            chart: gco_chart::record(&spec.chart, &spec.values)?,
            config: gco_chart::values::as_go_writes(&spec.values),
            secrets,
            patched: spec.chart.is_patched(),
            manifest,
            hooks: hooks.into_iter().map(Hook::from).collect(),
            ..Record::default()
        };
        record.info.notes = notes;
        Ok((record, warnings))
    })
    .await
}

async fn blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    // A panic's message could quote values, so it is left out.
    let stopped =
        |_| Error::Invalid("the renderer stopped unexpectedly; please report this with the chart".into());
    tokio::task::spawn_blocking(task).await.map_err(stopped)?
}

/// Answers the templates' `lookup` from the cluster. It runs on the render's blocking thread.
struct ClusterLookup {
    cluster: Cluster,
    runtime: Handle,
    /// The objects of `crds/`, which Helm installs before it renders.
    coming: Vec<ObjectRef>,
    failure: RefCell<Option<gco_k8s::Error>>,
}

impl ClusterLookup {
    async fn read(&self, wanted: &ObjectRef) -> Result<Option<Value>, gco_k8s::Error> {
        let ObjectRef { api_version, kind, namespace, name } = wanted;
        let namespaced = self.cluster.resolve(api_version, kind).await?.namespaced;
        if name.is_empty() {
            let items =
                self.cluster.list(api_version, kind, namespace.as_deref(), &Selector::default()).await?;
            return Ok(Some(
                json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items}),
            ));
        }
        if namespaced && namespace.is_none() {
            return Ok(None);
        }
        let is_coming = self.coming.iter().any(|crd| crd.kind == *kind && crd.name == *name);
        let promised = || {
            is_coming.then(|| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
        };
        Ok(self.cluster.get(wanted).await?.map(Object::into_value).or_else(promised))
    }
}

impl Lookup for ClusterLookup {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        let wanted = ObjectRef::new(api_version, kind, Some(namespace).filter(|name| !name.is_empty()), name);
        match self.runtime.block_on(self.read(&wanted)) {
            Err(error) if error.is_unknown_kind() || error.is_not_found() => Ok(None),
            found => found.map_err(|error| {
                let text = error.to_string();
                self.failure.replace(error.is_transient().then_some(error));
                text
            }),
        }
    }
}

impl From<gco_chart::Hook> for Hook {
    fn from(hook: gco_chart::Hook) -> Self {
        Self {
            events: hook.events.iter().filter_map(|event| json!(event).as_str().map(Into::into)).collect(),
            name: hook.name,
            kind: hook.kind,
            path: hook.path,
            manifest: hook.manifest,
            weight: hook.weight,
            delete_policies: hook.delete_policies,
            output_log_policies: hook.output_log_policies,
            ..Self::default()
        }
    }
}
