//! Turns earned bans into the ledger's entries, and takes back those that harm someone who is spared.

use std::{collections::BTreeMap, time::Duration};

use ipnet::IpNet;
use jiff::SignedDuration;

use super::{
    cause::BanCause,
    ledger::{Entry, Kind, Ledger, State, ended},
};
use crate::{address::subscriber, protection::Protection, time::Now};

const MAX_DOUBLED_PERIOD: Duration = Duration::from_hours(24);
const LEFT_ALONE_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A ban that a request has earned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EarnedBan {
    pub prefix: IpNet,
    /// The length of a first ban.
    pub period: Duration,
    pub cause: BanCause,
    pub reason: String,
}

impl EarnedBan {
    /// Each repeat doubles the ban, up to a day or its first length.
    fn entry(&self, prefix: IpNet, previous: Option<&Entry>, host: &str, now: Now) -> Entry {
        let is_recent = |end| now.wall.duration_since(end).unsigned_abs() < MAX_DOUBLED_PERIOD;
        let previous = previous.filter(|entry| {
            entry.state != State::Lifted && entry.expires_at.is_some_and(is_recent)
        });
        let earlier_bans = previous.map_or(0, |entry| entry.repeat);
        let doubled = self.period.saturating_mul(1 << earlier_bans.min(20));
        let period = doubled.min(MAX_DOUBLED_PERIOD.max(self.period));
        Entry {
            repeat: earlier_bans.saturating_add(1),
            cause: Some(self.cause.clone().into()),
            ..Entry::new(Kind::Ban, prefix, &self.reason, host, now).lasting(Some(period), now)
        }
    }
}

/// The entries for these bans. Who is spared may have changed since they were earned.
pub fn entries(
    earned: &[EarnedBan],
    ledger: &Ledger,
    protection: Protection,
    host: &str,
    now: Now,
) -> Vec<Entry> {
    let mut entries = BTreeMap::new();
    for ban in earned {
        let Some(prefix) = bannable_part(ban, ledger, protection, now) else { continue };
        let previous = ledger.get((Kind::Ban, prefix));
        if !previous.is_some_and(|entry| entry.applies(now)) {
            let entry = || ledger.supersede(ban.entry(prefix, previous, host, now));
            entries.entry(prefix).or_insert_with(entry);
        }
    }
    entries.into_values().collect()
}

/// Another host may know of someone who is spared, and this one not. So a prefix that was taken back
/// is left alone for a day.
fn bannable_part(
    ban: &EarnedBan,
    ledger: &Ledger,
    protection: Protection,
    now: Now,
) -> Option<IpNet> {
    let client = ban.cause.client()?;
    let is_left_alone = |entry: &Entry| {
        entry.was_taken_back() && now.wall.duration_since(entry.changed_at) < LEFT_ALONE_FOR
    };
    let wanted = [ban.prefix, subscriber(client), client.into()].into_iter().find(|prefix| {
        ban.prefix.contains(prefix) && !ledger.get((Kind::Ban, *prefix)).is_some_and(is_left_alone)
    })?;
    protection.bannable(wanted, client)
}

/// The changes that end those of `bans` that are automatic and harm someone who is spared. The
/// client that earned one stays banned by itself, for the time that was left.
///
/// They go to the fleet, so that its other hosts, which may not know of the harm, follow.
pub fn take_back<'a>(
    bans: impl IntoIterator<Item = &'a Entry>,
    ledger: &Ledger,
    protection: Protection,
    now: Now,
) -> Vec<Entry> {
    let is_harmful = |ban: &&Entry| {
        ban.is_automatic() && ban.applies(now) && protection.is_harmed_by(ban.prefix)
    };
    let mut changes = Vec::new();
    for ban in bans.into_iter().filter(is_harmful) {
        let just_after = ban.changed_at.checked_add(SignedDuration::from_micros(1));
        let changed_at = just_after.unwrap_or(ban.changed_at).max(now.wall);
        let change = Entry { changed_at, ..ban.clone() };
        // A lift would end the other bans inside the prefix too, while an expiry ends only this one.
        changes.push(Entry { expires_at: Some(now.wall), shortens: true, ..ended(&change, now) });

        let client = ban.cause.as_ref().and_then(|cause| cause.client());
        let own_part = client.and_then(|client| protection.bannable(ban.prefix, client));
        let is_settled = |own: &Entry| own.applies(now) || own.lifted_at > Some(ban.changed_at);
        if let Some(prefix) = own_part
            && !ledger.get((Kind::Ban, prefix)).is_some_and(is_settled)
        {
            changes.push(ledger.supersede(Entry { prefix, ..change }));
        }
    }
    changes
}
