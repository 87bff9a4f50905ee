use std::collections::BTreeMap;
use std::time::Duration;

use gco_cfn::properties::{Document, Flag, Integer, List, Timeout, from_value};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase", default, deny_unknown_fields)]
struct Sample {
    wait: bool,
    count: Option<u32>,
    name: Option<String>,
    zones: Vec<String>,
    tags: BTreeMap<String, String>,
    values: Document,
    timeout: Timeout,
    policy: Option<Policy>,
    children: Vec<Sample>,
}

#[derive(Debug, Deserialize, PartialEq)]
enum Policy {
    Retain,
    Delete,
}

#[test]
fn scalars_are_coerced_by_the_type_that_asks() {
    let given = json!({
        "Wait": "False", "Count": "600", "Name": "true", "Zones": "a, b", "Tags": { "n": 1 }, "Policy": "Retain",
        "Children": [{ "Wait": "TRUE", "Count": "", "Name": "", "Zones": [""], "Tags": "", "Policy": "" }],
    });
    let expected = Sample {
        count: Some(600),
        name: Some("true".into()),
        zones: vec!["a".into(), "b".into()],
        tags: [("n".into(), "1".into())].into(),
        policy: Some(Policy::Retain),
        children: vec![Sample { wait: true, ..Sample::default() }],
        ..Sample::default()
    };
    assert_eq!(from_value::<Sample>(given).unwrap(), expected);
}

#[test]
fn documents_keep_their_types() {
    let expected = json!({ "real": false, "text": "false", "big": 123_456_789_012_u64, "list": ["", "1"] });
    let yaml = "real: false\ntext: 'false'\nbig: 123456789012\nlist: ['', '1']";
    for given in [expected.clone(), expected.to_string().into(), yaml.into()] {
        assert_eq!(Value::from(from_value::<Document>(given).unwrap().0), expected);
    }
}

#[test]
fn wrappers_coerce_below_flatten() {
    #[derive(Deserialize)]
    struct Inner {
        flag: Flag,
        number: Integer,
        list: List,
    }
    #[derive(Deserialize)]
    struct Outer {
        #[serde(flatten)]
        inner: Inner,
    }
    let Outer { inner } = from_value(json!({ "flag": "true", "number": "-3", "list": "[\"a,b\"]" })).unwrap();
    assert_eq!((inner.flag.0, inner.number.0, inner.list.0), (true, -3, vec!["a,b".to_owned()]));
}

#[test]
fn timeouts_are_seconds_or_durations() {
    for (given, millis) in
        [(json!(90), 90_000), (json!("10 minutes"), 600_000), (json!("1h1m1.5s"), 3_661_500)]
    {
        assert_eq!(from_value::<Timeout>(given).unwrap().0, Duration::from_millis(millis));
    }
    for bad in ["", "-1", "1m30", "s", "5 days", "inf", "99999999999999999999h"] {
        assert!(from_value::<Timeout>(bad.into()).is_err(), "{bad}");
    }
}

#[test]
fn errors_name_the_path_and_never_the_value() {
    for (given, expected) in [
        (json!({ "Children": [{}, { "Wait": "hunter2" }] }), "Children[1].Wait: expected true or false"),
        (json!({ "Count": "-2222" }), "Count: expected a whole number, 0 or more"),
        (json!({ "Policy": "hunter2" }), "Policy: expected one of Retain, Delete"),
        (
            json!({ "Values": "a: 1\nb: *hunter2" }),
            "Values: the text is neither JSON nor YAML: see its line 2",
        ),
        (json!({ "Values": "hunter2" }), "Values: expected a map"),
        (json!({ "Tags": { "a": ["hunter2"] } }), "Tags.a: expected text, found a list"),
        (json!({ "Timeout": "hunter2" }), "Timeout: expected seconds"),
        (json!({ "timeOut": "hunter2" }), "did you mean Timeout?"),
    ] {
        let error = from_value::<Sample>(given).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2") && !error.contains("2222"), "{error}");
    }
}
