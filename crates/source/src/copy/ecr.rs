//! What ECR needs beyond the registry protocol: a repository must be made before it is pushed to.

use gco_aws::{During, NoneIf};
use reqwest::Method;
use url::Url;

use super::fault::Fault;
use super::remote::Remote;

/// Makes the repository if it is in ECR and missing. A caller who may neither look nor create may still be allowed to
/// push, so that case gives a note to add if the push fails.
pub(super) async fn prepare(target: &Remote<'_>) -> Result<Option<String>, Fault> {
    let (site, name) = (target.site, target.repository);
    let (Some(region), Some((account, _))) = (site.reference.ecr_region(), site.host().split_once('.'))
    else {
        return Ok(None);
    };
    let failed =
        |error| Fault::new(format!("cannot create the repository {name} in {}: {error}", site.host()));
    let aws = site.copier.cloud.aws(Some(region)).await.map_err(failed)?.in_region(region);
    let client = aws_sdk_ecr::Client::new(aws.config());
    let describe =
        Box::pin(client.describe_repositories().registry_id(account).repository_names(name).send());
    let is_missing =
        match describe.await.during("ecr:DescribeRepositories").none_if("RepositoryNotFoundException") {
            Ok(Some(_)) => return Ok(None),
            Ok(None) => true,
            Err(_) => false,
        };
    let create = Box::pin(client.create_repository().registry_id(account).repository_name(name).send());
    match create.await.during("ecr:CreateRepository").none_if("RepositoryAlreadyExistsException") {
        Ok(_) => Ok(None),
        Err(error) if is_missing => Err(failed(error)),
        Err(error) => Ok(Some(format!("the repository may be missing, and {error}"))),
    }
}

/// The IAM action that ECR checks for a request.
pub(super) fn action(method: &Method, url: &Url) -> &'static str {
    let kind = url.path_segments().and_then(|mut segments| segments.nth_back(1));
    match (method.as_str(), kind) {
        ("PUT", Some("manifests")) => "ecr:PutImage",
        ("PUT", _) => "ecr:CompleteLayerUpload",
        ("POST", _) => "ecr:InitiateLayerUpload",
        ("PATCH", _) => "ecr:UploadLayerPart",
        ("HEAD", Some("blobs")) => "ecr:BatchCheckLayerAvailability",
        (_, Some("blobs")) => "ecr:GetDownloadUrlForLayer",
        _ => "ecr:BatchGetImage",
    }
}
