//! Adds up the hours' totals.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use jiff::Timestamp;

use super::rows::{CrawlerRow, Downtime, HostRow, HourRow, RuleRow, TotalRows, Traffic};
use crate::{
    history::{CauseKind, CrawlerCount, Hour, PacketCount, RequestCount, Run, Stop, Totals},
    outcomes::{CauseRow, Stopped, brings_no_visitors},
    policy::identity::crawler::Category,
};

/// Whether it is verified, the crawler, the cause, its name, and whether that is in a dry run.
type CrawlerKey = (bool, String, CauseKind, String, bool);

pub struct Sums {
    rows: TotalRows,
    hosts: HashMap<String, Traffic>,
    crawlers: BTreeMap<CrawlerKey, (Category, Stopped)>,
    /// By their start.
    runs: BTreeMap<Timestamp, Run>,
    packets: BTreeMap<(String, String), (u64, u64)>,
}

impl Traffic {
    fn add(&mut self, count: &RequestCount) {
        self.requests += count.requests;
        self.bytes = self.bytes.saturating_add(count.bytes);
        match &count.group.stop {
            Some(stop) if stop.dry_run => self.would_stop += count.requests,
            Some(_) => self.stopped += count.requests,
            None => {}
        }
    }
}

impl Sums {
    /// Each of today's rules has a row, even if it has stopped nobody.
    pub fn new(rules: &[(String, bool)]) -> Self {
        let mut sums = Self {
            rows: TotalRows::default(),
            hosts: HashMap::default(),
            crawlers: BTreeMap::new(),
            runs: BTreeMap::new(),
            packets: BTreeMap::new(),
        };
        for (name, dry_run) in rules {
            sums.row_of(CauseKind::Rule, name, *dry_run);
        }
        sums
    }

    fn row_of(&mut self, cause: CauseKind, name: &str, dry_run: bool) -> &mut RuleRow {
        let (rows, cause) = if cause.is_a_rules() {
            (&mut self.rows.rules, CauseKind::Rule)
        } else {
            (&mut self.rows.other_causes, cause)
        };
        let index = rows
            .iter()
            .position(|row| (row.cause, row.dry_run, &*row.counts.rule) == (cause, dry_run, name));
        let index = index.unwrap_or_else(|| {
            let counts = CauseRow { rule: name.into(), ..CauseRow::default() };
            rows.push(RuleRow { cause, counts, solved: 0, dry_run });
            rows.len() - 1
        });
        &mut rows[index]
    }

    pub fn add(&mut self, hour: Hour, totals: Totals) {
        let mut traffic = Traffic::default();
        for count in totals.requests {
            traffic.add(&count);
            self.add_requests(count);
        }
        self.rows.timeline.push(HourRow { start: hour.start(), traffic });
        totals.crawlers.into_iter().for_each(|count| self.add_crawler(count));
        for PacketCount { source, action, packets, bytes } in totals.packets {
            let sum = self.packets.entry((source, action)).or_default();
            *sum = (sum.0 + packets, sum.1 + bytes);
        }
        for count in totals.bans {
            self.row_of(count.cause, &count.name, count.dry_run).counts.bans += count.bans;
            let rows = &mut self.rows;
            *(if count.dry_run { &mut rows.dry_run.bans } else { &mut rows.bans_total }) +=
                count.bans;
        }
        for count in totals.solved {
            self.row_of(CauseKind::Rule, &count.rule, false).solved += count.solved;
            self.rows.challenges_solved += count.solved;
        }
        self.rows.events.extend(totals.events);
        self.runs.extend(totals.runs.into_iter().map(|run| (run.started, run)));
    }

    fn add_requests(&mut self, count: RequestCount) {
        let (requests, rows) = (count.requests, &mut self.rows);
        rows.requests += requests;
        rows.bytes = rows.bytes.saturating_add(count.bytes);
        rows.verdicts.entry(count.group.verdict).or_default().add(&count);
        match &count.group.stop {
            None => rows.outcomes.pass += requests,
            Some(stop) if stop.dry_run => {
                rows.outcomes.pass += requests;
                rows.dry_run.stopped.add(stop.outcome, requests);
                rows.dry_run.bytes = rows.dry_run.bytes.saturating_add(count.bytes);
            }
            Some(stop) => rows.outcomes.stopped.add(stop.outcome, requests),
        }
        if let Some(stop) = &count.group.stop {
            let row = &mut self.row_of(stop.cause, &stop.name, stop.dry_run).counts;
            row.stopped.add(stop.outcome, requests);
            row.bytes = row.bytes.saturating_add(count.bytes);
        }
        let mut on_its_host = self.hosts.get(&count.group.host).copied().unwrap_or_default();
        on_its_host.add(&count);
        self.hosts.insert(count.group.host, on_its_host);
    }

    fn add_crawler(&mut self, count: CrawlerCount) {
        let CrawlerCount { crawler, category, verified, stop, requests } = count;
        if verified && stop.as_ref().is_none_or(|stop| stop.dry_run) {
            *self.rows.crawlers_served.entry(crawler.clone()).or_default() += requests;
        }
        if let Some(Stop { cause, name, outcome, dry_run }) = stop {
            let row = self.crawlers.entry((verified, crawler, cause, name, dry_run));
            row.or_insert((category, Stopped::default())).1.add(outcome, requests);
        }
    }

    pub fn add_a_person(&mut self, stop: &Stop) {
        self.row_of(stop.cause, &stop.name, stop.dry_run).counts.people += 1;
    }

    /// When the first run that these hours know of began.
    pub fn first_start(&self) -> Option<Timestamp> {
        self.runs.keys().next().copied()
    }

    /// When the last run that these hours know of last saved.
    pub fn last_save(&self) -> Option<Timestamp> {
        self.runs.values().map(|run| run.until).max()
    }

    pub fn finish(mut self) -> TotalRows {
        let rows = &mut self.rows;
        rows.hosts.extend(self.hosts.into_iter().map(|(host, traffic)| HostRow { host, traffic }));
        rows.hosts.sort_by(|one, other| {
            (other.traffic.requests.cmp(&one.traffic.requests)).then(one.host.cmp(&other.host))
        });
        for ((verified, crawler, cause, rule, dry_run), (category, stopped)) in self.crawlers {
            let list = if verified { &mut rows.crawlers } else { &mut rows.unverified_crawlers };
            list.push(CrawlerRow { crawler, category, cause, rule, stopped, dry_run });
        }
        for list in [&mut rows.crawlers, &mut rows.unverified_crawlers] {
            list.sort_by_key(|row| {
                let is_wanted =
                    (row.category == Category::Search, !brings_no_visitors(row.category));
                Reverse((is_wanted, !row.dry_run, row.stopped.total()))
            });
        }
        for (run, next) in self.runs.values().zip(self.runs.values().skip(1)) {
            let (from, until) = (run.until.min(next.started), next.started);
            rows.downtime.push(Downtime { from, until, crashed: !run.has_ended });
        }
        for ((source, action), (packets, bytes)) in self.packets {
            rows.packets.push(PacketCount { source, action, packets, bytes });
        }
        self.rows
    }
}
