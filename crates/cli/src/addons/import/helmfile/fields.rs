//! Takes typed fields out of a helmfile's map. What is left at the end is what the import does not carry over.

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::yaml::{self, Object};

/// A map of settings. Its errors name a field and never quote one.
#[derive(Clone, Default)]
pub struct Fields(pub Object);

impl Fields {
    /// `value` as a map, called `what` in an error.
    pub fn of(value: Value, what: &str) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            Value::Null => Ok(Self::default()),
            _ => bail!("{what} must be a map"),
        }
    }

    /// A text that is not empty, left in place.
    pub fn peek(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// A text that is not empty.
    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.0.remove(key) {
            Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
            None | Some(Value::Null) => Ok(None),
            Some(_) => bail!("`{key}` must be text, not a list or a map"),
        }
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        let flag = |text: String| yaml::flag(&text).ok_or_else(|| anyhow!("`{key}` must be true or false"));
        self.text(key)?.map(flag).transpose()
    }

    pub fn number(&mut self, key: &str) -> Result<Option<u32>> {
        let number = |text: String| text.parse().map_err(|_| anyhow!("`{key}` must be a whole number"));
        self.text(key)?.map(number).transpose()
    }

    pub fn list(&mut self, key: &str) -> Result<Vec<Value>> {
        match self.0.remove(key) {
            Some(Value::Array(items)) => Ok(items),
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(_) => bail!("`{key}` must be a list; start each item with `- `"),
        }
    }

    pub fn texts(&mut self, key: &str) -> Result<Vec<String>> {
        let text = |item| match item {
            Value::String(text) => Ok(text),
            Value::Null => Ok(String::new()),
            _ => bail!("each item of `{key}` must be text"),
        };
        self.list(key)?.into_iter().map(text).collect()
    }

    pub fn map(&mut self, key: &str) -> Result<Self> {
        Self::of(self.0.remove(key).unwrap_or_default(), &format!("`{key}`"))
    }

    pub fn maps(&mut self, key: &str) -> Result<Vec<Self>> {
        self.list(key)?.into_iter().map(|item| Self::of(item, &format!("each item of `{key}`"))).collect()
    }

    /// The fields that nobody took, unless they are false or empty.
    pub fn rest(self) -> impl Iterator<Item = (String, Value)> {
        self.0.into_iter().filter(|(_, value)| !yaml::is_unset(value))
    }
}
