//! An image's name. Unlike a chart's version, its tag is never a range, and keeps its underscores.

use super::fault::Fault;
use crate::digest::Digest;
use crate::reference::Reference;

pub(super) struct Name {
    /// Without the tag.
    pub reference: Reference,
    pub tag: Option<String>,
}

impl Name {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        // The text is not quoted, as it may hold a password.
        let invalid = || {
            Fault::new(
                "the name is not valid; write HOST/REPOSITORY[:TAG][@sha256:HEX], in lower case but for the tag",
            )
        };
        let (host, rest) = text.split_once('/').ok_or_else(invalid)?;
        let (path, digest) = rest.split_at(rest.find('@').unwrap_or(rest.len()));
        let (path, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        let reference = Reference::parse(&format!("{host}/{path}{digest}"), None).map_err(|_| invalid())?;
        match tag.is_none_or(is_tag) {
            true => Ok(Self { reference, tag: tag.map(str::to_owned) }),
            false => Err(invalid()),
        }
    }

    pub(super) fn digest(&self) -> Option<Digest> {
        self.reference.manifest
    }

    pub(super) fn repository(&self) -> String {
        format!("{}/{}", self.reference.registry, self.reference.repository)
    }
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= 128 && tag.starts_with(is_word) && tag.chars().all(|c| is_word(c) || ".-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_taken_as_written() {
        let digest = Digest::of(b"");
        for tag in ["1.x", "_a_B", "1.2.3_4"] {
            let name = Name::parse(&format!("h.test:5000/a/b:{tag}@{digest}")).unwrap();
            assert_eq!((name.tag.as_deref(), name.digest()), (Some(tag), Some(digest)));
            assert_eq!(name.repository(), "h.test:5000/a/b");
        }
    }

    #[test]
    fn a_name_cannot_lead_to_another_path() {
        for text in [
            "a",
            "h.test/a:",
            "h.test/a:../b",
            "h.test/a:b?c",
            "h.test/../a:b",
            "u:p@h.test/a:b",
            "h.test/a@b",
        ] {
            assert!(Name::parse(text).is_err(), "{text}");
        }
    }
}
