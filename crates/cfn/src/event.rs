//! Decodes CloudFormation's custom-resource events.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use aws_lambda_events::cloudformation::CloudFormationCustomResourceRequest as Typed;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Error, properties};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Where [`salvage`] says why it had to leave a field out.
const UNREADABLE: &str = "GcoUnreadable";

/// Parses an event field by field if need be, so that a custom-resource request can be answered
/// although its properties nest too deeply or hold half of a surrogate pair.
pub(crate) fn salvage(raw: &RawValue) -> Result<Value, Error> {
    serde_json::from_str(raw.get()).or_else(|error| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
        if !fields.contains_key("ResponseURL") {
            return Err(Error::typed("InvalidEvent", format_args!("the event cannot be read: {error}")));
        }
        let readable = fields.into_iter().filter_map(|(name, raw)| match serde_json::from_str(raw.get()) {
            Ok(value) => Some((name, value)),
            // Unreadable old properties belong to an update that was refused. Its rollback must still succeed.
            Err(_) if name == "OldResourceProperties" => None,
            Err(error) => Some((UNREADABLE.to_owned(), format!("{name} cannot be read: {error}").into())),
        });
        Ok(Value::Object(readable.collect()))
    })
}

/// What CloudFormation asks for. A rollback uses the same three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestType {
    /// The resource is new in the stack.
    Create,
    /// Its properties have changed, or are being changed back.
    Update,
    /// It is leaving the stack, has been replaced, or its Create is being rolled back.
    Delete,
}

/// What CloudFormation says about a request, apart from the properties and the response URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Create, Update or Delete.
    pub request_type: RequestType,
    /// CloudFormation's id for the request. A retried deployment can reuse it.
    pub request_id: String,
    /// The stack's ARN.
    pub stack_id: String,
    /// The resource's name in the template.
    pub logical_id: String,
    /// Such as `Custom::HelmChart`.
    pub resource_type: String,
    /// The id that the resource had before this request; `None` on Create.
    pub physical_id: Option<String>,
}

impl Request {
    /// The name within the stack's ARN.
    pub fn stack_name(&self) -> &str {
        self.stack_id.split('/').nth(1).unwrap_or(&self.stack_id)
    }

    /// A hash of the stack's id and the logical id, as 32 hex digits. It is the same in every request for the
    /// resource.
    pub fn resource_digest(&self) -> String {
        short_digest(&[&self.stack_id, &self.logical_id])
    }

    /// A hash that also covers the request's id, as 32 hex digits. It is the same in every delivery and poll.
    pub fn digest(&self) -> String {
        short_digest(&[&self.stack_id, &self.request_id, &self.logical_id])
    }
}

pub(crate) fn short_digest(parts: &[&str]) -> String {
    hex::encode(&digest(&SHA256, parts.join("|").as_bytes()).as_ref()[..16])
}

/// The fields that an answer needs. They are read first and leniently, so that a malformed event is answered too. It
/// has no `Debug`, because the URL is a credential.
pub(crate) struct Envelope {
    pub response_url: String,
    pub stack_id: String,
    pub request_id: String,
    pub logical_id: String,
    pub physical_id: Option<String>,
}

impl Envelope {
    /// `None` if this is no custom-resource event.
    pub fn read(event: &Value) -> Option<Self> {
        let text = |name| event.get(name).and_then(Value::as_str).map(str::to_owned);
        Some(Self {
            response_url: text("ResponseURL")?,
            stack_id: text("StackId").unwrap_or_default(),
            request_id: text("RequestId").unwrap_or_default(),
            logical_id: text("LogicalResourceId").unwrap_or_default(),
            physical_id: text("PhysicalResourceId").filter(|id| !id.is_empty()),
        })
    }

    /// When CloudFormation made the request, to the second.
    pub fn signed_at(&self) -> Option<SystemTime> {
        let url = reqwest::Url::parse(&self.response_url).ok()?;
        let (_, date) = url.query_pairs().find(|(name, _)| name == "X-Amz-Date")?;
        date.parse::<jiff::Timestamp>().ok().filter(|time| time.as_second() > 0).map(SystemTime::from)
    }

    /// Equal for deliveries of one request. A retried deployment can reuse a request id, but has a new URL.
    pub fn key(&self) -> String {
        short_digest(&[&self.stack_id, &self.request_id, &self.logical_id, &self.response_url])
    }
}

/// A decoded event. The properties are still JSON, without those that CloudFormation reads itself.
pub(crate) struct Event {
    pub request: Request,
    pub properties: Value,
    pub old_properties: Option<Value>,
    pub service_timeout: Duration,
}

impl Event {
    pub fn decode(envelope: &Envelope, event: &Value) -> Result<Self, Error> {
        if let Some(problem) = event.get(UNREADABLE).and_then(Value::as_str) {
            return Err(Error::new(problem));
        }
        let mut event = event.clone();
        if let Some(fields) = event.as_object_mut() {
            // CloudFormation documents these as optional, but the event types require them.
            for name in ["ResourceProperties", "OldResourceProperties"] {
                fields.entry(name).or_insert_with(|| Map::new().into());
            }
        }
        let malformed = |detail: &dyn std::fmt::Display| {
            Error::new(format_args!("the event is not a custom-resource request: {detail}"))
        };
        let typed: Typed = properties::from_value(event).map_err(|error| malformed(&error))?;
        let (request_type, resource_type, properties, old) = match typed {
            Typed::Create(new) => (RequestType::Create, new.resource_type, new.resource_properties, None),
            Typed::Delete(gone) => (RequestType::Delete, gone.resource_type, gone.resource_properties, None),
            Typed::Update(change) => (
                RequestType::Update,
                change.resource_type,
                change.resource_properties,
                Some(change.old_resource_properties),
            ),
            _ => return Err(malformed(&"unknown RequestType")),
        };
        let seconds = properties.get("ServiceTimeout").cloned().map(properties::from_value::<u64>);
        let seconds = seconds.and_then(Result::ok).filter(|&seconds| seconds > 0);
        Ok(Self {
            request: Request {
                request_type,
                resource_type,
                request_id: envelope.request_id.clone(),
                stack_id: envelope.stack_id.clone(),
                logical_id: envelope.logical_id.clone(),
                physical_id: envelope.physical_id.clone().filter(|_| request_type != RequestType::Create),
            },
            properties: without_service_fields(properties),
            old_properties: old.map(without_service_fields),
            service_timeout: seconds.map_or(LONGEST_WAIT, Duration::from_secs).min(LONGEST_WAIT),
        })
    }
}

fn without_service_fields(mut properties: Value) -> Value {
    if let Some(fields) = properties.as_object_mut() {
        fields.remove("ServiceToken");
        fields.remove("ServiceTimeout");
    }
    properties
}
