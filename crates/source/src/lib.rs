//! Gets charts from repositories, OCI registries, S3 and local paths, and files pinned by digest.
//!
//! Name a chart with [`ChartSource::new`] and hand it to [`Fetcher::chart`]. Every download is bounded,
//! retried, verified against each digest that is known for it, and cached by digest in this process.
//! [`MirrorWriter`] copies charts to a place that [`Fetcher`] can use instead of their own, and [`ImageCopier`]
//! copies container images between registries.

mod cache;
mod cloud;
mod copy;
mod digest;
mod error;
mod fetcher;
mod found;
mod http;
mod index;
mod limits;
mod load;
mod location;
mod mirror;
mod reference;
mod registry;
mod repository;
mod session;
mod signature;
mod token;
mod version;

pub use copy::{CopiedImage, CopyEvent, ImageCopier};
pub use error::Error;
pub use fetcher::Fetcher;
pub use location::{Access, ChartSource, Credentials, Pin};
pub use mirror::{MirrorWriter, Mirrored};
