use std::sync::{Arc, Mutex};

use gco_cfn::Waiter;
use serde_json::{Value, json};

use crate::loopback::Server;
use crate::probe::{Rig, SIGNATURE, reason};

/// S3 with room for one pending request and one lease, and Step Functions.
struct Cloud {
    server: Server,
    object: Arc<Mutex<Option<String>>>,
}

impl Cloud {
    async fn start(start_execution: (u16, &'static str)) -> (Self, Rig) {
        let object = Arc::new(Mutex::new(None::<String>));
        let (shared, lease) = (object.clone(), Mutex::new(None::<String>));
        let server = Server::start(move |request, _| {
            if request.header("x-amz-target").is_some() {
                return (start_execution.0, start_execution.1.into());
            }
            let refusal = |status, code| (status, format!("<Error><Code>{code}</Code></Error>"));
            let mut object =
                if request.target.contains("/resources/") { &lease } else { &*shared }.lock().unwrap();
            match (request.method.as_str(), request.target.contains("versions")) {
                ("GET", true) => {
                    let version = object.as_ref().map_or("", |_| "<Version><Key>k</Key></Version>");
                    return (200, format!("<ListVersionsResult>{version}</ListVersionsResult>"));
                }
                ("GET", _) => return object.clone().map_or(refusal(404, "NoSuchKey"), |body| (200, body)),
                ("PUT", _) if object.is_some() && request.header("if-none-match").is_some() => {
                    return refusal(412, "PreconditionFailed");
                }
                ("PUT", _) => *object = Some(request.body.clone()),
                _ => *object = None,
            }
            (200, if request.method == "POST" { "<DeleteResult/>" } else { "" }.into())
        });
        let waiter = Waiter::new(&server.aws("us-east-1").await, "arn:machine", "state");
        (Self { server, object }, Rig::new(Some(waiter), 0))
    }

    fn starts(&self) -> Vec<Value> {
        let calls = self.server.requests().into_iter();
        calls.filter(|call| call.header("x-amz-target").is_some()).map(|call| call.json()).collect()
    }

    fn poll(&self) -> Value {
        let input: Value = serde_json::from_str(self.starts()[0]["input"].as_str().unwrap()).unwrap();
        json!({ "GcoWaiter": { "Key": input["Key"] } })
    }

    fn is_empty(&self) -> bool {
        self.object.lock().unwrap().is_none()
    }
}

const STARTED: (u16, &str) = (200, "{}");

#[tokio::test(flavor = "multi_thread")]
async fn pending_work_resumes_with_its_state_and_leaves_nothing_behind() {
    let (cloud, rig) = Cloud::start(STARTED).await;
    let secret = "hunter2".repeat(100);
    rig.invoke(rig.event("Create", None, json!({ "Name": "a", "Turns": "2", "Text": secret })))
        .await
        .unwrap();
    let start = cloud.starts()[0].to_string();
    assert!(start.contains("arn:function") && !start.contains("hunter2") && !start.contains(SIGNATURE));

    assert_eq!(rig.invoke(cloud.poll()).await.unwrap(), json!({ "Done": false, "WaitSeconds": 7 }));
    assert!(rig.responses.requests().is_empty());
    assert_eq!(rig.answer(cloud.poll()).await["Data"]["Text"], secret);
    assert!(cloud.is_empty());

    assert_eq!(rig.invoke(cloud.poll()).await.unwrap()["Done"], true);
    assert_eq!(rig.responses.requests().len(), 1);
    assert_eq!(rig.calls(), ["create a 0", "create a 1", "create a 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn duplicates_join_one_execution() {
    let (cloud, rig) = Cloud::start((400, r#"{"__type":"ExecutionAlreadyExists"}"#)).await;
    let event = rig.event("Create", None, json!({ "Name": "a", "Turns": "1" }));
    let (first, second) = tokio::join!(rig.invoke(event.clone()), rig.invoke(event.clone()));
    assert!(first.is_ok() && second.is_ok());
    let calls = rig.calls().len();
    rig.invoke(event.clone()).await.unwrap();
    assert_eq!(rig.calls().len(), calls);
    let starts = cloud.starts();
    assert!(starts.len() == 3 && starts.iter().all(|start| start["name"] == starts[0]["name"]));
    assert_eq!(rig.answer(cloud.poll()).await["Status"], "SUCCESS");

    // The name of a finished execution cannot be used again.
    rig.invoke(event).await.unwrap();
    assert_ne!(cloud.starts()[3]["name"], starts[0]["name"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn giving_up_answers_without_running_the_handler() {
    let (cloud, rig) = Cloud::start(STARTED).await;
    rig.invoke(rig.event("Create", None, json!({ "Name": "a", "Turns": "9" }))).await.unwrap();
    let mut poll = cloud.poll();
    poll["GcoWaiter"]["GiveUp"] = "it keeps crashing".into();
    let answer = rig.answer(poll).await;
    assert!(reason(&answer).starts_with("it keeps crashing. Still waiting: step 0"));
    assert_eq!(answer["PhysicalResourceId"], "a");
    assert!(rig.calls().len() == 1 && cloud.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_timeout_fails_with_what_was_awaited() {
    let (cloud, rig) = Cloud::start(STARTED).await;
    let event = rig.event("Create", None, json!({ "Name": "a", "Turns": "9", "ServiceTimeout": "3" }));
    assert!(reason(&rig.answer(event).await).contains("ServiceTimeout of 3 s. Still waiting: step 0"));
    assert!(cloud.starts().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiter_that_cannot_start_fails_the_request() {
    let (cloud, rig) = Cloud::start((400, r#"{"__type":"AccessDeniedException"}"#)).await;
    let answer = rig.answer(rig.event("Create", None, json!({ "Name": "a", "Turns": "1" }))).await;
    assert!(reason(&answer).contains("allow states:StartExecution"));
    assert!(cloud.is_empty());
}
