//! The fetcher against scripted servers on loopback.

mod cloud;
mod mirror;
mod registry;
mod repository;
mod server;

use std::io::Write;

use gco_source::{Access, ChartSource, Credentials, Error, Fetcher};

const PASSWORD: &str = "hunter2";
/// `me:hunter2`
const BASIC: &str = "Basic bWU6aHVudGVyMg==";

fn chart_yaml(version: &str) -> String {
    // The cache belongs to the process, so no two tests may share content.
    format!("apiVersion: v2\nname: app\nversion: {version}\ndescription: n{}\n", fastrand::u64(..))
}

fn archive(version: &str) -> Vec<u8> {
    let (text, mut header) = (chart_yaml(version), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header, "app/Chart.yaml", text.as_bytes()).unwrap();
    gzip(&tar.into_inner().unwrap())
}

fn zipped(version: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("Chart.yaml", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(chart_yaml(version).as_bytes()).unwrap();
    zip.finish().unwrap().into_inner()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn sha256(content: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content))
}

/// An index of chart `app`, from each entry's version, URL and archive.
fn index(entries: &[(&str, &str, &[u8])]) -> String {
    let entry = |(version, url, archive): &(&str, &str, &[u8])| {
        format!("  - digest: '{}'\n    urls:\n    - {url}\n    version: {version}\n", sha256(archive))
    };
    format!("apiVersion: v1\nentries:\n  app:\n{}", entries.iter().map(entry).collect::<String>())
}

fn manifest(archive: &[u8]) -> String {
    let layer = |kind: &str| {
        let (kind, digest) =
            (format!("application/vnd.cncf.helm.{kind}"), format!("sha256:{}", sha256(archive)));
        serde_json::json!({"mediaType": kind, "digest": digest, "size": archive.len()})
    };
    let (config, layers) = (layer("config.v1+json"), [layer("chart.content.v1.tar+gzip")]);
    serde_json::json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string()
}

fn login(username: &str, password: &str) -> Access {
    Access {
        credentials: Some(Credentials { username: username.into(), password: password.into() }),
        ..Access::default()
    }
}

fn app(repository: &str, version: &str) -> ChartSource {
    ChartSource::new(Some(repository), "app", Some(version)).unwrap()
}

fn at(address: &str) -> ChartSource {
    ChartSource::new(None, address, None).unwrap()
}

/// The version of the chart that arrives. Spawning proves that the future is `Send`.
async fn fetch_with(fetcher: &Fetcher, source: ChartSource) -> Result<String, Error> {
    let fetcher = fetcher.clone();
    let chart = tokio::spawn(async move { fetcher.chart(&source).await }).await.unwrap()?;
    Ok(chart.metadata().version.clone())
}

async fn fetch(source: ChartSource) -> Result<String, Error> {
    fetch_with(&Fetcher::new(None, None)?, source).await
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(expected) && !error.is_transient(), "{message}");
    assert!(!format!("{message} {error:?}").contains(PASSWORD), "{message}");
}

#[tokio::test]
async fn local_folders_archives_and_zips_load() {
    let folder = tempfile::tempdir().unwrap();
    let packaged = archive("2.0.0");
    let write = |name: &str, content: &[u8]| {
        std::fs::write(folder.path().join(name), content).unwrap();
        ChartSource::local(folder.path().join(name))
    };
    write("Chart.yaml", chart_yaml("1.0.0").as_bytes());
    assert_eq!(fetch(ChartSource::local(folder.path())).await.unwrap(), "1.0.0");
    assert_eq!(
        fetch(write("a.tgz", &packaged).with_digest(&sha256(&packaged)).unwrap()).await.unwrap(),
        "2.0.0"
    );
    assert_eq!(fetch(write("asset", &zipped("3.0.0"))).await.unwrap(), "3.0.0");
    assert_refused(fetch(write("b.tgz", &packaged).with_digest(&sha256(b"")).unwrap()).await, "has digest");
    assert_refused(fetch(write("c.tgz", b"text")).await, "c.tgz");
    assert_refused(fetch(at("bitnami/nginx")).await, "give the repository's URL");
}
