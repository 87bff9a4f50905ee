//! The enums, version and tags among the properties.

use std::fmt;

use gco_cfn::properties::from_value;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::tags::Tags;

/// An enum whose variants have the given spellings in properties and in the EKS API.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }

            pub fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.as_str() == text)
            }
        }
    };
}

spelled! {
    /// In the one order in which a cluster can pass through them.
    AuthenticationMode { ConfigMap = "CONFIG_MAP", ApiAndConfigMap = "API_AND_CONFIG_MAP", Api = "API" }
}
spelled! {
    LogType {
        Api = "api",
        Audit = "audit",
        Authenticator = "authenticator",
        ControllerManager = "controllerManager",
        Scheduler = "scheduler",
    }
}
spelled! { SupportType { Standard = "STANDARD", Extended = "EXTENDED" } }
spelled! { IpFamily { Ipv4 = "ipv4", Ipv6 = "ipv6" } }
spelled! {
    EgressMode { AwsManaged = "AWS_MANAGED", CustomerRouted = "CUSTOMER_ROUTED", CustomerIsolated = "CUSTOMER_ISOLATED" }
}

/// Kubernetes 1.x, by its minor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("1.")?.parse().ok().filter(|&minor| minor >= 10).map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| {
            D::Error::custom(
                "expected a minor version such as '1.34', in quotes: YAML reads a bare 1.30 as 1.3",
            )
        })
    }
}

/// A map, or CloudFormation's list of `Key` and `Value`.
#[derive(Default)]
pub struct TagSet(pub Tags);

impl<'de> Deserialize<'de> for TagSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase", deny_unknown_fields)]
        struct Pair {
            key: String,
            value: String,
        }
        let tags = match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => from_value::<Vec<Pair>>(list)
                .map(|pairs| pairs.into_iter().map(|pair| (pair.key, pair.value)).collect()),
            map => from_value(map),
        };
        tags.map(Self).map_err(D::Error::custom)
    }
}
