//! Sends one query, and tells a definite answer from no answer.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError, NetError, NoRecords, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{Name, RData, RecordType},
    },
};

use super::in_flight::MAX_IN_FLIGHT;
use crate::system::stalls;

/// How many of an address's names are looked up, if they could be a crawler's.
pub const MAX_MATCHING_NAMES: usize = 4;
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// The seconds that a denial with no SOA record is good for.
const DEFAULT_NEGATIVE_TTL: u32 = 60;

/// A definite answer. It has no records if the name has none of that type, or does not exist.
pub struct Answer {
    pub records: Vec<RData>,
    pub valid_until: Instant,
}

pub struct Client {
    /// The contents of `resolv.conf` when the client was built.
    system_settings: Vec<u8>,
    /// The resolver, or the reason that it could not be built.
    resolver: Result<TokioResolver, String>,
}

impl Client {
    pub fn new(server: Option<SocketAddr>) -> Self {
        let system_settings = system_settings();
        let resolver = resolver(server, &system_settings)
            .map_err(|error| format!("no resolver is configured ({error}); give --resolver"));
        Self { system_settings, resolver }
    }

    pub fn is_configured(&self) -> bool {
        self.resolver.is_ok()
    }

    pub fn system_settings_changed(&self) -> bool {
        self.system_settings != system_settings()
    }

    /// The error says why there is no definite answer.
    pub async fn query(&self, name: Name, kind: RecordType) -> Result<Answer, String> {
        match self.resolver.as_ref()?.lookup(name, kind).await {
            Ok(found) => Ok(Answer {
                records: found.answers().iter().map(|record| record.data.clone()).collect(),
                valid_until: found.valid_until(),
            }),
            Err(NetError::Dns(DnsError::NoRecordsFound(reply))) => {
                if !is_denial(&reply) {
                    return Err("the resolver's reply is empty; it may not recurse".into());
                }
                let ttl = reply.negative_ttl.unwrap_or(DEFAULT_NEGATIVE_TTL);
                let valid_until = Instant::now() + Duration::from_secs(ttl.into());
                Ok(Answer { records: Vec::new(), valid_until })
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

/// A server that does not recurse gives a referral or an empty NOERROR, which say nothing of the
/// name. A real denial has the zone's SOA record, or is the bare NXDOMAIN that dnsmasq gives.
fn is_denial(reply: &NoRecords) -> bool {
    reply.soa.is_some() || (reply.response_code == ResponseCode::NXDomain && reply.ns.is_none())
}

fn system_settings() -> Vec<u8> {
    stalls::read("/etc/resolv.conf".as_ref()).unwrap_or_default()
}

fn resolver(server: Option<SocketAddr>, system_settings: &[u8]) -> Result<TokioResolver, NetError> {
    let mut builder = match server {
        None => {
            let (config, options) =
                hickory_resolver::system_conf::parse_resolv_conf(system_settings)?;
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
                .with_options(options)
        }
        Some(server) => {
            let mut config = NameServerConfig::udp_and_tcp(server.ip());
            config.connections.iter_mut().for_each(|connection| connection.port = server.port());
            TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(vec![config]),
                TokioRuntimeProvider::default(),
            )
        }
    };
    let options = builder.options_mut();
    options.timeout = QUERY_TIMEOUT;
    options.attempts = 1;
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    options.max_active_requests = MAX_IN_FLIGHT * MAX_MATCHING_NAMES;
    builder.build()
}
