//! A bar chart of a run, which shows where its time went.

use std::collections::{HashMap, HashSet};

use gco_converge::status::Row;

use super::{duration, style};
use crate::output::{DIM, paint};
use crate::terminal::cut;

/// When a step began and ended; a running one ends `now`.
pub fn span(row: &Row, now: f64) -> Option<(f64, f64)> {
    let start = row.started_at?;
    Some((start, row.finished_at.or((row.status == "running").then_some(now))?.max(start)))
}

/// The last step to end, the one that it waited for, and so on back.
pub fn critical_path(rows: &[Row], now: f64) -> HashSet<&str> {
    let by_name: HashMap<&str, &Row> = rows.iter().map(|row| (row.name.as_str(), row)).collect();
    let ends = rows.iter().filter_map(|row| Some((span(row, now)?.1, row)));
    let mut step = ends.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, row)| row);
    let mut path = HashSet::new();
    while let Some(row) = step.filter(|row| path.insert(row.name.as_str())) {
        step = row.waited_for.as_deref().and_then(|name| by_name.get(name).copied());
    }
    path
}

pub fn chart(all: &[Row], columns: Option<usize>, now: f64) -> String {
    let mut steps: Vec<_> = all.iter().filter_map(|row| Some((span(row, now)?, row))).collect();
    steps.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let Some(&((first, _), _)) = steps.first() else { return "No step has started.\n".to_owned() };
    let total = steps.iter().map(|((_, end), _)| end - first).fold(0.001, f64::max);
    let critical = critical_path(all, now);

    let columns = columns.unwrap_or(80).min(140);
    let names = steps.iter().map(|(_, row)| row.name.chars().count()).max().unwrap_or(0).min(columns * 2 / 5);
    // The mark, the name and the time, with a space after each.
    let room = columns - names - 11;
    let mut text = String::new();
    for ((start, end), row) in steps {
        let cell = |time: f64| ((time - first) / total * room as f64).round() as usize;
        let from = cell(start).min(room - 1);
        let (mark, fill) = if critical.contains(row.name.as_str()) { ('*', "█") } else { (' ', "░") };
        let bar = paint(style(row), fill.repeat(cell(end).saturating_sub(from).max(1)));
        text += &format!(
            "{mark} {:names$} {:>6} {:from$}{bar}\n",
            cut(&row.name, names),
            duration(end - start),
            ""
        );
    }
    let axis = format!(
        "{:<width$}0{:>rest$}",
        "* critical path",
        duration(total),
        width = names + 10,
        rest = room - 1
    );
    text + &paint(DIM, axis) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_follows_what_the_last_step_waited_for() {
        let row = |name: &str, start: f64, end: f64, waited_for: &str| Row {
            name: name.to_owned(),
            started_at: Some(start),
            finished_at: Some(end),
            waited_for: Some(waited_for.to_owned()),
            ..Row::default()
        };
        let rows = [
            row("base", 0.0, 10.0, "last"),
            row("long", 10.0, 70.0, "base"),
            row("last", 70.0, 100.0, "long"),
        ];
        let rows = [&rows[..], &[row("beside", 10.0, 20.0, "base"), row("instant", 99.9, 99.9, "")]].concat();
        assert_eq!(critical_path(&rows, 0.0), HashSet::from(["base", "long", "last"]));
        assert!(chart(&rows, Some(80), 0.0).lines().all(|line| crate::output::width(line) <= 80));
    }
}
