//! Functions that read and write YAML, JSON and TOML. As in Helm, most forms without `must` return an empty
//! string or the error's text in place of failing. A passed limit always fails the render.

mod json_reader;
mod json_writer;
mod toml;

use json_writer::Style;

use crate::Param::{Any, Str};
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::value::{ANY_LIST, ANY_MAP};
use crate::{Args, Fault, Function as F, List, Map, Value};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("toYaml", &[Any], |a| to_yaml(a.value(0))),
    F::new("mustToYaml", &[Any], |a| yaml_document(a.value(0)).map(without_newline)),
    F::new("toYamlPretty", &[Any], |a| {
        let data = a.value(0).to_yaml_data();
        or_empty(
            data.and_then(|data| gco_yaml::to_string_pretty(&data).map_err(yaml_fault)).map(without_newline),
        )
    }),
    F::new("fromYaml", &[Str], |a| or_error_map(read_yaml(a, Map::new().into()))),
    F::new("fromYamlArray", &[Str], |a| or_error_list(read_yaml(a, Vec::<Value>::new().into()))),
    F::new("toJson", &[Any], |a| or_empty(json_writer::write(a.value(0), Style::Compact))),
    F::new("mustToJson", &[Any], |a| json_writer::write(a.value(0), Style::Compact)),
    F::new("toPrettyJson", &[Any], |a| or_empty(json_writer::write(a.value(0), Style::Indented))),
    F::new("mustToPrettyJson", &[Any], |a| json_writer::write(a.value(0), Style::Indented)),
    F::new("toRawJson", &[Any], |a| json_writer::write(a.value(0), Style::Raw)),
    F::new("fromJson", &[Str], |a| or_error_map(read_json(a, Map::nil().into()))),
    F::new("fromJsonArray", &[Str], |a| or_error_list(read_json(a, List::nil().into()))),
    F::new("mustFromJson", &[Str], |a| json_reader::read(a.bytes(0))),
    F::new("toToml", &[Any], |a| match a.value(0) {
        Value::Nil => toml::write(&Value::Nil),
        value => recover(toml::write(value), Value::from),
    }),
    F::new("mustToToml", &[Any], |a| toml::write(a.value(0))),
    F::new("fromToml", &[Str], |a| or_error_map(pay_for_parse(a).and_then(|()| toml::read(&a.text(0))))),
];

/// Helm's `toYaml`: no final newline, and the empty string for a value that Go cannot encode.
pub fn to_yaml(value: &Value) -> Result<Value, Fault> {
    or_empty(yaml_document(value).map(without_newline))
}

pub(super) fn yaml_document(value: &Value) -> Result<String, Fault> {
    let document = gco_yaml::to_string(&value.to_json()?).map_err(yaml_fault)?;
    limits::spend(document.len() / 4)?;
    Ok(document)
}

fn without_newline(document: String) -> Value {
    document.strip_suffix('\n').unwrap_or(&document).into()
}

fn yaml_fault(error: gco_yaml::Error) -> Fault {
    if error.is_limit() { Limit::Yaml.into() } else { error.go_message().into() }
}

fn recover(result: CallResult, substitute: fn(String) -> Value) -> CallResult {
    match result {
        Err(Fault::Message(message)) => Ok(substitute(message)),
        other => other,
    }
}

fn or_empty(result: CallResult) -> CallResult {
    recover(result, |_| "".into())
}

fn or_error_map(result: CallResult) -> CallResult {
    recover(result, |message| Map::from_iter([("Error", message.into())]).into())
}

fn or_error_list(result: CallResult) -> CallResult {
    recover(result, |message| vec![Value::from(message)].into())
}

/// Charges in advance for a YAML or TOML parse, whose memory we cannot meter as it runs. The number of nodes
/// is estimated from the punctuation.
fn pay_for_parse(args: Args) -> Result<(), Fault> {
    let text = args.bytes(0);
    let weight = |byte: &u8| match byte {
        b'\n' | b',' => 1,
        b':' | b'=' | b'[' | b'{' => 2,
        _ => 0,
    };
    let nodes: usize = text.iter().map(weight).sum();
    Ok(limits::spend(20 + text.len() / 4 + 4 * nodes)
        .and(limits::check_memory(4 * text.len() + 200 * nodes))?)
}

fn read_yaml(args: Args, if_null: Value) -> CallResult {
    pay_for_parse(args)?;
    let text = gco_yaml::decode_text(args.bytes(0))
        .map_err(|_| "error converting YAML to JSON: yaml: invalid leading UTF-8 octet")?;
    let json = gco_yaml::from_str(&text).map_err(yaml_fault)?;
    pay_for_aliases(&json)?;
    shaped_like(Value::from_json_as_floats(&json), if_null)
        .map_err(|message| format!("error unmarshaling JSON: while decoding JSON: {message}").into())
}

/// Charges for the parsed document, which aliases can make much larger than its text.
fn pay_for_aliases(root: &serde_json::Value) -> Result<(), Limit> {
    let mut bytes = 0;
    let mut pending = vec![root];
    while let Some(json) = pending.pop() {
        match json {
            serde_json::Value::Array(items) => pending.extend(items),
            serde_json::Value::Object(entries) => pending.extend(entries.values()),
            _ => {}
        }
        bytes += if json.is_object() { 700 } else { 100 + json.as_str().map_or(0, str::len) };
    }
    limits::check_memory(bytes).and(limits::spend_bytes(bytes))
}

fn read_json(args: Args, if_null: Value) -> CallResult {
    Ok(shaped_like(json_reader::read(args.bytes(0))?, if_null)?)
}

/// Decoded data must be a map if `if_null` is one, and else a list.
fn shaped_like(value: Value, if_null: Value) -> Result<Value, String> {
    let found = match value {
        Value::Nil => return Ok(if_null),
        _ if value.kind() == if_null.kind() => return Ok(value),
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        _ => value.kind(),
    };
    let wanted = if if_null.as_map().is_some() { ANY_MAP.name } else { ANY_LIST.name };
    Err(format!("json: cannot unmarshal {found} into Go value of type {wanted}"))
}
