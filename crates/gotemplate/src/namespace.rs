//! The names that a template can refer to: other templates, and functions.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::function::{CallResult, Signature};
use crate::syntax::{self, Callee, Parsed, Source, Tree};
use crate::{Args, Fault, Str, Value, functions};

/// A function that the caller of this crate added, such as `lookup`.
pub(crate) struct HostFunction<'host> {
    pub signature: Signature,
    pub call: Box<dyn Fn(Args) -> CallResult + 'host>,
}

/// What Go calls a template name space. It does not change while a template runs.
#[derive(Default)]
pub(crate) struct Namespace<'host> {
    pub trees: FxHashMap<Str, Rc<Tree>>,
    pub host_functions: Vec<HostFunction<'host>>,
    /// See [`Templates::strict`](crate::Templates::strict).
    pub strict: bool,
    pub watcher: Option<Box<Watcher<'host>>>,
}

type Watcher<'host> = dyn Fn(&'static str, &[Value]) + 'host;

impl Namespace<'_> {
    #[inline]
    pub(crate) fn watch(&self, name: &'static str, arguments: &[Value]) {
        if let Some(watcher) = &self.watcher {
            watcher(name, arguments);
        }
    }

    /// Parses `text` without adding it to the name space. An error comes with its `file:line`.
    pub(crate) fn parse_source(&self, name: &str, text: Str) -> Result<Parsed, (String, Fault)> {
        let source = Rc::new(Source { name: name.to_owned(), text });
        syntax::parse(&source, &|name| self.resolve(name)).map_err(|error| error.locate(&source))
    }

    fn resolve(&self, name: &[u8]) -> Option<Callee> {
        let host =
            self.host_functions.iter().rposition(|function| function.signature.name.as_bytes() == name);
        host.map(Callee::Host).or_else(|| functions::find(name))
    }
}
