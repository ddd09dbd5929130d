//! The changes that the operator, the clock and impostors make to bans and allows.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use ipnet::IpNet;
use tracing::{info, warn};

use super::{
    Daemon, View,
    api::{Changed, Entries, Skipped},
    bans::Durability,
    locked,
};
use crate::{
    clock,
    policy::{
        bans::{AutomaticBans, protection, subscriber},
        ledger::{Entry, Kind, Ledger},
    },
};

impl Daemon {
    /// Every change that starts on this host goes through here.
    fn record(
        &self,
        durability: Durability,
        decide: impl FnOnce(&Ledger) -> Vec<Entry>,
    ) -> Result<Vec<IpNet>> {
        let mut changed = Vec::new();
        let outcome = self.bans.change(durability, |ledger| {
            let entries: Vec<Entry> =
                decide(ledger).into_iter().map(|entry| ledger.succeed(entry)).collect();
            changed.extend(entries.iter().map(Entry::key));
            entries
        });
        if let Some(fleet) = &self.fleet {
            fleet.post(changed);
        }
        self.follow_allows().and(outcome)
    }

    /// Allows sit in the immutable tables, so a change to them swaps the program.
    pub(super) fn follow_allows(&self) -> Result<()> {
        if self.bans.allowed() == self.view.load().allowed {
            return Ok(());
        }
        self.change(|view| Ok(View { allowed: self.bans.allowed(), ..view.clone() }))
    }

    pub(super) fn add(
        &self,
        kind: Kind,
        prefixes: BTreeSet<IpNet>,
        period: Option<Duration>,
        note: &str,
    ) -> Result<Changed> {
        let (view, now) = (self.view.load_full(), clock::now());
        let (mut entries, mut skipped) = (Vec::new(), Vec::new());
        for prefix in prefixes {
            match protection(prefix, false, &view.judged).filter(|_| kind == Kind::Ban) {
                Some(reason) => skipped
                    .push(Skipped { prefix, reason: format!("not banned, because {reason}") }),
                None => entries.push(
                    Entry::new(kind, prefix, note, &self.bans.host, now).lasting(period, now),
                ),
            }
        }
        let wanted = entries.len();
        // Letting someone in must work even with a full disk.
        let durability = if kind == Kind::Ban { Durability::Required } else { Durability::Wanted };
        let no_room = self.record(durability, |_| entries)?;
        let changed = wanted - no_room.len();
        let reason = format!(
            "not banned, because {} bans are in force; raise --max-bans",
            self.bans.capacity
        );
        skipped
            .extend(no_room.into_iter().map(|prefix| Skipped { prefix, reason: reason.clone() }));
        info!(%kind, prefixes = changed, note, "added");
        Ok(Changed { changed, skipped })
    }

    /// Lifts the entries for each prefix and inside it.
    pub(super) fn lift(&self, kind: Kind, prefixes: &BTreeSet<IpNet>) -> Result<Changed> {
        let (now, mut changed) = (clock::now(), 0);
        for prefix in prefixes {
            locked(&self.enforcement.strikes).clear(*prefix);
        }
        self.record(Durability::Wanted, |ledger| {
            let mut lifted = BTreeSet::new();
            for &prefix in prefixes {
                let automatic = ledger
                    .get((kind, subscriber(prefix.addr())))
                    .filter(|entry| entry.is_automatic());
                lifted
                    .extend(ledger.within(kind, prefix).chain(automatic).map(|entry| entry.prefix));
            }
            changed = lifted
                .iter()
                .filter(|prefix| {
                    ledger.get((kind, **prefix)).is_some_and(|entry| entry.applies(now))
                })
                .count();
            // Another host may hold an entry that this one has not heard of.
            lifted.extend(prefixes);
            lifted
                .into_iter()
                .map(|prefix| Entry::new(kind, prefix, "", &self.bans.host, now).lifted(now))
                .collect()
        })?;
        let ledger = self.bans.ledger();
        let still_covered = prefixes.iter().filter_map(|&prefix| {
            let wider = ledger.covering(kind, prefix).find(|entry| entry.applies(now))?;
            Some(Skipped {
                prefix,
                reason: format!(
                    "the {kind} on {} still covers it; run `{}`",
                    wider.prefix,
                    undo(wider)
                ),
            })
        });
        info!(%kind, prefixes = changed, "lifted");
        Ok(Changed { changed, skipped: still_covered.collect() })
    }

    pub(super) fn ban_impostor(&self, client: IpNet, crawler: &str, rule: AutomaticBans) {
        let (now, mut period) = (clock::now(), None);
        let reason = format!("{} requests as {crawler}, which it is not", rule.after);
        let outcome = self.record(Durability::Wanted, |ledger| {
            let previous = ledger.get((Kind::Ban, client));
            if previous.is_some_and(|entry| entry.applies(now)) {
                return Vec::new();
            }
            let (repeat, length) = rule.next(previous, now);
            period = Some(length);
            vec![Entry {
                repeat,
                ..Entry::new(Kind::Ban, client, &reason, &self.bans.host, now).lasting(period, now)
            }]
        });
        locked(&self.enforcement.strikes).clear(client);
        match (outcome, period) {
            (Err(error), _) => warn!(%client, "{error:#}"),
            (Ok(no_room), _) if !no_room.is_empty() => {
                warn!(%client, "not banned, because the ban map is full; raise --max-bans");
            }
            (_, period) => period
                .into_iter()
                .for_each(|period| info!(%client, crawler, seconds = period.as_secs(), "banned")),
        }
    }

    pub(super) fn expire(&self) -> Result<()> {
        self.bans.change(Durability::Wanted, |ledger| ledger.expired(clock::now())).map(drop)
    }

    /// The newest first.
    pub(super) fn entries(&self, most: usize) -> Entries {
        let (now, ledger) = (clock::now(), self.bans.ledger());
        let [bans, allows] = [Kind::Ban, Kind::Allow].map(|kind| {
            let mut entries: Vec<&Entry> =
                ledger.all().filter(|entry| entry.kind == kind && entry.applies(now)).collect();
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.changed_at));
            entries.into_iter().take(most).cloned().collect()
        });
        Entries { bans, allows }
    }
}

pub fn undo(entry: &Entry) -> String {
    let command = if entry.kind == Kind::Ban { "unban" } else { "allow --remove" };
    format!("bot-filter {command} {}", entry.prefix)
}
