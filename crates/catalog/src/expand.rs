//! Replaces references in a tree. They are replaced after parsing, so no value can change the structure around it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::error::{Error, Place, suggestion};
use crate::reference::{Piece, Reference, pieces};
use crate::tree::{self, Body, Node};
use crate::variables::{BUILT_IN, Definition, Variables};

/// How much the references of one plan may stand for.
const MAX_EXPANSION_MIB: usize = 64;
/// How many variables may be defined through one another.
const MAX_DEPTH: usize = 16;

/// A reference that was left as it is written, or whose key was left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unresolved {
    /// What has no value. `None` if the reference cannot be read, or nothing could give it a value.
    pub reference: Option<Reference>,
    /// It is written `((var:NAME?))`, so the plan is complete without it.
    pub optional: bool,
    /// Where it is written, and what to do.
    pub error: Error,
}

/// An [`Unresolved`] with the keys that lead to it. A list counts as one value.
pub(crate) struct Gap {
    pub path: Vec<String>,
    pub unresolved: Unresolved,
}

/// The values that references can take, from the strongest to the weakest.
pub(crate) struct Scope<'a> {
    given: &'a Variables,
    declared: &'a Variables,
    /// Built-in variables and outputs, by their reference as text.
    facts: &'a BTreeMap<String, String>,
    /// Every reference that has been looked up.
    pub used: BTreeSet<Reference>,
    /// The variables whose definitions are being expanded.
    open: Vec<Reference>,
    room: usize,
}

impl<'a> Scope<'a> {
    pub fn new(given: &'a Variables, declared: &'a Variables, facts: &'a BTreeMap<String, String>) -> Self {
        Self {
            given,
            declared,
            facts,
            used: BTreeSet::new(),
            open: Vec::new(),
            room: MAX_EXPANSION_MIB << 20,
        }
    }

    /// The tree with its references replaced, and those that could not be. `label` says what the tree is.
    pub fn expand(&mut self, node: &Node, file: &str, label: &str) -> (Node, Vec<Gap>) {
        let mut gaps = Vec::new();
        let expanded = self.node(node, (file, label), &mut gaps);
        gaps.iter_mut().for_each(|gap| gap.path.reverse());
        (expanded.unwrap_or_else(|| Node::from_json(&Value::Null)), gaps)
    }

    /// Where the variables that `text` names got their values.
    pub fn sources(&self, text: &str) -> Vec<String> {
        let source = |piece| {
            let Piece::Reference(body) = piece else { return None };
            let reference = Reference::parse(body.trim_end_matches('?'))?;
            let definitions = [self.given, self.declared].map(|variables| variables.0.get(&reference));
            Some(match definitions.into_iter().flatten().find(|definition| !definition.node.is_null()) {
                Some(definition) => format!("{reference} from {}", definition.place),
                None => reference.to_string(),
            })
        };
        pieces(text).filter_map(source).collect()
    }

    /// `None` leaves the node out. Each gap's path is built from its end.
    fn node(&mut self, node: &Node, at: (&str, &str), gaps: &mut Vec<Gap>) -> Option<Node> {
        let body = match &node.body {
            Body::Scalar { value: Value::String(text), .. } if text.contains("((") => {
                return match self.text(text, &Place::new(at.0, node.line), at.1) {
                    Ok(value) => Some(value.on_line(node.line)),
                    Err(unresolved) => {
                        let kept = (!unresolved.optional).then(|| node.clone());
                        gaps.push(Gap { path: Vec::new(), unresolved: *unresolved });
                        kept
                    }
                };
            }
            Body::Scalar { .. } => node.body.clone(),
            Body::List(items) => {
                let first = gaps.len();
                let items = items.iter().filter_map(|item| self.node(item, at, gaps)).collect();
                gaps[first..].iter_mut().for_each(|gap| gap.path.clear());
                Body::List(items)
            }
            Body::Map(members) => {
                Body::Map(members.iter().filter_map(|member| self.member(member, at, gaps)).collect())
            }
        };
        Some(Node { line: node.line, body })
    }

    fn member(
        &mut self,
        (key, value): &(Node, Node),
        at: (&str, &str),
        gaps: &mut Vec<Gap>,
    ) -> Option<(Node, Node)> {
        let first = gaps.len();
        let mut name = self.node(key, at, gaps);
        if name
            .take_if(|name| matches!(key.body, Body::Scalar { .. }) && name.shape() != key.shape())
            .is_some()
        {
            let error =
                Place::new(at.0, key.line).error(format_args!("{}: a key cannot be a list or a map", at.1));
            gaps.push(Gap { path: Vec::new(), unresolved: *mistake(error) });
        }
        let value = self.node(value, at, gaps);
        gaps[first..].iter_mut().for_each(|gap| gap.path.push(key.key()));
        name.zip(value)
    }

    /// A reference that is the whole text keeps its value's type. Anywhere else it gives text.
    fn text(&mut self, text: &str, place: &Place, label: &str) -> Result<Node, Box<Unresolved>> {
        let refuse =
            |problem: &dyn std::fmt::Display| mistake(place.error(format_args!("{label}: {problem}")));
        let malformed = || {
            refuse(
                &"a reference is malformed; write ((var:NAME)) or ((output:STACK#KEY)), or for the text itself, \
                  double the colon",
            )
        };
        let mut joined = String::new();
        for piece in pieces(text) {
            let written = match piece {
                Piece::Text(text) => {
                    joined.push_str(text);
                    continue;
                }
                Piece::Unclosed => return Err(malformed()),
                Piece::Reference(written) => written,
            };
            let (body, optional) = written.strip_suffix('?').map_or((written, false), |body| (body, true));
            let is_whole = written.len() + 4 == text.len();
            if optional && !is_whole {
                return Err(refuse(&"a reference with `?` must be the whole value; remove the `?`"));
            }
            let reference = Reference::parse(self.text(body, place, label)?.text()).ok_or_else(malformed)?;
            let value = self.value(&reference, place, label).map_err(|mut unresolved| {
                unresolved.optional =
                    is_whole && unresolved.reference.is_some() && (optional || unresolved.optional);
                unresolved
            })?;
            match value.body {
                _ if is_whole => return Ok(value),
                Body::Scalar { .. } => joined.push_str(value.text()),
                _ => {
                    let shape = value.shape();
                    return Err(refuse(&format_args!(
                        "(({reference})) is {shape}, so it must be the whole value"
                    )));
                }
            }
        }
        Ok(Node::from_json(&joined.into()))
    }

    fn value(&mut self, reference: &Reference, place: &Place, label: &str) -> Result<Node, Box<Unresolved>> {
        self.used.insert(reference.clone());
        let refuse = |problem: String| mistake(place.error(format_args!("{label}: {problem}")));
        let too_much = || {
            refuse(format!(
                "with (({reference})), the references pass the limit of {MAX_EXPANSION_MIB} MiB; use it less often"
            ))
        };
        if self.room == 0 {
            return Err(too_much());
        }
        let [given, declared] = [self.given, self.declared]
            .map(|variables| variables.0.get(reference).filter(|definition| !definition.node.is_null()));
        let value = match (given, declared, self.facts.get(&reference.to_string())) {
            (Some(given), declared, _) => typed_like(given, declared, reference)?,
            (_, Some(declared), _) => self.defined(reference, declared)?,
            (.., Some(fact)) => Node::from_json(&fact.as_str().into()),
            _ => return Err(self.missing(reference, place, label)),
        };
        value.walk(&mut |node| {
            self.room = self.room.saturating_sub(size_of::<Node>() + 2 * node.text().len())
        });
        if self.room == 0 { Err(too_much()) } else { Ok(value) }
    }

    /// Only the catalog's own definitions may refer to other variables.
    fn defined(&mut self, reference: &Reference, definition: &Definition) -> Result<Node, Box<Unresolved>> {
        let Definition { place, node } = definition;
        if let Some(start) = self.open.iter().position(|open| open == reference) {
            let names: Vec<_> =
                self.open[start..].iter().chain([reference]).map(Reference::to_string).collect();
            let cycle = names.join(" -> ");
            return Err(mistake(
                place.error(format_args!("variables: cycle: {cycle}; give one of them a value")),
            ));
        }
        if self.open.len() == MAX_DEPTH {
            let problem =
                format_args!("variables: over {MAX_DEPTH} are defined through one another; use fewer");
            return Err(mistake(place.error(problem)));
        }
        self.open.push(reference.clone());
        let mut gaps = Vec::new();
        let value = self.node(node, (&place.file, "variables"), &mut gaps);
        self.open.pop();
        // An optional part would go unreported, and so would never be looked up.
        match (gaps.into_iter().next(), value) {
            (None, Some(value)) => Ok(value),
            (Some(gap), None) => Err(Box::new(gap.unresolved)),
            (Some(gap), Some(_)) => Err(Box::new(Unresolved { optional: false, ..gap.unresolved })),
            (None, None) => Ok(Node::from_json(&Value::Null)),
        }
    }

    fn missing(&self, reference: &Reference, place: &Place, label: &str) -> Box<Unresolved> {
        let problem = match reference {
            Reference::Variable(name) if BUILT_IN.contains(&name.as_str()) && name != "environment" => {
                format!("only a stack knows `{name}` by itself; pass --var {name}=VALUE")
            }
            Reference::Variable(name) if name == "environment" => {
                "`environment` has no value; choose one with --env, or the stack's Environment".to_owned()
            }
            Reference::Variable(name) => {
                let give = format!("--var {name}=VALUE, or the stack's Variables");
                if self.declared.0.contains_key(reference) {
                    format!("the variable `{name}` has no value; give it in an environment, with {give}")
                } else {
                    let hint =
                        suggestion(name, self.declared.names().chain(self.given.names()).chain(BUILT_IN));
                    format!("unknown variable `{name}`; {hint} (or define it under `variables`, with {give})")
                }
            }
            Reference::Output { .. } => {
                format!("(({reference})) is not read here; --var '{reference}=VALUE' gives it")
            }
        };
        let error = place.error(format_args!("{label}: {problem}"));
        Box::new(Unresolved { reference: Some(reference.clone()), optional: false, error })
    }
}

fn mistake(error: Error) -> Box<Unresolved> {
    Box::new(Unresolved { reference: None, optional: false, error })
}

/// Flags and CloudFormation give only text, which takes the type of the variable's default.
fn typed_like(
    given: &Definition,
    declared: Option<&Definition>,
    reference: &Reference,
) -> Result<Node, Box<Unresolved>> {
    let kind = |node: &Node| match &node.body {
        Body::Scalar { value: Value::Number(_), .. } => Some("a number"),
        Body::Scalar { value: Value::Bool(_), .. } => Some("true or false"),
        Body::Scalar { .. } => None,
        Body::List(_) | Body::Map(_) => Some(node.shape()),
    };
    let (Some(declared), None) = (declared, kind(&given.node)) else { return Ok(given.node.clone()) };
    let parsed = kind(&declared.node).and_then(|_| tree::document("", given.node.text()).ok().flatten());
    match (parsed.filter(|parsed| kind(parsed) == kind(&declared.node)), &declared.node.body) {
        // Anything that the parser dropped, such as a comment or a leading zero, makes it text.
        (Some(parsed), Body::Scalar { .. }) if parsed.key() == given.node.text() => Ok(parsed),
        (_, Body::Scalar { value: Value::Bool(_), .. }) => {
            match crate::read::flag(given.node.text().trim()) {
                Some(flag) => Ok(Node::from_json(&flag.into())),
                // Templates take any text for true.
                None => Err(wrong_type(given, declared, reference, "true or false")),
            }
        }
        (_, Body::Scalar { .. }) => Ok(given.node.clone()),
        (Some(parsed), _) => Ok(parsed),
        (None, _) => Err(wrong_type(given, declared, reference, declared.node.shape())),
    }
}

fn wrong_type(
    given: &Definition,
    declared: &Definition,
    reference: &Reference,
    kind: &str,
) -> Box<Unresolved> {
    let place = &declared.place;
    mistake(
        given.place.error(format_args!("(({reference})) is {kind} at {place}; give it so, as YAML or JSON")),
    )
}
