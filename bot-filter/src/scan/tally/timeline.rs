//! Requests over time, in periods that widen as the log's span grows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::rows::ByVerdict;
use crate::{policy::identity::verdict::Verdict, presentation::page::span_without_strays};

const MAX_PERIODS: usize = 120;
/// Each divides the next, so periods merge exactly.
const PERIOD_SECONDS: [i64; 9] =
    [60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400, 364 * 86_400, 364_000 * 86_400];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    #[serde(flatten)]
    pub claims: ByVerdict,
    /// The requests that claim no crawler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub none: Option<u64>,
}

impl Counts {
    pub fn of(self, verdict: Verdict) -> u64 {
        if verdict == Verdict::None { self.none.unwrap_or(0) } else { self.claims.of(verdict) }
    }

    fn add(&mut self, verdict: Verdict, requests: u64) {
        match verdict {
            Verdict::None => *self.none.get_or_insert(0) += requests,
            _ => self.claims.add(verdict, requests),
        }
    }
}

#[derive(Serialize)]
pub struct Period {
    pub start: Timestamp,
    #[serde(flatten)]
    pub requests: Counts,
}

pub struct Timeline {
    /// An index into `PERIOD_SECONDS`.
    width: usize,
    periods: BTreeMap<i64, Counts>,
}

impl Timeline {
    pub fn new(min_period_seconds: i64) -> Self {
        let width = PERIOD_SECONDS.partition_point(|seconds| *seconds < min_period_seconds);
        Self { width, periods: BTreeMap::new() }
    }

    pub fn period_seconds(&self) -> i64 {
        PERIOD_SECONDS[self.width]
    }

    fn period_at(&mut self, second: i64) -> &mut Counts {
        self.periods.entry(second - second.rem_euclid(self.period_seconds())).or_default()
    }

    pub fn add(&mut self, time: Timestamp, verdict: Verdict) {
        self.period_at(time.as_second()).add(verdict, 1);
        while self.periods.len() > MAX_PERIODS {
            self.widen();
        }
    }

    /// Widens the periods until they fit a chart, with the empty ones between them. A few lines with
    /// far dates widen nothing.
    pub fn fit_span(&mut self) {
        let total = |(start, counts): (&i64, &Counts)| {
            (*start, counts.claims.total() + counts.of(Verdict::None))
        };
        let totals = self.periods.iter().map(total).collect();
        let Some(span) = span_without_strays(&totals, self.period_seconds()) else { return };
        let periods = |seconds| span.end().div_euclid(seconds) - span.start().div_euclid(seconds);
        while periods(self.period_seconds()) >= i64::try_from(MAX_PERIODS).unwrap_or(0) {
            self.widen();
        }
    }

    fn widen(&mut self) {
        self.width += 1;
        for (start, counts) in std::mem::take(&mut self.periods) {
            let period = self.period_at(start);
            let claims = counts.claims.each().into_iter();
            for (verdict, requests) in claims.chain(counts.none.map(|none| (Verdict::None, none))) {
                period.add(verdict, requests);
            }
        }
    }

    pub fn periods(&self) -> Vec<Period> {
        let period = |(start, requests): (&i64, &Counts)| {
            Some(Period { start: Timestamp::from_second(*start).ok()?, requests: *requests })
        };
        self.periods.iter().filter_map(period).collect()
    }
}
