use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::from_value;

macro_rules! coerced {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Serialize)]
        pub struct $name(pub $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                from_value(Value::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
            }
        }
    };
}

coerced! {
    /// A boolean, or its text.
    #[derive(Copy, Debug, Eq)]
    Flag(bool)
}
coerced! {
    /// A whole number, or its text.
    #[derive(Copy, Debug, Eq)]
    Integer(i64)
}
coerced! {
    /// A list of texts, or one JSON or comma-separated text.
    #[derive(Debug, Eq)]
    List(Vec<String>)
}
coerced! {
    /// A map, or one JSON or YAML text. Only the text keeps the types of its scalars through CloudFormation.
    Document(Map<String, Value>)
}

impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Seconds (`600`), or a duration as Go writes it (`600s`, `10m`, `1h30m`, `1.5s`, `250ms`). At most a year.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeout(pub Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Option<String> = from_value(Value::deserialize(deserializer)?).ok();
        text.and_then(|text| seconds(text.trim()))
            .filter(|&seconds| seconds <= 365.0 * 86_400.0)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .map(Self)
            .ok_or_else(|| D::Error::custom("expected seconds, or a duration such as 90s, 10m or 1h30m"))
    }
}

fn seconds(text: &str) -> Option<f64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (mut total, mut rest) = (0.0, text);
    while let Some(length) = rest.find(|character| !is_numeric(character)) {
        let (amount, tail) = rest.split_at(length);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            "ms" => 0.001,
            _ => return None,
        };
        total += amount.parse::<f64>().ok()? * scale;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
    text.parse().ok()
}
