//! `include` and `tpl`: templates that run inside an expression.

use std::rc::Rc;

use super::{Exec, Executor};
use crate::error::{Trace, without_quoted};
use crate::limits::{self, Limit};
use crate::strconv::quoted;
use crate::syntax::{Parsed, Tree};
use crate::{Fault, Str, Value, text};

/// Helm's name for its template set, and for each `tpl` string.
pub(super) const ROOT_NAME: &str = "gotpl";
/// Helm's own limit on nested includes of one name.
const MAX_INCLUDES: usize = 1000;
const MAX_CACHED_TPLS: usize = 1024;
const MAX_CACHED_TPL_BYTES: usize = 16 << 10;

impl Executor<'_> {
    /// Finds a template by name. One defined in a running `tpl` string takes precedence, unless it is blank.
    pub(super) fn find(&self, name: &[u8]) -> Result<Option<Rc<Tree>>, Limit> {
        limits::spend((1 + self.overlays.len()) * (1 + name.len() / 64))?;
        let mut found = self.namespace.trees.get(name);
        for tree in self.overlays.iter().filter_map(|overlay| overlay.definitions.get(name)) {
            if found.is_none() || !tree.is_blank() {
                found = Some(tree);
            }
        }
        Ok(found.cloned())
    }

    pub(super) fn require(&self, name: &[u8]) -> Exec<Rc<Tree>> {
        self.find(name).map_err(Trace::new)?.ok_or_else(|| {
            Trace::new(format!(
                "template: no template {} associated with template {ROOT_NAME:?}",
                quoted(name)
            ))
        })
    }

    pub(super) fn include(&mut self, name: &Value, data: Value) -> Exec<Value> {
        let tree = self.require(name.as_bytes().unwrap_or_default())?;
        let running = tree.includes.get();
        if running > MAX_INCLUDES {
            return Err(Trace::new(format!(
                "rendering template has a nested reference name: {}: the include depth limit of \
                 {MAX_INCLUDES} was exceeded: unable to execute template",
                tree.name.to_text()
            )));
        }
        tree.includes.set(running + 1);
        let output = self.capture(&tree, data);
        tree.includes.set(running);
        output.map(Value::Str)
    }

    pub(super) fn tpl(&mut self, source: &Value, data: Value) -> Exec<Value> {
        let Value::Str(source) = source else { return Ok(Value::Nil) };
        let mut output = source.clone();
        if memchr::memmem::find(source, b"{{").is_some() {
            let parsed = self.parse_tpl(source).map_err(Trace::new)?;
            let outer = self.overlays.len();
            if !parsed.definitions.is_empty() {
                self.overlays.push(parsed.clone());
            }
            output = self.capture(&parsed.root, data)?;
            self.overlays.truncate(outer);
        }
        Ok(self.erase_no_value(&output)?.map_or(output, Str::from).into())
    }

    fn parse_tpl(&mut self, source: &Str) -> Result<Rc<Parsed>, Fault> {
        limits::spend_bytes(source.len())?;
        if let Some(parsed) = self.usage.tpl_cache.get(source) {
            return Ok(parsed.clone());
        }
        limits::spend(16 + source.len() / 8)?;
        let parsed = match self.namespace.parse_source(ROOT_NAME, source.clone()) {
            Ok(parsed) => Rc::new(parsed),
            Err((_, Fault::Limit(limit))) => return Err(limit.into()),
            Err((location, fault)) => {
                let problem = without_quoted(&fault.to_string());
                return Err(format!("cannot parse template: {location}: {problem}").into());
            }
        };
        if self.usage.tpl_cache.len() == MAX_CACHED_TPLS {
            self.usage.tpl_cache.clear();
        }
        if source.len() <= MAX_CACHED_TPL_BYTES {
            self.usage.tpl_cache.insert(source.clone(), parsed.clone());
        }
        Ok(parsed)
    }

    fn capture(&mut self, tree: &Tree, dot: Value) -> Exec<Str> {
        let start = self.out.len();
        self.template(tree, dot)?;
        limits::check_string(self.out.len() - start).map_err(Trace::new)?;
        let output = Str::from(&self.out[start..]);
        self.out.truncate(start);
        Ok(output)
    }

    /// `None` if there is nothing to erase.
    pub(super) fn erase_no_value(&self, output: &[u8]) -> Exec<Option<Vec<u8>>> {
        if self.namespace.strict {
            return Ok(None);
        }
        text::replace(output, b"<no value>", b"").map_err(Trace::new)
    }
}
