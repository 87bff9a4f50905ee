//! The errors for a patch or an image that matches nothing, with what it may have been meant for.

use std::collections::BTreeSet;

use super::target::{Identity, Subject, Wanted};
use super::{Image, shown};
use crate::{Error, File};

const MAX_LISTED: usize = 5;

/// The objects that came closest to a target, with the fields in which each missed it.
#[derive(Default)]
pub(super) struct Near {
    distance: usize,
    objects: Vec<(Identity, Vec<&'static str>)>,
    count: usize,
}

impl Near {
    pub(super) fn consider(&mut self, subject: &Subject, misses: Vec<&'static str>) {
        // An object of the right kind is a likelier aim than one of the right name.
        let distance = misses.iter().map(|field| if *field == "kind" { 3 } else { 2 }).sum();
        if self.count == 0 || distance < self.distance {
            *self = Self { distance, ..Self::default() };
        }
        if distance == self.distance {
            self.count += 1;
            let is_new_kind = self.objects.iter().all(|(known, _)| known.kind != subject.identity.kind);
            if self.objects.len() < MAX_LISTED || is_new_kind && self.objects.len() < 3 * MAX_LISTED {
                self.objects.push((subject.identity.clone(), misses));
            }
        }
    }
}

pub(super) fn patch(
    position: usize,
    wanted: &Wanted<'_>,
    near: &Near,
    crds: &[File],
    namespace: &str,
) -> Error {
    let matches_in = |file: &&File| {
        let documents = gco_yaml::decode_text(&file.data).and_then(|text| gco_yaml::documents(&text));
        documents.unwrap_or_default().iter().any(|crd| wanted.misses(&Subject::of(crd, namespace)).is_empty())
    };
    let describe = |(identity, misses): &(Identity, Vec<&str>)| {
        let differences = misses.iter().map(|field| match *field {
            "group" if identity.group.is_empty() => "no group".into(),
            "group" => format!("group {}", shown(&identity.group)),
            "version" => format!("version {}", shown(&identity.version)),
            "namespace" if identity.namespace.is_empty() => "no namespace".into(),
            "labelSelector" => "other labels".into(),
            "annotationSelector" => "other annotations".into(),
            _ => format!("another {field}"),
        });
        format!("{identity} ({})", differences.collect::<Vec<_>>().join(", "))
    };
    let hint = match crds.iter().find(matches_in) {
        Some(file) => format!("It matches only in {}, and files in crds/ are not patched", shown(&file.name)),
        None if near.count == 0 => "There is none to match".into(),
        None => format!("Nearest: {}", listed(near.objects.iter().map(describe).collect(), near.count)),
    };
    Error::Input(format!(
        "patch {position} ({wanted}) matches no rendered object. {hint}. \
         Correct it, or set `optional: true` if it may match nothing"
    ))
}

pub(super) fn image(position: usize, image: &Image, used: &BTreeSet<String>) -> Error {
    let name = &image.name.source;
    let last_part = |name: &'_ str| super::image::split(name).0.rsplit('/').next().map(str::to_owned);
    let alike: Vec<_> = used.iter().filter(|other| last_part(other) == last_part(name)).collect();
    let some = |names: Vec<&String>| {
        listed(names.iter().take(2 * MAX_LISTED).map(|name| shown(name)).collect(), names.len())
    };
    let hint = if !alike.is_empty() {
        format!("`name` must be the whole name as the chart writes it, which is {}", some(alike))
    } else if used.is_empty() {
        "The chart renders no containers".into()
    } else {
        format!("The containers use {}", some(used.iter().collect()))
    };
    Error::Input(format!(
        "image {position} ({}) matches no container's image. {hint}. \
         Correct it, or set `optional: true` if it may match nothing",
        shown(name)
    ))
}

fn listed(mut items: Vec<String>, count: usize) -> String {
    items.extend((count > items.len()).then(|| format!("and {} more", count - items.len())));
    items.join(", ")
}
