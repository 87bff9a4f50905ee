//! A project from a helmfile.
//!
//! The helmfile is evaluated once for each environment, as helmfile would but without running or fetching anything
//! ([`walk`]). Then what the environments share becomes the entries ([`factor`]).

mod expand;
mod factor;
mod fields;
mod files;
mod functions;
mod inputs;
mod layers;
mod left_out;
mod options;
mod placement;
mod release;
mod report;
mod source;
mod state;
mod table;
mod template;
mod walk;
mod yaml;

use std::cell::RefCell;
use std::path::{self, Path};

use anyhow::{Context, Result, anyhow, bail};

use self::files::Files;
use self::inputs::{Inputs, Variables};
use self::walk::Evaluation;
use super::project::{Note, Project};
use crate::output;

/// The environment that every helmfile has.
const DEFAULT: &str = "default";
/// An environment that no helmfile names, so one that has it takes any name.
const ANY_NAME: &str = "gco-any-name";
const MAX_ENVIRONMENTS: usize = 100;

/// What all evaluations of one helmfile share.
struct Reader {
    files: Files,
    inputs: Inputs,
    variables: RefCell<Variables>,
    /// The names met so far.
    environments: RefCell<Vec<String>>,
}

/// Reads `helmfile` for a project in `dir`, with the `chosen` environments or else all of them.
pub fn read(helmfile: &Path, chosen: &[String], dir: &Path) -> Result<Project> {
    let name = helmfile.display().to_string();
    let absolute = |path| anyhow::Ok(files::join(&path::absolute(path)?, ""));
    let path = absolute(helmfile)?;
    let is_piped = name == "-" || (path.exists() && !path.is_file() && !path.is_dir());
    let root = match () {
        () if is_piped => absolute(Path::new("."))?,
        () => files::folder(&path).to_owned(),
    };
    let path = if is_piped { root.join("helmfile.yaml") } else { path };
    let reader = Reader {
        files: Files::new(root),
        inputs: Inputs::default(),
        variables: RefCell::default(),
        environments: RefCell::default(),
    };
    let bytes =
        match () {
            () if name == "-" => Some(reader.files.drain(std::io::stdin(), "standard input")?),
            () if helmfile.is_dir() => None,
            () => Some(reader.files.drain(
                std::fs::File::open(helmfile).with_context(|| format!("cannot read {name}"))?,
                &name,
            )?),
        };
    let text = bytes.map(|bytes| files::decode(&bytes)).transpose().with_context(|| name.clone())?;

    let mut project = Project::default();
    let only = chosen.first().map(String::as_str);
    let built = text.as_ref().map(|text| reader.evaluate_built(&path, text, only)).transpose()?.flatten();
    let evaluations = match built {
        Some(_) if chosen.len() > 1 => {
            bail!("{name} is the output of `helmfile build`, which has one environment")
        }
        Some(built) => vec![built],
        None => reader.evaluate_all(&path, text.as_deref(), chosen, &mut project)?,
    };
    if evaluations.iter().all(|evaluation| evaluation.releases().next().is_none()) {
        let lost = evaluations.iter().flat_map(|evaluation| &evaluation.notes).next();
        bail!(
            "{name} has no `releases`{}",
            lost.map_or(String::new(), |(file, note)| format!(" ({file}: {note})"))
        );
    }
    factor::write(&evaluations, &reader, &absolute(dir)?, &mut project)?;
    Ok(project)
}

impl Reader {
    fn found_environments(&self, names: &[String]) {
        let mut known = self.environments.borrow_mut();
        for name in names {
            if known.len() <= MAX_ENVIRONMENTS && !known.contains(name) {
                known.push(name.clone());
            }
        }
    }

    fn evaluate_all(
        &self,
        path: &Path,
        text: Option<&str>,
        chosen: &[String],
        project: &mut Project,
    ) -> Result<Vec<Evaluation>> {
        let evaluate = |name: &str| {
            self.evaluate(path, text, name).with_context(|| format!("in the environment {name}"))
        };
        if !chosen.is_empty() {
            self.found_environments(chosen);
            let one = |name: String| match evaluate(&name)? {
                evaluation if evaluation.releases().next().is_none() => {
                    bail!(
                        "the helmfile has no releases in the environment {name}; is it under `environments`?"
                    )
                }
                evaluation => Ok(evaluation),
            };
            return self.environments.take().into_iter().map(one).collect();
        }

        // These two only need to get as far as `environments`.
        drop(evaluate(ANY_NAME));
        self.variables.take();
        let takes_any_name = self.environments.take().iter().any(|name| name == ANY_NAME);
        let default = evaluate(DEFAULT);
        if default.is_err() {
            self.variables.take();
        }
        let mut evaluations = Vec::new();
        let nth = |index: usize| self.environments.borrow().get(index).cloned();
        for name in (0..).map_while(nth).filter(|name| name != DEFAULT) {
            if self.environments.borrow().len() > MAX_ENVIRONMENTS {
                bail!(
                    "the helmfile has more than the limit of {MAX_ENVIRONMENTS} environments; choose some with --env"
                );
            }
            if !self.inputs.in_text(&name).is_empty() {
                bail!("an environment's name is not fixed; give the names with --env");
            }
            let advice = |error| anyhow!("{error:#}; --env imports only some environments");
            evaluations.push(evaluate(&name).map_err(advice)?);
        }
        let any_name = "`environments` takes any name; give yours with --env dev,prod";
        let file = self.files.name(path);
        match default {
            Ok(default) => evaluations.insert(0, default),
            Err(error) if takes_any_name && evaluations.is_empty() => return Err(error.context(any_name)),
            Err(error) if evaluations.is_empty() => return Err(error),
            Err(error) => {
                let message =
                    format!("`default` is left out, since the helmfile fails {}", output::describe(&error));
                project.not_carried_over.push(Note::new(&file, message));
            }
        }
        project.not_carried_over.extend(takes_any_name.then(|| Note::new(&file, any_name)));
        let is_empty = |evaluation: &Evaluation| evaluation.releases().next().is_none();
        if !evaluations.iter().all(is_empty) {
            for empty in evaluations
                .extract_if(.., |evaluation| is_empty(evaluation))
                .filter(|empty| empty.name != DEFAULT)
            {
                project
                    .not_carried_over
                    .push(Note::new(&file, format!("the environment {} has no releases", empty.name)));
            }
        }
        Ok(evaluations)
    }
}
