//! Copying what is attached to an image: cosign's tags, and referrers.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Fault, found, offered};
use super::image::Job;
use super::manifest::{Manifest, OCI_INDEX};
use super::remote::Remote;
use crate::digest::{Blob, Digest};
use crate::registry::next_page;

/// The endings of cosign's tags.
const KINDS: [&str; 3] = ["sig", "att", "sbom"];
/// For one image: its platforms and referrers, with theirs.
const MAX_SUBJECTS: usize = 1000;

#[derive(Deserialize)]
struct Listing {
    manifests: Option<Vec<Value>>,
}

impl Job<'_> {
    /// Each look costs five requests, so the platforms get one only if the index itself has something attached.
    pub(super) async fn copy_signatures(&self, image: Digest) -> Result<(), Fault> {
        let (mut subjects, mut done) = (vec![image], 0);
        while let Some(&subject) = subjects.get(done) {
            let mut next = self.copy_referrers(subject).await?;
            let mut is_signed = !next.is_empty();
            for kind in KINDS {
                is_signed |= self.copy_tag(&format!("sha256-{}.{kind}", subject.hex())).await?;
            }
            if is_signed {
                next.extend(self.target.manifest(subject).await?.children.iter().map(|child| child.digest));
            }
            for digest in next {
                if !subjects.contains(&digest) {
                    subjects.push(digest);
                }
                if subjects.len() > MAX_SUBJECTS {
                    return Err(too_many());
                }
            }
            done += 1;
        }
        Ok(())
    }

    /// Whether the origin has this tag.
    async fn copy_tag(&self, tag: &str) -> Result<bool, Fault> {
        let Some(digest) = offered(self.origin.resolve(tag).await)? else { return Ok(false) };
        if found(self.target.resolve(tag).await)? != Some(digest) {
            let manifest = self.origin.manifest(digest).await?;
            self.copy_parts(&manifest, 0).await?;
            self.merge(tag, manifest, "layers", |ours, theirs| ours == theirs).await?;
        }
        Ok(true)
    }

    /// Returns the referrers. Either side may have the referrers API, or the tag that stands in for it.
    async fn copy_referrers(&self, subject: Digest) -> Result<Vec<Digest>, Fault> {
        let tag = format!("sha256-{}", subject.hex());
        let mut entries = self.origin.referrers(subject).await?.unwrap_or_default();
        let mut index = None;
        if entries.is_empty()
            && let Some(digest) =
                offered(self.origin.resolve(&tag).await)?.filter(|digest| *digest != subject)
        {
            let holder = if self.is_there(digest).await? { &self.target } else { &self.origin };
            entries = listed(&index.insert(holder.manifest(digest).await?).content.bytes).unwrap_or_default();
        }
        if entries.len() > MAX_SUBJECTS {
            return Err(too_many());
        }
        let (mut copied, mut kept) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry["digest"].as_str().and_then(|digest| Digest::parse(digest).ok()) {
                Some(digest) if found(self.origin.resolve(&digest.to_string()).await)?.is_some() => {
                    self.mirror(digest).await?;
                    copied.push(digest);
                    kept.push(entry);
                }
                // A list may outlive a referrer that was deleted.
                _ => index = None,
            }
        }
        if !copied.is_empty() && self.target.referrers(subject).await?.is_none() {
            let index = match index {
                Some(index) => index,
                None => written(
                    &json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": kept}),
                    OCI_INDEX,
                )?,
            };
            self.merge(&tag, index, "manifests", |ours, theirs| ours["digest"] == theirs["digest"]).await?;
        }
        Ok(copied)
    }

    /// Puts `manifest` under `tag`, keeping the entries of `list` that only the target has: its own signatures.
    async fn merge(
        &self,
        tag: &str,
        manifest: Manifest,
        list: &str,
        same: fn(&Value, &Value) -> bool,
    ) -> Result<(), Fault> {
        let Some(current) = found(self.target.resolve(tag).await)? else {
            return self.put(tag, &manifest).await;
        };
        let current = self.target.manifest(current).await?;
        let read = |manifest: &Manifest| {
            serde_json::from_slice::<Value>(&manifest.content.bytes).unwrap_or_default()
        };
        let (wanted, mut merged) = (read(&manifest), read(&current));
        let (Some(ours), Some(theirs)) =
            (wanted[list].as_array(), merged.get_mut(list).and_then(Value::as_array_mut))
        else {
            return self.put(tag, &manifest).await;
        };
        let lacks = |entries: &[Value], entry: &Value| !entries.iter().any(|other| same(entry, other));
        let missing: Vec<Value> = ours.iter().filter(|entry| lacks(theirs, entry)).cloned().collect();
        if missing.is_empty() {
            return Ok(());
        }
        if !theirs.iter().any(|entry| lacks(ours, entry)) {
            return self.put(tag, &manifest).await;
        }
        theirs.extend(missing);
        self.put(tag, &written(&merged, &current.media_type)?).await
    }
}

impl Remote<'_> {
    /// What the referrers API lists, or `None` if the registry has none.
    async fn referrers(&self, subject: Digest) -> Result<Option<Vec<Value>>, Fault> {
        let (mut url, mut entries) = (self.url(&format!("referrers/{subject}"))?, Vec::new());
        for page in 0..MAX_SUBJECTS {
            let reply = offered(self.read(&url, &|get| get).await)?;
            let Some((headers, listed)) = reply.and_then(|(headers, body)| Some((headers, listed(&body)?)))
            else {
                let broken = || {
                    Fault::new(format!(
                        "{} broke off its list of referrers; run the command again",
                        self.site.host()
                    ))
                };
                return if page == 0 { Ok(None) } else { Err(broken()) };
            };
            entries.extend(listed);
            match next_page(&headers, &url) {
                Some(_) if entries.len() > MAX_SUBJECTS => break,
                Some(next) => url = next,
                None => return Ok(Some(entries)),
            }
        }
        Err(too_many())
    }
}

fn listed(index: &[u8]) -> Option<Vec<Value>> {
    Some(serde_json::from_slice::<Listing>(index).ok()?.manifests.unwrap_or_default())
}

fn written(manifest: &Value, media_type: &str) -> Result<Manifest, Fault> {
    Manifest::parse(Blob::new(manifest.to_string().into_bytes()), Some(media_type))
        .map_err(|problem| Fault::new(format!("cannot copy the list of its signatures: {problem}")))
}

fn too_many() -> Fault {
    Fault::new(format!("it has more than {MAX_SUBJECTS} platforms and referrers; copy it with another tool"))
}
