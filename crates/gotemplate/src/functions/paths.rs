//! Slash-separated paths.

use crate::Param::Str;
use crate::function::CallResult;
use crate::{Function as F, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("base", &[Str], |a| Ok(base(a.bytes(0)).into())),
    F::new("dir", &[Str], |a| clean(split(a.bytes(0)).0)),
    F::new("clean", &[Str], |a| clean(a.bytes(0))),
    F::new("ext", &[Str], |a| {
        let (_, name) = split(a.bytes(0));
        Ok(name[memchr::memrchr(b'.', name).unwrap_or(name.len())..].into())
    }),
    F::new("isAbs", &[Str], |a| Ok(a.bytes(0).starts_with(b"/").into())),
];

/// Splits after the last slash.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

fn base(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).unwrap_or(if path.is_empty() {
        b"."
    } else {
        b"/"
    })
}

fn clean(path: &[u8]) -> CallResult {
    limits::spend_scan(path.len()).and(limits::check_list(path.len() / 2))?;
    let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if !root.is_empty() || names.last().is_some_and(|last| *last != b"..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    let cleaned = [root, &names.join(&b'/')].concat();
    Ok(if cleaned.is_empty() { ".".into() } else { cleaned.into() })
}
