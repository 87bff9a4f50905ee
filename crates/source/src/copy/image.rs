//! Copying one image: blobs, then the manifests that name them, then signatures, and the tag last.

use std::cell::Cell;

use gco_resume::try_concurrently;
use tokio::sync::OnceCell;

use super::blob::{Blobs, Meter};
use super::fault::{Fault, found};
use super::manifest::Manifest;
use super::name::Name;
use super::remote::Remote;
use super::{CopiedImage, ecr};
use crate::digest::Digest;

/// How deep indexes may be nested.
const MAX_DEPTH: usize = 8;

pub(super) struct Job<'a> {
    pub origin: Remote<'a>,
    pub target: Remote<'a>,
    blobs: &'a Blobs,
    meter: Meter<'a>,
    /// What [`ecr::prepare`] gave, once there has been something to write.
    prepared: OnceCell<Option<String>>,
    wrote: Cell<bool>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        origin: Remote<'a>,
        target: Remote<'a>,
        blobs: &'a Blobs,
        report: &'a dyn Fn(u64, u64),
    ) -> Self {
        Self {
            origin,
            target,
            blobs,
            meter: Meter::new(report),
            prepared: OnceCell::new(),
            wrote: Cell::new(false),
        }
    }

    pub(super) async fn run(&self, origin: &Name, target: &Name) -> Result<CopiedImage, Fault> {
        let digest = self.copy(origin, target).await.map_err(|fault| match self.prepared.get() {
            Some(Some(note)) if !self.wrote.get() => fault.noting(note),
            _ => fault,
        })?;
        Ok(CopiedImage { digest: digest.to_string(), copied: self.wrote.get(), bytes: self.meter.sent() })
    }

    async fn copy(&self, origin: &Name, target: &Name) -> Result<Digest, Fault> {
        let digest = match (origin.digest(), &origin.tag) {
            (Some(digest), _) => digest,
            (None, Some(tag)) => self.origin.resolve(tag).await?,
            (None, None) => return Err(Fault::new("the name has neither a tag nor a digest; give one")),
        };
        if let Some(other) = target.digest().filter(|other| *other != digest) {
            return Err(Fault::new(format!("the image is {digest}, but its target is named {other}")));
        }
        self.mirror(digest).await?;
        self.copy_signatures(digest).await?;
        // Lifecycle rules remove what has no tag. `sha256-HEX` is taken: it lists the image's referrers.
        let spare = format!("digest-{}", digest.hex());
        for tag in target.tag.iter().chain([&spare]) {
            match found(self.target.resolve(tag).await)? {
                Some(current) if current == digest => {}
                Some(_) if origin.digest().is_some() => continue,
                _ => self.put(tag, &self.target.manifest(digest).await?).await?,
            }
            break;
        }
        Ok(digest)
    }

    /// Makes sure that the target has a manifest and all that it names. It is read from there afterwards, which
    /// spares the origin's rate limit.
    pub(super) async fn mirror(&self, digest: Digest) -> Result<(), Fault> {
        if self.is_there(digest).await? {
            return Ok(());
        }
        let manifest = self.origin.manifest(digest).await?;
        self.copy_parts(&manifest, 0).await?;
        self.put(&digest.to_string(), &manifest).await
    }

    /// Platforms take turns, so that only one chain of manifests is in memory.
    pub(super) async fn copy_parts(&self, manifest: &Manifest, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::new(format!("its indexes are nested more than {MAX_DEPTH} deep")));
        }
        self.prepared.get_or_try_init(|| ecr::prepare(&self.target)).await?;
        // In batches, since a manifest has room to name tens of thousands.
        for batch in manifest.blobs.chunks(256) {
            let copy = |blob| Box::pin(self.blobs.copy(&self.origin, &self.target, blob, &self.meter));
            try_concurrently(batch.iter().copied().map(copy).collect()).await?;
        }
        for part in &manifest.children {
            if !self.is_there(part.digest).await? {
                let (name, child) = (part.digest.to_string(), self.origin.manifest(part.digest).await?);
                part.check_size(child.content.bytes.len() as u64, &format!("the manifest {name}"))?;
                Box::pin(self.copy_parts(&child, depth + 1)).await?;
                self.put(&name, &child).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn is_there(&self, manifest: Digest) -> Result<bool, Fault> {
        Ok(found(self.target.resolve(&manifest.to_string()).await)?.is_some())
    }

    pub(super) async fn put(&self, name: &str, manifest: &Manifest) -> Result<(), Fault> {
        self.target.put_manifest(name, manifest).await.map(|()| self.wrote.set(true))
    }
}
