//! Checks values against `values.schema.json`. A schema cannot refer to files or the network.

use std::collections::HashMap;

use boon::{CompileError, Compiler, ErrorKind, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use crate::Error;
use crate::dependencies::Instance;
use crate::limits::Budget;
use crate::table::{Item, Table};

const LOCATION: &str = "file:///values.schema.json";
const MAX_REPORTED: usize = 20;
const MAX_NESTING: usize = 1_000;
/// Enough stack for `MAX_NESTING` levels of the validator in a debug build. Only the pages that are used take
/// memory.
const STACK_BYTES: usize = 64 << 20;

pub(crate) fn check(root: &Instance<'_>, values: &Table<'_>, memory: &mut Budget) -> Result<(), Error> {
    let mut problems = Vec::new();
    check_instance(root, values, "", memory, &mut { Budget::SCHEMA_STEPS }, &mut problems)?;
    if problems.is_empty() {
        return Ok(());
    }
    problems.dedup();
    if problems.len() > MAX_REPORTED {
        let more = problems.len() - MAX_REPORTED;
        problems.splice(MAX_REPORTED.., [format!("and {more} more")]);
    }
    Err(Error::Input(format!(
        "the values do not fit the schema of {}:\n- {}",
        root.name,
        problems.join("\n- ")
    )))
}

fn check_instance(
    instance: &Instance<'_>,
    values: &Table<'_>,
    path: &str,
    memory: &mut Budget,
    steps: &mut Budget,
    problems: &mut Vec<String>,
) -> Result<(), Error> {
    if let Some(schema) = instance.chart.schema() {
        memory.spend(8 * schema.len())?;
        let values = values.to_values(memory, 0)?.into();
        stacker::grow(STACK_BYTES, || validate(schema, &values, path, steps, problems))
            .map_err(|error| error.within(&format!("values.schema.json of {}", instance.name)))?;
    }
    for child in &instance.children {
        if let Some(Item::Table(values)) = values.get(child.name) {
            check_instance(child, &values, &format!("{path}/{}", child.name), memory, steps, problems)?;
        }
    }
    Ok(())
}

struct Offline;

impl UrlLoader for Offline {
    fn load(&self, url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        // Helm accepts anything where a URN is referred to.
        if url.starts_with("urn:") { Ok(true.into()) } else { Err("it is outside the schema".into()) }
    }
}

fn validate(
    schema: &[u8],
    values: &Value,
    path: &str,
    steps: &mut Budget,
    problems: &mut Vec<String>,
) -> Result<(), Error> {
    let text = gco_yaml::decode_text(schema).map_err(|error| Error::from_yaml(error, Error::Chart))?;
    let schema =
        serde_json::from_str(&text).map_err(|cause| Error::Chart(format!("it is not JSON: {cause}")))?;
    CostEstimate::new(&schema, steps).visit(&schema, values, 0)?;

    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    compiler.use_loader(Box::new(Offline));
    let refusal = |error| match error {
        CompileError::LoadUrlError { url, .. } => Error::Chart(format!(
            "it refers to {url}, but schemas cannot read files or the network; \
             copy that part into the schema, or skip schema validation"
        )),
        other => Error::Chart(format!("{other:#}")),
    };
    compiler.add_resource(LOCATION, schema).map_err(refusal)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(refusal)?;
    if let Err(error) = schemas.validate(values, index) {
        describe(&error, path, problems);
    }
    Ok(())
}

/// Lists the innermost causes, without the offending values, which may be secret.
fn describe(error: &ValidationError<'_, '_>, path: &str, problems: &mut Vec<String>) {
    if !error.causes.is_empty() {
        return error.causes.iter().for_each(|cause| describe(cause, path, problems));
    }
    let problem = match &error.kind {
        ErrorKind::Pattern { want, .. } => format!("must match the pattern {want}"),
        ErrorKind::Format { want, .. } => format!("must have the format {want}"),
        ErrorKind::ContentEncoding { want, .. } => format!("must be encoded as {want}"),
        ErrorKind::ContentMediaType { want, .. } => format!("must have the media type {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be more than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be less than {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("must be a multiple of {want}"),
        other => other.to_string(),
    };
    let at = format!("{path}{}", error.instance_location);
    problems.push(format!("at {}: {problem}", if at.is_empty() { "/" } else { &at }));
}

/// The validator cannot be interrupted, and references can make its work exponential. So we first
/// walk every branch that it might take, within a budget.
struct CostEstimate<'a> {
    root: &'a Value,
    /// Subschemas by the last part of their `$id`, or by their anchor.
    named: HashMap<&'a str, Vec<&'a Value>>,
    /// References being followed, with the value that each applies to.
    active: Vec<(*const Value, *const Value)>,
    steps: &'a mut Budget,
}

impl<'a> CostEstimate<'a> {
    fn new(root: &'a Value, steps: &'a mut Budget) -> Self {
        let mut named = HashMap::<_, Vec<_>>::new();
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            let names =
                ["$id", "id", "$anchor", "$dynamicAnchor"].map(|key| value.get(key).and_then(Value::as_str));
            names
                .into_iter()
                .flatten()
                .for_each(|name| named.entry(last_part(name)).or_default().push(value));
            pending.extend(members(value));
        }
        Self { root, named, active: Vec::new(), steps }
    }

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
                    self.follow(inner.as_str().unwrap_or_default(), value, depth)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn follow(&mut self, reference: &str, value: &Value, depth: usize) -> Result<(), Error> {
        let (resource, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let named = |name: &str| self.named.get(last_part(name)).cloned().unwrap_or_default();
        let mut targets =
            named(if fragment.is_empty() || fragment.starts_with('/') { resource } else { &fragment });
        if fragment.starts_with('/') {
            targets = match self.root.pointer(&fragment).filter(|_| targets.is_empty() || resource.is_empty())
            {
                Some(target) => vec![target],
                None => {
                    self.steps.spend(self.named.len())?;
                    self.named.values().flatten().filter_map(|base| base.pointer(&fragment)).collect()
                }
            };
        } else if fragment.is_empty() && (resource.is_empty() || LOCATION.ends_with(resource)) {
            targets = vec![self.root];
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

fn last_part(name: &str) -> &str {
    name.trim_end_matches('#').rsplit(['/', '#']).next().unwrap_or(name)
}

fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()))
}
