//! A chart in memory, and its digest.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};

use crate::images::Relocation;
use crate::patch::{Image, Patch};
use crate::{Error, Lock, Metadata, Values};

/// A loaded chart with its subcharts. Rendering never changes it, so it can be cached and shared.
#[derive(Clone, Default)]
pub struct Chart {
    pub(crate) metadata: Metadata,
    /// Roughly the memory that `metadata` takes.
    pub(crate) metadata_size: usize,
    pub(crate) lock: Option<Lock>,
    pub(crate) values: Values,
    pub(crate) schema: Option<Vec<u8>>,
    pub(crate) templates: Vec<File>,
    pub(crate) files: Vec<File>,
    pub(crate) subcharts: Vec<Chart>,
    pub(crate) keeps_null_defaults: bool,
    pub(crate) patches: Vec<Patch>,
    pub(crate) images: Vec<Image>,
    pub(crate) relocation: Option<Relocation>,
}

/// A file of a chart. Its `Debug` form leaves out the contents.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    /// A path with forward slashes.
    pub name: String,
    /// The contents, which need not be text.
    pub data: Vec<u8>,
}

impl Chart {
    /// The same chart, but its templates see the nulls in its default values, as in Helm 3. Helm 4 drops them.
    #[must_use]
    pub fn with_null_defaults(self) -> Self {
        Self { keeps_null_defaults: true, ..self }
    }

    /// The same chart, but a render applies `patches` in order, and then `images`, to its objects and hooks. They
    /// take the place of any that it had. The files in `crds/` are not patched.
    #[must_use]
    pub fn with_patches(self, patches: Vec<Patch>, images: Vec<Image>) -> Self {
        Self { patches, images, ..self }
    }

    /// The same chart, but a render ends by pointing the images of its objects and hooks at another registry.
    #[must_use]
    pub fn with_relocation(self, relocation: Option<Relocation>) -> Self {
        Self { relocation, ..self }
    }

    /// Whether it has any patches or image overrides, or a relocation.
    pub fn is_patched(&self) -> bool {
        !(self.patches.is_empty() && self.images.is_empty() && self.relocation.is_none())
    }

    /// `Chart.yaml`, with any `requirements.yaml` laid over it.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// `Chart.lock` or `requirements.lock`; `None` if it is missing or empty.
    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    /// The contents of `values.yaml`.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The bytes of `values.schema.json`, if there is one. They are not parsed until a render.
    pub fn schema(&self) -> Option<&[u8]> {
        self.schema.as_deref()
    }

    /// Every file under `templates/`, partials and `NOTES.txt` included.
    pub fn templates(&self) -> &[File] {
        &self.templates
    }

    /// What templates see as `.Files`, `crds/` included.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// The charts under `charts/`, whether or not any values enable them.
    pub fn subcharts(&self) -> &[Chart] {
        &self.subcharts
    }

    /// The manifests in the `crds/` folders of the chart and of all its subcharts, enabled or not.
    pub fn crd_files(&self) -> Vec<&File> {
        let own = self.files.iter().filter(|file| file.is_crd());
        own.chain(self.subcharts.iter().flat_map(Self::crd_files)).collect()
    }

    /// Fails if `Chart.yaml` lists a dependency that is not under `charts/`.
    pub fn require_dependencies(&self) -> Result<(), Error> {
        let is_present = |name: &str| self.subcharts.iter().any(|subchart| subchart.metadata.name == name);
        match self.metadata.dependencies.iter().flatten().find(|wanted| !is_present(&wanted.name)) {
            Some(missing) => Err(Error::Chart(format!(
                "{} depends on {}, which is missing from its charts/ folder; run `gco helm dependency build`",
                self.metadata.name, missing.name
            ))),
            None => Ok(()),
        }
    }

    /// `sha256:` and a digest of everything that a render can read, subcharts and patches included. It
    /// ignores timestamps and packaging, so a folder and its archive agree.
    pub fn digest(&self) -> String {
        let mut context = Context::new(&SHA256);
        let mut add = |label: &str, data: &[u8]| {
            context.update(format!("{} {} {label}", label.len(), data.len()).as_bytes());
            context.update(data);
        };
        add("Chart.yaml", &serde_json::to_vec(&self.metadata).unwrap_or_default());
        add("values.yaml", &serde_json::to_vec(&self.values).unwrap_or_default());
        add("values.schema.json", self.schema().unwrap_or_default());
        let mut files: Vec<&File> = self.templates.iter().chain(self.files()).collect();
        files.sort_by_key(|file| &file.name);
        files.iter().for_each(|file| add(&file.name, &file.data));
        let mut subcharts: Vec<String> = self.subcharts.iter().map(Self::digest).collect();
        subcharts.sort();
        subcharts.iter().for_each(|digest| add("charts/", digest.as_bytes()));
        if self.is_patched() {
            add("/patches", &serde_json::to_vec(&(&self.patches, &self.images)).unwrap_or_default());
        }
        if let Some(relocation) = &self.relocation {
            add("/relocation", &serde_json::to_vec(relocation).unwrap_or_default());
        }
        format!("sha256:{}", hex::encode(context.finish()))
    }
}

impl File {
    /// Whether it is a manifest in `crds/`.
    pub(crate) fn is_crd(&self) -> bool {
        let extension = || self.name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        self.name.starts_with("crds/") && matches!(extension().as_str(), "yaml" | "yml" | "json")
    }
}

impl fmt::Debug for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chart({} {})", self.metadata.name, self.metadata.version)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({}, {} bytes)", self.name, self.data.len())
    }
}

/// The last part of a path.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
