//! Several clusters as one table.

use super::{Section, style};
use crate::output::{self, CYAN, DIM, GREEN, RED, paint};
use crate::terminal::{cut, wrap};

/// What the columns take besides the environment's and the cluster's.
const OTHER_COLUMNS: usize = 49;
const TROUBLES_SHOWN: usize = 3;

pub fn is_fleet(sections: &[Section]) -> bool {
    sections.len() > 1 && sections.iter().all(|section| section.place.is_some())
}

/// A line for each section, which ends in its item of `last`.
pub fn grid(sections: &[Section], title: &str, last: impl Iterator<Item = String>) -> String {
    let places = || sections.iter().map(|section| section.place.clone().unwrap_or_default());
    let room = crate::terminal::page_columns().saturating_sub(OTHER_COLUMNS).max(20);
    let for_names =
        places().map(|place| place.environment.len()).max().unwrap_or_default().clamp(3, room * 2 / 3);
    let cells = sections.iter().zip(places()).zip(last).map(|((section, place), last)| {
        let run = section.run();
        vec![
            cut(&place.environment, for_names),
            place.wave.to_string(),
            cut(&place.cluster, room - for_names),
            section.region.clone().unwrap_or_default(),
            run.map_or("-".to_owned(), |run| run.generation.to_string()),
            last,
        ]
    });
    output::table(&["ENV", "WAVE", "CLUSTER", "REGION", "RUN", title], cells)
}

/// The status of each, with its first failures below it.
pub fn table(sections: &[Section], columns: usize) -> String {
    let word = |section: &Section| {
        let Ok(report) = &section.report else { return paint(RED, "error") };
        let count =
            format!("{}/{}", report.rows.iter().filter(|row| row.is_healthy()).count(), report.rows.len());
        match (report.is_healthy(), report.is_settled()) {
            _ if report.rows.is_empty() => paint(DIM, "not deployed"),
            (true, _) => paint(GREEN, format!("healthy {count}")),
            (false, false) => paint(CYAN, format!("running {count}")),
            (false, true) => paint(RED, format!("failed {count}")),
        }
    };
    let grid = grid(sections, "STATUS", sections.iter().map(word));
    let mut lines = grid.lines();
    let mut text = lines.next().unwrap_or_default().to_owned() + "\n";
    for (line, section) in lines.zip(sections) {
        text += &format!("{line}\n");
        let rows = section.report.iter().flat_map(|report| &report.rows);
        let mut troubles: Vec<_> = rows.filter(|row| row.is_settled() && !row.is_healthy()).collect();
        troubles.sort_by_key(|row| row.status != "failed");
        // What is only blocked or stale follows from a failure, if there is one.
        let first = troubles.first().map(|row| row.status.clone());
        let troubles = troubles.iter().filter(|row| Some(&row.status) == first.as_ref()).take(TROUBLES_SHOWN);
        let troubles = troubles.map(|row| (style(row), format!("{}: {}", row.name, row.message)));
        for (style, trouble) in
            section.report.as_ref().err().map(|error| (RED, error.clone())).into_iter().chain(troubles)
        {
            text += &(paint(style, wrap(&trouble, "    ", Some(columns)).join("\n")) + "\n");
        }
    }
    text
}
