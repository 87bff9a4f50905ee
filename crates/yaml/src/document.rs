//! A parsed YAML document, and how its nodes are read and converted to JSON.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::{Map, Number, Value};

use crate::scalar::{self, Scalar, Tag};
use crate::{Error, Style};

const MAX_DOCUMENT_MEMORY: usize = 48 << 20;
const MAX_STREAM_MEMORY: usize = 128 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Content {
    /// A range of the document's text.
    Scalar {
        start: u32,
        end: u32,
        style: Style,
        tag: Tag,
    },
    /// The children follow; `end` is the index after the last descendant.
    Sequence {
        end: u32,
    },
    Mapping {
        end: u32,
    },
    Alias {
        target: u32,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct RawNode {
    pub(crate) content: Content,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

/// One parsed document. It takes about twice the memory of its text, so use it to pick a few
/// entries out of a large file.
#[derive(Debug, Clone, Default)]
pub struct Document {
    pub(crate) nodes: Vec<RawNode>,
    pub(crate) text: String,
}

impl Document {
    /// The top-level node, which is null if the document is empty.
    pub fn root(&self) -> Node<'_> {
        Node { document: self, index: 0 }
    }

    /// Fails if Go could not turn the document into JSON. Cheaper than converting it.
    pub fn check(&self) -> Result<(), Error> {
        (0..self.nodes.len()).try_for_each(|index| Node { document: self, index }.check_children())
    }
}

const EMPTY: RawNode = RawNode {
    content: Content::Scalar { start: 0, end: 0, style: Style::Plain, tag: Tag::Implicit },
    line: 1,
    column: 1,
};

/// The three kinds of YAML node. An alias has the kind of the node that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A string, number, boolean or null.
    Scalar,
    /// A list.
    Sequence,
    /// A map.
    Mapping,
}

/// A place in a [`Document`]. An alias reads as the node that it names.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    index: usize,
}

/// The memory that converted values may still take. JSON maps are far larger than their text.
pub(crate) struct Budget {
    left: usize,
    limit: usize,
}

impl Budget {
    const VALUE: usize = 64;
    const MAP: usize = 640;

    pub(crate) fn for_stream() -> Self {
        Self { left: MAX_STREAM_MEMORY, limit: MAX_STREAM_MEMORY }
    }

    fn spend(&mut self, bytes: usize, node: Node<'_>) -> Result<(), Error> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| {
            let limit = self.limit >> 20;
            node.error(format!("the YAML expands past the limit of {limit} MiB in memory")).past_limit()
        })?;
        Ok(())
    }
}

impl<'a> Node<'a> {
    fn raw(self) -> &'a RawNode {
        self.document.nodes.get(self.index).unwrap_or(&EMPTY)
    }

    fn resolved(self) -> Self {
        match self.raw().content {
            Content::Alias { target } => Self { index: target as usize, ..self },
            _ => self,
        }
    }

    /// The line where the node starts, counted from 1. For an alias, that is where the alias is written.
    pub fn line(self) -> usize {
        self.raw().line as usize
    }

    /// The column where the node starts, counted from 1.
    pub fn column(self) -> usize {
        self.raw().column as usize
    }

    /// Whether this is a scalar, a list or a map.
    pub fn kind(self) -> Kind {
        match self.resolved().raw().content {
            Content::Sequence { .. } => Kind::Sequence,
            Content::Mapping { .. } => Kind::Mapping,
            _ => Kind::Scalar,
        }
    }

    fn scalar_parts(self) -> Option<(&'a str, Style, Tag)> {
        match self.resolved().raw().content {
            Content::Scalar { start, end, style, tag } => {
                Some((self.document.text.get(start as usize..end as usize)?, style, tag))
            }
            _ => None,
        }
    }

    /// A scalar's text before typing, so `1.10` stays `1.10`. Quotes and escapes are undone.
    pub fn text(self) -> Option<&'a str> {
        self.scalar_parts().map(|(text, ..)| text)
    }

    /// How a scalar was written; `None` for a list or a map.
    pub fn style(self) -> Option<Style> {
        self.scalar_parts().map(|(_, style, _)| style)
    }

    /// Whether Go reads this as null: `null`, `~` or no value at all.
    pub fn is_null(self) -> bool {
        matches!(self.typed(), Ok(Some(Scalar::Null)))
    }

    /// What Go stores when this node fills a string field: `yes` gives `true`, and `1.10` gives
    /// `1.1`. Null is the empty string; maps and lists have none.
    pub fn go_string(self) -> Option<Cow<'a, str>> {
        self.typed().ok()?.map(Scalar::into_text)
    }

    /// The items of a list; nothing for other nodes.
    pub fn items(self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let is_list = self.kind() == Kind::Sequence;
        self.children().take_while(move |_| is_list)
    }

    /// The keys and values of a map, in order; nothing for other nodes. A key written twice appears twice.
    /// `<<` merges are expanded. Where a merged key is also set elsewhere in the map, only the entry that Go
    /// would keep is returned.
    pub fn entries(self) -> Vec<(Node<'a>, Node<'a>)> {
        if !self.pairs().any(|(key, _)| key.is_merge()) {
            return self.pairs().collect();
        }
        let mut all = Vec::new();
        // `check` and `to_json` report a merge of something that is not a map.
        let _ = self.visit(&mut |key, value| {
            all.push((key, value));
            Ok(())
        });
        let written: HashSet<usize> = self.pairs().map(|(key, _)| key.index).collect();
        let mut winners = HashMap::new();
        all.reverse();
        all.retain(|(key, _)| {
            let is_written = written.contains(&key.index);
            match winners.get(&key.text()) {
                Some(&winner_is_written) => winner_is_written && is_written,
                None => winners.insert(key.text(), is_written).is_none(),
            }
        });
        all.reverse();
        all
    }

    /// The entries that a map itself spells out, without any `<<` merges.
    pub fn written_entries(self) -> Vec<(Node<'a>, Node<'a>)> {
        self.pairs().filter(|(key, _)| !key.is_merge()).collect()
    }

    /// The value of a key in a map; the last one, if the key is repeated.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        let mut found = None;
        let visited = self.visit(&mut |key, value| {
            if key.text() == Some(name) {
                found = Some(value);
            }
            Ok(())
        });
        visited.ok().and(found)
    }

    /// The node as Go would turn it into JSON. Fails on what JSON cannot hold, such as NaN or a list as a
    /// key, and if the result would take over 48 MiB.
    pub fn to_json(self) -> Result<Value, Error> {
        self.to_json_within(&mut Budget { left: MAX_DOCUMENT_MEMORY, limit: MAX_DOCUMENT_MEMORY })
    }

    pub(crate) fn to_json_within(self, budget: &mut Budget) -> Result<Value, Error> {
        budget.spend(Budget::VALUE + self.text().map_or(0, str::len), self)?;
        Ok(match self.value_scalar()? {
            Some(Scalar::Null) => Value::Null,
            Some(Scalar::Bool(value)) => Value::Bool(value),
            Some(Scalar::Int(value)) => value.into(),
            Some(Scalar::Uint(value)) => value.into(),
            Some(Scalar::Float(value)) => json_number(value),
            Some(Scalar::Text(text)) => Value::String(text.into_owned()),
            None if self.kind() == Kind::Sequence => Value::Array(
                self.children().map(|item| item.to_json_within(budget)).collect::<Result<_, _>>()?,
            ),
            None => {
                let mut map = Map::new();
                self.visit(&mut |key, value| {
                    let name = key.key_text()?;
                    budget
                        .spend(name.len() + if map.is_empty() { Budget::MAP } else { Budget::VALUE }, key)?;
                    map.insert(name.into_owned(), value.to_json_within(budget)?);
                    Ok(())
                })?;
                Value::Object(map)
            }
        })
    }

    fn check_children(self) -> Result<(), Error> {
        match self.raw().content {
            Content::Sequence { .. } => self.children().try_for_each(|item| item.value_scalar().map(drop)),
            Content::Mapping { .. } => self.pairs().try_for_each(|(key, value)| match key.is_merge() {
                true => value.merge_sources().map(drop),
                false => key.key_text().and_then(|_| value.value_scalar()).map(drop),
            }),
            _ => Ok(()),
        }
    }

    fn children(self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let after = |node: Self| match node.raw().content {
            Content::Sequence { end } | Content::Mapping { end } => end as usize,
            _ => node.index + 1,
        };
        let parent = self.resolved();
        let end = after(parent);
        let first = Self { index: parent.index + 1, ..self };
        std::iter::successors(Some(first), move |&child| Some(Self { index: after(child), ..child }))
            .take_while(move |child| child.index < end)
    }

    fn pairs(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> + use<'a> {
        let is_map = self.kind() == Kind::Mapping;
        let mut children = self.children().take_while(move |_| is_map);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// Visits a map's entries in the order in which Go assigns them: a later one wins, even when it
    /// comes from a merge.
    fn visit(self, each: &mut dyn FnMut(Self, Self) -> Result<(), Error>) -> Result<(), Error> {
        self.pairs().try_for_each(|(key, value)| match key.is_merge() {
            true => value.merge_sources()?.into_iter().rev().try_for_each(|source| source.visit(each)),
            false => each(key, value),
        })
    }

    fn is_merge(self) -> bool {
        matches!(self.raw().content, Content::Scalar { tag: Tag::Implicit | Tag::Merge, .. })
            && self.text() == Some("<<")
    }

    fn merge_sources(self) -> Result<Vec<Self>, Error> {
        let sources = match self.raw().content {
            Content::Sequence { .. } => self.children().collect(),
            _ => vec![self],
        };
        if sources.iter().any(|source| source.kind() != Kind::Mapping) {
            return Err(self.error("map merge requires map or sequence of maps as the value"));
        }
        Ok(sources)
    }

    fn typed(self) -> Result<Option<Scalar<'a>>, Error> {
        let typed = self.scalar_parts().map(|(text, _, tag)| scalar::resolve(text, tag));
        typed.transpose().map_err(|problem| self.error(problem))
    }

    fn value_scalar(self) -> Result<Option<Scalar<'a>>, Error> {
        match self.typed()? {
            Some(Scalar::Float(value)) if !value.is_finite() => {
                Err(self.error("JSON has no infinity or NaN; put the value in quotes"))
            }
            other => Ok(other),
        }
    }

    fn key_text(self) -> Result<Cow<'a, str>, Error> {
        match self.typed()? {
            None => {
                Err(self.error("invalid map key: it is a map or a list; put text such as {{X}} in quotes"))
            }
            Some(Scalar::Null | Scalar::Uint(_)) => Err(self.error("unsupported map key; put it in quotes")),
            Some(Scalar::Float(value)) if !(value as f32).is_finite() => Ok(match value {
                _ if value.is_nan() => ".nan".into(),
                _ if value < 0.0 => "-.inf".into(),
                _ => ".inf".into(),
            }),
            Some(scalar) => Ok(scalar.into_text()),
        }
    }

    fn error(self, problem: impl Into<String>) -> Error {
        Error::at(self.line(), self.column(), problem)
    }
}

/// Go writes a whole float to JSON without a fraction, so its reader sees an integer.
fn json_number(value: f64) -> Value {
    let is_exact_integer = value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64;
    if is_exact_integer && (value != 0.0 || value.is_sign_positive()) {
        return (value as i64).into();
    }
    Number::from_f64(value).map_or(Value::Null, Value::Number)
}
