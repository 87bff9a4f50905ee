//! Upper, lower, title, camel and snake case.

use crate::Param::Str;
use crate::function::CallResult;
use crate::text::{self, to_lower, to_upper};
use crate::{Args, Function as F, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("upper", &[Str], |a| convert(a, |_, rune| to_upper(rune))),
    F::new("lower", &[Str], |a| convert(a, |_, rune| to_lower(rune))),
    F::new("title", &[Str], |a| {
        convert(a, |before, rune| if ends_word(before) { to_title(rune) } else { rune })
    }),
    F::new("untitle", &[Str], |a| {
        convert(a, |before, rune| if before.is_whitespace() { to_lower(rune) } else { rune })
    }),
    F::new("swapcase", &[Str], |a| convert(a, swap)),
    F::new("camelcase", &[Str], |a| Ok(pascal_case(&characters(a)?).into())),
    F::new("snakecase", &[Str], |a| Ok(delimited(&characters(a)?, '_').into())),
    F::new("kebabcase", &[Str], |a| Ok(delimited(&characters(a)?, '-').into())),
];

/// Maps each character, given the one before it.
fn convert(args: Args, change: fn(char, char) -> char) -> CallResult {
    limits::spend(args.bytes(0).len() / 4)?;
    let mut before = ' ';
    let changed = text::chars(args.bytes(0)).map(|rune| change(std::mem::replace(&mut before, rune), rune));
    Ok(changed.collect::<String>().into())
}

fn characters(args: Args) -> Result<Vec<char>, limits::Limit> {
    limits::spend(args.bytes(0).len()).and(limits::check_memory(8 * args.bytes(0).len()))?;
    Ok(text::chars(args.bytes(0)).collect())
}

fn ends_word(rune: char) -> bool {
    if rune.is_ascii() { !rune.is_ascii_alphanumeric() && rune != '_' } else { rune.is_whitespace() }
}

/// Title case differs from upper case only for four digraphs and for Georgian.
fn to_title(rune: char) -> char {
    match rune {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        '\u{10d0}'..='\u{10ff}' => rune,
        _ => to_upper(rune),
    }
}

fn swap(before: char, rune: char) -> char {
    match (rune.is_lowercase(), before.is_whitespace()) {
        (true, true) => to_title(rune),
        (true, false) => to_upper(rune),
        (false, _) => to_lower(rune),
    }
}

fn is_connector(rune: char) -> bool {
    rune == '-' || rune == '_' || rune.is_whitespace()
}

/// The last connector before each word is dropped, and the word capitalised. A word that starts in upper
/// case is lowered up to its first other character.
fn pascal_case(runes: &[char]) -> String {
    let lead = runes.iter().take_while(|&&rune| is_connector(rune)).count();
    let mut out: String = runes[..lead].iter().collect();
    if lead == runes.len() {
        // Sprig repeats the last character of a string that has no word.
        out.extend(runes.last());
    }
    let mut lowering = false;
    for (index, &rune) in runes.iter().enumerate().skip(lead) {
        if is_connector(rune) {
            out.extend(Some(rune).filter(|_| runes.get(index + 1).is_none_or(|&next| is_connector(next))));
        } else if index == lead || is_connector(runes[index - 1]) {
            lowering = rune.is_uppercase();
            out.push(to_upper(rune));
        } else {
            lowering &= rune.is_uppercase();
            out.push(if lowering { to_lower(rune) } else { rune });
        }
    }
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Connector,
    Punctuation,
    Capitalised,
    Letters,
    Number,
    Other,
}

/// Chinese characters have no case, and count as symbols.
fn is_letter(rune: char) -> bool {
    rune.is_alphabetic()
        && !matches!(rune, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}')
}

fn is_punctuation(rune: char) -> bool {
    match rune {
        '\u{2010}'..='\u{2027}'
        | '\u{2030}'..='\u{2043}'
        | '\u{3001}'..='\u{3003}'
        | '\u{3008}'..='\u{3011}' => true,
        _ => {
            rune.is_ascii_punctuation() && !"$+<=>^`|~".contains(rune)
                || "¡§«¶·»¿！，：；？（）".contains(rune)
        }
    }
}

fn classify(rune: char) -> Word {
    match rune {
        _ if is_connector(rune) => Word::Connector,
        _ if is_punctuation(rune) => Word::Punctuation,
        _ if rune.is_uppercase() => Word::Capitalised,
        _ if is_letter(rune) => Word::Letters,
        _ if rune.is_numeric() => Word::Number,
        _ => Word::Other,
    }
}

fn words(mut rest: &[char]) -> impl Iterator<Item = (Word, &[char])> + Clone {
    std::iter::from_fn(move || {
        let kind = classify(*rest.first()?);
        let run =
            |wanted: &dyn Fn(char) -> bool| 1 + rest[1..].iter().take_while(|&&rune| wanted(rune)).count();
        let length = match kind {
            Word::Punctuation => run(&is_punctuation),
            Word::Capitalised => match run(&char::is_uppercase) {
                1 => run(&|rune| classify(rune) == Word::Letters),
                // The last capital of `HTTPServer` starts the next word.
                capitals => capitals - usize::from(rest.get(capitals).is_some_and(|&next| is_letter(next))),
            },
            _ => run(&|rune| classify(rune) == kind),
        };
        let (word, after) = rest.split_at(length);
        rest = after;
        Some((kind, word))
    })
}

/// A number joins the word before it (`http2`), unless letters follow, when it starts a word (`http_2xx`).
fn delimited(runes: &[char], delimiter: char) -> String {
    let mut out = String::new();
    let mut words = words(runes).peekable();
    let mut previous = Word::Connector;
    let mut in_number = false;
    while let Some((kind, word)) = words.next() {
        let starts_number =
            kind == Word::Number && words.peek().is_some_and(|(next, _)| *next == Word::Letters);
        let separate = match (previous, kind) {
            (Word::Connector | Word::Punctuation, _) | (_, Word::Connector | Word::Punctuation) => false,
            (_, Word::Letters | Word::Number) if in_number => false,
            (_, Word::Number) => starts_number,
            _ => true,
        };
        in_number = kind == Word::Number || in_number && kind == Word::Letters;
        out.extend(separate.then_some(delimiter));
        out.extend(word.iter().map(|&rune| match kind {
            Word::Connector => delimiter,
            Word::Capitalised => to_lower(rune),
            _ => rune,
        }));
        previous = kind;
    }
    out
}
