//! Sprig's `derivePassword`, which is the Master Password algorithm.

use aws_lc_rs::hmac;

use crate::function::CallResult;
use crate::{Args, limits};

const STEPS: usize = 1_500_000;
const SCOPE: &[u8] = b"com.lyndir.masterpassword";

/// Scrypt's parameters, which the algorithm fixes.
const LOG_N: u8 = 15;
const R: u32 = 8;
const P: u32 = 2;
/// Scrypt allocates 128 × r × N bytes, which is 32 MiB.
const SCRYPT_BYTES: usize = (128 * R as usize) << LOG_N;

fn templates(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn alphabet(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'v' => b"aeiou",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

/// The arguments are the counter, the kind of password, the master password, the user and the site.
pub(super) fn derive(args: Args) -> CallResult {
    let Some(templates) = templates(&args.text(1)) else {
        return Ok(format!("cannot find password template {}", args.text(1)).into());
    };
    limits::spend(STEPS).and(limits::check_memory(SCRYPT_BYTES))?;
    let scoped = |name: &[u8]| [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat();
    let params = scrypt::Params::new(LOG_N, R, P).map_err(|error| error.to_string())?;
    let mut key = [0; 64];
    scrypt::scrypt(args.bytes(2), &scoped(args.bytes(3)), &params, &mut key)
        .map_err(|error| error.to_string())?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
    let seed = hmac::sign(&key, &[&scoped(args.bytes(4))[..], &(args.int(0) as u32).to_be_bytes()].concat());
    let templates: Vec<_> = templates.split(' ').collect();
    let template = templates[usize::from(seed.as_ref()[0]) % templates.len()];
    let pick = |(class, &choice)| alphabet(class)[usize::from(choice) % alphabet(class).len()];
    Ok(template.bytes().zip(&seed.as_ref()[1..]).map(pick).collect::<Vec<u8>>().into())
}
