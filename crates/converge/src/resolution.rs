//! Turns an input into the catalog's [`Choice`], and decides which references that lack a value are errors.

use std::collections::BTreeSet;

use gco_aws::Aws;
use gco_catalog::{Catalog, Choice, Entry, Layer, Reference, Resolved, Unresolved, Variables};
use serde_json::Value;

use crate::{Error, Input, facts};

pub(crate) fn choice(catalog: &Catalog, input: &Input) -> Result<Choice, Error> {
    let mut choice = Choice::default();
    choice.environment.clone_from(&input.environment);
    choice.enabled.clone_from(&input.enabled_charts);
    choice.overrides = [vec![overrides(&input.charts)?], input.override_files.clone()].concat();
    choice.variables = Variables::from_value("Variables", &input.variables)?;
    choice.variables.extend(&input.variable_flags);
    choice.facts = match &input.facts {
        Some(stored) => stored.clone(),
        None => {
            let environment =
                input.environment.as_deref().map(|name| catalog.environment(name)).transpose()?;
            facts::known(input, environment.as_ref())?
        }
    };
    for reference in choice.variables.without_value().filter(|_| input.stand_ins) {
        if let Reference::Variable(name) = reference {
            choice.facts.entry(reference.to_string()).or_insert_with(|| stand_in(name));
        }
    }
    Ok(choice)
}

/// Text that is also valid as an object's name.
fn stand_in(variable: &str) -> String {
    format!("unknown-{}", variable.to_ascii_lowercase().replace(['_', '.'], "-"))
}

fn overrides(charts: &Value) -> Result<Layer, Error> {
    match charts {
        Value::Null => Ok(Layer::default()),
        Value::Object(overrides) => Ok(Layer::from_map("Charts", overrides)?),
        Value::String(text) => Ok(Layer::parse("Charts", text.as_bytes())?),
        _ => Err(Error::permanent(
            "Charts: give a map of release names, or one JSON or YAML text of such a map",
        )),
    }
}

/// Adds to `choice` what AWS knows of the references that lack a value, and returns the result.
///
/// Without `aws`, credentials are loaded only if an output needs them.
pub(crate) async fn look_up(
    catalog: &Catalog,
    choice: &mut Choice,
    aws: Option<Aws>,
    cluster: Option<&str>,
) -> Result<Resolved, Error> {
    let (mut reader, mut asked) = (aws.map(|aws| facts::Reader::new(aws, cluster)), BTreeSet::new());
    // One value may be part of another reference, or stand before it in a string.
    loop {
        let (resolved, known) = (catalog.resolve(choice)?, choice.facts.len());
        for Unresolved { reference, optional, error, .. } in &resolved.unresolved {
            let Some(reference) = reference.as_ref().filter(|it| asked.insert(((*it).clone(), *optional)))
            else {
                continue;
            };
            let read = async {
                if reader.is_none() && matches!(reference, Reference::Output { .. }) {
                    reader = Some(facts::Reader::new(Aws::load(None, None).await?, cluster));
                }
                let Some(reader) = &mut reader else { return Ok(None) };
                reader.read(reference, *optional).await
            };
            let line = error.line().map(|line| format!(":{line}")).unwrap_or_default();
            let about = |cause: Error| cause.about(format_args!("{}{line}: (({reference}))", error.file()));
            choice
                .facts
                .extend(Box::pin(read).await.map_err(about)?.map(|value| (reference.to_string(), value)));
        }
        if choice.facts.len() == known {
            return Ok(resolved);
        }
    }
}

/// Fails for a reference that is wrong, or a variable with no value. Returns the errors for the outputs that have not
/// been read, which stop a run but not a check.
pub(crate) fn unread_outputs(resolved: &Resolved) -> Result<Vec<Error>, Error> {
    let required = resolved.unresolved.iter().filter(|unresolved| !unresolved.optional);
    let sort = |unresolved: &Unresolved| match unresolved.reference {
        Some(Reference::Output { .. }) => Ok(unresolved.error.clone().into()),
        _ => Err(unresolved.error.clone().into()),
    };
    required.map(sort).collect()
}

/// For a run that does not know its cluster's name: a warning if the entry's values have one, and otherwise an error.
pub(crate) fn without_cluster_name(entry: &Entry) -> Option<Result<String, Error>> {
    let (first, rest) = entry.cluster_name_value.split_first()?;
    let value =
        entry.values.get(first).and_then(|value| rest.iter().try_fold(value, |value, key| value.get(key)));
    let (name, path) = (&entry.name, entry.cluster_name_value.join("."));
    Some(match value.filter(|value| !value.is_null() && *value != "") {
        Some(_) => {
            Ok(format!("{name}.cluster_name_value: without --cluster NAME, `{path}` stays as in its values"))
        }
        None => Err(Error::permanent(format!(
            "{name}.cluster_name_value: `{path}` needs the cluster's name; pass --cluster NAME"
        ))),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gco_catalog::Bundle;
    use serde_json::json;

    use crate::{Desired, Input};

    #[test]
    fn in_an_input_stored_before_there_were_variables_a_reference_is_text() {
        let bundle = Arc::new(Bundle::from_dir("../../examples/demo").unwrap());
        let values = json!({"a": "((var:region))", "b": "((var:other))", "c": "((output:x"});
        let properties =
            json!({"ClusterName": "c", "Region": "us-east-1", "Charts": {"web": {"values": values}}});
        let stored =
            Input::decode(json!({"Version": 1, "Input": properties}).to_string().as_bytes()).unwrap();
        let desired = Desired::new(bundle.clone(), &stored).unwrap();
        let found = &desired.plan().entry("web").unwrap().values;
        assert!(values.as_object().unwrap().iter().all(|(key, text)| found[key] == *text));
        let refusal = Desired::new(bundle, &stored.reopened()).err().unwrap();
        assert!(refusal.to_string().contains("unknown variable `other`"), "{refusal}");
    }
}
