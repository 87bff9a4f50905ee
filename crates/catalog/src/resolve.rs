//! Makes a deployment's plan from a catalog: layers merged, references replaced, order resolved.

use std::collections::{BTreeMap, HashMap, HashSet};

use gco_chart::images::Prefix;

use crate::attached::{MAX_READ_MIB, Mention};
use crate::catalog::Catalog;
use crate::entry::Entry;
use crate::environment::RawEnvironment;
use crate::error::{Error, Place, error_in, suggestion};
use crate::expand::{Scope, Unresolved};
use crate::layer::{Layer, RawEntries, RawEntry};
use crate::manifests::{Replacements, misspells};
use crate::plan::Plan;
use crate::read::split_names;
use crate::reference::Reference;
use crate::tree::Body;
use crate::values::{self, Document, Origin};
use crate::variables::{BUILT_IN, Variables};
use crate::{order, patches};

/// What a deployment adds to a catalog.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Choice {
    /// One of the catalog's environments.
    pub environment: Option<String>,
    /// Exactly the charts to install; its items may be comma-separated. `None` leaves it to each entry.
    pub enabled: Option<Vec<String>>,
    /// Merged in order, over the environment.
    pub overrides: Vec<Layer>,
    /// Stronger than the catalog's and the environment's.
    pub variables: Variables,
    /// The built-in variables and the stack outputs that are known, by their [`Reference`] as text.
    pub facts: BTreeMap<String, String>,
}

/// A plan, with what it still lacks.
#[non_exhaustive]
pub struct Resolved {
    /// Complete only if all of `unresolved` are optional.
    pub plan: Plan,
    /// The environment's replacements for the manifests' placeholders, by bare name.
    pub replacements: Replacements,
    /// The references of the enabled entries and the replacements that have no value.
    pub unresolved: Vec<Unresolved>,
    /// Those of [`Choice::facts`] that the plan depends on.
    pub facts: BTreeMap<String, String>,
    /// The variable `cluster_name`, if it has a value.
    pub cluster_name: Option<String>,
    /// Messages about input that was accepted but may be a mistake.
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Merges the environment and the overrides over the entries, replaces references, and orders the entries.
    pub fn resolve(&self, choice: &Choice) -> Result<Resolved, Error> {
        let (chain, raw_entries, declared) = self.layered(choice)?;
        let mut entries = self.build(&raw_entries, choice)?;
        check_releases(&entries, &raw_entries)?;

        let mut scope = Scope::new(&choice.variables, &declared, &choice.facts);
        let (mut unresolved, mut room) = (Vec::new(), MAX_READ_MIB << 20);
        for (entry, raw) in entries.iter_mut().zip(raw_entries.values()) {
            let lacking = self.fill(entry, raw, &mut scope, &mut room)?;
            unresolved.extend(lacking.into_iter().filter(|_| entry.enabled));
        }
        let replacements = replacements(&chain, &mut scope, &mut unresolved);
        let mut settings = self.settings.clone();
        settings.image_registry = self.image_registry(&chain, &mut scope, &mut unresolved)?;
        let used = std::mem::take(&mut scope.used);
        let facts = used.iter().filter_map(|reference| choice.facts.get_key_value(&reference.to_string()));
        let named = |reference: &Reference| match reference {
            Reference::Variable(name) => Some(name.clone()),
            _ => None,
        };
        let mut known: Vec<String> = used.iter().filter_map(named).collect();
        known.extend(declared.names().map(str::to_owned));
        let name = crate::tree::Node::from_json(&"((var:cluster_name?))".into());

        // Charts run in file order unless the file declares dependencies. Other layers do not count, unless the
        // file has no entries: one override with `depends_on` must not make all the other charts run at once.
        let deciding = if self.raw_entries.is_empty() { &raw_entries } else { &self.raw_entries };
        let keep_file_order = !deciding.values().any(RawEntry::declares_order);
        let entries = order::resolve(entries, &raw_entries, keep_file_order)?;
        Ok(Resolved {
            plan: Plan { settings, entries },
            replacements,
            unresolved,
            facts: facts.map(|(reference, value)| (reference.clone(), value.clone())).collect(),
            cluster_name: Some(scope.expand(&name, "", "").0)
                .filter(|name| !name.is_null())
                .map(|name| name.text().to_owned()),
            warnings: unused(&choice.variables, &known)?,
        })
    }

    /// `choice` with no environment, and then with each in turn; or alone, if it has one.
    pub fn in_each_environment(&self, choice: &Choice) -> Vec<Choice> {
        let environments = self.environments().into_iter().filter(|_| choice.environment.is_none());
        let others = environments.map(|it| Choice { environment: Some(it.name), ..choice.clone() });
        [choice.clone()].into_iter().chain(others).collect()
    }

    /// The entries under the environment and the overrides, in file order and without their values, patches and images.
    /// That is enough to get their charts, and needs no variables.
    pub fn layered_entries(&self, choice: &Choice) -> Result<Vec<Entry>, Error> {
        self.build(&self.layered(choice)?.1, choice)
    }

    fn build(&self, raw_entries: &RawEntries, choice: &Choice) -> Result<Vec<Entry>, Error> {
        let entry = |(name, raw): (&String, &RawEntry)| {
            let mut entry = raw.build(name)?;
            if let Some(mention) = Mention::of_key(name, raw) {
                entry.verify = Some(self.attached.key(&mention)?);
            }
            Ok(entry)
        };
        let mut entries = raw_entries.iter().map(entry).collect::<Result<Vec<_>, Error>>()?;
        if let Some(enabled) = &choice.enabled {
            enable_only(&mut entries, enabled)?;
        }
        Ok(entries)
    }

    /// That of the last environment in the chain that has the key, or else the catalog's.
    fn image_registry(
        &self,
        chain: &[&RawEnvironment],
        scope: &mut Scope,
        unresolved: &mut Vec<Unresolved>,
    ) -> Result<Option<Prefix>, Error> {
        const KEY: &str = "image_registry";
        let written = chain.iter().rev().find_map(|environment| environment.image_registry.as_ref());
        let Some(written) = written.or(self.image_registry.as_ref()) else { return Ok(None) };
        let (node, gaps) = scope.expand(written, &self.file, KEY);
        let is_set = gaps.is_empty()
            && !node.is_null()
            && (node.shape() != written.shape() || !node.text().trim().is_empty());
        unresolved.extend(gaps.into_iter().map(|gap| gap.unresolved));
        let refuse = |error| Place::new(&self.file, written.line).error(format_args!("{KEY}: {error}"));
        is_set.then(|| Prefix::parse(node.text()).map_err(refuse)).transpose()
    }

    /// Which layer set each value of `entry`, which must be from the plan of the same `choice`.
    pub fn origins(&self, choice: &Choice, entry: &Entry) -> Result<Vec<Origin>, Error> {
        let (_, raw_entries, declared) = self.layered(choice)?;
        let Some(raw) = raw_entries.get(&entry.name) else { return Ok(Vec::new()) };
        let documents = self.documents(&entry.name, raw, &mut (MAX_READ_MIB << 20))?;
        Ok(values::origins(entry, &documents, &mut Scope::new(&choice.variables, &declared, &choice.facts)))
    }

    /// The chosen environments from the base down, and the entries and variables that all layers give.
    fn layered(&self, choice: &Choice) -> Result<(Vec<&RawEnvironment>, RawEntries, Variables), Error> {
        let chain = match &choice.environment {
            Some(name) => self.environments.chain(&self.environment(name)?.name)?,
            None => Vec::new(),
        };
        let (mut entries, mut variables) = (self.raw_entries.clone(), self.variables.clone());
        for environment in &chain {
            environment.charts.apply(&mut entries)?;
            variables.extend(&environment.variables);
        }
        choice.overrides.iter().try_for_each(|layer| layer.apply(&mut entries))?;
        Ok((chain, entries, variables))
    }

    fn documents(&self, name: &str, raw: &RawEntry, room: &mut usize) -> Result<Vec<Document>, Error> {
        let (label, mut documents) = (format!("{name}.values"), Vec::new());
        for item in raw.values() {
            documents.extend(values::documents(item, &label, &self.attached, room)?);
        }
        Ok(documents)
    }

    /// Gives the entry its values, patches and images, and returns the references that have no value.
    fn fill(
        &self,
        entry: &mut Entry,
        raw: &RawEntry,
        scope: &mut Scope,
        room: &mut usize,
    ) -> Result<Vec<Unresolved>, Error> {
        let label = |field: &str| format!("{}.{field}", entry.name);
        let (values, mut unresolved) =
            values::merged(&self.documents(&entry.name, raw, room)?, &label("values"), scope);
        entry.values = values;
        for item in raw.patches() {
            let documents = patches::documents(item, &label("patches"), &self.attached, room)?;
            entry.patches.extend(patches::patches(
                item,
                &label("patches"),
                documents,
                scope,
                &mut unresolved,
            )?);
        }
        for item in raw.images() {
            entry.images.extend(patches::image(item, &label("images"), scope, &mut unresolved)?);
        }
        Ok(unresolved)
    }
}

fn enable_only(entries: &mut [Entry], enabled: &[String]) -> Result<(), Error> {
    let names = || enabled.iter().flat_map(|names| split_names(names));
    let known: HashSet<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
    if let Some(unknown) = names().find(|name| !known.contains(name)) {
        let hint = suggestion(unknown, entries.iter().map(|entry| entry.name.as_str()));
        return Err(error_in("EnabledCharts", format_args!("the catalog has no chart `{unknown}`; {hint}")));
    }
    let names: HashSet<&str> = names().collect();
    entries.iter_mut().for_each(|entry| entry.enabled = names.contains(entry.name.as_str()));
    Ok(())
}

/// Two entries for one release would overwrite each other in every run.
fn check_releases(entries: &[Entry], raw_entries: &RawEntries) -> Result<(), Error> {
    let mut seen = HashMap::new();
    for (entry, raw) in entries.iter().zip(raw_entries.values()).filter(|(entry, _)| entry.enabled) {
        if let Some(first) = seen.insert((&entry.namespace, entry.release_name()), &entry.name) {
            return Err(raw.place.error(format_args!(
                "{}: `{first}` is the release {}/{} already; change the `release` or `namespace` of one",
                entry.name,
                entry.namespace,
                entry.release_name()
            )));
        }
    }
    Ok(())
}

fn replacements(
    chain: &[&RawEnvironment],
    scope: &mut Scope,
    unresolved: &mut Vec<Unresolved>,
) -> Replacements {
    let written = chain.iter().flat_map(|environment| {
        environment.replacements.iter().map(|(name, node)| (name, (&environment.place.file, node)))
    });
    let mut replacements = Replacements::new();
    for (name, (file, node)) in written.collect::<BTreeMap<_, _>>() {
        let label = format!("replacements.{name}");
        let (value, gaps) = scope.expand(node, file, &label);
        unresolved.extend(gaps.into_iter().map(|gap| gap.unresolved));
        match value.body {
            _ if value.is_null() => None,
            Body::Scalar { text, .. } => replacements.insert(name.clone(), text),
            _ => replacements.insert(name.clone(), value.to_value().to_string()),
        };
    }
    replacements
}

/// Warnings for the given variables that nothing uses. One that looks like a misspelling is an error, because the
/// variable that was meant would keep its default.
fn unused(given: &Variables, known: &[String]) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    let known = || known.iter().map(String::as_str).chain(BUILT_IN);
    for (reference, definition) in &given.0 {
        let Reference::Variable(name) = reference else { continue };
        if known().any(|other| other == name) {
            continue;
        }
        let mut open =
            known().filter(|other| !given.0.contains_key(&Reference::Variable((*other).to_owned())));
        let place = &definition.place;
        match open.find(|other| misspells(&other.to_ascii_uppercase().replace(['-', '.'], "_"), name, true)) {
            Some(meant) => {
                return Err(
                    place.error(format_args!("nothing uses the variable `{name}`; did you mean `{meant}`?"))
                );
            }
            None => warnings.push(format!("{place}: nothing uses the variable `{name}`")),
        }
    }
    Ok(warnings)
}
