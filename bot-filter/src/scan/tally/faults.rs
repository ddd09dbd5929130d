//! What went wrong with real crawlers' requests, and on which paths.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use super::{
    heaviest::{Heaviest, Key},
    rows::{MAX_PATH_BYTES, Top, shown},
};
use crate::{formats::logs::Record, presentation::Extent, terminal::text::clipped};

const TRACKED_PATHS: usize = 7000;
const MAX_EXAMPLE_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// With the status, which is 4xx or 5xx.
    Error(u16),
    TooLarge,
    BrokeRobots,
}

/// Whether the status says that the site will not or cannot serve the crawler. A 404 says only that
/// one page is gone.
pub fn turns_away(status: u16) -> bool {
    matches!(status, 403 | 429 | 500..600)
}

/// Requests of a verified crawler that have something wrong in common.
#[derive(Clone, Serialize)]
pub struct Incident {
    pub crawler: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub requests: u64,
    /// A target with the commonest path.
    pub example: String,
    /// Whether the site gives this answer on purpose.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub intended: bool,
}

/// A crawler's verified requests that got 4xx or 5xx.
#[derive(Default, Serialize)]
pub struct Errors {
    pub requests: u64,
    /// The requests of each day, by status.
    pub days: BTreeMap<Date, BTreeMap<u16, u64>>,
    /// Those that got 403, 429 or 5xx come first, and then the commonest.
    pub paths: Vec<ErrorRow>,
    /// How many such rows were kept.
    pub paths_total: u64,
}

#[derive(Serialize)]
pub struct ErrorRow {
    pub path: String,
    pub status: u16,
    pub requests: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct FaultyPath {
    /// The index of the crawler's row.
    crawler: usize,
    fault: Fault,
    path: Vec<u8>,
}

impl Key for FaultyPath {
    fn heap_bytes(&self) -> usize {
        self.path.len()
    }
}

/// Each path has its first target, if that says more than the path does.
type Paths = Heaviest<FaultyPath, Option<String>>;

pub struct Faults {
    /// By the index of the crawler's row. Each has its first target, until a commoner one is known.
    incidents: BTreeMap<(usize, Fault), Incident>,
    /// There are two tables, so that no flood of 404s pushes a 503 out.
    turned_away: Paths,
    others: Paths,
    /// The key of the latest look-up, whose memory serves the next.
    key: FaultyPath,
}

impl Default for Faults {
    fn default() -> Self {
        let table = || Heaviest::new(TRACKED_PATHS, TRACKED_PATHS);
        let key = FaultyPath { crawler: 0, fault: Fault::TooLarge, path: Vec::new() };
        Self { incidents: BTreeMap::new(), turned_away: table(), others: table(), key }
    }
}

/// What the faults add up to.
pub struct FoundFaults {
    /// In order of crawler and status.
    pub incidents: Vec<(Fault, Incident)>,
    /// How complete the crawlers' paths with errors are.
    pub extent: Extent,
}

impl Faults {
    pub fn add(&mut self, index: usize, crawler: &str, fault: Fault, record: &Record) {
        let target = || shown(&clipped(&record.target, MAX_EXAMPLE_BYTES));
        let status = if let Fault::Error(status) = fault { Some(status) } else { None };
        let first = || Incident {
            crawler: crawler.into(),
            status,
            requests: 0,
            example: target(),
            intended: false,
        };
        self.incidents.entry((index, fault)).or_insert_with(first).requests += 1;
        if !record.target.is_empty() {
            let key = &mut self.key;
            (key.crawler, key.fault) = (index, fault);
            clipped(record.path(), MAX_PATH_BYTES)[..].clone_into(&mut key.path);
            let table = if status.is_some_and(turns_away) {
                &mut self.turned_away
            } else {
                &mut self.others
            };
            table.add(key, 0, || (key.clone(), (key.path != *record.target).then(target)));
        }
    }

    /// Adds the paths to `errors`, which are in the order of the crawlers' rows.
    pub fn finish(mut self, errors: &mut [&mut Errors], top: Top) -> FoundFaults {
        let [(turned_away, first), (others, second)] =
            [self.turned_away, self.others].map(Heaviest::finish);
        let mut commonest = BTreeMap::new();
        for (FaultyPath { crawler, fault, path }, load, target) in
            turned_away.into_iter().chain(others)
        {
            commonest
                .entry((crawler, fault))
                .or_insert_with(|| target.unwrap_or_else(|| shown(&path)));
            let Fault::Error(status) = fault else { continue };
            let errors = &mut *errors[crawler];
            errors.paths_total += 1;
            if errors.paths.len() < top.rows() {
                errors.paths.push(ErrorRow { path: shown(&path), status, requests: load.requests });
            }
        }
        for (key, incident) in &mut self.incidents {
            if let Some(target) = commonest.remove(key) {
                incident.example = target;
            }
        }
        let mut incidents: Vec<_> =
            self.incidents.into_iter().map(|((_, fault), incident)| (fault, incident)).collect();
        incidents.sort_by(|(_, a), (_, b)| (&a.crawler, a.status).cmp(&(&b.crawler, b.status)));
        let extent = Extent {
            total: errors.iter().map(|errors| errors.paths_total).sum(),
            exact: first.exact && second.exact,
            max_undercount: first.max_undercount.max(second.max_undercount),
            ..Extent::exactly(0)
        };
        FoundFaults { incidents, extent }
    }
}
