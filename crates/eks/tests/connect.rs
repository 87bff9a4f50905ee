//! Connecting to a cluster, with EKS, STS and the API server on loopback.

#[path = "../../aws/tests/aws/loopback.rs"]
mod loopback;

use std::time::Duration;

use gco_eks::{connect, connect_as};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::loopback::{Request, Server};

const SESSION: &str = "arn:aws:sts::111122223333:assumed-role/installer/session";

/// EKS, which gives `records` in turn and then keeps to the last, and STS.
fn cloud(records: Vec<Value>) -> Server {
    let describes = std::sync::Mutex::new(0);
    Server::start(move |request, _| {
        if request.body.contains("GetCallerIdentity") {
            let result = format!("<GetCallerIdentityResult><Arn>{SESSION}</Arn></GetCallerIdentityResult>");
            return (200, format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"));
        }
        let mut describes = describes.lock().unwrap();
        *describes += 1;
        match &records[records.len().min(*describes) - 1] {
            Value::Null => (404, json!({ "__type": "ResourceNotFoundException" }).to_string()),
            record => (200, json!({ "cluster": record }).to_string()),
        }
    })
}

fn active(api: &Server) -> Value {
    json!({ "status": "ACTIVE", "endpoint": api.url, "certificateAuthority": { "data": "Cg==" } })
}

fn admit(request: &Request) -> (u16, String) {
    assert!(request.header("authorization").unwrap().starts_with("Bearer k8s-aws-v1."));
    let answer = match request.target.as_str() {
        "/version" => json!({ "gitVersion": "v1.34.0" }),
        "/api/v1" => json!({ "resources": [{ "name": "namespaces", "kind": "Namespace" }] }),
        _ => json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "kube-system" } }),
    };
    (200, answer.to_string())
}

fn refuse(code: u16) -> (u16, String) {
    let reason = if code == 401 { "Unauthorized" } else { "Forbidden" };
    (code, json!({ "kind": "Status", "code": code, "reason": reason, "message": reason }).to_string())
}

fn within(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}

#[tokio::test]
async fn a_new_endpoint_is_retried_through_silence_and_refusals() {
    let api = Server::start(|request, earlier| match earlier {
        0 => {
            std::thread::sleep(Duration::from_secs(30));
            refuse(401)
        }
        1 | 2 => refuse(401),
        3 | 6 => refuse(403),
        _ => admit(request),
    });
    connect(&cloud(vec![active(&api)]).aws("us-east-1").await, "new", within(120)).await.unwrap();
    assert_eq!(api.requests().len(), 8);
}

#[tokio::test]
async fn a_lasting_refusal_names_the_role_and_the_access_entry() {
    for code in [401, 403] {
        let api = Server::start(move |_, _| refuse(code));
        let aws = cloud(vec![active(&api)]).aws("us-east-1").await;
        let error = connect(&aws, &format!("shut-{code}"), within(1)).await.unwrap_err();
        let message = error.to_string();
        let refusal = format!("refuses arn:aws:iam::111122223333:role/installer with HTTP {code}");
        assert!(message.contains(&refusal), "{message}");
        assert!(message.contains("access entry") && !error.is_gone() && !error.is_transient());
    }
}

#[tokio::test]
async fn a_missing_or_deleting_cluster_is_gone_and_a_young_one_is_not() {
    let api = Server::start(|_, _| refuse(401));
    for (records, gone) in [
        (vec![Value::Null], true),
        (vec![json!({ "status": "DELETING", "endpoint": api.url })], true),
        (vec![active(&api), Value::Null], true),
        (vec![json!({ "status": "CREATING" })], false),
    ] {
        let error = connect(&cloud(records).aws("us-east-1").await, "going", within(0)).await.unwrap_err();
        assert_eq!((error.is_gone(), error.is_transient()), (gone, !gone), "{error}");
    }
}

#[tokio::test]
async fn a_connection_is_kept_until_the_cluster_is_made_again() {
    let [first, second] = [(); 2].map(|()| Server::start(|request, _| admit(request)));
    let aws = cloud(vec![active(&first), active(&first), active(&second)]).aws("us-east-1").await;
    for _ in 0..3 {
        connect(&aws, "kept", within(120)).await.unwrap();
    }
    let targets = |api: &Server| api.requests().into_iter().map(|request| request.target).collect::<Vec<_>>();
    assert_eq!(targets(&first), ["/version", "/api/v1", "/api/v1/namespaces/kube-system", "/version"]);
    assert_eq!(targets(&second).len(), 3);
}

#[tokio::test]
async fn an_identity_that_only_signs_tokens_makes_no_call() {
    let api = Server::start(|request, _| admit(request));
    let (finder, signer) = (cloud(vec![active(&api)]), cloud(vec![Value::Null]));
    let (aws, identity) = (finder.aws("us-east-1").await, signer.aws("us-east-1").await);
    connect_as(&aws, &identity, "split", within(120)).await.unwrap();
    assert_eq!((finder.requests().len(), signer.requests().len()), (1, 0));
}
