//! Tells the user what the project lacks, once for all the environments in which it is so.

use std::collections::HashMap;

use serde_json::Value;

use super::inputs::Variables;
use super::release::{Release, Wish};
use super::table::{self, Row};
use super::walk::Evaluation;
use crate::addons::import::project::{Note, Project};

const HELD_BACK: &str = "is disabled, and its release is left alone, as it would not render as in the helmfile; \
                         supply what is not carried over, then set `enabled: true` and `retain: false`";
const NOT_UNINSTALLED: &str = "has `installed: false`, but was not carried over whole, so it is left alone; `retain: false` uninstalls it";

/// Notes in the order in which they came, each with its environments.
#[derive(Default)]
struct Notes {
    places: HashMap<(String, String), usize>,
    notes: Vec<(Note, Vec<usize>)>,
}

impl Notes {
    fn add(&mut self, subject: &str, message: &str, column: usize) {
        let place = *self.places.entry((subject.to_owned(), message.to_owned())).or_insert_with(|| {
            self.notes.push((Note::new(subject, message), Vec::new()));
            self.notes.len() - 1
        });
        let columns = &mut self.notes[place].1;
        columns.extend((!columns.contains(&column)).then_some(column));
    }

    fn finish(self, evaluations: &[Evaluation]) -> impl Iterator<Item = Note> {
        self.notes.into_iter().map(|(mut note, columns)| {
            if columns.len() < evaluations.len() {
                let names: Vec<_> = columns.iter().map(|&column| evaluations[column].name.as_str()).collect();
                note.message += &format!(" (in {})", names.join(", "));
            }
            note
        })
    }
}

pub fn write(evaluations: &[Evaluation], rows: &[Row<'_>], variables: &Variables, project: &mut Project) {
    let (mut lost, mut to_fill_in, mut warnings) = (Notes::default(), Notes::default(), Notes::default());
    let subject = |release: &Release| format!("{}: {}", release.file, release.name);
    for (column, evaluation) in evaluations.iter().enumerate() {
        evaluation.notes.iter().for_each(|(file, message)| lost.add(file, message, column));
        for release in evaluation.releases() {
            release.losses.notes.iter().for_each(|note| lost.add(&subject(release), note, column));
            let is_defined = |(namespace, name): &&(String, String)| {
                evaluation.releases().any(|other| other.name == *name && other.namespace == *namespace)
            };
            for (_, name) in
                release.needs.iter().filter(|need| release.wish == Wish::Install && !is_defined(need))
            {
                lost.add(&subject(release), &format!("`needs` names {name}, which is not defined"), column);
            }
        }
        for (row, cell) in rows.iter().filter_map(|row| Some((row, row.cells[column].as_ref()?))) {
            let release = cell.release;
            cell.gaps.iter().for_each(|gap| lost.add(&subject(release), gap, column));
            match release.wish {
                _ if cell.gaps.is_empty() => {}
                Wish::Install => to_fill_in.add(&row.key, HELD_BACK, column),
                Wish::Uninstall => warnings.add(&row.key, NOT_UNINSTALLED, column),
                Wish::Leave => {}
            }
            release.losses.to_fill_in.iter().for_each(|message| to_fill_in.add(&row.key, message, column));
            release.losses.warnings.iter().for_each(|message| warnings.add(&row.key, message, column));
        }
        let has_cluster =
            project.environments.get(column).is_some_and(|it| it.fields.get("cluster").is_some());
        if let Some(context) = table::kube_context(evaluation).filter(|_| !has_cluster) {
            warnings.add(
                "kubeContext",
                &format!("a project does not choose its context; pass --context {context}"),
                column,
            );
        }
    }
    if !project.environments.is_empty() {
        let names: Vec<_> = evaluations.iter().map(|evaluation| evaluation.name.as_str()).collect();
        let message = format!(
            "always pass --env, with one of {}; the entries alone hold only what all share",
            names.join(", ")
        );
        project.warnings.push(Note::new("environments", message));
    }
    for (name, variable) in variables {
        let (list, message) = match variable.default {
            Value::Null => (
                &mut project.to_fill_in,
                "is now a variable without a value; give it under `variables`, or as text with",
            ),
            _ => (
                &mut project.warnings,
                "is now a variable, and no longer read from your shell; change it with",
            ),
        };
        list.push(Note::new(name, format!("{message} --var {name}=VALUE")));
    }
    if !variables.is_empty() {
        let defaults = variables.iter().map(|(name, variable)| (name.clone(), variable.default.clone()));
        project.settings.set("variables", Value::Object(defaults.collect())).comment =
            Some("These were environment variables. One that is null must be given.".to_owned());
    }
    project.not_carried_over.extend(lost.finish(evaluations));
    project.to_fill_in.extend(to_fill_in.finish(evaluations));
    project.warnings.extend(warnings.finish(evaluations));
}
