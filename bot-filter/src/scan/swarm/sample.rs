//! Keeps what a sample of a log's addresses asked for. A small log is kept whole.
//!
//! An address is in the sample by its hash, with all of its requests. So what is true of one in the
//! sample, such as that it fetched no style, is true of it in the whole log.

use std::{hash::BuildHasher, net::IpAddr};

use foldhash::{HashMap, quality::FixedState};

use crate::{
    formats::logs::Record,
    outcomes::Sign,
    policy::{protection::census, request::resource::FileType},
    scan::batch::Request,
};

/// This is just under a size at which a hash table doubles.
const MAX_ADDRESSES: usize = 14_000;
const MAX_PAGES: usize = 50_000;
/// An address that has sent more is no part of a swarm, and a limit can stop it.
const A_FEW_REQUESTS: u32 = 50;
const MAX_TARGET_BYTES: usize = 200;

/// A request for a page below the top of the site, which the site has.
pub struct DeepPage {
    pub second: Option<i64>,
    pub target: Box<str>,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Sender {
    requests: u32,
    /// It has shown that it is no browser, or that it is a person's or a useful one.
    is_cleared: bool,
    /// It was served a style, a script or a page's image.
    pub is_a_person: bool,
    /// The first few.
    pub pages: Vec<DeepPage>,
}

impl Sender {
    pub fn is_light(&self) -> bool {
        self.requests <= A_FEW_REQUESTS
    }

    pub fn may_be_of_a_swarm(&self) -> bool {
        !self.is_cleared && self.is_light() && !self.pages.is_empty()
    }

    fn is_known_well_enough(&self) -> bool {
        // A person's pages set the budget, and come among many requests for styles and images.
        let enough = if self.is_a_person { 10 * A_FEW_REQUESTS } else { A_FEW_REQUESTS };
        self.requests > enough || self.pages.len() >= A_FEW_REQUESTS as usize
    }
}

#[derive(Default)]
pub struct Sample {
    senders: HashMap<IpAddr, Sender>,
    pages: usize,
    /// Only the addresses whose hashes end with this many zero bits are kept.
    level: u32,
}

fn zero_bits(address: IpAddr) -> u32 {
    FixedState::default().hash_one(address).trailing_zeros()
}

/// Scanners also come in thousands, but they ask for the front page or for what is not there.
fn is_for_a_deep_page(record: &Record) -> bool {
    let path = record.path();
    let is_deep =
        path.len() < record.target.len() || path.get(1..).is_some_and(|rest| rest.contains(&b'/'));
    is_deep
        && matches!(&*record.method, b"GET" | b"")
        && !matches!(record.status, 400 | 404 | 405 | 410)
        && FileType::of(path).is_none()
}

impl Sample {
    #[inline]
    pub fn add(&mut self, Request { record, client, claims, is_masked, .. }: &Request) {
        if zero_bits(client.address) < self.level || *is_masked {
            return;
        }
        let sender = self.senders.entry(client.address).or_default();
        sender.requests = sender.requests.saturating_add(1);
        if sender.is_known_well_enough() {
            return;
        }
        if !sender.is_cleared {
            let (claims, sign) = (claims.as_deref().unwrap_or_default(), Sign::in_request(record));
            sender.is_cleared =
                sign.is_some() || census::browser(&record.agent, claims, 0).is_none();
            sender.is_a_person = sign == Some(Sign::Person);
        }
        if is_for_a_deep_page(record) {
            let target = &record.target[..record.target.len().min(MAX_TARGET_BYTES)];
            sender.pages.push(DeepPage {
                second: record.time.map(jiff::Timestamp::as_second),
                target: String::from_utf8_lossy(target).into(),
                bytes: record.bytes,
            });
            self.pages += 1;
        }
        while self.senders.len() >= MAX_ADDRESSES || self.pages > MAX_PAGES {
            self.halve();
        }
    }

    fn halve(&mut self) {
        self.level += 1;
        // Putting the rest back into the emptied table leaves no tombstones that would make it grow.
        let kept = self.senders.drain().filter(|(address, _)| zero_bits(*address) >= self.level);
        let kept: Vec<_> = kept.collect();
        self.pages = kept.iter().map(|(_, sender)| sender.pages.len()).sum();
        self.senders.extend(kept);
    }

    /// How many addresses of the log each one in the sample stands for.
    pub fn scale(&self) -> u64 {
        1 << self.level
    }

    pub fn senders(&self) -> impl Iterator<Item = &Sender> {
        self.senders.values()
    }
}
