//! What another Kubernetes version would break: the table of built-in APIs, and the checks that rest on it. No I/O.
//!
//! Only the CLI and the cluster provider use it, which keeps it out of the add-ons' functions.

mod finding;
mod table;
mod version;

pub use finding::{Finding, Problem};
pub use table::{api_versions, newest};
pub use version::{Minor, Upgrade};
