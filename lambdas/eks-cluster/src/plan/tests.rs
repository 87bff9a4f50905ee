//! Tests of which updates are planned, and in what order.

use fastrand::Rng;
use gco_cfn::properties::from_value;
use serde_json::{Value, json};

use super::*;
use crate::tags::{self, Edit, Tags};

const ROLE: &str = "arn:aws:iam::111122223333:role/cluster";
const NODE_ROLE: &str = "arn:aws:iam::111122223333:role/node";
const POOLS: [&str; 2] = ["general-purpose", "system"];
const GROUPS: [&str; 3] = ["sg-1", "sg-2", "sg-3"];
const CIDRS: [&str; 2] = ["198.51.100.0/24", "203.0.113.0/24"];

/// Applies a change, and panics where EKS would refuse it.
fn apply(live: &mut Live, change: &Change) {
    let before = live.clone();
    match change.clone() {
        Change::AuthenticationMode(mode) => {
            assert_eq!(mode as u8, live.authentication_mode.unwrap() as u8 + 1);
            live.authentication_mode = Some(mode);
        }
        Change::AutoMode(mut mode) => {
            assert!(!mode.enabled || live.authentication_mode != Some(AuthenticationMode::ConfigMap));
            assert!(mode.node_role_arn.is_none() || !mode.node_pools.is_empty());
            if !mode.node_pools.is_empty() {
                mode.node_role_arn.get_or_insert(NODE_ROLE.into());
            }
            live.auto_mode = mode;
        }
        Change::Network { subnets, security_groups } => {
            assert!(subnets.len() >= 2);
            (live.subnets, live.security_groups) = (subnets, security_groups);
        }
        Change::Endpoint(endpoint) => {
            assert!(
                endpoint.public || (endpoint.private && endpoint.public_cidrs == live.endpoint.public_cidrs)
            );
            live.endpoint = endpoint;
        }
        Change::EgressMode(mode) => {
            assert_ne!((live.egress_mode, mode), (Some(EgressMode::CustomerRouted), EgressMode::AwsManaged));
            live.egress_mode = Some(mode);
        }
        Change::Logging(types) => {
            live.log_types.extend(types.keys());
            live.log_types.retain(|kind| types.get(kind) != Some(&false));
        }
        Change::SupportType(kind) => live.support_type = Some(kind),
        Change::DeletionProtection(on) => live.deletion_protection = on,
        Change::Version(version) => {
            assert_eq!(version.0, live.version.unwrap().0 + 1);
            live.version = Some(version);
        }
    }
    assert_ne!(*live, before, "{change} changes nothing");
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn some_of(rng: &mut Rng, options: &[&str]) -> Names {
    options.iter().filter(|_| rng.bool()).map(|&name| name.to_owned()).collect()
}

fn subnets(rng: &mut Rng) -> Names {
    &some_of(rng, &["c", "d"]) | &["a", "b"].map(String::from).into()
}

fn random_live(rng: &mut Rng) -> Live {
    let mode = pick(rng, AuthenticationMode::ALL);
    let enabled = mode != AuthenticationMode::ConfigMap && rng.bool();
    let node_pools = some_of(rng, if enabled { &POOLS } else { &[] });
    let public = rng.bool();
    Live {
        role_arn: ROLE.into(),
        version: Some(Version(rng.u8(29..35))),
        subnets: subnets(rng),
        security_groups: some_of(rng, &GROUPS),
        endpoint: Endpoint {
            public,
            private: !public || rng.bool(),
            public_cidrs: [pick(rng, &CIDRS).into()].into(),
        },
        egress_mode: Some(pick(rng, EgressMode::ALL)),
        authentication_mode: Some(mode),
        auto_mode: AutoMode {
            enabled,
            node_role_arn: node_pools.first().map(|_| NODE_ROLE.into()),
            node_pools,
        },
        log_types: LogType::ALL.iter().copied().filter(|_| rng.bool()).collect(),
        support_type: Some(pick(rng, SupportType::ALL)),
        deletion_protection: rng.bool(),
        ..Live::default()
    }
}

/// Valid properties, with each optional one set half of the time.
fn random_properties(rng: &mut Rng) -> Properties {
    loop {
        let mut coin = rng.fork();
        let mut maybe = |value: Value| if coin.bool() { value } else { Value::Null };
        let logs: Vec<_> = LogType::ALL
            .iter()
            .map(|kind| json!({ "Types": [kind.as_str()], "Enabled": rng.bool() }))
            .collect();
        let properties: Properties = from_value(json!({
            "Compute": maybe(json!("auto")),
            "RoleArn": maybe(json!(ROLE)),
            "Version": maybe(json!(Version(rng.u8(29..35)).to_string())),
            "ResourcesVpcConfig": {
                "SubnetIds": subnets(rng),
                "SecurityGroupIds": maybe(json!(some_of(rng, &GROUPS))),
                "EndpointPublicAccess": maybe(json!(rng.bool())),
                "EndpointPrivateAccess": maybe(json!(rng.bool())),
                "PublicAccessCidrs": some_of(rng, &CIDRS),
                "ControlPlaneEgressMode": maybe(json!(pick(rng, EgressMode::ALL).as_str())),
            },
            "AccessConfig": { "AuthenticationMode": maybe(json!(pick(rng, AuthenticationMode::ALL).as_str())) },
            "ComputeConfig": {
                "Enabled": maybe(json!(rng.bool())),
                "NodePools": maybe(json!(some_of(rng, &POOLS))),
                "NodeRoleArn": maybe(json!(NODE_ROLE)),
            },
            "Logging": { "ClusterLogging": logs.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>() },
            "UpgradePolicy": { "SupportType": maybe(json!(pick(rng, SupportType::ALL).as_str())) },
            "DeletionProtection": maybe(json!(rng.bool())),
        }))
        .unwrap();
        if properties.validate().is_ok() {
            return properties;
        }
    }
}

/// Everything that `new` sets is in effect, and everything else is as it was at `start`.
fn assert_reached(start: &Live, end: &Live, old: &Properties, new: &Properties) {
    let vpc = &new.resources_vpc_config;
    assert_eq!(end.version, start.version.max(new.version));
    assert_eq!(end.subnets, vpc.subnet_ids);
    assert_eq!(end.endpoint.public, vpc.endpoint_public_access.unwrap_or(start.endpoint.public));
    assert_eq!(end.endpoint.private, vpc.endpoint_private_access.unwrap_or(start.endpoint.private));
    let one_way = start.egress_mode == Some(EgressMode::CustomerRouted);
    let egress = vpc.control_plane_egress_mode.filter(|&mode| !one_way || mode != EgressMode::AwsManaged);
    assert_eq!(end.egress_mode, egress.or(start.egress_mode));
    assert_eq!(end.support_type, new.upgrade_policy.support_type.or(start.support_type));
    assert_eq!(end.deletion_protection, new.deletion_protection.unwrap_or(start.deletion_protection));
    assert_eq!(end.auto_mode.enabled, new.auto_mode().unwrap_or(start.auto_mode.enabled));
    let needed = end.auto_mode.enabled.then_some(AuthenticationMode::ApiAndConfigMap);
    assert_eq!(
        end.authentication_mode,
        start.authentication_mode.max(new.access_config.authentication_mode).max(needed)
    );
    if end.endpoint.public && !vpc.public_access_cidrs.is_empty() {
        assert_eq!(end.endpoint.public_cidrs, vpc.public_access_cidrs);
    }
    if let Some(groups) = &vpc.security_group_ids {
        assert_eq!(&end.security_groups, groups);
    }
    if let (Some(true), Some(pools)) = (new.auto_mode(), new.node_pools()) {
        assert_eq!(end.auto_mode.node_pools, pools);
    }
    for kind in LogType::ALL {
        let left_alone = start.log_types.contains(kind) && old.log_types().get(kind) != Some(&true);
        assert_eq!(end.log_types.contains(kind), *new.log_types().get(kind).unwrap_or(&left_alone));
    }
}

#[test]
fn any_plan_converges_and_leaves_an_empty_plan() {
    let mut reached = 0;
    for seed in 0..3000 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let (start, old, new) = (random_live(rng), random_properties(rng), random_properties(rng));
        assert_eq!(conflicts(&start, &new), [""; 0]);
        if obstacle(&start, &new).is_some() {
            assert!(
                !start.endpoint.public && new.resources_vpc_config.endpoint_private_access == Some(false)
            );
            continue;
        }
        let (mut live, changes) = (start.clone(), plan(&start, Some(&old), &new).changes);
        for (index, change) in changes.iter().enumerate() {
            apply(&mut live, change);
            // So a worker may die after any update and plan afresh.
            assert_eq!(plan(&live, Some(&old), &new).changes, changes[index + 1..]);
        }
        assert_reached(&start, &live, &old, &new);
        assert_eq!(plan(&live, Some(&new), &new).changes, []);
        reached += 1;
    }
    assert!(reached > 2500);
}

#[test]
fn any_tag_edit_converges_and_spares_reserved_tags() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut random = |keys| -> Tags {
            some_of(rng, keys).into_iter().map(|key| (key, rng.u8(..2).to_string())).collect()
        };
        let (start, desired) = (random(&["a", "b", "aws:x", tags::OWNER]), random(&["a", "b", "c"]));
        let (mut live, edit) = (start.clone(), Edit::between(&start, &desired));
        live.retain(|key, _| !edit.remove.contains(key));
        live.extend(edit.set);
        assert_eq!(tags::unreserved(&live), desired);
        assert!(["aws:x", tags::OWNER].iter().all(|&key| live.get(key) == start.get(key)));
        assert_eq!(Edit::between(&live, &desired), Edit::default());
    }
}

#[test]
fn only_a_value_that_differs_from_the_live_one_needs_a_new_cluster() {
    let live = Live { role_arn: ROLE.into(), service_cidr: Some("10.100.0.0/16".into()), ..Live::default() };
    let of = |role, cidr| {
        let given = json!({ "RoleArn": role, "KubernetesNetworkConfig": { "ServiceIpv4Cidr": cidr } });
        conflicts(&live, &from_value(given).unwrap())
    };
    assert!(of("", "").is_empty() && of(ROLE, "10.100.0.0/16").is_empty());
    assert_eq!(of(NODE_ROLE, "172.20.0.0/16"), ["RoleArn", "KubernetesNetworkConfig.ServiceIpv4Cidr"]);
}
