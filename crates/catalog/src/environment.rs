//! A catalog's `environments`, and the chain of those that each one extends.

use gco_chart::is_dns_label;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::{Error, Place, suggestion};
use crate::fields::ENVIRONMENT;
use crate::layer::{Layer, RawEntries};
use crate::read::Reader;
use crate::tree::{Body, Node};
use crate::variables::Variables;

/// How many environments one chain of `extends` may have.
const MAX_CHAIN: usize = 16;

/// Where an environment is deployed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Environment {
    /// Its key under `environments`.
    pub name: String,
    /// The environment that it builds on.
    pub extends: Option<String>,
    /// The only EKS cluster that it may be installed in. It is never inherited.
    pub cluster: Option<String>,
    /// Its AWS region, which may be inherited.
    pub region: Option<String>,
    /// Its AWS profile, which may be inherited.
    pub profile: Option<String>,
    /// Its place in the order of deployment, which may be inherited.
    pub wave: Option<u64>,
    /// Its stack's `ProjectName`, if it chooses one. It is never inherited.
    pub project: Option<String>,
}

#[derive(Clone)]
pub(crate) struct RawEnvironment {
    pub place: Place,
    fields: Map<String, Value>,
    extends_place: Place,
    pub variables: Variables,
    /// By bare name. Null withdraws an inherited one.
    pub replacements: Vec<(String, Node)>,
    pub charts: Layer,
    /// Null turns an inherited one off.
    pub image_registry: Option<Node>,
}

#[derive(Clone, Default)]
pub(crate) struct Environments(pub IndexMap<String, RawEnvironment>);

impl Environments {
    /// Also checks what each one extends, and that the entries that it changes exist.
    pub fn read(reader: &Reader, node: &Node, entries: &RawEntries) -> Result<Self, Error> {
        let mut environments = Self::default();
        for (key, node) in reader.members(node, "environments")? {
            let (name, null) = (key.text(), Node::from_json(&Value::Null));
            if name.len() > 63 || !is_dns_label(&name.to_ascii_lowercase().replace(['_', '.'], "-")) {
                let problem =
                    "is not an environment's name; use at most 63 letters, digits and inner hyphens";
                return Err(reader.error(key, "environments", format!("`{name}` {problem}")));
            }
            let path = format!("environments.{name}");
            let part = |key: &str| (node.get(key).unwrap_or(&null), format!("{path}.{key}"));
            let [variables, replacements, charts] = ["variables", "replacements", "charts"].map(part);
            let environment = RawEnvironment {
                place: reader.place(key),
                fields: reader.record(node, &path, ENVIRONMENT)?,
                extends_place: reader.place(node.get("extends").unwrap_or(key)),
                image_registry: node.get("image_registry").cloned(),
                variables: Variables::read(reader, variables.0, &variables.1)?,
                replacements: read_replacements(reader, replacements.0, &replacements.1)?,
                charts: Layer::read(reader, charts.0, &charts.1, &format!("environment {name}"))?,
            };
            environments.0.insert(name.to_owned(), environment);
        }
        for (name, environment) in &environments.0 {
            let chain = environments.chain(name)?;
            let below = chain[..chain.len() - 1].iter().map(|base| &base.charts.0);
            environment.charts.check_names(&below.chain([entries]).collect::<Vec<_>>())?;
        }
        Ok(environments)
    }

    /// The environment `name` and those that it extends, from the base down. Empty if there is none of that name.
    pub fn chain(&self, name: &str) -> Result<Vec<&RawEnvironment>, Error> {
        let (mut names, mut chain) = (vec![name], Vec::from_iter(self.0.get(name)));
        while let Some((last, base)) = chain.last().and_then(|last| Some((*last, last.text("extends")?))) {
            let refuse = |problem: String| {
                let name = names[names.len() - 1];
                Err(last.extends_place.error(format_args!("environments.{name}.extends: {problem}")))
            };
            if let Some(start) = names.iter().position(|name| *name == base) {
                return refuse(format!(
                    "cycle: {} -> {base}; remove one `extends`",
                    names[start..].join(" -> ")
                ));
            }
            let Some(next) = self.0.get(base) else { return refuse(self.unknown(base)) };
            if chain.len() == MAX_CHAIN {
                return refuse(format!("over {MAX_CHAIN} environments extend one another; merge some"));
            }
            names.push(base);
            chain.push(next);
        }
        chain.reverse();
        Ok(chain)
    }

    pub fn unknown(&self, name: &str) -> String {
        format!("there is no environment `{name}`; {}", suggestion(name, self.0.keys().map(String::as_str)))
    }

    pub fn describe(&self, name: &str) -> Option<Environment> {
        let chain = self.chain(name).ok()?;
        let own = |key| chain.last()?.text(key).map(str::to_owned);
        let inherited = |key| chain.iter().rev().find_map(|environment| environment.fields.get(key));
        let text = |key| inherited(key)?.as_str().map(str::to_owned);
        self.0.contains_key(name).then(|| Environment {
            name: name.to_owned(),
            extends: own("extends"),
            cluster: own("cluster"),
            region: text("region"),
            profile: text("profile"),
            wave: inherited("wave").and_then(Value::as_u64),
            project: own("project"),
        })
    }
}

impl RawEnvironment {
    fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }
}

fn read_replacements(reader: &Reader, node: &Node, path: &str) -> Result<Vec<(String, Node)>, Error> {
    let pair = |(key, value): &(Node, Node)| match (crate::manifests::bare_name(key.text()), &value.body) {
        (Some(name), Body::Scalar { .. }) => Ok((name.to_owned(), value.clone())),
        (Some(name), _) => {
            Err(reader.error(key, path, format!("{name}: expected text; write a block after `|`")))
        }
        (None, _) => Err(reader.error(key, path, "expected a placeholder's name, without its braces")),
    };
    reader.members(node, path)?.iter().map(pair).collect()
}
