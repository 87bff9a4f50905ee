//! Hostile templates are refused by name, on a small stack, and leave nothing behind.

use std::cell::Cell;
use std::rc::Rc;

use gco_gotemplate::limits::Limit;
use gco_gotemplate::{Map, Object, Param, Templates, Value};

use crate::judge::render;

fn on_small_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

fn assert_refused(limit: Limit, templates: &[&str]) {
    for template in templates {
        let error = on_small_stack(|| render(template).map(|output| output.len()).expect_err(template));
        assert_eq!(error.limit(), Some(limit), "{template:.200}: {error}");
        let message = error.to_string();
        assert!(
            message.contains("limit") && message.contains("_case:1") && message.len() < 20_000,
            "{message}"
        );
    }
}

/// A template that applies `step` to `$v` again and again, and then runs `last`.
fn grow(start: &str, times: usize, step: &str, last: &str) -> String {
    format!(
        "{{{{ $v := {start} }}}}{{{{ range {times} }}}}{{{{ $v = {step} }}}}{{{{ end }}}}{{{{ {last} }}}}"
    )
}

#[test]
fn huge_strings_are_refused_before_they_are_built() {
    let calls = [
        r#"repeat 9000000000000000000 "ab""#,
        r#"indent 9000000000 "a""#,
        r#"nindent 100000 (repeat 100000 "\n")"#,
        r#"printf (repeat 100 "%999999[1]d") 1"#,
        r#"printf "%999999d" (until 100)"#,
        r#"replace "" (repeat 100000 "a") (repeat 100000 "a")"#,
        r#"regexReplaceAll "" (repeat 100000 "a") (repeat 100000 "a")"#,
        r#"join (repeat 100000 "a") (until 100000)"#,
        r#"wrapWith 1 (repeat 100000 "a") (repeat 100000 "a")"#,
        "randAlpha 9000000000",
        "randBytes 9000000000",
    ];
    calls.iter().for_each(|call| assert_refused(Limit::String, &[&format!("{{{{ {call} }}}}")]));
    assert_refused(
        Limit::String,
        &[&grow("`a`", 99, "print $v $v", "1"), &grow("`a`", 99, "cat $v $v", "1")],
    );
    for function in ["toJson", "toString", "toToml"] {
        assert_refused(
            Limit::String,
            &[&grow("repeat 1000000 `a`", 99, "list $v $v", &format!("{function} $v"))],
        );
    }
}

#[test]
fn huge_collections_are_refused() {
    assert_refused(
        Limit::Memory,
        &[
            "{{ until 9000000000 }}",
            "{{ untilStep -9000000000000000000 9000000000000000000 1 }}",
            "{{ seq 9000000000 }}",
            &grow("list 1", 99, "concat $v $v", "1"),
            &grow("list", 9999, "append $v (repeat 1000000 `a`)", "1"),
            &grow("dict", 99, "dict `a` $v `b` $v", "deepCopy $v"),
            &grow("dict", 99, "dict `a` $v `b` $v", "toYaml $v"),
            "{{ fromYaml (repeat 1000000 `{,`) }}",
        ],
    );
}

#[test]
fn endless_output_is_refused() {
    assert_refused(Limit::Output, &["{{ $v := repeat 1000000 `a` }}{{ range 9999 }}{{ $v }}{{ end }}"]);
}

#[test]
fn endless_work_is_refused() {
    assert_refused(
        Limit::Steps,
        &[
            "{{ range 9000000000 }}{{ end }}",
            "{{ $v := repeat 9000000 `a` }}{{ range 9000000000 }}{{ $_ := hasPrefix `b` $v }}{{ end }}",
            "{{ range 9000000000 }}{{ $_ := genPrivateKey `ed25519` }}{{ end }}",
        ],
    );
}

#[test]
fn endless_recursion_is_refused() {
    assert_refused(
        Limit::ExecutionDepth,
        &[
            r#"{{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }}"#,
            r#"{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}"#,
        ],
    );
    let error =
        on_small_stack(|| render(r#"{{ define "r" }}{{ include "r" . }}{{ end }}{{ include "r" . }}"#));
    assert!(error.unwrap_err().to_string().contains("include depth limit of 1000"));
}

#[test]
fn deep_syntax_is_refused() {
    let parentheses = format!("{{{{ {} }}}}", "(".repeat(100_000));
    assert_refused(Limit::SyntaxDepth, &[&parentheses, &"{{ if 1 }}".repeat(100_000)]);
    let chain = format!("{{{{ if 0 }}}}{}{{{{ else }}}}last{{{{ end }}}}", "{{ else if 0 }}".repeat(20_000));
    assert_eq!(on_small_stack(|| render(&chain)).unwrap(), b"last");
}

#[test]
fn deep_and_cyclic_values_are_refused() {
    let cycle = "{{ $a := dict }}{{ $b := dict }}{{ $_ := set $a `k` $a }}{{ $_ := set $b `k` $b }}";
    for call in ["$a", "deepCopy $a", "deepEqual $a $b", "merge $a $b", "toToml $a", "quote $a"] {
        assert_refused(Limit::ValueDepth, &[&format!("{cycle}{{{{ {call} }}}}")]);
    }
    let deep = ["toJson $v", "toYaml $v"].map(|last| grow("1", 100_000, "list $v", last));
    assert_refused(Limit::ValueDepth, &[&deep[0], &deep[1], "{{ fromJson (repeat 100000 `[`) }}"]);
}

#[test]
fn huge_regular_expressions_are_refused() {
    assert_refused(Limit::Regex, &["{{ regexMatch (repeat 100000 `a`) `` }}"]);
}

#[test]
fn a_cycle_is_freed_with_the_templates() {
    struct Witness(Rc<Cell<bool>>);
    impl Object for Witness {
        fn type_name(&self) -> &'static str {
            "test.Witness"
        }
    }
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.set(true);
        }
    }
    let freed = Rc::new(Cell::new(false));
    let mut templates = Templates::new();
    templates.add_function("witness", &[Param::Any], |_| Ok(Value::object(Witness(freed.clone()))));
    templates.parse("t", "{{ $m := dict `w` (witness 1) }}{{ $_ := set $m `self` (list $m) }}").unwrap();
    templates.execute("t", &Map::new().into()).unwrap();
    assert!(!freed.get());
    drop(templates);
    assert!(freed.get());
}
