//! The kinds of value that options take.

use std::{fmt, net::SocketAddr, str::FromStr, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_with::DeserializeFromStr;

use crate::policy::{
    actions::Action,
    keyword::{Keyword, keyword},
    list::Location,
};

/// Reads a keyword on the command line, and lists the choices in the help.
pub fn keywords<K: Keyword>() -> impl TypedValueParser<Value = K> {
    let choice =
        |value: &K| PossibleValue::new(value.word()).help(value.get_documentation().map(str::trim));
    PossibleValuesParser::new(K::VARIANTS.iter().map(choice)).try_map(|word| K::from_word(&word))
}

keyword! {
    pub enum LogFormat { Text, Json }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, DeserializeFromStr, serde_with::SerializeDisplay)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let period = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
        let period = period.with_context(|| {
            format!("{text:?} is not a duration; write one like 90s, 10m, 12h or 7d")
        })?;
        ensure!(
            (Duration::from_secs(1)..=Duration::from_hours(100 * 366 * 24)).contains(&period),
            "a duration is from 1s to 100 years"
        );
        Ok(Self(period))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(out)
    }
}

/// `NAME=SOURCE`, or a source alone.
#[derive(Clone, Debug, DeserializeFromStr)]
pub struct NamedSource {
    pub name: Option<String>,
    pub location: Location,
    /// As it was written, in lower case, since it may be a CDN's name.
    pub word: String,
}

pub fn is_name(text: &str) -> bool {
    (1..64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl FromStr for NamedSource {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, source) = match text.split_once('=') {
            Some((name, source)) if is_name(name) => (Some(name.to_ascii_lowercase()), source),
            _ => (None, text),
        };
        Ok(Self { name, location: source.parse()?, word: text.trim().to_ascii_lowercase() })
    }
}

#[derive(Clone, Copy, Debug, DeserializeFromStr)]
pub struct NameServer(pub SocketAddr);

impl FromStr for NameServer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let server =
            text.parse().or_else(|_| text.parse().map(|address| SocketAddr::new(address, 53)));
        server
            .map(Self)
            .ok()
            .context("write a resolver as an address, like 127.0.0.1 or [::1]:5353")
    }
}

/// A user of this host, by id or by name.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(untagged, expecting = "write a user's name in quotes, or its id")]
pub enum Account {
    Id(u32),
    Name(String),
}

impl From<String> for Account {
    fn from(text: String) -> Self {
        Self::Name(text)
    }
}

impl Account {
    pub fn id(&self) -> Result<u32> {
        let name = match self {
            Self::Id(id) => return Ok(*id),
            Self::Name(name) => name.trim(),
        };
        let user = nix::unistd::User::from_name(name).ok().flatten();
        user.map(|user| user.uid.as_raw()).or(name.parse().ok()).with_context(|| {
            format!("check-user names {name:?}, which is no user here; correct it, or give its id")
        })
    }
}

#[derive(Clone, Debug)]
pub struct PolicyFlag(pub String, pub Action);

impl FromStr for PolicyFlag {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, action) = text.split_once('=').context("write it like ai-training=refuse")?;
        Ok(Self(name.into(), action.parse()?))
    }
}

/// `HOST=FILE`, or a file for every other host.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct RobotsFile {
    pub host: Option<String>,
    pub path: std::path::PathBuf,
}

impl FromStr for RobotsFile {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.split_once('=').filter(|(host, _)| host.split('.').all(is_name)) {
            Some((host, path)) => Self { host: Some(host.to_ascii_lowercase()), path: path.into() },
            None => Self { host: None, path: text.into() },
        })
    }
}
