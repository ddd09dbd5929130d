//! What each crawler asked for, and what it got.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::Serialize;

use super::{
    heaviest::Heaviest,
    rows::{ByVerdict, MAX_PATH_BYTES, PathRow, Top, cut, shown},
};
use crate::{
    formats::logs::Record,
    policy::identity::{
        crawler::{Category, Crawler},
        verdict::{Judgement, Verdict},
    },
    presentation::Extent,
};

/// Googlebot reads this much of a file for Search, unless it is a PDF.
const GOOGLEBOT_MAX_BYTES: u64 = 2 << 20;
const MAX_DAYS: usize = 4000;
const MAX_EXAMPLE_BYTES: usize = 2048;
const MEDIA: [&str; 14] = [
    "pdf", "jpg", "jpeg", "png", "gif", "webp", "avif", "mp3", "mp4", "webm", "zip", "gz", "xml",
    "iso",
];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Devices {
    pub smartphone: u64,
    pub desktop: u64,
}

#[derive(Serialize)]
pub struct CrawlerRow {
    pub crawler: String,
    pub category: Category,
    #[serde(flatten)]
    pub requests: ByVerdict,
    pub bytes: ByVerdict,
    /// The evidence of one of its `unknown` requests.
    pub unknown_because: Option<String>,
    /// This and the rest count its verified requests.
    pub statuses: BTreeMap<u16, u64>,
    pub days: BTreeMap<Date, u64>,
    pub paths: Vec<PathRow>,
    /// How many of its paths were kept.
    pub paths_total: u64,
    /// Only Googlebot has them.
    pub devices: Option<Devices>,
}

/// Requests of a verified crawler that have something wrong in common.
#[derive(Clone, Serialize)]
pub struct Incident {
    pub crawler: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub requests: u64,
    pub example: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// With the status, which is 403 or 5xx.
    TurnedAway(u16),
    Limited,
    TooLarge,
    BrokeRobots,
}

pub struct Crawlers {
    places: HashMap<String, usize>,
    rows: Vec<CrawlerRow>,
    /// Each key is a row's place, in two bytes, and then a path.
    paths: Heaviest<Box<[u8]>>,
    key: Vec<u8>,
    incidents: BTreeMap<(usize, Fault), Incident>,
}

impl Default for Crawlers {
    fn default() -> Self {
        Self {
            places: HashMap::default(),
            rows: Vec::new(),
            paths: Heaviest::new(57_000, 28_000),
            key: Vec::new(),
            incidents: BTreeMap::new(),
        }
    }
}

impl Crawlers {
    fn place_of(&mut self, crawler: &Crawler) -> usize {
        if let Some(place) = self.places.get(&crawler.id) {
            return *place;
        }
        self.places.insert(crawler.id.clone(), self.rows.len());
        self.rows.push(CrawlerRow {
            crawler: crawler.id.clone(),
            category: crawler.category,
            requests: ByVerdict::default(),
            bytes: ByVerdict::default(),
            unknown_because: None,
            statuses: BTreeMap::new(),
            days: BTreeMap::new(),
            paths: Vec::new(),
            paths_total: 0,
            devices: (crawler.id == "googlebot").then(Devices::default),
        });
        self.rows.len() - 1
    }

    pub fn add(&mut self, crawler: &Crawler, record: &Record, judgement: &Judgement) {
        let place = self.place_of(crawler);
        let row = &mut self.rows[place];
        row.requests.add(judgement.verdict, 1);
        row.bytes.add(judgement.verdict, record.bytes);
        match judgement.verdict {
            Verdict::Unknown => {
                row.unknown_because.get_or_insert_with(|| judgement.evidence.to_string());
            }
            Verdict::Verified => self.add_verified(place, record),
            _ => {}
        }
    }

    fn add_verified(&mut self, place: usize, record: &Record) {
        let row = &mut self.rows[place];
        if record.status != 0 {
            *row.statuses.entry(record.status).or_default() += 1;
        }
        if let Some(day) = record.time.map(day_of)
            && (row.days.len() < MAX_DAYS || row.days.contains_key(&day))
        {
            *row.days.entry(day).or_default() += 1;
        }
        let is_googlebot = row.devices.is_some();
        if let Some(devices) = &mut row.devices {
            let is_phone = memchr::memmem::find(&record.agent, b"Mobile").is_some();
            *if is_phone { &mut devices.smartphone } else { &mut devices.desktop } += 1;
        }
        if !record.target.is_empty() {
            self.key.clear();
            self.key.extend(u16::try_from(place).unwrap_or(u16::MAX).to_be_bytes());
            self.key.extend(cut(record.path(), MAX_PATH_BYTES));
            self.paths.add(&*self.key, record.bytes, || (self.key[..].into(), ()));
        }
        let fault = match record.status {
            403 | 500..600 => Fault::TurnedAway(record.status),
            429 => Fault::Limited,
            200 if is_googlebot
                && record.bytes > GOOGLEBOT_MAX_BYTES
                && !is_media(record.path()) =>
            {
                Fault::TooLarge
            }
            _ => return,
        };
        self.add_incident(place, fault, record);
    }

    pub fn add_violation(&mut self, crawler: &Crawler, record: &Record) {
        let place = self.place_of(crawler);
        self.add_incident(place, Fault::BrokeRobots, record);
    }

    fn add_incident(&mut self, place: usize, fault: Fault, record: &Record) {
        let first = || Incident {
            crawler: self.rows[place].crawler.clone(),
            status: matches!(fault, Fault::TurnedAway(_) | Fault::Limited).then_some(record.status),
            requests: 0,
            example: shown(cut(&record.target, MAX_EXAMPLE_BYTES)),
        };
        self.incidents.entry((place, fault)).or_insert_with(first).requests += 1;
    }

    /// In order of crawler and status.
    pub fn incidents(&self, is_chosen: impl Fn(Fault) -> bool) -> Vec<Incident> {
        let chosen = self.incidents.iter().filter(|((_, fault), _)| is_chosen(*fault));
        let mut incidents: Vec<Incident> = chosen.map(|(_, incident)| incident.clone()).collect();
        incidents.sort_by(|a, b| (&a.crawler, a.status).cmp(&(&b.crawler, b.status)));
        incidents
    }

    /// The rows, busiest first, and the extent of their paths.
    pub fn finish(mut self, top: Top) -> (Vec<CrawlerRow>, Extent) {
        let (paths, extent) = self.paths.finish();
        for (key, load, ()) in paths {
            let Some((place, path)) = key.split_first_chunk() else { continue };
            let row = &mut self.rows[usize::from(u16::from_be_bytes(*place))];
            row.paths_total += 1;
            if row.paths.len() < top.rows() {
                row.paths.push(PathRow { path: shown(path), load });
            }
        }
        self.rows.sort_by_key(|row| (Reverse(row.requests.total()), row.crawler.clone()));
        (self.rows, extent)
    }
}

fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// Whether the path is of a kind that has another limit than a page has.
fn is_media(path: &[u8]) -> bool {
    let extension = path.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
    MEDIA.iter().any(|media| media.as_bytes().eq_ignore_ascii_case(extension))
}
