//! Seeded random cases. Set `GCO_TEST_SEED` for others, and `GCO_TEST_SCALE` for that many times more.

use std::sync::LazyLock;

use fastrand::Rng;
use gco_gotemplate::function_names;

use crate::judge::{assert_like_helm, render, show};

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |text| text.parse().unwrap())
}

fn check(count: u64, generate: impl Fn(&mut Rng) -> String) {
    let mut rng = Rng::with_seed(setting("GCO_TEST_SEED"));
    let mut refusals = 0;
    // Each refusal costs Helm a chart of its own, and random input earns far more than are useful.
    let affordable = |template: &String| match render(template) {
        Ok(_) => true,
        Err(error) => {
            refusals += 1;
            error.limit().is_none() && refusals <= 60 * setting("GCO_TEST_SCALE")
        }
    };
    let cases = (0..count * setting("GCO_TEST_SCALE")).map(|_| generate(&mut rng));
    assert_like_helm(&cases.filter(affordable).collect::<Vec<_>>());
}

/// One of the choices, which are separated by spaces; `␠` stands for a space within one.
fn pick(rng: &mut Rng, choices: &str) -> String {
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap().replace('␠', " ")
}

fn some(rng: &mut Rng, most: usize, choices: &str) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}

const OPERANDS: &str = r#"nil true 0 1 2 -1 7 2.5 1e6 "" "a" "1" "-3.0" "a,b␠c" "É/é.x" "\xff\n" "1.2.3" "word" list dict
concat (until␠3) (int64␠2) (splitList␠","␠"b,a") (split␠","␠"a") (semver␠"1.2") (index␠"a"␠0) (.Values.missing)
.Values.missing .Values.no .Values.three .Values.negative .Values.million .Values.text .Values.list .Values.strings
.Values.map .Values.other .Values"#;

pub fn operand(rng: &mut Rng) -> String {
    static CHOICES: LazyLock<Vec<&str>> = LazyLock::new(|| OPERANDS.split_whitespace().collect());
    rng.choice(&*CHOICES).unwrap().replace('␠', " ")
}

/// Whether the result is the same each time, and quick to get. Helm's linter never fails on `required`.
fn is_comparable(name: &str) -> bool {
    let varying =
        "rand gen date Date ago now uuid shuffle keys values crypt htpasswd derive fail required fromToml";
    !varying.split(' ').any(|part| name.contains(part))
}

#[test]
fn functions_treat_odd_arguments_as_helm_does() {
    let names: Vec<_> = function_names().into_iter().filter(|name| is_comparable(name)).collect();
    check(800, |rng| {
        let name = *rng.choice(&names).unwrap();
        // Most random calls fail on their types, so try for one that does not.
        let attempts = if rng.u8(..8) == 0 { 1 } else { 20 };
        let mut call =
            || show(&(0..rng.usize(1..4)).fold(name.to_owned(), |call, _| call + " " + &operand(rng)));
        (1..attempts).map(|_| call()).find(|call| render(call).is_ok()).unwrap_or_else(call)
    });
}

#[test]
fn printf_matches_helm() {
    check(1500, |rng| {
        let mut format = String::new();
        for _ in 0..rng.usize(1..3) {
            format += &format!("%{}{}", some(rng, 2, "+ - # 0 ␠"), pick(rng, "     1 5 12 * [1] [2] [3"));
            format += &pick(rng, "      . .0 .2 .7 .20 .*");
            format += &pick(rng, "v v v s s d d q t b c o O x X U e E f f F g G T % z é |");
        }
        let float = format!("{:e}", f64::from(rng.i32(-99999..99999)) * 10f64.powi(rng.i32(-12..22)));
        let mut argument = || match rng.u8(..4) {
            0 => float.clone(),
            1 => pick(rng, r#"255 -42 128512 0.0 0.5 1e100 1.5i (float64␠"inf") (float64␠"NaN") "`\t""#),
            // Go would print the fields behind this pointer.
            _ => operand(rng).replace("semver", "print"),
        };
        format!("{{{{ printf \"{format}\" {} {} }}}}", argument(), argument())
    });
}

#[test]
fn regular_expressions_match_helm() {
    const PIECES: &str = r"a a b b é . * + ? *? | ( ) (a) (b|) (?: (?i) (?s) (?m) (?U) ^ $ [ ] [^ - [a-c] [^a] {2} {1,2} { } ,
\d \w \W \s \b \B \. \- \\ \z \1 \Q \E \pL [:alpha:] & ~ # ␠ \n";
    check(700, |rng| {
        let pattern = some(rng, 6, &PIECES.replace('\n', " "));
        let text = some(rng, 8, r"a a b B é 1 ␠ - . \n { ] & \xff");
        show(&match rng.u8(..3) {
            0 => format!("regexFindAll `{pattern}` \"{text}\" {}", pick(rng, "-1 -1 2")),
            1 => format!("regexSplit `{pattern}` \"{text}\" {}", pick(rng, "-1 -1 1 2 3")),
            _ => format!("regexReplaceAll `{pattern}` \"{text}\" `{}`", some(rng, 3, "x $ $0 $1 ${1} { }")),
        })
    });
}

#[test]
fn version_ranges_match_helm() {
    fn version(rng: &mut Rng, numbers: &str) -> String {
        let numbers: Vec<_> = (0..rng.usize(1..=3)).map(|_| pick(rng, numbers)).collect();
        pick(rng, "   v") + &numbers.join(".") + &pick(rng, "      -0 -a -a.1 -a.b -1 +m")
    }
    check(1200, |rng| {
        let mut range = String::new();
        for index in 0..rng.usize(1..4) {
            if index > 0 {
                range += &pick(rng, "␠ ␠ , ,␠ ␠||␠ || ␠-␠ ␠,␠ ");
            }
            range += &(pick(rng, "  = != > < >= <= => =< ~ ~> ^ ^ >=␠") + &version(rng, "0 0 1 1 2 x *"));
        }
        let checks =
            (0..6).map(|_| format!("{{{{ semverCompare \"{range}\" \"{}\" }}}}", version(rng, "0 1 2")));
        checks.collect()
    });
}

#[test]
fn text_functions_match_helm() {
    check(1500, |rng| {
        let (function, pieces) = match rng.u8(..8) {
            0..=2 => ("camelcase snakecase kebabcase title untitle swapcase", "a b A B 1 2 _ - ␠ . + é É 中"),
            3 => (
                "wrap␠3 wrapWith␠4␠`|` abbrevboth␠5␠8 abbrevboth␠6␠7 initials clean dir",
                "a bc def ␠ / . ..",
            ),
            4 => ("b64dec b32dec", r"A MZ YWJj MZXW6YTB = == ==== \n !"),
            5 => ("int float64 atoi toDecimal durationRound", "0 1 9 . - + e x _ p h ms"),
            6 => ("fromJson fromJsonArray", r#"{ } [ ] , : \"a\" \" \\ u 1 0 - . e true n ␠"#),
            _ => ("urlParse", "http:// a: // / ? # @ : h 80 %41 %c3 % [::1] ␠ é *"),
        };
        show(&format!("{} \"{}\"", pick(rng, function), some(rng, 8, pieces)))
    });
}

#[test]
fn decimal_arithmetic_matches_helm() {
    check(300, |rng| {
        let function = pick(rng, "addf subf mulf divf");
        let mut number = || format!("{}e{}", rng.i32(-9999..9999), rng.i32(-9..9));
        show(&format!(
            "list ({function} {} {} {}) (round {} {})",
            number(),
            number(),
            number(),
            number(),
            rng.i8(-3..6)
        ))
    });
}

#[test]
fn time_layouts_match_helm() {
    const PIECES: &str = "2006 06 01 1 Jan January 02 2 _2 002 __2 Mon Monday 15 03 3 04 4 05 5 PM pm MST Z07:00 -0700 -07 \
                          .000 .999 ,9 ␠ ␠ - : T 0 x";
    check(400, |rng| {
        let (layout, seconds) = (some(rng, 7, PIECES), rng.i64(-2_000_000_000..5_000_000_000));
        let zone = pick(rng, "UTC Europe/Berlin America/St_Johns Asia/Dubai");
        let text = format!("(dateInZone `{layout}` {seconds} `{zone}`)");
        show(&format!("list {text} (toDate `{layout}` {text} | toString)"))
    });
}

#[test]
fn merges_match_helm() {
    fn map(rng: &mut Rng, depth: u8) -> String {
        let entry = |rng: &mut Rng| match (pick(rng, "a b c"), rng.u8(..3)) {
            (key, 0) if depth > 0 => format!(" `{key}` {}", map(rng, depth - 1)),
            (key, _) => {
                format!(" `{key}` {}", pick(rng, "nil 0 1 `` `s` false true list (list␠1) dict concat"))
            }
        };
        format!("(dict{})", (0..rng.usize(..4)).map(|_| entry(rng)).collect::<String>())
    }
    check(400, |rng| {
        show(&format!(
            "{} {} {} {}",
            pick(rng, "merge mergeOverwrite"),
            map(rng, 2),
            map(rng, 2),
            map(rng, 2)
        ))
    });
}

#[test]
fn random_syntax_is_read_as_helm_reads_it() {
    const WORDS: &str = r#"␠ ␠ ␠ ␠ . .a .Values .list $ $a $b := = , | ( ) 1 - "s" `r` nil print list not and
if␠ else range␠ with␠ end break"#;
    const ACTIONS: &str =
        "if␠1 if␠$a else end end range␠$a:=2 with␠$b␠:=␠0 $a␠:=␠1 $a␠=␠2 $a $b continue /**/";
    check(1500, |rng| {
        let action = |rng: &mut Rng| {
            let body =
                if rng.u8(..3) == 0 { some(rng, 5, &WORDS.replace('\n', " ")) } else { pick(rng, ACTIONS) };
            [pick(rng, " x ␠ \n"), pick(rng, "{{ {{␠ {{-␠"), body, pick(rng, "}} ␠}} ␠-}}")].concat()
        };
        (0..rng.usize(1..5)).map(|_| action(rng)).collect()
    });
}
