//! Loads one state file for one environment: its parts in turn, its bases and its state values.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::fields::Fields;
use super::inputs::Input;
use super::template::{Environment, Scope};
use super::yaml::{self, Lists, Object};
use super::{DEFAULT, Reader, files};
use crate::addons::import::values::rewrite;

/// A state file, ready for its releases to be read.
#[derive(Default)]
pub struct State {
    /// As messages name it.
    pub name: String,
    pub path: PathBuf,
    pub fields: Object,
    pub environment: Environment,
    /// What may be wrong about every release in it.
    pub gaps: Vec<String>,
    /// `helmfile build` printed it, so its releases have been through their templates.
    pub is_built: bool,
}

impl State {
    pub fn dir(&self) -> &Path {
        files::folder(&self.path)
    }
}

/// What stays the same while a state file and its bases are loaded.
struct Load<'a> {
    reader: &'a Reader,
    /// Paths in a base are relative to the state file too.
    dir: &'a Path,
    gaps: Vec<String>,
}

impl Reader {
    /// `None` if the file does not have the environment, which helmfile takes as a reason to skip it. `given` are the
    /// state values from a parent's `helmfiles` item.
    pub fn load(&self, path: &Path, text: &str, name: &str, given: Option<&Object>) -> Result<Option<State>> {
        let mut load = Load { reader: self, dir: files::folder(path), gaps: Vec::new() };
        let start = Environment { name: name.to_owned(), ..Environment::default() };
        let loaded = load.parts(path, text, start, given, false).map_err(|error| match load.gaps.first() {
            Some(gap) => {
                error.context(format!("{gap}; import the output of `helmfile build --embed-values` instead"))
            }
            None => error,
        });
        let Some((fields, environment)) = loaded? else { return Ok(None) };
        let (name, path) = (self.files.name(path), path.to_owned());
        Ok(Some(State { name, path, fields, environment, gaps: load.gaps, is_built: false }))
    }

    /// The state values of a `helmfiles` item.
    pub fn given_values(&self, items: Vec<Value>, parent: &State, gaps: &mut Vec<String>) -> Result<Object> {
        let mut load = Load { reader: self, dir: parent.dir(), gaps: Vec::new() };
        let start = Environment { name: parent.environment.name.clone(), ..Environment::default() };
        let values = load.values(items, &start, None, false);
        gaps.append(&mut load.gaps);
        values
    }
}

impl Load<'_> {
    /// Each part is rendered with the values that the parts before it define.
    fn parts(
        &mut self,
        path: &Path,
        text: &str,
        mut environment: Environment,
        given: Option<&Object>,
        is_base: bool,
    ) -> Result<Option<(Object, Environment)>> {
        let name = self.reader.files.name(path);
        let mut state = Object::new();
        let mut lines_before = 0;
        for part in text.split("\n---\n") {
            yaml::merge_state(&mut environment.values, given.cloned().unwrap_or_default());
            // The blank lines keep an error's line number true.
            let padded = "\n".repeat(lines_before) + part;
            lines_before += part.matches('\n').count() + 2;
            self.reader.files.spend(padded.len())?;
            let mut fields = self.part(path, padded, &environment)?;
            if !is_base {
                fields = self.with_bases(fields, &environment).with_context(|| name.clone())?;
            } else if fields.get("bases").is_some_and(|bases| !yaml::is_unset(bases)) {
                bail!("{name}: a base cannot have `bases` of its own; list them in the helmfile");
            }
            environment = self.environment(&fields, environment).with_context(|| name.clone())?;
            yaml::merge_settings(&mut state, fields, Lists::Replace);
            if !is_base && has_environment(&state, &environment.name) == Some(false) {
                return Ok(None);
            }
        }
        let is_known = is_base || given.is_some() || has_environment(&state, &environment.name) == Some(true);
        Ok(is_known.then_some((state, environment)))
    }

    fn part(&mut self, path: &Path, mut text: String, environment: &Environment) -> Result<Object> {
        let mut name = self.reader.files.name(path);
        if files::is_template(path) {
            let scope = Scope { environment, namespace: "", release: None };
            text = self.reader.render(&name, &text, self.dir, scope, &mut self.gaps)?;
            name += ", once rendered";
        } else if text.contains("{{") {
            name += " (a template only if its name ends in .gotmpl)";
        }
        let mut part = Object::new();
        // What could not be fetched may have been meant to make it YAML.
        let explain = |_: &_| drop(self.reader.inputs.settle_text(&text, "the file", &mut self.gaps));
        for document in yaml::states(&text).inspect_err(explain).context(name)? {
            yaml::merge_settings(&mut part, document, Lists::Append);
        }
        if part.contains_key("environments") {
            self.reader.found_environments(&yaml::environment_names(&text));
        }
        Ok(part)
    }

    fn with_bases(&mut self, part: Object, environment: &Environment) -> Result<Object> {
        let mut part = Fields(part);
        let mut layers = Vec::new();
        for base in part.texts("bases")? {
            if let Some(base) = self.local(&base, "`bases`") {
                let path = files::join(self.dir, base);
                let text = self.reader.files.text(&path)?;
                layers
                    .extend(self.parts(&path, &text, environment.clone(), None, true)?.map(|(base, _)| base));
            }
        }
        let (mut merged, mut environments) = (Object::new(), Object::new());
        for mut layer in layers.into_iter().map(Fields).chain([part]) {
            for (name, new) in layer.map("environments")?.0 {
                let Fields(mut new) = Fields::of(new, &format!("`environments.{name}`"))?;
                let Fields(mut old) = Fields::of(environments.remove(&name).unwrap_or_default(), "")?;
                // There the first file wins, so the later layer's files go first.
                if new.get("mergeStrategy").or(old.get("mergeStrategy")).is_some_and(|how| how == "fallback")
                {
                    std::mem::swap(&mut old, &mut new);
                }
                yaml::merge_settings(&mut old, new, Lists::Append);
                environments.insert(name, old.into());
            }
            yaml::merge_settings(&mut merged, layer.0, Lists::Append);
        }
        merged.insert("environments".to_owned(), environments.into());
        Ok(merged)
    }

    /// `before`, with the values that `part` adds.
    fn environment(&mut self, part: &Object, before: Environment) -> Result<Environment> {
        let take = |key: &str| (key.to_owned(), part.get(key).cloned().unwrap_or_default());
        let mut part =
            Fields(["environments", "values", "missingFileHandler"].into_iter().map(take).collect());
        let mut environments = part.map("environments")?;
        let mut spec = environments.map(&before.name)?;
        let handler = spec.text("missingFileHandler")?;
        let first_wins = match spec.text("mergeStrategy")?.as_deref() {
            None | Some("override") => false,
            Some("fallback") => true,
            Some(_) => bail!("`mergeStrategy` must be override or fallback"),
        };
        let mut values = self.values(spec.list("values")?, &before, handler.as_deref(), first_wins)?;
        let handler = handler.or(part.text("missingFileHandler")?);
        for pattern in spec.texts("secrets")? {
            gco_chart::values::merge(&mut values, self.secrets(&pattern, handler.as_deref())?);
        }
        let defaults = self.values(part.list("values")?, &before, None, false)?;

        let mut after = before;
        yaml::merge_state(&mut after.values, values);
        gco_chart::values::merge(&mut after.defaults, defaults);
        after.kube_context = after.kube_context.or(spec.text("kubeContext")?);
        spec.0.remove("missingFileHandlerConfig");
        let unknown = |(key, _)| format!("`environments.{}.{key}` is not a key that gco knows", after.name);
        self.gaps.extend(spec.rest().map(unknown));
        Ok(after)
    }

    /// A list of files and maps of state values, merged.
    fn values(
        &mut self,
        items: Vec<Value>,
        before: &Environment,
        handler: Option<&str>,
        first_wins: bool,
    ) -> Result<Object> {
        let mut merged = Object::new();
        let add = |merged: &mut Object, mut values: Object| match first_wins {
            true => {
                std::mem::swap(merged, &mut values);
                yaml::merge_state(merged, values);
            }
            false => gco_chart::values::merge(merged, values),
        };
        for item in items {
            let pattern = match item {
                Value::String(pattern) => pattern,
                Value::Object(values) => {
                    add(&mut merged, values);
                    continue;
                }
                _ => bail!("each item of `values` must be a file or a map"),
            };
            for path in self.find(&pattern, "`values`", handler)? {
                let name = self.reader.files.name(&path);
                if path.extension().is_some_and(|extension| extension == "hcl") {
                    self.gaps.push(format!("{name} is HCL, which gco does not read"));
                    continue;
                }
                let mut environment = before.clone();
                if first_wins {
                    environment.defaults = merged.clone();
                    gco_chart::values::merge(&mut environment.defaults, before.defaults.clone());
                }
                let scope = Scope { environment: &environment, namespace: "", release: None };
                let text = self.reader.render_file(&path, scope, &mut self.gaps)?;
                add(&mut merged, yaml::object(&text).context(name)?);
            }
        }
        Ok(merged)
    }

    /// The keys of encrypted files, which sops leaves readable, with a mark for each value.
    fn secrets(&mut self, pattern: &str, handler: Option<&str>) -> Result<Object> {
        let mut merged = Object::new();
        let paths = self.find(pattern, "`secrets`", Some("Warn"))?;
        // Such a file is often made just before helmfile runs.
        if paths.is_empty() && handler.is_none_or(|handler| handler == "Error") {
            self.gaps.push("a file of the environment's `secrets` is missing".to_owned());
        }
        for path in paths {
            let name = self.reader.files.name(&path);
            let keys = yaml::object(&self.reader.files.text(&path)?).ok();
            let Some(mut keys) = keys.filter(|keys| !keys.is_empty()) else {
                self.gaps.push(format!("{name} holds secrets, which gco does not decrypt"));
                continue;
            };
            keys.remove("sops");
            let mark = self.reader.inputs.mark(Input::Unknown(format!("a secret in {name}")));
            let mut keys = Value::Object(keys);
            rewrite(&mut keys, &mut |text, is_key| if is_key { text } else { &mark }.to_owned());
            gco_chart::values::merge(&mut merged, Fields::of(keys, "")?.0);
        }
        Ok(merged)
    }

    fn find(&mut self, pattern: &str, place: &str, handler: Option<&str>) -> Result<Vec<PathBuf>> {
        let gaps = self.gaps.len();
        let Some(pattern) = self.local(pattern, place) else { return Ok(Vec::new()) };
        self.reader.files.find(
            self.dir,
            &pattern,
            if self.gaps.len() > gaps { Some("Warn") } else { handler },
        )
    }

    /// `path`, unless it is a download.
    fn local(&mut self, path: &str, place: &str) -> Option<String> {
        if files::is_remote(path) {
            self.gaps.push(format!("{place} names a remote file, which gco does not download"));
            return None;
        }
        Some(self.reader.inputs.settle_text(path, &format!("a path in {place}"), &mut self.gaps))
    }
}

/// `None` if the state defines no environment at all.
fn has_environment(state: &Object, name: &str) -> Option<bool> {
    let defined = state.get("environments").and_then(Value::as_object).filter(|all| !all.is_empty());
    (name == DEFAULT).then_some(true).or(defined.map(|all| all.contains_key(name)))
}
