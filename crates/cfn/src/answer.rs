//! Builds an answer that CloudFormation accepts, and delivers it.
//!
//! Invariants:
//! - An answer is at most 4,096 bytes. A long reason is shortened, and attributes that do not fit fail the request.
//! - A failed Update or Delete keeps the physical id that it came with, unless that is a placeholder.
//! - A Create that fails before it has made anything gets a placeholder id. [`crate::placeholder`] says what
//!   the Delete of that id does.
//! - Every try sends the same body. The response URL is a credential, and appears in no log or error.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use gco_resume::{Backoff, clock};
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::event::Envelope;
use crate::{Error, Request};

const MAX_BODY: usize = 4096;
const MAX_PHYSICAL_ID: usize = 1024;
const ATTEMPTS: u32 = 8;
/// The placeholder id of a resource whose Create made nothing.
const NEVER_CREATED: &str = "gco:never-created";
/// The placeholder that CDK's provider framework uses for the same purpose.
const NEVER_CREATED_BY_CDK: &str = "AWSCDK::CustomResourceProviderFramework::CREATE_FAILED";

/// What `Fn::GetAtt` can read. Return every advertised name, even if its value is empty.
#[derive(Clone, Default, PartialEq)]
pub struct Attributes {
    /// The values, by attribute name.
    pub data: BTreeMap<String, Value>,
    /// Masks the values in the console and the API.
    pub no_echo: bool,
}

impl Attributes {
    /// No attributes, and no masking.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an attribute, or replaces the one of that name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.data.insert(name.into(), value.into());
        self
    }

    /// Sets whether CloudFormation masks all the values.
    #[must_use]
    pub fn no_echo(mut self, no_echo: bool) -> Self {
        self.no_echo = no_echo;
        self
    }

    /// The size of the attributes as JSON, in bytes.
    pub fn encoded_len(&self) -> usize {
        serde_json::to_vec(&self.data).map_or(0, |json| json.len())
    }
}

pub(crate) fn is_never_created(physical_id: &str) -> bool {
    [NEVER_CREATED, NEVER_CREATED_BY_CDK].contains(&physical_id)
}

pub(crate) fn check_physical_id(id: String) -> Result<String, Error> {
    if id.is_empty() || escaped_len(&id) > MAX_PHYSICAL_ID {
        return Err(Error::new(format_args!(
            "the resource's names make a physical id of {} bytes, and CloudFormation takes 1 to {MAX_PHYSICAL_ID}",
            escaped_len(&id)
        )));
    }
    Ok(id)
}

pub(crate) fn room_for_attributes(request: &Request, physical_id: &str) -> usize {
    let mut body =
        frame("SUCCESS", [&request.stack_id, &request.request_id, &request.logical_id, physical_id]);
    body["NoEcho"] = true.into();
    body["Data"] = json!({});
    (MAX_BODY + "{}".len()).saturating_sub(body.to_string().len())
}

fn frame(status: &str, [stack, request, logical, physical]: [&str; 4]) -> Value {
    json!({
        "Status": status,
        "StackId": stack,
        "RequestId": request,
        "LogicalResourceId": logical,
        "PhysicalResourceId": physical,
    })
}

/// `chosen_id` is `None` if the request was refused before any work. `log` says where the log is.
pub(crate) fn body(
    envelope: &Envelope,
    chosen_id: Option<&str>,
    result: Result<Attributes, Error>,
    log: &str,
) -> String {
    let frame = |status, id: Option<&str>| {
        let id = id.unwrap_or(NEVER_CREATED);
        frame(status, [&envelope.stack_id, &envelope.request_id, &envelope.logical_id, id])
    };
    let incoming_id = envelope.physical_id.as_deref();
    let error = match result {
        Ok(attributes) => match success(frame("SUCCESS", chosen_id.or(incoming_id)), &attributes) {
            Ok(body) => {
                tracing::info!(status = "SUCCESS", "answering");
                return body;
            }
            Err(error) => error,
        },
        Err(error) => error,
    };
    tracing::error!(status = "FAILED", reason = error.message, "answering");
    let chosen_id = chosen_id.filter(|_| !error.nothing_created);
    // Keep the incoming id. CloudFormation takes a new id for a replacement, and would send a Delete for one of the
    // two.
    let id = incoming_id.filter(|id| !is_never_created(id)).or(chosen_id).or(incoming_id);
    failure(frame("FAILED", id), &error.message, log)
}

fn success(mut body: Value, attributes: &Attributes) -> Result<String, Error> {
    body["Data"] = json!(attributes.data);
    if attributes.no_echo {
        body["NoEcho"] = true.into();
    }
    let body = body.to_string();
    let sizes = attributes.data.iter().map(|(name, value)| (value.to_string().len(), name));
    match sizes.max() {
        Some((size, name)) if body.len() > MAX_BODY => Err(Error::new(format_args!(
            "the answer takes {} bytes, and CloudFormation accepts {MAX_BODY}; \
             its largest attribute, {name}, takes {size}. Return less",
            body.len()
        ))),
        _ => Ok(body),
    }
}

fn failure(mut body: Value, message: &str, log: &str) -> String {
    body["Reason"] = "".into();
    let room = MAX_BODY.saturating_sub(body.to_string().len());
    let whole = format!("{message} (see {log})");
    body["Reason"] = if escaped_len(&whole) <= room {
        whole
    } else {
        let pointer = format!(" (the full text is in {log})");
        let pointer = if escaped_len(&pointer) < room / 2 { pointer.as_str() } else { "" };
        shorten(message, room - escaped_len(pointer)) + pointer
    }
    .into();
    body.to_string()
}

/// Cuts the middle out of `text` so that it fits `room` bytes as JSON. An error names its object
/// at the start and its root cause at the end.
pub(crate) fn shorten(text: &str, room: usize) -> String {
    const GAP: &str = " [...] ";
    if escaped_len(text) <= room {
        return text.to_owned();
    }
    let half = room.saturating_sub(GAP.len()) / 2;
    let bytes_within = |characters: &mut dyn Iterator<Item = char>| -> usize {
        let mut used = 0;
        let fitting = characters.take_while(|&character| {
            used += escaped_char_len(character);
            used <= half
        });
        fitting.map(char::len_utf8).sum()
    };
    let head = &text[..bytes_within(&mut text.chars())];
    let tail = &text[text.len() - bytes_within(&mut text.chars().rev())..];
    format!("{head}{GAP}{tail}")
}

fn escaped_len(text: &str) -> usize {
    text.chars().map(escaped_char_len).sum()
}

fn escaped_char_len(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        '\0'..='\u{1f}' => 6,
        other => other.len_utf8(),
    }
}

/// PUTs the answer, through the proxy that the environment names, if any. Retries until `end`.
pub(crate) async fn deliver(url: &str, body: &str, end: Instant) -> Result<(), Error> {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(16));
    let mut attempt = 0;
    loop {
        attempt += 1;
        let left = end.saturating_duration_since(Instant::now());
        // One stalled connection must not use up the time of the attempts after it.
        let timeout = (left / 2).clamp(Duration::from_secs(1), Duration::from_secs(10));
        let Err(problem) = put(url, body, timeout).await else { return Ok(()) };
        tracing::warn!(attempt, problem, "the answer was not delivered");
        let left = end.saturating_duration_since(Instant::now());
        if attempt == ATTEMPTS || left < Duration::from_millis(100) {
            let message = format!("CloudFormation's response URL did not take the answer: {problem}");
            return Err(Error::typed("AnswerUndelivered", message));
        }
        backoff.pause(clock::after(left / 4)).await;
    }
}

async fn put(url: &str, body: &str, timeout: Duration) -> Result<(), String> {
    static CLIENT: LazyLock<Result<reqwest::Client, String>> = LazyLock::new(|| {
        // A connection kept while Lambda freezes the process is usually dead on waking.
        let builder = reqwest::Client::builder().pool_max_idle_per_host(0);
        builder.redirect(reqwest::redirect::Policy::none()).build().map_err(describe)
    });
    // The URL is signed for an empty content type.
    let request = CLIENT.clone()?.put(url).header(CONTENT_TYPE, "").body(body.to_owned());
    let status = request.timeout(timeout).send().await.map_err(describe)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("HTTP {status}")) }
}

fn describe(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let causes: Vec<_> =
        std::iter::successors(Some(error), |&e| e.source()).map(ToString::to_string).collect();
    causes.join(": ")
}
