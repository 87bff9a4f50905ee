//! Buckets, secrets and tokens, against servers on loopback.

mod bucket;
mod loopback;
mod secrets;
mod tokens;
