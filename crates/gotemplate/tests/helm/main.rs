//! Compares the engine with the `helm` on PATH, and checks its limits.

mod certificates;
mod fuzz;
mod generated;
mod judge;
mod limits;
#[path = "../../../../tests/fuzz/mutation.rs"]
mod mutation;
mod tables;
