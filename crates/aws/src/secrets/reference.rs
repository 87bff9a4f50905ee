//! Parses the `((store:id#key))` references in a string.

use std::fmt;

use serde_json::{Map, Value};

use crate::{Arn, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Store {
    SecretsManager,
    Ssm,
}

impl Store {
    const ALL: [Self; 2] = [Self::SecretsManager, Self::Ssm];

    fn name(self) -> &'static str {
        match self {
            Self::SecretsManager => "secretsmanager",
            Self::Ssm => "ssm",
        }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reference {
    pub store: Store,
    pub id: String,
    key: Option<String>,
}

impl Reference {
    fn parse(store: Store, body: &str) -> Option<Self> {
        let (id, key) = body.split_once('#').map_or((body, None), |(id, key)| (id, Some(key)));
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"/_+=.@-:".contains(&byte);
        let right_service = !id.starts_with("arn:") || Arn::parse(id)?.service == store.name();
        (!id.is_empty() && id.bytes().all(legal) && right_service && key != Some("")).then(|| Self {
            store,
            id: id.to_owned(),
            key: key.map(str::to_owned),
        })
    }

    /// The part of a secret's content that this reference names. Errors never quote the content.
    pub fn select(&self, content: &str) -> Result<String, Error> {
        let Some(key) = &self.key else { return Ok(content.to_owned()) };
        let problem = |what| Error::invalid(format!("(({}:{}#{key})): {what}", self.store, self.id));
        let mut fields: Map<String, Value> = serde_json::from_str(content)
            .map_err(|_| problem("the secret is not a JSON object; leave out the #key to use all of it"))?;
        match fields.remove(key) {
            Some(Value::String(text)) => Ok(text),
            Some(Value::Null) | None => Err(problem("the secret has no such key")),
            Some(other) => Ok(other.to_string()),
        }
    }
}

pub(super) enum Piece<'a> {
    Text(&'a str),
    Reference(Reference),
}

/// Splits text at its references. A malformed reference is the last item.
pub(super) fn pieces(mut rest: &str) -> impl Iterator<Item = Result<Piece<'_>, Error>> {
    std::iter::from_fn(move || {
        let text = std::mem::take(&mut rest);
        let Some((start, store, tail)) = next_opening(text) else {
            return (!text.is_empty()).then_some(Ok(Piece::Text(text)));
        };
        if start > 0 {
            let (before, from_opening) = text.split_at(start);
            rest = from_opening;
            return Some(Ok(Piece::Text(before)));
        }
        let parsed =
            tail.split_once("))").and_then(|(body, after)| Some((Reference::parse(store, body)?, after)));
        let Some((reference, after)) = parsed else {
            return Some(Err(Error::invalid(format!(
                "a reference that starts with (({store}: is malformed: \
                 write (({store}:NAME_OR_ARN)) or (({store}:NAME_OR_ARN#JSON_KEY))"
            ))));
        };
        rest = after;
        Some(Ok(Piece::Reference(reference)))
    })
}

/// The offset and store of the first `((store:`, and the text after it.
fn next_opening(text: &str) -> Option<(usize, Store, &str)> {
    text.match_indices('(').find_map(|(start, _)| {
        let inner = text.get(start..)?.strip_prefix("((")?;
        let opens = |store: Store| Some((start, store, inner.strip_prefix(store.name())?.strip_prefix(':')?));
        Store::ALL.into_iter().find_map(opens)
    })
}
