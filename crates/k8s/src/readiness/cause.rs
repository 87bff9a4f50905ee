//! Finds why an object is not ready, so that a message helps someone who cannot look at the cluster.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::conditions::{condition, detail, number};
use crate::json::{items, text};
use crate::{Cluster, Object, Selector};

/// The search usually starts when the caller's deadline has passed, so it has a short timeout of its own.
const TIMEOUT: Duration = Duration::from_secs(3);

impl Cluster {
    /// Why an object is not ready: a pod's trouble, or the last warning event. `None` if nothing shows.
    pub async fn stall_cause(&self, object: &Object) -> Option<String> {
        let cluster = self.with_deadline(Instant::now());
        tokio::time::timeout(TIMEOUT, Box::pin(cluster.investigate(object))).await.ok()?
    }

    async fn investigate(&self, object: &Object) -> Option<String> {
        let mut pods = match Selector::pods_of(object) {
            _ if object.is("", "Pod") => vec![object.clone()],
            Some(selector) => self.list("v1", "Pod", object.namespace(), &selector).await.unwrap_or_default(),
            None => Vec::new(),
        };
        if pods.is_empty() && object.is("", "Service") {
            return Some("its workload has no pods yet".into());
        }
        pods.retain(|pod| {
            condition(&pod["status"], "Ready")["status"] != "True" && pod["status"]["phase"] != "Succeeded"
        });
        pods.sort_by(|a, b| {
            text(&b["metadata"]["creationTimestamp"]).cmp(text(&a["metadata"]["creationTimestamp"]))
        });
        if let Some(problem) = pods.iter().find_map(pod_problem) {
            return Some(problem);
        }
        if let Some(pod) = pods.first() {
            let warning = self.last_warning(pod).await.unwrap_or_default();
            let state =
                if pod["status"]["phase"] == "Running" { "not ready" } else { text(&pod["status"]["phase"]) };
            return Some(format!("pod {} is {state}{warning}", pod.name()));
        }
        let refused = condition(&object["status"], "ReplicaFailure");
        if refused["status"] == "True" {
            return Some(format!("pods cannot be made{}", detail(refused)));
        }
        self.last_warning(object).await.map(|warning| format!("last warning{warning}"))
    }

    async fn last_warning(&self, object: &Object) -> Option<String> {
        let selector = Selector::fields(format!("type=Warning,involvedObject.uid={}", object.uid()?));
        let events =
            self.list("v1", "Event", Some(object.namespace().unwrap_or("default")), &selector).await.ok()?;
        let time = |event: &&Object| text(&event["lastTimestamp"]).max(text(&event["eventTime"])).to_owned();
        events.iter().max_by_key(time).map(|event| detail(event))
    }
}

fn pod_problem(pod: &Object) -> Option<String> {
    let status = &pod["status"];
    let scheduled = condition(status, "PodScheduled");
    if scheduled["status"] == "False" {
        return Some(format!("pod {} is not scheduled{}", pod.name(), detail(scheduled)));
    }
    let mut containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    containers.find_map(|container| {
        let problem = container_problem(container)?;
        Some(format!("pod {}: container {} {problem}", pod.name(), text(&container["name"])))
    })
}

fn container_problem(container: &Value) -> Option<String> {
    // Show the reason but not the message, which is the container's own output and may hold secrets.
    let exit = |state: &Value| {
        let code = number(&state["terminated"]["exitCode"]).filter(|code| *code != 0)?;
        Some(format!("exited with {code} ({})", state["terminated"]["reason"].as_str().unwrap_or("Error")))
    };
    let waiting = &container["state"]["waiting"];
    match text(&waiting["reason"]) {
        "" | "ContainerCreating" | "PodInitializing" => exit(&container["state"]),
        _ => {
            let last =
                exit(&container["lastState"]).map(|exit| format!(" after it {exit}")).unwrap_or_default();
            Some(format!("is waiting{}{last}", detail(waiting)))
        }
    }
}
