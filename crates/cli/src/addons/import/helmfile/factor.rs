//! Makes one project of the evaluations: what the environments share goes in the entries, and the rest in each
//! environment.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::layers::Layer;
use super::placement::{Placement, Use};
use super::release::{Release, Wish};
use super::source::Chart;
use super::table::{self, Cell, Row};
use super::walk::Evaluation;
use super::yaml::Object;
use super::{DEFAULT, Reader, report};
use crate::addons::import::project::{Entry, Environment, Project};

pub fn write(evaluations: &[Evaluation], reader: &Reader, dir: &Path, project: &mut Project) -> Result<()> {
    let rows = table::rows(evaluations)?;
    let layers = evaluations
        .iter()
        .flat_map(Evaluation::releases)
        .flat_map(|release| release.values.iter().chain(&release.patches));
    let texts = layers.filter_map(|layer| match layer {
        Layer::File { path, text } => Some((path.as_path(), text.as_str())),
        Layer::Inline(_) => None,
    });
    let placement = Placement::new(&reader.files, dir, texts);
    // The output of `helmfile build` has one environment, without a name.
    let is_named = evaluations.len() > 1 || !matches!(evaluations[0].name.as_str(), "" | DEFAULT);
    project.environments = evaluations.iter().map(environment).collect();

    let enabled =
        rows.iter().filter(|row| shared_wish(row) == Wish::Install).map(|row| row.key.as_str()).collect();
    let mut factoring = Factoring { project, placement, enabled };
    rows.iter().try_for_each(|row| factoring.add(row))?;

    // Unless an entry says something about order, gco keeps to the file's, which `needs` may contradict.
    let has_order = |entry: &Entry| ["depends_on", "after"].iter().any(|key| entry.fields.get(key).is_some());
    let is_ordered = project.environments.iter().flat_map(|environment| &environment.entries).any(has_order);
    if is_ordered && !project.entries.iter().any(has_order) {
        project.entries[0].fields.set("depends_on", json!([]));
    }
    if !is_named {
        project.environments.clear();
    }
    report::write(evaluations, &rows, &reader.variables.take(), project);
    Ok(())
}

fn environment(evaluation: &Evaluation) -> Environment {
    let mut environment = Environment { name: evaluation.name.clone(), ..Environment::default() };
    if let Some((cluster, region)) = table::kube_context(evaluation).and_then(table::eks_cluster) {
        environment.fields.set("cluster", cluster);
        environment.fields.set("region", region);
    }
    environment
}

/// What the entry itself says. If any environment leaves the release alone, so does the entry: then no environment,
/// not even one added later, installs or removes it without saying so.
fn shared_wish(row: &Row<'_>) -> Wish {
    let wishes = || row.cells.iter().map(|cell| cell.as_ref().map_or(Wish::Leave, Cell::wish));
    [Wish::Leave, Wish::Install]
        .into_iter()
        .find(|wish| wishes().any(|other| other == *wish))
        .unwrap_or(Wish::Uninstall)
}

struct Factoring<'a, 'p> {
    project: &'p mut Project,
    placement: Placement<'a>,
    /// The keys of the entries that are enabled when no environment is chosen.
    enabled: BTreeSet<&'a str>,
}

impl<'a> Factoring<'a, '_> {
    fn add(&mut self, row: &Row<'a>) -> Result<()> {
        let present =
            || row.cells.iter().enumerate().filter_map(|(column, cell)| Some((column, cell.as_ref()?)));
        // Where helmfile does not install a release, its values have no say.
        let is_wanted = present().any(|(_, cell)| cell.release.wish == Wish::Install);
        let cells: Vec<_> =
            present().filter(|(_, cell)| !is_wanted || cell.release.wish == Wish::Install).collect();
        let mut entry = Entry::new(&row.key, &cells[0].1.release.name);
        let mut changes: Vec<_> = row.cells.iter().map(|_| Entry::new(&row.key, &row.key)).collect();

        let fields = cells.iter().map(|(_, cell)| self.fields(cell)).collect::<Result<Vec<_>>>()?;
        let shared = self.shared_fields(&fields);
        for (name, value) in &shared {
            entry.fields.set(name, value.clone());
        }
        for ((column, _), fields) in cells.iter().zip(&fields) {
            for (name, value) in difference(&shared, fields) {
                changes[*column].fields.set(&name, value);
            }
        }
        // An uninstall must find the release, wherever it is in that environment.
        for (column, cell) in present().filter(|(_, cell)| is_wanted && cell.release.wish == Wish::Uninstall)
        {
            let namespace = self.fields(cell)?.remove("namespace");
            if namespace.as_ref() != shared.get("namespace") {
                changes[column].fields.set("namespace", namespace);
            }
        }
        self.add_layers(&cells, Use::Values, &mut entry, &mut changes)?;
        self.add_layers(&cells, Use::Patch, &mut entry, &mut changes)?;
        set_wishes(row, &mut entry, &mut changes);

        self.project.entries.push(entry);
        for (environment, change) in self.project.environments.iter_mut().zip(changes) {
            environment.entries.extend((!change.fields.0.is_empty()).then_some(change));
        }
        Ok(())
    }

    fn fields(&mut self, cell: &Cell<'_>) -> Result<Object> {
        let Release { namespace, chart, labels, settings, .. } = cell.release;
        let mut fields = settings.clone();
        fields.extend(cell.order.clone());
        let chart = match chart {
            Chart::Local(path) => self.placement.chart(self.project, path)?,
            Chart::Remote(name) => name.clone(),
            Chart::None => String::new(),
        };
        fields.insert("chart".to_owned(), chart.into());
        fields.extend((!namespace.is_empty()).then(|| ("namespace".to_owned(), namespace.as_str().into())));
        fields.extend((!labels.is_empty()).then(|| ("labels".to_owned(), labels.clone().into())));
        Ok(fields)
    }

    /// An entry must be complete by itself, so a field that differs gets its most common value.
    fn shared_fields(&self, all: &[Object]) -> Object {
        const TOGETHER: [&[&str]; 2] = [&["chart", "repo_url"], &["wait", "wait_for_jobs", "atomic"]];
        let mut shared = Object::new();
        for name in all.iter().flat_map(Object::keys).collect::<BTreeSet<_>>() {
            let alone = [name.as_str()];
            let group = TOGETHER.into_iter().find(|group| group.contains(&alone[0])).unwrap_or(&alone);
            let of_group =
                |fields: &'_ Object| group.iter().map(|name| fields.get(*name).cloned()).collect::<Vec<_>>();
            let usual = table::most_common(all.iter().map(of_group)).unwrap_or_default();
            shared.extend(
                group.iter().zip(usual).filter_map(|(name, value)| Some(((*name).to_owned(), value?))),
            );
        }
        if let Some(Value::Object(labels)) = shared.get_mut("labels") {
            labels.retain(|key, value| {
                all.iter().all(|fields| fields.get("labels").is_some_and(|own| own[key] == *value))
            });
        }
        if let Some(Value::Array(keys)) = shared.get_mut("depends_on") {
            keys.retain(|key| key.as_str().is_some_and(|key| self.enabled.contains(key)));
        }
        shared.retain(|_, value| *value != json!([]) && *value != json!({}));
        shared
    }

    /// Layers are in order, so only those at the start of every list can go in the entry.
    fn add_layers(
        &mut self,
        cells: &[(usize, &Cell<'a>)],
        usage: Use,
        entry: &mut Entry,
        changes: &mut [Entry],
    ) -> Result<()> {
        let list = |cell: &Cell<'a>| match usage {
            Use::Values => cell.release.values.as_slice(),
            Use::Patch => cell.release.patches.as_slice(),
        };
        let first = list(cells[0].1);
        let is_shared =
            |index: &usize| cells.iter().all(|(_, cell)| list(cell).get(*index) == first.get(*index));
        let shared = (0..first.len()).take_while(is_shared).count();
        self.set_layers(entry, &first[..shared], usage, None)?;
        for (column, cell) in cells {
            self.set_layers(&mut changes[*column], &list(cell)[shared..], usage, Some(*column))?;
        }
        Ok(())
    }

    fn set_layers(
        &mut self,
        entry: &mut Entry,
        layers: &'a [Layer],
        usage: Use,
        column: Option<usize>,
    ) -> Result<()> {
        let mut items = Vec::new();
        for layer in layers {
            items.push(match layer {
                Layer::Inline(item) => item.clone(),
                Layer::File { path, text } => {
                    let is_named_after_entry = path.to_string_lossy().contains(&entry.key);
                    let environment = column.map(|column| self.project.environments[column].name.clone());
                    let key = (environment.is_none() || !is_named_after_entry).then(|| entry.key.clone());
                    let label = key.into_iter().chain(environment).collect::<Vec<_>>().join(".");
                    let path = self.placement.file(self.project, (path, text), usage, &label)?;
                    if usage == Use::Values { path.into() } else { json!({"path": path}) }
                }
            });
        }
        if !items.is_empty() {
            entry.fields.set(if usage == Use::Values { "values" } else { "patches" }, items);
        }
        Ok(())
    }
}

/// What an environment must say to make `own` of `shared`. Null resets a field.
fn difference(shared: &Object, own: &Object) -> Object {
    let mut changes: Object = shared.keys().map(|name| (name.clone(), Value::Null)).collect();
    changes.extend(own.clone());
    changes.retain(|name, value| shared.get(name) != Some(value));
    for (name, value) in &mut changes {
        match (name.as_str(), &mut *value) {
            ("labels", Value::Object(labels)) => {
                labels.retain(|key, _| shared.get(name).is_none_or(|all| all.get(key).is_none()))
            }
            ("depends_on" | "after", Value::Null) => *value = json!([]),
            ("wait" | "create_namespace", Value::Null) => *value = true.into(),
            ("atomic" | "wait_for_jobs" | "take_ownership" | "plain_http", Value::Null) => {
                *value = false.into()
            }
            _ => {}
        }
    }
    changes
}

/// A disabled entry's release is uninstalled, unless it has `retain`.
fn set_wishes(row: &Row<'_>, entry: &mut Entry, changes: &mut [Entry]) {
    let flags = |wish| [("enabled", wish == Wish::Install), ("retain", wish == Wish::Leave)];
    let set = |entry: &mut Entry, from, to| {
        for (old, (name, new)) in flags(from).into_iter().zip(flags(to)) {
            if old.1 != new {
                entry.fields.set(name, new);
            }
        }
    };
    let shared = shared_wish(row);
    set(entry, Wish::Install, shared);
    let mut gaps: Vec<&str> = Vec::new();
    for (cell, change) in row.cells.iter().zip(changes) {
        set(change, shared, cell.as_ref().map_or(Wish::Leave, Cell::wish));
        for gap in cell.iter().flat_map(|cell| &cell.gaps) {
            gaps.extend((!gaps.contains(&gap.as_str())).then_some(gap.as_str()));
        }
    }
    entry.comment = match shared {
        Wish::Leave if gaps.is_empty() => {
            Some("Left alone, except where an environment enables it.".to_owned())
        }
        Wish::Leave => Some(format!(
            "INCOMPLETE: it would not render as it does in the helmfile. Deal with these before you enable it:\n- {}",
            gaps.join("\n- ")
        )),
        _ => None,
    };
}
