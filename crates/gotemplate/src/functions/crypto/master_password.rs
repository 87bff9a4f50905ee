//! The Master Password algorithm. It needs scrypt (RFC 7914), which `aws-lc-rs` does not expose.

use std::num::NonZeroU32;

use aws_lc_rs::{hmac, pbkdf2};

use crate::function::Outcome;
use crate::{Args, limits};

const STEPS: usize = 1_500_000;
const SCOPE: &[u8] = b"com.lyndir.masterpassword";

/// Scrypt's N, and the 64-byte blocks in a lane (twice its r). Its p is 2.
const ROUNDS: usize = 32_768;
const BLOCKS: usize = 16;

type Block = [u32; 16];
type Lane = [Block; BLOCKS];

fn shapes(kind: &str) -> Option<&'static str> {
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
pub(super) fn derive(args: Args) -> Outcome {
    let Some(shapes) = shapes(&args.text(1)) else {
        return Ok(format!("cannot find password template {}", args.text(1)).into());
    };
    limits::spend(STEPS).and(limits::check_memory(ROUNDS * size_of::<Lane>()))?;
    let scoped = |name: &[u8]| [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat();
    let key = hmac::Key::new(hmac::HMAC_SHA256, &scrypt(args.bytes(2), &scoped(args.bytes(3))));
    let seed = hmac::sign(&key, &[&scoped(args.bytes(4))[..], &(args.int(0) as u32).to_be_bytes()].concat());
    let shapes: Vec<_> = shapes.split(' ').collect();
    let shape = shapes[usize::from(seed.as_ref()[0]) % shapes.len()];
    let pick = |(class, &choice)| alphabet(class)[usize::from(choice) % alphabet(class).len()];
    Ok(shape.bytes().zip(&seed.as_ref()[1..]).map(pick).collect::<Vec<u8>>().into())
}

fn scrypt(password: &[u8], salt: &[u8]) -> [u8; 64] {
    let stretch = |salt: &[u8], out: &mut [u8]| {
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, NonZeroU32::MIN, salt, password, out)
    };
    let mut lanes = [0; 2 * size_of::<Lane>()];
    stretch(salt, &mut lanes);
    for bytes in lanes.chunks_exact_mut(size_of::<Lane>()) {
        let (words, _) = bytes.as_chunks_mut::<4>();
        let lane = std::array::from_fn(|block| {
            std::array::from_fn(|word| u32::from_le_bytes(words[16 * block + word]))
        });
        words
            .iter_mut()
            .zip(mix_memory(lane).as_flattened())
            .for_each(|(out, word)| *out = word.to_le_bytes());
    }
    let mut key = [0; 64];
    stretch(&lanes, &mut key);
    key
}

fn mix_memory(mut lane: Lane) -> Lane {
    let mut table = Vec::with_capacity(ROUNDS);
    for _ in 0..ROUNDS {
        table.push(lane);
        lane = mix_blocks(&lane);
    }
    for _ in 0..ROUNDS {
        let earlier: &Lane = &table[lane[BLOCKS - 1][0] as usize % ROUNDS];
        xor(lane.as_flattened_mut(), earlier.as_flattened());
        lane = mix_blocks(&lane);
    }
    lane
}

fn mix_blocks(lane: &Lane) -> Lane {
    let mut mixed = *lane;
    let mut state = lane[BLOCKS - 1];
    for (index, block) in lane.iter().enumerate() {
        xor(&mut state, block);
        salsa20_8(&mut state);
        mixed[index / 2 + index % 2 * BLOCKS / 2] = state;
    }
    mixed
}

fn xor(target: &mut [u32], other: &[u32]) {
    target.iter_mut().zip(other).for_each(|(word, other)| *word ^= other);
}

fn salsa20_8(block: &mut Block) {
    const COLUMNS_THEN_ROWS: [[usize; 4]; 8] = [
        [0, 4, 8, 12],
        [5, 9, 13, 1],
        [10, 14, 2, 6],
        [15, 3, 7, 11],
        [0, 1, 2, 3],
        [5, 6, 7, 4],
        [10, 11, 8, 9],
        [15, 12, 13, 14],
    ];
    let mut x = *block;
    for _ in 0..4 {
        for &[a, b, c, d] in &COLUMNS_THEN_ROWS {
            x[b] ^= x[a].wrapping_add(x[d]).rotate_left(7);
            x[c] ^= x[b].wrapping_add(x[a]).rotate_left(9);
            x[d] ^= x[c].wrapping_add(x[b]).rotate_left(13);
            x[a] ^= x[d].wrapping_add(x[c]).rotate_left(18);
        }
    }
    block.iter_mut().zip(x).for_each(|(word, mixed)| *word = word.wrapping_add(mixed));
}
