//! A release's values and patches, each as a list in the order in which helmfile applies them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use gco_chart::values;
use regex::Regex;
use serde_json::{Value, json};

use super::fields::Fields;
use super::inputs::{self, Input};
use super::left_out::Losses;
use super::template::Scope;
use super::yaml::{self, Object};
use super::{Reader, files};
use crate::addons::import::values::{large_integers, rewrite};

static VALS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"ref\+[a-z0-9_]+://").expect("the pattern is valid"));

/// An item of an entry's `values` or `patches`.
#[derive(Clone, PartialEq)]
pub enum Layer {
    /// A file's text, once rendered.
    File {
        path: PathBuf,
        text: String,
    },
    Inline(Value),
}

/// Reads the layers of one release.
pub struct Layers<'a> {
    pub reader: &'a Reader,
    pub dir: &'a Path,
    pub scope: Scope<'a>,
    /// The `missingFileHandler` in force.
    pub handler: Option<String>,
    pub losses: &'a mut Losses,
}

impl Layers<'_> {
    /// The values and the patches.
    pub fn take(&mut self, release: &mut Fields) -> Result<(Vec<Layer>, Vec<Layer>)> {
        let prefix = release.text("valuesPathPrefix")?.unwrap_or_default();
        let patches = self.patches(release)?;
        let mut layers = self.list(release, "values", &prefix)?;
        let mut merged = Object::new();
        for layer in &layers {
            let (place, mut read) = match layer {
                Layer::Inline(inline) => ("`values`".to_owned(), inline.clone()),
                Layer::File { path, text } => {
                    let name = self.reader.files.name(path);
                    let read = values::from_yaml(text).with_context(|| name.clone());
                    // What could not be fetched may have been meant to make it YAML.
                    (name, read.inspect_err(|_| self.settle(text, "`values`"))?.into())
                }
            };
            self.check(&mut read, &place);
            values::merge(&mut merged, Fields::of(read, "")?.0);
        }
        if !patches.is_empty() && !(release.list("setString")?.is_empty() & release.list("env")?.is_empty()) {
            let message =
                "`setString` and `env` are dropped, since helmfile ignores them in a release with patches";
            self.losses.notes.push(message.to_owned());
        }
        layers.extend(self.assignments(release, values::as_go_writes(&merged))?.map(Layer::Inline));
        Ok((layers.into_iter().map(|layer| self.with_variables(layer)).collect(), patches))
    }

    fn settle(&mut self, text: &str, place: &str) {
        self.reader.inputs.settle_text(text, place, &mut self.losses.gaps);
    }

    /// Looks for what helmfile would still replace in `values`, and for marks in keys.
    fn check(&mut self, values: &mut Value, place: &str) {
        rewrite(values, &mut |text, is_key| {
            if is_key {
                self.settle(text, &format!("a key in {place}"));
            } else if VALS.is_match(text) {
                let remedy = "write it as ((secretsmanager:gco/NAME#KEY)) or ((ssm:/gco/NAME))";
                self.losses
                    .gaps
                    .push(format!("{place} has a `ref+` reference, which is not resolved; {remedy}"));
            }
            text.to_owned()
        });
    }

    fn with_variables(&mut self, mut layer: Layer) -> Layer {
        let (inputs, gaps) = (&self.reader.inputs, &mut self.losses.gaps);
        let variables = &mut self.reader.variables.borrow_mut();
        match &mut layer {
            Layer::File { path, text } => {
                *text = inputs.refer_text(text, &self.reader.files.name(path), variables, gaps)
            }
            Layer::Inline(values) => inputs.refer(values, "a value", variables, gaps),
        }
        layer
    }

    /// A list of files and maps.
    fn list(&mut self, release: &mut Fields, key: &str, prefix: &str) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for item in release.list(key)? {
            let pattern = match item {
                Value::String(path) => format!("{prefix}{path}"),
                Value::Object(_) => {
                    layers.extend((!yaml::is_unset(&item)).then_some(Layer::Inline(item)));
                    continue;
                }
                _ => bail!("each item of `{key}` must be a file or a map"),
            };
            if files::is_remote(&pattern) {
                self.losses.gaps.push(format!("`{key}` names a remote file, which gco does not download"));
                continue;
            }
            let gaps = &mut self.losses.gaps;
            let pattern = self.reader.inputs.settle_text(&pattern, &format!("a path in `{key}`"), gaps);
            for path in self.reader.files.find(self.dir, &pattern, self.handler.as_deref())? {
                layers.push(Layer::File { text: self.reader.render_file(&path, self.scope, gaps)?, path });
            }
        }
        Ok(layers)
    }

    /// What `set`, `setString` and `env` do to `merged`, as one more layer.
    fn assignments(&mut self, release: &mut Fields, mut merged: Object) -> Result<Option<Value>> {
        type Assign = fn(&mut Object, &str) -> Result<(), gco_chart::Error>;
        let escape = |text: &str| text.replace('{', "\\{").replace('}', "\\}").replace(',', "\\,");
        // Helm takes all of one flag before any of the next.
        let mut steps: Vec<(u8, Assign, String, String)> = Vec::new();
        for (key, rank, assign) in
            [("set", 0, values::set as Assign), ("env", 0, values::set), ("setString", 1, values::set_string)]
        {
            for mut item in release.maps(key)? {
                let name = item.text("name")?.ok_or_else(|| anyhow!("an item of `{key}` has no `name`"))?;
                let items: Vec<_> = item.texts("values")?.iter().map(|item| escape(item)).collect();
                let (rank, assign, text) = match (item.text("value")?, item.text("file")?) {
                    (Some(name), _) if key == "env" => {
                        (rank, assign, self.reader.inputs.mark(Input::Variable { name, unset: None }))
                    }
                    (Some(value), _) => (rank, assign, escape(&inputs::scalar(&value, key == "set"))),
                    (None, Some(file)) if key == "set" => {
                        let file =
                            self.reader.inputs.settle_text(&file, "a path in `set`", &mut self.losses.gaps);
                        let path = files::join(self.dir, file);
                        let text = String::from_utf8(self.reader.files.bytes(&path)?);
                        let text =
                            text.map_err(|_| anyhow!("{} is not UTF-8", self.reader.files.name(&path)))?;
                        (2, values::set_string as Assign, escape(&text.replace('\\', "\\\\")))
                    }
                    _ if !items.is_empty() => (rank, assign, format!("{{{}}}", items.join(","))),
                    // helmfile skips an empty value.
                    _ => continue,
                };
                self.losses.add_rest(item, &format!("{key}."));
                steps.push((rank, assign, escape(&name), text));
            }
        }
        steps.sort_by_key(|step| step.0);
        let mut assigned = Object::new();
        for (_, assign, name, text) in &steps {
            for values in [&mut merged, &mut assigned] {
                // Helm's message may quote the value.
                assign(values, &format!("{name}={text}"))
                    .map_err(|_| anyhow!("Helm cannot set `{name}` in these values"))?;
            }
        }
        let mut layer = Value::Object(assigned);
        self.check(&mut layer, "`set`");
        if !large_integers(&layer, "").is_empty() {
            let message = "`set` gives a number of a million or more, which a chart may print as 1e+06 when it comes \
                           from `values`; put it in quotes if the chart uses it as text";
            self.losses.gaps.push(message.to_owned());
        }
        complete_lists(&mut layer, &merged.into());
        Ok(Some(layer).filter(|_| !steps.is_empty()))
    }

    /// helmfile has kustomize apply the JSON patches first.
    fn patches(&mut self, release: &mut Fields) -> Result<Vec<Layer>> {
        let mut patches = Vec::new();
        for layer in self.list(release, "jsonPatches", "")? {
            let mut patch = match layer {
                Layer::Inline(patch) => Fields::of(patch, "")?,
                Layer::File { path, text } => {
                    Fields(yaml::object(&text).with_context(|| self.reader.files.name(&path))?)
                }
            };
            let (mut target, operations) = (patch.map("target")?.0, patch.list("patch")?);
            target.retain(|_, value| !value.is_null() && value != "");
            if patch.0.contains_key("path") {
                self.losses
                    .gaps
                    .push("`path` in `jsonPatches` is not read; add that file to `patches`".to_owned());
            } else if target.is_empty() || operations.is_empty() {
                bail!("each item of `jsonPatches` needs a `target` and a `patch`");
            } else {
                let message = "a JSON patch's target has a `namespace`: there an object that names none is in the \
                               release's, where helmfile takes it to be in `default`; look for a change in the plan";
                self.losses.warnings.extend(target.contains_key("namespace").then(|| message.to_owned()));
                // kustomize says nothing if a target matches nothing, but fails if a strategic merge patch does.
                patches.push(Layer::Inline(json!({"target": target, "patch": operations, "optional": true})));
            }
        }
        for layer in self.list(release, "strategicMergePatches", "")? {
            patches.push(match layer {
                Layer::Inline(patch) => Layer::Inline(json!({"patch": patch})),
                file => file,
            });
        }
        for patch in &patches {
            let has_reference = match patch {
                Layer::Inline(patch) => VALS.is_match(&patch.to_string()),
                Layer::File { text, .. } => VALS.is_match(text),
            };
            let message = "a patch has a `ref+` reference, which is not resolved";
            self.losses.gaps.extend(has_reference.then(|| message.to_owned()));
        }
        Ok(patches.into_iter().map(|patch| self.with_variables(patch)).collect())
    }
}

/// `--set` can change one item of a list, but a layer replaces the list, so it needs all of `result`'s.
fn complete_lists(layer: &mut Value, result: &Value) {
    match layer {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| complete_lists(item, &result[key])),
        _ => *layer = result.clone(),
    }
}
