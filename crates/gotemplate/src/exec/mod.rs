//! The evaluator: walks a tree and writes its output.

mod arguments;
mod expression;
mod nested;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::error::{CallSite, Trace};
use crate::limits::{self, Limit, Reservation};
use crate::namespace::Namespace;
use crate::strconv::quoted;
use crate::syntax::{Block, Branch, Node, Parsed, Place, TemplateCall, Tree, Variable};
use crate::{Element, Fault, IntType, Str, Value, format, text};

type Exec<T> = Result<T, Box<Trace>>;

/// A value, and whether Go would still hold it in an `interface {}`. Go does so from reading a map or list
/// element until the end of the command. A boxed nil is an error to read a field of, and a bare nil is not,
/// which is why `.a.b` fails on a missing `a` while `(.a).b` does not.
#[derive(Clone, Default)]
struct Slot {
    value: Value,
    boxed: bool,
}

impl Slot {
    fn element(value: Value, element: Element) -> Self {
        Self { value, boxed: element == Element::Any }
    }

    fn type_name(&self) -> &'static str {
        if self.boxed { "interface {}" } else { self.value.type_name() }
    }
}

impl From<Value> for Slot {
    fn from(value: Value) -> Self {
        Self { value, boxed: false }
    }
}

/// One running template.
struct Frame<'a> {
    tree: &'a Tree,
    /// Where its variables start.
    base: usize,
    /// The expression last reached, which errors point at.
    at: Place,
}

impl Frame<'_> {
    #[cold]
    fn site(&self, function: Option<&str>) -> CallSite {
        let source = &self.tree.source;
        let (line, column) = source.position(self.at.anchor);
        let expression: String = text::chars(source.slice(self.at.span).trim_ascii()).take(400).collect();
        CallSite {
            location: format!("{}:{line}:{column}", source.name),
            template: self.tree.name.to_text().into_owned(),
            // The text given to `tpl` is nearly always a value.
            expression: if source.name == nested::ROOT_NAME {
                crate::error::without_quoted(&expression)
            } else {
                expression
            },
            function: function.map(str::to_owned),
        }
    }

    #[cold]
    fn error(&self, fault: impl Into<Fault>) -> Box<Trace> {
        Trace::new(fault).called_from(self.site(None))
    }

    fn check(&self, checked: Result<(), Limit>) -> Exec<()> {
        checked.map_err(|limit| self.error(limit))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// What carries over from one execution to the next: the steps and bytes of output used so far, and a cache.
#[derive(Default)]
pub(crate) struct Usage {
    pub steps: u64,
    pub output: usize,
    /// Parsed `tpl` strings.
    tpl_cache: FxHashMap<Str, Rc<Parsed>>,
}

pub(crate) struct Executor<'a> {
    namespace: &'a Namespace<'a>,
    usage: &'a mut Usage,
    /// `include` and `tpl` write here too, and then cut their part off the end.
    out: Vec<u8>,
    variables: Vec<Slot>,
    arguments: Vec<Value>,
    /// The running `tpl` strings that define templates, outermost first.
    overlays: Vec<Rc<Parsed>>,
    depth: usize,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(namespace: &'a Namespace<'a>, usage: &'a mut Usage) -> Self {
        let (out, variables, arguments, overlays) = Default::default();
        Self { namespace, usage, out, variables, arguments, overlays, depth: 0 }
    }

    pub(crate) fn run(mut self, name: &[u8], dot: Value) -> Exec<Vec<u8>> {
        let tree = self.require(name)?;
        limits::with_stack(0, || self.template(&tree, dot))?;
        Ok(self.erase_no_value(&self.out)?.unwrap_or(self.out))
    }

    fn template(&mut self, tree: &Tree, dot: Value) -> Exec<()> {
        let mut frame = Frame { tree, base: self.variables.len(), at: Place::default() };
        let mut memory = Reservation::default();
        frame.check(
            memory.add(tree.variables * size_of::<Slot>()).and(limits::spend(1 + tree.variables / 8)),
        )?;
        let dot = Slot::from(dot);
        self.variables.push(dot.clone());
        self.variables.resize_with(frame.base + tree.variables, Slot::default);
        self.block(&mut frame, &dot, &tree.body)?;
        self.variables.truncate(frame.base);
        Ok(())
    }

    /// Runs `work` one level deeper.
    fn nested<T>(
        &mut self,
        frame: &mut Frame,
        work: impl FnOnce(&mut Self, &mut Frame) -> Exec<T>,
    ) -> Exec<T> {
        if self.depth == limits::MAX_EXECUTION_DEPTH {
            return Err(frame.error(Limit::ExecutionDepth));
        }
        self.depth += 1;
        let result = limits::with_stack(self.depth, || work(self, frame));
        self.depth -= 1;
        result
    }

    fn block(&mut self, frame: &mut Frame, dot: &Slot, block: &Block) -> Exec<Flow> {
        self.nested(frame, |this, frame| {
            for node in block {
                let flow = this.node(frame, dot, node)?;
                if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, frame: &mut Frame, dot: &Slot, node: &Node) -> Exec<Flow> {
        match node {
            Node::Text(span) => self.write(frame, frame.tree.source.slice(*span))?,
            Node::Action(pipeline) => {
                let value = self.pipeline(frame, dot, pipeline)?;
                if pipeline.targets.is_empty() {
                    self.print(frame, &value)?;
                }
            }
            Node::Conditional { sets_dot, branches, otherwise } => {
                for Branch { pipeline, body } in branches {
                    let condition = Slot::from(self.pipeline(frame, dot, pipeline)?);
                    self.namespace.watch("if", std::slice::from_ref(&condition.value));
                    if condition.value.is_true() {
                        return self.block(frame, if *sets_dot { &condition } else { dot }, body);
                    }
                }
                return self.block(frame, dot, otherwise);
            }
            Node::Range { each, otherwise } => {
                // In a loop's `else` block, Go applies `break` to that loop, but `continue` to the enclosing
                // one.
                if !self.range(frame, dot, each)? && self.block(frame, dot, otherwise)? == Flow::Continue {
                    return Ok(Flow::Continue);
                }
            }
            Node::Template(call) => self.template_call(frame, dot, call)?,
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn write(&mut self, frame: &Frame, bytes: &[u8]) -> Exec<()> {
        if self.usage.output + self.out.len() + bytes.len() > limits::MAX_OUTPUT {
            return Err(frame.error(Limit::Output));
        }
        self.out.extend_from_slice(bytes);
        frame.check(limits::spend(1 + bytes.len() / 256))
    }

    fn print(&mut self, frame: &Frame, value: &Value) -> Exec<()> {
        match value {
            Value::Str(text) => self.write(frame, text),
            other => self.write(frame, &format::action_text(other).map_err(|limit| frame.error(limit))?),
        }
    }

    fn template_call(&mut self, frame: &mut Frame, dot: &Slot, call: &TemplateCall) -> Exec<()> {
        frame.at = call.place;
        let tree = self.find(&call.name).map_err(|limit| frame.error(limit))?;
        let tree = tree.ok_or_else(|| frame.error(format!("template {} not defined", quoted(&call.name))))?;
        let argument =
            call.argument.as_ref().map(|pipeline| self.pipeline(frame, dot, pipeline)).transpose()?;
        self.template(&tree, argument.unwrap_or_default())
    }

    /// Returns whether the body ran.
    fn range(&mut self, frame: &mut Frame, dot: &Slot, each: &Branch) -> Exec<bool> {
        let subject = self.pipeline(frame, dot, &each.pipeline)?;
        let numbered = |(index, item): (usize, Slot)| (Value::int(index as i64), item);
        let mut memory = Reservation::default();
        let mut iterations: Box<dyn Iterator<Item = (Value, Slot)>> = match &subject {
            Value::Nil => return Ok(false),
            Value::List(list) => {
                let items = (0..list.len()).map_while(|index| list.get(index));
                Box::new(
                    items.map(|item| Slot::element(item, list.go_type().element)).enumerate().map(numbered),
                )
            }
            Value::Bytes(bytes) => {
                let items = bytes.iter().map(|&byte| Value::Int(byte.into(), IntType::Uint8).into());
                Box::new(items.enumerate().map(numbered))
            }
            Value::Map(map) => {
                frame.check(
                    memory.add(map.len() * 2 * size_of::<Value>()).and(limits::spend(map.len() / 4)),
                )?;
                let entries = map.snapshot().into_iter();
                Box::new(entries.map(|(key, item)| (key.into(), Slot::element(item, map.go_type().element))))
            }
            Value::Int(..) if each.pipeline.targets.len() > 1 => {
                return Err(frame.error("can't use an integer to iterate over more than one variable"));
            }
            Value::Int(count, ty) => {
                Box::new((0..*count).map(|index| (Value::Nil, Value::Int(index, *ty).into())))
            }
            other => return Err(frame.error(format!("range can't iterate over a {}", other.type_name()))),
        };
        let mut ran = false;
        for (key, item) in &mut iterations {
            ran = true;
            frame.check(limits::spend(1))?;
            if let [key_variable, _] = *each.pipeline.targets {
                *self.variable(frame, key_variable)? = key.into();
            }
            if let Some(&item_variable) = each.pipeline.targets.last() {
                *self.variable(frame, item_variable)? = item.clone();
            }
            if self.block(frame, &item, &each.body)? == Flow::Break {
                break;
            }
        }
        Ok(ran)
    }

    fn variable(&mut self, frame: &Frame, variable: Variable) -> Exec<&mut Slot> {
        match variable {
            Variable::Index(index) => Ok(&mut self.variables[frame.base + index as usize]),
            Variable::Unbound(name) => {
                Err(frame
                    .error(format!("undefined variable: {}", text::lossy(frame.tree.source.slice(name)))))
            }
        }
    }
}
