//! Restores from the kernel the bans and allows that the database has lost.

use std::time::Duration;

use ipnet::IpNet;

use crate::{
    bans::ledger::{Entry, Kind, Ledger},
    time::Now,
};

/// A prefix that an earlier daemon left in the kernel, with the uptime at which it ends, if it does.
pub type Pinned = (IpNet, Option<Duration>);

/// The pinned entries that still apply and that the ledger knows nothing of.
pub fn recover(kind: Kind, pinned: &[Pinned], ledger: &Ledger, host: &str, now: Now) -> Vec<Entry> {
    let lost = pinned.iter().filter(|(prefix, _)| ledger.get((kind, *prefix)).is_none());
    let recovered = lost.map(|&(prefix, deadline)| {
        let left = deadline.map(|deadline| deadline.saturating_sub(now.uptime));
        Entry::recovered((kind, prefix), host, now).lasting(left, now)
    });
    recovered.filter(|entry| entry.applies(now)).collect()
}
