//! The input of a Step Functions execution, and its copy in SSM.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use serde::{Deserialize, Serialize};

use super::{Deployment, Parameters, parameter};
use crate::state::RunId;
use crate::{Error, text};

/// An execution's input. It holds only the address of the stack's [`crate::Input`], because that may hold secrets and
/// execution history is widely readable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ExecutionInput {
    pub cluster_name: String,
    pub region: String,
    pub registry_region: String,
    pub project_name: String,
    pub epoch: u64,
    pub generation: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment_token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint_group_arn: Option<String>,
    /// The input's `s3://` address. A teardown has none: it goes by the cluster's inventory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_ref: Option<String>,
    /// A token that no earlier attempt had makes this one repeat the finished steps too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete_timeout_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lift_fence: Option<bool>,
    /// The stack is rolling back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undoing: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_id: Option<String>,
    /// The placeholders that the stack's last properties supplied, and these do not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<String>,
}

impl ExecutionInput {
    pub fn from_event(event: &serde_json::Value) -> Result<Self, Error> {
        gco_cfn::properties::from_value(event.clone()).map_err(|error| {
            Error::permanent(format!(
                "the execution's input: {error}; copy an earlier execution's, or run `gco addons install`"
            ))
        })
    }

    pub fn run(&self) -> RunId {
        RunId { epoch: self.epoch, generation: self.generation }
    }

    pub fn deployment(&self) -> Deployment {
        Deployment { project: self.project_name.clone(), region: self.region.clone() }
    }

    /// The provider's bucket, which has the input and the deployment's records.
    pub fn bucket(&self) -> Result<String, Error> {
        Ok(self.input_ref.as_deref().unwrap_or_default().parse::<gco_aws::S3Url>()?.bucket)
    }

    pub fn canonical(&self) -> String {
        text::canonical_json(&serde_json::json!(self))
    }

    /// Stores it for `gco addons install`, as base64 of zlib, since SSM would read `{{ }}` in it as a reference.
    pub async fn store(&self, parameters: &Parameters) -> Result<(), Error> {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Compression::best());
        let packed = encoder.write_all(self.canonical().as_bytes()).and_then(|()| encoder.finish());
        let packed =
            packed.map_err(|error| Error::permanent(format!("cannot compress the input: {error}")))?;
        parameters.put(parameter::INPUT, &BASE64_STANDARD.encode(packed)).await
    }

    pub async fn load(parameters: &Parameters) -> Result<Self, Error> {
        let path = parameters.path(parameter::INPUT);
        let value = parameters.get(parameter::INPUT).await?.ok_or_else(|| {
            Error::permanent(format!(
                "{path} does not exist; check the project and region, or deploy the add-ons stack"
            ))
        })?;
        Self::decode(&value).ok_or_else(|| {
            Error::permanent(format!(
                "{path} was not written by this provider; update the add-ons stack to rewrite it"
            ))
        })
    }

    pub fn decode(value: &str) -> Option<Self> {
        if value.trim_start().starts_with('{') {
            return serde_json::from_str(value).ok();
        }
        let packed = BASE64_STANDARD.decode(value.trim()).ok()?;
        serde_json::from_reader(flate2::read::ZlibDecoder::new(packed.as_slice()).take(256 << 10)).ok()
    }
}
