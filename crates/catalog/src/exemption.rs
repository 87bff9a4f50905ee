//! The items of an entry's `skip_validation`.

use std::fmt;

use serde::{Deserialize, Serialize};

const ANY: &str = "*";

/// Objects that validation leaves out, written `Kind/name` or, as messages name them, `Kind/namespace/name`. The name
/// may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exemption {
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl Exemption {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, None, name),
            [kind, namespace, name] if gco_chart::is_dns_label(namespace) => (kind, Some(namespace), name),
            _ => return None,
        };
        let is_kind = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric());
        let is_name = name == ANY || !(name.is_empty() || name.contains(ANY));
        (is_kind && is_name).then(|| Self {
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }

    /// Whether it names this object. The case of the kind does not matter.
    pub fn covers(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind)
            && (self.namespace.is_none() || self.namespace.as_deref() == namespace)
            && (self.name == ANY || self.name == name)
    }
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_names_a_kind_and_a_name_or_every_name() {
        let covers = |text| Exemption::parse(text).map(|item| item.covers("Service", Some("shop"), "web"));
        for text in ["Service/web", "service/web", "Service/shop/web", "Service/*", "Service/shop/*"] {
            assert_eq!(covers(text), Some(true), "{text}");
        }
        for text in ["Ingress/web", "Service/we", "Service/other/web"] {
            assert_eq!(covers(text), Some(false), "{text}");
        }
        for text in
            ["true", "Service", "Service/", "/web", "*/web", "Service/web-*", "Service//web", "a/b/c/d"]
        {
            assert_eq!(covers(text), None, "{text}");
        }
    }
}
