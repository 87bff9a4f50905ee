//! `gco addons mirror`: copy all that a project downloads to where a cluster with no internet can reach it.

mod charts;
mod images;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use gco_chart::images::Prefix;
use gco_source::{Fetcher, MirrorWriter};
use serde::Serialize;
use serde_json::json;

use super::files;
use super::images::{Inventory, Project, listed};
use super::requests::short;
use crate::Global;
use crate::output::{self, DIM, GREEN, RED, paint};

#[derive(clap::Args)]
#[command(
    after_help = "Without --env, it covers every environment. Run it again to resume, or to add what is new.\n\n\
    Examples:\n  \
    gco addons mirror --to ./mirror\n  \
    gco addons mirror --to s3://BUCKET/mirror --images ACCOUNT.dkr.ecr.REGION.amazonaws.com/mirror"
)]
pub struct Args {
    /// The folder, or s3://BUCKET/PREFIX, for the charts and CRD bundles
    #[arg(long, value_name = "PLACE")]
    to: String,
    /// Also copy the images to this registry: a host, and perhaps a path
    #[arg(long, value_name = "REGISTRY")]
    images: Option<String>,
    #[command(flatten)]
    flags: images::Flags,
    #[command(flatten)]
    project: Project,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Copied,
    Present,
    Failed,
}

/// A chart, a CRD bundle or an image.
#[derive(Serialize)]
struct Row {
    name: String,
    version: Option<String>,
    /// Where an image's copy is.
    target: Option<String>,
    digest: Option<String>,
    status: Status,
    message: Option<String>,
}

impl Row {
    /// `result` has the digest, and whether anything was copied.
    fn new(name: String, result: Result<(String, bool), String>) -> Self {
        let (digest, status, message) = match result {
            Ok((digest, copied)) => {
                (Some(digest), if copied { Status::Copied } else { Status::Present }, None)
            }
            Err(message) => (None, Status::Failed, Some(message)),
        };
        Self { name, version: None, target: None, digest, status, message }
    }

    fn result(&self) -> String {
        match self.status {
            Status::Copied => paint(GREEN, "copied"),
            Status::Present => paint(DIM, "present"),
            Status::Failed => paint(RED, "failed"),
        }
    }

    fn cells(&self, kind: &str) -> Vec<String> {
        let name =
            self.version.as_ref().map_or(self.name.clone(), |version| format!("{} {version}", self.name));
        vec![kind.to_owned(), name, self.digest.as_deref().map_or("-".to_owned(), short), self.result()]
    }
}

pub async fn run(mut args: Args, global: &Global) -> Result<ExitCode> {
    let registry = args.images.as_deref().map(Prefix::parse).transpose().context("--images")?;
    let global = &args.project.files.in_environment(global)?;
    let origins = files::fetcher(args.project.files.mirror.as_deref(), global)?;
    let wanted = charts::Wanted::of(&args.project)?;
    let writer = MirrorWriter::open(origins.clone(), &args.to).await.context("--to")?;
    let (charts, bundles) = wanted.copy(&writer, &origins).await;

    let (mut images, mut failures) = (Vec::new(), Vec::new());
    if let Some(registry) = &registry {
        // Render the copies, so that the images are those of the very versions that the mirror has.
        args.project.files.mirror = Some(args.to.clone());
        let inventory = args.project.inventory(global).await?;
        images = copy_images(&inventory, registry, &args.flags, &origins).await?;
        if !inventory.registries.contains(&Some(registry.clone())) {
            output::note(format_args!("To run these copies, add to charts.yaml: image_registry: {registry}"));
        }
        failures = inventory.failures;
    }

    let kinds = [("chart", &charts), ("CRD bundle", &bundles), ("image", &images)];
    let rows = || kinds.iter().flat_map(|(kind, rows)| rows.iter().map(move |row| (kind, row)));
    output::emit(
        global.output,
        &json!({"charts": charts, "crd_bundles": bundles, "images": images}),
        || match rows().next() {
            None => "The project has nothing to mirror.\n".to_owned(),
            Some(_) => output::table(
                &["KIND", "NAME", "DIGEST", "RESULT"],
                rows().map(|(kind, row)| row.cells(kind)),
            ),
        },
    )?;
    failures.extend(rows().filter_map(|(_, row)| Some(anyhow!("{}: {}", row.name, row.message.as_ref()?))));
    failures.iter().for_each(output::error);
    Ok(output::exit_code(failures.is_empty()))
}

async fn copy_images(
    inventory: &Inventory,
    registry: &Prefix,
    flags: &images::Flags,
    fetcher: &Fetcher,
) -> Result<Vec<Row>> {
    let outside: Vec<_> =
        inventory.images.iter().filter(|(image, _)| registry.copy_of(image) != **image).collect();
    let pairs: Vec<_> =
        outside.iter().map(|(image, _)| (image.to_string(), registry.copy_of(image).to_string())).collect();
    let results = images::copy(&pairs, flags, fetcher).await?;
    let mut rows = Vec::new();
    for (((name, target), (_, found)), result) in pairs.into_iter().zip(outside).zip(results) {
        let explain = |cause| {
            format!("{cause} (used by {}; `ignore_images` leaves an image out)", listed(&found.used_by))
        };
        let result = result.map(|copied| (copied.digest, copied.copied)).map_err(explain);
        rows.push(Row { target: Some(target), ..Row::new(name, result) });
    }
    Ok(rows)
}
