//! Timeouts as users write them, in `charts.yaml`, resource properties and flags.

use std::time::Duration;

use jiff::SignedDuration;

/// Reads seconds (`600`), Go's form (`1h30m`, `1.5s`), words (`10 minutes`) or ISO 8601 (`PT10M`), in either case.
///
/// `None` for anything else, or a negative duration. The caller sets the range.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    match text.parse::<SignedDuration>() {
        Ok(duration) => duration.try_into().ok(),
        Err(_) => Duration::try_from_secs_f64(text.parse().ok().or_else(|| go_seconds(&text))?).ok(),
    }
}

/// Go also takes units in any order and a fraction on each (`30m1.5h`), which jiff refuses.
fn go_seconds(text: &str) -> Option<f64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (amount, rest) = text.split_at(text.find(|character| !is_numeric(character))?);
    let amounts =
        std::iter::once(amount).chain(rest.split(|next| !is_numeric(next)).filter(|part| !part.is_empty()));
    let mut units = rest.split(is_numeric).filter(|unit| !unit.is_empty());
    let scale = |unit| {
        [("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 0.001)].into_iter().find(|known| known.0 == unit)
    };
    amounts.map(|amount| Some(amount.parse::<f64>().ok()? * scale(units.next()?)?.1)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        let ninety_minutes = [
            "5400",
            " 5400.0 ",
            "5.4e3",
            "90m",
            "90M",
            "1h30m",
            "1h30m0s",
            "1.5h",
            "30m1h",
            ".5h60m",
            "45m45m",
            "5400000ms",
            "90 minutes",
            "1 hour 30 min",
            "1h, 30m",
            "PT1H30M",
            "01:30:00",
        ];
        for text in ninety_minutes {
            assert_eq!(parse_duration(text), Some(Duration::from_secs(5400)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "soon",
            "m",
            "-1",
            "-1s",
            "1h30",
            "m5",
            "1.2.3s",
            "1 hour ago",
            "2d",
            "nan",
            "inf",
            "1e99",
            "é",
        ] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
