//! Go's parser descends from an older libyaml than ours. It takes `\'` in double quotes, and a plain
//! scalar that ends in a colon inside brackets, as in `[a:, b]`.

use std::borrow::Cow;

use crate::Error;
use crate::document::Reader;

/// A private-use character that keeps a colon from the bracket after it. The reader removes it.
pub(crate) const SPACER: char = '\u{10FFFD}';
/// Each rewrite parses the text again, so their total is bounded.
const MAX_REPARSED_BYTES: usize = 32 << 20;

/// Calls `read`, and again with the text rewritten wherever libyaml refuses what Go takes.
pub(crate) fn read<T>(text: &str, read: impl Fn(Reader<'_>) -> Result<T, Error>) -> Result<T, Error> {
    let mut text = Cow::Borrowed(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut reparsed = 0;
    loop {
        let error = match read(Reader::new(&text, reparsed > 0)?) {
            Err(error) if reparsed < MAX_REPARSED_BYTES => error,
            result => return result,
        };
        let (at, rest) = (error.offset, text.get(error.offset..).unwrap_or_default());
        match error.problem.as_str() {
            "found unknown escape character" if rest.starts_with("\\'") => drop(text.to_mut().remove(at)),
            "found unexpected ':'" if rest.starts_with(':') => text.to_mut().insert(at + 1, SPACER),
            _ => return Err(error),
        }
        reparsed += text.len();
    }
}

/// Whether a double-quoted scalar, as written, has the escape `\/`, which Go does not know.
pub(crate) fn escapes_a_slash(source: &str) -> bool {
    source
        .match_indices("\\/")
        .any(|(at, _)| source[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0)
}
