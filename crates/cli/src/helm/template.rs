//! `gco helm template`: render a chart without a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gco_chart::{Capabilities, HookEvent, Rendered};
use gco_release::{CrdPolicy, ReleaseId, ReleaseSpec};

use super::values::{ChartArgs, ValueArgs};
use crate::{Global, output};

const EXAMPLES: &str = "\
Examples:
  gco helm template web ./chart -n shop -f production.yaml
  gco helm template keda keda --repo https://kedacore.github.io/charts --include-crds
  gco helm template ./chart --set replicas=3 -s templates/deployment.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_missing_positional = true, args_override_self = true)]
pub struct Args {
    /// The release name
    #[arg(default_value = "release-name")]
    name: String,
    /// A chart folder or archive, a URL, or a name in --repo
    chart: String,
    /// The release's namespace [default: the kubeconfig context's]
    #[arg(short, long, env = "HELM_NAMESPACE", hide_env_values = true)]
    namespace: Option<String>,
    /// The kubeconfig, read only for its namespace
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the current one]
    #[arg(long, env = "HELM_KUBECONTEXT", hide_env_values = true, value_name = "NAME")]
    kube_context: Option<String>,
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
    #[command(flatten)]
    install_only: InstallOnly,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    source: ChartArgs,
}

// Helm accepts these here without effect, so that one set of flags serves both commands.
#[derive(clap::Args)]
struct InstallOnly {
    #[arg(long, hide = true)]
    create_namespace: bool,
    #[arg(long, hide = true, alias = "rollback-on-failure")]
    atomic: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    wait: Option<Option<String>>,
    #[arg(long, hide = true)]
    timeout: Option<String>,
    #[arg(long, hide = true)]
    skip_crds: bool,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let namespace =
        args.namespace.clone().filter(|name| !name.is_empty()).or_else(|| context_namespace(&args));
    let version = args.kube_version.as_deref().filter(|version| !version.is_empty());
    let mut capabilities = version.map_or(Ok(Capabilities::default()), Capabilities::for_kube_version)?;
    capabilities.api_versions.extend_from_slice(&args.api_versions);

    let id = ReleaseId::new(&args.name, namespace.as_deref().unwrap_or("default"));
    let values = args.values.load()?;
    let spec = ReleaseSpec {
        // `helm template` does not show templates the kinds of the chart's own crds/.
        crds: CrdPolicy::Skip,
        skip_schema_validation: args.skip_schema_validation,
        ..ReleaseSpec::new(id, args.source.load(&args.chart, global)?, values)
    };
    let rendered = gco_release::render_offline(&spec, capabilities, args.is_upgrade)?;
    rendered.warnings.iter().for_each(output::warn);
    let mut text = documents(rendered, &args)?;
    if !args.show_only.is_empty() {
        text = select(&text, &args.show_only)?;
    }
    output::print_raw(text)?;
    // The process is about to end, and freeing a large chart piece by piece takes milliseconds.
    std::mem::forget(spec);
    Ok(ExitCode::SUCCESS)
}

/// As in Helm, a kubeconfig that cannot be read counts as none.
fn context_namespace(args: &Args) -> Option<String> {
    gco_k8s::KubeconfigOptions { path: args.kubeconfig.clone(), context: args.kube_context.clone() }
        .namespace()
}

fn documents(rendered: Rendered, args: &Args) -> Result<String> {
    let add = |text: &mut String, path: &str, content: &str| {
        text.extend(["---\n# Source: ", path, "\n", content, "\n"])
    };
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
    for hook in &rendered.hooks {
        if !(args.no_hooks || args.skip_tests && hook.events.contains(&HookEvent::Test)) {
            add(&mut text, &hook.path, &hook.manifest);
        }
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
