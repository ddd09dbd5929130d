//! The truth: who owns each address, what the operators publish, and how well DNS and downloads work.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use bot_filter_policy::{
    identity::{
        name_cache::{CONTROL, DnsAnswer},
        names::Names,
    },
    prefixes::PrefixSet,
    time::Now,
};
use fastrand::Rng;
use jiff::SignedDuration;

use crate::fixtures::{BROWSER, START, confirmed, no_name, prefixes, silence};

/// It is named beside the URL of the allow list, and lies in a range that the operator bans.
pub const ALLOWED: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 0, 9));
pub const BANNED_RANGE: &str = "198.18.0.0/24";
pub const TRUSTED_PROXY: &str = "203.0.116.8";
/// The web server knows that it is a proxy, but the daemon has not been told.
const UNNAMED_PROXY: [u8; 4] = [203, 0, 114, 5];
const CDN_EDGE: [u8; 4] = [203, 0, 115, 5];
/// The fleet's two hosts.
pub const HOSTS: [[u8; 4]; 2] = [[203, 0, 113, 80], [203, 0, 117, 80]];
/// Scrapers live next door to everyone who must be spared, and in the blocklist.
const SCRAPERS_SUBNETS: [[u8; 3]; 8] = [
    [203, 0, 113],
    [203, 0, 114],
    [203, 0, 115],
    [203, 0, 116],
    [203, 0, 117],
    [203, 0, 118],
    [5, 255, 0],
    [198, 51, 100],
];
/// An operator publishes an address at least this long before its crawler uses it.
const NOTICE: Duration = Duration::from_mins(2);
const CLAIMS: [&str; 3] = ["Googlebot/2.1", "GPTBot/1.2", "YandexBot/3.0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    RealCrawler,
    Person,
    Allowed,
    /// A cron job on the host that it asks.
    ThisHost,
    Scraper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Direct,
    TrustedProxy,
    UnnamedProxy,
    /// A CDN that has a list, and that the daemon has not been told to trust.
    Cdn,
}

#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub kind: Kind,
    pub address: IpAddr,
    pub agent: &'static str,
    pub route: Route,
}

impl Sender {
    /// Where its packets come from.
    pub fn peer(self) -> IpAddr {
        match self.route {
            Route::Direct => self.address,
            Route::TrustedProxy => TRUSTED_PROXY.parse().unwrap(),
            Route::UnnamedProxy => UNNAMED_PROXY.into(),
            Route::Cdn => CDN_EDGE.into(),
        }
    }

    /// `X-Forwarded-For`, as a snippet passes it on.
    pub fn chain(self) -> String {
        match self.route {
            Route::Direct => self.address.to_string(),
            Route::UnnamedProxy => format!("{}, {};proxy", self.address, self.peer()),
            Route::TrustedProxy | Route::Cdn => format!("{}, {}", self.address, self.peer()),
        }
    }
}

pub struct World {
    pub rng: Rng,
    pub now: Now,
    /// The chances of a failure, out of 100.
    dns_failures: u8,
    download_failures: u8,
    /// The resolver answers NXDOMAIN to everything.
    pub resolver_lies: bool,
    /// `GPTBot`'s addresses, each with the uptime at which it was published.
    gptbot: Vec<(IpAddr, Duration)>,
    /// The real addresses whose latest look-up, by that host, was wrongly denied by chance.
    wrongly_denied: HashSet<(usize, IpAddr)>,
}

/// The real name of an address. Yandex also crawls from the blocklisted and the banned range.
fn real_name(address: IpAddr) -> Option<&'static str> {
    let IpAddr::V4(address) = address else { return None };
    match address.octets() {
        [66, 249, ..] => Some("crawl.googlebot.com"),
        [5, 255, 0, 200..=255] | [198, 51, 100, 200] | [198, 18, 0, 200] => {
            Some("spider.yandex.ru")
        }
        _ => None,
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            now: START.after(NOTICE),
            dns_failures: 0,
            download_failures: if seed.is_multiple_of(2) { 100 } else { 0 },
            resolver_lies: false,
            gptbot: vec![([20, 0, 0, 0].into(), Duration::ZERO)],
            wrongly_denied: HashSet::new(),
        }
    }

    pub fn chance(&mut self, out_of_100: u8) -> bool {
        self.rng.u8(..100) < out_of_100
    }

    /// Lets some time pass, in which anything may break or recover.
    pub fn advance(&mut self) {
        let longest =
            if self.chance(3) { 3 * 86_400 } else { self.rng.choice([5, 5, 120, 600]).unwrap() };
        self.now = self.now.after(Duration::from_secs(self.rng.u64(..longest)));
        if self.chance(10) {
            self.dns_failures = self.rng.choice([0, 0, 30, 100]).unwrap();
            self.download_failures = self.rng.choice([0, 0, 50, 100]).unwrap();
            self.resolver_lies = self.chance(20);
        }
        if self.chance(3) {
            let max_jump = self.rng.choice([600, 30 * 86_400]).unwrap();
            self.now.wall += SignedDuration::from_secs(self.rng.i64(-max_jump..max_jump));
        }
        if self.chance(15) {
            let next = 0x1400_0000 + u32::try_from(self.gptbot.len()).unwrap();
            self.gptbot.push((Ipv4Addr::from(next).into(), self.now.uptime));
        }
    }

    /// Someone who asks this host.
    pub fn sender(&mut self, host: usize) -> Sender {
        let number = self.rng.u8(1..4);
        let any_agent = self.rng.choice([BROWSER, CLAIMS[0], CLAIMS[1], CLAIMS[2]]).unwrap();
        let mut in_use = self.gptbot.iter().filter(|(_, since)| *since + NOTICE <= self.now.uptime);
        let (newest_gptbot, _) = *in_use.next_back().unwrap();
        let [first, second, third] = self.rng.choice(SCRAPERS_SUBNETS).unwrap();
        let (kind, address, agent) = match self.rng.u8(..16) {
            0 => (Kind::RealCrawler, [66, 249, 64, number].into(), CLAIMS[0]),
            1 => (Kind::RealCrawler, [66, 249, 99, number].into(), CLAIMS[0]),
            2 | 3 => (Kind::RealCrawler, newest_gptbot, CLAIMS[1]),
            4 | 5 => (Kind::RealCrawler, [5, 255, 0, 200 + number].into(), CLAIMS[2]),
            6 => (Kind::RealCrawler, [198, 51, 100, 200].into(), CLAIMS[2]),
            7 => (Kind::RealCrawler, [198, 18, 0, 200].into(), CLAIMS[2]),
            8 => (Kind::Person, [192, 0, 2, number].into(), BROWSER),
            9 => (Kind::Allowed, ALLOWED, any_agent),
            10 => (Kind::ThisHost, HOSTS[host].into(), BROWSER),
            _ => (Kind::Scraper, [first, second, third, 100 + number].into(), any_agent),
        };
        let route = match self.rng.u8(..10) {
            _ if matches!(kind, Kind::Allowed | Kind::ThisHost) => Route::Direct,
            0 => Route::TrustedProxy,
            1 => Route::UnnamedProxy,
            2 => Route::Cdn,
            _ => Route::Direct,
        };
        Sender { kind, address, agent, route }
    }

    /// DNS may fail freely, or deny everything for a while. It may also deny one real name by
    /// chance, though not twice in a row.
    pub fn look_up(&mut self, host: usize, address: IpAddr) -> DnsAnswer {
        let was_denied = self.wrongly_denied.remove(&(host, address));
        let names: Names = match real_name(address) {
            _ if self.chance(self.dns_failures) => silence(),
            Some(_) if self.resolver_lies => no_name(),
            Some(_) if !was_denied && self.chance(if address == CONTROL { 2 } else { 20 }) => {
                self.wrongly_denied.insert((host, address));
                no_name()
            }
            Some(name) => confirmed(name),
            None => no_name(),
        };
        DnsAnswer { address, names, ttl: Duration::from_hours(1) }
    }

    pub fn was_wrongly_denied(&self, host: usize, address: IpAddr) -> bool {
        self.wrongly_denied.contains(&(host, address))
    }

    /// Whether `GPTBot`'s list gained the address less than `period` ago.
    pub fn is_new(&self, address: IpAddr, period: Duration) -> bool {
        self.gptbot.iter().any(|(own, since)| *own == address && self.now.uptime <= *since + period)
    }

    pub fn download(&mut self, list: &str) -> Result<Arc<PrefixSet>> {
        if self.chance(self.download_failures) {
            bail!("the server answered 503");
        }
        Ok(match list {
            "google-common" => prefixes("66.249.64.0/24"),
            "openai-gptbot" => {
                Arc::new(self.gptbot.iter().map(|(address, _)| (*address).into()).collect())
            }
            "hosting" => prefixes("198.51.100.0/24"),
            "cdn" => prefixes("203.0.115.0/28"),
            _ => prefixes("100.1.1.1"),
        })
    }
}
