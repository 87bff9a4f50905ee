//! What `deploy`, `destroy` and `rollback` tell the user. They mostly run in pipelines, so a pipe gets 80 columns too.

use anyhow::Result;

use crate::output::{self, Format, RED, paint};
use crate::terminal::{page_columns, wrap};

/// Lines after the first are indented, so that each message stands out.
pub fn paragraph(text: &str) -> String {
    let lines = wrap(text, "  ", Some(page_columns()));
    lines.join("\n").trim_start().to_owned()
}

/// What a question is about, one item to a paragraph.
pub fn consequences(items: &[String]) -> String {
    wrap(&items.join("\n"), "", Some(page_columns())).join("\n")
}

pub fn progress(text: &str) {
    output::note(paragraph(text));
}

pub fn warn(text: &str) {
    output::warn(paragraph(&format!("warning: {text}")).trim_start_matches("warning: "));
}

pub fn error(text: &str) {
    let text = paragraph(&format!("error: {text}"));
    output::note(text.replacen("error:", &paint(RED.bold(), "error:"), 1));
}

/// Text that is the result for a person, but must not get into JSON or YAML.
pub fn show(format: Format, text: &str) -> Result<()> {
    if format == Format::Table {
        return output::print(text);
    }
    output::note(text.trim_end());
    Ok(())
}
