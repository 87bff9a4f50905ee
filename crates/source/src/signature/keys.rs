//! The public keys that an entry trusts.

use aws_lc_rs::signature::{self as algorithms, ParsedPublicKey, VerificationAlgorithm};

use crate::Error;

/// A key is tried with each that fits it. Cosign's releases differ in the hash that they pair with the larger curves.
const ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &algorithms::ECDSA_P256_SHA256_ASN1,
    &algorithms::ECDSA_P384_SHA256_ASN1,
    &algorithms::ECDSA_P384_SHA384_ASN1,
    &algorithms::ECDSA_P521_SHA256_ASN1,
    &algorithms::ECDSA_P521_SHA512_ASN1,
    &algorithms::RSA_PKCS1_2048_8192_SHA256,
];

pub(crate) struct Keys(Vec<ParsedPublicKey>);

impl Keys {
    /// Reads one or more PEM blocks. An error never quotes the text, which may be a private key.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |why: &str| {
            Error::invalid("verify", format!("{why}; give the cosign.pub of the chart's publisher"))
        };
        if text.contains("PRIVATE KEY") {
            return Err(invalid("it is a private key, which does not belong in a project"));
        }
        let mut keys = Vec::new();
        for block in pem::parse_many(text).map_err(|_| invalid("its PEM text is damaged"))? {
            let known = keys.len();
            if block.tag() == "PUBLIC KEY" {
                keys.extend(
                    ALGORITHMS.iter().filter_map(|it| ParsedPublicKey::new(*it, block.contents()).ok()),
                );
            }
            if keys.len() == known {
                return Err(invalid("it is not an ECDSA or RSA public key"));
            }
        }
        if keys.is_empty() { Err(invalid("it holds no PEM public key")) } else { Ok(Self(keys)) }
    }

    pub(super) fn have_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.iter().any(|key| key.verify_sig(message, signature).is_ok())
    }
}
