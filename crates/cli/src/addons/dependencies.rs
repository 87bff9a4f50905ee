//! Gives a bundle's local charts the dependencies that `helm dependency build` would, without writing to their folders.
//!
//! The files that it adds depend only on the project's own, so the same project always makes the same bundle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use gco_aws::Aws;
use gco_catalog::{Bundle, Entry};
use gco_chart::semver::{Constraints, Version};
use gco_chart::{Chart, Dependency, File};
use gco_converge::Desired;
use gco_source::{ChartSource, Fetcher};

use crate::helm::dependency::{archive_name, check_found, repository_name, satisfies, source_of};
use crate::output;

const MAX_DEPTH: usize = 16;
const MAX_FETCHES: usize = 1_000;
const UPDATE: &str = "run `gco helm dependency update` on the chart, and commit its lock";

/// The error for a dependency that only a download would give.
#[derive(Debug)]
pub struct Offline;

impl std::fmt::Display for Offline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("--offline downloads nothing")
    }
}

impl std::error::Error for Offline {}

/// The bundle with the dependencies of the enabled entries' charts; `None` if it has them already.
pub async fn of_enabled(desired: &Desired, aws: Option<Aws>) -> Result<Option<Arc<Bundle>>> {
    let paths: Vec<_> = desired.plan().enabled().filter_map(Entry::local_path).map(String::from).collect();
    Ok(complete(desired.bundle(), &paths, Some(&desired.fetcher(aws)?)).await?.map(Arc::new))
}

/// The local chart at `path`, with its dependencies. Without a `fetcher`, it may fail with [`Offline`].
pub async fn chart(bundle: &Bundle, path: &str, fetcher: Option<&Fetcher>) -> Result<Chart> {
    let completed = complete(bundle, &[path.into()], fetcher).await?;
    Ok(completed.as_ref().unwrap_or(bundle).chart_at(path)?)
}

/// The bundle with the dependencies of the charts at `paths`; `None` if it has them already.
pub async fn complete(
    bundle: &Bundle,
    paths: &[String],
    fetcher: Option<&Fetcher>,
) -> Result<Option<Bundle>> {
    let Some(root) = bundle.folder() else { return Ok(None) };
    let mut completed: Option<Bundle> = None;
    for path in paths {
        let folder = folder_of(root, path);
        // An archive was complete when it was packed, and whatever renders a broken chart reports it.
        let (true, Ok(chart)) = (folder.is_dir(), completed.as_ref().unwrap_or(bundle).chart_at(path)) else {
            continue;
        };
        let mut job = Job { fetcher, ..Job::default() };
        for (name, data) in job.changes(&chart, &folder).await.with_context(|| path.clone())? {
            completed.get_or_insert_with(|| bundle.clone()).set_chart_file(path, &name, data)?;
        }
    }
    Ok(completed)
}

/// What the local chart at `path` downloads, which a mirror must therefore hold.
pub async fn downloads(bundle: &Bundle, path: &str, fetcher: &Fetcher) -> Result<Vec<ChartSource>> {
    let mut job = Job { fetcher: Some(fetcher), ..Job::default() };
    if let Some(folder) = bundle.folder().map(|root| folder_of(root, path)).filter(|folder| folder.is_dir()) {
        job.changes(&bundle.chart_at(path)?, &folder).await?;
    }
    Ok(job.downloads)
}

fn folder_of(root: &Path, path: &str) -> PathBuf {
    root.join(path.replace('\\', "/"))
}

/// Files to put into a chart, by path, or with `None` to take out.
type Changes = BTreeMap<String, Option<Vec<u8>>>;

#[derive(Default)]
struct Job<'a> {
    fetcher: Option<&'a Fetcher>,
    /// The folders whose `file://` dependencies are being read.
    above: Vec<PathBuf>,
    downloads: Vec<ChartSource>,
    fetches: usize,
    bytes: usize,
}

impl Job<'_> {
    async fn changes(&mut self, chart: &Chart, folder: &Path) -> Result<Changes> {
        let listed = chart.metadata().dependencies.as_deref().unwrap_or_default();
        let locked = locked(chart, listed);
        let wanted: Vec<_> = locked.unwrap_or(listed).iter().filter(|it| !it.repository.is_empty()).collect();
        let is_wanted = |subchart: &Chart| wanted.iter().any(|entry| satisfies(subchart, entry));
        let is_stale = |subchart: &Chart| {
            let name = &subchart.metadata().name;
            let is_authors =
                listed.iter().any(|entry| entry.repository.is_empty() && satisfies(subchart, entry));
            wanted.iter().any(|entry| entry.name == *name) && !is_wanted(subchart) && !is_authors
        };
        let mut missing = wanted.clone();
        missing.retain(|entry| !chart.subcharts().iter().any(|subchart| satisfies(subchart, entry)));
        let mut stale: Vec<_> = chart.subcharts().iter().filter(|subchart| is_stale(subchart)).collect();

        let (mut changes, shown) = (Changes::new(), folder.display());
        if !stale.is_empty() {
            for File { name, data } in gco_chart::folder_files(folder)?.into_iter().filter(is_archive) {
                let Some(old) = Chart::from_archive(&data).ok().filter(is_stale) else { continue };
                if let Some(at) = stale.iter().position(|other| archive_name(other) == archive_name(&old)) {
                    stale.remove(at);
                    output::warn(format_args!(
                        "{shown}: {name} is not the version wanted, so it is left out"
                    ));
                    changes.insert(name, None);
                }
            }
        }
        // The rest are folders, which may be their author's work.
        for kept in stale.iter().map(|subchart| subchart.metadata()) {
            output::warn(format_args!(
                "{shown}: charts/ holds a folder with {} {}, which is used although it is not the version wanted",
                kept.name, kept.version
            ));
            missing.retain(|entry| entry.name != kept.name);
        }
        if !wanted.is_empty() && locked.is_none() && chart.lock().is_some() {
            let problem = "its lock is out of sync with the dependencies in Chart.yaml";
            ensure!(missing.is_empty(), "{problem}; {UPDATE}");
            output::warn(format_args!("{shown}: {problem}, so charts/ is used as it is; {UPDATE}"));
        }
        for entry in missing {
            let files = self.fetch(entry, folder, locked.is_some()).await;
            let files = files
                .with_context(|| format!("cannot get the dependency {} {}", entry.name, entry.version))?;
            changes.extend(files.into_iter().map(|File { name, data }| (name, Some(data))));
        }
        Ok(changes)
    }

    /// The dependency's files, by their paths in the chart that wants it.
    async fn fetch(&mut self, entry: &Dependency, folder: &Path, is_locked: bool) -> Result<Vec<File>> {
        self.fetches += 1;
        ensure!(
            self.fetches <= MAX_FETCHES,
            "the chart has more than the limit of {MAX_FETCHES} dependencies in all"
        );
        ensure!(
            Constraints::parse(&entry.version).is_ok(),
            "its version is invalid; write a version (1.2.3) or a range (^1.2) in Chart.yaml"
        );
        if let Some(path) = entry.repository.strip_prefix("file://") {
            return Box::pin(self.read(entry, &folder.join(path))).await;
        }
        ensure!(
            is_locked || is_exact(&entry.version),
            "its version is a range, and nothing locks it; {UPDATE}"
        );
        let fetcher = self.fetcher.ok_or(Offline)?;
        let source = source_of(entry)?;
        let data: Vec<u8> = fetcher.archive(&source).await?.into();
        self.downloads.push(source);
        self.count(data.len())?;
        let chart = Chart::from_archive(&data)?;
        check_found(&chart, entry)?;
        Ok(vec![File { name: format!("charts/{}", archive_name(&chart)), data }])
    }

    /// A folder stays unpacked, since another version of the compressor could change the bundle's digest.
    async fn read(&mut self, entry: &Dependency, folder: &Path) -> Result<Vec<File>> {
        let shown = folder.display();
        let Some(real) = folder.canonicalize().ok().filter(|real| real.is_dir()) else {
            bail!("there is no folder {shown}; a file:// path starts at the chart's own folder");
        };
        ensure!(!self.above.contains(&real), "{shown} depends on itself; remove one dependency of the cycle");
        ensure!(
            self.above.len() < MAX_DEPTH,
            "dependencies nest deeper than the limit of {MAX_DEPTH} levels"
        );
        let files = gco_chart::folder_files(folder)?.into_iter().map(|File { name, data }| (name, data));
        let files: Vec<_> = files.collect();
        self.count(files.iter().map(|(_, data)| data.len()).sum())?;
        let chart = Chart::from_files(files.clone()).with_context(|| shown.to_string())?;
        check_found(&chart, entry)?;

        self.above.push(real);
        let mut all: Changes = files.into_iter().map(|(name, data)| (name, Some(data))).collect();
        all.extend(self.changes(&chart, folder).await?);
        self.above.pop();
        let place = format!("charts/{}-{}", chart.metadata().name, chart.metadata().version);
        let placed =
            |(name, data): (String, Option<_>)| Some(File { name: format!("{place}/{name}"), data: data? });
        Ok(all.into_iter().filter_map(placed).collect())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        ensure!(self.bytes <= Bundle::MAX_ZIP_BYTES, "the dependencies are larger than a bundle may be");
        Ok(())
    }
}

/// The lock's entries, if it is in sync with the `listed` ones.
fn locked<'a>(chart: &'a Chart, listed: &[Dependency]) -> Option<&'a [Dependency]> {
    let lock = chart.lock()?;
    let locked = lock.dependencies.as_deref()?;
    // The digest covers a named repository's URL, which the lock has too. So no `repo add` is needed.
    let mut addressed = listed.to_vec();
    for (entry, pinned) in addressed.iter_mut().zip(locked) {
        if repository_name(&entry.repository).is_some() {
            entry.repository.clone_from(&pinned.repository);
        }
    }
    (lock.matches(&addressed) || lock.matches(listed)).then_some(locked)
}

fn is_archive(file: &File) -> bool {
    file.name.strip_prefix("charts/").is_some_and(|name| name.ends_with(".tgz") && !name.contains('/'))
}

/// `1.2` parses as a version, but stands for the newest `1.2.x`.
fn is_exact(version: &str) -> bool {
    let version = version.trim_start_matches('=').trim();
    Version::parse(version).is_ok()
        && version.split(['-', '+']).next().is_some_and(|it| it.split('.').count() == 3)
}
