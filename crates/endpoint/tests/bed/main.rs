//! Publishing and cleaning up, against the test bed's SSM, load balancers, IAM and fake accelerator.

mod world;

use gco_endpoint::{cleanup, forget, load_balancers_left, publish};
use serde_json::{Value, json};
use world::{REGISTRY, THEIRS, World, accelerator, done, pending_on, within};

async fn inspect(group: &str) -> Value {
    accelerator("inspect", json!({"arn": group})).await
}

#[tokio::test]
async fn a_recreated_load_balancer_replaces_ours_and_another_owners_endpoint_survives() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({"busy": 2})).await;
    let old = world.provision().await;
    assert_eq!(world.publish().await, old);
    assert_eq!(world.publish().await, old);

    let new = world.provision().await;
    assert_eq!(world.publish().await, new);
    assert_eq!(world.hostname(REGISTRY).await.as_ref(), Some(&new.alb_hostname));
    assert_eq!(world.record().await.unwrap()["groups"], json!({&group: [new.alb_arn]}));
    assert_eq!(inspect(&group).await["status"], "DEPLOYED");

    // Nothing but the record now says which endpoint was ours.
    world.destroy(&old).await;
    world.destroy(&new).await;
    done(cleanup(&world.aws, &world.target, within(180)).await);
    let (state, old, new) = (inspect(&group).await, old.alb_arn, new.alb_arn);
    let writes = json!([
        ["AddEndpoints", [THEIRS, old]],
        ["UpdateEndpointGroup", [THEIRS, old]],
        ["AddEndpoints", [THEIRS, old, new]],
        ["RemoveEndpoints", [THEIRS, new]],
        ["RemoveEndpoints", [THEIRS]],
    ]);
    assert_eq!((&state["writes"], &state["status"]), (&writes, &json!("DEPLOYED")));
    assert_eq!(world.hostname(REGISTRY).await, None);
    assert!(world.record().await.is_some());
    done(forget(&world.aws, &world.target, within(180)).await);
    assert_eq!(world.record().await, None);
}

#[tokio::test]
async fn setting_the_health_check_keeps_everything_else_even_after_stale_reads() {
    let mut world = World::new().await;
    let fields = json!({"TrafficDialPercentage": 40.0, "PortOverrides": [{"ListenerPort": 443, "EndpointPort": 8443}]});
    let group = world.use_new_group(json!({"fields": fields, "stale_reads": 2})).await;
    world.target.health_check =
        gco_endpoint::HealthCheck { path: "/up".into(), interval_seconds: 10, threshold: 5 };
    let ours = world.provision().await.alb_arn;
    world.publish().await;
    let endpoint = |id: &str, weight: u8, preserve: bool| {
        json!({
            "EndpointId": id, "Weight": weight, "ClientIPPreservationEnabled": preserve, "HealthState": "HEALTHY"
        })
    };
    let expected = json!({
        "EndpointGroupArn": group, "EndpointGroupRegion": "eu-west-1",
        "EndpointDescriptions": [endpoint(THEIRS, 7, false), endpoint(&ours, 100, true)],
        "TrafficDialPercentage": 40.0, "PortOverrides": fields["PortOverrides"],
        "HealthCheckProtocol": "HTTPS", "HealthCheckPort": 443, "HealthCheckPath": "/up",
        "HealthCheckIntervalSeconds": 10, "ThresholdCount": 5,
    });
    assert_eq!(inspect(&group).await["group"], expected);
}

#[tokio::test]
async fn a_slow_accelerator_holds_back_neither_the_hostname_nor_a_later_call() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({"hold": true})).await;
    let made = world.provision().await;
    pending_on("to be DEPLOYED", async |deadline| world.publish_by(deadline).await).await;
    assert_eq!(world.hostname(REGISTRY).await, Some(made.alb_hostname));

    pending_on("to be DEPLOYED", async |deadline| forget(&world.aws, &world.target, deadline).await).await;
    assert!(world.record().await.is_some());
    accelerator("configure", json!({"arn": group, "hold": false})).await;
    done(forget(&world.aws, &world.target, within(180)).await);
    assert_eq!((world.record().await, &inspect(&group).await["endpoints"]), (None, &json!([THEIRS])));
}

#[tokio::test]
async fn a_load_balancer_is_in_the_group_only_while_it_has_a_listener() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({})).await;
    world.target.exclusive = true;
    let made = world.provision().await;
    world.stop_listening(&made).await;
    world.publish().await;
    assert_eq!(world.hostname(REGISTRY).await.as_ref(), Some(&made.alb_hostname));
    assert_eq!(inspect(&group).await["writes"], json!([]));

    world.target.exclusive = false;
    world.listen(&made).await;
    world.publish().await;
    assert_eq!(inspect(&group).await["endpoints"], json!([THEIRS, made.alb_arn]));
    world.stop_listening(&made).await;
    world.publish().await;
    assert_eq!(inspect(&group).await["endpoints"], json!([THEIRS]));
}

#[tokio::test]
async fn a_record_without_a_status_gains_one_whether_or_not_there_is_a_gateway() {
    let mut world = World::new().await;
    world.set_record(&json!({"version": 1, "groups": {}, "registry_regions": []})).await;
    done(publish(&world.aws, &world.target, None, within(180)).await);
    assert_eq!(world.record().await.unwrap()["status"], "applied");

    world.provision().await;
    world.set_record(&json!({"version": 1, "groups": {}, "registry_regions": [REGISTRY]})).await;
    world.publish().await;
    assert_eq!(world.record().await.unwrap()["status"], "applied");
}

#[tokio::test]
async fn exclusive_ownership_removes_every_other_endpoint() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({})).await;
    world.target.exclusive = true;
    done(publish(&world.aws, &world.target, None, within(180)).await);
    assert_eq!(inspect(&group).await["endpoints"], json!([THEIRS]));
    let ours = world.provision().await.alb_arn;
    world.publish().await;
    assert_eq!(inspect(&group).await["endpoints"], json!([ours]));

    let unrecorded = world.use_new_group(json!({})).await;
    done(cleanup(&world.aws, &world.target, within(180)).await);
    for group in [group, unrecorded] {
        assert_eq!(inspect(&group).await["endpoints"], json!([]));
    }
}

#[tokio::test]
async fn a_changed_or_dropped_group_and_a_former_registry_region_are_left_clean() {
    let mut world = World::new().await;
    let made = world.provision().await;
    let first = world.use_new_group(json!({})).await;
    world.publish().await;
    let second = world.use_new_group(json!({})).await;
    world.publish().await;
    assert_eq!(inspect(&first).await["endpoints"], json!([THEIRS]));
    assert_eq!(inspect(&second).await["endpoints"], json!([THEIRS, made.alb_arn]));

    (world.target.endpoint_group, world.target.registry_region) = (None, "us-west-1".into());
    world.publish().await;
    assert_eq!(inspect(&second).await["endpoints"], json!([THEIRS]));
    assert_eq!(
        (world.hostname(REGISTRY).await, world.hostname("us-west-1").await),
        (None, Some(made.alb_hostname))
    );
    assert_eq!(world.record().await.unwrap()["groups"], json!({}));
}

#[tokio::test]
async fn without_a_gateway_nothing_is_written_and_what_was_published_is_withdrawn() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({})).await;
    assert_eq!(done(publish(&world.aws, &world.target, None, within(180)).await), None);
    assert_eq!(world.record().await, None);
    world.provision().await;
    world.publish().await;
    done(publish(&world.aws, &world.target, None, within(180)).await);
    assert_eq!(
        (world.hostname(REGISTRY).await, &inspect(&group).await["endpoints"]),
        (None, &json!([THEIRS]))
    );
}

#[tokio::test]
async fn the_load_balancer_needs_both_tags_and_is_found_on_any_page() {
    let mut world = World::in_region("eu-north-1").await;
    for _ in 0..15 {
        world.load_balancer("edge/other", &world.gateway.cluster).await;
        let lookalike = world.load_balancer(&world.gateway.name, "other-cluster").await;
        world.gateway.address = Some(lookalike.alb_hostname);
    }
    pending_on("with the tags gco.aws/gateway=edge/front", async |deadline| world.publish_by(deadline).await)
        .await;
    assert_eq!(world.hostname(REGISTRY).await, None);
    let made = world.provision().await;
    world.gateway.address = None;
    assert_eq!(world.publish().await, made);
}

#[tokio::test]
async fn two_matches_are_an_error_and_teardown_waits_for_both_to_go() {
    let mut world = World::in_region("eu-south-1").await;
    let both = [world.provision().await, world.provision().await];
    world.gateway.address = None;
    let refusal = world.refusal().await;
    assert!(both.iter().all(|made| refusal.contains(&made.alb_arn)), "{refusal}");
    assert_eq!(world.hostname(REGISTRY).await, None);
    for made in &both {
        pending_on(&made.alb_arn, async |deadline| {
            load_balancers_left(&world.aws, &world.gateway, deadline).await
        })
        .await;
        world.destroy(made).await;
    }
    done(load_balancers_left(&world.aws, &world.gateway, within(180)).await);
}

#[tokio::test]
async fn a_denied_call_fails_at_once_and_the_record_outlives_a_failed_cleanup() {
    let mut world = World::new().await;
    let group = world.use_new_group(json!({})).await;
    let ours = world.provision().await.alb_arn;
    let refusal = world.allowed(&["ssm:*"]).await.refusal().await;
    assert!(refusal.contains("allow elasticloadbalancing:DescribeLoadBalancers"), "{refusal}");

    let reader =
        world.allowed(&["ssm:*", "elasticloadbalancing:Describe*", "globalaccelerator:Describe*"]).await;
    assert!(reader.refusal().await.contains("allow globalaccelerator:AddEndpoints"));
    assert_eq!(world.record().await.unwrap()["groups"], json!({&group: [ours]}));

    world.publish().await;
    let refusal = forget(&reader.aws, &world.target, within(180)).await.unwrap_err().to_string();
    assert!(refusal.contains("allow globalaccelerator:RemoveEndpoints"), "{refusal}");
    assert!(world.record().await.is_some());
}

#[tokio::test]
async fn a_wrong_group_fails_publishing_but_never_a_delete() {
    let mut world = World::new().await;
    world.provision().await;
    world.use_new_group(json!({"region": "ap-south-1"})).await;
    assert!(world.refusal().await.contains("is for ap-south-1"));

    let group = world.use_new_group(json!({})).await;
    world.publish().await;
    accelerator("delete", json!({"arn": group})).await;
    assert!(world.refusal().await.contains("does not exist"));
    (world.target.endpoint_group, world.target.exclusive) = (Some("junk".into()), true);
    for _ in 0..2 {
        done(forget(&world.aws, &world.target, within(180)).await);
    }
    assert_eq!((world.record().await, world.hostname(REGISTRY).await), (None, None));
}
