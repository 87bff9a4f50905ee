//! What each of the four resource types implements, and how its properties are decoded.

use std::time::Duration;

use gco_cfn::Attributes;
use gco_cfn::properties::from_value;
use gco_resume::Failure;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::context::Context;
use crate::properties::{COMMON, Common};

/// The result of work on a cluster, in which `?` passes up both waits and failures.
pub type Resumable<T> = gco_resume::Resumable<T, Failure>;

/// The properties of one resource type, and what they do to a cluster.
pub trait Kind: DeserializeOwned + Send + Sync + 'static {
    /// The names of its own properties.
    const PROPERTIES: &'static [&'static str];
    /// False if a Delete has nothing to do.
    const WRITES: bool = true;
    /// What one invocation passes to the next. It is stored in the bucket.
    type SavedState: Default + Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Validates the properties. Returns the parsed values in which secret references may occur.
    fn check(&self) -> Result<Value, Failure>;

    /// What the resource acts on, as part of its physical id. A change is a replacement.
    fn target(&self) -> String;

    /// Bounds the request as a whole.
    fn time_limit(&self, common: &Common) -> Option<Duration> {
        common.timeout.map(|timeout| timeout.0)
    }

    /// Serves a Create or an Update. `old` is given for an Update of the same target.
    fn converge(
        &self,
        old: Option<&Self>,
        context: &Context,
        saved: &mut Self::SavedState,
    ) -> impl Future<Output = Resumable<Attributes>> + Send;

    /// Removes what `context.id` names.
    fn remove(
        &self,
        context: &Context,
        saved: &mut Self::SavedState,
    ) -> impl Future<Output = Resumable<()>> + Send;
}

pub struct Properties<K> {
    pub common: Common,
    pub own: K,
    pub unknown: Vec<String>,
}

/// Decodes the map twice, because `#[serde(flatten)]` would hide the types that scalars are coerced to.
impl<'de, K: Kind> Deserialize<'de> for Properties<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::<String, Value>::deserialize(deserializer)?;
        let is_unknown = |name: &&String| !COMMON.iter().chain(K::PROPERTIES).any(|known| known == name);
        Ok(Self {
            unknown: fields.keys().filter(is_unknown).cloned().collect(),
            common: from_value(fields.clone().into()).map_err(D::Error::custom)?,
            own: from_value(fields.into()).map_err(D::Error::custom)?,
        })
    }
}
