//! One version, and the order of versions.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::Error;

pub(super) const MAX_LENGTH: usize = 256;

/// A version such as `v1.34.3-eks-1+build`. Build metadata counts for neither order nor equality.
#[derive(Clone, Debug, Default)]
pub struct Version {
    /// The first number.
    pub major: u64,
    /// The second number; 0 if it was left out.
    pub minor: u64,
    /// The third number; 0 if it was left out.
    pub patch: u64,
    /// The text after `-`; empty for none. A prerelease sorts before the same version without one.
    pub prerelease: String,
    /// The text after `+`; empty for none.
    pub metadata: String,
}

impl Version {
    /// Allows a leading `v`, leading zeros, and a missing minor or patch number.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::VersionTooLong);
        }
        match Parts::scan(text, |byte| byte.is_ascii_digit()) {
            Some((parts, "")) => parts.version(),
            _ => Err(Error::InvalidVersion),
        }
    }
}

/// The text of a version, or of a pattern such as `1.x`.
#[derive(Clone, Copy, Default)]
pub(super) struct Parts<'a> {
    /// Empty where left out.
    pub numbers: [&'a str; 3],
    pub prerelease: &'a str,
    pub metadata: &'a str,
}

impl<'a> Parts<'a> {
    /// Reads as much of `text` as forms a version, and returns the rest too.
    pub(super) fn scan(text: &'a str, is_digit: fn(u8) -> bool) -> Option<(Self, &'a str)> {
        let mut parts = Self::default();
        let mut rest = text.strip_prefix('v').unwrap_or(text);
        parts.numbers[0] = take_run(&mut rest, "", is_digit)?;
        for number in &mut parts.numbers[1..] {
            *number = take_run(&mut rest, ".", is_digit).unwrap_or_default();
        }
        parts.prerelease = take_identifiers(&mut rest, "-");
        parts.metadata = take_identifiers(&mut rest, "+");
        Some((parts, rest))
    }

    pub(super) fn version(self) -> Result<Version, Error> {
        let [major, minor, patch] = self.numbers.map(|number| match number {
            "" => Ok(0),
            digits => digits.parse().map_err(|_| Error::SegmentTooLarge),
        });
        let (major, minor, patch) = (major?, minor?, patch?);
        let is_padded =
            |part: &str| part.len() > 1 && part.starts_with('0') && part.bytes().all(|b| b.is_ascii_digit());
        if self.prerelease.split('.').any(is_padded) {
            return Err(Error::LeadingZero);
        }
        Ok(Version {
            major,
            minor,
            patch,
            prerelease: self.prerelease.into(),
            metadata: self.metadata.into(),
        })
    }
}

/// Takes `lead` and one or more wanted bytes after it, or nothing.
fn take_run<'a>(rest: &mut &'a str, lead: &str, wanted: fn(u8) -> bool) -> Option<&'a str> {
    let text = rest.strip_prefix(lead)?;
    let (run, after) = text.split_at(text.bytes().take_while(|&byte| wanted(byte)).count());
    (!run.is_empty()).then(|| *rest = after).map(|()| run)
}

fn take_identifiers<'a>(rest: &mut &'a str, lead: &str) -> &'a str {
    let wanted = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    let start = *rest;
    if take_run(rest, lead, wanted).is_none() {
        return "";
    }
    while take_run(rest, ".", wanted).is_some() {}
    &start[lead.len()..start.len() - rest.len()]
}

/// Numbers sort before words, and a prefix before what extends it.
fn compare_prereleases(left: &str, right: &str) -> Ordering {
    fn identifiers(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
        text.split('.').map(|identifier| identifier.parse().map_err(|_| identifier))
    }
    left.is_empty().cmp(&right.is_empty()).then_with(|| identifiers(left).cmp(identifiers(right)))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |version: &Self| (version.major, version.minor, version.patch);
        numbers(self)
            .cmp(&numbers(other))
            .then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

/// The canonical form: three numbers and no `v`.
impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, part) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !part.is_empty() {
                write!(formatter, "{mark}{part}")?;
            }
        }
        Ok(())
    }
}
