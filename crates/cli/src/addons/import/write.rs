//! Writes an imported project into a folder, wholly or not at all, and reports on it.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::project::{Entry, File, Note, Project, escape};
use super::values::rewrite;
use super::{secrets, yaml};
use crate::addons::view::counted;
use crate::output::{self, BOLD, Format, RED, YELLOW};

const CATALOG: &str = "charts.yaml";

#[derive(Default, Serialize)]
struct Report {
    entries: Vec<String>,
    files: Vec<String>,
    not_carried_over: Vec<Note>,
    to_fill_in: Vec<Note>,
    warnings: Vec<Note>,
    secrets: Vec<Secret>,
}

#[derive(Serialize)]
struct Secret {
    file: String,
    /// Empty for a file that is not values.
    path: String,
    looks_like: &'static str,
}

/// Refuses a folder that has a project already, before any work is done.
pub fn check_folder(dir: &Path) -> Result<()> {
    check_free(dir, CATALOG)
}

/// Writes `project` into `dir`, and prints the report.
pub fn write(mut project: Project, dir: &Path, format: Format) -> Result<()> {
    let mut report = Report {
        entries: project.entries.iter().map(|entry| entry.key.clone()).collect(),
        not_carried_over: std::mem::take(&mut project.not_carried_over),
        to_fill_in: std::mem::take(&mut project.to_fill_in),
        warnings: std::mem::take(&mut project.warnings),
        ..Report::default()
    };
    let has_environments = !project.environments.is_empty();
    let files = contents(project, &mut report)?;
    files.keys().try_for_each(|path| check_free(dir, path))?;

    let mut made = Vec::new();
    for (path, bytes) in &files {
        let is_private = report.secrets.iter().any(|secret| secret.file == *path);
        let path = dir.join(path);
        if let Err(error) = create(&path, bytes, is_private, &mut made) {
            made.iter().rev().for_each(|path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir(path))));
            return Err(error).context(format!("cannot write {}, so nothing was written", path.display()));
        }
    }
    report.files = files.into_keys().collect();
    output::emit(format, &report, || report.text(dir, has_environments))
}

/// Every file's bytes, by path.
fn contents(mut project: Project, report: &mut Report) -> Result<BTreeMap<String, Vec<u8>>> {
    project.entries.iter_mut().for_each(|entry| prepare_entry(entry, "charts", report));
    for environment in &mut project.environments {
        let path = format!("environments.{}.charts", environment.name);
        environment.entries.iter_mut().for_each(|entry| prepare_entry(entry, &path, report));
    }
    let schema = serde_json::to_string_pretty(&gco_catalog::json_schema())? + "\n";
    project.add_file("charts.schema.json", File::Bytes(schema.into_bytes()))?;
    let catalog = yaml::catalog(&project).context(CATALOG)?;
    project.add_file(CATALOG, File::Bytes(catalog.into_bytes()))?;

    let mut files = BTreeMap::new();
    for (path, file) in project.files {
        let bytes = match file {
            File::Values(mut values) => {
                report.add_secrets(&path, secrets::known(&values, &project.known_secrets));
                prepare_values(&mut values, &path, "", report);
                yaml::document(&values).with_context(|| path.clone())?.into_bytes()
            }
            File::ValuesText(text) => {
                for mut values in gco_yaml::documents(&text).with_context(|| path.clone())? {
                    prepare_values(&mut values, &path, "", report);
                }
                escape(&text).into_bytes()
            }
            File::Bytes(bytes) => {
                // A chart's own files are full of examples, so only a key in a file of its own counts.
                let text = gco_yaml::decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
                // After `--reuse-values`, a stored chart's defaults include the user's earlier values.
                if path.starts_with("charts/") && path.ends_with("/values.yaml") {
                    report.add_secrets(
                        &path,
                        secrets::find(&gco_yaml::from_str(&text).unwrap_or_default(), ""),
                    );
                } else if path != CATALOG && (!path.starts_with("charts/") || text.starts_with("-----BEGIN"))
                {
                    report.add_secrets(&path, secrets::in_text(&text).map(|what| (String::new(), what)));
                }
                bytes
            }
            File::Secret(text) => {
                report.add_secrets(&path, [(String::new(), "secret data")]);
                text.into_bytes()
            }
        };
        files.insert(path, bytes);
    }
    Ok(files)
}

fn prepare_entry(entry: &mut Entry, parent: &str, report: &mut Report) {
    let path = format!("{parent}.{}", entry.key);
    for field in &mut entry.fields.0 {
        let at = format!("{path}.{}", field.name);
        match (field.name.as_str(), &mut field.value) {
            ("values", values) => prepare_values(values, CATALOG, &at, report),
            ("patches", Value::Array(patches)) => {
                for (index, patch) in patches.iter().map(|patch| &patch["patch"]).enumerate() {
                    let parsed = patch.as_str().and_then(|text| gco_yaml::from_str(text).ok());
                    let found =
                        secrets::find(parsed.as_ref().unwrap_or(patch), &format!("{at}[{index}].patch"));
                    report.add_secrets(CATALOG, found);
                }
                patches.iter_mut().for_each(escape_all);
            }
            (name, value) => {
                report.add_secrets(CATALOG, secrets::find(&serde_json::json!({name: value}), &path))
            }
        }
    }
}

fn prepare_values(values: &mut Value, file: &str, path: &str, report: &mut Report) {
    report.add_secrets(file, secrets::find(values, path));
    for path in secrets::references(values, path) {
        let message =
            format!("{path} has text that gco reads as a reference, and replaces with a value from AWS");
        report.warnings.push(Note::new(file, message));
    }
    escape_all(values);
}

fn escape_all(value: &mut Value) {
    rewrite(value, &mut |text, _| escape(text));
}

/// Fails if `path` exists, or if a link or a file stands where one of its folders should.
fn check_free(dir: &Path, path: &str) -> Result<()> {
    for part in Path::new(path).ancestors().filter(|part| !part.as_os_str().is_empty()) {
        let full = dir.join(part);
        if full.symlink_metadata().is_ok_and(|found| part == Path::new(path) || !found.is_dir()) {
            bail!(
                "{} exists, so nothing was written; name a new folder, as in `gco addons import imported`",
                full.display()
            );
        }
    }
    Ok(())
}

/// Makes a new file and its folders, and adds each to `made`.
fn create(path: &Path, bytes: &[u8], is_private: bool, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let folders = path.ancestors().skip(1);
    let missing: Vec<_> = folders.take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir_all(folder)?;
        made.push(folder.to_owned());
    }
    let mode = if is_private { 0o600 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    made.push(path.to_owned());
    file.write_all(bytes)
}

impl Report {
    fn add_secrets(&mut self, file: &str, found: impl IntoIterator<Item = (String, &'static str)>) {
        for (path, looks_like) in found {
            if !self.secrets.iter().any(|secret| secret.file == file && secret.path == path) {
                self.secrets.push(Secret { file: file.to_owned(), path, looks_like });
            }
        }
    }

    fn text(&self, dir: &Path, has_environments: bool) -> String {
        let (releases, files) = (counted(self.entries.len(), "release"), counted(self.files.len(), "file"));
        let mut text = format!("Imported {releases} into {} ({files}).\n", dir.join(CATALOG).display());
        let secret = |secret: &Secret| {
            let place = if secret.path.is_empty() { "has" } else { &format!("{} looks like", secret.path) };
            Note::new(&secret.file, format!("{place} {}", secret.looks_like))
        };
        let secrets: Vec<_> = self.secrets.iter().map(secret).collect();
        let sections = [
            (BOLD, "Not carried over:", &self.not_carried_over),
            (YELLOW.bold(), "Before the first run:", &self.warnings),
            (
                YELLOW.bold(),
                "Only you can read these files. Before you commit them, replace each secret with a reference,\n\
                 such as ((secretsmanager:gco/NAME#KEY)) or ((ssm:/gco/NAME)):",
                &secrets,
            ),
            (RED.bold(), "To fill in:", &self.to_fill_in),
        ];
        for (style, title, notes) in sections.into_iter().filter(|(.., notes)| !notes.is_empty()) {
            text += &format!("\n{}\n", output::paint(style, title));
            for Note { subject, message } in notes {
                text += &format!("  {subject}: {message}").replace('\n', " ");
                text.push('\n');
            }
        }
        let flag = if has_environments { ", each with --env NAME" } else { "" };
        text + &format!("\nNext, in that folder{flag}:")
            + "\n  \
            gco addons check          validate and render, without a cluster\n  \
            gco addons plan --local   see what a run would change in your kubeconfig's cluster\n"
    }
}
