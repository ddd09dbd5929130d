//! Trades bans, allows and the keys of passes with Redis or Valkey. `exchange.lua` describes the keys.

mod batch_size;
mod server;

use std::time::Duration;

use anyhow::Result;
pub use batch_size::BatchSize;
use jiff::Timestamp;
use redis::{AsyncConnectionConfig, Script, aio::MultiplexedConnection};
pub use server::Server;
use tracing::warn;

use crate::policy::{
    bans::{
        fleet::{Membership, digits, shared_until, version},
        ledger::{Entry, Key},
    },
    identity::passes::keys::{MAX_KEYS, Secret},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_VALUE_BYTES: usize = 4096;

/// How far a host has read in the fleet's changes.
#[derive(Default)]
pub struct Cursor {
    /// Names one life of the data: it changes when Redis loses any of it.
    epoch: Option<String>,
    position: u64,
}

impl Cursor {
    pub fn rewind(&mut self) {
        self.position = 0;
    }
}

/// What one exchange has read.
pub struct Batch {
    pub entries: Vec<Entry>,
    /// Whether Redis had no more changes to give.
    pub is_last: bool,
    /// Whether Redis has lost data since the last exchange. The caller must then rewind its cursor
    /// and offer all its entries again.
    pub data_was_lost: bool,
    /// The changes that were sent, but that a forgotten lift must have ended.
    pub turned_down: Vec<Key>,
    /// See [`Membership`].
    pub forgotten_until: Timestamp,
}

pub struct Connection {
    redis: MultiplexedConnection,
    script: Script,
    keys: [String; 4],
    pass_keys: String,
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let redis = server.client()?.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Self {
            redis,
            script: Script::new(include_str!("exchange.lua")),
            keys: server.keys(),
            pass_keys: server.pass_keys(),
        })
    }

    /// Adds this host's keys to the fleet's, a sorted set by age, and returns the oldest of all.
    pub async fn pool_pass_keys(&mut self, own: &[Secret]) -> Result<Vec<Secret>> {
        let members: Vec<_> = own.iter().map(|key| (key.created, key.to_string())).collect();
        let (all,): (Vec<String>,) = redis::pipe()
            .zadd_multiple(&self.pass_keys, &members)
            .ignore()
            .zremrangebyrank(&self.pass_keys, MAX_KEYS.cast_signed(), -1)
            .ignore()
            .zrange(&self.pass_keys, 0, -1)
            .query_async(&mut self.redis)
            .await?;
        Ok(all.iter().filter_map(|key| key.parse().ok()).collect())
    }

    /// Sends `changes`, and reads the next `batch_size` of the fleet's.
    pub async fn exchange(
        &mut self,
        changes: &[Entry],
        cursor: &mut Cursor,
        batch_size: usize,
        membership: Membership,
    ) -> Result<Batch> {
        let mut call = self.script.prepare_invoke();
        call.key(&self.keys).arg(fastrand::u64(..)).arg(cursor.position).arg(batch_size);
        call.arg(
            &[membership.in_step_at, membership.forgotten_until]
                .map(|time| digits(time).to_string()),
        );
        call.arg(cursor.epoch.as_deref().unwrap_or_default());
        for entry in changes {
            let until = shared_until(entry).map(|time| time.as_second().to_string());
            call.arg(format!("{} {}", entry.kind, entry.prefix))
                .arg(version(entry) + &serde_json::to_string(entry)?)
                .arg(until.unwrap_or_default());
        }
        let (epoch, position, values, turned_down, forgotten_until): (
            String,
            u64,
            Vec<Vec<u8>>,
            Vec<usize>,
            i64,
        ) = call.invoke_async(&mut self.redis).await?;
        let data_was_lost = cursor.epoch.as_ref().is_some_and(|known| *known != epoch);
        *cursor = Cursor { epoch: Some(epoch), position };
        let entries: Vec<Entry> = values.iter().filter_map(|value| decode(value)).collect();
        if entries.len() < values.len() {
            warn!(entries = values.len() - entries.len(), "skipped what cannot be read in Redis");
        }
        Ok(Batch {
            entries,
            is_last: values.len() < batch_size,
            data_was_lost,
            turned_down: turned_down
                .iter()
                .filter_map(|index| changes.get(*index))
                .map(Entry::key)
                .collect(),
            forgotten_until: Timestamp::from_microsecond(forgotten_until)?,
        })
    }
}

/// A value is an entry's version, followed by its JSON.
fn decode(value: &[u8]) -> Option<Entry> {
    let entry: Entry = serde_json::from_slice(&value[memchr::memchr(b'{', value)?..]).ok()?;
    (entry.prefix == entry.prefix.trunc() && value.len() < MAX_VALUE_BYTES)
        .then(|| entry.migrated())
}
