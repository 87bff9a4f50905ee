//! What needs a real terminal: its size, redrawing in place, and asking before harm is done.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail};
use terminal_size::{Height, Width, terminal_size_of};

use crate::output;

/// The columns and lines of standard output, or `None` in a pipe.
pub fn size() -> Option<(usize, usize)> {
    size_of(io::stdout())
}

fn size_of(stream: impl AsFd) -> Option<(usize, usize)> {
    let (Width(columns), Height(lines)) = terminal_size_of(stream)?;
    Some((usize::from(columns).max(40), usize::from(lines)))
}

pub fn columns() -> Option<usize> {
    size().map(|(columns, _)| columns)
}

/// The terminal's width, or in a pipe that of a narrow one.
pub fn page_columns() -> usize {
    columns().unwrap_or(80)
}

/// The first line of `text`, cut to `columns`.
pub fn cut(text: &str, columns: usize) -> String {
    let line = printable(text.lines().next().unwrap_or_default());
    if line.chars().count() <= columns {
        return line;
    }
    line.chars().take(columns.saturating_sub(1)).chain((columns > 0).then_some('…')).collect()
}

/// `text` as lines that start with `indent`, to fit `columns` if that is given. A line breaks at its last space,
/// unless that would leave it half empty and the word would not fit the next either: then the word is split.
pub fn wrap(text: &str, indent: &str, columns: Option<usize>) -> Vec<String> {
    let room = columns.map_or(usize::MAX, |columns| columns.saturating_sub(indent.chars().count()).max(10));
    let mut lines = Vec::new();
    for line in text.lines().map(printable) {
        let mut rest = line.as_str();
        while let Some((limit, _)) = rest.char_indices().nth(room) {
            let fits =
                |space: usize| rest[space + 1..].split(' ').next().is_some_and(|word| word.len() <= room);
            let space =
                rest[..limit].rfind(' ').filter(|&space| space > limit / 2 || (space > 0 && fits(space)));
            let (head, tail) =
                rest.split_at(space.filter(|_| !rest[limit..].starts_with(' ')).unwrap_or(limit));
            lines.push(format!("{indent}{head}"));
            rest = tail.strip_prefix(' ').unwrap_or(tail);
        }
        lines.push(format!("{indent}{rest}"));
    }
    lines
}

/// One column for each character, so that a line can be measured before it is printed.
fn printable(line: &str) -> String {
    line.replace(output::is_control, " ")
}

/// A part of the screen that is drawn over and over, by default through standard output.
#[derive(Default)]
pub struct Canvas {
    lines_drawn: usize,
    on_stderr: bool,
}

impl Canvas {
    pub fn is_possible() -> bool {
        size().is_some() && can_redraw()
    }

    /// A canvas on standard error, if that is a terminal.
    pub fn on_stderr() -> Option<Self> {
        (size_of(io::stderr()).is_some() && can_redraw()).then_some(Self { lines_drawn: 0, on_stderr: true })
    }

    /// Its columns and lines.
    pub fn size(&self) -> (usize, usize) {
        if self.on_stderr { size_of(io::stderr()) } else { size() }.unwrap_or((80, 24))
    }

    pub fn clear(&mut self) -> Result<()> {
        if self.lines_drawn > 0 { self.draw("") } else { Ok(()) }
    }

    /// Replaces the last frame. What does not fit on the screen is left out, as it could not be erased.
    pub fn draw(&mut self, frame: &str) -> Result<()> {
        let (columns, lines) = self.size();
        let colors = if self.on_stderr {
            AutoStream::choice(&io::stderr())
        } else {
            AutoStream::choice(&io::stdout())
        };
        let plain = colors == ColorChoice::Never;
        let mut text =
            if self.lines_drawn > 0 { format!("\r\x1b[{}A", self.lines_drawn) } else { String::new() };
        self.lines_drawn = 0;
        for line in frame.lines() {
            let height = output::width(line).div_ceil(columns).max(1);
            if self.lines_drawn + height >= lines {
                break;
            }
            self.lines_drawn += height;
            // Line by line: erasing a whole screen flickers, and makes tmux keep the frame in its history.
            text += "\x1b[2K";
            text += &output::harmless(line, !plain);
            text.push('\n');
        }
        text += if self.lines_drawn > 0 { "\x1b[J" } else { "\x1b[2K\n\x1b[J\x1b[A" };
        match self.on_stderr {
            true => io::stderr().write_all(text.as_bytes()).context("cannot show the progress"),
            false => output::print_controls(&text),
        }
    }
}

fn can_redraw() -> bool {
    std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask before anything destructive
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    /// Says what is about to happen, and fails unless the user agrees.
    pub fn ask(&self, consequence: &str) -> Result<()> {
        self.insist(consequence, "cancelled; nothing was changed")
    }

    /// As [`Self::ask`], for a command that may have changed something already, after an earlier question.
    pub fn ask_midway(&self, consequence: &str) -> Result<()> {
        self.insist(consequence, "cancelled")
    }

    fn insist(&self, consequence: &str, refusal: &'static str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        output::note(wrap(consequence, "", columns()).join("\n"));
        if !io::stdin().is_terminal() {
            bail!("there is no terminal to ask on, so nothing was changed; pass --yes to go ahead");
        }
        write!(io::stderr(), "Go ahead? [y/N] ").context("cannot ask")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!(refusal);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_word_within_the_width() {
        assert_eq!(wrap("één two three four", "  ", Some(12)), ["  één two", "  three four"]);
        assert_eq!(wrap(&"x".repeat(15), "", Some(10)), ["x".repeat(10), "x".repeat(5)]);
        assert_eq!(wrap("a Job/web-1", "", Some(10)), ["a", "Job/web-1"]);
        assert_eq!(wrap("a\x1b[2Jb\nc", "", None), ["a [2Jb", "c"]);
    }
}
