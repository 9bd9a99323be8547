//! A loopback HTTP proxy that fails, stalls, limits, delays and counts, as a rule tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    headers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Pass,
    /// Passes it on without this header.
    Strip(&'static str),
    /// Answers with this status and S3 error code.
    Refuse(u16, &'static str),
    /// Answers with this status, header lines and body.
    Reply(u16, Vec<String>, Vec<u8>),
    /// Closes the connection at once.
    Drop,
    /// Passes it on, and closes the connection instead of answering.
    LoseAnswer,
    /// Passes it on, and closes the connection half way through the answer's body.
    Cut,
}

/// When bytes of bodies went by.
pub type Traffic = Vec<(Instant, usize)>;

#[derive(Default, Clone)]
pub struct Log {
    pub requests: Vec<(Request, Action)>,
    pub uploaded: Traffic,
    pub downloaded: Traffic,
}

pub struct Proxy {
    address: SocketAddr,
    log: Arc<Mutex<Log>>,
    stopped: Arc<AtomicBool>,
}

impl Action {
    /// Answers with these header lines and this body, and does not say how long it is.
    pub fn chunked(headers: &[String], body: &[u8]) -> Self {
        let frame = |bytes: &[u8]| [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
        let body = body.chunks(1000).chain([&[][..]]).flat_map(frame).collect();
        Self::Reply(200, [headers, &["transfer-encoding: chunked".into()]].concat(), body)
    }
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|line| line.split_once(':'));
        headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}

impl Proxy {
    /// `rule` runs on the connection's own thread before the body is read, so it delays or stalls by blocking.
    pub fn start(upstream: SocketAddr, rule: impl Fn(&Request) -> Action + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), log: Arc::default(), stopped: Arc::default() };
        let (rule, log, stopped) = (Arc::new(rule), proxy.log.clone(), proxy.stopped.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                let (rule, log) = (rule.clone(), log.clone());
                thread::spawn(move || serve(&client, upstream, &*rule, &log));
            }
        });
        proxy
    }

    /// Fails this share of requests, in every way that a store does.
    pub fn flaky(upstream: SocketAddr, share: f64) -> Self {
        use Action::{Cut, Drop, LoseAnswer, Pass, Refuse};
        let faults = [
            Refuse(503, "SlowDown"),
            Refuse(500, "InternalError"),
            Refuse(429, "TooManyRequests"),
            Refuse(400, "RequestTimeout"),
            Drop,
            LoseAnswer,
            Cut,
        ];
        let random = Mutex::new(fastrand::Rng::with_seed(11));
        Self::start(upstream, move |_| {
            let mut random = random.lock().unwrap();
            if random.f64() < share { random.choice(&faults).unwrap().clone() } else { Pass }
        })
    }

    /// Serves `slots` requests at once, each for `time`, and answers the rest with 503.
    pub fn small(upstream: SocketAddr, slots: usize, time: Duration) -> Self {
        let busy = AtomicUsize::new(0);
        Self::start(upstream, move |_| {
            if busy.try_update(SeqCst, SeqCst, |busy| (busy < slots).then_some(busy + 1)).is_err() {
                return Action::Refuse(503, "SlowDown");
            }
            thread::sleep(time);
            busy.fetch_sub(1, SeqCst);
            Action::Pass
        })
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn log(&self) -> Log {
        self.log.lock().unwrap().clone()
    }

    /// How many requests so far `select` picks.
    pub fn count(&self, select: impl Fn(&Request, &Action) -> bool) -> usize {
        self.log.lock().unwrap().requests.iter().filter(|(request, action)| select(request, action)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

fn serve(
    client: &TcpStream,
    upstream: SocketAddr,
    rule: &dyn Fn(&Request) -> Action,
    log: &Mutex<Log>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (mut reader, mut writer) = (BufReader::with_capacity(1 << 16, client), client);
    while let [first, headers @ ..] = &read_head(&mut reader)?[..] {
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let request = Request { method, target, headers: headers.to_vec() };
        let action = rule(&request);
        log.lock().unwrap().requests.push((request.clone(), action.clone()));
        if action == Action::Drop {
            break;
        }
        let mut body = vec![0; request.header("content-length").map_or(0, |len| len.parse().unwrap())];
        for step in body.chunks_mut(1 << 16) {
            reader.read_exact(step)?;
            log.lock().unwrap().uploaded.push((Instant::now(), step.len()));
        }
        let (head, mut body) = match &action {
            Action::Refuse(status, code) => {
                reply(*status, &[], format!("<Error><Code>{code}</Code></Error>").into_bytes())
            }
            Action::Reply(status, headers, body) => reply(*status, headers, body.clone()),
            Action::Strip(name) => forward(upstream, first, &without(headers, name), &body)?,
            _ => forward(upstream, first, headers, &body)?,
        };
        match action {
            Action::LoseAnswer => break,
            _ if request.method == "HEAD" => body.clear(),
            Action::Cut => body.truncate(body.len() / 2),
            _ => {}
        }
        writer.write_all((head.join("\r\n") + "\r\n\r\n").as_bytes())?;
        for step in body.chunks(1 << 16) {
            writer.write_all(step)?;
            log.lock().unwrap().downloaded.push((Instant::now(), step.len()));
        }
        if action == Action::Cut {
            break;
        }
    }
    Ok(())
}

fn read_head(reader: &mut impl BufRead) -> io::Result<Vec<String>> {
    reader.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

fn without(headers: &[String], name: &str) -> Vec<String> {
    headers.iter().filter(|line| !line.to_lowercase().starts_with(&format!("{name}:"))).cloned().collect()
}

fn reply(status: u16, headers: &[String], body: Vec<u8>) -> (Vec<String>, Vec<u8>) {
    let mut head = [&[format!("HTTP/1.1 {status} Status")], headers].concat();
    if without(headers, "transfer-encoding") == headers {
        head.push(format!("content-length: {}", body.len()));
    }
    (head, body)
}

fn forward(upstream: SocketAddr, first: &str, headers: &[String], body: &[u8]) -> io::Result<(Vec<String>, Vec<u8>)> {
    let mut server = TcpStream::connect(upstream)?;
    server.set_nodelay(true)?;
    server.write_all(format!("{first}\r\n{}\r\nconnection: close\r\n\r\n", headers.join("\r\n")).as_bytes())?;
    server.write_all(body)?;
    let (mut server, mut answer) = (BufReader::new(server), Vec::new());
    let head = read_head(&mut server)?;
    server.read_to_end(&mut answer)?;
    Ok((without(&head, "connection"), answer))
}
