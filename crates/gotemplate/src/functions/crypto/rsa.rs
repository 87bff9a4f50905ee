//! RSA keys, searched for on several cores at once.
//!
//! The time to find one is random, so the first of two searches ends much sooner than either alone. The other's key is
//! kept for the next caller, as charts usually want a few. No key is handed out twice.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use rcgen::{KeyPair, RsaKeySize};

const MOST_SEARCHES: usize = 4;

pub(super) static BITS_2048: Searches = Searches::new(RsaKeySize::_2048);
pub(super) static BITS_4096: Searches = Searches::new(RsaKeySize::_4096);

type Outcome = Result<KeyPair, rcgen::Error>;

pub(super) struct Searches {
    size: RsaKeySize,
    state: Mutex<State>,
    ended: Condvar,
}

struct State {
    running: usize,
    found: Vec<Outcome>,
}

impl Searches {
    const fn new(size: RsaKeySize) -> Self {
        Self { size, state: Mutex::new(State { running: 0, found: Vec::new() }), ended: Condvar::new() }
    }

    pub fn take(&'static self) -> Outcome {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_SEARCHES);
        let mut state = self.lock();
        loop {
            if let Some(outcome) = state.found.pop() {
                return outcome;
            }
            while state.running < cores && thread::Builder::new().spawn(|| self.search_and_report()).is_ok() {
                state.running += 1;
            }
            if state.running == 0 {
                drop(state);
                return self.search();
            }
            state = self.ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn search(&self) -> Outcome {
        KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, self.size)
    }

    fn search_and_report(&self) {
        let outcome = self.search();
        let mut state = self.lock();
        state.running -= 1;
        state.found.push(outcome);
        self.ended.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn callers_at_the_same_time_never_get_the_same_key() {
        let take_two = || [(); 2].map(|()| BITS_2048.take().unwrap().serialize_der());
        let callers = [(); 3].map(|()| thread::spawn(take_two));
        let keys: HashSet<_> = callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect();
        assert_eq!(keys.len(), 6);
    }
}
