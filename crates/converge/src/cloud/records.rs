use gco_aws::{Aws, Bucket, Condition, S3Url};
use gco_catalog::Bundle;

use super::{Deployment, Ledger, setting};
use crate::clock::{self, Backoff};
use crate::{Error, Input, text};

/// A deployment's folder in the provider's bucket.
pub(crate) struct Records {
    bucket: Bucket,
    prefix: String,
}

impl Records {
    pub fn new(aws: &Aws, deployment: &Deployment) -> Result<Self, Error> {
        let prefix = format!("addons/{}/{}/", deployment.project, deployment.region);
        Ok(Self { bucket: Bucket::new(aws, setting("STATE_BUCKET")?), prefix })
    }

    fn ledger_key(&self) -> String {
        format!("{}ledger.json", self.prefix)
    }

    async fn ledger_and_etag(&self) -> Result<(Ledger, Option<String>), Error> {
        let key = self.ledger_key();
        let Some(stored) = self.bucket.get(&key).await? else { return Ok((Ledger::default(), None)) };
        let ledger = serde_json::from_slice(&stored.body).ok().filter(Ledger::is_readable);
        Ok((ledger.ok_or_else(|| Error::unreadable(self.bucket.url(&key)))?, Some(stored.etag)))
    }

    pub async fn ledger(&self) -> Result<Ledger, Error> {
        Ok(self.ledger_and_etag().await?.0)
    }

    /// Applies `change`, which must be idempotent, as one atomic step.
    pub async fn update<T>(&self, change: impl Fn(&mut Ledger) -> Result<T, Error>) -> Result<T, Error> {
        let (mut backoff, deadline) = (Backoff::new(), clock::from_now(30));
        loop {
            let (before, etag) = self.ledger_and_etag().await?;
            let mut ledger = before.clone();
            let result = change(&mut ledger)?;
            let condition = etag.as_deref().map_or(Condition::Absent, Condition::ETag);
            let body = serde_json::json!(ledger).to_string();
            if ledger == before || self.bucket.put_if(&self.ledger_key(), body, condition).await?.is_some() {
                return Ok(result);
            }
            if tokio::time::Instant::now() >= deadline {
                return Err(Error::transient(format!(
                    "{} keeps changing",
                    self.bucket.url(&self.ledger_key())
                )));
            }
            backoff.sleep_within(deadline).await;
        }
    }

    /// Stores an input under its digest and returns its address.
    pub async fn store_input(&self, input: &Input) -> Result<String, Error> {
        self.store(input.encode().into_bytes(), "json").await
    }

    pub async fn store_bundle(&self, bundle: &Bundle) -> Result<String, Error> {
        self.store(bundle.to_zip()?, "zip").await
    }

    async fn store(&self, body: Vec<u8>, extension: &str) -> Result<String, Error> {
        let key = format!("{}inputs/{}.{extension}", self.prefix, text::sha256(&body));
        self.bucket.put(&key, body).await?;
        Ok(self.bucket.url(&key).to_string())
    }

    pub async fn load_input(aws: &Aws, address: &str) -> Result<Input, Error> {
        let url: S3Url = address.parse()?;
        let stored = Bucket::new(aws, url.bucket).get(&url.key).await?;
        let stored =
            stored.ok_or_else(|| Error::superseded(format!("superseded: a teardown removed {address}")))?;
        Input::decode(&stored.body).ok_or_else(|| Error::unreadable(address))
    }

    /// The ledger goes last: until then, a repeated delete still knows what it is finishing.
    pub async fn clear(&self) -> Result<(), Error> {
        while self.bucket.purge_some(&format!("{}inputs/", self.prefix)).await? > 0 {}
        Ok(self.bucket.delete(&self.ledger_key()).await?)
    }
}
