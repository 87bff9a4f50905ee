//! What a download of a chart gives.

use oci_client::manifest::{OciImageIndex, OciImageManifest};
use url::Url;

use crate::digest::{Blob, Digest};
use crate::signature::Signature;
use crate::{Error, limits};

const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_INDEX_ENTRIES: usize = 32;

/// A chart's archive, with what a lock or a mirror records about it.
pub(crate) struct Found {
    pub archive: Blob,
    /// As its index or its tag spells it. `None` if it was asked for by digest or URL.
    pub version: Option<String>,
    /// The OCI manifest that its tag names, which is what cosign signs. If that is an index, the chart's own follows.
    pub manifests: Vec<Blob>,
    /// Empty unless they were asked for.
    pub signatures: Vec<Signature>,
}

impl Found {
    pub(crate) fn new(archive: Blob) -> Self {
        Self { archive, version: None, manifests: Vec::new(), signatures: Vec::new() }
    }

    pub(crate) fn manifest(&self) -> Option<Digest> {
        self.manifests.first().map(|manifest| manifest.digest)
    }

    /// Fails unless `pin` is the digest of the archive or of its manifest.
    pub(crate) fn check(&self, pin: Option<Digest>, location: &str) -> Result<(), Error> {
        let pin = pin.filter(|pin| Some(*pin) != self.manifest());
        pin.map_or(Ok(()), |pin| pin.check(self.archive.digest, location))
    }
}

/// The digest of the chart's archive, and the manifests that lead to it from `top`.
///
/// A tag may name an index that lists the chart beside images or attestations. `get` reads a manifest by its
/// digest, or gives `None` to pass over it.
pub(crate) async fn chart_layer<F: Future<Output = Result<Option<Blob>, Error>>>(
    top: Blob,
    url: &Url,
    get: impl Fn(Digest) -> F,
) -> Result<(Digest, Vec<Blob>), Error> {
    let refusal = match own_layer(&top.bytes, url) {
        Ok(layer) => return Ok((layer, vec![top])),
        Err(error) => error,
    };
    let listed = serde_json::from_slice::<OciImageIndex>(&top.bytes).map(|index| index.manifests);
    for entry in listed.unwrap_or_default().into_iter().take(MAX_INDEX_ENTRIES) {
        let Ok(digest) = Digest::parse(&entry.digest) else { continue };
        let Some(manifest) = get(digest).await? else { continue };
        if let Ok(layer) = own_layer(&manifest.bytes, url) {
            return Ok((layer, vec![top, manifest]));
        }
    }
    Err(refusal)
}

fn own_layer(manifest: &[u8], url: &Url) -> Result<Digest, Error> {
    let not_a_chart =
        || Error::malformed(url, "it is not the manifest of a Helm chart; publish one with `helm push`");
    let manifest: OciImageManifest = serde_json::from_slice(manifest).map_err(|_| not_a_chart())?;
    let layer = manifest.layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
    let layer = layer.ok_or_else(not_a_chart)?;
    limits::ARCHIVE.check(u64::try_from(layer.size).unwrap_or(0), url)?;
    Digest::parse(&layer.digest).map_err(|_| Error::malformed(url, "its chart layer has no SHA-256 digest"))
}
