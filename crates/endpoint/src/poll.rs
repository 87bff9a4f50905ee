//! Repeating an attempt until it is done or the deadline comes.

use std::time::Duration;

use gco_resume::Progress;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Global Accelerator may refuse to add what is there or remove what is not, which a stale read
/// leads to. So a refusal counts only once fresh reads have led to it this often.
const REFUSALS: u32 = 4;

pub(crate) async fn until<T, F>(
    deadline: Instant,
    mut attempt: impl FnMut() -> F,
) -> Result<Progress<T>, Error>
where
    F: Future<Output = Result<Progress<T>, Error>>,
{
    let (mut awaited, mut pause, mut refusals) = ("an answer from AWS".to_owned(), FIRST_PAUSE, 0);
    while Instant::now() < deadline {
        let Ok(outcome) = timeout_at(deadline, Box::pin(attempt())).await else { break };
        awaited = match outcome {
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
        sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Ok(Progress::Pending(format!("waiting for {awaited}")))
}
