//! Renders the project as the upgraded cluster would, and checks what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use gco_catalog::Entry;
use gco_chart::{Capabilities, Chart};
use gco_converge::{Desired, Input};
use gco_k8s::Object;
use gco_release::Definitions;
use gco_source::Fetcher;
use gco_upgrade::{Finding, Upgrade};
use serde::Serialize;

use super::search::{self, Advice};
use super::site::{Eks, Site};
use crate::addons::check::apis::{self, File};
use crate::addons::dependencies;
use crate::addons::files::{self, Files};
use crate::addons::local::chosen_aws;
use crate::addons::render::{self, Options, Outcome};
use crate::{Global, output};

/// Stands in for the suffix of an EKS server that cannot be reached.
const EKS_SUFFIX: &str = "-eks-0000000";

#[derive(Serialize)]
pub struct Project {
    /// `files`, `stack`, or `files and stack` for local files with a stack's properties.
    pub source: &'static str,
    pub charts: Vec<Checked>,
    pub manifests: Vec<File>,
}

#[derive(Serialize)]
pub struct Checked {
    pub name: String,
    pub version: Option<String>,
    pub findings: Vec<Finding>,
    /// For a chart that fails.
    pub advice: Option<Advice>,
}

/// `None` if there is neither a catalog nor a stack.
pub async fn check(
    files: &mut Files,
    site: &Site,
    upgrade: &Upgrade,
    global: &Global,
) -> Result<Option<Project>> {
    let Some((desired, source)) = load(files, site, global).await? else { return Ok(None) };
    let mut global = if files.names_a_catalog() { files.in_environment(global)? } else { global.clone() };
    if let Some(Eks { aws, profile, .. }) = &site.eks {
        (global.region, global.profile) = (Some(aws.region().to_owned()), global.profile.or(profile.clone()));
    }
    let options =
        Options { capabilities: capabilities(site, upgrade).await?, upgrade: true, ..Options::default() };
    let outcomes = render::all(&desired, &options, &global).await?;
    let mut judge = Judge {
        desired: &desired,
        fetcher: desired.fetcher(chosen_aws(&global).await?)?,
        defined: Definitions::default(),
        options,
        upgrade,
    };
    for manifest in &desired.manifests().base.objects {
        judge.defined.learn(&Object::new(manifest.object.clone()).ok());
    }
    let mut charts = Vec::new();
    for (entry, outcome) in desired.plan().entries.iter().zip(outcomes) {
        let rendered = match outcome {
            Outcome::Skipped(_) => continue,
            Outcome::Rendered { objects, .. } => Ok(objects),
            Outcome::Failed(cause) => Err(cause),
        };
        charts.push(judge.entry(entry, rendered).await);
    }
    Ok(Some(Project { source, charts, manifests: apis::of_manifests(desired.manifests(), upgrade.to) }))
}

async fn load(files: &mut Files, site: &Site, global: &Global) -> Result<Option<(Desired, &'static str)>> {
    if files.names_a_catalog() || files::has_catalog(None) {
        files.selection.catalog.get_or_insert_with(|| ".".into());
    }
    let (has_files, stored) = (files.names_a_catalog(), site.eks.as_ref().and_then(|eks| eks.stored.clone()));
    let source = match (has_files, &stored) {
        (true, Some(_)) => "files and stack",
        (true, None) => "files",
        (false, Some(_)) => "stack",
        (false, None) => {
            ensure!(!files.are_given(), "there is no charts.yaml here; pass --catalog FILE");
            return Ok(None);
        }
    };
    let desired = match &site.eks {
        None => files.desired_locally(Input::default(), global).await?.0,
        Some(Eks { aws, environment, .. }) => {
            let mut input = stored.unwrap_or_default();
            (input.cluster_name, input.region) = (site.name.clone(), aws.region().to_owned());
            input.environment = environment.clone().or(input.environment);
            files.desired_over(aws, input).await?
        }
    };
    Ok(Some((desired, source)))
}

/// What templates will see. The vendor's suffix stays, since `semverCompare` takes it for a prerelease.
async fn capabilities(site: &Site, upgrade: &Upgrade) -> Result<Capabilities> {
    let (suffix, plus, present) = match &site.server {
        Ok(server) => {
            let version = &server.version.git_version;
            let suffix = version.find(['-', '+']).map_or("", |start| &version[start..]);
            (suffix, server.version.minor.ends_with('+'), server.cluster.discover().await?.api_versions)
        }
        Err(_) => (EKS_SUFFIX, true, BTreeSet::new()),
    };
    let minor = format!("{}{}", upgrade.to.0, if plus { "+" } else { "" });
    let api_versions = gco_upgrade::api_versions(upgrade.to, &present);
    Ok(Capabilities::of_cluster(&(upgrade.version() + suffix), "1", &minor, api_versions))
}

/// Judges the project's charts in install order, and other versions of them.
pub struct Judge<'a> {
    desired: &'a Desired,
    pub fetcher: Fetcher,
    /// What the entries so far have defined.
    defined: Definitions,
    options: Options,
    pub upgrade: &'a Upgrade,
}

impl Judge<'_> {
    async fn entry(&mut self, entry: &Entry, rendered: Result<Vec<Object>, String>) -> Checked {
        let mut checked = Checked {
            name: entry.name.clone(),
            version: entry.version.clone(),
            findings: Vec::new(),
            advice: None,
        };
        let (chart, pinned) = match self.fetch(entry).await {
            Ok(fetched) => fetched,
            Err(error) => {
                checked.findings.push(Finding::unchecked(output::describe(&error)));
                return checked;
            }
        };
        self.defined.learn(&pinned);
        checked.version = Some(chart.metadata().version.clone());
        checked.findings = self.findings(&chart, &rendered);
        if apis::fail(&checked.findings) {
            checked.advice = Some(search::lowest_passing(self, entry, &chart.metadata().version).await);
        }
        checked.findings.extend(apis::of_objects(&pinned, self.upgrade.to));
        self.defined.learn(rendered.iter().flatten());
        checked
    }

    /// The outcome of a failed render has neither, and the chart's `kubeVersion` may be the cause.
    async fn fetch(&self, entry: &Entry) -> Result<(Arc<Chart>, Vec<Object>)> {
        let chart = match entry.local_path() {
            Some(path) => {
                Arc::new(dependencies::chart(self.desired.bundle(), path, Some(&self.fetcher)).await?)
            }
            None => self.desired.chart(entry, &self.fetcher).await?,
        };
        Ok((chart, self.desired.pinned_objects(entry, &self.fetcher).await?))
    }

    fn findings(&self, chart: &Chart, rendered: &Result<Vec<Object>, String>) -> Vec<Finding> {
        // The versions on the way concern what is installed, and the project may be ahead of that.
        let arrival = Upgrade { from: self.upgrade.to, ..*self.upgrade };
        let mut findings = Vec::from_iter(Finding::of_kube_version(&chart.metadata().kube_version, &arrival));
        match rendered {
            Ok(objects) => findings.extend(apis::of_objects(objects, self.upgrade.to)),
            // The range is why it did not render.
            Err(_) if apis::fail(&findings) => {}
            Err(cause) => findings.push(Finding::unchecked(cause)),
        }
        findings
    }

    /// Whether `entry` would pass with this chart in place of its own.
    pub fn passes(&self, entry: &Entry, chart: &Arc<Chart>) -> bool {
        let rendered = render::one(self.desired, entry, chart.clone(), &self.defined, &self.options);
        !apis::fail(&self.findings(chart, &rendered.map_err(|error| error.to_string())))
    }
}
