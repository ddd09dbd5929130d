//! Pairs the lines of a followed log with the requests that `/check` was asked about.
//!
//! A line with no partner comes from a site that has no snippet, and the log then counts it. No
//! request may count twice, so every doubt ends in "it was asked about".

use std::{hash::BuildHasher, net::IpAddr, time::Duration};

use foldhash::{HashMap, fast::RandomState};

use crate::request::path::{Path, before_query};

/// A request waits for its line for at least this long, and at most twice as long.
const GENERATION: Duration = Duration::from_mins(10);
/// Only the requests that are in progress, or that no followed log records, stay in the table.
const MAX_KEYS: usize = 100_000;

/// How many requests wait for their line, by key.
type Generation = HashMap<u64, u32>;

#[derive(Default)]
pub struct AskedRequests {
    hasher: RandomState,
    newer: Generation,
    older: Generation,
    newer_since: Duration,
    /// Some requests found no room, so until this uptime any line could be one of theirs.
    in_doubt_until: Duration,
}

impl AskedRequests {
    /// Each request has two keys, and either one pairs it. The address alone serves where the log
    /// writes another path, as after a rewrite. With the path, a line finds its partner even if a
    /// line of another site has taken the first key.
    fn keys(&self, client: IpAddr, target: &str) -> [u64; 2] {
        let path = Path::resolved(before_query(target));
        [self.hasher.hash_one(client), self.hasher.hash_one((client, path.as_bytes()))]
    }

    fn forget_the_oldest(&mut self, uptime: Duration) {
        let age = uptime.saturating_sub(self.newer_since);
        if age >= GENERATION {
            let newer = std::mem::take(&mut self.newer);
            self.older = if age < 2 * GENERATION { newer } else { Generation::default() };
            self.newer_since = uptime;
        }
    }

    pub fn add(&mut self, client: IpAddr, target: &str, uptime: Duration) {
        self.forget_the_oldest(uptime);
        if self.newer.len() >= MAX_KEYS {
            self.in_doubt_until = uptime + GENERATION;
            return;
        }
        for key in self.keys(client, target) {
            *self.newer.entry(key).or_default() += 1;
        }
    }

    /// Returns whether a logged request was, or may have been, asked about.
    pub fn pair(&mut self, client: IpAddr, target: &str, uptime: Duration) -> bool {
        self.forget_the_oldest(uptime);
        let found = self
            .keys(client, target)
            .map(|key| take_one(&mut self.older, key) || take_one(&mut self.newer, key));
        found.contains(&true) || self.is_in_doubt(uptime)
    }

    pub fn is_in_doubt(&self, uptime: Duration) -> bool {
        uptime < self.in_doubt_until
    }
}

fn take_one(generation: &mut Generation, key: u64) -> bool {
    match generation.get_mut(&key) {
        None => return false,
        Some(1) => _ = generation.remove(&key),
        Some(count) => *count -= 1,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(203, 0, 113, 9));
    const START: Duration = Duration::from_hours(1);

    #[test]
    fn each_question_pairs_with_one_line_however_the_log_spells_the_path() {
        let mut asked = AskedRequests::default();
        asked.add(CLIENT, "/post/", START);
        assert!(!asked.pair([203, 0, 113, 8].into(), "/post/", START));
        assert_eq!([(); 2].map(|()| asked.pair(CLIENT, "/index.php", START)), [true, false]);
    }

    #[test]
    fn another_sites_line_does_not_take_a_requests_only_partner() {
        let mut asked = AskedRequests::default();
        asked.add(CLIENT, "/%2Eenv?a", START);
        asked.pair(CLIENT, "/elsewhere", START);
        assert_eq!([(); 2].map(|()| asked.pair(CLIENT, "/.env", START)), [true, false]);
    }

    #[test]
    fn a_question_waits_for_a_whole_generation_and_is_then_forgotten() {
        let mut asked = AskedRequests::default();
        (0..2).for_each(|_| asked.add(CLIENT, "/", START));
        assert!(asked.pair(CLIENT, "/", START + GENERATION));
        assert!(!asked.pair(CLIENT, "/", START + 2 * GENERATION));
    }

    #[test]
    fn with_a_full_table_no_line_counts() {
        let mut asked = AskedRequests::default();
        for number in 0..=MAX_KEYS {
            asked.add(CLIENT, &format!("/{number}"), START);
        }
        assert!(asked.newer.len() <= MAX_KEYS + 1);
        assert!(asked.pair([203, 0, 113, 8].into(), "/", START));
    }
}
