//! The API and the limits. Agreement with Helm is tested against Helm, in `tests/main`.

use serde_json::json;

use super::*;

#[test]
fn scalars_follow_yaml_1_1() {
    let value = from_str("{on: yes, a: 0644, b: 1_000, c: 1.0, d: '1', e: 2001-01-01, f: ~, 1.50: .5}");
    let expected = json!({"true": true, "a": 420, "b": 1000, "c": 1, "d": "1", "e": "2001-01-01", "f": null, "1.5": 0.5});
    assert_eq!(value, Ok(expected));
}

#[test]
fn empty_documents_are_left_out() {
    assert_eq!(documents("---\n# note\n---\na: 1\n---\n---\n[2]\n"), Ok(vec![json!({"a": 1}), json!([2])]));
    assert_eq!(from_str(""), Ok(Value::Null));
}

#[test]
fn nodes_keep_positions_raw_text_and_repeated_keys() {
    let parsed = nodes("base: &b {x: 1, y: 2}\nuse:\n  <<: *b\n  y: 1.10\n  z: a\n  z: 'b'\n").unwrap();
    let entries = parsed[0].root().get("use").unwrap().entries();
    let seen: Vec<_> =
        entries.iter().map(|(k, v)| (k.text().unwrap(), v.text().unwrap(), k.line())).collect();
    assert_eq!(seen, [("x", "1", 1), ("y", "1.10", 4), ("z", "a", 5), ("z", "b", 6)]);
    assert_eq!(entries[3].1.style(), Some(Style::SingleQuoted));
}

#[test]
fn saved_encodings_decode_alike() {
    let text = "a: é😀\r\n";
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
    for bytes in [format!("\u{feff}{text}").as_bytes(), &little, &little[2..], &big, &big[2..]] {
        assert_eq!(decode_text(bytes).unwrap(), text);
    }
    assert_eq!(decode_text(b"a: 1\nb: \xe9").unwrap_err().line, 2);
}

#[test]
fn broken_encodings_are_refused_by_name() {
    let error = decode_text(b"\xEF\xBB\xBFa: \xe9").unwrap_err();
    assert_eq!((error.line, error.column), (1, 4));
    // An odd length, half a surrogate pair in either order, and the same without a mark.
    for bytes in [&b"\xFF\xFEa\0b"[..], b"\xFF\xFE\0\xD8", b"\xFE\xFF\xDC\0\0a", b"a\0\0\xD8a\0"] {
        assert!(decode_text(bytes).unwrap_err().problem.contains("not valid UTF-16"));
    }
}

#[test]
fn errors_give_the_position() {
    let error = from_str("a:\n\tb: 1\n").unwrap_err();
    assert_eq!((error.line, error.column, error.is_limit()), (2, 1, false));
}

#[test]
fn errors_name_what_editors_leave_behind() {
    for (text, hint) in [("a:\n\tb: 1", "tabs"), ("```yaml\na: 1", "fence"), ("a:\u{a0}1\nb: 2", "no-break")]
    {
        assert!(from_str(text).unwrap_err().to_string().contains(hint));
    }
}

#[test]
fn hostile_documents_meet_a_named_limit() {
    let levels = |first: &str, next: fn(usize) -> String, count| {
        (1..count).map(next).fold(first.to_owned(), |a, b| a + &b)
    };
    let cases = [
        ("[".repeat(1_000_000), "depth limit"),
        ("- ".repeat(1_000_000), "depth limit"),
        (levels("a0: &a0 [x]\n", |n| format!("a{n}: &a{n} [*a{}]\n", n - 1), 200), "depth limit"),
        (levels("a0: &a0 [x]\n", |n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1), 60), "aliases"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(500)), "48 MiB"),
        (format!("[{}]", "{a},".repeat(100_000)), "48 MiB"),
    ];
    for (text, limit) in cases {
        let error = from_str(&text).unwrap_err();
        assert!(error.is_limit() && error.to_string().contains(limit), "{error}");
    }
    assert!(from_str("&a [*a]").unwrap_err().to_string().contains("contains itself"));
}

#[test]
fn written_values_read_back() {
    let long = "word ".repeat(40);
    let value =
        json!({"a10": [[1, {"b": []}], "yes", "x\ny\n\n"], "a2": long, long.clone(): {"😀": "it's: so"}});
    assert_eq!(from_str(&to_string(&value).unwrap()).as_ref(), Ok(&value));
    assert_eq!(from_str(&to_string_pretty(&value).unwrap()), Ok(value));
}

#[test]
fn the_dialect_is_that_of_go() {
    assert_eq!(
        from_str(r#"[é, "it\'s", a:, {b:}, "\\/"]"#),
        Ok(json!(["é", "it's", "a:", {"b:": null}, "\\/"]))
    );
    for (text, lenient) in [(r#"[é, "\/"]"#, "/"), ("[é, a?b]", "a?b")] {
        assert!(from_str(text).is_err());
        assert_eq!(documents(text), Ok(vec![json!(["é", lenient])]));
    }
}
