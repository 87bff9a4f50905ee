//! Go values as a template sees them. Cloning one is cheap, and shares it as Go would.

mod collection;
mod equality;
mod json;
mod object;
mod string;

use std::any::Any;
use std::rc::Rc;

pub(crate) use collection::{ANY_LIST, ANY_MAP, Cycles, INT_LIST};
pub use collection::{CollectionType, Element, List, Map, STRING_LIST, STRING_MAP};
pub(crate) use equality::{deep_equal, deep_hash};
pub use object::{Field, Object, Struct};
pub use string::Str;

use crate::Function;

/// A Go value. Clones of a list, a map or an object share it.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// Go's untyped `nil`, which a missing key or a YAML null gives.
    #[default]
    Nil,
    /// `bool`
    Bool(bool),
    /// An integer and its Go type. A `uint64` keeps its bits in the `i64`.
    Int(i64, IntType),
    /// `float64`, the type of every number in a values file.
    Float(f64),
    /// `complex128`, as its real and imaginary parts.
    Complex(f64, f64),
    /// `string`
    Str(Str),
    /// `[]byte`
    Bytes(Rc<Str>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, or a pointer to one.
    Object(Rc<dyn Object>),
}

const _: () = assert!(size_of::<Value>() == crate::limits::VALUE_BYTES);

/// The Go integer types that can reach a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntType {
    /// `int`, the type of an integer literal and of `len`.
    Int,
    /// `int64`, the type of Sprig's arithmetic and of `--set` numbers.
    Int64,
    /// `uint8`, a byte of a string or a `[]byte`.
    Uint8,
    /// `uint32`, the counter of `derivePassword`.
    Uint32,
    /// `uint64`, the type of a semantic version's numbers.
    Uint64,
    /// `time.Duration`, in nanoseconds.
    Duration,
    /// `time.Month`; January is 1.
    Month,
    /// `time.Weekday`; Sunday is 0.
    Weekday,
}

impl IntType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Duration => "time.Duration",
            Self::Month => "time.Month",
            Self::Weekday => "time.Weekday",
            _ => self.kind(),
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Int | Self::Month | Self::Weekday => "int",
            Self::Int64 | Self::Duration => "int64",
            Self::Uint8 => "uint8",
            Self::Uint32 => "uint32",
            Self::Uint64 => "uint64",
        }
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Self::Uint8 | Self::Uint32 | Self::Uint64)
    }

    /// The number that `bits` stands for.
    pub(crate) fn widen(self, bits: i64) -> i128 {
        if self.is_unsigned() { (bits as u64).into() } else { bits.into() }
    }
}

impl Value {
    /// A Go `int`. `Value::from` gives an `int64`.
    pub fn int(number: i64) -> Self {
        Self::Int(number, IntType::Int)
    }

    /// A Go `[]byte`.
    pub fn bytes(bytes: impl Into<Str>) -> Self {
        Self::Bytes(Rc::new(bytes.into()))
    }

    /// Wraps a Rust type that stands for a Go struct. [`Value::downcast`] gets it back.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// Whether this is [`Value::Nil`]. A nil map or slice is not.
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// The content of a string or a `[]byte`.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Str(text) => Some(text),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The slice, if this is one other than a `[]byte`.
    pub fn as_list(&self) -> Option<&List> {
        match self {
            Self::List(list) => Some(list),
            _ => None,
        }
    }

    /// The map, if this is one of any Go type.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The Rust value inside a [`Value::Object`], if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// What `typeOf` says.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Int(_, ty) => ty.name(),
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.go_type().name,
            Self::Map(map) => map.go_type().name,
            Self::Object(object) => object.type_name(),
            Self::Bool(_) | Self::Float(_) | Self::Complex(..) | Self::Str(_) => self.kind(),
        }
    }

    /// What `kindOf` says.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_, ty) => ty.kind(),
            Self::Float(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::Str(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) if object.is_pointer() => "ptr",
            Self::Object(_) => "struct",
        }
    }

    /// Whether `if` takes its branch; the opposite of `empty`.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number, _) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(_) => true,
        }
    }

    /// Nil itself, or a nil map or slice.
    pub(crate) fn is_null(&self) -> bool {
        match self {
            Self::Nil => true,
            Self::List(list) => list.is_nil(),
            Self::Map(map) => map.is_nil(),
            _ => false,
        }
    }

    /// The result of the value's `String` method, if it has one.
    pub(crate) fn stringer(&self) -> Option<String> {
        match self {
            Self::Int(number, ty) => crate::time::integer_name(*number, *ty),
            Self::Object(object) => object.string(),
            _ => None,
        }
    }

    pub(crate) fn method(&self, name: &[u8]) -> Option<&'static Function> {
        let methods = match self {
            Self::Int(_, ty) => crate::time::integer_methods(*ty),
            Self::List(list) => list.go_type().methods,
            Self::Map(map) => map.go_type().methods,
            Self::Object(object) => object.methods(),
            _ => return None,
        };
        methods.iter().find(|method| method.signature.name.as_bytes() == name)
    }
}

macro_rules! value_from {
    ($($ty:ty => $make:expr,)*) => {$(
        impl From<$ty> for Value {
            fn from(source: $ty) -> Self {
                $make(source)
            }
        }
    )*};
}

value_from! {
    bool => Self::Bool,
    i64 => |number| Self::Int(number, IntType::Int64),
    u64 => |number| Self::Int(number as i64, IntType::Uint64),
    f64 => Self::Float,
    Str => Self::Str,
    &str => |text| Self::Str(Str::from(text)),
    String => |text| Self::Str(Str::from(text)),
    &[u8] => |text| Self::Str(Str::from(text)),
    Vec<u8> => |text| Self::Str(Str::from(text)),
    List => Self::List,
    Vec<Value> => |items| Self::List(List::new(items)),
    Map => Self::Map,
}
