//! Helm's two wildcard syntaxes, as regular expressions.

use std::iter::Peekable;
use std::str::Chars;

use regex::Regex;

/// Go's `filepath.Match`, which `--show-only` uses: `*` and `?` stop at a slash. A malformed pattern
/// matches nothing.
pub fn path_matches(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let regex = path_regex(pattern).and_then(|regex| Regex::new(&regex).ok());
    move |path| regex.as_ref().is_some_and(|regex| regex.is_match(path))
}

pub(crate) fn path_regex(pattern: &str) -> Option<String> {
    let mut regex = String::new();
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        regex += &match c {
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            '[' => path_class(&mut chars)?,
            '\\' => literal(chars.next()?),
            _ => literal(c),
        };
    }
    Some(format!("^{regex}$"))
}

fn path_class(chars: &mut Peekable<Chars<'_>>) -> Option<String> {
    let member = |chars: &mut Peekable<Chars<'_>>| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        c => Some(c),
    };
    // A backwards range such as `z-a` is left out, and an empty class is not a valid regex. So start with
    // NUL, which no path contains.
    let mut class = String::from(if chars.next_if_eq(&'^').is_some() { r"[^\x00" } else { r"[\x00" });
    loop {
        let low = member(chars)?;
        let high = if chars.next_if_eq(&'-').is_some() { member(chars)? } else { low };
        if low <= high {
            class += &format!("{}-{}", literal(low), literal(high));
        }
        if chars.next_if_eq(&']').is_some() {
            return Some(class + "]");
        }
    }
}

/// The patterns of `.Files.Glob`, which add `**` and `{a,b}`. A malformed one matches everything.
pub(crate) fn files_matcher(pattern: &str) -> Box<dyn Fn(&str) -> bool + '_> {
    let is_literal = |text: &str| !text.contains(['*', '?', '[', '{', '\\']);
    if let Some((start, end)) =
        pattern.split_once("**").filter(|(start, end)| is_literal(start) && is_literal(end))
    {
        // The two ends may overlap in Helm, so `a/**/b` matches `a/b`.
        return Box::new(move |path| path.starts_with(start) && path.ends_with(end));
    }
    let regex = files_regex(pattern).and_then(|regex| Regex::new(&regex).ok());
    Box::new(move |path| regex.as_ref().is_none_or(|regex| regex.is_match(path)))
}

fn files_regex(pattern: &str) -> Option<String> {
    let mut regex = String::new();
    let mut open_braces = 0;
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        regex += &match c {
            '*' if chars.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            '[' => files_class(&mut chars)?,
            '{' => {
                open_braces += 1;
                "(?:".into()
            }
            ',' if open_braces > 0 => "|".into(),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                ")".into()
            }
            '\\' => chars.next().map(literal).unwrap_or_default(),
            _ => literal(c),
        };
    }
    Some(format!("(?s)^{regex}{}$", ")".repeat(open_braces)))
}

/// One range or a list of characters, never both.
fn files_class(chars: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut class = String::from(if chars.next_if_eq(&'!').is_some() { "[^" } else { "[" });
    let mut c = chars.next().filter(|&c| c != ']')?;
    if chars.next_if_eq(&'-').is_some() {
        class += &format!("{}-{}]", literal(c), literal(chars.next()?));
        return chars.next_if_eq(&']').map(|_| class);
    }
    while c != ']' {
        class += &literal(if c == '\\' { chars.next()? } else { c });
        c = chars.next()?;
    }
    Some(class + "]")
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}
