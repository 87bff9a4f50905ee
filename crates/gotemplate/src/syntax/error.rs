//! An error from the lexer or the parser, with its byte offset.

use super::Source;
use crate::Fault;

#[derive(Debug)]
pub(crate) struct SyntaxError(Box<(u32, Fault)>);

impl SyntaxError {
    pub(super) fn new(offset: u32, fault: impl Into<Fault>) -> Self {
        Self(Box::new((offset, fault.into())))
    }

    /// The place as `file:line`, and what is wrong there.
    pub(crate) fn locate(self, source: &Source) -> (String, Fault) {
        let (offset, fault) = *self.0;
        (format!("{}:{}", source.name, source.position(offset).0), fault)
    }
}
