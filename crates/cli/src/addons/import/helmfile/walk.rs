//! Finds the state files of one environment, in the order in which helmfile runs them, and reads their releases.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::fields::Fields;
use super::inputs::Input;
use super::release::Release;
use super::state::State;
use super::template::Environment;
use super::yaml::{self, Object};
use super::{Reader, files};

const MAX_DEPTH: usize = 16;
const MAX_RELEASES: usize = 2_000;
const SOURCE: &str = "Source: ";

/// What the helmfile means in one environment.
#[derive(Default)]
pub struct Evaluation {
    pub name: String,
    /// The releases of each state file.
    pub stages: Vec<Vec<Release>>,
    /// What is not carried over, and changes no release: a file, and a message.
    pub notes: Vec<(String, String)>,
}

impl Evaluation {
    pub fn releases(&self) -> impl Iterator<Item = &Release> {
        self.stages.iter().flatten()
    }
}

/// What a state file gets from the ones above it.
#[derive(Clone, Default)]
struct Call {
    parents: Vec<PathBuf>,
    values: Option<Object>,
    selectors: Vec<String>,
    gaps: Vec<String>,
}

impl Reader {
    /// Evaluates the helmfile at `path`. Without its `text`, that may be a folder.
    pub fn evaluate(&self, path: &Path, text: Option<&str>, name: &str) -> Result<Evaluation> {
        let mut evaluation = Evaluation { name: name.to_owned(), ..Evaluation::default() };
        match text {
            Some(text) => self.visit_file(path, text, &Call::default(), &mut evaluation)?,
            None => self.visit(path, &Call::default(), &mut evaluation)?,
        }
        Ok(evaluation)
    }

    fn visit(&self, path: &Path, call: &Call, evaluation: &mut Evaluation) -> Result<()> {
        let mut paths = vec![path.to_owned()];
        if path.is_dir() {
            paths = [self.files.glob(path, "*.y*ml")?, self.files.glob(path, "*.y*ml.gotmpl")?].concat();
            paths.sort();
        }
        paths.iter().try_for_each(|path| self.visit_file(path, &self.files.text(path)?, call, evaluation))
    }

    fn visit_file(&self, path: &Path, text: &str, call: &Call, evaluation: &mut Evaluation) -> Result<()> {
        if call.parents.iter().any(|parent| parent == path) || call.parents.len() == MAX_DEPTH {
            bail!("`helmfiles` lead back to {}, or nest more than {MAX_DEPTH} deep", self.files.name(path));
        }
        let Some(mut state) = self.load(path, text, &evaluation.name, call.values.as_ref())? else {
            return Ok(());
        };
        state.gaps.extend(call.gaps.iter().cloned());
        let mut fields = Fields(std::mem::take(&mut state.fields));
        let handler = fields.peek("missingFileHandler").map(str::to_owned);
        for item in fields.list("helmfiles").with_context(|| state.name.clone())? {
            let found = self.children(item, &state, call, handler.as_deref(), evaluation);
            let (paths, call) = found.with_context(|| format!("{}: `helmfiles`", state.name))?;
            paths.iter().try_for_each(|path| self.visit(path, &call, evaluation))?;
        }
        self.add_stage(state, fields, &call.selectors, evaluation)
    }

    /// The files that an item of `helmfiles` names, and what they get.
    fn children(
        &self,
        item: Value,
        state: &State,
        parent: &Call,
        handler: Option<&str>,
        evaluation: &mut Evaluation,
    ) -> Result<(Vec<PathBuf>, Call)> {
        let mut item = match item {
            Value::String(_) => Fields(Object::from_iter([("path".to_owned(), item)])),
            item => Fields::of(item, "each item")?,
        };
        let mut call = Call { values: None, gaps: state.gaps.clone(), ..parent.clone() };
        call.parents.push(state.path.clone());
        let path = item.text("path")?.context("an item has no `path`")?;
        if files::is_remote(&path) || !self.inputs.in_text(&path).is_empty() {
            let message = "an item of `helmfiles` is remote, or its path is not fixed: its releases are missing; \
                           import a local copy";
            evaluation.notes.push((state.name.clone(), message.to_owned()));
            return Ok((Vec::new(), call));
        }
        if item.0.get("selectors").is_some_and(|selectors| !selectors.is_null()) {
            let settle = |text: &String| self.inputs.settle_text(text, "`selectors`", &mut call.gaps);
            call.selectors = item.texts("selectors")?.iter().map(settle).collect();
        }
        let values = item.list("values")?;
        if !values.is_empty() {
            call.values = Some(self.given_values(values, state, &mut call.gaps)?);
        }
        item.0.remove("selectorsInherited");
        call.gaps.extend(
            item.rest().map(|(key, _)| format!("`{key}` in `helmfiles` is not a key that gco knows")),
        );
        Ok((self.files.find(state.dir(), &path, handler)?, call))
    }

    fn add_stage(
        &self,
        state: State,
        fields: Fields,
        selectors: &[String],
        evaluation: &mut Evaluation,
    ) -> Result<()> {
        let count = fields.0.get("releases").and_then(Value::as_array).map_or(0, Vec::len);
        if evaluation.releases().count() + count > MAX_RELEASES {
            bail!("{}: an environment has more than the limit of {MAX_RELEASES} releases", state.name);
        }
        let name = state.name.clone();
        let releases = self.releases(state, fields, selectors, &mut evaluation.notes).context(name)?;
        evaluation.stages.push(releases);
        Ok(())
    }

    /// Reads what `helmfile build` printed, or returns `None` if `text` is something else. Each document is a state
    /// file, and a comment above it says where that was.
    pub fn evaluate_built(&self, path: &Path, text: &str, name: Option<&str>) -> Result<Option<Evaluation>> {
        let is_built =
            |state: &Object| state.contains_key("filepath") && state.contains_key("renderedvalues");
        if !text.lines().any(|line| line.starts_with("renderedvalues:")) {
            return Ok(None);
        }
        let documents = yaml::states(text).with_context(|| self.files.name(path))?;
        if !documents.iter().all(is_built) {
            return Ok(None);
        }
        let sources =
            text.lines().filter_map(|line| line.strip_prefix('#')?.trim_start().strip_prefix(SOURCE));
        let sources: Vec<_> = sources.map(Path::new).collect();
        // A parent comes after its children.
        let top = sources.last().map(|source| files::folder(source));
        let unnamed =
            || self.inputs.mark(Input::Unknown("the environment's name, which --env gives".to_owned()));
        let mut evaluation = Evaluation::default();
        for (index, mut fields) in documents.into_iter().map(Fields).enumerate() {
            let file = fields.text("filepath")?.unwrap_or_default();
            let source = match (sources.get(index), top) {
                (Some(source), _) if source.is_absolute() && source.exists() => source.to_path_buf(),
                // It was built elsewhere, so look beside the output.
                (Some(source), Some(top)) => files::join(&self.files.root, files::relative(source, top)),
                _ => files::join(&self.files.root, file),
            };
            let context = name.and_then(|name| fields.0.get("environments")?[name]["kubeContext"].as_str());
            let environment = Environment {
                name: name.map_or_else(unnamed, str::to_owned),
                kube_context: context.map(str::to_owned),
                values: fields.map("renderedvalues")?.0,
                defaults: Object::new(),
            };
            fields.0.retain(|key, _| key != "bases" && key != "helmfiles");
            let name = source.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let state = State { name, path: source, environment, is_built: true, ..State::default() };
            self.add_stage(state, fields, &[], &mut evaluation)?;
        }
        Ok(Some(evaluation))
    }
}

/// Whether any of `selectors`, each a list of conditions, holds for `release`. No selectors select everything.
pub fn is_selected(selectors: &[String], release: &Fields) -> Result<bool> {
    let label = |key: &str| match key {
        "name" | "namespace" => release.peek(key),
        "chart" => release.peek(key)?.rsplit('/').next(),
        _ => release.0.get("labels")?.get(key)?.as_str(),
    };
    let mut selected = selectors.is_empty();
    for selector in selectors {
        let mut holds = true;
        for condition in selector.split(',') {
            let (key, value) =
                condition.split_once('=').context("a selector must be KEY=VALUE or KEY!=VALUE")?;
            holds &= (label(key.trim_end_matches('!')) == Some(value)) != key.ends_with('!');
        }
        selected |= holds;
    }
    Ok(selected)
}
