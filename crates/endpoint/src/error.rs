//! Why an endpoint cannot be published or withdrawn.

/// A failure that waiting will not mend. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is malformed, or names the wrong thing.
    #[error("invalid {field}: {problem}")]
    Invalid {
        /// The resource property, such as `EndpointGroupArn`.
        field: &'static str,
        /// What is wrong, and what to give.
        problem: String,
    },
    /// More than one load balancer carries the Gateway's ownership tags.
    #[error(
        "several load balancers belong to Gateway {gateway}: {}; delete the ones that are left over",
        arns.join(", ")
    )]
    Ambiguous {
        /// `namespace/name`
        gateway: String,
        /// The ARNs of all of them.
        arns: Vec<String>,
    },
    /// The load balancer is not internal, or its set-up has failed.
    #[error("cannot publish load balancer {arn}: {problem}")]
    Unusable {
        /// The load balancer's ARN.
        arn: String,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The record of what was published is damaged, or has another format version.
    #[error(
        "cannot read SSM parameter {name}: {problem}; use the release of gco that wrote it, or remove the \
         endpoints that it lists by hand and delete it"
    )]
    Record {
        /// The SSM parameter's name.
        name: String,
        /// Why it cannot be decoded.
        problem: String,
    },
    /// A call to SSM, Elastic Load Balancing or Global Accelerator failed.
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
