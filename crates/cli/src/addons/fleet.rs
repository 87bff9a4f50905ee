//! Which clusters a command is about: the catalog's environments that name one, or `--cluster`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use gco_catalog::{Bundle, Catalog, Environment};
use gco_converge::operator;
use gco_converge::status::{self, Deployment};

use super::files;
use super::naming::{Known, Naming};
use super::target::{Place, Project, Target};
use crate::{Global, output};

#[derive(clap::Args, Default)]
pub struct Clusters {
    /// These environments of the catalog [default: all that name a cluster]
    #[arg(short, long, alias = "environment", value_name = "NAME,...", value_delimiter = ',')]
    pub env: Vec<String>,
    /// The EKS cluster, where no environment names it [default: the project's]
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The catalog, its folder, or a bundle's zip [default: charts.yaml]
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
}

/// One cluster of the fleet. Its target still has the base project name.
pub struct Member {
    pub target: Target,
    pub naming: Naming,
    /// The environment to deploy there.
    pub environment: Option<String>,
}

impl Clusters {
    pub fn are_given(&self) -> bool {
        !self.env.is_empty() || self.cluster.is_some() || self.catalog.is_some()
    }

    pub fn path(&self) -> &Path {
        self.catalog.as_deref().unwrap_or(Path::new("."))
    }

    /// `None` if none is named, and the current folder has none.
    pub fn read_catalog(&self) -> Result<Option<Catalog>> {
        if !files::has_catalog(self.catalog.as_deref()) {
            return Ok(None);
        }
        let catalog = match files::is_zip(self.path()) {
            true => files::read_bundle(self.path(), None)?.catalog().clone(),
            false => Bundle::catalog_at(self.path())?,
        };
        Ok(Some(catalog))
    }

    /// As [`Self::read_catalog`], for a command that must work after a bad edit: it fails only if it needs the catalog.
    pub fn catalog_if_readable(&self) -> Result<Option<Catalog>> {
        match self.read_catalog() {
            Err(_) if self.env.is_empty() && self.catalog.is_none() => {
                output::warn("the catalog here cannot be read, so its environments are ignored");
                Ok(None)
            }
            read => read
                .context("cannot read the environments; --project and --region choose a stack without them"),
        }
    }

    /// In the order of their waves.
    pub async fn members(
        &self,
        catalog: Option<&Catalog>,
        project: &Project,
        global: &Global,
    ) -> Result<Vec<Member>> {
        let all = catalog.map(Catalog::environments).unwrap_or_default();
        let mut chosen = Vec::new();
        for name in self.env.iter().map(|name| name.trim()) {
            let catalog =
                catalog.context("--env needs the catalog; run this beside charts.yaml, or pass --catalog")?;
            let environment = catalog.environment(name)?;
            if !chosen.contains(&environment) {
                chosen.push(environment);
            }
        }
        if self.env.is_empty() {
            let is_meant = |it: &&Environment| {
                it.cluster.is_some() && (self.cluster.is_none() || it.cluster == self.cluster)
            };
            chosen.extend(all.iter().filter(is_meant).cloned());
        }
        chosen.sort_by_key(|environment| environment.wave.unwrap_or_default());
        if let Some(Environment { name, .. }) =
            chosen.iter().find(|it| it.cluster.is_none() && chosen.len() > 1)
        {
            bail!("environments.{name} names no cluster; give it one, or choose it alone with --cluster");
        }
        let chosen: Vec<_> =
            if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() };
        try_join_all(chosen.into_iter().map(|environment| self.member(environment, &all, project, global)))
            .await
    }

    async fn member(
        &self,
        environment: Option<Environment>,
        all: &[Environment],
        project: &Project,
        global: &Global,
    ) -> Result<Member> {
        let mut global = global.clone();
        let mut naming = Naming { base: project.name()?, cluster: self.cluster.clone(), ..Naming::default() };
        if let Some(own @ Environment { name, .. }) = &environment {
            for (field, wanted, given) in
                [("cluster", &own.cluster, &self.cluster), ("region", &own.region, &global.region)]
            {
                if let Some((wanted, given)) = wanted.as_ref().zip(given.as_ref()).filter(|(a, b)| a != b) {
                    bail!(
                        "environments.{name}.{field} is {wanted}, not {given}; leave out --{field}, or choose another --env"
                    );
                }
            }
            global.region = global.region.or(own.region.clone());
            global.profile = global.profile.or(own.profile.clone());
            naming.base = own.project.clone().filter(|_| own.cluster.is_none()).unwrap_or(naming.base);
            if own.cluster.is_some() {
                let is_beside = |it: &&Environment| {
                    (&it.cluster, &it.region, &it.profile) == (&own.cluster, &own.region, &own.profile)
                };
                naming.neighbours =
                    all.iter().filter(is_beside).filter(|it| it.name != *name).cloned().collect();
                (naming.cluster, naming.environment) = (own.cluster.clone(), Some(own.clone()));
            }
        }
        let mut target = project.target(&global).await?;
        target.deployment.project.clone_from(&naming.base);
        target.place = naming.environment.as_ref().map(|environment| Place {
            environment: environment.name.clone(),
            cluster: environment.cluster.clone().unwrap_or_default(),
            wave: environment.wave.unwrap_or_default(),
        });
        Ok(Member { target, naming, environment: environment.map(|environment| environment.name) })
    }

    /// The one deployment that a command works on.
    pub async fn target(&self, project: &Project, global: &Global) -> Result<Target> {
        // An explicit region or project is the way to a stack that the catalog does not lead to.
        let is_direct = !self.are_given() && global.region.is_some();
        let catalog = if is_direct { None } else { self.catalog_if_readable()? };
        let mut members = self.members(catalog.as_ref(), project, global).await?;
        if members.len() > 1 {
            let names: Vec<_> = members.iter().filter_map(|member| member.environment.as_deref()).collect();
            bail!("this command works on one cluster; choose one of {} with --env", names.join(", "));
        }
        members.remove(0).deployed().await
    }
}

impl Member {
    /// Which of its possible names are in use, as SSM has it.
    pub async fn known(&self) -> Result<Vec<Known>> {
        let (aws, mut known) = (&self.target.aws, Vec::new());
        for project in self.naming.candidates() {
            let deployment = Deployment { project, ..self.target.deployment.clone() };
            if let Some(run) = status::newest_run(aws, &deployment).await? {
                // A reader of the status may have no right to the input.
                let environment =
                    operator::stored_input(aws, &deployment).await.ok().and_then(|it| it.environment);
                known.push(Known { project: deployment.project, cluster: run.cluster_name, environment });
            }
        }
        Ok(known)
    }

    /// Its target, under the name that it is deployed as or would be. It needs no right to read stacks.
    pub async fn deployed(&self) -> Result<Target> {
        let mut target = self.target.clone();
        let Some(cluster) = &self.naming.cluster else { return Ok(target) };
        let known = self.known().await?;
        target.deployment.project = self.naming.project(&known)?;
        if let (None, [other]) = (&target.place, &known[..])
            && other.cluster != *cluster
        {
            bail!("the stack's cluster is {}, not {cluster}; check --project and --region", other.cluster);
        }
        Ok(target)
    }
}
