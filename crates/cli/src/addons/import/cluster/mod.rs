//! A project from the Helm releases in a cluster. It only reads the cluster.

mod charts;
mod difference;
mod patches;
mod reproduce;
mod state;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use gco_k8s::Cluster;
use gco_release::{Error, Existing, ReleaseId};
use serde_json::json;

use self::charts::{Charts, Origin};
use self::reproduce::Reproduction;
use super::project::{self, Entry, FILL_IN, File, Note, Project};
use crate::Global;
use crate::addons::local::Kubeconfig;

const HEADING: &str = "From a cluster";

#[derive(clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = HEADING)]
#[command(mut_arg("kubeconfig", |flag| flag.help_heading(HEADING)))]
#[command(mut_arg("context", |flag| flag.help_heading(HEADING)))]
pub struct Args {
    /// The releases of this namespace; may be repeated [default: the context's]
    #[arg(short, long, value_delimiter = ',')]
    namespace: Vec<String>,
    /// The releases of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Look for the charts in this repository or registry too; may be repeated
    #[arg(long, value_name = "URL")]
    repo: Vec<String>,
    /// Copy this chart, a folder or archive, for the releases that are of it; may be repeated
    #[arg(long, value_name = "PATH")]
    chart: Vec<PathBuf>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

pub async fn read(args: &Args, global: &Global) -> Result<Project> {
    let cluster = args.kubeconfig.connect().await?;
    let mut project = Project::default();
    project.settings.set("restart_on_role_change", json!([])).comment = Some(
        "Without this, a run restarts some of AWS's own workloads if their pods lack their IAM role.".into(),
    );
    let mut releases = releases(&cluster, args, &mut project).await?;
    // Records show no dependencies, but this order worked once.
    releases.sort_by_key(|(_, release)| release.first_deployed);
    let keys = project::keys(releases.iter().map(|(id, _)| (id.namespace.as_str(), id.name.as_str())));
    let mut charts = Charts::open(&args.repo, &args.chart, global, &mut project).await?;
    for (key, (id, release)) in keys.iter().zip(&releases) {
        let mut import = Import {
            cluster: &cluster,
            id,
            release,
            entry: Entry::new(key, &id.name),
            project: &mut project,
        };
        import.entry.fields.set("namespace", id.namespace.as_str());
        import.chart_and_values(&mut charts).await?;
        import.state().await?;
        let entry = import.entry;
        project.entries.push(entry);
    }
    charts.finish(&mut project);
    if let [first, _, ..] = project.entries.as_mut_slice() {
        let order =
            "In the order of their first install. Without `depends_on` or `after`, they run one by one.";
        first.comment = Some(order.into());
    }
    Ok(project)
}

/// The releases that can be imported, of which there is at least one. `project` gets a note on each of the others.
async fn releases(
    cluster: &Cluster,
    args: &Args,
    project: &mut Project,
) -> Result<Vec<(ReleaseId, Existing)>> {
    let namespaces: Vec<_> = match args.namespace.as_slice() {
        _ if args.all_namespaces => vec![None],
        [] => vec![Some(cluster.default_namespace())],
        given => given.iter().map(|namespace| Some(namespace.trim())).collect(),
    };
    let (mut ids, mut releases) = (BTreeSet::new(), Vec::new());
    for namespace in namespaces {
        namespace.map_or(Ok(()), |namespace| ReleaseId::new("any", namespace).validate())?;
        let found = Existing::list(cluster, namespace).await?;
        match namespace {
            _ if !found.is_empty() => ids.extend(found),
            Some(name) => {
                bail!("the namespace {name} has no Helm release; name another with -n, or all with -A")
            }
            None => bail!("the cluster has no Helm release; check the kubeconfig's context"),
        }
    }
    for id in ids {
        match Existing::read(cluster, &id).await {
            Ok(release) => releases.push((id, release)),
            Err(error @ (Error::Cluster(_) | Error::Interrupted(_))) => return Err(error.into()),
            Err(error) => project.not_carried_over.push(Note::new(id.to_string(), error.to_string())),
        }
    }
    if releases.is_empty() {
        let reason = |note: &Note| format!("\n  {}: {}", note.subject, note.message);
        bail!(
            "no release can be imported:{}",
            project.not_carried_over.iter().map(reason).collect::<String>()
        );
    }
    Ok(releases)
}

/// One release on its way into the project.
struct Import<'a> {
    cluster: &'a Cluster,
    id: &'a ReleaseId,
    release: &'a Existing,
    entry: Entry,
    project: &'a mut Project,
}

impl Import<'_> {
    /// Takes the first chart that reproduces the release, or else the one that comes closest.
    async fn chart_and_values(&mut self, charts: &mut Charts) -> Result<()> {
        let (candidates, mut problems) = charts.candidates(self.release).await?;
        let mut best: Option<(Origin, Reproduction)> = None;
        for (origin, chart) in candidates {
            if best.as_ref().is_some_and(|(_, best)| best.difference.is_empty()) {
                break;
            }
            match Reproduction::attempt(self.id, self.release, chart).await {
                Ok(tried) if best.as_ref().is_none_or(|(_, best)| tried.is_closer_than(best)) => {
                    best = Some((origin, tried));
                }
                Ok(_) => {}
                Err(error @ Error::Cluster(_)) => return Err(error.into()),
                Err(error) => problems.push(format!("{origin} does not render it: {error}")),
            }
        }

        let mut values = self.release.values().clone();
        match best {
            Some((origin, reproduction)) => {
                origin.write(self)?;
                reproduction.write(self, &mut values).await?;
            }
            None => self.leave_to_fill_in(&problems),
        }
        if !values.is_empty() {
            let path = format!("values/{}.yaml", self.entry.key);
            self.project.add_file(&path, File::Values(values.into()))?;
            self.project.known_secrets.extend_from_slice(self.release.secrets());
            self.entry.fields.set("values", json!([path]));
        }
        Ok(())
    }

    fn leave_to_fill_in(&mut self, problems: &[String]) {
        let (name, version) = (&self.release.revision.chart_name, &self.release.revision.chart_version);
        self.entry.fields.set("repo_url", FILL_IN).comment =
            Some("The release's record does not say where this chart came from.".into());
        self.entry.fields.set("chart", name.as_str());
        self.entry.fields.set("version", version.as_str());
        let message = format!(
            "`repo_url`, for {name} {version}: {}. Better, import again with --repo URL or --chart PATH: without its \
             chart the release was not verified, so a run would drop any changes that a post-renderer made",
            problems.join("; ")
        );
        self.project.to_fill_in.push(Note::new(&self.entry.key, message));
    }

    fn warn(&mut self, message: impl Into<String>) {
        self.project.warnings.push(Note::new(&self.entry.key, message));
    }
}

/// The first few of `items`, and how many more there are.
fn some(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 4;
    let all: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match all.split_at_checked(SHOWN) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => all.join(", "),
    }
}
