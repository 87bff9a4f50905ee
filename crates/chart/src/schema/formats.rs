//! The formats that Helm's validator checks differently from ours.

use boon::Format;
use gco_gotemplate::{Url, translate_regex};

/// Stands for `regex`, which the validator does not let us replace.
pub(super) const RE2: &str = "regex (RE2)";

/// A format that every value passes but the strings that `$is_valid` refuses.
macro_rules! format_of {
    ($name:expr, $is_valid:expr) => {
        Format {
            name: $name,
            func: |value| if value.as_str().is_none_or($is_valid) { Ok(()) } else { Err("invalid".into()) },
        }
    };
}

pub(super) const ALL: [Format; 9] = [
    format_of!(RE2, |text| translate_regex(text).is_ok()),
    format_of!("uri", is_absolute),
    format_of!("iri", is_absolute),
    format_of!("uri-reference", is_reference),
    format_of!("iri-reference", is_reference),
    format_of!("uri-template", is_template),
    format_of!("semver", is_semver),
    // Helm does not know these two.
    format_of!("idn-email", |_| true),
    format_of!("idn-hostname", |_| true),
];

/// Go takes an IPv6 address with a zone, or without brackets. The formats do not.
fn parse(text: &str) -> Option<Url<'_>> {
    Url::parse(text).ok().filter(|url| match url.host.starts_with('[') {
        true => !url.host.contains('%'),
        false => url.host.matches(':').count() < 2,
    })
}

fn is_absolute(text: &str) -> bool {
    parse(text).is_some_and(|url| !url.scheme.is_empty())
}

pub(super) fn is_reference(text: &str) -> bool {
    !text.contains('\\') && parse(text).is_some()
}

/// Only the path is checked: in each segment, braces must pair up without nesting.
fn is_template(text: &str) -> bool {
    let is_paired = |segment: &str| {
        let braces: String = super::dialect::decode(segment).matches(['{', '}']).collect();
        braces.as_bytes().chunks(2).all(|pair| pair == b"{}")
    };
    parse(text).is_some_and(|url| url.path.split('/').all(is_paired))
}

/// Strict SemVer 2, with numbers of any size.
fn is_semver(text: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let is_unpadded =
        |part: &str| is_word(part) && !(is_digits(part) && part.len() > 1 && part.starts_with('0'));
    let (version, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, prerelease) = version.split_once('-').unwrap_or((version, "0"));
    core.split('.').count() == 3
        && core.split('.').all(|part| is_digits(part) && is_unpadded(part))
        && prerelease.split('.').all(is_unpadded)
        && build.split('.').all(is_word)
}
