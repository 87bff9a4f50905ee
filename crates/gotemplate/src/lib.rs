//! Go's `text/template` with every function that Helm 4.2.0 offers.
//!
//! Parse files into [`Templates`], then execute them against a [`Value`]. Values keep their Go type, since
//! templates can see it, and maps are shared and mutable. Nothing here reads the environment or the network,
//! and all work is bounded by [`limits`].

mod error;
mod exec;
mod format;
mod function;
mod functions;
pub mod limits;
mod namespace;
pub mod semver;
mod strconv;
mod syntax;
mod templates;
mod text;
mod time;
mod value;

pub use error::{Error, Fault};
pub use function::{Args, Function, Param};
pub use functions::{Url, VALUES, function_names, to_yaml, translate_regex};
pub use templates::Templates;
pub use value::{
    CollectionType, Element, Field, IntType, List, Map, Object, STRING_LIST, STRING_MAP, Str, Struct, Value,
};
