//! Counts the refused requests of each impostor, until it has earned a ban.

use std::{num::NonZeroU32, time::Duration};

use ipnet::IpNet;

use crate::{address::subscriber, prefixes::PrefixSet, shards::Shards, time::Now};

pub const STRIKE_WINDOW: Duration = Duration::from_mins(10);
const TRACKED_CLIENTS: usize = 65_536;

/// The settings of `--ban-impostors`.
#[derive(Clone, Copy, Debug)]
pub struct AutomaticBans {
    /// The number of strikes that earns a ban.
    pub after: NonZeroU32,
    pub first_period: Duration,
    pub max_per_minute: NonZeroU32,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The uptime at which the strikes stop counting.
    until: Duration,
    strikes: u32,
}

pub struct Strikes(Shards<IpNet, Tally>);

impl Default for Strikes {
    fn default() -> Self {
        Self(Shards::new(TRACKED_CLIENTS))
    }
}

impl Strikes {
    /// Returns whether this is the client's last strike, which also starts its count again.
    pub fn add(&self, client: IpNet, after: NonZeroU32, now: Now) -> bool {
        self.0.update(client, |tally| {
            if tally.until <= now.uptime {
                *tally = Tally { until: now.uptime + STRIKE_WINDOW, strikes: 0 };
            }
            tally.strikes += 1;
            let is_last = tally.strikes >= after.get();
            if is_last {
                *tally = Tally::default();
            }
            is_last
        })
    }

    /// Forgets the strikes of each client that has an address in one of the prefixes.
    pub fn clear(&self, prefixes: impl IntoIterator<Item = IpNet>) {
        let cleared: PrefixSet = prefixes.into_iter().collect();
        match cleared.prefixes() {
            [] => {}
            [one] if subscriber(one.addr()).contains(one) => self.0.remove(&subscriber(one.addr())),
            _ => self.0.retain(|client| cleared.overlapping(*client).is_none()),
        }
    }
}
