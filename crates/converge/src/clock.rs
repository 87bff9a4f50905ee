//! Wall time, which unlike an `Instant` means the same to the next invocation.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

pub(crate) fn now_millis() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}

/// Unix seconds, to the millisecond.
pub(crate) fn now() -> f64 {
    now_millis() as f64 / 1000.0
}

/// When `budget` runs out, counted from `started_at`.
pub(crate) fn end_of(budget: Duration, started_at: f64) -> Instant {
    const LONGEST: Duration = Duration::from_secs(24 * 3600);
    let spent = Duration::try_from_secs_f64(now() - started_at).unwrap_or_default();
    Instant::now() + budget.min(LONGEST).saturating_sub(spent)
}

pub(crate) fn from_now(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}

/// Exponential delays with jitter.
pub(crate) struct Backoff {
    next: Duration,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(15);

    pub fn new() -> Self {
        Self { next: Duration::from_millis(250) }
    }

    pub async fn sleep_within(&mut self, deadline: Instant) {
        let delay = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).min(Self::LONGEST);
        tokio::time::sleep_until(deadline.min(Instant::now() + delay)).await;
    }
}
