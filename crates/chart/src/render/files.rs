//! The `.Files` object, through which templates read a chart's other files.

use base64::Engine;
use gco_gotemplate::{
    Args, CollectionType, Element, Fault, Function, List, Map, Param, Str, Value, limits, to_yaml,
};

use crate::chart::base_name;
use crate::{File, glob};

/// The fixed cost of compiling a pattern, in template steps.
const GLOB_STEPS: usize = 500;

static FILES: CollectionType = CollectionType {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Function::new("Get", &[Param::Str], |args| Ok(named(args).unwrap_or("".into()).into())),
        Function::new("GetBytes", &[Param::Str], |args| Ok(Value::bytes(named(args).unwrap_or("".into())))),
        Function::new("Glob", &[Param::Str], matching),
        Function::new("Lines", &[Param::Str], lines),
        Function::new("AsConfig", &[], |args| as_yaml(args, |data| data.into())),
        Function::new("AsSecrets", &[], |args| {
            as_yaml(args, |data| base64::engine::general_purpose::STANDARD.encode(&*data).into())
        }),
    ],
};

pub(super) fn of(files: &[File]) -> Value {
    let entries = files.iter().map(|file| (file.name.as_str(), Value::bytes(file.data.as_slice())));
    entries.collect::<Map>().with_type(&FILES).into()
}

fn receiver(args: Args<'_>) -> Map {
    args.receiver().as_map().cloned().unwrap_or_default()
}

fn content(file: &Value) -> Str {
    match file {
        Value::Bytes(data) => Str::clone(data),
        _ => "".into(),
    }
}

fn named(args: Args<'_>) -> Option<Str> {
    receiver(args).get(args.bytes(0)).as_ref().map(content)
}

fn matching(args: Args<'_>) -> Result<Value, Fault> {
    let (files, pattern) = (receiver(args), args.text(0));
    limits::spend(GLOB_STEPS + 20 * pattern.len() + 2 * files.len())?;
    let matches = glob::files_matcher(&pattern);
    let entries = files.entries();
    let found = entries.iter().filter(|(name, _)| matches(&String::from_utf8_lossy(name)));
    Ok(found.map(|(name, data)| (name.clone(), data.clone())).collect::<Map>().with_type(&FILES).into())
}

fn lines(args: Args<'_>) -> Result<Value, Fault> {
    let Some(data) = named(args) else { return Ok(List::strings([""; 0]).into()) };
    if data.is_empty() {
        return Err("the file is empty, which Helm cannot split into lines".into());
    }
    let count = memchr::memchr_iter(b'\n', &data).count();
    limits::spend(count + data.len() / 16).and(limits::check_list(count))?;
    Ok(List::strings(data.strip_suffix(b"\n").unwrap_or(&data).split(|&byte| byte == b'\n')).into())
}

fn as_yaml(args: Args<'_>, encode: fn(Str) -> Value) -> Result<Value, Fault> {
    let by_base_name = Map::new();
    for (name, data) in receiver(args).entries().iter() {
        by_base_name.insert(base_name(&String::from_utf8_lossy(name)), encode(content(data)));
    }
    to_yaml(&by_base_name.into())
}
