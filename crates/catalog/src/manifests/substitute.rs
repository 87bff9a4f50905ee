//! Replaces placeholders so that a value cannot change the structure around it.
//!
//! Each placeholder becomes a harmless token, the file is parsed, and only then do tokens become
//! values. The exception is a placeholder alone on its line whose value is a YAML list or map.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::placeholders::{self, Supplied};
use crate::error::{Error, Place};
use crate::tree::{self, Body, Node};

/// Roughly the memory that a line takes besides its text.
const LINE_BYTES: usize = 64;
/// Every line break that YAML knows, so that no line of a block escapes its indentation.
const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) struct Document {
    pub line: usize,
    pub object: Value,
    /// `Kind/name` with its placeholders unreplaced. Messages use this, because a replacement may be secret.
    pub written_name: Option<String>,
}

/// The objects of a file whose placeholders all have replacements.
pub(super) fn documents(file: &str, text: &str, supplied: &Supplied) -> Result<Vec<Document>, Error> {
    let tokenized = TokenizedFile::new(file, text, supplied)?;
    let mut pending = tokenized.parse()?;
    pending.reverse();
    let mut documents = Vec::new();
    while let Some(node) = pending.pop() {
        if !matches!(node.body, Body::Map(_)) {
            let message =
                format!("expected a Kubernetes object, found {}; check the `---` lines", node.shape());
            return Err(tokenized.place(&node).error(message));
        }
        tokenized.refuse_repeats(&node)?;
        let kind = node.get("kind").map_or("", Node::text);
        let name = node.get("metadata").and_then(|metadata| metadata.get("name"));
        let items =
            node.get("items").filter(|_| kind == "List" || (kind.ends_with("List") && name.is_none()));
        if let Some(items) = items {
            pending.extend(items.items().iter().rev().filter(|item| !item.is_null()).cloned());
            continue;
        }
        let written_name = name.and_then(|name| tokenized.as_written(name));
        documents.push(Document {
            line: tokenized.place(&node).line.unwrap_or(1),
            object: tokenized.fill(&node, &mut Vec::new())?,
            written_name: written_name
                .zip(node.get("kind").and_then(|kind| tokenized.as_written(kind)))
                .map(|(name, kind)| format!("{kind}/{name}")),
        });
    }
    Ok(documents)
}

/// A file with tokens in place of its placeholders.
struct TokenizedFile<'a> {
    file: &'a str,
    supplied: &'a Supplied<'a>,
    /// What every token starts with; it occurs nowhere in the input.
    prefix: String,
    /// The placeholder and the value of each token.
    replacements: Vec<(&'a str, &'a str)>,
    lines: Vec<Line>,
}

struct Line {
    text: String,
    /// Its number in the file.
    number: usize,
    /// If a placeholder is alone on this line: its token's number, and its column.
    alone: Option<(usize, usize)>,
    /// Whether it came from a replacement value.
    inserted: bool,
}

impl<'a> TokenizedFile<'a> {
    fn new(file: &'a str, text: &'a str, supplied: &'a Supplied<'a>) -> Result<Self, Error> {
        let prefix = unused_prefix(supplied.values().chain([text]));
        let mut tokenized = Self { file, supplied, prefix, replacements: Vec::new(), lines: Vec::new() };
        for (index, line) in text.split_inclusive('\n').enumerate() {
            let line = tokenized.tokenize(line, index + 1);
            tokenized.lines.push(line);
        }
        if tokenized.lines.iter().any(|line| line.alone.is_some()) {
            tokenized.insert_blocks()?;
        }
        Ok(tokenized)
    }

    fn tokenize(&mut self, written: &'a str, number: usize) -> Line {
        let mut line = Line { text: String::new(), number, alone: None, inserted: false };
        let mut copied = 0;
        let indentation = written.len() - written.trim_start_matches(' ').len();
        for (range, name) in placeholders::find(written) {
            let Some(value) = self.supplied.get(name) else { continue };
            if range.start == indentation {
                let rest = &written[range.end..];
                let only_comment = rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('#');
                line.alone = (rest.trim().is_empty() || only_comment)
                    .then_some((self.replacements.len(), range.start));
            }
            line.text += &written[copied..range.start];
            line.text += &format!("{}{}z", self.prefix, self.replacements.len());
            copied = range.end;
            self.replacements.push((&written[range], value));
        }
        line.text += &written[copied..];
        line
    }

    fn insert_blocks(&mut self) -> Result<(), Error> {
        // Find the lone placeholders that are inside a block or quoted scalar, and so are text. To do that,
        // parse the file with each one commented out: only those inside a scalar survive.
        let commented = |line: &Line| match line.alone {
            Some((_, column)) => format!("{}#{}", &line.text[..column], &line.text[column..]),
            None => line.text.clone(),
        };
        let mut in_text = HashSet::new();
        // An error is ignored here. Either the real parse reports it later, or inserting the blocks cures it.
        let probe = tree::documents(self.file, &self.lines.iter().map(commented).collect::<String>());
        for document in probe.unwrap_or_default() {
            document.walk(&mut |node| in_text.extend(self.tokens(node.text()).map(|(token, _)| token)));
        }

        let mut lines = Vec::new();
        for line in std::mem::take(&mut self.lines) {
            let Some((token, column)) = line.alone.filter(|(token, _)| !in_text.contains(token)) else {
                lines.push(line);
                continue;
            };
            let (placeholder, value) = self.replacements[token];
            // Each line of the value gets the placeholder's indentation.
            let margins = (1 + value.matches(LINE_BREAKS).count()).saturating_mul(column + LINE_BYTES);
            let spent = self.supplied.spend(placeholder, margins.saturating_add(value.len()));
            spent.map_err(|problem| Place::new(self.file, Some(line.number)).error(problem))?;
            match block(value, column) {
                Insertion::Block(text) => lines.extend(text.split_inclusive('\n').map(|text| Line {
                    text: text.to_owned(),
                    inserted: true,
                    ..line
                })),
                Insertion::Value => lines.push(line),
                Insertion::Malformed => {
                    return Err(Place::new(self.file, Some(line.number)).error(format_args!(
                        "{placeholder} is alone on its line, but its replacement is not a valid YAML block; \
                         correct it, or quote the placeholder to use it as text"
                    )));
                }
            }
        }
        self.lines = lines;
        Ok(())
    }

    fn parse(&self) -> Result<Vec<Node>, Error> {
        let text: String = self.lines.iter().map(|line| line.text.as_str()).collect();
        tree::documents(self.file, &text).map_err(|error| match self.line(error.line()) {
            Some(line) if line.inserted => Place::new(self.file, Some(line.number))
                .error("the replacement's block does not fit here; check whether a list or a map belongs"),
            Some(line) => error.moved_to(line.number),
            None => error,
        })
    }

    fn line(&self, number: Option<usize>) -> Option<&Line> {
        self.lines.get(number?.checked_sub(1)?).or(self.lines.last())
    }

    fn place(&self, node: &Node) -> Place {
        Place::new(self.file, self.line(node.line).map(|line| line.number))
    }

    /// Each token in `text`: its number, and the text from there to the next token.
    fn tokens<'t>(&self, text: &'t str) -> impl Iterator<Item = (usize, &'t str)> {
        text.split(self.prefix.as_str()).skip(1).filter_map(|part| {
            let (digits, rest) = part.split_once('z')?;
            Some((digits.parse().ok().filter(|token| *token < self.replacements.len())?, rest))
        })
    }

    /// `text`, which is that of `node`, with what `pick` chooses for each token. The limit is checked here, after
    /// parsing, because a YAML alias repeats its tokens.
    fn expand(
        &self,
        node: &Node,
        text: &str,
        pick: fn((&'a str, &'a str)) -> &'a str,
    ) -> Result<String, Error> {
        let mut expanded = text.split(self.prefix.as_str()).next().unwrap_or_default().to_owned();
        for (token, rest) in self.tokens(text) {
            let replacement @ (placeholder, _) = self.replacements[token];
            let picked = pick(replacement);
            self.supplied
                .spend(placeholder, picked.len())
                .map_err(|problem| self.place(node).error(problem))?;
            expanded.extend([picked, rest]);
        }
        Ok(expanded)
    }

    /// A scalar as the file has it, unless it came from a replacement.
    fn as_written(&self, node: &Node) -> Option<String> {
        self.line(node.line).filter(|line| !line.inserted)?;
        self.expand(node, node.text(), |(placeholder, _)| placeholder).ok()
    }

    fn refuse_repeats(&self, node: &Node) -> Result<(), Error> {
        node.repeated_key().map_or(Ok(()), |key| Err(self.repeated(key)))
    }

    fn repeated(&self, key: &Node) -> Error {
        let name =
            self.as_written(key).map_or("a key of the replacement".to_owned(), |key| format!("`{key}`"));
        self.place(key)
            .error(format_args!("{name} is repeated; remove one, or put `---` between two objects"))
    }

    /// The value of `node`, which is at `path`, with its tokens replaced.
    fn fill(&self, node: &Node, path: &mut Vec<String>) -> Result<Value, Error> {
        Ok(match &node.body {
            Body::Scalar { text, plain, .. } if text.contains(&self.prefix) => {
                let text = self.expand(node, text, |(_, value)| value)?;
                typed(&text).filter(|_| *plain && !always_text(path)).unwrap_or(Value::String(text))
            }
            Body::Scalar { value, .. } => value.clone(),
            Body::List(items) => items.iter().map(|item| self.fill(item, path)).collect::<Result<_, _>>()?,
            Body::Map(members) => {
                let mut map = Map::new();
                for (key, member) in members {
                    let name = self.expand(key, &key.key(), |(_, value)| value)?;
                    path.push(name.clone());
                    if map.insert(name, self.fill(member, path)?).is_some() {
                        return Err(self.repeated(key));
                    }
                    path.pop();
                }
                map.into()
            }
        })
    }
}

/// A short word that none of `texts` contains.
fn unused_prefix<'t>(texts: impl Iterator<Item = &'t str>) -> String {
    const STEM: &str = "gcoslot";
    let after_stems = texts.flat_map(|text| text.split(STEM).skip(1));
    let taken: HashSet<usize> =
        after_stems.filter_map(|after| after.split_once('x')?.0.parse().ok()).collect();
    format!("{STEM}{}x", (0..taken.len()).find(|number| !taken.contains(number)).unwrap_or(taken.len()))
}

/// A boolean, or a number that loses nothing by being one: `007` and `1.10` stay text.
fn typed(text: &str) -> Option<Value> {
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => text
            .parse::<serde_json::Number>()
            .ok()
            .filter(|number| number.to_string() == text)
            .map(Value::Number),
    }
}

/// The common places where Kubernetes takes nothing but strings.
fn always_text(path: &[String]) -> bool {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    matches!(
        path[..],
        ["data" | "stringData", _]
            | [.., "metadata", "name" | "namespace"]
            | [.., "labels" | "annotations" | "matchLabels" | "nodeSelector", _]
            | [.., "env", "value"]
            | [.., "args" | "command"]
    )
}

enum Insertion {
    Block(String),
    Value,
    Malformed,
}

/// How `value` goes in where a placeholder is alone on its line, at `column`.
fn block(value: &str, column: usize) -> Insertion {
    let value = value.replace("\r\n", "\n").replace(LINE_BREAKS, "\n");
    let margin = " ".repeat(column);
    let indented: String = value.lines().map(|line| format!("{margin}{line}\n")).collect();
    // The value's later lines may already be indented to fit the manifest, as they must be for a tool that
    // replaces text blindly. So try the value both as it is and indented.
    let aligned = value.lines().skip(1).all(|line| line.trim().is_empty() || line.starts_with(&margin));
    let as_it_is = aligned.then(|| format!("{margin}{value}\n"));

    // If both forms parse, take the one with fewer nulls: wrong indentation leaves a key without a value.
    let readings = as_it_is.into_iter().chain([indented]).filter_map(|text| {
        let documents = tree::documents("", &text).ok()?;
        let mut nulls = 0;
        documents.iter().for_each(|document| document.walk(&mut |node| nulls += usize::from(node.is_null())));
        let structured = documents.iter().all(|document| !matches!(document.body, Body::Scalar { .. }));
        Some((nulls, structured, text))
    });
    match readings.min_by_key(|(nulls, ..)| *nulls) {
        Some((_, true, text)) => Insertion::Block(text),
        None if value.trim().contains('\n') => Insertion::Malformed,
        _ => Insertion::Value,
    }
}
