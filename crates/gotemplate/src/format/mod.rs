//! Go's `fmt` package.

mod float;
mod printf;
mod scalar;
mod value;

pub(crate) use float::{json_float, shortest_float};
pub(crate) use printf::sprintf;

use crate::limits::Limit;
use crate::{Str, Value};

/// The flags, width and precision of one verb.
#[derive(Clone, Copy, Default)]
struct Spec {
    sharp: bool,
    zero: bool,
    plus: bool,
    minus: bool,
    space: bool,
    /// `%+v`
    field_names: bool,
    /// `%#v`
    go_syntax: bool,
    width: Option<usize>,
    precision: Option<usize>,
}

#[derive(Default)]
struct Printer {
    out: Vec<u8>,
    spec: Spec,
    /// Set while printing an error such as `%!d(string=a)`. Go calls no `String` methods there.
    erroring: bool,
}

impl Printer {
    fn push(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }
}

/// `%v`
pub(crate) fn display(value: &Value) -> Result<Str, Limit> {
    match value {
        Value::Str(text) => Ok(text.clone()),
        other => sprint(std::slice::from_ref(other), false).map(Str::from),
    }
}

/// Go's `Sprint`, which puts a space between neighbours that are not strings, or `Sprintln`.
pub(crate) fn sprint(values: &[Value], line: bool) -> Result<Vec<u8>, Limit> {
    let mut printer = Printer::default();
    let mut after_string = true;
    for (index, value) in values.iter().enumerate() {
        let is_string = matches!(value, Value::Str(_));
        if index > 0 && (line || !is_string && !after_string) {
            printer.push(" ");
        }
        printer.value(value, 'v', 0)?;
        after_string = is_string;
    }
    if line {
        printer.push("\n");
    }
    Ok(printer.out)
}

/// What `{{ . }}` writes. It follows a pointer, where `%v` would show one.
pub(crate) fn action_text(value: &Value) -> Result<Str, Limit> {
    match value {
        Value::Nil => Ok("<no value>".into()),
        Value::Object(object) => match object.string().or_else(|| object.pointer_string()) {
            Some(text) => Ok(text.into()),
            None => display(value).map(|text| text.strip_prefix(b"&").unwrap_or(&text).into()),
        },
        other => display(other),
    }
}
