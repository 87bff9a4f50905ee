//! Streaming a blob from one registry to another.
//!
//! A blob goes in one PATCH, because ECR does not take the protocol's chunks. The PUT that commits it follows only when
//! its size and digest have been checked.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RANGE};
use reqwest::{Body, Method, RequestBuilder, Response};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::timeout;
use url::Url;

use super::fault::{Fault, found};
use super::manifest::Part;
use super::remote::Remote;
use crate::digest::Digest;
use crate::error::shown;
use crate::{Error, http};

/// Blobs in flight, over all images. Each holds a few megabytes at most.
const TRANSFERS: usize = 6;
/// The longest time that a target may take nothing.
const STALL: Duration = Duration::from_secs(60);
/// Bytes a second: how slowly a registry may hash and move a blob before it answers.
const SLOWEST_COMMIT: u64 = 10 << 20;

/// The repositories of one registry that are known to have a blob. It is locked while the blob is sent.
type Holders = Rc<Mutex<Vec<String>>>;

/// Sees to it that a blob goes to a registry once.
pub(super) struct Blobs {
    holders: RefCell<HashMap<String, Holders>>,
    transfers: Semaphore,
}

/// Counts one image's bytes.
pub(super) struct Meter<'a> {
    sent: Cell<u64>,
    total: Cell<u64>,
    report: &'a dyn Fn(u64, u64),
}

struct Transfer<'a> {
    origin: &'a Remote<'a>,
    target: &'a Remote<'a>,
    blob: Part,
    meter: &'a Meter<'a>,
    /// How much the current try has sent.
    sent: Cell<u64>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(report: &'a dyn Fn(u64, u64)) -> Self {
        Self { sent: Cell::new(0), total: Cell::new(0), report }
    }

    pub(super) fn sent(&self) -> u64 {
        self.sent.get()
    }

    fn change(&self, counter: &Cell<u64>, from: u64, to: u64) {
        counter.set(counter.get().saturating_sub(from).saturating_add(to));
        (self.report)(self.sent.get(), self.total.get());
    }
}

impl Blobs {
    pub(super) fn new() -> Self {
        Self { holders: RefCell::default(), transfers: Semaphore::new(TRANSFERS) }
    }

    pub(super) async fn copy<'a>(
        &self,
        origin: &'a Remote<'a>,
        target: &'a Remote<'a>,
        blob: Part,
        meter: &'a Meter<'a>,
    ) -> Result<(), Fault> {
        let key = format!("{} {} {}", target.site.host(), blob.digest, blob.size);
        let holders = Rc::clone(self.holders.borrow_mut().entry(key).or_default());
        let mut holders = holders.lock().await;
        if holders.iter().any(|holder| holder == target.repository) {
            return Ok(());
        }
        let transfer = Transfer { origin, target, blob, meter, sent: Cell::new(0) };
        if !target.site.retry(|| transfer.is_there()).await? {
            meter.change(&meter.total, 0, blob.size);
            let _permit = self.transfers.acquire().await;
            let next_door = (origin.site.host() == target.site.host()).then_some(origin.repository);
            let holder = holders.first().map(String::as_str).or(next_door);
            target.site.retry(|| transfer.attempt(holder)).await?;
            meter.change(&meter.total, blob.size, transfer.sent.get());
        }
        holders.push(target.repository.to_owned());
        Ok(())
    }
}

impl Transfer<'_> {
    async fn is_there(&self) -> Result<bool, Fault> {
        let url = self.target.url(&format!("blobs/{}", self.blob.digest))?;
        let head = self.target.send(Method::HEAD, &url, &unencoded).await;
        let Some(response) = found(head)? else { return Ok(false) };
        let size = response.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        // A proxy may give the length of the answer's own, empty body.
        if let Some(size) = size.filter(|size| *size > 0) {
            self.blob.check_size(size, &shown(&url))?;
        }
        Ok(true)
    }

    async fn attempt(&self, holder: Option<&str>) -> Result<(), Fault> {
        self.count(0);
        let Some(mut upload) = self.begin(holder).await? else { return Ok(()) };
        let result = self.finish(&mut upload).await;
        if result.is_err() {
            // A courtesy: registries also expire what was left unfinished.
            let _ =
                timeout(Duration::from_secs(2), self.target.send(Method::DELETE, &upload, &|it| it)).await;
        }
        result
    }

    /// Where to send the blob, or `None` if the registry has mounted it from `holder`.
    async fn begin(&self, holder: Option<&str>) -> Result<Option<Url>, Fault> {
        let url = self.target.url("blobs/uploads/")?;
        if let Some(holder) = holder {
            let mut url = url.clone();
            url.query_pairs_mut()
                .append_pair("mount", &self.blob.digest.to_string())
                .append_pair("from", holder);
            match self.target.also_reading(holder).send(Method::POST, &url, &empty).await {
                Ok(response) if response.status() == 201 => return Ok(None),
                Ok(response) => return next_step(&response).map(Some),
                // Mounting is optional, and may need a right that pushing does not.
                Err(_) => {}
            }
        }
        next_step(&self.target.send(Method::POST, &url, &empty).await?).map(Some)
    }

    async fn finish(&self, upload: &mut Url) -> Result<(), Fault> {
        let sent = self.stream(upload).await?;
        *upload = next_step(&sent)?;
        let mut url = upload.clone();
        url.query_pairs_mut().append_pair("digest", &self.blob.digest.to_string());
        let commit = self.target.send_by(&self.target.site.copier.uploads, Method::PUT, &url, &empty);
        match timeout(self.time_to_answer(), commit).await.unwrap_or_else(|_| Err(stalled(&url))) {
            // Only the answer may have been lost.
            Err(_) if self.is_there().await.unwrap_or(false) => Ok(()),
            committed => committed.map(drop).map_err(lost_upload),
        }
    }

    async fn stream(&self, upload: &Url) -> Result<Response, Fault> {
        let download = self.origin.site.retry(|| self.download(0)).await?;
        let (sender, mut receiver) = mpsc::channel(2);
        let chunks = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|it| it.map(Ok::<Bytes, Infallible>))
        });
        let login = self.target.login().await?;
        let patch = self.target.site.copier.uploads.request(&Method::PATCH, upload, Option::as_ref(&login));
        let patch =
            patch.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, self.blob.size);
        let mut answer = pin!(async {
            let response = patch.body(Body::wrap_stream(chunks)).send().await;
            let response = response.map_err(|error| http::failure(upload, error))?;
            let renewed = self.target.renew(&login, &response).await?;
            self.target.accepted(&Method::PATCH, upload, response).await.map_err(|fault| match fault.status {
                // The body is spent, so the new login needs a new try.
                Some(401) if renewed => Fault::transient(fault.message),
                _ => lost_upload(fault),
            })
        });
        let mut pump = pin!(self.pump(download, sender, upload));
        let (response, is_checked) = tokio::select! {
            response = &mut answer => (response?, pump.await?),
            is_checked = &mut pump => {
                let is_checked = is_checked?;
                (timeout(self.time_to_answer(), answer).await.map_err(|_| stalled(upload))??, is_checked)
            }
        };
        match is_checked {
            true => Ok(response),
            false => Err(Fault::transient(format!("{} hung up in the middle of a blob", shown(upload)))),
        }
    }

    /// Hands the blob to `sender`, and checks it. False if the upload stopped listening first.
    async fn pump(&self, first: Download, sender: mpsc::Sender<Bytes>, upload: &Url) -> Result<bool, Fault> {
        let (mut hash, location) = (Context::new(&SHA256), shown(&first.url));
        let download = Cell::new(Some(first));
        let next = || async {
            let mut current = match download.take() {
                Some(current) => current,
                None => self.download(self.sent.get()).await?,
            };
            let chunk = current.next().await?;
            download.set(Some(current));
            Ok(chunk)
        };
        // A download that breaks off goes on from where it was, within the same upload.
        while let Some(chunk) = self.origin.site.retry(next).await? {
            let sent = self.sent.get() + chunk.len() as u64;
            if sent > self.blob.size {
                return Err(self.blob.wrong_size(format!("above {}", self.blob.size), &location).into());
            }
            hash.update(&chunk);
            if timeout(STALL, sender.send(chunk)).await.map_err(|_| stalled(upload))?.is_err() {
                return Ok(false);
            }
            self.count(sent);
        }
        self.blob.check_size(self.sent.get(), &location)?;
        self.blob.digest.check(Digest::parse(&hex::encode(hash.finish()))?, &location)?;
        Ok(true)
    }

    async fn download(&self, offset: u64) -> Result<Download, Fault> {
        let url = self.origin.url(&format!("blobs/{}", self.blob.digest))?;
        // A range that starts at the end would be refused.
        let start = offset.min(self.blob.size.saturating_sub(1));
        let fill = |get: RequestBuilder| match unencoded(get) {
            get if start > 0 => get.header(RANGE, format!("bytes={start}-")),
            get => get,
        };
        let response = self.origin.send(Method::GET, &url, &fill).await?;
        let skip = if response.status() == 206 { offset - start } else { offset };
        Ok(Download { url, response, skip })
    }

    fn count(&self, sent: u64) {
        self.meter.change(&self.meter.sent, self.sent.replace(sent), sent);
    }

    fn time_to_answer(&self) -> Duration {
        STALL + Duration::from_secs(self.blob.size / SLOWEST_COMMIT)
    }
}

struct Download {
    url: Url,
    response: Response,
    /// What is sent again by an origin that ignores ranges.
    skip: u64,
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(chunk) =
            self.response.chunk().await.map_err(|error| http::failure(&self.url, error))?
        {
            let skipped = self.skip.min(chunk.len() as u64);
            self.skip -= skipped;
            if skipped < chunk.len() as u64 {
                return Ok(Some(chunk.slice(skipped as usize..)));
            }
        }
        Ok(None)
    }
}

fn unencoded(request: RequestBuilder) -> RequestBuilder {
    request.header(ACCEPT_ENCODING, "identity")
}

fn empty(request: RequestBuilder) -> RequestBuilder {
    request.header(CONTENT_LENGTH, 0)
}

fn next_step(response: &Response) -> Result<Url, Fault> {
    let problem =
        "it names no address for the upload, or one without TLS; check the proxy in front of the registry";
    Ok(http::location(response).ok_or_else(|| Error::malformed(response.url(), problem))?)
}

fn stalled(upload: &Url) -> Fault {
    let seconds = STALL.as_secs();
    Fault::transient(format!(
        "the upload to {} stalled for over {seconds} seconds; check the registry and the network",
        shown(upload)
    ))
}

/// A registry that has restarted no longer knows the upload, but may take a new one.
fn lost_upload(fault: Fault) -> Fault {
    if fault.status == Some(404) { Fault::transient(fault.message) } else { fault }
}
