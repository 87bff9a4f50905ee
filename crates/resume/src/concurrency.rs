//! Many requests, a few at a time.

use futures::future::join_all;
use tokio::sync::Semaphore;

/// Requests that one operation keeps in flight. It also bounds how many large objects, such as CRDs, are in memory.
pub const CONCURRENCY: usize = 8;

/// Runs `work` [`CONCURRENCY`] at a time, and returns the results in order. A slow one holds up no other.
// A `Vec`, because the compiler cannot prove a future `Send` that holds an iterator with a borrowing closure.
pub async fn concurrently<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    let permits = &Semaphore::new(CONCURRENCY);
    let mut limited = Vec::new();
    for future in work {
        limited.push(async move {
            let _permit = permits.acquire().await;
            future.await
        });
    }
    join_all(limited).await
}

/// As [`concurrently`], with the first error. All the work ends before that is returned, so no write is left in flight.
pub async fn try_concurrently<T, E>(work: Vec<impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    concurrently(work).await.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn work_is_bounded_and_all_of_it_ends_before_the_first_error_is_returned() {
        let (running, most, ended) = (&Cell::new(0), &Cell::new(0), &Cell::new(0));
        let work = (0..50).map(|number| async move {
            running.set(running.get() + 1);
            most.set(most.get().max(running.get()));
            tokio::time::sleep(std::time::Duration::from_millis(10 - number % 10)).await;
            running.set(running.get() - 1);
            ended.set(ended.get() + 1);
            if number < 3 { Ok(number) } else { Err(number) }
        });
        assert_eq!(try_concurrently(work.collect()).await, Err(3));
        assert_eq!((most.get(), ended.get()), (CONCURRENCY, 50));
    }
}
