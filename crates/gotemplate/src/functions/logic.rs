//! Defaults, truth and reflection.

use crate::Param::{Any, Bool, Str};
use crate::value::deep_equal;
use crate::{Function as F, Value};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("default", &[Any], |a| Ok(a.value(usize::from(a.value(1).is_true())).clone())).variadic(Any),
    F::new("empty", &[Any], |a| Ok((!a.value(0).is_true()).into())),
    F::new("coalesce", &[], |a| {
        Ok(a.rest(0).iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    })
    .variadic(Any),
    F::new("all", &[], |a| Ok(a.rest(0).iter().all(Value::is_true).into())).variadic(Any),
    F::new("any", &[], |a| Ok(a.rest(0).iter().any(Value::is_true).into())).variadic(Any),
    F::new("ternary", &[Any, Any, Bool], |a| Ok(a.value(usize::from(!a.value(2).is_true())).clone())),
    F::new("deepEqual", &[Any, Any], |a| Ok(deep_equal(a.value(0), a.value(1))?.into())),
    F::new("kindOf", &[Any], |a| Ok(a.value(0).kind().into())),
    F::new("kindIs", &[Str, Any], |a| Ok((a.bytes(0) == a.value(1).kind().as_bytes()).into())),
    F::new("typeOf", &[Any], |a| Ok(a.value(0).type_name().into())),
    F::new("typeIs", &[Str, Any], |a| Ok((a.bytes(0) == a.value(1).type_name().as_bytes()).into())),
    F::new("typeIsLike", &[Str, Any], |a| {
        let (wanted, actual) = (a.bytes(0), a.value(1).type_name().as_bytes());
        Ok((actual == wanted || actual.strip_prefix(b"*") == Some(wanted)).into())
    }),
];
