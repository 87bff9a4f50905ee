//! A scripted HTTP server on loopback, and an `Aws` that talks to it. The cfn and eks tests use it too.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_credential_types::Credentials;
use gco_aws::Aws;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path with its query.
    pub target: String,
    headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `respond` gets each request and how many came before it, and returns a status and a body.
    pub fn start(respond: impl Fn(&Request, usize) -> (u16, String) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (log, respond) = (requests.clone(), Arc::new(respond));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (log, respond) = (log.clone(), respond.clone());
                thread::spawn(move || {
                    let request = read(&stream)?;
                    let earlier = {
                        let mut log = log.lock().unwrap();
                        log.push(request.clone());
                        log.len() - 1
                    };
                    let (status, body) = respond(&request, earlier);
                    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\netag: \"e\"");
                    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()
                });
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Settings that send every call here, once, with made-up keys.
    pub fn loader(&self, region: &'static str) -> ConfigLoader {
        aws_config::defaults(BehaviorVersion::latest())
            .region(Region::from_static(region))
            .endpoint_url(&self.url)
            .retry_config(RetryConfig::disabled())
            .credentials_provider(Credentials::new("AKIDTEST", "secret", None, None, "test"))
    }

    pub async fn aws(&self, region: &'static str) -> Aws {
        Aws::from_config(self.loader(region).load().await).unwrap()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first()?.split(' ').map(str::to_owned);
    let fields = head.iter().skip(1).filter_map(|line| line.split_once(':'));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length: &String| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request {
        method: start.next()?,
        target: start.next()?,
        headers,
        body: String::from_utf8(body).ok()?,
    })
}
