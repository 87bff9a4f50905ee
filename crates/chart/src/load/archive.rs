//! Tar and zip archives. They are unpacked into memory, never onto a disk.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::{Loader, contained_path};
use crate::{Error, File};

/// The most that the tar reader may read to reach the next entry. It holds long names in memory, so an
/// unbounded header could exhaust that.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// A reader that fails after `remaining` bytes. The caller resets that count for each entry.
struct LimitedReader<'a, R> {
    source: R,
    remaining: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.remaining.get().checked_sub(count as u64);
        self.remaining
            .set(left.ok_or_else(|| io::Error::other("an entry's header is past the limit of 64 KiB"))?);
        Ok(count)
    }
}

impl Loader {
    pub(super) fn read_archive(&mut self, bytes: &[u8]) -> Result<Vec<File>, Error> {
        if !bytes.starts_with(b"\x1F\x8B") {
            return Err(Error::Chart(
                "the file is not a gzipped chart archive; make one with `helm package`".into(),
            ));
        }
        let remaining = Cell::new(MAX_HEADER_BYTES);
        let source = BufReader::with_capacity(32 << 10, MultiGzDecoder::new(bytes));
        let mut archive = tar::Archive::new(LimitedReader { source, remaining: &remaining });
        let mut files = Vec::new();
        for entry in archive.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            self.entries.spend(1)?;
            // Header bytes count towards the unpacked size, except for the first 2 KiB, which ordinary
            // entries need.
            self.bytes.spend(
                (MAX_HEADER_BYTES - remaining.get().min(MAX_HEADER_BYTES)).saturating_sub(2048) as usize,
            )?;
            remaining.set(MAX_HEADER_BYTES);
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            let kind = entry.header().entry_type();
            if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) || path.ends_with('/') {
                continue;
            }
            let name = match path.split_once('/') {
                Some((_, name)) => contained_path(name)?,
                None => {
                    return Err(Error::Chart(format!(
                        "the archive holds {path:?} outside the chart's folder"
                    )));
                }
            };
            if let Some(target) = entry.link_name_bytes() {
                let target = String::from_utf8_lossy(&target);
                match (kind, target.split_once('/')) {
                    (EntryType::Link, Some((top, inner))) if path.starts_with(&format!("{top}/")) => {
                        check_link(&name, "", inner)?
                    }
                    (EntryType::Link, _) => check_link(&name, "..", &target)?,
                    _ => check_link(&name, folder_of(&name), &target)?,
                }
            }
            // As in Helm, a link that stays inside reads as an empty file.
            let size = entry.size();
            remaining.set(size.saturating_add(MAX_HEADER_BYTES));
            files.push(self.read_file(name, size, entry)?);
        }
        Ok(files)
    }

    pub(super) fn read_zip(&mut self, bytes: &[u8]) -> Result<Vec<File>, Error> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        self.entries.spend(archive.len())?;
        let names = archive.file_names().map(|name| name.trim_start_matches("./").replace('\\', "/"));
        let roots = names.filter_map(|name| name.strip_suffix("Chart.yaml").map(String::from));
        let is_root = |folder: &String| folder.is_empty() || folder.find('/') == Some(folder.len() - 1);
        let root = roots.filter(is_root).min_by_key(String::len).unwrap_or_default();

        let mut files = Vec::new();
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(damaged)?;
            if entry.is_dir() {
                continue;
            }
            let path = contained_path(&entry.name().replace('\\', "/"))?;
            let Some(name) = path.strip_prefix(&root) else { continue };
            let file = self.read_file(name.into(), entry.size(), &mut entry)?;
            // Reading to the end is what verifies the checksum.
            if entry.read(&mut [0]).map_err(damaged)? > 0 {
                return Err(damaged(format_args!("{name} is longer than its entry says")));
            }
            if entry.is_symlink() {
                check_link(name, folder_of(name), &String::from_utf8_lossy(&file.data))?;
                return Err(Error::Chart(format!("{name} is a link; zip the file that it names instead")));
            }
            files.push(file);
        }
        super::folder::without_ignored(files)
    }
}

fn folder_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn check_link(name: &str, folder: &str, target: &str) -> Result<(), Error> {
    let target = target.replace('\\', "/");
    if target.starts_with('/') || contained_path(&format!("./{folder}/{target}/x")).is_err() {
        return Err(Error::Chart(format!("{name} is a link that leads outside the chart")));
    }
    Ok(())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Chart(format!("cannot unpack the chart archive: {cause}"))
}
