//! How one host takes in the changes of others.
//!
//! The invariant: hosts that have heard of the same changes hold the same bans and allows in force,
//! whatever the order, the batches or the repeats in which the changes came. Three rules keep it.
//!
//! 1. For each prefix, the change with the highest [`version`] wins.
//! 2. Each prefix keeps the time of its latest lift, even when a later change has won.
//! 3. An entry is not in force if it is older than a lift of its own prefix or of a wider one.
//!
//! Redis keeps only the highest version for each prefix, so it can drop what rules 2 and 3 need.
//! A host that ends up with a higher version than it was sent therefore sends that back, as a
//! correction. Versions only rise, and no correction invents a later time, so this comes to an end.

#[cfg(test)]
mod tests;

use std::{fmt, hash::Hasher};

use jiff::{SignedDuration, Timestamp};

use super::{
    automatic::take_back,
    ledger::{Entry, Key, Kind, Ledger, RETENTION, State, ended},
};
use crate::{protection::Protection, time::Now};

/// Orders the changes to one prefix: by time, then by host, then by the latest lift. It is 60
/// digits, so that Redis can compare it as text. Hosts of every release must compute the same.
pub fn version(entry: &Entry) -> String {
    let mut tie_break = fnv::FnvHasher::default();
    tie_break.write(entry.host.as_bytes());
    let (changed_at, lifted_at) =
        (digits(entry.changed_at), digits(entry.lifted_at.unwrap_or_default()));
    format!("{changed_at}{:020}{lifted_at}", tie_break.finish())
}

/// A time as text that sorts in its order.
pub fn digits(time: Timestamp) -> impl fmt::Display {
    fmt::from_fn(move |out| write!(out, "{:020}", time.as_microsecond().max(0)))
}

/// An entry is shared until it expires, or for a week more if it must outrank another.
pub fn shared_until(entry: &Entry) -> Option<Timestamp> {
    let outranks = entry.shortens || entry.lifted_at.is_some() || entry.state != State::InForce;
    entry
        .expires_at
        .map(|end| if outranks { end.saturating_add(RETENTION).unwrap_or(end) } else { end })
}

/// Whether a host that joins should send this entry. One that merely ran out tells others nothing.
pub fn is_worth_offering(entry: &Entry) -> bool {
    entry.state != State::Expired || entry.shortens || entry.lifted_at.is_some()
}

pub struct Merge {
    /// The entries to put in the ledger.
    pub accepted: Vec<Entry>,
    /// The entries to send back, because this host knows more of them than the sender did.
    pub corrections: Vec<Key>,
}

/// A ban that this host's settings outrank is left out, and an automatic one that would harm someone
/// who is spared is taken back.
pub fn merge(ledger: &Ledger, mut arrivals: Vec<Entry>, protection: Protection, now: Now) -> Merge {
    let (mut accepted, mut corrections) = (Ledger::default(), Vec::new());
    // Wider prefixes come first, so that their lifts are known.
    arrivals.sort_by_key(Entry::key);
    for arrival in arrivals {
        let (sent_version, key) = (version(&arrival), arrival.key());
        let (kind, prefix) = key;
        let own = accepted.get(key).or(ledger.get(key));

        // Rules 1 and 2.
        let lifted_at = arrival.lifted_at.max(own.and_then(|own| own.lifted_at));
        let winner = match own {
            Some(own) if version(own) >= sent_version => own.clone(),
            _ => arrival.rebased(now),
        };
        let mut entry = Entry { lifted_at, ..winner };

        // Rule 3, for the lifts that came before this entry.
        let covering = ledger.covering(kind, prefix).chain(accepted.covering(kind, prefix));
        let latest_lift = covering.chain([&entry]).max_by_key(|wider| wider.lifted_at);
        if let Some(lifted) = latest_lift.and_then(|wider| lifted_by(wider, &entry, now)) {
            entry = lifted;
        }

        let merged_version = version(&entry);
        if merged_version != sent_version {
            corrections.push(key);
        }
        if own.is_some_and(|own| version(own) == merged_version) {
            continue;
        }

        // Rule 3, for the entries that came before this lift.
        if entry.lifted_at.is_some() {
            let inside = ledger.within(kind, prefix).filter(|inner| inner.prefix != prefix);
            for lifted in inside.filter_map(|inner| lifted_by(&entry, inner, now)) {
                corrections.push(lifted.key());
                accepted.put(lifted);
            }
        }

        let is_protected = kind == Kind::Ban
            && entry.state == State::InForce
            && protection.ignores_the_fleets_ban(prefix);
        if !is_protected {
            accepted.put(entry);
        }
    }
    for change in take_back(accepted.all(), ledger, protection, now) {
        // The client's own part may have had a change in this same batch, which then stands.
        if change.state != State::InForce || accepted.get(change.key()).is_none() {
            corrections.push(change.key());
            accepted.put(change);
        }
    }
    Merge { accepted: accepted.all().cloned().collect(), corrections }
}

/// What a host remembers of its fleet, also through a restart.
///
/// Redis forgets a lift after a week, so a host that is away for longer never hears of it. If Redis
/// has forgotten a lift from after `in_step_at`, an entry from before then that Redis no longer
/// has must have been ended. The host then ends it too, and does not bring it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// When this host last had nothing to send or to read.
    pub in_step_at: Timestamp,
    /// The time of the latest lift that Redis has forgotten. Hosts restore it when Redis loses it.
    pub forgotten_until: Timestamp,
}

impl Membership {
    /// The ends of the entries that Redis has turned down for that reason.
    pub fn end_the_lifted(self, turned_down: &[Key], ledger: &Ledger, now: Now) -> Vec<Entry> {
        let entries = turned_down.iter().filter_map(|key| ledger.get(*key));
        entries
            .filter(|entry| entry.applies(now) && entry.changed_at < self.in_step_at)
            .map(|entry| Entry { expires_at: Some(now.wall), ..ended(entry, now) })
            .collect()
    }
}

/// What `inner` becomes if the latest lift of `wider` ends it. The lift's host need not have heard
/// of `inner`.
fn lifted_by(wider: &Entry, inner: &Entry, now: Now) -> Option<Entry> {
    let lifted_at = wider.lifted_at?;
    if inner.state != State::InForce
        || inner.changed_at.as_microsecond() >= lifted_at.as_microsecond()
    {
        return None;
    }
    // The result must outrank `inner`, but not a ban from the lift's own microsecond, which the
    // lift does not end. So it is dated just before the lift, and keeps the host where that ties.
    let changed_at = lifted_at.checked_sub(SignedDuration::from_micros(1)).ok()?;
    let is_tie = changed_at.as_microsecond() == inner.changed_at.as_microsecond();
    let host = if is_tie { &inner.host } else { &wider.host };
    let then = Now { wall: lifted_at, ..now };
    let lifted = Entry::new(inner.kind, inner.prefix, "", host, then).lifted(then).rebased(now);
    Some(Entry { changed_at, lifted_at: Some(lifted_at), ..lifted })
}
