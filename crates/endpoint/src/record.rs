//! The record of what was published, kept in an SSM parameter.
//!
//! Endpoints carry no tags, so once the cluster and its load balancer are gone, only this record says which are ours.
//!
//! Invariants:
//! - An endpoint or a hostname parameter is recorded before it is made.
//! - It is dropped from the record only after it is gone.
//! - Only recorded endpoints are removed, unless the group is [`Target::exclusive`].
//! - A record of another format version is refused, and is never overwritten.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ssm::Client;
use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use gco_aws::{Aws, During, NoneIf};
use serde::{Deserialize, Serialize};

use crate::{Error, Target};

const VERSION: u64 = 1;
const STATUS: &str = "applied";

/// The endpoints and hostname parameters that may exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u64,
    /// Our load balancers' ARNs, by endpoint group.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// The regions that hold the hostname parameter.
    pub registry_regions: BTreeSet<String>,
    /// GCO's `addons status` takes this parameter for a status row, and fails if it has none.
    #[serde(default)]
    status: String,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            version: VERSION,
            groups: BTreeMap::new(),
            registry_regions: BTreeSet::new(),
            status: STATUS.to_owned(),
        }
    }
}

impl Record {
    fn decode(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        match &value["version"] {
            version if *version == VERSION => Self::deserialize(value).map_err(|error| error.to_string()),
            other => Err(format!("its format is version {other}, not {VERSION}")),
        }
    }
}

pub(crate) struct Parameter {
    client: Client,
    name: String,
}

impl Parameter {
    pub(crate) fn record(aws: &Aws, target: &Target) -> Self {
        Self::new(aws, &target.region, format!("/{}/addons/{}/_endpoints", target.project, target.region))
    }

    pub(crate) fn hostname(aws: &Aws, target: &Target, registry_region: &str) -> Self {
        Self::new(aws, registry_region, format!("/{}/alb-hostname-{}", target.project, target.region))
    }

    fn new(aws: &Aws, region: &str, name: String) -> Self {
        Self { client: Client::new(aws.in_region(region).config()), name }
    }

    pub(crate) async fn get(&self) -> Result<Option<String>, Error> {
        let answer = Box::pin(self.client.get_parameter().name(&self.name).send()).await;
        let answer = answer.during("ssm:GetParameter").map_err(|error| error.about(&self.name));
        Ok(answer.none_if("ParameterNotFound")?.and_then(|found| found.parameter?.value))
    }

    pub(crate) async fn put(&self, value: &str) -> Result<(), Error> {
        let call = self.client.put_parameter().name(&self.name).value(value).overwrite(true);
        let call = call.r#type(ParameterType::String).tier(ParameterTier::IntelligentTiering);
        Box::pin(call.send()).await.during("ssm:PutParameter").map_err(|error| error.about(&self.name))?;
        Ok(())
    }

    pub(crate) async fn delete(&self) -> Result<(), Error> {
        let answer = Box::pin(self.client.delete_parameter().name(&self.name).send()).await;
        let answer = answer.during("ssm:DeleteParameter").map_err(|error| error.about(&self.name));
        Ok(answer.none_if("ParameterNotFound").map(drop)?)
    }

    pub(crate) async fn read(&self) -> Result<Record, Error> {
        let text = self.get().await?;
        text.map_or_else(|| Ok(Record::default()), |text| Record::decode(&text))
            .map_err(|problem| self.bad(problem))
    }

    /// Stores `wanted` unless `stored` already equals it.
    pub(crate) async fn update(&self, stored: &mut Record, wanted: Record) -> Result<(), Error> {
        let wanted = Record { status: STATUS.to_owned(), ..wanted };
        if *stored != wanted {
            self.put(&serde_json::to_string(&wanted).map_err(|error| self.bad(error.to_string()))?).await?;
            *stored = wanted;
        }
        Ok(())
    }

    fn bad(&self, problem: String) -> Error {
        Error::Record { name: self.name.clone(), problem }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable_and_a_newer_one_is_refused() {
        let text =
            r#"{"version":1,"groups":{"group":["alb"]},"registry_regions":["us-east-2"],"status":"applied"}"#;
        let without_status = Record::decode(&text.replace(r#","status":"applied""#, "")).unwrap();
        assert_eq!(without_status, Record { status: String::new(), ..Record::decode(text).unwrap() });
        assert_eq!(serde_json::to_string(&Record::decode(text).unwrap()).unwrap(), text);
        assert_eq!(Record::decode(r#"{"version":2}"#).unwrap_err(), "its format is version 2, not 1");
        assert!(Record::decode("[]").is_err());
    }
}
