//! The next change that brings an endpoint group to what is wanted.

use std::collections::BTreeSet;

use aws_sdk_globalaccelerator::types::{EndpointDescription, EndpointGroup, HealthCheckProtocol};

use crate::HealthCheck;

pub(crate) const HEALTH_CHECK_PORT: i32 = 443;
const ENDPOINTS_PER_CALL: usize = 10;

/// What one group should hold.
pub(crate) struct Wanted<'a> {
    /// The load balancer that belongs in it, with the health check; `None` when withdrawing from the group.
    pub member: Option<(&'a str, &'a HealthCheck)>,
    /// Every load balancer that we ever added to it.
    pub ours: &'a BTreeSet<String>,
    pub exclusive: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Change<'a> {
    Add(&'a str),
    Remove(Vec<&'a EndpointDescription>),
    SetHealthCheck(&'a HealthCheck),
}

/// Adding comes first, so that the group never lacks an endpoint. The health check comes last, because that call also
/// overwrites the endpoint list: once a read shows our other changes, it is not a stale one.
pub(crate) fn next_change<'a>(group: &'a EndpointGroup, wanted: &Wanted<'a>) -> Option<Change<'a>> {
    let endpoints = group.endpoint_descriptions();
    let member = wanted.member.map(|(arn, _)| arn);
    if let Some(arn) =
        member.filter(|arn| endpoints.iter().all(|endpoint| endpoint.endpoint_id() != Some(arn)))
    {
        return Some(Change::Add(arn));
    }
    let is_unwanted = |id: &str| Some(id) != member && (wanted.exclusive || wanted.ours.contains(id));
    let unwanted = endpoints.iter().filter(|endpoint| endpoint.endpoint_id().is_some_and(is_unwanted));
    let unwanted: Vec<_> = unwanted.take(ENDPOINTS_PER_CALL).collect();
    if !unwanted.is_empty() {
        return Some(Change::Remove(unwanted));
    }
    wanted
        .member
        .filter(|(_, check)| !has_health_check(group, check))
        .map(|(_, check)| Change::SetHealthCheck(check))
}

fn has_health_check(group: &EndpointGroup, check: &HealthCheck) -> bool {
    group.health_check_protocol() == Some(&HealthCheckProtocol::Https)
        && group.health_check_port() == Some(HEALTH_CHECK_PORT)
        && group.health_check_path() == Some(&check.path)
        && group.health_check_interval_seconds() == Some(check.interval_seconds)
        && group.threshold_count() == Some(check.threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(ids: impl IntoIterator<Item = impl ToString>) -> EndpointGroup {
        let endpoint = |id: String| EndpointDescription::builder().endpoint_id(id).build();
        let endpoints = ids.into_iter().map(|id| endpoint(id.to_string())).collect();
        EndpointGroup::builder().set_endpoint_descriptions(Some(endpoints)).build()
    }

    #[test]
    fn the_new_endpoint_goes_in_before_anything_else_changes() {
        let (check, ours) = (HealthCheck::default(), BTreeSet::from(["old".to_owned(), "new".to_owned()]));
        let wanted = Wanted { member: Some(("new", &check)), ours: &ours, exclusive: false };
        assert_eq!(next_change(&group(["old", "theirs"]), &wanted), Some(Change::Add("new")));
        let both = group(["old", "theirs", "new"]);
        assert_eq!(next_change(&both, &wanted), Some(Change::Remove(vec![&both.endpoint_descriptions()[0]])));
        assert_eq!(next_change(&group(["theirs", "new"]), &wanted), Some(Change::SetHealthCheck(&check)));
    }

    #[test]
    fn endpoints_are_removed_ten_at_a_time() {
        let wanted = Wanted { member: None, ours: &BTreeSet::new(), exclusive: true };
        assert!(
            matches!(next_change(&group(0..12), &wanted), Some(Change::Remove(batch)) if batch.len() == 10)
        );
    }
}
