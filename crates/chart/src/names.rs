//! What Helm and Kubernetes accept as a name.

use crate::Error;

const MAX_RELEASE_NAME: usize = 53;

/// Refuses what Helm refuses: a release name is a DNS name of at most 53 characters.
pub fn check_release_name(name: &str) -> Result<(), Error> {
    if name.len() > MAX_RELEASE_NAME || !name.split('.').all(is_dns_label) {
        return Err(Error::Input(format!(
            "the release name {name:?} is invalid; use up to {MAX_RELEASE_NAME} lower-case letters, digits, \
             dots and hyphens, starting and ending with a letter or digit"
        )));
    }
    Ok(())
}

/// Lower-case letters and digits, with hyphens between them. The caller limits the length.
pub fn is_dns_label(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.trim_matches('-') == text && text.bytes().all(is_allowed)
}
