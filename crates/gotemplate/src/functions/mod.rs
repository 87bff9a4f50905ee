//! Every function that Helm offers: Go's, Sprig's and its own.
//!
//! Each module has a table of its functions. Where Sprig panics we return an error, because Go's evaluator
//! turns such a panic into one.

mod builtins;
mod case;
mod codecs;
mod convert;
mod crypto;
mod data;
mod dates;
mod decimal;
mod dicts;
mod helm;
mod lists;
mod logic;
mod numbers;
mod paths;
mod random;
mod regex;
mod strings;
mod urls;
mod versions;

use std::sync::LazyLock;

pub use data::to_yaml;
pub use helm::VALUES;
pub use regex::translate_regex;
use rustc_hash::FxHashMap;
pub use urls::Url;

use crate::Function;
use crate::syntax::Callee;

/// Other names for a function. Most `must` forms return the error that the plain form panics with.
const ALIASES: &[(&str, &str)] = &[
    ("biggest", "max"),
    ("date_in_zone", "dateInZone"),
    ("date_modify", "dateModify"),
    ("mustAppend", "append"),
    ("mustChunk", "chunk"),
    ("mustCompact", "compact"),
    ("mustDeepCopy", "deepCopy"),
    ("mustFirst", "first"),
    ("mustHas", "has"),
    ("mustInitial", "initial"),
    ("mustLast", "last"),
    ("mustMerge", "merge"),
    ("mustMergeOverwrite", "mergeOverwrite"),
    ("mustPrepend", "prepend"),
    ("mustPush", "append"),
    ("mustRegexFind", "regexFind"),
    ("mustRegexFindAll", "regexFindAll"),
    ("mustRegexReplaceAll", "regexReplaceAll"),
    ("mustRegexReplaceAllLiteral", "regexReplaceAllLiteral"),
    ("mustRegexSplit", "regexSplit"),
    ("mustRest", "rest"),
    ("mustReverse", "reverse"),
    ("mustSlice", "slice"),
    ("mustToRawJson", "toRawJson"),
    ("mustUniq", "uniq"),
    ("mustWithout", "without"),
    ("must_date_modify", "mustDateModify"),
    ("osBase", "base"),
    ("osClean", "clean"),
    ("osDir", "dir"),
    ("osExt", "ext"),
    ("osIsAbs", "isAbs"),
    ("push", "append"),
    ("trimall", "trimAll"),
    ("tuple", "list"),
];

static BY_NAME: LazyLock<FxHashMap<&[u8], Callee>> = LazyLock::new(|| {
    let tables: [&[Function]; 18] = [
        builtins::FUNCTIONS,
        case::FUNCTIONS,
        codecs::FUNCTIONS,
        crypto::FUNCTIONS,
        data::FUNCTIONS,
        dates::FUNCTIONS,
        decimal::FUNCTIONS,
        dicts::FUNCTIONS,
        helm::FUNCTIONS,
        lists::FUNCTIONS,
        logic::FUNCTIONS,
        numbers::FUNCTIONS,
        paths::FUNCTIONS,
        random::FUNCTIONS,
        regex::FUNCTIONS,
        strings::FUNCTIONS,
        urls::FUNCTIONS,
        versions::FUNCTIONS,
    ];
    let special =
        [("and", Callee::And), ("or", Callee::Or), ("include", Callee::Include), ("tpl", Callee::Tpl)];
    let mut by_name = FxHashMap::with_capacity_and_hasher(256, Default::default());
    let plain =
        tables.into_iter().flatten().map(|function| (function.signature.name, Callee::Plain(function)));
    by_name.extend(plain.chain(special).map(|(name, callee)| (name.as_bytes(), callee)));
    for (alias, name) in ALIASES {
        by_name.insert(alias.as_bytes(), by_name[name.as_bytes()]);
    }
    by_name
});

pub(crate) fn find(name: &[u8]) -> Option<Callee> {
    BY_NAME.get(name).copied()
}

/// The names of all functions, in order.
pub fn function_names() -> Vec<&'static str> {
    let mut names: Vec<_> = BY_NAME.keys().filter_map(|name| str::from_utf8(name).ok()).collect();
    names.sort_unstable();
    names
}
