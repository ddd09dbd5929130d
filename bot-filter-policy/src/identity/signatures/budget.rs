//! Bounds the processor time that signatures take, however many are forged.
//!
//! Each check adds five times its cost to a debt that time pays off, so checks take at most a
//! fifth of one core. Clients that have just failed may use only the first half of the credit.
//! A flood from them therefore leaves the other half for real agents.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use quick_cache::unsync::Cache;

use crate::{address::subscriber, identity::failure::Failure};

const DEBT_PER_COST: u32 = 5;
const MAX_DEBT: Duration = Duration::from_secs(1);
const MAX_DEBT_FOR_SUSPECTS: Duration = Duration::from_millis(500);
const SUSPECT_FOR: Duration = Duration::from_mins(1);
const TRACKED_SUSPECTS: usize = 16_384;

pub struct Budget {
    /// The uptime at which the debt is paid off.
    free_at: Duration,
    /// The uptime of each client's latest bad signature.
    suspects: Cache<IpNet, Duration>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { free_at: Duration::ZERO, suspects: Cache::new(TRACKED_SUSPECTS) }
    }
}

impl Budget {
    pub fn admit(&self, client: Option<IpAddr>, uptime: Duration) -> Result<(), Failure> {
        let debt = self.free_at.saturating_sub(uptime);
        let failed_at = client.and_then(|client| self.suspects.peek(&subscriber(client)));
        if debt > MAX_DEBT_FOR_SUSPECTS && failed_at.is_some_and(|at| uptime < *at + SUSPECT_FOR) {
            return Err(Failure::Throttled);
        }
        if debt > MAX_DEBT { Err(Failure::Busy) } else { Ok(()) }
    }

    pub fn charge(&mut self, cost: Duration, uptime: Duration) {
        self.free_at = self.free_at.max(uptime) + cost * DEBT_PER_COST;
    }

    pub fn suspect(&mut self, client: IpAddr, uptime: Duration) {
        self.suspects.insert(subscriber(client), uptime);
    }
}
