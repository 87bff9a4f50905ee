use async_trait::async_trait;

use super::Row;
use crate::clock::{self, Backoff};
use crate::cloud::Parameters;

/// How long one row may hold up a step. Throttling has normally passed by then.
const PATIENCE_SECONDS: u64 = 20;

/// Where progress is shown. It cannot fail a step.
#[async_trait]
pub trait Board: Send + Sync {
    async fn post(&self, row: &Row);

    /// Removes the row of a chart that has left the catalog.
    async fn erase(&self, _name: &str) {}
}

/// Shows nothing.
pub struct Silent;

#[async_trait]
impl Board for Silent {
    async fn post(&self, _row: &Row) {}
}

pub(crate) struct SsmBoard(pub Parameters);

#[async_trait]
impl Board for SsmBoard {
    async fn post(&self, row: &Row) {
        let (value, deadline) = (row.encode(), clock::from_now(PATIENCE_SECONDS));
        let write = async {
            let mut backoff = Backoff::new();
            loop {
                match self.0.put(&row.name, &value).await {
                    Err(error) if error.is_transient() => backoff.sleep_within(deadline).await,
                    result => return result.map_err(|error| error.to_string()),
                }
            }
        };
        let result = tokio::time::timeout_at(deadline, write).await;
        if let Err(error) = result.unwrap_or_else(|_| Err("SSM stayed busy".to_owned())) {
            tracing::warn!(step = row.name, error, "the status row was not written and will read as stale");
        }
    }

    async fn erase(&self, name: &str) {
        if let Err(error) = self.0.delete(name).await {
            tracing::warn!(step = name, %error, "the old status row was not removed");
        }
    }
}

/// Escapes the braces inside a flat JSON object's strings, which any JSON reader undoes.
pub(super) fn without_double_braces(object: &str) -> String {
    let inside = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
    format!("{{{}}}", inside.replace('{', "\\u007b").replace('}', "\\u007d"))
}
