//! Publishes and withdraws the Gateway's load balancer. A run without AWS has none.

use std::time::Duration;

use gco_endpoint::{Gateway, Published};

use super::job::{Context, Finished, Job};
use crate::{Input, Resumable, desired, gateway, names};

const TIMEOUT: Duration = Duration::from_secs(1200);
/// How often the Gateway's address is read again, in case its load balancer is being replaced.
const ADDRESS_INTERVAL: Duration = Duration::from_secs(30);

/// `gateway` is `namespace/name`.
pub(crate) fn publish_job<'a>(input: &'a Input, gateway: Option<&'a str>) -> Job<'a> {
    let work = move |context| async move { Ok(publish(&context, input, gateway).await?.0) };
    Job::new(names::GATEWAY_ENDPOINT, TIMEOUT, work)
}

pub(super) fn cleanup_job(input: &Input) -> Job<'_> {
    Job::new(names::GATEWAY_ENDPOINT, TIMEOUT, |context| clean_up(context, input)).removing()
}

pub(super) fn load_balancer_job(input: &Input, timeout: Duration) -> Job<'_> {
    Job::new(names::LOAD_BALANCER, timeout, |context| await_load_balancer(context, input)).removing()
}

fn absent(why: &str) -> Finished {
    Finished::new("absent", why)
}

pub(crate) async fn publish(
    context: &Context,
    input: &Input,
    name: Option<&str>,
) -> Resumable<(Finished, Option<Published>)> {
    let Some(aws) = &context.engine.aws else { return Ok((absent("a local run publishes nothing"), None)) };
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
    let publishing = gco_endpoint::publish(aws, &target, gateway.as_ref(), context.within(ADDRESS_INTERVAL));
    let published = publishing.await?.done()?;
    let finished = match (&published, name) {
        (Some(published), _) => Finished::new("applied", format!("published {}", published.alb_hostname)),
        (None, Some(name)) => absent(&format!("no Gateway {name} to publish")),
        (None, None) => absent("no Gateway to publish"),
    };
    Ok((finished, published))
}

async fn clean_up(context: Context, input: &Input) -> Resumable<Finished> {
    let Some(aws) = &context.engine.aws else { return Ok(absent("a local run publishes nothing")) };
    gco_endpoint::cleanup(aws, &desired::target(input), context.deadline).await?.done()?;
    Ok(Finished::new("deleted", "withdrawn"))
}

/// A Gateway's finalizer can be removed by hand, so only the load balancer's own absence is proof.
async fn await_load_balancer(context: Context, input: &Input) -> Resumable<Finished> {
    let Some(aws) = &context.engine.aws else { return Ok(absent("a local run cannot see load balancers")) };
    for name in context.project.head.gateways.iter().cloned() {
        // This project's Gateways are deleted by now. One that exists was spared by a rollback, or has a new owner.
        let live = context.engine.cluster.find(&gateway::reference(&name)).await?;
        if live.is_some_and(|live| !live.is_terminating()) {
            continue;
        }
        let gateway = Gateway { cluster: input.cluster_name.clone(), name, address: None };
        gco_endpoint::load_balancers_left(aws, &gateway, context.deadline).await?.done()?;
    }
    Ok(Finished::new("deleted", "none is left"))
}
