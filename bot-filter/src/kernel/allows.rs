//! A pinned copy of the allows, which no program reads.
//!
//! The program's tables merge the allows with the lists, so they cannot be read back. Without this
//! copy, a lost database would bring back the pinned bans without the allows that outrank them.

use std::{
    net::{IpAddr, Ipv6Addr},
    os::fd::AsFd,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use aya::maps::{Array, IterableMap, Map, MapData};
use ipnet::IpNet;

use super::pins::{Pins, replace_pin};
use crate::{policy::bans::recovery::Pinned, system::files};

/// The address as IPv6 in two halves, the prefix length, the IP version, and the deadline in
/// nanoseconds.
type Record = [u64; 5];
const NO_END: u64 = u64::MAX;

pub struct PinnedAllows {
    path: PathBuf,
    staged: PathBuf,
    /// Without `--persist` an earlier daemon's copy is read, but none is written.
    persist: bool,
}

impl PinnedAllows {
    pub(super) fn new(pins: &Pins, persist: bool) -> Self {
        Self { path: pins.path("ALLOWS"), staged: pins.path("staged-allows"), persist }
    }

    pub fn read(&self) -> Result<Vec<Pinned>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let read = || -> Result<_> {
            let map = Map::from_map_data(MapData::from_pin(&self.path)?)?;
            Array::<_, Record>::try_from(map)?.iter().map(|record| decode(record?)).collect()
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Replaces the whole copy in one step.
    pub fn write(&self, allows: &[Pinned]) -> Result<()> {
        if !self.persist {
            return Ok(());
        }
        if allows.is_empty() {
            return files::remove(&self.path);
        }
        let mut map = Array::<MapData, Record>::create(allows.len().try_into()?, 0)?;
        for (index, allow) in (0..).zip(allows) {
            map.set(index, encode(*allow), 0)?;
        }
        replace_pin(&self.path, &self.staged, map.map().fd().as_fd())
    }
}

fn encode((prefix, deadline): Pinned) -> Record {
    let (address, version) = match prefix.addr() {
        IpAddr::V4(address) => (address.to_ipv6_mapped(), 4),
        IpAddr::V6(address) => (address, 6),
    };
    let [first, second]: [u64; 2] = bytemuck::cast(address.octets());
    let end = deadline.and_then(|end| end.as_nanos().try_into().ok()).unwrap_or(NO_END);
    [first, second, prefix.prefix_len().into(), version, end]
}

fn decode([first, second, length, version, end]: Record) -> Result<Pinned> {
    let address = Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>([first, second]));
    let address = if version == 4 { address.to_canonical() } else { address.into() };
    let deadline = (end != NO_END).then(|| Duration::from_nanos(end));
    Ok((IpNet::new(address, length.try_into()?)?, deadline))
}
