//! How one host takes in the changes of others.

use std::hash::Hasher;

use jiff::Timestamp;

use super::{
    bans::protection,
    ledger::{Entry, Key, Kind, Ledger, REMEMBERED, State},
    list::List,
    time::Now,
};

/// Orders the changes to one prefix, the same on every host. Only digits, so that Redis agrees.
pub fn version(entry: &Entry) -> String {
    let mut tie_break = fnv::FnvHasher::default();
    tie_break.write(entry.host.as_bytes());
    let digits = |time: Timestamp| time.as_microsecond().max(0);
    format!(
        "{:020}{:020}{:020}",
        digits(entry.changed_at),
        tie_break.finish(),
        entry.lifted_at.map_or(0, digits)
    )
}

/// An entry is shared until it expires, or for a week more if it must outrank another.
pub fn shared_until(entry: &Entry) -> Option<Timestamp> {
    let outranks = entry.shortens || entry.lifted_at.is_some() || entry.state != State::InForce;
    entry
        .expires_at
        .map(|end| if outranks { end.saturating_add(REMEMBERED).unwrap_or(end) } else { end })
}

pub struct Merge {
    pub accepted: Vec<Entry>,
    /// Where this host knows better than the sender.
    pub corrections: Vec<Key>,
}

pub fn merge(ledger: &Ledger, mut arrivals: Vec<Entry>, lists: &[List], now: Now) -> Merge {
    let (mut accepted, mut corrections) = (Ledger::default(), Vec::new());
    // Wider prefixes come first, so that their lifts are known.
    arrivals.sort_by_key(Entry::key);
    for arrival in arrivals {
        let (theirs, (kind, prefix)) = (version(&arrival), arrival.key());
        let own = accepted.get(arrival.key()).or(ledger.get(arrival.key()));
        let lifted_at = arrival.lifted_at.max(own.and_then(|own| own.lifted_at));
        let later = own
            .filter(|own| version(own) >= theirs)
            .cloned()
            .unwrap_or_else(|| arrival.rebased(now));
        let mut entry = Entry { lifted_at, ..later };
        let around = ledger.covering(kind, prefix).chain(accepted.covering(kind, prefix));
        if let Some(lifted) = around
            .max_by_key(|wider| wider.lifted_at)
            .and_then(|wider| lifted_by(wider, &entry, now))
        {
            entry = lifted;
        }
        corrections.extend((version(&entry) != theirs).then_some(entry.key()));
        if own.is_some_and(|own| version(own) == version(&entry)) {
            continue;
        }
        let inside = ledger
            .within(kind, prefix)
            .filter(|inner| inner.prefix != prefix && entry.lifted_at.is_some());
        for lifted in inside.filter_map(|inner| lifted_by(&entry, inner, now)) {
            corrections.push(lifted.key());
            accepted.put(lifted);
        }
        if kind == Kind::Allow
            || entry.state != State::InForce
            || protection(prefix, entry.is_automatic(), lists).is_none()
        {
            accepted.put(entry);
        }
    }
    Merge { accepted: accepted.all().cloned().collect(), corrections }
}

/// A lift also ends the older entries inside its prefix, even those that its host had not heard of.
fn lifted_by(wider: &Entry, inner: &Entry, now: Now) -> Option<Entry> {
    let wall = wider
        .lifted_at
        .filter(|lifted_at| inner.state == State::InForce && *lifted_at > inner.changed_at)?;
    let then = Now { wall, ..now };
    Some(Entry {
        lifted_at: Some(wall),
        ..Entry::new(inner.kind, inner.prefix, "", &wider.host, then).lifted(then).rebased(now)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const NOW: Now = Now { wall: Timestamp::UNIX_EPOCH, uptime: Duration::ZERO };
    const PREFIXES: [&str; 4] =
        ["203.0.113.0/24", "203.0.113.0/25", "203.0.113.9/32", "203.0.113.200/32"];

    fn in_force(changes: impl Iterator<Item = Entry>) -> Vec<(Key, Timestamp)> {
        let mut ledger = Ledger::default();
        for change in changes {
            merge(&ledger, vec![change], &[], NOW)
                .accepted
                .into_iter()
                .for_each(|entry| ledger.put(entry));
        }
        ledger
            .all()
            .filter(|entry| entry.applies(NOW))
            .map(|entry| (entry.key(), entry.changed_at))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_order_of_arrival_does_not_matter(changes in vec((0..4_usize, any::<bool>(), any::<u8>()), 0..8)) {
            let mut changes: Vec<(u8, Entry)> = (1..).zip(changes).map(|(second, (prefix, is_lift, delay))| {
                let now = NOW.after(Duration::from_secs(second));
                let entry = Entry::new(Kind::Ban, PREFIXES[prefix].parse().unwrap(), "", "", now);
                (delay, Ledger::default().succeed(if is_lift { entry.lifted(now) } else { entry }))
            }).collect();
            let in_order = in_force(changes.iter().map(|(_, entry)| entry.clone()));
            changes.sort_by_key(|(delay, _)| *delay);
            prop_assert_eq!(in_force(changes.into_iter().map(|(_, entry)| entry)), in_order);
        }
    }
}
