//! Keeps the ledger and its copies in step: the engine's index, the kernel's maps and the database.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::{
        Arc, Mutex, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use tracing::warn;

use crate::{
    config::Fixed,
    kernel::{BanMaps, Filter, HostMaps, PinnedAllows},
    policy::{
        bans::{
            fleet::Membership,
            ledger::{Entry, Key, Kind, Ledger, State},
            recovery::{Pinned, recover},
            room::fit,
        },
        engine::Engine,
        prefixes::PrefixSet,
        protection::learned::{Finding, Lesson},
    },
    store::{self, Store, Stored},
    system::{clock, sync::locked},
};

/// How long a command waits for another program to unlock the database. Its client waits 30 s.
pub const COMMAND_LOCK_TIMEOUT: Duration = Duration::from_secs(15);

/// The locks are taken in the order of the fields.
pub struct Book {
    /// Held for the whole of a change, so that changes take turns.
    storage: Mutex<Storage>,
    /// Write-locked until the engine and the kernel have a change too, so that whatever a command
    /// shows is already in force. It is never write-locked across the disk, and `/check` does not
    /// read it.
    ledger: RwLock<Ledger>,
    /// `None` if there is no packet filter.
    kernel: Mutex<Option<KernelCopy>>,
    /// Why the latest attempt to store the pending changes failed.
    save_error: Mutex<Option<String>>,
    load_error: Option<String>,
    allows_revision: AtomicU64,
    pub engine: Arc<Engine>,
    /// What was stored of the fleet at the start, with its name.
    pub membership: Option<(String, Membership)>,
    pub capacity: usize,
    pub host: String,
    /// How many bans were evicted or turned down for want of room.
    pub overflows: AtomicU64,
}

struct Storage {
    store: Store,
    /// The entries that have changed or been forgotten since they were last stored.
    pending: BTreeSet<Key>,
    pending_lessons: BTreeMap<(Finding, IpNet), Lesson>,
    pending_membership: Option<(String, Membership)>,
}

struct KernelCopy {
    bans: BanMaps,
    allows: PinnedAllows,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Nothing changes unless it has been stored.
    StoreFirst,
    /// The change applies at once, and `save_pending` stores it.
    ApplyFirst,
}

impl Book {
    /// Fails only if the database stays locked. Other trouble with it becomes a warning.
    pub fn load(fixed: &Fixed, engine: Arc<Engine>) -> Result<Self> {
        let (store, mut ledger) = (Store::new(&fixed.state_dir), Ledger::default());
        let (stored, load_error) = match store.load(clock::now()) {
            Ok(stored) => (stored, None),
            Err(error) if store::is_locked(&error) => {
                return Err(error.context("close the program that holds the database open"));
            }
            Err(error) => (Stored::default(), Some(format!("{error:#}"))),
        };
        for entry in stored.entries {
            ledger.put(entry);
        }
        for entry in ledger.expired(clock::now()) {
            ledger.put(entry);
        }
        engine.bans_changed(&ledger, in_force(&ledger, Kind::Ban).map(|(prefix, _)| prefix));
        for lesson in stored.lessons {
            engine.restore(lesson);
        }
        Ok(Self {
            storage: Mutex::new(Storage {
                store,
                pending: BTreeSet::new(),
                pending_lessons: BTreeMap::new(),
                pending_membership: None,
            }),
            kernel: Mutex::new(None),
            engine,
            membership: stored.membership,
            ledger: RwLock::new(ledger),
            save_error: Mutex::new(None),
            load_error,
            allows_revision: AtomicU64::new(0),
            capacity: fixed.installation.max_bans as usize,
            host: fixed.host.clone(),
            overflows: AtomicU64::new(0),
        })
    }

    /// Restores the pinned bans and allows that the database has lost, and fills the kernel's maps.
    pub fn enforce_in(&self, filter: &mut Filter) -> Result<()> {
        let (mut bans, allows) = (filter.ban_maps()?, filter.pinned_allows());
        let (now, pinned_bans) = (clock::now(), bans.all()?);
        for (kind, pinned) in [(Kind::Allow, &allows.read()?), (Kind::Ban, &pinned_bans)] {
            self.change_at_the_start(|ledger| recover(kind, pinned, ledger, &self.host, now))?;
        }
        if let Err(error) = self.save_pending(Duration::ZERO) {
            warn!("{error:#}");
        }
        let ledger = self.ledger();
        let count = ledger.in_force(Kind::Ban);
        ensure!(count <= self.capacity, "{count} bans are stored; raise --max-bans");
        bans.make_room(count, || filter.enlarge_ban_maps().map(Some))?;
        let known = in_force(&ledger, Kind::Ban).chain(pinned_bans);
        let prefixes: BTreeSet<IpNet> = known.map(|(prefix, _)| prefix).collect();
        allows.write(&in_force(&ledger, Kind::Allow).collect::<Vec<_>>())?;
        bans.sync(&ledger, &Vec::from_iter(prefixes))?;
        *locked(&self.kernel) = Some(KernelCopy { bans, allows });
        Ok(())
    }

    /// Has the kernel's maps enlarged if the ledger has outgrown them. It is called within a change.
    pub fn make_room(
        &self,
        ledger: &Ledger,
        enlarge: impl FnOnce() -> Result<Option<HostMaps>>,
    ) -> Result<()> {
        match locked(&self.kernel).as_mut() {
            Some(kernel) => kernel.bans.make_room(ledger.in_force(Kind::Ban), enlarge),
            None => Ok(()),
        }
    }

    pub fn ledger(&self) -> RwLockReadGuard<'_, Ledger> {
        self.ledger.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn allowed(&self) -> Arc<PrefixSet> {
        allowed_in(&self.ledger())
    }

    /// A number that rises with each change to the allows.
    pub fn allows_revision(&self) -> u64 {
        self.allows_revision.load(Ordering::Acquire)
    }

    /// Whether the kernel holds a ban on the address. `None` if there is no packet filter.
    pub fn in_kernel(&self, address: IpAddr) -> Option<bool> {
        Some(locked(&self.kernel).as_ref()?.bans.holds(address, clock::now().uptime))
    }

    pub fn warning(&self) -> Option<String> {
        let refused = locked(&self.kernel).as_ref().and_then(|kernel| kernel.bans.warning());
        let errors = [self.load_error.clone(), locked(&self.save_error).clone(), refused];
        errors.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
    }

    /// For the time before the kernel's maps are filled.
    pub fn change_at_the_start(&self, decide: impl FnOnce(&Ledger) -> Vec<Entry>) -> Result<()> {
        self.change(Order::ApplyFirst, decide, |_| Ok(())).map(drop)
    }

    /// Puts the entries that `decide` returns, and returns the bans for which there was no room.
    ///
    /// `prepare` tells the kernel whom to trust, and makes room in its maps. It comes before the
    /// kernel hears of any new ban, so that nobody who outranks one loses a packet. It is called even
    /// if nothing has changed. Like `decide`, it is handed the ledger, which it must not lock again.
    pub fn change(
        &self,
        order: Order,
        decide: impl FnOnce(&Ledger) -> Vec<Entry>,
        prepare: impl FnOnce(&Ledger) -> Result<()>,
    ) -> Result<Vec<IpNet>> {
        let mut storage = locked(&self.storage);
        let ledger = self.ledger();
        let fitted = fit(&ledger, decide(&ledger), self.capacity, clock::now());
        self.overflows.fetch_add(fitted.overflows, Ordering::Relaxed);
        let changed: BTreeSet<Key> = fitted.entries.iter().map(Entry::key).collect();
        let mut forgotten = ledger.forgettable(self.capacity, clock::now());
        forgotten.retain(|key| !changed.contains(key));
        if changed.is_empty() && forgotten.is_empty() {
            return prepare(&ledger).map(|()| fitted.no_room);
        }
        drop(ledger);
        match order {
            Order::StoreFirst => {
                storage.store.save(&fitted.entries, &forgotten, COMMAND_LOCK_TIMEOUT)?;
            }
            Order::ApplyFirst => storage.pending.extend(changed.iter().chain(&forgotten)),
        }
        self.apply(fitted.entries, &forgotten, prepare)?;
        Ok(fitted.no_room)
    }

    /// Changes the ledger, and then the index and the kernel where an entry is or was in force.
    fn apply(
        &self,
        entries: Vec<Entry>,
        forgotten: &[Key],
        prepare: impl FnOnce(&Ledger) -> Result<()>,
    ) -> Result<()> {
        let (mut bans, mut allows_changed) = (Vec::new(), false);
        let mut ledger = self.ledger.write().unwrap_or_else(PoisonError::into_inner);
        for entry in entries {
            if entry.state == State::InForce || ledger.is_in_force(entry.key()) {
                match entry.kind {
                    Kind::Ban => bans.push(entry.prefix),
                    Kind::Allow => allows_changed = true,
                }
            }
            ledger.put(entry);
        }
        for key in forgotten {
            ledger.remove(*key);
        }
        if allows_changed {
            self.allows_revision.fetch_add(1, Ordering::Release);
        }

        self.engine.bans_changed(&ledger, bans.iter().copied());
        let prepared = prepare(&ledger);

        let mut kernel = locked(&self.kernel);
        let Some(kernel) = kernel.as_mut() else { return prepared };
        let synced = kernel.bans.sync(&ledger, &bans);
        if allows_changed {
            kernel.allows.write(&in_force(&ledger, Kind::Allow).collect::<Vec<_>>())?;
        }
        prepared.and(synced)
    }

    /// Offers the kernel the bans that it has refused.
    pub fn retry_refused(&self) {
        let ledger = self.ledger();
        if let Some(kernel) = locked(&self.kernel).as_mut() {
            kernel.bans.retry(&ledger);
        }
    }

    /// `save_pending` stores them.
    pub fn note_lessons(&self, lessons: &[Lesson]) {
        let keyed = lessons.iter().map(|lesson| ((lesson.finding, lesson.prefix), *lesson));
        locked(&self.storage).pending_lessons.extend(keyed);
    }

    /// `save_pending` stores it, after the changes that it speaks of.
    pub fn note_membership(&self, name: String, membership: Membership) {
        locked(&self.storage).pending_membership = Some((name, membership));
    }

    /// Stores the changes that are so far only in memory. After a failure they stay pending.
    pub fn save_pending(&self, lock_timeout: Duration) -> Result<()> {
        let saved = locked(&self.storage).save(self, lock_timeout).context(
            "a change is in force, but only until a restart, unless it can be stored later",
        );
        *locked(&self.save_error) = saved.as_ref().err().map(|error| format!("{error:#}"));
        saved
    }
}

impl Storage {
    fn save(&mut self, book: &Book, lock_timeout: Duration) -> Result<()> {
        if !self.pending.is_empty() {
            let ledger = book.ledger();
            let entries = self.pending.iter().filter_map(|key| ledger.get(*key));
            let forgotten = self.pending.iter().filter(|key| ledger.get(**key).is_none());
            self.store.save(entries, forgotten, lock_timeout)?;
            self.pending.clear();
        }
        if !self.pending_lessons.is_empty() {
            self.store.save_lessons(self.pending_lessons.values(), lock_timeout)?;
            self.pending_lessons.clear();
        }
        if let Some(membership) = &self.pending_membership {
            self.store.save_membership(membership, lock_timeout)?;
            self.pending_membership = None;
        }
        Ok(())
    }
}

pub fn allowed_in(ledger: &Ledger) -> Arc<PrefixSet> {
    Arc::new(in_force(ledger, Kind::Allow).map(|(prefix, _)| prefix).collect())
}

fn in_force(ledger: &Ledger, kind: Kind) -> impl Iterator<Item = Pinned> {
    let entries = ledger.of_kind(kind).filter(|entry| entry.state == State::InForce);
    entries.map(|entry| (entry.prefix, entry.deadline))
}
