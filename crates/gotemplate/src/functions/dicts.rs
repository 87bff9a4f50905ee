//! Sprig's map functions. Where Go's order is random, ours is by key.

use super::convert::to_string;
use crate::Param::{self, Any, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::value::ANY_MAP;
use crate::{Args, Element, Fault, Function as F, List, Map, Value};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("dict", &[], dict).variadic(Any),
    F::new("get", &[Param::Map, Str], |a| Ok(a.map(0).get(a.bytes(1)).unwrap_or_else(|| "".into()))),
    F::new("hasKey", &[Param::Map, Str], |a| Ok(a.map(0).entries().contains_key(a.bytes(1)).into())),
    F::new("set", &[Param::Map, Str, Any], |a| {
        if a.value(0).is_null() {
            bail!("assignment to entry in nil map");
        }
        a.map(0).assign(to_string(a.value(1))?, a.value(2).clone());
        Ok(a.value(0).clone())
    }),
    F::new("unset", &[Param::Map, Str], |a| {
        a.map(0).remove(a.bytes(1));
        Ok(a.value(0).clone())
    }),
    F::new("pluck", &[Str], |a| {
        Ok(maps(a.rest(1)).filter_map(|map| map.get(a.bytes(0))).collect::<Vec<_>>().into())
    })
    .variadic(Param::Map),
    F::new("keys", &[], |a| {
        pay_for_entries(maps(a.rest(0)).map(Map::len).sum())?;
        Ok(List::strings(maps(a.rest(0)).flat_map(Map::snapshot).map(|(key, _)| key)).into())
    })
    .variadic(Param::Map),
    F::new("values", &[Param::Map], |a| {
        pay_for_entries(a.map(0).len())?;
        Ok(a.map(0).entries().values().cloned().collect::<Vec<_>>().into())
    }),
    F::new("pick", &[Param::Map], |a| {
        let (map, keys) = (a.map(0), a.rest(1).iter().filter_map(Value::as_bytes));
        Ok(keys.filter_map(|key| Some((key, map.get(key)?))).collect::<Map>().into())
    })
    .variadic(Str),
    F::new("omit", &[Param::Map], |a| {
        pay_for_entries(a.map(0).len())?;
        let copy = Map::from_iter(a.map(0).snapshot());
        a.rest(1).iter().filter_map(Value::as_bytes).for_each(|key| drop(copy.remove(key)));
        Ok(copy.into())
    })
    .variadic(Str),
    F::new("dig", &[], dig).variadic(Any),
    F::new("merge", &[Param::Map], |a| merge_all(a, false)).variadic(Param::Map),
    F::new("mergeOverwrite", &[Param::Map], |a| merge_all(a, true)).variadic(Param::Map),
    F::new("deepCopy", &[Any], |a| match a.value(0) {
        Value::Nil => bail!("reflect: call of reflect.Value.Type on zero Value"),
        value => Ok(deep_copy(value, 0)?),
    }),
];

fn maps(values: &[Value]) -> impl Iterator<Item = &Map> {
    values.iter().filter_map(Value::as_map)
}

fn pay_for_entries(count: usize) -> Result<(), Limit> {
    limits::check_list(4 * count).and(limits::spend(count / 2))
}

fn dict(args: Args) -> CallResult {
    let map = Map::new();
    for pair in args.rest(0).chunks(2) {
        map.insert(to_string(&pair[0])?, pair.get(1).cloned().unwrap_or_else(|| "".into()));
        limits::check_memory(0)?;
    }
    Ok(map.into())
}

/// Sprig asserts the exact map type here, so it refuses `.Values` itself.
fn dig(args: Args) -> CallResult {
    let wrong_type = |value: &Value, wanted: &str| -> Fault {
        let found = if value.is_nil() { "nil" } else { value.type_name() };
        format!("interface conversion: interface {{}} is {found}, not {wanted}").into()
    };
    let [keys @ .., fallback, root] = args.rest(0) else { bail!("dig needs at least three arguments") };
    if keys.is_empty() {
        bail!("dig needs at least three arguments");
    }
    if let Some(key) = keys.iter().find(|key| !matches!(key, Value::Str(_))) {
        return Err(wrong_type(key, "string"));
    }
    let mut current = root.clone();
    for key in keys.iter().filter_map(Value::as_bytes) {
        let map = current.as_map().filter(|map| map.go_type().name == ANY_MAP.name);
        match map.ok_or_else(|| wrong_type(&current, ANY_MAP.name))?.get(key) {
            Some(next) => current = next,
            None => return Ok(fallback.clone()),
        }
    }
    Ok(current)
}

fn merge_all(args: Args, overwrite: bool) -> CallResult {
    let mut target = args.map(0);
    for source in maps(args.rest(1)).filter(|source| !source.is_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge(&target, source, overwrite, 0)?;
    }
    Ok(target.into())
}

/// Maps merge deeply. Without `overwrite`, any empty value (`false` and `0` too) counts as unset. What is
/// taken from `source` is shared with it, not copied.
fn merge(target: &Map, source: &Map, overwrite: bool, depth: usize) -> Result<(), Fault> {
    if target.address() == source.address() || target.is_nil() {
        return Ok(());
    }
    limits::check_list(6 * source.len())?;
    limits::descend(depth, 2 * source.len(), |depth| {
        for (key, incoming) in source.snapshot() {
            let existing = target.get(&key).unwrap_or_default();
            let replace = match (&existing, &incoming) {
                (_, Value::Nil) => overwrite,
                (Value::Map(existing), Value::Map(incoming)) => {
                    merge(existing, incoming, overwrite, depth)?;
                    existing.is_empty()
                }
                _ => overwrite || !existing.is_true(),
            };
            if replace {
                if ![Element::Any, source.go_type().element].contains(&target.go_type().element) {
                    bail!("cannot merge a {} into a {}", source.go_type().name, target.go_type().name);
                }
                target.assign(key, incoming);
            }
        }
        Ok(())
    })
}

fn deep_copy(value: &Value, depth: usize) -> Result<Value, Limit> {
    match value {
        _ if value.is_null() => Ok(value.clone()),
        Value::List(list) => limits::descend(depth, list.len(), |depth| {
            limits::check_list(list.len())?;
            let items = list.items().iter().map(|item| deep_copy(item, depth)).collect::<Result<_, _>>()?;
            Ok(List::new(items).with_type(list.go_type()).into())
        }),
        Value::Map(map) => limits::descend(depth, 2 + map.len(), |depth| {
            limits::check_list(6 * map.len())?;
            let entries = map.entries();
            let copies = entries.iter().map(|(key, item)| Ok((key.clone(), deep_copy(item, depth)?)));
            Ok(copies.collect::<Result<Map, Limit>>()?.with_type(map.go_type()).into())
        }),
        Value::Object(object) if let Some(copy) = object.lossy_copy() => Ok(copy),
        _ => Ok(value.clone()),
    }
}
