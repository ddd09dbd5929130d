//! The changes that the operator, the clock and impostors make to bans and allows.

mod book;
mod index;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};

use anyhow::Result;
pub use book::Book;
use book::{COMMAND_LOCK_TIMEOUT, Order};
use ipnet::IpNet;
use tracing::{info, warn};

use super::{current::Current, fleet::Outbox};
pub use crate::policy::bans::changes::undo;
use crate::{
    control::{BanStatus, ChangeReport, Entries, Skipped},
    policy::{
        address::subscriber,
        bans::{
            changes::{Addition, MAX_UNKNOWN_LIFTS, Plan, lift, lift_with_note},
            fleet::merge,
            ledger::{Entry, Kind, Ledger, State},
            protection,
            strikes::{AutomaticBans, Strike, Strikes, Trip, automatic},
        },
        list_set::ListSet,
        rules::RuleBan,
        time::Now,
    },
    system::{clock, sync::locked},
};

/// Nobody waits for these changes to be stored, and `maintain` tries again.
const BACKGROUND_LOCK_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Bans {
    book: Book,
    current: Arc<Current>,
    /// The revision of the allows that the view holds.
    followed_allows: Mutex<u64>,
    /// Strikes are kept here because lifting a ban clears them.
    strikes: Mutex<Strikes>,
    /// `None` if there is no fleet.
    outbox: Option<Outbox>,
}

impl Bans {
    pub fn new(book: Book, current: Arc<Current>) -> Self {
        let outbox = current.view().settings.fixed.fleet.as_ref().map(|_| Outbox::default());
        Self { book, current, followed_allows: Mutex::default(), strikes: Mutex::default(), outbox }
    }

    /// `/check` calls this for each request, so it must never wait.
    pub fn is_banned(&self, address: IpAddr, now: Now) -> bool {
        self.book.index.holds(address, now)
    }

    /// Whether any ban is in force. Like `is_banned`, it never waits.
    pub fn has_bans(&self) -> bool {
        self.book.index.has_bans()
    }

    /// Returns whether this strike was the client's last. `/check` calls this, so it must never wait.
    pub fn add_strike(&self, client: IpNet, settings: AutomaticBans, now: Now) -> bool {
        locked(&self.strikes).add(client, settings, now)
    }

    /// The allows and then the bans that hold an address, in any state.
    pub fn covering(&self, address: IpAddr) -> Vec<Entry> {
        let ledger = self.book.ledger();
        let kinds = [Kind::Allow, Kind::Ban].into_iter();
        kinds.flat_map(|kind| ledger.covering(kind, address.into())).cloned().collect()
    }

    /// `None` if there is no packet filter.
    pub fn in_kernel(&self, address: IpAddr) -> Option<bool> {
        self.book.in_kernel(address)
    }

    pub fn status(&self, trip: Option<Trip>) -> BanStatus {
        BanStatus {
            in_force: self.book.ledger().in_force(Kind::Ban),
            capacity: self.book.capacity,
            overflows: self.book.overflows.load(Ordering::Relaxed),
            breaker: trip.map(|trip| trip.to_string()),
        }
    }

    pub fn warning(&self) -> Option<String> {
        self.book.warning()
    }

    pub fn outbox(&self) -> Option<&Outbox> {
        self.outbox.as_ref()
    }

    /// Changes wait while this is held, but `/check` does not.
    pub fn ledger(&self) -> impl std::ops::Deref<Target = Ledger> {
        self.book.ledger()
    }

    /// Takes in the changes of the fleet's other hosts.
    pub fn merge(&self, arrivals: Vec<Entry>) -> Result<()> {
        let lists = ListSet::from(self.current.view().configured_lists().to_vec());
        let outcome = self.book.change(Order::ApplyFirst, |ledger| {
            let merged = merge(ledger, arrivals, &lists, clock::now());
            let lifted = merged.accepted.iter().filter(|entry| entry.state == State::Lifted);
            self.clear_strikes(lifted.map(|entry| entry.prefix));
            // Only the caller reads the outbox, and not before the change is made.
            if let Some(outbox) = &self.outbox {
                outbox.post(merged.corrections);
            }
            merged.accepted
        });
        self.finish(outcome, BACKGROUND_LOCK_TIMEOUT).map(drop)
    }

    /// Call it only inside a change, so that two calls never overlap.
    fn clear_strikes(&self, prefixes: impl IntoIterator<Item = IpNet>) {
        let clients = Strikes::clients_of(prefixes);
        match clients.prefixes() {
            [] => {}
            [one] if *one == subscriber(one.addr()) => locked(&self.strikes).clear(*one),
            _ => {
                // This takes a pass over the table, which `/check` must not wait for. The strikes
                // that come meanwhile are lost, which can only delay a ban.
                let mut strikes = std::mem::take(&mut *locked(&self.strikes));
                strikes.clear_all(&clients);
                *locked(&self.strikes) = strikes;
            }
        }
    }

    /// Makes a change that starts on this host, and returns the bans for which there was no room.
    fn record(
        &self,
        order: Order,
        lock_timeout: Duration,
        decide: impl FnOnce(&Ledger) -> Vec<Entry>,
    ) -> Result<Vec<IpNet>> {
        let mut changed = Vec::new();
        let outcome = self.book.change(order, |ledger| {
            let entries: Vec<Entry> =
                decide(ledger).into_iter().map(|entry| ledger.supersede(entry)).collect();
            changed.extend(entries.iter().map(Entry::key));
            entries
        });
        if let Some(outbox) = &self.outbox {
            outbox.post(changed);
        }
        if order == Order::StoreFirst {
            return outcome;
        }
        self.finish(outcome, lock_timeout)
    }

    /// Puts a change's allows in force, and only then waits for the disk.
    fn finish<T>(&self, outcome: Result<T>, lock_timeout: Duration) -> Result<T> {
        let followed = self.follow_allows();
        let saved = self.book.save_pending(lock_timeout);
        followed.and(saved).and(outcome)
    }

    /// Allows sit in the immutable tables, so a change to them swaps the program.
    fn follow_allows(&self) -> Result<()> {
        let mut followed = locked(&self.followed_allows);
        let revision = self.book.allows_revision();
        if *followed != revision && self.book.allowed() != *self.current.view().allowed() {
            self.current.replace_allowed(|| self.book.allowed())?;
        }
        *followed = revision;
        Ok(())
    }

    pub fn add(&self, prefixes: &BTreeSet<IpNet>, addition: Addition) -> Result<ChangeReport> {
        let (view, kind, mut plan) = (self.current.view(), addition.kind, Plan::default());
        // Letting someone in must work even with a full disk.
        let order = if kind == Kind::Ban { Order::StoreFirst } else { Order::ApplyFirst };
        let no_room = self.record(order, COMMAND_LOCK_TIMEOUT, |ledger| {
            plan = addition.plan(prefixes, ledger, view.all_lists(), &self.book.host, clock::now());
            std::mem::take(&mut plan.entries)
        })?;
        plan.changed -= no_room.len();
        let capacity = self.book.capacity;
        let reason = format!("not banned, because {capacity} bans are in force; raise --max-bans");
        plan.skipped.extend(no_room.into_iter().map(|prefix| (prefix, reason.clone())));
        info!(%kind, prefixes = plan.changed, replaced = plan.replaced.count, note = addition.note, "added");
        Ok(self.report(plan))
    }

    /// Lifts the entries for each prefix and inside it; with a note, only those that have it.
    pub fn lift(
        &self,
        kind: Kind,
        prefixes: &BTreeSet<IpNet>,
        note: Option<&str>,
    ) -> Result<ChangeReport> {
        let mut plan = Plan::default();
        self.record(Order::ApplyFirst, COMMAND_LOCK_TIMEOUT, |ledger| {
            let (host, now) = (&self.book.host, clock::now());
            if let Some(note) = note {
                plan = lift_with_note(kind, prefixes, note, ledger, host, now);
                self.clear_strikes(plan.entries.iter().map(|entry| entry.prefix));
            } else {
                plan = lift(kind, prefixes, ledger, host, now);
                self.clear_strikes(prefixes.iter().copied());
            }
            std::mem::take(&mut plan.entries)
        })?;
        info!(%kind, prefixes = plan.changed, "lifted");
        Ok(self.report(plan))
    }

    fn report(&self, plan: Plan) -> ChangeReport {
        let Plan { changed, skipped, replaced, kept, unrecorded, .. } = plan;
        let mut warnings = Vec::new();
        if unrecorded > 0 && self.outbox.is_some() {
            warnings.push(format!(
                "{unrecorded} prefixes had no entry on this host and were not sent to the fleet; \
                 if a host that is cut off may hold them, lift {MAX_UNKNOWN_LIFTS} at a time"
            ));
        }
        let skipped = skipped.into_iter().map(|(prefix, reason)| Skipped { prefix, reason });
        ChangeReport { changed, skipped: skipped.collect(), replaced, kept, warnings }
    }

    pub fn ban_impostor(&self, strike: &Strike, settings: AutomaticBans) {
        let (now, client, mut deadline) = (clock::now(), strike.prefix(), None);
        let outcome = self.record(Order::ApplyFirst, BACKGROUND_LOCK_TIMEOUT, |ledger| {
            let previous = ledger.get((Kind::Ban, client));
            if previous.is_some_and(|entry| entry.applies(now)) {
                return Vec::new();
            }
            let ban = settings.ban(strike, previous, &self.book.host, now);
            deadline = ban.deadline;
            vec![ban]
        });
        locked(&self.strikes).clear(client);
        match (outcome, deadline) {
            (Err(error), _) => warn!(%client, "{error:#}"),
            (Ok(no_room), _) if !no_room.is_empty() => {
                warn!(%client, "not banned, because the ban map is full; raise --max-bans");
            }
            (Ok(_), Some(deadline)) => {
                let seconds = deadline.saturating_sub(now.uptime).as_secs();
                info!(%client, crawler = strike.crawler.id, seconds, "banned");
            }
            (Ok(_), None) => {}
        }
    }

    /// Returns the bans that were made, each with its rule and length. `settle` is called once they
    /// are in force, before the wait for the disk.
    pub fn ban_by_rules(
        &self,
        earned: &[(Arc<str>, RuleBan)],
        settle: impl FnOnce(),
    ) -> Vec<(Arc<str>, IpNet, Duration)> {
        let (view, now, mut made) = (self.current.view(), clock::now(), BTreeMap::new());
        let outcome = self.book.change(Order::ApplyFirst, |ledger| {
            let mut entries = Vec::new();
            for (rule, RuleBan { prefix, period, reason }) in earned {
                let previous = ledger.get((Kind::Ban, *prefix));
                let is_banned =
                    made.contains_key(prefix) || previous.is_some_and(|ban| ban.applies(now));
                if is_banned || protection(*prefix, true, view.all_lists()).is_some() {
                    continue;
                }
                let ban = Entry::new(Kind::Ban, *prefix, reason, &self.book.host, now);
                let ban = automatic(ban, *period, previous, now);
                made.insert(
                    *prefix,
                    (rule.clone(), ban.deadline.unwrap_or_default().saturating_sub(now.uptime)),
                );
                entries.push(ledger.supersede(ban));
            }
            entries
        });
        settle();
        if let Some(outbox) = &self.outbox {
            outbox.post(made.keys().map(|prefix| (Kind::Ban, *prefix)).collect::<Vec<_>>());
        }
        match self.finish(outcome, BACKGROUND_LOCK_TIMEOUT) {
            Ok(no_room) => {
                for client in no_room {
                    made.remove(&client);
                    warn!(%client, "not banned, because the ban map is full; raise --max-bans");
                }
            }
            Err(error) => warn!("{error:#}"),
        }
        made.into_iter().map(|(prefix, (rule, period))| (rule, prefix, period)).collect()
    }

    /// Ends the bans and allows whose time is up, and tries again what the disk or the kernel refused.
    pub fn maintain(&self) -> Result<()> {
        let expired = self.book.change(Order::ApplyFirst, |ledger| ledger.expired(clock::now()));
        let followed = self.follow_allows();
        self.book.retry_refused();
        // `status` reports a failure. The log would get it every second.
        let _ = self.book.save_pending(Duration::ZERO);
        followed.and(expired.map(drop))
    }

    /// At most `limit` bans and `limit` allows, newest first.
    pub fn newest(&self, limit: usize) -> Entries {
        let (now, ledger) = (clock::now(), self.book.ledger());
        let [bans, allows] = [Kind::Ban, Kind::Allow].map(|kind| ledger.newest(kind, limit, now));
        Entries { bans, allows }
    }
}
