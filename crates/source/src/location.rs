//! Parses a chart's location from Helm's `--repo`, chart argument and `--version`.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use gco_chart::Chart;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::digest::Digest;
use crate::error::shown;
use crate::reference::Reference;
use crate::signature::Keys;
use crate::{Error, load, version};

/// A username and password. Either may be a secret reference, which is resolved at download time.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// May be empty for an OCI registry; the password is then a bearer token.
    pub username: String,
    /// A password or token. It is sent only to the host that it was given for, or to that registry's token service.
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// How to get into a repository or registry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// `None` for anonymous access, or to log in to a private ECR registry with the AWS identity.
    pub credentials: Option<Credentials>,
    /// PEM certificates to trust besides the system's, or a secret reference to them.
    pub ca: Option<String>,
    /// Talk to an OCI registry without TLS.
    pub plain_http: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    /// A chart in an `index.yaml`, over HTTP or in S3.
    Repository {
        url: Url,
        name: String,
        version: Option<String>,
    },
    Oci(Reference),
    /// A packaged chart or a zip, over HTTP or in S3.
    Archive(Url),
    Local(PathBuf),
}

/// A chart's address, with what is needed to download and verify it. It prints without credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct ChartSource {
    pub(crate) location: Location,
    pub(crate) access: Access,
    pub(crate) digest: Option<Digest>,
    pub(crate) index: Option<Bytes>,
    /// The OCI manifest that a lock names. It is pulled whatever its tag has come to mean.
    pub(crate) locked_manifest: Option<Digest>,
    /// PEM text, or a secret reference to it.
    pub(crate) keys: Option<String>,
}

/// What a lock records of a chart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    /// As its repository spells it.
    pub version: String,
    /// `sha256:` and the archive's digest.
    pub digest: String,
    /// The digest of an OCI chart's manifest, if it is known.
    pub manifest: Option<String>,
}

impl ChartSource {
    /// Reads Helm's `--repo`, chart argument and `--version`; blank text counts as absent.
    ///
    /// With a repository (`https://`, `http://`, `s3://` or `oci://`), `chart` is a name in it. Without
    /// one, it is an `oci://` reference, the URL of an archive or zip, or a local path. As in Helm,
    /// an archive or path has only one version, so `version` is ignored there.
    pub fn new(repository: Option<&str>, chart: &str, version: Option<&str>) -> Result<Self, Error> {
        let (repository, chart, version) = (filled(repository), chart.trim(), filled(version));
        if chart.is_empty() {
            return Err(Error::invalid("chart", "it is empty; give a name, a URL or a path"));
        }
        let mut credentials = None;
        let location = match repository {
            _ if is_oci(chart) => Location::Oci(Reference::parse(chart, version)?),
            _ if chart.contains("://") => Location::Archive(parse_url("chart", chart, &mut credentials)?),
            Some(registry) if is_oci(registry) => {
                let reference = format!("{}/{chart}", registry.trim_end_matches('/'));
                Location::Oci(Reference::parse(&reference, version)?)
            }
            Some(repository) => {
                version::constraint(version)?;
                let url = parse_url("repository", repository, &mut credentials)?;
                Location::Repository { url, name: chart.to_owned(), version: version.map(str::to_owned) }
            }
            None => Location::Local(chart.into()),
        };
        Ok(Self::at(location, Access { credentials, ..Access::default() }))
    }

    /// A chart folder, packaged chart or zip on this machine.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self::at(Location::Local(path.into()), Access::default())
    }

    fn at(location: Location, access: Access) -> Self {
        Self { location, access, digest: None, index: None, locked_manifest: None, keys: None }
    }

    /// Sets how to log in. Credentials in the URL stay unless `access` has its own.
    #[must_use]
    pub fn with_access(mut self, mut access: Access) -> Self {
        access.credentials = access.credentials.or(self.access.credentials);
        self.access = access;
        self
    }

    /// Looks the chart up in this copy of its repository's `index.yaml`, instead of downloading that.
    #[must_use]
    pub fn with_index(mut self, index: impl Into<Bytes>) -> Self {
        self.index = Some(index.into());
        self
    }

    /// Pins the archive's SHA-256. For an OCI chart the digest of its manifest serves too.
    pub fn with_digest(mut self, digest: &str) -> Result<Self, Error> {
        self.digest = Some(Digest::parse(digest.trim())?);
        Ok(self)
    }

    /// Gets exactly what [`Fetcher::pin`](crate::Fetcher::pin) once found for this source.
    pub fn with_pin(mut self, pin: &Pin) -> Result<Self, Error> {
        if !matches!(&self.location, Location::Oci(Reference { manifest: Some(_), .. })) {
            self = self.at_version(&pin.version);
        }
        self.locked_manifest = pin.manifest.as_deref().map(Digest::parse).transpose()?;
        self.with_digest(&pin.digest)
    }

    /// Requires a cosign signature by one of these PEM public keys, which may come from a secret reference.
    pub fn with_keys(mut self, keys: &str) -> Result<Self, Error> {
        if !matches!(self.location, Location::Oci(_)) {
            return Err(Error::invalid(
                "verify",
                "cosign signs charts in OCI registries only; use an oci:// address",
            ));
        }
        if !gco_aws::secrets::text_has_references(keys) {
            Keys::parse(keys)?;
        }
        self.keys = Some(keys.to_owned());
        Ok(self)
    }

    /// The same chart at another version, with no digest. An archive or a folder has no other.
    #[must_use]
    pub fn at_version(mut self, wanted: &str) -> Self {
        match &mut self.location {
            Location::Repository { version, .. } => *version = Some(wanted.to_owned()),
            Location::Oci(reference) => {
                (reference.version, reference.manifest) = (Some(wanted.to_owned()), None)
            }
            Location::Archive(_) | Location::Local(_) => {}
        }
        Self { digest: None, locked_manifest: None, ..self }
    }

    /// The chart's address without its version or any credential. It tells two publishers' charts of one name apart.
    pub fn origin(&self) -> String {
        match &self.location {
            Location::Repository { url, name, .. } => format!("{}/{name}", shown(url).trim_end_matches('/')),
            Location::Oci(reference) => format!("oci://{}/{}", reference.registry, reference.repository),
            // The query may choose the file, and may be a token.
            Location::Archive(url) => match url.query() {
                Some(query) => format!("{}?{:.12}", shown(url), Digest::of(query.as_bytes()).hex()),
                None => shown(url),
            },
            Location::Local(path) => path.display().to_string(),
        }
    }

    /// The version, tag or range that was asked for.
    pub fn version(&self) -> Option<&str> {
        self.listing()?.1
    }

    /// The digest that was asked for, of the archive or of an OCI manifest.
    pub fn digest(&self) -> Option<String> {
        let manifest = if let Location::Oci(reference) = &self.location { reference.manifest } else { None };
        manifest.or(self.digest).map(|digest| digest.to_string())
    }

    /// Whether a mirror stands in for it. An archive in S3 belongs to this deployment, as a CDK asset does.
    pub fn is_mirrored(&self) -> bool {
        match &self.location {
            Location::Archive(url) => url.scheme() != "s3",
            Location::Local(_) => false,
            Location::Repository { .. } | Location::Oci(_) => true,
        }
    }

    /// Whether it is in a repository or a registry, and so may have other versions.
    pub fn has_versions(&self) -> bool {
        self.listing().is_some()
    }

    /// The one of the `published` versions that a download would get. An OCI tag is taken as it is.
    pub fn select(&self, published: &[String]) -> Result<String, Error> {
        let mut versions: Vec<&str> = published.iter().map(String::as_str).collect();
        if let Location::Oci(reference) = &self.location {
            if let Some(tag) = reference.version.clone().filter(|_| reference.tag().is_some()) {
                return Ok(tag);
            }
            versions.retain(|text| !text.starts_with('v'));
        }
        Ok(versions[version::pick(&versions, self.version(), &self.origin())?].to_owned())
    }

    /// The name and the version to look up in an index. `None` for an archive or a folder.
    pub(crate) fn listing(&self) -> Option<(&str, Option<&str>)> {
        match &self.location {
            Location::Repository { name, version, .. } => Some((name, version.as_deref())),
            Location::Oci(reference) => Some((reference.chart_name(), reference.version.as_deref())),
            Location::Archive(_) | Location::Local(_) => None,
        }
    }

    /// Whether it names one version or one digest of a remote chart.
    pub(crate) fn is_fixed(&self) -> bool {
        self.local_path().is_none()
            && (self.digest().is_some() || self.version().is_some_and(version::is_exact))
    }

    /// Whether the version is a range or is absent, so that a later download may give another chart.
    pub fn is_floating(&self) -> bool {
        match &self.location {
            Location::Repository { version, .. } => !version.as_deref().is_some_and(version::is_exact),
            Location::Oci(reference) => reference.tag().is_none() && reference.manifest.is_none(),
            Location::Archive(_) | Location::Local(_) => false,
        }
    }

    /// Loads the chart if it is on this machine, which needs no runtime.
    pub fn load_local(&self) -> Option<Result<Chart, Error>> {
        self.local_path().map(|path| load::local(path, self.digest))
    }

    /// The path, if the chart is on this machine.
    pub fn local_path(&self) -> Option<&Path> {
        match &self.location {
            Location::Local(path) => Some(path),
            _ => None,
        }
    }
}

impl fmt::Display for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Repository { url, name, version: None } => write!(f, "{name} in {}", shown(url)),
            Location::Repository { url, name, version: Some(version) } => {
                write!(f, "{name} {version} in {}", shown(url))
            }
            Location::Oci(reference) => write!(f, "{reference}"),
            Location::Archive(url) => f.write_str(&shown(url)),
            Location::Local(path) => write!(f, "{}", path.display()),
        }
    }
}

impl fmt::Debug for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ChartSource({self})")
    }
}

pub(crate) fn filled(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}

pub(crate) fn is_oci(text: &str) -> bool {
    text.starts_with("oci://")
}

/// Parses an HTTP or S3 URL, and moves its username and password to `credentials`.
/// An error does not quote the text, which may hold them.
pub(crate) fn parse_url(
    field: &'static str,
    text: &str,
    credentials: &mut Option<Credentials>,
) -> Result<Url, Error> {
    let invalid = |why: &dyn fmt::Display| {
        Error::invalid(field, format!("{why}; give a URL that starts with https://, http:// or s3://"))
    };
    let mut url = Url::parse(&escape_s3_key(text)).map_err(|error| invalid(&error))?;
    if !matches!(url.scheme(), "https" | "http" | "s3") || url.host_str().is_none_or(str::is_empty) {
        return Err(invalid(&"it has no supported scheme and host"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        let password = decoded(url.password().unwrap_or_default());
        *credentials = Some(Credentials { username: decoded(url.username()), password });
        url.set_password(None)
            .and_then(|()| url.set_username(""))
            .map_err(|()| invalid(&"it has no host"))?;
    }
    Ok(url)
}

/// An `s3://` address names its key literally, as the AWS CLI has it.
fn escape_s3_key(text: &str) -> String {
    match text.starts_with("s3://") {
        true => text.replace('%', "%25").replace('#', "%23").replace('?', "%3F"),
        false => text.to_owned(),
    }
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Resolves `reference` against a repository's address. As in Helm, a relative one keeps the
/// repository's query, which may be its access token; but not when it leads to another host.
pub(crate) fn join(repository: &Url, reference: &str) -> Result<Url, Error> {
    if let Ok(absolute) = Url::parse(reference) {
        return Ok(absolute);
    }
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = folder
        .join(reference)
        .map_err(|error| Error::malformed(repository, format!("it lists an invalid URL: {error}")))?;
    if repository.query().is_some() && url.origin() == repository.origin() {
        url.set_query(repository.query());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helms_words_select_the_kind_of_source() {
        let cases = [
            (Some("https://h.test/r/"), "app", Some("^1"), "app ^1 in https://h.test/r/"),
            (Some("s3://bucket/r"), "app", Some(" "), "app in s3://bucket/r"),
            (Some("oci://h.test/a/b/"), "app", Some("1.0.0"), "oci://h.test/a/b/app:1.0.0"),
            (None, "oci://h.test:5000/app:1.0.0_b", None, "oci://h.test:5000/app:1.0.0+b"),
            (None, "https://h.test/app-1.tgz", Some("9"), "https://h.test/app-1.tgz"),
            (Some(""), "./app", None, "./app"),
        ];
        for (repository, chart, version, expected) in cases {
            let source = ChartSource::new(repository, chart, version).unwrap();
            assert_eq!(source.to_string(), expected);
            assert_eq!(source.local_path().is_some(), chart == "./app");
        }
    }

    #[test]
    fn credentials_in_a_url_are_used_but_never_printed() {
        let source =
            ChartSource::new(Some("https://me:hunter%402@h.test/r?sig=hunter"), "app", None).unwrap();
        assert_eq!(source.access.credentials.as_ref().unwrap().password, "hunter@2");
        assert!(!format!("{source} {source:?} {:?}", source.access).contains("hunter"));
        for bad in [
            "https://me:hunter@h.test:port",
            "ftp://me:hunter@h.test",
            "oci://me:hunter@h.test",
            "me:hunter@h",
        ] {
            let message = ChartSource::new(Some(bad), "app", None).unwrap_err().to_string();
            assert!(message.starts_with("invalid ") && !message.contains("hunter"), "{message}");
        }
    }

    #[test]
    fn relative_urls_resolve_inside_the_repository() {
        let repository = Url::parse("https://h.test/a/b?key=1").unwrap();
        for (reference, expected) in [
            ("app.tgz", "https://h.test/a/b/app.tgz?key=1"),
            ("../c/app.tgz", "https://h.test/a/c/app.tgz?key=1"),
            ("/app.tgz", "https://h.test/app.tgz?key=1"),
            ("//other.test/app.tgz", "https://other.test/app.tgz"),
            ("https://other.test/app.tgz?x", "https://other.test/app.tgz?x"),
        ] {
            assert_eq!(join(&repository, reference).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn an_s3_key_is_taken_literally() {
        let url = parse_url("chart", "s3://bucket/a b/100%25+#?.zip", &mut None).unwrap();
        assert_eq!(decoded(url.path()), "/a b/100%25+#?.zip");
    }
}
