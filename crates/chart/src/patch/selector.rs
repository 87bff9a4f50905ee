//! Kubernetes' label selectors, such as `tier in (web, api), !canary`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::shown;

#[derive(Clone, PartialEq)]
pub(super) struct Selector {
    pub(super) source: String,
    requirements: Vec<(String, Test)>,
}

#[derive(Clone, PartialEq)]
enum Test {
    Exists(bool),
    In(Vec<String>),
    NotIn(Vec<String>),
    Compares(std::cmp::Ordering, i64),
}

static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let word = "[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?";
    let (key, value) = (format!("(?:{word}/)?{word}"), format!(" *(?:{word})? *"));
    let test =
        format!(" *(?<op>==?|!=|<|>)(?<one>{value})| +(?<set>in|notin) *\\((?<many>{value}(?:,{value})*)\\)");
    Regex::new(&format!("^ *(?:! *(?<absent>{key})|(?<key>{key})(?:{test})?) *(?<end>,|$)"))
        .expect("it is fixed")
});

impl Selector {
    pub(super) fn new(field: &str, source: String) -> Result<Self, String> {
        let spaced = source.replace(['\t', '\r', '\n'], " ");
        let (mut rest, mut requirements) = (spaced.as_str(), Vec::new());
        let mut is_done = rest.trim().is_empty();
        while !is_done {
            let invalid = || {
                format!(
                    "`{field}` is not a valid selector at `{}`; write terms such as `a=b`, `a!=b`, `a in (b,c)`, \
                     `a notin (b,c)`, `a` and `!a`, with commas between them",
                    shown(rest)
                )
            };
            let found = REQUIREMENT.captures(rest).ok_or_else(invalid)?;
            let part = |name| found.name(name).map(|part| part.as_str().trim());
            let given = part("one").or(part("many")).unwrap_or_default();
            let values = || given.split(',').map(|value| value.trim().to_owned()).collect();
            let test = match part("op").or(part("set")) {
                None => Test::Exists(part("absent").is_none()),
                Some("!=" | "notin") => Test::NotIn(values()),
                Some(sign @ ("<" | ">")) => {
                    Test::Compares(sign.cmp("="), given.parse().map_err(|_| invalid())?)
                }
                Some(_) => Test::In(values()),
            };
            requirements.push((part("key").or(part("absent")).unwrap_or_default().to_owned(), test));
            is_done = part("end") != Some(",");
            rest = &rest[found[0].len()..];
        }
        Ok(Self { source, requirements })
    }

    pub(super) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|(key, test)| {
            let value = labels.get(key);
            match test {
                Test::Exists(wanted) => value.is_some() == *wanted,
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Compares(order, bound) => value
                    .and_then(|value| value.parse::<i64>().ok())
                    .is_some_and(|it| it.cmp(bound) == *order),
            }
        })
    }
}
