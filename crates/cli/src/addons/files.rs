//! The options that name a project's files and stand in for a stack's properties.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gco_aws::Aws;
use gco_catalog::{Bundle, Overrides, Plan};
use gco_converge::{Desired, Input};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub struct Selection {
    /// The catalog, its folder, or a bundle's zip [default: charts.yaml]
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// The manifests folder [default: manifests, beside the catalog]
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
    /// Enable exactly these charts, as EnabledCharts does
    #[arg(long, value_name = "CHART,...")]
    enabled_charts: Option<Vec<String>>,
    /// Fields to merge over the entries, as Charts does
    #[arg(long, value_name = "FILE")]
    overrides: Option<PathBuf>,
}

impl Selection {
    fn bundle(&self) -> Result<Bundle> {
        let default = Path::new(".");
        if self.catalog.is_none()
            && !["yaml", "yml", "json"].iter().any(|e| Path::new("charts").with_extension(e).exists())
        {
            bail!("there is no charts.yaml here; pass --catalog FILE, or start a project with `gco init`");
        }
        read_bundle(self.catalog.as_deref().unwrap_or(default), self.manifests.as_deref())
    }

    fn overrides(&self) -> Result<Option<Overrides>> {
        let parse =
            |path: &Path| Ok(gco_catalog::parse_overrides(&path.display().to_string(), &read(path)?)?);
        self.overrides.as_deref().map(parse).transpose()
    }

    pub fn plan(&self) -> Result<Plan> {
        let overrides = self.overrides()?.unwrap_or_default();
        Ok(self.bundle()?.catalog().select(self.enabled_charts.as_deref(), &overrides)?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub struct Files {
    #[command(flatten)]
    selection: Selection,
    /// Fill in a placeholder of the manifests
    #[arg(long, value_name = "NAME=VALUE")]
    replace: Vec<String>,
    /// A JSON or YAML map of placeholders, as ImageReplacements is
    #[arg(long, value_name = "FILE")]
    replacements: Option<PathBuf>,
    /// Download every chart and CRD bundle from this repository
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    pub mirror: Option<String>,
}

impl Files {
    pub fn names_a_catalog(&self) -> bool {
        self.selection.catalog.is_some() || self.selection.manifests.is_some()
    }

    /// Whether any option asks for something other than what a stack has stored.
    pub fn are_given(&self) -> bool {
        let Selection { enabled_charts, overrides, .. } = &self.selection;
        self.names_a_catalog()
            || enabled_charts.is_some()
            || overrides.is_some()
            || !self.replace.is_empty()
            || self.replacements.is_some()
    }

    /// What the files alone ask for.
    pub fn desired(&self) -> Result<Desired> {
        self.desired_with(Input::default())
    }

    /// What the files ask for, with the settings in `input` that these options do not give.
    pub fn desired_with(&self, input: Input) -> Result<Desired> {
        Ok(Desired::new(Arc::new(self.selection.bundle()?), &self.over(input)?)?)
    }

    /// What a stack asks for, with these options in place of its properties.
    pub async fn desired_over(&self, aws: &Aws, stored: Input) -> Result<Desired> {
        let input = self.over(stored)?;
        if !self.names_a_catalog() {
            return Ok(Desired::load(aws, &input).await?);
        }
        Desired::new(Arc::new(self.selection.bundle()?), &input)
            .context("with the stack's properties (--local leaves them out)")
    }

    fn over(&self, mut input: Input) -> Result<Input> {
        input.enabled_charts = self.selection.enabled_charts.clone().or(input.enabled_charts);
        input.charts = self.selection.overrides()?.map_or(input.charts, Into::into);
        input.mirror = self.mirror.clone().or(input.mirror);
        let mut replacements = Vec::new();
        if let Some(path) = &self.replacements {
            replacements.extend(gco_catalog::parse_replacements(&path.display().to_string(), &read(path)?)?);
        }
        for pair in &self.replace {
            let (name, value) = pair.split_once('=').context("--replace takes NAME=VALUE")?;
            replacements.push((name.to_owned(), value.to_owned()));
        }
        for (key, value) in replacements {
            let name = key.trim_matches(['{', '}']);
            input.image_replacements.remove(name);
            input.image_replacements.insert(format!("{{{{{name}}}}}"), value);
        }
        Ok(input)
    }
}

pub fn read_bundle(path: &Path, manifests: Option<&Path>) -> Result<Bundle> {
    let bundle = if path.extension().is_some_and(|extension| extension == "zip") {
        if manifests.is_some() {
            bail!("a bundle's zip has its own manifests; leave out --manifests");
        }
        Bundle::from_zip(&read(path)?)?
    } else {
        Bundle::from_paths(path, manifests)?
    };
    bundle.warnings().iter().for_each(output::warn);
    Ok(bundle)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
