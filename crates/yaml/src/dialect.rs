//! Where Go's YAML libraries differ from libyaml, and from each other. Go's parser was ported from an older
//! libyaml than ours, and accepts two things more: `\'` in double quotes, and a plain scalar that ends in a
//! colon inside brackets, as in `[a:, b]`.

use std::borrow::Cow;

use crate::Error;

/// Which of the two Go libraries in Helm the output must match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `toYaml` uses `sigs.k8s.io/yaml`, which encodes JSON, reads that back, and writes it with go-yaml 2.
    Compact,
    /// `toYamlPretty` uses go-yaml 3 with an indent of two.
    Pretty,
}

/// A private-use character that we insert after the colon in `[a:]`, so that libyaml reads the colon as text.
/// The reader removes it from the scalar.
pub(crate) const SPACER: char = '\u{10FFFD}';

/// If `error` is about something that Go accepts, rewrites `text` so that libyaml accepts it too.
/// Otherwise returns the error.
pub(crate) fn rewrite(text: &mut Cow<'_, str>, error: Error) -> Result<(), Error> {
    let (at, rest) = (error.offset, text.get(error.offset..).unwrap_or_default());
    match error.problem.as_str() {
        "found unknown escape character" if rest.starts_with("\\'") => drop(text.to_mut().remove(at)),
        "found unexpected ':'" if rest.starts_with(':') => text.to_mut().insert(at + 1, SPACER),
        _ => return Err(error),
    }
    Ok(())
}

/// Whether a double-quoted scalar, as written, has the escape `\/`, which Go does not know.
pub(crate) fn escapes_a_slash(source: &str) -> bool {
    source
        .match_indices("\\/")
        .any(|(at, _)| source[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0)
}
