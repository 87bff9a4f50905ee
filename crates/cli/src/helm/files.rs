//! Writes files so that a failure or an interruption leaves the old content, or nothing.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gco_chart::File;

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

/// Replaces or creates a file, and the folders above it. A link at `path` is replaced, not followed.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let attempt = || {
        let folder = make_parent(path)?;
        let mut draft = draft().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Makes a new folder that holds a chart's files. It is filled under another name, where no link can be in the way.
pub fn write_folder(path: &Path, files: &[File]) -> Result<()> {
    let shown = path.display();
    ensure!(
        path.symlink_metadata().is_err(),
        "{shown} already exists; remove it, or choose another --untardir"
    );
    let attempt = || {
        let draft = draft().tempdir_in(make_parent(path)?)?;
        // The temporary folder itself is private, so the chart gets an ordinary one inside it.
        let root = draft.path().join("chart");
        for file in files {
            let target = root.join(&file.name);
            make_parent(&target)?;
            fs::write(target, &file.data)?;
        }
        fs::rename(root, path)
    };
    attempt().with_context(|| format!("cannot write {shown}"))
}

/// Its name starts with a dot, so that one left behind in `charts/` is not read as a subchart.
fn draft() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gco-");
    builder
}

pub fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map(|()| parent)
}
