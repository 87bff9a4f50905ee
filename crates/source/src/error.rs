//! Why a chart or file could not be had. No variant holds a password, a token or a URL's query.

/// A failure to name, download or verify a chart or file. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is malformed or contradicts another.
    #[error("invalid {field}: {problem}")]
    Invalid {
        /// The setting, such as `version`.
        field: &'static str,
        /// What is wrong, and what to write.
        problem: String,
    },
    /// The server could not be reached, or broke off.
    #[error("cannot download {url}: {cause}; check the address, the network route and the proxy settings")]
    Network {
        /// The address, without credentials or query, as in every variant.
        url: String,
        /// The innermost error, or the timeout.
        cause: String,
    },
    /// The server's certificate or handshake is not acceptable.
    #[error(
        "cannot trust {url}: {cause}; for a private CA give its certificate, and for a registry without TLS allow plain HTTP"
    )]
    Tls {
        /// The address.
        url: String,
        /// What the TLS library reported.
        cause: String,
    },
    /// The server answered with an error status.
    #[error("cannot download {url}: the server answered {status}{}", remedy(*.status))]
    Status {
        /// The address that was first asked, before any redirect.
        url: String,
        /// The HTTP status.
        status: u16,
    },
    /// A registry's token service gave no token.
    #[error(
        "cannot log in to {registry}: its token service gave no token; check the chart's address, the username and the password"
    )]
    Login {
        /// The registry's host and port.
        registry: String,
    },
    /// The server's answer is not what the protocol calls for.
    #[error("cannot use {url}: {problem}")]
    Malformed {
        /// The address.
        url: String,
        /// What is wrong. It never quotes the body.
        problem: String,
    },
    /// The repository holds no such chart or version.
    #[error("{0}")]
    NotFound(String),
    /// A download is past its limit.
    #[error("{url} is larger than {limit} bytes, the limit on the download size of {what}")]
    TooLarge {
        /// The address or local path.
        url: String,
        /// The kind of download, such as `a chart`.
        what: &'static str,
        /// In bytes.
        limit: u64,
    },
    /// The content is not what was pinned or advertised.
    #[error(
        "{url} has {property} {actual}, not the expected {expected}; the content changed, so check it before you update the pin, the lock or the index"
    )]
    Mismatch {
        /// The address, or a description of the chart.
        url: String,
        /// `digest` or `size`.
        property: &'static str,
        /// The pinned or advertised value.
        expected: String,
        /// The value found.
        actual: String,
    },
    /// The chart is not signed with the key that it must be.
    #[error("refusing {chart}: {problem}")]
    Signature {
        /// The chart's address.
        chart: String,
        /// What was found in place of a good signature.
        problem: String,
    },
    /// A mirror's folder or bucket cannot be updated.
    #[error("cannot update {location}: {cause}")]
    Write {
        /// The file or object.
        location: String,
        /// Why not.
        cause: String,
    },
    /// The download, or the local path, is not a chart.
    #[error("cannot load the chart at {location}: {problem}")]
    Chart {
        /// The chart's address or path.
        location: String,
        /// Why it does not load.
        problem: String,
    },
    /// S3, ECR or a secret store refused or failed.
    #[error("cannot read {location}: {message}")]
    Aws {
        /// The object or the credentials that were wanted.
        location: String,
        /// The AWS error.
        message: String,
        /// Whether the same call may succeed later.
        transient: bool,
    },
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Network { .. } => true,
            Self::Status { status, .. } => matches!(status, 408 | 425 | 429 | 500 | 502..=504 | 520..=529),
            Self::Aws { transient, .. } => *transient,
            _ => false,
        }
    }

    pub(crate) fn invalid(field: &'static str, problem: impl Into<String>) -> Self {
        Self::Invalid { field, problem: problem.into() }
    }

    pub(crate) fn malformed(url: &url::Url, problem: impl Into<String>) -> Self {
        Self::Malformed { url: shown(url), problem: problem.into() }
    }

    pub(crate) fn aws(location: impl Into<String>, error: &gco_aws::Error) -> Self {
        Self::Aws { location: location.into(), message: error.to_string(), transient: error.is_transient() }
    }
}

gco_resume::retryable!(Error);

fn remedy(status: u16) -> &'static str {
    match status {
        401 | 403 => "; check the username and password, which are sent only to the repository's own host",
        404 | 410 => "; check the address, the chart's name and its version",
        407 => "; the proxy wants credentials, so put them in the proxy's URL",
        _ => "",
    }
}

/// A URL without the parts that may hold credentials or a signature.
pub(crate) fn shown(url: &url::Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}
