//! The little DER that keys and certificates need. `rcgen` cannot copy an issuer's name exactly, nor write
//! keys in the PKCS#1 and SEC 1 forms that Sprig returns.

use num_bigint::{BigInt, BigUint, Sign};

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;

pub(super) fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut out = vec![tag];
    let length = BigUint::from(content.len()).to_bytes_be();
    if content.len() > 0x7f {
        out.push(0x80 | length.len() as u8);
    }
    [&out, &length, content].concat()
}

pub(super) fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
    element(SEQUENCE, &elements.concat())
}

/// An element tagged `[number]`.
pub(super) fn explicit(number: u8, inner: &[u8]) -> Vec<u8> {
    element(0xa0 | number, inner)
}

pub(super) fn bit_string(bytes: &[u8]) -> Vec<u8> {
    element(BIT_STRING, &[&[0], bytes].concat())
}

/// A number that is not negative, from its big-endian bytes.
pub(super) fn integer(bytes: &[u8]) -> Vec<u8> {
    element(0x02, &BigInt::from_bytes_be(Sign::Plus, bytes).to_signed_bytes_be())
}

/// The contents of each element of a sequence.
pub(super) fn members(sequence: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, _) = split(sequence)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let (content, after) = split(rest)?;
        members.push(content);
        rest = after;
    }
    Some(members)
}

/// The first element's contents, and what follows the element.
pub(super) fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [_tag, first, rest @ ..] = bytes else { return None };
    if *first < 0x80 {
        return rest.split_at_checked((*first).into());
    }
    let (length, rest) =
        rest.split_at_checked((first & 0x7f).into()).filter(|(length, _)| length.len() <= 4)?;
    rest.split_at_checked(length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

pub(super) fn pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(label, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}
