//! The grammar of blocks and definitions. Pipelines have their own module.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lexer::{Kind, Lexer, Token};
use super::{Block, Branch, Callee, Node, Place, Source, Span, SyntaxError, TemplateCall, Tree, literal};
use crate::limits::{self, Limit, Reservation};
use crate::strconv::quoted;
use crate::{Fault, Str, text};

/// Roughly what a token adds to the tree.
const TOKEN_BYTES: usize = 64;

/// What one source holds: its own template, and those it defines.
pub(crate) struct Parsed {
    pub root: Rc<Tree>,
    pub definitions: FxHashMap<Str, Rc<Tree>>,
}

pub(crate) fn parse(
    source: &Rc<Source>,
    resolve: &dyn Fn(&[u8]) -> Option<Callee>,
) -> Result<Parsed, SyntaxError> {
    limits::check_memory(0).map_err(|limit| SyntaxError::new(0, limit))?;
    let mut lexer = Lexer::new(&source.text);
    let token = lexer.next()?;
    let mut parser = Parser {
        source,
        resolve,
        lexer,
        token,
        scope: Scope::new(),
        depth: 0,
        definitions: FxHashMap::default(),
    };
    let body = match parser.block()? {
        (body, BlockEnd::Input) => body,
        (_, stop) => return Err(parser.error(format!("unexpected {}", stop.text()))),
    };
    let name = Str::from(source.name.as_str());
    let own = parser.tree(name.clone(), body, Scope::new());
    parser.define(own.clone())?;
    let root = parser.definitions.remove(&name).unwrap_or(own);
    Ok(Parsed { root, definitions: parser.definitions })
}

/// The state of the template being parsed; a `define` starts afresh.
pub(super) struct Scope<'a> {
    /// The variables that may be named. One is not bound until its pipeline has run, nor in an `else` when
    /// the first branch declared it.
    pub variables: Vec<(&'a [u8], bool)>,
    pub most_variables: usize,
    loops: usize,
    memory: Reservation,
}

impl Scope<'_> {
    fn new() -> Self {
        Self { variables: vec![(b"$", true)], most_variables: 1, loops: 0, memory: Reservation::default() }
    }
}

/// What ended a block.
#[derive(Clone, Copy, PartialEq)]
enum BlockEnd {
    Input,
    End,
    Else,
}

impl BlockEnd {
    fn text(self) -> &'static str {
        match self {
            Self::Input => "EOF",
            Self::End => "{{end}}",
            Self::Else => "{{else}}",
        }
    }
}

pub(super) struct Parser<'a> {
    source: &'a Rc<Source>,
    pub resolve: &'a dyn Fn(&[u8]) -> Option<Callee>,
    pub lexer: Lexer<'a>,
    /// The next token, not yet consumed.
    pub token: Token,
    pub scope: Scope<'a>,
    depth: usize,
    definitions: FxHashMap<Str, Rc<Tree>>,
}

impl<'a> Parser<'a> {
    pub(super) fn advance(&mut self) -> Result<Token, SyntaxError> {
        self.scope.memory.add(TOKEN_BYTES).map_err(|limit| self.error(limit))?;
        Ok(mem::replace(&mut self.token, self.lexer.next()?))
    }

    pub(super) fn text(&self, token: Token) -> &'a [u8] {
        self.source.slice(token.span)
    }

    pub(super) fn error(&self, fault: impl Into<Fault>) -> SyntaxError {
        SyntaxError::new(self.token.span.start, fault)
    }

    pub(super) fn unexpected(&self, context: &str) -> SyntaxError {
        let text = self.text(self.token);
        let shown = match self.token.kind {
            Kind::Dot => "<.>".to_owned(),
            Kind::Close => quoted("}}"),
            Kind::Word if is_keyword(text) => format!("<{}>", text::lossy(text)),
            _ if text.len() > 10 => quoted(text::chars(text).take(10).collect::<String>()) + "...",
            _ => quoted(text),
        };
        self.error(format!("unexpected {shown} in {context}"))
    }

    pub(super) fn expect(&mut self, kind: Kind, context: &str) -> Result<Token, SyntaxError> {
        if self.token.kind == kind { self.advance() } else { Err(self.unexpected(context)) }
    }

    pub(super) fn nested<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, SyntaxError>,
    ) -> Result<T, SyntaxError> {
        if self.depth == limits::MAX_SYNTAX_DEPTH {
            return Err(self.error(Limit::SyntaxDepth));
        }
        self.depth += 1;
        let parsed = limits::with_stack(self.depth - 1, || parse(self));
        self.depth -= 1;
        parsed
    }

    fn word(&self) -> &'a [u8] {
        if self.token.kind == Kind::Word { self.text(self.token) } else { b"" }
    }

    /// Parses up to and including `{{end}}`, or up to and including the word `else`.
    fn block(&mut self) -> Result<(Block, BlockEnd), SyntaxError> {
        let mut nodes = Vec::new();
        let stop = loop {
            let token = self.advance()?;
            match token.kind {
                Kind::End => break BlockEnd::Input,
                Kind::Text => nodes.push(Node::Text(token.span)),
                _ => match self.word() {
                    b"end" => {
                        self.advance()?;
                        if self.token.kind != Kind::Close {
                            return Err(self.unexpected("end"));
                        }
                        break BlockEnd::End;
                    }
                    b"else" => break self.advance().map(|_| BlockEnd::Else)?,
                    b"define" if self.depth == 0 => {
                        self.advance()?;
                        let name = self.template_name("define clause")?;
                        self.expect(Kind::Close, "define clause")?;
                        self.definition(name, "define clause")?;
                    }
                    _ => nodes.push(self.action()?),
                },
            }
        };
        Ok((nodes.into(), stop))
    }

    /// Parses a block that must be closed. The `}}` of its `{{end}}` is left, so that errors point there.
    fn inner_block(&mut self) -> Result<(Block, BlockEnd), SyntaxError> {
        match self.nested(Self::block)? {
            (_, BlockEnd::Input) => Err(self.error("unexpected EOF")),
            parsed => Ok(parsed),
        }
    }

    fn action(&mut self) -> Result<Node, SyntaxError> {
        match self.word() {
            b"if" => self.conditional("if"),
            b"with" => self.conditional("with"),
            b"range" => self.range(),
            b"template" => self.template_call("template clause"),
            b"block" => self.template_call("block clause"),
            b"break" => self.jump("{{break}}", Node::Break),
            b"continue" => self.jump("{{continue}}", Node::Continue),
            _ => Ok(Node::Action(self.pipeline("command", Kind::Close)?.0)),
        }
    }

    fn jump(&mut self, context: &str, node: Node) -> Result<Node, SyntaxError> {
        self.advance()?;
        if self.token.kind == Kind::Close && self.scope.loops == 0 {
            return Err(self.error(format!("{context} outside {{{{range}}}}")));
        }
        self.expect(Kind::Close, context).map(|_| node)
    }

    fn branch(&mut self, keyword: &str) -> Result<(Branch, BlockEnd), SyntaxError> {
        self.advance()?;
        let (pipeline, _) = self.pipeline(keyword, Kind::Close)?;
        let outside = self.scope.variables.len();
        let loops = usize::from(keyword == "range");
        self.scope.loops += loops;
        let (body, stop) = self.inner_block()?;
        self.scope.loops -= loops;
        self.scope.variables[outside..].iter_mut().for_each(|(_, bound)| *bound = false);
        Ok((Branch { pipeline, body }, stop))
    }

    /// Parses any `else` block and the `{{end}}`, and forgets the variables past the first `outside`.
    fn finish_control(&mut self, stop: BlockEnd, outside: usize) -> Result<Block, SyntaxError> {
        let mut otherwise = Block::default();
        if stop == BlockEnd::Else {
            self.expect(Kind::Close, if is_keyword(self.word()) { "input" } else { "else" })?;
            let (block, stop) = self.inner_block()?;
            if stop != BlockEnd::End {
                return Err(self.error("expected end; found {{else}}"));
            }
            otherwise = block;
        }
        self.scope.variables.truncate(outside);
        self.advance().map(|_| otherwise)
    }

    fn conditional(&mut self, keyword: &str) -> Result<Node, SyntaxError> {
        let outside = self.scope.variables.len();
        let mut branches = Vec::with_capacity(1);
        loop {
            let (branch, stop) = self.branch(keyword)?;
            branches.push(branch);
            if stop != BlockEnd::Else || self.word() != keyword.as_bytes() {
                let otherwise = self.finish_control(stop, outside)?;
                return Ok(Node::Conditional {
                    sets_dot: keyword == "with",
                    branches: branches.into(),
                    otherwise,
                });
            }
        }
    }

    fn range(&mut self) -> Result<Node, SyntaxError> {
        let outside = self.scope.variables.len();
        let (each, stop) = self.branch("range")?;
        Ok(Node::Range { each: each.into(), otherwise: self.finish_control(stop, outside)? })
    }

    fn template_name(&mut self, context: &str) -> Result<Str, SyntaxError> {
        let token = self.expect(Kind::String, context)?;
        literal::string(self.text(token)).map_err(|message| self.error(message))
    }

    fn template_call(&mut self, context: &str) -> Result<Node, SyntaxError> {
        let is_block = self.word() == b"block";
        let start = self.advance()?.span.start;
        let anchor = self.token.span.start;
        let name = self.template_name(context)?;
        let (argument, close) = if self.token.kind == Kind::Close && !is_block {
            (None, self.advance()?)
        } else {
            self.pipeline(context, Kind::Close).map(|(pipeline, close)| (Some(pipeline), close))?
        };
        if is_block {
            self.definition(name.clone(), context)?;
        }
        let place = Place { span: Span { start, end: close.span.start }, anchor };
        Ok(Node::Template(Box::new(TemplateCall { name, argument, place })))
    }

    fn definition(&mut self, name: Str, context: &str) -> Result<(), SyntaxError> {
        let outer = mem::replace(&mut self.scope, Scope::new());
        let (body, stop) = self.inner_block()?;
        if stop != BlockEnd::End {
            return Err(self.error(format!("unexpected {} in {context}", stop.text())));
        }
        let tree = self.tree(name, body, outer);
        self.define(tree)?;
        self.advance().map(drop)
    }

    /// Closes the current scope into a tree, and carries on in `next`.
    fn tree(&mut self, name: Str, body: Block, next: Scope<'a>) -> Rc<Tree> {
        let Scope { most_variables: variables, memory, .. } = mem::replace(&mut self.scope, next);
        Rc::new(Tree {
            name,
            source: self.source.clone(),
            body,
            variables,
            includes: Cell::new(0),
            _memory: memory,
        })
    }

    fn define(&mut self, tree: Rc<Tree>) -> Result<(), SyntaxError> {
        if self.definitions.get(&tree.name).is_none_or(|earlier| earlier.is_blank()) {
            self.definitions.insert(tree.name.clone(), tree);
        } else if !tree.is_blank() {
            return Err(self.error(format!("multiple definition of template {}", quoted(&tree.name))));
        }
        Ok(())
    }
}

pub(super) fn is_keyword(word: &[u8]) -> bool {
    matches!(
        word,
        b"block"
            | b"break"
            | b"continue"
            | b"define"
            | b"else"
            | b"end"
            | b"if"
            | b"range"
            | b"template"
            | b"with"
    )
}
