//! A deployment's SSM parameters.

use std::collections::BTreeMap;

use aws_sdk_ssm::Client;
use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use gco_aws::{Aws, During, NoneIf};

use crate::Error;

/// The parameters beside the status rows.
pub(crate) mod parameter {
    pub const INPUT: &str = "_input";
    pub const EXECUTION: &str = "_execution";
    pub const FENCE: &str = "_teardown";
    pub const ABANDON: &str = "_abandon";
    /// Written and deleted by the endpoint crate.
    pub const ENDPOINTS: &str = "_endpoints";
}

const NAMES_PER_DELETE: usize = 10;

/// One project's add-ons in one region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deployment {
    /// The stack's `ProjectName`.
    pub project: String,
    /// The cluster's region, where the parameters are too.
    pub region: String,
}

impl Deployment {
    /// The SSM path of its parameters.
    pub fn root(&self) -> String {
        format!("/{}/addons/{}", self.project, self.region)
    }
}

/// The parameters under a deployment's root, by their last name.
#[derive(Clone)]
pub(crate) struct Parameters {
    client: Client,
    root: String,
}

impl Parameters {
    pub fn new(aws: &Aws, deployment: &Deployment) -> Self {
        Self { client: Client::new(aws.in_region(&deployment.region).config()), root: deployment.root() }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        let call = self.client.get_parameter().name(self.path(name));
        let answer = Box::pin(call.send()).await.during("ssm:GetParameter").none_if("ParameterNotFound");
        Ok(answer.map_err(|error| error.about(self.path(name)))?.and_then(|answer| answer.parameter?.value))
    }

    pub async fn put(&self, name: &str, value: &str) -> Result<(), Error> {
        let call = self.client.put_parameter().name(self.path(name)).value(value).overwrite(true);
        // This tier can also overwrite an advanced parameter that an earlier tool left.
        let call = call.r#type(ParameterType::String).tier(ParameterTier::IntelligentTiering);
        let answer = Box::pin(call.send()).await.during("ssm:PutParameter");
        answer.map(drop).map_err(|error| error.about(self.path(name)).into())
    }

    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        let call = self.client.delete_parameter().name(self.path(name));
        let answer = Box::pin(call.send()).await.during("ssm:DeleteParameter").none_if("ParameterNotFound");
        answer.map(drop).map_err(|error| error.about(self.path(name)).into())
    }

    pub async fn list(&self) -> Result<BTreeMap<String, String>, Error> {
        let prefix = self.path("");
        let mut pages = self.client.get_parameters_by_path().path(&prefix).into_paginator().send();
        let mut values = BTreeMap::new();
        while let Some(page) = pages.next().await {
            let page = page.during("ssm:GetParametersByPath").map_err(|error| error.about(&self.root))?;
            values.extend(page.parameters.into_iter().flatten().filter_map(|parameter| {
                Some((parameter.name?.strip_prefix(&prefix)?.to_owned(), parameter.value?))
            }));
        }
        Ok(values)
    }

    pub async fn delete_all(&self, names: &[String]) -> Result<(), Error> {
        for batch in names.chunks(NAMES_PER_DELETE) {
            let paths = batch.iter().map(|name| self.path(name)).collect();
            let call = self.client.delete_parameters().set_names(Some(paths));
            Box::pin(call.send())
                .await
                .during("ssm:DeleteParameters")
                .map_err(|error| error.about(&self.root))?;
        }
        Ok(())
    }
}
