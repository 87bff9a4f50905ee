//! How functions and methods declare and receive their arguments.

use std::borrow::Cow;

use crate::{Fault, IntType, List, Map, Object, Value};

pub(crate) type CallResult = Result<Value, Fault>;

/// The Go type of a parameter. The evaluator refuses an argument of any other type, as Go does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface {}`, which accepts every value.
    Any,
    /// `bool`
    Bool,
    /// Go's `int`, which an `int64` or a `float64` is not.
    Int,
    /// Any other integer type.
    Integer(IntType),
    /// `float64`. An integer literal is converted, but a computed integer is refused.
    Float,
    /// `string`
    Str,
    /// `[]interface {}`
    List,
    /// `map[string]interface {}`
    Map,
    /// An [`Object`] with this type name.
    Object(&'static str),
}

impl Param {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Integer(ty) => ty.name(),
            Self::Float => "float64",
            Self::Str => "string",
            Self::List => "[]interface {}",
            Self::Map => "map[string]interface {}",
            Self::Object(name) => name,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    pub name: &'static str,
    pub params: &'static [Param],
    /// The type of any further arguments.
    pub rest: Option<Param>,
}

/// A template function, or a method of a Go type.
#[derive(Debug)]
pub struct Function {
    pub(crate) signature: Signature,
    pub(crate) call: fn(Args) -> CallResult,
}

impl Function {
    /// Declares a function. `call` runs only if the arguments match `params` in number and type.
    pub const fn new(name: &'static str, params: &'static [Param], call: fn(Args) -> CallResult) -> Self {
        Self { signature: Signature { name, params, rest: None }, call }
    }

    /// Accepts any number of further arguments of one type.
    pub const fn variadic(mut self, rest: Param) -> Self {
        self.signature.rest = Some(rest);
        self
    }
}

/// Arguments that already match the declared parameters. Asking for another type gives its zero value.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub(crate) receiver: &'a Value,
    pub(crate) values: &'a [Value],
}

impl<'a> Args<'a> {
    /// The value that a method was called on.
    pub fn receiver(self) -> &'a Value {
        self.receiver
    }

    /// The argument at `index`, counted from 0; nil if there is none. A piped value comes last.
    pub fn value(self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Nil)
    }

    /// The arguments from `index` on.
    pub fn rest(self, index: usize) -> &'a [Value] {
        self.values.get(index..).unwrap_or_default()
    }

    /// The content of a string or `[]byte` argument.
    pub fn bytes(self, index: usize) -> &'a [u8] {
        self.value(index).as_bytes().unwrap_or_default()
    }

    /// A string argument, with U+FFFD for bytes that are not UTF-8.
    pub fn text(self, index: usize) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes(index))
    }

    /// An integer argument of any Go integer type.
    pub fn int(self, index: usize) -> i64 {
        match self.value(index) {
            Value::Int(number, _) => *number,
            _ => 0,
        }
    }

    /// A map argument. It is shared with the template, which sees any change.
    pub fn map(self, index: usize) -> Map {
        self.value(index).as_map().cloned().unwrap_or_else(Map::nil)
    }

    /// A list argument, shared and not copied.
    pub fn list(self, index: usize) -> List {
        self.value(index).as_list().cloned().unwrap_or_else(List::nil)
    }

    pub(crate) fn object<T: Object>(self, index: usize) -> Result<&'a T, Fault> {
        downcast(self.value(index))
    }

    pub(crate) fn this<T: Object>(self) -> Result<&'a T, Fault> {
        downcast(self.receiver)
    }
}

fn downcast<T: Object>(value: &Value) -> Result<&T, Fault> {
    value.downcast().ok_or_else(|| "invalid memory address or nil pointer dereference".into())
}
