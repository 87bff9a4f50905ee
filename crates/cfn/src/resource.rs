//! The trait that a custom resource type implements, with its input and its outcome.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::answer::{self, Attributes};
use crate::current::Current;
use crate::{Error, Request, RequestType};

/// A custom resource type. Each call must be safe to repeat, since events can arrive twice and a
/// crashed call is made again with the state it had.
pub trait Resource: Send + Sync + Sized + 'static {
    /// Decoded by [`crate::properties::from_value`], without `ServiceToken` and `ServiceTimeout`.
    type Properties: DeserializeOwned + Send + Sync;
    /// What a pending call passes to the next. It is stored in the bucket.
    type State: Serialize + DeserializeOwned + Send + Sync;

    /// Whether a newer request stops an older one and waits for it. The lease for that is kept in the bucket.
    const NEEDS_LEASE: bool = true;

    /// Checks a Create's or Update's properties before any work.
    /// The Delete that follows a Create refused here succeeds without reaching [`Resource::delete`].
    fn validate(&self, _request: &Request, _properties: &Self::Properties) -> Result<(), Error> {
        Ok(())
    }

    /// Chooses the id before any work, so that the Delete after a failed Create can clean up.
    /// The Delete after a cancelled Create gets this id too, in place of the one that CloudFormation made up.
    fn physical_id(&self, request: &Request, _properties: &Self::Properties) -> String {
        format!("{}-{}", request.logical_id, request.resource_digest())
    }

    /// Whether an Update asks [`Resource::physical_id`] again. If that gives a new id and the Update succeeds,
    /// CloudFormation later deletes the old one.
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

    /// Makes the resource. Each of the three is called again for as long as it returns [`Outcome::Pending`].
    fn create(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send;

    /// Changes the resource, or makes its replacement: see [`Call::is_replacement`]. By default it calls
    /// [`Resource::create`].
    fn update(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send {
        self.create(call)
    }

    /// Removes the resource. It may follow a Create that failed half way, so what is missing is no error.
    fn delete(&self, call: Call<Self>) -> impl Future<Output = Result<Outcome<Self::State>, Error>> + Send;
}

/// The input of one call of a handler. A request that is pending takes several calls.
pub struct Call<R: Resource> {
    /// Which resource this is, and what is asked.
    pub request: Request,
    /// The id that a successful answer will carry.
    pub physical_id: String,
    /// The new properties, or on Delete the last ones.
    pub properties: R::Properties,
    /// On Update, unless they are invalid, as in the rollback of an Update that was refused.
    pub old_properties: Option<R::Properties>,
    /// From the last pending outcome; `None` on the first call.
    pub state: Option<R::State>,
    /// Return by this time. A call that runs well past it is dropped.
    pub deadline: Instant,
    /// A request still pending at this time fails, shortly before `ServiceTimeout` or the hour is up.
    pub give_up_at: Instant,
}

impl<R: Resource> Call<R> {
    /// Whether this Update makes a new resource, after which CloudFormation deletes the old one.
    pub fn is_replacement(&self) -> bool {
        self.request.request_type == RequestType::Update
            && self.request.physical_id.as_ref().is_some_and(|incoming| *incoming != self.physical_id)
    }

    /// Whether an earlier delivery of this request has succeeded. CloudFormation then relies on what it made, so a
    /// failure must not remove that.
    pub fn has_succeeded(&self) -> bool {
        Current::of(&self.request.stack_id).is_some_and(|current| current.origin.has_succeeded)
    }

    /// How many bytes of [`Attributes::encoded_len`] fit in the answer.
    pub fn room_for_attributes(&self) -> usize {
        answer::room_for_attributes(&self.request, &self.physical_id)
    }
}

/// How far one call of a handler got.
pub enum Outcome<S> {
    /// The request has succeeded. A Delete's attributes are ignored.
    Done(Attributes),
    /// Call the handler again later, perhaps in another invocation.
    Pending {
        /// Becomes [`Call::state`] in the next call.
        state: S,
        /// Is logged, and becomes the reason if time runs out.
        waiting_for: String,
        /// The pause before the next call. It is at least two seconds, and shrinks as the request's time runs out.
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
