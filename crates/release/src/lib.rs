//! Helm's install, upgrade, rollback and uninstall, on the same release records that Helm reads and writes.
//!
//! Every operation works until its deadline, and returns [`gco_resume::Progress::Pending`] if it is not done. A later
//! call with the same arguments continues it, also in another process and also after a crash.
//!
//! Start at [`upgrade_install`]. It asks `decide.rs` what the release needs, takes the Lease in `session.rs`, and runs
//! a new revision's stages in `rollout.rs`, which notes its progress in the journal of `journal.rs`.

mod adoption;
mod apply;
mod compare;
mod decide;
mod definitions;
mod details;
mod error;
mod existing;
mod former_hooks;
mod generated;
mod history;
mod hooks;
mod id;
mod inspect;
mod journal;
mod manifest;
mod operation;
mod outcome;
mod plan;
mod previous;
mod record;
mod render;
mod rollback;
mod rollout;
mod same_release;
mod secrets;
mod session;
mod spec;
mod store;
mod survey;
mod testing;
mod uninstall;
mod upgrade;

pub use adoption::disown;
pub use compare::{Comparison, compare, is_record_of, stored_crds, wanted};
pub use definitions::Definitions;
pub use details::{Details, baseline, details};
pub use error::Error;
pub use existing::{Existing, Rerender};
pub use id::ReleaseId;
pub use inspect::{Expected, Verification, current, history, list, objects, verify, verify_all};
pub use manifest::release_of;
#[expect(deprecated)]
pub use outcome::Removal;
pub use outcome::{Action, Outcome, Revision, Status, UninstallOutcome};
pub use plan::{Plan, plan, plan_uninstall};
pub use render::{render_offline, rendered_objects};
pub use rollback::rollback;
pub use secrets::mask_secrets;
pub use spec::{CrdPolicy, Labels, ReleaseSpec, RollbackSpec, Rollout, UninstallSpec};
pub use store::remove_label;
pub use survey::{Outline, RecordRef, records_in_use};
pub use testing::{TestReport, TestResult, TestSpec, test};
pub use uninstall::uninstall;
pub use upgrade::upgrade_install;
