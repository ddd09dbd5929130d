//! A real Firefox, which is driven over its own Marionette protocol.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use lab::{Lab, Process, proxy::serving};
use serde_json::{Value, json};

pub struct Firefox {
    connection: BufReader<TcpStream>,
    _process: Process,
}

impl Firefox {
    pub fn start(lab: &Lab) -> Self {
        let profile = lab.write("firefox/user.js", "");
        lab.write("home/.keep", "");
        let mut command = lab.program("firefox-esr");
        command.args(["--headless", "--marionette", "--profile"]).arg(profile.parent().unwrap());
        let process = serving(lab.spawn(&mut command), 2828);
        let connection = BufReader::new(TcpStream::connect("127.0.0.1:2828").unwrap());
        let mut firefox = Self { connection, _process: process };
        firefox.read();
        firefox.call("WebDriver:NewSession", &json!({"acceptInsecureCerts": true}));
        firefox
    }

    /// Each message is its length, a colon and JSON.
    fn read(&mut self) -> Value {
        let mut length = Vec::new();
        self.connection.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8(length).unwrap().trim_end_matches(':').parse().unwrap();
        serde_json::from_reader((&mut self.connection).take(length)).unwrap()
    }

    /// Returns the command's value, which is null if it has failed.
    pub fn call(&mut self, command: &str, parameters: &Value) -> Value {
        let message = json!([0, 1, command, parameters]).to_string();
        write!(self.connection.get_mut(), "{}:{message}", message.len()).unwrap();
        self.read()[3]["value"].take()
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.call("WebDriver:ExecuteScript", &script)
    }
}
