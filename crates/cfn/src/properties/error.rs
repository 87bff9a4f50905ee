//! Decoding errors in plain words, which never quote a value.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};

/// A property that does not fit its type.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

/// Overrides serde's default messages, because they quote the value, which may be secret.
impl de::Error for Error {
    fn custom<T: Display>(problem: T) -> Self {
        Self(problem.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Char(_) | Unexpected::Str(_) | Unexpected::Bytes(_) => "other text",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            Unexpected::Unit => "null",
            _ => "something else",
        };
        Self::custom(format_args!("expected {}, found {found}", in_plain_words(expected)))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {}", in_plain_words(expected)))
    }

    fn unknown_variant(_: &str, allowed: &'static [&'static str]) -> Self {
        Self::custom(format_args!("expected one of {}", allowed.join(", ")))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
        match known.iter().min_by_key(|other| distance(other)) {
            Some(near) if distance(near) <= 2 => {
                Self::custom(format_args!("unknown property {name}; did you mean {near}?"))
            }
            Some(_) => Self::custom(format_args!("unknown property {name}; expected {}", known.join(", "))),
            None => Self::custom(format_args!("unknown property {name}")),
        }
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("{name} is required"))
    }
}

fn in_plain_words(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "a boolean" => "true or false".to_owned(),
        "a sequence" => "a list".to_owned(),
        "a string" => "text".to_owned(),
        "u8" => "a whole number from 0 to 255".to_owned(),
        "u16" => "a whole number from 0 to 65535".to_owned(),
        "u32" | "u64" | "usize" => "a whole number, 0 or more".to_owned(),
        "i8" | "i16" | "i32" | "i64" => "a whole number".to_owned(),
        "f32" | "f64" => "a number".to_owned(),
        name if name.starts_with("struct ") => "a map".to_owned(),
        _ => expected,
    }
}
