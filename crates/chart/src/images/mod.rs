//! Finds the images that an object would run, and points them at another registry.
//!
//! Listing and rewriting are one walk, so what a mirror is given is what the objects then name.

mod name;
mod text;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::name::{Prefix, Reference};

/// Not an image: a webhook puts one in its place, and looks for this word.
const INJECTED: &str = "auto";
/// Maps of text, whose keys mean nothing to us. Labels cannot hold an image, but may have the key `image`.
const TEXT_MAPS: [&str; 6] = ["data", "annotations", "labels", "matchLabels", "nodeSelector", "selector"];

/// What a project says about its images, besides what its objects do.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Search {
    /// A word with one of these names is an image, however little it looks like one.
    pub named: Vec<Reference>,
    /// Never listed or rewritten.
    pub ignored: Vec<Prefix>,
}

/// An image that an object names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mention {
    /// Without a tag if the object gives none.
    pub image: Reference,
    /// False if an operator puts the reference together, and so may choose another tag.
    pub is_exact: bool,
}

/// Rewrites images to their copies in one registry.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Relocation {
    /// See [`Prefix::copy_of`].
    pub registry: Prefix,
    /// Which images.
    pub search: Search,
}

impl Search {
    /// The object's images, with repeats.
    pub fn mentions(&self, object: &Value) -> Vec<Mention> {
        let mut found = Vec::new();
        self.walk(&mut object.clone(), &mut |mention| {
            found.push(mention);
            None
        });
        found
    }

    /// Whether an image is neither listed nor rewritten.
    pub fn ignores(&self, image: &Reference) -> bool {
        self.ignored.iter().any(|prefix| prefix.covers(image))
    }

    fn walk(&self, object: &mut Value, visitor: &mut dyn FnMut(Mention) -> Option<Reference>) {
        // A CRD's images are examples. A Secret's contents must not be listed.
        if matches!(object["kind"].as_str(), Some("CustomResourceDefinition" | "Secret")) {
            return;
        }
        let (mut known, mut hosts) =
            (text::Known { named: &self.named, hosts: BTreeSet::new() }, BTreeSet::new());
        let note_host = &mut |mention: Mention| {
            hosts.extend(mention.image.name.split('/').next().map(str::to_owned));
            None
        };
        Walk { search: self, known: &known, visitor: note_host }.value(object, "");
        known.hosts = hosts;
        Walk { search: self, known: &known, visitor }.value(object, "");
    }
}

impl Relocation {
    /// Rewrites the object's images. Tags and digests stay as they are written.
    pub fn apply(&self, object: &mut Value) {
        self.search.walk(object, &mut |Mention { image, .. }| {
            Some(self.registry.copy_of(&image)).filter(|copy| *copy != image)
        });
    }
}

struct Walk<'a> {
    search: &'a Search,
    known: &'a text::Known<'a>,
    /// Returns what to write in the image's place.
    visitor: &'a mut dyn FnMut(Mention) -> Option<Reference>,
}

impl Walk<'_> {
    fn visit(&mut self, image: Reference, is_exact: bool) -> Option<Reference> {
        if self.search.ignores(&image) { None } else { (self.visitor)(Mention { image, is_exact }) }
    }

    /// `label` is the name that the value is given under: its key, its variable's name or its flag.
    fn value(&mut self, value: &mut Value, label: &str) {
        match value {
            Value::String(text) => self.text(text, label),
            Value::Array(items) => {
                let mut flag = None;
                for item in items {
                    self.value(item, flag.as_deref().unwrap_or(label));
                    flag = item
                        .as_str()
                        .filter(|text| text.starts_with('-') && !text.contains('='))
                        .map(str::to_owned);
                }
            }
            Value::Object(map) => self.map(map, label),
            _ => {}
        }
    }

    fn map(&mut self, map: &mut Map<String, Value>, label: &str) {
        let done = match TEXT_MAPS.contains(&label) {
            true => None,
            false => self.in_parts(map, label).or_else(|| self.in_container(map, label)),
        };
        let variable =
            map.get("name").and_then(Value::as_str).filter(|_| map.contains_key("value")).map(str::to_owned);
        for (key, value) in
            map.iter_mut().filter(|(key, _)| !done.is_some_and(|done| done.contains(&key.as_str())))
        {
            self.value(value, variable.as_ref().filter(|_| key == "value").unwrap_or(key));
        }
    }

    /// Visits the image of a container or of an image volume. Returns the keys that it has dealt with.
    fn in_container(&mut self, map: &mut Map<String, Value>, label: &str) -> Option<&'static [&'static str]> {
        let is_container = label.to_ascii_lowercase().trim_end_matches('s').ends_with("container")
            || ["command", "args", "script", "imagePullPolicy"].iter().any(|key| map.contains_key(*key));
        let keys: &[&str] = match label {
            "image" => &["reference"],
            _ if is_container => &["image"],
            _ => return None,
        };
        let Value::String(text) = map.get_mut(keys[0]).filter(|text| *text != INJECTED)? else { return None };
        if let Some(copy) = self.visit(Reference::read(text)?.or_latest(), true) {
            *text = copy.name + crate::patch::version_of(text);
        }
        Some(keys)
    }

    /// Visits an image that a custom resource gives in several fields, such as `repository`, `image` and `version`.
    fn in_parts(&mut self, map: &mut Map<String, Value>, label: &str) -> Option<&'static [&'static str]> {
        const NAME_PARTS: [&str; 3] = ["registry", "repository", "image"];
        let part = |key: &str| map.get(key)?.as_str().filter(|text| !text.is_empty());
        match part("image") {
            Some(image) if image.contains(':') || name::split_host(image).is_some() => return None,
            Some(_) => part("registry").or(part("repository"))?,
            None => part("repository").filter(|_| label.to_ascii_lowercase().ends_with("image"))?,
        };
        let (keys, parts): (Vec<_>, Vec<_>) =
            NAME_PARTS.into_iter().filter_map(|key| Some((key, part(key)?))).unzip();
        let version = part("digest").or(part("tag")).or(part("version"));
        let version = version.map(|text| format!("{}{text}", if text.contains(':') { '@' } else { ':' }));
        let image = Reference::read(&(parts.join("/") + &version.unwrap_or_default()))?;
        let rest: String = parts[1..].iter().map(|part| format!("/{part}")).collect();
        if let Some(first) = self.visit(image, false).as_ref().and_then(|copy| copy.name.strip_suffix(&rest))
        {
            let first =
                first.to_owned() + if rest.is_empty() { crate::patch::version_of(parts[0]) } else { "" };
            map.insert(keys[0].into(), first.into());
        }
        Some(&NAME_PARTS)
    }

    fn text(&mut self, text: &mut String, label: &str) {
        let (mut rewritten, mut end) = (String::new(), 0);
        for (place, image) in text::images(text, label, self.known) {
            let is_exact = image.has_version();
            if let Some(copy) = self.visit(image, is_exact) {
                rewritten += &text[end..place.start];
                rewritten += &copy.to_string();
                end = place.end;
            }
        }
        if end > 0 {
            *text = rewritten + &text[end..];
        }
    }
}
