//! `gco helm package` and `pull`, which write a chart's archive.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::context::{Context, given};
use super::source::{ChartArgs, LoginArgs, archive_name, is_zip};
use super::{dependency, files};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm package ./chart -u --version 1.4.0 -d dist")]
pub struct PackageArgs {
    /// Chart folders
    #[arg(required = true)]
    charts: Vec<PathBuf>,
    /// The folder to write to
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    destination: PathBuf,
    /// The chart version to put in the archive
    #[arg(long)]
    version: Option<String>,
    /// The appVersion to put in the archive
    #[arg(long, value_name = "VERSION")]
    app_version: Option<String>,
    /// Update the dependencies first
    #[arg(short = 'u', long)]
    dependency_update: bool,
    #[command(flatten)]
    login: LoginArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm pull kedacore/keda --version 2.20.2 --untar")]
pub struct PullArgs {
    /// Each a URL, REPO/CHART, or a name in --repo
    #[arg(required = true)]
    charts: Vec<String>,
    /// The folder to write to
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    destination: PathBuf,
    /// Unpack the chart into a new folder of its name
    #[arg(long)]
    untar: bool,
    /// Where that folder goes, within --destination
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    untardir: PathBuf,
    #[command(flatten)]
    source: ChartArgs,
}

pub fn package(args: PackageArgs, context: &Context) -> Result<()> {
    let mut saved = Vec::new();
    for folder in &args.charts {
        if args.dependency_update {
            dependency::update(folder, &args.login, context)?;
        }
        let (chart, archive) = gco_chart::package(folder, given(&args.version), given(&args.app_version))
            .with_context(|| format!("cannot package {}", folder.display()))?;
        chart.require_dependencies()?;
        // Scripts cut this path from Helm's output, which makes it absolute only for the current folder.
        let here = args.destination.as_os_str() == ".";
        let path =
            if here { std::env::current_dir()? } else { args.destination.clone() }.join(archive_name(&chart));
        files::write(&path, &archive, files::PUBLIC)?;
        saved.push(path);
    }
    let line = |path: &PathBuf| format!("Successfully packaged chart and saved it to: {}\n", path.display());
    context.emit(&saved, || saved.iter().map(line).collect())
}

pub fn pull(args: PullArgs, context: &Context) -> Result<()> {
    let mut saved = Vec::new();
    for name in &args.charts {
        let located = args.source.locate_remote(name, context)?;
        ensure!(located.folder().is_none(), "{name} is a folder; use `gco helm package`, or add --repo");
        let (chart, archive) = located.archive()?;
        let mut path = args.destination.clone();
        if args.untar {
            path.extend([args.untardir.as_path(), chart.metadata().name.as_ref()]);
            files::write_folder(&path, &gco_chart::archive_files(&archive)?)?;
        } else {
            path.push(archive_name(&chart));
            path.set_extension(if is_zip(&archive) { "zip" } else { "tgz" });
            files::write(&path, &archive, files::PUBLIC)?;
        }
        saved.push(path);
    }
    context.emit(&saved, String::new)
}
