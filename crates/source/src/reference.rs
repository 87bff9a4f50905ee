//! `oci://` references, and what a registry's host name says about logging in.

use std::fmt;

use url::{Host, Url};

use crate::digest::Digest;
use crate::{Error, version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    /// Host and port.
    pub registry: String,
    pub repository: String,
    /// A version, a range or another tag. `+` is spelled as in the chart, not as in the tag.
    pub version: Option<String>,
    pub manifest: Option<Digest>,
}

impl Reference {
    /// Reads `oci://host[:port]/path[:tag][@sha256:digest]`.
    pub(crate) fn parse(text: &str, version: Option<&str>) -> Result<Self, Error> {
        let invalid = |why: &str| {
            Error::invalid("OCI reference", format!("{why}; write oci://HOST/PATH[:VERSION][@sha256:DIGEST]"))
        };
        let rest = text.strip_prefix("oci://").unwrap_or(text).trim_end_matches('/');
        let (registry, path) = rest.split_once('/').ok_or_else(|| invalid("it names no chart"))?;
        if registry.contains('@') || path.split_once('@').is_some_and(|(_, after)| after.contains('/')) {
            return Err(invalid("it holds credentials, which have settings of their own"));
        }
        if registry.contains(['?', '#', '\\']) || Url::parse(&format!("https://{registry}")).is_err() {
            return Err(invalid("its host is not valid"));
        }
        let (path, manifest) = match path.split_once('@') {
            Some((path, digest)) => (path, Some(Digest::parse(digest)?)),
            None => (path, None),
        };
        let (repository, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        if !repository.split('/').all(is_path_segment) {
            return Err(invalid(
                "its path may hold only lower-case letters and digits, joined by . _ - or /",
            ));
        }
        let version = match (tag.map(|tag| tag.replace('_', "+")), version.map(|text| text.replace('_', "+")))
        {
            (Some(tag), Some(version)) if tag != version => {
                let problem = format!("it is {version}, but the reference says {tag}; give only one");
                return Err(Error::invalid("version", problem));
            }
            (tag, version) => tag.or(version),
        };
        let registry = registry.to_ascii_lowercase();
        let reference = Self { registry, repository: repository.to_owned(), version, manifest };
        if reference.tag().is_none() {
            version::constraint(reference.version.as_deref())?;
        }
        Ok(reference)
    }

    /// The one tag that is meant, or nothing if the tags must be listed. As in Helm, whatever reads
    /// as a version is a tag, `1.2` too.
    pub(crate) fn tag(&self) -> Option<String> {
        let version = self.version.as_deref()?;
        let tag = version.replace('+', "_");
        let is_tag = tag.starts_with(|c: char| c.is_ascii_alphanumeric())
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let is_range = !version::is_version(version) && version::constraint(Some(version)).is_ok();
        (is_tag && !is_range).then_some(tag)
    }

    pub(crate) fn chart_name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or(&self.repository)
    }

    /// The registry's host as a URL, to compare with a repository's.
    pub(crate) fn site(&self) -> Result<Url, Error> {
        Url::parse(&format!("https://{}", self.registry))
            .map_err(|error| Error::invalid("OCI reference", error.to_string()))
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.site().is_ok_and(|url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        })
    }

    /// The region of a private ECR registry. An ECR password opens every registry that the role can
    /// read, so only AWS's own domains count. ECR Public needs no login and has no region here.
    pub(crate) fn ecr_region(&self) -> Option<&str> {
        let host = self.registry.strip_suffix(":443").unwrap_or(&self.registry);
        let (account, rest) = host.split_once('.')?;
        let forms = ["dkr.ecr.", "dkr.ecr-fips.", "dkr-ecr.", "dkr-ecr-fips."];
        let (region, domain) = forms.iter().find_map(|form| rest.strip_prefix(form))?.split_once('.')?;
        let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
        // Anyone can create a bucket whose host name looks like ECR's, under `s3.amazonaws.com` or
        // `s3-REGION.amazonaws.com`.
        let is_region = !region.starts_with("s3")
            && region.split('-').count() >= 3
            && region.ends_with(|c: char| c.is_ascii_digit());
        (is_account && is_region && ECR_DOMAINS.contains(&domain)).then_some(region)
    }
}

const ECR_DOMAINS: [&str; 9] = [
    "amazonaws.com",
    "amazonaws.com.cn",
    "amazonaws.eu",
    "on.aws",
    "on.amazonwebservices.com.cn",
    "c2s.ic.gov",
    "sc2s.sgov.gov",
    "cloud.adc-e.uk",
    "csp.hci.ic.gov",
];

fn is_path_segment(segment: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(is_word)
        && segment.ends_with(is_word)
        && segment.chars().all(|c| is_word(c) || "._-".contains(c))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.registry, self.repository)?;
        if let Some(version) = &self.version {
            write!(f, ":{version}")?;
        }
        self.manifest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ecr_logs_in_to_the_registrys_own_region_and_public_ecr_not_at_all() {
        for (host, region) in [
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("123456789012.dkr-ecr.us-east-2.on.aws", Some("us-east-2")),
            ("123456789012.dkr.ecr.eusc-de-east-1.amazonaws.eu", Some("eusc-de-east-1")),
            ("123456789012.dkr.ecr.us-iso-east-1.c2s.ic.gov:443", Some("us-iso-east-1")),
            ("public.ecr.aws", None),
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.test", None),
            ("123456789012.dkr.ecr.s3.amazonaws.com", None),
            ("123456789012.dkr.ecr.s3-us-west-2.amazonaws.com", None),
        ] {
            let reference = Reference::parse(&format!("oci://{host}/team/charts/app"), None).unwrap();
            assert_eq!(reference.ecr_region(), region, "{host}");
            assert_eq!(
                (reference.registry.as_str(), reference.repository.as_str()),
                (host, "team/charts/app")
            );
        }
    }

    #[test]
    fn versions_are_tags_and_ranges_are_not() {
        for (version, tag) in [
            ("1.2.3+build.4", Some("1.2.3_build.4")),
            ("v1.2.3", Some("v1.2.3")),
            ("1.2", Some("1.2")),
            ("nightly", Some("nightly")),
            ("1.x", None),
            (">=1 <2", None),
        ] {
            assert_eq!(Reference::parse("oci://h.test/app", Some(version)).unwrap().tag().as_deref(), tag);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in
            ["oci://h.test", "oci://h.test/App", "oci://h.test/a/../b", "oci://h.test/a@sha256:1", "oci:///a"]
        {
            assert!(Reference::parse(text, None).is_err(), "{text}");
        }
        assert!(Reference::parse("oci://h.test/a:1.0.0", Some("2.0.0")).is_err());
        assert!(Reference::parse("oci://h.test/a", Some("../b")).is_err());
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_loopback = |host| Reference::parse(&format!("oci://{host}/a"), None).unwrap().is_loopback();
        assert!(["localhost:5000", "127.0.0.1", "[::1]:80"].into_iter().all(is_loopback));
        assert!(
            !["localhost.example.test", "127.0.0.1.example.test", "192.0.2.1"].into_iter().any(is_loopback)
        );
    }
}
