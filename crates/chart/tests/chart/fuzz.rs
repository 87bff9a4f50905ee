//! Damaged YAML, archives and charts.

use std::io::Write;

use fastrand::Rng;
use gco_chart::{Chart, NoCluster, RenderOptions, Values, render, values};

use crate::mutation::{fuzz, mutate_with};
use crate::{SAMPLE, zip};

const PIECES: &str = "\n|\n  |- |: |,|.|=|[|]|{|}|\"|'|\\|\\'|&g |*g|<<: |? |#|---|!!int |!!binary |>|~|*|/|../|_|0x|0b-|e+|\
    1e400|-0|:59|2001-02-03T04:05:06|99999999999999999999|é|😀|\u{85}|\u{2028}|\u{feff}|\t|\r|\0|null|global|$ref";

fn mutate(rng: &mut Rng, original: impl AsRef<[u8]>) -> Vec<u8> {
    mutate_with(rng, PIECES, original)
}

#[test]
fn yaml_reads_back_what_it_wrote() {
    fuzz(|rng| {
        let samples = [SAMPLE[0].1, SAMPLE[1].1, SAMPLE[3].1, "a: 1", "- 1.5\n- |\n  a\n  b\n- \"a b\"\n"];
        let sample = samples[rng.usize(..samples.len())];
        let bytes = mutate(rng, sample);
        let Ok(text) = gco_yaml::decode_text(&bytes) else { return false };
        let _ = (gco_yaml::documents(&text), values::from_yaml(&bytes));
        let Ok(document) = gco_yaml::Document::first(&text) else { return false };
        let (converted, _) = (document.root().to_json(), document.root().entries());
        assert!(
            converted.is_ok() || document.check().is_err() || document.root().text().is_some(),
            "{text:?}"
        );
        let Ok(value) = converted else { return false };
        let Ok(written) = gco_yaml::to_string(&value) else { return false };
        // Go's own output changes these when it is read back.
        if !["<<", "\u{85}", "-0.0", "e+"].iter().any(|odd| value.to_string().contains(odd)) {
            assert_eq!(gco_yaml::from_str(&written), Ok(value), "{written:?}");
        }
        true
    });
}

#[test]
fn damaged_archives_never_panic() {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, text) in SAMPLE {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        builder.append_data(&mut header, format!("{}/{name}", "a".repeat(90)), text.as_bytes()).unwrap();
    }
    let (tar, zip) = (builder.into_inner().unwrap(), zip("app/", &SAMPLE));
    fuzz(|rng| {
        if rng.bool() {
            return Chart::from_zip(&mutate(rng, &zip)).is_ok();
        }
        let mut tar = tar.clone();
        let block = &mut tar.as_chunks_mut::<512>().0[rng.usize(..30)];
        let changed = mutate(rng, &block[..260]);
        block[..changed.len()].copy_from_slice(&changed);
        // With a stale checksum, a changed header would go no further.
        if block[257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        encoder.write_all(&tar).unwrap();
        Chart::from_archive(&encoder.finish().unwrap()).is_ok()
    });
}

#[test]
fn damaged_charts_and_assignments_never_panic() {
    fuzz(|rng| {
        let mut values = Values::new();
        for set in [values::set, values::set_json, values::set_literal] {
            let _ = set(
                &mut values,
                &String::from_utf8_lossy(&mutate(rng, "a[1][0].b={x,1},global.a.b=2,store.c=null")),
            );
        }
        let mut files = SAMPLE.map(|(name, text)| (name.to_owned(), text.as_bytes().to_vec()));
        let (_, data) = &mut files[rng.usize(..SAMPLE.len())];
        *data = mutate(rng, &data);
        Chart::from_files(files)
            .and_then(|chart| render(&chart, &values, &RenderOptions::new("a", "b"), &NoCluster))
            .is_ok()
    });
}
