//! Generated names. They are stored in AWS, so the same input must give the same name for ever.

use aws_lc_rs::digest::{SHA256, digest};
use gco_cfn::Request;

/// `STACK-RESOURCE-HASH`. `replaced` is the name of the cluster that this one replaces, or empty.
pub fn cluster(request: &Request, replaced: &str) -> String {
    let (stack, resource) = (cut(request.stack_name(), 40), cut(&request.logical_id, 20));
    format!("{stack}-{resource}-{}", hash(&[&request.resource_digest(), replaced], 8))
}

/// Role names are global to the account and ignore case, so the hash covers the region and the exact cluster name.
/// The function may manage only roles that start with `gco-eks-`.
pub fn role(region: &str, cluster: &str, purpose: &str) -> String {
    format!("gco-eks-{}-{}-{purpose}", cut(cluster, 38), hash(&[region, cluster], 8))
}

/// The first `digits` hex digits, at most 64, of a digest of `parts`.
pub fn hash(parts: &[&str], digits: usize) -> String {
    cut(&hex::encode(digest(&SHA256, parts.join("|").as_bytes())), digits)
}

fn cut(text: &str, length: usize) -> String {
    text.chars().take(length).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn role_names_fit_iam_and_differ_by_region_and_case() {
        assert!(super::role("us-east-1", &"c".repeat(100), "cluster").len() <= 64);
        let names = [("us-east-1", "prod"), ("eu-west-1", "prod"), ("us-east-1", "Prod")]
            .map(|(region, cluster)| super::role(region, cluster, "node").to_lowercase());
        assert!(names[0] != names[1] && names[0] != names[2]);
    }
}
