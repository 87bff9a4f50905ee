//! The format version of a stored record.

use serde::{Deserialize, Serialize};

/// The version that a record was written in. A new record gets `NEWEST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version<const NEWEST: u32>(pub u32);

impl<const NEWEST: u32> Default for Version<NEWEST> {
    fn default() -> Self {
        Self(NEWEST)
    }
}

impl<const NEWEST: u32> Version<NEWEST> {
    /// False for a later gco's record, which this one might misread and then overwrite.
    pub fn is_readable(self) -> bool {
        self.0 <= NEWEST
    }
}
