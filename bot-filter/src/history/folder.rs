//! The history on the disk: `history/totals/HOUR.json.gz` and `history/samples/HOUR.json.gz`.
//!
//! A file is replaced whole and has a checksum, so damage is noticed and costs one hour. Nothing here
//! shares a file or a lock with the bans.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tracing::warn;

use super::{
    hour::Hour,
    sample::{Sample, StoppedRequest},
    totals::Totals,
};
use crate::system::files::{self, Draft};

const FORMAT: u32 = 1;
const EXTENSION: &str = ".json.gz";
const HOURS_OF_TOTALS: usize = 90 * 24;
const HOURS_OF_SAMPLES: i64 = 7 * 24;
/// Many times what an hour can hold.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
/// The history leaves this much of the disk to the bans, or a tenth of a smaller disk.
const RESERVED_BYTES: u64 = 64 << 20;

/// What a file holds of one hour.
pub trait HourFile: Default + Clone + Serialize + DeserializeOwned {
    const SUBFOLDER: &str;

    fn add(&mut self, more: Self);
}

impl HourFile for Totals {
    const SUBFOLDER: &str = "totals";

    fn add(&mut self, more: Self) {
        Self::add(self, more);
    }
}

impl HourFile for Sample {
    const SUBFOLDER: &str = "samples";

    fn add(&mut self, more: Self) {
        Self::add(self, more);
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    hour: T,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

enum Unreadable {
    Damaged(anyhow::Error),
    /// The file may be sound, so it must stay as it is.
    Other(anyhow::Error),
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// The first hour whose sample is still kept.
    pub fn oldest_sample(now: Hour) -> Hour {
        now.plus(-HOURS_OF_SAMPLES)
    }

    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("history"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn file<T: HourFile>(&self, hour: Hour) -> PathBuf {
        self.0.join(T::SUBFOLDER).join(format!("{hour}{EXTENSION}"))
    }

    /// Each file's name, in order of time.
    fn names<T: HourFile>(&self) -> Result<Vec<String>> {
        let folder = self.0.join(T::SUBFOLDER);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut names: Vec<String> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// The hours that have a file, in order.
    pub fn hours<T: HourFile>(&self) -> Result<Vec<Hour>> {
        let hour_of = |name: &String| name.strip_suffix(EXTENSION)?.parse().ok();
        Ok(self.names::<T>()?.iter().filter_map(hour_of).collect())
    }

    pub fn read<T: HourFile>(&self, hour: Hour) -> Result<T> {
        let path = self.file::<T>(hour);
        unpack(&path).and_then(|json| parse(&json)).map_err(|error| match error {
            Unreadable::Damaged(cause) => cause.context(format!("{} is damaged", path.display())),
            Unreadable::Other(cause) => cause.context(format!("cannot read {}", path.display())),
        })
    }

    /// The hours whose totals were found damaged while they were being written, and started again.
    pub fn restarted_hours(&self) -> Result<Vec<Hour>> {
        let is_set_aside = |name: &&String| !name.ends_with(EXTENSION);
        let names = self.names::<Totals>()?;
        Ok(names.iter().filter(is_set_aside).filter_map(|name| hour_in(name)).collect())
    }

    /// Adds to what the hour's file holds. After a failure the file is as it was.
    pub fn add<T: HourFile>(&self, hour: Hour, more: T) -> Result<()> {
        let path = self.file::<T>(hour);
        let stored = path.exists().then(|| parse::<T>(&unpack(&path)?));
        let mut sum = match stored {
            None => T::default(),
            Some(Ok(stored)) => stored,
            Some(Err(Unreadable::Damaged(cause))) => {
                let kept = files::set_aside(&path)?;
                warn!("{} was damaged, and is now {}: {cause:#}", path.display(), kept.display());
                T::default()
            }
            Some(Err(Unreadable::Other(cause))) => {
                return Err(cause.context(format!("cannot read {}", path.display())));
            }
        };
        sum.add(more);
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&serde_json::to_vec(&Stored { format: FORMAT, hour: sum })?)?;

        let mut draft = Draft::secret(&path)?;
        self.require_room()?;
        (draft.file().write_all(&packed.finish()?))
            .with_context(|| format!("cannot write {}", path.display()))?;
        draft.finish()
    }

    fn require_room(&self) -> Result<()> {
        let disk = statvfs(&self.0)?;
        let [free, size] = [disk.blocks_available(), disk.blocks()]
            .map(|blocks| blocks.saturating_mul(disk.fragment_size()));
        ensure!(
            free >= RESERVED_BYTES.min(size / 10),
            "the disk of {} is nearly full, and the rest is left to the bans; free some space",
            self.0.display()
        );
        Ok(())
    }

    /// Removes the old hours, and the drafts that a killed daemon has left.
    pub fn prune(&self, now: Hour) -> Result<()> {
        // The totals go by their number, so that a clock which is far ahead does not wipe them out.
        let hours = self.hours::<Totals>()?;
        let oldest_kept = hours.iter().rev().nth(HOURS_OF_TOTALS).copied();
        self.remove_before::<Totals>(oldest_kept.unwrap_or(Hour(i64::MIN)))?;
        self.remove_before::<Sample>(Self::oldest_sample(now))
    }

    fn remove_before<T: HourFile>(&self, oldest_kept: Hour) -> Result<()> {
        for name in self.names::<T>()? {
            if name.starts_with(".tmp") || hour_in(&name).is_some_and(|hour| hour < oldest_kept) {
                files::remove(&self.0.join(T::SUBFOLDER).join(name))?;
            }
        }
        Ok(())
    }

    /// The most telling request of the latest hour that has one from the address. A file that cannot be read is passed over.
    pub fn latest_from(&self, address: IpAddr) -> Result<Option<Arc<StoppedRequest>>> {
        let quoted = format!("\"{address}\"");
        for hour in self.hours::<Sample>()?.into_iter().rev() {
            let json = unpack(&self.file::<Sample>(hour)).unwrap_or_default();
            // Searching is many times as fast as parsing, and nearly always finds nothing.
            if memchr::memmem::find(&json, quoted.as_bytes()).is_none() {
                continue;
            }
            let clients = parse::<Sample>(&json).unwrap_or_default().clients;
            let requests = clients.into_iter().map(|client| client.latest);
            let own = requests.filter(|request| request.address == address);
            if let Some(latest) =
                own.reduce(|one, other| if one.outranks(&other) { one } else { other })
            {
                return Ok(Some(latest));
            }
        }
        Ok(None)
    }
}

/// The hour of a file, even of one that was set aside.
fn hour_in(name: &str) -> Option<Hour> {
    name.split_once(EXTENSION)?.0.parse().ok()
}

fn unpack(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let other = |error: io::Error| Unreadable::Other(error.into());
    let (packed, mut json) = (fs::read(path).map_err(other)?, Vec::new());
    let unpacked = GzDecoder::new(&*packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut json);
    unpacked.map_err(|error| Unreadable::Damaged(error.into()))?;
    Ok(json)
}

fn parse<T: HourFile>(json: &[u8]) -> Result<T, Unreadable> {
    let error = match serde_json::from_slice::<Stored<T>>(json) {
        Ok(Stored { format: FORMAT, hour }) => return Ok(hour),
        Ok(_) => anyhow::anyhow!("its format is not known"),
        Err(error) => error.into(),
    };
    if serde_json::from_slice::<Version>(json).is_ok_and(|version| version.format > FORMAT) {
        return Err(Unreadable::Other(anyhow::anyhow!(
            "a later release wrote it; upgrade bot-filter"
        )));
    }
    Err(Unreadable::Damaged(error))
}
