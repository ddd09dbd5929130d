//! Ranks those who load the site the most, whether crawlers, single addresses or a swarm.

use std::{cmp::Reverse, net::IpAddr};

use serde::Serialize;

use super::{
    swarm::Swarm,
    tally::{AddressKind, AddressRow, CrawlerRow, LEADERS, Load},
};
use crate::{
    control::NetworkReport,
    presentation::words::{counted, shortened},
};

/// One client with this share of the traffic is heavy.
pub const HEAVY_PERCENT: f64 = 10.0;
/// Below these, one person's visit can be most of a log.
pub const MIN_HEAVY_REQUESTS: u64 = 100;
pub const MIN_HEAVY_BYTES: u64 = 50_000_000;

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Who {
    /// Its verified requests.
    Crawler {
        crawler: String,
    },
    /// The requests that name it, and that could not be verified.
    Claim {
        crawler: String,
    },
    Address {
        address: IpAddr,
        network: Option<NetworkReport>,
        known_as: Option<AddressKind>,
    },
    Swarm {
        addresses: u64,
        is_estimate: bool,
    },
}

impl Who {
    /// Its name, for the middle of a sentence.
    pub fn name(&self) -> String {
        match self {
            Self::Crawler { crawler } => format!("the real {crawler}"),
            Self::Claim { crawler } => format!("{crawler} (unverified)"),
            Self::Address { address, network, known_as } => {
                let network = network.as_ref().map(|network| shortened(&network.to_string(), 60));
                let kind = known_as.map(|kind| kind.in_words().to_owned());
                let facts: Vec<String> = network.into_iter().chain(kind).collect();
                if facts.is_empty() {
                    address.to_string()
                } else {
                    format!("{address} ({})", facts.join("; "))
                }
            }
            Self::Swarm { addresses, is_estimate } => {
                let about = if *is_estimate { "about " } else { "" };
                format!("a swarm of {about}{}", counted(*addresses, "address"))
            }
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Leader {
    #[serde(flatten)]
    pub who: Who,
    #[serde(flatten)]
    pub load: Load,
}

/// A proxy is never among them, since it only passes others' requests on.
#[derive(Serialize)]
pub struct Leaders {
    pub by_requests: Vec<Leader>,
    pub by_bytes: Vec<Leader>,
    /// The requests that show only a proxy's address or a local one.
    pub hidden: Load,
}

impl Leaders {
    /// `clients` are the heaviest addresses by requests, and those by bytes.
    pub fn new(
        crawlers: &[CrawlerRow],
        swarm: Option<&Swarm>,
        clients: [Vec<AddressRow>; 2],
        hidden: Load,
    ) -> Self {
        let of_a_crawler = |CrawlerRow { crawler, requests, bytes, .. }: &CrawlerRow| {
            [
                (Who::Crawler { crawler: crawler.clone() }, requests.verified, bytes.verified),
                (Who::Claim { crawler: crawler.clone() }, requests.unknown, bytes.unknown),
            ]
        };
        let of_a_swarm = |&Swarm { addresses, is_estimate, requests, bytes, .. }: &Swarm| {
            (Who::Swarm { addresses, is_estimate }, requests, bytes)
        };
        let groups = crawlers.iter().flat_map(of_a_crawler).chain(swarm.map(of_a_swarm));
        let groups: Vec<Leader> = groups
            .map(|(who, requests, bytes)| Leader { who, load: Load { requests, bytes } })
            .collect();
        let [by_requests, by_bytes] = clients;
        Self {
            by_requests: rank(&groups, by_requests, |load| load.requests),
            by_bytes: rank(&groups, by_bytes, |load| load.bytes),
            hidden,
        }
    }
}

fn rank(groups: &[Leader], clients: Vec<AddressRow>, weight: fn(Load) -> u64) -> Vec<Leader> {
    let clients = clients.into_iter().map(|AddressRow { address, load, network, known_as }| {
        Leader { who: Who::Address { address, network, known_as }, load }
    });
    // The sort is stable, so a name comes before the one address that used it.
    let mut leaders: Vec<Leader> = groups.iter().cloned().chain(clients).collect();
    leaders.retain(|leader| weight(leader.load) > 0);
    leaders.sort_by_key(|leader| Reverse(weight(leader.load)));
    leaders.truncate(LEADERS);
    leaders
}
