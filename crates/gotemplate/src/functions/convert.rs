//! Sprig's conversions of an argument of any type to a list or a string.

use crate::error::bail;
use crate::limits::{self, Limit};
use crate::{Fault, IntType, List, STRING_LIST, Str, Value, format};

/// `action` completes the message for a value that is not a list.
pub(super) fn as_list(value: &Value, action: &str) -> Result<List, Fault> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => {
            limits::check_list(bytes.len()).and(limits::spend_scan(bytes.len()))?;
            Ok(List::new(bytes.iter().map(|&byte| Value::Int(byte.into(), IntType::Uint8)).collect()))
        }
        Value::Nil => bail!("runtime error: invalid memory address or nil pointer dereference"),
        other => bail!("Cannot {action} type {}", other.kind()),
    }
}

pub(super) fn to_string(value: &Value) -> Result<Str, Limit> {
    match value {
        Value::Bytes(bytes) => Ok((**bytes).clone()),
        other => format::display(other),
    }
}

/// A `[]string` of a list's elements without the nils, or of any other value alone.
pub(super) fn to_strings(value: &Value) -> Result<List, Fault> {
    let list = match value {
        Value::List(list) if list.go_type().name == STRING_LIST.name => return Ok(list.clone()),
        Value::List(_) | Value::Bytes(_) => as_list(value, "")?,
        other => List::new(vec![other.clone()]),
    };
    let mut strings = Vec::with_capacity(list.len());
    for item in list.items().iter().filter(|item| !item.is_nil()) {
        strings.push(to_string(item)?.into());
        limits::spend(1).and(limits::check_list(strings.len()))?;
    }
    Ok(List::new(strings).with_type(&STRING_LIST))
}
