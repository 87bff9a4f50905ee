//! `gco addons bundle`: pack a project for the `Bundle` property.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use gco_aws::{Aws, Bucket, S3Url};
use gco_catalog::{Bundle, Choice};
use gco_converge::history::{self, Origin};
use serde_json::json;

use super::deploy::{origin, site};
use super::{dependencies, files};
use crate::{Global, output, runtime};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    gco addons bundle . --upload s3://STATE_BUCKET   # prints the address to deploy with\n  \
    gco addons bundle . --out addons.zip")]
pub struct Args {
    /// The folder with charts.yaml and manifests/, or a catalog file
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Upload to BUCKET/bundles/SHA256.zip, and print that address. The functions can read the provider
    /// stack's StateBucket, and no other
    #[arg(long, value_name = "s3://BUCKET", conflicts_with = "out")]
    upload: Option<S3Url>,
    /// Write the zip here. With neither option, only its SHA-256 is printed
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Download the local charts' dependencies from this repository or folder
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    mirror: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let bundle = files::read_bundle(&args.dir, None)?;
    // The stack may enable other charts and fill in placeholders, so check only what no property could correct.
    for mut choice in bundle.catalog().in_each_environment(&Choice::default()) {
        choice.enabled = Some(Vec::new());
        bundle.catalog().resolve(&choice)?;
    }
    bundle.manifests(&Default::default())?;
    let zip = runtime::block_on(complete(bundle, args.mirror.as_deref(), global))?.to_zip()?;
    let (sha256, size) = (Bundle::digest(&zip), zip.len());

    let location = match (args.upload, args.out) {
        (Some(url), _) => Some(runtime::block_on(upload(zip, url, &args.dir, global))?),
        (None, Some(path)) => {
            fs::write(&path, zip).with_context(|| format!("cannot write {}", path.display()))?;
            Some(path.display().to_string())
        }
        (None, None) => None,
    };
    let data = json!({"location": location, "sha256": sha256, "size": size});
    output::emit(global.output, &data, || location.unwrap_or(sha256) + "\n")?;
    Ok(ExitCode::SUCCESS)
}

/// The bundle with its local charts' dependencies, as a stack needs it. Fails if its lock is out of date.
pub async fn complete(bundle: Bundle, mirror: Option<&str>, global: &Global) -> Result<Bundle> {
    gco_converge::lock::check(&bundle)?;
    let fetcher = files::fetcher(mirror, global)?;
    Ok(dependencies::complete(&bundle, &bundle.local_charts(), Some(&fetcher)).await?.unwrap_or(bundle))
}

async fn upload(zip: Vec<u8>, url: S3Url, project: &Path, global: &Global) -> Result<String> {
    let aws = Aws::load(global.region.as_deref(), global.profile.as_deref()).await?;
    let folder = url.key.trim_matches('/');
    // The functions' IAM policies allow reading a bundle only under `bundles/`.
    let key = match folder.strip_prefix("bundles").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        _ if folder.is_empty() => Bundle::key(&zip),
        Some(rest) => format!("bundles{rest}/{}.zip", Bundle::digest(&zip)),
        None => format!("bundles/{folder}/{}.zip", Bundle::digest(&zip)),
    };
    let bucket = Bucket::new(&aws, url.bucket);
    bucket.put(&key, zip).await?;
    let (address, mut origin) = (bucket.url(&key).to_string(), Origin::default());
    (origin.by, origin.commit) =
        (site::identity(&aws).await.ok().map(|(_, arn)| arn), origin::commit_of(project));
    // An identity may have the right to upload bundles and no other. Its runs then have no name or commit.
    let _ = history::announce(&bucket, &address, &origin).await;
    Ok(address)
}
