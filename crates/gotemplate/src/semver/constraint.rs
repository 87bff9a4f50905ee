//! Version ranges in the Masterminds dialect.

use std::str::FromStr;

use super::version::Parts;
use super::{Error, Version};

pub(super) const MAX_LENGTH: usize = 512;
pub(super) const MAX_GROUPS: usize = 32;

/// A range such as `>=1.19.0-0 <2 || ~3.1.x || 4.0 - 4.2`.
#[derive(Clone, Debug)]
pub struct Constraints {
    /// A version must pass every comparison of some group.
    groups: Vec<Vec<Comparison>>,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

/// The first number that is a wildcard or left out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Wildcard {
    Major,
    Minor,
    Patch,
    None,
}

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    /// Zero from the wildcard on.
    bound: Version,
    wildcard: Wildcard,
}

impl Constraints {
    /// Reads a range. Fails if it is malformed or empty, over 512 bytes, or has over 32 groups between `||`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::ConstraintTooLong);
        }
        let text = expand_hyphen_ranges(text);
        if text.split("||").count() > MAX_GROUPS {
            return Err(Error::TooManyGroups);
        }
        let group = |text| parse_group(text).ok_or_else(|| Error::InvalidConstraint(text.to_owned()));
        Ok(Self { groups: text.split("||").map(group).collect::<Result<_, _>>()? })
    }

    /// A prerelease passes only a group that mentions a prerelease itself.
    pub fn matches(&self, version: &Version) -> bool {
        self.groups.iter().any(|group| {
            (version.prerelease.is_empty() || group.iter().any(|test| !test.bound.prerelease.is_empty()))
                && group.iter().all(|test| test.matches(version))
        })
    }
}

impl FromStr for Constraints {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

fn skip_spaces(text: &str) -> &str {
    text.trim_ascii_start()
}

/// Reads a version that may have wildcards. Helm's regex also matches `|` in a number, and rejects it only
/// when it parses that number.
fn scan_pattern(text: &str) -> Option<(Parts<'_>, &str)> {
    Parts::scan(text, |byte| byte.is_ascii_digit() || b"xX*|".contains(&byte))
}

/// Rewrites each `a - b` as `>= a, <= b `.
fn expand_hyphen_ranges(text: &str) -> String {
    fn hyphen_range(text: &str) -> Option<(String, &str)> {
        fn after_spaces(text: &str) -> Option<&str> {
            Some(skip_spaces(text)).filter(|rest| rest.len() < text.len())
        }
        let low = skip_spaces(text);
        let (_, after_low) = scan_pattern(low)?;
        let high = after_spaces(after_spaces(after_low)?.strip_prefix('-')?)?;
        let (_, rest) = scan_pattern(high)?;
        let (low, high) = (&low[..low.len() - after_low.len()], &high[..high.len() - rest.len()]);
        Some((format!(">= {low}, <= {high} "), skip_spaces(rest)))
    }
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        if let Some((range, after)) = hyphen_range(rest) {
            expanded += &range;
            rest = after;
        } else {
            expanded.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    expanded
}

fn parse_group(text: &str) -> Option<Vec<Comparison>> {
    let mut group = Vec::new();
    let mut rest = skip_spaces(text);
    loop {
        let operator = OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling));
        let &(spelling, operator) = operator.unwrap_or(&("", Operator::Equal));
        let (pattern, after) = scan_pattern(skip_spaces(&rest[spelling.len()..]))?;
        group.push(Comparison::new(operator, pattern)?);
        rest = skip_spaces(after);
        if rest.is_empty() {
            return Some(group);
        }
        rest = skip_spaces(rest.strip_prefix(',').unwrap_or(rest));
        if rest.len() == after.len() {
            return None;
        }
    }
}

impl Comparison {
    fn new(operator: Operator, mut pattern: Parts) -> Option<Self> {
        let exact =
            pattern.numbers.iter().take_while(|number| !matches!(**number, "" | "x" | "X" | "*")).count();
        pattern.numbers[exact..].fill("");
        let wildcard = [Wildcard::Major, Wildcard::Minor, Wildcard::Patch, Wildcard::None][exact];
        Some(Self { operator, bound: pattern.version().ok()?, wildcard })
    }

    fn matches(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let same_major = version.major == bound.major;
        let same_minor = same_major && version.minor == bound.minor;
        let minor_order = (version.major, version.minor).cmp(&(bound.major, bound.minor));
        match (self.operator, self.wildcard) {
            (Operator::Equal, Wildcard::None) => version == bound,
            (Operator::NotEqual, Wildcard::Minor) => !same_major,
            (Operator::NotEqual, Wildcard::Patch) => !same_minor || version.prerelease != bound.prerelease,
            (Operator::NotEqual, _) => version != bound,
            (Operator::Greater, Wildcard::Minor) => version.major > bound.major,
            (Operator::Greater, Wildcard::Patch) => minor_order.is_gt(),
            (Operator::Greater, _) => version > bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Less, _) => version < bound,
            (Operator::AtMost, Wildcard::None) => version <= bound,
            (Operator::AtMost, Wildcard::Minor) => version.major <= bound.major,
            (Operator::AtMost, _) => minor_order.is_le(),
            _ if version < bound => false,
            (_, Wildcard::Minor) => same_major,
            (Operator::Equal | Operator::Tilde, Wildcard::Patch) => same_minor,
            (Operator::Equal | Operator::Tilde, _) => {
                same_minor || (bound.major, bound.minor, bound.patch) == (0, 0, 0)
            }
            (Operator::Caret, _) if bound.major > 0 => same_major,
            (Operator::Caret, wildcard) if bound.minor > 0 || wildcard == Wildcard::Patch => same_minor,
            (Operator::Caret, _) => same_minor && version.patch == bound.patch,
        }
    }
}
