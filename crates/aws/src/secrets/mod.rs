//! References to secrets inside strings, resolved only when they are applied.
//!
//! | Reference | Value |
//! |---|---|
//! | `((secretsmanager:NAME_OR_ARN))` | The secret's current text |
//! | `((secretsmanager:NAME_OR_ARN#KEY))` | One key of a secret that holds a JSON object |
//! | `((ssm:NAME_OR_ARN))` | The parameter's value, decrypted |
//!
//! CloudFormation, `Fn::Sub`, YAML, Go templates and manifest placeholders all leave this form alone.

mod prefix;
mod redactor;
mod reference;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

pub use self::prefix::outside_prefix;
pub use self::redactor::Redactor;
use self::reference::{Piece, Reference, Store, pieces};
use crate::{Arn, Aws, During, Error};

const CONCURRENT_READS: usize = 4;
/// How much text the references of one value may stand for.
const MAX_EXPANSION_MIB: usize = 16;

/// Whether any string in `value` holds a reference. Makes no call.
pub fn has_references(value: &Value) -> bool {
    strings(value).into_iter().any(text_has_references)
}

/// Whether `text` holds a reference, even a malformed one. Makes no call.
pub fn text_has_references(text: &str) -> bool {
    pieces(text).any(|piece| !matches!(piece, Ok(Piece::Text(_))))
}

/// Checks the spelling of every reference in `value`. Makes no call.
pub fn check(value: &Value) -> Result<(), Error> {
    references(value).map(drop)
}

/// Replaces every reference in `value`'s strings; keys are left alone. Each secret is read once, in
/// the region of its ARN, and what it holds is not searched for further references.
/// On failure `value` is unchanged.
pub async fn resolve(aws: &Aws, value: &mut Value) -> Result<Redactor, Error> {
    let references = references(value)?;
    let sources: BTreeSet<_> = references.keys().map(|found| (found.store, found.id.clone())).collect();
    let contents: BTreeMap<_, _> = stream::iter(sources)
        .map(|(store, id)| async move {
            let content = Box::pin(read(aws, store, &id)).await;
            let content = content.map_err(|error| error.about(format_args!("(({store}:{id}))")))?;
            Ok::<_, Error>(((store, id), content))
        })
        .buffer_unordered(CONCURRENT_READS)
        .try_collect()
        .await?;

    let mut resolved = BTreeMap::new();
    let mut room = MAX_EXPANSION_MIB << 20;
    for (reference, uses) in references {
        let content = contents.get(&(reference.store, reference.id.clone())).map_or("", String::as_str);
        let secret = reference.select(content)?;
        room = room.checked_sub(secret.len().saturating_mul(uses)).ok_or_else(|| {
            Error::invalid(format!(
                "with (({}:{})), the secret references pass the limit of {MAX_EXPANSION_MIB} MiB in all; \
                 use it less often",
                reference.store, reference.id
            ))
        })?;
        resolved.insert(reference, secret);
    }
    redactor::edit_strings(value, &|text| *text = substitute(text, &resolved));
    Ok(resolved.values().collect())
}

/// [`resolve`] for a single string, such as a password.
pub async fn resolve_text(aws: &Aws, text: &str) -> Result<(String, Redactor), Error> {
    let mut value = Value::from(text);
    let redactor = resolve(aws, &mut value).await?;
    Ok((value.as_str().unwrap_or_default().to_owned(), redactor))
}

fn strings(value: &Value) -> Vec<&str> {
    let (mut found, mut open) = (Vec::new(), vec![value]);
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => found.push(text.as_str()),
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.values()),
            _ => {}
        }
    }
    found
}

/// Each reference in `value`, and how often it is used.
fn references(value: &Value) -> Result<BTreeMap<Reference, usize>, Error> {
    let mut found = BTreeMap::new();
    for piece in strings(value).into_iter().flat_map(pieces) {
        if let Piece::Reference(reference) = piece? {
            *found.entry(reference).or_default() += 1;
        }
    }
    Ok(found)
}

fn substitute(text: &str, resolved: &BTreeMap<Reference, String>) -> String {
    let parts = pieces(text).flatten().map(|piece| match piece {
        Piece::Text(text) => text,
        Piece::Reference(reference) => resolved.get(&reference).map_or("", String::as_str),
    });
    parts.collect()
}

async fn read(aws: &Aws, store: Store, id: &str) -> Result<String, Error> {
    let region = Arn::parse(id).map(|arn| arn.region).filter(|region| !region.is_empty());
    let aws = aws.in_region(region.unwrap_or(aws.region()));
    let text = match store {
        Store::SecretsManager => {
            let call = aws_sdk_secretsmanager::Client::new(aws.config()).get_secret_value().secret_id(id);
            let secret = call.send().await.during("secretsmanager:GetSecretValue")?;
            secret.secret_string.or_else(|| String::from_utf8(secret.secret_binary?.into_inner()).ok())
        }
        Store::Ssm => {
            let call = aws_sdk_ssm::Client::new(aws.config()).get_parameter().name(id).with_decryption(true);
            call.send().await.during("ssm:GetParameter")?.parameter.and_then(|parameter| parameter.value)
        }
    };
    text.ok_or_else(|| Error::invalid("it holds no text; store binary data in base64"))
}
