//! From bytes or a path to a chart.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use gco_chart::Chart;

use crate::digest::Digest;
use crate::{Error, limits};

/// Tells a zip from a packaged chart by content, since asset keys and download links have any name.
pub(crate) fn unpack(content: &[u8], location: &str) -> Result<Chart, Error> {
    let chart =
        if content.starts_with(b"PK") { Chart::from_zip(content) } else { Chart::from_archive(content) };
    chart.map_err(|error| Error::Chart { location: location.to_owned(), problem: error.to_string() })
}

pub(crate) fn local(path: &Path, pin: Option<Digest>) -> Result<Chart, Error> {
    let location = path.display().to_string();
    let failed = |problem: String| Error::Chart { location: location.clone(), problem };
    if path.is_dir() {
        return match pin {
            Some(_) => {
                Err(Error::invalid("digest", format!("{location} is a folder, which has none; package it")))
            }
            None => Chart::from_dir(path).map_err(|error| failed(error.to_string())),
        };
    }
    unpack(&local_archive(path, pin)?, &location)
}

pub(crate) fn local_archive(path: &Path, pin: Option<Digest>) -> Result<Vec<u8>, Error> {
    let location = path.display().to_string();
    let failed = |problem: String| Error::Chart { location: location.clone(), problem };
    let limit = limits::ARCHIVE;
    let content = read(path, limit).map_err(|error| {
        failed(match error.kind() {
            ErrorKind::NotFound => {
                "there is no such path; for a chart in a repository, give the repository's URL too".into()
            }
            _ => error.to_string(),
        })
    })?;
    if content.len() as u64 > limit.bytes {
        return Err(Error::TooLarge { url: location, what: limit.what, limit: limit.bytes });
    }
    pin.map_or(Ok(()), |pin| pin.check(Digest::of(&content), &location))?;
    Ok(content)
}

/// Stops one byte past the limit, so that the excess shows.
pub(crate) fn read(path: &Path, limit: limits::Limit) -> std::io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(limit.bytes + 1).read_to_end(&mut content).map(|_| content)
}
