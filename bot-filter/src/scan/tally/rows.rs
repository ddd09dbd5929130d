//! What the tally's tables share: their limits, and the rows that several of them have.

use serde::Serialize;

use super::heaviest::{Load, by_bytes};
use crate::policy::identity::verdict::Verdict;

pub const MAX_PATH_BYTES: usize = 300;

pub const MAX_DISTINCT_ADDRESSES: usize = 1_800_000;

/// How many rows each table shows. Zero is all that were kept.
#[derive(Clone, Copy)]
pub struct Top(pub usize);

impl Top {
    pub fn rows(self) -> usize {
        if self.0 == 0 { usize::MAX } else { self.0 }
    }

    /// Makes the rows that are shown, from entries that are in order of their requests.
    pub fn of<K, V, R>(
        self,
        entries: &[(K, Load, V)],
        row: impl Fn(&(K, Load, V)) -> R,
    ) -> Ranked<R> {
        Ranked {
            by_requests: entries.iter().take(self.rows()).map(&row).collect(),
            by_bytes: by_bytes(entries).take(self.rows()).map(&row).collect(),
        }
    }
}

/// A table's first rows, in each order.
pub struct Ranked<R> {
    pub by_requests: Vec<R>,
    pub by_bytes: Vec<R>,
}

pub fn shown(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into()
}

#[derive(Serialize)]
pub struct PathRow {
    pub path: String,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ByVerdict {
    pub verified: u64,
    pub impostor: u64,
    pub unknown: u64,
    pub exempt: u64,
}

impl ByVerdict {
    pub fn add(&mut self, verdict: Verdict, amount: u64) {
        let count = match verdict {
            Verdict::Verified => &mut self.verified,
            Verdict::Impostor => &mut self.impostor,
            Verdict::Exempt => &mut self.exempt,
            Verdict::Unknown | Verdict::None => &mut self.unknown,
        };
        *count = count.saturating_add(amount);
    }

    pub fn each(self) -> [(Verdict, u64); 4] {
        [
            (Verdict::Verified, self.verified),
            (Verdict::Unknown, self.unknown),
            (Verdict::Exempt, self.exempt),
            (Verdict::Impostor, self.impostor),
        ]
    }

    pub fn of(self, verdict: Verdict) -> u64 {
        self.each().iter().find(|(each, _)| *each == verdict).map_or(0, |(_, count)| *count)
    }

    pub fn total(self) -> u64 {
        self.each().iter().map(|(_, count)| count).sum()
    }
}
