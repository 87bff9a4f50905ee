//! Resolves a chart's dependencies as Helm does: which subcharts are enabled, their aliases, and their
//! values.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::limits::Budget;
use crate::semver::{Constraints, Version};
use crate::table::{Item, Nulls, Table};
use crate::{Chart, Dependency, Error, Values};

const GLOBAL: &str = "global";

/// One use of a chart. An aliased subchart has one for each alias.
pub(crate) struct Instance<'a> {
    pub(crate) chart: &'a Chart,
    pub(crate) name: &'a str,
    /// The entries of `Chart.yaml` that are enabled.
    requirements: Vec<&'a Dependency>,
    /// Whether the conditions of `requirements` were evaluated.
    processed: bool,
    pub(crate) defaults: Table<'a>,
    pub(crate) children: Vec<Instance<'a>>,
}

pub(crate) struct Resolver {
    instances: Budget,
    pub(crate) memory: Budget,
    keeps_null_defaults: bool,
}

impl Resolver {
    pub(crate) fn new() -> Self {
        Self { instances: Budget::SUBCHARTS, memory: Budget::MERGED_BYTES, keeps_null_defaults: false }
    }

    /// Applies aliases, tags, conditions and `import-values`.
    pub(crate) fn resolve<'a>(
        &mut self,
        chart: &'a Chart,
        values: &'a Values,
    ) -> Result<Instance<'a>, Error> {
        let name = &chart.metadata.name;
        if chart.metadata.is_library() {
            return Err(Error::Chart(format!("{name} is a library chart, which only other charts can use")));
        }
        chart.require_dependencies()?;
        self.resolve_unchecked(chart, values)
    }

    /// Like [`Self::resolve`], but accepts a library chart and missing subcharts.
    pub(crate) fn resolve_unchecked<'a>(
        &mut self,
        chart: &'a Chart,
        values: &'a Values,
    ) -> Result<Instance<'a>, Error> {
        self.keeps_null_defaults = chart.keeps_null_defaults;
        let mut root = self.instance(chart, &chart.metadata.name)?;
        if chart.metadata.dependencies.is_some() {
            let values = Table::of(values, &mut self.memory, 0)?;
            self.process_enabled(&mut root, values, "")?;
        }
        self.process_imports(&mut root)?;
        Ok(root)
    }

    /// The values that templates see: the user's over the parent's over each subchart's.
    pub(crate) fn values<'a>(&mut self, root: &Instance<'a>, values: &'a Values) -> Result<Table<'a>, Error> {
        let values = Table::of(values, &mut self.memory, 0)?;
        self.coalesce(root, &values, Nulls::Delete)?;
        Ok(values)
    }

    fn instance<'a>(&mut self, chart: &'a Chart, name: &'a str) -> Result<Instance<'a>, Error> {
        let children =
            chart.subcharts.iter().map(|subchart| self.instance(subchart, &subchart.metadata.name));
        Ok(Instance {
            children: children.collect::<Result<_, _>>()?,
            chart,
            name,
            requirements: chart.metadata.dependencies.iter().flatten().collect(),
            processed: false,
            defaults: Table::of(&chart.values, &mut self.memory, 0)?,
        })
    }

    fn process_enabled<'a>(
        &mut self,
        parent: &mut Instance<'a>,
        values: Table<'a>,
        path: &str,
    ) -> Result<(), Error> {
        self.instances.spend(parent.requirements.len())?;
        let present = std::mem::take(&mut parent.children);
        let mut required = Vec::new();
        for requirement in &parent.requirements {
            if let Some(child) = present.iter().find(|child| satisfies(child, requirement)) {
                required.push(child.renamed(requirement.used_name(), &mut self.memory)?);
            }
        }
        // A subchart that matches no `dependencies` entry by name and version is still rendered, under its
        // own name.
        parent.children = present;
        parent.children.retain(|child| !parent.requirements.iter().any(|wanted| satisfies(child, wanted)));
        parent.children.extend(required);

        self.coalesce(parent, &values, Nulls::Delete)?;
        let (enabled, disabled): (Vec<&Dependency>, Vec<_>) =
            parent.requirements.iter().partition(|requirement| is_enabled(requirement, &values, path));
        parent.children.retain(|child| disabled.iter().all(|off| off.used_name() != child.name));
        parent.requirements = enabled;
        parent.processed = true;

        for child in parent.children.iter_mut().filter(|child| child.chart.metadata.dependencies.is_some()) {
            // Helm hands each level the whole table, not the subchart's part of it.
            let values = values.deep_copy(Nulls::Keep, &mut self.memory, 0)?;
            self.process_enabled(child, values, &format!("{path}{}.", child.name))?;
        }
        Ok(())
    }

    /// Folds the subcharts' defaults, and what is imported from them, into each parent's defaults.
    fn process_imports(&mut self, parent: &mut Instance<'_>) -> Result<(), Error> {
        parent.children.iter_mut().try_for_each(|child| self.process_imports(child))?;
        if parent.requirements.is_empty() {
            return Ok(());
        }
        let merged = Table::default();
        self.coalesce(parent, &merged, Nulls::Keep)?;
        let imported = Table::default();
        for requirement in &parent.requirements {
            for (from, to) in requirement.import_values.iter().filter_map(import_paths) {
                let Some(table) = merged.find_table(&format!("{}.{from}", parent.name_of(requirement)))
                else {
                    continue;
                };
                let keys = to.rsplit('.').filter(|_| to != ".");
                crate::limits::check_values_depth(keys.clone().count())?;
                let placed = keys.fold(table, |inner, key| Table::from_iter([(key, Item::Table(inner))]));
                imported.coalesce(&placed, Nulls::Keep, &mut self.memory, 0)?;
            }
        }
        parent.defaults = match imported.entries().is_empty() {
            true => merged,
            false => merged.deep_copy(Nulls::Keep, &mut self.memory, 0)?,
        };
        parent.defaults.coalesce(&imported, Nulls::Keep, &mut self.memory, 0)
    }

    fn coalesce<'a>(
        &mut self,
        instance: &Instance<'a>,
        values: &Table<'a>,
        nulls: Nulls,
    ) -> Result<(), Error> {
        let memory = &mut self.memory;
        let in_defaults = |nulls| if self.keeps_null_defaults { Nulls::Keep } else { nulls };
        for (key, default) in instance.defaults.entries() {
            memory.spend(32)?;
            match (values.get(key), default) {
                (Some(own), _) if own.is_null() && nulls == Nulls::Delete => values.remove(key),
                (Some(Item::Table(own)), Item::Table(defaults)) => {
                    // Keep nulls in a subchart's values for now, so that they can delete that subchart's own
                    // defaults below.
                    let is_subchart = instance.children.iter().any(|child| child.name == key);
                    let nulls = if is_subchart { Nulls::Keep } else { nulls };
                    own.coalesce(&defaults.deep_copy(in_defaults(nulls), memory, 0)?, nulls, memory, 0)?;
                }
                (Some(_), _) => {}
                (None, Item::Table(defaults)) => {
                    values.insert(key, Item::Table(defaults.deep_copy(in_defaults(nulls), memory, 0)?))
                }
                (None, leaf) if leaf.is_null() && in_defaults(nulls) == Nulls::Delete => {}
                (None, leaf) => values.insert(key, leaf),
            }
        }
        for child in &instance.children {
            let Some(own) = table_or_new(values.get(child.name)) else {
                let name = child.name;
                return Err(Error::Input(format!(
                    "the value of {name} must be a map, because {name} is a subchart"
                )));
            };
            values.insert(child.name, Item::Table(own.clone()));
            self.coalesce_globals(values, &own)?;
            self.coalesce(child, &own, nulls)?;
        }
        Ok(())
    }

    fn coalesce_globals<'a>(&mut self, parent: &Table<'a>, child: &Table<'a>) -> Result<(), Error> {
        let (Some(from), Some(to)) = (table_or_new(parent.get(GLOBAL)), table_or_new(child.get(GLOBAL)))
        else {
            return Ok(());
        };
        for (key, item) in from.entries() {
            self.memory.spend(64)?;
            match (item, to.get(key)) {
                // If only one of the two values is a map, the subchart keeps its own.
                (Item::Table(_), Some(Item::Leaf(_))) | (Item::Leaf(_), Some(Item::Table(_))) => {}
                (Item::Table(table), own) => {
                    let copy = table.shallow_copy(&mut self.memory)?;
                    if let Some(Item::Table(own)) = own {
                        copy.coalesce(&own, Nulls::Keep, &mut self.memory, 0)?;
                    }
                    to.insert(key, Item::Table(copy));
                }
                (leaf, _) => to.insert(key, leaf),
            }
        }
        child.insert(GLOBAL, Item::Table(to));
        Ok(())
    }
}

impl<'a> Instance<'a> {
    /// A copy under another name. It can share `defaults`, because that table is replaced but never edited.
    fn renamed(&self, name: &'a str, memory: &mut Budget) -> Result<Self, Error> {
        memory.spend(4096 + 8 * self.requirements.len())?;
        let children = self.children.iter().map(|child| child.renamed(child.name, memory));
        let (requirements, defaults) = (self.requirements.clone(), self.defaults.clone());
        Ok(Self { name, requirements, defaults, children: children.collect::<Result<_, _>>()?, ..*self })
    }

    fn name_of(&self, requirement: &'a Dependency) -> &'a str {
        if self.processed { requirement.used_name() } else { &requirement.name }
    }

    /// The metadata as Helm leaves it, which both `.Chart` and the release record show.
    pub(crate) fn metadata(&self) -> crate::Metadata {
        let dependencies = self.requirements.iter().map(|&requirement| {
            let imports = requirement.import_values.iter().filter_map(import_paths);
            Dependency {
                name: self.name_of(requirement).into(),
                enabled: self.processed || requirement.enabled,
                import_values: imports
                    .map(|(child, parent)| json!({"child": child, "parent": parent}))
                    .collect(),
                ..requirement.clone()
            }
        });
        crate::Metadata {
            name: self.name.into(),
            dependencies: Some(dependencies.collect()),
            ..self.chart.metadata.clone()
        }
    }
}

fn table_or_new(item: Option<Item<'_>>) -> Option<Table<'_>> {
    item.map_or_else(|| Some(Table::default()), Item::into_table)
}

fn satisfies(child: &Instance<'_>, requirement: &Dependency) -> bool {
    child.name == requirement.name && in_range(&child.chart.metadata.version, &requirement.version)
}

pub(crate) fn in_range(version: &str, range: &str) -> bool {
    matches!((Version::parse(version), Constraints::parse(range)), (Ok(version), Ok(range)) if range.matches(&version))
}

/// The first condition that names a boolean decides. If none does, the subchart is enabled unless some of its
/// tags are false and none is true.
fn is_enabled(requirement: &Dependency, values: &Table<'_>, path: &str) -> bool {
    let flag = |item: Option<Item<'_>>| match item? {
        Item::Leaf(value) => value.as_bool(),
        Item::Table(_) => None,
    };
    let mut conditions = requirement.condition.trim().split(',').filter(|condition| !condition.is_empty());
    conditions.find_map(|condition| flag(values.find(&format!("{path}{condition}")))).unwrap_or_else(|| {
        let tags = values.find_table("tags").unwrap_or_default();
        requirement.tags.iter().filter_map(|tag| flag(tags.get(tag))).max().unwrap_or(true)
    })
}

/// The path in the subchart and the path in the parent.
fn import_paths(entry: &Value) -> Option<(Cow<'_, str>, &str)> {
    let path = |key| entry[key].as_str().unwrap_or("<nil>");
    match entry {
        Value::String(name) => Some((format!("exports.{name}").into(), ".")),
        Value::Object(_) => Some((path("child").into(), path("parent"))),
        _ => None,
    }
}
