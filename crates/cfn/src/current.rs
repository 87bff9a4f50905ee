//! What the dispatcher knows about the request that the running handler serves.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Request;

tokio::task_local! {
    static CURRENT: Current;
}

/// How a request came about. It is stored with a pending request.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    pub received: Option<SystemTime>,
    /// It is the Delete of a placeholder id, and so undoes a Create whatever the stack's status.
    pub undoes_create: bool,
    /// That Create may have made nothing, so the Delete must not fail.
    pub best_effort: bool,
    /// It is an Update that reverses the one before it, and so may be a rollback.
    pub reverts: bool,
    /// An earlier delivery of it has succeeded.
    pub has_succeeded: bool,
    /// Whether that delivery found the stack rolling back, if it looked.
    pub was_rollback: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Current {
    pub request: Request,
    pub origin: Origin,
    pub writes: Writes,
    pub saw_rollback: SawRollback,
}

/// Whether a request's handler has found its stack rolling back, if it has looked.
#[derive(Clone, Default)]
pub(crate) struct SawRollback(Arc<Mutex<Option<bool>>>);

impl SawRollback {
    pub fn note(&self, is_rolling_back: bool) {
        let mut saw = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *saw = (*saw).max(Some(is_rolling_back));
    }

    pub fn get(&self) -> Option<bool> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Current {
    pub fn scope<F: Future>(self, handler: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, handler)
    }

    /// `None` outside a custom resource's handler, or if the request is another stack's.
    pub fn of(stack_id: &str) -> Option<Self> {
        CURRENT.try_with(Clone::clone).ok().filter(|current| current.request.stack_id == stack_id)
    }
}

/// The writes of one call of a handler. Reporting them is optional, and has two effects: a superseded call makes no
/// further write, and the Delete of a cancelled Create that made none succeeds without reaching the handler.
#[derive(Clone, Default)]
pub struct Writes(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The handler has started, and does not report its writes.
    unreported: bool,
    last: Option<Instant>,
    closed: bool,
}

impl Writes {
    /// Promises that the running handler calls [`Writes::begin`] before each of its writes.
    pub fn report() -> Self {
        let writes = CURRENT.try_with(|current| current.writes.clone()).unwrap_or_default();
        writes.state().unreported = false;
        writes
    }

    /// Notes that a write is about to be sent. It never returns once the request is superseded.
    pub async fn begin(&self) {
        let closed = {
            let mut state = self.state();
            if !state.closed {
                state.last = Some(Instant::now());
            }
            state.closed
        };
        if closed {
            std::future::pending().await
        }
    }

    /// Whether this call may have written.
    pub fn any(&self) -> bool {
        self.latest().is_some()
    }

    /// The latest time at which a write may have been sent.
    pub(crate) fn latest(&self) -> Option<Instant> {
        let state = self.state();
        if state.unreported { Some(Instant::now()) } else { state.last }
    }

    pub(crate) fn open(&self) {
        self.state().unreported = true;
    }

    pub(crate) fn close(&self) {
        self.state().closed = true;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
