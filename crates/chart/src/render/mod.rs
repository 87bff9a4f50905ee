//! From a chart and values to a manifest.

mod context;
mod exponents;
mod files;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use gco_gotemplate::{Fault, Map, Param, Templates, VALUES, Value};
use serde_json::json;

use crate::chart::base_name;
use crate::dependencies::{Instance, Resolver};
use crate::limits::{Budget, MIB};
use crate::manifest::{self, Sorted};
use crate::patch::Patcher;
use crate::{Capabilities, Chart, Error, File, Hook, Values, check_release_name, schema};

const NOTES: &str = "NOTES.txt";

/// What a render needs to know about the release and the cluster.
#[derive(Debug, Clone)]
pub struct RenderOptions {
    /// `.Release.Name`. It must pass [`check_release_name`].
    pub name: String,
    /// `.Release.Namespace`.
    pub namespace: String,
    /// `.Release.Revision`, which is 1 for an install.
    pub revision: u32,
    /// Sets `.Release.IsUpgrade` instead of `.Release.IsInstall`.
    pub is_upgrade: bool,
    /// `.Capabilities`. The chart's `kubeVersion` is checked against it too.
    pub capabilities: Capabilities,
    /// Do not check the values against `values.schema.json`, as with Helm's `--skip-schema-validation`.
    pub skip_schema_validation: bool,
}

impl RenderOptions {
    /// A first install, with the capabilities that `helm template` assumes.
    pub fn new(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: namespace.into(),
            revision: 1,
            is_upgrade: false,
            capabilities: Capabilities::default(),
            skip_schema_validation: false,
        }
    }
}

/// The result of [`render()`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Rendered {
    /// Every document but the hooks, in install order, as Helm's release record holds them.
    pub manifest: String,
    /// In the install order of their kinds. They run by weight, then by name.
    pub hooks: Vec<Hook>,
    /// The top-level chart's rendered `NOTES.txt`; empty if it has none.
    pub notes: String,
    /// As [`crds`] gives them.
    pub crds: Vec<File>,
    /// Messages for the user. They never quote a chart value, so they are safe to log.
    pub warnings: Vec<String>,
}

/// The cluster behind the `lookup` function. It is called on the thread that renders.
pub trait Lookup {
    /// The object, or the list of them if `name` is empty; `None` if there is none. An empty
    /// namespace means all namespaces. An error fails the render with [`Error::Lookup`].
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<serde_json::Value>, String>;
}

/// Finds nothing, as in `helm template`.
#[derive(Debug, Clone, Copy)]
pub struct NoCluster;

impl Lookup for NoCluster {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<serde_json::Value>, String> {
        Ok(None)
    }
}

/// Renders a chart with the user's values. It grows the stack as needed, so any thread will do.
pub fn render(
    chart: &Chart,
    values: &Values,
    options: &RenderOptions,
    lookup: &dyn Lookup,
) -> Result<Rendered, Error> {
    stacker::maybe_grow(2 * MIB, 8 * MIB, || {
        check_release_name(&options.name)?;
        let mut resolver = Resolver::new();
        let root = resolver.resolve(chart, values)?;
        let values = resolver.values(&root, values)?;
        if !options.skip_schema_validation {
            schema::check(&root, &values, &mut resolver.memory)?;
        }
        let range = &chart.metadata.kube_version;
        if !range.is_empty() && !options.capabilities.satisfies(range) {
            let (name, version) = (root.name, &options.capabilities.version);
            return Err(Error::Input(format!(
                "{name} requires kubeVersion {range}, but Kubernetes is {version}"
            )));
        }

        let sources = context::sources(&root, &values, options, &mut resolver.memory)?;
        let mut files = execute(sources, lookup, None)?;
        let notes = files.remove(&format!("{}/templates/{NOTES}", root.name)).unwrap_or_default();
        files.retain(|path, _| !path.ends_with(NOTES));
        let mut patcher = Patcher::new(chart, &options.namespace)?;
        let Sorted { manifest, hooks, mut warnings } = manifest::sort(&files, &mut patcher)?;
        warnings.extend(exponents::warnings(&files, &values));
        if chart.metadata.deprecated {
            warnings.push(format!("the chart {} is deprecated", root.name));
        }
        drop(files);
        let crds = crd_files(&root)?;
        patcher.finish(&crds)?;
        Ok(Rendered { manifest, hooks, notes, crds, warnings })
    })
}

/// The manifests in the `crds/` folders of the chart and its enabled subcharts, named as in
/// `a/charts/b/crds/c.yaml`. Install them before asking the cluster for its capabilities.
pub fn crds(chart: &Chart, values: &Values) -> Result<Vec<File>, Error> {
    crd_files(&Resolver::new().resolve(chart, values)?)
}

/// The `chart` field of Helm's release record. As in Helm, it has no subcharts, but its metadata
/// lists the enabled ones, and their defaults are folded into its values.
pub fn record(chart: &Chart, values: &Values) -> Result<serde_json::Value, Error> {
    let mut resolver = Resolver::new();
    let root = resolver.resolve(chart, values)?;
    let encode = |files: &[File]| -> Vec<_> {
        files.iter().map(|file| json!({"name": file.name, "data": BASE64.encode(&file.data)})).collect()
    };
    Ok(json!({
        "metadata": root.metadata(),
        "lock": chart.lock,
        "templates": encode(&chart.templates),
        "values": root.defaults.to_values(&mut resolver.memory, 0)?,
        "schema": chart.schema().map(|schema| BASE64.encode(schema)),
        "files": encode(&chart.files),
    }))
}

fn crd_files(root: &Instance<'_>) -> Result<Vec<File>, Error> {
    let mut found = Vec::new();
    add_crd_files(root, root.name, &mut { Budget::CRD_BYTES }, &mut found).map(|()| found)
}

/// Adds the CRDs of `instance`, which is at a `path` such as `a/charts/b`, and then those of its subcharts.
fn add_crd_files(
    instance: &Instance<'_>,
    path: &str,
    bytes: &mut Budget,
    found: &mut Vec<File>,
) -> Result<(), Error> {
    for file in instance.chart.files.iter().filter(|file| file.is_crd()) {
        bytes.spend(file.data.len())?;
        found.push(File { name: format!("{path}/{}", file.name), data: file.data.clone() });
    }
    for child in &instance.children {
        add_crd_files(child, &format!("{path}/charts/{}", child.name), bytes, found)?;
    }
    Ok(())
}

/// Each template's output by path, for a lint. `required` and `fail` add their messages to `refusals`, and go on.
pub(crate) fn render_leniently(
    chart: &Chart,
    values: &Values,
    options: &RenderOptions,
    refusals: &RefCell<Vec<String>>,
) -> Result<BTreeMap<String, String>, Error> {
    stacker::maybe_grow(2 * MIB, 8 * MIB, || {
        let mut resolver = Resolver::new();
        let root = resolver.resolve_unchecked(chart, values)?;
        let values = resolver.values(&root, values)?;
        if !options.skip_schema_validation {
            schema::check(&root, &values, &mut resolver.memory)?;
        }
        execute(context::sources(&root, &values, options, &mut resolver.memory)?, &NoCluster, Some(refusals))
    })
}

/// Runs every template, and returns the outputs by path.
fn execute(
    sources: BTreeMap<String, context::Renderable<'_>>,
    lookup: &dyn Lookup,
    refusals: Option<&RefCell<Vec<String>>>,
) -> Result<BTreeMap<String, String>, Error> {
    let lookup_failed = Cell::new(false);
    let failure = |error: gco_gotemplate::Error| match error.limit() {
        Some(_) => Error::Limit(error.to_string()),
        None if lookup_failed.get() => Error::Lookup(error.to_string()),
        None => Error::Template(error.to_string()),
    };
    let mut templates = Templates::new();
    templates.add_function("lookup", &[Param::Str; 4], |args| {
        let found = lookup.lookup(&args.text(0), &args.text(1), &args.text(2), &args.text(3));
        lookup_failed.set(found.is_err());
        Ok(found.map_err(Fault::Message)?.as_ref().map_or_else(|| Map::new().into(), Value::from_json))
    });
    if let Some(refusals) = refusals {
        crate::lint::tolerate(&mut templates, refusals);
    }

    // Deepest first, so that a parent's definitions replace those of its subcharts.
    let mut sources: Vec<_> = sources.into_iter().rev().collect();
    sources.sort_by_cached_key(|(path, _)| std::cmp::Reverse(path.matches('/').count()));
    for (path, source) in &sources {
        templates.parse(path, source.text).map_err(failure)?;
    }
    let mut files = BTreeMap::new();
    for (path, source) in sources.into_iter().filter(|(path, _)| !base_name(path).starts_with('_')) {
        let template = Map::from_iter([("Name", path.as_str().into()), ("BasePath", source.base_path)]);
        source.dot.insert("Template", template.with_type(&VALUES));
        let output = templates.execute(&path, &source.dot.with_type(&VALUES).into()).map_err(failure)?;
        let text = match String::from_utf8(output) {
            Ok(text) => text,
            Err(error) if path.ends_with(NOTES) => String::from_utf8_lossy(error.as_bytes()).into_owned(),
            Err(_) => {
                return Err(Error::Template(format!(
                    "the output of {path} is not valid YAML: it is not UTF-8"
                )));
            }
        };
        files.insert(path, text);
    }
    Ok(files)
}
