//! Trades bans and allows with Redis or Valkey. The keys' `v1` is the version of their format.

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use redis::{AsyncConnectionConfig, Script, aio::MultiplexedConnection};
use tracing::warn;
use url::Url;

use crate::policy::{
    fleet::{shared_until, version},
    ledger::Entry,
};

/// The most entries that go either way at once.
pub const PAGE: usize = 4000;
const PATIENCE: Duration = Duration::from_secs(3);
const KEYS: [&str; 4] = ["entries", "order", "ends", "state"];

/// Shown without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    url: Url,
    pub password_file: Option<PathBuf>,
}

impl Server {
    pub fn new(url: &str, password_file: Option<PathBuf>) -> Result<Self> {
        let url = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "redis" | "rediss") && url.has_host());
        let server = Self {
            url: url.context(
                "write --fleet as redis://HOST or rediss://HOST, with an optional :PORT and \
                 /DATABASE",
            )?,
            password_file,
        };
        Ok(server)
    }

    /// Reads the password each time, so that it can change while the daemon runs.
    pub fn client(&self) -> Result<redis::Client> {
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let from_file = self
            .password_file
            .as_ref()
            .map(read)
            .transpose()?
            .map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned());
        let mut url = self.url.clone();
        if let Some(password) = from_file.or(std::env::var("BOT_FILTER_FLEET_PASSWORD").ok()) {
            let encoded = percent_encoding::utf8_percent_encode(
                &password,
                percent_encoding::NON_ALPHANUMERIC,
            );
            ensure!(
                url.set_password(Some(&encoded.to_string())).is_ok(),
                "the fleet's URL has no host"
            );
        }
        Ok(redis::Client::open(url.as_str())?)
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

pub struct Session {
    connection: MultiplexedConnection,
    script: Script,
    /// Names one life of the data: it changes when Redis comes back empty.
    epoch: Option<String>,
    seen: u64,
}

pub struct Page {
    pub entries: Vec<Entry>,
    pub is_last: bool,
}

impl Session {
    pub async fn open(server: &Server) -> Result<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let connection =
            server.client()?.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Self {
            connection,
            script: Script::new(include_str!("exchange.lua")),
            epoch: None,
            seen: 0,
        })
    }

    pub async fn exchange(&mut self, changes: &[Entry]) -> Result<Page> {
        let mut call = self.script.prepare_invoke();
        call.key(&KEYS.map(|key| format!("{{bot-filter}}:v1:{key}")))
            .arg(fastrand::u64(..))
            .arg(self.seen)
            .arg(PAGE);
        for entry in changes {
            let until = shared_until(entry).map(|time| time.as_second().to_string());
            call.arg(format!("{} {}", entry.kind, entry.prefix))
                .arg(version(entry) + &serde_json::to_string(entry)?)
                .arg(until.unwrap_or_default());
        }
        let (epoch, seen, values): (String, u64, Vec<Vec<u8>>) =
            call.invoke_async(&mut self.connection).await?;
        ensure!(*self.epoch.get_or_insert(epoch.clone()) == epoch, "Redis has lost its data");
        self.seen = seen;
        let entries: Vec<Entry> = values.iter().filter_map(|value| decode(value)).collect();
        if entries.len() < values.len() {
            warn!(entries = values.len() - entries.len(), "skipped what cannot be read in Redis");
        }
        Ok(Page { entries, is_last: values.len() < PAGE })
    }
}

fn decode(value: &[u8]) -> Option<Entry> {
    let entry: Entry = serde_json::from_slice(&value[memchr::memchr(b'{', value)?..]).ok()?;
    (entry.prefix == entry.prefix.trunc() && value.len() < 4096).then_some(entry)
}
