//! Template text to syntax trees, with functions and variables already resolved.

mod ast;
mod lexer;
mod literal;
mod parser;
mod pipeline;

pub(crate) use ast::*;
pub(crate) use parser::{Parsed, SyntaxError, parse};
