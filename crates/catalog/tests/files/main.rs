//! The catalog, manifests and bundles, through the public API.

mod bundles;
mod catalogs;
mod manifests;
mod plans;

/// The ways in which editors save `text`.
fn saved_forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    vec![
        ("BOM", format!("\u{feff}{text}").into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("UTF-16 LE", utf16(u16::to_le_bytes)),
        ("UTF-16 BE", utf16(u16::to_be_bytes)),
        ("comments", format!("# é\n{text}# end").into()),
        ("empty documents", format!("---\n# nothing\n---\n{text}---\n---\n").into()),
    ]
}

#[track_caller]
fn assert_refused<T>(result: Result<T, gco_catalog::Error>, parts: &[&str]) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
