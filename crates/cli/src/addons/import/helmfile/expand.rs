//! A release as helmfile has it before it reads any values: with its templates inherited and its fields rendered.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::Reader;
use super::fields::Fields;
use super::state::State;
use super::template::Scope;
use super::yaml::{self, Lists, Object};

/// helmfile gives up after as many rounds.
const MAX_ROUNDS: usize = 6;
const MAX_INHERITANCE: usize = 32;
const TEMPLATED: [&str; 13] = [
    "name",
    "chart",
    "namespace",
    "version",
    "labels",
    "needs",
    "values",
    "setTemplate",
    "valuesTemplate",
    "installedTemplate",
    "conditionTemplate",
    "waitTemplate",
    "verifyTemplate",
];

/// What a state file gives to each of its releases.
pub struct Shared {
    templates: Object,
    always: Vec<String>,
    labels: Object,
    kube_context: Option<Value>,
    /// The top-level `namespace`, which beats a release's own.
    pub namespace: String,
}

impl Shared {
    pub fn take(state: &mut Fields) -> Result<Self> {
        let always = match state.0.get("defaultInherit") {
            Some(Value::String(_)) => state.text("defaultInherit")?.into_iter().collect(),
            _ => state.texts("defaultInherit")?,
        };
        Ok(Self {
            templates: state.map("templates")?.0,
            always,
            labels: state.map("commonLabels")?.0,
            kube_context: state
                .0
                .get("helmDefaults")
                .and_then(|defaults| defaults.get("kubeContext"))
                .cloned(),
            namespace: state.text("namespace")?.unwrap_or_default(),
        })
    }
}

impl Reader {
    pub fn expand(
        &self,
        mut release: Fields,
        shared: &Shared,
        state: &State,
        gaps: &mut Vec<String>,
    ) -> Result<Fields> {
        if state.is_built {
            // `values` and `set` already start with what these gave.
            release.0.retain(|key, _| key != "valuesTemplate" && key != "setTemplate");
            return Ok(release);
        }
        let mut release = Fields(self.inherit(release, shared, &mut Vec::new())?);
        let mut labels = release.map("labels")?.0;
        labels.extend(shared.labels.clone());
        release.0.insert("labels".to_owned(), labels.into());
        if let (None, Some(context)) = (release.peek("kubeContext"), &shared.kube_context) {
            release.0.insert("kubeContext".to_owned(), context.clone());
        }

        // One field may use another, so render until nothing changes.
        let mut last = release.0.clone();
        for _ in 0..MAX_ROUNDS {
            let scope =
                Scope { environment: &state.environment, namespace: &shared.namespace, release: Some(&last) };
            let mut next = release.0.clone();
            for (key, value) in next.iter_mut().filter(|(key, _)| TEMPLATED.contains(&key.as_str())) {
                let name = format!("`{key}`");
                render_field(key, value, &mut |text| self.render(&name, text, state.dir(), scope, gaps))?;
            }
            if next == last {
                return fold_templates(Fields(next));
            }
            last = next;
        }
        bail!("its templates refer to each other in a circle")
    }

    fn inherit(&self, mut release: Fields, shared: &Shared, path: &mut Vec<String>) -> Result<Object> {
        let mut parents = match release.0.get("inherit") {
            Some(Value::Object(_)) => vec![release.map("inherit")?],
            _ => release.maps("inherit")?,
        };
        for name in shared.always.iter().rev().filter(|_| path.is_empty()) {
            if !parents.iter().any(|parent| parent.peek("template") == Some(name)) {
                parents.insert(0, Fields(Object::from_iter([("template".to_owned(), name.as_str().into())])));
            }
        }
        let mut merged = Object::new();
        for mut parent in parents {
            let name = parent.text("template")?.context("each item of `inherit` needs a `template`")?;
            if path.contains(&name) || path.len() == MAX_INHERITANCE {
                bail!("templates inherit in a circle, or too deeply: {} -> {name}", path.join(" -> "));
            }
            let template = shared
                .templates
                .get(&name)
                .ok_or_else(|| anyhow!("`templates` has no `{name}` to inherit"))?;
            self.files.spend(template.to_string().len())?;
            let template = Fields::of(template.clone(), &format!("the template `{name}`"))?;
            path.push(name);
            let mut inherited = self.inherit(template, shared, path)?;
            path.pop();
            parent.texts("except")?.iter().for_each(|key| drop(inherited.remove(key)));
            yaml::merge_settings(&mut merged, inherited, Lists::Append);
        }
        yaml::merge_settings(&mut merged, release.0, Lists::Append);
        Ok(merged)
    }
}

fn render_field(key: &str, value: &mut Value, render: &mut dyn FnMut(&str) -> Result<String>) -> Result<()> {
    match value {
        Value::String(text) if matches!(key, "name" | "chart" | "namespace" | "version") => {
            *text = render(text)?.trim().to_owned();
        }
        Value::String(text) => *text = render(text)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| render_field(key, item, render))?,
        // The chart may have a use for a template in its values.
        Value::Object(_) if key == "values" => {}
        Value::Object(_) if key == "valuesTemplate" => {
            let text = render(&gco_yaml::to_string_pretty(value)?)?;
            *value = yaml::object(&text).context("`valuesTemplate`, once rendered")?.into();
        }
        Value::Object(fields) => fields.values_mut().try_for_each(|item| render_field(key, item, render))?,
        _ => {}
    }
    Ok(())
}

/// Moves each rendered `xTemplate` into `x`.
fn fold_templates(mut release: Fields) -> Result<Fields> {
    for key in ["values", "set"] {
        let items = [release.list(&format!("{key}Template"))?, release.list(key)?].concat();
        release.0.insert(key.to_owned(), items.into());
    }
    for key in ["installed", "condition", "wait", "verify"] {
        if let Some(text) = release.text(&format!("{key}Template"))? {
            release.0.insert(key.to_owned(), text.trim().into());
        }
    }
    Ok(release)
}
