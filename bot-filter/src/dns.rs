//! Forward-confirmed reverse DNS: one look-up for each address, however many ask.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError, NetError, runtime::TokioRuntimeProvider},
    proto::rr::{Name, RData, RecordType},
};

use crate::policy::{
    catalog::Catalog,
    names::{Forward, Names},
};

pub const MOST_IN_FLIGHT: usize = 256;
const MOST_MATCHING_NAMES: usize = 4;
const MOST_OTHER_NAMES: usize = 2;
const CACHED_ADDRESSES: usize = 50_000;
const LONGEST_CACHED: Duration = Duration::from_hours(24);
const FAILURE_CACHED: Duration = Duration::from_secs(10);

type Lookup = Shared<BoxFuture<'static, Arc<Names>>>;

pub struct Resolver {
    /// Or why there is none.
    client: Result<TokioResolver, String>,
    catalog: Arc<Catalog>,
    cache: quick_cache::sync::Cache<IpAddr, (Instant, Arc<Names>)>,
    in_flight: Mutex<HashMap<IpAddr, Lookup>>,
}

impl Resolver {
    /// With no `server`, uses the system's.
    pub fn new(server: Option<SocketAddr>, catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            client: client(server)
                .map_err(|error| format!("no resolver is configured ({error}); give --resolver")),
            catalog,
            cache: quick_cache::sync::Cache::new(CACHED_ADDRESSES),
            in_flight: Mutex::default(),
        })
    }

    pub fn cached(&self, address: IpAddr) -> Option<Arc<Names>> {
        self.cache
            .get(&address)
            .filter(|(until, _)| *until > Instant::now())
            .map(|(_, names)| names)
    }

    /// The look-up finishes even if the caller stops waiting.
    pub async fn names(self: &Arc<Self>, address: IpAddr) -> Arc<Names> {
        let lookup = {
            let mut in_flight = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(names) = self.cached(address) {
                return names;
            }
            if in_flight.len() >= MOST_IN_FLIGHT && !in_flight.contains_key(&address) {
                return Arc::new(Names::NoAnswer("too many look-ups are waiting".into()));
            }
            let start = || {
                let task = tokio::spawn(self.clone().resolve(address));
                task.map(|names| {
                    names.unwrap_or_else(|error| Arc::new(Names::NoAnswer(error.to_string())))
                })
                .boxed()
                .shared()
            };
            in_flight.entry(address).or_insert_with(start).clone()
        };
        lookup.await
    }

    /// Asks again, whatever is cached.
    pub async fn names_now(self: &Arc<Self>, address: IpAddr) -> Arc<Names> {
        self.cache.remove(&address);
        self.names(address).await
    }

    async fn resolve(self: Arc<Self>, address: IpAddr) -> Arc<Names> {
        let (names, until) = match self.query(address.into(), RecordType::PTR).await {
            Ok((records, until)) => self.confirm(address, records, until).await,
            Err(cause) => (Names::NoAnswer(cause), Instant::now() + FAILURE_CACHED),
        };
        let names = Arc::new(names);
        self.cache.insert(address, (until.min(Instant::now() + LONGEST_CACHED), names.clone()));
        self.in_flight.lock().unwrap_or_else(PoisonError::into_inner).remove(&address);
        names
    }

    async fn confirm(
        &self,
        address: IpAddr,
        records: Vec<RData>,
        mut until: Instant,
    ) -> (Names, Instant) {
        let pointers = records.into_iter().filter_map(|record| match record {
            RData::PTR(name) => {
                Some((name.0.to_ascii().trim_end_matches('.').to_ascii_lowercase(), name.0))
            }
            _ => None,
        });
        let (matching, others): (Vec<_>, Vec<_>) = pointers.partition(|(text, _)| {
            self.catalog.crawlers.iter().any(|crawler| crawler.is_named(text))
        });
        let kind = if address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
        let asked = matching
            .iter()
            .take(MOST_MATCHING_NAMES)
            .map(|(_, name)| self.query(name.clone(), kind));
        let mut answers = join_all(asked).await.into_iter();

        let mut names = Vec::new();
        for (text, _) in matching.into_iter().take(MOST_MATCHING_NAMES + 1) {
            let (forward, valid_until) = match answers.next() {
                Some(Ok((records, valid_until))) => {
                    let confirms = records.iter().any(|record| record.ip_addr() == Some(address));
                    (if confirms { Forward::Confirms } else { Forward::Denies }, valid_until)
                }
                _ => (Forward::NoAnswer, Instant::now() + FAILURE_CACHED),
            };
            until = until.min(valid_until);
            names.push((text, forward));
        }
        names.extend(
            others.into_iter().take(MOST_OTHER_NAMES).map(|(text, _)| (text, Forward::NotAsked)),
        );
        (Names::Found(names), until)
    }

    /// A definite answer, which may hold no record, and how long it is good for.
    async fn query(&self, name: Name, kind: RecordType) -> Result<(Vec<RData>, Instant), String> {
        match self.client.as_ref()?.lookup(name, kind).await {
            Ok(found) => Ok((
                found.answers().iter().map(|record| record.data.clone()).collect(),
                found.valid_until(),
            )),
            // A referral comes from a server that does not recurse, and says nothing of the name.
            Err(NetError::Dns(DnsError::NoRecordsFound(none)))
                if none.ns.is_none() || none.soa.is_some() =>
            {
                Ok((
                    Vec::new(),
                    Instant::now() + Duration::from_secs(none.negative_ttl.unwrap_or(60).into()),
                ))
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

fn client(server: Option<SocketAddr>) -> Result<TokioResolver, NetError> {
    let mut builder = match server {
        None => TokioResolver::builder_tokio()?,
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
    options.timeout = Duration::from_secs(2);
    options.attempts = 1;
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    options.max_active_requests = MOST_IN_FLIGHT * MOST_MATCHING_NAMES;
    builder.build()
}
