/// A failure that waiting will not mend. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("invalid {field}: {problem}")]
    Invalid { field: &'static str, problem: String },
    #[error(
        "several load balancers belong to Gateway {gateway}: {}; delete the ones that are left over",
        arns.join(", ")
    )]
    Ambiguous { gateway: String, arns: Vec<String> },
    #[error("cannot publish load balancer {arn}: {problem}")]
    Unusable { arn: String, problem: String },
    #[error(
        "cannot read SSM parameter {name}: {problem}; use the release of gco that wrote it, or remove the \
         endpoints that it lists by hand and delete it"
    )]
    Record { name: String, problem: String },
    #[error(transparent)]
    Aws(#[from] gco_aws::Error),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        // A load balancer can go between being listed and having its tags read.
        matches!(self, Self::Aws(error) if error.is_transient() || error.has_code("LoadBalancerNotFound"))
    }

    pub(crate) fn invalid(field: &'static str, problem: impl Into<String>) -> Self {
        Self::Invalid { field, problem: problem.into() }
    }
}

gco_resume::retryable!(Error);
