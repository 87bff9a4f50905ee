use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use gco_catalog::Bundle;

use crate::assert_refused;

const FILES: [(&str, &str); 8] = [
    ("app/charts.yaml", "charts:\n  web: {chart: ../web/}"),
    ("app/manifests/a.YML", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"),
    ("app/manifests/._a.yml", "\0\u{5}"),
    ("app/notes.txt", "private"),
    ("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0"),
    ("web/templates/a.yaml", ""),
    ("web/.helmignore", "*.key"),
    ("web/tls.key", "private"),
];

fn zip_of<'a>(root: &Path, files: impl Iterator<Item = &'a (&'a str, &'a str)>) -> Vec<u8> {
    for (path, text) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    Bundle::from_dir(root.join("app")).unwrap().to_zip().unwrap()
}

#[test]
fn a_zip_holds_what_the_catalog_needs_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let zip = zip_of(dir.path(), FILES.iter());
    assert!(!String::from_utf8_lossy(&zip).contains("private"));
    let bundle = Bundle::from_zip(&zip).unwrap();
    assert_eq!(bundle.manifests(&Default::default()).unwrap().base.objects.len(), 1);
    assert_eq!(bundle.local_chart(&bundle.catalog().entries()[0]).unwrap().metadata().name, "web");
    assert_eq!(bundle.to_zip().unwrap(), zip);
}

#[test]
fn the_address_follows_the_content_alone() {
    let (one, two) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let key = Bundle::key(&zip_of(one.path(), FILES.iter()));
    assert_eq!(Bundle::key(&zip_of(two.path(), FILES.iter().rev())), key);
    assert_ne!(Bundle::key(&zip_of(two.path(), [("app/manifests/a.YML", "# edited")].iter())), key);
}

#[test]
fn missing_parts_are_named() {
    let dir = tempfile::tempdir().unwrap();
    assert_refused(Bundle::from_dir(dir.path()), &["charts.yaml: no such file"]);
    fs::write(dir.path().join("charts.yaml"), "charts:\n  web: {chart: ./gone}").unwrap();
    assert_refused(Bundle::from_dir(dir.path()), &["charts.yaml:2: web.chart", "gone: no such file"]);
    assert_refused(Bundle::from_zip(b"not a zip"), &["gco addons bundle"]);
}

#[test]
fn a_zip_of_the_folder_itself_is_read_within_the_limit() {
    let zip = |padding: usize| {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, bytes) in [("app/charts.yaml", b"charts: {}".to_vec()), ("app/big", vec![0; padding])] {
            zip.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    assert!(Bundle::from_zip(&zip(1)).unwrap().catalog().entries().is_empty());
    assert_refused(Bundle::from_zip(&zip(64 << 20)), &["big: ", "over 64 MiB"]);
}
