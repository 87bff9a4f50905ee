//! `gco helm version`, in the forms that scripts expect of Helm.

use anyhow::{Context as _, Result};
use gco_gotemplate::{Templates, Value};
use serde_json::json;

use super::context::Context;
use crate::output;

/// The Helm whose results gco gives, with gco's own version as the build.
const VERSION: &str = concat!("v4.2.0+gco.", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
pub struct Args {
    /// Print the version alone
    #[arg(long)]
    short: bool,
    /// A Go template to print instead, such as {{.Version}}
    #[arg(long)]
    template: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let data = json!({"Version": VERSION, "GitCommit": "", "GitTreeState": "", "GoVersion": ""});
    if let Some(text) = args.template {
        let mut templates = Templates::new();
        let printed = templates
            .parse("version", text)
            .and_then(|()| templates.execute("version", &Value::from_json(&data)));
        return output::print_raw(printed.context("invalid --template")?);
    }
    context.emit(&data, || match args.short {
        true => format!("{VERSION}\n"),
        false => format!(
            "version.BuildInfo{{Version:{VERSION:?}, GitCommit:\"\", GitTreeState:\"\", GoVersion:\"\"}}\n"
        ),
    })
}
