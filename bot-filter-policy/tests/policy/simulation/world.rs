//! The truth: who owns each address, what the operators publish, and how well DNS and downloads work.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use bot_filter_policy::{
    bans::strikes::KNOWN_GOOD, identity::names::Names, prefixes::PrefixSet, time::Now,
};
use fastrand::Rng;
use jiff::SignedDuration;

use crate::fixtures::{BROWSER, START, confirmed, no_name, prefixes, silence};

/// It is named beside the URL of the allow list, and lies in a range that the operator has banned.
pub const ALLOWED: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 0, 9));
pub const BANNED_RANGE: &str = "198.18.0.0/24";
pub const BLOCKLIST: &str = "198.51.100.0/24";
/// An operator publishes an address at least this long before its crawler uses it.
const NOTICE: Duration = Duration::from_mins(2);
const CLAIMS: [&str; 3] = ["Googlebot/2.1", "GPTBot/1.2", "YandexBot/3.0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    RealCrawler,
    Person,
    Allowed,
    Impostor,
}

#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub kind: Kind,
    pub address: IpAddr,
    pub agent: &'static str,
}

pub struct World {
    pub rng: Rng,
    pub now: Now,
    /// How many real names have been wrongly denied.
    pub lies: u32,
    /// The chances of a failure, out of 100.
    dns_failures: u8,
    download_failures: u8,
    /// `GPTBot`'s addresses, each with the uptime at which it was published.
    gptbot: Vec<(IpAddr, Duration)>,
    /// The real addresses whose latest look-up was wrongly denied.
    wrongly_denied: HashSet<IpAddr>,
}

/// The real name of an address. Yandex also crawls from the blocklisted and the banned range.
fn real_name(address: IpAddr) -> Option<&'static str> {
    let IpAddr::V4(address) = address else { return None };
    match address.octets() {
        [66, 249, ..] => Some("crawl.googlebot.com"),
        [5, 255, ..] | [198, 51, 100, 200] | [198, 18, 0, 200] => Some("spider.yandex.ru"),
        _ => None,
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            now: START.after(NOTICE),
            lies: 0,
            dns_failures: 0,
            download_failures: if seed.is_multiple_of(2) { 100 } else { 0 },
            gptbot: vec![([20, 0, 0, 0].into(), Duration::ZERO)],
            wrongly_denied: HashSet::new(),
        }
    }

    pub fn chance(&mut self, out_of_100: u8) -> bool {
        self.rng.u8(..100) < out_of_100
    }

    /// Lets some time pass, in which anything may break or recover.
    pub fn advance(&mut self) {
        let longest = self.rng.choice([5, 5, 120, 120, 3600, 3 * 86_400]).unwrap();
        self.now = self.now.after(Duration::from_secs(self.rng.u64(..longest)));
        if self.chance(10) {
            self.dns_failures = self.rng.choice([0, 0, 30, 100]).unwrap();
            self.download_failures = self.rng.choice([0, 0, 50, 100]).unwrap();
        }
        if self.chance(5) {
            let max_jump = self.rng.choice([600, 30 * 86_400]).unwrap();
            self.now.wall += SignedDuration::from_secs(self.rng.i64(-max_jump..max_jump));
        }
        if self.chance(15) {
            let next = 0x1400_0000 + u32::try_from(self.gptbot.len()).unwrap();
            self.gptbot.push((Ipv4Addr::from(next).into(), self.now.uptime));
        }
    }

    pub fn sender(&mut self) -> Sender {
        let (host, any_claim) = (self.rng.u8(1..4), self.rng.choice(CLAIMS).unwrap());
        let mut in_use = self.gptbot.iter().filter(|(_, since)| *since + NOTICE <= self.now.uptime);
        let (newest_gptbot, _) = *in_use.next_back().unwrap();
        let (kind, address, agent) = match self.rng.u8(..11) {
            0 => (Kind::RealCrawler, [66, 249, 64, host].into(), CLAIMS[0]),
            1 => (Kind::RealCrawler, [66, 249, 99, host].into(), CLAIMS[0]),
            2 | 3 => (Kind::RealCrawler, newest_gptbot, CLAIMS[1]),
            4 => (Kind::RealCrawler, [5, 255, 0, host].into(), CLAIMS[2]),
            5 => (Kind::RealCrawler, [198, 51, 100, 200].into(), CLAIMS[2]),
            6 => (Kind::RealCrawler, [198, 18, 0, 200].into(), CLAIMS[2]),
            7 => (Kind::Person, [192, 0, 2, host].into(), BROWSER),
            8 => (Kind::Allowed, ALLOWED, self.rng.choice([any_claim, BROWSER]).unwrap()),
            9 => (Kind::Impostor, [198, 51, 100, host].into(), any_claim),
            _ => (Kind::Impostor, [203, 0, 113, host].into(), any_claim),
        };
        Sender { kind, address, agent }
    }

    /// DNS may fail freely. It may also deny a real name, though not twice in a row.
    pub fn look_up(&mut self, address: IpAddr) -> Names {
        let was_denied = self.wrongly_denied.remove(&address);
        if self.chance(self.dns_failures) {
            return silence();
        }
        let Some(name) = real_name(address) else { return no_name() };
        if !was_denied && self.chance(if address == KNOWN_GOOD { 2 } else { 20 }) {
            self.wrongly_denied.insert(address);
            self.lies += 1;
            return no_name();
        }
        confirmed(name)
    }

    pub fn was_wrongly_denied(&self, address: IpAddr) -> bool {
        self.wrongly_denied.contains(&address)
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
            "hosting" => prefixes(BLOCKLIST),
            _ => prefixes("100.1.1.1"),
        })
    }
}
