//! A serde deserializer that converts CloudFormation's strings to the types asked for.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Number, Value};

use super::Error;

/// Reads a JSON value as whatever type is asked for, where its text allows.
pub(super) struct Coerce(pub Value);

impl<'de> IntoDeserializer<'de, Error> for Coerce {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let number = self.0.as_str().and_then(|text| text.trim().parse::<Number>().ok());
            Self(number.map_or(self.0, Value::Number)).deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Coerce {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_string(text),
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor),
            Value::Object(fields) => visitor.visit_map(entries(fields)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let flag = self.0.as_str().and_then(|text| text.trim().to_ascii_lowercase().parse().ok());
        Self(flag.map_or(self.0, Value::Bool)).deserialize_any(visitor)
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_f32 deserialize_f64
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Bool(_) | Value::Number(_) => visitor.visit_string(self.0.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() || self.0 == "" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut list = match self.0 {
            Value::String(text) if text.trim_start().starts_with('[') => parse_text(&text)?,
            Value::String(text) => text.split(',').map(str::trim).collect(),
            Value::Null => Value::Array(Vec::new()),
            other => other,
        };
        // An empty CommaDelimitedList parameter arrives as one empty item.
        if let Some(items) = list.as_array_mut() {
            items.retain(|item| item != "");
        }
        Self(list).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = match self.0 {
            Value::String(text) => parse_text(&text)?,
            other => other,
        };
        match value {
            Value::Null => visitor.visit_map(entries(serde_json::Map::new())),
            // A derived struct would take a list as its fields in order.
            Value::Array(_) => Err(Error::custom("expected a map, found a list")),
            other => Self(other).deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.into_deserializer()),
            Value::Object(one) if one.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(one)))
            }
            _ => Err(Error::unknown_variant("", variants)),
        }
    }

    forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

fn entries<'de>(
    fields: serde_json::Map<String, Value>,
) -> MapDeserializer<'de, impl Iterator<Item = (String, Coerce)>, Error> {
    MapDeserializer::new(fields.into_iter().map(|(name, value)| (name, Coerce(value))))
}

fn parse_text(text: &str) -> Result<Value, Error> {
    // The parser's own message may quote a scalar.
    serde_json::from_str(text).or_else(|_| gco_yaml::from_str(text)).map_err(|error| {
        Error::custom(format_args!("the text is neither JSON nor YAML: see its line {}", error.line.max(1)))
    })
}
