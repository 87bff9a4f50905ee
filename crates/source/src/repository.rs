//! Getting a chart that a repository's `index.yaml` lists.

use crate::digest::Digest;
use crate::error::shown;
use crate::found::Found;
use crate::index::{self, Entry};
use crate::location::{is_oci, join};
use crate::reference::Reference;
use crate::session::Session;
use crate::{Error, limits, version};

/// A chart's entries in the index of the session's repository, or in a `saved` copy of it.
pub(crate) async fn entries(
    session: &Session<'_>,
    saved: Option<&[u8]>,
    name: &str,
) -> Result<Vec<Entry>, Error> {
    let url = join(&session.site, index::FILE)?;
    let entries = match saved {
        Some(saved) => index::entries(saved, name),
        None => index::entries(&session.download(&url, limits::INDEX).await?, name),
    };
    entries.map_err(|problem| Error::malformed(&url, problem))
}

/// The entry that `wanted` selects. If its version is listed twice, `pin` decides.
pub(crate) fn choose<'a>(
    entries: &'a [Entry],
    wanted: Option<&str>,
    pin: Option<Digest>,
    label: &str,
) -> Result<&'a Entry, Error> {
    let versions: Vec<&str> = entries.iter().map(|entry| entry.version.as_str()).collect();
    let picked = &entries[version::pick(&versions, wanted, label)?];
    let is_pinned = |entry: &&Entry| {
        let digests = [&entry.digest, &entry.annotations.manifest].map(|text| Digest::parse(text).ok());
        entry.version == picked.version && pin.is_some() && digests.contains(&pin)
    };
    Ok(entries.iter().find(is_pinned).unwrap_or(picked))
}

pub(crate) async fn download(session: &Session<'_>, entry: &Entry, name: &str) -> Result<Found, Error> {
    let Some(link) = &entry.url else {
        let problem = format!("it lists no URL for {name} {}", entry.version);
        return Err(Error::malformed(&join(&session.site, index::FILE)?, problem));
    };
    let advertised = Digest::parse(&entry.digest).ok();
    let archive = if is_oci(link) {
        let mut reference = Reference::parse(link, None)?;
        reference.version.get_or_insert_with(|| entry.version.clone());
        session.pull(&reference, advertised, false).await?.archive
    } else {
        session.archive(&join(&session.site, link)?, advertised).await?
    };
    Ok(Found { version: Some(entry.version.clone()), ..Found::new(archive) })
}

/// How messages name a chart in the session's repository.
pub(crate) fn label(session: &Session<'_>, name: &str) -> String {
    format!("chart {name} in {}", shown(&session.site))
}
