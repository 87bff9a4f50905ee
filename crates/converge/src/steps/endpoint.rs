//! Publishes and withdraws the Gateway's load balancer. A run without AWS has none.

use gco_endpoint::Gateway;
use gco_k8s::{Progress, done};
use serde_json::json;

use super::{Context, Finished, Work};
use crate::{Input, desired, gateway};

/// How often the Gateway is read again, in case its load balancer is being replaced.
const ADDRESS_SECONDS: u64 = 30;

pub(crate) fn progress<T>(progress: gco_endpoint::Progress<T>) -> Progress<T> {
    match progress {
        gco_endpoint::Progress::Done(value) => Progress::Done(value),
        gco_endpoint::Progress::Pending(awaited) => Progress::Pending(awaited),
    }
}

fn absent(why: &str) -> Work {
    Ok(Progress::Done(Finished::new("absent", why, json!({"AlbArn": null, "AlbHostname": null}))))
}

pub(super) async fn publish(context: &Context<'_>, input: &Input, name: Option<&str>) -> Work {
    let Some(aws) = &context.engine.aws else { return absent("a local run publishes nothing") };
    let gateway = match name {
        Some(name) => {
            let live = context.engine.cluster.find(&gateway::reference(name)).await?;
            live.map(|live| Gateway {
                cluster: input.cluster_name.clone(),
                name: name.to_owned(),
                address: gateway::address(&live),
            })
        }
        None => None,
    };
    let target = desired::target(input);
    let publishing = gco_endpoint::publish(aws, &target, gateway.as_ref(), context.slice(ADDRESS_SECONDS));
    match done!(progress(publishing.await?)) {
        Some(published) => {
            let result = json!(published);
            let message = format!("published {}", result["AlbHostname"].as_str().unwrap_or_default());
            Ok(Progress::Done(Finished::new("applied", message, result)))
        }
        None => absent(
            &name.map_or("no Gateway to publish".to_owned(), |name| format!("no Gateway {name} to publish")),
        ),
    }
}

pub(super) async fn clean_up(context: &Context<'_>, input: &Input) -> Work {
    let Some(aws) = &context.engine.aws else { return absent("a local run publishes nothing") };
    done!(progress(gco_endpoint::cleanup(aws, &desired::target(input), context.deadline).await?));
    Ok(Progress::Done(Finished::new("deleted", "withdrawn", cleaned_up(input))))
}

pub(crate) fn cleaned_up(input: &Input) -> serde_json::Value {
    json!({"RegistryParameterDeleted": true, "GlobalAcceleratorDeregistered": input.endpoint_group_arn.is_some()})
}

/// A Gateway's finalizer can be removed by hand, so only the load balancer's own absence is proof.
pub(super) async fn await_load_balancer(context: &Context<'_>, input: &Input) -> Work {
    let Some(aws) = &context.engine.aws else { return absent("a local run cannot see load balancers") };
    for name in context.project.head.gateways.iter().cloned() {
        // Ours have gone by now. One that stands was spared by a rollback, or has passed to another owner.
        let live = context.engine.cluster.find(&gateway::reference(&name)).await?;
        if live.is_some_and(|live| !live.is_terminating()) {
            continue;
        }
        let gateway = Gateway { cluster: input.cluster_name.clone(), name, address: None };
        done!(progress(gco_endpoint::load_balancers_left(aws, &gateway, context.deadline).await?));
    }
    Ok(Progress::Done(Finished::new("deleted", "none is left", json!({"status": "deleted"}))))
}
