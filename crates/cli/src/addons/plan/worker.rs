//! Has the provider's planner function make a plan.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_sdk_lambda::config::timeout::TimeoutConfig;
use bytes::Bytes;
use gco_aws::{Aws, Bucket, During};
use gco_catalog::Bundle;
use gco_converge::Input;
use gco_converge::planner::{Answer, FOLDER, Request};
use gco_resume::{Backoff, clock};
use serde_json::Value;

/// A little more than Lambda lets a function run.
const CALL_TIMEOUT: Duration = Duration::from_secs(930);
/// Lambda refuses calls while it attaches a new or a long idle function to its VPC.
const WAKE_TIMEOUT: Duration = Duration::from_secs(360);
const WAKING: [&str; 2] = ["ResourceNotReadyException", "ResourceConflictException"];

pub struct Planner {
    client: aws_sdk_lambda::Client,
    function: String,
    bucket: Bucket,
}

impl Planner {
    /// That of the provider which has this convergence machine and this bucket.
    pub fn new(aws: &Aws, machine: &str, bucket: Bucket) -> Self {
        let prefix = machine.rsplit(':').next().unwrap_or_default();
        let timeouts =
            TimeoutConfig::builder().operation_attempt_timeout(CALL_TIMEOUT).operation_timeout(CALL_TIMEOUT);
        let config = aws_sdk_lambda::config::Builder::from(aws.config()).timeout_config(timeouts.build());
        Self {
            client: aws_sdk_lambda::Client::from_conf(config.build()),
            function: format!("{}-planner", prefix.strip_suffix("-converge").unwrap_or(prefix)),
            bucket,
        }
    }

    /// With a `zip`, that replaces the input's bundle. What cannot be deleted afterwards expires.
    pub async fn plan(
        &self,
        mut input: Input,
        zip: Option<Bytes>,
        request: impl FnOnce(&Input) -> Result<Request>,
    ) -> Result<Answer> {
        let Some(zip) = zip else { return self.ask(&request(&input)?).await };
        let key = format!("{FOLDER}{:016x}/{}.zip", fastrand::u64(..), Bundle::digest(&zip));
        input.bundle = Some(self.bucket.url(&key).to_string());
        let request = request(&input)?;
        self.bucket.put(&key, zip).await?;
        let answer = self.ask(&request).await;
        let _ = self.bucket.delete(&key).await;
        answer
    }

    async fn ask(&self, request: &Request) -> Result<Answer> {
        let call =
            self.client.invoke().function_name(&self.function).payload(serde_json::to_vec(request)?.into());
        let (mut backoff, deadline) =
            (Backoff::new(Duration::from_secs(1), Duration::from_secs(10)), clock::after(WAKE_TIMEOUT));
        let answer = loop {
            match Box::pin(call.clone().send()).await.during("lambda:InvokeFunction") {
                Err(error)
                    if WAKING.iter().any(|code| error.has_code(code)) && backoff.pause(deadline).await => {}
                Err(error) if error.has_code("ResourceNotFoundException") => {
                    bail!("the provider has no function {}; update it with `gco deploy`", self.function)
                }
                answer => break answer.context(self.function.clone())?,
            }
        };
        let result: Value =
            serde_json::from_slice(answer.payload().map_or(&[], AsRef::as_ref)).unwrap_or_default();
        let text = |key| result[key].as_str().unwrap_or_default();
        match (answer.function_error(), text("errorType")) {
            (None, _) => {}
            (_, "Failed") => bail!("{}", text("errorMessage")),
            (_, kind) => bail!("{} ended with {kind}: {}", self.function, text("errorMessage")),
        }
        let stored = self.bucket.get(text("Key")).await?.context("the plan is gone from the bucket")?;
        let _ = self.bucket.delete(text("Key")).await;
        serde_json::from_slice(&stored.body).ok().context("the plan is a newer gco's; upgrade this one")
    }
}
