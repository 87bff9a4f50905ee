//! The syntax tree. Text and field names stay in the source, and nodes point at them.

use std::cell::Cell;
use std::rc::Rc;

use crate::limits::Reservation;
use crate::{Function, Str, Value};

/// The text of one file or one `tpl` string.
pub(crate) struct Source {
    pub name: String,
    pub text: Str,
}

impl Source {
    pub(crate) fn slice(&self, span: Span) -> &[u8] {
        self.text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    /// The line, from one, and the byte within it, from zero.
    pub(crate) fn position(&self, offset: u32) -> (usize, usize) {
        let before = self.text.get(..offset as usize).unwrap_or_default();
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        (1 + memchr::memchr_iter(b'\n', before).count(), before.len() - line_start)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

/// An expression's text, and the offset that Go reports for it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub span: Span,
    pub anchor: u32,
}

/// One named template.
pub(crate) struct Tree {
    pub name: Str,
    pub source: Rc<Source>,
    pub body: Block,
    /// How many variables can be in scope at once, `$` included.
    pub variables: usize,
    /// How many `include`s of it are running.
    pub includes: Cell<usize>,
    pub _memory: Reservation,
}

impl Tree {
    /// A blank definition never replaces another.
    pub(crate) fn is_blank(&self) -> bool {
        self.body.iter().all(|node| match node {
            Node::Text(span) => crate::text::chars(self.source.slice(*span)).all(char::is_whitespace),
            _ => false,
        })
    }
}

pub(crate) type Block = Box<[Node]>;

pub(crate) enum Node {
    Text(Span),
    Action(Pipeline),
    /// `if` or `with`, and the `else if` or `else with` that follow.
    Conditional {
        sets_dot: bool,
        branches: Box<[Branch]>,
        otherwise: Block,
    },
    Range {
        each: Box<Branch>,
        otherwise: Block,
    },
    Template(Box<TemplateCall>),
    Break,
    Continue,
}

pub(crate) struct Branch {
    pub pipeline: Pipeline,
    pub body: Block,
}

pub(crate) struct TemplateCall {
    pub name: Str,
    pub argument: Option<Pipeline>,
    pub place: Place,
}

pub(crate) struct Pipeline {
    /// The variables before `:=` or `=`.
    pub targets: Box<[Variable]>,
    pub commands: Box<[Command]>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub(crate) enum Variable {
    /// Its index among the template's variables.
    Index(u32),
    /// Go's parser accepts a few names that are unbound when reached, as in `{{ $undeclared = 1 }}`.
    Unbound(Span),
}

pub(crate) struct Command {
    pub head: Operand,
    pub arguments: Box<[Operand]>,
}

impl Command {
    pub(crate) fn place(&self) -> Place {
        let start = self.head.place.span.start;
        let end = self.arguments.last().unwrap_or(&self.head).place.span.end;
        Place { span: Span { start, end }, anchor: start }
    }
}

pub(crate) struct Operand {
    pub term: Term,
    /// Where `.a.b` starts; it runs to the end of the operand, and may be empty.
    pub fields_start: u32,
    pub place: Place,
}

impl Operand {
    pub(crate) fn fields(&self) -> Option<Span> {
        let end = self.place.span.end;
        (self.fields_start < end).then_some(Span { start: self.fields_start + 1, end })
    }
}

pub(crate) enum Term {
    Nil,
    Dot,
    /// A number has the type that Go gives it where the parameter does not ask for one.
    Literal(Value),
    Variable(Variable),
    Function(Callee),
    Group(Box<Pipeline>),
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Plain(&'static Function),
    /// An index into the functions that the host added.
    Host(usize),
    And,
    Or,
    Include,
    Tpl,
}
