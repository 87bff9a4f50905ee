//! Errors, worded and located as Helm's are.

use std::fmt::Write;

use crate::limits::Limit;

/// Why a template could not be parsed or executed. The text names the file, the line and the expression.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    limit: Option<Limit>,
}

impl Error {
    /// The limit that was passed, if that is the cause.
    pub fn limit(&self) -> Option<Limit> {
        self.limit
    }

    pub(crate) fn parse(location: &str, fault: &Fault) -> Self {
        Self { message: format!("parse error at ({location}): {fault}"), limit: fault.limit() }
    }
}

/// Why a function or method failed. The evaluator adds the location.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// An ordinary error, reported with the calls that led to it.
    #[error("{0}")]
    Message(String),
    /// A message that the chart gave to `fail` or `required`. As in Helm, only the outermost location is
    /// reported with it.
    #[error("{0}")]
    Refusal(String),
    /// A limit was passed. Functions that swallow errors, such as `toYaml`, never swallow this one.
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl Fault {
    fn limit(&self) -> Option<Limit> {
        match self {
            Self::Limit(limit) => Some(*limit),
            _ => None,
        }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Message(message)
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        Self::Message(message.to_owned())
    }
}

/// Returns a [`Fault::Message`] from the enclosing function.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::Fault::Message(format!($($format)*)).into()) };
}
pub(crate) use bail;

/// `text` with `...` in place of whatever it has in quotes. For text that comes from a value, which may be secret.
pub(crate) fn without_quoted(text: &str) -> String {
    let (mut clean, mut open, mut escaped) = (String::new(), None, false);
    for rune in text.chars() {
        match open {
            None if matches!(rune, '"' | '`' | '\'') => {
                open = Some(rune);
                clean.extend([rune, '.', '.', '.', rune]);
            }
            None => clean.push(rune),
            Some(_) if escaped => escaped = false,
            Some(quote) if rune == quote => open = None,
            Some(quote) => escaped = rune == '\\' && quote != '`',
        }
    }
    clean
}

/// One expression on the way to a fault.
#[derive(Debug, PartialEq)]
pub(crate) struct CallSite {
    pub location: String,
    pub template: String,
    pub expression: String,
    /// The function that the expression was calling.
    pub function: Option<String>,
}

/// A fault and the calls that led to it, innermost first.
#[derive(Debug)]
pub(crate) struct Trace {
    fault: Fault,
    sites: Vec<CallSite>,
}

/// Runaway recursion would otherwise list thousands of calls.
const MAX_SITES: usize = 32;

impl Trace {
    pub(crate) fn new(fault: impl Into<Fault>) -> Box<Self> {
        Box::new(Self { fault: fault.into(), sites: Vec::new() })
    }

    /// Adds a caller. When the trace is full it replaces the last one, so the outermost always survives.
    pub(crate) fn called_from(mut self: Box<Self>, site: CallSite) -> Box<Self> {
        if self.sites.last() != Some(&site) {
            self.sites.truncate(MAX_SITES - 1);
            self.sites.push(site);
        }
        self
    }
}

impl From<Box<Trace>> for Error {
    fn from(trace: Box<Trace>) -> Self {
        let Trace { fault, sites } = *trace;
        // Helm lays a trace out on several lines only if it ends in the evaluator, and not in a function.
        let in_function =
            sites.first().and_then(|site| site.function.as_ref()).is_some_and(|name| name != "include");
        let mut message = String::new();
        if let (Fault::Refusal(_), Some(outermost)) = (&fault, sites.last()) {
            let _ = write!(message, "execution error at ({}):", outermost.location);
        } else {
            for CallSite { location, template, expression, function } in sites.iter().rev() {
                let _ = match in_function {
                    true => {
                        write!(message, " template: {location}: executing {template:?} at <{expression}>:")
                    }
                    false => {
                        write!(message, "\n{location}\n  executing {template:?} at <{expression}>:\n   ")
                    }
                };
                if let Some(function) = function {
                    let _ = write!(message, " error calling {function}:");
                }
            }
        }
        let _ = write!(message, " {fault}");
        Self { message: message.trim_start().to_owned(), limit: fault.limit() }
    }
}
