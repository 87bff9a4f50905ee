//! Finds the imported values that look like secrets, and those that gco would read as references.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// How the name of a key that holds a secret ends, without its case and punctuation.
const SECRET_ENDINGS: [&str; 18] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "appkey",
    "accesskey",
    "secretkey",
    "privatekey",
    "licensekey",
    "encryptionkey",
    "signingkey",
    "masterkey",
    "credentials",
    "connectionstring",
    "dockerconfigjson",
    "tlskey",
];
/// Words in a key which show that it names a Secret or a part of one.
const NAMING_WORDS: [&str; 10] = [
    "existing",
    "pullsecret",
    "tlssecret",
    "fromsecret",
    "certsecret",
    "certssecret",
    "passwordsecret",
    "tokensecret",
    "secretref",
    "keyref",
];
const REFERENCES: [&str; 2] = ["((ssm:", "((secretsmanager:"];

static SECRET_TEXTS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (r"-----BEGIN [A-Z ]*PRIVATE KEY", "a private key"),
        // The same in base64, for RSA, EC and PKCS #8.
        ("LS0tLS1CRUdJTiB(SU0EgUFJJVkFURS|FQyBQUklWQVRF|QUklWQVRFIEtFWS)", "a private key"),
        (r"(?-u:\b)(AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)", "an AWS access key"),
        (r"://[^/:@ \n]*:[^/@ \n$({][^/@ \n]*@", "a URL with a password"),
        (
            r"hooks\.slack\.com/services/|(?-u:\b)(gh[pousr]_|xox[abp]-|glpat-)[A-Za-z0-9-]{20}",
            "an access token",
        ),
    ];
    patterns.into_iter().filter_map(|(pattern, what)| Some((Regex::new(pattern).ok()?, what))).collect()
});

/// What `text` holds, if it is a secret whatever its key.
pub fn in_text(text: &str) -> Option<&'static str> {
    SECRET_TEXTS.iter().find(|(pattern, _)| pattern.is_match(text)).map(|(_, what)| *what)
}

/// The key path of each likely secret in `value`, below `path`, with what it looks like.
pub fn find(value: &Value, path: &str) -> Vec<(String, &'static str)> {
    let mut found = Vec::new();
    visit(value, path, "", &mut |path, key, value| {
        let by_key = || is_secret_key(key).then_some("a secret, by its name");
        let what = match value {
            Value::String(text) if is_no_secret(text) => None,
            Value::String(text) => in_text(text).or_else(by_key),
            Value::Number(_) => by_key(),
            _ => None,
        };
        found.extend(what.map(|what| (path.to_owned(), what)));
    });
    found
}

/// The key path of each text in `value` that holds one of `secrets`.
pub fn known(value: &Value, secrets: &[String]) -> Vec<(String, &'static str)> {
    let mut found = Vec::new();
    visit(value, "", "", &mut |path, _, value| {
        if value.as_str().is_some_and(|text| secrets.iter().any(|secret| text.contains(secret))) {
            found.push((path.to_owned(), "what a secret reference gave"));
        }
    });
    found
}

/// The key path of each text in `value` that a run would replace with something from AWS.
pub fn references(value: &Value, path: &str) -> Vec<String> {
    let mut found = Vec::new();
    visit(value, path, "", &mut |path, _, value| {
        if value.as_str().is_some_and(|text| REFERENCES.iter().any(|start| text.contains(start))) {
            found.push(path.to_owned());
        }
    });
    found
}

/// Calls `each` with the path, the nearest key and the value of every scalar.
fn visit(value: &Value, path: &str, key: &str, each: &mut impl FnMut(&str, &str, &Value)) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let shown = if in_text(name).is_some() { "*" } else { name };
                let path = if path.is_empty() { shown.to_owned() } else { format!("{path}.{shown}") };
                let key = match (name.as_str(), fields.get("name").or(fields.get("path"))) {
                    // An item of `env`, or an operation of a JSON patch.
                    ("value", Some(Value::String(variable))) => variable,
                    ("value", _) => key,
                    _ => name,
                };
                visit(field, &path, key, each);
            }
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| visit(item, &format!("{path}[{at}]"), key, each));
        }
        _ => each(path, key, value),
    }
}

fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending))
        && !NAMING_WORDS.iter().any(|word| key.contains(word))
}

/// Empty, a switch, or wholly a reference to something else.
fn is_no_secret(text: &str) -> bool {
    let wraps = |(start, end): &(&str, &str)| text.starts_with(start) && text.ends_with(end);
    matches!(text, "" | "true" | "false")
        || [("((", "))"), ("{{", "}}"), ("${", "}"), ("$(", ")")].iter().any(wraps)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_found_and_their_names_are_not() {
        let values = json!({
            "auth": {"adminPassword": "x", "existingSecret": "db", "password": "", "secretName": "db", "token": true},
            "db": "postgres://app:x@db/app",
            "env": [{"name": "API_TOKEN", "value": "x"}, {"name": "MODE", "value": "x"}],
            "id": format!("AKIA{}", "A".repeat(16)),
            "pem": "-----BEGIN EC PRIVATE KEY-----\n",
            "safe": {"password": "((ssm:/gco/x))", "url": "https://db:5432/a@b", "imagePullSecret": "x"},
        });
        let paths: Vec<_> = find(&values, "").into_iter().map(|(path, _)| path).collect();
        assert_eq!(paths, ["auth.adminPassword", "db", "env[0].value", "id", "pem"]);
        assert_eq!(references(&values, ""), ["safe.password"]);
    }
}
