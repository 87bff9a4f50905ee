//! `Custom::EmptyBucket`, which lets CloudFormation delete the provider's bucket.

use gco_aws::{Aws, Bucket};
use serde::Deserialize;
use tokio::time::Instant;

use crate::{Call, Error, Outcome, Request, Resource, Stack};

/// `Custom::EmptyBucket`: empties the provider's own bucket, versions too, when its stack is deleted.
pub struct EmptyBucket {
    aws: Aws,
    own_bucket: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    bucket_name: String,
}

impl EmptyBucket {
    /// The resource type in a template.
    pub const TYPE: &str = "Custom::EmptyBucket";

    /// Serves only the bucket that `STATE_BUCKET` names.
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), own_bucket: std::env::var("STATE_BUCKET").ok() }
    }
}

impl Resource for EmptyBucket {
    type Properties = Properties;
    type State = ();
    /// The lease would be written to the bucket that is being emptied, and a Create writes nothing.
    const NEEDS_LEASE: bool = false;

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), Error> {
        if self.own_bucket.as_ref() != Some(&properties.bucket_name) {
            return Err(Error::new("BucketName must be the provider's own bucket, which STATE_BUCKET names"));
        }
        Ok(())
    }

    async fn create(&self, _: Call<Self>) -> Result<Outcome<()>, Error> {
        Ok(Outcome::done())
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<()>, Error> {
        self.validate(&call.request, &call.properties)?;
        // A stack update that renames this resource also sends a Delete, and the bucket is then still in use.
        if !Stack::describe(&self.aws, &call.request.stack_id).await?.is_going() {
            return Ok(Outcome::done());
        }
        let bucket = Bucket::new(&self.aws, &call.properties.bucket_name);
        // Never pending: the waiter would store the request in the bucket that is being emptied.
        while Instant::now() < call.deadline {
            match bucket.purge_some("").await {
                Ok(0) => return Ok(Outcome::done()),
                Ok(versions) => tracing::info!(versions, "deleted"),
                Err(error) if error.has_code("NoSuchBucket") => return Ok(Outcome::done()),
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::new(format_args!(
            "{} is not empty yet; delete the stack again to carry on",
            bucket.name()
        )))
    }
}
