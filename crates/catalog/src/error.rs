//! Errors that say where the mistake is and what was probably meant.

use std::fmt::{self, Display};

/// A mistake in the user's input. Trying again never helps.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    place: Place,
    message: String,
}

impl Error {
    /// The file or resource property at fault.
    pub fn file(&self) -> &str {
        &self.place.file
    }

    /// The line at fault, counted from 1. `None` if the error is about a whole file, or the input has no
    /// lines.
    pub fn line(&self) -> Option<usize> {
        self.place.line
    }

    pub(crate) fn advising(mut self, remedy: &str) -> Self {
        self.message = format!("{}; {remedy}", self.message.split("; ").next().unwrap_or_default());
        self
    }

    pub(crate) fn moved_to(mut self, line: usize) -> Self {
        self.place.line = Some(line);
        self
    }
}

/// A file or resource property, and perhaps a line in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: String,
    pub line: Option<usize>,
}

impl Place {
    pub fn new(file: impl Display, line: Option<usize>) -> Self {
        Self { file: file.to_string(), line }
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error { place: self.clone(), message: message.to_string() }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

/// An error about a whole file or property.
pub(crate) fn error_in(file: impl Display, message: impl Display) -> Error {
    Place::new(file, None).error(message)
}

/// The known name of which `word` is most likely a misspelling.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |text: &str| -> String {
        text.chars().filter(|c| c.is_alphanumeric()).take(100).flat_map(char::to_lowercase).collect()
    };
    let word = letters(word);
    let scored = known.into_iter().filter_map(|name| {
        let candidate = letters(name);
        let distance = strsim::osa_distance(&word, &candidate);
        let related =
            word.len().min(candidate.len()) >= 3 && (candidate.contains(&word) || word.contains(&candidate));
        (related || distance <= (word.len() / 3).max(1)).then_some((distance, name))
    });
    scored.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// The end of a message about an unknown `word`: the closest known name, or else the choices.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 30;
    let known: Vec<&str> = known.into_iter().collect();
    match closest(word, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none to choose from".to_owned(),
        None => {
            let more = if known.len() > SHOWN { ", ..." } else { "" };
            format!("expected one of: {}{more}", known[..known.len().min(SHOWN)].join(", "))
        }
    }
}
