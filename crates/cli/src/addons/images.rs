//! `gco addons images`: every image that a project would run.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use gco_catalog::Entry;
use gco_chart::images::{Prefix, Reference};
use gco_converge::{Desired, Input};
use serde_json::{Value, json};

use super::check::apis;
use super::files::{self, Files};
use super::render::{self, Outcome};
use crate::{Global, output};

#[derive(clap::Args)]
#[command(after_help = "Without --env, it covers every environment.\n\n\
    Examples:\n  gco addons images\n  gco addons images --env prod -o json")]
pub struct Args {
    #[command(flatten)]
    project: Project,
}

/// Which images a command is about.
#[derive(clap::Args)]
pub struct Project {
    /// Include the disabled charts
    #[arg(long)]
    pub all: bool,
    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Default)]
pub struct Inventory {
    /// By the image as its chart or manifest names it.
    pub images: BTreeMap<Reference, Use>,
    /// The parts that could not be rendered, whose images are therefore missing.
    pub failures: Vec<anyhow::Error>,
    /// Each environment's `image_registry`.
    pub registries: Vec<Option<Prefix>>,
}

#[derive(Default)]
pub struct Use {
    /// Entries' keys and manifests' files.
    pub used_by: BTreeSet<String>,
    environments: BTreeSet<String>,
    /// What `image_registry` makes of it.
    rewritten: BTreeSet<Reference>,
}

pub async fn run(Args { project }: Args, global: &Global) -> Result<ExitCode> {
    let Inventory { images, failures, .. } = project.inventory(global).await?;
    let record = |(image, Use { used_by, environments, rewritten }): (&Reference, &Use)| json!({"image": image, "used_by": used_by, "environments": environments, "rewritten": rewritten});
    output::emit(global.output, &images.iter().map(record).collect::<Value>(), || {
        let columns = if images.values().all(|it| it.rewritten.is_empty()) { 2 } else { 3 };
        let row = |(image, it): (&Reference, &Use)| {
            [image.to_string(), listed(&it.used_by), listed(&it.rewritten)][..columns].to_vec()
        };
        match images.is_empty() && failures.is_empty() {
            true => "The project runs no images.\n".to_owned(),
            false => output::table(&["IMAGE", "USED BY", "REWRITTEN TO"][..columns], images.iter().map(row)),
        }
    })?;
    failures.iter().for_each(output::error);
    Ok(output::exit_code(failures.is_empty()))
}

pub fn listed(items: &BTreeSet<impl ToString>) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Project {
    pub async fn inventory(&self, global: &Global) -> Result<Inventory> {
        let version = self.kube_version.clone().unwrap_or_else(|| format!("{}.0", gco_upgrade::newest()));
        let (capabilities, _) = apis::target(&version)?;
        let options =
            render::Options { disabled: self.all, capabilities, upgrade: true, ..Default::default() };
        let (environments, mut inventory) = (self.files.environments()?, Inventory::default());
        let names = match self.files.environment() {
            None if !environments.is_empty() => {
                environments.iter().map(|it| Some(it.name.as_str())).collect()
            }
            chosen => vec![chosen],
        };
        for name in names {
            let mut input = Input::default();
            input.original_images = true;
            let is_base = self.files.environment().is_none()
                && name.is_some_and(|name| files::is_base(name, &environments));
            let in_environment = |error: anyhow::Error| match name {
                Some(name) => error.context(format!("environment {name}")),
                None => error,
            };
            let desired = match self.files.desired_with(input, name, global) {
                // A base may leave variables to those that extend it.
                Err(_) if is_base => continue,
                desired => desired.map_err(in_environment)?,
            };
            let outcomes = render::all(&desired, &options, global).await?;
            for (entry, outcome) in desired.plan().entries.iter().zip(outcomes) {
                match outcome {
                    Outcome::Rendered { objects, pinned, .. } => {
                        let objects = objects.iter().chain(&pinned).map(|object| &**object);
                        inventory.add(&desired, &entry.name, Some(entry), objects);
                    }
                    Outcome::Failed(cause) => {
                        inventory.failures.push(in_environment(anyhow!("{}: {cause}", entry.name)))
                    }
                    Outcome::Skipped(_) => {}
                }
            }
            inventory.add_manifests(&desired);
            inventory.registries.push(desired.plan().settings.image_registry.clone());
        }
        Ok(inventory)
    }
}

impl Inventory {
    fn add_manifests(&mut self, desired: &Desired) {
        let passes = [&desired.manifests().base, &desired.manifests().post_helm];
        for manifest in passes.iter().flat_map(|pass| &pass.objects) {
            self.add(desired, &manifest.file, None, [&manifest.object]);
        }
        let skipped: Vec<_> =
            passes.iter().flat_map(|pass| &pass.skipped).map(|it| it.file.as_str()).collect();
        if let Some((first, others)) = skipped.split_first() {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            output::warn(format_args!(
                "left out {first}{more}, for lack of replacements; if a stack supplies those, pass --replacements FILE"
            ));
        }
    }

    fn add<'a>(
        &mut self,
        desired: &Desired,
        user: &str,
        entry: Option<&Entry>,
        objects: impl IntoIterator<Item = &'a Value>,
    ) {
        let settings = &desired.plan().settings;
        let search = settings.image_search(entry);
        let mut mentions: Vec<_> = objects.into_iter().flat_map(|object| search.mentions(object)).collect();
        // Where an operator chooses the tag, the entry's word for it is better than a guess.
        mentions
            .retain(|it| it.is_exact || !search.named.iter().any(|named| named.name() == it.image.name()));
        let named = search.named.iter().filter(|image| !search.ignores(image)).cloned();
        for image in mentions.into_iter().map(|mention| mention.image).chain(named).map(Reference::or_latest)
        {
            let copy = settings.image_registry.as_ref().map(|registry| registry.copy_of(&image));
            let known = self.images.entry(image.clone()).or_default();
            known.used_by.insert(user.to_owned());
            known.environments.extend(desired.environment().map(str::to_owned));
            known.rewritten.extend(copy.filter(|copy| *copy != image));
        }
    }
}
