//! Copying the images to the mirror's registry.

mod progress;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use gco_source::{CopiedImage, CopyEvent, Fetcher, ImageCopier};

use self::progress::Progress;
use crate::addons::files;

const FRAME: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
// No group: its id would clash with that of another `Flags` in the same command.
#[group(skip)]
pub struct Flags {
    /// Reach the registry of --images without TLS
    #[arg(long, requires = "images")]
    plain_http: bool,
    /// Trust these PEM certificates too, for the registries of images
    #[arg(long, value_name = "FILE", requires = "images")]
    ca_file: Option<PathBuf>,
}

/// Copies each origin to its target, and returns one result for each, in order. Progress goes to standard error.
pub async fn copy(
    images: &[(String, String)],
    flags: &Flags,
    fetcher: &Fetcher,
) -> Result<Vec<Result<CopiedImage, String>>> {
    let read = |path: &PathBuf| {
        let text = gco_yaml::decode_text(&files::read(path)?).map(String::from);
        text.with_context(|| format!("cannot read {}", path.display()))
    };
    let ca = flags.ca_file.as_ref().map(read).transpose()?;
    let copier = ImageCopier::new(fetcher, docker_config().as_deref(), ca.as_deref(), flags.plain_http)?;
    let progress = RefCell::new(Progress::new(images));
    let report = |position, event: CopyEvent<'_>| progress.borrow_mut().record(position, event);
    let mut work = Box::pin(copier.copy(images, &report));
    let mut frames = tokio::time::interval(FRAME);
    loop {
        tokio::select! {
            results = &mut work => return Ok(results),
            _ = frames.tick() => progress.borrow_mut().show(),
        }
    }
}

fn docker_config() -> Option<PathBuf> {
    let folder = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(folder.or_else(|| Some(std::env::home_dir()?.join(".docker")))?.join("config.json"))
}
