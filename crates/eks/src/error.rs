#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no EKS cluster {name} in {region}; check the cluster's name and the region")]
    NotFound { name: String, region: String },
    #[error("the EKS cluster {name} is being deleted")]
    Deleting { name: String },
    #[error("the EKS cluster {name} is {status} and has no usable endpoint")]
    NotServing { name: String, status: String },
    /// The API server kept answering 401 or 403.
    #[error(
        "the EKS cluster {name} refuses {identity} with HTTP {code}: create an access entry for it, \
         and associate an access policy such as AmazonEKSClusterAdminPolicy{}",
        if *.lacks_access_entries { ". First change its authentication mode from CONFIG_MAP" } else { "" }
    )]
    Refused { name: String, identity: String, code: u16, lacks_access_entries: bool },
    #[error("the EKS cluster {name}: {cause}")]
    Cluster { name: String, cause: gco_k8s::Error },
    #[error(transparent)]
    Aws(#[from] gco_aws::Error),
}

impl Error {
    /// The cluster is missing or on its way out, so there is nothing left to delete from it.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::Deleting { .. })
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::NotServing { status, .. } => status != "FAILED",
            Self::Cluster { cause, .. } => cause.is_transient(),
            Self::Aws(error) => error.is_transient(),
            _ => false,
        }
    }
}

gco_resume::retryable!(Error);
