//! Cosign signatures made with a key, in both of its formats. No transparency log or other service is asked.

mod find;
mod keys;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::find::find;
pub(crate) use self::keys::Keys;
use crate::Error;
use crate::digest::Digest;

/// The payload of the legacy format.
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// The payload of a bundle's DSSE envelope.
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Tells a signature from an attestation, which the same key may have made about a chart that it does not vouch for.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// One signature, of either format. A mirror stores this form.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Signature {
    payload_type: String,
    /// In base64, like `signature`.
    payload: String,
    signature: String,
}

impl Signature {
    /// The payload, if one of `keys` signed it.
    fn payload_signed_by(&self, keys: &Keys) -> Option<Value> {
        let (kind, payload) = (self.payload_type.as_str(), STANDARD.decode(&self.payload).ok()?);
        let header = match kind {
            SIMPLE_SIGNING => String::new(),
            _ => format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()),
        };
        let signed = [header.as_bytes(), &payload].concat();
        keys.have_signed(&signed, &STANDARD.decode(&self.signature).ok()?)
            .then(|| serde_json::from_slice(&payload).ok())?
    }

    fn vouches_for(&self, payload: &Value, manifest: Digest) -> bool {
        match self.payload_type.as_str() {
            SIMPLE_SIGNING => payload["critical"]["image"]["docker-manifest-digest"] == manifest.to_string(),
            IN_TOTO => {
                let mut subjects = payload["subject"].as_array().into_iter().flatten();
                payload["predicateType"] == SIGN_PREDICATE
                    && subjects.any(|subject| subject["digest"]["sha256"] == manifest.hex())
            }
            _ => false,
        }
    }
}

/// Fails unless one of `keys` has signed the OCI manifest with this digest.
pub(crate) fn verify(
    signatures: &[Signature],
    keys: &Keys,
    manifest: Digest,
    chart: &str,
) -> Result<(), Error> {
    let mut problem = match signatures {
        [] => format!("{manifest} has no cosign signature; it was never signed, or was pushed again since"),
        _ => "it is signed, but not with the key in `verify`; check that you have the publisher's key"
            .to_owned(),
    };
    for signature in signatures {
        match signature.payload_signed_by(keys) {
            Some(payload) if signature.vouches_for(&payload, manifest) => return Ok(()),
            Some(_) => problem = format!("what the key has signed is not a signature of {manifest}"),
            None => {}
        }
    }
    Err(Error::Signature { chart: chart.to_owned(), problem })
}
