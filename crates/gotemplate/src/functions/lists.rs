//! Sprig's list functions. Each returns a new list.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use super::convert::{as_list, to_string, to_strings};
use super::numbers::to_int;
use crate::Param::{Any, Int};
use crate::error::bail;
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::value::{deep_equal, deep_hash};
use crate::{Args, CollectionType, Element, Function as F, List, Value};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("list", &[], |a| Ok(a.rest(0).to_vec().into())).variadic(Any),
    F::new("append", &[Any, Any], |a| joined(&as_list(a.value(0), "push on")?.items(), a.rest(1))),
    F::new("prepend", &[Any, Any], |a| joined(a.rest(1), &as_list(a.value(0), "prepend on")?.items())),
    F::new("concat", &[], concat).variadic(Any),
    F::new("first", &[Any], |a| Ok(as_list(a.value(0), "find first on")?.get(0).unwrap_or_default())),
    F::new("last", &[Any], |a| {
        Ok(as_list(a.value(0), "find last on")?.items().last().cloned().unwrap_or_default())
    }),
    F::new("rest", &[Any], |a| remainder(as_list(a.value(0), "find rest on")?.items().split_first())),
    F::new("initial", &[Any], |a| remainder(as_list(a.value(0), "find initial on")?.items().split_last())),
    F::new("reverse", &[Any], |a| {
        let mut items = copy(&as_list(a.value(0), "find reverse on")?.items())?;
        items.reverse();
        Ok(items.into())
    }),
    F::new("compact", &[Any], |a| {
        filter(&as_list(a.value(0), "compact on")?, &mut |item| Ok(item.is_true()))
    }),
    F::new("without", &[Any], |a| {
        filter(&as_list(a.value(0), "find without on")?, &mut |item| Ok(!contains(a.rest(1), item)?))
    })
    .variadic(Any),
    F::new("uniq", &[Any], unique),
    F::new("has", &[Any, Any], |a| {
        Ok((!a.value(1).is_nil() && contains(&as_list(a.value(1), "find has on")?.items(), a.value(0))?)
            .into())
    }),
    F::new("slice", &[Any], slice).variadic(Any),
    F::new("chunk", &[Int, Any], chunk),
    F::new("sortAlpha", &[Any], sort_alpha),
];

static LIST_OF_LISTS: CollectionType = CollectionType::plain("[][]interface {}", Element::Other);

/// Copying is charged lightly, since charts build lists by appending in a loop.
fn pay_for_copy(len: usize) -> Result<(), Limit> {
    limits::check_list(len).and(limits::spend(len / 12))
}

fn copy(items: &[Value]) -> Result<Vec<Value>, Limit> {
    pay_for_copy(items.len()).map(|()| items.to_vec())
}

fn joined(front: &[Value], back: &[Value]) -> CallResult {
    pay_for_copy(front.len() + back.len())?;
    Ok([front, back].concat().into())
}

fn remainder(split: Option<(&Value, &[Value])>) -> CallResult {
    split.map_or_else(|| Ok(List::nil().into()), |(_, rest)| Ok(copy(rest)?.into()))
}

fn concat(args: Args) -> CallResult {
    let lists = args.rest(0).iter().map(|value| as_list(value, "concat")).collect::<Result<Vec<_>, _>>()?;
    let total = lists.iter().map(List::len).sum();
    pay_for_copy(total)?;
    let mut items = Vec::with_capacity(total);
    lists.iter().for_each(|list| items.extend_from_slice(&list.items()));
    Ok(if total == 0 { List::nil() } else { List::new(items) }.into())
}

fn filter(list: &List, keep: &mut dyn FnMut(&Value) -> Result<bool, Limit>) -> CallResult {
    pay_for_copy(list.len())?;
    let mut kept = Vec::new();
    for item in list.items().iter() {
        if keep(item)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn contains(items: &[Value], wanted: &Value) -> Result<bool, Limit> {
    limits::spend(items.len() / 8)?;
    for item in items {
        if deep_equal(item, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(args: Args) -> CallResult {
    let list = as_list(args.value(0), "find uniq on")?;
    limits::check_list(6 * list.len())?;
    let mut seen = FxHashMap::<u64, Vec<Value>>::default();
    filter(&list, &mut |item| {
        let mut hasher = FxHasher::default();
        deep_hash(item, 3, &mut hasher)?;
        let alike = seen.entry(hasher.finish()).or_insert_with(|| Vec::with_capacity(1));
        let is_new = !contains(alike, item)?;
        alike.extend(is_new.then(|| item.clone()));
        limits::spend(2).map(|()| is_new)
    })
}

fn slice(args: Args) -> CallResult {
    let list = as_list(args.value(0), "slice")?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let end = args.rest(2).first().map_or(list.len(), |end| to_int(end) as usize);
    let range = to_int(args.value(1)) as usize..end;
    let items = list.items();
    let Some(part) = items.get(range.clone()) else {
        bail!("reflect.Value.Slice: slice index out of bounds")
    };
    Ok(match args.value(0) {
        Value::Bytes(bytes) => Value::bytes(&bytes[range]),
        _ => List::new(copy(part)?).with_type(list.go_type()).into(),
    })
}

fn chunk(args: Args) -> CallResult {
    let list = as_list(args.value(1), "chunk")?;
    let size = args.int(0);
    // Sprig's formula for the number of chunks. With a size below one it panics, unless this happens to be
    // zero.
    let count = ((list.len() as f64 - 1.0) / size as f64).floor() + 1.0;
    if size < 1 && count != 0.0 {
        bail!("runtime error: makeslice: len out of range");
    }
    limits::check_list(list.len() + 5 * count as usize).and(limits::spend(list.len()))?;
    let items = list.items();
    let chunks = items.chunks(size.max(1) as usize).take(count as usize).map(|chunk| chunk.to_vec().into());
    Ok(List::new(chunks.collect()).with_type(&LIST_OF_LISTS).into())
}

fn sort_alpha(args: Args) -> CallResult {
    if args.value(0).kind() != "slice" {
        return Ok(List::strings([to_string(args.value(0))?]).into());
    }
    let strings = to_strings(args.value(0))?;
    let weight: usize =
        strings.items().iter().map(|item| 1 + item.as_bytes().map_or(0, <[u8]>::len) / 64).sum();
    limits::spend(weight * (1 + strings.len().max(1).ilog2() as usize / 4))?;
    strings.sort_strings();
    Ok(strings.into())
}
