//! A deployment's objects in the provider's bucket: the ledger, the stored inputs and bundles, and the history.

use std::time::Duration;

use gco_aws::{Aws, Bucket, Condition, S3Url};
use gco_catalog::Bundle;
use gco_resume::clock;

use super::{Deployment, ExecutionInput, Ledger, Parameters, parameter, setting};
use crate::{Error, Input, backoff, text};

/// A deployment's folder in the provider's bucket.
pub(crate) struct Records {
    pub bucket: Bucket,
    prefix: String,
}

impl Records {
    pub fn new(aws: &Aws, deployment: &Deployment) -> Result<Self, Error> {
        Ok(Self::in_bucket(aws, setting("STATE_BUCKET")?, deployment))
    }

    pub fn in_bucket(aws: &Aws, bucket: String, deployment: &Deployment) -> Self {
        Self { bucket: Bucket::new(aws, bucket), prefix: Self::prefix_of(deployment) }
    }

    pub fn prefix_of(deployment: &Deployment) -> String {
        format!("addons/{}/{}/", deployment.project, deployment.region)
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn ledger_url(&self) -> S3Url {
        self.bucket.url(&self.ledger_key())
    }

    /// Whether an address is one of this deployment's stored inputs, or its copy of the shipped files.
    pub fn holds(&self, address: &str) -> bool {
        address.starts_with(&self.bucket.url(&self.key("inputs/")).to_string())
    }

    /// Rebuilds a lost ledger from the last execution input in SSM. False if it is lost and its stack is unknown.
    ///
    /// The first release stored no stack id there; such an input is taken to be `requester`'s.
    pub async fn recover(&self, parameters: &Parameters, requester: Option<&str>) -> Result<bool, Error> {
        let ledger = self.ledger().await?;
        if ledger.has_owner() || ledger.is_being_cleared() {
            return Ok(true);
        }
        let input = parameters.get(parameter::INPUT).await?.and_then(|value| ExecutionInput::decode(&value));
        let Some(input) =
            input.filter(|input| input.input_ref.as_ref().is_some_and(|address| self.holds(address)))
        else {
            return Ok(true);
        };
        let Some(stack) = input.stack_id.as_deref().or(requester) else { return Ok(false) };
        tracing::warn!(ledger = %self.ledger_url(), "the ledger is lost; rebuilding it from SSM");
        let closed = parameters.get(parameter::FENCE).await?.is_some();
        let rebuild = |ledger: &mut Ledger| {
            if !ledger.has_owner() {
                ledger.recover(input.run(), &input.cluster_name, stack, closed);
            }
            Ok(true)
        };
        self.update(rebuild).await
    }

    fn ledger_key(&self) -> String {
        self.key("ledger.json")
    }

    async fn ledger_and_etag(&self) -> Result<(Ledger, Option<String>), Error> {
        let key = self.ledger_key();
        let Some(stored) = self.bucket.get(&key).await? else { return Ok((Ledger::default(), None)) };
        let ledger =
            serde_json::from_slice::<Ledger>(&stored.body).ok().filter(|it| it.version.is_readable());
        Ok((ledger.ok_or_else(|| Error::unreadable(self.bucket.url(&key)))?, Some(stored.etag)))
    }

    pub async fn ledger(&self) -> Result<Ledger, Error> {
        Ok(self.ledger_and_etag().await?.0)
    }

    /// Applies `change`, which must be idempotent, as one atomic step.
    pub async fn update<T>(&self, change: impl Fn(&mut Ledger) -> Result<T, Error>) -> Result<T, Error> {
        let (mut backoff, deadline) = (backoff(), clock::after(Duration::from_secs(30)));
        loop {
            let (before, etag) = self.ledger_and_etag().await?;
            let mut ledger = before.clone();
            let result = change(&mut ledger)?;
            let condition = etag.as_deref().map_or(Condition::Absent, Condition::ETag);
            let body = serde_json::json!(ledger).to_string();
            if ledger == before || self.bucket.put_if(&self.ledger_key(), body, condition).await?.is_some() {
                return Ok(result);
            }
            if !backoff.pause(deadline).await {
                return Err(Error::transient(format!("{} keeps changing", self.ledger_url())));
            }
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

    /// If `is_over` holds for the ledger, runs `others` and deletes the records. If not, a new stack has taken them.
    ///
    /// The ledger goes last: until then, a repeated delete still knows what it is finishing, and a new stack waits.
    pub async fn clear(
        &self,
        is_over: impl Fn(&Ledger) -> bool,
        others: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let begin =
            |ledger: &mut Ledger| Ok(is_over(ledger).then(|| ledger.begin_clearing(clock::now_millis())));
        if self.update(begin).await?.is_none() {
            return Ok(());
        }
        others.await?;
        for folder in ["history/", "inputs/", "bundles/"] {
            while self.bucket.purge_some(&self.key(folder)).await? > 0 {}
        }
        match self.ledger_and_etag().await? {
            (ledger, Some(etag)) if ledger.is_being_cleared() => {
                Ok(self.bucket.delete_if(&self.ledger_key(), &etag).await?)
            }
            _ => Ok(()),
        }
    }
}
