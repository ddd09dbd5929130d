//! The changes that the operator, the clock, the engine and the fleet make to bans and allows.

mod book;
mod outbox;

use std::{
    collections::BTreeSet,
    net::IpAddr,
    sync::{Arc, Mutex, Weak, atomic::Ordering},
    time::Duration,
};

use anyhow::Result;
pub use book::Book;
use book::{COMMAND_LOCK_TIMEOUT, Order, allowed_in};
use ipnet::IpNet;
pub use outbox::Outbox;
use tracing::{info, warn};

use super::current::Current;
use crate::{
    control::{BanStatus, ChangeReport, Entries, Skipped},
    kernel::interface,
    policy::{
        bans::{
            automatic::{self, EarnedBan, take_back},
            changes::{Addition, MAX_UNKNOWN_LIFTS, Plan, lift, lift_with_note},
            fleet::{Membership, merge},
            ledger::{Entry, Key, Kind, Ledger, State},
        },
        list_set::ListSet,
        protection::{Protection, learned::Lesson},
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
    /// The lists that the automatic bans were last checked against.
    checked_lists: Mutex<Weak<ListSet>>,
    /// `None` if there is no fleet.
    outbox: Option<Outbox>,
}

impl Bans {
    pub fn new(book: Book, current: Arc<Current>) -> Self {
        let outbox = current.view().settings.fixed.fleet.as_ref().map(|_| Outbox::default());
        Self {
            book,
            current,
            followed_allows: Mutex::default(),
            checked_lists: Mutex::default(),
            outbox,
        }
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

    /// `breaker` says why automatic bans have stopped, if they have.
    pub fn status(&self, breaker: Option<&str>) -> BanStatus {
        BanStatus {
            in_force: self.book.ledger().in_force(Kind::Ban),
            capacity: self.book.capacity,
            overflows: self.book.overflows.load(Ordering::Relaxed),
            breaker: breaker.map(String::from),
        }
    }

    pub fn warning(&self) -> Option<String> {
        self.book.warning()
    }

    pub fn outbox(&self) -> Option<&Outbox> {
        self.outbox.as_ref()
    }

    /// It waits for a change to reach the kernel. Changes wait while it is held, but `/check` does not.
    pub fn ledger(&self) -> impl std::ops::Deref<Target = Ledger> {
        self.book.ledger()
    }

    /// At most `limit` bans and `limit` allows, newest first.
    pub fn newest(&self, limit: usize) -> Entries {
        let (now, ledger) = (clock::now(), self.book.ledger());
        let [bans, allows] = [Kind::Ban, Kind::Allow].map(|kind| ledger.newest(kind, limit, now));
        Entries { bans, allows }
    }

    /// Makes a change, and returns the bans for which there was no room.
    fn change(
        &self,
        order: Order,
        decide: impl FnOnce(&Ledger, Protection, Now) -> Vec<Entry>,
    ) -> Result<Vec<IpNet>> {
        let decide = |ledger: &Ledger| {
            let (view, now) = (self.current.view(), clock::now());
            decide(ledger, self.book.engine.protection(view.verifier().judge(now)), now)
        };
        let prepare_the_kernel = |ledger: &Ledger| {
            let trusted = self.trust(ledger);
            trusted.and(self.book.make_room(ledger, || self.current.enlarge_ban_maps()))
        };
        self.book.change(order, decide, prepare_the_kernel)
    }

    /// Makes a change that starts on this host, and so goes to the fleet.
    fn share(
        &self,
        order: Order,
        decide: impl FnOnce(&Ledger, Protection, Now) -> Vec<Entry>,
    ) -> Result<Vec<IpNet>> {
        let mut changed = Vec::new();
        let outcome = self.change(order, |ledger, protection, now| {
            let entries = decide(ledger, protection, now);
            changed.extend(entries.iter().map(Entry::key));
            entries
        });
        self.post(changed);
        outcome
    }

    fn post(&self, keys: Vec<Key>) {
        if let Some(outbox) = self.outbox.as_ref().filter(|_| !keys.is_empty()) {
            outbox.post(keys);
        }
    }

    /// Waits for the disk, even if the change has failed in part.
    fn saved<T>(&self, outcome: Result<T>, lock_timeout: Duration) -> Result<T> {
        self.book.save_pending(lock_timeout).and(outcome)
    }

    /// Whom the kernel trusts sits in the immutable tables, so a change to it swaps the program.
    fn trust(&self, ledger: &Ledger) -> Result<()> {
        let (view, mut followed) = (self.current.view(), locked(&self.followed_allows));
        let revision = self.book.allows_revision();
        let allowed =
            if *followed == revision { view.allowed().clone() } else { allowed_in(ledger) };
        let crawlers = view.crawlers_to_trust(&self.book.engine);
        if allowed != *view.allowed() || crawlers != *view.trusted_crawlers() {
            self.current.replace_trusted(allowed, crawlers)?;
        }
        *followed = revision;
        Ok(())
    }
}

/// The operator's commands.
impl Bans {
    pub fn add(&self, prefixes: &BTreeSet<IpNet>, addition: Addition) -> Result<ChangeReport> {
        let (kind, mut plan) = (addition.kind, Plan::default());
        // Letting someone in must work even with a full disk.
        let order = if kind == Kind::Ban { Order::StoreFirst } else { Order::ApplyFirst };
        let mut no_room = self.share(order, |ledger, protection, now| {
            plan = addition.plan(prefixes, ledger, protection, &self.book.host, now);
            plan.changes(ledger)
        });
        if order == Order::ApplyFirst {
            no_room = self.saved(no_room, COMMAND_LOCK_TIMEOUT);
        }
        let (no_room, capacity) = (no_room?, self.book.capacity);
        plan.changed -= no_room.len();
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
        let (mut plan, Book { engine, host, .. }) = (Plan::default(), &self.book);
        let outcome = self.share(Order::ApplyFirst, |ledger, _, now| {
            if let Some(note) = note {
                plan = lift_with_note(kind, prefixes, note, ledger, host, now);
                engine.lifted(plan.entries.iter().map(|entry| entry.prefix));
            } else {
                plan = lift(kind, prefixes, ledger, host, now);
                engine.lifted(prefixes.iter().copied());
            }
            plan.changes(ledger)
        });
        self.saved(outcome, COMMAND_LOCK_TIMEOUT)?;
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
}

/// The changes that nobody waits for.
impl Bans {
    /// Puts earned bans in force, and returns the entries that were made for them.
    pub fn ban(&self, earned: &[EarnedBan]) -> Vec<Entry> {
        let mut made = Vec::new();
        let outcome = self.share(Order::ApplyFirst, |ledger, protection, now| {
            made = automatic::entries(earned, ledger, protection, &self.book.host, now);
            made.clone()
        });
        // From the moment that a ban is in the ledger, `unban` must be able to lift it.
        for ban in earned {
            self.book.engine.settle(ban);
        }
        match self.saved(outcome, BACKGROUND_LOCK_TIMEOUT) {
            Ok(no_room) => {
                for client in &no_room {
                    warn!(%client, "not banned, because the ban map is full; raise --max-bans");
                }
                made.retain(|entry| no_room.binary_search(&entry.prefix).is_err());
            }
            Err(error) => warn!("{error:#}"),
        }
        made
    }

    /// Stores what the engine has learned, and takes back the bans that it shows to be harmful.
    pub fn learn(&self, lessons: &[Lesson]) -> Result<()> {
        self.book.note_lessons(lessons);
        let outcome = self.take_back(|ledger| {
            let around = |lesson: &Lesson| ledger.overlapping(Kind::Ban, lesson.prefix);
            let keys: BTreeSet<Key> = lessons.iter().flat_map(around).map(Entry::key).collect();
            keys.into_iter().filter_map(|key| ledger.get(key)).collect()
        });
        // `status` reports a failure. The log would get it for each crawler.
        let _ = self.book.save_pending(BACKGROUND_LOCK_TIMEOUT);
        outcome
    }

    fn take_back(&self, choose: impl FnOnce(&Ledger) -> Vec<&Entry>) -> Result<()> {
        let outcome = self.share(Order::ApplyFirst, |ledger, protection, now| {
            let changes = take_back(choose(ledger), ledger, protection, now);
            log_the_taken_back(&changes);
            changes
        });
        outcome.map(drop)
    }

    /// Takes in the changes of the fleet's other hosts.
    pub fn merge(&self, arrivals: Vec<Entry>) -> Result<()> {
        let mut corrections = Vec::new();
        let outcome = self.change(Order::ApplyFirst, |ledger, protection, now| {
            let merged = merge(ledger, arrivals, protection, now);
            let lifted = merged.accepted.iter().filter(|entry| entry.state == State::Lifted);
            self.book.engine.lifted(lifted.map(|entry| entry.prefix));
            log_the_taken_back(&merged.accepted);
            corrections = merged.corrections;
            merged.accepted
        });
        self.post(corrections);
        self.saved(outcome, BACKGROUND_LOCK_TIMEOUT).map(drop)
    }

    /// Ends the entries that the fleet has lifted and forgotten while this host was away.
    pub fn end_the_lifted(&self, turned_down: &[Key], membership: Membership) -> Result<()> {
        let outcome = self.change(Order::ApplyFirst, |ledger, _, now| {
            let ended = membership.end_the_lifted(turned_down, ledger, now);
            info!(entries = ended.len(), "ended what the fleet lifted while this host was away");
            ended
        });
        self.saved(outcome, BACKGROUND_LOCK_TIMEOUT).map(drop)
    }

    /// What this host had stored of the fleet with this name when it started.
    pub fn membership(&self, fleet: &str) -> Membership {
        let stored = self.book.membership.as_ref().filter(|(name, _)| name == fleet);
        stored.map(|(_, membership)| *membership).unwrap_or_default()
    }

    pub fn note_membership(&self, fleet: String, membership: Membership) {
        self.book.note_membership(fleet, membership);
    }

    /// Ends the entries whose time is up, checks the automatic bans against any new list or address
    /// of this host's, and tries again what the disk or the kernel refused.
    pub fn maintain(&self) -> Result<()> {
        let mut outcome =
            self.change(Order::ApplyFirst, |ledger, _, now| ledger.expired(now)).map(drop);
        let lists = Arc::downgrade(self.current.view().verifier().lists());
        let earlier_lists = std::mem::replace(&mut *locked(&self.checked_lists), lists.clone());
        if self.book.engine.own_addresses(interface::own_addresses())
            || !earlier_lists.ptr_eq(&lists)
        {
            outcome = outcome.and(self.take_back(|ledger| ledger.automatic().collect()));
        }
        self.book.retry_refused();
        // `status` reports a failure. The log would get it twice a second.
        let _ = self.book.save_pending(Duration::ZERO);
        outcome
    }
}

fn log_the_taken_back(changes: &[Entry]) {
    for ended in changes.iter().filter(|change| change.was_taken_back()) {
        info!(client = %ended.prefix, "no longer banned, because it holds someone who is spared");
    }
}
