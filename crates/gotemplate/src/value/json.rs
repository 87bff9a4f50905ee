//! Conversion between template values and `serde_json` values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value as Json};

use super::{IntType, Map, Value};
use crate::Fault;
use crate::error::bail;
use crate::limits::{self, Reservation};

impl Value {
    /// Integers become `int64` and other numbers `float64`.
    pub fn from_json(json: &Json) -> Self {
        convert(json, 0, &|number| match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (None, float) => float.unwrap_or_default().into(),
        })
    }

    /// Every number becomes `float64`, as when Go decodes JSON.
    pub fn from_json_as_floats(json: &Json) -> Self {
        convert(json, 0, &|number| number.as_f64().unwrap_or_default().into())
    }

    /// What Go's `json.Marshal` writes, read back: a whole `float64` becomes an integer.
    pub fn to_json(&self) -> Result<Json, Fault> {
        Marshaller::default().value(self, 0)
    }

    /// What go-yaml sees when given the value itself, and not its JSON.
    pub(crate) fn to_yaml_data(&self) -> Result<Json, Fault> {
        Marshaller { for_yaml: true, ..Marshaller::default() }.value(self, 0)
    }
}

fn convert(json: &Json, depth: usize, number: &dyn Fn(&Number) -> Value) -> Value {
    let child = |json| convert(json, depth + 1, number);
    match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => (*truth).into(),
        Json::Number(value) => number(value),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => {
            limits::with_stack(depth, || items.iter().map(child).collect::<Vec<_>>().into())
        }
        Json::Object(entries) => limits::with_stack(depth, || {
            entries.iter().map(|(key, item)| (key.as_str(), child(item))).collect::<Map>().into()
        }),
    }
}

#[derive(Default)]
struct Marshaller {
    /// Shared parts are copied, so the result can be far larger than the value.
    memory: Reservation,
    ancestors: Vec<usize>,
    for_yaml: bool,
}

impl Marshaller {
    fn value(&mut self, value: &Value, depth: usize) -> Result<Json, Fault> {
        // Indentation is counted too, as the result is usually about to be written out.
        self.memory.add(size_of::<Json>() + 2 * depth)?;
        Ok(match value {
            Value::Nil => Json::Null,
            _ if value.is_null() && !self.for_yaml => Json::Null,
            Value::Float(number) if self.for_yaml => (*number).into(),
            Value::Int(_, IntType::Duration) if self.for_yaml => value.stringer().into(),
            Value::Bytes(bytes) if self.for_yaml => {
                self.memory.add(bytes.len() * size_of::<Json>())?;
                bytes.to_vec().into()
            }
            Value::Bool(truth) => (*truth).into(),
            Value::Int(number, ty) if ty.is_unsigned() => (*number as u64).into(),
            Value::Int(number, _) => (*number).into(),
            Value::Float(number) => float(*number)?,
            Value::Complex(..) => bail!("json: unsupported type: complex128"),
            Value::Str(text) => self.text(text, depth)?.into(),
            Value::Bytes(bytes) => self.text(BASE64_STANDARD.encode(&**bytes).as_bytes(), depth)?.into(),
            Value::List(list) => limits::descend(depth, list.len(), |depth| {
                list.items().iter().map(|item| self.value(item, depth)).collect()
            })?,
            Value::Map(map) => {
                if self.ancestors.contains(&map.address()) {
                    bail!("json: unsupported value: encountered a cycle via {}", value.type_name());
                }
                self.ancestors.push(map.address());
                let object =
                    self.object(&mut map.entries().iter().map(|(key, item)| (&**key, item)), depth)?;
                self.ancestors.pop();
                object
            }
            Value::Object(object) => match object.marshal_text() {
                Some(text) => text.into(),
                None if self.for_yaml => {
                    let fields = object.fields().iter().filter(|field| field.is_exported());
                    let named: Vec<_> =
                        fields.map(|field| (field.name.to_lowercase(), &field.value)).collect();
                    self.object(&mut named.iter().map(|(name, item)| (name.as_bytes(), *item)), depth)?
                }
                None => {
                    let fields = object.fields().iter();
                    let mut keyed =
                        fields.filter_map(|field| Some((field.json_key()?.as_bytes(), &field.value)));
                    self.object(&mut keyed, depth)?
                }
            },
        })
    }

    fn text(&mut self, text: &[u8], depth: usize) -> Result<String, Fault> {
        let breaks = memchr::memchr_iter(b'\n', text).count();
        let folds = if depth > 20 { memchr::memchr_iter(b' ', text).count() } else { 0 };
        self.memory.add(2 * text.len() + 2 * depth * (breaks + folds))?;
        limits::spend_scan(text.len())?;
        Ok(crate::text::lossy(text).into_owned())
    }

    fn object(
        &mut self,
        entries: &mut dyn Iterator<Item = (&[u8], &Value)>,
        depth: usize,
    ) -> Result<Json, Fault> {
        self.memory.add(600)?;
        limits::descend(depth, entries.size_hint().0, |depth| {
            let mut object = serde_json::Map::new();
            for (key, item) in entries {
                object.insert(self.text(key, depth)?, self.value(item, depth)?);
            }
            Ok(object.into())
        })
    }
}

fn float(number: f64) -> Result<Json, Fault> {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return Ok((number as i64).into());
    }
    // Large whole numbers are written as their shortest digits and then zeros, not as their exact value.
    let text = crate::format::json_float(number)?;
    let integer = text.parse::<i64>().map(Json::from).or_else(|_| text.parse::<u64>().map(Json::from));
    Ok(integer.unwrap_or_else(|_| number.into()))
}
