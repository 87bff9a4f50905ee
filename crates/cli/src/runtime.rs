//! The async runtime, started only by the commands that use the network.

use anyhow::{Context, Result};

/// Runs `work` to its end on a new runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().build().context("cannot start threads")?;
    let result = runtime.block_on(Box::pin(work));
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
