//! Reach an EKS cluster's API server with an IAM identity.

mod connect;
mod error;
mod owner;
mod tokens;

pub use connect::{connect, connect_as, describe, is_gone};
pub use error::Error;
pub use owner::{OWNER_TAG, Owner};
