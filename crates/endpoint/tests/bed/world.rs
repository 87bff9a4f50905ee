//! A deployment of its own for each test, on the test bed's AWS emulator.

use std::time::{Duration, UNIX_EPOCH};

use aws_sdk_elasticloadbalancingv2 as elb;
use gco_aws::Aws;
use gco_endpoint::{Error, Gateway, Progress, Published, Target};
use serde_json::{Value, json};
use tokio::time::Instant;

pub const REGISTRY: &str = "us-east-2";
pub const THEIRS: &str = "eipalloc-of-another-owner";

pub fn within(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}

#[track_caller]
pub fn done<T: std::fmt::Debug>(outcome: Result<Progress<T>, Error>) -> T {
    match outcome {
        Ok(Progress::Done(value)) => value,
        other => panic!("not done: {other:?}"),
    }
}

/// Calls `step` with ever later deadlines until it is pending on `awaited`, however slow the machine.
pub async fn pending_on<T: std::fmt::Debug>(
    awaited: &str,
    step: impl AsyncFn(Instant) -> Result<Progress<T>, Error>,
) {
    for seconds in 1..16 {
        match step(within(seconds)).await {
            Ok(Progress::Pending(text)) if text.contains(awaited) => return,
            Ok(Progress::Pending(_)) => {}
            other => panic!("not pending on {awaited}: {other:?}"),
        }
    }
    panic!("never pending on {awaited}");
}

pub async fn accelerator(action: &str, body: Value) -> Value {
    let url = format!("{}/_bed/accelerator/{action}", std::env::var("AWS_ENDPOINT_URL").unwrap());
    let answer = reqwest::Client::builder().no_proxy().build().unwrap().post(url).json(&body).send().await;
    answer.unwrap().error_for_status().unwrap().json().await.unwrap()
}

pub struct World {
    pub aws: Aws,
    pub target: Target,
    pub gateway: Gateway,
}

impl World {
    /// Not in the bed's own region, so that other tests never see these load balancers.
    pub async fn new() -> Self {
        Self::in_region("eu-west-1").await
    }

    pub async fn in_region(region: &str) -> Self {
        assert!(
            std::env::var_os("BED_DIR").is_some(),
            "this test needs the test bed: scripts/bed run -- cargo test"
        );
        let name = format!("t{}", fastrand::u32(..));
        Self {
            aws: Aws::load(Some(region), None).await.unwrap(),
            target: Target::new(&name, region, REGISTRY),
            gateway: Gateway { cluster: name, name: "edge/front".into(), address: None },
        }
    }

    /// Makes a group that already holds another owner's endpoint, and targets it.
    pub async fn use_new_group(&mut self, mut settings: Value) -> String {
        settings["endpoints"] =
            json!([{"EndpointId": THEIRS, "Weight": 7, "ClientIPPreservationEnabled": false}]);
        settings.as_object_mut().unwrap().entry("region").or_insert(json!(self.target.region));
        let arn = accelerator("create", settings).await["arn"].as_str().unwrap().to_owned();
        self.target.endpoint_group = Some(arn.clone());
        arn
    }

    pub async fn load_balancer(&self, gateway: &str, cluster: &str) -> Published {
        // The emulator lists by name, so the newest is on the last page.
        let name = format!("lb{}-{}", UNIX_EPOCH.elapsed().unwrap().as_micros(), fastrand::u32(..));
        let tag = |key: &str, value: &str| elb::types::Tag::builder().key(key).value(value).build();
        let call = elb::Client::new(self.aws.config()).create_load_balancer().name(name);
        let call = call.scheme("internal".into()).tags(tag("gco.aws/gateway", gateway));
        let made = call.tags(tag("elbv2.k8s.aws/cluster", cluster)).send().await.unwrap();
        let made = made.load_balancers()[0].clone();
        Published { alb_arn: made.load_balancer_arn.unwrap(), alb_hostname: made.dns_name.unwrap() }
    }

    /// Makes a load balancer with a listener for the Gateway, and puts its address in the Gateway's status.
    pub async fn provision(&mut self) -> Published {
        let made = self.load_balancer(&self.gateway.name, &self.gateway.cluster).await;
        self.gateway.address = Some(made.alb_hostname.clone());
        self.listen(&made).await;
        made
    }

    pub async fn listen(&self, made: &Published) {
        let answer = elb::types::FixedResponseActionConfig::builder().status_code("404").build();
        let action =
            elb::types::Action::builder().r#type("fixed-response".into()).fixed_response_config(answer);
        let call = elb::Client::new(self.aws.config()).create_listener().load_balancer_arn(&made.alb_arn);
        call.protocol("HTTP".into()).port(80).default_actions(action.build()).send().await.unwrap();
    }

    pub async fn stop_listening(&self, made: &Published) {
        let client = elb::Client::new(self.aws.config());
        let found = client.describe_listeners().load_balancer_arn(&made.alb_arn).send().await.unwrap();
        let arn = found.listeners()[0].listener_arn.clone();
        client.delete_listener().set_listener_arn(arn).send().await.unwrap();
    }

    pub async fn destroy(&self, made: &Published) {
        let call =
            elb::Client::new(self.aws.config()).delete_load_balancer().load_balancer_arn(&made.alb_arn);
        call.send().await.unwrap();
    }

    pub async fn publish_by(&self, deadline: Instant) -> Result<Progress<Option<Published>>, Error> {
        let (aws, target, gateway) = (self.aws.clone(), self.target.clone(), self.gateway.clone());
        // Spawning proves that the future is `Send`.
        tokio::spawn(async move { gco_endpoint::publish(&aws, &target, Some(&gateway), deadline).await })
            .await
            .unwrap()
    }

    pub async fn publish(&self) -> Published {
        done(self.publish_by(within(180)).await).unwrap()
    }

    pub async fn refusal(&self) -> String {
        self.publish_by(within(180)).await.unwrap_err().to_string()
    }

    pub async fn hostname(&self, region: &str) -> Option<String> {
        self.parameter(region, &format!("alb-hostname-{}", self.target.region)).await
    }

    pub async fn record(&self) -> Option<Value> {
        let text =
            self.parameter(&self.target.region, &format!("addons/{}/_endpoints", self.target.region)).await;
        text.map(|text| serde_json::from_str(&text).unwrap())
    }

    pub async fn set_record(&self, record: &Value) {
        let name = format!("/{}/addons/{}/_endpoints", self.target.project, self.target.region);
        let call = aws_sdk_ssm::Client::new(self.aws.config()).put_parameter().name(name);
        call.r#type("String".into()).value(record.to_string()).overwrite(true).send().await.unwrap();
    }

    async fn parameter(&self, region: &str, name: &str) -> Option<String> {
        let ssm = aws_sdk_ssm::Client::new(self.aws.in_region(region).config());
        let answer =
            ssm.get_parameters().names(format!("/{}/{name}", self.target.project)).send().await.unwrap();
        answer.parameters().first()?.value.clone()
    }

    /// The same deployment under a role that may do only `actions`.
    pub async fn allowed(&self, actions: &[&str]) -> Self {
        let iam = aws_sdk_iam::Client::new(self.aws.config());
        let name = format!("role{}", fastrand::u64(..));
        let policy =
            |statement: Value| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let trust = policy(json!({"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}));
        let role =
            iam.create_role().role_name(&name).assume_role_policy_document(trust).send().await.unwrap();
        let rights = policy(json!({"Effect": "Allow", "Action": actions, "Resource": "*"}));
        iam.put_role_policy()
            .role_name(&name)
            .policy_name("rights")
            .policy_document(rights)
            .send()
            .await
            .unwrap();
        let aws = self.aws.assume_role(role.role().unwrap().arn()).await.unwrap();
        Self { aws, target: self.target.clone(), gateway: self.gateway.clone() }
    }
}
