//! Pauses between tries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Retryable;

/// Pauses that double up to a limit. Each is shortened at random by up to half, so that workers spread out.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

/// From 100 ms to 4 s, which suits an API server.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(4))
    }
}

impl Backoff {
    /// The first pause is at most `first`, and none is above `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // backon's jitter adds up to the whole delay, so it is given half of each.
        let delays = ExponentialBuilder::new().with_min_delay(first / 2).with_max_delay(longest / 2);
        Self(delays.with_jitter().without_max_times().build())
    }

    /// Sleeps before another try, until `deadline` at the latest. Returns false at once if that has passed.
    pub async fn pause(&mut self, deadline: Instant) -> bool {
        self.pause_at_least(Duration::ZERO, deadline).await
    }

    /// As [`Self::pause`], after a delay that the server asked for. Returns false at once if that does not fit.
    pub async fn pause_at_least(&mut self, least: Duration, deadline: Instant) -> bool {
        let earliest = Instant::now() + least;
        if earliest < deadline {
            sleep_until(deadline.min(earliest + self.0.next().unwrap_or_default())).await;
        }
        earliest < deadline
    }

    /// Calls `attempt`, and up to `retries` times more while its error is transient.
    pub async fn retry<T, E: Retryable, F>(
        self,
        retries: usize,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        for delay in self.0.take(retries) {
            match attempt().await {
                Err(error) if error.is_transient() => tracing::debug!(%error, "retrying"),
                result => return result,
            }
            sleep(delay).await;
        }
        attempt().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn pauses_double_up_to_the_limit_and_never_run_out() {
        let limits = [1, 2, 4].into_iter().chain(std::iter::repeat_n(6, 500)).map(|seconds| SECOND * seconds);
        let mut backoff = Backoff::new(SECOND, SECOND * 6);
        for limit in limits {
            let delay = backoff.0.next().unwrap();
            assert!(limit / 2 <= delay && delay <= limit, "{delay:?} for {limit:?}");
        }
    }

    #[tokio::test]
    async fn a_pause_ends_at_the_deadline_and_none_begins_after_it() {
        let (mut backoff, deadline) = (Backoff::new(SECOND * 600, SECOND * 600), Instant::now() + SECOND / 5);
        assert!(!backoff.pause_at_least(SECOND * 600, deadline).await);
        assert!(backoff.pause(deadline).await);
        assert!(deadline <= Instant::now() && Instant::now() < deadline + SECOND * 60);
        assert!(!backoff.pause(deadline).await);
    }

    #[derive(Debug, PartialEq, thiserror::Error)]
    #[error("transient: {0}")]
    struct Flaky(bool);

    impl Retryable for Flaky {
        fn is_transient(&self) -> bool {
            self.0
        }
    }

    #[tokio::test]
    async fn only_a_transient_error_is_retried() {
        for (transient, expected) in [(true, 4), (false, 1)] {
            let mut calls = 0;
            let attempt = || {
                calls += 1;
                std::future::ready(Err::<(), _>(Flaky(transient)))
            };
            let result = Backoff::new(SECOND / 1000, SECOND).retry(3, attempt).await;
            assert_eq!((result, calls), (Err(Flaky(transient)), expected));
        }
    }
}
