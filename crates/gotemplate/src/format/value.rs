//! Applies a verb to a value of any type, element by element.

use super::Printer;
use crate::limits::{self, Limit};
use crate::{IntType, List, Map, Object, Value};

/// Printed for every pointer: Go's real addresses differ from run to run.
const ADDRESS: &str = "0xc000000000";

type Printed = Result<(), Limit>;

impl Printer {
    /// Prints an argument of `printf`.
    pub(super) fn argument(&mut self, value: &Value, verb: char) -> Printed {
        match (verb, value) {
            ('T', Value::Nil) => self.pad(value.type_name()),
            ('T', _) => self.string(value.type_name().as_bytes()),
            ('p', Value::Bytes(_) | Value::List(_) | Value::Map(_)) => self.pad(ADDRESS),
            ('p' | 'w', _) => return self.bad_verb(value, verb, 0),
            _ => return self.value(value, verb, 0),
        }
        Ok(())
    }

    pub(super) fn value(&mut self, value: &Value, verb: char, depth: usize) -> Printed {
        let before = self.out.len();
        let uses_stringer =
            !self.erroring && !self.spec.go_syntax && matches!(verb, 'v' | 's' | 'x' | 'X' | 'q');
        if uses_stringer && let Some(text) = value.stringer() {
            return self.value(&text.into(), verb, depth);
        }
        if verb != 'v' && verb != 's' {
            limits::spend_scan(value.as_bytes().map_or(0, <[u8]>::len))?;
        }
        let suits = match value {
            Value::Nil => self.nil(verb, depth),
            Value::Bool(truth) => self.boolean(*truth, verb),
            Value::Int(bits, ty) => self.integer(ty.widen(*bits), ty.is_unsigned(), verb),
            Value::Float(number) => {
                limits::spend(
                    2 + self.spec.precision.unwrap_or(0).min(1000) + usize::from(number.abs() > 1e21) * 300,
                )?;
                self.float(*number, verb)
            }
            Value::Complex(real, imaginary) => self.complex(*real, *imaginary, verb),
            Value::Str(text) => self.text(text, verb)?,
            Value::Bytes(bytes) if matches!(verb, 's' | 'q' | 'x' | 'X') => self.text(bytes, verb)?,
            Value::Bytes(bytes) => {
                let mut items = bytes.iter().map(|&byte| Value::Int(byte.into(), IntType::Uint8));
                return self.sequence(if depth == 0 { "[]byte" } else { "[]uint8" }, &mut items, verb, depth);
            }
            Value::List(list) => return self.list(list, verb, depth),
            Value::Map(map) => return self.map(map, verb, depth),
            Value::Object(object) => return self.object(&**object, verb, depth),
        };
        if !suits {
            self.bad_verb(value, verb, depth)?;
        }
        limits::spend_bytes(self.out.len() - before)?;
        limits::check_string(self.out.len())
    }

    /// Prints `type=value`.
    pub(super) fn typed_value(&mut self, value: &Value, depth: usize) -> Printed {
        self.push(value.type_name());
        if value.is_nil() {
            return Ok(());
        }
        self.push("=");
        self.value(value, 'v', depth)
    }

    fn bad_verb(&mut self, value: &Value, verb: char, depth: usize) -> Printed {
        self.push(format!("%!{verb}("));
        self.erroring = true;
        self.typed_value(value, depth)?;
        self.erroring = false;
        self.push(")");
        Ok(())
    }

    fn nil(&mut self, verb: char, depth: usize) -> bool {
        match (depth, verb) {
            (0, 'v') => self.pad("<nil>"),
            (0, _) => return false,
            _ => self.push(if self.spec.go_syntax { "interface {}(nil)" } else { "<nil>" }),
        }
        true
    }

    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.push(if self.spec.go_syntax { ", " } else { " " });
        }
    }

    /// Prints a bracket, or in Go syntax the type and a brace. Returns the text that closes it.
    fn open(&mut self, type_name: &str, bracket: &str) -> &'static str {
        if self.spec.go_syntax {
            self.push(type_name);
            self.push("{");
            return "}";
        }
        self.push(bracket);
        "]"
    }

    fn list(&mut self, list: &List, verb: char, depth: usize) -> Printed {
        if self.spec.go_syntax && list.is_nil() {
            self.push(format!("{}(nil)", list.go_type().name));
            return Ok(());
        }
        self.sequence(list.go_type().name, &mut list.items().iter().cloned(), verb, depth)
    }

    fn sequence(
        &mut self,
        ty: &str,
        items: &mut dyn Iterator<Item = Value>,
        verb: char,
        depth: usize,
    ) -> Printed {
        let close = self.open(ty, "[");
        limits::descend(depth, items.size_hint().0, |depth| {
            items.enumerate().try_for_each(|(index, item)| {
                self.separate(index);
                self.value(&item, verb, depth)
            })
        })?;
        self.push(close);
        limits::check_string(self.out.len())
    }

    fn map(&mut self, map: &Map, verb: char, depth: usize) -> Printed {
        if self.spec.go_syntax && map.is_nil() {
            self.push(format!("{}(nil)", map.go_type().name));
            return Ok(());
        }
        let close = self.open(map.go_type().name, "map[");
        limits::descend(depth, map.len(), |depth| {
            map.entries().iter().enumerate().try_for_each(|(index, (key, item))| {
                self.separate(index);
                self.value(&key.clone().into(), verb, depth)?;
                self.push(":");
                self.value(item, verb, depth)
            })
        })?;
        self.push(close);
        Ok(())
    }

    fn object(&mut self, object: &(dyn Object + 'static), verb: char, depth: usize) -> Printed {
        if object.is_pointer() {
            self.push(if depth > 0 { ADDRESS } else { "&" });
            if depth > 0 {
                return Ok(());
            }
        }
        self.open(object.type_name().trim_start_matches('*'), "{");
        limits::descend(depth, object.fields().len(), |depth| {
            object.fields().iter().enumerate().try_for_each(|(index, field)| {
                self.separate(index);
                if self.spec.field_names || self.spec.go_syntax {
                    self.push(format!("{}:", field.name));
                }
                self.value(&field.value, verb, depth)
            })
        })?;
        self.push("}");
        Ok(())
    }
}
