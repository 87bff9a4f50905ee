//! Reads and writes the objects of one S3 bucket, with conditional writes.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::Client;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use bytes::Bytes;

use crate::{Aws, During, Error, NoneIf};

/// `s3://bucket/key`. The key may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct S3Url {
    /// The bucket's name.
    pub bucket: String,
    /// Taken literally: it is not percent-decoded.
    pub key: String,
}

impl FromStr for S3Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        text.strip_prefix("s3://")
            .map(|rest| rest.split_once('/').unwrap_or((rest, "")))
            .filter(|(bucket, _)| !bucket.is_empty() && bucket.bytes().all(legal))
            .map(|(bucket, key)| Self { bucket: bucket.to_owned(), key: key.to_owned() })
            .ok_or_else(|| Error::invalid("not an S3 address: write s3://BUCKET/KEY"))
    }
}

impl fmt::Display for S3Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

/// An object's content, with the ETag for a later conditional write.
#[derive(Clone)]
pub struct Stored {
    /// The whole object.
    pub body: Bytes,
    /// As S3 gives it, with its quotes. Pass it to [`Condition::ETag`].
    pub etag: String,
}

/// What must be at the key for a write to happen.
#[derive(Clone, Copy, Debug)]
pub enum Condition<'a> {
    /// No object.
    Absent,
    /// The object as it was when this ETag was read or written.
    ETag(&'a str),
}

/// One S3 bucket. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Bucket {
    client: Client,
    name: String,
}

impl Bucket {
    /// The most bytes that [`Bucket::get`] reads into memory.
    pub const DEFAULT_LIMIT: usize = 128 << 20;

    /// Makes no call. Each attempt may take 90 seconds, and a call with its retries 240.
    pub fn new(aws: &Aws, name: impl Into<String>) -> Self {
        // An attempt includes its upload, so it gets longer than other services' calls.
        let timeouts = aws.config().timeout_config().map(|timeouts| {
            timeouts
                .to_builder()
                .operation_attempt_timeout(Duration::from_secs(90))
                .operation_timeout(Duration::from_secs(240))
                .build()
        });
        let mut config = aws_sdk_s3::config::Builder::from(aws.config());
        config.set_timeout_config(timeouts);
        Self { client: Client::from_conf(config.build()), name: name.into() }
    }

    /// The name given to [`Bucket::new`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The `s3://` address of `key`, which need not exist.
    pub fn url(&self, key: &str) -> S3Url {
        S3Url { bucket: self.name.clone(), key: key.to_owned() }
    }

    /// `None` if there is no such key. S3 tells that only to a caller that has `s3:ListBucket`.
    pub async fn get(&self, key: &str) -> Result<Option<Stored>, Error> {
        self.get_within(key, Self::DEFAULT_LIMIT).await
    }

    /// As [`Bucket::get`], refusing an object of more than `limit` bytes.
    pub async fn get_within(&self, key: &str, limit: usize) -> Result<Option<Stored>, Error> {
        let call = self.client.get_object().bucket(&self.name).key(key);
        let about = |error: Error| error.about(self.url(key));
        let answer = Box::pin(call.send()).await.during("s3:GetObject").map_err(about);
        let Some(mut object) = answer.none_if("NoSuchKey")? else { return Ok(None) };
        let mut body = Vec::new();
        while let Some(chunk) = object.body.next().await {
            let chunk = chunk.map_err(|error| about(Error::interrupted("s3:GetObject", &error)))?;
            if body.len() + chunk.len() > limit {
                return Err(Error::invalid(format!("{} is larger than {limit} bytes", self.url(key))));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(Stored { body: body.into(), etag: object.e_tag.unwrap_or_default() }))
    }

    /// Writes the object whatever is there, and returns the new ETag.
    pub async fn put(&self, key: &str, body: impl Into<Bytes>) -> Result<String, Error> {
        self.write(key, self.client.put_object().body(body.into().into())).await
    }

    /// Returns the new ETag, or `None` if the condition did not hold. A retry of a write whose
    /// answer was lost also gives `None`, so read the object before concluding who won.
    pub async fn put_if(
        &self,
        key: &str,
        body: impl Into<Bytes>,
        condition: Condition<'_>,
    ) -> Result<Option<String>, Error> {
        let call = self.client.put_object().body(body.into().into());
        let call = match condition {
            Condition::Absent => call.if_none_match("*"),
            Condition::ETag(etag) => call.if_match(etag),
        };
        match self.write(key, call).await {
            Ok(etag) => Ok(Some(etag)),
            Err(error) => match error.code() {
                Some("PreconditionFailed" | "ConditionalRequestConflict" | "NoSuchKey") => Ok(None),
                _ => Err(error),
            },
        }
    }

    async fn write(&self, key: &str, call: PutObjectFluentBuilder) -> Result<String, Error> {
        let answer = Box::pin(call.bucket(&self.name).key(key).send()).await.during("s3:PutObject");
        Ok(answer.map_err(|error| error.about(self.url(key)))?.e_tag.unwrap_or_default())
    }

    /// Every key that starts with `prefix`, sorted.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, Error> {
        Ok(self.list_dated(prefix).await?.into_iter().map(|(key, _)| key).collect())
    }

    /// As [`Bucket::list`], with when each object was last written.
    pub async fn list_dated(&self, prefix: &str) -> Result<Vec<(String, Option<SystemTime>)>, Error> {
        let mut pages =
            self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let mut keys = Vec::new();
        while let Some(page) = pages.next().await {
            let page = page.during("s3:ListBucket").map_err(|error| error.about(self.url(prefix)))?;
            keys.extend(page.contents.into_iter().flatten().filter_map(|object| {
                Some((object.key?, object.last_modified.and_then(|time| time.try_into().ok())))
            }));
        }
        Ok(keys)
    }

    /// Succeeds if there is no such key. Older versions stay.
    pub async fn delete(&self, key: &str) -> Result<(), Error> {
        let answer = Box::pin(self.client.delete_object().bucket(&self.name).key(key).send()).await;
        answer.during("s3:DeleteObject").map(drop).map_err(|error| error.about(self.url(key)))
    }

    /// As [`Bucket::delete`], but leaves an object whose ETag is no longer `etag`.
    pub async fn delete_if(&self, key: &str, etag: &str) -> Result<(), Error> {
        let call = self.client.delete_object().bucket(&self.name).key(key).if_match(etag);
        match Box::pin(call.send()).await.during("s3:DeleteObject") {
            Err(error) if !matches!(error.code(), Some("PreconditionFailed" | "NoSuchKey")) => {
                Err(error.about(self.url(key)))
            }
            _ => Ok(()),
        }
    }

    /// Deletes up to 1,000 versions and delete markers under `prefix` for good, and returns how many.
    /// Call it until it returns 0.
    pub async fn purge_some(&self, prefix: &str) -> Result<usize, Error> {
        let about = |error: Error| error.about(self.url(prefix));
        let call = self.client.list_object_versions().bucket(&self.name).prefix(prefix).max_keys(1000);
        let page = Box::pin(call.send()).await.during("s3:ListBucketVersions").map_err(about)?;
        let versions = page.versions.into_iter().flatten().map(|entry| (entry.key, entry.version_id));
        let markers = page.delete_markers.into_iter().flatten().map(|entry| (entry.key, entry.version_id));
        let doomed: Vec<_> = versions
            .chain(markers)
            .filter_map(|(key, id)| ObjectIdentifier::builder().set_key(key).set_version_id(id).build().ok())
            .collect();
        let count = doomed.len();
        if count == 0 {
            return Ok(0);
        }
        let batch = Delete::builder().set_objects(Some(doomed)).quiet(true).build();
        let batch = batch.map_err(|error| Error::invalid(error.to_string()))?;
        let call = self.client.delete_objects().bucket(&self.name).delete(batch);
        let answer = Box::pin(call.send()).await.during("s3:DeleteObjectVersion").map_err(about)?;
        // DeleteObjects answers 200 even when it deleted nothing.
        match answer.errors().first() {
            None => Ok(count),
            Some(kept) => {
                let status = if kept.code() == Some("InternalError") { 500 } else { 200 };
                let error = Error::refused("s3:DeleteObjectVersion", status, kept.code(), kept.message());
                Err(error.about(self.url(kept.key().unwrap_or(prefix))))
            }
        }
    }
}
