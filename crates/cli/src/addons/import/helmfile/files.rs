//! Reading the files that a helmfile names, within limits.

use std::cell::Cell;
use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};

const MAX_FILE_MIB: usize = 16;
/// Every environment reads its files again, and a file may be named any number of times.
const MAX_TOTAL_MIB: usize = 256;
const MAX_READS: usize = 200_000;

/// The files of one import.
pub struct Files {
    /// The folder of the helmfile that the user named.
    pub root: PathBuf,
    bytes: Cell<usize>,
    reads: Cell<usize>,
}

impl Files {
    pub fn new(root: PathBuf) -> Self {
        Self { root, bytes: Cell::new(0), reads: Cell::new(0) }
    }

    /// `path` as messages name it.
    pub fn name(&self, path: &Path) -> String {
        relative(path, &self.root).display().to_string()
    }

    /// Counts a piece of work, and the text that it read or made.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.bytes.set(self.bytes.get() + bytes);
        self.reads.set(self.reads.get() + 1);
        if self.exhausted() {
            bail!(
                "the helmfile's files and templates are past the limit of {MAX_TOTAL_MIB} MiB or {MAX_READS} reads; \
                 import fewer environments with --env"
            );
        }
        Ok(())
    }

    pub fn exhausted(&self) -> bool {
        self.bytes.get() > MAX_TOTAL_MIB << 20 || self.reads.get() > MAX_READS
    }

    /// A regular file's bytes.
    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>> {
        let failure = || format!("cannot read {}", self.name(path));
        if !fs::metadata(path).with_context(failure)?.is_file() {
            bail!("{} is not a file", self.name(path));
        }
        self.drain(fs::File::open(path).with_context(failure)?, &self.name(path))
    }

    /// All that `source` holds.
    pub fn drain(&self, source: impl Read, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let most = (MAX_FILE_MIB << 20) as u64;
        source.take(most + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        if bytes.len() as u64 > most {
            bail!("{name} is larger than the limit of {MAX_FILE_MIB} MiB");
        }
        self.spend(bytes.len())?;
        Ok(bytes)
    }

    pub fn text(&self, path: &Path) -> Result<String> {
        decode(&self.bytes(path)?).with_context(|| self.name(path))
    }

    /// The paths that match `pattern`, which is relative to `dir`, in name order.
    pub fn glob(&self, dir: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
        let mut found = vec![dir.to_owned()];
        for part in Path::new(pattern).components() {
            let text = part.as_os_str().to_string_lossy();
            if !text.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|path| *path = join(path, part));
                continue;
            }
            let matches = gco_chart::path_matches(&text);
            for folder in std::mem::take(&mut found) {
                for item in fs::read_dir(&folder).into_iter().flatten().flatten() {
                    self.spend(0)?;
                    found.extend(matches(&item.file_name().to_string_lossy()).then(|| item.path()));
                }
            }
        }
        found.retain(|path| path.exists());
        found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        Ok(found)
    }

    /// Like [`glob`](Self::glob), but no match is an error unless `handler`, a `missingFileHandler`, allows it.
    pub fn find(&self, dir: &Path, pattern: &str, handler: Option<&str>) -> Result<Vec<PathBuf>> {
        let found = self.glob(dir, pattern)?;
        match handler.unwrap_or("Error") {
            _ if !found.is_empty() => Ok(found),
            "Warn" | "Info" | "Debug" => Ok(found),
            "Error" => {
                bail!(
                    "{} does not exist; add it, or set `missingFileHandler: Warn`",
                    self.name(&join(dir, pattern))
                )
            }
            _ => bail!("`missingFileHandler` must be Error, Warn, Info or Debug"),
        }
    }
}

/// A file's text, with Unix line ends.
pub fn decode(bytes: &[u8]) -> Result<String> {
    Ok(gco_yaml::decode_text(bytes)?.replace("\r\n", "\n"))
}

/// Whether helmfile would download `path`.
pub fn is_remote(path: &str) -> bool {
    path.contains("://") || path.contains("::")
}

pub fn is_template(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gotmpl")
}

pub fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// Joins without `.` and `..`, and as in Go without asking the file system.
pub fn join(dir: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut joined = PathBuf::new();
    for part in dir.join(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(joined.pop()),
            part => joined.push(part),
        }
    }
    joined
}

/// The way from `dir` to `path`, both absolute.
pub fn relative(path: &Path, dir: &Path) -> PathBuf {
    let shared = path.components().zip(dir.components()).take_while(|(a, b)| a == b).count();
    let up = dir.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}
