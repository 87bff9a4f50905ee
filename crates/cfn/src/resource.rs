use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::answer::{self, Attributes};
use crate::{Error, Request};

/// A custom resource type. Each call must be safe to repeat, since events can arrive twice and a
/// crashed call is made again with the state it had.
pub trait Resource: Send + Sync + Sized + 'static {
    /// Decoded by [`crate::properties::from_value`], without `ServiceToken` and `ServiceTimeout`.
    type Properties: DeserializeOwned + Send + Sync;
    /// What a pending call passes to the next. It is stored in the bucket.
    type State: Serialize + DeserializeOwned + Send + Sync;

    /// Checks a Create's or Update's properties before any work.
    /// The Delete that follows a Create refused here succeeds without reaching [`Resource::delete`].
    fn validate(&self, _request: &Request, _properties: &Self::Properties) -> Result<(), Error> {
        Ok(())
    }

    /// Chooses the id before any work, so that the Delete after a failed Create can clean up.
    fn physical_id(&self, request: &Request, _properties: &Self::Properties) -> String {
        format!("{}-{}", request.logical_id, request.resource_digest())
    }

    /// Whether an Update asks [`Resource::physical_id`] again. If that gives a new id and the Update
    /// succeeds, CloudFormation later deletes the old one.
    ///
    /// A failed Update always answers with the incoming id. Its rollback then has the two sets of
    /// properties swapped, and must remove what the failed attempt made. Derive the id from the
    /// properties, not from the request id, so that this rollback is no replacement.
    fn replaces(&self, _old: &Self::Properties, _new: &Self::Properties) -> bool {
        false
    }

    /// The id of the replacement that an Update needs, if any. Override it when that depends on what
    /// is live; it may read, but must not write.
    fn replacement_id(
        &self,
        request: &Request,
        old: Option<&Self::Properties>,
        new: &Self::Properties,
    ) -> impl Future<Output = Result<Option<String>, Error>> + Send {
        let replaced = old.is_some_and(|old| self.replaces(old, new));
        std::future::ready(Ok(replaced.then(|| self.physical_id(request, new))))
    }

    fn create(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send;

    /// Also called for a replacement: see [`Call::is_replacement`].
    fn update(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send {
        self.create(call)
    }

    fn delete(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send;
}

/// One turn at a request.
pub struct Call<R: Resource> {
    pub request: Request,
    /// The id that a successful answer will carry.
    pub physical_id: String,
    pub properties: R::Properties,
    /// On Update, unless they are invalid, as in the rollback of an Update that was refused.
    pub old_properties: Option<R::Properties>,
    /// From the last pending outcome; `None` on the first turn.
    pub state: Option<R::State>,
    /// Return by this time. A call that runs well past it is dropped.
    pub deadline: Instant,
    /// A request still pending at this time fails, shortly before `ServiceTimeout` or the hour is up.
    pub give_up_at: Instant,
}

impl<R: Resource> Call<R> {
    pub fn is_replacement(&self) -> bool {
        self.request.physical_id.as_ref().is_some_and(|incoming| *incoming != self.physical_id)
    }

    /// How many bytes of [`Attributes::encoded_len`] fit in the answer.
    pub fn room_for_attributes(&self) -> usize {
        answer::room_for_attributes(&self.request, &self.physical_id)
    }
}

pub enum Outcome<S> {
    Done(Attributes),
    /// `waiting_for` is logged, and becomes the reason if time runs out.
    Pending {
        state: S,
        waiting_for: String,
        interval: Duration,
    },
}

impl<S> Outcome<S> {
    /// Done, with no attributes.
    pub fn done() -> Self {
        Self::Done(Attributes::new())
    }

    /// Asks to be called again with `state` after `interval`, which is at least two seconds.
    pub fn pending(state: S, waiting_for: impl Into<String>, interval: Duration) -> Self {
        Self::Pending { state, waiting_for: waiting_for.into(), interval }
    }
}
