//! Remembers which rules fit each target. A log repeats its targets, and finding the rules is slow.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};

use crate::{
    formats::logs::Record,
    policy::{
        request::Seen,
        rules::{Fitting, Rules},
    },
};

/// So many stay in the processor's cache.
const MAX_KNOWN: usize = 3500;

#[derive(Clone)]
pub struct KnownFittings<'r> {
    rules: &'r Rules,
    hasher: RandomState,
    /// By a keyed 64-bit hash, so that no text is copied.
    known: HashMap<u64, Fitting>,
}

impl<'r> KnownFittings<'r> {
    pub fn new(rules: &'r Rules) -> Self {
        Self { rules, hasher: RandomState::default(), known: HashMap::default() }
    }

    pub fn of(&mut self, record: &Record) -> Fitting {
        // A log has none of the headers that also matter.
        let key = self.hasher.hash_one((&record.host, &record.method, &record.target));
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        let find = || self.rules.fitting(&record.request(Seen::InLog));
        self.known.entry(key).or_insert_with(find).clone()
    }
}
