//! What each crawler asked for, and what it got.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::Serialize;

use super::{
    faults::{Errors, Fault, Faults, FoundFaults},
    heaviest::Heaviest,
    rows::{ByVerdict, MAX_PATH_BYTES, PathRow, Top, shown},
};
use crate::{
    formats::logs::Record,
    policy::identity::{
        crawler::{Category, Crawler},
        verdict::{Judgement, Verdict},
    },
    presentation::Extent,
    terminal::text::clipped,
};

/// Googlebot reads this much of a file for Search, unless it is a PDF.
const GOOGLEBOT_MAX_BYTES: u64 = 2 << 20;
const MAX_DAYS: usize = 4000;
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
    pub paths_by_bytes: Vec<PathRow>,
    /// How many of its paths were kept.
    pub paths_total: u64,
    pub errors: Errors,
    /// Only Googlebot has them.
    pub devices: Option<Devices>,
}

/// What the crawlers add up to.
pub struct FoundCrawlers {
    /// The busiest comes first.
    pub rows: Vec<CrawlerRow>,
    pub path_extent: Extent,
    pub faults: FoundFaults,
}

pub struct Crawlers {
    places: HashMap<String, usize>,
    rows: Vec<CrawlerRow>,
    /// Each key is a row's place, in two bytes, and then a path.
    paths: Heaviest<Box<[u8]>>,
    key: Vec<u8>,
    faults: Faults,
}

impl Default for Crawlers {
    fn default() -> Self {
        Self {
            places: HashMap::default(),
            rows: Vec::new(),
            paths: Heaviest::new(57_000, 28_000),
            key: Vec::new(),
            faults: Faults::default(),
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
            paths_by_bytes: Vec::new(),
            paths_total: 0,
            errors: Errors::default(),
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
        let is_an_error = (400..600).contains(&record.status);
        row.errors.requests += u64::from(is_an_error);
        if let Some(day) = record.time.map(day_of)
            && (row.days.len() < MAX_DAYS || row.days.contains_key(&day))
        {
            *row.days.entry(day).or_default() += 1;
            if is_an_error {
                *row.errors.days.entry(day).or_default().entry(record.status).or_default() += 1;
            }
        }
        let is_googlebot = row.devices.is_some();
        if let Some(devices) = &mut row.devices {
            let is_phone = memchr::memmem::find(&record.agent, b"Mobile").is_some();
            *if is_phone { &mut devices.smartphone } else { &mut devices.desktop } += 1;
        }
        if !record.target.is_empty() {
            self.key.clear();
            self.key.extend(u16::try_from(place).unwrap_or(u16::MAX).to_be_bytes());
            self.key.extend_from_slice(&clipped(record.path(), MAX_PATH_BYTES));
            self.paths.add(&*self.key, record.bytes, || (self.key[..].into(), ()));
        }
        let fault = match record.status {
            status if is_an_error => Fault::Error(status),
            200 if is_googlebot
                && record.bytes > GOOGLEBOT_MAX_BYTES
                && !is_media(record.path()) =>
            {
                Fault::TooLarge
            }
            _ => return,
        };
        self.faults.add(place, &row.crawler, fault, record);
    }

    pub fn add_violation(&mut self, crawler: &Crawler, record: &Record) {
        let place = self.place_of(crawler);
        self.faults.add(place, &crawler.id, Fault::BrokeRobots, record);
    }

    pub fn finish(mut self, top: Top) -> FoundCrawlers {
        let (paths, path_extent) = self.paths.finish();
        let mut paths_of_each = vec![Vec::new(); self.rows.len()];
        for (key, load, ()) in &paths {
            let Some((place, path)) = key.split_first_chunk() else { continue };
            paths_of_each[usize::from(u16::from_be_bytes(*place))].push((path, *load, ()));
        }
        for (row, paths) in self.rows.iter_mut().zip(paths_of_each) {
            let ranked = top.of(&paths, |&(path, load, ())| PathRow { path: shown(path), load });
            (row.paths, row.paths_by_bytes) = (ranked.by_requests, ranked.by_bytes);
            row.paths_total = paths.len() as u64;
        }
        let mut errors: Vec<&mut Errors> =
            self.rows.iter_mut().map(|row| &mut row.errors).collect();
        let faults = self.faults.finish(&mut errors, top);
        self.rows.sort_by_key(|row| (Reverse(row.requests.total()), row.crawler.clone()));
        FoundCrawlers { rows: self.rows, path_extent, faults }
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
