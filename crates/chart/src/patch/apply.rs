//! Applies a chart's patches to its rendered documents, one document at a time.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::operations::Operation;
use super::target::{Identity, Subject, Wanted, text};
use super::unmatched::{self, Near};
use super::{Body, Image, Patch, image, merge, operations};
use crate::images::Relocation;
use crate::limits::{Budget, memory_size};
use crate::{Chart, Error, File};

const MAX_PATCHES: usize = 1_000;
/// What it costs to compare an object with a target, in the units of [`Budget::PATCH_WORK`].
const MATCH_COST: usize = 32;

/// A patch, or one document of a patch that has several.
struct Step<'a> {
    /// The patch's place in the list, from 1.
    position: usize,
    wanted: Wanted<'a>,
    change: Change<'a>,
    is_satisfied: bool,
    near: Near,
}

enum Change<'a> {
    Operations(&'a [Operation]),
    Merge(&'a Value),
}

pub(crate) struct Patcher<'a> {
    namespace: &'a str,
    steps: Vec<Step<'a>>,
    /// Each override, and whether it is optional or has matched.
    images: Vec<(&'a Image, bool)>,
    /// The names of the images that the objects use.
    used: BTreeSet<String>,
    relocation: Option<&'a Relocation>,
    work: Budget,
}

impl<'a> Patcher<'a> {
    pub(crate) fn new(chart: &'a Chart, namespace: &'a str) -> Result<Self, Error> {
        let mut steps = Vec::new();
        for (position, Patch { body, optional }) in (1..).zip(&chart.patches) {
            let step = |wanted, change| Step {
                position,
                wanted,
                change,
                is_satisfied: *optional,
                near: Near::default(),
            };
            match body {
                Body::Operations(target, list) => {
                    steps.push(step(Wanted::Target(target), Change::Operations(list)))
                }
                Body::Merge(target, patch) => steps.push(step(Wanted::Target(target), Change::Merge(patch))),
                Body::Named(patches) => steps.extend(patches.iter().map(|patch| {
                    step(Wanted::Named(Identity::of(patch).placed(namespace)), Change::Merge(patch))
                })),
            }
        }
        if steps.len() + chart.images.len() > MAX_PATCHES {
            return Err(Error::Limit(format!(
                "there are more than the limit of {MAX_PATCHES} patches and images"
            )));
        }
        let images = chart.images.iter().map(|image| (image, image.optional)).collect();
        Ok(Self {
            namespace,
            steps,
            images,
            used: BTreeSet::new(),
            relocation: chart.relocation.as_ref(),
            work: Budget::PATCH_WORK,
        })
    }

    /// The document after the patches: the same text if they change nothing, and `None` if they delete it.
    pub(crate) fn document<'t>(&mut self, path: &str, text: &'t str) -> Result<Option<Cow<'t, str>>, Error> {
        if self.steps.is_empty() && self.images.is_empty() && self.relocation.is_none() {
            return Ok(Some(text.into()));
        }
        let before = read(text).map_err(|error| {
            Error::from_yaml(error, Error::Template)
                .within(&format!("the output of {path} is not valid YAML"))
        })?;
        Ok(match self.value(before.clone(), path)? {
            Some(after) if after == before => Some(text.into()),
            after => after.map(|after| write(&after).into()),
        })
    }

    /// A `List` stands for its items, as it does when it is applied.
    fn value(&mut self, mut value: Value, path: &str) -> Result<Option<Value>, Error> {
        let kind = text(&value["kind"]);
        match value.get_mut("items").filter(|_| kind.ends_with("List")) {
            Some(Value::Array(items)) if !items.is_empty() => {
                for item in std::mem::take(items) {
                    items.extend(self.value(item, path)?);
                }
                Ok((!items.is_empty()).then_some(value))
            }
            Some(Value::Array(_) | Value::Null) => Ok(Some(value)),
            _ if kind.is_empty() => Ok(Some(value)),
            _ => self.object(value, path),
        }
    }

    fn object(&mut self, mut object: Value, path: &str) -> Result<Option<Value>, Error> {
        let mut subject = Subject::of(&object, self.namespace);
        let mut growth = Budget::PATCH_GROWTH;
        self.work.spend(MATCH_COST * self.steps.len())?;
        for step in &mut self.steps {
            let misses = step.wanted.misses(&subject);
            if !misses.is_empty() {
                if !step.is_satisfied {
                    step.near.consider(&subject, misses);
                }
                continue;
            }
            step.is_satisfied = true;
            let patched = step.change.apply(object, &mut growth, &mut self.work).map_err(|error| {
                let Step { position, wanted, .. } = step;
                error.within(&format!("patch {position} ({wanted}), on {} from {path}", subject.identity))
            })?;
            let Some(patched) = patched else { return Ok(None) };
            object = patched;
            let original = subject.original;
            subject = Subject::of(&object, self.namespace);
            subject.original = original;
        }
        if !self.images.is_empty() && subject.identity.kind != "CustomResourceDefinition" {
            let mut spent = Ok(());
            image::visit(&mut object, &mut |reference| {
                spent =
                    spent.clone().and(self.work.spend((MATCH_COST + reference.len()) * self.images.len()));
                if spent.is_ok() {
                    self.override_image(reference);
                }
            });
            spent?;
        }
        if let Some(relocation) = self.relocation {
            relocation.apply(&mut object);
        }
        Ok(Some(object))
    }

    fn override_image(&mut self, reference: &mut String) {
        self.used.insert(image::split(reference).0.into());
        for (image, is_satisfied) in &mut self.images {
            if let Some(rewritten) = image.rewrite(reference) {
                (*reference, *is_satisfied) = (rewritten, true);
            }
        }
    }

    /// Fails if a patch or an image that is not optional has matched nothing.
    pub(crate) fn finish(self, crds: &[File]) -> Result<(), Error> {
        if let Some(Step { position, wanted, near, .. }) = self.steps.iter().find(|step| !step.is_satisfied) {
            return Err(unmatched::patch(*position, wanted, near, crds, self.namespace));
        }
        match (1..).zip(&self.images).find(|(_, (_, is_satisfied))| !is_satisfied) {
            Some((position, (image, _))) => Err(unmatched::image(position, image, &self.used)),
            None => Ok(()),
        }
    }
}

impl Change<'_> {
    fn apply(
        &self,
        mut object: Value,
        growth: &mut Budget,
        work: &mut Budget,
    ) -> Result<Option<Value>, Error> {
        let blank = object["metadata"].get("annotations").filter(|it| is_blank(it)).cloned();
        match self {
            Self::Operations(list) => {
                work.spend(MATCH_COST * list.len())?;
                operations::apply(&mut object, list, growth, work)?;
            }
            Self::Merge(patch) => {
                let size = memory_size(patch);
                work.spend(size).and_then(|()| growth.spend(size))?;
                let Some(merged) = merge::apply(object, patch, work)? else { return Ok(None) };
                object = merged;
            }
        }
        let Identity { version, kind, name, .. } = Identity::of(&object);
        if version.is_empty()
            || kind.is_empty()
            || name.is_empty() && object["metadata"]["generateName"].is_null()
        {
            return Err(Error::Input(
                "the result lacks apiVersion, kind or metadata.name; to delete an object, merge `$patch: delete`".into(),
            ));
        }
        work.spend(memory_size(&object["metadata"]))?;
        tidy_annotations(&mut object, blank)?;
        Ok(Some(object))
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|map| map.is_empty())
}

/// Annotations are text, so `true` and `8080` need no quotes. If there are none, the field is as the chart left it.
fn tidy_annotations(object: &mut Value, blank: Option<Value>) -> Result<(), Error> {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return Ok(()) };
    let Some(mut annotations) = metadata.remove("annotations").filter(|it| !is_blank(it)).or(blank) else {
        return Ok(());
    };
    let is_text = |value: &Value| !value.is_object() && !value.is_array();
    if !annotations.is_null() && !annotations.as_object().is_some_and(|map| map.values().all(is_text)) {
        return Err(Error::Input("metadata.annotations must be a map of text; put JSON in quotes".into()));
    }
    for value in annotations.as_object_mut().into_iter().flat_map(|map| map.values_mut()) {
        if value.is_boolean() || value.is_i64() {
            *value = value.to_string().into();
        }
    }
    metadata.insert("annotations".into(), annotations);
    Ok(())
}

/// Reads a document as it is read from the manifest, where a line break follows it.
fn read(text: &str) -> Result<Value, gco_yaml::Error> {
    gco_yaml::from_str(&format!("{text}\n"))
}

/// YAML, unless it would not survive: Helm trims documents, and its writer cannot put down every text.
fn write(value: &Value) -> String {
    let yaml = gco_yaml::to_string(value).map(|yaml| yaml.trim_end().to_owned());
    yaml.ok().filter(|yaml| read(yaml).is_ok_and(|back| back == *value)).unwrap_or_else(|| as_json(value))
}

/// JSON that is also YAML, which refuses or folds some characters that JSON leaves unescaped.
pub(super) fn as_json(value: &Value) -> String {
    let mut json = String::new();
    for c in value.to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                json.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => json.push(c),
        }
    }
    json
}
