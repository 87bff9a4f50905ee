//! Helm's own functions, and the methods of `.Values`.

use crate::Param::{Any, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::strconv::quoted;
use crate::value::ANY_MAP;
use crate::{Args, CollectionType, Element, Fault, Function as F, Map, Value, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("fail", &[Str], |a| Err(refusal(a))),
    F::new("required", &[Str, Any], |a| match a.value(1) {
        Value::Nil => Err(refusal(a)),
        Value::Str(text) if text.is_empty() => Err(refusal(a)),
        present => Ok(present.clone()),
    }),
    // Finds nothing, as in `helm template`. A caller with a cluster replaces it with `add_function`.
    F::new("lookup", &[Str; 4], |_| Ok(Map::new().into())),
    // Helm resolves nothing either, unless run with --enable-dns.
    F::new("getHostByName", &[Str], |_| Ok("".into())),
];

fn refusal(args: Args) -> Fault {
    Fault::Refusal(args.text(0).into_owned())
}

/// The type of `.Values` and `.Template`.
pub static VALUES: CollectionType = CollectionType {
    name: "common.Values",
    element: Element::Any,
    methods: &[
        F::new("AsMap", &[], |a| {
            Ok(Some(this(a)).filter(|map| !map.is_empty()).unwrap_or_default().with_type(&ANY_MAP).into())
        }),
        F::new("PathValue", &[Str], path_value),
        F::new("Table", &[Str], |a| Ok(table(this(a), a.bytes(0))?.with_type(&VALUES).into())),
        F::new("YAML", &[], |a| Ok(super::data::yaml_document(a.receiver())?.into())),
    ],
};

fn this(args: Args) -> Map {
    args.receiver().as_map().cloned().unwrap_or_default()
}

fn table(root: Map, path: &[u8]) -> Result<Map, Fault> {
    limits::spend(path.len())?;
    path.split(|&byte| byte == b'.').try_fold(root, |map, key| match map.get(key) {
        Some(Value::Map(inner)) if inner.go_type().element == Element::Any => Ok(inner),
        _ => bail!("{} is not a table", quoted(key)),
    })
}

fn path_value(args: Args) -> CallResult {
    let path = args.bytes(0);
    if path.is_empty() {
        bail!("YAML path cannot be empty");
    }
    let (parent, key) = match memchr::memrchr(b'.', path) {
        Some(dot) => (table(this(args), &path[..dot]).ok(), &path[dot + 1..]),
        None => (Some(this(args)), path),
    };
    let value = parent.and_then(|map| map.get(key)).filter(|value| value.type_name() != ANY_MAP.name);
    value.ok_or_else(|| format!("{} is not a value", quoted(key)).into())
}
