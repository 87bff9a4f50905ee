//! Time across invocations.
//!
//! An `Instant` means nothing to another process. So a record stores the `SystemTime` at which a wait began, and each
//! invocation turns that into a deadline of its own with [`expiry`].

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// Keeps an absurd timeout from overflowing an `Instant`.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The deadline that is `timeout` from now.
pub fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST)
}

/// The deadline that is `timeout` after `start`. It is now if that has passed.
pub fn expiry(start: SystemTime, timeout: Duration) -> Instant {
    after(timeout.saturating_sub(age(start)))
}

/// How long ago `time` was. Zero if another machine's clock put it in the future.
pub fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// Milliseconds since 1970.
pub fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}

/// The present time, in milliseconds since 1970.
pub fn now_millis() -> u64 {
    unix_millis(SystemTime::now())
}

/// Stores an optional time as seconds since 1970, to the millisecond: `#[serde(with = "clock::unix_seconds")]`.
pub mod unix_seconds {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Duration, SystemTime, UNIX_EPOCH};

    /// The number that is stored.
    pub fn of(time: SystemTime) -> f64 {
        super::unix_millis(time) as f64 / 1000.0
    }

    /// Writes a number, or null.
    pub fn serialize<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(of).serialize(serializer)
    }

    /// Reads a number, or null.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SystemTime>, D::Error> {
        let time =
            |seconds: f64| UNIX_EPOCH.checked_add(Duration::from_millis((seconds * 1000.0).round() as u64));
        Ok(Option::deserialize(deserializer)?.and_then(time))
    }
}

/// Stores a time as RFC 3339 text: `#[serde(with = "clock::rfc3339")]`.
pub mod rfc3339 {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

    use super::SystemTime;

    /// Writes the time in UTC.
    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        jiff::Timestamp::try_from(*time).map_err(S::Error::custom)?.serialize(serializer)
    }

    /// Reads a time with any offset.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        jiff::Timestamp::deserialize(deserializer).map(SystemTime::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_counts_from_its_stored_start() {
        let (now, minute) = (SystemTime::now(), Duration::from_secs(60));
        let left = |start, timeout| expiry(start, timeout).saturating_duration_since(Instant::now());
        assert!((minute * 3..=minute * 4).contains(&left(now - minute, minute * 5)));
        assert_eq!(left(now - minute * 6, minute * 5), Duration::ZERO);
        assert!(left(now + minute * 60, minute) <= minute);
        assert!(left(now, Duration::MAX) > minute);
    }

    #[test]
    fn stored_times_are_written_back_unchanged() {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Record {
            #[serde(with = "unix_seconds")]
            number: Option<SystemTime>,
            #[serde(with = "rfc3339")]
            text: SystemTime,
        }
        let stored = r#"{"number":1798562910.123,"text":"2026-12-29T16:48:30.123Z"}"#;
        let record: Record = serde_json::from_str(stored).unwrap();
        assert_eq!(record.number, Some(record.text));
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
