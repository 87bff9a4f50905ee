//! Checks values against `values.schema.json`. A schema cannot refer to files or the network.

mod cost;
mod dialect;
mod formats;

use std::collections::HashMap;

use boon::{CompileError, Compiler, ErrorKind, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use self::dialect::Rewritten;
use crate::Error;
use crate::dependencies::Instance;
use crate::limits::Budget;
use crate::table::{Item, Table};

const LOCATION: &str = "file:///values.schema.json";
const MAX_REPORTED: usize = 20;
/// Enough stack for the deepest nesting of the validator in a debug build. Only the pages that are used take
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
        if dialect::original_url(url).starts_with("urn:") {
            Ok(true.into())
        } else {
            Err("it is outside the schema".into())
        }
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
    let Rewritten { documents, patterns } = dialect::rewrite(schema).map_err(Error::Chart)?;
    cost::check(&documents, values, steps)?;

    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    compiler.use_loader(Box::new(Offline));
    formats::ALL.into_iter().for_each(|format| compiler.register_format(format));
    let refusal = |error| match error {
        CompileError::LoadUrlError { url, .. } => Error::Chart(format!(
            "it refers to {}, but schemas cannot read files or the network; \
             copy that part into the schema, or skip schema validation",
            dialect::original_url(&url)
        )),
        other => Error::Chart(format!("{other:#}")),
    };
    for (url, document) in documents {
        compiler.add_resource(&url, document).map_err(refusal)?;
    }
    let index = compiler.compile(LOCATION, &mut schemas).map_err(refusal)?;
    if let Err(error) = schemas.validate(values, index) {
        describe(&error, path, &patterns, problems);
    }
    Ok(())
}

/// Lists the innermost causes, without the offending values, which may be secret.
fn describe(
    error: &ValidationError<'_, '_>,
    path: &str,
    patterns: &HashMap<String, String>,
    problems: &mut Vec<String>,
) {
    if !error.causes.is_empty() {
        return error.causes.iter().for_each(|cause| describe(cause, path, patterns, problems));
    }
    let problem = match &error.kind {
        ErrorKind::Pattern { want, .. } => {
            format!("must match the pattern {}", patterns.get(*want).map_or(*want, String::as_str))
        }
        ErrorKind::MinLength { want, .. } => format!("must have at least {want} characters"),
        ErrorKind::MaxLength { want, .. } => format!("must have at most {want} characters"),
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
