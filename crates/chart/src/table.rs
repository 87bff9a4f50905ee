//! Values while they are being merged.
//!
//! Maps are shared, as Go's are, because charts can see the difference: a subchart's defaults under
//! `global.a.b` reach its parent. Keys and leaves borrow from the chart, so copies are cheap.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use crate::limits::{self, Budget, check_values_depth};
use crate::{Error, Values};

const TABLE_BYTES: usize = 400;
const ENTRY_BYTES: usize = 48;

#[derive(Clone, Default)]
pub(crate) struct Table<'a>(Rc<RefCell<BTreeMap<&'a str, Item<'a>>>>);

#[derive(Clone)]
pub(crate) enum Item<'a> {
    /// Anything but a map.
    Leaf(&'a Value),
    Table(Table<'a>),
}

/// What a null in the winning table does to the key that it overrides.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Keep,
    Delete,
}

impl<'a> Item<'a> {
    pub(crate) fn into_table(self) -> Option<Table<'a>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Leaf(Value::Null))
    }
}

impl<'a> Table<'a> {
    pub(crate) fn of(values: &'a Values, budget: &mut Budget, depth: usize) -> Result<Self, Error> {
        charge(values.len(), budget, depth)?;
        let entries = values.iter().map(|(key, value)| match value {
            Value::Object(inner) => Ok((key.as_str(), Item::Table(Self::of(inner, budget, depth + 1)?))),
            leaf => Ok((key.as_str(), Item::Leaf(leaf))),
        });
        entries.collect()
    }

    pub(crate) fn get(&self, key: &str) -> Option<Item<'a>> {
        self.0.borrow().get(key).cloned()
    }

    pub(crate) fn insert(&self, key: &'a str, item: Item<'a>) {
        self.0.borrow_mut().insert(key, item);
    }

    pub(crate) fn remove(&self, key: &str) {
        self.0.borrow_mut().remove(key);
    }

    /// A snapshot, so that the table can change while it is walked.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Item<'a>)> {
        self.0.borrow().iter().map(|(key, item)| (*key, item.clone())).collect()
    }

    /// The table's address, if it has several owners.
    pub(crate) fn shared_address(&self) -> Option<usize> {
        // Two owners are normal: the parent table, and the `entries` snapshot that the caller holds.
        (Rc::strong_count(&self.0) > 2).then(|| Rc::as_ptr(&self.0).addr())
    }

    /// Follows a dotted path.
    pub(crate) fn find(&self, path: &str) -> Option<Item<'a>> {
        path.split('.').try_fold(Item::Table(self.clone()), |item, key| item.into_table()?.get(key))
    }

    pub(crate) fn find_table(&self, path: &str) -> Option<Self> {
        self.find(path)?.into_table()
    }

    /// A new table that shares the maps inside this one.
    pub(crate) fn shallow_copy(&self, budget: &mut Budget) -> Result<Self, Error> {
        charge(self.0.borrow().len(), budget, 0)?;
        Ok(self.entries().into_iter().collect())
    }

    /// A copy that shares nothing. With `Nulls::Delete`, it leaves nulls out.
    pub(crate) fn deep_copy(&self, nulls: Nulls, budget: &mut Budget, depth: usize) -> Result<Self, Error> {
        let entries = self.0.borrow();
        charge(entries.len(), budget, depth)?;
        let kept = entries.iter().filter(|(_, item)| nulls == Nulls::Keep || !item.is_null());
        kept.map(|(key, item)| match item {
            Item::Table(inner) => Ok((*key, Item::Table(inner.deep_copy(nulls, budget, depth + 1)?))),
            leaf => Ok((*key, leaf.clone())),
        })
        .collect()
    }

    /// Fills in what this table lacks from `defaults`, at every depth.
    pub(crate) fn coalesce(
        &self,
        defaults: &Self,
        nulls: Nulls,
        budget: &mut Budget,
        depth: usize,
    ) -> Result<(), Error> {
        check_values_depth(depth)?;
        let entries = defaults.entries();
        budget.spend(8 * entries.len())?;
        for (key, default) in entries {
            match (self.get(key), default) {
                (None, default) => {
                    budget.spend(ENTRY_BYTES)?;
                    self.insert(key, default);
                }
                (Some(Item::Table(inner)), Item::Table(defaults)) => {
                    inner.coalesce(&defaults, nulls, budget, depth + 1)?
                }
                (Some(own), default) if own.is_null() && !default.is_null() && nulls == Nulls::Delete => {
                    self.remove(key)
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn to_values(&self, budget: &mut Budget, depth: usize) -> Result<Values, Error> {
        let entries = self.0.borrow();
        charge(entries.len(), budget, depth)?;
        let entries = entries.iter().map(|(key, item)| {
            budget.spend(key.len())?;
            let value = match item {
                Item::Table(inner) => inner.to_values(budget, depth + 1)?.into(),
                Item::Leaf(leaf) => budget.spend(limits::memory_size(leaf)).map(|()| Value::clone(leaf))?,
            };
            Ok((key.to_string(), value))
        });
        entries.collect()
    }
}

impl<'a> FromIterator<(&'a str, Item<'a>)> for Table<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Item<'a>)>>(entries: I) -> Self {
        Self(Rc::new(RefCell::new(entries.into_iter().collect())))
    }
}

/// Charges the budget for a table with this many entries, and checks its depth.
pub(crate) fn charge(entries: usize, budget: &mut Budget, depth: usize) -> Result<(), Error> {
    check_values_depth(depth)?;
    budget.spend(entries * ENTRY_BYTES + if entries == 0 { ENTRY_BYTES } else { TABLE_BYTES })
}
