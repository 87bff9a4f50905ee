//! Renders helmfile's templates, and watches what they do with the marks of [`inputs`](super::inputs).

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, anyhow};
use gco_gotemplate::{Field, Map, STRING_MAP, Struct, Templates, Value};
use serde_json::Value as Json;

use super::files::{self, Files};
use super::inputs::{Input, Inputs};
use super::yaml::{self, Object};
use super::{Reader, functions};

/// Functions that pass a text on as it is, or only put it in or take it out of something.
const PASSING: [&str; 21] = [
    "append",
    "cat",
    "concat",
    "deepCopy",
    "default",
    "dict",
    "indent",
    "join",
    "list",
    "merge",
    "mergeOverwrite",
    "nindent",
    "prepend",
    "print",
    "quote",
    "required",
    "set",
    "squote",
    "toJson",
    "toString",
    "toYaml",
];
/// Functions whose result would be frozen as it is on this machine, at this moment.
const UNREPEATABLE: [&str; 9] =
    ["rand", "gen", "now", "uuidv4", "shuffle", "htpasswd", "bcrypt", "encryptAES", "getHostByName"];

/// The selected environment, as far as it has been loaded.
#[derive(Clone, Default)]
pub struct Environment {
    pub name: String,
    pub kube_context: Option<String>,
    /// From `environments`.
    pub values: Object,
    /// From the top-level `values`.
    pub defaults: Object,
}

impl Environment {
    /// What templates see as `.Values`.
    pub fn merged(&self) -> Object {
        let mut merged = self.defaults.clone();
        yaml::merge_state(&mut merged, self.values.clone());
        merged
    }
}

/// What a template can read.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub environment: &'a Environment,
    /// The helmfile's top-level `namespace`.
    pub namespace: &'a str,
    pub release: Option<&'a Object>,
}

impl Scope<'_> {
    fn dot(self) -> Value {
        let Environment { name, kube_context, values, .. } = self.environment;
        let object = |type_name, fields| Value::object(Struct { type_name, fields });
        let environment = vec![
            Field::new("Name", name.as_str()),
            Field::new("KubeContext", kube_context.as_deref().unwrap_or_default()),
            Field::new("Values", map(values)),
        ];
        let values = map(&self.environment.merged());
        let mut fields = vec![
            Field::new("Environment", object("environment.Environment", environment)),
            Field::new("Namespace", self.namespace),
            Field::new("Values", values.clone()),
            Field::new("StateValues", values),
        ];
        if let Some(release) = self.release {
            let text =
                |name, key| Field::new(name, release.get(key).and_then(Json::as_str).unwrap_or_default());
            let labels = release.get("labels").and_then(Json::as_object).map(map).unwrap_or_default();
            let release = vec![
                text("Name", "name"),
                text("Namespace", "namespace"),
                text("Chart", "chart"),
                text("ChartVersion", "version"),
                text("KubeContext", "kubeContext"),
                Field::new("Labels", labels.with_type(&STRING_MAP)),
            ];
            fields.push(Field::new("Release", object("state.Release", release)));
        }
        object("state.TemplateData", fields)
    }
}

fn map(object: &Object) -> Map {
    object.iter().map(|(key, item)| (key.as_str(), from_json(item))).collect()
}

/// Unlike a chart, a helmfile sees whole numbers as `int`.
pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Object(object) => map(object).into(),
        Json::Array(items) => items.iter().map(from_json).collect::<Vec<_>>().into(),
        _ => json.as_i64().map_or_else(|| Value::from_json(json), Value::int),
    }
}

impl Reader {
    /// A file's text, rendered if it is a `.gotmpl`.
    pub fn render_file(&self, path: &Path, scope: Scope<'_>, gaps: &mut Vec<String>) -> Result<String> {
        let text = self.files.text(path)?;
        if !files::is_template(path) {
            return Ok(text);
        }
        self.render(&self.files.name(path), &text, files::folder(path), scope, gaps)
    }

    /// Renders `text`, whose paths are relative to `dir`. Adds to `gaps` whatever makes the result doubtful.
    pub fn render(
        &self,
        name: &str,
        text: &str,
        dir: &Path,
        scope: Scope<'_>,
        gaps: &mut Vec<String>,
    ) -> Result<String> {
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        let doubts = RefCell::new(Vec::new());
        let output = execute(&self.files, &self.inputs, (name, text), dir, scope, &doubts);
        gaps.extend(doubts.take().into_iter().map(|doubt| format!("{name} {doubt}")));
        let output = output?;
        self.files.spend(output.len())?;
        String::from_utf8(output).map_err(|_| anyhow!("{name} renders text that is not UTF-8"))
    }
}

fn execute(
    files: &Files,
    inputs: &Inputs,
    (name, text): (&str, &str),
    dir: &Path,
    scope: Scope<'_>,
    doubts: &RefCell<Vec<String>>,
) -> Result<Vec<u8>> {
    let mut templates = Templates::strict();
    functions::add(&mut templates, files, inputs, dir);
    templates.watch(|function, arguments| {
        if let Some(doubt) =
            doubt(inputs, function, arguments).filter(|doubt| !doubts.borrow().contains(doubt))
        {
            doubts.borrow_mut().push(doubt);
        }
    });
    for helper in files.glob(dir, "_*.tpl")? {
        templates.parse(&files.name(&helper), files.text(&helper)?)?;
    }
    let on_one_line = |error: gco_gotemplate::Error| {
        anyhow!(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
    };
    templates.parse(name, text).map_err(on_one_line)?;
    templates.execute(name, &scope.dot()).map_err(on_one_line)
}

/// Why a call's result may not be what helmfile would get.
fn doubt(inputs: &Inputs, function: &str, arguments: &[Value]) -> Option<String> {
    if UNREPEATABLE.iter().any(|start| function.starts_with(start)) {
        return Some(format!("calls `{function}`, whose result changes from run to run"));
    }
    let marks = |value: &Value| {
        value.as_bytes().map_or(Vec::new(), |text| inputs.in_text(&String::from_utf8_lossy(text)))
    };
    let used = match function {
        // A required variable is never empty.
        "if" => marks(&arguments[0])
            .into_iter()
            .find(|input| !matches!(input, Input::Variable { unset: None, .. })),
        "printf" if is_plain_format(&arguments[0]) => None,
        // These take a key as well as the data that they pass on.
        "get" | "getOrNil" | "setValueAtPath" => marks(&arguments[0]).pop(),
        "hasKey" | "index" => arguments.iter().flat_map(marks).next(),
        "fromYaml" => {
            arguments[0].as_bytes().and_then(|text| inputs.exactly(String::from_utf8_lossy(text).trim()))
        }
        // Only a variable on its own can take the default with it.
        "default" => arguments.get(1).and_then(|given| {
            let alone = given.as_bytes().and_then(|text| inputs.exactly(&String::from_utf8_lossy(text)));
            marks(given).pop().filter(|_| !matches!(alone, Some(Input::Variable { .. })))
        }),
        _ if PASSING.contains(&function) => None,
        _ => {
            let items = arguments.iter().filter_map(Value::as_list).flat_map(|list| list.items().to_vec());
            let searched: Vec<_> = if function == "has" { items.collect() } else { Vec::new() };
            arguments.iter().chain(&searched).flat_map(marks).next()
        }
    };
    Some(format!("passes {} to `{function}`", used?.describe()))
}

fn is_plain_format(format: &Value) -> bool {
    let format = format.as_bytes().unwrap_or_default();
    format.windows(2).all(|pair| pair[0] != b'%' || b"svq".contains(&pair[1]))
}
