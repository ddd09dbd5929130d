//! The heaviest networks, countries, addresses, agents and paths, apart from verified crawlers'.

use std::{collections::BTreeMap, net::IpAddr};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    heaviest::{Heaviest, Load, by_bytes, by_requests},
    rows::{MAX_DISTINCT_ADDRESSES, MAX_PATH_BYTES, PathRow, Top, shown},
};
use crate::{
    control::NetworkReport,
    policy::{
        keyword::keyword,
        networks::{Country, Networks},
    },
    presentation::Extent,
    scan::batch::Request,
    terminal::text::clipped,
};

const MAX_AGENT_BYTES: usize = 400;
/// How many are ranked as the heaviest of all.
pub const LEADERS: usize = 5;

pub struct Others {
    networks: HashMap<u32, (Load, NetworkFacts)>,
    countries: HashMap<Country, Load>,
    addresses: Heaviest<IpAddr>,
    agents: Heaviest<Box<[u8]>>,
    paths: Heaviest<Box<[u8]>>,
    hidden: Load,
}

struct NetworkFacts {
    name: String,
    hidden_requests: u64,
}

#[derive(Serialize)]
pub struct NetworkRow {
    pub asn: u32,
    pub name: String,
    #[serde(flatten)]
    pub load: Load,
    /// Those of its requests that a proxy in it only passed on.
    #[serde(skip)]
    pub hidden_requests: u64,
}

#[derive(Serialize)]
pub struct CountryRow {
    pub country: Country,
    #[serde(flatten)]
    pub load: Load,
}

keyword! {
    /// Why an address is not simply a stranger's.
    pub enum AddressKind { Proxy, Local, LikelyProxy, Allowed, Masked }
}

impl AddressKind {
    /// Whether the address surely says nothing of who sent a request.
    pub fn hides_the_client(self) -> bool {
        matches!(self, Self::Proxy | Self::Local)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Proxy => "a proxy or CDN",
            Self::Local => "local",
            Self::LikelyProxy => "probably a proxy",
            Self::Allowed => "allowed",
            Self::Masked => "masked, so perhaps many",
        }
    }
}

#[derive(Serialize)]
pub struct AddressRow {
    pub address: IpAddr,
    #[serde(flatten)]
    pub load: Load,
    pub network: Option<NetworkReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_as: Option<AddressKind>,
}

#[derive(Serialize)]
pub struct AgentRow {
    pub agent: String,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Serialize)]
pub struct Tables {
    pub networks: Vec<NetworkRow>,
    pub countries: Vec<CountryRow>,
    pub addresses: Vec<AddressRow>,
    pub agents: Vec<AgentRow>,
    pub paths: Vec<PathRow>,
}

/// What the others add up to.
pub struct FoundOthers {
    pub by_requests: Tables,
    pub by_bytes: Tables,
    /// Of each table, by its name.
    pub extents: BTreeMap<&'static str, Extent>,
    /// The few heaviest addresses that are clients' own, by requests and by bytes.
    pub clients: [Vec<AddressRow>; 2],
    /// The requests that show only a proxy's address or a local one.
    pub hidden: Load,
}

impl Default for Others {
    fn default() -> Self {
        Self {
            networks: HashMap::default(),
            countries: HashMap::default(),
            addresses: Heaviest::new(229_000, MAX_DISTINCT_ADDRESSES),
            agents: Heaviest::new(28_000, 114_000),
            paths: Heaviest::new(114_000, 229_000),
            hidden: Load::default(),
        }
    }
}

impl Others {
    pub fn add(&mut self, Request { record, client, owner, is_hidden, .. }: &Request) {
        let bytes = record.bytes;
        if *is_hidden {
            self.hidden.add(bytes);
        }
        if let Some(asn) = owner.asn {
            let new =
                || (Load::default(), NetworkFacts { name: owner.name.into(), hidden_requests: 0 });
            let (load, facts) = self.networks.entry(asn).or_insert_with(new);
            load.add(bytes);
            facts.hidden_requests += u64::from(*is_hidden);
        }
        if let Some(country) = owner.country {
            self.countries.entry(country).or_default().add(bytes);
        }
        self.addresses.add(&client.address, bytes, || (client.address, ()));
        let agent = &*clipped(&record.agent, MAX_AGENT_BYTES);
        self.agents.add(agent, bytes, || (agent.into(), ()));
        let path = &*clipped(record.path(), MAX_PATH_BYTES);
        if !path.is_empty() {
            self.paths.add(path, bytes, || (path.into(), ()));
        }
    }

    pub fn finish(
        self,
        top: Top,
        known: &Networks,
        kind_of: impl Fn(IpAddr) -> Option<AddressKind>,
    ) -> FoundOthers {
        let networks = self.networks.into_iter().map(|(asn, (load, facts))| (asn, load, facts));
        let networks = by_requests(networks);
        let countries = by_requests(self.countries.into_iter().map(|(key, load)| (key, load, ())));
        let (addresses, address_extent) = self.addresses.finish();
        let (agents, agent_extent) = self.agents.finish();
        let (paths, path_extent) = self.paths.finish();
        let extents = BTreeMap::from([
            ("networks", Extent::exactly(networks.len())),
            ("countries", Extent::exactly(countries.len())),
            ("addresses", address_extent),
            ("agents", agent_extent),
            ("paths", path_extent),
        ]);
        let address_row = |&(address, load, ()): &(IpAddr, Load, ())| AddressRow {
            address,
            load,
            network: NetworkReport::new(known.find(address)),
            known_as: kind_of(address),
        };
        let is_a_client = |(address, ..): &&(IpAddr, Load, ())| {
            !kind_of(*address).is_some_and(AddressKind::hides_the_client)
        };
        let clients = [
            addresses.iter().filter(is_a_client).take(LEADERS).map(address_row).collect(),
            by_bytes(&addresses).filter(is_a_client).take(LEADERS).map(address_row).collect(),
        ];
        let networks = top.of(&networks, |(asn, load, facts)| NetworkRow {
            asn: *asn,
            name: facts.name.clone(),
            load: *load,
            hidden_requests: facts.hidden_requests,
        });
        let countries = top.of(&countries, |&(country, load, ())| CountryRow { country, load });
        let addresses = top.of(&addresses, address_row);
        let agents = top.of(&agents, |(key, load, ())| AgentRow { agent: shown(key), load: *load });
        let paths = top.of(&paths, |(key, load, ())| PathRow { path: shown(key), load: *load });
        FoundOthers {
            by_requests: Tables {
                networks: networks.by_requests,
                countries: countries.by_requests,
                addresses: addresses.by_requests,
                agents: agents.by_requests,
                paths: paths.by_requests,
            },
            by_bytes: Tables {
                networks: networks.by_bytes,
                countries: countries.by_bytes,
                addresses: addresses.by_bytes,
                agents: agents.by_bytes,
                paths: paths.by_bytes,
            },
            extents,
            clients,
            hidden: self.hidden,
        }
    }
}
