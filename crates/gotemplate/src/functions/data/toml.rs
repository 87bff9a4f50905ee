//! TOML. The writer's layout is that of Helm's encoder: sorted keys, values before tables, indented tables.

use super::json_writer::write_string;
use crate::error::bail;
use crate::function::CallResult;
use crate::functions::convert::as_list;
use crate::time::{Time, Zone};
use crate::{CollectionType, Element, Fault, IntType, List, Map, Str, Value, format, limits};

static LIST_OF_MAPS: CollectionType = CollectionType::plain("[]map[string]interface {}", Element::Other);

pub(super) fn read(text: &str) -> CallResult {
    let problem = |error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        format!("toml: line {}: {}", 1 + before.matches('\n').count(), error.message())
    };
    let root = toml::de::DeTable::parse(text).map_err(problem)?;
    read_table(root.get_ref(), text, 0)
}

fn read_table(table: &toml::de::DeTable, text: &str, depth: usize) -> CallResult {
    limits::descend(depth, table.len(), |depth| {
        let entries = table.iter().map(|(key, item)| Ok((&**key.get_ref(), read_value(item, text, depth)?)));
        Ok(entries.collect::<Result<Map, Fault>>()?.into())
    })
}

fn read_value(value: &toml::Spanned<toml::de::DeValue>, text: &str, depth: usize) -> CallResult {
    use toml::de::DeValue;
    let out_of_range = |_| "toml: a number is out of range";
    limits::check_memory(0)?;
    match value.get_ref() {
        DeValue::String(string) => Ok((&**string).into()),
        DeValue::Boolean(truth) => Ok((*truth).into()),
        DeValue::Integer(number) => {
            Ok(i64::from_str_radix(number.as_str(), number.radix()).map_err(out_of_range)?.into())
        }
        DeValue::Float(number) => Ok(number.as_str().parse().unwrap_or(f64::NAN).into()),
        DeValue::Datetime(moment) => Ok(Value::object(read_time(moment))),
        DeValue::Table(table) => read_table(table, text, depth),
        DeValue::Array(items) => limits::descend(depth, items.len(), |depth| {
            let list =
                List::new(items.iter().map(|item| read_value(item, text, depth)).collect::<Result<_, _>>()?);
            let has_headers = items.first().is_some_and(|first| {
                first.get_ref().is_table()
                    && text.get(first.span()).is_some_and(|source| source.starts_with("[["))
            });
            Ok(if has_headers { list.with_type(&LIST_OF_MAPS) } else { list }.into())
        }),
    }
}

fn read_time(moment: &toml::value::Datetime) -> Time {
    let zone = match (moment.offset, moment.date, moment.time) {
        (Some(toml::value::Offset::Custom { minutes }), ..) if minutes != 0 => {
            Zone::new("", i32::from(minutes) * 60)
        }
        (Some(_), ..) => Zone::utc(),
        (None, Some(_), Some(_)) => Zone::new("datetime-local", 0),
        (None, Some(_), None) => Zone::new("date-local", 0),
        (None, None, _) => Zone::new("time-local", 0),
    };
    let date = moment.date.map_or([0, 1, 1], |date| [date.year.into(), date.month.into(), date.day.into()]);
    let clock =
        moment.time.map_or([0; 3], |time| [time.hour, time.minute, time.second.unwrap_or(0)].map(i64::from));
    Time::from_civil(date, clock, moment.time.and_then(|time| time.nanosecond).unwrap_or(0), zone)
}

pub(super) fn write(value: &Value) -> CallResult {
    if value.is_nil() {
        bail!("reflect: call of reflect.Value.Type on zero Value");
    }
    let mut writer = Writer::default();
    writer.entry(value, 0)?;
    Ok(writer.out.into())
}

#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    /// The keys from the root to the entry being written.
    path: Vec<Str>,
}

fn is_table(value: &Value) -> bool {
    match value {
        Value::Map(map) => !map.is_nil(),
        Value::Object(object) => object.marshal_text().is_none(),
        _ => false,
    }
}

fn is_table_array(value: &Value) -> Result<bool, Fault> {
    let Value::List(list) = value else { return Ok(false) };
    limits::spend_scan(list.len())?;
    if list.items().iter().any(Value::is_null) {
        bail!("toml: cannot encode array with nil element");
    }
    Ok(!list.is_empty() && list.items().iter().all(is_table))
}

/// A table's entries, with those that are tables last.
fn entries(table: &Value) -> Result<Vec<(Str, Value)>, Fault> {
    let all = match table {
        Value::Object(object) => {
            let fields = object.fields().iter().filter(|field| field.is_exported());
            fields.map(|field| (field.name.into(), field.value.clone())).collect()
        }
        _ => table.as_map().map(Map::snapshot).unwrap_or_default(),
    };
    let (mut values, mut tables) = (Vec::new(), Vec::new());
    for entry in all {
        if is_table(&entry.1) || is_table_array(&entry.1)? { &mut tables } else { &mut values }.push(entry);
    }
    values.append(&mut tables);
    Ok(values)
}

impl Writer {
    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn new_line(&mut self) {
        if !self.out.is_empty() {
            self.push("\n");
        }
    }

    fn indent(&mut self) {
        self.push(&"  ".repeat(self.path.len().saturating_sub(1)));
    }

    fn entry(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        if value.is_null() && (!self.path.is_empty() || value.as_map().is_some()) {
            return Ok(());
        }
        if is_table(value) {
            if self.path.len() == 1 {
                self.new_line();
            }
            return self.table(value, ["[", "]\n"], depth);
        }
        if let (Value::List(tables), true) = (value, is_table_array(value)?) {
            if self.path.is_empty() {
                bail!("toml: top-level values must be Go maps or structs");
            }
            return tables.items().iter().try_for_each(|table| {
                self.new_line();
                self.table(table, ["[[", "]]\n"], depth)
            });
        }
        let Some(key) = self.path.last().cloned() else { return self.inline(value, depth) };
        self.indent();
        self.assignment(&key, value, depth)?;
        self.new_line();
        Ok(())
    }

    fn table(&mut self, table: &Value, [open, close]: [&str; 2], depth: usize) -> Result<(), Fault> {
        self.indent();
        for (index, key) in self.path.clone().iter().enumerate() {
            self.push(if index == 0 { open } else { "." });
            self.key(key)?;
        }
        if !self.path.is_empty() {
            self.push(close);
        }
        let entries = entries(table)?;
        limits::descend(depth, 4 * entries.len(), |depth| {
            entries.into_iter().try_for_each(|(key, value)| {
                self.path.push(key);
                self.entry(&value, depth).inspect(|()| drop(self.path.pop()))
            })
        })
    }

    fn assignment(&mut self, key: &[u8], value: &Value, depth: usize) -> Result<(), Fault> {
        self.key(key)?;
        self.push(" = ");
        self.inline(value, depth)
    }

    fn key(&mut self, key: &[u8]) -> Result<(), Fault> {
        if key.is_empty() || !key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) {
            return self.string(key);
        }
        self.out.extend_from_slice(key);
        Ok(limits::spend(1 + key.len() / 8).and(limits::check_string(self.out.len()))?)
    }

    fn string(&mut self, text: &[u8]) -> Result<(), Fault> {
        write_string(&mut self.out, text, |rune, _| rune.is_ascii_control())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        match value {
            Value::Nil => bail!("toml: cannot encode array with nil element"),
            Value::Complex(..) => bail!("unsupported type: complex128"),
            Value::Bool(truth) => self.push(&truth.to_string()),
            Value::Int(_, IntType::Duration) | Value::Str(_) => self.string(&format::display(value)?)?,
            Value::Int(bits, ty) => self.push(&ty.widen(*bits).to_string()),
            Value::Float(number) => self.push(&float(*number)),
            Value::Bytes(_) | Value::List(_) => self.array(&as_list(value, "")?, depth)?,
            _ if let Some(time) = value.downcast::<Time>() => self.out.extend(time.format(time_layout(time))),
            Value::Object(object) if let Some(text) = object.marshal_text() => {
                self.string(text.as_bytes())?
            }
            Value::Map(_) | Value::Object(_) => self.inline_table(&entries(value)?, depth)?,
        }
        Ok(limits::check_string(self.out.len())?)
    }

    fn array(&mut self, list: &List, depth: usize) -> Result<(), Fault> {
        self.push("[");
        limits::descend(depth, 2 * list.len(), |depth| {
            list.items().iter().enumerate().try_for_each(|(index, item)| {
                self.push(if index == 0 { "" } else { ", " });
                self.inline(item, depth)
            })
        })?;
        self.push("]");
        Ok(())
    }

    /// A nil that comes last leaves a trailing comma, as in Helm.
    fn inline_table(&mut self, entries: &[(Str, Value)], depth: usize) -> Result<(), Fault> {
        self.push("{");
        limits::descend(depth, 4 * entries.len(), |depth| {
            for (index, (key, value)) in entries.iter().enumerate().filter(|(_, (_, value))| !value.is_null())
            {
                self.assignment(key, value, depth)?;
                self.push(if index + 1 < entries.len() { ", " } else { "" });
            }
            Ok::<_, Fault>(())
        })?;
        self.push("}");
        Ok(())
    }
}

fn float(number: f64) -> String {
    let text = format::shortest_float(number);
    match text.as_str() {
        "NaN" | "+Inf" | "-Inf" => text.trim_start_matches('+').to_lowercase(),
        _ if text.contains(['.', 'e']) => text,
        _ => text + ".0",
    }
}

fn time_layout(time: &Time) -> &'static [u8] {
    match time.zone.name.as_str() {
        "datetime-local" => b"2006-01-02T15:04:05.999999999",
        "date-local" => b"2006-01-02",
        "time-local" => b"15:04:05.999999999",
        _ => crate::time::RFC3339_NANO,
    }
}
