//! The bans and allows, with those that ended lately. Of two changes to one prefix, the later wins.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cause::BanCause;
use crate::{keyword::keyword, time::Now};

/// How long an entry is remembered after its end.
pub const RETENTION: Duration = Duration::from_hours(7 * 24);

keyword! {
    pub enum Kind { Ban, Allow }
}

keyword! {
    pub enum State { InForce, Expired, Lifted }
}

pub type Key = (Kind, IpNet);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub prefix: IpNet,
    pub state: State,
    pub expires_at: Option<Timestamp>,
    /// The operator's note, or the cause in words. Nothing is decided by an automatic ban's.
    pub reason: Box<str>,
    /// `None` for a command's entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<BanCause>>,
    /// For an automatic ban, how many in a row the prefix has had; else zero.
    pub repeat: u32,
    pub changed_at: Timestamp,
    /// When the prefix was last lifted, which may be before this change.
    pub lifted_at: Option<Timestamp>,
    pub host: Box<str>,
    /// Whether this entry cut short a longer one, which another host may still hold.
    pub shortens: bool,
    /// On this boot's clock: when it expires if it is in force, else when it is forgotten.
    #[serde(skip)]
    pub deadline: Option<Duration>,
}

impl Entry {
    /// An entry that starts now and has no end.
    pub fn new(kind: Kind, prefix: IpNet, reason: &str, host: &str, now: Now) -> Self {
        let (reason, host) = (reason.into(), host.into());
        Self {
            kind,
            prefix,
            state: State::InForce,
            expires_at: None,
            reason,
            cause: None,
            repeat: 0,
            changed_at: now.wall,
            host,
            shortens: false,
            lifted_at: None,
            deadline: None,
        }
    }

    /// An entry that only the kernel remembered. Nobody knows when it was made, so it is dated
    /// before every real change, and any release's merge lets each of those outrank it.
    pub fn recovered((kind, prefix): Key, host: &str, now: Now) -> Self {
        Self {
            changed_at: Timestamp::UNIX_EPOCH,
            cause: Some(BanCause::Recovered.into()),
            ..Self::new(kind, prefix, "recovered from the kernel", host, now)
        }
    }

    pub fn is_recovered(&self) -> bool {
        self.cause.as_deref() == Some(&BanCause::Recovered)
    }

    /// The rule that made the ban.
    pub fn rule(&self) -> Option<&str> {
        Some(self.cause.as_ref()?.rule()?)
    }

    /// Gives its cause to an entry that was stored in version 1, on the disk or in Redis.
    pub fn migrated(mut self) -> Self {
        if self.cause.is_none() {
            let has_no_date = self.changed_at == Timestamp::UNIX_EPOCH;
            self.cause = BanCause::from_version_1(&self.reason, self.is_automatic(), has_no_date)
                .map(Box::new);
        }
        self
    }

    pub fn lasting(self, period: Option<Duration>, now: Now) -> Self {
        let end = period.map(|period| now.after(period));
        Self { expires_at: end.map(|end| end.wall), deadline: end.map(|end| end.uptime), ..self }
    }

    pub fn lifted(self, now: Now) -> Self {
        Self {
            state: State::Lifted,
            expires_at: Some(now.wall),
            deadline: Some(now.uptime + RETENTION),
            ..self
        }
    }

    /// Sets the deadline from the wall clock, which is all that another boot or host shares.
    pub fn rebased(self, now: Now) -> Self {
        let kept = if self.state == State::InForce { Duration::ZERO } else { RETENTION };
        Self {
            deadline: self
                .expires_at
                .map(|end| now.uptime_at(end.saturating_add(kept).unwrap_or(end))),
            ..self
        }
    }

    pub fn key(&self) -> Key {
        (self.kind, self.prefix)
    }

    pub fn is_automatic(&self) -> bool {
        self.repeat > 0
    }

    /// Whether it is an automatic ban that was ended early, because it held someone who is spared.
    /// Only such a ban ends with its own latest change.
    pub fn was_taken_back(&self) -> bool {
        self.is_automatic()
            && self.state == State::Expired
            && self.shortens
            && self.expires_at.is_some_and(|end| end <= self.changed_at)
    }

    pub fn applies(&self, now: Now) -> bool {
        self.state == State::InForce && self.deadline.is_none_or(|end| end > now.uptime)
    }

    /// The entry's place in the index of deadlines. An entry with no end has none.
    fn queue(&self) -> Option<(Queue, Duration, Key)> {
        let queue = match self.state {
            State::InForce if self.is_automatic() => Queue::Automatic,
            State::InForce => Queue::Manual,
            State::Expired | State::Lifted => Queue::Ended,
        };
        Some((queue, self.deadline?, self.key()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Automatic,
    Manual,
    Ended,
}

#[derive(Default)]
pub struct Ledger {
    entries: BTreeMap<Key, Entry>,
    deadlines: BTreeSet<(Queue, Duration, Key)>,
    /// How many entries there are of each prefix length, so that a look-up tries only those.
    lengths: BTreeMap<u8, usize>,
    in_force: [usize; 2],
}

impl Ledger {
    pub fn get(&self, key: Key) -> Option<&Entry> {
        self.entries.get(&key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn in_force(&self, kind: Kind) -> usize {
        self.in_force[kind as usize]
    }

    /// The prefix lengths that any entry has.
    pub fn prefix_lengths(&self) -> impl Iterator<Item = u8> {
        self.lengths.keys().copied()
    }

    /// The entries of one kind, in any state.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        let from_first = self.entries.range((kind, IpNet::default())..);
        from_first.map(|(_, entry)| entry).take_while(move |entry| entry.kind == kind)
    }

    /// Whether the key's entry is in force, even if its time is up and it is yet to be marked.
    pub fn is_in_force(&self, key: Key) -> bool {
        self.get(key).is_some_and(|entry| entry.state == State::InForce)
    }

    /// At most `limit` of the entries that apply, newest first.
    pub fn newest(&self, kind: Kind, limit: usize, now: Now) -> Vec<Entry> {
        let mut entries: Vec<_> = self.of_kind(kind).filter(|entry| entry.applies(now)).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.changed_at));
        entries.into_iter().take(limit).cloned().collect()
    }

    /// The entries that hold all of `prefix`, in any state, widest first.
    pub fn covering(&self, kind: Kind, prefix: IpNet) -> impl Iterator<Item = &Entry> {
        let wider = self.lengths.range(..=prefix.prefix_len());
        wider.filter_map(move |(length, _)| {
            self.get((kind, IpNet::new_assert(prefix.addr(), *length).trunc()))
        })
    }

    /// The entries for `prefix` and inside it, in any state.
    pub fn within(&self, kind: Kind, prefix: IpNet) -> impl Iterator<Item = &Entry> {
        self.entries
            .range((kind, prefix)..=(kind, prefix.broadcast().into()))
            .map(|(_, entry)| entry)
    }

    /// The entries that share an address with `prefix`, in any state.
    pub fn overlapping(&self, kind: Kind, prefix: IpNet) -> impl Iterator<Item = &Entry> {
        let wider = self.covering(kind, prefix).filter(move |entry| entry.prefix != prefix);
        wider.chain(self.within(kind, prefix))
    }

    /// Makes a local change outrank the entry that it replaces, whatever the clocks say.
    pub fn supersede(&self, mut entry: Entry) -> Entry {
        let old = self.get(entry.key());
        let lifts = self.covering(entry.kind, entry.prefix).filter_map(|wider| wider.lifted_at);
        let earliest = lifts
            .chain(old.map(|old| old.changed_at))
            .filter_map(|time| time.checked_add(SignedDuration::from_micros(1)).ok());
        entry.changed_at = earliest.fold(entry.changed_at, Timestamp::max);
        entry.lifted_at = if entry.state == State::Lifted {
            Some(entry.changed_at)
        } else {
            old.and_then(|old| old.lifted_at)
        };
        let outlasts = |old: &Entry| {
            entry.expires_at.is_some_and(|new_end| old.expires_at.is_none_or(|end| end > new_end))
        };
        entry.shortens = old.is_some_and(|old| old.shortens || outlasts(old));
        entry
    }

    pub fn put(&mut self, entry: Entry) {
        self.remove(entry.key());
        self.deadlines.extend(entry.queue());
        *self.lengths.entry(entry.prefix.prefix_len()).or_default() += 1;
        self.in_force[entry.kind as usize] += usize::from(entry.state == State::InForce);
        self.entries.insert(entry.key(), entry);
    }

    pub fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        if let Some(place) = entry.queue() {
            self.deadlines.remove(&place);
        }
        self.lengths.retain(|length, count| {
            *count -= usize::from(*length == entry.prefix.prefix_len());
            *count > 0
        });
        self.in_force[entry.kind as usize] -= usize::from(entry.state == State::InForce);
        Some(entry)
    }

    fn queued(&self, queue: Queue) -> impl Iterator<Item = &Entry> {
        let first = (queue, Duration::ZERO, (Kind::Ban, IpNet::default()));
        self.deadlines
            .range(first..)
            .take_while(move |(own, ..)| *own == queue)
            .filter_map(|(.., key)| self.get(*key))
    }

    /// The automatic bans, nearest to expiry first.
    pub fn automatic(&self) -> impl Iterator<Item = &Entry> {
        self.queued(Queue::Automatic)
    }

    /// The entries whose time is up, already marked as expired.
    pub fn expired(&self, now: Now) -> Vec<Entry> {
        let due = |queue| self.queued(queue).take_while(move |entry| !entry.applies(now));
        due(Queue::Automatic).chain(due(Queue::Manual)).map(|entry| ended(entry, now)).collect()
    }

    /// The ended entries that are too old to keep, or beyond the `max_kept` newest.
    pub fn forgettable(&self, max_kept: usize, now: Now) -> Vec<Key> {
        let surplus =
            (self.entries.len() - self.in_force.iter().sum::<usize>()).saturating_sub(max_kept);
        let ended = self.queued(Queue::Ended).enumerate();
        ended
            .take_while(|(nth, entry)| *nth < surplus || entry.deadline <= Some(now.uptime))
            .map(|(_, entry)| entry.key())
            .collect()
    }
}

/// The entry as it is kept after its time is up.
pub fn ended(entry: &Entry, now: Now) -> Entry {
    Entry { state: State::Expired, deadline: Some(now.uptime + RETENTION), ..entry.clone() }
}
