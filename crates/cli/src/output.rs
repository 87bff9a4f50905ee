//! Writing results: tables, JSON and YAML, in colour only where the terminal wants it.
//!
//! Results go to standard output, everything else to standard error. Use these functions rather than
//! `println!`, which panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

/// `text` in `style`. [`print()`] and [`note`] drop the style in a pipe and under `NO_COLOR`.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Writes text that may be painted to standard output. No newline is added.
pub fn print(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text.as_bytes())
}

/// Writes to standard output byte for byte, as manifests need.
pub fn print_raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    write(io::stdout().lock(), bytes.as_ref())
}

fn write(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        // A closed pipe, as after `| head`, must not interrupt an install or change the exit code.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Prints `data` as JSON or YAML, or else the text that `table` makes.
pub fn emit(format: Format, data: &impl Serialize, table: impl FnOnce() -> String) -> Result<()> {
    match format {
        Format::Table => print(&table()),
        Format::Json => print_raw(serde_json::to_string_pretty(data)? + "\n"),
        Format::Yaml => print_raw(gco_yaml::to_string(&serde_json::to_value(data)?)?),
    }
}

/// Writes one line to standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(text: impl Display) {
    note(format_args!("{} {text}", paint(YELLOW.bold(), "warning:")));
}

pub fn error(error: &anyhow::Error) {
    note(format_args!("{} {}", paint(RED.bold(), "error:"), describe(error)));
}

/// An error and its causes, each said once.
pub fn describe(error: &anyhow::Error) -> String {
    let mut message = String::new();
    for cause in error.chain().map(ToString::to_string) {
        // Most of our errors already end with their cause.
        if !message.contains(&cause) {
            message += if message.is_empty() { "" } else { ": " };
            message += &cause;
        }
    }
    message
}

/// The columns that `text` takes, not counting its styles.
pub fn width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(|part| part.chars().count()).sum()
}

/// Lines up `rows`, whose cells may be painted, under `header`.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<String> = header.iter().map(|title| paint(BOLD, title)).collect();
    let mut widths = vec![0; header.len()];
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    for row in &rows {
        for (widest, cell) in widths.iter_mut().zip(row) {
            *widest = width(cell).max(*widest);
        }
    }
    let mut text = String::new();
    for row in &rows {
        let cells = widths.iter().zip(row);
        let line: String =
            cells.map(|(widest, cell)| cell.clone() + &" ".repeat(widest + 2 - width(cell))).collect();
        text += line.trim_end();
        text.push('\n');
    }
    text
}

pub fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
