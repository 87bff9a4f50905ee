//! The IAM roles that `Compute: auto` makes.

use aws_sdk_iam::Client;
use aws_sdk_iam::types::Tag;
use gco_aws::{Aws, During, Error, NoneIf};
use serde_json::json;

use crate::names;
use crate::tags::{self, Edit, Tags};

const NOT_FOUND: &str = "NoSuchEntity";

/// What a role is for. `sam/eks-cluster.yaml` lets the function attach exactly these policies.
pub struct Purpose {
    suffix: &'static str,
    service: &'static str,
    actions: &'static [&'static str],
    policies: &'static [&'static str],
}

pub const CLUSTER: Purpose = Purpose {
    suffix: "cluster",
    service: "eks",
    actions: &["sts:AssumeRole", "sts:TagSession"],
    policies: &[
        "AmazonEKSClusterPolicy",
        "AmazonEKSComputePolicy",
        "AmazonEKSBlockStoragePolicy",
        "AmazonEKSLoadBalancingPolicy",
        "AmazonEKSNetworkingPolicy",
    ],
};

pub const NODE: Purpose = Purpose {
    suffix: "node",
    service: "ec2",
    actions: &["sts:AssumeRole"],
    policies: &["AmazonEKSWorkerNodeMinimalPolicy", "AmazonEC2ContainerRegistryPullOnly"],
};

pub struct Role {
    pub name: String,
    pub arn: String,
    pub tags: Tags,
}

impl Role {
    pub fn owner(&self) -> Option<&str> {
        self.tags.get(tags::OWNER).map(String::as_str)
    }
}

pub struct Roles {
    iam: Client,
    aws: Aws,
}

impl Roles {
    pub fn new(aws: &Aws) -> Self {
        Self { iam: Client::new(aws.config()), aws: aws.clone() }
    }

    pub fn name(&self, cluster: &str, purpose: &Purpose) -> String {
        names::role(self.aws.region(), cluster, purpose.suffix)
    }

    pub async fn find(&self, name: &str) -> Result<Option<Role>, Error> {
        let answer = Box::pin(self.iam.get_role().role_name(name).send()).await.during("iam:GetRole");
        Ok(answer.none_if(NOT_FOUND)?.and_then(|answer| answer.role).map(|role| Role {
            name: role.role_name,
            arn: role.arn,
            tags: role.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect(),
        }))
    }

    /// Tags the role in the same call, so that it is never without its owner.
    pub async fn create(&self, name: &str, purpose: &Purpose, tags: Tags) -> Result<Role, Error> {
        let partition = self.aws.partition();
        // Only EC2's principal follows the partition's domain, and not in the European Sovereign Cloud.
        let follows_domain = purpose.service == "ec2" && partition.name != "aws-eusc";
        let domain = if follows_domain { partition.dns_suffix } else { "amazonaws.com" };
        let principal = json!({ "Service": format!("{}.{domain}", purpose.service) });
        let trust = json!({
            "Version": "2012-10-17",
            "Statement": [{ "Effect": "Allow", "Principal": principal, "Action": purpose.actions }],
        });
        let mut call = self.iam.create_role().role_name(name).assume_role_policy_document(trust.to_string());
        call = call
            .description(format!("EKS Auto Mode {} role", purpose.suffix))
            .set_tags(Some(iam_tags(&tags)));
        if let Some(boundary) = std::env::var("ROLE_PERMISSIONS_BOUNDARY").ok().filter(|arn| !arn.is_empty())
        {
            call = call.permissions_boundary(boundary);
        }
        let role = Box::pin(call.send()).await.during("iam:CreateRole")?.role;
        Ok(Role { name: name.to_owned(), arn: role.map(|role| role.arn).unwrap_or_default(), tags })
    }

    /// Attaches the policies that are missing, and leaves those that others have added.
    pub async fn attach_policies(&self, name: &str, purpose: &Purpose) -> Result<(), Error> {
        let attached = self.attached(name).await?;
        for policy in purpose.policies {
            let arn = format!("arn:{}:iam::aws:policy/{policy}", self.aws.partition().name);
            if !attached.contains(&arn) {
                let call = self.iam.attach_role_policy().role_name(name).policy_arn(arn);
                Box::pin(call.send()).await.during("iam:AttachRolePolicy")?;
            }
        }
        Ok(())
    }

    pub async fn retag(&self, name: &str, edit: &Edit) -> Result<(), Error> {
        if !edit.remove.is_empty() {
            let call = self.iam.untag_role().role_name(name).set_tag_keys(Some(edit.remove.clone()));
            Box::pin(call.send()).await.during("iam:UntagRole")?;
        }
        if !edit.set.is_empty() {
            let call = self.iam.tag_role().role_name(name).set_tags(Some(iam_tags(&edit.set)));
            Box::pin(call.send()).await.during("iam:TagRole")?;
        }
        Ok(())
    }

    /// IAM deletes only a role without policies.
    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        for arn in self.attached(name).await.none_if(NOT_FOUND)?.unwrap_or_default() {
            let call = self.iam.detach_role_policy().role_name(name).policy_arn(arn);
            Box::pin(call.send()).await.during("iam:DetachRolePolicy").none_if(NOT_FOUND)?;
        }
        let inline =
            self.iam.list_role_policies().role_name(name).into_paginator().items().send().try_collect();
        for policy in inline.await.during("iam:ListRolePolicies").none_if(NOT_FOUND)?.unwrap_or_default() {
            let call = self.iam.delete_role_policy().role_name(name).policy_name(policy);
            Box::pin(call.send()).await.during("iam:DeleteRolePolicy").none_if(NOT_FOUND)?;
        }
        let answer = Box::pin(self.iam.delete_role().role_name(name).send()).await;
        answer.during("iam:DeleteRole").none_if(NOT_FOUND).map(drop)
    }

    async fn attached(&self, name: &str) -> Result<Vec<String>, Error> {
        let pages = self.iam.list_attached_role_policies().role_name(name).into_paginator();
        let policies = pages.items().send().try_collect().await.during("iam:ListAttachedRolePolicies")?;
        Ok(policies.into_iter().filter_map(|policy| policy.policy_arn).collect())
    }
}

fn iam_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect()
}
