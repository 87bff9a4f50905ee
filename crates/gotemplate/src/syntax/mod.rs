//! Template text to syntax trees, with functions and variables already resolved.

mod ast;
mod error;
mod lexer;
mod literal;
mod parser;
mod pipeline;

pub(crate) use ast::*;
use error::SyntaxError;
pub(crate) use parser::{Parsed, parse};
