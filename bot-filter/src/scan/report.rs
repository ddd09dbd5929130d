//! The finished report. Its fields are the keys of `scan --json`.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    files::Files,
    replay::ReplayReport,
    swarm::Swarm,
    tally::{CrawlerRow, Fault, Incident, Load, Period, Tables, Tally, Top},
};
use crate::{
    control::NetworkReport,
    policy::{identity::verdict::Verdict, networks::Networks},
    presentation::Extent,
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

#[derive(Serialize)]
pub struct Report {
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<ReplayReport>,
    pub findings: Vec<String>,
    pub swarm: Option<Swarm>,
    pub lines: u64,
    pub skipped: u64,
    /// `None` for a file of which no line could be read.
    pub formats: BTreeMap<String, Option<String>>,
    /// What is left after `--since` and its like.
    #[serde(flatten)]
    pub total: Load,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub traffic: BTreeMap<Verdict, Load>,
    #[serde(flatten)]
    pub heaviest: Tables,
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
    pub fn new(mut tally: Tally, files: &Files, networks: &Networks, top: Top) -> Self {
        let traffic = tally.traffic();
        let total = Load {
            requests: traffic.values().map(|load| load.requests).sum(),
            bytes: traffic.values().fold(0, |sum, load| load.bytes.saturating_add(sum)),
        };
        let (heaviest, mut tables) = tally.others.finish(top, networks);
        let (impostors, impostor_extent) = tally.impostors.finish();
        let impostors =
            impostors.into_iter().take(top.rows()).map(|(address, load, claim)| Impostor {
                address,
                crawler: claim.crawler.id.clone(),
                load,
                browser_traffic: tally.browsers.has(address),
                reason: claim.reason.to_string(),
                network: NetworkReport::new(networks.find(address)),
            });
        let turned_away = tally.crawlers.incidents(|fault| matches!(fault, Fault::TurnedAway(_)));
        let [limited, too_large, robots_violations] =
            [Fault::Limited, Fault::TooLarge, Fault::BrokeRobots]
                .map(|chosen| tally.crawlers.incidents(|fault| fault == chosen));
        let (crawlers, path_extent) = tally.crawlers.finish(top);
        tables.extend([("impostors", impostor_extent), ("crawler_paths", path_extent)]);
        tally.all_over_time.fit_span();
        let [claims, timeline] = [tally.claims_over_time, tally.all_over_time].map(|timeline| {
            Timeline { period_seconds: timeline.period_seconds(), periods: timeline.periods() }
        });
        Self {
            warnings: Vec::new(),
            replay: None,
            findings: Vec::new(),
            swarm: None,
            lines: files.read() + files.skipped(),
            skipped: files.skipped(),
            formats: files.formats(),
            total,
            first: tally.span.map(|(first, _)| first),
            last: tally.span.map(|(_, last)| last),
            verdicts: traffic.iter().map(|(verdict, load)| (*verdict, load.requests)).collect(),
            traffic,
            heaviest,
            tables,
            networks_missing: None,
            crawlers,
            impostors: impostors.collect(),
            impostors_total: impostor_extent.total,
            turned_away,
            limited,
            too_large,
            robots_violations,
            robots_errors: tally.robots_errors,
            claims,
            timeline,
            note: NOTE,
        }
    }
}
