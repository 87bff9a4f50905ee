//! Regular expressions with Go's syntax and Go's rules for repeated matches.

mod translate;

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use regex::{CaptureLocations, Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use crate::Param::{Int, Str};
use crate::function::CallResult;
use crate::limits::{self, Limit};
use crate::{Args, Fault, Function as F, List, STRING_LIST, text};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("regexMatch", &[Str, Str], |a| match is_match(a) {
        Err(Fault::Message(_)) => Ok(false.into()),
        result => result,
    }),
    F::new("mustRegexMatch", &[Str, Str], is_match),
    F::new("regexFind", &[Str, Str], |a| {
        let (pattern, subject) = prepare(a)?;
        Ok(subject.slice(pattern.regex.find(&subject.text).map_or(0..0, |found| found.range())).into())
    }),
    F::new("regexFindAll", &[Str, Str, Int], find_all),
    F::new("regexReplaceAll", &[Str, Str, Str], |a| replace(a, a.bytes(2).contains(&b'$'))),
    F::new("regexReplaceAllLiteral", &[Str, Str, Str], |a| replace(a, false)),
    F::new("regexSplit", &[Str, Str, Int], split),
    F::new("regexQuoteMeta", &[Str], |a| {
        limits::spend_scan(a.bytes(0).len())?;
        let escaped = |&byte| br"\.+*?()|[]{}^$".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        Ok(a.bytes(0).iter().flat_map(escaped).collect::<Vec<_>>().into())
    }),
];

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// The cache is emptied when the weights of its patterns pass this.
const MAX_CACHED_WEIGHT: usize = 100_000;
/// Added to each pattern's weight, for the engine's fixed costs.
const BASE_WEIGHT: usize = 1000;

struct Pattern {
    regex: Regex,
    /// Each group's name, empty if it has none.
    names: Vec<String>,
    weight: usize,
}

/// Bytes being searched. Go matches an invalid byte as U+FFFD, but returns the byte itself.
struct Subject<'a> {
    bytes: &'a [u8],
    text: Cow<'a, str>,
    /// Where `text` has a U+FFFD, two bytes longer than the byte it stands for.
    replaced: Vec<usize>,
}

impl<'a> Subject<'a> {
    fn new(bytes: &'a [u8]) -> Result<Self, Limit> {
        let text = text::lossy(bytes);
        let mut replaced = Vec::new();
        if text.len() != bytes.len() {
            limits::spend(bytes.len()).and(limits::check_memory(8 * (text.len() - bytes.len())))?;
            let mut offset = 0;
            for (rune, raw) in text::runes(bytes) {
                replaced.extend(text::is_invalid(rune, raw).then_some(offset));
                offset += rune.len_utf8();
            }
        }
        Ok(Self { bytes, text, replaced })
    }

    /// The bytes behind a range of `text`.
    fn slice(&self, range: Range<usize>) -> &'a [u8] {
        let original = |offset| offset - 2 * self.replaced.partition_point(|&at| at < offset);
        &self.bytes[original(range.start)..original(range.end)]
    }
}

thread_local! {
    static CACHE: RefCell<FxHashMap<Vec<u8>, Rc<Pattern>>> = RefCell::default();
}

/// Compiles the first argument, and pays for searching the second.
fn prepare(args: Args<'_>) -> Result<(Rc<Pattern>, Subject<'_>), Fault> {
    let source = args.bytes(0);
    let pattern = match CACHE.with_borrow(|cache| cache.get(source).cloned()) {
        Some(pattern) => pattern,
        None => {
            let pattern = Rc::new(compile(source)?);
            CACHE.with_borrow_mut(|cache| {
                if cache.values().map(|cached| BASE_WEIGHT + cached.weight).sum::<usize>() > MAX_CACHED_WEIGHT
                {
                    cache.clear();
                }
                cache.insert(source.to_vec(), pattern.clone());
            });
            pattern
        }
    };
    limits::spend_scan(args.bytes(1).len().saturating_mul(1 + pattern.weight / 32))?;
    Ok((pattern, Subject::new(args.bytes(1))?))
}

/// Rewrites a pattern in Go's RE2 syntax for the `regex` crate. If Go refuses it, says why without quoting it.
pub fn translate_regex(pattern: &str) -> Result<String, &'static str> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err("it is longer than the limit of 64 KiB");
    }
    let syntax = translate::translate(pattern)?.syntax;
    // Only the crate knows the names of Unicode classes. With no room to compile, it stops once it has checked them.
    if syntax.contains(r"\p")
        && matches!(RegexBuilder::new(&syntax).size_limit(0).build(), Err(regex::Error::Syntax(_)))
    {
        return Err("unknown character class");
    }
    Ok(syntax)
}

fn compile(source: &[u8]) -> Result<Pattern, Fault> {
    // Unlike Go, leave out the pattern: it may come from a value.
    let invalid = |problem: &str| format!("error parsing regexp: {problem}");
    if source.len() > MAX_PATTERN_BYTES {
        return Err(Limit::Regex.into());
    }
    limits::spend(source.len())?;
    let text = str::from_utf8(source).map_err(|_| invalid("invalid UTF-8"))?;
    let translate::Translation { syntax, names, weight } = translate::translate(text).map_err(invalid)?;
    limits::spend(BASE_WEIGHT + 20 * weight)?;
    match RegexBuilder::new(&syntax).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(256 << 10).build() {
        Ok(regex) => Ok(Pattern { regex, names, weight }),
        Err(regex::Error::CompiledTooBig(_)) => Err(Limit::Regex.into()),
        Err(_) => Err(invalid("invalid or unsupported syntax").into()),
    }
}

impl Pattern {
    /// Successive matches. An empty one is skipped where it touches the match before.
    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let (mut from, mut previous_end) = (0, None);
        std::iter::from_fn(move || {
            while from <= text.len() {
                let found = self.regex.find_at(text, from)?.range();
                let skip = text[found.end..].chars().next().map_or(1, char::len_utf8);
                from = found.end + if found.is_empty() { skip } else { 0 };
                if previous_end.replace(found.end) != Some(found.end) {
                    return Some(found);
                }
            }
            None
        })
    }

    /// At most `max` matches, or all if it is negative.
    fn first_matches(&self, text: &str, max: i64) -> Result<Vec<Range<usize>>, Limit> {
        let paid = |(count, found)| limits::spend(2).and(limits::check_list(2 * count)).map(|()| found);
        self.matches(text).take(max.try_into().unwrap_or(usize::MAX)).enumerate().map(paid).collect()
    }

    /// Writes `template` with `$1`, `${1}` and `$name` replaced by the groups of a match.
    fn expand(
        &self,
        out: &mut Vec<u8>,
        mut template: &[u8],
        subject: &Subject,
        groups: &CaptureLocations,
    ) -> Result<(), Limit> {
        while let Some(dollar) = memchr::memchr(b'$', template) {
            out.extend_from_slice(&template[..dollar]);
            template = &template[dollar + 1..];
            let Some((name, rest)) = reference(template) else {
                out.push(b'$');
                template = template.strip_prefix(b"$").unwrap_or(template);
                continue;
            };
            template = rest;
            let span = match name.parse() {
                Ok(number) if name == "0" || !name.starts_with('0') => groups.get(number),
                _ => (1..)
                    .zip(&self.names)
                    .filter(|(_, known)| **known == name)
                    .find_map(|(n, _)| groups.get(n)),
            };
            out.extend_from_slice(span.map_or(&[], |(start, end)| subject.slice(start..end)));
            limits::check_string(out.len())?;
        }
        out.extend_from_slice(template);
        Ok(())
    }
}

/// The group name at the start of `template`, and what follows it.
fn reference(template: &[u8]) -> Option<(String, &[u8])> {
    let braced = template.strip_prefix(b"{");
    let start = braced.unwrap_or(template);
    let name: String = text::chars(start).take_while(|&rune| rune.is_alphanumeric() || rune == '_').collect();
    let rest = &start[name.len()..];
    let rest = if braced.is_some() { rest.strip_prefix(b"}")? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

fn is_match(args: Args) -> CallResult {
    let (pattern, subject) = prepare(args)?;
    Ok(pattern.regex.is_match(&subject.text).into())
}

fn nil_strings() -> CallResult {
    Ok(List::nil().with_type(&STRING_LIST).into())
}

fn find_all(args: Args) -> CallResult {
    let (pattern, subject) = prepare(args)?;
    let matches = pattern.first_matches(&subject.text, args.int(2))?;
    if matches.is_empty() {
        return nil_strings();
    }
    Ok(List::strings(matches.into_iter().map(|found| subject.slice(found))).into())
}

fn replace(args: Args, expands: bool) -> CallResult {
    let (pattern, subject) = prepare(args)?;
    let (text, replacement) = (&subject.text, args.bytes(2));
    let mut groups = pattern.regex.capture_locations();
    let mut out = Vec::with_capacity(text.len());
    let mut copied = 0;
    for found in pattern.matches(text) {
        out.extend_from_slice(subject.slice(copied..found.start));
        if expands {
            limits::spend(4 + replacement.len() + found.len() * (1 + pattern.weight / 16))?;
            pattern.regex.captures_read_at(&mut groups, text, found.start);
            pattern.expand(&mut out, replacement, &subject, &groups)?;
        } else {
            out.extend_from_slice(replacement);
        }
        limits::check_string(out.len()).and(limits::spend(2))?;
        copied = found.end;
    }
    out.extend_from_slice(subject.slice(copied..text.len()));
    Ok(out.into())
}

fn split(args: Args) -> CallResult {
    let (pattern, subject) = prepare(args)?;
    let (text, max) = (&subject.text, args.int(2));
    if max == 0 {
        return nil_strings();
    }
    if text.is_empty() && !args.bytes(0).is_empty() {
        return Ok(List::strings([""]).into());
    }
    let mut parts = Vec::new();
    let mut last = 0..0;
    for found in pattern.first_matches(text, max)? {
        if parts.len() as i64 + 1 == max {
            break;
        }
        if found.end > 0 {
            parts.push(subject.slice(last.end..found.start));
        }
        last = found;
    }
    if last.start != text.len() {
        parts.push(subject.slice(last.end..text.len()));
    }
    Ok(List::strings(parts).into())
}
