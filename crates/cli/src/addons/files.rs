//! The options that name a project's files and stand in for a stack's properties.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use gco_aws::Aws;
use gco_catalog::{Bundle, Choice, Environment, Layer, Plan};
use gco_converge::planner::{Answer, Request};
use gco_converge::{Desired, Input};
use gco_source::Fetcher;

use super::fleet::Clusters;
use super::local::chosen_aws;
use super::plan::worker::Planner;
use super::target::{Project, Target};
use super::{bundle, dependencies};
use crate::{Global, output};

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub struct Selection {
    /// The catalog, its folder, or a bundle's zip [default: charts.yaml]
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// The manifests folder [default: manifests, beside the catalog]
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
    /// One of the catalog's environments, as Environment picks
    #[arg(short, long, alias = "environment", value_name = "NAME")]
    env: Option<String>,
    /// Enable exactly these charts, as EnabledCharts does
    #[arg(long, value_name = "CHART,...")]
    enabled_charts: Option<Vec<String>>,
    /// Fields to merge over the entries, as Charts does. Repeat it to merge several, in order
    #[arg(long, value_name = "FILE")]
    overrides: Vec<PathBuf>,
    #[arg(skip)]
    loaded: OnceLock<Loaded>,
}

/// A project's files, read once.
#[derive(Clone)]
struct Loaded {
    bundle: Arc<Bundle>,
    overrides: Vec<Layer>,
}

impl Selection {
    fn load(&self) -> Result<Loaded> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded.clone());
        }
        check_has_catalog(self.catalog.as_deref())?;
        let mut bundle =
            read_bundle(self.catalog.as_deref().unwrap_or(Path::new(".")), self.manifests.as_deref())?;
        let overrides = self.overrides()?;
        overrides.iter().try_for_each(|layer| bundle.add_files_of(layer))?;
        Ok(self.loaded.get_or_init(|| Loaded { bundle: Arc::new(bundle), overrides }).clone())
    }

    fn overrides(&self) -> Result<Vec<Layer>> {
        read_overrides(&self.overrides)
    }

    /// The project, and what these options choose of it.
    pub fn choice(&self) -> Result<(Arc<Bundle>, Choice)> {
        let (Loaded { bundle, overrides }, mut choice) = (self.load()?, Choice::default());
        (choice.environment, choice.enabled) = (self.env.clone(), self.enabled_charts.clone());
        choice.overrides = overrides;
        Ok((bundle, choice))
    }

    /// The plan, with any reference that has no value left as it is written.
    pub fn plan(&self) -> Result<Plan> {
        let (bundle, choice) = self.choice()?;
        Ok(bundle.catalog().resolve(&choice)?.plan)
    }
}

/// `-l`, for the commands that can work on some of the entries.
#[derive(clap::Args)]
pub struct Labels {
    /// Only the entries with these labels: KEY=VALUE or KEY!=VALUE, with commas for "and". Repeat it for "or"
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Vec<String>,
}

impl Labels {
    pub fn are_given(&self) -> bool {
        !self.selector.is_empty()
    }

    /// The chosen entries' keys. Empty, which means everything, only if there is no selector.
    pub fn chosen(&self, desired: &Desired) -> Result<Vec<String>, gco_catalog::Error> {
        desired.plan().matching(&self.selector)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub struct Files {
    #[command(flatten)]
    pub selection: Selection,
    /// Give a variable this value, as Variables does
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// The EKS cluster's name, as ClusterName gives it
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Fill in a placeholder of the manifests
    #[arg(long, value_name = "NAME=VALUE")]
    replace: Vec<String>,
    /// A JSON or YAML map of placeholders, as ImageReplacements is
    #[arg(long, value_name = "FILE")]
    replacements: Option<PathBuf>,
    /// Download every chart and CRD bundle from this repository or folder
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    pub mirror: Option<String>,
}

impl Files {
    pub fn names_a_catalog(&self) -> bool {
        self.selection.catalog.is_some() || self.selection.manifests.is_some()
    }

    /// Whether any option but `--cluster` asks for something other than what a stack has stored.
    pub fn are_given(&self) -> bool {
        self.selection.env.is_some() || self.change_the_input()
    }

    /// As [`Self::are_given`], but `--env` only chooses the stack.
    pub fn change_the_input(&self) -> bool {
        let Selection { enabled_charts, overrides, .. } = &self.selection;
        self.names_a_catalog()
            || enabled_charts.is_some()
            || !overrides.is_empty()
            || !self.var.is_empty()
            || !self.replace.is_empty()
            || self.replacements.is_some()
    }

    pub fn choice(&self) -> Result<(Arc<Bundle>, Choice)> {
        self.selection.choice()
    }

    pub fn environment(&self) -> Option<&str> {
        self.selection.env.as_deref()
    }

    /// The options that choose among a fleet's stacks. Without the catalog at hand, `--env` chooses none.
    pub fn clusters(&self) -> Clusters {
        let Selection { env, catalog, .. } = &self.selection;
        let env = env.iter().filter(|_| check_has_catalog(catalog.as_deref()).is_ok()).cloned().collect();
        Clusters { env, cluster: self.cluster.clone(), catalog: catalog.clone() }
    }

    /// The stack that `--env` or `--cluster` leads to, or else the project's.
    pub async fn target(&self, project: &Project, global: &Global) -> Result<Target> {
        match self.clusters() {
            Clusters { env, cluster: None, .. } if env.is_empty() => project.target(global).await,
            clusters => clusters.target(project, global).await,
        }
    }

    pub fn environments(&self) -> Result<Vec<Environment>> {
        Ok(self.selection.load()?.bundle.catalog().environments())
    }

    /// The global options, with the region and profile of the files' environment where they give none.
    pub fn in_environment(&self, global: &Global) -> Result<Global> {
        let chosen = |name| anyhow::Ok(self.selection.load()?.bundle.catalog().environment(name)?);
        let environment = self.environment().map(chosen).transpose()?;
        let (region, profile) = environment.map_or((None, None), |it| (it.region, it.profile));
        Ok(Global {
            region: global.region.clone().or(region),
            profile: global.profile.clone().or(profile),
            ..*global
        })
    }

    /// What the files alone ask for in an environment. Other stacks' outputs are not read.
    pub fn desired(&self, environment: Option<&str>, global: &Global) -> Result<Desired> {
        self.desired_with(Input::default(), environment, global)
    }

    /// The same, with the options merged over `input`.
    pub fn desired_with(&self, input: Input, environment: Option<&str>, global: &Global) -> Result<Desired> {
        let (bundle, mut input) = self.local_input(input, global)?;
        input.environment = environment.map(str::to_owned);
        Ok(Desired::new(bundle, &input)?)
    }

    /// What a stack with these options as its properties would ask for.
    pub async fn desired_as_stack(&self, aws: &Aws, global: &Global) -> Result<Desired> {
        let (bundle, mut input) = self.local_input(Input::default(), global)?;
        input.region = aws.region().to_owned();
        Ok(Desired::of_stack(aws, bundle, &input).await?)
    }

    /// What a local run wants, with the settings in `input` that these options do not give, and the AWS identity that
    /// the options or the environment choose.
    pub async fn desired_locally(&self, input: Input, global: &Global) -> Result<(Desired, Option<Aws>)> {
        let (bundle, input) = self.local_input(input, global)?;
        let aws = chosen_aws(&self.in_environment(global)?).await?;
        let mut desired = Desired::with_outputs(aws.as_ref(), bundle, &input).await?;
        if let Some(bundle) = Box::pin(dependencies::of_enabled(&desired, aws.clone())).await? {
            desired = Desired::with_outputs(aws.as_ref(), bundle, &input).await?;
        }
        desired.warnings().iter().for_each(output::warn);
        Ok((desired, aws))
    }

    /// What a stack asks for, with these options in place of its properties.
    pub async fn desired_over(&self, aws: &Aws, stored: Input) -> Result<Desired> {
        let stored = self.to_plan_from(stored)?;
        if !self.names_a_catalog() {
            return Ok(Desired::load(aws, &self.over(stored, self.selection.overrides()?)?).await?);
        }
        let Loaded { bundle, overrides } = self.selection.load()?;
        let input = self.over(stored, overrides)?;
        let desired = Desired::of_stack(aws, bundle, &input).await;
        let mut desired = desired.context("with the stack's properties (--local leaves them out)")?;
        if let Some(bundle) = Box::pin(dependencies::of_enabled(&desired, Some(aws.clone()))).await? {
            desired = Desired::of_stack(aws, bundle, &input).await?;
        }
        desired.warnings().iter().for_each(output::warn);
        Ok(desired)
    }

    /// As [`Self::desired_over`], but the provider's function does the work, and needs none of the caller's rights.
    pub async fn plan_with(
        &self,
        planner: &Planner,
        stored: Input,
        labels: &Labels,
        global: &Global,
    ) -> Result<Answer> {
        let mut zip = None;
        if self.names_a_catalog() {
            let bundle = Bundle::clone(&self.selection.load()?.bundle);
            zip = Some(bundle::complete(bundle, self.mirror.as_deref(), global).await?.to_zip()?.into());
        }
        let input = self.over(self.to_plan_from(stored)?, self.selection.overrides()?)?;
        let request = |input: &Input| {
            let mut request = Request::new(input);
            for path in &self.selection.overrides {
                request
                    .overrides
                    .push((path.display().to_string(), gco_yaml::decode_text(&read(path)?)?.into()));
            }
            let pairs = self.var.iter().filter_map(|pair| pair.split_once('='));
            request.variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            request.selectors.clone_from(&labels.selector);
            Ok(request)
        };
        planner.plan(input, zip, request).await
    }

    /// The stored input, with its outputs to be read again if the options make it a new one.
    fn to_plan_from(&self, stored: Input) -> Result<Input> {
        if let Some(cluster) = self.cluster.as_ref().filter(|cluster| **cluster != stored.cluster_name) {
            bail!(
                "the stack's cluster is {}, not {cluster}; check --project and --region",
                stored.cluster_name
            );
        }
        let is_new = self.change_the_input()
            || self.environment().is_some_and(|it| Some(it) != stored.environment.as_deref());
        Ok(if is_new { stored.reopened() } else { stored })
    }

    fn local_input(&self, mut input: Input, global: &Global) -> Result<(Arc<Bundle>, Input)> {
        let Loaded { bundle, overrides } = self.selection.load()?;
        input.cluster_name = self.cluster.clone().unwrap_or_default();
        input.region = global.region.clone().unwrap_or_default();
        Ok((bundle, self.over(input, overrides)?))
    }

    fn over(&self, mut input: Input, overrides: Vec<Layer>) -> Result<Input> {
        input.environment = self.selection.env.clone().or(input.environment);
        input.enabled_charts = self.selection.enabled_charts.clone().or(input.enabled_charts);
        if !overrides.is_empty() {
            (input.charts, input.override_files) = (Default::default(), overrides);
        }
        for pair in &self.var {
            let (name, value) = pair.split_once('=').context("--var takes NAME=VALUE")?;
            input.variable_flags.set("--var", name, value)?;
        }
        match mirror_folder(self.mirror.as_deref()) {
            Some(folder) => input.mirror_folder = Some(folder.to_owned()),
            None => input.mirror = self.mirror.clone().or(input.mirror),
        }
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

/// `None` for a URL, also one whose scheme is mistyped: it may hold a password, which a path's error would show.
fn mirror_folder(mirror: Option<&str>) -> Option<&Path> {
    mirror
        .filter(|text| !text.trim().is_empty())
        .map(Path::new)
        .filter(|path| path.is_dir() || !path.to_string_lossy().contains(':'))
}

/// Downloads through `--mirror`, and loads AWS as the options say if a source needs it.
pub fn fetcher(mirror: Option<&str>, global: &Global) -> Result<Fetcher> {
    let fetcher = match mirror_folder(mirror) {
        Some(folder) => Fetcher::new(None, None)?.with_mirror_folder(folder)?,
        None => Fetcher::new(None, mirror)?,
    };
    Ok(fetcher.with_aws_settings(global.region.as_deref(), global.profile.as_deref()))
}

pub fn read_overrides(paths: &[PathBuf]) -> Result<Vec<Layer>> {
    paths.iter().map(|path| Ok(Layer::parse(&path.display().to_string(), &read(path)?)?)).collect()
}

pub fn check_has_catalog(given: Option<&Path>) -> Result<()> {
    if !has_catalog(given) {
        bail!("there is no charts.yaml here; pass --catalog FILE, or start a project with `gco init`");
    }
    Ok(())
}

/// Whether this environment names no cluster, and another extends it.
pub fn is_base(name: &str, environments: &[Environment]) -> bool {
    environments.iter().any(|it| it.name == name && it.cluster.is_none())
        && environments.iter().any(|it| it.extends.as_deref() == Some(name))
}

/// Whether one is named, or this folder has one.
pub fn has_catalog(given: Option<&Path>) -> bool {
    given.is_some() || Bundle::catalog_file(Path::new(".")).exists()
}

pub fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zip")
}

pub fn read_bundle(path: &Path, manifests: Option<&Path>) -> Result<Bundle> {
    let bundle = if is_zip(path) {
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

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
