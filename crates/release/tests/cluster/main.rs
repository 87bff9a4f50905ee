//! Releases on the test bed's API server: `scripts/bed run --no-aws -- cargo test -p gco-release`.

mod checking;
mod resuming;
mod support;
mod testing;
