//! Turns statuses and plans into text. `columns` is the terminal's width, or `None` in a pipe.

pub mod diff;
pub mod fleet;
mod live;
pub mod markdown;
pub mod plan;
pub mod rows;
pub mod timeline;

use anstyle::Style;
use gco_converge::status::{Report, Row, RunInfo};

pub use self::live::LiveView;
use super::target::Place;
use crate::output::{CYAN, DIM, GREEN, RED, YELLOW};

/// One deployment's status, or why it cannot be read.
pub struct Section {
    pub title: String,
    /// `None` for a run from this machine.
    pub region: Option<String>,
    pub place: Option<Place>,
    pub report: Result<Report, String>,
}

impl Section {
    pub fn run(&self) -> Option<&RunInfo> {
        self.report.as_ref().ok()?.run.as_ref()
    }

    pub fn is_healthy(&self) -> bool {
        self.report.as_ref().is_ok_and(Report::is_healthy)
    }
}

/// The colour of a row's status.
fn style(row: &Row) -> Style {
    match row.status.as_str() {
        _ if row.is_healthy() => GREEN,
        "running" => CYAN,
        "pending" => DIM,
        "blocked" | "stale" | "teardown-active" => YELLOW,
        _ => RED,
    }
}

/// Many messages begin with their status.
pub fn without_status<'a>(status: &str, message: &'a str) -> &'a str {
    let (first, rest) = message.split_once(' ').unwrap_or((message, ""));
    if first.trim_end_matches(':') == status { rest } else { message }
}

/// `0.4s`, `12s`, `3m05s` or `1h02m`.
pub fn duration(seconds: f64) -> String {
    let whole = seconds.max(0.0).round() as u64;
    match whole {
        0..10 => format!("{:.1}s", seconds.max(0.0)),
        10..60 => format!("{whole}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}

pub fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}

/// `1 chart`, `2 charts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
