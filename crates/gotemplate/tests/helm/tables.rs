//! The cases in `cases/`. A line that starts with `T ` is a template, in which `␤` is a line break. Any other
//! line holds expressions, separated by ` ;; `.

use gco_gotemplate::function_names;

use crate::judge::{assert_like_helm, helm_message, render, show};

/// From the source of Go 1.26, Sprig 3.3.0 and Helm 4.2.0.
const HELM_FUNCTIONS: &str = include_str!("functions.txt");

macro_rules! tables {
    ($($test:ident: $file:literal,)*) => {
        pub const TABLES: &[&str] = &[$(include_str!($file)),*];
        $(
            #[test]
            fn $test() {
                assert_like_helm(&templates(include_str!($file)));
            }
        )*
    };
}

tables! {
    language_matches_helm: "cases/language.txt",
    strings_match_helm: "cases/strings.txt",
    collections_match_helm: "cases/collections.txt",
    numbers_and_dates_match_helm: "cases/numbers.txt",
    data_formats_match_helm: "cases/data.txt",
}

pub fn templates(table: &str) -> Vec<String> {
    let cases = |line: &str| match line.strip_prefix("T ") {
        Some(template) => vec![template.replace('␤', "\n")],
        None => line.split(" ;; ").map(show).collect(),
    };
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(cases).collect()
}

#[test]
fn offers_exactly_the_functions_that_helm_does() {
    assert_eq!(function_names(), HELM_FUNCTIONS.split_whitespace().collect::<Vec<_>>());
    let mention = |name| format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}");
    let absent = ["env", "expandenv", "toYamlArray", "mustFromYaml"];
    assert_like_helm(&function_names().into_iter().chain(absent).map(mention).collect::<Vec<_>>());
}

#[test]
fn every_function_has_a_case() {
    let text = TABLES.concat() + include_str!("certificates.rs");
    let words: Vec<_> = text.split(|rune: char| !rune.is_alphanumeric() && rune != '_').collect();
    let untested: Vec<_> = function_names().into_iter().filter(|name| !words.contains(name)).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn common_errors_read_as_helms_do() {
    for template in [
        "\n  {{ .Values.missing.field }}",
        "{{ required \"name is required\" .Values.empty }}",
        "{{ define \"stop\" }}{{ fail \"two\\nlines\" }}{{ end }}\n\n{{ include \"stop\" . }}",
        "{{ include \"field\" .Values.emptyMap }}",
        "{{ .Values.one | upper }}",
        "{{ trunc .Values.three \"text\" }}",
        "{{ len .Values.one }}",
        "\n{{ nope }}",
        "{{ if true }}\n",
    ] {
        assert_eq!(render(template).unwrap_err().to_string(), helm_message(template));
    }
}
