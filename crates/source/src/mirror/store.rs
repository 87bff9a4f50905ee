//! The folder or bucket that a mirror is written to. A reader never sees half a file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use gco_aws::{Bucket, Condition};

use crate::Error;

/// How often an edit is tried again because someone else wrote the file first.
const MAX_CONFLICTS: usize = 20;

pub(super) enum Store {
    Folder(PathBuf),
    /// With the keys' prefix, which is empty or ends in a slash.
    Bucket(Bucket, String),
}

impl Store {
    pub(super) async fn get(&self, name: &str) -> Result<Option<Bytes>, Error> {
        match self {
            Self::Folder(folder) => read(&folder.join(name)).map_err(|error| self.failed(name, error)),
            Self::Bucket(bucket, prefix) => {
                let stored = bucket.get(&format!("{prefix}{name}")).await;
                Ok(stored.map_err(|error| self.failed(name, error))?.map(|stored| stored.body))
            }
        }
    }

    /// Returns whether it had to write.
    pub(super) async fn put(&self, name: &str, content: &Bytes) -> Result<bool, Error> {
        self.edit(name, |_| Ok(content.clone())).await
    }

    /// Replaces a file with what `change` makes of it, without losing another process's edit. Returns whether it had to.
    pub(super) async fn edit(
        &self,
        name: &str,
        change: impl Fn(Option<&[u8]>) -> Result<Bytes, Error>,
    ) -> Result<bool, Error> {
        let (bucket, key) = match self {
            Self::Bucket(bucket, prefix) => (bucket, format!("{prefix}{name}")),
            Self::Folder(folder) => {
                let (path, failed) = (folder.join(name), |error| self.failed(name, error));
                let guard = File::open(folder).map_err(failed)?;
                // Some network file systems have no locks. One process alone needs none.
                let _ = guard.lock();
                let old = read(&path).map_err(failed)?;
                let new = change(old.as_deref())?;
                return if old.as_ref() == Some(&new) {
                    Ok(false)
                } else {
                    write(&path, &new).map(|()| true).map_err(failed)
                };
            }
        };
        for _ in 0..MAX_CONFLICTS {
            let old = bucket.get(&key).await.map_err(|error| self.failed(name, error))?;
            let new = change(old.as_ref().map(|old| &*old.body))?;
            if old.as_ref().is_some_and(|old| old.body == new) {
                return Ok(false);
            }
            let condition = old.as_ref().map_or(Condition::Absent, |old| Condition::ETag(&old.etag));
            if bucket.put_if(&key, new, condition).await.map_err(|error| self.failed(name, error))?.is_some()
            {
                return Ok(true);
            }
        }
        Err(self.failed(name, "others keep changing it; try again when they have finished"))
    }

    pub(super) fn failed(&self, name: &str, cause: impl ToString) -> Error {
        let location = match self {
            Self::Folder(folder) => folder.join(name).display().to_string(),
            Self::Bucket(bucket, prefix) => bucket.url(&format!("{prefix}{name}")).to_string(),
        };
        Error::Write { location, cause: cause.to_string() }
    }
}

fn read(path: &Path) -> io::Result<Option<Bytes>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        content => Ok(Some(content?.into())),
    }
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // As any new file, less the umask. A temporary file's own mode would keep a web server out.
    let mut draft =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}
