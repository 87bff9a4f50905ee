//! `gco helm template`: render a chart without a cluster.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use gco_chart::{Capabilities, Hook, HookEvent, Rendered};
use gco_release::{CrdPolicy, ReleaseId, ReleaseSpec};

use super::context::{Context, given};
use super::files;
use super::patches::PatchArgs;
use super::source::ChartArgs;
use super::values::ValueArgs;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  gco helm template web ./chart -n shop -f production.yaml
  gco helm template keda keda --repo https://kedacore.github.io/charts --include-crds
  gco helm template ./chart --set replicas=3 -s templates/deployment.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_missing_positional = true)]
pub struct Args {
    /// The release name
    #[arg(default_value = "release-name")]
    name: String,
    /// A chart folder or archive, a URL, REPO/CHART, or a name in --repo
    chart: String,
    /// The Kubernetes version that templates see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// More API versions for .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Print the files in crds/ too
    #[arg(long)]
    include_crds: bool,
    /// Leave out hooks
    #[arg(long)]
    no_hooks: bool,
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
    /// Print only what these templates make; wildcards work
    #[arg(short, long, value_name = "PATH")]
    show_only: Vec<String>,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    /// Update a folder's dependencies if one is missing
    #[arg(long)]
    dependency_update: bool,
    /// Write a file for each template under this folder, instead of printing
    #[arg(long, value_name = "FOLDER", conflicts_with = "show_only")]
    output_dir: Option<PathBuf>,
    /// With --output-dir, write under a folder of the release's name
    #[arg(long)]
    release_name: bool,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    patches: PatchArgs,
    #[command(flatten)]
    source: ChartArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut capabilities = capabilities(&args.kube_version)?;
    capabilities.api_versions.extend_from_slice(&args.api_versions);

    let id = ReleaseId::new(&args.name, context.offline_namespace());
    let (values, patches) = (args.values.load()?, args.patches.load()?);
    let chart = patches.onto(args.source.load(&args.chart, args.dependency_update, context)?);
    let spec = ReleaseSpec {
        // `helm template` does not show templates the kinds of the chart's own crds/.
        crds: CrdPolicy::Skip,
        skip_schema_validation: args.skip_schema_validation,
        ..ReleaseSpec::new(id, chart, values)
    };
    let rendered = gco_release::render_offline(&spec, capabilities, args.is_upgrade)?;
    rendered.warnings.iter().for_each(output::warn);
    if let Some(folder) = &args.output_dir {
        let folder = if args.release_name { folder.join(&args.name) } else { folder.clone() };
        return write(&rendered, &folder, &args);
    }
    let mut text = documents(rendered, &args)?;
    if !args.show_only.is_empty() {
        text = select(&text, &args.show_only)?;
    }
    output::print_raw(text)?;
    // The process is about to end, and freeing a large chart piece by piece takes milliseconds.
    std::mem::forget(spec);
    Ok(())
}

pub fn capabilities(kube_version: &Option<String>) -> Result<Capabilities> {
    Ok(given(kube_version).map_or(Ok(Capabilities::default()), Capabilities::for_kube_version)?)
}

impl Args {
    fn shows(&self, hook: &Hook) -> bool {
        !(self.no_hooks || self.skip_tests && hook.events.contains(&HookEvent::Test))
    }
}

fn add(text: &mut String, path: &str, content: &str) {
    text.extend(["---\n# Source: ", path, "\n", content, "\n"]);
}

/// Writes each template's documents to a file of its path, which starts with the chart's name.
fn write(rendered: &Rendered, folder: &Path, args: &Args) -> Result<()> {
    let mut texts = BTreeMap::<&str, String>::new();
    for crd in rendered.crds.iter().filter(|_| args.include_crds) {
        let content = gco_yaml::decode_text(&crd.data).with_context(|| crd.name.clone())?;
        add(texts.entry(&crd.name).or_default(), &crd.name, &content);
    }
    let manifest = format!("\n{}", rendered.manifest.strip_suffix('\n').unwrap_or_default());
    for document in manifest.split("\n---\n# Source: ").skip(1) {
        let (path, content) = document.split_once('\n').unwrap_or((document, ""));
        add(texts.entry(path).or_default(), path, content);
    }
    for hook in rendered.hooks.iter().filter(|hook| args.shows(hook)) {
        add(texts.entry(&hook.path).or_default(), &hook.path, &hook.manifest);
    }
    // A template can print a `# Source:` line of its own.
    for path in texts.keys() {
        let is_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "the chart names the source {path:?}, which is outside --output-dir");
    }
    for (path, text) in texts {
        let path = folder.join(path);
        files::write(&path, text.as_bytes(), files::PUBLIC)?;
        output::print(&format!("wrote {}\n", path.display()))?;
    }
    Ok(())
}

fn documents(rendered: Rendered, args: &Args) -> Result<String> {
    let mut text = String::new();
    for crd in rendered.crds.into_iter().filter(|_| args.include_crds) {
        add(&mut text, &crd.name, &gco_yaml::decode_text(&crd.data).with_context(|| crd.name.clone())?);
    }
    if text.is_empty() {
        text = rendered.manifest;
    } else {
        text += &rendered.manifest;
    }
    text.truncate(text.trim_end().len());
    text.push('\n');
    for hook in rendered.hooks.iter().filter(|hook| args.shows(hook)) {
        add(&mut text, &hook.path, &hook.manifest);
    }
    Ok(text)
}

fn select(text: &str, patterns: &[String]) -> Result<String> {
    let documents = gco_chart::split_manifest(text);
    let mut selected = String::new();
    for pattern in patterns {
        let (matches, before) = (gco_chart::path_matches(pattern), selected.len());
        for document in documents.iter().filter(|document| source_of(document).is_some_and(&matches)) {
            selected.extend(["---\n", document, "\n"]);
        }
        if selected.len() == before {
            bail!(
                "--show-only {pattern} matches no template with any output; write paths as templates/name.yaml"
            );
        }
    }
    Ok(selected)
}

/// The path in the `# Source:` comment, without the chart's name.
fn source_of(document: &str) -> Option<&str> {
    document.split_once("# Source: ")?.1.split_once('/')?.1.split('\n').next()
}
