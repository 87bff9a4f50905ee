//! Decides where the project finds the helmfile's values files, patch files and local charts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gco_chart::Chart;

use super::files::{self, Files};
use crate::addons::import::project::{self, File, Project};

/// What a file is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    Values,
    Patch,
}

pub struct Placement<'a> {
    files: &'a Files,
    /// The project's folder.
    dir: &'a Path,
    placed: HashMap<(&'a Path, &'a str, Use, String), String>,
    charts: HashMap<PathBuf, String>,
    /// Each file's first text, and whether it has another elsewhere.
    texts: HashMap<&'a Path, (&'a str, bool)>,
}

impl<'a> Placement<'a> {
    /// `texts` are all the files that will be placed.
    pub fn new(files: &'a Files, dir: &'a Path, texts: impl Iterator<Item = (&'a Path, &'a str)>) -> Self {
        let mut placement =
            Self { files, dir, placed: HashMap::new(), charts: HashMap::new(), texts: HashMap::new() };
        for (path, text) in texts {
            let (first, varies) = placement.texts.entry(path).or_insert((text, false));
            *varies |= *first != text;
        }
        placement
    }

    /// The path that an entry names for `text`, which came from `path`. `label` tells apart the renderings of one
    /// template.
    pub fn file(
        &mut self,
        project: &mut Project,
        (path, text): (&'a Path, &'a str),
        usage: Use,
        label: &str,
    ) -> Result<String> {
        // Two environments share no rendering, even an equal one: a change to it is meant for one of them.
        let label = if self.texts.get(path).is_some_and(|(_, varies)| *varies) { label } else { "" };
        let key = (path, text, usage, label.to_owned());
        if let Some(placed) = self.placed.get(&key) {
            return Ok(placed.clone());
        }
        let needs_no_change = !files::is_template(path) && project::escape(text) == text;
        let placed = if needs_no_change && path.starts_with(self.dir) {
            slashed(&files::relative(path, self.dir))
        } else {
            let name = self.inside(path, if usage == Use::Values { "values" } else { "patches" });
            let name = name.trim_end_matches(".gotmpl");
            let (stem, extension) = [".yaml", ".yml", ".json"]
                .iter()
                .find_map(|end| Some((name.strip_suffix(end)?, *end)))
                .unwrap_or((name, ".yaml"));
            let stem = [stem, &plain(label)].join(if label.is_empty() { "" } else { "." });
            let placed = self.free(&stem, extension, |path| project.file(path).is_some());
            let file = match usage {
                Use::Values => File::ValuesText(text.to_owned()),
                Use::Patch => File::Bytes(project::escape(text).into_bytes()),
            };
            project.add_file(&placed, file)?;
            placed
        };
        self.placed.insert(key, placed.clone());
        Ok(placed)
    }

    /// The path that an entry names for a local chart. One that lives with the project stays where it is.
    pub fn chart(&mut self, project: &mut Project, path: &Path) -> Result<String> {
        if let Some(placed) = self.charts.get(path) {
            return Ok(placed.clone());
        }
        let checkout = self.dir.ancestors().find(|folder| folder.join(".git").exists());
        let homes = [
            Some(self.dir),
            checkout,
            Some(self.files.root.as_path()).filter(|root| self.dir.starts_with(root)),
        ];
        let is_near = homes.into_iter().flatten().any(|home| path.starts_with(home));
        let placed = match is_near || uses_other_folders(path) {
            true => slashed(&files::relative(path, self.dir)),
            false => self.copy_chart(project, path).with_context(|| self.files.name(path))?,
        };
        let placed = if placed.starts_with("..") { placed } else { format!("./{placed}") };
        self.charts.insert(path.to_owned(), placed.clone());
        Ok(placed)
    }

    fn copy_chart(&self, project: &mut Project, path: &Path) -> Result<String> {
        let name = plain(&path.file_name().unwrap_or_default().to_string_lossy());
        let (stem, extension) = name.strip_suffix(".tgz").map_or((name.as_str(), ""), |stem| (stem, ".tgz"));
        let is_taken = |path: &str| self.charts.values().any(|other| other.strip_prefix("./") == Some(path));
        let placed = self.free(&format!("charts/{stem}"), extension, is_taken);
        if path.is_file() {
            project.add_file(&placed, File::Bytes(self.files.bytes(path)?))?;
            return Ok(placed);
        }
        for file in gco_chart::folder_files(path)? {
            self.files.spend(file.data.len())?;
            project.add_file(&format!("{placed}/{}", file.name), File::Bytes(file.data.to_vec()))?;
        }
        Ok(placed)
    }

    /// The file's path in the helmfile's tree, so that the layout survives. It goes under `folder` if it would land
    /// among the project's own files, or outside them.
    fn inside(&self, path: &Path, folder: &str) -> String {
        let top = if path.starts_with(self.dir) { self.dir } else { &self.files.root };
        let relative = files::relative(path, top);
        let parts = relative.iter().filter(|part| *part != "..").map(|part| plain(&part.to_string_lossy()));
        let mut parts: Vec<_> = parts.collect();
        if !path.starts_with(top) {
            parts.drain(..parts.len().saturating_sub(2));
        }
        if parts.len() == 1 || matches!(parts[0].as_str(), "manifests" | "charts") {
            parts.insert(0, folder.to_owned());
        }
        parts.join("/")
    }

    fn free(&self, stem: &str, extension: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let numbered = |number| {
            if number == 1 { format!("{stem}{extension}") } else { format!("{stem}-{number}{extension}") }
        };
        (1..)
            .map(numbered)
            .find(|path| !is_taken(path) && self.dir.join(path).symlink_metadata().is_err())
            .unwrap_or_default()
    }
}

/// Whether a copy would lose a `file://` dependency.
fn uses_other_folders(path: &Path) -> bool {
    let is_local = |dependency: &gco_chart::Dependency| dependency.repository.starts_with("file://");
    path.is_dir()
        && Chart::from_dir(path)
            .is_ok_and(|chart| chart.metadata().dependencies.iter().flatten().any(is_local))
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-")
}
