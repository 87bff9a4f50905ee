//! Shows a run while it goes: redrawn in place on a terminal, and as a log of changes elsewhere.

use std::collections::HashMap;

use anyhow::Result;
use gco_converge::status::{Report, Row};

use super::{Section, fleet, now, rows, style, timeline, without_status};
use crate::output::{self, Format, paint};
use crate::terminal::{self, Canvas, cut};

/// The display of a run that is under way.
pub struct LiveView {
    format: Format,
    timeline: bool,
    canvas: Option<Canvas>,
    /// The width of a logged line, if it has a limit.
    columns: Option<usize>,
    /// The line last logged for each section and row.
    logged: HashMap<(usize, String), String>,
}

impl LiveView {
    pub fn new(format: Format, timeline: bool) -> Self {
        let canvas = (format == Format::Table && Canvas::is_possible()).then(Canvas::default);
        Self { format, timeline, canvas, columns: None, logged: HashMap::new() }
    }

    pub fn within(self, columns: usize) -> Self {
        Self { columns: Some(columns), ..self }
    }

    pub fn clear(&mut self) -> Result<()> {
        self.canvas.as_mut().map_or(Ok(()), Canvas::clear)
    }

    pub fn show(&mut self, sections: &[Section]) -> Result<()> {
        let Some((columns, lines)) = terminal::size().filter(|_| self.canvas.is_some()) else {
            self.log(sections);
            return Ok(());
        };
        if fleet::is_fleet(sections) && !self.timeline {
            return self
                .canvas
                .as_mut()
                .map_or(Ok(()), |canvas| canvas.draw(&fleet::table(sections, columns)));
        }
        let frame = |keep: fn(&Row) -> bool| {
            rows::sections(sections, Some(columns), |report| match self.timeline {
                true => timeline::chart(&report.rows, Some(columns), now()),
                false => rows::table(
                    &report.rows.iter().filter(|row| keep(row)).cloned().collect::<Vec<_>>(),
                    Some(columns),
                    now(),
                ),
            })
        };
        // If the screen is too short, hide the healthy rows, and then the pending ones.
        let filters: [fn(&Row) -> bool; 2] = [|_| true, |row| !row.is_healthy()];
        let fitting = filters.into_iter().map(frame).find(|frame| frame.lines().count() < lines);
        let frame = fitting.unwrap_or_else(|| frame(|row| !row.is_healthy() && row.status != "pending"));
        self.canvas.as_mut().map_or(Ok(()), |canvas| canvas.draw(&frame))
    }

    fn log(&mut self, sections: &[Section]) {
        for (index, section) in sections.iter().enumerate() {
            let name = section.place.as_ref().map(|place| &place.environment).or(section.region.as_ref());
            let prefix =
                name.filter(|_| sections.len() > 1).map(|name| format!("{name} ")).unwrap_or_default();
            for row in
                section.report.iter().flat_map(|report| &report.rows).filter(|row| row.status != "pending")
            {
                let status = paint(style(row), &row.status);
                let message = without_status(&row.status, &row.message);
                let start = format!("{prefix}{}: {status} ", row.name);
                let room = self.columns.map_or(200, |columns| columns.saturating_sub(output::width(&start)));
                let line = start + &cut(message, room);
                if self.logged.insert((index, row.name.clone()), line.clone()).as_ref() != Some(&line) {
                    output::note(line.trim_end());
                }
            }
        }
    }

    /// Prints the final state in full, in place of the last frame.
    pub fn finish(&mut self, sections: &[Section]) -> Result<()> {
        self.clear()?;
        let columns = terminal::columns();
        let body = |report: &Report| {
            let mut text = rows::table(&report.rows, columns, now());
            if self.timeline {
                text += &format!("\n{}", timeline::chart(&report.rows, columns, now()));
            }
            if let Some(run) = report.run.as_ref().filter(|run| !run.execution_arn.is_empty()) {
                text += &format!("\nExecution: {}\n", rows::execution_link(&run.execution_arn));
            }
            text
        };
        output::emit(self.format, &rows::records(sections), || {
            match fleet::is_fleet(sections) && !self.timeline {
                true => fleet::table(sections, terminal::page_columns()),
                false => rows::sections(sections, columns, body),
            }
        })
    }
}
