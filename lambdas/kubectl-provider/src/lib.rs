//! The four resources of CDK's kubectl provider, under CDK's type names and under short ones.

mod chart;
mod chart_patches;
mod context;
mod handover;
mod jsonpath;
mod kind;
mod lifecycle;
mod manifest;
mod manifest_source;
mod patch;
mod properties;
mod value;

use gco_aws::Aws;
use gco_cfn::Provider;

use crate::lifecycle::Lifecycle;

/// Registers the manifest, chart, patch and value resources. `aws` is the function's own identity.
pub fn provider(aws: &Aws) -> Provider {
    Provider::new()
        .resource(
            &[
                "Custom::AWSCDK-EKS-KubernetesResource",
                "Custom::KubernetesManifest",
                "Custom::KubernetesResource",
            ],
            Lifecycle::<manifest::Manifest>::new(aws),
        )
        .resource(
            &["Custom::AWSCDK-EKS-HelmChart", "Custom::HelmChart"],
            Lifecycle::<chart::HelmChart>::new(aws),
        )
        .resource(
            &["Custom::AWSCDK-EKS-KubernetesPatch", "Custom::KubernetesPatch"],
            Lifecycle::<patch::ObjectPatch>::new(aws),
        )
        .resource(
            &["Custom::AWSCDK-EKS-KubernetesObjectValue", "Custom::KubernetesObjectValue"],
            Lifecycle::<value::ObjectValue>::new(aws),
        )
}

/// A hash of `text`, as 32 hex digits.
fn digest(text: &str) -> String {
    hex::encode(&aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()).as_ref()[..16])
}
