//! A cache of GET answers, for a piece of work that looks at the same objects more than once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use crate::Error;
use crate::transport::{Call, CallError};

/// Answers past this many bytes are not kept, and are simply read again.
const CAPACITY: usize = 24 << 20;

/// JSON text, which takes a tenth of the memory of its tree. An error is always a 404.
type Answer = Result<Arc<RawValue>, Error>;

#[derive(Default)]
pub(crate) struct ReadCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    answers: HashMap<(String, &'static str), Arc<OnceCell<Answer>>>,
    bytes: usize,
}

impl ReadCache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The kept answer to `call`, or else that of `send`. Callers that ask at the same time share one request.
    pub async fn answer(
        &self,
        call: &Call,
        send: impl Future<Output = Result<Box<RawValue>, CallError>>,
    ) -> Result<Arc<RawValue>, CallError> {
        let cell = self.entries().answers.entry(call.key()).or_default().clone();
        let fill = || async {
            match send.await {
                Err(failure) if failure.error.is_not_found() => Ok(Err(failure.error)),
                answer => answer.map(|answer| {
                    self.entries().charge(call, &answer);
                    Ok(answer.into())
                }),
            }
        };
        let answer = cell.get_or_try_init(fill).await?.clone();
        answer.map_err(|error| CallError { error, may_have_landed: false })
    }

    /// Keeps an answer that was learnt in another way.
    pub fn put(&self, call: &Call, answer: Box<RawValue>) {
        let (mut entries, answer) = (self.entries(), Arc::<RawValue>::from(answer));
        entries.answers.insert(call.key(), Arc::new(OnceCell::from(Ok(answer.clone()))));
        entries.charge(call, &answer);
    }

    pub fn has(&self, call: &Call) -> bool {
        self.entries().answers.contains_key(&call.key())
    }

    /// Forgets the object that `write` is about.
    pub fn forget(&self, write: &Call) {
        self.entries().answers.remove(&write.object_key());
    }
}

impl Entries {
    fn charge(&mut self, call: &Call, answer: &RawValue) {
        match self.bytes + answer.get().len() {
            bytes if bytes <= CAPACITY => self.bytes = bytes,
            _ => drop(self.answers.remove(&call.key())),
        }
    }
}
