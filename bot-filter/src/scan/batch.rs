//! Everything that can be worked out for a chunk's lines alone, and so on any core.

use std::net::IpAddr;

use foldhash::HashMap;

use super::{filter::Filter, fittings::KnownFittings, source::Chunk};
use crate::{
    formats::{
        logs,
        logs::{Parts, Reader, Record, Unreadable},
    },
    logs::{Claims, KnownClaims},
    outcomes::Sign,
    policy::{
        identity::{catalog::Catalog, judge::Judge, verdict::Evidence},
        networks::{Networks, Owner},
        request::{self, Seen, client::Client},
        rules::{Fitting, Rules},
    },
};

const MAX_REMEMBERED_OWNERS: usize = 3500;

pub struct Request<'a, 'n> {
    pub record: Record<'a>,
    pub client: Client,
    pub claims: Claims,
    pub owner: Owner<'n>,
    /// This and `fitting` are worked out only for a replay.
    pub sign: Option<Sign>,
    pub fitting: Fitting,
    /// It is set once the lines around it have been seen.
    pub is_masked: bool,
    /// Its address is a proxy's or a local one, and so says nothing of who sent it.
    pub is_hidden: bool,
}

impl Request<'_, '_> {
    /// The request, as the engine takes it.
    pub fn seen(&self, seen: Seen) -> request::Request<'_> {
        request::Request { is_masked: self.is_masked, ..self.record.request(seen) }
    }
}

pub struct Skipped<'a> {
    /// Its place among the chunk's lines, from zero.
    pub index: u64,
    pub cause: Unreadable,
    pub line: &'a [u8],
}

pub struct Batch<'a, 'n> {
    pub chunk: &'a Chunk,
    pub counts: LineCounts,
    pub requests: Vec<Request<'a, 'n>>,
    pub skipped: Vec<Skipped<'a>>,
    /// How many requests do not show their client, for each reason.
    pub hidden: Vec<(Evidence, u64)>,
    /// The addresses of the browsers that `--crawler` left out. An impostor may be one of them.
    pub browsers_left_out: Vec<IpAddr>,
}

/// Each thread has one.
#[derive(Clone)]
pub struct Preparer<'n> {
    catalog: &'n Catalog,
    networks: &'n Networks,
    /// It needs only the lists of proxies and CDNs.
    proxies: Judge<'n>,
    filter: &'n Filter,
    /// `None` unless there is a replay.
    fittings: Option<KnownFittings<'n>>,
    claims: KnownClaims,
    /// Clients come back, and the table of networks is too large for the processor's cache.
    owners: HashMap<IpAddr, Owner<'n>>,
}

impl<'n> Preparer<'n> {
    pub fn new(
        catalog: &'n Catalog,
        networks: &'n Networks,
        proxies: Judge<'n>,
        filter: &'n Filter,
        replayed_rules: Option<&'n Rules>,
    ) -> Self {
        Self {
            catalog,
            networks,
            proxies,
            filter,
            fittings: replayed_rules.map(KnownFittings::new),
            claims: KnownClaims::default(),
            owners: HashMap::default(),
        }
    }

    pub fn prepare<'a>(&mut self, chunk: &'a Chunk) -> Batch<'a, 'n> {
        let mut batch = Batch {
            chunk,
            counts: LineCounts::default(),
            requests: Vec::with_capacity(chunk.bytes.len() / 200),
            skipped: Vec::new(),
            hidden: Vec::new(),
            browsers_left_out: Vec::new(),
        };
        let mut reader = Reader::new(&chunk.format);
        for line in logs::lines(&chunk.bytes) {
            match reader.read(line) {
                Some(Ok(record)) => self.add(record, &mut batch),
                Some(Err(cause)) => {
                    batch.skipped.push(Skipped { index: batch.counts.all, cause, line });
                }
                None => {}
            }
            batch.counts.all += 1;
        }
        batch
    }

    fn add<'a>(&mut self, mut record: Record<'a>, batch: &mut Batch<'a, 'n>) {
        self.filter.give_a_host(&mut record);
        let client = record.client(self.proxies.lists);
        let hidden = self.proxies.hides_the_client(client.address);
        let is_proxy = matches!(hidden, Some(Evidence::TrustedProxy(_)));
        batch.counts.add(&record, is_proxy && client.is_direct);
        let is_hidden = hidden.is_some();
        if let Some(evidence) = hidden {
            add_hidden(&mut batch.hidden, evidence, 1);
        }
        let claims = self.claims.of(&record.agent, self.catalog);
        if self.filter.keeps(&record, claims.as_deref().unwrap_or_default()) {
            let owner = self.owner_of(client.address);
            let (mut sign, mut fitting) = (None, Fitting::default());
            if let Some(fittings) = &mut self.fittings {
                sign = if claims.is_none() { Sign::in_request(&record) } else { None };
                fitting = fittings.of(&record);
            }
            batch.requests.push(Request {
                record,
                client,
                claims,
                owner,
                sign,
                fitting,
                is_masked: false,
                is_hidden,
            });
        } else if self.filter.names_crawlers() && claims.is_none() && names_a_browser(&record) {
            batch.browsers_left_out.push(client.address);
        }
    }

    fn owner_of(&mut self, address: IpAddr) -> Owner<'n> {
        if self.owners.len() == MAX_REMEMBERED_OWNERS {
            self.owners.clear();
        }
        *self.owners.entry(address).or_insert_with(|| self.networks.find(address))
    }
}

pub fn names_a_browser(record: &Record) -> bool {
    record.agent.starts_with(b"Mozilla/")
}

pub fn add_hidden(counts: &mut Vec<(Evidence, u64)>, evidence: Evidence, requests: u64) {
    match counts.iter_mut().find(|(known, _)| *known == evidence) {
        Some((_, count)) => *count += requests,
        None => counts.push((evidence, requests)),
    }
}

#[derive(Clone, Copy, Default)]
pub struct LineCounts {
    /// With blank lines and comments.
    pub all: u64,
    pub read: u64,
    /// Of the responses in the lines that were read.
    pub bytes: u64,
    pub parts: Parts,
    pub agents: u64,
    pub urls_as_agents: u64,
    pub chains: u64,
    /// Requests from a trusted proxy that name nobody behind it.
    pub bare_proxies: u64,
}

impl LineCounts {
    pub fn add(&mut self, record: &Record, is_bare_proxy: bool) {
        self.read += 1;
        self.bytes = self.bytes.saturating_add(record.bytes);
        self.parts.extend(record.parts);
        self.agents += u64::from(!record.agent.is_empty());
        let is_url = record.agent.starts_with(b"http://") || record.agent.starts_with(b"https://");
        self.urls_as_agents += u64::from(is_url);
        self.chains += u64::from(!record.forwarded_for.is_empty() && !is_bare_proxy);
        self.bare_proxies += u64::from(is_bare_proxy);
    }

    pub fn extend(&mut self, other: &Self) {
        self.all += other.all;
        self.read += other.read;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.parts.extend(other.parts);
        self.agents += other.agents;
        self.urls_as_agents += other.urls_as_agents;
        self.chains += other.chains;
        self.bare_proxies += other.bare_proxies;
    }
}
