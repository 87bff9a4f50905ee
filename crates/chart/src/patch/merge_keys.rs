//! Which lists of the built-in kinds merge, and by which keys. `scripts/merge-keys` writes the table.

use std::collections::HashMap;
use std::sync::LazyLock;

/// The columns after the first, by the first.
static TABLE: LazyLock<HashMap<&str, (&str, &str)>> = LazyLock::new(|| {
    let rows = include_str!("merge_keys.txt").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(|row| {
        let mut columns = row.split(' ');
        Some((columns.next()?, (columns.next()?, columns.next().unwrap_or_default())))
    })
    .collect()
});

/// What is known of a place in an object. By default nothing, as in a custom resource.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    /// The type of the map here, or of each item of the list.
    name: &'static str,
    keys: &'static str,
}

impl Shape {
    pub(super) fn of_kind(group: &str, kind: &str) -> Self {
        Self { name: kind_row(group, kind).map_or("", |row| row.0), keys: "" }
    }

    pub(super) fn field(self, field: &str) -> Self {
        let row = TABLE.get(format!("{}.{field}", self.name).as_str());
        row.map_or_else(Self::default, |&(name, keys)| Self { name, keys })
    }

    /// For a list that merges, the keys of its items: none if they are scalars.
    pub(super) fn keys(self) -> Option<Vec<&'static str>> {
        (!self.keys.is_empty()).then(|| self.keys.split(',').filter(|key| *key != "=").collect())
    }
}

pub(super) fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    kind_row(group, kind).is_some_and(|row| row.1 == "cluster")
}

fn kind_row(group: &str, kind: &str) -> Option<(&'static str, &'static str)> {
    TABLE.get(format!("{group}/{kind}").as_str()).copied()
}
