//! `gco addons graph`: the order of the enabled charts.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::Result;
use gco_catalog::Plan;
use serde_json::{Value, json};

use super::files::Selection;
use crate::{Global, output};

#[derive(clap::Args)]
#[command(after_help = "A solid arrow is `depends_on`; a dotted one only orders.\n\n\
    Example:\n  gco addons graph --enabled-charts cert-manager,slinky-slurm-operator > order.mmd")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let plan = args.selection.plan()?;
    let charts =
        plan.enabled().map(|e| json!({"name": e.name, "depends_on": e.depends_on, "after": e.after}));
    output::emit(global.output, &charts.collect::<Value>(), || mermaid(&plan))?;
    Ok(ExitCode::SUCCESS)
}

fn mermaid(plan: &Plan) -> String {
    // Release names can be Mermaid keywords (`end`) or hold its arrows (`a--b`), so they are only labels.
    let ids: HashMap<&String, usize> = plan.enabled().map(|entry| &entry.name).zip(1..).collect();
    let node = |name: &String| format!("c{}[\"{name}\"]", ids.get(name).unwrap_or(&0));
    let mut text = "flowchart LR\n".to_owned();
    for entry in plan.enabled() {
        if entry.depends_on.is_empty() && entry.after.is_empty() {
            text += &format!("  {}\n", node(&entry.name));
        }
        for (arrow, names) in [("-->", &entry.depends_on), ("-.->", &entry.after)] {
            text.extend(names.iter().map(|name| format!("  {} {arrow} {}\n", node(name), node(&entry.name))));
        }
    }
    text
}
