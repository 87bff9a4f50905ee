//! Publishes and withdraws the Gateway's load balancer. A run without AWS has none.

use std::time::Duration;

use gco_endpoint::{Gateway, Publication, Published};
use gco_k8s::{Cluster, Object, ObjectRef, Selector};
use gco_resume::Stop;

use super::job::{Context, Finished, Job};
use super::prune;
use crate::{Error, Input, Resumable, desired, gateway, names};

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
    let mut target = desired::target(input);
    let has_group = target.endpoint_group.as_ref().is_some_and(|arn| !arn.trim().is_empty());
    let routes = match gateway.as_ref().filter(|_| has_group) {
        Some(gateway) => routes(&context.engine.cluster, &gateway.name).await?,
        None => Vec::new(),
    };
    // The listener goes with the last route, which a later step of this run may be about to prune.
    let loses_listener = !routes.is_empty() && {
        let leaving = prune::leaving_last(context).await?;
        routes.iter().all(|route| leaving.iter().any(|member| member.key() == route.key()))
    };
    target.endpoint_group.take_if(|_| loses_listener);

    let deadline = context.within(ADDRESS_INTERVAL);
    let publishing = gco_endpoint::publish_and_report(aws, &target, gateway.as_ref(), deadline);
    let Some(Publication { load_balancer, awaits_listener, .. }) = publishing.await?.done()? else {
        let name = name.map(|name| format!(" {name}")).unwrap_or_default();
        return Ok((absent(&format!("no Gateway{name} to publish")), None));
    };
    // The listener comes some time after its route.
    if awaits_listener && !routes.is_empty() {
        return Err(Stop::Pending(format!("waiting for a listener on {}", load_balancer.alb_arn)));
    }
    let mut message = format!("published {}", load_balancer.alb_hostname);
    if awaits_listener || loses_listener {
        message.push_str(", but not to the accelerator: the Gateway has no route; add one, and run again");
    }
    Ok((Finished::new("applied", message), Some(load_balancer)))
}

/// The routes that name the Gateway `namespace/name`, and that it has not refused.
async fn routes(cluster: &Cluster, name: &str) -> Result<Vec<ObjectRef>, Error> {
    let mut found = Vec::new();
    for (api_version, kind) in gateway::ROUTE_KINDS {
        let all = match cluster.list(api_version, kind, None, &Selector::default()).await {
            Err(error) if error.is_unknown_kind() => continue,
            all => all?,
        };
        found.extend(all.iter().filter(|route| gateway::may_serve(name, route)).map(Object::reference));
    }
    Ok(found)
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
