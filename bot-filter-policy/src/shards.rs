//! A table of a fixed size that is split by key, so that threads rarely wait for each other.

use std::{
    hash::{BuildHasher, Hash},
    sync::{Mutex, MutexGuard, PoisonError},
};

use foldhash::fast::FixedState;
use quick_cache::unsync::Cache;

const SHARDS: usize = 16;
/// A shard with this many keys will probably fill up.
const BUSY: usize = 256;

/// When a shard is full, a key that came once makes way before one that keeps coming.
pub struct Shards<K, V>([Mutex<Cache<K, V>>; SHARDS]);

/// Ignores poisoning, because a panic while one request is answered must not fail all the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Eq + Hash, V: Copy + Default> Shards<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(std::array::from_fn(|_| Mutex::new(Cache::new(capacity / SHARDS))))
    }

    #[expect(clippy::cast_possible_truncation, reason = "any bits of the hash will do")]
    fn shard(&self, key: &K) -> MutexGuard<'_, Cache<K, V>> {
        locked(&self.0[FixedState::default().hash_one(key) as usize % SHARDS])
    }

    pub fn get(&self, key: &K) -> V {
        self.shard(key).peek(key).copied().unwrap_or_default()
    }

    pub fn update<T>(&self, key: K, change: impl FnOnce(&mut V) -> T) -> T {
        let mut shard = self.shard(&key);
        if let Some(mut value) = shard.get_mut(&key) {
            return change(&mut value);
        }
        let mut value = V::default();
        let outcome = change(&mut value);
        // Shards that grow side by side leave holes in the heap, so a busy one grows only once more.
        if shard.len() == BUSY {
            let capacity = usize::try_from(shard.capacity()).unwrap_or_default();
            shard.reserve(capacity.saturating_sub(BUSY));
        }
        shard.insert(key, value);
        outcome
    }

    pub fn remove(&self, key: &K) {
        self.shard(key).remove(key);
    }

    pub fn retain(&self, keeps: impl Fn(&K) -> bool) {
        for shard in &self.0 {
            locked(shard).retain(|key, _| keeps(key));
        }
    }
}
