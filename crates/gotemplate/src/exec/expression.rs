//! Pipelines, fields and calls.

use super::{Exec, Executor, Frame, Slot};
use crate::error::Trace;
use crate::function::{CallResult, Signature};
use crate::limits::{self, Limit};
use crate::syntax::{Callee, Operand, Pipeline, Place, Term};
use crate::{Args, IntType, Param, Value, text};

const AND: Signature = Signature { name: "and", params: &[Param::Any], rest: Some(Param::Any) };
const OR: Signature = Signature { name: "or", ..AND };
const INCLUDE: Signature = Signature { name: "include", params: &[Param::Str, Param::Any], rest: None };
const TPL: Signature = Signature { name: "tpl", ..INCLUDE };

/// What an operand is given: the operands after it, and the previous command's result.
pub(super) struct Inputs<'a> {
    pub operands: &'a [Operand],
    pub piped: Option<Value>,
    /// What a failed call points at.
    pub place: Place,
}

impl Inputs<'_> {
    pub(super) fn none(operand: &Operand) -> Self {
        Self { operands: &[], piped: None, place: operand.place }
    }

    pub(super) fn len(&self) -> usize {
        self.operands.len() + usize::from(self.piped.is_some())
    }
}

impl Executor<'_> {
    pub(super) fn pipeline(&mut self, frame: &mut Frame, dot: &Slot, pipeline: &Pipeline) -> Exec<Value> {
        frame.at = Place { span: pipeline.span, anchor: pipeline.span.start };
        let mut piped = None;
        for command in &pipeline.commands {
            let inputs = Inputs { operands: &command.arguments, piped, place: command.place() };
            piped = Some(self.operand(frame, dot, &command.head, inputs)?.value);
        }
        let value = piped.unwrap_or_default();
        for &target in &pipeline.targets {
            *self.variable(frame, target)? = value.clone().into();
        }
        Ok(value)
    }

    pub(super) fn operand(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        operand: &Operand,
        inputs: Inputs,
    ) -> Exec<Slot> {
        if !matches!(operand.term, Term::Group(_)) || operand.fields().is_some() {
            frame.at = operand.place;
        }
        frame.check(limits::spend(1))?;
        let Some(fields) = operand.fields() else { return self.term(frame, dot, operand, inputs) };
        let mut receiver = self.term(frame, dot, operand, Inputs::none(operand))?;
        let mut names = frame.tree.source.slice(fields);
        frame.check(limits::spend(names.len() / 16))?;
        while let Some(end) = names.iter().position(|&byte| byte == b'.') {
            receiver = self.field(frame, dot, &receiver, &names[..end], Inputs::none(operand))?;
            names = &names[end + 1..];
        }
        self.field(frame, dot, &receiver, names, Inputs { place: operand.place, ..inputs })
    }

    fn term(&mut self, frame: &mut Frame, dot: &Slot, operand: &Operand, inputs: Inputs) -> Exec<Slot> {
        let source_text = || text::lossy(frame.tree.source.slice(operand.place.span));
        match &operand.term {
            Term::Function(callee) => self.function(frame, dot, *callee, inputs).map(Slot::from),
            _ if inputs.len() > 0 => {
                Err(frame.error(format!("can't give argument to non-function {}", source_text())))
            }
            Term::Dot => Ok(dot.clone()),
            Term::Variable(variable) => self.variable(frame, *variable).cloned(),
            Term::Literal(Value::Int(_, IntType::Uint64)) => {
                Err(frame.error(format!("{} overflows int", source_text())))
            }
            Term::Literal(value) => Ok(value.clone().into()),
            Term::Group(pipeline) => {
                self.nested(frame, |this, frame| this.pipeline(frame, dot, pipeline)).map(Slot::from)
            }
            Term::Nil => Err(frame.error("nil is not a command")),
        }
    }

    fn field(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        receiver: &Slot,
        name: &[u8],
        inputs: Inputs,
    ) -> Exec<Slot> {
        if let Some(method) = receiver.value.method(name) {
            return self
                .call(frame, dot, method.signature, &method.call, &receiver.value, inputs)
                .map(Slot::from);
        }
        let found = match &receiver.value {
            Value::Nil if !receiver.boxed => return Ok(Slot::default()),
            Value::Map(map) => {
                let element = map.go_type().element;
                let value = map.get(name);
                if value.is_none() && self.namespace.strict {
                    return Err(frame.error(format!("map has no entry for key {:?}", text::lossy(name))));
                }
                Some(Slot::element(value.unwrap_or_else(|| element.zero()), element))
            }
            Value::Object(object) => {
                let mut exported = object.fields().iter().filter(|field| field.is_exported());
                exported.find(|field| field.name.as_bytes() == name).map(|field| field.value.clone().into())
            }
            _ => None,
        };
        match found {
            Some(slot) if inputs.len() == 0 => Ok(slot),
            found => Err(frame.error(field_error(receiver, name, found.is_some()))),
        }
    }

    fn function(&mut self, frame: &mut Frame, dot: &Slot, callee: Callee, inputs: Inputs) -> Exec<Value> {
        match callee {
            Callee::Plain(function) => {
                self.call(frame, dot, function.signature, &function.call, &Value::Nil, inputs)
            }
            Callee::Host(index) => {
                let function = &self.namespace.host_functions[index];
                self.call(frame, dot, function.signature, &function.call, &Value::Nil, inputs)
            }
            Callee::And => self.short_circuit(frame, dot, AND, false, inputs),
            Callee::Or => self.short_circuit(frame, dot, OR, true, inputs),
            Callee::Include => self.render(frame, dot, INCLUDE, Self::include, inputs),
            Callee::Tpl => self.render(frame, dot, TPL, Self::tpl, inputs),
        }
    }

    fn short_circuit(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        signature: Signature,
        decisive: bool,
        inputs: Inputs,
    ) -> Exec<Value> {
        inputs.check_count(frame, signature)?;
        let mut last = Value::Nil;
        for operand in inputs.operands {
            last = self.argument(frame, dot, operand, Param::Any)?;
            self.namespace.watch("if", std::slice::from_ref(&last));
            if last.is_true() == decisive {
                return Ok(last);
            }
        }
        Ok(inputs.piped.unwrap_or(last))
    }

    fn call(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        signature: Signature,
        call: &dyn Fn(Args) -> CallResult,
        receiver: &Value,
        inputs: Inputs,
    ) -> Exec<Value> {
        let (place, base) = (inputs.place, self.arguments.len());
        self.push_arguments(frame, dot, signature, inputs)?;
        let values = &self.arguments[base..];
        self.namespace.watch(signature.name, values);
        let result = call(Args { receiver, values }).and_then(|result| Ok(charge_call(values, result)?));
        self.arguments.truncate(base);
        result.map_err(|fault| failed_call(frame, place, signature, Trace::new(fault)))
    }

    /// Calls `include` or `tpl`.
    fn render(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        signature: Signature,
        render: fn(&mut Self, &Value, Value) -> Exec<Value>,
        inputs: Inputs,
    ) -> Exec<Value> {
        let place = inputs.place;
        self.push_arguments(frame, dot, signature, inputs)?;
        let data = self.arguments.pop().unwrap_or_default();
        let subject = self.arguments.pop().unwrap_or_default();
        let rendered =
            render(self, &subject, data).and_then(|text| charge_call(&[], text).map_err(Trace::new));
        rendered.map_err(|trace| failed_call(frame, place, signature, trace))
    }
}

/// Charges a call for the strings it read and wrote, and checks what it left in memory.
fn charge_call(arguments: &[Value], result: Value) -> Result<Value, Limit> {
    let size = |value: &Value| value.as_bytes().map_or(0, <[u8]>::len);
    limits::check_string(size(&result))?;
    limits::spend_bytes(size(&result) + arguments.iter().map(size).sum::<usize>())?;
    limits::check_memory(0)?;
    Ok(result)
}

#[cold]
fn failed_call(frame: &mut Frame, place: Place, signature: Signature, trace: Box<Trace>) -> Box<Trace> {
    frame.at = place;
    trace.called_from(frame.site(Some(signature.name)))
}

#[cold]
fn field_error(receiver: &Slot, name: &[u8], exists: bool) -> String {
    let (name, ty) = (text::lossy(name), receiver.type_name());
    match &receiver.value {
        Value::Nil => format!("nil pointer evaluating {ty}.{name}"),
        Value::Map(_) => format!("{name} is not a method but has arguments"),
        _ if exists => format!("{name} has arguments but cannot be invoked as function"),
        _ => format!("can't evaluate field {name} in type {ty}"),
    }
}
