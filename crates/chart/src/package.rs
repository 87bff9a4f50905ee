//! Packs a chart folder into the archive that repositories serve.

use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::{Chart, Error, File, folder_files, load};

/// The time of every entry, so that the same files always make the same archive. `tar` warns about zero.
const MODIFIED: u64 = 946_684_800;

/// Packs the files that `.helmignore` leaves in, with `version` and `appVersion` replaced where given. Returns the
/// chart as it was packed, and the archive. The folder is not changed.
pub fn package(
    folder: &Path,
    version: Option<&str>,
    app_version: Option<&str>,
) -> Result<(Chart, Vec<u8>), Error> {
    let mut files = folder_files(folder)?;
    let mut chart = load::assemble(files.clone())?;
    let metadata = &mut chart.metadata;
    for (field, given) in [(&mut metadata.version, version), (&mut metadata.app_version, app_version)] {
        if let Some(given) = given {
            *field = given.into();
        }
    }
    metadata.check().map_err(Error::Input)?;
    let mut written = metadata.clone();
    if files.iter().any(|file| file.name == "requirements.yaml") {
        written.dependencies = None;
    }

    for File { name, data } in &mut files {
        let unusable = |error| Error::from_yaml(error, Error::Chart).within(name);
        match name.as_str() {
            "Chart.yaml" => *data = gco_yaml::to_string(&json!(written)).map_err(unusable)?.into(),
            // Helm does not read these reliably in UTF-16.
            "values.yaml" | "values.schema.json" => {
                *data = gco_yaml::decode_text(data).map_err(unusable)?.into_owned().into();
            }
            _ => {}
        }
        if name == "values.schema.json" && !data.is_empty() {
            serde_json::from_slice::<serde::de::IgnoredAny>(data)
                .map_err(|error| Error::Chart(format!("{name} is not valid JSON: {error}")))?;
        }
    }
    // Repository servers expect to meet Chart.yaml before any subchart's.
    files.sort_by_key(|file| file.name != "Chart.yaml");
    let archive = pack(&written.name, &files)
        .map_err(|cause| Error::Chart(format!("cannot pack {}: {cause}", folder.display())))?;
    Ok((chart, archive))
}

fn pack(top: &str, files: &[File]) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(file.data.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(MODIFIED);
        tar.append_data(&mut header, format!("{top}/{}", file.name), file.data.as_slice())?;
    }
    tar.into_inner()?.finish()
}
