//! One tree for YAML files and JSON properties, which remembers lines and scalars as written.

use std::collections::HashSet;

use serde_json::Value;

use crate::error::{Error, Place, error_in};

const MAX_FILE_BYTES: usize = 16 << 20;
/// What a file's tree may take once its aliases are expanded.
const MAX_TREE_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub(crate) struct Node {
    /// `None` in a JSON property.
    pub line: Option<usize>,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// `text` is as written, and `value` as Helm and Kubernetes read it.
    Scalar {
        text: String,
        value: Value,
        plain: bool,
    },
    List(Vec<Node>),
    /// Repeated keys are kept.
    Map(Vec<(Node, Node)>),
}

pub(crate) fn decode(file: &str, bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(error_in(file, format_args!("the file is over {} MiB; split it", MAX_FILE_BYTES >> 20)));
    }
    let text = gco_yaml::decode_text(bytes).map_err(|error| yaml_error(file, "", &error))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Every document that is not empty.
pub(crate) fn documents(file: &str, text: &str) -> Result<Vec<Node>, Error> {
    parse(file, text, Merges::AsGo)
}

fn parse(file: &str, text: &str, merges: Merges) -> Result<Vec<Node>, Error> {
    // Some valid JSON is not valid YAML, because of its escapes or white space, so fall back to a JSON
    // parser.
    let documents = gco_yaml::nodes(text);
    if documents.is_err()
        && let Ok(value @ Value::Object(_)) = serde_json::from_str(text)
    {
        return Ok(vec![Node::from_json(&value)]);
    }
    let mut budget = MAX_TREE_BYTES;
    let documents = documents.map_err(|error| yaml_error(file, text, &error))?;
    documents.iter().map(|document| Node::from_yaml(file, document.root(), merges, &mut budget)).collect()
}

/// The only document that is not empty, if there is one.
pub(crate) fn document(file: &str, text: &str) -> Result<Option<Node>, Error> {
    let mut documents = parse(file, text, Merges::Standard)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Place::new(file, second.line)
            .error("a second document starts here; remove the `---` and merge the two")),
        (first, None) => Ok(first),
    }
}

/// Words a YAML error. Common mistakes such as tabs are named, because the parser's message does not say what
/// caused it.
fn yaml_error(file: &str, text: &str, error: &gco_yaml::Error) -> Error {
    let line_at =
        |number: usize| number.checked_sub(1).and_then(|index| text.lines().nth(index)).unwrap_or_default();
    let at = |number: usize| Place::new(file, Some(number).filter(|number| *number > 0));
    let pasted = |number: &usize| {
        line_at(*number).contains(":\u{a0}") || indentation(line_at(*number)).contains('\u{a0}')
    };
    // The parser may report a no-break space only at the next line with content, so check the previous one
    // too.
    let says_something = |line: &str| line.trim_start().chars().next().is_some_and(|first| first != '#');
    let earlier = (1..error.line).zip(text.lines());
    let previous = earlier.filter(|(_, line)| says_something(line)).last().map(|(number, _)| number);
    if let Some(number) = previous.into_iter().chain([error.line]).find(pasted) {
        return at(number).error("this line has a no-break space; use ordinary spaces");
    }
    let line = line_at(error.line);
    at(error.line).error(if indentation(line).contains('\t') {
        "a tab is used for indentation, which YAML does not allow; use spaces".to_owned()
    } else if line.starts_with("```") {
        "this is a Markdown fence; remove the ``` lines".to_owned()
    } else if line.trim_end().ends_with(" *") {
        "a bare * starts an alias; write \"*\" in quotes".to_owned()
    } else if error.column > 0 && !error.is_limit() {
        format!("invalid YAML at column {}: {}", error.column, error.problem)
    } else {
        error.problem.clone()
    })
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t', '-', '\u{a0}']).len()]
}

/// Which value is kept when a map sets a key, and a later `<<` merge sets it too.
#[derive(Clone, Copy, PartialEq)]
enum Merges {
    /// The written key, as YAML specifies.
    Standard,
    /// The merge, as in Helm and kubectl.
    AsGo,
}

fn members(map: gco_yaml::Node, merges: Merges) -> Vec<(gco_yaml::Node, gco_yaml::Node)> {
    if merges == Merges::AsGo {
        return map.entries();
    }
    let written = map.written_entries();
    let names: HashSet<_> = written.iter().map(|(key, _)| key.text()).collect();
    let merged = map.entries().into_iter().filter(|(key, _)| !names.contains(&key.text()));
    merged.chain(written).collect()
}

impl Node {
    fn from_yaml(
        file: &str,
        node: gco_yaml::Node,
        merges: Merges,
        budget: &mut usize,
    ) -> Result<Self, Error> {
        let text = node.text().unwrap_or_default();
        *budget = budget.checked_sub(size_of::<Self>() + 2 * text.len()).ok_or_else(|| {
            let message =
                format!("the YAML expands past the limit of {} MiB; check its aliases", MAX_TREE_BYTES >> 20);
            Place::new(file, Some(node.line())).error(message)
        })?;
        let mut child = |node, merges| Self::from_yaml(file, node, merges, budget);
        let body = match node.kind() {
            gco_yaml::Kind::Scalar => Body::Scalar {
                text: text.to_owned(),
                value: node.to_json().map_err(|error| yaml_error(file, "", &error))?,
                plain: node.style() == Some(gco_yaml::Style::Plain),
            },
            gco_yaml::Kind::Sequence => {
                Body::List(node.items().map(|item| child(item, merges)).collect::<Result<_, _>>()?)
            }
            gco_yaml::Kind::Mapping => Body::Map(
                members(node, merges)
                    .into_iter()
                    .map(|(key, value)| {
                        let below = if key.text() == Some("values") { Merges::AsGo } else { merges };
                        Ok((child(key, merges)?, child(value, below)?))
                    })
                    .collect::<Result<_, _>>()?,
            ),
        };
        Ok(Self { line: Some(node.line()), body })
    }

    pub fn from_json(value: &Value) -> Self {
        let body = match value {
            Value::Array(items) => Body::List(items.iter().map(Self::from_json).collect()),
            Value::Object(map) => Body::Map(
                map.iter()
                    .map(|(key, value)| (Self::from_json(&key.as_str().into()), Self::from_json(value)))
                    .collect(),
            ),
            _ => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                Body::Scalar { text, value: value.clone(), plain: false }
            }
        };
        Self { line: None, body }
    }

    /// Moves a tree that was parsed out of a string to that string's line, if it has one.
    pub fn on_line(mut self, line: Option<usize>) -> Self {
        self.line = line.or(self.line);
        self.body = match self.body {
            Body::List(items) => Body::List(items.into_iter().map(|item| item.on_line(line)).collect()),
            Body::Map(members) => Body::Map(
                members.into_iter().map(|(key, value)| (key.on_line(line), value.on_line(line))).collect(),
            ),
            scalar => scalar,
        };
        self
    }

    /// A scalar as written; empty for a list or a map.
    pub fn text(&self) -> &str {
        match &self.body {
            Body::Scalar { text, .. } => text,
            _ => "",
        }
    }

    /// A scalar as Helm and Kubernetes read a key: `yes` is `true`.
    pub fn key(&self) -> String {
        match &self.body {
            Body::Scalar { value: value @ (Value::Bool(_) | Value::Number(_)), .. } => value.to_string(),
            _ => self.text().to_owned(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.body, Body::Scalar { value: Value::Null, .. })
    }

    pub fn shape(&self) -> &'static str {
        match self.body {
            Body::Scalar { .. } => "a single value",
            Body::List(_) => "a list",
            Body::Map(_) => "a map",
        }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.body {
            Body::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        let Body::Map(members) = &self.body else { return None };
        members.iter().rev().find(|(key, _)| key.text() == name).map(|(_, value)| value)
    }

    /// Helm's reading, in which the last of two equal keys wins.
    pub fn to_value(&self) -> Value {
        match &self.body {
            Body::Scalar { value, .. } => value.clone(),
            Body::List(items) => items.iter().map(Self::to_value).collect(),
            Body::Map(members) => members.iter().map(|(key, value)| (key.key(), value.to_value())).collect(),
        }
    }

    /// Visits this node and every value below it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        match &self.body {
            Body::Scalar { .. } => {}
            Body::List(items) => items.iter().for_each(|item| item.walk(visit)),
            Body::Map(members) => members.iter().for_each(|(_, value)| value.walk(visit)),
        }
    }

    /// The second use of a key within one map, at any depth.
    pub fn repeated_key(&self) -> Option<&Self> {
        let mut found = None;
        self.walk(&mut |node| {
            if let (None, Body::Map(members)) = (found, &node.body) {
                let mut seen = HashSet::new();
                found = members.iter().map(|(key, _)| key).find(|key| !seen.insert(key.key()));
            }
        });
        found
    }
}
