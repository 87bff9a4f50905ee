//! Go's checks on the number and types of arguments.

use super::expression::Inputs;
use super::{Exec, Executor, Frame, Slot};
use crate::function::Signature;
use crate::syntax::{Operand, Term};
use crate::value::{ANY_LIST, ANY_MAP};
use crate::{Element, IntType, List, Map, Param, Value, limits, strconv, text};

impl Inputs<'_> {
    pub(super) fn check_count(&self, frame: &Frame, signature: Signature) -> Exec<()> {
        let (name, wanted, given) = (signature.name, signature.params.len(), self.len());
        let mismatch = match signature.rest {
            Some(_) if given < wanted => format!("at least {wanted} got {}", self.operands.len()),
            None if given != wanted => format!("{wanted} got {given}"),
            _ => return Ok(()),
        };
        Err(frame.error(format!("wrong number of args for {name}: want {mismatch}")))
    }
}

impl Executor<'_> {
    pub(super) fn push_arguments(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        signature: Signature,
        inputs: Inputs,
    ) -> Exec<()> {
        inputs.check_count(frame, signature)?;
        frame.check(limits::check_list(self.arguments.len()))?;
        let param = |index| signature.params.get(index).copied().or(signature.rest).unwrap_or(Param::Any);
        for (index, operand) in inputs.operands.iter().enumerate() {
            let value = self.argument(frame, dot, operand, param(index))?;
            self.arguments.push(value);
        }
        if let Some(piped) = inputs.piped {
            let value = assign(piped.into(), param(inputs.operands.len()));
            self.arguments.push(value.map_err(|message| frame.error(message))?);
        }
        Ok(())
    }

    pub(super) fn argument(
        &mut self,
        frame: &mut Frame,
        dot: &Slot,
        operand: &Operand,
        param: Param,
    ) -> Exec<Value> {
        frame.at = operand.place;
        let converted = match &operand.term {
            Term::Nil => nil_of(param).ok_or_else(|| format!("cannot assign nil to {}", param.type_name())),
            Term::Literal(value) if param != Param::Any => constant(value, param).ok_or_else(|| {
                constant_error(&text::lossy(frame.tree.source.slice(operand.place.span)), param)
            }),
            _ => assign(self.operand(frame, dot, operand, Inputs::none(operand))?, param),
        };
        converted.map_err(|message| frame.error(message))
    }
}

fn nil_of(param: Param) -> Option<Value> {
    match param {
        Param::Any => Some(Value::Nil),
        Param::List => Some(List::nil().into()),
        Param::Map => Some(Map::nil().into()),
        Param::Object(name) if name.starts_with('*') => Some(Value::Nil),
        _ => None,
    }
}

/// A computed value must already have the parameter's type.
fn assign(Slot { value, boxed }: Slot, param: Param) -> Result<Value, String> {
    match (&value, param) {
        (_, Param::Any)
        | (Value::Str(_), Param::Str)
        | (Value::Bool(_), Param::Bool)
        | (Value::Int(_, IntType::Int), Param::Int)
        | (Value::Float(_), Param::Float) => Ok(value),
        (Value::Map(map), Param::Map) if map.go_type().element == Element::Any => {
            Ok(map.clone().with_type(&ANY_MAP).into())
        }
        (Value::List(list), Param::List) if list.go_type().element == Element::Any => {
            Ok(list.clone().with_type(&ANY_LIST).into())
        }
        (_, Param::Integer(_) | Param::Object(_)) if value.type_name() == param.type_name() => Ok(value),
        (Value::Nil, _) if !boxed => {
            nil_of(param).ok_or_else(|| format!("invalid value; expected {}", param.type_name()))
        }
        _ => {
            let found = if value.is_nil() { "interface {}" } else { value.type_name() };
            Err(format!("wrong type for value; expected {}; got {found}", param.type_name()))
        }
    }
}

/// A literal takes the parameter's type if it can do so exactly.
fn constant(literal: &Value, param: Param) -> Option<Value> {
    let real = match *literal {
        Value::Int(bits, ty) => Some(ty.widen(bits) as f64),
        Value::Float(real) | Value::Complex(real, 0.0) => Some(real),
        _ => None,
    };
    let whole = match *literal {
        Value::Int(bits, ty) => Some(ty.widen(bits)),
        _ => real.map(strconv::truncate).filter(|&whole| Some(whole as f64) == real).map(i128::from),
    };
    match (literal, param) {
        (Value::Str(_), Param::Str) | (Value::Bool(_), Param::Bool) => Some(literal.clone()),
        (_, Param::Float) => real.map(Value::Float),
        (_, Param::Int) => Some(Value::int(whole?.try_into().ok()?)),
        (_, Param::Integer(ty)) if ty.is_unsigned() => {
            Some(Value::Int(u64::try_from(whole?).ok()? as i64, ty))
        }
        (_, Param::Integer(ty)) => Some(Value::Int(whole?.try_into().ok()?, ty)),
        _ => None,
    }
}

#[cold]
fn constant_error(literal: &str, param: Param) -> String {
    let expected = match param {
        Param::Integer(ty) if ty.is_unsigned() => "unsigned integer",
        Param::Int | Param::Integer(_) => "integer",
        Param::Float => "float",
        Param::Bool | Param::Str => param.type_name(),
        _ => return format!("can't handle {literal} for arg of type {}", param.type_name()),
    };
    format!("expected {expected}; found {literal}")
}
