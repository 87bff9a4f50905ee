//! Warnings for whole numbers that came out as `1e+06`, which Kubernetes and most programs misread.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::table::{Item, Table};

const SMALLEST_WITH_EXPONENT: f64 = 1e6;
const MAX_WARNINGS: usize = 20;

/// The warnings name the keys but never the numbers, because warnings are logged and values may be secret.
pub(super) fn warnings(files: &BTreeMap<String, String>, values: &Table<'_>) -> Vec<String> {
    let mut printed = HashMap::new();
    for (path, text) in files {
        for number in exponent_numbers(text).take(1_000) {
            printed.entry(number.to_bits()).or_insert(path.as_str());
        }
    }
    let mut search = Search { printed, key: Vec::new(), warnings: Vec::new() };
    if !search.printed.is_empty() {
        search.table(values);
    }
    search.warnings
}

fn exponent_numbers(text: &str) -> impl Iterator<Item = f64> {
    memchr::memmem::find_iter(text.as_bytes(), "e+").filter_map(|at| {
        let start = text[..at].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
        text.get(start..at + 4)?.parse().ok().filter(|number: &f64| *number >= SMALLEST_WITH_EXPONENT)
    })
}

struct Search<'a> {
    printed: HashMap<u64, &'a str>,
    key: Vec<String>,
    warnings: Vec<String>,
}

impl Search<'_> {
    fn table(&mut self, table: &Table<'_>) {
        for (key, item) in table.entries() {
            self.within(format!(".{key}"), |search| match &item {
                Item::Table(inner) => search.table(inner),
                Item::Leaf(value) => search.value(value),
            });
        }
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Object(map) => {
                map.iter().for_each(|(key, inner)| self.within(format!(".{key}"), |s| s.value(inner)))
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| self.within(format!("[{index}]"), |s| s.value(item))),
            _ => {
                let whole = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0);
                if let Some(path) = whole.and_then(|number| self.printed.get(&number.abs().to_bits())) {
                    self.warnings.push(format!(
                        "{path} prints the number at .Values{} in exponent form, as Helm does; \
                         quote it in the values to keep its digits",
                        self.key.concat()
                    ));
                }
            }
        }
    }

    fn within(&mut self, segment: String, visit: impl FnOnce(&mut Self)) {
        if self.warnings.len() < MAX_WARNINGS {
            self.key.push(segment);
            visit(self);
            self.key.pop();
        }
    }
}
