//! A plain HTTP front for the API server that records requests and injects faults.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use gco_k8s::{Cluster, Error, TokenSource, async_trait};
use http_body_util::BodyExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Bed, patiently};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub token: String,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// The server acts, but its answer never arrives.
    Lost,
    /// Never answers.
    Hang,
    ExpiredWatch,
}

type Chooser = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

pub struct Proxy {
    pub cluster: Cluster,
    state: Arc<Mutex<(Vec<Request>, Chooser)>>,
}

/// Tokens are numbered, from 0.
#[derive(Default)]
pub struct Tokens(AtomicUsize);

#[async_trait]
impl TokenSource for Tokens {
    async fn token(&self, refresh: bool) -> Result<String, Error> {
        self.0.fetch_add(refresh.into(), Ordering::SeqCst);
        Ok(self.0.load(Ordering::SeqCst).to_string())
    }

    async fn identity(&self) -> Option<String> {
        Some("role/worker".into())
    }
}

impl Proxy {
    pub async fn new(bed: &Bed) -> Self {
        let config = kube::Config::from_kubeconfig(&Default::default()).await.unwrap();
        let upstream = kube::Client::try_from(config).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Vec::new(), Box::new(|_: &Request| None) as Chooser)));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(BufReader::new(stream), upstream.clone(), shared.clone()));
            }
        });
        let cluster = Cluster::new(&endpoint, b"", Arc::new(Tokens::default())).unwrap();
        Self { cluster: cluster.with_default_namespace(&bed.name).with_deadline(patiently()), state }
    }

    /// Also forgets the requests so far.
    pub fn inject(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.state.lock().unwrap() = (Vec::new(), Box::new(choose));
    }

    /// Gives the next writes these faults, one each.
    pub fn fail_writes(&self, faults: &[Fault]) {
        let mut faults = Vec::from(faults).into_iter();
        self.inject(move |request| if request.method == "GET" { None } else { faults.next() });
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().0.clone()
    }

    /// Dry runs count.
    pub fn writes(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .filter(|request| request.method != "GET")
            .map(|request| request.url)
            .collect()
    }
}

async fn serve(
    mut stream: BufReader<TcpStream>,
    upstream: kube::Client,
    state: Arc<Mutex<(Vec<Request>, Chooser)>>,
) -> Option<()> {
    let mut head = String::new();
    while stream.read_line(&mut head).await.ok()? > 2 {}
    let header =
        |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or("");
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body).await.ok()?;
    let mut words = head.split(' ').map(String::from);
    let request = Request {
        method: words.next()?,
        url: words.next()?,
        token: header("authorization").replace("Bearer ", ""),
    };
    let fault = {
        let mut state = state.lock().unwrap();
        state.0.push(request.clone());
        (state.1)(&request)
    };
    let start = |code: u16| {
        format!("HTTP/1.1 {code} X\r\nconnection: close\r\nretry-after: {}\r\n\r\n", u8::from(code == 429))
    };
    match fault {
        Some(Fault::Status(code)) => return stream.write_all(start(code).as_bytes()).await.ok(),
        Some(Fault::Hang) => return std::future::pending().await,
        Some(Fault::ExpiredWatch) => {
            let event = r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","code":410}}"#;
            return stream.write_all(format!("{}{event}\n", start(200)).as_bytes()).await.ok();
        }
        _ => {}
    }
    let forwarded = http::Request::builder().method(request.method.as_str()).uri(&request.url);
    let forwarded =
        forwarded.header("accept", header("accept")).header("content-type", header("content-type"));
    let mut response =
        upstream.send(forwarded.header("user-agent", "gco").body(body.into()).ok()?).await.ok()?;
    if fault.is_none() {
        stream.write_all(start(response.status().as_u16()).as_bytes()).await.ok()?;
        while let Some(frame) = response.body_mut().frame().await {
            stream.write_all(&frame.ok()?.into_data().ok()?).await.ok()?;
        }
    }
    Some(())
}
