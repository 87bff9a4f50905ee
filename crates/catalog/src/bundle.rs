//! A catalog, its manifests, its lock, and the local charts and files that it names, as one content-addressed unit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{Cursor, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use gco_chart::Chart;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use crate::attached::{self, MAX_READ_MIB};
use crate::catalog::{Catalog, repeated_key};
use crate::entry::{Entry, is_local};
use crate::error::{Error, error_in};
use crate::layer::{Layer, RawEntries};
use crate::lock::Lock;
use crate::manifests::{Manifests, Replacements};
use crate::{patches, values};

const CATALOG: &str = "charts.yaml";
const LOCK: &str = "charts.lock";
const MANIFESTS: &str = "manifests/";
const MAX_FILES: usize = 20_000;
const MAX_CONTENT_BYTES: usize = 64 << 20;

/// The user's files, held in memory.
#[derive(Clone)]
pub struct Bundle {
    catalog: Catalog,
    files: Files,
    warnings: Vec<String>,
    /// The catalog's folder, if the files were read from one.
    folder: Option<PathBuf>,
    local_charts: BTreeSet<String>,
}

impl Bundle {
    /// The largest size that the zip of a valid bundle can have: 64 MiB of content, plus room for headers.
    pub const MAX_ZIP_BYTES: usize = MAX_CONTENT_BYTES + (16 << 20);

    /// Reads `charts.yaml`, the local charts and files that it names and, if there is one, `manifests/`.
    pub fn from_dir(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_paths(dir.as_ref(), None)
    }

    /// As [`Bundle::from_dir`], from a catalog file or its folder. `manifests` defaults to the folder beside it.
    pub fn from_paths(catalog: &Path, manifests: Option<&Path>) -> Result<Self, Error> {
        let catalog_file = &Self::catalog_file(catalog);
        let bytes = read_file(catalog_file)?;
        let catalog = Catalog::parse(&shown(catalog_file), &bytes)?;
        let root = catalog_file.parent().unwrap_or(Path::new(""));
        let mut bundle = Self::new(catalog, Files::default(), Some(root.to_owned()));
        bundle.files.add(CATALOG.to_owned(), bytes)?;

        // A broken link is an error, or the versions would silently float.
        let lock = catalog_file.with_extension("lock");
        if lock.symlink_metadata().is_ok() {
            bundle.files.add(LOCK.to_owned(), read_file(&lock)?)?;
        }

        let beside = root.join("manifests");
        // A broken link must be an error. If it were read as "no manifests", the run would delete every
        // object that they created.
        if let Some(dir) = manifests.or_else(|| beside.symlink_metadata().is_ok().then_some(&beside)) {
            bundle.add_manifests(dir)?;
        }
        for entries in bundle.catalog.layers().cloned().collect::<Vec<_>>() {
            bundle.add_named_by(&entries, root)?;
        }
        Ok(bundle)
    }

    /// Reads only the catalog of [`Bundle::from_paths`], so that a mistake in another file does not matter.
    pub fn catalog_at(catalog: &Path) -> Result<Catalog, Error> {
        let file = &Self::catalog_file(catalog);
        Catalog::parse(&shown(file), &read_file(file)?)
    }

    /// `catalog` itself, or for a folder the file that it has or lacks.
    pub fn catalog_file(catalog: &Path) -> PathBuf {
        let spellings = [CATALOG, "charts.yml", "charts.json"].map(|name| catalog.join(name));
        let in_folder = spellings.iter().find(|path| path.exists()).unwrap_or(&spellings[0]);
        if catalog.is_dir() { in_folder } else { catalog }.to_owned()
    }

    fn new(mut catalog: Catalog, files: Files, folder: Option<PathBuf>) -> Self {
        catalog.attached.folder = folder.clone().unwrap_or_default();
        Self { warnings: catalog.warnings().to_vec(), catalog, files, folder, local_charts: BTreeSet::new() }
    }

    /// Adds the local charts and files that `overrides` name, from the catalog's folder. A zip is left as it is.
    pub fn add_files_of(&mut self, overrides: &Layer) -> Result<(), Error> {
        self.folder.clone().map_or(Ok(()), |root| self.add_named_by(&overrides.0, &root))
    }

    fn add_named_by(&mut self, entries: &RawEntries, root: &Path) -> Result<(), Error> {
        for (name, raw) in entries {
            let path =
                raw.fields.get("chart").and_then(|chart| chart.as_str()).filter(|chart| is_local(chart));
            let Some(path) = path.filter(|path| self.local_charts.insert((*path).to_owned())) else {
                continue;
            };
            let refuse = |error: &dyn Display| raw.place.error(format_args!("{name}.chart: {error}"));
            let (location, key) = (root.join(path.replace('\\', "/")), storage_key(path));
            if location.is_dir() {
                for file in gco_chart::folder_files(&location).map_err(|error| refuse(&error))? {
                    self.files.add(within(&key, &file.name), file.data)?;
                }
            } else {
                self.files.add(key, read_file(&location).map_err(|error| refuse(&error))?)?;
            }
        }
        for mention in attached::mentions(entries) {
            let key = storage_key(mention.path);
            if key == CATALOG || key == LOCK || key.strip_prefix(MANIFESTS).is_some_and(is_manifest) {
                let problem =
                    "would be taken for the catalog, its lock or a manifest; move it to another folder";
                return Err(mention.error(format_args!("{} {problem}", mention.path)));
            }
            if mention.path.contains("((") {
                return Err(mention.error("a path cannot hold a variable; name the file in an environment"));
            }
            if !self.catalog.attached.files.contains_key(&key) {
                let bytes = read_file(&root.join(mention.path.replace('\\', "/")));
                let bytes = bytes.map_err(|error| mention.error(error))?;
                if bytes.trim_ascii().is_empty() {
                    self.warnings.push(mention.error(format_args!("{} is empty", mention.path)).to_string());
                }
                self.catalog.attached.files.insert(key.clone(), bytes.as_slice().into());
                self.files.add(key, bytes)?;
            }
        }
        self.check_files(entries)
    }

    /// Parses the files that `entries` name, so that a mistake is found whichever environment is chosen.
    fn check_files(&mut self, entries: &RawEntries) -> Result<(), Error> {
        let (attached, room) = (&self.catalog.attached, &mut (MAX_READ_MIB << 20));
        for (name, raw) in entries {
            for item in raw.values() {
                for document in values::documents(item, &format!("{name}.values"), attached, room)? {
                    let warning = repeated_key(&document.file, &document.node);
                    let warning = warning.filter(|warning| !self.warnings.contains(warning));
                    self.warnings.extend(warning);
                }
            }
            attached::Mention::of_key(name, raw).map(|mention| attached.key(&mention)).transpose()?;
            for item in raw.patches() {
                patches::documents(item, &format!("{name}.patches"), attached, room)?;
            }
        }
        Ok(())
    }

    fn add_manifests(&mut self, dir: &Path) -> Result<(), Error> {
        let paths = fs::read_dir(dir).and_then(|items| items.map(|item| Ok(item?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(|error| io_error(dir, &error))?;
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.is_dir() && !name.starts_with('.') {
                self.warnings.push(format!("{}: subfolders are not read; move its files up", shown(&path)));
            } else if is_manifest(&name) {
                let bytes = read_file(&path)?;
                if bytes.trim_ascii().is_empty() {
                    self.warnings
                        .push(format!("{}: it is empty, so any objects it had will be pruned", shown(&path)));
                }
                self.files.add(format!("{MANIFESTS}{name}"), bytes)?;
            }
        }
        Ok(())
    }

    /// Reads what [`Bundle::to_zip`] wrote, or any zip of such a folder.
    pub fn from_zip(zip: &[u8]) -> Result<Self, Error> {
        let broken = |error: &dyn Display| {
            error_in(
                "bundle",
                format_args!("cannot read the zip ({error}); make it with `gco addons bundle`"),
            )
        };
        let mut archive = ZipArchive::new(Cursor::new(zip)).map_err(|error| broken(&error))?;
        let catalogs = archive.file_names().filter_map(|name| name.strip_suffix(CATALOG));
        let root =
            catalogs.filter(|root| root.is_empty() || root.ends_with('/')).min_by_key(|root| root.len());
        let root = root.ok_or_else(|| broken(&"it has no charts.yaml"))?.to_owned();

        let mut files = Files::default();
        for index in 0..archive.len() {
            let item = archive.by_index(index).map_err(|error| broken(&error))?;
            let Some(name) = item.name().strip_prefix(&root).filter(|_| item.is_file()).map(str::to_owned)
            else {
                continue;
            };
            let mut bytes = Vec::new();
            // The sizes that a zip declares can be false.
            let room = (MAX_CONTENT_BYTES - files.bytes) as u64;
            item.take(room + 1).read_to_end(&mut bytes).map_err(|error| broken(&error))?;
            files.add(name, bytes)?;
        }
        let mut catalog =
            Catalog::parse_stored(CATALOG, files.by_path.get(CATALOG).map_or(&[], AsRef::as_ref))?;
        // A stack's overrides may name any file of the zip.
        catalog.attached.files.clone_from(&files.by_path);
        Ok(Self::new(catalog, files, None))
    }

    /// Writes the bundle as a zip. The same files always give the same bytes.
    pub fn to_zip(&self) -> Result<Vec<u8>, Error> {
        // Files are stored uncompressed, because another version of the compressor could write other bytes,
        // and so change the digest of an unchanged bundle.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default())
            .unix_permissions(0o644);
        let write = || {
            let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
            for (path, bytes) in &self.files.by_path {
                zip.start_file(path, options)?;
                zip.write_all(bytes)?;
            }
            zip.finish().map(Cursor::into_inner)
        };
        write().map_err(|error| error_in("bundle", format_args!("cannot write the zip: {error}")))
    }

    /// The SHA-256 of a zip, in hex, which names the bundle.
    pub fn digest(zip: &[u8]) -> String {
        hex::encode(digest(&SHA256, zip))
    }

    /// Where a zip is kept in a bucket: `bundles/<digest>.zip`.
    pub fn key(zip: &[u8]) -> String {
        format!("bundles/{}.zip", Self::digest(zip))
    }

    /// The parsed `charts.yaml`.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The lock, if there is one. It is parsed only now, so that a damaged one stops only what would install.
    pub fn lock(&self) -> Result<Option<Lock>, Error> {
        self.files.by_path.get(LOCK).map(|bytes| Lock::parse(&self.lock_name(), bytes)).transpose()
    }

    /// The lock's path, which is the catalog's with the extension `.lock`.
    pub fn lock_name(&self) -> String {
        Path::new(&self.catalog.file).with_extension("lock").display().to_string()
    }

    /// Messages about input that was accepted but may be a mistake, the catalog's included.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether any of its files has this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.files.by_path.values().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    }

    /// Parses the files in `manifests/`, with their placeholders replaced. See [`Manifests::parse`].
    pub fn manifests(&self, replacements: &Replacements) -> Result<Manifests, Error> {
        Manifests::parse(self.files.under(MANIFESTS).filter(|(name, _)| is_manifest(name)), replacements)
    }

    /// As [`Bundle::manifests`], of one file alone.
    pub fn manifest_file(&self, file: &str, replacements: &Replacements) -> Result<Manifests, Error> {
        Manifests::parse(self.files.under(MANIFESTS).filter(|(name, _)| *name == file), replacements)
    }

    /// The files, by path, of an entry that has a [`local_path`](Entry::local_path). A packaged chart is
    /// one file with an empty path.
    pub fn chart_files(&self, entry: &Entry) -> Result<Vec<(String, Vec<u8>)>, Error> {
        self.files_at(&entry.chart)
    }

    fn files_at(&self, path: &str) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let key = storage_key(path);
        let folder = within(&key, "");
        let packaged = self.files.by_path.get(&key).map(|archive| ("", &**archive));
        let files = packaged.into_iter().chain(self.files.under(&folder));
        let files: Vec<_> = files.map(|(path, bytes)| (path.to_owned(), bytes.to_vec())).collect();
        if files.is_empty() {
            let remedy = "name it in charts.yaml, and run `gco addons bundle`";
            return Err(error_in(path, format_args!("it is not in the bundle; {remedy}")));
        }
        Ok(files)
    }

    /// Loads the chart of an entry that has a [`local_path`](Entry::local_path), from the bundle's files.
    pub fn local_chart(&self, entry: &Entry) -> Result<Chart, Error> {
        self.chart_at(&entry.chart)
    }

    /// The catalog's folder, which local paths are relative to. `None` for a zip.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The paths, as written, of the local charts that were read from that folder, for any environment.
    pub fn local_charts(&self) -> Vec<String> {
        self.local_charts.iter().cloned().collect()
    }

    /// Puts a file into the local chart at `path`, or with `None` takes it out.
    pub fn set_chart_file(&mut self, path: &str, name: &str, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        let key = within(&storage_key(path), name);
        self.files.bytes -= self.files.by_path.remove(&key).map_or(0, |old| old.len());
        bytes.map_or(Ok(()), |bytes| self.files.add(key, bytes))
    }

    /// Loads the local chart at `path`, from the bundle's files.
    pub fn chart_at(&self, path: &str) -> Result<Chart, Error> {
        let files = self.files_at(path)?;
        let chart = match &files[..] {
            [(path, zip)] if path.is_empty() && zip.starts_with(b"PK") => Chart::from_zip(zip),
            [(path, archive)] if path.is_empty() => Chart::from_archive(archive),
            _ => Chart::from_files(files),
        };
        chart.map_err(|error| error_in(path, error))
    }
}

#[derive(Clone, Default)]
struct Files {
    by_path: BTreeMap<String, Arc<[u8]>>,
    bytes: usize,
}

impl Files {
    fn add(&mut self, path: String, bytes: Vec<u8>) -> Result<(), Error> {
        self.bytes += bytes.len();
        self.bytes -= self.by_path.get(&path).map_or(0, |old| old.len());
        if self.bytes > MAX_CONTENT_BYTES || self.by_path.len() >= MAX_FILES {
            return Err(error_in(
                path,
                format_args!(
                    "this file takes the bundle over {} MiB or {MAX_FILES} files; publish large charts to a \
                 repository, or list what they do not need in .helmignore",
                    MAX_CONTENT_BYTES >> 20
                ),
            ));
        }
        self.by_path.insert(path, bytes.into());
        Ok(())
    }

    fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let later = self.by_path.range(folder.to_owned()..);
        later.map_while(move |(path, bytes)| Some((path.strip_prefix(folder)?, &**bytes)))
    }
}

/// Hidden files are left out, because they are usually editors' swap files or macOS's `._` metadata.
fn is_manifest(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    !name.starts_with('.')
        && !name.contains('/')
        && matches!(extension.as_deref(), Some("yaml" | "yml" | "json"))
}

/// A local chart's or file's path within the zip. `..` and a leading `/` become ordinary folder names, so that no entry
/// points outside the zip.
pub(crate) fn storage_key(path: &str) -> String {
    let root = path.starts_with(['/', '\\']).then_some("_root");
    let parts = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    root.into_iter()
        .chain(parts.map(|part| if part == ".." { "_parent" } else { part }))
        .collect::<Vec<_>>()
        .join("/")
}

fn within(folder: &str, file: &str) -> String {
    if folder.is_empty() { file.to_owned() } else { format!("{folder}/{file}") }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_CONTENT_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| io_error(path, &error))?;
    Ok(bytes)
}

fn io_error(path: &Path, error: &std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => error_in(shown(path), "no such file or folder; check the path"),
        _ => error_in(shown(path), format_args!("cannot read it: {error}")),
    }
}

pub(crate) fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}
