//! The values of the built-in variables and of other stacks' outputs.
//!
//! They are read once, when an input is accepted, and stored with it. So every step of a run, and every replay, sees
//! the same values.

use std::collections::BTreeMap;

use gco_aws::{Arn, Aws, Partition, secrets};
use gco_catalog::{Environment, Reference, suggestion};
use gco_cfn::Stack;

use crate::input::or_else;
use crate::{Error, Input};

/// Values by their reference as text.
pub(crate) type Facts = BTreeMap<String, String>;

/// The built-in variables that need no call to AWS. Fails if the environment is meant for another cluster.
pub(crate) fn known(input: &Input, environment: Option<&Environment>) -> Result<Facts, Error> {
    let name = environment.map_or("", |environment| &environment.name);
    let agreed = |what: &str, given: &str, wanted: Option<&String>| match wanted {
        Some(wanted) if !given.is_empty() && given != wanted => Err(Error::permanent(format!(
            "the environment {name} is for the {what} {wanted}, and this is {given}; choose another environment, or \
             correct its `{what}`"
        ))),
        _ => Ok(or_else(given, wanted.map_or("", String::as_str)).to_owned()),
    };
    let cluster = agreed("cluster", &input.cluster_name, environment.and_then(|it| it.cluster.as_ref()))?;
    let region = agreed("region", &input.region, environment.and_then(|it| it.region.as_ref()))?;
    let partition = if region.is_empty() { "" } else { Partition::of_region(&region).name };
    let facts =
        [("cluster_name", &*cluster), ("region", &region), ("partition", partition), ("environment", name)];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    Ok(facts.map(|(name, value)| (format!("var:{name}"), value.to_owned())).collect())
}

/// Reads from AWS, asking about each stack and about the cluster only once.
pub(crate) struct Reader<'a> {
    aws: Aws,
    /// `None` in a local run, whose cluster need not be an EKS cluster.
    cluster: Option<&'a str>,
    described: Option<Facts>,
    stacks: BTreeMap<String, Option<Facts>>,
}

impl<'a> Reader<'a> {
    pub fn new(aws: Aws, cluster: Option<&'a str>) -> Self {
        Self { aws, cluster, described: None, stacks: BTreeMap::new() }
    }

    /// `None` if AWS is not where the value comes from, or if it is `optional` and does not exist.
    pub async fn read(&mut self, reference: &Reference, optional: bool) -> Result<Option<String>, Error> {
        let found = match (reference, self.cluster) {
            (Reference::Output { stack, key }, _) => self.output(stack, key).await?,
            (Reference::Variable(name), Some(cluster))
                if matches!(name.as_str(), "account_id" | "vpc_id") =>
            {
                self.of_cluster(cluster, name).await?
            }
            _ => return Ok(None),
        };
        match found {
            Ok(value) => Ok(Some(value)),
            Err(_) if optional => Ok(None),
            Err(absence) => Err(Error::permanent(absence)),
        }
    }

    /// The inner error says what does not exist.
    async fn output(&mut self, stack: &str, key: &str) -> Result<Result<String, String>, Error> {
        let aws = Arn::parse(stack).map_or(self.aws.clone(), |arn| self.aws.in_region(arn.region));
        if !self.stacks.contains_key(stack) {
            self.stacks.insert(stack.to_owned(), Stack::outputs(&aws, stack).await?);
        }
        let Some(Some(outputs)) = self.stacks.get(stack) else {
            return Ok(Err(format!("there is no stack {stack} in {}; deploy it first", aws.region())));
        };
        match outputs.get(key) {
            // Whoever can change that stack must not be able to have our secrets read.
            Some(value) if secrets::text_has_references(value) => Err(Error::permanent(
                "this output holds a secret reference; output the secret's name, and write the reference around it",
            )),
            Some(value) => Ok(Ok(value.clone())),
            None => {
                let hint = suggestion(key, outputs.keys().map(String::as_str));
                Ok(Err(format!("the stack {stack} has no output {key}; {hint}")))
            }
        }
    }

    async fn of_cluster(&mut self, cluster: &str, name: &str) -> Result<Result<String, String>, Error> {
        if self.described.is_none() {
            let record = gco_eks::describe(&self.aws, cluster).await?;
            let account = record.as_ref().and_then(|record| Some(Arn::parse(record.arn()?)?.account));
            let vpc = record.as_ref().and_then(|record| record.resources_vpc_config()?.vpc_id());
            let facts = [("account_id", account), ("vpc_id", vpc)].into_iter();
            self.described =
                Some(facts.filter_map(|(name, value)| Some((name.into(), value?.into()))).collect());
        }
        Ok(self.described.as_ref().and_then(|facts| facts.get(name).cloned()).ok_or_else(|| {
            format!(
                "EKS has none for a cluster {cluster} in {}; check ClusterName and Region",
                self.aws.region()
            )
        }))
    }
}
