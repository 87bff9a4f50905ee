//! Runs a handler so that its panic or hang cannot prevent the answer.

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use crate::Error;

/// How a handler can end without a result.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Panicked,
    Overran,
}

impl Fault {
    pub fn into_error(self) -> Error {
        match self {
            Self::Panicked => {
                Error::typed("Panic", "internal error: the handler panicked; please report this")
            }
            Self::Overran => Error::typed(
                "DeadlineExceeded",
                "the handler did not return in time. A call probably hung: \
                 check the function's network path to AWS and to the cluster",
            ),
        }
    }
}

/// Runs `work` on a thread of its own, so that even a loop that never yields cannot delay the answer.
/// After `cutoff` it is dropped at its next await.
pub(crate) async fn supervise<T: Send + 'static>(
    workers: &Handle,
    cutoff: Instant,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Fault> {
    let (_keep_going, abandoned) = oneshot::channel::<()>();
    let (runtime, work) = (workers.clone(), work.in_current_span());
    let thread = workers.spawn_blocking(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = abandoned => None,
                result = work => Some(result),
            }
        })
    });
    match timeout_at(cutoff, thread).await {
        Ok(Ok(Some(result))) => Ok(result),
        Ok(Err(_)) => Err(Fault::Panicked),
        Ok(Ok(None)) | Err(_) => Err(Fault::Overran),
    }
}
