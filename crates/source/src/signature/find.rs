//! Where cosign puts signatures in a registry.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{SIMPLE_SIGNING, Signature};
use crate::digest::{Blob, Digest};
use crate::registry::Registry;
use crate::{Error, limits};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What a registry without the referrers API is told of a bundle's type.
const UNTYPED: &str = "application/vnd.oci.empty.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// How many referrers, and how many layers of one manifest, are read.
const MAX_READ: usize = 100;

/// The signatures of both formats that the registry has for a manifest. None has been verified.
pub(crate) async fn find(registry: &Registry<'_>, subject: Digest) -> Result<Vec<Signature>, Error> {
    let mut found = Vec::new();
    let mut referrers = registry.referrers(subject).await?;
    referrers.retain(|it| {
        it.artifact_type.as_ref().is_none_or(|kind| kind.starts_with(BUNDLE) || kind == UNTYPED)
    });
    for referrer in referrers.into_iter().take(MAX_READ) {
        let Ok(digest) = Digest::parse(&referrer.digest) else { continue };
        if let Some(manifest) =
            readable(registry.by_digest("manifests", digest, limits::REGISTRY_REPLY).await)?
        {
            found.extend(in_manifest(registry, &manifest).await?);
        }
    }
    if let Some(manifest) = registry.attached(&format!("sha256-{}.sig", subject.hex())).await? {
        found.extend(in_manifest(registry, &manifest).await?);
    }
    Ok(found)
}

async fn in_manifest(registry: &Registry<'_>, manifest: &Blob) -> Result<Vec<Signature>, Error> {
    let manifest: Value = serde_json::from_slice(&manifest.bytes).unwrap_or_default();
    let mut found = Vec::new();
    for layer in manifest["layers"].as_array().map_or(&[][..], Vec::as_slice).iter().take(MAX_READ) {
        let kind = text(&layer["mediaType"]);
        let (true, Ok(digest)) =
            (kind == SIMPLE_SIGNING || kind.starts_with(BUNDLE), Digest::parse(&text(&layer["digest"])))
        else {
            continue;
        };
        let Some(blob) = readable(registry.by_digest("blobs", digest, limits::SIGNATURE).await)? else {
            continue;
        };
        if kind == SIMPLE_SIGNING {
            let signature = text(&layer["annotations"][SIGNATURE_ANNOTATION]);
            found.push(Signature { payload_type: kind, payload: STANDARD.encode(&blob.bytes), signature });
            continue;
        }
        let envelope = &serde_json::from_slice::<Value>(&blob.bytes).unwrap_or_default()["dsseEnvelope"];
        found.extend(envelope["signatures"].as_array().into_iter().flatten().take(1).map(|signed| {
            Signature {
                payload_type: text(&envelope["payloadType"]),
                payload: text(&envelope["payload"]),
                signature: text(&signed["sig"]),
            }
        }));
    }
    Ok(found)
}

/// A deleted signature, or a large attestation, must not hide a good signature beside it.
fn readable(result: Result<Blob, Error>) -> Result<Option<Blob>, Error> {
    match result {
        Err(Error::Status { status: 404, .. } | Error::TooLarge { .. } | Error::Mismatch { .. }) => Ok(None),
        result => result.map(Some),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
