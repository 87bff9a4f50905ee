//! Go structs, and pointers to them.

use std::any::Any;
use std::fmt;

use super::Value;
use crate::Function;

/// A Go struct that templates can read and call.
pub trait Object: Any {
    /// As `typeOf` prints it; a leading `*` makes the object a pointer.
    fn type_name(&self) -> &'static str;

    /// Every field in order, unexported ones too, because Go prints those.
    fn fields(&self) -> &[Field] {
        &[]
    }

    /// The methods that templates can call; none by default.
    fn methods(&self) -> &'static [Function] {
        &[]
    }

    /// The result of Go's `String` method, which all printing then uses.
    fn string(&self) -> Option<String> {
        None
    }

    /// The result of a `String` method with a pointer receiver. `{{ .X }}` finds one on a field of a struct
    /// pointer, though `toString` and `printf` do not.
    fn pointer_string(&self) -> Option<String> {
        None
    }

    /// What `deepCopy` returns, if that differs from the original because Sprig copies only exported fields.
    fn lossy_copy(&self) -> Option<Value> {
        None
    }

    /// The result of `MarshalText`, which JSON, YAML and TOML then use in place of the fields.
    fn marshal_text(&self) -> Option<String> {
        None
    }
}

impl dyn Object {
    pub(crate) fn is_pointer(&self) -> bool {
        self.type_name().starts_with('*')
    }
}

impl fmt::Debug for dyn Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.type_name())
    }
}

/// A struct field. One whose name starts in lower case is unexported.
#[derive(Clone, Debug)]
pub struct Field {
    /// The Go name, as a template spells it.
    pub name: &'static str,
    /// What a template gets from reading the field.
    pub value: Value,
    json_name: &'static str,
    omit_empty: bool,
}

impl Field {
    /// A field whose JSON key is its name.
    pub fn new(name: &'static str, value: impl Into<Value>) -> Self {
        Self { name, value: value.into(), json_name: name, omit_empty: false }
    }

    /// Applies a Go `json` tag, such as `"email,omitempty"`.
    pub fn json(self, tag: &'static str) -> Self {
        let name = tag.strip_suffix(",omitempty");
        Self { json_name: name.unwrap_or(tag), omit_empty: name.is_some(), ..self }
    }

    pub(crate) fn is_exported(&self) -> bool {
        self.name.starts_with(|first: char| first.is_ascii_uppercase())
    }

    /// The field's key in JSON, unless it is left out.
    pub(crate) fn json_key(&self) -> Option<&'static str> {
        (self.is_exported() && (!self.omit_empty || self.value.is_true())).then_some(self.json_name)
    }
}

/// An [`Object`] that is only data.
#[derive(Debug)]
pub struct Struct {
    /// As `typeOf` prints it; a leading `*` makes the object a pointer.
    pub type_name: &'static str,
    /// The fields, in the order in which Go declares and prints them.
    pub fields: Vec<Field>,
}

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }
}
