//! The template functions that helmfile adds to Sprig's, or defines differently. None runs a command or reads this
//! process's environment.

use std::path::Path;

use gco_gotemplate::Param::{Any, Map as AnyMap, Str};
use gco_gotemplate::{Args, Fault, Field, List, Struct, Templates, Value};
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::files::{self, Files};
use super::inputs::{Input, Inputs};
use super::{template, yaml};

pub fn add<'a>(templates: &mut Templates<'a>, files: &'a Files, inputs: &'a Inputs, dir: &'a Path) {
    add_inputs(templates, inputs);
    add_files(templates, files, dir);
    templates.add_function("toYaml", &[Any], |args| {
        let text =
            gco_yaml::to_string_pretty(&args.value(0).to_json()?).map_err(|error| error.to_string())?;
        Ok(inputs.quoted(&text).into())
    });
    templates.add_function("fromYaml", &[Str], |args| {
        Ok(template::from_json(&yaml::value(&args.text(0)).map_err(fault)?))
    });
    templates.add_variadic("get", &[Str, Any], |args| match args.rest(1) {
        [from] => find(&args.text(0), from).ok_or_else(|| "no value exists at that path".into()),
        [default, from] => Ok(find(&args.text(0), from).unwrap_or_else(|| default.clone())),
        _ => Err("expected a path, a default if there is one, and a map".into()),
    });
    templates.add_function("getOrNil", &[Str, Any], |args| {
        Ok(find(&args.text(0), args.value(1)).unwrap_or_default())
    });
    templates.add_function("sprigGet", &[AnyMap, Str], |args| {
        Ok(args.map(0).get(args.bytes(1)).unwrap_or("".into()))
    });
    templates.add_function("setValueAtPath", &[Str, Any, AnyMap], |args| {
        let path = args.text(0);
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", &path));
        let parent = find(parent, args.value(2)).and_then(|found| found.as_map().cloned());
        parent.ok_or("no map exists at that path")?.insert(key, args.value(1).clone());
        Ok(args.value(2).clone())
    });
}

fn add_inputs<'a>(templates: &mut Templates<'a>, inputs: &'a Inputs) {
    let variable = |name: &str, unset| inputs.mark(Input::Variable { name: name.to_owned(), unset });
    templates.add_function("env", &[Str], move |args| Ok(variable(&args.text(0), Some("".into())).into()));
    templates.add_function("requiredEnv", &[Str], move |args| Ok(variable(&args.text(0), None).into()));
    templates.add_function("expandenv", &[Str], move |args| {
        let names = Regex::new(r"\$(?:\{(\w+)\}|(\w+))").map_err(|error| error.to_string())?;
        let mark = |found: &Captures<'_>| variable(found.extract::<1>().1[0], Some("".into()));
        Ok(names.replace_all(&args.text(0), mark).as_ref().into())
    });
    // A variable that may be empty takes the default as its own, or becomes required.
    let optional = |value: &Value| match inputs.exactly(str::from_utf8(value.as_bytes()?).ok()?)? {
        Input::Variable { name, unset: Some(unset) } if unset == "" => Some(name),
        _ => None,
    };
    templates.add_variadic("default", &[Any], move |args| match (args.value(0), args.value(1)) {
        (default, given) if !given.is_true() => Ok(default.clone()),
        (default, given) => Ok(match (optional(given), default.to_json()?) {
            (None, _) => given.clone(),
            (Some(name), default) if is_constant(inputs, &default) => variable(&name, Some(default)).into(),
            (Some(name), _) => inputs
                .mark(Input::Unknown(format!(
                    "the environment variable {name}, whose default is not plain text"
                )))
                .into(),
        }),
    });
    templates.add_function("required", &[Str, Any], move |args| match args.value(1) {
        given if given.is_nil() || given.as_bytes() == Some(b"") => {
            Err(Fault::Refusal(args.text(0).into_owned()))
        }
        given => Ok(optional(given).map_or_else(|| given.clone(), |name| variable(&name, None).into())),
    });
    for name in ["exec", "envExec", "fetchSecretValue", "expandSecretRefs"] {
        templates.add_variadic(name, &[], move |_| {
            Ok(inputs.mark(Input::Unknown(format!("the result of `{name}`"))).into())
        });
    }
}

fn is_constant(inputs: &Inputs, value: &Json) -> bool {
    value.is_number()
        || value.is_boolean()
        || value.as_str().is_some_and(|text| inputs.in_text(text).is_empty())
}

fn add_files<'a>(templates: &mut Templates<'a>, files: &'a Files, dir: &'a Path) {
    let path = |args: Args| files::join(dir, &*args.text(0));
    let listing = move |args: Args| match path(args) {
        folder if folder.is_dir() => files.glob(&folder, "*").map_err(fault),
        folder => Err(format!("{} is not a folder", files.name(&folder)).into()),
    };
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    templates.add_function("isFile", &[Str], move |args| Ok(path(args).is_file().into()));
    templates.add_function("isDir", &[Str], move |args| Ok(path(args).is_dir().into()));
    templates
        .add_function("readFile", &[Str], move |args| Ok(files.bytes(&path(args)).map_err(fault)?.into()));
    templates.add_function("readDir", &[Str], move |args| {
        let folder = args.text(0);
        let folder = folder.trim_start_matches("./").trim_end_matches('/');
        let inside =
            |path: &Path| if folder == "." { name(path) } else { format!("{folder}/{}", name(path)) };
        Ok(List::strings(listing(args)?.iter().filter(|path| !path.is_dir()).map(|path| inside(path))).into())
    });
    templates.add_function("readDirEntries", &[Str], move |args| {
        let entry = |path: &Path| {
            let fields = vec![Field::new("Name", name(path)), Field::new("IsDir", path.is_dir())];
            Value::object(Struct { type_name: "fs.DirEntry", fields })
        };
        Ok(listing(args)?.iter().map(|path| entry(path)).collect::<Vec<_>>().into())
    });
}

/// The value at a dotted path.
fn find(path: &str, from: &Value) -> Option<Value> {
    path.split('.').filter(|_| !path.is_empty()).try_fold(from.clone(), |value, key| match value {
        Value::Map(map) => map.get(key),
        Value::Object(object) => {
            object.fields().iter().find(|field| field.name == key).map(|field| field.value.clone())
        }
        _ => None,
    })
}

fn fault(error: anyhow::Error) -> Fault {
    format!("{error:#}").into()
}
