//! `gco helm test`.

use std::time::Duration;

use anyhow::{Result, bail};
use gco_aws::Redactor;
use gco_release::TestSpec;
use serde_json::json;

use super::context::Context;
use super::flags::{deadline, duration, finish, release_in};
use super::status;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm test web -n shop --filter name=web-smoke")]
pub struct Args {
    /// The release name
    name: String,
    /// Run only the test name=NAME, or leave out !name=NAME
    #[arg(long, value_name = "FILTER", value_delimiter = ',', value_parser = filter)]
    filter: Vec<(bool, String)>,
    /// How long each test may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(args: Args, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let mut spec = TestSpec::new(release_in(&cluster, &args.name));
    spec.timeout = args.timeout;
    for (is_wanted, name) in args.filter {
        if is_wanted { &mut spec.include } else { &mut spec.exclude }.push(name);
    }
    let report = finish(gco_release::test(&cluster, &spec, deadline(args.timeout))).await?;
    let details = status::masked(status::read(&cluster, &spec.id, Some(report.release.revision)).await?);
    let mut data = status::brief(&details);
    data["tests"] = json!(report.tests);
    context.emit(&data, || status::heading(&details) + &status::tests(&details))?;
    match report.failure {
        Some(failure) => bail!(Redactor::from_iter(&details.secrets).redact(&failure)),
        None => Ok(()),
    }
}

/// Whether the test is wanted, and its name.
fn filter(text: &str) -> Result<(bool, String), &'static str> {
    let name = text.strip_prefix('!').unwrap_or(text).trim_start().strip_prefix("name=");
    name.map(|name| (!text.starts_with('!'), name.into())).ok_or("write name=NAME or !name=NAME")
}
