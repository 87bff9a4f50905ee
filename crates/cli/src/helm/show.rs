//! `gco helm show`: prints parts of a chart.

use anyhow::{Result, ensure};
use clap::Subcommand;
use gco_chart::{Chart, File};
use serde_json::json;

use super::context::Context;
use super::source::ChartArgs;
use crate::output;

const READMES: [&str; 3] = ["readme.md", "readme.txt", "readme"];

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print its Chart.yaml
    Chart(Box<Args>),
    /// Print its values.yaml
    Values(Box<Args>),
    /// Print its README
    Readme(Box<Args>),
    /// Print the files in its crds/, and in its subcharts'
    Crds(Box<Args>),
    /// Print all of these
    All(Box<Args>),
}

#[derive(clap::Args)]
pub struct Args {
    /// A chart folder or archive, a URL, REPO/CHART, or a name in --repo
    chart: String,
    #[command(flatten)]
    source: ChartArgs,
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    use Command::{All, Crds, Readme, Values};
    let (Command::Chart(args) | Values(args) | Readme(args) | Crds(args) | All(args)) = &command;
    let (chart, files) = args.source.locate(&args.chart, context)?.files()?;
    let values = files.iter().find(|file| file.name == "values.yaml").map(text);
    let readme =
        chart.files().iter().find(|file| READMES.contains(&file.name.to_lowercase().as_str())).map(text);
    let metadata = || anyhow::Ok(gco_yaml::to_string(&json!(chart.metadata()))? + "\n");
    let shown = match command {
        Command::Chart(_) if !context.prints_tables() => return context.emit(chart.metadata(), String::new),
        Values(_) if !context.prints_tables() => {
            return context.emit(&gco_chart::values::as_go_writes(chart.values()), String::new);
        }
        Command::Chart(_) => metadata()?,
        Values(_) => values.unwrap_or_default(),
        Readme(_) => readme.unwrap_or_default(),
        Crds(_) => crds(&chart),
        All(_) => {
            let parts: Vec<_> = [Some(metadata()?), values, readme].into_iter().flatten().collect();
            parts.join("---\n") + &crds(&chart)
        }
    };
    ensure!(context.prints_tables(), "only `show chart` and `show values` take -o");
    output::print_raw(shown)
}

fn crds(chart: &Chart) -> String {
    let document = |text: String| if text.starts_with("---") { text } else { format!("---\n{text}") };
    chart.crd_files().into_iter().map(text).map(document).collect()
}

fn text(file: &File) -> String {
    gco_yaml::decode_text(&file.data).unwrap_or_else(|_| String::from_utf8_lossy(&file.data)).into_owned()
        + "\n"
}
