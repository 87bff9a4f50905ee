//! Why an EKS cluster cannot be reached.

/// A failure to connect to an EKS cluster. `Display` gives the whole message.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// EKS knows no such cluster.
    #[error("there is no EKS cluster {name} in {region}; check the cluster's name and the region")]
    NotFound {
        /// The cluster's name.
        name: String,
        /// The region that was asked.
        region: String,
    },
    /// The cluster's status is `DELETING`.
    #[error("the EKS cluster {name} is being deleted")]
    Deleting {
        /// The cluster's name.
        name: String,
    },
    /// The cluster has no endpoint or no CA, as while it is being created.
    #[error("the EKS cluster {name} is {status} and has no usable endpoint")]
    NotServing {
        /// The cluster's name.
        name: String,
        /// As EKS reports it, such as `CREATING` or `FAILED`.
        status: String,
    },
    /// The API server kept answering 401 or 403.
    #[error(
        "the EKS cluster {name} refuses {identity} with HTTP {code}: create an access entry for it, \
         and associate an access policy such as AmazonEKSClusterAdminPolicy{}",
        if *.lacks_access_entries { ". First change its authentication mode from CONFIG_MAP" } else { "" }
    )]
    Refused {
        /// The cluster's name.
        name: String,
        /// The ARN of the role or user, if it could be found out.
        identity: String,
        /// The HTTP status.
        code: u16,
        /// The authentication mode is `CONFIG_MAP`, in which access entries cannot be made.
        lacks_access_entries: bool,
    },
    /// The API server cannot be used for another reason, such as a timeout.
    #[error("the EKS cluster {name}: {cause}")]
    Cluster {
        /// The cluster's name.
        name: String,
        /// The last error.
        cause: gco_k8s::Error,
    },
    /// `DescribeCluster` failed.
    #[error(transparent)]
    Aws(#[from] gco_aws::Error),
}

impl Error {
    /// The cluster is missing or on its way out, so there is nothing left to delete from it.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::Deleting { .. })
    }

    /// Whether connecting may succeed later, with nothing changed by the user.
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
