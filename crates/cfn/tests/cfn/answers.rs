use std::time::Duration;

use serde_json::{Value, json};

use crate::probe::{Rig, SIGNATURE, reason};

fn update(rig: &Rig, id: &str, old: &Value, new: &Value) -> Value {
    let mut event = rig.event("Update", Some(id), new.clone());
    event["OldResourceProperties"] = old.clone();
    event
}

#[tokio::test(flavor = "multi_thread")]
async fn attributes_are_returned_and_can_be_masked() {
    let rig = Rig::new(None, 0);
    let answer =
        rig.answer(rig.event("Create", None, json!({ "Name": "a", "Text": "hi", "Act": "hide" }))).await;
    assert_eq!((&answer["Status"], &answer["PhysicalResourceId"]), (&json!("SUCCESS"), &json!("a")));
    assert_eq!((&answer["Data"], &answer["NoEcho"]), (&json!({ "Text": "hi" }), &json!(true)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_error_keeps_its_object_and_its_root_cause() {
    let rig = Rig::new(None, 0);
    let text = format!("ConfigMap app/settings: {}: field is immutable", "\"é\u{1}漢\\🙂".repeat(2000));
    let answer =
        rig.answer(rig.event("Create", None, json!({ "Name": "a", "Act": "fail", "Text": text }))).await;
    let reason = reason(&answer);
    assert!(reason.starts_with("ConfigMap app/settings: "));
    assert!(reason.ends_with(": field is immutable (the full text is in the log)"));
    assert!(answer.to_string().len() > 4000);
}

#[tokio::test(flavor = "multi_thread")]
async fn attributes_or_an_id_that_cannot_fit_fail_the_request() {
    let rig = Rig::new(None, 0);
    let answer =
        rig.answer(rig.event("Create", None, json!({ "Name": "a", "Text": "x".repeat(4000) }))).await;
    assert!(reason(&answer).contains("largest attribute, Text,"));
    assert_eq!(answer["PhysicalResourceId"], "a");
    let answer = rig.answer(rig.event("Create", None, json!({ "Name": "n".repeat(1025) }))).await;
    assert!(reason(&answer).contains("1025 bytes"));
    assert_eq!(rig.calls().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_delete_after_a_refused_create_does_nothing() {
    let rig = Rig::new(None, 0);
    for (kind, properties, expected) in [
        ("Custom::Probe", json!({ "Name": "a", "Turns": "hunter2" }), "Turns: expected a whole number"),
        ("Custom::Probe", json!({ "Name": "a", "Act": "refuse" }), "refused"),
        ("Custom::Other", json!({ "Name": "a" }), "which serves Custom::Probe"),
    ] {
        let mut event = rig.event("Create", None, properties);
        event["ResourceType"] = kind.into();
        let failed = rig.answer(event.clone()).await;
        assert!(reason(&failed).contains(expected) && !reason(&failed).contains("hunter2"), "{failed}");
        (event["RequestType"], event["PhysicalResourceId"]) =
            ("Delete".into(), failed["PhysicalResourceId"].clone());
        let deleted = rig.answer(event).await;
        assert_eq!(deleted["Status"], "SUCCESS");
        assert_eq!(deleted["PhysicalResourceId"], failed["PhysicalResourceId"]);
    }
    assert!(rig.calls().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_delete_after_a_half_done_create_can_clean_up() {
    let rig = Rig::new(None, 0);
    let failed = rig.answer(rig.event("Create", None, json!({ "Name": "a", "Act": "fail" }))).await;
    rig.answer(rig.event("Delete", failed["PhysicalResourceId"].as_str(), json!({ "Name": "a" }))).await;
    assert_eq!(rig.calls(), ["create a 0", "delete a 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_successful_replacement_changes_the_id() {
    let rig = Rig::new(None, 0);
    let (good, failing) = (json!({ "Name": "a" }), json!({ "Name": "b", "Act": "fail" }));
    let invalid = json!({ "Nmae": "b" });
    for (old, new) in [(&good, &failing), (&failing, &good), (&good, &invalid), (&invalid, &good)] {
        let answer = rig.answer(update(&rig, "a", old, new)).await;
        assert_eq!(answer["PhysicalResourceId"], "a");
        assert_eq!(answer["Status"] == "SUCCESS", *new == good);
    }
    assert_eq!(
        rig.answer(update(&rig, "a", &good, &json!({ "Name": "b" }))).await["PhysicalResourceId"],
        "b"
    );
    assert_eq!(rig.calls(), ["replace b 0", "update a 0", "update a 0", "replace b 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_create_can_be_retried_as_an_update() {
    let rig = Rig::new(None, 0);
    let failed = rig.answer(rig.event("Create", None, json!({}))).await;
    let retry =
        update(&rig, failed["PhysicalResourceId"].as_str().unwrap(), &json!({}), &json!({ "Name": "a" }));
    assert_eq!(rig.answer(retry).await["PhysicalResourceId"], "a");
    assert_eq!(rig.calls(), ["create a 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_event_is_answered() {
    let rig = Rig::new(None, 0);
    for (field, value) in [
        ("RequestType", json!("Upsert")),
        ("RequestType", json!("Delete")),
        ("ResourceType", json!(["x"])),
        ("ResourceProperties", json!(7)),
    ] {
        let mut event = rig.event("Create", None, json!({ "Name": "a" }));
        event[field] = value;
        reason(&rig.answer(event).await);
    }
    assert!(rig.calls().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_is_answered_without_its_message() {
    let rig = Rig::new(None, 0);
    let event = rig.event("Create", None, json!({ "Name": "a", "Act": "panic", "Text": "hunter2" }));
    let answer = rig.answer(event).await;
    assert!(reason(&answer).contains("panicked") && !reason(&answer).contains("hunter2"));
    assert_eq!(answer["PhysicalResourceId"], "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_hangs_or_blocks_is_abandoned_at_the_service_timeout() {
    let rig = Rig::new(None, 0);
    for act in ["hang", "block"] {
        let event = rig.event("Create", None, json!({ "Name": "a", "Act": act, "ServiceTimeout": "1" }));
        assert!(reason(&rig.answer(event).await).contains("did not return in time"));
    }
    tokio::time::sleep(Duration::from_millis(2500)).await;
    assert!(!rig.calls().contains(&"went on".to_owned()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_handler_is_answered_before_the_invocation_ends() {
    let mut rig = Rig::new(None, 0);
    rig.seconds = 6;
    let started = std::time::Instant::now();
    reason(&rig.answer(rig.event("Create", None, json!({ "Name": "a", "Act": "hang" }))).await);
    assert!(started.elapsed() < Duration::from_secs(6));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_put_is_repeated_and_a_lost_cause_hides_the_url() {
    let mut rig = Rig::new(None, 2);
    rig.invoke(rig.event("Create", None, json!({ "Name": "a" }))).await.unwrap();
    let puts = rig.responses.requests();
    assert_eq!((puts.len(), rig.calls().len()), (3, 1));
    assert_eq!(puts[0].body, puts[2].body);

    rig.seconds = 2;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut event = rig.event("Create", None, json!({ "Name": "a" }));
    event["ResponseURL"] = format!("http://{closed}/?s={SIGNATURE}").into();
    let error = rig.invoke(event).await.unwrap_err();
    assert_eq!(error.error_type(), "AnswerUndelivered");
    assert!(!error.to_string().contains(SIGNATURE));
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_return_json_or_a_typed_error() {
    let mut rig = Rig::new(None, 0);
    let echo = json!({ "Action": "echo", "N": 1 });
    assert_eq!(rig.invoke(echo.clone()).await, Ok(echo));
    for (action, expected) in [("other", "UnknownAction"), ("panic", "Panic"), ("hang", "DeadlineExceeded")] {
        rig.seconds = if action == "hang" { 1 } else { 60 };
        assert_eq!(rig.invoke(json!({ "Action": action })).await.unwrap_err().error_type(), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_that_made_nothing_needs_no_delete() {
    let (rig, properties) = (Rig::new(None, 0), json!({ "Name": "a", "Act": "unreachable" }));
    let failed = rig.answer(rig.event("Create", None, properties.clone())).await;
    let deleted =
        rig.answer(rig.event("Delete", failed["PhysicalResourceId"].as_str(), properties.clone())).await;
    assert_eq!((&deleted["Status"], rig.calls().len()), (&json!("SUCCESS"), 1));
    assert_eq!(rig.answer(update(&rig, "a", &properties, &properties)).await["PhysicalResourceId"], "a");
}
