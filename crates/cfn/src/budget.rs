//! Divides an invocation's time between the handler and the answer to CloudFormation.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// The division of one invocation's time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The handler should return by now.
    pub work: Instant,
    /// The handler is abandoned now.
    pub cutoff: Instant,
    /// Lambda ends the invocation now.
    pub end: Instant,
}

impl Budget {
    /// `give_up` is when the request as a whole must be answered, if it has such a limit.
    pub fn new(now: Instant, end: Instant, give_up: Option<Instant>) -> Self {
        let cutoff = end - share(now, end, 4, 20);
        let cutoff = give_up.map_or(cutoff, |give_up| give_up.min(cutoff));
        Self { work: cutoff - share(now, cutoff, 5, 45), cutoff, end }
    }
}

/// When to fail a request that CloudFormation waits `timeout` for. This is up to 90 s early, because CloudFormation's
/// timer started before the event was received.
pub(crate) fn give_up_at(received: SystemTime, timeout: Duration) -> SystemTime {
    received + timeout - (timeout / 5).min(Duration::from_secs(90))
}

pub(crate) fn to_instant(time: SystemTime) -> Instant {
    gco_resume::clock::after(time.duration_since(SystemTime::now()).unwrap_or_default())
}

fn share(from: Instant, to: Instant, divisor: u32, at_most_seconds: u64) -> Duration {
    (to.saturating_duration_since(from) / divisor).min(Duration::from_secs(at_most_seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadlines_stay_in_order_however_short_the_invocation() {
        let now = Instant::now();
        for seconds in [0, 1, 3, 60, 900] {
            let budget = Budget::new(now, now + Duration::from_secs(seconds), None);
            assert!(now <= budget.work && budget.work <= budget.cutoff && budget.cutoff <= budget.end);
            assert!(budget.work - now >= Duration::from_secs(seconds) / 2);
        }
    }

    #[test]
    fn a_request_that_ends_first_shortens_the_work() {
        let now = Instant::now();
        let give_up = now + Duration::from_secs(10);
        let budget = Budget::new(now, now + Duration::from_secs(900), Some(give_up));
        assert_eq!((budget.work - now, budget.cutoff), (Duration::from_secs(8), give_up));
    }
}
