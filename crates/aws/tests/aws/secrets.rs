use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gco_aws::{Redactor, secrets};
use serde_json::json;

use crate::loopback::Server;

fn stores() -> Server {
    Server::start(|request, _| {
        let call = request.json();
        let answer = match (call["SecretId"].as_str(), call["Name"].as_str()) {
            (Some("db"), _) => json!({ "SecretString": r#"{"user":"admin","pass":"hunter2!","port":5432}"# }),
            (Some("plain"), _) => json!({ "SecretString": "swordfish ((ssm:inner))" }),
            (_, Some(_)) if call["WithDecryption"] == true => json!({ "Parameter": { "Value": "t0ken" } }),
            _ => return (400, json!({ "__type": "ResourceNotFoundException" }).to_string()),
        };
        (200, answer.to_string())
    })
}

#[tokio::test]
async fn references_resolve_anywhere_and_each_secret_is_read_once() {
    let server = stores();
    let mut values = json!({
        "url": "pg://x:((secretsmanager:db#pass))@host:((secretsmanager:db#port))/",
        "list": [{ "deep": "(((ssm:arn:aws:ssm:eu-west-1:111122223333:parameter/t)))" }, 7, "$((1 + 2))"],
        "((ssm:key))": "((secretsmanager:plain))",
    });
    assert!(secrets::has_references(&values));
    let redactor = secrets::resolve(&server.aws("us-east-1").await, &mut values).await.unwrap();
    let expected = json!({
        "url": "pg://x:hunter2!@host:5432/",
        "list": [{ "deep": "(t0ken)" }, 7, "$((1 + 2))"],
        "((ssm:key))": "swordfish ((ssm:inner))",
    });
    assert_eq!(values, expected);
    assert_eq!(redactor.redact("bad password hunter2! for t0ken"), "bad password [redacted] for [redacted]");

    let requests = server.requests();
    assert_eq!(requests.len(), 3);
    let signed_for =
        |scope| requests.iter().any(|call| call.header("authorization").unwrap().contains(scope));
    assert!(signed_for("/eu-west-1/ssm/") && signed_for("/us-east-1/secretsmanager/"));
}

#[tokio::test]
async fn a_failure_names_the_reference_and_changes_nothing() {
    let server = stores();
    let aws = server.aws("us-east-1").await;
    for (text, expected) in [
        ("((secretsmanager:absent))", "((secretsmanager:absent)): secretsmanager:GetSecretValue failed"),
        ("((secretsmanager:db#nope))", "((secretsmanager:db#nope)): the secret has no such key"),
        ("((secretsmanager:plain#k))", "not a JSON object"),
        ("((ssm:unclosed", "malformed"),
        ("((ssm:))", "malformed"),
        ("((ssm:arn:aws:secretsmanager:us-east-1:1:secret:x))", "malformed"),
    ] {
        let original = json!(["((ssm:good))", text]);
        let mut values = original.clone();
        let error = secrets::resolve(&aws, &mut values).await.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("swordfish"), "{error}");
        assert_eq!(values, original);
    }
}

#[tokio::test]
async fn values_without_references_cost_no_call() {
    let server = stores();
    let mut values = json!({ "a": "((other:x)) {{resolve:ssm:x}} ${ssm:x} (("});
    assert!(!secrets::has_references(&values));
    assert!(secrets::resolve(&server.aws("us-east-1").await, &mut values).await.unwrap().is_empty());
    assert!(server.requests().is_empty());
}

#[test]
fn secrets_are_removed_however_they_are_spelled() {
    let mut redactor = Redactor::default();
    for secret in ["pä\"ss<word>-0123", "line one of key\nline two of key", "abcd", "cdef", ""] {
        redactor.add(secret);
    }
    assert_eq!(redactor.redact(r#"got "pä\"ss\u003cword\u003e-0123""#), r#"got "[redacted]""#);
    assert_eq!(
        redactor.redact("k: |\n  line one of key\n  line two of key"),
        "k: |\n  [redacted]\n  [redacted]"
    );
    assert_eq!(redactor.redact("é abcdef é"), "é [redacted] é");
    for prefix in ["", "u", "u:"] {
        let encoded = STANDARD.encode(format!("{prefix}pä\"ss<word>-0123@host"));
        assert!(redactor.redact(&encoded).contains("[redacted]"), "{prefix}");
    }
}

#[tokio::test]
async fn references_that_stand_for_too_much_text_are_refused() {
    let server =
        Server::start(|_, _| (200, json!({ "Parameter": { "Value": "s".repeat(8192) } }).to_string()));
    let original = json!({ "a": "((ssm:big))".repeat(1500), "b": ["((ssm:big))".repeat(1500)] });
    let mut values = original.clone();
    let error = secrets::resolve(&server.aws("us-east-1").await, &mut values).await.unwrap_err().to_string();
    assert!(error.contains("((ssm:big))") && error.contains("limit of 16 MiB"), "{error}");
    assert_eq!(values, original);
}

#[test]
fn a_secret_is_masked_in_the_forms_that_templates_give_it() {
    let redactor = Redactor::from_iter(["k3y!", "5432", r#"{"pass":"from-json"}"#, "db://u:from-a-url@h"]);
    let mut value = json!({
        "encoded": format!("auth={}", STANDARD.encode("user:k3y!@host")),
        "port": 5432,
        "k3y!": ["from-json", "from-a-url", "FROM-NOWHERE", 54321],
    });
    redactor.redact_value(&mut value);
    let expected = json!({
        "encoded": "auth=[redacted]=",
        "port": "[redacted]",
        "[redacted]": ["[redacted]", "[redacted]", "FROM-NOWHERE", 54321],
    });
    assert_eq!(value, expected);
}

#[test]
fn a_prefix_covers_names_as_the_iam_policy_does() {
    let cases = [
        ("gco/", "secretsmanager:gco/db", true),
        ("gco/", "secretsmanager:/gco/db", false),
        ("gco/", "secretsmanager:gcox", false),
        ("gco/", "secretsmanager:arn:aws:secretsmanager:eu-west-1:111122223333:secret:gco/db-AbCdEf", true),
        ("gco/", "ssm:/gco/db", true),
        ("gco/", "ssm:/prod/gco/db", false),
        ("gco/", "ssm:arn:aws:ssm:eu-west-1:111122223333:parameter/gco/db", true),
        ("gco/", "ssm:arn:aws:ssm:eu-west-1:111122223333:parameter/db", false),
        ("/gco/", "ssm:/gco/db", false),
        ("*", "ssm:db", true),
        ("team-*/gco/", "ssm:/team-a/gco/db", true),
        ("team-*/gco/", "ssm:/team-a/db", false),
    ];
    for (prefix, reference, covered) in cases {
        let value = json!([format!("(({reference}#a))"), {"b": format!("x(({reference}#b))")}]);
        let expected = if covered { vec![] } else { vec![format!("(({reference}))")] };
        assert_eq!(secrets::outside_prefix(&value, prefix).unwrap(), expected, "{prefix}");
    }
}
