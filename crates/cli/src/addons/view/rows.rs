//! The status table, and its form for programs.

use std::collections::BTreeMap;

use gco_aws::Arn;
use gco_converge::status::{Report, Row};
use serde::Serialize;

use super::{Section, duration, style, timeline};
use crate::output::{self, BOLD, RED, YELLOW, paint};
use crate::terminal::{cut, wrap};

const MESSAGE_COLUMNS_IN_A_PIPE: usize = 80;

/// One item of `-o json`. Scripts rely on it: every key is always there, and none may be renamed.
#[derive(Default, Serialize)]
pub struct Record<'a> {
    environment: Option<&'a str>,
    region: Option<&'a str>,
    name: Option<&'a str>,
    status: &'a str,
    message: &'a str,
    run: Option<u64>,
    version: Option<&'a str>,
    revision: Option<u64>,
    started_at: Option<f64>,
    finished_at: Option<f64>,
    critical_path: bool,
    execution_arn: Option<&'a str>,
}

pub fn records(sections: &[Section]) -> Vec<Record<'_>> {
    let mut records = Vec::new();
    for section in sections {
        let region = section.region.as_deref();
        let environment = section.place.as_ref().map(|place| place.environment.as_str());
        let report = match &section.report {
            Ok(report) => report,
            Err(message) => {
                records.push(Record { environment, region, status: "error", message, ..Record::default() });
                continue;
            }
        };
        // Without an item, a script could not tell such an environment from a healthy one.
        if report.rows.is_empty() && super::fleet::is_fleet(sections) {
            records.push(Record {
                environment,
                region,
                status: "error",
                message: "not deployed",
                ..Record::default()
            });
        }
        let critical = timeline::critical_path(&report.rows, super::now());
        records.extend(report.rows.iter().map(|row| Record {
            environment,
            region,
            name: Some(&row.name),
            status: &row.status,
            message: &row.message,
            run: row.run,
            version: row.version.as_deref(),
            revision: row.revision,
            started_at: row.started_at,
            finished_at: row.finished_at,
            critical_path: critical.contains(row.name.as_str()),
            execution_arn: report.run.as_ref().map(|run| run.execution_arn.as_str()),
        }));
    }
    records
}

/// The sections, each as its heading and what `body` makes of its report.
pub fn sections(sections: &[Section], columns: Option<usize>, body: impl Fn(&Report) -> String) -> String {
    let render = |section: &Section| {
        let title = paint(BOLD, &section.title);
        let explain = |style, text: &str| paint(style, wrap(text, "  ", columns).join("\n"));
        match &section.report {
            Err(error) => format!("{title}: error\n{}\n", explain(RED, error)),
            Ok(report) if report.rows.is_empty() => {
                let advice = "Check --project and --region, and that the add-ons stack is deployed.";
                format!("{title}: no status\n{}\n", explain(YELLOW, advice))
            }
            Ok(report) => {
                let run = report.run.as_ref().filter(|run| run.generation > 0);
                let run = run.map(|run| format!(", run {}", run.generation)).unwrap_or_default();
                format!("{title}{run}: {}\n{}", summary(&report.rows), body(report))
            }
        }
    };
    sections.iter().map(render).collect::<Vec<_>>().join("\n")
}

/// `7 of 9 healthy, 1 failed, 1 running`.
fn summary(rows: &[Row]) -> String {
    let mut others: BTreeMap<&str, usize> = BTreeMap::new();
    for row in rows.iter().filter(|row| !row.is_healthy()) {
        *others.entry(&row.status).or_default() += 1;
    }
    let healthy = format!("{} of {} healthy", rows.len() - others.values().sum::<usize>(), rows.len());
    others.iter().fold(healthy, |text, (status, count)| format!("{text}, {count} {status}"))
}

/// One line for each row. If a row is unhealthy and not pending, or lists kept data, its whole message goes below it.
pub fn table(rows: &[Row], columns: Option<usize>, now: f64) -> String {
    let cells = |row: &Row| {
        let time = timeline::span(row, now).map(|(start, end)| duration(end - start));
        let version = cut(row.version.as_deref().unwrap_or_default(), 12);
        vec![
            cut(&row.name, 53),
            paint(style(row), cut(&row.status, 16)),
            version,
            time.unwrap_or_default(),
            "-".into(),
        ]
    };
    let header = ["NAME", "STATUS", "VERSION", "TIME", "MESSAGE"];
    let grid = output::table(&header, rows.iter().map(cells));
    let mut lines = grid.lines();
    let mut text = lines.next().unwrap_or_default().to_owned() + "\n";
    for (line, row) in lines.zip(rows) {
        // The dash is a placeholder for the message, which is cut to the width that the other columns leave.
        let line = line.strip_suffix('-').unwrap_or(line);
        let room =
            columns.map_or(MESSAGE_COLUMNS_IN_A_PIPE, |columns| columns.saturating_sub(output::width(line)));
        if (row.is_healthy() && row.status != "kept") || row.status == "pending" || row.message.is_empty() {
            text += format!("{line}{}", cut(&row.message, room)).trim_end();
        } else {
            text += &format!(
                "{}\n{}",
                line.trim_end(),
                paint(style(row), wrap(&row.message, "    ", columns).join("\n"))
            );
        }
        text.push('\n');
    }
    text
}

/// The execution's page in the Step Functions console, or its ARN where the console is unknown.
pub fn execution_link(execution_arn: &str) -> String {
    let link = Arn::parse(execution_arn).and_then(|Arn { partition, region, .. }| {
        let console = match partition {
            "aws" => "console.aws.amazon.com",
            "aws-cn" => "console.amazonaws.cn",
            "aws-us-gov" => "console.amazonaws-us-gov.com",
            _ => return None,
        };
        Some(format!("https://{console}/states/home?region={region}#/v2/executions/details/{execution_arn}"))
    });
    link.unwrap_or_else(|| execution_arn.to_owned())
}
