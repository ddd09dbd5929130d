//! Keeps the ledger, the kernel's maps and the stored copy in step.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Result;
use ipnet::IpNet;
use tracing::warn;

use super::locked;
use crate::{
    clock,
    config::Fixed,
    kernel::BanMaps,
    policy::{
        ledger::{self, Entry, Key, Kind, Ledger, State},
        prefixes::PrefixSet,
    },
    store::Store,
};

pub struct Bans {
    /// Write-locked only while memory changes, never across the disk or the kernel.
    ledger: RwLock<Ledger>,
    /// Held for the whole of a change.
    backing: Mutex<Backing>,
    pub capacity: usize,
    pub host: String,
    /// Bans that were evicted or turned down for want of room.
    pub overflows: AtomicU64,
    pub load_error: Option<String>,
}

struct Backing {
    store: Store,
    kernel: Option<BanMaps>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Nothing changes unless it is stored.
    Required,
    /// The change applies at once; an error says that it will not outlive the daemon.
    Wanted,
}

impl Bans {
    pub fn load(fixed: &Fixed) -> Self {
        let (store, mut ledger) = (Store::new(&fixed.state_dir), Ledger::default());
        let stored = store.load(clock::now()).map_err(|error| format!("{error:#}"));
        let load_error =
            stored.map(|entries| entries.into_iter().for_each(|entry| ledger.put(entry))).err();
        ledger.expired(clock::now()).into_iter().for_each(|entry| ledger.put(entry));
        Self {
            ledger: RwLock::new(ledger),
            backing: Mutex::new(Backing { store, kernel: None }),
            capacity: fixed.installation.max_bans as usize,
            host: fixed.host.clone(),
            overflows: AtomicU64::new(0),
            load_error,
        }
    }

    /// Fills the kernel's maps. A pinned ban that the store has lost is taken back.
    pub fn enforce_in(&self, mut kernel: BanMaps) -> Result<()> {
        let (now, pinned) = (clock::now(), kernel.all()?);
        let lost =
            pinned.iter().filter(|(prefix, _)| self.ledger().get((Kind::Ban, *prefix)).is_none());
        let recovered = lost.map(|&(prefix, deadline)| {
            let left = deadline.map(|deadline| deadline.saturating_sub(now.uptime));
            Entry::new(Kind::Ban, prefix, "recovered from the kernel", &self.host, now)
                .lasting(left, now)
        });
        let recovered = recovered.filter(|entry| entry.applies(now)).collect();
        if let Err(error) = self.change(Durability::Wanted, |_| recovered) {
            warn!("{error:#}");
        }
        let ledger = self.ledger();
        let count = ledger.in_force(Kind::Ban);
        anyhow::ensure!(count <= self.capacity, "{count} bans are stored; raise --max-bans");
        let stored = ledger
            .all()
            .filter(|entry| entry.kind == Kind::Ban && entry.state == State::InForce)
            .map(|entry| entry.prefix);
        let prefixes: BTreeSet<IpNet> =
            stored.chain(pinned.iter().map(|(prefix, _)| *prefix)).collect();
        kernel.sync(&ledger, &Vec::from_iter(prefixes))?;
        locked(&self.backing).kernel = Some(kernel);
        Ok(())
    }

    pub fn ledger(&self) -> RwLockReadGuard<'_, Ledger> {
        self.ledger.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn allowed(&self) -> Arc<PrefixSet> {
        let ledger = self.ledger();
        let everywhere = [IpNet::V4(<_>::default()), IpNet::V6(<_>::default())];
        let allows = everywhere.into_iter().flat_map(|family| ledger.within(Kind::Allow, family));
        Arc::new(
            allows
                .filter(|entry| entry.state == State::InForce)
                .map(|entry| entry.prefix)
                .collect(),
        )
    }

    /// `None` if there is no packet filter.
    pub fn in_kernel(&self, address: std::net::IpAddr) -> Option<bool> {
        Some(locked(&self.backing).kernel.as_ref()?.holds(address, clock::now().uptime))
    }

    /// Puts the entries that `decide` returns, and returns the prefixes for which there was no room.
    pub fn change(
        &self,
        durability: Durability,
        decide: impl FnOnce(&Ledger) -> Vec<Entry>,
    ) -> Result<Vec<IpNet>> {
        let mut backing = locked(&self.backing);
        let ledger = self.ledger();
        let (entries, no_room) = self.fit(&ledger, decide(&ledger));
        let forgotten = ledger.forgettable(self.capacity, clock::now());
        drop(ledger);
        let changed: BTreeSet<Key> = entries.iter().map(Entry::key).collect();
        let forgotten: Vec<Key> =
            forgotten.into_iter().filter(|key| !changed.contains(key)).collect();
        if entries.is_empty() && forgotten.is_empty() {
            return Ok(no_room);
        }
        if durability == Durability::Required {
            backing.store.save(&entries, &forgotten)?;
        }
        for some in entries.chunks(1024) {
            let mut ledger = self.ledger.write().unwrap_or_else(PoisonError::into_inner);
            for entry in some {
                ledger.put(entry.clone());
            }
        }
        for key in &forgotten {
            self.ledger.write().unwrap_or_else(PoisonError::into_inner).remove(*key);
        }
        let bans: Vec<IpNet> = changed
            .iter()
            .filter(|(kind, _)| *kind == Kind::Ban)
            .map(|(_, prefix)| *prefix)
            .collect();
        backing.kernel.as_mut().map(|kernel| kernel.sync(&self.ledger(), &bans)).transpose()?;
        if durability == Durability::Wanted {
            anyhow::Context::context(
                backing.store.save(&entries, &forgotten),
                "the change is in force, but only until a restart",
            )?;
        }
        Ok(no_room)
    }

    /// Makes room for new bans by ending the automatic ones that are nearest to expiry.
    fn fit(&self, ledger: &Ledger, entries: Vec<Entry>) -> (Vec<Entry>, Vec<IpNet>) {
        let (now, changed): (_, BTreeSet<Key>) =
            (clock::now(), entries.iter().map(Entry::key).collect());
        let mut evictable = ledger.evictable().filter(|entry| !changed.contains(&entry.key()));
        let mut room = self.capacity.saturating_sub(ledger.in_force(Kind::Ban));
        let (mut fitted, mut no_room) = (Vec::new(), Vec::new());
        for entry in entries {
            let is_new = entry.kind == Kind::Ban
                && entry.state == State::InForce
                && ledger.get(entry.key()).is_none_or(|old| old.state != State::InForce);
            if is_new && room == 0 {
                self.overflows.fetch_add(1, Ordering::Relaxed);
                let Some(evicted) = evictable.next() else {
                    no_room.push(entry.prefix);
                    continue;
                };
                fitted.push(Entry { expires_at: Some(now.wall), ..ledger::ended(evicted, now) });
            }
            room = room.saturating_sub(is_new.into());
            fitted.push(entry);
        }
        (fitted, no_room)
    }
}
