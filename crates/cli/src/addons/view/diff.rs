//! A plan's changes, object by object and field by field.

use anstyle::Style;
use gco_k8s::{Action, Change, FieldChange};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::output::{DIM, GREEN, RED, YELLOW, paint};
use crate::terminal::wrap;

const CONTEXT_LINES: usize = 2;

pub struct Line {
    pub style: Style,
    pub indent: usize,
    pub sign: char,
    pub text: String,
}

/// [`lines`], fitted to a terminal.
pub fn change(change: &Change, full: bool, columns: Option<usize>) -> String {
    let mut page = String::new();
    for Line { style, indent, sign, text } in lines(change, full) {
        let lines = wrap(&text, "", columns.map(|columns| columns - indent - 2));
        for (index, line) in
            lines.iter().map(String::as_str).chain(lines.is_empty().then_some("")).enumerate()
        {
            let sign = if index == 0 { sign } else { ' ' };
            page += &format!("{:indent$}{}\n", "", paint(style, format!("{sign} {line}").trim_end()));
        }
    }
    page
}

/// One object's change. Without `full`, a new, deleted or kept object is only named.
pub fn lines(change: &Change, full: bool) -> Vec<Line> {
    let (style, sign, remark) = match change.action {
        Action::Created => (GREEN, '+', ""),
        Action::Deleted => (RED, '-', ""),
        Action::Updated => (YELLOW, '~', ""),
        Action::Repaired => (YELLOW, '~', " (edited by hand)"),
        Action::Recreated => (RED, '!', " (deleted and created anew)"),
        Action::Kept if !change.fields.is_empty() => (DIM, '=', " (differs, but stays as it is)"),
        Action::Kept => (DIM, '=', " (left in the cluster, no longer managed)"),
        Action::Unchanged | Action::Absent => return Vec::new(),
    };
    let mut page = Page(Vec::new());
    page.line(style, 2, sign, &format!("{}{remark}", change.object));
    if full || !matches!(change.action, Action::Created | Action::Deleted | Action::Kept) {
        change.fields.iter().for_each(|field| page.field(field));
    }
    if let Some(refusal) = &change.refusal {
        page.line(RED, 4, '!', &format!("the server would refuse this: {refusal}"));
    }
    page.0
}

struct Page(Vec<Line>);

impl Page {
    fn line(&mut self, style: Style, indent: usize, sign: char, text: &str) {
        self.0.push(Line { style, indent, sign, text: text.to_owned() });
    }

    fn field(&mut self, FieldChange { path, before, after }: &FieldChange) {
        let [old, new] = [before, after].map(|value| value.as_ref().map(shown).unwrap_or_default());
        if !old.contains('\n') && !new.contains('\n') {
            for (style, sign, present, text) in
                [(RED, '-', before.is_some(), old), (GREEN, '+', after.is_some(), new)]
            {
                if present {
                    self.line(style, 6, sign, &format!("{path}: {text}"));
                }
            }
            return;
        }
        self.line(Style::new(), 6, ' ', &format!("{path}:"));
        if old == new {
            return self.line(DIM, 6, ' ', "  (a masked part changes)");
        }
        let [old, new] =
            [old, new].map(|text| if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" });
        let diff = TextDiff::from_lines(&old, &new);
        for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
            if index > 0 {
                self.line(DIM, 6, ' ', "  ...");
            }
            for line in group.iter().flat_map(|op| diff.iter_changes(op)) {
                let (style, sign) = match line.tag() {
                    ChangeTag::Delete => (RED, '-'),
                    ChangeTag::Insert => (GREEN, '+'),
                    ChangeTag::Equal => (DIM, ' '),
                };
                self.line(style, 6, sign, &format!("  {}", line.value().trim_end_matches('\n')));
            }
        }
    }
}

/// One line for a scalar, quoted where its type would be in doubt; several for a file, a list or a map.
fn shown(value: &Value) -> String {
    let yaml = || gco_yaml::to_string_pretty(value).unwrap_or_else(|_| value.to_string());
    match value {
        Value::String(text) if text.contains('\n') => text.clone(),
        Value::String(text) if text.starts_with("***") || text.starts_with("[redacted]") => text.clone(),
        Value::Array(items) if !items.is_empty() => yaml(),
        Value::Object(map) if !map.is_empty() => yaml(),
        Value::String(_) => yaml().trim_end().to_owned(),
        _ => value.to_string(),
    }
}
