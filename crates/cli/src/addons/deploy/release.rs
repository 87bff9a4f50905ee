//! The provider's templates and function zips, as the tarball holds them beside `gco`, and their packaging for S3.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use gco_aws::{Aws, Bucket};
use gco_catalog::Bundle;
use gco_chart::semver::Version;
use regex::Regex;

use super::parameters::Declared;

const TEMPLATE: &str = "sam/template.yaml";
/// The bucket's folder for what the provider stack is made from.
const FOLDER: &str = "code/";

/// The properties that `sam package` would replace by an address.
static LOCAL_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^ +(Code|CodeUri|DefinitionUri|Location): (\S+)").expect("a valid pattern")
});

pub struct Release {
    pub version: String,
    pub declared: Declared,
    template: Part,
}

enum Part {
    File {
        path: PathBuf,
        key: String,
    },
    /// Its text, and what each of its paths names.
    Template(String, BTreeMap<String, Part>),
}

enum Upload<'a> {
    File(&'a Path),
    Text(String),
}

/// A release with one bucket's addresses in its templates. Every key is a digest.
pub struct Package<'a> {
    bucket: Bucket,
    base_url: String,
    uploads: BTreeMap<String, Upload<'a>>,
    pub template: String,
    pub template_url: String,
}

impl Release {
    /// The one in `folder`, or else beside this program. `None` if it was installed alone.
    pub fn find(folder: Option<&Path>) -> Result<Option<Self>> {
        let program = std::env::current_exe().unwrap_or_default();
        let beside = [program.with_file_name(TEMPLATE), program.with_file_name("release").join(TEMPLATE)];
        let Some(path) =
            folder.map(|it| it.join(TEMPLATE)).or(beside.into_iter().find(|path| path.is_file()))
        else {
            return Ok(None);
        };
        let read = || {
            let (text, template) = (text_of(&path)?, Part::read(&path, true)?);
            let Some(version) =
                gco_yaml::from_str(&text)?["Outputs"]["Version"]["Value"].as_str().map(str::to_owned)
            else {
                bail!("{} has no Version output, so it is older than this program", path.display());
            };
            anyhow::Ok(Self { version, declared: Declared::of("--provider-param", &text)?, template })
        };
        read().map(Some).context("the release is not complete; unpack its tarball again")
    }

    /// Whether a provider of this version is newer. Builds of one version compare by their commits' times.
    pub fn is_older_than(&self, deployed: &str) -> bool {
        let parts = |text: &str| {
            let (version, time) = text.split_once('+').unwrap_or((text, ""));
            Some((Version::parse(version).ok()?, time.parse::<u64>().ok()))
        };
        match (parts(&self.version), parts(deployed)) {
            (Some((own, Some(own_time))), Some((other, Some(time)))) if own == other => own_time < time,
            (Some((own, _)), Some((other, _))) => own < other,
            // The first release had no version. One that cannot be read is a later release's.
            _ => !deployed.is_empty(),
        }
    }

    /// The provider's template, before it is packaged.
    pub fn text(&self) -> &str {
        match &self.template {
            Part::Template(text, _) => text,
            Part::File { .. } => "",
        }
    }

    pub fn package(&self, aws: &Aws, bucket: &str) -> Package<'_> {
        let mut package = Package {
            bucket: Bucket::new(aws, bucket),
            base_url: url_of(aws, bucket, ""),
            uploads: BTreeMap::new(),
            template: String::new(),
            template_url: String::new(),
        };
        package.template_url = package.add("Location", &self.template);
        package
    }
}

/// The form in which CloudFormation takes a template's address.
pub fn url_of(aws: &Aws, bucket: &str, key: &str) -> String {
    format!("{}/{bucket}/{key}", aws.endpoint("s3"))
}

fn text_of(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

impl Part {
    /// Only the top template nests others.
    fn read(path: &Path, may_nest: bool) -> Result<Self> {
        let (text, mut parts) = (text_of(path)?, BTreeMap::new());
        for (_, [property, name]) in LOCAL_FILE.captures_iter(&text).map(|found| found.extract()) {
            let path = path.with_file_name(name);
            let part = match property {
                "Location" if may_nest => Self::read(&path, false)?,
                _ => Self::File { key: format!("{FOLDER}{}", Bundle::digest(&bytes_of(&path)?)), path },
            };
            parts.insert(name.to_owned(), part);
        }
        Ok(Self::Template(text, parts))
    }
}

impl<'a> Package<'a> {
    /// Returns the value that `property` names it by. The last template to be added is the top one.
    fn add(&mut self, property: &str, part: &'a Part) -> String {
        match part {
            Part::File { path, key } => {
                self.uploads.insert(key.clone(), Upload::File(path));
                match property {
                    "Code" => serde_json::json!({"S3Bucket": self.bucket.name(), "S3Key": key}).to_string(),
                    _ => self.bucket.url(key).to_string(),
                }
            }
            Part::Template(text, parts) => {
                let packaged = LOCAL_FILE.replace_all(text, |found: &regex::Captures| {
                    format!(
                        "{}{}",
                        found[0].trim_end_matches(&found[2]),
                        self.add(&found[1], &parts[&found[2]])
                    )
                });
                self.template = packaged.into_owned();
                let key = format!("{FOLDER}{}.template", Bundle::digest(self.template.as_bytes()));
                self.uploads.insert(key.clone(), Upload::Text(self.template.clone()));
                format!("{}{key}", self.base_url)
            }
        }
    }

    /// Skips what an earlier or an interrupted deploy has uploaded.
    pub async fn upload(&self) -> Result<()> {
        let present = self.bucket.list(FOLDER).await?;
        for (key, upload) in self.uploads.iter().filter(|(key, _)| !present.contains(key)) {
            let bytes = match upload {
                Upload::File(path) => bytes_of(path)?,
                Upload::Text(text) => text.clone().into_bytes(),
            };
            self.bucket.put(key, bytes).await?;
        }
        Ok(())
    }

    /// Call it once the stack has this package: until then, a rollback needs the earlier one.
    pub async fn delete_others(&self) -> Result<()> {
        for key in self.bucket.list(FOLDER).await?.iter().filter(|key| !self.uploads.contains_key(*key)) {
            self.bucket.delete(key).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_local_file_of_the_templates_is_packaged() {
        for entry in fs::read_dir("../../sam").unwrap() {
            let text = text_of(&entry.unwrap().path()).unwrap();
            let rest = LOCAL_FILE.replace_all(&text, "");
            let names_a_file =
                |line: &&str| [".zip", ".asl.json", ".yaml"].iter().any(|end| line.ends_with(end));
            assert_eq!(rest.lines().find(names_a_file), None);
        }
    }

    #[test]
    fn the_template_has_this_version_and_only_a_later_one_is_newer() {
        let text = crate::addons::deploy::templates::PROVIDER;
        assert_eq!(
            gco_yaml::from_str(text).unwrap()["Outputs"]["Version"]["Value"],
            env!("CARGO_PKG_VERSION")
        );
        let (declared, template) =
            (Declared::of("", text).unwrap(), Part::Template(String::new(), BTreeMap::new()));
        let release = Release { version: "0.9.0+20".into(), declared, template };
        for (deployed, is_newer) in [
            ("", false),
            ("0.9.0", false),
            ("0.9.0+3", false),
            ("0.9.0+20", false),
            ("0.8.0+99", false),
            ("0.9.0-rc.1+99", false),
            ("0.9.0+100", true),
            ("0.10.0", true),
            ("next", true),
        ] {
            assert_eq!(release.is_older_than(deployed), is_newer, "{deployed}");
        }
    }
}
