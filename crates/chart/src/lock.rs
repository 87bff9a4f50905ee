//! The digest in `Chart.lock`, which must be Helm's for each tool to accept the other's file.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use crate::{Dependency, Lock};

impl Lock {
    /// Locks each of the `wanted` dependencies at the version beside it. Repository aliases must be resolved already.
    pub fn new(wanted: &[Dependency], versions: impl IntoIterator<Item = String>) -> Self {
        let pin = |(dependency, version): (&Dependency, String)| Dependency {
            name: dependency.name.clone(),
            repository: dependency.repository.clone(),
            version,
            ..Dependency::default()
        };
        let locked: Vec<_> = wanted.iter().zip(versions).map(pin).collect();
        Self {
            generated: jiff::Timestamp::now().to_string(),
            digest: hash(&(wanted, &locked)),
            dependencies: Some(locked),
        }
    }

    /// Whether the lock was made for these dependencies, and has not been edited since.
    pub fn matches(&self, wanted: &[Dependency]) -> bool {
        #[derive(Serialize)]
        struct Helm2<'a> {
            dependencies: &'a [Dependency],
        }
        self.digest == hash(&(wanted, &self.dependencies))
            || self.digest == hash(&Helm2 { dependencies: wanted })
    }
}

/// The SHA-256 of the JSON that Go writes, which escapes more characters than it must.
fn hash(data: &impl Serialize) -> String {
    let mut json = serde_json::to_string(data).unwrap_or_default();
    for escaped in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(escaped, &format!("\\u{:04x}", u32::from(escaped)));
    }
    format!("sha256:{}", hex::encode(digest(&SHA256, json.as_bytes())))
}
