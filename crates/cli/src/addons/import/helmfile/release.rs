//! Turns a state file's releases into gco's terms.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::expand::Shared;
use super::fields::Fields;
use super::layers::{Layer, Layers};
use super::left_out::Losses;
use super::options::Options;
use super::source::{Chart, Sources};
use super::state::State;
use super::template::Scope;
use super::yaml::{self, Object};
use super::{Reader, walk};
use crate::addons::import::project::FILL_IN;

/// The fields that [`Layers`] reads, and in which it deals with marks itself.
const LAYERED: [&str; 6] = ["values", "set", "setString", "env", "jsonPatches", "strategicMergePatches"];

/// What helmfile does with a release.
#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    Install,
    /// `installed: false`
    Uninstall,
    /// Its `condition` is false.
    Leave,
}

/// A release in one environment.
pub struct Release {
    /// Its state file, as messages name it.
    pub file: String,
    pub name: String,
    /// Empty if the helmfile leaves it to the kubeconfig.
    pub namespace: String,
    pub kube_context: Option<String>,
    pub wish: Wish,
    pub chart: Chart,
    /// Fields of its entry, other than those with a place of their own here.
    pub settings: Object,
    pub labels: Object,
    /// Namespaces and names.
    pub needs: Vec<(String, String)>,
    pub values: Vec<Layer>,
    pub patches: Vec<Layer>,
    pub losses: Losses,
}

/// What the releases of one state file have in common.
struct Stage<'a> {
    state: &'a State,
    shared: Shared,
    sources: Sources,
    defaults: Options,
    kube_context: Option<String>,
    handler: Option<String>,
}

impl Reader {
    /// The selected releases of `state`. What concerns the whole file goes to `notes`.
    pub fn releases(
        &self,
        mut state: State,
        mut fields: Fields,
        selectors: &[String],
        notes: &mut Vec<(String, String)>,
    ) -> Result<Vec<Release>> {
        let releases = fields.maps("releases")?;
        let sources = Sources::take(self, &mut fields, &state)?;
        // Those are loaded, and a mark in a template or a label is met again in the releases.
        fields.0.retain(|key, _| key != "environments" && key != "values");
        for (key, value) in
            fields.0.iter_mut().filter(|(key, _)| *key != "templates" && *key != "commonLabels")
        {
            self.settle_setting(key, value, &mut state.gaps);
        }
        let shared = Shared::take(&mut fields)?;
        let mut helm_defaults = fields.map("helmDefaults")?;
        let defaults = Options::take(&mut helm_defaults).context("`helmDefaults`")?;
        let (kube_context, handler) = (fields.text("kubeContext")?, fields.text("missingFileHandler")?);
        let fallback_context = helm_defaults.text("kubeContext")?;
        state.environment.kube_context = state.environment.kube_context.take().or(fallback_context);

        let mut losses = Losses::default();
        losses.add_rest(fields, "");
        losses.add_rest(helm_defaults, "helmDefaults.");
        state.gaps.append(&mut losses.gaps);
        if releases.is_empty() {
            losses.notes.append(&mut state.gaps);
        }
        notes.extend(losses.notes.into_iter().map(|note| (state.name.clone(), note)));

        let stage = Stage { state: &state, shared, sources, defaults, kube_context, handler };
        let read = |(index, release): (usize, Fields)| {
            let name = release.peek("name").map_or_else(|| (index + 1).to_string(), str::to_owned);
            self.release(release, &stage, selectors).with_context(|| format!("release {name}"))
        };
        releases.into_iter().enumerate().map(read).filter_map(Result::transpose).collect()
    }

    fn release(&self, release: Fields, stage: &Stage<'_>, selectors: &[String]) -> Result<Option<Release>> {
        let Stage { state, shared, .. } = stage;
        let mut losses = Losses { gaps: state.gaps.clone(), ..Losses::default() };
        let mut fields = self.expand(release, shared, state, &mut losses.gaps)?;
        for (key, value) in fields.0.iter_mut().filter(|(key, _)| !LAYERED.contains(&key.as_str())) {
            self.settle_setting(key, value, &mut losses.gaps);
        }
        if !shared.namespace.is_empty() {
            fields.0.insert("namespace".to_owned(), shared.namespace.as_str().into());
        }
        if !walk::is_selected(selectors, &fields)? {
            return Ok(None);
        }
        let seen: Object = fields
            .0
            .iter()
            .filter(|(_, value)| !value.is_array())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let name = fields.text("name")?.context("`name` is missing")?;
        let namespace = fields.text("namespace")?.unwrap_or_default();
        let own_context = fields.text("kubeContext")?;
        let wish = self.wish(&mut fields, state, &mut losses.gaps)?;
        let own = Options::take(&mut fields)?;
        let mut settings = own.settings(&stage.defaults);
        let devel = own.flag(&stage.defaults, "devel") == Some(true);
        let chart = stage.sources.chart(self, &mut fields, devel, &mut settings, &mut losses)?;
        let need = |text: String| {
            let mut parts = text.rsplit('/').map(str::to_owned);
            let name = parts.next().unwrap_or_default();
            (parts.next().filter(|_| shared.namespace.is_empty()).unwrap_or_else(|| namespace.clone()), name)
        };
        let needs = fields.texts("needs")?.into_iter().map(need).collect();
        let mut labels = fields.map("labels")?.0;
        labels.retain(|key, value| {
            !matches!(key.as_str(), "name" | "namespace" | "chart") && value.is_string()
        });

        let handler = fields.text("missingFileHandler")?.or(stage.handler.clone());
        let scope =
            Scope { environment: &state.environment, namespace: &shared.namespace, release: Some(&seen) };
        let mut layers = Layers { reader: self, dir: state.dir(), scope, handler, losses: &mut losses };
        let read = layers.take(&mut fields);
        fields.0.retain(|key, _| !LAYERED.contains(&key.as_str()));
        let (values, patches) = match read {
            Ok(read) => read,
            // helmfile does not read the values of a release that it does not install. And a template may fail only
            // because it has a mark in place of a value.
            Err(error) if (wish != Wish::Install || !losses.gaps.is_empty()) && !self.files.exhausted() => {
                if wish == Wish::Install {
                    losses.gaps.push(format!("its values and patches are missing: {error:#}"));
                }
                Default::default()
            }
            Err(error) => return Err(error),
        };
        losses.add_rest(fields, "");
        let kube_context =
            stage.kube_context.clone().or(own_context).or(state.environment.kube_context.clone());
        let file = state.name.clone();
        Ok(Some(Release {
            file,
            name,
            namespace,
            kube_context,
            wish,
            chart,
            settings,
            labels,
            needs,
            values,
            patches,
            losses,
        }))
    }

    /// Takes the marks out of a setting. A flag or a number that only a mark gave is dropped.
    fn settle_setting(&self, key: &str, value: &mut Value, gaps: &mut Vec<String>) {
        if let ("helmDefaults", Value::Object(fields)) = (key, &mut *value) {
            return fields.iter_mut().for_each(|(key, value)| self.settle_setting(key, value, gaps));
        }
        self.inputs.settle(value, &format!("`{key}`"), gaps);
        let is_name = matches!(key, "name" | "namespace" | "chart");
        if !is_name && value.as_str() == Some(FILL_IN) {
            *value = Value::Null;
        } else if is_name && let Value::String(text) = value {
            *text = text.replace(FILL_IN, "fill-in");
        }
    }

    fn wish(&self, fields: &mut Fields, state: &State, gaps: &mut Vec<String>) -> Result<Wish> {
        let wish = if fields.flag("installed")? == Some(false) { Wish::Uninstall } else { Wish::Install };
        let Some(condition) = fields.text("condition")? else { return Ok(wish) };
        let holds = match (yaml::flag(&condition), condition.strip_suffix("enabled")) {
            (Some(holds), _) => holds,
            (None, Some(parent)) if parent.is_empty() || parent.ends_with('.') => {
                let values = Value::Object(state.environment.merged());
                let found = parent.split_terminator('.').try_fold(&values, |values, key| values.get(key));
                let mut enabled = match found.filter(|found| found.is_object()) {
                    Some(found) => found["enabled"].clone(),
                    None if gaps.is_empty() => {
                        bail!("`condition` is {condition}, which the state values do not have")
                    }
                    None => Value::Null,
                };
                self.inputs.settle(&mut enabled, "`condition`", gaps);
                enabled == true
            }
            _ => bail!("`condition` must be the path of a state value, and end in `.enabled`"),
        };
        Ok(if holds { wish } else { Wish::Leave })
    }
}
