//! A local HTTP server that answers as it is told, well or badly.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::json;

use crate::site::Listener;

#[derive(Clone)]
pub enum Reply {
    /// A status with any headers after it, and a body.
    Whole(String, Vec<u8>),
    Silence,
    Endless,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::Whole("200 OK".into(), body.into())
    }
}

/// Lines of prefixes, as `common-crawlers.json` would give them.
pub fn google_format(prefixes: &str) -> String {
    let entry = |prefix: &str| json!({ if prefix.contains(':') { "ipv6Prefix" } else { "ipv4Prefix" }: prefix });
    let entries: Vec<_> =
        prefixes.lines().filter(|line| !line.starts_with('#')).map(entry).collect();
    json!({ "creationTime": "2026-09-04T00:00:00.000000", "prefixes": entries }).to_string()
}

#[derive(Default)]
struct Script {
    replies: HashMap<String, Reply>,
    requests: Vec<String>,
}

pub struct ListServer {
    listener: Listener,
    script: Arc<Mutex<Script>>,
}

impl ListServer {
    pub fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        Self {
            listener: Listener::new(listener, move |connection| _ = answer(&shared, connection)),
            script,
        }
    }

    /// Returns the URL.
    pub fn set(&self, path: &str, reply: Reply) -> String {
        self.script.lock().unwrap().replies.insert(path.into(), reply);
        format!("http://{}{path}", self.listener.0.local_addr().unwrap())
    }

    /// The head of each request so far, in lower case.
    pub fn requests(&self) -> Vec<String> {
        self.script.lock().unwrap().requests.clone()
    }
}

fn answer(script: &Mutex<Script>, mut connection: TcpStream) -> io::Result<()> {
    let lines = BufReader::new(&connection).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let reply = {
        let mut script = script.lock().unwrap();
        script.requests.push(head.to_lowercase());
        script.replies.get(head.split(' ').nth(1).unwrap_or_default()).cloned()
    };
    match reply.unwrap_or(Reply::Whole("404 Not Found".into(), Vec::new())) {
        Reply::Whole(status, body) => {
            write!(
                connection,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )?;
            connection.write_all(&body)
        }
        Reply::Silence => io::copy(&mut connection, &mut io::sink()).map(drop),
        Reply::Endless => {
            connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            // Twice the limit is as good as no end.
            (0..256).try_for_each(|_| connection.write_all(&vec![b' '; 1 << 20]))
        }
    }
}
