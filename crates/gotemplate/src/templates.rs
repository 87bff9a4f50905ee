//! A set of named templates.

use crate::exec::{Executor, Usage};
use crate::function::Signature;
use crate::namespace::{HostFunction, Namespace};
use crate::syntax::Parsed;
use crate::value::Cycles;
use crate::{Args, Error, Fault, Param, Value, limits};

/// The templates of one render, which share one name space and one allowance of steps and output.
///
/// Dropping the set empties every map into which a template has put a map or a list, to free any cycles.
#[derive(Default)]
pub struct Templates<'host> {
    namespace: Namespace<'host>,
    usage: Usage,
    cycles: Cycles,
}

impl<'host> Templates<'host> {
    /// An empty set, with all of Helm's functions. Its `lookup` finds nothing until it is replaced.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty set that reads values as helmfile does: a missing key is an error, and `<no value>` stays in the
    /// output.
    pub fn strict() -> Self {
        let mut templates = Self::default();
        templates.namespace.strict = true;
        templates
    }

    /// Shows `watcher` each function's name and arguments before the call, and each value whose truth is tested,
    /// under the name `if`.
    pub fn watch(&mut self, watcher: impl Fn(&'static str, &[Value]) + 'host) {
        self.namespace.watcher = Some(Box::new(watcher));
    }

    /// Like [`add_function`](Self::add_function), for one that takes any number of further arguments.
    pub fn add_variadic(
        &mut self,
        name: &'static str,
        params: &'static [Param],
        call: impl Fn(Args) -> Result<Value, Fault> + 'host,
    ) {
        let signature = Signature { name, params, rest: Some(Param::Any) };
        self.namespace.host_functions.push(HostFunction { signature, call: Box::new(call) });
    }

    /// Adds a function, or replaces one such as `lookup`, for the templates parsed from now on.
    pub fn add_function(
        &mut self,
        name: &'static str,
        params: &'static [Param],
        call: impl Fn(Args) -> Result<Value, Fault> + 'host,
    ) {
        let signature = Signature { name, params, rest: None };
        self.namespace.host_functions.push(HostFunction { signature, call: Box::new(call) });
    }

    /// Adds a file and its definitions. They replace earlier ones of the same name, unless they are blank.
    pub fn parse(&mut self, name: &str, text: impl AsRef<[u8]>) -> Result<(), Error> {
        let outer_steps = limits::swap_steps(self.usage.steps);
        let parsed = self.namespace.parse_source(name, text.as_ref().into());
        self.usage.steps = limits::swap_steps(outer_steps);
        let Parsed { root, definitions } =
            parsed.map_err(|(location, fault)| Error::parse(&location, &fault))?;
        for tree in definitions.into_values().chain([root]) {
            if !self.namespace.trees.contains_key(&tree.name) || !tree.is_blank() {
                self.namespace.trees.insert(tree.name.clone(), tree);
            }
        }
        Ok(())
    }

    /// Runs a template. As in Helm, `<no value>` is erased from the result.
    pub fn execute(&mut self, name: &str, dot: &Value) -> Result<Vec<u8>, Error> {
        let outer_steps = limits::swap_steps(self.usage.steps);
        let output = Executor::new(&self.namespace, &mut self.usage).run(name.as_bytes(), dot.clone());
        self.usage.steps = limits::swap_steps(outer_steps);
        self.usage.output += output.as_ref().map_or(0, Vec::len);
        self.cycles.collect();
        Ok(output?)
    }
}
