//! Publishing and withdrawing. Every attempt starts from what AWS reports, so none depends on the last.

use std::collections::BTreeSet;

use gco_aws::Aws;
use gco_resume::{Resumable, Stop};
use tokio::time::Instant;

use crate::accelerator::Group;
use crate::load_balancer::{self, Published};
use crate::plan::{Wanted, next_change};
use crate::record::{Parameter, Record};
use crate::{Error, Gateway, Progress, Target, poll};

/// What [`publish_and_report`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// The load balancer whose hostname is in SSM.
    pub load_balancer: Published,
    /// It is kept out of the target's endpoint group, because it has no listener.
    pub awaits_listener: bool,
}

/// Publishes the Gateway's load balancer, and withdraws whatever was published before it.
///
/// It belongs to the endpoint group only while it has a listener.
/// With no Gateway there is nothing to publish, so it only withdraws what is recorded, and gives `None`.
pub async fn publish(
    aws: &Aws,
    target: &Target,
    gateway: Option<&Gateway>,
    deadline: Instant,
) -> Result<Progress<Option<Published>>, Error> {
    Ok(match publish_and_report(aws, target, gateway, deadline).await? {
        Progress::Done(done) => Progress::Done(done.map(|publication| publication.load_balancer)),
        Progress::Pending(awaited) => Progress::Pending(awaited),
    })
}

/// As [`publish`], and also says whether the load balancer was kept out of the endpoint group.
pub async fn publish_and_report(
    aws: &Aws,
    target: &Target,
    gateway: Option<&Gateway>,
    deadline: Instant,
) -> Result<Progress<Option<Publication>>, Error> {
    target.validate()?;
    let Some(gateway) = gateway else {
        return poll::until(deadline, || withdraw_recorded(aws, target)).await;
    };
    let home = aws.in_region(&target.region);
    match poll::until(deadline, || load_balancer::find(&home, gateway)).await? {
        Progress::Done(found) => poll::until(deadline, || publish_found(aws, target, &found)).await,
        Progress::Pending(awaited) => Ok(Progress::Pending(awaited)),
    }
}

/// Deletes the hostname, removes our endpoints and waits until their accelerators are deployed.
/// What is already gone is fine. The record stays, so that [`forget`] can check again.
pub async fn cleanup(aws: &Aws, target: &Target, deadline: Instant) -> Result<Progress<()>, Error> {
    poll::until(deadline, || withdraw_all(aws, target)).await
}

/// Runs [`cleanup`], and only once that has succeeded deletes the record of our endpoints.
pub async fn forget(aws: &Aws, target: &Target, deadline: Instant) -> Result<Progress<()>, Error> {
    let attempt = || async {
        withdraw_all(aws, target).await?;
        Ok(Parameter::record(aws, target).delete().await?)
    };
    poll::until(deadline, attempt).await
}

/// Waits until no load balancer in `aws`'s region carries the Gateway's ownership tags, whatever its
/// address. While pending, it names those that do.
pub async fn load_balancers_left(
    aws: &Aws,
    gateway: &Gateway,
    deadline: Instant,
) -> Result<Progress<()>, Error> {
    let attempt = || async {
        let left: Vec<String> =
            load_balancer::owned(aws, gateway, None).await?.iter().map(load_balancer::arn).collect();
        match left.is_empty() {
            true => Ok(()),
            false => {
                Err(Stop::Pending(format!("the load balancer controller to delete {}", left.join(", "))))
            }
        }
    };
    poll::until(deadline, attempt).await
}

async fn publish_found(
    aws: &Aws,
    target: &Target,
    found: &Published,
) -> Resumable<Option<Publication>, Error> {
    let store = Parameter::record(aws, target);
    let mut record = store.read().await?;

    let mut grown = record.clone();
    grown.registry_regions.insert(target.registry_region.clone());
    store.update(&mut record, grown).await?;
    let hostname = Parameter::hostname(aws, target, &target.registry_region);
    if hostname.get().await?.as_ref() != Some(&found.alb_hostname) {
        hostname.put(&found.alb_hostname).await?;
    }

    let (mut settled, mut awaits_listener) = (Record::default(), false);
    settled.registry_regions.insert(target.registry_region.clone());
    if let Some(arn) = target.group() {
        let group = Group::new(aws, arn);
        let seen = group.describe().await?;
        let seen = seen.ok_or_else(|| Error::invalid("EndpointGroupArn", format!("{arn} does not exist")))?;
        if let Some(region) = seen.endpoint_group_region().filter(|region| *region != target.region) {
            let problem = format!("{arn} is for {region}; give the listener's group for {}", target.region);
            return Err(Error::invalid("EndpointGroupArn", problem).into());
        }
        let mut grown = record.clone();
        let ours = grown.groups.entry(arn.to_owned()).or_default();
        ours.insert(found.alb_arn.clone());
        let ours = ours.clone();
        store.update(&mut record, grown).await?;

        // Weight 0 would not do: with no healthy endpoint, the accelerator sends traffic to all of them.
        awaits_listener =
            !load_balancer::has_listener(&aws.in_region(&target.region), &found.alb_arn).await?;
        let member = (!awaits_listener).then_some((found.alb_arn.as_str(), &target.health_check));
        // Others' endpoints stay until ours can take their traffic.
        let exclusive = target.exclusive && !awaits_listener;
        if let Some(change) = next_change(&seen, &Wanted { member, ours: &ours, exclusive }) {
            group.apply(&change, &seen).await?;
            return Err(Stop::Pending(format!("endpoint group {arn} to show the last change")));
        }
        settled.groups.insert(arn.to_owned(), BTreeSet::from([found.alb_arn.clone()]));
    }

    let mut former = record.clone();
    former.registry_regions.remove(&target.registry_region);
    former.groups.retain(|arn, _| Some(arn.as_str()) != target.group());
    withdraw(aws, target, &former, None).await?;
    check_deployed(aws, &settled).await?;
    store.update(&mut record, settled).await?;
    Ok(Some(Publication { load_balancer: found.clone(), awaits_listener }))
}

async fn withdraw_recorded(aws: &Aws, target: &Target) -> Resumable<Option<Publication>, Error> {
    let store = Parameter::record(aws, target);
    let mut record = store.read().await?;
    withdraw(aws, target, &record, None).await?;
    store.update(&mut record, Record::default()).await?;
    Ok(None)
}

async fn withdraw_all(aws: &Aws, target: &Target) -> Resumable<(), Error> {
    let mut record = Parameter::record(aws, target).read().await?;
    record.registry_regions.insert(target.registry_region.clone());
    let exclusive_group = target.group().filter(|_| target.exclusive);
    if let Some(arn) = exclusive_group {
        record.groups.entry(arn.to_owned()).or_default();
    }
    withdraw(aws, target, &record, exclusive_group).await
}

/// Removes all that `record` lists, and every endpoint of `exclusive_group`. Pending until the accelerators are
/// deployed.
async fn withdraw(
    aws: &Aws,
    target: &Target,
    record: &Record,
    exclusive_group: Option<&str>,
) -> Resumable<(), Error> {
    for region in &record.registry_regions {
        Parameter::hostname(aws, target, region).delete().await?;
    }
    let mut awaited = None;
    for (arn, ours) in &record.groups {
        let group = Group::new(aws, arn);
        let wanted = Wanted { member: None, ours, exclusive: exclusive_group == Some(arn) };
        if let Some(seen) = group.describe().await?
            && let Some(change) = next_change(&seen, &wanted)
        {
            group.apply(&change, &seen).await?;
            awaited = Some(format!("our endpoints to leave endpoint group {arn}"));
        }
    }
    match awaited {
        Some(awaited) => Err(Stop::Pending(awaited)),
        None => check_deployed(aws, record).await,
    }
}

/// Pending until every accelerator is `DEPLOYED`. Before that, one still has network interfaces in a removed
/// endpoint's subnets.
async fn check_deployed(aws: &Aws, record: &Record) -> Resumable<(), Error> {
    for arn in record.groups.keys() {
        let group = Group::new(aws, arn);
        if !group.is_deployed().await? {
            return Err(Stop::Pending(format!("accelerator {} to be DEPLOYED", group.accelerator())));
        }
    }
    Ok(())
}
