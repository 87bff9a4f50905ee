//! Builds a document's flat list of nodes from parser events. An alias stays a reference, so the limits are
//! checked before anything is expanded.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::document::{Content, RawNode};
use crate::events::{Event, Parser, Position};
use crate::scalar::Tag;
use crate::{Document, Error, Style, dialect};

/// How deep maps and lists may nest, aliases included.
pub const MAX_DEPTH: usize = 100;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_NODES: usize = 4_000_000;
const MAX_DOCUMENTS: usize = 100_000;
const MAX_ANCHORS: usize = 100_000;
/// Each rewrite parses the text again, so the total is bounded.
const MAX_REPARSED_BYTES: usize = 32 << 20;

impl Document {
    /// Parses the first document and ignores the rest. Empty input gives a null root.
    pub fn first(text: &str) -> Result<Self, Error> {
        read(text, |reader| Ok(Reader { strict: true, ..reader }.next_document()?.unwrap_or_default()))
    }
}

/// Calls `consume` with a reader of `text`. If libyaml refuses something that Go accepts, the text is
/// rewritten and `consume` is called again.
pub(crate) fn read<T>(text: &str, consume: impl Fn(Reader<'_>) -> Result<T, Error>) -> Result<T, Error> {
    let mut text = Cow::Borrowed(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut reparsed = 0;
    loop {
        let result = consume(Reader::new(&text, reparsed > 0)?);
        match result {
            Err(error) if reparsed < MAX_REPARSED_BYTES => dialect::rewrite(&mut text, error)?,
            result => return result,
        }
        reparsed += text.len();
    }
}

/// The size and depth of a node once its aliases are expanded.
#[derive(Clone, Copy)]
struct Expanded {
    nodes: u64,
    depth: usize,
}

/// A list or map whose end has not been read yet.
struct Unclosed {
    index: usize,
    anchor: Option<Vec<u8>>,
    expanded: Expanded,
    flow: bool,
}

#[derive(Default)]
struct Builder {
    document: Document,
    open: Vec<Unclosed>,
    /// Each anchor's node and its expanded size, which is `None` until an anchored collection ends.
    anchors: HashMap<Vec<u8>, (usize, Option<Expanded>)>,
    aliased_nodes: u64,
}

pub(crate) struct Reader<'input> {
    parser: Parser<'input>,
    nodes: usize,
    documents: usize,
    /// Whether to refuse `\/`, and `?` within brackets. libyaml accepts them, but Go does not.
    strict: bool,
    has_spacers: bool,
}

impl<'input> Reader<'input> {
    fn new(text: &'input str, has_spacers: bool) -> Result<Self, Error> {
        if text.len() > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(Error::new(format!("the YAML is larger than the limit of {limit} MiB")).past_limit());
        }
        Ok(Self { parser: Parser::new(text)?, nodes: 0, documents: 0, strict: false, has_spacers })
    }

    pub(crate) fn next_document(&mut self) -> Result<Option<Document>, Error> {
        let mut builder = Builder::default();
        loop {
            let (event, at) = self.parser.next()?;
            match event {
                Event::StreamEnd => return Ok(None),
                Event::DocumentStart => self.documents += 1,
                Event::DocumentEnd => {
                    self.nodes += builder.document.nodes.len();
                    return Ok(Some(builder.document));
                }
                Event::Alias(name) => builder.alias(name, at)?,
                Event::Scalar { anchor, tag, text, style, source } => {
                    let mut text =
                        str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed);
                    if self.has_spacers && style == Style::Plain {
                        text = text.replace(dialect::SPACER, "").into();
                    }
                    if self.strict {
                        builder.check_as_go(&text, style, source, at)?;
                    }
                    builder.scalar(anchor, tag, &text, style, at);
                }
                Event::CollectionStart { anchor, is_map, flow } => builder.start(is_map, flow, anchor, at)?,
                Event::CollectionEnd => builder.end(),
            }
            let counts = [
                (self.nodes + builder.document.nodes.len(), MAX_NODES, "nodes"),
                (self.documents, MAX_DOCUMENTS, "documents"),
                (builder.anchors.len(), MAX_ANCHORS, "anchors"),
            ];
            for (count, most, what) in counts {
                if count > most {
                    return Err(limit(at, format!("the YAML has more than the limit of {most} {what}")));
                }
            }
        }
    }
}

impl Builder {
    fn push(&mut self, content: Content, (line, column): Position) -> usize {
        self.document.nodes.push(RawNode { content, line: line as u32, column: column as u32 });
        self.document.nodes.len() - 1
    }

    fn add_to_parent(&mut self, child: Expanded) {
        if let Some(Unclosed { expanded, .. }) = self.open.last_mut() {
            expanded.nodes += child.nodes;
            expanded.depth = expanded.depth.max(child.depth + 1);
        }
    }

    fn check_as_go(
        &self,
        text: &str,
        style: Style,
        source: &str,
        (line, column): Position,
    ) -> Result<(), Error> {
        match style {
            Style::Plain if self.open.last().is_some_and(|open| open.flow) && text.contains('?') => {
                Err(Error::at(line, column, "within brackets, text with a ? needs quotes"))
            }
            Style::DoubleQuoted if dialect::escapes_a_slash(source) => {
                Err(Error::at(line, column, "found unknown escape character; write \\/ as /"))
            }
            _ => Ok(()),
        }
    }

    fn scalar(&mut self, anchor: Option<&[u8]>, tag: Option<&[u8]>, text: &str, style: Style, at: Position) {
        let start = self.document.text.len() as u32;
        self.document.text.push_str(text);
        let end = self.document.text.len() as u32;
        let index = self.push(Content::Scalar { start, end, style, tag: Tag::of(tag, style) }, at);
        let expanded = Expanded { nodes: 1, depth: 0 };
        if let Some(name) = anchor {
            self.anchors.insert(name.to_vec(), (index, Some(expanded)));
        }
        self.add_to_parent(expanded);
    }

    fn start(&mut self, is_map: bool, flow: bool, anchor: Option<&[u8]>, at: Position) -> Result<(), Error> {
        check_depth(self.open.len() + 1, at)?;
        let index =
            self.push(if is_map { Content::Mapping { end: 0 } } else { Content::Sequence { end: 0 } }, at);
        if let Some(name) = anchor {
            self.anchors.insert(name.to_vec(), (index, None));
        }
        self.open.push(Unclosed {
            index,
            flow,
            anchor: anchor.map(<[u8]>::to_vec),
            expanded: Expanded { nodes: 1, depth: 1 },
        });
        Ok(())
    }

    fn end(&mut self) {
        let Some(Unclosed { index, anchor, expanded, .. }) = self.open.pop() else { return };
        let after = self.document.nodes.len() as u32;
        if let Content::Sequence { end } | Content::Mapping { end } = &mut self.document.nodes[index].content
        {
            *end = after;
        }
        if let Some((target, known)) = anchor.and_then(|name| self.anchors.get_mut(&name))
            && *target == index
        {
            *known = Some(expanded);
        }
        self.add_to_parent(expanded);
    }

    fn alias(&mut self, name: &[u8], at: Position) -> Result<(), Error> {
        // Only Go's wording has the name, because an unquoted password that starts with * reads as an alias.
        let shown = String::from_utf8_lossy(name);
        let (target, expanded) = match self.anchors.get(name) {
            Some(&(target, Some(expanded))) => (target as u32, expanded),
            Some(_) => {
                let error = Error::at(at.0, at.1, "an anchor's value contains itself");
                return Err(error.in_go(format!("anchor '{shown}' value contains itself")));
            }
            None => {
                let error =
                    Error::at(at.0, at.1, "unknown anchor referenced; text that starts with * needs quotes");
                return Err(error.in_go(format!("unknown anchor '{shown}' referenced")));
            }
        };
        check_depth(self.open.len() + expanded.depth, at)?;
        self.push(Content::Alias { target }, at);
        self.add_to_parent(Expanded { nodes: expanded.nodes + 1, ..expanded });
        self.aliased_nodes += expanded.nodes;
        if is_excessive(self.aliased_nodes, self.aliased_nodes + self.document.nodes.len() as u64 + 1) {
            return Err(limit(
                at,
                "document contains excessive aliasing: it is past the limit on YAML aliases".into(),
            ));
        }
        Ok(())
    }
}

/// Go's rule: aliases may make up 99% of 400,000 nodes, falling to 10% of 4,000,000.
fn is_excessive(aliased: u64, total: u64) -> bool {
    let size = ((total as f64 - 400_000.0) / 3_600_000.0).clamp(0.0, 1.0);
    total > 1000 && aliased as f64 / total as f64 > 0.99 - 0.89 * size
}

fn check_depth(depth: usize, at: Position) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(limit(at, format!("the YAML nests deeper than the depth limit of {MAX_DEPTH} levels")));
    }
    Ok(())
}

fn limit((line, column): Position, problem: String) -> Error {
    Error::at(line, column, problem).past_limit()
}
