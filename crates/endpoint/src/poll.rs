//! Repeating an attempt until it is done or the deadline comes.

use std::time::Duration;

use gco_resume::{Backoff, Progress, Resumable};
use tokio::time::{Instant, timeout_at};

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many `InvalidArgumentException`s fail the call. After a stale read we may add an endpoint that is there
/// already, or remove one that is gone, and Global Accelerator may refuse that. A fresh read cures it.
const REFUSALS: u32 = 4;

/// Repeats `attempt` while it is pending or fails transiently. At `deadline` it is cancelled, and the result is
/// pending.
pub(crate) async fn until<T, F: Future<Output = Resumable<T, Error>>>(
    deadline: Instant,
    mut attempt: impl FnMut() -> F,
) -> Result<Progress<T>, Error> {
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
    let (mut awaited, mut refusals) = ("an answer from AWS".to_owned(), 0);
    while Instant::now() < deadline {
        let Ok(outcome) = timeout_at(deadline, Box::pin(attempt())).await else { break };
        awaited = match Progress::of(outcome) {
            Ok(Progress::Pending(awaited)) => awaited,
            Err(error) if error.is_transient() => format!("a retry: {error}"),
            Err(Error::Aws(error))
                if error.has_code("InvalidArgumentException") && refusals + 1 < REFUSALS =>
            {
                refusals += 1;
                format!("a retry: {error}")
            }
            settled => return settled,
        };
        backoff.pause(deadline).await;
    }
    Ok(Progress::Pending(format!("waiting for {awaited}")))
}
