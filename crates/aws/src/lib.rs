//! SDK set-up, partitions, EKS tokens and secret references.

mod arn;
mod bucket;
mod ec2;
mod error;
mod partition;
pub mod secrets;
pub mod security_groups;
mod session;
pub mod subnets;
mod token;

pub use arn::Arn;
pub use bucket::{Bucket, Condition, S3Url, Stored};
pub use error::{During, Error, NoneIf};
pub use partition::Partition;
pub use secrets::Redactor;
pub use session::{Aws, install_crypto_provider};
pub use token::{EksToken, EksTokens};
