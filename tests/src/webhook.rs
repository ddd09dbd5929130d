//! A local receiver for `--notify`, which answers as it is told.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::Value;

use crate::{site::Listener, wait::eventually};

/// Its path stands for the secret.
pub const URL: &str = "http://127.0.0.1:9900/hooks/s3cret";

struct Script {
    /// With `None` it never answers.
    status: Option<u16>,
    messages: Vec<Value>,
}

pub struct Receiver {
    _listener: Listener,
    script: Arc<Mutex<Script>>,
}

impl Receiver {
    pub fn start(status: Option<u16>) -> Self {
        let script = Arc::new(Mutex::new(Script { status, messages: Vec::new() }));
        let (listener, shared) = (TcpListener::bind("127.0.0.1:9900").unwrap(), script.clone());
        let listener = Listener::new(listener, move |connection| _ = answer(&shared, &connection));
        Self { _listener: listener, script }
    }

    pub fn answer_with(&self, status: u16) {
        self.script.lock().unwrap().status = Some(status);
    }

    /// Those of one kind that have come so far, whatever their answer was.
    pub fn messages(&self, event: &str) -> Vec<Value> {
        let script = self.script.lock().unwrap();
        script.messages.iter().filter(|message| message["event"] == event).cloned().collect()
    }

    /// Returns the text of the first.
    #[track_caller]
    pub fn wait_for(&self, event: &str) -> String {
        eventually(event, || !self.messages(event).is_empty());
        self.messages(event)[0]["text"].as_str().unwrap().into()
    }
}

fn answer(script: &Mutex<Script>, mut connection: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(connection);
    let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<String> = lines.map(|line| line.to_lowercase()).collect();
    assert_eq!(head[0], "post /hooks/s3cret http/1.1");
    assert!(head.contains(&"content-type: application/json".into()), "{head:?}");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let message = serde_json::from_reader((&mut reader).take(length.unwrap()))?;
    let status = {
        let mut script = script.lock().unwrap();
        script.messages.push(message);
        script.status
    };
    match status {
        Some(status) => write!(connection, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n"),
        None => io::copy(&mut reader, &mut io::sink()).map(drop),
    }
}
