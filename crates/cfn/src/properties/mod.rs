//! Decodes resource properties, in which CloudFormation has turned every scalar into a string.
//!
//! The Rust type is the schema, and nothing is guessed:
//!
//! | Field | Also takes |
//! |---|---|
//! | `bool`, integers, floats | Their text: `"false"` in any case, `"600"` |
//! | `String` | A number or boolean |
//! | `Option<T>` | `""`, an unset template parameter, as `None` |
//! | `Vec<T>`, sets | JSON or comma-separated text; empty items are dropped |
//! | Structs and maps | One JSON or YAML text, whose scalars keep their types |
//! | `serde_json::Value` | Nothing: it stays as it is |
//!
//! `#[serde(flatten)]` and `untagged` hide the field's type from the decoder. Below them, use
//! [`Flag`], [`Integer`], [`List`] and [`Document`].

mod coerce;
mod error;
mod types;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::error::Error;
pub use self::types::{Document, Flag, Integer, List, Timeout};

/// Decodes properties by the table above. An error names the field's path and never quotes a value, which may be
/// secret.
pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(coerce::Coerce(value)).map_err(|error| {
        match error.path().iter().next() {
            Some(_) => Error(format!("{}: {}", error.path(), error.inner())),
            None => error.into_inner(),
        }
    })
}
