//! Turns the API server's refusals into typed reasons, and into messages that are safe to show.
//!
//! Failed webhook calls, schema mismatches and immutable fields have no reason of their own in the API.
//! This is the one place that recognises them by their wording.

use serde_json::Value;

use crate::json::{items, text};
use crate::{ApiError, Reason};

const MAX_MESSAGE_CHARS: usize = 1500;
const SCHEMA_MISMATCH: &str = "failed to create typed patch object";
const UNDECLARED: &str = ": field not declared in schema";

/// `hidden` holds values that must not appear in the message.
pub(crate) fn decode(action: &str, code: u16, body: &[u8], hidden: &[String]) -> ApiError {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let causes = items(&status["details"]["causes"]);
    let mut message = match status["message"].as_str() {
        Some(_) if status["reason"] == "Invalid" && !causes.is_empty() => {
            causes.iter().map(describe_cause).collect::<Vec<_>>().join("; ")
        }
        Some(message) if message.contains(SCHEMA_MISMATCH) => without_found_values(message),
        Some(message) => message.to_owned(),
        None => format!("HTTP {code} {}", String::from_utf8_lossy(body).trim()),
    };
    let reason = classify(code, text(&status["reason"]), &message, causes);
    for value in hidden {
        message = message.replace(value, "***");
    }
    if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
        message.replace_range(end.., "...");
    }
    let unknown_path = code == 404 && status["details"]["name"].is_null();
    let fields = causes.iter().map(|cause| text(&cause["field"]).into()).collect();
    ApiError { action: action.into(), code, reason, message, fields, identity: None, unknown_path }
}

fn classify(code: u16, reason: &str, message: &str, causes: &[Value]) -> Reason {
    if message.starts_with("admission webhook ") && message.contains("denied the request") {
        return Reason::Denied;
    }
    if let Some((_, rest)) = message.split_once("failed calling webhook \"").filter(|_| code >= 500) {
        return Reason::WebhookUnreachable(rest.split('"').next().unwrap_or_default().into());
    }
    let immutable: Vec<_> = causes.iter().filter_map(immutable_field).collect();
    match code {
        401 => Reason::Unauthorized,
        403 => Reason::Forbidden,
        404 => Reason::NotFound,
        409 if reason == "AlreadyExists" => Reason::AlreadyExists,
        409 => Reason::Conflict,
        410 => Reason::Expired,
        413 => Reason::TooLarge,
        415 => Reason::UnsupportedMediaType,
        422 if !immutable.is_empty() => Reason::Immutable(immutable),
        400 | 422 => Reason::Invalid,
        429 => Reason::Throttled,
        500 if message.contains("request is too large") || message.contains("larger than max") => {
            Reason::TooLarge
        }
        500 if is_bad_object(message) => Reason::Invalid,
        408 | 500 | 502.. => Reason::Unavailable,
        _ => Reason::Other,
    }
}

/// Applies and strategic patches report these mistakes of the caller as internal errors.
fn is_bad_object(message: &str) -> bool {
    [
        SCHEMA_MISMATCH,
        "failed to convert new object",
        "failed to convert merged object",
        "unable to convert unstructured",
        "does not contain declared merge key",
        "unknown patch type",
        "doesn't match $setElementOrder",
    ]
    .iter()
    .any(|wording| message.contains(wording))
}

/// The field that a cause names, if it says that the field cannot change.
fn immutable_field(cause: &Value) -> Option<String> {
    let message = describe_cause(cause);
    ["immutable", "updates to ", "may not change", "may not be changed", "cannot change", "cannot be changed"]
        .iter()
        .any(|wording| message.contains(wording))
        .then(|| text(&cause["field"]).into())
}

/// A cause reads `Invalid value: <value>: <detail>`, where the value may be a whole pod template.
fn describe_cause(cause: &Value) -> String {
    // A refused pod update goes on with a diff of the pod.
    let message = text(&cause["message"]).lines().next().unwrap_or_default();
    let detail = ["Invalid value", "Unsupported value"]
        .iter()
        .find_map(|prefix| {
            Some(after_value(message.strip_prefix(prefix)?.strip_prefix(": ")?).unwrap_or(prefix))
        })
        .unwrap_or(message);
    // A custom resource's schema repeats the value: `must be of type date: "<value>"`.
    let detail = detail
        .split_once(": \"")
        .filter(|(rule, _)| rule.contains("must be of type"))
        .map_or(detail, |(rule, _)| rule);
    match text(&cause["field"]) {
        "" | "<nil>" => detail.into(),
        field => format!("{field}: {detail}"),
    }
}

/// What follows the first `: ` that is outside quotes and brackets.
fn after_value(message: &str) -> Option<&str> {
    let (mut depth, mut quoted, mut escaped) = (0_i32, false, false);
    for (at, character) in message.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth -= 1,
            ':' if depth == 0 && message[at..].starts_with(": ") => return Some(&message[at + 2..]),
            _ => {}
        }
    }
    // Some causes leave the value out.
    message.starts_with(char::is_alphabetic).then_some(message).filter(|detail| !detail.contains(['{', '"']))
}

fn without_found_values(message: &str) -> String {
    let lines = message.lines().map(|line| line.split_once(", got ").map_or(line, |(expected, _)| expected));
    lines.collect::<Vec<_>>().join("\n")
}

/// The paths, such as `.spec.containers[name="app"].colour`, that a refused apply calls undeclared.
pub(crate) fn undeclared_fields(message: &str) -> Vec<&str> {
    let paths = message.lines().filter_map(|line| line.strip_suffix(UNDECLARED));
    paths.map(|path| path.split_once("): ").map_or(path, |(_, path)| path).trim()).collect()
}

/// What an apply objects to in the form of a list, if it does: a repeated or missing key, or a null item. Any other
/// write accepts these.
pub(crate) fn list_fault(message: &str) -> Option<&str> {
    let is_fault =
        |line: &&str| line.contains("duplicate entries for key") || line.contains("associative list");
    message.lines().find(is_fault).map(|line| line.split_once("): ").map_or(line, |(_, fault)| fault).trim())
}

/// Whether a refusal comes from a namespace so new that its service account or quota status is still missing.
pub(crate) fn is_namespace_initializing(message: &str) -> bool {
    message.contains("error looking up service account") || message.contains("status unknown for quota")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invalid(message: &str) -> ApiError {
        let causes = json!([{"field": "spec.x", "message": message}]);
        let status = json!({"reason": "Invalid", "message": message, "details": {"causes": causes}});
        decode("apply it", 422, status.to_string().as_bytes(), &[])
    }

    #[test]
    fn echoed_values_are_dropped() {
        for value in
            [r#""a: \"hunter2\": b""#, r#"{"env":[{"value":"}: hunter2"}]}"#, "core.Pod{Name: hunter2}", "42"]
        {
            let error = invalid(&format!("Invalid value: {value}: field is immutable"));
            assert_eq!(error.message, "spec.x: field is immutable");
            assert_eq!(error.reason, Reason::Immutable(vec!["spec.x".into()]));
        }
    }

    #[test]
    fn a_value_that_a_schema_repeats_is_dropped() {
        let error = invalid(r#"Invalid value: "hunter2": x in body must be of type date: "hunter2""#);
        assert_eq!(error.message, "spec.x: x in body must be of type date");
    }

    #[test]
    fn a_value_cannot_pose_as_a_reason() {
        assert_eq!(invalid(r#"Invalid value: "immutable": must be a number"#).reason, Reason::Invalid);
    }

    #[test]
    fn a_denial_is_permanent_whatever_its_code() {
        let status = json!({"message": "admission webhook \"a.example\" denied the request: no"});
        assert_eq!(decode("apply it", 500, status.to_string().as_bytes(), &[]).reason, Reason::Denied);
    }

    #[test]
    fn a_proxy_error_page_is_transient_and_cut() {
        let error = decode("get it", 502, "é".repeat(9000).as_bytes(), &[]);
        assert_eq!(error.reason, Reason::Unavailable);
        assert!(error.message.chars().count() < 1600);
    }
}
