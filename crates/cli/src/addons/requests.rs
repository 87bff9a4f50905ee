//! The remote charts that a project asks for, over its environments.

use anyhow::{Context, Result};
use gco_catalog::{Bundle, Choice, Entry, Lock, Locked};
use gco_converge::{chart_source, lock};
use gco_source::ChartSource;

/// One entry's request for one chart and version.
pub struct Request {
    pub entry: Entry,
    /// The environments that ask for this. Empty if the entry does so by itself.
    pub environments: Vec<String>,
    /// Without the lock's pin.
    pub source: ChartSource,
    /// What the lock knows it by.
    pub key: (String, String),
}

impl Request {
    pub fn locked_in<'a>(&self, lock: &'a Lock) -> Option<&'a Locked> {
        lock.find(&self.key.0, &self.key.1)
    }

    pub fn name(&self) -> String {
        match &self.environments[..] {
            [] => self.entry.name.clone(),
            environments => format!("{} ({})", self.entry.name, environments.join(", ")),
        }
    }
}

/// Each distinct request, in file order. Its entry is enabled if any of the choices enables it.
pub fn of(bundle: &Bundle, choices: &[Choice]) -> Result<Vec<Request>> {
    let mut requests: Vec<Request> = Vec::new();
    for choice in choices {
        for entry in bundle.catalog().layered_entries(choice)? {
            if entry.local_path().is_some() {
                continue;
            }
            let source = chart_source(&entry).with_context(|| entry.name.clone())?;
            let key = lock::request(&source);
            let is_same = |known: &&mut Request| {
                (&known.entry.name, &known.key, &known.entry.verify) == (&entry.name, &key, &entry.verify)
            };
            match requests.iter_mut().find(is_same) {
                None => {
                    let environments = choice.environment.iter().cloned().collect();
                    requests.push(Request { entry, environments, source, key });
                }
                Some(known) => {
                    if !known.environments.is_empty() {
                        known.environments.extend(choice.environment.clone());
                    }
                    if entry.enabled && !known.entry.enabled {
                        (known.entry, known.source) = (entry, source);
                    }
                }
            }
        }
    }
    Ok(requests)
}

/// The start of a digest, for a table.
pub fn short(digest: &str) -> String {
    digest.chars().take("sha256:".len() + 12).collect()
}
