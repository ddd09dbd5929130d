//! The entries whose changes wait to be sent to the fleet.

use std::{collections::BTreeSet, sync::Mutex};

use tokio::sync::Notify;

use crate::{policy::bans::ledger::Key, system::sync::locked};

#[derive(Default)]
pub struct Outbox {
    keys: Mutex<BTreeSet<Key>>,
    pub posted: Notify,
}

impl Outbox {
    pub fn post(&self, keys: impl IntoIterator<Item = Key>) {
        locked(&self.keys).extend(keys);
        self.posted.notify_one();
    }

    pub fn take(&self, count: usize) -> Vec<Key> {
        let mut keys = locked(&self.keys);
        std::iter::from_fn(|| keys.pop_first()).take(count).collect()
    }

    pub fn len(&self) -> usize {
        locked(&self.keys).len()
    }
}
