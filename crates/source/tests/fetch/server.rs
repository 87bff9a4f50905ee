//! A loopback HTTP server with scripted answers and a record of what it was asked.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    needs: Option<String>,
    length: Length,
}

#[derive(Clone, Copy, Default)]
pub enum Length {
    #[default]
    True,
    Claimed(usize),
    Endless,
}

pub fn ok(body: impl AsRef<[u8]>) -> Answer {
    status(200).body(body)
}

pub fn status(status: u16) -> Answer {
    Answer { status, ..Answer::default() }
}

pub fn redirect(location: &str) -> Answer {
    status(307).header("Location", location)
}

impl Answer {
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().to_vec(), ..self }
    }

    /// Any other `Authorization` gets 401.
    pub fn only_for(self, authorization: &str) -> Self {
        Self { needs: Some(authorization.to_owned()), ..self }
    }

    pub fn length(self, length: Length) -> Self {
        Self { length, ..self }
    }
}

#[derive(Default)]
struct State {
    answers: HashMap<String, VecDeque<Answer>>,
    /// Each request's target and `Authorization`.
    requests: Vec<(String, Option<String>)>,
}

pub struct Server {
    pub host: String,
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (host, state) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<State>>::default());
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(serve(stream, &shared)))
        });
        Self { url: format!("http://{host}"), host, state }
    }

    /// Answers `target`, with or without its query, in turn; the last answer repeats.
    pub fn on<const N: usize>(&self, target: &str, answers: [Answer; N]) {
        self.state.lock().unwrap().answers.insert(target.to_owned(), answers.into());
    }

    pub fn targets(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.iter().map(|(target, _)| target.clone()).collect()
    }

    pub fn authorizations(&self) -> Vec<Option<String>> {
        self.state.lock().unwrap().requests.iter().map(|(_, sent)| sent.clone()).collect()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    reader.read_exact(&mut vec![0; header("content-length: ").map_or(0, |text| text.parse().unwrap())])?;
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let authorization = header("authorization: ");

    let mut state = state.lock().unwrap();
    state.requests.push((target.to_owned(), authorization.clone()));
    let key = if state.answers.contains_key(target) { target } else { target.split('?').next().unwrap() };
    let answer = match state.answers.get_mut(key) {
        Some(answers) if answers.len() > 1 => answers.pop_front().unwrap(),
        Some(answers) => answers[0].clone(),
        None => status(404),
    };
    drop(state);
    let refused = answer.needs.is_some() && answer.needs != authorization;
    let answer = if refused { status(401).body(r#"{"errors": [{"code": "UNAUTHORIZED"}]}"#) } else { answer };

    let mut head = format!("HTTP/1.1 {} Scripted\r\nConnection: close\r\n", answer.status);
    head.extend(answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    match answer.length {
        Length::True => write!(stream, "{head}Content-Length: {}\r\n\r\n", answer.body.len())?,
        Length::Claimed(length) => write!(stream, "{head}Content-Length: {length}\r\n\r\n")?,
        Length::Endless => {
            write!(stream, "{head}\r\n")?;
            std::io::copy(&mut std::io::repeat(b' '), &mut stream)?;
        }
    }
    stream.write_all(&answer.body)
}
