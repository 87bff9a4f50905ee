//! Bounds the work of a schema check before it starts.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::dialect::{Documents, decode};
use crate::Error;
use crate::limits::Budget;

const MAX_NESTING: usize = 1_000;

type Anchored<'a> = HashMap<Cow<'a, str>, Vec<&'a Value>>;

/// The validator cannot be interrupted, and references can make its work exponential. So we first
/// walk every branch that it might take, within a budget.
pub(super) fn check(documents: &Documents, values: &Value, steps: &mut Budget) -> Result<(), Error> {
    let mut estimate = CostEstimate { documents, anchored: None, active: Vec::new(), steps };
    documents.get(super::LOCATION).map_or(Ok(()), |root| estimate.visit(root, values, 0))
}

struct CostEstimate<'a> {
    documents: &'a Documents,
    /// Found when first needed, as few schemas refer to an anchor.
    anchored: Option<Anchored<'a>>,
    /// References being followed, with the value that each applies to.
    active: Vec<(*const Value, *const Value)>,
    steps: &'a mut Budget,
}

impl<'a> CostEstimate<'a> {
    fn visit(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Result<(), Error> {
        self.steps.spend(1)?;
        if depth > MAX_NESTING {
            return Err(Error::Limit(format!(
                "references nest deeper than the limit of {MAX_NESTING} levels"
            )));
        }
        if let Value::Array(choices) = schema {
            return choices.iter().try_for_each(|choice| self.visit(choice, value, depth + 1));
        }
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            let mut visit = |schema, value| self.visit(schema, value, depth + 1);
            match keyword.as_str() {
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => visit(inner, value)?,
                "dependencies" | "dependentSchemas" => {
                    members(inner).try_for_each(|each| visit(each, value))?
                }
                "properties" => {
                    let mut entries = value.as_object().into_iter().flatten();
                    entries
                        .try_for_each(|(key, item)| inner.get(key).map_or(Ok(()), |each| visit(each, item)))?
                }
                "patternProperties" => members(inner)
                    .try_for_each(|each| members(value).try_for_each(|item| visit(each, item)))?,
                "additionalProperties" | "unevaluatedProperties" | "propertyNames" if inner.is_object() => {
                    let is_listed =
                        |key| keyword != "propertyNames" && schema["properties"].get(key).is_some();
                    let mut entries =
                        value.as_object().into_iter().flatten().filter(|(key, _)| !is_listed(*key));
                    entries.try_for_each(|(_, item)| visit(inner, item))?
                }
                "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
                    value.as_array().into_iter().flatten().try_for_each(|item| visit(inner, item))?
                }
                "$ref" | "$dynamicRef" | "$recursiveRef" => {
                    self.follow(keyword, inner.as_str().unwrap_or_default(), value, depth)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn follow(&mut self, keyword: &str, reference: &str, value: &Value, depth: usize) -> Result<(), Error> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let (document, fragment) =
            (if document.is_empty() { super::LOCATION } else { document }, decode(fragment));
        let mut targets =
            Vec::from_iter(self.documents.get(document).and_then(|root| root.pointer(&fragment)));
        let anchor = if keyword == "$recursiveRef" {
            Some("")
        } else {
            Some(&*fragment).filter(|name| !name.is_empty() && !name.starts_with('/'))
        };
        if let Some(name) = anchor {
            let anchored = self.anchored.get_or_insert_with(|| anchored(self.documents));
            targets.extend(anchored.get(name).into_iter().flatten());
        }
        for target in targets {
            let pair = (&raw const *target, &raw const *value);
            if !self.active.contains(&pair) {
                self.active.push(pair);
                self.visit(target, value, depth + 1)?;
                self.active.pop();
            }
        }
        Ok(())
    }
}

/// Subschemas by their anchor, in whichever resource.
fn anchored(documents: &Documents) -> Anchored<'_> {
    let mut anchored = HashMap::<_, Vec<_>>::new();
    let mut pending: Vec<_> = documents.values().collect();
    while let Some(value) = pending.pop() {
        if let Value::Object(keywords) = value {
            let text = |key| keywords.get(key).and_then(Value::as_str);
            let in_ids = ["$id", "id"].map(|key| Some(text(key)?.split_once('#')?.1));
            // `$recursiveRef` is always `#`, so its targets go by the empty name.
            let recursive = keywords.contains_key("$recursiveAnchor").then_some("");
            let names =
                in_ids.into_iter().chain([text("$anchor"), text("$dynamicAnchor"), recursive]).flatten();
            names.for_each(|name| anchored.entry(decode(name)).or_default().push(value));
        }
        pending.extend(members(value));
    }
    anchored
}

fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()))
}
