//! Forward-confirmed reverse DNS: one look-up for each address, however many ask.

mod client;
mod confirm;
mod in_flight;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
pub use in_flight::MAX_IN_FLIGHT;
use tokio::task::AbortHandle;

use self::{client::Client, in_flight::InFlight};
use crate::{
    policy::identity::{
        catalog::Catalog,
        name_cache::{CONTROL, DENIES_THE_CONTROL, NameCache},
        names::Names,
    },
    system::{clock, sync::locked},
};

type FutureNames = Shared<BoxFuture<'static, Arc<Names>>>;

struct Lookup {
    task: AbortHandle,
    names: FutureNames,
}

/// One failed look-up may be the fault of that address's own zone, so it only raises a suspicion.
#[derive(Default)]
enum Health {
    #[default]
    Working,
    Suspect,
    Failing(String),
}

pub struct Resolver {
    /// The server that the operator named, if the system's are not to be used.
    server: Option<SocketAddr>,
    client: ArcSwap<Client>,
    health: Mutex<Health>,
    catalog: Arc<Catalog>,
    cache: NameCache,
    in_flight: Mutex<InFlight<Lookup>>,
}

impl Resolver {
    /// With no `server`, uses the system's.
    pub fn new(server: Option<SocketAddr>, catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            server,
            client: ArcSwap::from_pointee(Client::new(server)),
            health: Mutex::default(),
            catalog,
            cache: NameCache::default(),
            in_flight: Mutex::new(InFlight::new()),
        })
    }

    /// Follows a change of `resolv.conf`, and finds out whether failures are the resolver's own.
    pub async fn maintain(self: &Arc<Self>) {
        if self.server.is_none() && self.client.load().system_settings_changed() {
            self.client.store(Arc::new(Client::new(None)));
            self.cache.forget_failures();
        }
        let is_working = matches!(*locked(&self.health), Health::Working);
        if !(is_working && self.client.load().is_configured()) {
            self.names_now(CONTROL).await;
        }
    }

    /// Whether the resolver denies a name that surely exists, so that none of its denials counts.
    pub fn denies_the_control(&self) -> bool {
        matches!(&*locked(&self.health), Health::Failing(cause) if cause == DENIES_THE_CONTROL)
    }

    pub fn warning(&self) -> Option<String> {
        let Health::Failing(cause) = &*locked(&self.health) else { return None };
        Some(format!(
            "DNS is failing, so claims that no list holds stay unknown: {cause}. Check \
             /etc/resolv.conf or --resolver"
        ))
    }

    pub fn cached(&self, address: IpAddr) -> Option<Arc<Names>> {
        self.cache.get(address, clock::now().uptime)
    }

    /// `None` if the look-up outlasts `timeout`. It then goes on, for the next request.
    pub async fn names_within(
        self: &Arc<Self>,
        address: IpAddr,
        timeout: Duration,
    ) -> Option<Arc<Names>> {
        match self.cached(address) {
            None => tokio::time::timeout(timeout, self.names(address)).await.ok(),
            cached => cached,
        }
    }

    /// The look-up finishes even if the caller stops waiting.
    pub async fn names(self: &Arc<Self>, address: IpAddr) -> Arc<Names> {
        let names = {
            let mut in_flight = locked(&self.in_flight);
            if let Some(names) = self.cached(address) {
                return names;
            }
            self.join_or_start(&mut in_flight, address)
        };
        names.await
    }

    /// Answers from a look-up that starts after this call, whatever is cached or under way.
    pub async fn names_now(self: &Arc<Self>, address: IpAddr) -> Arc<Names> {
        // An earlier look-up has to end first, or hickory would merge the new query into it.
        let earlier = locked(&self.in_flight).get(address).map(|lookup| lookup.names.clone());
        if let Some(earlier) = earlier {
            earlier.await;
        }
        let names = self.join_or_start(&mut locked(&self.in_flight), address);
        names.await
    }

    fn join_or_start(
        self: &Arc<Self>,
        in_flight: &mut InFlight<Lookup>,
        address: IpAddr,
    ) -> FutureNames {
        if let Some(lookup) = in_flight.get(address) {
            return lookup.names.clone();
        }
        let running = tokio::spawn(self.clone().resolve(address));
        let task = running.abort_handle();
        let names =
            running.map(|names| names.unwrap_or_else(|_| too_many_look_ups())).boxed().shared();
        if let Some(evicted) = in_flight.insert(address, Lookup { task, names: names.clone() }) {
            evicted.task.abort();
            // In a flood, no look-up lasts long enough to time out.
            self.suspect();
        }
        names
    }

    async fn resolve(self: Arc<Self>, address: IpAddr) -> Arc<Names> {
        let client = self.client.load_full();
        let answer = confirm::look_up(&client, &self.catalog, address).await;
        let control =
            if answer.needs_the_control() { Some(self.names_now(CONTROL).await) } else { None };
        let mut in_flight = locked(&self.in_flight);
        // If this look-up was evicted just now, the address may already have a newer one.
        if in_flight.get(address).is_none_or(|lookup| lookup.task.id() != tokio::task::id()) {
            return too_many_look_ups();
        }
        in_flight.remove(address);
        let names = self.cache.put(answer, control.as_deref(), clock::now().uptime);
        match (&*names, address) {
            (Names::NoAnswer(cause), CONTROL) => {
                *locked(&self.health) = Health::Failing(cause.clone());
            }
            (Names::Found(_), CONTROL) => *locked(&self.health) = Health::Working,
            (Names::NoAnswer(_), _) => self.suspect(),
            (Names::Found(_), _) => {}
        }
        names
    }

    fn suspect(&self) {
        let mut health = locked(&self.health);
        if let Health::Working = *health {
            *health = Health::Suspect;
        }
    }
}

fn too_many_look_ups() -> Arc<Names> {
    Arc::new(Names::NoAnswer("too many look-ups are waiting".into()))
}

#[cfg(test)]
mod tests {
    use tokio::net::UdpSocket;

    use super::*;
    use crate::policy::identity::catalog::Entries;

    const NXDOMAIN: u8 = 3;
    const REFUSED: u8 = 5;

    #[tokio::test]
    async fn names_now_does_not_use_a_query_that_was_already_sent() {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let catalog = Arc::new(Catalog::new(Entries::default()).unwrap());
        let resolver = Resolver::new(server.local_addr().ok(), catalog);
        let address = IpAddr::from([192, 0, 2, 1]);
        let receive = async || {
            let mut query = vec![0; 512];
            let (length, asker) = server.recv_from(&mut query).await.unwrap();
            query.truncate(length);
            (query, asker)
        };
        let mut earlier = Box::pin(resolver.names(address));
        assert!((&mut earlier).now_or_never().is_none());
        let (first, first_asker) = receive().await;
        let mut fresh = Box::pin(resolver.names_now(address));
        assert!((&mut fresh).now_or_never().is_none());

        // It denies the first query, and refuses any from another socket.
        let mut queries = Vec::new();
        let serve = async {
            let (mut reply, mut asker) = (first.clone(), first_asker);
            loop {
                reply[3] = if asker == first_asker { NXDOMAIN } else { REFUSED };
                reply[2] |= 0x80;
                server.send_to(&reply, asker).await.unwrap();
                (reply, asker) = receive().await;
                queries.extend((asker != first_asker).then(|| reply.clone()));
            }
        };
        tokio::select! {
            () = serve => unreachable!(),
            names = fresh => assert!(names.has_failure(), "{names:?}"),
        }
        let queries_about_it =
            queries.iter().filter(|query| query[12..34] == first[12..34]).count();
        assert!(queries_about_it > 0 && earlier.await.has_failure());
    }
}
