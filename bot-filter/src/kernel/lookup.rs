//! Looks one address up in the running program's own tables.

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use bot_filter_common::{
    address::{V4, V6},
    blocks::{self, PADDING},
    counters::Source,
};

use super::{
    maps::{self, Tries},
    program::Program,
};

/// The names that an address's packets would be counted under.
#[derive(Default)]
pub struct Listing {
    pub trusted: Option<String>,
    pub blocked: Option<String>,
    /// Under `limit`, the uptime at which its burst is whole again.
    pub burst_whole_at: Option<Duration>,
}

pub fn listing(program: &Program, address: IpAddr) -> Result<Listing> {
    let trusted = Tries::<u8>::open(&program.maps, maps::TRUSTED)?.find(address).map(Source);
    let mut blocked = None;
    for (name, tier) in maps::BLOCKS.into_iter().zip(&program.tiers) {
        let table = program.maps.view(name, tier.layout.length as usize + PADDING)?;
        let source = match address {
            IpAddr::V4(address) => blocks::find(&*table, &tier.layout, V4(address.to_bits())),
            IpAddr::V6(address) => blocks::find(&*table, &tier.layout, V6::from(address.to_bits())),
        };
        blocked = blocked.or((source != Source::UNVERIFIED).then_some(source));
    }
    let [trusted, blocked] =
        [trusted, blocked].map(|source| Some(program.sources[source?].to_owned()));
    let subscriber = match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => V6::from(address.to_bits()).high,
    };
    let limits = program.maps.open::<HashMap<MapData, u64, u64>>(maps::LIMITS).ok();
    let burst_whole_at =
        limits.and_then(|limits| limits.get(&subscriber, 0).ok()).map(Duration::from_nanos);
    Ok(Listing { trusted, blocked, burst_whole_at })
}
