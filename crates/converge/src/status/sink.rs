//! Where status rows go.

use std::time::Duration;

use async_trait::async_trait;
use gco_resume::clock;

use super::Row;
use crate::backoff;
use crate::cloud::Parameters;

/// How long one row may hold up a step. Throttling has normally passed by then.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// Where progress is shown. It cannot fail a step.
#[async_trait]
pub trait StatusSink: Send + Sync {
    /// Shows a row, in place of any earlier one of its name.
    async fn post(&self, row: &Row);

    /// Removes the row of a chart that has left the catalog.
    async fn erase(&self, _name: &str) {}
}

/// Shows nothing.
pub struct Silent;

#[async_trait]
impl StatusSink for Silent {
    async fn post(&self, _row: &Row) {}
}

pub(crate) struct SsmSink(pub Parameters);

#[async_trait]
impl StatusSink for SsmSink {
    async fn post(&self, row: &Row) {
        let (value, deadline) = (row.encode(), clock::after(WRITE_TIMEOUT));
        let write = async {
            let mut backoff = backoff();
            loop {
                match self.0.put(&row.name, &value).await {
                    Err(error) if error.is_transient() && backoff.pause(deadline).await => {}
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
