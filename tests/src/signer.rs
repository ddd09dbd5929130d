//! Requests that an independent library has signed.

use std::process::Command;

use serde_json::{Value, json};

use crate::{fixtures::BROWSER, sandbox::Outcome};

/// A catalog entry for the agent that signs here. Its `key-directory` is still to be added.
pub const CATALOG_ENTRY: &str = "[catalog.crawlers.ExampleAgent]\ncategory = 'user-fetch'\n\
                                 signature-agents = ['https://agent.test']\n";

#[derive(Clone, Copy)]
pub struct Draft<'a> {
    /// The key's id. The key itself is made from it.
    pub key: &'a str,
    pub agent: &'a str,
    pub method: &'a str,
    pub url: &'a str,
    pub components: &'a [&'a str],
    pub age_seconds: u32,
}

impl Default for Draft<'_> {
    fn default() -> Self {
        Self {
            key: "first",
            agent: r#""https://agent.test""#,
            method: "GET",
            url: "https://example.com/",
            components: &["@authority", "signature-agent"],
            age_seconds: 0,
        }
    }
}

pub struct Signed {
    /// A directory that holds the key alone.
    pub directory: String,
    /// `Signature`, `Signature-Input` and `Signature-Agent`, as whole lines.
    pub headers: Vec<String>,
}

impl Draft<'_> {
    pub fn sign(self) -> Signed {
        let wanted = json!({
            "key": self.key,
            "method": self.method,
            "url": self.url,
            "components": self.components,
            "age": self.age_seconds,
            "headers": {"Signature-Agent": self.agent, "User-Agent": BROWSER},
        });
        let library = std::env::var_os("LAB_SIGNER").expect("run `cargo xtask test`");
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", library).args(["-c", include_str!("signer.py")]);
        let signed: Value = Outcome::of(&mut python, wanted.to_string().as_bytes()).json();
        let line = |name: &str| format!("{name}: {}", signed["headers"][name].as_str().unwrap());
        Signed {
            directory: json!({"keys": [signed["key"]]}).to_string(),
            headers: ["Signature", "Signature-Input", "Signature-Agent"].map(line).into(),
        }
    }
}

impl Signed {
    /// Its headers, and these others.
    pub fn with<'a>(&'a self, others: &[&'a str]) -> Vec<&'a str> {
        self.headers.iter().map(String::as_str).chain(others.iter().copied()).collect()
    }

    /// The same request with a text of its headers changed.
    pub fn altered(&self, text: &str, other: &str) -> Self {
        assert!(self.headers.concat().contains(text), "no header holds {text}");
        let headers = self.headers.iter().map(|line| line.replace(text, other)).collect();
        Self { directory: self.directory.clone(), headers }
    }
}
