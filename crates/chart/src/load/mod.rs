//! From files to a chart. One set of limits covers the chart and every archive nested in it.

mod archive;
mod folder;
mod ignore;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use gco_yaml::Node;

use crate::limits::{self, Budget, MAX_FILE_BYTES, MAX_PATH_BYTES, MAX_SUBCHART_DEPTH, MIB};
use crate::{Chart, Error, File, Lock, fields, values};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

impl Chart {
    /// Reads a gzipped tar archive, as `helm package` writes it.
    pub fn from_archive(bytes: &[u8]) -> Result<Self, Error> {
        Loader::load(|loader| loader.read_archive(bytes))
    }

    /// Reads a zipped chart folder. `Chart.yaml` is at the top, or inside one enclosing folder.
    pub fn from_zip(bytes: &[u8]) -> Result<Self, Error> {
        Loader::load(|loader| loader.read_zip(bytes))
    }

    /// Reads a chart folder, honouring `.helmignore` and following links.
    pub fn from_dir(path: impl AsRef<Path>) -> Result<Self, Error> {
        Loader::load(|loader| loader.read_folder(path.as_ref()))
    }

    /// Reads a chart folder that is held in memory, as paths within it and their contents.
    pub fn from_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Self, Error> {
        let files = files.into_iter().map(|(name, data)| File { name, data }).collect();
        Loader::load(|loader| loader.accept_folder(files))
    }
}

/// Loads files that [`folder_files`] or [`archive_files`] gave.
pub(crate) fn assemble(files: Vec<File>) -> Result<Chart, Error> {
    Loader::load(|_| Ok(files))
}

/// The files of a chart folder that `.helmignore` leaves in, for [`Chart::from_files`].
pub fn folder_files(path: &Path) -> Result<Vec<File>, Error> {
    Loader::new().read_folder(path)
}

/// The files of a packaged or zipped chart. Every path stays inside the chart, and none is a link.
pub fn archive_files(bytes: &[u8]) -> Result<Vec<File>, Error> {
    let mut loader = Loader::new();
    if bytes.starts_with(b"PK") { loader.read_zip(bytes) } else { loader.read_archive(bytes) }
}

/// What is left of each limit while one chart and its subcharts are loaded.
struct Loader {
    bytes: Budget,
    entries: Budget,
    subcharts: Budget,
    values: Budget,
}

impl Loader {
    fn new() -> Self {
        Self {
            bytes: Budget::UNPACKED_BYTES,
            entries: Budget::FILES,
            subcharts: Budget::SUBCHARTS,
            values: Budget::VALUES_BYTES,
        }
    }

    /// Loads a top-level chart from the files that `read` returns.
    fn load(read: impl FnOnce(&mut Self) -> Result<Vec<File>, Error>) -> Result<Chart, Error> {
        let mut loader = Self::new();
        let files = read(&mut loader)?;
        let chart = loader.chart(files, 0)?;
        match chart.metadata.api_version.as_str() {
            "v1" | "v2" => Ok(chart),
            other => {
                Err(Error::Chart(format!("Chart.yaml: apiVersion {other:?} is not supported; use v1 or v2")))
            }
        }
    }

    fn check_size(&mut self, name: &str, size: u64) -> Result<(), Error> {
        if size > MAX_FILE_BYTES as u64 {
            return Err(Error::Limit(format!(
                "{name} is larger than the file size limit of {} MiB",
                MAX_FILE_BYTES / MIB
            )));
        }
        self.bytes.spend(size as usize)
    }

    /// Reads `size` bytes and no more, whatever the source holds.
    fn read_file(&mut self, name: String, size: u64, source: impl Read) -> Result<File, Error> {
        self.check_size(&name, size)?;
        let mut data = Vec::with_capacity(size as usize);
        let unreadable = |cause: &dyn Display| Error::Chart(format!("cannot read {name}: {cause}"));
        let count = source.take(size).read_to_end(&mut data).map_err(|cause| unreadable(&cause))?;
        if count as u64 == size { Ok(File { name, data }) } else { Err(unreadable(&"it is cut short")) }
    }

    fn chart(&mut self, mut files: Vec<File>, depth: usize) -> Result<Chart, Error> {
        let mut chart = Chart::default();
        for file in &mut files {
            if file.data.starts_with(BYTE_ORDER_MARK) {
                file.data.drain(..BYTE_ORDER_MARK.len());
            }
            if file.name == "Chart.yaml" {
                self.read_yaml(file, |root| chart.metadata.update(root))?;
            }
        }
        if !files.iter().any(|file| file.name == "Chart.yaml") {
            return Err(Error::Chart("Chart.yaml is missing".into()));
        }

        let mut subcharts = BTreeMap::<String, Vec<File>>::new();
        for file in files {
            match file.name.as_str() {
                "Chart.yaml" => {}
                "values.yaml" => {
                    chart.values =
                        values::read(&file.data, &mut self.values).map_err(|error| match error {
                            Error::Input(problem) => Error::Chart(problem).within(&file.name),
                            other => other.within(&file.name),
                        })?;
                }
                "values.schema.json" => chart.schema = Some(file.data),
                name @ ("Chart.lock" | "requirements.lock" | "requirements.yaml") => {
                    match name {
                        "requirements.yaml" => self.read_yaml(&file, |root| chart.metadata.update(root))?,
                        _ => chart.lock = self.read_yaml(&file, Lock::read)?,
                    }
                    if name != "Chart.lock" && chart.metadata.api_version == "v1" {
                        chart.files.push(file);
                    }
                }
                name if name.starts_with("templates/") => chart.templates.push(file),
                name => match name.strip_prefix("charts/").filter(|_| !name.ends_with(".prov")) {
                    Some(path) => {
                        let (subchart, inner) = path.split_once('/').unwrap_or((path, ""));
                        subcharts
                            .entry(subchart.into())
                            .or_default()
                            .push(File { name: inner.into(), data: file.data });
                    }
                    None => chart.files.push(file),
                },
            }
        }
        chart.metadata.check().map_err(|problem| Error::Chart(problem).within("Chart.yaml"))?;
        chart.metadata_size = limits::memory_size(&serde_json::json!(chart.metadata));

        for (name, files) in subcharts.into_iter().filter(|(name, _)| !name.starts_with(['_', '.'])) {
            let subchart = self.subchart(&name, files, depth + 1);
            chart.subcharts.push(subchart.map_err(|error| error.within(&format!("charts/{name}")))?);
        }
        Ok(chart)
    }

    fn subchart(&mut self, name: &str, mut files: Vec<File>, depth: usize) -> Result<Chart, Error> {
        self.subcharts.spend(1)?;
        if depth > MAX_SUBCHART_DEPTH {
            return Err(Error::Limit(format!(
                "subcharts nest deeper than the limit of {MAX_SUBCHART_DEPTH} levels"
            )));
        }
        if name.ends_with(".tgz") {
            let archive = files.first().filter(|file| file.name.is_empty());
            files = self
                .read_archive(&archive.ok_or(Error::Chart("it is a folder, not an archive".into()))?.data)?;
        }
        self.chart(files, depth)
    }

    fn read_yaml<T>(
        &mut self,
        file: &File,
        read: impl FnOnce(Node<'_>) -> Result<T, String>,
    ) -> Result<T, Error> {
        let attempt = || {
            let from_yaml = |error| Error::from_yaml(error, Error::Chart);
            let document =
                fields::parse(&gco_yaml::decode_text(&file.data).map_err(from_yaml)?, Error::Chart)?;
            self.values.spend(limits::memory_size(&document.root().to_json().map_err(from_yaml)?))?;
            read(document.root()).map_err(Error::Chart)
        };
        attempt().map_err(|error| error.within(&file.name))
    }
}

/// Resolves `.` and `..`, and refuses a path that ends up outside the chart.
fn contained_path(path: &str) -> Result<String, Error> {
    if path.len() > MAX_PATH_BYTES {
        return Err(Error::Limit(format!(
            "a path in the chart is longer than the limit of {MAX_PATH_BYTES} bytes"
        )));
    }
    let outside = || Error::Chart(format!("the path {path:?} leads outside the chart"));
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    let clean = parts.join("/");
    let has_drive = matches!(clean.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    if path.starts_with('/') || clean.is_empty() || clean.starts_with("..") || has_drive {
        return Err(outside());
    }
    Ok(clean)
}
