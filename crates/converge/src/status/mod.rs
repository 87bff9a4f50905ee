//! Status rows: the run's progress, mirrored to SSM for readers without cluster access.

mod board;
mod report;
mod row;

pub(crate) use self::board::SsmBoard;
pub use self::board::{Board, Silent};
pub use self::report::{Report, RunInfo, read};
pub use self::row::Row;
pub use crate::cloud::Deployment;
