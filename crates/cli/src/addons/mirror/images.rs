//! Copies images to a registry, and shows how far that has come.

use anyhow::{Result, ensure};
use gco_source::Fetcher;

#[derive(clap::Args)]
pub struct Flags {}

pub struct Copied {
    pub digest: String,
    pub copied: bool,
}

pub async fn copy(
    images: &[(String, String)],
    _: &Flags,
    _: &Fetcher,
) -> Result<Vec<Result<Copied, String>>> {
    ensure!(images.is_empty(), "this build cannot copy images");
    Ok(Vec::new())
}
