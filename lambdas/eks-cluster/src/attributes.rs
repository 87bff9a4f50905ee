//! What `Fn::GetAtt` can read: always the same names, all text, and within CloudFormation's limit.

use aws_sdk_eks::types::Cluster;
use gco_cfn::Attributes;
use serde_json::{Value, json};

use crate::live::Live;
use crate::tags;

const TRUNCATED: &str = "TRUNCATED:";
const LONGEST_MESSAGES: usize = 1024;
/// Attributes are shortened in this order until the answer fits. Those that repeat the template's own input come
/// first.
const TRUNCATION_ORDER: [&str; 9] = [
    "Tags",
    "KubernetesObjects",
    "ResourcesVpcConfig.PublicAccessCidrs",
    "ResourcesVpcConfig.SubnetIds",
    "ResourcesVpcConfig.SecurityGroupIds",
    "ValidationMessages",
    "ComputeConfig.NodeRoleArn",
    "RoleArn",
    "CertificateAuthorityData",
];

/// The inputs of attributes that `DescribeCluster` does not give.
#[derive(Default)]
pub struct Extras<'a> {
    pub name: &'a str,
    pub region: &'a str,
    pub creator_is_admin: bool,
    pub cluster_role: String,
    pub node_role: String,
    pub objects: Vec<String>,
    pub warnings: &'a [String],
}

pub fn of(cluster: Option<&Cluster>, extras: &Extras<'_>, room: usize) -> Attributes {
    let mut attributes = Attributes::new();
    let nothing = Cluster::builder().build();
    flatten("", &tree(cluster.unwrap_or(&nothing), extras), &mut attributes);
    shorten(&mut attributes, "ValidationMessages", |length| length.saturating_sub(LONGEST_MESSAGES));
    for name in TRUNCATION_ORDER {
        let excess = attributes.encoded_len().saturating_sub(room);
        shorten(&mut attributes, name, |_| excess);
    }
    attributes
}

fn tree(cluster: &Cluster, extras: &Extras<'_>) -> Value {
    let live = Live::of(cluster);
    let (vpc, services) = (cluster.resources_vpc_config(), cluster.kubernetes_network_config());
    let storage = cluster.storage_config().and_then(|storage| storage.block_storage()?.enabled);
    let balancing = services.and_then(|services| services.elastic_load_balancing()?.enabled);
    json!({
        "ClusterArn": cluster.arn(),
        "ClusterName": extras.name,
        "Status": cluster.status().map(|status| status.as_str()),
        "Endpoint": cluster.endpoint(),
        "CertificateAuthorityData": cluster.certificate_authority().and_then(|authority| authority.data()),
        "Version": cluster.version(),
        "PlatformVersion": cluster.platform_version(),
        "RoleArn": live.role_arn,
        "ResourcesVpcConfig": {
            "SubnetIds": live.subnets,
            "SecurityGroupIds": live.security_groups,
            "ClusterSecurityGroupId": vpc.and_then(|vpc| vpc.cluster_security_group_id()),
            "VpcId": vpc.and_then(|vpc| vpc.vpc_id()),
            "EndpointPublicAccess": live.endpoint.public,
            "EndpointPrivateAccess": live.endpoint.private,
            "PublicAccessCidrs": live.endpoint.public_cidrs,
        },
        "AccessConfig": {
            "AuthenticationMode": live.authentication_mode.map(|mode| mode.as_str()),
            "BootstrapClusterCreatorAdminPermissions": live.creator_is_admin.unwrap_or(extras.creator_is_admin),
        },
        "ComputeConfig": {
            "Enabled": live.auto_mode.enabled,
            "NodePools": live.auto_mode.node_pools,
            "NodeRoleArn": live.auto_mode.node_role_arn,
        },
        "StorageConfig": { "BlockStorage": { "Enabled": storage == Some(true) } },
        "KubernetesNetworkConfig": {
            "ServiceIpv4Cidr": live.service_cidr,
            "ServiceIpv6Cidr": services.and_then(|services| services.service_ipv6_cidr()),
            "IpFamily": live.ip_family.map(|family| family.as_str()),
            "ElasticLoadBalancing": { "Enabled": balancing == Some(true) },
        },
        "Logging": { "EnabledTypes": live.log_types.iter().map(|kind| kind.as_str()).collect::<Vec<_>>() },
        "UpgradePolicy": { "SupportType": live.support_type.map(|kind| kind.as_str()) },
        "DeletionProtection": live.deletion_protection,
        "OidcIssuer": cluster.identity().and_then(|identity| identity.oidc()?.issuer()),
        "Tags": json!(tags::unreserved(&live.tags)).to_string(),
        "KubernetesObjects": extras.objects,
        "Connection": { "Region": extras.region },
        "ManagedClusterRoleName": extras.cluster_role,
        "ManagedNodeRoleName": extras.node_role,
        "ValidationMessages": json!(extras.warnings).to_string(),
    })
}

/// Joins names with dots and lists with commas, for `Fn::Split`.
fn flatten(path: &str, value: &Value, attributes: &mut Attributes) {
    let text = match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            return fields
                .iter()
                .for_each(|(name, field)| flatten(&format!("{path}{dot}{name}"), field, attributes));
        }
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    attributes.data.insert(path.to_owned(), text.into());
}

/// Cuts at least `excess(length)` bytes from an attribute if it can, and marks it.
fn shorten(attributes: &mut Attributes, name: &str, excess: impl Fn(usize) -> usize) {
    let Some(Value::String(text)) = attributes.data.get_mut(name) else { return };
    let excess = excess(text.len());
    if excess > 0 && text.len() > TRUNCATED.len() {
        let original = text.strip_prefix(TRUNCATED).unwrap_or(text);
        let keep = original.floor_char_boundary(text.len().saturating_sub(excess + TRUNCATED.len()));
        *text = format!("{TRUNCATED}{}", &original[..keep]);
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_eks::types::{Certificate, VpcConfigResponse};

    use super::*;

    #[test]
    fn the_same_names_fit_however_much_there_is_to_say() {
        let authority = "A".repeat(1476);
        let blocks = (0..40).map(|index| format!("198.51.100.{index}/32")).collect();
        let cluster = Cluster::builder()
            .certificate_authority(Certificate::builder().data(&authority).build())
            .resources_vpc_config(VpcConfigResponse::builder().set_public_access_cidrs(Some(blocks)).build())
            .set_tags(Some((0..46).map(|index| (format!("key{index}"), "é\"".repeat(128))).collect()))
            .build();
        let warnings = ["ü".repeat(5000)];
        let extras =
            Extras { objects: vec!["ConfigMap/a/b".into(); 500], warnings: &warnings, ..Extras::default() };
        let (full, empty) = (of(Some(&cluster), &extras, 3500), of(None, &Extras::default(), 3500));

        assert!(full.encoded_len() <= 3500);
        assert!(full.data.keys().eq(empty.data.keys()));
        assert_eq!(full.data["CertificateAuthorityData"], authority);
        assert!(full.data["ValidationMessages"].as_str().unwrap().starts_with("TRUNCATED:[\"ü"));
        assert_eq!(
            (&empty.data["ValidationMessages"], &empty.data["OidcIssuer"]),
            (&json!("[]"), &json!(""))
        );
    }
}
