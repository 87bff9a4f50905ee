//! A resource that behaves as its properties say, behind a response URL as strict as CloudFormation's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gco_cfn::{
    Attributes, Call, Dispatcher, Error, Invocation, Outcome, Provider, Request, Resource, Waiter,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::loopback::Server;

pub const SIGNATURE: &str = "signature-marker";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    name: String,
    #[serde(default)]
    act: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    turns: u32,
}

#[derive(Clone, Default)]
pub struct Probe(Arc<Mutex<Vec<String>>>);

impl Probe {
    async fn act(&self, verb: &str, call: Call<Self>) -> Result<Outcome<u32>, Error> {
        let turn = call.state.unwrap_or(0);
        self.0.lock().unwrap().push(format!("{verb} {} {turn}", call.physical_id));
        let Properties { act, text, turns, .. } = call.properties;
        if turn < turns {
            return Ok(Outcome::pending(turn + 1, format!("step {turn}"), Duration::from_secs(7)));
        }
        match act.as_str() {
            "fail" => return Err(Error::new(text)),
            "unreachable" => return Err(Error::new("no route").nothing_created()),
            "panic" => panic!("{text}"),
            "hang" => std::future::pending().await,
            "block" => {
                std::thread::sleep(call.deadline - Instant::now() + Duration::from_secs(2));
                tokio::task::yield_now().await;
                self.0.lock().unwrap().push("went on".into());
            }
            _ => {}
        }
        Ok(Outcome::Done(Attributes::new().with("Text", text).no_echo(act == "hide")))
    }
}

impl Resource for Probe {
    type Properties = Properties;
    type State = u32;

    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), Error> {
        if properties.act == "refuse" { Err(Error::new("refused")) } else { Ok(()) }
    }

    fn physical_id(&self, _: &Request, properties: &Properties) -> String {
        properties.name.clone()
    }

    fn replaces(&self, old: &Properties, new: &Properties) -> bool {
        old.name != new.name
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<u32>, Error> {
        self.act("create", call).await
    }

    async fn update(&self, call: Call<Self>) -> Result<Outcome<u32>, Error> {
        self.act(if call.is_replacement() { "replace" } else { "update" }, call).await
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<u32>, Error> {
        self.act("delete", call).await
    }
}

pub struct Rig {
    dispatcher: Dispatcher,
    probe: Probe,
    pub responses: Server,
    pub seconds: u64,
}

impl Rig {
    /// The response URL answers 500 to its first `failures` requests.
    pub fn new(waiter: Option<Waiter>, failures: usize) -> Self {
        let probe = Probe::default();
        let provider = Provider::new().resource(&["Custom::Probe"], probe.clone()).tasks(|task| async move {
            match task.action() {
                Some("echo") => Ok(task.event),
                Some("hang") => std::future::pending().await,
                Some("panic") => panic!("{}", task.event),
                _ => Err(Error::typed("UnknownAction", "no such action")),
            }
        });
        let responses =
            Server::start(move |_, earlier| (if earlier < failures { 500 } else { 200 }, "".into()));
        Self {
            dispatcher: Dispatcher::new(provider, waiter, Handle::current()),
            probe,
            responses,
            seconds: 120,
        }
    }

    pub fn event(&self, request_type: &str, physical_id: Option<&str>, properties: Value) -> Value {
        let mut event = json!({
            "RequestType": request_type,
            "ResponseURL": format!("{}/answer?X-Amz-Signature={SIGNATURE}", self.responses.url),
            "StackId": "arn:aws:cloudformation:us-east-1:111122223333:stack/app/1",
            "RequestId": "request-1",
            "LogicalResourceId": "Thing",
            "ResourceType": "Custom::Probe",
            "ResourceProperties": properties,
        });
        event["ResourceProperties"]["ServiceToken"] = "token".into();
        if let Some(id) = physical_id {
            event["PhysicalResourceId"] = id.into();
        }
        event
    }

    pub async fn invoke(&self, event: Value) -> Result<Value, Error> {
        let deadline = Instant::now() + Duration::from_secs(self.seconds);
        let invocation = Invocation { deadline, function_arn: "arn:function".into(), log: "the log".into() };
        self.dispatcher.handle(event, &invocation).await
    }

    /// Sends `event`, which must get exactly one answer, and a valid one.
    pub async fn answer(&self, event: Value) -> Value {
        let before = self.responses.requests().len();
        self.invoke(event).await.unwrap();
        let puts = self.responses.requests();
        let [put] = &puts[before..] else { panic!("{} answers", puts.len() - before) };
        assert_eq!((put.method.as_str(), put.header("content-type")), ("PUT", Some("")));
        assert!(put.body.len() <= 4096 && !put.body.contains(SIGNATURE));
        let answer = put.json();
        assert_eq!(
            (&answer["RequestId"], &answer["LogicalResourceId"]),
            (&json!("request-1"), &json!("Thing"))
        );
        assert!(answer["PhysicalResourceId"].as_str().is_some_and(|id| !id.is_empty()));
        answer
    }

    pub fn calls(&self) -> Vec<String> {
        self.probe.0.lock().unwrap().clone()
    }
}

#[track_caller]
pub fn reason(answer: &Value) -> &str {
    assert_eq!(answer["Status"], "FAILED", "{answer}");
    answer["Reason"].as_str().unwrap()
}
