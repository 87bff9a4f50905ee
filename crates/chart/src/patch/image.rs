//! Image overrides.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::input::{Input, Pattern};
use super::shown;
use crate::Error;

/// What may follow the name that an override matches.
const TAG_AND_DIGEST: &str = "(?::[A-Za-z0-9_.{}-]*)?(?:@[A-Za-z0-9.+_-]+:[A-Za-z0-9_.{}-]*)?";

/// A new name, tag or digest for the containers that use an image. It serialises as Flux writes it.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Image {
    pub(super) name: Pattern,
    new_name: String,
    new_tag: String,
    digest: String,
    pub(super) optional: bool,
}

impl Image {
    /// Reads `{name, newName, newTag, digest, optional}`. Errors name the field.
    pub fn from_value(value: Value) -> Result<Self, Error> {
        Self::read(value).map_err(Error::Input)
    }

    fn read(value: Value) -> Result<Self, String> {
        let mut input = Input::new(value, "an image", &["name", "newName", "newTag", "digest", "optional"])?;
        let name = input.text("name")?;
        if name.is_empty() {
            return Err("`name` is missing; give the image as the chart writes it, without its tag".into());
        }
        let image = Self {
            name: Pattern::new("name", name, TAG_AND_DIGEST)?,
            new_name: input.text("newName")?,
            new_tag: input.text("newTag")?,
            digest: input.text("digest")?,
            optional: input.flag("optional")?,
        };
        let Self { new_name, new_tag, digest, .. } = &image;
        let is_made_of =
            |text: &str, signs: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
        let is_digest = digest.split_once(':').is_some_and(|(algorithm, sum)| {
            !algorithm.is_empty()
                && !sum.is_empty()
                && is_made_of(algorithm, ".+_-")
                && is_made_of(sum, "=_-")
        });
        let problem = if new_name.is_empty() && new_tag.is_empty() && digest.is_empty() {
            "the image changes nothing; give `newName`, `newTag` or `digest`"
        } else if !is_made_of(new_name, "._-/:[]")
            || new_name.contains("://")
            || split(new_name).0 != new_name
        {
            "`newName` must be a name such as example.com/team/app; a tag goes in `newTag`, and a digest in `digest`"
        } else if !is_made_of(new_tag, "._-") {
            "`newTag` may hold only letters, digits, '.', '_' and '-'; a digest goes in `digest`"
        } else if !digest.is_empty() && !is_digest {
            "`digest` must have the form sha256:HEX"
        } else {
            return Ok(image);
        };
        Err(problem.into())
    }

    /// What `reference` becomes, if this override is for it. A new tag or digest takes the place of both.
    pub(super) fn rewrite(&self, reference: &str) -> Option<String> {
        if !self.name.matches(reference) {
            return None;
        }
        let (name, version) = split(reference);
        let marked =
            |mark: &str, text: &str| if text.is_empty() { String::new() } else { format!("{mark}{text}") };
        let new_version = marked(":", &self.new_tag) + &marked("@", &self.digest);
        let name = if self.new_name.is_empty() { name } else { &self.new_name };
        Some(format!("{name}{}", if new_version.is_empty() { version } else { &new_version }))
    }
}

/// A reference's name, and its tag and digest with their marks. A colon before the first slash is a port's.
pub(super) fn split(reference: &str) -> (&str, &str) {
    let start = reference.find('/').unwrap_or(0);
    reference.split_at(reference[start..].find([':', '@']).map_or(reference.len(), |at| start + at))
}

/// Visits the images of the containers and image volumes at any depth.
pub(super) fn visit(value: &mut Value, visitor: &mut dyn FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, visitor)),
        Value::Object(map) => {
            for (key, inner) in map {
                let pointer = match key.as_str() {
                    "containers" | "initContainers" => Some("/image"),
                    "volumes" => Some("/image/reference"),
                    _ => None,
                };
                for item in inner.as_array_mut().into_iter().flatten() {
                    if let Some(Value::String(reference)) =
                        pointer.and_then(|pointer| item.pointer_mut(pointer))
                    {
                        visitor(reference);
                    }
                }
                visit(inner, visitor);
            }
        }
        _ => {}
    }
}

impl TryFrom<Value> for Image {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self, Error> {
        Self::from_value(value)
    }
}

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { name, new_name, new_tag, digest, optional } = self;
        let texts = [("name", &name.source), ("newName", new_name), ("newTag", new_tag), ("digest", digest)];
        let given = texts.into_iter().filter(|(_, text)| !text.is_empty());
        let mut map: Map<_, _> = given.map(|(key, text)| (key.into(), text.as_str().into())).collect();
        map.extend(optional.then(|| ("optional".into(), true.into())));
        map.serialize(serializer)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({})", shown(&self.name.source))
    }
}
