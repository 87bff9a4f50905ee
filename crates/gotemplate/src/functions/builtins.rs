//! The functions of `text/template` itself. Sprig replaces `slice`, and the evaluator has `and` and `or`.

use std::cmp::Ordering;
use std::io::Write;

use crate::Param::{Any, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::value::deep_equal;
use crate::{Args, Fault, Function as F, IntType, Value, format, limits, text};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("call", &[Any], |a| match a.value(0) {
        Value::Nil => bail!("call of nil"),
        other => bail!("non-function of type {}", other.type_name()),
    })
    .variadic(Any),
    F::new("index", &[Any], index).variadic(Any),
    F::new("len", &[Any], |a| length(a.value(0))),
    F::new("not", &[Any], |a| Ok((!a.value(0).is_true()).into())),
    F::new("print", &[], |a| Ok(format::sprint(a.rest(0), false)?.into())).variadic(Any),
    F::new("println", &[], |a| Ok(format::sprint(a.rest(0), true)?.into())).variadic(Any),
    F::new("printf", &[Str], |a| Ok(format::sprintf(a.bytes(0), a.rest(1))?.into())).variadic(Any),
    F::new("html", &[], |a| escape(a, escape_html)).variadic(Any),
    F::new("js", &[], |a| escape(a, escape_js)).variadic(Any),
    F::new("urlquery", &[], |a| escape(a, escape_query)).variadic(Any),
    F::new("eq", &[Any], equals_any).variadic(Any),
    F::new("ne", &[Any, Any], |a| Ok((!equal(a.value(0), a.value(1))?).into())),
    F::new("lt", &[Any, Any], |a| Ok(order(a)?.is_lt().into())),
    F::new("le", &[Any, Any], |a| Ok(order(a)?.is_le().into())),
    F::new("gt", &[Any, Any], |a| Ok(order(a)?.is_gt().into())),
    F::new("ge", &[Any, Any], |a| Ok(order(a)?.is_ge().into())),
];

fn length(value: &Value) -> CallResult {
    let length = match value {
        Value::Str(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        Value::Nil => bail!("len of nil pointer"),
        other => bail!("len of type {}", other.type_name()),
    };
    Ok(Value::int(length as i64))
}

fn index(args: Args) -> CallResult {
    if args.value(0).is_nil() {
        bail!("index of untyped nil");
    }
    args.rest(1).iter().try_fold(args.value(0).clone(), |item, key| element(&item, key))
}

fn element(item: &Value, key: &Value) -> CallResult {
    let position = match (item, key) {
        (Value::Map(map), Value::Str(key)) => {
            return Ok(map.get(key).unwrap_or_else(|| map.go_type().element.zero()));
        }
        (Value::Map(_), Value::Nil) => bail!("value is nil; should be of type string"),
        (Value::Map(_), _) => bail!("value has type {}; should be string", key.type_name()),
        (Value::Nil, _) => bail!("index of nil pointer"),
        (Value::List(_) | Value::Str(_) | Value::Bytes(_), _) => match key {
            Value::Int(position, _) => *position,
            Value::Nil => bail!("cannot index slice/array with nil"),
            _ => bail!("cannot index slice/array with type {}", key.type_name()),
        },
        _ => bail!("can't index item of type {}", item.type_name()),
    };
    let found = usize::try_from(position).ok().and_then(|position| match item {
        Value::List(list) => list.get(position),
        _ => Some(Value::Int((*item.as_bytes()?.get(position)?).into(), IntType::Uint8)),
    });
    found.ok_or_else(|| format!("index out of range: {position}").into())
}

fn equals_any(args: Args) -> CallResult {
    if args.rest(1).is_empty() {
        bail!("missing argument for comparison");
    }
    for other in args.rest(1) {
        if equal(args.value(0), other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn incompatible(left: &Value, right: &Value) -> Fault {
    format!("incompatible types for comparison: {} and {}", left.type_name(), right.type_name()).into()
}

fn is_basic(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(..) | Value::Float(_) | Value::Complex(..) | Value::Str(_))
}

fn equal(left: &Value, right: &Value) -> Result<bool, Fault> {
    Ok(match (left, right) {
        (Value::Str(a), Value::Str(b)) => a == b,
        (Value::Int(a, a_type), Value::Int(b, b_type)) => a_type.widen(*a) == b_type.widen(*b),
        (Value::Nil, _) | (_, Value::Nil) => left.is_null() == right.is_null(),
        _ if left.kind() != right.kind() && (is_basic(left) || is_basic(right)) => {
            return Err(incompatible(left, right));
        }
        _ if left.kind() != right.kind() => {
            bail!("non-comparable types {} and {}", left.type_name(), right.type_name())
        }
        _ if left.is_null() || right.is_null() => left.is_null() == right.is_null(),
        (Value::Bytes(_) | Value::List(_) | Value::Map(_), _) => {
            bail!("non-comparable type {}", right.type_name())
        }
        (Value::Object(a), Value::Object(b)) if a.is_pointer() => std::rc::Rc::ptr_eq(a, b),
        _ => deep_equal(left, right)?,
    })
}

/// Go derives the other comparisons from `<` and `==`, so NaN counts as greater.
fn order(args: Args) -> Result<Ordering, Fault> {
    let (left, right) = (args.value(0), args.value(1));
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Ok(a.cmp(b)),
        (Value::Int(a, a_type), Value::Int(b, b_type)) => Ok(a_type.widen(*a).cmp(&b_type.widen(*b))),
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b).unwrap_or(Ordering::Greater)),
        _ if is_basic(left) && is_basic(right) && left.kind() != right.kind() => {
            Err(incompatible(left, right))
        }
        _ => bail!("invalid type for comparison"),
    }
}

fn escape(args: Args, escape_rune: fn(&mut Vec<u8>, char, &[u8]) -> std::io::Result<()>) -> CallResult {
    let printable = |value: &Value| if value.is_nil() { "<no value>".into() } else { value.clone() };
    let plain = format::sprint(&args.rest(0).iter().map(printable).collect::<Vec<_>>(), false)?;
    limits::spend(plain.len())?;
    let mut out = Vec::with_capacity(plain.len());
    for (rune, raw) in text::runes(&plain) {
        let _ = escape_rune(&mut out, rune, raw);
        limits::check_string(out.len())?;
    }
    Ok(out.into())
}

fn escape_html(out: &mut Vec<u8>, rune: char, raw: &[u8]) -> std::io::Result<()> {
    out.write_all(match rune {
        '\0' => "\u{fffd}".as_bytes(),
        '"' => b"&#34;",
        '\'' => b"&#39;",
        '&' => b"&amp;",
        '<' => b"&lt;",
        '>' => b"&gt;",
        _ => raw,
    })
}

fn escape_js(out: &mut Vec<u8>, rune: char, raw: &[u8]) -> std::io::Result<()> {
    match rune {
        '\\' | '\'' | '"' => write!(out, "\\{rune}"),
        _ if "<>&=".contains(rune) || rune != '\x7f' && !text::is_print(rune) => {
            write!(out, "\\u{:04X}", u32::from(rune))
        }
        _ => out.write_all(raw),
    }
}

fn escape_query(out: &mut Vec<u8>, rune: char, raw: &[u8]) -> std::io::Result<()> {
    match rune {
        ' ' => out.write_all(b"+"),
        _ if rune.is_ascii_alphanumeric() || "-_.~".contains(rune) => out.write_all(raw),
        _ => raw.iter().try_for_each(|byte| write!(out, "%{byte:02X}")),
    }
}
