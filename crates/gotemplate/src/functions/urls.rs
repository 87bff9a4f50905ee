//! `urlParse` and `urlJoin`. Go's URL parser normalises almost nothing, so a WHATWG parser will not do.

use std::net::Ipv6Addr;

use crate::Param::{self, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::{Args, Fault, Function as F, Map, Value, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("urlParse", &[Str], |a| {
        limits::spend(a.bytes(0).len())?;
        parse(&a.text(0)).map_err(|problem| format!("unable to parse url: {problem}").into())
    }),
    F::new("urlJoin", &[Param::Map], join),
];

/// The punctuation that each part may hold unescaped, besides `-_.~`.
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_USER: &[u8] = b"$&+,;=";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

type Problem = &'static str;

fn is_allowed(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || punctuation.contains(&byte)
}

fn escape(bytes: &[u8], punctuation: &[u8]) -> String {
    let mut out = String::with_capacity(bytes.len());
    for &byte in bytes {
        if is_allowed(byte, punctuation) {
            out.push(byte.into());
        } else {
            out += percent_encoding::percent_encode_byte(byte);
        }
    }
    out
}

fn check_escapes(text: &str) -> Result<(), Problem> {
    let is_hex_pair = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_hex_pair).then_some(()).ok_or("invalid URL escape")
}

fn unescape(text: &str) -> Result<Vec<u8>, Problem> {
    check_escapes(text).map(|()| percent_encoding::percent_decode_str(text).collect())
}

fn cut(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn split_scheme(url: &str) -> Result<(String, &str), Problem> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    match url.split_once(':') {
        Some(("", _)) => Err("missing protocol scheme"),
        Some((scheme, rest)) if is_scheme(scheme) => Ok((scheme.to_ascii_lowercase(), rest)),
        _ => Ok((String::new(), url)),
    }
}

/// The parts of a URL as Go's `url.Parse` finds them, still escaped. A missing part is empty.
#[derive(Debug)]
pub struct Url<'a> {
    /// In lower case.
    pub scheme: String,
    /// What follows the scheme if that does not start with `/`, as in `urn:a:b`.
    pub opaque: &'a str,
    /// What comes before the host's `@`.
    pub user: &'a str,
    /// With its port.
    pub host: &'a str,
    /// Up to the `?`.
    pub path: &'a str,
    /// Without the `?`.
    pub query: &'a str,
    /// Without the `#`.
    pub fragment: &'a str,
}

impl<'a> Url<'a> {
    /// Accepts what Go accepts. Otherwise says why, without quoting the URL.
    pub fn parse(url: &'a str) -> Result<Self, &'static str> {
        let (url, fragment) = cut(url, '#');
        if url.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("invalid control character in URL");
        }
        let (scheme, rest) = split_scheme(url)?;
        let (mut path, query) = cut(rest, '?');
        let (mut opaque, mut authority) = ("", "");
        if !path.starts_with('/') && !scheme.is_empty() {
            opaque = std::mem::take(&mut path);
        } else if cut(path, '/').0.contains(':') {
            return Err("first path segment in URL cannot contain colon");
        } else if let Some(rest) =
            path.strip_prefix("//").filter(|rest| !scheme.is_empty() || !rest.starts_with('/'))
        {
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        }
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        check_host(&scheme, host)?;
        [host, fragment, path].into_iter().try_for_each(check_escapes)?;
        normalise_user(user)?;
        Ok(Self { scheme, opaque, user, host, path, query, fragment })
    }
}

fn parse(url: &str) -> Result<Value, Problem> {
    let Url { scheme, opaque, user, host, path, query, fragment } = Url::parse(url)?;
    let host = unescape(host)?;
    let parts: [(&str, Value); 8] = [
        ("fragment", unescape(fragment)?.into()),
        ("hostname", hostname(&host).into()),
        ("host", host.into()),
        ("opaque", opaque.into()),
        ("path", unescape(path)?.into()),
        ("query", query.into()),
        ("scheme", scheme.into()),
        ("userinfo", normalise_user(user)?.into()),
    ];
    Ok(Map::from_iter(parts).into())
}

fn is_port(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

fn check_host(scheme: &str, host: &str) -> Result<(), Problem> {
    let (mut address, mut port) = (host, "");
    if host.rfind('[').is_some_and(|bracket| bracket > 0) {
        return Err("invalid IP-literal");
    } else if let Some(literal) = host.strip_prefix('[') {
        let (literal, after) = literal.rsplit_once(']').ok_or("missing ']' in host")?;
        address =
            literal.split_once("%25").filter(|(_, zone)| !zone.is_empty()).map_or(literal, |(ip, _)| ip);
        address.parse::<Ipv6Addr>().map_err(|_| "invalid IP-literal")?;
        port =
            if after.is_empty() { "" } else { after.strip_prefix(':').ok_or("invalid port after host")? };
    } else if let Some((_, after)) =
        if matches!(scheme, "http" | "https") { host.split_once(':') } else { host.rsplit_once(':') }
    {
        port = after;
    }
    if !is_port(port.as_bytes()) {
        return Err("invalid port after host");
    }
    if host.bytes().any(|byte| byte.is_ascii() && byte != b'%' && !is_allowed(byte, IN_HOST)) {
        return Err("invalid character in host name");
    }
    if address.split('%').skip(1).any(|after| after < "8" && !after.starts_with("25")) {
        return Err("invalid URL escape");
    }
    Ok(())
}

fn hostname(host: &[u8]) -> &[u8] {
    let colon = memchr::memrchr(b':', host).filter(|colon| is_port(&host[colon + 1..]));
    let name = &host[..colon.unwrap_or(host.len())];
    name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
}

fn normalise_user(user: &str) -> Result<String, Problem> {
    if !user.bytes().all(|byte| is_allowed(byte, b":!$&'()*+,;=%@")) {
        return Err("invalid userinfo");
    }
    let parts = user.splitn(2, ':').map(|part| Ok(escape(&unescape(part)?, IN_USER)));
    Ok(parts.collect::<Result<Vec<_>, Problem>>()?.join(":"))
}

fn join(args: Args) -> CallResult {
    let part = |key: &str| -> Result<crate::Str, Fault> {
        match args.map(0).get(key).unwrap_or_else(|| "".into()) {
            Value::Str(text) => Ok(limits::spend(2 * text.len()).map(|()| text)?),
            other => bail!("unable to parse {key} key, must be of type string, but {} found", other.kind()),
        }
    };
    let (scheme, host, path, opaque) = (part("scheme")?, part("host")?, part("path")?, part("opaque")?);
    let user = normalise_user(&part("userinfo")?.to_text())
        .map_err(|problem| format!("unable to parse userinfo in dict: {problem}"))?;
    let mut url = if scheme.is_empty() { String::new() } else { format!("{}:", scheme.to_text()) };
    if opaque.is_empty() {
        if !host.is_empty() || !user.is_empty() || !scheme.is_empty() && !path.is_empty() {
            url += &format!("//{user}{}{}", if user.is_empty() { "" } else { "@" }, escape(&host, IN_HOST));
        }
        let path = if *path == *b"*" { "*".to_owned() } else { escape(&path, IN_PATH) };
        if !host.is_empty() && !path.is_empty() && !path.starts_with('/') {
            url.push('/');
        } else if url.is_empty() && cut(&path, '/').0.contains(':') {
            url += "./";
        }
        url += &path;
    }
    url += &opaque.to_text();
    for (mark, text) in
        [('?', part("query")?.to_text().into_owned()), ('#', escape(&part("fragment")?, IN_FRAGMENT))]
    {
        if !text.is_empty() {
            url.push(mark);
            url += &text;
        }
    }
    Ok(url.into())
}
