//! Where a fleet keeps its data: the server, its password and the names of the keys.

use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

const DEFAULT_PREFIX: &str = "bot-filter";
const MAX_PREFIX_LENGTH: usize = 64;

/// A Redis or Valkey server. It is always shown without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    url: Url,
    pub password_file: Option<PathBuf>,
    prefix: String,
}

impl Server {
    pub fn new(url: &str, password_file: Option<PathBuf>, prefix: Option<&str>) -> Result<Self> {
        let url = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "redis" | "rediss") && url.has_host())
            .context(
                "write --fleet as redis://HOST or rediss://HOST, with an optional :PORT and \
                 /DATABASE",
            )?;
        let prefix = prefix.unwrap_or(DEFAULT_PREFIX).trim();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        ensure!(
            (1..=MAX_PREFIX_LENGTH).contains(&prefix.len()) && prefix.bytes().all(is_plain),
            "{prefix:?} cannot be a --fleet-prefix; use 1 to {MAX_PREFIX_LENGTH} letters, digits, \
             `-`, `_`, `.` or `:`"
        );
        Ok(Self { url, password_file, prefix: prefix.into() })
    }

    /// The fleet's keys, in the order that the script takes them.
    pub fn keys(&self) -> [String; 4] {
        ["entries", "order", "ends", "state"].map(|name| self.key(name))
    }

    pub fn pass_keys(&self) -> String {
        self.key("pass-keys")
    }

    /// The braces put all keys in one slot of a cluster, and `v1` is the version of their format.
    fn key(&self, name: &str) -> String {
        format!("{{{}}}:v1:{name}", self.prefix)
    }

    /// Reads the password each time, so that it can change while the daemon runs.
    pub fn client(&self) -> Result<redis::Client> {
        let mut url = self.url.clone();
        if let Some(password) = self.password()? {
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string();
            ensure!(url.set_password(Some(&encoded)).is_ok(), "the fleet's URL has no host");
        }
        Ok(redis::Client::open(url.as_str())?)
    }

    fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            return Ok(std::env::var("BOT_FILTER_FLEET_PASSWORD").ok());
        };
        let bytes = crate::system::stalls::read(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned()))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}://{}",
            self.url.scheme(),
            &self.url[url::Position::BeforeHost..url::Position::AfterPath]
        )
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
