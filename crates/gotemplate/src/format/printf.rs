//! Format strings, including what Go prints when one does not fit its arguments.

use super::{Printer, Spec};
use crate::limits::{self, Limit};
use crate::{Value, text};

/// Go's bound on widths and precisions.
const MAX_WIDTH: usize = 1_000_000;

struct Directives<'a> {
    rest: &'a [u8],
    values: &'a [Value],
    next: usize,
    /// Whether any `[n]` was seen, after which unused values are not reported.
    reordered: bool,
    bad_index: bool,
}

pub(crate) fn sprintf(format: &[u8], values: &[Value]) -> Result<Vec<u8>, Limit> {
    let mut printer = Printer { out: Vec::with_capacity(format.len() + 48), ..Printer::default() };
    let mut directives = Directives { rest: format, values, next: 0, reordered: false, bad_index: false };
    while let Some(percent) = memchr::memchr(b'%', directives.rest) {
        printer.push(&directives.rest[..percent]);
        directives.rest = &directives.rest[percent + 1..];
        directives.print_next(&mut printer)?;
        limits::spend(1)?;
        limits::check_string(printer.out.len())?;
    }
    printer.push(directives.rest);
    if !directives.reordered && directives.next < values.len() {
        printer.spec = Spec::default();
        for (index, value) in values.iter().skip(directives.next).enumerate() {
            printer.push(if index == 0 { "%!(EXTRA " } else { ", " });
            printer.typed_value(value, 0)?;
        }
        printer.push(")");
    }
    Ok(printer.out)
}

impl Directives<'_> {
    fn print_next(&mut self, printer: &mut Printer) -> Result<(), Limit> {
        self.bad_index = false;
        let mut spec = self.flags();
        let mut indexed = self.index()?;
        if self.accept(b'*') {
            let width = self.star();
            spec.width = width.map(|width| width.unsigned_abs() as usize);
            match width {
                None => printer.push("%!(BADWIDTH)"),
                Some(..0) => (spec.minus, spec.zero) = (true, false),
                Some(_) => {}
            }
            indexed = false;
        } else {
            spec.width = self.number();
            self.bad_index |= indexed && spec.width.is_some();
        }
        if self.rest.len() > 1 && self.accept(b'.') {
            self.bad_index |= indexed;
            indexed = self.index()?;
            if self.accept(b'*') {
                spec.precision = self.star().and_then(|precision| precision.try_into().ok());
                if spec.precision.is_none() {
                    printer.push("%!(BADPREC)");
                }
                indexed = false;
            } else {
                spec.precision = self.number().or(Some(0));
            }
        }
        if !indexed {
            self.index()?;
        }
        self.verb(printer, spec)
    }

    fn verb(&mut self, printer: &mut Printer, mut spec: Spec) -> Result<(), Limit> {
        let Some((verb, width)) = text::first_rune(self.rest) else {
            printer.push("%!(NOVERB)");
            return Ok(());
        };
        self.rest = &self.rest[width..];
        match self.values.get(self.next) {
            _ if verb == '%' => printer.push("%"),
            _ if self.bad_index => printer.push(format!("%!{verb}(BADINDEX)")),
            None => printer.push(format!("%!{verb}(MISSING)")),
            Some(value) => {
                if matches!(verb, 'v' | 'w') {
                    spec.go_syntax = std::mem::take(&mut spec.sharp);
                    spec.field_names = std::mem::take(&mut spec.plus);
                }
                printer.spec = spec;
                printer.argument(value, verb)?;
                self.next += 1;
            }
        }
        Ok(())
    }

    fn accept(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).inspect(|rest| self.rest = rest).is_some()
    }

    fn flags(&mut self) -> Spec {
        let mut spec = Spec::default();
        while let Some((flag, rest)) = self.rest.split_first() {
            match flag {
                b'#' => spec.sharp = true,
                b'0' => spec.zero = true,
                b'+' => spec.plus = true,
                b'-' => spec.minus = true,
                b' ' => spec.space = true,
                _ => break,
            }
            self.rest = rest;
        }
        spec
    }

    /// A number that is too large swallows the rest of the format, as in Go.
    fn number(&mut self) -> Option<usize> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(count);
        let number = decimal(digits);
        self.rest = if count > 0 && number.is_none() { &[] } else { rest };
        number
    }

    /// A width or precision taken from the arguments.
    fn star(&mut self) -> Option<i128> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        let Value::Int(bits, ty) = value else { return None };
        Some(ty.widen(*bits)).filter(|number| number.abs() <= MAX_WIDTH as i128)
    }

    /// Reads any `[n]`, and returns whether there was a well-formed one.
    fn index(&mut self) -> Result<bool, Limit> {
        if !self.accept(b'[') {
            return Ok(false);
        }
        self.reordered = true;
        let close = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() > 1);
        limits::spend_bytes(close.unwrap_or(self.rest.len()))?;
        let number = close.and_then(|close| decimal(&self.rest[..close]));
        self.rest = &self.rest[close.map_or(0, |close| close + 1)..];
        match number.filter(|number| (1..=self.values.len()).contains(number)) {
            Some(number) => self.next = number - 1,
            None => self.bad_index = true,
        }
        Ok(number.is_some())
    }
}

fn decimal(digits: &[u8]) -> Option<usize> {
    let append = |number: usize, digit: &u8| {
        (digit.is_ascii_digit() && number <= MAX_WIDTH).then(|| number * 10 + usize::from(digit - b'0'))
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}
