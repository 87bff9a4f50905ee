//! Interfaces that exist for callers written against GCO's Python functions, or against gco's first release.
//!
//! A *single action* is one step that is invoked on its own, with its input in the event and no run around it. It
//! takes the step's Lease and respects the fence, but records no progress, and returns GCO's result JSON.
//!
//! A new step or field needs nothing here.

mod actions;
mod credentials;
pub(crate) mod direct;
pub(crate) mod first_machine;
mod results;
pub mod standalone;
