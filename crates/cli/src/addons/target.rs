//! Which deployment a command is about: a project, in one or more regions.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gco_aws::Aws;
use gco_converge::status::Deployment;
use serde_json::Value;

use crate::Global;

pub const DEFAULT_PROJECT: &str = "gco";
const DEFAULT_REGION: &str = "us-east-1";

#[derive(clap::Args)]
pub struct Project {
    /// The stack's ProjectName [default: project_name in cdk.json, else gco]
    #[arg(long, env = "GCO_PROJECT", value_name = "NAME")]
    project: Option<String>,
}

/// One region's deployment, with credentials for that region.
#[derive(Clone)]
pub struct Target {
    pub aws: Aws,
    pub deployment: Deployment,
    /// `None` unless an environment names its cluster.
    pub place: Option<Place>,
}

/// A deployment's place in the fleet.
#[derive(Clone, Default)]
pub struct Place {
    pub environment: String,
    pub cluster: String,
    pub wave: u64,
}

impl Target {
    pub fn title(&self) -> String {
        format!("{} in {}", self.deployment.project, self.deployment.region)
    }

    /// The options that lead another command to it, each after a space.
    pub fn options(&self) -> String {
        match &self.place {
            Some(place) => format!(" --env {}", place.environment),
            None => format!(" --project {} -r {}", self.deployment.project, self.deployment.region),
        }
    }

    /// Names the environment in an error, if there is one.
    pub fn about(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.place {
            Some(place) => anyhow::anyhow!("{}: {}", place.environment, crate::output::describe(&error)),
            None => error,
        }
    }
}

impl Project {
    /// For a command that must not take a script's unset variable for the default project.
    pub fn check_not_blank(&self) -> Result<()> {
        if self.project.as_ref().is_some_and(|name| name.trim().is_empty()) {
            bail!("--project or GCO_PROJECT is empty; name the project, or leave both out");
        }
        Ok(())
    }

    pub fn name(&self) -> Result<String> {
        match self.project.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => Ok(name.to_owned()),
            None => Ok(cdk_context()?["project_name"].as_str().unwrap_or(DEFAULT_PROJECT).to_owned()),
        }
    }

    /// The regions of cdk.json if `all_regions`, else those of `--region`, else the default one.
    pub async fn targets(&self, global: &Global, all_regions: bool) -> Result<Vec<Target>> {
        let mut regions: Vec<String> = match &global.region {
            Some(list) if !all_regions => list.split(',').map(|region| region.trim().to_owned()).collect(),
            _ => {
                let context = cdk_context()?;
                let listed = context["deployment_regions"]["regional"].as_array().into_iter().flatten();
                let count = if all_regions { usize::MAX } else { 1 };
                listed.filter_map(Value::as_str).take(count).map(str::to_owned).collect()
            }
        };
        regions.retain(|region| !region.is_empty());
        if all_regions && regions.is_empty() {
            bail!(
                "--all-regions needs context.deployment_regions.regional in a cdk.json; \
                 without one, list the regions: --region us-east-1,eu-west-1"
            );
        }

        let (project, profile) = (self.name()?, global.profile.as_deref());
        let target = |aws: Aws| Target {
            deployment: Deployment { project: project.clone(), region: aws.region().to_owned() },
            aws,
            place: None,
        };
        let mut targets = Vec::new();
        for region in &regions {
            targets.push(target(Aws::load(Some(region), profile).await?));
        }
        if targets.is_empty() {
            targets.push(target(match Aws::load(None, profile).await {
                Err(_) if std::env::var_os("AWS_REGION").is_none() => {
                    Aws::load(Some(DEFAULT_REGION), profile).await?
                }
                configured => configured?,
            }));
        }
        Ok(targets)
    }

    pub async fn target(&self, global: &Global) -> Result<Target> {
        let only = <[Target; 1]>::try_from(self.targets(global, false).await?).ok();
        only.map(|[target]| target).context("this command works on one region; give --region just one")
    }
}

/// The `context` of the nearest cdk.json, from this folder up; null if there is none.
fn cdk_context() -> Result<Value> {
    let here = std::env::current_dir().unwrap_or_default();
    let nearest: Option<PathBuf> =
        here.ancestors().map(|dir| dir.join("cdk.json")).find(|path| path.is_file());
    let Some(path) = nearest else { return Ok(Value::Null) };
    let read = || -> Result<Value> { Ok(serde_json::from_str(&gco_yaml::decode_text(&fs::read(&path)?)?)?) };
    let file = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(file["context"].clone())
}
