//! The error type, whose variants say whether the chart, the input or the cluster is at fault.

/// Why a chart cannot be loaded or rendered. Retrying helps only after [`Error::Lookup`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The chart's files are unreadable, malformed or incomplete.
    #[error("{0}")]
    Chart(String),
    /// The values, the release name or the Kubernetes version do not suit the chart.
    #[error("{0}")]
    Input(String),
    /// A template failed, or its output is not YAML.
    #[error("{0}")]
    Template(String),
    /// The cluster did not answer a template's `lookup`.
    #[error("{0}")]
    Lookup(String),
    /// The chart or its values passed a limit on size, depth or work. The message names the limit.
    #[error("{0}")]
    Limit(String),
}

impl Error {
    /// Puts `context` before the message.
    pub(crate) fn within(mut self, context: &str) -> Self {
        let (Self::Chart(text)
        | Self::Input(text)
        | Self::Template(text)
        | Self::Lookup(text)
        | Self::Limit(text)) = &mut self;
        *text = format!("{context}: {text}");
        self
    }

    pub(crate) fn from_yaml(error: gco_yaml::Error, kind: fn(String) -> Self) -> Self {
        if error.is_limit() { Self::Limit(error.to_string()) } else { kind(error.to_string()) }
    }
}
