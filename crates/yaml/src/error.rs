//! The error type, which can also be worded as Helm words it.

use std::fmt;

/// Text that is not YAML, or is past a limit. The message never quotes a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1; 0 when the error has no position.
    pub line: usize,
    /// Counted from 1; 0 when the error has no position.
    pub column: usize,
    /// What is wrong, without the position.
    pub problem: String,
    /// The line that go-yaml reports, which is often one too low; 0 when it reports none.
    pub(crate) go_line: usize,
    /// What go-yaml says, where that quotes the text and so cannot be the `problem`.
    pub(crate) go_problem: Option<Box<str>>,
    /// The byte at which the parser stopped.
    pub(crate) offset: usize,
    /// The likely cause, where the parser's own words hide it.
    pub(crate) hint: Option<&'static str>,
    limit: bool,
}

impl Error {
    pub(crate) fn at(line: usize, column: usize, problem: impl Into<String>) -> Self {
        Self {
            line,
            column,
            problem: problem.into(),
            go_line: 0,
            go_problem: None,
            offset: 0,
            hint: None,
            limit: false,
        }
    }

    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self::at(0, 0, problem)
    }

    pub(crate) fn in_go(self, problem: String) -> Self {
        Self { go_problem: Some(problem.into()), ..self }
    }

    pub(crate) fn past_limit(self) -> Self {
        Self { limit: true, ..self }
    }

    /// Whether the input is past one of our limits, rather than malformed.
    pub fn is_limit(&self) -> bool {
        self.limit
    }

    /// Helm's wording, which templates see in the `Error` key of a failed `fromYaml`. It may quote the text.
    pub fn go_message(&self) -> String {
        let problem = self.go_problem.as_deref().unwrap_or(&self.problem);
        match self.go_line {
            0 => format!("error converting YAML to JSON: yaml: {problem}"),
            line => format!("error converting YAML to JSON: yaml: line {line}: {problem}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.problem),
            line => write!(f, "line {line}, column {}: {}", self.column, self.problem),
        }?;
        self.hint.map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}
