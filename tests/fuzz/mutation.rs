//! Seeded mutations of valid input, for the crates' fuzz tests. `FUZZ_SECONDS` asks for more than a short run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// Runs `case` with one seed after another. It says whether its input was accepted.
pub fn fuzz(case: impl Fn(&mut Rng) -> bool) {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let mut outcomes = [0; 2];
    for seed in (0..).take_while(|&seed| seed < 300 || Instant::now() < end) {
        let accepted = catch_unwind(AssertUnwindSafe(|| case(&mut Rng::with_seed(seed))));
        outcomes[usize::from(accepted.unwrap_or_else(|_| panic!("seed {seed} fails")))] += 1;
    }
    println!("{} refused, {} accepted", outcomes[0], outcomes[1]);
    assert!(!outcomes.contains(&0), "the mutations are too harsh or too mild");
}

/// Changes a few bytes, or puts in some of `pieces`, which are separated by `|`.
pub fn mutate_with(rng: &mut Rng, pieces: &str, original: impl AsRef<[u8]>) -> Vec<u8> {
    let pieces: Vec<&str> = pieces.split('|').chain(["|"]).collect();
    let mut bytes = original.as_ref().to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..4));
        match rng.u8(..8) {
            0 => bytes[start..end].fill_with(|| rng.u8(..)),
            1 => drop(bytes.drain(start..end)),
            _ => drop(bytes.splice(start..end, pieces[rng.usize(..pieces.len())].bytes())),
        }
    }
    bytes
}
