//! Keeps the number of bans in force within `--max-bans`.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::{
    bans::ledger::{Entry, Key, Kind, Ledger, State, ended},
    time::Now,
};

#[derive(Default)]
pub struct Fitted {
    /// The entries that fit, and the ends of the bans that made room for them.
    pub entries: Vec<Entry>,
    pub no_room: Vec<IpNet>,
    /// How many bans were evicted or turned down.
    pub overflows: u64,
}

/// Makes room for new bans by ending the automatic ones that are nearest to expiry.
pub fn fit(ledger: &Ledger, entries: Vec<Entry>, capacity: usize, now: Now) -> Fitted {
    let was_banned = |entry: &Entry| entry.kind == Kind::Ban && ledger.is_in_force(entry.key());
    let is_banned = |entry: &Entry| entry.kind == Kind::Ban && entry.state == State::InForce;
    let freed = entries.iter().filter(|entry| was_banned(entry) && !is_banned(entry)).count();
    let mut room = (capacity + freed).saturating_sub(ledger.in_force(Kind::Ban));

    let changed: BTreeSet<Key> = entries.iter().map(Entry::key).collect();
    let mut evictable = ledger.automatic().filter(|entry| !changed.contains(&entry.key()));
    let mut fitted = Fitted::default();
    for entry in entries {
        if was_banned(&entry) || !is_banned(&entry) {
            fitted.entries.push(entry);
        } else if room > 0 {
            room -= 1;
            fitted.entries.push(entry);
        } else if let Some(evicted) = evictable.next() {
            fitted.overflows += 1;
            fitted.entries.push(Entry { expires_at: Some(now.wall), ..ended(evicted, now) });
            fitted.entries.push(entry);
        } else {
            fitted.overflows += 1;
            fitted.no_room.push(entry.prefix);
        }
    }
    fitted
}
