//! A set of named templates.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::exec::Executor;
use crate::function::{Outcome, Signature};
use crate::syntax::{self, Callee, Parsed, Source, Tree};
use crate::value::Cycles;
use crate::{Args, Error, Fault, Param, Str, Value, functions, limits};

pub(crate) struct HostFunction<'host> {
    pub signature: Signature,
    pub call: Box<dyn Fn(Args) -> Outcome + 'host>,
}

/// The templates of one render, which share one name space and one allowance of steps and output.
///
/// Dropping the set empties every map into which a template has put a map or a list, to free any cycles.
#[derive(Default)]
pub struct Templates<'host> {
    pub(crate) trees: FxHashMap<Str, Rc<Tree>>,
    pub(crate) host_functions: Vec<HostFunction<'host>>,
    usage: Usage,
    cycles: Cycles,
}

/// What lasts from one execution to the next.
#[derive(Default)]
pub(crate) struct Usage {
    steps: u64,
    pub output: usize,
    /// Parsed `tpl` strings.
    pub snippets: FxHashMap<Str, Rc<Parsed>>,
}

impl<'host> Templates<'host> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function, or replaces one such as `lookup`, for the templates parsed from now on.
    pub fn add_function(
        &mut self,
        name: &'static str,
        params: &'static [Param],
        call: impl Fn(Args) -> Result<Value, Fault> + 'host,
    ) {
        let signature = Signature { name, params, rest: None };
        self.host_functions.push(HostFunction { signature, call: Box::new(call) });
    }

    /// Adds a file and its definitions. They replace earlier ones of the same name, unless they are blank.
    pub fn parse(&mut self, name: &str, text: impl AsRef<[u8]>) -> Result<(), Error> {
        let outer_steps = limits::swap_steps(self.usage.steps);
        let parsed = self.parse_source(name, text.as_ref().into());
        self.usage.steps = limits::swap_steps(outer_steps);
        let Parsed { root, definitions } =
            parsed.map_err(|(location, fault)| Error::parse(&location, &fault))?;
        for tree in definitions.into_values().chain([root]) {
            if !self.trees.contains_key(&tree.name) || !tree.is_blank() {
                self.trees.insert(tree.name.clone(), tree);
            }
        }
        Ok(())
    }

    /// Runs a template. As in Helm, `<no value>` is erased from the result.
    pub fn execute(&mut self, name: &str, dot: &Value) -> Result<Vec<u8>, Error> {
        let mut usage = std::mem::take(&mut self.usage);
        let outer_steps = limits::swap_steps(usage.steps);
        let output = Executor::new(self, &mut usage).run(name.as_bytes(), dot.clone());
        usage.steps = limits::swap_steps(outer_steps);
        usage.output += output.as_ref().map_or(0, Vec::len);
        self.usage = usage;
        self.cycles.collect();
        Ok(output?)
    }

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
