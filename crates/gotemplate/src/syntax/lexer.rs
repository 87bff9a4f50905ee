//! Splits template text into tokens, dropping comments and the white space that `{{-` and `-}}` trim.

use super::{Span, SyntaxError};
use crate::strconv::quoted;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    End,
    Text,
    Open,
    Close,
    LeftParen,
    RightParen,
    Pipe,
    Assign,
    Declare,
    Comma,
    Dot,
    Field,
    Variable,
    /// A keyword or a function name.
    Word,
    Number,
    Character,
    String,
    /// Punctuation with no meaning.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub span: Span,
    /// Whether white space comes before it.
    pub spaced: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    input: &'a [u8],
    start: usize,
    position: usize,
    in_action: bool,
    parens: usize,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_word_char(rune: char) -> bool {
    rune == '_' || rune.is_alphanumeric()
}

fn opens_with_trim(rest: &[u8]) -> bool {
    matches!(rest, [b'{', b'{', b'-', space, ..] if is_space(*space))
}

/// Go's `%#U`.
fn describe(rune: char) -> String {
    let code = u32::from(rune);
    if text::is_print(rune) { format!("U+{code:04X} '{rune}'") } else { format!("U+{code:04X}") }
}

impl<'a> Lexer<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { input, start: 0, position: 0, in_action: false, parens: 0 }
    }

    pub(super) fn next(&mut self) -> Result<Token, SyntaxError> {
        if self.in_action { self.action_token() } else { self.text_token() }
    }

    fn rest(&self) -> &'a [u8] {
        self.input.get(self.position..).unwrap_or_default()
    }

    fn token(&self, kind: Kind, end: usize, spaced: bool) -> Token {
        Token { kind, span: Span { start: self.start as u32, end: end as u32 }, spaced }
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.start as u32, message.into())
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn accept(&mut self, choices: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| choices.contains(byte));
        self.position += usize::from(found);
        found
    }

    fn text_token(&mut self) -> Result<Token, SyntaxError> {
        loop {
            self.start = self.position;
            let rest = self.rest();
            let mut opens = memchr::memchr_iter(b'{', rest).filter(|&at| rest.get(at + 1) == Some(&b'{'));
            let (mut text, action) = rest.split_at(opens.next().unwrap_or(rest.len()));
            self.position += text.len();
            let trims = opens_with_trim(action);
            if trims {
                text = &text[..text.iter().rposition(|&byte| !is_space(byte)).map_or(0, |last| last + 1)];
            }
            if !text.is_empty() {
                return Ok(self.token(Kind::Text, self.start + text.len(), false));
            }
            self.start = self.position;
            if action.is_empty() {
                return Ok(self.token(Kind::End, self.position, false));
            }
            self.position += if trims { 4 } else { 2 };
            let Some(comment) = self.rest().strip_prefix(b"/*") else {
                self.in_action = true;
                return Ok(self.token(Kind::Open, self.position, false));
            };
            let mut closes =
                memchr::memchr_iter(b'*', comment).filter(|&at| comment.get(at + 1) == Some(&b'/'));
            self.position += 4 + closes.next().ok_or_else(|| self.error("unclosed comment"))?;
            if !self.close() {
                return Err(self.error("comment ends before closing delimiter"));
            }
        }
    }

    /// Consumes `}}`, or ` -}}` and the white space after it.
    fn close(&mut self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => self.position += 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {
                self.position += 4;
                self.skip_while(is_space);
            }
            _ => return false,
        }
        true
    }

    fn action_token(&mut self) -> Result<Token, SyntaxError> {
        let before = self.position;
        self.skip_while(is_space);
        let spaced = self.position > before;
        self.start = self.position;
        let trims = spaced && self.rest().starts_with(b"-}}");
        self.position -= usize::from(trims);
        if self.close() {
            self.in_action = false;
            return match self.parens {
                0 => Ok(self.token(Kind::Close, self.start + 2 + usize::from(trims), spaced)),
                _ => Err(self.error("unclosed left paren")),
            };
        }
        let (rune, width) = text::first_rune(self.rest()).ok_or_else(|| self.error("unclosed action"))?;
        self.position += width;
        let kind = match rune {
            '.' if !self.rest().first().is_some_and(u8::is_ascii_digit) => {
                self.word()?;
                if self.position == self.start + 1 { Kind::Dot } else { Kind::Field }
            }
            '$' => self.word().map(|()| Kind::Variable)?,
            '.' | '+' | '-' | '0'..='9' => self.number()?,
            '"' => self.quoted(b'"', "unterminated quoted string").map(|()| Kind::String)?,
            '\'' => self.quoted(b'\'', "unterminated character constant").map(|()| Kind::Character)?,
            '`' => {
                let length = memchr::memchr(b'`', self.rest());
                self.position += 1 + length.ok_or_else(|| self.error("unterminated raw quoted string"))?;
                Kind::String
            }
            '|' => Kind::Pipe,
            '=' => Kind::Assign,
            ',' => Kind::Comma,
            ':' if self.accept(b"=") => Kind::Declare,
            ':' => return Err(self.error("expected :=")),
            '(' => {
                self.parens += 1;
                Kind::LeftParen
            }
            ')' => {
                self.parens =
                    self.parens.checked_sub(1).ok_or_else(|| self.error("unexpected right paren"))?;
                Kind::RightParen
            }
            _ if is_word_char(rune) => self.word().map(|()| Kind::Word)?,
            _ if rune.is_ascii_graphic() => Kind::Other,
            _ => return Err(self.error(format!("unrecognized character in action: {}", describe(rune)))),
        };
        Ok(self.token(kind, self.position, spaced))
    }

    fn word(&mut self) -> Result<(), SyntaxError> {
        loop {
            self.skip_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            match text::first_rune(self.rest()) {
                None | Some((' ' | '\t' | '\r' | '\n' | '.' | ',' | '|' | ':' | ')' | '(', _)) => {
                    return Ok(());
                }
                Some(('}', _)) if self.rest().starts_with(b"}}") => return Ok(()),
                Some((rune, width)) if is_word_char(rune) => self.position += width,
                Some((rune, _)) => return Err(self.error(format!("bad character {}", describe(rune)))),
            }
        }
    }

    fn quoted(&mut self, quote: u8, unterminated: &str) -> Result<(), SyntaxError> {
        loop {
            match self.rest() {
                [] | [b'\n', ..] | [b'\\'] | [b'\\', b'\n', ..] => return Err(self.error(unterminated)),
                [b'\\', ..] => self.position += 2,
                [byte, ..] => {
                    self.position += 1;
                    if *byte == quote {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn number(&mut self) -> Result<Kind, SyntaxError> {
        self.position = self.start;
        let mut valid = self.number_part();
        if valid && matches!(self.rest(), [b'+' | b'-', ..]) {
            valid = self.number_part() && self.input.get(self.position - 1) == Some(&b'i');
        }
        if !valid {
            return Err(
                self.error(format!("bad number syntax: {}", quoted(&self.input[self.start..self.position])))
            );
        }
        Ok(Kind::Number)
    }

    /// A real or an imaginary number; `1+2i` has two parts.
    fn number_part(&mut self) -> bool {
        self.accept(b"+-");
        let (radix, exponent): (u32, &[u8]) = match self.rest() {
            [b'0', b'x' | b'X', ..] => (16, b"pP"),
            [b'0', b'o' | b'O', ..] => (8, b""),
            [b'0', b'b' | b'B', ..] => (2, b""),
            _ => (10, b"eE"),
        };
        self.position += if radix == 10 { 0 } else { 2 };
        let digit_in = |radix| move |byte| byte == b'_' || char::from(byte).is_digit(radix);
        self.skip_while(digit_in(radix));
        if self.accept(b".") {
            self.skip_while(digit_in(radix));
        }
        if self.accept(exponent) {
            self.accept(b"+-");
            self.skip_while(digit_in(10));
        }
        self.accept(b"i");
        let stray = text::first_rune(self.rest()).filter(|(rune, _)| is_word_char(*rune));
        self.position += stray.map_or(0, |(_, width)| width);
        stray.is_none()
    }
}
