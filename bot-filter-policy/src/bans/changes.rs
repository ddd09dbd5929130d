//! Turns the `ban`, `unban` and `allow` commands into entries for the ledger.

use std::{collections::BTreeSet, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    address::subscriber,
    bans::ledger::{Entry, Kind, Ledger, State, ended},
    protection::Protection,
    time::Now,
};

/// Each change to the allows rebuilds the kernel's tables, so larger sets belong in a list.
pub const MAX_ALLOWS: usize = 65_536;
/// How many lifts one command records for prefixes that have no entry on this host.
pub const MAX_UNKNOWN_LIFTS: usize = 10_000;
const SAMPLE_SIZE: usize = 10;

/// A number of entries, with the first few of them to show.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub count: usize,
    pub first: Vec<Entry>,
}

impl Sample {
    fn add(&mut self, entry: &Entry) {
        self.count += 1;
        if self.first.len() < SAMPLE_SIZE {
            self.first.push(entry.clone());
        }
    }
}

/// What a command does to the ledger, and what it has to tell the operator.
#[derive(Debug, Default)]
pub struct Plan {
    pub entries: Vec<Entry>,
    /// How many bans or allows start, or stop applying.
    pub changed: usize,
    /// The prefixes for which the command does not do what was asked, each with the reason.
    pub skipped: Vec<(IpNet, String)>,
    pub replaced: Sample,
    pub kept: Sample,
    /// How many lifts were past `MAX_UNKNOWN_LIFTS`.
    pub unrecorded: usize,
}

impl Plan {
    /// Takes its entries out, each made to outrank the one that it replaces.
    pub fn changes(&mut self, ledger: &Ledger) -> Vec<Entry> {
        let entries = std::mem::take(&mut self.entries);
        entries.into_iter().map(|entry| ledger.supersede(entry)).collect()
    }
}

/// A `ban` or `allow` command, apart from its prefixes.
#[derive(Clone, Copy)]
pub struct Addition<'a> {
    pub kind: Kind,
    pub period: Option<Duration>,
    pub note: &'a str,
    pub keep_longer: bool,
}

impl Addition<'_> {
    /// A prefix has one entry of each kind, so a new one replaces the old.
    pub fn plan(
        self,
        prefixes: &BTreeSet<IpNet>,
        ledger: &Ledger,
        protection: Protection,
        host: &str,
        now: Now,
    ) -> Plan {
        let Self { kind, period, note, keep_longer } = self;
        let mut plan = Plan::default();
        let mut allows = ledger.in_force(Kind::Allow);
        for &prefix in prefixes {
            if kind == Kind::Ban
                && let Some(reason) = protection.spared_from_a_command(prefix)
            {
                plan.skipped.push((prefix, format!("not banned, because {reason}")));
                continue;
            }
            if kind == Kind::Allow && !ledger.is_in_force((kind, prefix)) {
                if allows >= MAX_ALLOWS {
                    let reason = format!(
                        "not allowed, because {MAX_ALLOWS} allows are in force; use an --allow list"
                    );
                    plan.skipped.push((prefix, reason));
                    continue;
                }
                allows += 1;
            }
            let entry = Entry::new(kind, prefix, note, host, now).lasting(period, now);
            if let Some(old) = ledger.get(entry.key()).filter(|old| old.applies(now)) {
                let end = |entry: &Entry| entry.deadline.unwrap_or(Duration::MAX);
                if keep_longer && end(old) >= end(&entry) {
                    plan.kept.add(old);
                    continue;
                }
                plan.replaced.add(old);
            }
            plan.changed += 1;
            plan.entries.push(entry);
        }
        plan
    }
}

/// The entries that lifting `prefix` reaches: its own, those inside it, and an automatic ban on
/// the IPv6 /64 around it.
fn reached(kind: Kind, prefix: IpNet, ledger: &Ledger) -> impl Iterator<Item = &Entry> {
    let around = ledger.get((kind, subscriber(prefix.addr())));
    ledger.within(kind, prefix).chain(around.filter(|entry| entry.is_automatic()))
}

pub fn lift(kind: Kind, prefixes: &BTreeSet<IpNet>, ledger: &Ledger, host: &str, now: Now) -> Plan {
    // An expired ban is lifted too, so that the next one does not count as a repeat.
    let mut lifted: BTreeSet<IpNet> = (prefixes.iter())
        .flat_map(|prefix| reached(kind, *prefix, ledger))
        .filter(|entry| entry.state != State::Lifted)
        .map(|entry| entry.prefix)
        .collect();
    let applies = |prefix: &&IpNet| ledger.get((kind, **prefix)).is_some_and(|it| it.applies(now));
    let mut plan = Plan { changed: lifted.iter().filter(applies).count(), ..Plan::default() };

    // Another host may hold an entry that this one has not heard of, so these are recorded too.
    let mut unknown = prefixes.iter().filter(|prefix| !lifted.contains(prefix));
    let recorded: Vec<IpNet> = unknown.by_ref().take(MAX_UNKNOWN_LIFTS).copied().collect();
    plan.unrecorded = unknown.count();
    lifted.extend(recorded);

    for &prefix in prefixes {
        let remains = |entry: &&Entry| entry.applies(now) && !lifted.contains(&entry.prefix);
        if let Some(wider) = ledger.covering(kind, prefix).find(remains) {
            let reason =
                format!("the {kind} on {} still covers it; run `{}`", wider.prefix, undo(wider));
            plan.skipped.push((prefix, reason));
        }
    }
    let entry = |prefix| Entry::new(kind, prefix, "", host, now).lifted(now);
    plan.entries = lifted.into_iter().map(entry).collect();
    plan
}

/// Ends only the entries that have this note. Leaving the others is what was asked, not a failure.
pub fn lift_with_note(
    kind: Kind,
    prefixes: &BTreeSet<IpNet>,
    note: &str,
    ledger: &Ledger,
    host: &str,
    now: Now,
) -> Plan {
    let (mut plan, mut seen) = (Plan::default(), BTreeSet::new());
    for old in prefixes.iter().flat_map(|prefix| reached(kind, *prefix, ledger)) {
        if !old.applies(now) || *old.reason != *note || !seen.insert(old.prefix) {
            continue;
        }
        let entry = Entry::new(kind, old.prefix, note, host, now);
        plan.changed += 1;
        // In a fleet, the lift of a range ends every entry inside it, whatever its note. An expiry
        // ends only the range's own.
        plan.entries.push(if old.prefix.prefix_len() == old.prefix.max_prefix_len() {
            entry.lifted(now)
        } else {
            ended(&entry.lasting(Some(Duration::ZERO), now), now)
        });
    }
    for &prefix in prefixes {
        for other in ledger.overlapping(kind, prefix) {
            if other.applies(now) && seen.insert(other.prefix) {
                plan.kept.add(other);
            }
        }
    }
    plan
}

/// The command that ends an entry.
pub fn undo(entry: &Entry) -> String {
    let command = if entry.kind == Kind::Ban { "unban" } else { "allow --remove" };
    format!("bot-filter {command} {}", entry.prefix)
}
