//! The finished report. Its fields are the keys of `scan --json`.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    files::Files,
    filter::Filter,
    leaders::Leaders,
    replay::ReplayReport,
    swarm::Swarm,
    tally::{AddressKind, CrawlerRow, Fault, Incident, Load, Period, Tables, Tally, Top},
};
use crate::{
    control::NetworkReport,
    policy::{identity::verdict::Verdict, networks::Networks},
    presentation::{Extent, Step},
};

const NOTE: &str = "Old lines are judged by today's lists and DNS: an address that a crawler has \
                    since given up shows as an impostor.";

#[derive(Serialize)]
pub struct Impostor {
    pub address: IpAddr,
    pub crawler: String,
    #[serde(flatten)]
    pub load: Load,
    pub browser_traffic: bool,
    pub reason: String,
    pub network: Option<NetworkReport>,
}

#[derive(Serialize)]
pub struct Timeline {
    pub period_seconds: i64,
    pub periods: Vec<Period>,
}

/// The rows with the most bytes, for each table that is in order of requests.
#[derive(Serialize)]
pub struct ByBytes {
    #[serde(flatten)]
    pub tables: Tables,
    pub impostors: Vec<Impostor>,
}

/// The part of the log that `--since` and its like have selected.
#[derive(Serialize)]
pub struct Selection {
    pub flags: String,
    pub whole_log: Load,
    #[serde(skip)]
    pub names_crawlers: bool,
}

/// What a report is made from, beside the tally.
pub struct Sources<'a> {
    pub files: &'a Files,
    pub filter: &'a Filter,
    pub networks: &'a Networks,
    pub kind_of: &'a dyn Fn(IpAddr) -> Option<AddressKind>,
    pub swarm: Option<Swarm>,
}

#[derive(Serialize)]
pub struct Report {
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<ReplayReport>,
    /// The first names the heaviest, by requests and by bytes.
    pub findings: Vec<String>,
    pub next_steps: Vec<Step>,
    pub leaders: Leaders,
    pub swarm: Option<Swarm>,
    pub lines: u64,
    pub skipped: u64,
    /// `None` for a file of which no line could be read.
    pub formats: BTreeMap<String, Option<String>>,
    pub filter: Option<Selection>,
    /// What is left after `--since` and its like.
    #[serde(flatten)]
    pub total: Load,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub traffic: BTreeMap<Verdict, Load>,
    #[serde(flatten)]
    pub heaviest: Tables,
    pub by_bytes: ByBytes,
    /// How complete each table is.
    pub tables: BTreeMap<&'static str, Extent>,
    /// Why networks are not named, if they are not.
    pub networks_missing: Option<String>,
    pub crawlers: Vec<CrawlerRow>,
    pub impostors: Vec<Impostor>,
    pub impostors_total: u64,
    pub turned_away: Vec<Incident>,
    pub limited: Vec<Incident>,
    pub too_large: Vec<Incident>,
    pub robots_violations: Vec<Incident>,
    pub robots_errors: u64,
    /// The claims over time.
    #[serde(flatten)]
    pub claims: Timeline,
    /// All requests over time.
    pub timeline: Timeline,
    pub note: &'static str,
}

impl Report {
    pub fn new(mut tally: Tally, sources: Sources, top: Top) -> Self {
        let Sources { files, filter, networks, kind_of, swarm } = sources;
        let (traffic, total) = (tally.traffic(), tally.total());
        let others = tally.others.finish(top, networks, kind_of);
        let (impostors, impostor_extent) = tally.impostors.finish();
        let impostors = top.of(&impostors, |&(address, load, ref claim)| Impostor {
            address,
            crawler: claim.crawler.id.clone(),
            load,
            browser_traffic: tally.browsers.has(address),
            reason: claim.reason.to_string(),
            network: NetworkReport::new(networks.find(address)),
        });
        let crawlers = tally.crawlers.finish(top);
        let incidents = |is_chosen: fn(Fault) -> bool| {
            let chosen = crawlers.faults.incidents.iter().filter(|(fault, _)| is_chosen(*fault));
            chosen.map(|(_, incident)| incident.clone()).collect()
        };
        let mut tables = others.extents;
        tables.extend([
            ("impostors", impostor_extent),
            ("crawler_paths", crawlers.path_extent),
            ("error_paths", crawlers.faults.extent),
        ]);
        tally.all_over_time.fit_span();
        let [claims, timeline] = [tally.claims_over_time, tally.all_over_time].map(|timeline| {
            Timeline { period_seconds: timeline.period_seconds(), periods: timeline.periods() }
        });
        Self {
            warnings: Vec::new(),
            replay: None,
            findings: Vec::new(),
            next_steps: Vec::new(),
            leaders: Leaders::new(&crawlers.rows, swarm.as_ref(), others.clients, others.hidden),
            swarm,
            lines: files.read() + files.skipped(),
            skipped: files.skipped(),
            formats: files.formats(),
            filter: filter.flags().map(|flags| Selection {
                flags,
                whole_log: files.load(),
                names_crawlers: filter.names_crawlers(),
            }),
            total,
            first: tally.span.map(|(first, _)| first),
            last: tally.span.map(|(_, last)| last),
            verdicts: traffic.iter().map(|(verdict, load)| (*verdict, load.requests)).collect(),
            traffic,
            heaviest: others.by_requests,
            by_bytes: ByBytes { tables: others.by_bytes, impostors: impostors.by_bytes },
            tables,
            networks_missing: None,
            crawlers: crawlers.rows,
            impostors: impostors.by_requests,
            impostors_total: impostor_extent.total,
            turned_away: incidents(|fault| matches!(fault, Fault::Error(403 | 500..))),
            limited: incidents(|fault| fault == Fault::Error(429)),
            too_large: incidents(|fault| fault == Fault::TooLarge),
            robots_violations: incidents(|fault| fault == Fault::BrokeRobots),
            robots_errors: tally.robots_errors,
            claims,
            timeline,
            note: NOTE,
        }
    }

    pub fn names_crawlers(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.names_crawlers)
    }

    /// What a heavy client has a large share of. Among one crawler's requests, any client may have.
    pub fn basis(&self) -> Load {
        let filter = self.filter.as_ref().filter(|filter| filter.names_crawlers);
        filter.map_or(self.total, |filter| filter.whole_log)
    }
}
