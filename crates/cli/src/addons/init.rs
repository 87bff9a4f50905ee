//! `gco init`: a small project that works as it is.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::{Global, output};

macro_rules! starter {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../starter/", $path)))),*] };
}

const STARTER: [(&str, &str); 6] = starter![
    "charts.yaml",
    "charts/hello/Chart.yaml",
    "charts/hello/values.yaml",
    "charts/hello/templates/hello.yaml",
    "manifests/00-namespace.yaml",
    "manifests/post-helm-team.yaml"
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco init my-addons && cd my-addons && gco addons check")]
pub struct Args {
    /// The folder to write to
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Write only charts.schema.json, replacing an older one
    #[arg(long)]
    schema_only: bool,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let starter = if args.schema_only { &[] } else { &STARTER[..] };
    if let Some(path) = starter.iter().map(|(path, _)| args.dir.join(path)).find(|path| path.exists()) {
        bail!("{} exists, so nothing was written; name a new folder, as in `gco init demo`", path.display());
    }
    let schema = serde_json::to_string_pretty(&gco_catalog::json_schema())? + "\n";
    let mut written = Vec::new();
    for (path, text) in starter.iter().copied().chain([("charts.schema.json", schema.as_str())]) {
        let path = args.dir.join(path);
        let write = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        write.with_context(|| format!("cannot write {}", path.display()))?;
        written.push(path.strip_prefix(".").unwrap_or(&path).display().to_string());
    }
    output::emit(global.output, &json!({"files": written}), || {
        let list: String = written.iter().map(|path| format!("wrote {path}\n")).collect();
        if args.schema_only {
            return list;
        }
        list + "\nNext, in that folder:\n  \
            gco addons check             validate and render, without a cluster\n  \
            gco deploy --cluster NAME    deploy it to an EKS cluster\n  \
            gco addons plan --local      or see what it changes in your kubeconfig's one\n  \
            gco addons install --local   make those changes\n"
    })?;
    Ok(ExitCode::SUCCESS)
}
