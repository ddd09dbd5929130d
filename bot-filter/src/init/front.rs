//! Decides what stands in front of the web server, from its configuration and its latest requests.
//!
//! A proxy's word on the client's address is believed only where that is safe: it is a known CDN, or
//! the web server believes it already. A proxy that only the log suggests may pass on whatever a
//! client wrote, so it is kept from harm and not believed.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
    time::Duration,
};

use ipnet::IpNet;
use serde::Serialize;

use crate::{
    formats::logs::Record,
    policy::{
        address::{is_local, is_too_wide, shown, subscriber},
        identity::catalog::Catalog,
        list::{ListSpec, Role},
        list_set::ListSet,
        protection::census::{self, Census},
        request::{client::Client, resource::FileType},
    },
    web_servers::configuration::RealIp,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Front {
    /// The names of CDNs and the prefixes that can be trusted, and that the settings leave out.
    pub to_trust: Vec<String>,
    /// The addresses that seem to carry everyone's requests.
    pub unnamed: Vec<IpNet>,
    /// Those of them that nothing keeps from being limited or banned.
    pub at_risk: Vec<IpNet>,
    /// The web server believes a proxy in a way that the daemon cannot safely copy.
    pub has_an_unread_proxy: bool,
}

/// A browser's request.
struct Visit<'a> {
    client: Client,
    request: &'a Record<'a>,
}

impl Visit<'_> {
    fn sender(&self) -> IpNet {
        subscriber(self.client.address)
    }
}

impl Front {
    /// `lists` holds those of the CDNs, the trusted proxies and the allowed addresses.
    pub fn find(requests: &[Record], real_ip: &RealIp, lists: &ListSet, catalog: &Catalog) -> Self {
        let is_in =
            |prefix: IpNet, kind: fn(&ListSpec) -> bool| lists.holder(prefix, kind).is_some();
        let cdn_of = |address: IpAddr| {
            let is_an_untrusted_cdn =
                |spec: &ListSpec| spec.role == Role::Cdn && !spec.is_trusted();
            lists
                .holder(address.into(), is_an_untrusted_cdn)
                .map(|(list, _)| list.spec.name.clone())
        };
        let (mut to_trust, mut has_an_unread_proxy) = (BTreeSet::new(), false);
        for &proxy in &real_ip.proxies {
            if is_in(proxy.addr().into(), ListSpec::is_trusted_proxy) {
                continue;
            }
            if let Some(cdn) = cdn_of(proxy.addr()) {
                to_trust.insert(cdn);
            } else if real_ip.is_read_by_the_daemon && !is_too_wide(&proxy) {
                to_trust.insert(shown(proxy));
            } else {
                has_an_unread_proxy = true;
            }
        }

        let is_a_browsers = |request: &&Record| {
            let claims = catalog.claims.find(&request.agent);
            census::browser(&request.agent, &claims, request.status).is_some()
        };
        let visit = |request| Visit { client: Record::client(request, lists), request };
        let visits: Vec<Visit> = requests.iter().filter(is_a_browsers).map(visit).collect();
        let mut by_cdn = BTreeMap::new();
        for cdn in visits.iter().filter_map(|visit| cdn_of(visit.client.address)) {
            *by_cdn.entry(cdn).or_insert(0) += 1;
        }
        by_cdn.retain(|_, count| *count * 2 > visits.len());
        to_trust.extend(by_cdn.into_keys());

        let mut unnamed = carriers(&visits);
        unnamed.retain(|proxy| !is_in(*proxy, ListSpec::is_proxy));
        let mut at_risk = unnamed.clone();
        at_risk.retain(|proxy| !is_local(proxy.addr()) && !is_in(*proxy, ListSpec::is_trusted));
        Self { to_trust: to_trust.into_iter().collect(), unnamed, at_risk, has_an_unread_proxy }
    }
}

/// The senders that the daemon's census takes for proxies, if most visits come through them.
fn carriers(visits: &[Visit]) -> Vec<IpNet> {
    let start = visits.iter().find_map(|visit| visit.request.time).unwrap_or_default();
    let logs_clock = |visit: &Visit| {
        visit.request.time.map_or(Duration::ZERO, |time| time.duration_since(start).unsigned_abs())
    };
    let mut carriers = mostly_like_a_proxy(visits, &Census::default(), logs_clock);
    // The census forgets, so a quiet site's few browsers add up only while its clock stands still.
    // Its first round is only for counting them.
    let (timeless, no_clock) = (Census::default(), |_: &Visit| Duration::ZERO);
    mostly_like_a_proxy(visits, &timeless, no_clock);
    carriers.extend(mostly_like_a_proxy(visits, &timeless, no_clock));

    let (carried, direct): (Vec<&Visit>, Vec<&Visit>) =
        visits.iter().partition(|visit| carriers.contains(&visit.sender()));
    // A scraper that changes its User-Agent also carries many browsers. But then the people, who load
    // styles and scripts, come from elsewhere.
    let people = |visits: &[&Visit]| {
        let is_a_persons =
            |visit: &&&Visit| FileType::of(&visit.request.target) == Some(FileType::PagePart);
        let people = visits.iter().filter(is_a_persons);
        people.map(|visit| (visit.sender(), &*visit.request.agent)).collect::<HashSet<_>>().len()
    };
    if carried.len() > direct.len() && people(&carried) >= people(&direct) {
        carriers.into_iter().collect()
    } else {
        Vec::new()
    }
}

fn mostly_like_a_proxy(
    visits: &[Visit],
    census: &Census,
    clock: impl Fn(&Visit) -> Duration,
) -> BTreeSet<IpNet> {
    let mut votes = BTreeMap::new();
    for visit in visits {
        let is_like_one = census.is_like_a_proxy(visit.client, &visit.request.agent, clock(visit));
        *votes.entry(visit.sender()).or_insert(0) += if is_like_one { 1 } else { -1 };
    }
    votes.into_iter().filter(|(_, votes)| *votes > 0).map(|(sender, _)| sender).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        formats::logs::Choice,
        init::sample::requests_in,
        policy::list::{List, Standing},
    };

    const BALANCER: &str = "198.51.100.7";

    /// Browsers of this many kinds, each of which asks for the path once, ten minutes after the last.
    fn browsers(address: impl Fn(usize) -> String, count: usize, path: &str) -> String {
        let line = |index: usize| {
            let time = format!("20/Dec/2026:{:02}:{}0:00 +0000", index / 6, index % 6);
            let request = format!("\"GET {path} HTTP/1.1\" 200 5 \"-\" \"Mozilla/5.0 ({index})\"");
            format!("{} - - [{time}] {request}\n", address(index))
        };
        (0..count).map(line).collect()
    }

    fn front(log: &str, real_ip: &RealIp) -> Front {
        let list = |(name, role, standing, prefix): (&str, Role, Standing, &str)| {
            let spec = ListSpec { standing, ..ListSpec::new(name, role, Vec::new()) };
            let local_part = Some(Arc::new([prefix.parse().unwrap()].into_iter().collect()));
            List { local_part, ..List::new(Arc::new(spec), None) }
        };
        let lists = [
            ("cloudflare", Role::Cdn, Standing::Unverified, "104.16.0.0/13"),
            ("allow", Role::Allow, Standing::Allowed, "198.51.100.8/32"),
            ("own", Role::TrustedProxy, Standing::Allowed, "198.51.100.9/32"),
        ];
        let mut requests = requests_in(log.as_bytes(), &Choice::new(None, &[]));
        requests.sort_by_key(|request| request.time);
        let catalog = Catalog::new(<_>::default()).unwrap();
        Front::find(&requests, real_ip, &Vec::from(lists.map(list)).into(), &catalog)
    }

    fn in_log(log: &str) -> Front {
        front(log, &RealIp::default())
    }

    fn people(count: usize) -> String {
        browsers(|index| format!("203.0.113.{}", index + 1), count, "/site.css")
    }

    #[test]
    fn a_cdn_is_trusted_only_if_most_visitors_come_through_it() {
        let cdn = browsers(|index| format!("104.16.0.{}", index + 1), 20, "/");
        assert_eq!(in_log(&(people(5) + &cdn)).to_trust, ["cloudflare"]);
        assert_eq!(in_log(&(people(30) + &cdn)), Front::default());
    }

    #[test]
    fn a_balancer_is_kept_from_harm_but_not_believed_even_on_a_quiet_site() {
        let scanners = browsers(|index| format!("192.0.2.{}", index + 1), 4, "/");
        let found = in_log(&(browsers(|_| BALANCER.into(), 10, "/") + &scanners));
        let balancer = vec![format!("{BALANCER}/32").parse().unwrap()];
        assert_eq!(found, Front { unnamed: balancer.clone(), at_risk: balancer, ..<_>::default() });

        let pool = browsers(|index| format!("198.51.100.{}", 1 + index % 2), 20, "/site.css");
        assert_eq!(in_log(&pool).at_risk.len(), 2);
    }

    #[test]
    fn a_balancer_that_is_local_allowed_or_trusted_is_at_no_risk() {
        for (address, unnamed) in [("10.0.0.5", 1), ("198.51.100.8", 1), ("198.51.100.9", 0)] {
            let found = in_log(&browsers(|_| address.into(), 10, "/"));
            assert_eq!((found.unnamed.len(), found.at_risk.len()), (unnamed, 0), "{address}");
        }
    }

    #[test]
    fn a_scraper_with_many_user_agents_is_no_balancer_while_people_come_directly() {
        let scraper = browsers(|_| BALANCER.into(), 100, "/page");
        assert_eq!(in_log(&(scraper + &people(2))), Front::default());
    }

    #[test]
    fn the_web_servers_own_proxies_are_trusted_where_their_header_is_the_daemons() {
        let trusts = |prefix: &str, is_read_by_the_daemon| {
            let proxies = vec![prefix.parse().unwrap()];
            let found = front("", &RealIp { proxies, is_read_by_the_daemon });
            (found.to_trust.concat(), found.has_an_unread_proxy)
        };
        assert_eq!(trusts("10.0.0.0/8", true), ("10.0.0.0/8".into(), false));
        assert_eq!(trusts("104.16.0.0/12", false), ("cloudflare".into(), false));
        assert_eq!(trusts("10.0.0.0/8", false), (String::new(), true));
        assert_eq!(trusts("0.0.0.0/0", true), (String::new(), true));
    }
}
