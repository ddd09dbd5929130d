//! The addresses that have lately signed a request. A log does not show signatures, so its lines
//! from these are left alone.

use std::{net::IpAddr, time::Duration};

use quick_cache::sync::Cache;

use super::Proof;

const MAX_SIGNERS: usize = 16_384;
/// A log line comes this long after its request at the most, and still counts.
const SIGNER_MEMORY: Duration = Duration::from_mins(10);
/// A forger can cause doubt once a minute, so this is well below a minute.
const DOUBT_MEMORY: Duration = Duration::from_secs(15);

/// The uptime until which each address counts as a signer's.
pub struct Signers(Cache<IpAddr, Duration>);

impl Default for Signers {
    fn default() -> Self {
        Self(Cache::new(MAX_SIGNERS))
    }
}

impl Signers {
    /// Remembers the address if it is, or may be, a real agent's.
    pub fn note(&self, address: IpAddr, proof: Proof, uptime: Duration) {
        let (agent, memory) = match proof {
            Proof::Verified(agent) => (agent, SIGNER_MEMORY),
            Proof::Failed(failure, Some(agent)) if failure.is_in_doubt() => (agent, DOUBT_MEMORY),
            Proof::Failed(..) => return,
        };
        if agent.crawlers.iter().all(|crawler| !crawler.shared) {
            let earlier = self.0.get(&address).unwrap_or_default();
            self.0.insert(address, earlier.max(uptime + memory));
        }
    }

    pub fn include(&self, address: IpAddr, uptime: Duration) -> bool {
        self.0.get(&address).is_some_and(|until| uptime < until)
    }
}
