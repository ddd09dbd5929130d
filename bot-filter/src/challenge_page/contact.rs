//! Whom a visitor who cannot get in should turn to.

use std::str::FromStr;

use anyhow::{Result, ensure};
use maud::{Markup, Render, html};
use serde_with::DeserializeFromStr;

pub const MAX_BYTES: usize = 120;

/// A web address, a mail address or any other short text.
#[derive(Clone, Debug, DeserializeFromStr)]
pub struct Contact(String);

impl FromStr for Contact {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(
            (1..=MAX_BYTES).contains(&text.len()) && !text.contains(char::is_control),
            "a contact is one line of 1 to {MAX_BYTES} bytes, such as help@example.com or \
             https://example.com/contact"
        );
        Ok(Self(text.strip_prefix("mailto:").unwrap_or(text).into()))
    }
}

impl Render for Contact {
    fn render(&self) -> Markup {
        html! {
            @if let Some(link) = self.link() {
                a href=(link) dir="auto" { (self.0) }
            } @else {
                span dir="auto" { (self.0) }
            }
        }
    }
}

impl Contact {
    /// `None` if it is only text.
    fn link(&self) -> Option<String> {
        let Self(text) = self;
        if text.contains([' ', '"', '<', '>']) {
            None
        } else if text.starts_with("https://") || text.starts_with("http://") {
            Some(text.clone())
        } else {
            let (name, domain) = text.split_once('@')?;
            (!name.is_empty() && domain.contains('.')).then(|| format!("mailto:{text}"))
        }
    }
}
