//! X.509 certificates with the fields and extensions that Sprig gives them.

use std::net::IpAddr;

use aws_lc_rs::digest;
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

use super::der::{self, element, sequence};
use super::keys::{self, Key};
use super::{decode_base64, random};
use crate::error::bail;
use crate::function::CallResult;
use crate::time::{SECOND, Time};
use crate::{Args, Fault, Field, List, Param, Struct, Value, limits};

pub(super) const CERTIFICATE: Param = Param::Object("sprig.certificate");

const COMMON_NAME: &[u8] = b"\x55\x04\x03";
const SERVER_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x01";
const CLIENT_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x02";

/// The last number of each extension's identifier, under 2.5.29.
#[derive(Clone, Copy)]
enum Extension {
    SubjectKeyId = 14,
    KeyUsage = 15,
    AlternativeNames = 17,
    BasicConstraints = 19,
    AuthorityKeyId = 35,
    ExtendedKeyUsage = 37,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Authority,
    SelfSigned,
    Signed,
}

struct Issuer {
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    public_key: Vec<u8>,
}

impl Issuer {
    fn parse(certificate: &[u8]) -> Result<Self, Fault> {
        limits::spend(certificate.len())?;
        let block = pem::parse(certificate).map_err(|_| "unable to decode certificate")?;
        let (_, parsed) = X509Certificate::from_der(block.contents())
            .map_err(|error| format!("error parsing certificate: {error}"))?;
        let key_id = parsed.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
            _ => None,
        });
        let public_key = parsed.public_key().subject_public_key.data.to_vec();
        Ok(Self { name: parsed.subject().as_raw().to_vec(), key_id, public_key })
    }
}

fn certificate(certificate: Value, key: Value) -> Value {
    let fields = vec![Field::new("Cert", certificate), Field::new("Key", key)];
    Value::object(Struct { type_name: CERTIFICATE.type_name(), fields })
}

pub(super) fn import(args: Args) -> CallResult {
    let cert = decode_base64(args.bytes(0)).map_err(|_| "unable to decode base64 certificate")?;
    let key = decode_base64(args.bytes(1)).map_err(|_| "unable to decode base64 private key")?;
    Issuer::parse(&cert)?;
    keys::read_pem(&key)?;
    Ok(certificate(cert.into(), key.into()))
}

/// The arguments are the name; addresses and host names, except for an authority; the days; the authority
/// of a signed certificate; and perhaps a key.
pub(super) fn issue(args: Args, role: Role) -> CallResult {
    let (days, alternatives) = match role {
        Role::Authority => (args.int(1), Vec::new()),
        _ => (args.int(3), alternative_names(&args.list(1), &args.list(2))?),
    };
    let authority = (role == Role::Signed).then(|| load_authority(args.object(4)?)).transpose()?;
    let key = match args.rest(1).last() {
        Some(Value::Str(pem)) => Key::parse(pem)?,
        _ => Key::generate_for_certificate()?,
    };
    let subject = name(args.bytes(0));
    let (issuer, signer) = authority.as_ref().map_or((&subject, &key), |(issuer, key)| (&issuer.name, key));
    let issuer_key_id =
        authority.as_ref().filter(|_| *issuer != subject).and_then(|(issuer, _)| issuer.key_id.as_ref());

    let mut extensions = usage_extensions(role, &key.pair);
    if let Some(id) = issuer_key_id {
        extensions.push(extension(Extension::AuthorityKeyId, false, &sequence(&[element(0x80, id)])));
    }
    if !alternatives.is_empty() {
        extensions.push(extension(
            Extension::AlternativeNames,
            args.bytes(0).is_empty(),
            &sequence(&alternatives),
        ));
    }
    let now = Time::now();
    let expiry = now.add(days.wrapping_mul(24 * 3600 * SECOND).into());
    let algorithm = signature_algorithm(&signer.pair);
    let body = sequence(&[
        der::explicit(0, &der::integer(&[2])),
        der::integer(&random::bytes(16)?),
        algorithm.clone(),
        issuer.clone(),
        sequence(&[time(&now), time(&expiry)]),
        subject.clone(),
        key.pair.subject_public_key_info(),
        der::explicit(3, &sequence(&extensions)),
    ]);
    let signature = der::bit_string(&signer.pair.sign(&body)?);
    Ok(certificate(der::pem("CERTIFICATE", &sequence(&[body, algorithm, signature])).into(), key.pem.into()))
}

fn load_authority(authority: &Struct) -> Result<(Issuer, Key), Fault> {
    let field = |index: usize| {
        authority.fields.get(index).and_then(|field| field.value.as_bytes()).unwrap_or_default()
    };
    let (issuer, key) = (Issuer::parse(field(0))?, Key::parse(field(1))?);
    if issuer.public_key != key.pair.public_key_raw() {
        bail!("error creating certificate: x509: provided PrivateKey doesn't match parent's PublicKey");
    }
    Ok((issuer, key))
}

fn name(common_name: &[u8]) -> Vec<u8> {
    if common_name.is_empty() {
        return sequence(&[]);
    }
    let printable =
        common_name.iter().all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(byte));
    let text = element(if printable { 0x13 } else { 0x0c }, common_name);
    sequence(&[element(0x31, &sequence(&[element(der::OID, COMMON_NAME), text]))])
}

fn alternative_names(addresses: &List, hosts: &List) -> Result<Vec<Vec<u8>>, Fault> {
    let mut names = Vec::new();
    let mut size = 0;
    for host in hosts.items().iter() {
        match host {
            Value::Str(host) if host.is_ascii() => names.push(element(0x82, host)),
            _ => bail!("error processing alternate dns name: each must be an ASCII string"),
        }
        size += 64 + host.as_bytes().map_or(0, <[u8]>::len);
        limits::check_string(size)?;
    }
    limits::check_string(size + 64 * addresses.len()).and(limits::spend_scan(size))?;
    for address in addresses.items().iter() {
        let parsed = address.as_bytes().and_then(|text| str::from_utf8(text).ok()?.parse::<IpAddr>().ok());
        names.push(match parsed.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => element(0x87, &address.octets()),
            Some(IpAddr::V6(address)) => element(0x87, &address.octets()),
            None => bail!("error parsing ip: each must be a string that holds an IP address"),
        });
    }
    Ok(names)
}

fn extension(kind: Extension, critical: bool, value: &[u8]) -> Vec<u8> {
    let critical = if critical { element(der::BOOLEAN, &[0xff]) } else { Vec::new() };
    sequence(&[element(der::OID, &[0x55, 0x1d, kind as u8]), critical, element(der::OCTET_STRING, value)])
}

fn usage_extensions(role: Role, key: &KeyPair) -> Vec<Vec<u8>> {
    let is_authority = role == Role::Authority;
    // Unused bits, then digital signature, key encipherment and perhaps certificate signing.
    let usage = if is_authority { [2, 0b1010_0100] } else { [5, 0b1010_0000] };
    let purposes = [SERVER_AUTH, CLIENT_AUTH].map(|purpose| element(der::OID, purpose));
    let constraints = if is_authority { element(der::BOOLEAN, &[0xff]) } else { Vec::new() };
    let mut extensions = vec![
        extension(Extension::KeyUsage, true, &element(der::BIT_STRING, &usage)),
        extension(Extension::ExtendedKeyUsage, false, &sequence(&purposes)),
        extension(Extension::BasicConstraints, true, &sequence(&[constraints])),
    ];
    if is_authority {
        let hash = digest::digest(&digest::SHA256, key.public_key_raw());
        extensions.push(extension(
            Extension::SubjectKeyId,
            false,
            &element(der::OCTET_STRING, &hash.as_ref()[..20]),
        ));
    }
    extensions
}

fn signature_algorithm(key: &KeyPair) -> Vec<u8> {
    let oid: &[u8] = match key.algorithm() {
        ecdsa if ecdsa == &rcgen::PKCS_ECDSA_P256_SHA256 => b"\x2a\x86\x48\xce\x3d\x04\x03\x02",
        ecdsa if ecdsa == &rcgen::PKCS_ECDSA_P384_SHA384 => b"\x2a\x86\x48\xce\x3d\x04\x03\x03",
        ecdsa if ecdsa == &rcgen::PKCS_ECDSA_P521_SHA512 => b"\x2a\x86\x48\xce\x3d\x04\x03\x04",
        ed25519 if ed25519 == &rcgen::PKCS_ED25519 => b"\x2b\x65\x70",
        _rsa => {
            return sequence(&[
                element(der::OID, b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b"),
                element(0x05, &[]),
            ]);
        }
    };
    sequence(&[element(der::OID, oid)])
}

/// X.509 wants two-digit years from 1950 to 2049.
fn time(time: &Time) -> Vec<u8> {
    let text = time.format(b"20060102150405Z");
    if (&b"1950"[..]..b"2050").contains(&&text[..]) {
        element(0x17, &text[2..])
    } else {
        element(0x18, &text)
    }
}
