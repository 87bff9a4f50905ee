//! Chart folders, on disk or in memory.

use std::fs;
use std::path::Path;

use super::ignore::Rules;
use super::{Loader, contained_path};
use crate::limits::MAX_FOLDER_DEPTH;
use crate::{Error, File};

const IGNORE_FILE: &str = ".helmignore";

impl Loader {
    pub(super) fn read_folder(&mut self, root: &Path) -> Result<Vec<File>, Error> {
        if !root.join("Chart.yaml").is_file() {
            return Err(Error::Chart(format!("{} is not a chart: it has no Chart.yaml", root.display())));
        }
        let rules = match root.join(IGNORE_FILE) {
            path if path.is_file() => Rules::parse(&self.read_from_disk(&path, IGNORE_FILE.into())?.data)?,
            _ => Rules::default(),
        };
        let mut files = Vec::new();
        self.walk(root, "", &rules, &mut files)?;
        Ok(files)
    }

    pub(super) fn accept_folder(&mut self, mut files: Vec<File>) -> Result<Vec<File>, Error> {
        self.entries.spend(files.len())?;
        for file in &mut files {
            file.name = contained_path(&file.name)?;
        }
        let files = without_ignored(files)?;
        files.iter().try_for_each(|file| self.check_size(&file.name, file.data.len() as u64))?;
        Ok(files)
    }

    fn walk(
        &mut self,
        folder: &Path,
        prefix: &str,
        rules: &Rules,
        files: &mut Vec<File>,
    ) -> Result<(), Error> {
        if prefix.matches('/').count() > MAX_FOLDER_DEPTH {
            let problem = format!(
                "folders nest deeper than the limit of {MAX_FOLDER_DEPTH}; look for a link to a parent"
            );
            return Err(Error::Limit(problem));
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
            self.entries.spend(1)?;
            paths.push(entry.map_err(|cause| unreadable(folder, cause))?.path());
        }
        paths.sort();
        for path in paths {
            let name = format!("{prefix}{}", path.file_name().unwrap_or_default().to_string_lossy());
            let kind = fs::metadata(&path).map_err(|cause| unreadable(&path, cause))?;
            if rules.ignores(&name, kind.is_dir()) {
                continue;
            } else if kind.is_dir() {
                self.walk(&path, &(name + "/"), rules, files)?;
            } else if kind.is_file() {
                files.push(self.read_from_disk(&path, name)?);
            } else {
                return Err(Error::Chart(format!(
                    "{} is not a regular file; list it in {IGNORE_FILE}",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    fn read_from_disk(&mut self, path: &Path, name: String) -> Result<File, Error> {
        let file = fs::File::open(path).map_err(|cause| unreadable(path, cause))?;
        let size = file.metadata().map_err(|cause| unreadable(path, cause))?.len();
        self.read_file(name, size, file)
    }
}

/// The files that a walk of the same folder on disk would find, in the same order.
pub(super) fn without_ignored(mut files: Vec<File>) -> Result<Vec<File>, Error> {
    let listed = files.iter().find(|file| file.name == IGNORE_FILE);
    let rules = listed.map_or(Ok(Rules::default()), |file| Rules::parse(&file.data))?;
    if files.iter().any(|file| file.name.matches('/').count() > MAX_FOLDER_DEPTH) {
        return Err(Error::Limit(format!("folders nest deeper than the limit of {MAX_FOLDER_DEPTH}")));
    }
    files.retain(|File { name, .. }| {
        !rules.ignores(name, false)
            && !name.match_indices('/').any(|(at, _)| rules.ignores(&name[..at], true))
    });
    files.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
    Ok(files)
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::Chart(format!("cannot read {}: {cause}", path.display()))
}
