//! Damaged templates, extreme arguments and damaged version ranges.

use gco_gotemplate::function_names;
use gco_gotemplate::semver::{Constraints, Version};

use crate::generated::operand;
use crate::judge::{render, show};
use crate::mutation::{fuzz, mutate_with};
use crate::tables::{TABLES, templates};

const TEMPLATE_PIECES: &str = "{{|}}|{{- | -}}|(|)|.|$|$v|:=|,|\"|`|'|\\|\\x|\\u|%|%[9]*d|/*|*/|\n| |-|0|0x|_|e99|i|nil|\
    {{ end }}|{{ else }}|{{ break }}|{{ range .Values }}|{{ with $ }}|.Values|é|😀|\0|[|]|{|}|:|+|*|\
    9223372036854775807|-9223372036854775808|99999999999999999999";
const EXTREMES: &str = r#"9223372036854775807 -9223372036854775808 -9223372036854775807 2147483648 -2147483649 1e308 -1e308
5e-324 (float64␠"NaN") (float64␠"-inf") 1i "9223372036854775807" "-9223372036854775808" "1e999" "😀é" "\xf0\x9f" "\x00"
"9999999999h" "-0" "%" "[" "://" "2006-01-02" now (toDate␠"2006"␠"0000") (toDate␠"2006"␠"9999") (list␠nil) (list␠list)
(dict␠""␠nil) (semver␠"18446744073709551615.0.0")"#;
const VERSION_PIECES: &str =
    ".|-|+|v|x|X|*|^|~|~>|>|<|=|!=|,| | - |0|00|a|é|\0|18446744073709551615|18446744073709551616";

#[test]
fn damaged_templates_never_panic() {
    let cases = templates(&TABLES.join("\n"));
    fuzz(|rng| {
        let case = rng.choice(&cases).unwrap();
        render(&String::from_utf8_lossy(&mutate_with(rng, TEMPLATE_PIECES, case))).is_ok()
    });
}

#[test]
fn extreme_arguments_never_panic() {
    let extremes: Vec<_> = EXTREMES.split_whitespace().map(|text| text.replace('␠', " ")).collect();
    let names = function_names();
    fuzz(|rng| {
        let mut call = rng.choice(&names).unwrap().to_string();
        for _ in 0..rng.usize(1..5) {
            let argument = if rng.bool() { rng.choice(&extremes).unwrap().clone() } else { operand(rng) };
            call = format!("{call} {argument}");
        }
        render(&show(&call)).is_ok()
    });
}

#[test]
fn damaged_versions_and_ranges_never_panic() {
    let versions = ["1.2.3", "v0.0.1-rc.1+build.5", "10.20", "1.2.3-0.a.10"];
    let ranges = ["^1.2.3", "~0.0", ">=1.2.3-0 <2.x", "1.2 - 3.4.5 || !=1.x, <=7", "*"];
    fuzz(|rng| {
        let mut damaged = |samples: &[&str]| {
            let sample = rng.choice(samples).unwrap();
            String::from_utf8_lossy(&mutate_with(rng, VERSION_PIECES, sample)).into_owned()
        };
        let range = Constraints::parse(&damaged(&ranges));
        let texts = [damaged(&versions), damaged(&versions), versions[0].to_owned()];
        let parsed: Vec<_> = texts.iter().filter_map(|text| Version::parse(text).ok()).collect();
        for (one, other) in parsed.iter().zip(&parsed[1..]) {
            assert_eq!(one.cmp(other), other.cmp(one).reverse(), "{texts:?}");
        }
        range.is_ok_and(|range| parsed.iter().filter(|version| range.matches(version)).count() > 0)
    });
}
