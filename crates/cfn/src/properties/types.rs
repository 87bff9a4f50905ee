//! Property types that convert from text wherever they are used, even below `#[serde(flatten)]`.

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

/// A duration in any form that [`gco_resume::parse_duration`] reads, such as `600` or `1h30m`. At most a year.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeout(pub Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Option<String> = from_value(Value::deserialize(deserializer)?).ok();
        text.and_then(|text| gco_resume::parse_duration(&text))
            .filter(|timeout| *timeout <= Duration::from_secs(365 * 24 * 3600))
            .map(Self)
            .ok_or_else(|| D::Error::custom("expected seconds, or a duration such as 90s, 10m or 1h30m"))
    }
}
