//! Private keys, in the PEM forms that Sprig writes.

use num_bigint::BigUint;
use rcgen::KeyPair;

use super::{der, random, rsa};
use crate::error::bail;
use crate::{Fault, limits};

const RSA_2048_STEPS: usize = 550_000;
const RSA_4096_STEPS: usize = 2_500_000;
const DSA_STEPS: usize = 100_000;
/// Making or loading any other key.
const SMALL_KEY_STEPS: usize = 20_000;

/// PKCS#8 up to an Ed25519 seed.
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Fixed DSA parameters, from `openssl genpkey -genparam`. They are public, so keys may share them, and
/// generating new ones takes many seconds.
const DSA_PARAMETERS: &str = include_str!("dsa-parameters.pem");

pub(super) struct Key {
    pub pair: KeyPair,
    pub pem: String,
}

impl From<rcgen::Error> for Fault {
    fn from(error: rcgen::Error) -> Self {
        format!("private key: {error}").into()
    }
}

impl Key {
    pub(super) fn generate_for_certificate() -> Result<Self, Fault> {
        limits::spend(RSA_2048_STEPS)?;
        Self::from_pkcs8(rsa::BITS_2048.take()?)
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self, Fault> {
        let block = read_pem(text)?;
        let pem = der::pem(block.tag(), block.contents());
        let pair = KeyPair::from_pem(&pem)?;
        if block.tag() == "PRIVATE KEY" { Self::from_pkcs8(pair) } else { Ok(Self { pair, pem }) }
    }

    fn from_pkcs8(pair: KeyPair) -> Result<Self, Fault> {
        Ok(Self { pem: traditional_pem(&pair).ok_or("parsing private key: malformed PKCS#8")?, pair })
    }
}

/// Checks only a key's PEM label and outer DER structure, so it accepts DSA and short RSA keys, although we
/// cannot sign with them.
pub(super) fn read_pem(text: &[u8]) -> Result<pem::Pem, Fault> {
    limits::spend(SMALL_KEY_STEPS + text.len())?;
    let Ok(block) = pem::parse(text) else { bail!("parsing private key: no PEM data in input") };
    let kind =
        block.tag().strip_suffix("PRIVATE KEY").filter(|kind| ["", "RSA ", "EC ", "DSA "].contains(kind));
    if kind.is_none() || der::members(block.contents()).is_none_or(|members| members.len() < 2) {
        bail!("parsing private key: no private key data in PEM block of type {}", block.tag());
    }
    Ok(block)
}

/// RSA as PKCS#1, elliptic curves as SEC 1, and Ed25519 as PKCS#8 without the public key.
fn traditional_pem(pair: &KeyPair) -> Option<String> {
    let [_version, algorithm, inner, ..] = der::members(pair.serialized_der())?[..] else { return None };
    Some(if pair.algorithm() == &rcgen::PKCS_RSA_SHA256 {
        der::pem("RSA PRIVATE KEY", inner)
    } else if pair.algorithm() == &rcgen::PKCS_ED25519 {
        der::pem("PRIVATE KEY", &[ED25519_PREFIX, der::split(inner)?.0].concat())
    } else {
        let (_, curve) = der::split(algorithm)?;
        let key = der::sequence(&[
            der::integer(&[1]),
            der::element(der::OCTET_STRING, der::members(inner)?.get(1)?),
            der::explicit(0, curve),
            der::explicit(1, &der::bit_string(pair.public_key_raw())),
        ]);
        der::pem("EC PRIVATE KEY", &key)
    })
}

pub(super) fn generate_pem(kind: &str) -> Result<String, Fault> {
    limits::spend(if matches!(kind, "" | "rsa") { RSA_4096_STEPS } else { SMALL_KEY_STEPS })?;
    let pair = match kind {
        "" | "rsa" => rsa::BITS_4096.take()?,
        "ecdsa" => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        "ed25519" => KeyPair::generate_for(&rcgen::PKCS_ED25519)?,
        "dsa" => return generate_dsa(),
        _ => return Ok(format!("Unknown type {kind}")),
    };
    Ok(Key::from_pkcs8(pair)?.pem)
}

fn generate_dsa() -> Result<String, Fault> {
    limits::spend(DSA_STEPS)?;
    let parameters = pem::parse(DSA_PARAMETERS).map_err(|error| error.to_string())?;
    let Some(&[p, q, g]) = der::members(parameters.contents()).as_deref() else {
        bail!("malformed DSA parameters")
    };
    let [p, q, g] = [p, q, g].map(BigUint::from_bytes_be);
    // 64 spare bits make the bias of the remainder negligible.
    let private = BigUint::from_bytes_be(&random::bytes(40)?) % (&q - 1u8) + 1u8;
    let public = g.modpow(&private, &p);
    let numbers = [BigUint::ZERO, p, q, g, public, private].map(|number| der::integer(&number.to_bytes_be()));
    Ok(der::pem("DSA PRIVATE KEY", &der::sequence(&numbers)))
}
