//! Writing results: tables, JSON and YAML, in colour only where the terminal wants it.
//!
//! Results go to standard output, everything else to standard error. Use these functions rather than `println!`, which
//! panics on a closed pipe, and would let text from a chart or a cluster steer the terminal.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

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
    // Only for a plan. A doc comment would turn the help into a list.
    Markdown,
}

/// Goes before and after each style from [`paint`]. It is random, so other text cannot pass for one of our styles.
static OWN_STYLE: LazyLock<String> =
    LazyLock::new(|| format!("\x1b_{:016x}\x1b\\", RandomState::new().hash_one(0)));

/// `text` in `style`, for [`print()`] and [`note`]. They drop the style in a pipe and under `NO_COLOR`.
pub fn paint(style: Style, text: impl Display) -> String {
    let mark = &*OWN_STYLE;
    format!("{mark}{style}{mark}{text}{mark}{style:#}{mark}")
}

/// Whether a terminal would obey `character` instead of showing it: a control, or a change of writing direction.
pub fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with only line feeds, tabs and the styles of [`paint`] left to act on a terminal. Other styles are dropped,
/// and other controls are spelt as in JSON, so that JSON stays valid.
pub fn harmless(text: &str, keep_styles: bool) -> String {
    let mut clean = String::with_capacity(text.len());
    for (index, mut part) in text.split(OWN_STYLE.as_str()).enumerate() {
        let keeps_styles = keep_styles && index % 2 == 1;
        while let Some(character) = part.chars().next() {
            let style = style_length(part);
            let (taken, rest) = part.split_at(style.unwrap_or(character.len_utf8()));
            match character {
                _ if style.is_some() => clean += if keeps_styles { taken } else { "" },
                '\r' if rest.starts_with('\n') => {}
                '\n' | '\t' => clean.push(character),
                _ if is_control(character) => clean += &format!("\\u{:04x}", u32::from(character)),
                _ => clean.push(character),
            }
            part = rest;
        }
    }
    clean
}

/// The length of the escape sequence that `text` starts with, if it only sets a colour or a style.
fn style_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("\x1b[")?.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
    Some(text.len() - rest.strip_prefix('m')?.len())
}

/// Writes text that may be painted to standard output, made [`harmless`]. No newline is added.
pub fn print(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), harmless(text, true).as_bytes())
}

/// Writes to a file or a pipe byte for byte, as manifests need. For a terminal, the text is made [`harmless`].
pub fn print_raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().lock() {
        terminal if terminal.is_terminal() => {
            write(terminal, harmless(&String::from_utf8_lossy(bytes.as_ref()), false).as_bytes())
        }
        pipe => write(pipe, bytes.as_ref()),
    }
}

/// Writes escape sequences of our own to standard output. Any other text among them must be [`harmless`] already.
pub fn print_controls(text: &str) -> Result<()> {
    write(io::stdout().lock(), text.as_bytes())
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
        Format::Table | Format::Markdown => print(&table()),
        Format::Json => print_raw(serde_json::to_string_pretty(data)? + "\n"),
        Format::Yaml => print_raw(gco_yaml::to_string(&serde_json::to_value(data)?)?),
    }
}

/// Writes one line to standard error, made [`harmless`].
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(anstream::stderr(), "{}", harmless(&text.to_string(), true));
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
    harmless(text, false).chars().count()
}

/// Lines up `rows`, whose cells may be painted, under `header`. No cell can start a line of its own.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<String> = header.iter().map(|title| paint(BOLD, title)).collect();
    let mut widths = vec![0; header.len()];
    let on_one_line = |row: Vec<String>| {
        row.iter().map(|cell| cell.replace("\r\n", " ").replace(['\n', '\t'], " ")).collect()
    };
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).map(on_one_line).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_styles_reach_the_terminal() {
        let text = paint(RED, "a\x1b[8mb\x1b[31m\x1b]0;c\x07\u{9b}2J\rd\u{202e}\r\n\te");
        let shown = "ab\\u001b]0;c\\u0007\\u009b2J\\u000dd\\u202e\n\te";
        assert_eq!(harmless(&text, true), format!("{RED}{shown}{RED:#}"));
        assert_eq!(harmless(&text, false), shown);
    }

    #[test]
    fn a_cell_cannot_forge_a_row_or_shift_a_column() {
        let rows = [vec!["a\nb\x07".to_owned(), "1".to_owned()], vec![paint(RED, "c"), "2".to_owned()]];
        assert_eq!(harmless(&table(&["X", "Y"], rows), false), "X          Y\na b\\u0007  1\nc          2\n");
    }
}
