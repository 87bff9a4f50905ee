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

/// Runs `work` to its end, or until Ctrl-C. Its Leases are then released, which spares the next command a wait.
pub async fn until_interrupted<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    tokio::select! {
        ended = work => return Ok(ended),
        Ok(()) = tokio::signal::ctrl_c() => {}
    }
    gco_k8s::Lease::await_dropped().await;
    anyhow::bail!("interrupted; run the same command again to continue")
}
