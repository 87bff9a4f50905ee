//! Status rows: the run's progress, mirrored to SSM for readers without cluster access.

mod report;
mod row;
mod sink;

pub use self::report::{Report, RunInfo, newest_run, read};
pub use self::row::Row;
pub(crate) use self::sink::SsmSink;
#[deprecated = "renamed to `StatusSink`"]
pub use self::sink::StatusSink as Board;
pub use self::sink::{Silent, StatusSink};
pub use crate::cloud::Deployment;
