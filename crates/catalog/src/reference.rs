//! Parses `((var:NAME))` and `((output:STACK#KEY))` in a string.

use std::fmt;

/// How deep references may be written inside one another.
const MAX_NESTING: usize = 4;

/// What a reference stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reference {
    /// `((var:NAME))`.
    Variable(String),
    /// `((output:STACK#KEY))`.
    Output {
        /// The stack's name or ARN.
        stack: String,
        /// The output's logical id.
        key: String,
    },
}

impl Reference {
    /// Reads what is between the brackets, which is also the form that [`Display`](fmt::Display) writes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.split_once(':')? {
            ("var", name) => is_variable_name(name.trim()).then(|| Self::Variable(name.trim().to_owned())),
            ("output", body) => {
                let (stack, key) = body.trim().split_once('#')?;
                let is_word = |text: &str, others: &[u8]| {
                    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || others.contains(&b))
                };
                (is_word(stack, b"-:/") && is_word(key, b""))
                    .then(|| Self::Output { stack: stack.to_owned(), key: key.to_owned() })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "var:{name}"),
            Self::Output { stack, key } => write!(f, "output:{stack}#{key}"),
        }
    }
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
}

pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// What is between the brackets. It may hold further references.
    Reference(&'a str),
    /// An opening that is never closed.
    Unclosed,
}

/// Splits text at its references. `((var::` stands for the text `((var:`, and likewise `((output::`.
pub(crate) fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let text = std::mem::take(&mut rest);
        let opening = text.match_indices('(').find_map(|(at, _)| Some((at, opening_length(&text[at..])?)));
        Some(match opening {
            None if text.is_empty() => return None,
            None => Piece::Text(text),
            Some((at, length)) if text[at + length..].starts_with(':') => {
                rest = &text[at + length + 1..];
                Piece::Text(&text[..at + length])
            }
            Some((0, _)) => match closing(text) {
                Some(end) => {
                    rest = &text[end + 2..];
                    Piece::Reference(&text[2..end])
                }
                None => Piece::Unclosed,
            },
            Some((at, _)) => {
                rest = &text[at..];
                Piece::Text(&text[..at])
            }
        })
    })
}

fn opening_length(text: &str) -> Option<usize> {
    ["((var:", "((output:"].into_iter().find(|opening| text.starts_with(opening)).map(str::len)
}

/// Where the `))` is that closes the reference at the start of `text`.
fn closing(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"((" if depth == MAX_NESTING => return None,
            b"((" => (depth, at) = (depth + 1, at + 2),
            b"))" if depth == 1 => return Some(at),
            b"))" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    None
}
