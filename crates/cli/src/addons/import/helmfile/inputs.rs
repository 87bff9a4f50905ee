//! What a helmfile gets from outside its files: environment variables, commands and secrets.
//!
//! None of them is read. A template gets a mark instead, and where the mark ends up decides what becomes of it: one
//! that reaches a chart's values unchanged can be a variable, and any other use leaves a release incomplete.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Match, Regex};
use serde_json::Value;

use crate::addons::import::project;
use crate::addons::import::values::rewrite;

/// Only letters and digits, so that a mark is the same in YAML, JSON, quotes and `--set`.
const PREFIX: &str = "gcoinput";

/// The last letter is `b` in a mark that YAML or `--set` met bare, where `2` would have been a number, and else `x`.
static MARK: LazyLock<Regex> = LazyLock::new(|| pattern("MARK"));
/// A mark that is a whole scalar in YAML text, without quotes.
static BARE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)((?:: |- |, |\[) *)MARK( *(?:$|#|,|\]|\}))"));

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("MARK", &format!("{PREFIX}(?<index>[0-9]+)[xb]"))).expect("the pattern is valid")
}

/// `text`, noting in it whether it was bare if it is one mark.
pub fn scalar(text: &str, is_bare: bool) -> String {
    match text.starts_with(PREFIX) && MARK.find(text).is_some_and(|found| found.len() == text.len()) {
        true => format!("{}{}", &text[..text.len() - 1], if is_bare { 'b' } else { 'x' }),
        false => text.to_owned(),
    }
}

#[derive(Clone, PartialEq)]
pub enum Input {
    /// From `env` or `requiredEnv`.
    Variable {
        name: String,
        /// What the helmfile uses if the variable is not set; `None` if it must be.
        unset: Option<Value>,
    },
    /// Something that only helmfile can get, as a message names it.
    Unknown(String),
}

impl Input {
    pub fn describe(&self) -> String {
        match self {
            Self::Variable { name, .. } => format!("the environment variable {name}"),
            Self::Unknown(what) => what.clone(),
        }
    }

    /// What stands in for the input where no variable can.
    fn fallback(&self) -> String {
        match self {
            Self::Variable { unset: Some(Value::String(text)), .. } => text.clone(),
            Self::Variable { unset: Some(value), .. } => value.to_string(),
            _ => project::FILL_IN.to_owned(),
        }
    }
}

#[derive(Default)]
pub struct Inputs(RefCell<Vec<Input>>);

impl Inputs {
    /// The text that stands for `input`, which is the same in every environment.
    pub fn mark(&self, input: Input) -> String {
        let mut known = self.0.borrow_mut();
        let index = known.iter().position(|other| *other == input).unwrap_or_else(|| {
            known.push(input);
            known.len() - 1
        });
        format!("{PREFIX}{index}x")
    }

    fn marked(&self, found: &Captures<'_>) -> Option<Input> {
        self.0.borrow().get(found["index"].parse::<usize>().ok()?).cloned()
    }

    pub fn in_text(&self, text: &str) -> Vec<Input> {
        MARK.captures_iter(text).filter_map(|found| self.marked(&found)).collect()
    }

    /// The input whose mark is the whole of `text`.
    pub fn exactly(&self, text: &str) -> Option<Input> {
        MARK.captures(text).filter(|found| found[0].len() == text.len()).and_then(|found| self.marked(&found))
    }

    fn replace(&self, text: &str, mut with: impl FnMut(Input, Match<'_>) -> String) -> String {
        let replace = |found: &Captures<'_>| match self.marked(found) {
            Some(input) => with(input, found.get_match()),
            None => found[0].to_owned(),
        };
        MARK.replace_all(text, replace).into_owned()
    }

    /// What `toYaml` wrote, with quotes on the marks that stand for text.
    pub fn quoted(&self, yaml: &str) -> String {
        let quote = |found: &Captures<'_>| {
            let mark = &found[0][found[1].len()..found[0].len() - found[3].len()];
            let is_typed = matches!(
                self.marked(found),
                Some(Input::Variable { unset: Some(Value::Number(_) | Value::Bool(_)), .. })
            );
            let is_in_text = !found[3].is_empty();
            if is_typed || is_in_text || mark.ends_with('b') {
                found[0].to_owned()
            } else {
                format!("{}\"{mark}\"", &found[1])
            }
        };
        BARE.replace_all(yaml, quote).into_owned()
    }

    /// `text` without marks, for a place that takes no variable. Adds a gap for each.
    pub fn settle_text(&self, text: &str, place: &str, gaps: &mut Vec<String>) -> String {
        self.replace(text, |input, _| {
            gaps.push(format!("{place} depends on {}", input.describe()));
            input.fallback()
        })
    }

    /// The same for all of a value.
    pub fn settle(&self, value: &mut Value, place: &str, gaps: &mut Vec<String>) {
        rewrite(value, &mut |text, _| self.settle_text(text, place, gaps));
    }

    /// A file of values or a patch, with a reference for each variable's mark. Adds them to `variables`.
    pub fn refer_text(
        &self,
        yaml: &str,
        place: &str,
        variables: &mut Variables,
        gaps: &mut Vec<String>,
    ) -> String {
        let bare: HashSet<_> =
            BARE.captures_iter(yaml).filter_map(|found| Some(found.get(1)?.end())).collect();
        self.replace(yaml, |input, at| {
            let is_quoted =
                yaml[..at.start()].ends_with(['"', '\'']) && yaml[at.end()..].starts_with(['"', '\'']);
            let is_bare = bare.contains(&at.start());
            reference(&input, (is_bare || is_quoted).then_some(is_bare), place, variables, gaps)
        })
    }

    /// The same for a value. A key takes no variable.
    pub fn refer(&self, value: &mut Value, place: &str, variables: &mut Variables, gaps: &mut Vec<String>) {
        rewrite(value, &mut |text, is_key| match is_key {
            true => self.settle_text(text, &format!("a key in {place}"), gaps),
            false => self.replace(text, |input, at| {
                let is_bare = (at.len() == text.len()).then(|| text.ends_with('b'));
                reference(&input, is_bare, place, variables, gaps)
            }),
        });
    }
}

/// The project's variables, by name.
pub type Variables = BTreeMap<String, Variable>;

pub struct Variable {
    /// Null if it is required.
    pub default: Value,
    /// Somewhere it is a whole value, so the default's type matters.
    is_whole: bool,
}

/// What to write for `input`. `is_bare` is `None` if it is only a part of a text.
fn reference(
    input: &Input,
    is_bare: Option<bool>,
    place: &str,
    variables: &mut Variables,
    gaps: &mut Vec<String>,
) -> String {
    let mut problem = "";
    if let Input::Variable { name, unset } = input
        && is_variable_name(name)
    {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let default = match unset.as_ref().map(text) {
            // Nothing at all would be a null, which no default can be: so that one is required.
            Some(text) if is_bare == Some(true) => match gco_yaml::from_str(&text) {
                Ok(typed @ (Value::Null | Value::Bool(_) | Value::Number(_))) => typed,
                Ok(Value::Array(_) | Value::Object(_)) => Value::Null,
                _ => text.into(),
            },
            text => text.into(),
        };
        let new = Variable { default: default.clone(), is_whole: is_bare.is_some() };
        let old = variables.entry(name.clone()).or_insert(Variable { default, ..new });
        let is_same = match old.is_whole && new.is_whole {
            true => old.default == new.default,
            false => text(&old.default) == text(&new.default),
        };
        // To require a variable is never wrong.
        if old.default.is_null() || new.default.is_null() {
            old.default = Value::Null;
            return project::variable(name);
        } else if is_same {
            if new.is_whole {
                *old = new;
            }
            return project::variable(name);
        }
        problem = ", whose default is of another value or type elsewhere";
    }
    gaps.push(format!("{place} depends on {}{problem}", input.describe()));
    input.fallback()
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
