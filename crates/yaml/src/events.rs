//! A safe wrapper around libyaml's parser. All of the crate's unsafe code is here.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

use crate::{Error, Style, text};

pub(crate) enum Event<'a> {
    DocumentStart,
    DocumentEnd,
    StreamEnd,
    Alias(&'a [u8]),
    /// `source` is the scalar as written.
    Scalar {
        anchor: Option<&'a [u8]>,
        tag: Option<&'a [u8]>,
        text: &'a [u8],
        style: Style,
        source: &'a str,
    },
    /// `flow` is true for a collection in brackets.
    CollectionStart {
        anchor: Option<&'a [u8]>,
        is_map: bool,
        flow: bool,
    },
    CollectionEnd,
}

/// Line and column, counted from 1.
pub(crate) type Position = (usize, usize);

pub(crate) struct Parser<'input> {
    /// Owned, and kept as a raw pointer because libyaml's parser points at itself.
    parser: *mut sys::yaml_parser_t,
    /// The latest event, which owns the bytes that an `Event` borrows.
    event: Option<sys::yaml_event_t>,
    input: &'input str,
}

impl<'input> Parser<'input> {
    pub(crate) fn new(input: &'input str) -> Result<Self, Error> {
        let parser = Box::into_raw(Box::new(MaybeUninit::<sys::yaml_parser_t>::zeroed())).cast();
        let this = Self { parser, event: None, input };
        // SAFETY: the allocation is valid and never moves, and `input` outlives the parser.
        unsafe {
            if !sys::yaml_parser_initialize(parser).ok {
                return Err(Error::new("the YAML parser could not start"));
            }
            sys::yaml_parser_set_encoding(parser, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser, input.as_ptr(), input.len() as u64);
        }
        Ok(this)
    }

    pub(crate) fn next(&mut self) -> Result<(Event<'_>, Position), Error> {
        let mut raw = self.advance()?;
        if raw.type_ == sys::YAML_STREAM_START_EVENT {
            raw = self.advance()?;
        }
        // SAFETY: `type_` selects the live union field. Its strings stay allocated until the next
        // `advance` or the drop, and the result borrows `self` mutably until then.
        let event = unsafe {
            match raw.type_ {
                sys::YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
                sys::YAML_DOCUMENT_END_EVENT => Event::DocumentEnd,
                sys::YAML_ALIAS_EVENT => Event::Alias(c_bytes(raw.data.alias.anchor).unwrap_or_default()),
                sys::YAML_SCALAR_EVENT => Event::Scalar {
                    anchor: c_bytes(raw.data.scalar.anchor),
                    tag: c_bytes(raw.data.scalar.tag),
                    text: std::slice::from_raw_parts(raw.data.scalar.value, raw.data.scalar.length as usize),
                    style: style(raw.data.scalar.style),
                    source: self
                        .input
                        .get(raw.start_mark.index as usize..raw.end_mark.index as usize)
                        .unwrap_or_default(),
                },
                sys::YAML_SEQUENCE_START_EVENT => Event::CollectionStart {
                    anchor: c_bytes(raw.data.sequence_start.anchor),
                    is_map: false,
                    flow: raw.data.sequence_start.style == sys::YAML_FLOW_SEQUENCE_STYLE,
                },
                sys::YAML_MAPPING_START_EVENT => Event::CollectionStart {
                    anchor: c_bytes(raw.data.mapping_start.anchor),
                    is_map: true,
                    flow: raw.data.mapping_start.style == sys::YAML_FLOW_MAPPING_STYLE,
                },
                sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => Event::CollectionEnd,
                _ => Event::StreamEnd,
            }
        };
        Ok((event, (raw.start_mark.line as usize + 1, raw.start_mark.column as usize + 1)))
    }

    fn advance(&mut self) -> Result<sys::yaml_event_t, Error> {
        self.release_event();
        let mut event = MaybeUninit::uninit();
        // SAFETY: the parser is initialised, and fills `event` when it succeeds.
        unsafe {
            if !sys::yaml_parser_parse(self.parser, event.as_mut_ptr()).ok {
                return Err(self.error());
            }
            Ok(*self.event.insert(event.assume_init()))
        }
    }

    fn release_event(&mut self) {
        if let Some(mut event) = self.event.take() {
            // SAFETY: the event came from the parser and is deleted once.
            unsafe { sys::yaml_event_delete(&mut event) }
        }
    }

    fn error(&self) -> Error {
        // SAFETY: the parser is initialised, and `problem` is null or a static C string.
        let (state, problem) = unsafe {
            let state = &*self.parser;
            (state, c_bytes(state.problem.cast()))
        };
        let problem = String::from_utf8_lossy(problem.unwrap_or(b"the text is not YAML"));
        if state.error == sys::YAML_READER_ERROR {
            let (line, column) = text::position(self.input.as_bytes(), state.problem_offset as usize);
            return Error::at(line, column, problem);
        }
        let line = state.problem_mark.line as usize;
        let mut error = Error::at(line + 1, state.problem_mark.column as usize + 1, problem);
        error.offset = state.problem_mark.index as usize;
        error.hint = text::likely_mistake(self.input, error.offset);
        error.go_line = match line {
            0 => state.context_mark.line as usize,
            _ => line + usize::from(state.error == sys::YAML_SCANNER_ERROR),
        };
        error
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        self.release_event();
        // SAFETY: the pointer came from `Box::into_raw` in `new`, and is not used again.
        unsafe {
            sys::yaml_parser_delete(self.parser);
            drop(Box::from_raw(self.parser.cast::<MaybeUninit<sys::yaml_parser_t>>()));
        }
    }
}

fn style(style: sys::yaml_scalar_style_t) -> Style {
    match style {
        sys::YAML_SINGLE_QUOTED_SCALAR_STYLE => Style::SingleQuoted,
        sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE => Style::DoubleQuoted,
        sys::YAML_LITERAL_SCALAR_STYLE => Style::Literal,
        sys::YAML_FOLDED_SCALAR_STYLE => Style::Folded,
        _ => Style::Plain,
    }
}

/// # Safety
/// `pointer` is null, or a C string that lives for `'a`.
unsafe fn c_bytes<'a>(pointer: *const u8) -> Option<&'a [u8]> {
    // SAFETY: the pointer is not null here, so the caller guarantees a C string that lives for `'a`.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_bytes())
}
