//! `gco addons lock`: pin every chart of every environment to one version and its bytes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, stream};
use gco_catalog::{Bundle, Choice, Lock, Locked, suggestion};
use gco_source::Pin;
use serde_json::{Value, json};

use super::files;
use super::render::DOWNLOADS_AT_ONCE;
use super::requests::{self, Request, short};
use crate::output::{self, DIM, GREEN, YELLOW, paint};
use crate::{Global, runtime};

#[derive(clap::Args)]
#[command(after_help = "Charts that are locked already stay as they are, unless --update names them.\n\n\
    Examples:\n  \
    gco addons lock                 # after adding a chart, or changing its version\n  \
    gco addons lock --update keda   # the newest that keda's range allows\n  \
    gco addons lock --check         # in CI")]
pub struct Args {
    /// Look these entries up again, or with no name all of them
    #[arg(long, value_name = "CHART", num_args = 0.., value_delimiter = ',')]
    update: Option<Vec<String>>,
    /// Download and write nothing; fail if the lock is missing or out of date
    #[arg(long, conflicts_with = "update")]
    check: bool,
    /// The catalog, or its folder [default: charts.yaml]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Also lock what these overrides ask for, as a stack's Charts would. Repeat it to merge several
    #[arg(long, value_name = "FILE")]
    overrides: Vec<PathBuf>,
    /// Download every chart from this repository or folder
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    mirror: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    files::check_has_catalog(args.catalog.as_deref())?;
    let mut bundle = files::read_bundle(args.catalog.as_deref().unwrap_or(Path::new(".")), None)?;
    ensure!(
        args.check || bundle.folder().is_some(),
        "a bundle's zip cannot be changed; lock the folder that it came from"
    );
    let requests = requests_of(&mut bundle, &args)?;
    let (path, updates_all) = (bundle.lock_name(), args.update.as_ref().is_some_and(Vec::is_empty));
    let old = match bundle.lock() {
        Err(_) if updates_all && !fs::read(&path).is_ok_and(|bytes| Lock::is_of_later_format(&bytes)) => None,
        lock => lock?,
    };
    if args.check {
        let lock = old.with_context(|| format!("there is no {path}; run `gco addons lock`"))?;
        check(&lock, &requests, &path)?;
        return report(&requests, &lock, &lock, &path, global);
    }
    let old = old.unwrap_or_default();
    let new = runtime::block_on(resolve(&requests, &old, &args, global))?;
    let text = new.to_yaml();
    if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
        fs::write(&path, text).with_context(|| format!("cannot write {path}"))?;
    }
    report(&requests, &old, &new, &path, global)
}

fn requests_of(bundle: &mut Bundle, args: &Args) -> Result<Vec<Request>> {
    let mut choices = bundle.catalog().in_each_environment(&Choice::default());
    if !args.overrides.is_empty() {
        let mut choice = Choice::default();
        choice.overrides = files::read_overrides(&args.overrides)?;
        choice.overrides.iter().try_for_each(|layer| bundle.add_files_of(layer))?;
        choices.extend(bundle.catalog().in_each_environment(&choice));
    }
    let requests = requests::of(bundle, &choices)?;
    let names = || requests.iter().map(|request| request.entry.name.as_str());
    if let Some(unknown) = args.update.iter().flatten().find(|name| !names().any(|known| known == *name)) {
        bail!("--update: the catalog has no remote chart `{unknown}`; {}", suggestion(unknown, names()));
    }
    Ok(requests)
}

fn check(lock: &Lock, requests: &[Request], path: &str) -> Result<()> {
    let missing =
        requests.iter().filter(|request| request.entry.enabled && request.locked_in(lock).is_none());
    let unused =
        lock.charts.iter().filter(|locked| !requests.iter().any(|it| it.locked_in(lock) == Some(locked)));
    let problems: Vec<_> = (missing.map(|request| format!("it lacks {}", request.name())))
        .chain(unused.map(|locked| format!("nothing asks for {} {}", locked.chart, locked.requested)))
        .collect();
    ensure!(problems.is_empty(), "{path} is out of date: {}; run `gco addons lock`", problems.join(", "));
    Ok(())
}

/// The lock that the requests call for. Any enabled chart that cannot be had fails it.
async fn resolve(requests: &[Request], old: &Lock, args: &Args, global: &Global) -> Result<Lock> {
    let fetcher = files::fetcher(args.mirror.as_deref(), global)?;
    let is_named = |request: &Request| {
        args.update.as_ref().is_some_and(|names| names.is_empty() || names.contains(&request.entry.name))
    };
    let record = async |request: &Request| {
        let is_due = requests.iter().any(|other| other.key == request.key && is_named(other));
        if let Some(locked) = request.locked_in(old).filter(|_| !is_due) {
            return Ok(locked.clone());
        }
        let (Pin { version, digest, manifest }, (chart, requested)) =
            (fetcher.pin(&request.source).await?, request.key.clone());
        anyhow::Ok(Locked { chart, requested, version, digest, manifest })
    };
    let records: Vec<_> = stream::iter(requests).map(record).buffered(DOWNLOADS_AT_ONCE).collect().await;
    let (mut new, mut failed) = (Lock::default(), false);
    for (request, record) in requests.iter().zip(records) {
        let record = match record.with_context(|| request.name()) {
            Ok(record) => Some(record),
            Err(error) if request.entry.enabled => {
                output::error(&error);
                failed = true;
                None
            }
            Err(error) => {
                output::warn(format_args!(
                    "{}; it is disabled, so the rest is locked",
                    output::describe(&error)
                ));
                request.locked_in(old).cloned()
            }
        };
        if request.locked_in(&new).is_none() {
            new.charts.extend(record);
        }
    }
    ensure!(!failed, "the lock was not written");
    for Locked { chart, version, digest, .. } in &new.charts {
        let digests = || {
            old.charts.iter().filter(|it| it.chart == *chart && it.version == *version).map(|it| &it.digest)
        };
        if digests().next().is_some() && !digests().any(|known| known == digest) {
            output::warn(format_args!(
                "{chart} {version} has been published again with other content; check why before you commit the lock"
            ));
        }
    }
    Ok(new)
}

fn report(requests: &[Request], old: &Lock, new: &Lock, path: &str, global: &Global) -> Result<ExitCode> {
    let (mut records, mut rows) = (Vec::<Value>::new(), Vec::new());
    for (request, locked) in requests.iter().filter_map(|request| Some((request, request.locked_in(new)?))) {
        let before = request.locked_in(old);
        let (status, shown) = match before {
            None => ("added", paint(GREEN, "added")),
            Some(before) if before == locked => ("unchanged", paint(DIM, "unchanged")),
            Some(before) => ("updated", paint(YELLOW, format!("updated from {}", before.version))),
        };
        let mut record = json!(locked);
        (record["name"], record["environments"]) = (json!(request.entry.name), json!(request.environments));
        record["status"] = status.into();
        records.push(record);
        let requested = request.source.version().unwrap_or("-").to_owned();
        rows.push(vec![request.name(), requested, locked.version.clone(), short(&locked.digest), shown]);
    }
    output::emit(global.output, &json!({"lock": path, "charts": records}), || match rows.is_empty() {
        true => format!("{path}: it holds no charts\n"),
        false => output::table(&["NAME", "REQUESTED", "VERSION", "DIGEST", "RESULT"], rows),
    })?;
    Ok(ExitCode::SUCCESS)
}
