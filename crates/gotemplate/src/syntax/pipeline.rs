//! The grammar of pipelines, commands and operands.

use super::lexer::{Kind, Token};
use super::parser::{Parser, is_keyword};
use super::{Command, Operand, Pipeline, Place, Span, SyntaxError, Term, Variable, literal};
use crate::strconv::quoted;
use crate::{Value, limits, text};

impl Parser<'_> {
    /// Parses a pipeline and the token that ends it, and returns both.
    pub(super) fn pipeline(&mut self, context: &str, end: Kind) -> Result<(Pipeline, Token), SyntaxError> {
        let start = self.token.span.start;
        let first_index = self.scope.variables.len();
        let (names, declares) = self.targets(context)?;
        let mut commands = Vec::with_capacity(1);
        while self.token.kind != end {
            if !self.at_operand() {
                return Err(self.unexpected(context));
            }
            commands.push(self.command()?);
        }
        if commands.is_empty() {
            return Err(self.error(format!("missing value for {context}")));
        }
        if let Some(stage) = commands.iter().skip(1).position(|command| is_constant(&command.head)) {
            return Err(self.error(format!("non executable command in pipeline stage {}", stage + 2)));
        }
        let mut targets = Vec::with_capacity(names.len());
        for (index, name) in (first_index..).zip(names) {
            self.scope.variables[index].1 = declares;
            targets.push(if declares { Variable::Index(index as u32) } else { self.variable(name)? });
        }
        let span = Span { start, end: self.token.span.start };
        Ok((Pipeline { targets: targets.into(), commands: commands.into(), span }, self.advance()?))
    }

    /// Parses any `$a :=`, `$a =` or `$a, $b :=`. Returns the names, and whether they are being declared.
    fn targets(&mut self, context: &str) -> Result<(Vec<Token>, bool), SyntaxError> {
        let mut names = Vec::new();
        while self.token.kind == Kind::Variable {
            let mut ahead = self.lexer;
            let separator = ahead.next()?.kind;
            if !matches!(separator, Kind::Declare | Kind::Assign | Kind::Comma) {
                break;
            }
            let name = self.advance()?;
            self.advance()?;
            names.push(name);
            self.scope.variables.push((self.text(name), false));
            self.scope.most_variables = self.scope.most_variables.max(self.scope.variables.len());
            if separator != Kind::Comma {
                return Ok((names, separator == Kind::Declare));
            }
            if context != "range" || names.len() > 1 {
                return Err(self.error(format!("too many declarations in {context}")));
            }
            if !matches!(self.token.kind, Kind::Variable | Kind::Close | Kind::RightParen) {
                return Err(self.error("range can only initialize variables"));
            }
        }
        Ok((names, true))
    }

    fn variable(&self, token: Token) -> Result<Variable, SyntaxError> {
        let name = self.text(token);
        let variables = &self.scope.variables;
        limits::spend(variables.len() / 16).map_err(|limit| self.error(limit))?;
        match variables.iter().rposition(|&(known, bound)| bound && known == name) {
            Some(index) => Ok(Variable::Index(index as u32)),
            None if variables.iter().any(|&(known, _)| known == name) => Ok(Variable::Unbound(token.span)),
            None => Err(SyntaxError::new(token.span.start, format!("undefined variable {}", quoted(name)))),
        }
    }

    fn at_operand(&self) -> bool {
        match self.token.kind {
            Kind::Word => !is_keyword(self.text(self.token)),
            Kind::Dot | Kind::Field | Kind::Variable | Kind::LeftParen => true,
            Kind::Number | Kind::Character | Kind::String => true,
            _ => false,
        }
    }

    /// Parses a command and any `|` after it.
    fn command(&mut self) -> Result<Command, SyntaxError> {
        let head = self.operand()?;
        let mut arguments = Vec::new();
        while self.token.spaced && self.at_operand() {
            arguments.push(self.operand()?);
        }
        if !matches!(self.token.kind, Kind::Close | Kind::RightParen) {
            self.expect(Kind::Pipe, "operand")?;
        }
        Ok(Command { head, arguments: arguments.into() })
    }

    fn operand(&mut self) -> Result<Operand, SyntaxError> {
        let token = self.advance()?;
        let Span { start, mut end } = token.span;
        let term = match token.kind {
            Kind::LeftParen => {
                let (pipeline, close) =
                    self.nested(|parser| parser.pipeline("parenthesized pipeline", Kind::RightParen))?;
                end = close.span.end;
                Term::Group(pipeline.into())
            }
            Kind::Variable => Term::Variable(self.variable(token)?),
            _ => self.simple_term(token).map_err(|message| SyntaxError::new(start, message))?,
        };
        let fields_start = if token.kind == Kind::Field { start } else { end };
        let mut operand =
            Operand { term, fields_start, place: Place { span: Span { start, end }, anchor: start } };
        if self.at_field() {
            if is_constant(&operand) {
                return Err(self.error(format!("unexpected . after term {}", quoted(self.text(token)))));
            }
            // Go reports an error in `.a.b.c` at the position of `.b`.
            operand.place.anchor = end;
        }
        while self.at_field() {
            operand.place.span.end = self.advance()?.span.end;
        }
        Ok(operand)
    }

    fn at_field(&self) -> bool {
        self.token.kind == Kind::Field && !self.token.spaced
    }

    fn simple_term(&self, token: Token) -> Result<Term, String> {
        let text = self.text(token);
        Ok(match (token.kind, text) {
            (Kind::String, _) => Term::Literal(literal::string(text)?.into()),
            (Kind::Character, _) => Term::Literal(literal::character(text)?),
            (Kind::Number, _) => Term::Literal(literal::number(&text::lossy(text))?),
            (Kind::Word, b"true" | b"false") => Term::Literal(Value::Bool(text == b"true")),
            (Kind::Word, b"nil") => Term::Nil,
            (Kind::Word, _) => Term::Function(
                (self.resolve)(text).ok_or_else(|| format!("function {} not defined", quoted(text)))?,
            ),
            _ => Term::Dot,
        })
    }
}

fn is_constant(operand: &Operand) -> bool {
    matches!(operand.term, Term::Nil | Term::Dot | Term::Literal(_)) && operand.fields().is_none()
}
