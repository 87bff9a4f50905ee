//! YAML as Go reads and writes it.
//!
//! Helm and Kubernetes use `sigs.k8s.io/yaml`: YAML 1.1 scalars (`yes` is true, `0644` is octal),
//! keys turned into strings, and the last of two equal keys wins. This crate gives the same results,
//! within limits on depth, aliases and size.

mod dialect;
mod document;
mod emit;
mod error;
mod events;
mod key_order;
mod reader;
mod scalar;
mod text;

pub use document::{Document, Kind, Node};
pub use emit::{to_string, to_string_pretty};
pub use error::Error;
pub use reader::MAX_DEPTH;
pub use scalar::Style;
pub use text::decode_text;

use serde_json::Value;

/// Reads the first document, and ignores what follows it as Go does. Empty input is null.
///
/// Whole numbers come back as integers, even when written `1.0`.
pub fn from_str(text: &str) -> Result<Value, Error> {
    Document::first(text)?.root().to_json()
}

/// Reads every document, leaving out the empty ones.
///
/// Unlike [`from_str`], it takes JSON's `\/` and a `?` within brackets, which Go refuses.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    reader::read(text, |mut reader| {
        let mut budget = document::Budget::for_stream();
        let mut values = Vec::new();
        while let Some(document) = reader.next_document()? {
            values.push(document.root().to_json_within(&mut budget)?);
        }
        values.retain(|value| !value.is_null());
        Ok(values)
    })
}

/// Like [`documents`], but as trees that keep positions, scalars as written and repeated keys.
pub fn nodes(text: &str) -> Result<Vec<Document>, Error> {
    reader::read(text, |mut reader| {
        let all = std::iter::from_fn(|| reader.next_document().transpose());
        all.filter(|document| !document.as_ref().is_ok_and(|document| document.root().is_null())).collect()
    })
}

#[cfg(test)]
mod tests;
