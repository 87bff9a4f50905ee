//! `Custom::SsmValues`: SSM parameters of any region, as attributes. A dynamic reference reads only its own region.

use std::collections::BTreeMap;

use aws_sdk_ssm::Client;
use aws_sdk_ssm::types::ParameterType;
use gco_aws::{Aws, During, NoneIf};
use gco_cfn::{Attributes, Call, Error, Outcome, Request, Resource};
use serde::Deserialize;

/// Reads its parameters on Create and Update. A missing parameter or a `SecureString` fails the request.
pub struct SsmValues {
    aws: Aws,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    region: String,
    /// The parameter to read for each attribute.
    names: BTreeMap<String, String>,
    /// Changing it makes CloudFormation ask again.
    #[serde(default, rename = "Refresh")]
    _refresh: Option<String>,
}

impl SsmValues {
    /// The resource type in a template.
    pub const TYPE: &str = "Custom::SsmValues";

    /// Uses `aws`'s identity, in the region that each resource names.
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone() }
    }
}

impl Resource for SsmValues {
    type Properties = Properties;
    type State = ();

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), Error> {
        let legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if properties.region.contains('-') && properties.region.bytes().all(legal) {
            return Ok(());
        }
        Err(Error::new("Region: give an AWS region, such as us-east-2"))
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<()>, Error> {
        let Properties { region, names, .. } = &call.properties;
        let client = Client::new(self.aws.in_region(region).config());
        let mut attributes = Attributes::new();
        for (attribute, name) in names {
            let value = read(&client, name).await;
            let value =
                value.map_err(|cause| Error::new(format_args!("{attribute}: {name} in {region}: {cause}")));
            attributes = attributes.with(attribute, value?);
        }
        Ok(Outcome::Done(attributes))
    }

    async fn delete(&self, _: Call<Self>) -> Result<Outcome<()>, Error> {
        Ok(Outcome::done())
    }
}

/// A missing parameter is an error. As an empty value it would cause the manifests that use it to be skipped, and
/// their objects pruned.
async fn read(client: &Client, name: &str) -> Result<String, Error> {
    let answer = Box::pin(client.get_parameter().name(name).send()).await.during("ssm:GetParameter");
    let parameter = answer.none_if("ParameterNotFound")?.and_then(|found| found.parameter);
    if parameter.as_ref().is_some_and(|found| found.r#type() == Some(&ParameterType::SecureString)) {
        return Err(Error::new("it is a SecureString, and attributes are not secret; store it as a String"));
    }
    let value = parameter.and_then(|found| found.value);
    value.ok_or_else(|| {
        Error::new("there is no such parameter; create it, or give the stack the value itself")
    })
}
