//! kubectl's JSONPath, rewritten into the standard dialect.

use std::iter::Peekable;
use std::str::Chars;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde_json::Value;

const MAX_LENGTH: usize = 1024;
const MAX_NESTING: usize = 4;

pub struct Template(Vec<Part>);

enum Part {
    Text(String),
    Query(JpQuery),
    Range(JpQuery, Template),
}

impl Template {
    /// The outer braces may be left out, as CDK does.
    pub fn parse(path: &str) -> Result<Self, String> {
        if path.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        let braced = if path.starts_with('{') { path.to_owned() } else { format!("{{{path}}}") };
        Self::parse_block(&mut braced.as_str(), 0)
    }

    fn parse_block(rest: &mut &str, depth: usize) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((text, tail)) = rest.split_once('{') {
            parts.push(Part::Text(text.into()));
            let end = closing_brace(tail).ok_or("a brace or a quote is not closed")?;
            let action = tail[..end].trim();
            *rest = &tail[end + 1..];
            parts.push(match action.strip_prefix("range ") {
                Some(_) if depth == MAX_NESTING => return Err("its ranges nest too deeply".into()),
                Some(path) => Part::Range(query(path)?, Self::parse_block(rest, depth + 1)?),
                None if action == "end" && depth > 0 => return Ok(Self(parts)),
                None if action.starts_with(['"', '\'']) => {
                    let quoted = format!("\"{}\"", action.trim_matches(['"', '\'']));
                    Part::Text(serde_json::from_str(&quoted).map_err(|_| "a quoted text is malformed")?)
                }
                None => Part::Query(query(action)?),
            });
        }
        if depth > 0 {
            return Err("a range has no end".into());
        }
        parts.push(Part::Text((*rest).into()));
        Ok(Self(parts))
    }

    /// What kubectl would print, or `None` while one of the outer paths matches nothing.
    pub fn render(&self, object: &Value) -> Option<String> {
        let complete = self.0.iter().all(|part| match part {
            Part::Text(_) => true,
            Part::Query(query) | Part::Range(query, _) => !matches(query, object).is_empty(),
        });
        complete.then(|| self.print(object))
    }

    fn print(&self, value: &Value) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Query(query) => matches(query, value).into_iter().map(spell).collect::<Vec<_>>().join(" "),
            Part::Range(query, body) => {
                matches(query, value).into_iter().map(|item| body.print(item)).collect()
            }
        });
        parts.collect()
    }
}

fn matches<'a>(query: &JpQuery, value: &'a Value) -> Vec<&'a Value> {
    js_path_process(query, value)
        .unwrap_or_default()
        .into_iter()
        .map(|found| found.val())
        .filter(|found| !found.is_null())
        .collect()
}

/// Anything but a string is JSON, with the escapes that Go adds.
fn spell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut quote = None;
    text.char_indices().find_map(|(at, character)| {
        match (quote, character) {
            (None, '}') => return Some(at),
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        None
    })
}

/// kubectl allows any character in a dotted name, and `\.` for a dot; the standard wants `['name']`.
fn query(path: &str) -> Result<JpQuery, String> {
    let path = path.trim();
    let steps = path.strip_prefix(['$', '@']).unwrap_or(path);
    if !steps.starts_with(['.', '[']) && (path.is_empty() || !steps.is_empty()) {
        return Err("a path starts with a dot".into());
    }
    if steps.matches('(').count() > MAX_NESTING * 2 {
        return Err("it has too many filters".into());
    }
    let mut standard = String::from("$");
    let mut characters = steps.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\'' => {
                let text: String = characters.by_ref().take_while(|next| *next != character).collect();
                standard.extend([character.to_string(), text.replace("\\.", "."), character.to_string()]);
            }
            // The point of a number in a filter.
            '.' if standard.ends_with(|last: char| last.is_ascii_digit()) => standard.push('.'),
            '.' => {
                if characters.next_if_eq(&'.').is_some() {
                    standard += "..";
                }
                match name(&mut characters).as_str() {
                    "" => {}
                    "*" => standard += "[*]",
                    name => standard += &format!("['{name}']"),
                }
            }
            other => standard.push(other),
        }
    }
    parse_json_path(&standard).map_err(|_| "it cannot be parsed".into())
}

fn name(characters: &mut Peekable<Chars>) -> String {
    let mut name = String::new();
    while let Some(character) = characters.next_if(|next| !".,[]$@{}()=!<> ".contains(*next)) {
        name.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    name
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn malformed_paths_are_refused() {
        for path in [
            "",
            "data.colour",
            ".a[",
            ".a[?(@.b==)]",
            ".a['b",
            "range .a[*]}{.b",
            ".a}{end",
            &"{range .a}".repeat(50),
        ] {
            assert!(Template::parse(path).is_err(), "{path}");
        }
    }

    #[test]
    fn an_empty_value_differs_from_a_missing_one() {
        let object = json!({"empty": "", "nothing": null, "host": "a"});
        let render = |path| Template::parse(path).unwrap().render(&object);
        assert_eq!(render(".empty").as_deref(), Some(""));
        assert_eq!([render(".nothing"), render(".other"), render(".host}:{.port")], [None, None, None]);
    }
}
