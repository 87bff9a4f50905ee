//! Go's `reflect.DeepEqual`, under which `1` and `1.0` differ.

use std::hash::{Hash, Hasher};

use super::Value;
use crate::limits::{self, Limit};

pub(crate) fn deep_equal(left: &Value, right: &Value) -> Result<bool, Limit> {
    equal_at(0, left, right)
}

fn equal_at(depth: usize, left: &Value, right: &Value) -> Result<bool, Limit> {
    let same_type = || left.type_name() == right.type_name() && left.is_null() == right.is_null();
    Ok(match (left, right) {
        (Value::Nil, Value::Nil) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Int(a, a_type), Value::Int(b, b_type)) => a == b && a_type == b_type,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::Complex(a, ai), Value::Complex(b, bi)) => a == b && ai == bi,
        (Value::Str(a), Value::Str(b)) => equal_bytes(a, b)?,
        (Value::Bytes(a), Value::Bytes(b)) => equal_bytes(a, b)?,
        (Value::List(a), Value::List(b)) if same_type() && a.len() == b.len() => {
            all_equal(depth, &mut a.items().iter().zip(b.items().iter()))?
        }
        (Value::Map(a), Value::Map(b)) if same_type() && a.address() == b.address() => true,
        (Value::Map(a), Value::Map(b)) if same_type() && a.len() == b.len() => {
            let (a, b) = (a.entries(), b.entries());
            for (a_key, b_key) in a.keys().zip(b.keys()) {
                limits::spend(1)?;
                if !equal_bytes(a_key, b_key)? {
                    return Ok(false);
                }
            }
            all_equal(depth, &mut a.values().zip(b.values()))?
        }
        (Value::Object(a), Value::Object(b)) if same_type() && a.string() == b.string() => {
            all_equal(depth, &mut a.fields().iter().zip(b.fields()).map(|(a, b)| (&a.value, &b.value)))?
        }
        _ => false,
    })
}

fn equal_bytes(left: &[u8], right: &[u8]) -> Result<bool, Limit> {
    limits::spend_bytes(left.len().min(right.len()))?;
    Ok(left == right)
}

fn all_equal(depth: usize, pairs: &mut dyn Iterator<Item = (&Value, &Value)>) -> Result<bool, Limit> {
    limits::descend(depth, pairs.size_hint().0, |depth| {
        for (left, right) in pairs {
            if !equal_at(depth, left, right)? {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// Hashes the top `levels` of a value, so that deeply equal values hash alike.
pub(crate) fn deep_hash(value: &Value, levels: usize, state: &mut impl Hasher) -> Result<(), Limit> {
    limits::spend(1 + value.as_bytes().map_or(0, |bytes| bytes.len() / 64))?;
    match value {
        Value::Int(number, _) => number.hash(state),
        // Adding zero turns -0 into 0, which it equals.
        Value::Float(number) => (number + 0.0).to_bits().hash(state),
        Value::List(list) if levels > 0 => {
            list.items().iter().try_for_each(|item| deep_hash(item, levels - 1, state))?;
        }
        Value::Map(map) if levels > 0 => {
            for (key, item) in map.entries().iter() {
                key.get(..64).unwrap_or(key).hash(state);
                deep_hash(item, levels - 1, state)?;
            }
        }
        other => other.as_bytes().hash(state),
    }
    Ok(())
}
