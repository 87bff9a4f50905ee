//! The text of an imported charts.yaml and of its values files.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::project::{Entry, Fields, Project};
use crate::output;

const HEADER: &str = "# yaml-language-server: $schema=charts.schema.json
version: 1

# A run that would uninstall more releases than this is refused. Raising it takes a run of its own.
max_removals: 2
";
const FIRST: [&str; 11] = [
    "extends",
    "enabled",
    "release",
    "namespace",
    "create_namespace",
    "repo_url",
    "chart",
    "version",
    "labels",
    "depends_on",
    "after",
];
const LAST: [&str; 3] = ["values", "patches", "images"];
const MAX_FLOW_LIST: usize = 80;

/// The project's charts.yaml.
pub fn catalog(project: &Project) -> Result<String> {
    let mut text = HEADER.to_owned();
    if !project.settings.0.is_empty() {
        text += &format!("\n{}", fields(&project.settings, 0)?);
    }
    text += if project.entries.is_empty() { "\ncharts: {}\n" } else { "\ncharts:\n" };
    text += &project.entries.iter().map(|item| entry(item, 2)).collect::<Result<Vec<_>>>()?.join("\n");
    for (index, environment) in project.environments.iter().enumerate() {
        text += if index == 0 { "\nenvironments:\n" } else { "\n" };
        let mut body = fields(&environment.fields, 4)?;
        if !environment.entries.is_empty() {
            body += "    charts:\n";
            body += &environment.entries.iter().map(|item| entry(item, 6)).collect::<Result<String>>()?;
        }
        text += &section(&environment.name, environment.comment.as_deref(), &body, 2);
    }
    Ok(text)
}

/// A file that reads back as exactly `value`: in block style where that does, and otherwise as JSON.
pub fn document(value: &Value) -> Result<String> {
    let forms = [gco_yaml::to_string_pretty(value).unwrap_or_default(), ascii(format!("{value:#}\n"))];
    match forms.into_iter().find(|text| reads_as(text, value)) {
        Some(text) => Ok(text),
        None => bail!("the values are too large or nest too deeply for a YAML file"),
    }
}

/// A [`document`] that has no `{{NAME}}`, which would be a placeholder and have its file skipped.
pub fn manifest(object: &Value) -> Result<String> {
    let text = document(object)?;
    // Indented JSON has two braces in a row only within a string.
    Ok(if text.contains("{{") {
        ascii(format!("{object:#}\n")).replace("{{", "\\u007b\\u007b")
    } else {
        text
    })
}

fn entry(entry: &Entry, column: usize) -> Result<String> {
    Ok(section(&entry.key, entry.comment.as_deref(), &fields(&entry.fields, column + 2)?, column))
}

fn section(name: &str, remark: Option<&str>, body: &str, column: usize) -> String {
    let head = format!("{}:{}\n", word(name), if body.is_empty() { " {}" } else { "" });
    comment(remark, column) + &indent(&head, column) + body
}

fn fields(fields: &Fields, column: usize) -> Result<String> {
    let mut ordered: Vec<_> = fields.0.iter().collect();
    ordered.sort_by_key(|field| {
        let place = |names: &[&str]| names.iter().position(|name| *name == field.name);
        (place(&LAST), place(&FIRST).unwrap_or(FIRST.len()))
    });
    let texts = ordered
        .into_iter()
        .map(|item| Ok(comment(item.comment.as_deref(), column) + &field(&item.name, &item.value, column)?));
    texts.collect()
}

fn field(name: &str, value: &Value, column: usize) -> Result<String> {
    let whole = json!({name: value});
    let forms = [
        flow_list(value).map(|list| format!("{}: {list}\n", word(name))),
        (name == "patches").then(|| patches(value)).flatten(),
        gco_yaml::to_string_pretty(&whole).ok(),
        Some(format!("{}: {}\n", word(name), ascii(value.to_string()))),
    ];
    // With the blank line that may follow, which a `|+` block would take as its own.
    let mut forms = forms.into_iter().flatten().map(|text| indent(&text, column));
    match forms.find(|text| reads_as(&format!("{text}\n"), &whole)) {
        Some(text) => Ok(text),
        None => bail!("`{name}` is too large or nests too deeply for a YAML file"),
    }
}

fn flow_list(value: &Value) -> Option<String> {
    let words: Vec<_> =
        value.as_array()?.iter().map(|item| item.as_str().map(word)).collect::<Option<_>>()?;
    Some(format!("[{}]", words.join(", "))).filter(|list| list.len() <= MAX_FLOW_LIST)
}

/// Each patch with its target first.
fn patches(value: &Value) -> Option<String> {
    let mut text = "patches:\n".to_owned();
    for patch in value.as_array()? {
        let mut parts: Vec<_> = patch.as_object()?.iter().collect();
        parts.sort_by_key(|(name, _)| *name != "target");
        let parts = parts.into_iter().map(|(name, value)| field(name, value, 4).ok());
        text += "  - ";
        text += parts.collect::<Option<String>>()?.trim_start();
    }
    Some(text)
}

/// `text` as a key or an item of a list, in quotes unless it is a simple word.
fn word(text: &str) -> String {
    let is_simple = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let quoted = json!(text);
    let is_plain = is_simple && gco_yaml::to_string(&quoted).is_ok_and(|written| written.trim_end() == text);
    if is_plain { text.to_owned() } else { ascii(quoted.to_string()) }
}

/// JSON with the characters escaped that YAML refuses or takes for line breaks.
fn ascii(json: String) -> String {
    let escape = |c: char| match is_unsafe(c) && c != '\n' {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    json.chars().map(escape).collect()
}

fn is_unsafe(c: char) -> bool {
    output::is_control(c) || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn comment(text: Option<&str>, column: usize) -> String {
    let lines = text.into_iter().flat_map(str::lines);
    lines.map(|line| indent(&format!("# {}\n", line.replace(is_unsafe, " ").trim_end()), column)).collect()
}

fn indent(text: &str, column: usize) -> String {
    let line = |line: &str| if line == "\n" { line.to_owned() } else { " ".repeat(column) + line };
    text.split_inclusive('\n').map(line).collect()
}

fn reads_as(text: &str, value: &Value) -> bool {
    gco_yaml::from_str(text).is_ok_and(|read| same(&read, value))
}

/// Equality, but YAML does not tell `1.0` from `1`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_text_reads_back_as_it_was() {
        let texts = [
            "yes",
            "1.10",
            "007",
            "",
            " a\n b",
            "a\n\n",
            "a\u{2028}b\n",
            "\u{7f}\u{85}",
            "<<",
            "a: #b",
            "😀",
        ];
        for text in texts {
            let values = json!({text: text, "list": [text, null], "big": u64::MAX, "z": text});
            assert_eq!(gco_yaml::from_str(&document(&values).unwrap()).unwrap(), values);

            let mut entry = Entry::new("on", text);
            entry.comment = Some(format!("{text}\rversion: 2"));
            entry.fields.set("patches", json!([{"patch": text, "target": {"name": text}}]));
            entry.fields.set("values", json!([values]));
            let project = Project { entries: vec![entry, Entry::new("1", "1")], ..Project::default() };
            let patches = json!([{"patch": text, "target": {"name": text}}]);
            let charts = json!({"on": {"release": text, "values": [values], "patches": patches}, "1": {}});
            let read = gco_yaml::from_str(&catalog(&project).unwrap()).unwrap();
            assert_eq!(read, json!({"version": 1, "max_removals": 2, "charts": charts}));
        }
    }
}
