//! A real Chromium, which is driven over WebDriver.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::{network::Lab, process::Process, proxy::serving};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
pub const END: char = '\u{e010}';
pub const HOME: char = '\u{e011}';
pub const LEFT: char = '\u{e012}';
pub const RIGHT: char = '\u{e014}';

pub struct Browser {
    session: String,
    _driver: Process,
}

fn call(method: &str, path: &str, body: &Value) -> Value {
    let (mut stream, body) = (TcpStream::connect("127.0.0.1:9515").unwrap(), body.to_string());
    write!(
        stream,
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut answer = BufReader::new(stream);
    let head = (&mut answer).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let lengths = head.filter_map(|line| {
        line.to_lowercase().strip_prefix("content-length:")?.trim().parse::<u64>().ok()
    });
    let length: u64 = lengths.sum::<u64>();
    serde_json::from_reader::<_, Value>(answer.take(length)).unwrap()["value"].take()
}

impl Browser {
    pub fn start(lab: &Lab, more_flags: &[&str]) -> Self {
        let driver = serving(lab.spawn(lab.program("chromedriver").arg("--port=9515")), 9515);
        // The tests run as root, where Chromium's sandbox cannot.
        let flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-background-networking --window-size=1200,900";
        let options = json!({"goog:chromeOptions": {"args": flags.split(' ').chain(more_flags.iter().copied()).collect::<Vec<_>>()}});
        let session = call("POST", "/session", &json!({"capabilities": {"alwaysMatch": options}}));
        let id = session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}"));
        Self { session: format!("/session/{id}"), _driver: driver }
    }

    pub fn post(&self, path: &str, body: &Value) -> Value {
        let answer = call("POST", &format!("{}/{path}", self.session), body);
        assert!(answer["error"].is_null(), "{answer}");
        answer
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Returns the error, if there is one, in place of the value.
    pub fn try_to_evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        call("POST", &format!("{}/execute/sync", self.session), &script)
    }

    pub fn devtools(&self, command: &str, parameters: &Value) -> Value {
        self.post("goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    /// Presses each key in turn. WebDriver has a character for each, such as [`TAB`].
    pub fn press(&self, keys: &[char]) {
        let stroke = |key| ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        let actions: Vec<Value> = keys.iter().flat_map(stroke).collect();
        self.post(
            "actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    pub fn click(&self, element: &str) {
        self.point_at(element, &["pointerDown", "pointerUp"]);
    }

    /// Touches the element with a finger.
    pub fn tap(&self, element: &str) {
        self.use_pointer("touch", element, &["pointerDown", "pointerUp"]);
    }

    /// Moves the mouse onto the element that a script finds, and then takes these actions.
    pub fn point_at(&self, element: &str, then: &[&str]) {
        self.use_pointer("mouse", element, then);
    }

    fn use_pointer(&self, kind: &str, element: &str, then: &[&str]) {
        let element =
            self.evaluate(&format!("({element}.scrollIntoView({{block: 'center'}}), {element})"));
        let mut actions = vec![json!({"type": "pointerMove", "origin": element, "x": 0, "y": 0})];
        actions.extend(then.iter().map(|action| json!({"type": action, "button": 0})));
        self.post(
            "actions",
            &json!({"actions": [{"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions}]}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        call("DELETE", &self.session, &json!({}));
    }
}
