//! Hashes, passwords, encryption, keys and certificates.

mod certificates;
mod der;
mod keys;
mod master_password;
mod rsa;

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::digest;
use aws_lc_rs::error::Unspecified;
use base64::prelude::{BASE64_STANDARD, Engine};
use certificates::{CERTIFICATE, Role, issue};

use super::codecs::decode_base64;
use super::random;
use crate::Param::{Int, Integer, List, Str};
use crate::error::bail;
use crate::function::CallResult;
use crate::{Args, Fault, Function as F, IntType, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("sha1sum", &[Str], |a| checksum(a, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    F::new("sha256sum", &[Str], |a| checksum(a, &digest::SHA256)),
    F::new("sha512sum", &[Str], |a| checksum(a, &digest::SHA512)),
    F::new("adler32sum", &[Str], adler32),
    F::new("bcrypt", &[Str], |a| Ok(bcrypt(a.bytes(0))?.into())),
    F::new("htpasswd", &[Str, Str], |a| match a.text(0) {
        user if user.contains(':') => Ok(format!("invalid username: {user}").into()),
        user => Ok(format!("{user}:{}", bcrypt(a.bytes(1))?).into()),
    }),
    F::new("derivePassword", &[Integer(IntType::Uint32), Str, Str, Str, Str], master_password::derive),
    F::new("encryptAES", &[Str, Str], encrypt),
    F::new("decryptAES", &[Str, Str], decrypt),
    F::new("genPrivateKey", &[Str], |a| Ok(keys::generate_pem(&a.text(0))?.into())),
    F::new("buildCustomCert", &[Str, Str], certificates::import),
    F::new("genCA", &[Str, Int], |a| issue(a, Role::Authority)),
    F::new("genCAWithKey", &[Str, Int, Str], |a| issue(a, Role::Authority)),
    F::new("genSelfSignedCert", &[Str, List, List, Int], |a| issue(a, Role::SelfSigned)),
    F::new("genSelfSignedCertWithKey", &[Str, List, List, Int, Str], |a| issue(a, Role::SelfSigned)),
    F::new("genSignedCert", &[Str, List, List, Int, CERTIFICATE], |a| issue(a, Role::Signed)),
    F::new("genSignedCertWithKey", &[Str, List, List, Int, CERTIFICATE, Str], |a| issue(a, Role::Signed)),
];

const BCRYPT_STEPS: usize = 550_000;
const BLOCK: usize = 16;

impl From<Unspecified> for Fault {
    fn from(_: Unspecified) -> Self {
        "the cryptographic library refused the operation".into()
    }
}

fn checksum(args: Args, algorithm: &'static digest::Algorithm) -> CallResult {
    limits::spend(4 + args.bytes(0).len() / 32)?;
    Ok(hex::encode(digest::digest(algorithm, args.bytes(0))).into())
}

fn adler32(args: Args) -> CallResult {
    limits::spend_scan(args.bytes(0).len())?;
    Ok(adler2::adler32_slice(args.bytes(0)).to_string().into())
}

fn random_block() -> Result<[u8; BLOCK], Fault> {
    random::bytes(BLOCK)?.try_into().map_err(|_| Unspecified.into())
}

fn bcrypt(password: &[u8]) -> Result<String, Fault> {
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    limits::spend(BCRYPT_STEPS)?;
    let hash = bcrypt::hash_with_salt(password, 10, random_block()?).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

/// Sprig uses the password itself as the key, cut or filled with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(&AES_256, &password.iter().chain(&[0; 32]).take(32).copied().collect::<Vec<_>>())
}

fn encrypt(args: Args) -> CallResult {
    let mut data = args.bytes(1).to_vec();
    if data.is_empty() {
        return Ok("".into());
    }
    let padding = BLOCK - data.len() % BLOCK;
    data.resize(data.len() + padding, padding as u8);
    let iv = random_block()?;
    EncryptingKey::cbc(aes_key(args.bytes(0))?)?
        .less_safe_encrypt(&mut data, EncryptionContext::Iv128(iv.into()))?;
    Ok(BASE64_STANDARD.encode([&iv, &data[..]].concat()).into())
}

fn decrypt(args: Args) -> CallResult {
    if args.bytes(1).is_empty() {
        return Ok("".into());
    }
    limits::spend_scan(args.bytes(1).len())?;
    let mut data = decode_base64(args.bytes(1))?;
    let blocks = data.split_first_chunk_mut::<BLOCK>().filter(|(_, data)| data.len().is_multiple_of(BLOCK));
    let Some((iv, data)) = blocks else { bail!("crypto/cipher: input not full blocks") };
    let plain =
        DecryptingKey::cbc(aes_key(args.bytes(0))?)?.decrypt(data, DecryptionContext::Iv128((*iv).into()))?;
    match plain.last().and_then(|&padding| plain.len().checked_sub(padding.into())) {
        Some(length) => Ok(plain[..length].into()),
        None => bail!("the padding is invalid; is the password right?"),
    }
}
