//! Moves fields between managers before an apply.
//!
//! An apply removes exactly the fields that it leaves out and that only its manager owns. So a field that must go is
//! first made ours, and one that must stay is first given up. The object itself then changes in a single write.

use serde_json::{Value, json};

use super::body::{is_built_in, is_string_map};
use super::defaults;
use crate::Object;
use crate::fieldset::{self, ITSELF, field, is_leaf, item_key, select, select_all};
use crate::json::{covers, covers_quantity, entries, has_key, items};
use crate::managers::Manager;

/// One place in three versions of an object. Each is null where it lacks the place.
#[derive(Clone, Copy)]
pub(crate) struct Versions<'a> {
    pub live: &'a Value,
    /// The manifest that was last applied, if it is known.
    pub last: &'a Value,
    pub body: &'a Value,
}

impl Versions<'_> {
    fn child(self, name: &str) -> Self {
        Self { live: select(self.live, name), last: select(self.last, name), body: select(self.body, name) }
    }
}

/// An object's `managedFields`, taken apart for editing.
pub(crate) struct Owners {
    /// Our manager's apply entry. Its field set may be empty.
    own: Value,
    others: Vec<Value>,
}

impl Owners {
    pub fn new(entries: &[Value], manager: &str, api_version: &str) -> Self {
        let is_own = |entry: &Value| Manager(entry).is(manager) && Manager(entry).applied();
        let (own, others): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_own);
        let new = json!({
            "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": {},
        });
        Self { own: own.into_iter().next().unwrap_or(new), others }
    }

    pub fn ours(&self) -> &Value {
        &self.own["fieldsV1"]
    }

    pub fn others(&self) -> impl Iterator<Item = Manager<'_>> {
        self.others.iter().map(Manager)
    }

    /// All that others own, as one set.
    pub fn theirs(&self) -> Value {
        let mut all = fieldset::empty();
        self.others().for_each(|entry| fieldset::unite(&mut all, entry.fields()));
        all
    }

    /// The new `managedFields`, with our entry marked as written by `operation`.
    pub fn into_entries(mut self, operation: &str) -> Vec<Value> {
        self.own["operation"] = operation.into();
        let all = std::iter::once(self.own).chain(self.others);
        all.filter(|entry| !is_leaf(&entry["fieldsV1"])).collect()
    }

    /// Takes the fields that another client set from the last manifest, as Flux, Terraform and older Helms do under
    /// names of their own. Their other fields stay, since a name such as `Go-http-client` is shared by many programs.
    pub fn inherit(&mut self, object: &Object, versions: Versions) {
        for entry in self.others.iter_mut().filter(|entry| entry["subresource"].is_null()) {
            let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
            let mut owned = entries(&versions.last["metadata"]["annotations"])
                .map(|(key, _)| annotations.get(field(key)).is_some());
            let sent_manifest = owned.next() == Some(true) && owned.all(|owned| owned);
            // An applier that has only some of the fields shares them on purpose.
            let client = match (Manager(entry).applied(), sent_manifest) {
                (true, false) => continue,
                (true, true) => Client::AppliedManifest,
                (false, true) => Client::WroteManifest,
                (false, false) => Client::Unknown,
            };
            if object.is("", "Secret") && sent_manifest {
                fieldset::fold_string_data(&mut entry["fieldsV1"]);
            }
            let taken = take_manifest_fields(&mut entry["fieldsV1"], versions, "", client);
            fieldset::unite(&mut self.own["fieldsV1"], &taken);
        }
    }

    /// Takes the stale defaults, the dropped fields that nobody owns and the edited copies of our list items, so that
    /// the apply removes them.
    pub fn claim_obsolete(&mut self, object: &Object, versions: Versions) {
        let mut search = Search {
            owners: self,
            theirs: self.theirs(),
            has_defaults: is_built_in(object),
            path: Vec::new(),
            found: Vec::new(),
        };
        search.mapping(versions, "");
        for path in search.found {
            fieldset::insert(&mut self.own["fieldsV1"], &path, fieldset::empty());
            for entry in &mut self.others {
                if let Some(part) = fieldset::remove(&mut entry["fieldsV1"], &path) {
                    fieldset::insert(&mut self.own["fieldsV1"], &path, part);
                }
            }
        }
    }

    /// Gives a field up, so that it keeps its value although the apply leaves it out.
    pub fn release(&mut self, path: &[String]) {
        fieldset::remove(&mut self.own["fieldsV1"], path);
    }

    /// The fields of `spec` that are ours although no manifest gave them their value: the server filled them in for a
    /// null, or during a client-side write. `written` is the desired object with its nulls.
    pub fn filled_in(&self, versions: Versions, written: &Value) -> Vec<Vec<String>> {
        let (spec, mut found) = (field("spec"), Vec::new());
        let mut pending = vec![(vec![spec.clone()], versions.child(&spec), &written["spec"])];
        while let Some((path, parent, written)) = pending.pop() {
            for (name, _) in fieldset::at(self.ours(), &path).into_iter().flat_map(entries) {
                let (child, path) = (parent.child(name), [&path[..], std::slice::from_ref(name)].concat());
                let is_null = select_all(written, name) == [&Value::Null];
                if !child.body.is_null() {
                    pending.push((path, child, select(written, name)));
                } else if !child.live.is_null()
                    && (is_null || (child.last.is_null() && !parent.last.is_null()))
                {
                    found.push(path);
                }
            }
        }
        found
    }
}

/// What another manager's entry shows it to have done.
#[derive(Clone, Copy, PartialEq)]
enum Client {
    Unknown,
    /// It sent the last manifest client-side, and so also owns the defaults.
    WroteManifest,
    /// It applied the last manifest, and so owns exactly its fields, even those that are null or empty.
    AppliedManifest,
}

/// Takes out of another manager's `fields` those that still have the value of the last manifest, and returns them.
fn take_manifest_fields(fields: &mut Value, parent: Versions, holder: &str, client: Client) -> Value {
    let mut taken = fieldset::empty();
    let has_quantities = matches!(holder, "f:limits" | "f:requests" | "f:hard" | "f:capacity" | "f:emptyDir");
    let Some(fields) = fields.as_object_mut() else { return taken };
    fields.retain(|name, part| {
        let child = parent.child(name);
        let is_dropped = child.body.is_null();
        let is_blank =
            select_all(parent.last, name).first().is_some_and(|last| last.is_null() || *last == "");
        let is_whole = if client == Client::AppliedManifest && is_leaf(part) && is_blank {
            true
        } else if child.last.is_null() {
            return true;
        } else if client == Client::AppliedManifest && is_leaf(part) && is_dropped {
            true
        } else if is_leaf(part) && has_quantities {
            covers_quantity(child.live, child.last)
        } else if is_leaf(part) {
            let all = |side| select_all(side, name).into_iter().cloned().collect::<Value>();
            let (live, last) = (all(parent.live), all(parent.last));
            // What the live value has beyond the manifest's is a default, unless somebody edited it.
            covers(&live, &last) && (client != Client::Unknown || is_dropped || covers(&last, &live))
        } else {
            // The manager that made a mapping also owns the defaults in it, which would keep it from going.
            let made_it = part.get(ITSELF).is_some() && child.last.is_object();
            is_dropped && name.strip_prefix("f:").is_none_or(|key| made_it && !is_string_map(key))
        };
        if !is_whole {
            let inner = take_manifest_fields(part, child, name, client);
            if is_leaf(&inner) {
                return true;
            }
            taken[name] = inner;
            if entries(part).any(|(name, _)| name != ITSELF) {
                return true;
            }
        }
        fieldset::insert(&mut taken, std::slice::from_ref(name), part.take());
        false
    });
    taken
}

/// A walk over the places that both the live object and the body have, for [`Owners::claim_obsolete`].
struct Search<'a> {
    owners: &'a Owners,
    theirs: Value,
    has_defaults: bool,
    path: Vec<String>,
    found: Vec<Vec<String>>,
}

impl Search<'_> {
    fn mapping(&mut self, versions: Versions, holder: &str) {
        let ours = fieldset::at(self.owners.ours(), &self.path).unwrap_or(&Value::Null);
        if self.has_defaults {
            for key in defaults::stale(holder, versions.live, versions.body, ours) {
                self.claim(field(key), |owner| !owner.applied());
            }
        }
        // A client-side write does not come to own a field to which it gives the default's value.
        if self.path.first() == Some(&field("spec")) && !is_leaf(ours) {
            for (key, last) in entries(versions.last) {
                let live = &versions.live[key];
                if versions.body.get(key).is_none() && !live.is_null() && covers(live, last) {
                    self.claim(field(key), |_| false);
                }
            }
        }
        for (key, _) in entries(versions.body) {
            self.descend(field(key), versions, key);
        }
    }

    fn descend(&mut self, name: String, parent: Versions, holder: &str) {
        let versions = parent.child(&name);
        self.path.push(name);
        match (versions.live, versions.body) {
            (Value::Object(_), Value::Object(_)) => self.mapping(versions, holder),
            (Value::Array(_), Value::Array(_)) => self.list(versions, holder),
            _ => {}
        }
        self.path.pop();
    }

    fn list(&mut self, versions: Versions, holder: &str) {
        let sets = [self.owners.ours(), &self.theirs].map(|set| fieldset::at(set, &self.path));
        let mut names: Vec<_> =
            sets.into_iter().flatten().flat_map(fieldset::item_names).map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        let (wanted, mut foreign): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| !select(versions.body, name).is_null());
        foreign.retain(|name| select(versions.last, name).is_null());

        // Editing an item's key, such as a port's number, makes a new item that is the editor's.
        let sample = foreign.first().and_then(|name| item_key(name)).unwrap_or_default();
        for original in items(versions.last).iter().filter(|_| sample.is_object()) {
            let is_it = |item: &Value| entries(&sample).all(|(key, _)| covers(&item[key], &original[key]));
            if !items(versions.live).iter().any(is_it)
                && let Some(at) = foreign.iter().position(|name| is_edited_copy(name, versions, original))
            {
                self.claim(foreign.remove(at), |owner| !owner.applied() && !owner.is_controller());
            }
        }
        for name in wanted {
            self.descend(name, versions, holder);
        }
    }

    /// Notes a child of the present place, if all of its other owners are ones that it may be taken from.
    fn claim(&mut self, name: String, yields: impl Fn(Manager) -> bool) {
        let path = [&self.path[..], &[name]].concat();
        if self.owners.others().filter(|owner| fieldset::at(owner.fields(), &path).is_some()).all(yields) {
            self.found.push(path);
        }
    }
}

/// Whether the live item `name` is `original` under another key: it has the same name, or it stands in its place and
/// has all of its other fields.
fn is_edited_copy(name: &str, versions: Versions, original: &Value) -> bool {
    let key = item_key(name).unwrap_or_default();
    let Some(index) = items(versions.live).iter().position(|item| has_key(item, &key)) else { return false };
    let item = &versions.live[index];
    if key.get("name").is_none() && original["name"].is_string() && item["name"] == original["name"] {
        return true;
    }
    // An item that others put in front shifts the rest, so count from either end.
    let from_end = (items(versions.last).len() + index).checked_sub(items(versions.live).len());
    [Some(index), from_end].into_iter().flatten().any(|at| versions.last[at] == *original)
        && entries(original).all(|(field, value)| key.get(field).is_some() || covers(&item[field], value))
}
