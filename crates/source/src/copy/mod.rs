//! Copying container images between registries, byte for byte and without touching the disk.

mod blob;
mod ecr;
mod fault;
mod image;
mod logins;
mod manifest;
mod name;
mod remote;
mod signatures;
mod site;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use gco_resume::concurrently;

use self::blob::Blobs;
use self::fault::Fault;
use self::image::Job;
use self::logins::Logins;
use self::name::Name;
use self::remote::Remote;
use self::site::Site;
use crate::cloud::Cloud;
use crate::http::Http;
use crate::{Error, Fetcher};

/// Copies images with all their platforms and signatures. A copy may be killed at any point, and run again.
pub struct ImageCopier {
    cloud: Cloud,
    http: Arc<Http>,
    uploads: Http,
    logins: Logins,
    plain_http: bool,
}

/// An image that its target now has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedImage {
    /// `sha256:` and the digest of its manifest or index, at the origin and the target alike.
    pub digest: String,
    /// False if the target had it all: content, tag and signatures.
    pub copied: bool,
    /// The size of the blobs that were sent.
    pub bytes: u64,
}

/// News of one image.
#[derive(Clone, Copy, Debug)]
pub enum CopyEvent<'a> {
    /// It is being copied.
    Progress {
        /// Bytes of blobs sent so far.
        sent: u64,
        /// Bytes of blobs found missing so far. It grows with each platform.
        total: u64,
    },
    /// It is at the target, or this is why not.
    Done(&'a Result<CopiedImage, String>),
}

/// What the images of one call share.
struct Run<'a> {
    copier: &'a ImageCopier,
    sites: RefCell<HashMap<String, Rc<Site<'a>>>>,
    blobs: Blobs,
}

impl ImageCopier {
    /// ECR is logged in to as `fetcher`'s AWS identity, and other registries as `docker_config` says, if it exists.
    /// `ca` holds PEM certificates to trust besides the system's. `plain_http` applies to the targets.
    pub fn new(
        fetcher: &Fetcher,
        docker_config: Option<&Path>,
        ca: Option<&str>,
        plain_http: bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            cloud: fetcher.cloud.clone(),
            http: Http::trusting(ca)?,
            uploads: Http::for_uploads(ca)?,
            logins: docker_config.map(Logins::read).transpose()?.unwrap_or_default(),
            plain_http,
        })
    }

    /// Copies each origin to its target, both written `HOST/REPOSITORY[:TAG][@sha256:HEX]`, and returns the results in
    /// order. One failure does not stop the others. `report` is given the image's position.
    pub async fn copy(
        &self,
        images: &[(String, String)],
        report: &dyn Fn(usize, CopyEvent<'_>),
    ) -> Vec<Result<CopiedImage, String>> {
        let results = RefCell::new(BTreeMap::new());
        let finish = &|position: usize, result: Result<CopiedImage, Fault>| {
            let result = result.map_err(|fault| fault.message);
            report(position, CopyEvent::Done(&result));
            results.borrow_mut().insert(position, result);
        };
        let run = &Run { copier: self, sites: RefCell::default(), blobs: Blobs::new() };
        let mut repositories: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, (origin, target)) in images.iter().enumerate() {
            match Name::parse(origin).and_then(|origin| Ok((origin, Name::parse(target)?))) {
                Ok((origin, target)) => {
                    // Targets come first, so that a host that is an origin too is reached in one way.
                    run.site(&target, self.plain_http);
                    repositories.entry(target.repository()).or_default().push((position, origin, target));
                }
                Err(fault) => finish(position, Err(fault)),
            }
        }
        // A repository's images take turns, since they may want the same tag. Those with only a tag have first claim.
        let work = repositories.into_values().map(|mut images| async move {
            images.sort_by_key(|(_, origin, _)| origin.digest().is_some());
            for (position, origin, target) in images {
                let report = |sent, total| report(position, CopyEvent::Progress { sent, total });
                finish(position, run.copy(&origin, &target, &report).await);
            }
        });
        concurrently(work.collect()).await;
        results.take().into_values().collect()
    }
}

impl<'a> Run<'a> {
    fn site(&self, name: &Name, plain_http: bool) -> Rc<Site<'a>> {
        let new = || Rc::new(Site::new(self.copier, name.reference.clone(), plain_http));
        Rc::clone(self.sites.borrow_mut().entry(name.reference.registry.clone()).or_insert_with(new))
    }

    async fn copy(
        &self,
        origin: &Name,
        target: &Name,
        report: &dyn Fn(u64, u64),
    ) -> Result<CopiedImage, Fault> {
        report(0, 0);
        let (from, to) = (self.site(origin, false), self.site(target, false));
        let writer = Remote::open(&to, &target.reference.repository, "pull,push").await?;
        let reader = Remote::open(&from, &origin.reference.repository, "pull").await?;
        let copied = Job::new(reader, writer, &self.blobs, report).run(origin, target).await?;
        if copied.copied {
            from.recover();
            to.recover();
        }
        Ok(copied)
    }
}
