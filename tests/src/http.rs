//! Just enough of an HTTP client to send any request from any address.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use crate::{network::Lab, process::Process};

/// Where the tests' daemons listen.
pub const CHECKS: &str = "127.0.0.1:9811";
/// The manual promises an answer from `/check` within this time.
pub const MAX_WAIT: Duration = Duration::from_millis(150);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Response {
    pub fn parse(text: &str) -> Self {
        let (head, body) =
            text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no answer: {text:?}"));
        let status = head.split([' ', '\r']).nth(1).unwrap().parse().unwrap();
        Self { status, head: head.into(), body: body.into() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub fn outcome(&self) -> (u16, &str) {
        (self.status, self.header("x-bot-verdict").unwrap_or_default())
    }
}

/// `start` is the method and the target.
#[track_caller]
pub fn request(stream: impl Read + Write, start: &str, headers: &[&str]) -> Response {
    try_request(stream, start, headers).unwrap_or_else(|| panic!("no answer to {start:.200}"))
}

/// The same, or `None` if no answer comes.
pub fn try_request(
    mut stream: impl Read + Write,
    start: &str,
    headers: &[&str],
) -> Option<Response> {
    let has_host = headers.iter().any(|header| header.starts_with("Host:"));
    let host = if has_host { "" } else { "Host: example.com\r\n" };
    let headers = headers.iter().flat_map(|header| [header, "\r\n"]).collect::<String>();
    // A server may answer, and close, before it has read everything.
    let _ = stream.write_all(
        format!("{start} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n").as_bytes(),
    );
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    let answer = Some(String::from_utf8_lossy(&answer)).filter(|answer| !answer.is_empty())?;
    let mut response = Response::parse(&answer);
    if response.header("transfer-encoding") == Some("chunked") {
        response.body = joined(&response.body);
    }
    Some(response)
}

fn joined(mut chunks: &str) -> String {
    let mut body = String::new();
    while let Some((size, rest)) = chunks.split_once("\r\n").filter(|(size, _)| *size != "0") {
        // A timeout can cut the body off, and a binary one has changed its length as text.
        let size = usize::from_str_radix(size, 16).ok();
        let Some((chunk, rest)) = size.and_then(|size| rest.split_at_checked(size)) else { break };
        body += chunk;
        chunks = rest.trim_start_matches("\r\n");
    }
    body
}

/// Asks `/check` as a web server would.
pub fn check(forwarded_for: &str, agent: &str, more: &[&str]) -> Response {
    let own = [format!("X-Forwarded-For: {forwarded_for}"), format!("User-Agent: {agent}")];
    request(
        TcpStream::connect(CHECKS).unwrap(),
        "GET /check",
        &[&[&*own[0], &*own[1]], more].concat(),
    )
}

impl Lab {
    /// A request to port 80 from outside.
    pub fn get(&self, source: &str, target: &str, agent: &str, more: &[&str]) -> Response {
        request(
            self.connect(source, 80),
            &format!("GET {target}"),
            &[&[&*format!("User-Agent: {agent}")], more].concat(),
        )
    }

    /// Starts the daemon with its listener, and with downloads off.
    #[track_caller]
    pub fn listen(&self, arguments: &str) -> Process {
        self.run(&format!("--listen {CHECKS} --offline {arguments}"))
    }
}
