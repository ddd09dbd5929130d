//! Finds the heaviest keys of a stream, in bounded memory.

use std::{
    borrow::Borrow,
    cmp::Reverse,
    collections::BinaryHeap,
    hash::{BuildHasher, Hash},
    net::IpAddr,
};

use foldhash::{HashMap, HashSet, quality::FixedState};
use serde::Serialize;

use crate::presentation::Extent;

/// A table of texts also forgets when its keys take this much.
const MAX_KEY_BYTES: usize = 5 << 20;
/// A full table keeps one in this many entries for their bytes, however few their requests.
const KEPT_FOR_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Load {
    pub requests: u64,
    pub bytes: u64,
}

impl Load {
    pub fn add(&mut self, bytes: u64) {
        self.requests += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

pub trait Key: Hash + Eq + Ord {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Key for IpAddr {}

impl Key for Box<[u8]> {
    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

/// Counts each key, with a value that is made when the key is first seen. When it is full, it
/// forgets the quieter half, apart from those with the most bytes.
pub struct Heaviest<K, V = ()> {
    entries: HashMap<K, (Load, V)>,
    capacity: usize,
    key_bytes: usize,
    max_undercount: u64,
    max_undercount_bytes: u64,
    /// The keys that were forgotten.
    forgotten: Distinct,
}

impl<K: Key, V> Heaviest<K, V> {
    /// The number of distinct keys stays exact up to `max_distinct`.
    pub fn new(capacity: usize, max_distinct: usize) -> Self {
        let forgotten = Distinct { hashes: HashSet::default(), capacity: max_distinct, level: 0 };
        Self {
            entries: HashMap::default(),
            capacity,
            key_bytes: 0,
            max_undercount: 0,
            max_undercount_bytes: 0,
            forgotten,
        }
    }

    pub fn add<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, bytes: u64, new: impl FnOnce() -> (K, V))
    where
        K: Borrow<Q>,
    {
        if let Some((load, _)) = self.entries.get_mut(key) {
            return load.add(bytes);
        }
        let (key, value) = new();
        self.insert(key, Load { requests: 1, bytes }, value);
    }

    /// Gives the key a row, without counting a request.
    pub fn include(&mut self, key: K, new: impl FnOnce() -> V) {
        if !self.entries.contains_key(&key) {
            self.insert(key, Load::default(), new());
        }
    }

    fn insert(&mut self, key: K, load: Load, value: V) {
        if self.entries.len() >= self.capacity || self.key_bytes > MAX_KEY_BYTES {
            self.forget();
        }
        self.key_bytes += key.heap_bytes();
        self.entries.insert(key, (load, value));
    }

    fn forget(&mut self) {
        let loads = self.entries.values().map(|(load, _)| (load.requests, Reverse(load.bytes)));
        let (mut counts, mut sizes): (Vec<_>, Vec<_>) = loads.unzip();
        let median = *counts.select_nth_unstable(self.entries.len() / 2).1;
        let Reverse(large) = *sizes.select_nth_unstable(self.entries.len() / KEPT_FOR_BYTES).1;
        drop((counts, sizes));
        self.max_undercount += median;
        self.max_undercount_bytes = self.max_undercount_bytes.saturating_add(large);
        // Putting the rest back into the emptied table leaves no tombstones that would make it grow.
        let mut kept = Vec::new();
        for (key, entry) in self.entries.drain() {
            if entry.0.requests > median || entry.0.bytes > large {
                kept.push((key, entry));
            } else {
                self.key_bytes -= key.heap_bytes();
                self.forgotten.add(&key);
            }
        }
        self.entries.extend(kept);
    }

    /// Every entry that was kept, with the most requests first.
    pub fn finish(mut self) -> (Vec<(K, Load, V)>, Extent) {
        let mut extent = Extent::exactly(self.entries.len());
        if self.max_undercount > 0 {
            self.entries.keys().for_each(|key| self.forgotten.add(key));
            extent = Extent {
                total: (self.forgotten.hashes.len() as u64) << self.forgotten.level,
                total_is_estimate: self.forgotten.level > 0,
                exact: false,
                max_undercount: self.max_undercount,
                max_undercount_bytes: self.max_undercount_bytes,
            };
        }
        drop(self.forgotten);
        (
            by_requests(self.entries.into_iter().map(|(key, (load, value))| (key, load, value))),
            extent,
        )
    }
}

/// The entries, with the most requests first.
pub fn by_requests<K: Ord, V>(entries: impl Iterator<Item = (K, Load, V)>) -> Vec<(K, Load, V)> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_unstable_by(|(a, a_load, _), (b, b_load, _)| {
        (Reverse(a_load.requests), a).cmp(&(Reverse(b_load.requests), b))
    });
    entries
}

/// The entries that have any bytes, with the most first. It sorts only as many as are taken.
pub fn by_bytes<K, V>(entries: &[(K, Load, V)]) -> impl Iterator<Item = &(K, Load, V)> {
    let sizes =
        entries.iter().enumerate().map(|(index, (_, load, _))| (load.bytes, Reverse(index)));
    let mut heap: BinaryHeap<_> = sizes.collect();
    let largest_first = std::iter::from_fn(move || heap.pop());
    largest_first.take_while(|(bytes, _)| *bytes > 0).map(|(_, Reverse(index))| &entries[index])
}

/// Counts distinct keys by their hashes. Each time that it is full, it goes on with a sample of
/// half as many.
struct Distinct {
    hashes: HashSet<u64>,
    capacity: usize,
    /// Only the hashes that end with this many zero bits are kept.
    level: u32,
}

impl Distinct {
    fn add(&mut self, key: &impl Hash) {
        let hash = FixedState::default().hash_one(key);
        if hash.trailing_zeros() < self.level {
            return;
        }
        self.hashes.insert(hash);
        if self.hashes.len() >= self.capacity {
            self.level += 1;
            let kept = self.hashes.drain().filter(|hash| hash.trailing_zeros() >= self.level);
            let kept: Vec<u64> = kept.collect();
            self.hashes.extend(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_keeps_its_heavy_keys_and_says_what_it_lost() {
        for (max_distinct, is_estimate) in [(100_000, false), (4096, true)] {
            let mut table = Heaviest::<IpAddr>::new(1000, max_distinct);
            for number in 1..=50_000_u32 {
                for key in [number, 0] {
                    let address = IpAddr::V4(key.into());
                    table.add(&address, 2, || (address, ()));
                }
            }
            let (rows, extent) = table.finish();
            assert_eq!(rows[0].1, Load { requests: 50_000, bytes: 100_000 });
            assert!(!extent.exact && rows.len() <= 1000);
            assert_eq!(extent.total_is_estimate, is_estimate);
            assert!(extent.total.abs_diff(50_001) <= if is_estimate { 2500 } else { 0 });
        }
    }

    #[test]
    fn a_full_table_keeps_a_key_with_one_large_request() {
        let mut table = Heaviest::<IpAddr>::new(1000, 100_000);
        for number in 0..50_000_u32 {
            let address = IpAddr::V4(number.into());
            table.add(&address, if number == 7 { 1 << 30 } else { 100 }, || (address, ()));
        }
        let (rows, extent) = table.finish();
        assert_eq!(by_bytes(&rows).next().unwrap().1, Load { requests: 1, bytes: 1 << 30 });
        assert_eq!(extent.max_undercount_bytes, 100 * extent.max_undercount);
    }
}
