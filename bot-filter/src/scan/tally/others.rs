//! The heaviest networks, countries, addresses, agents and paths, apart from verified crawlers'.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    heaviest::{Heaviest, Load},
    rows::{MAX_DISTINCT_ADDRESSES, MAX_PATH_BYTES, PathRow, Top, cut, shown},
};
use crate::{
    control::NetworkReport,
    policy::networks::{Country, Networks},
    presentation::Extent,
    scan::batch::Request,
};

const MAX_AGENT_BYTES: usize = 400;

pub struct Others {
    networks: HashMap<u32, (Load, String)>,
    countries: HashMap<Country, Load>,
    addresses: Heaviest<IpAddr>,
    agents: Heaviest<Box<[u8]>>,
    paths: Heaviest<Box<[u8]>>,
}

#[derive(Serialize)]
pub struct NetworkRow {
    pub asn: u32,
    pub name: String,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Serialize)]
pub struct CountryRow {
    pub country: Country,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Serialize)]
pub struct AddressRow {
    pub address: IpAddr,
    #[serde(flatten)]
    pub load: Load,
    pub network: Option<NetworkReport>,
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

impl Default for Others {
    fn default() -> Self {
        Self {
            networks: HashMap::default(),
            countries: HashMap::default(),
            addresses: Heaviest::new(229_000, MAX_DISTINCT_ADDRESSES),
            agents: Heaviest::new(28_000, 114_000),
            paths: Heaviest::new(114_000, 229_000),
        }
    }
}

impl Others {
    pub fn add(&mut self, Request { record, client, owner, .. }: &Request) {
        let bytes = record.bytes;
        if let Some(asn) = owner.asn {
            let new = || (Load::default(), owner.name.into());
            self.networks.entry(asn).or_insert_with(new).0.add(bytes);
        }
        if let Some(country) = owner.country {
            self.countries.entry(country).or_default().add(bytes);
        }
        self.addresses.add(&client.address, bytes, || (client.address, ()));
        let agent = cut(&record.agent, MAX_AGENT_BYTES);
        self.agents.add(agent, bytes, || (agent.into(), ()));
        let path = cut(record.path(), MAX_PATH_BYTES);
        if !path.is_empty() {
            self.paths.add(path, bytes, || (path.into(), ()));
        }
    }

    /// The tables, and the extent of each by its name.
    pub fn finish(self, top: Top, known: &Networks) -> (Tables, BTreeMap<&'static str, Extent>) {
        let network = |(asn, (load, name))| NetworkRow { asn, name, load };
        let mut networks: Vec<_> = self.networks.into_iter().map(network).collect();
        networks.sort_by_key(|row| (Reverse(row.load.requests), row.asn));
        let country = |(country, load)| CountryRow { country, load };
        let mut countries: Vec<_> = self.countries.into_iter().map(country).collect();
        countries.sort_by_key(|row| (Reverse(row.load.requests), row.country));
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
        networks.truncate(top.rows());
        countries.truncate(top.rows());
        let address = |(address, load, ())| AddressRow {
            address,
            load,
            network: NetworkReport::new(known.find(address)),
        };
        let agent = |(agent, load, ()): (Box<[u8]>, _, _)| AgentRow { agent: shown(&agent), load };
        let path = |(path, load, ()): (Box<[u8]>, _, _)| PathRow { path: shown(&path), load };
        let tables = Tables {
            networks,
            countries,
            addresses: addresses.into_iter().take(top.rows()).map(address).collect(),
            agents: agents.into_iter().take(top.rows()).map(agent).collect(),
            paths: paths.into_iter().take(top.rows()).map(path).collect(),
        };
        (tables, extents)
    }
}
