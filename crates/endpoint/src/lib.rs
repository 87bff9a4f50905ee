//! Publishes a Gateway's load balancer to SSM and Global Accelerator, and takes it back.
//!
//! Each function works until its deadline and then returns [`Progress::Pending`], to be called again
//! with the same arguments, perhaps in another process. Each is safe to cancel, and writes nothing when
//! there is nothing to change. Transient errors are waited out; any other fails the call at once.

mod accelerator;
mod error;
mod load_balancer;
mod plan;
mod poll;
mod record;
mod settings;
mod steps;

pub use error::Error;
pub use gco_resume::Progress;
pub use load_balancer::Published;
pub use settings::{Gateway, HealthCheck, Target};
pub use steps::{Publication, cleanup, forget, load_balancers_left, publish, publish_and_report};
