//! Which references the functions' roles may read, given the provider's `SecretPrefix`.

use serde_json::Value;

use super::reference::{Reference, Store};
use crate::{Arn, Error};

/// The references in `value` whose names do not start with `prefix`, each as `((STORE:ID))`. As in IAM, a `*` in the
/// prefix stands for any text. Makes no call.
pub fn outside_prefix(value: &Value, prefix: &str) -> Result<Vec<String>, Error> {
    let references = super::references(value)?.into_keys();
    let outside = references.filter(|reference| !starts_with(name(reference), prefix));
    let mut outside: Vec<_> = outside.map(|found| format!("(({}:{}))", found.store, found.id)).collect();
    outside.dedup();
    Ok(outside)
}

/// What follows the resource's type in its ARN.
fn name(reference: &Reference) -> &str {
    let (text, lead) = match (Arn::parse(&reference.id), reference.store) {
        (Some(arn), Store::SecretsManager) => (arn.resource, "secret:"),
        (Some(arn), Store::Ssm) => (arn.resource, "parameter/"),
        (None, Store::SecretsManager) => (reference.id.as_str(), ""),
        (None, Store::Ssm) => (reference.id.as_str(), "/"),
    };
    text.strip_prefix(lead).unwrap_or(text)
}

fn starts_with(name: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let rest = name.strip_prefix(parts.next().unwrap_or_default());
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
