//! Trying again after a transient failure.

use std::time::Duration;

use crate::Error;

/// The longest pause before each retry, in milliseconds. Longer outages are the caller's to wait out.
const PAUSES: [u64; 3] = [250, 1000, 3000];

pub(crate) async fn transient<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    for pause in PAUSES {
        match attempt().await {
            Err(error) if error.is_transient() => tracing::debug!(%error, "retrying a download"),
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause))).await;
    }
    attempt().await
}
