//! How large and how slow a download may be.

use std::time::Duration;

use gco_resume::Backoff;
use url::Url;

use crate::Error;
use crate::error::shown;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest silence in the middle of an answer.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// For one chart or file, with its index, login and retries.
pub(crate) const TOTAL_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) const INDEX: Limit = Limit { what: "a repository index", bytes: 100 << 20, compressible: true };
pub(crate) const ARCHIVE: Limit = Limit { what: "a chart", bytes: 50 << 20, compressible: false };
pub(crate) const PINNED: Limit = Limit { what: "a pinned file", bytes: 50 << 20, compressible: false };
pub(crate) const REGISTRY_REPLY: Limit =
    Limit { what: "an OCI manifest or tag list", bytes: 4 << 20, compressible: false };
pub(crate) const SIGNATURE: Limit = Limit { what: "a signature", bytes: 32 << 10, compressible: false };
pub(crate) const TOKEN_REPLY: Limit = Limit { what: "an OCI token", ..REGISTRY_REPLY };

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub what: &'static str,
    pub bytes: u64,
    /// Whether the server may compress it on the way. The limit then holds for both forms.
    pub compressible: bool,
}

impl Limit {
    pub(crate) fn check(self, size: u64, url: &Url) -> Result<(), Error> {
        match size > self.bytes {
            true => Err(Error::TooLarge { url: shown(url), what: self.what, limit: self.bytes }),
            false => Ok(()),
        }
    }

    pub(crate) fn append(self, body: &mut Vec<u8>, chunk: &[u8], url: &Url) -> Result<(), Error> {
        self.check((body.len() + chunk.len()) as u64, url)?;
        body.extend_from_slice(chunk);
        Ok(())
    }
}

/// Retries a transient failure three times, over about four seconds. The caller waits out longer outages.
pub(crate) async fn retry<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, Error> {
    Backoff::new(Duration::from_millis(600), Duration::from_secs(3)).retry(3, attempt).await
}
