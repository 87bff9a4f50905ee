//! Tells which of a release's Secrets hold a password or key that the chart generated. No I/O.
//!
//! Helm does not record that, so a Secret counts as generated if it has a word that neither the stored chart nor the
//! values have. Subcharts are not stored, so their Secrets may count wrongly. That only keeps a Secret which could
//! have been deleted.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use gco_k8s::Object;
use serde_json::Value;

use crate::record::Record;

/// Every word that a revision could have copied into a Secret.
pub struct KnownWords(HashSet<String>);

impl KnownWords {
    pub fn of(record: &Record) -> Self {
        let mut known = Self(HashSet::new());
        for (_, data) in record.chart_files("templates").chain(record.chart_files("files")) {
            known.learn(&decoded(data));
        }
        known.learn(&format!("{} {}", record.name, record.namespace));
        known.learn_values(&record.chart["metadata"]);
        known.learn_values(&record.chart["values"]);
        known.learn_values(&record.config.clone().into());
        known
    }

    /// Whether the Secret has a word that is not one of these.
    pub fn lacks_data_of(&self, secret: &Object) -> bool {
        let is_known = |text: &str| words(text).all(|word| self.0.contains(word));
        let texts = |field: &str| {
            secret[field].as_object().into_iter().flatten().filter_map(|(_, text)| text.as_str())
        };
        texts("stringData").any(|text| !is_known(text))
            || texts("data").any(|text| !is_known(text) && !is_known(&decoded(text)))
    }

    fn learn(&mut self, text: &str) {
        self.0.extend(words(text).map(str::to_owned));
    }

    fn learn_values(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.learn(text),
            Value::Array(items) => items.iter().for_each(|item| self.learn_values(item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    self.learn(key);
                    self.learn_values(value);
                }
            }
            scalar => self.learn(&scalar.to_string()),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 1)
}

fn decoded(base64: &str) -> String {
    String::from_utf8_lossy(&BASE64.decode(base64).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_text_from_neither_the_chart_nor_the_values_is_generated() {
        let template = BASE64.encode("url: postgres://{{ .Release.Name }}:{{ .Values.port }}");
        let record = Record {
            name: "shop".into(),
            chart: json!({"values": {"port": 5432}, "templates": [{"name": "templates/a.yaml", "data": template}]}),
            config: json!({"password": "given secret", "encoded": "c29tZXRoaW5n"})
                .as_object()
                .unwrap()
                .clone(),
            ..Record::default()
        };
        let generated = |field: &str, text: &str| {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, field: {"key": text}});
            KnownWords::of(&record).lacks_data_of(&Object::new(secret).unwrap())
        };
        assert!(!generated("stringData", "postgres://shop:5432"));
        assert!(!generated("data", &BASE64.encode("given secret")) && !generated("data", "c29tZXRoaW5n"));
        assert!(
            generated("data", &BASE64.encode("x8Qp2LmZ"))
                && generated("stringData", "postgres://shop:x8Qp2LmZ")
        );
    }
}
