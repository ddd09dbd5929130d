//! How an impostor earns an automatic ban.
//!
//! Each refused request is a strike. The last strike bans nobody by itself: the claim is judged
//! once more, on fresh evidence, and the breaker must agree.

use std::{net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use ipnet::IpNet;
use quick_cache::unsync::Cache;

use crate::{
    address::subscriber,
    bans::{
        ledger::{Entry, Kind, State},
        protection,
    },
    decision::{Cause, Decision, Facts, Policy},
    identity::{
        catalog::Catalog,
        crawler::Crawler,
        judge::Judge,
        names::{Forward, Names},
        verdict::Verdict,
    },
    prefixes::PrefixSet,
    request::Request,
    time::{Bucket, Now, Rate},
};

const STRIKE_WINDOW: Duration = Duration::from_mins(10);
const MAX_BAN: Duration = Duration::from_hours(24);
const BREAKER_COOLDOWN: Duration = Duration::from_mins(10);
const TRACKED_CLIENTS: usize = 65_536;
/// Before a ban, a list that alone accuses the client is fetched again if it is older than this.
pub const MAX_LIST_AGE_FOR_A_BAN: Duration = Duration::from_mins(1);
/// One of Googlebot's addresses, whose name Google itself gives as its example.
pub const KNOWN_GOOD: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(66, 249, 66, 1));

#[derive(Clone, Copy, Debug)]
pub struct AutomaticBans {
    /// The number of strikes that earns a ban.
    pub after: NonZeroU32,
    pub first_period: Duration,
    pub max_per_minute: NonZeroU32,
}

impl AutomaticBans {
    /// The ban for a last strike, which is twice as long as a recent one before it.
    pub fn ban(self, strike: &Strike, previous: Option<&Entry>, host: &str, now: Now) -> Entry {
        let reason = format!("{} requests as {}, which it is not", self.after, strike.crawler.id);
        let ban = Entry::new(Kind::Ban, strike.prefix(), &reason, host, now);
        automatic(ban, self.first_period, previous, now)
    }
}

/// Gives an automatic ban its length. Each repeat doubles it, up to a day or its first length.
pub fn automatic(ban: Entry, first_period: Duration, previous: Option<&Entry>, now: Now) -> Entry {
    let is_recent = |end| now.wall.duration_since(end).unsigned_abs() < MAX_BAN;
    let previous = previous
        .filter(|entry| entry.state != State::Lifted && entry.expires_at.is_some_and(is_recent));
    let earlier_bans = previous.map_or(0, |entry| entry.repeat);
    let doubled = first_period.saturating_mul(1 << earlier_bans.min(20));
    let period = doubled.min(MAX_BAN.max(first_period));
    Entry { repeat: earlier_bans.saturating_add(1), ..ban.lasting(Some(period), now) }
}

/// The crawler that an automatic ban's client claimed to be. Only the ban's reason stores it.
pub fn claimed_crawler(ban: &Entry) -> Option<&str> {
    let (_, rest) = ban.reason.split_once(" requests as ").filter(|_| ban.is_automatic())?;
    rest.strip_suffix(", which it is not")
}

/// A refused request that counts against its sender.
#[derive(Clone, Debug)]
pub struct Strike {
    pub address: IpAddr,
    pub crawler: Arc<Crawler>,
}

impl Strike {
    pub fn of(
        policy: &Policy,
        request: &Request,
        facts: &Facts,
        decision: &Decision,
    ) -> Option<Self> {
        let is_refused_impostor = facts.judgement.verdict == Verdict::Impostor
            && matches!(decision, Decision::Refuse(Cause::Policy { .. }));
        if !is_refused_impostor {
            return None;
        }
        let (client, crawler) = (facts.client?, facts.judgement.crawler.as_ref()?);
        // A page's script can make a person's browser send any User-Agent.
        let is_scripted = ["cors", "same-origin"]
            .iter()
            .any(|mode| request.fetch_mode.eq_ignore_ascii_case(mode));
        let is_spared = !(client.is_direct || policy.rules.settings.bans_proxied)
            || request.age > STRIKE_WINDOW
            || is_scripted
            || facts.is_this_host
            || crawler.never_ban
            || protection(subscriber(client.address), true, facts.lists).is_some();
        (!is_spared).then(|| Self { address: client.address, crawler: crawler.clone() })
    }

    /// What the strike is counted against, and what a ban would hold.
    pub fn prefix(&self) -> IpNet {
        subscriber(self.address)
    }

    /// Whether the client is still an impostor. `fresh_names` must come from a look-up made after
    /// the strike, because one wrong answer in the cache may be behind every strike so far.
    pub fn stands(&self, judge: Judge, fresh_names: Option<&Names>) -> bool {
        let claims = std::slice::from_ref(&self.crawler);
        judge.claims(claims, Some(self.address), fresh_names).verdict == Verdict::Impostor
            && protection(self.prefix(), true, judge.lists).is_none()
    }
}

#[derive(Clone, Copy)]
struct Tally {
    /// The uptime of the first strike.
    since: Duration,
    strikes: u32,
}

pub struct Strikes(Cache<IpNet, Tally>);

impl Default for Strikes {
    fn default() -> Self {
        Self(Cache::new(TRACKED_CLIENTS))
    }
}

impl Strikes {
    /// Returns whether this is the client's last strike, which also starts its count again.
    pub fn add(&mut self, client: IpNet, settings: AutomaticBans, now: Now) -> bool {
        let mut tally = match self.0.get(&client) {
            Some(tally) if now.uptime < tally.since + STRIKE_WINDOW => *tally,
            _ => Tally { since: now.uptime, strikes: 0 },
        };
        tally.strikes += 1;
        let is_last = tally.strikes >= settings.after.get();
        if is_last {
            self.0.remove(&client);
        } else {
            self.0.insert(client, tally);
        }
        is_last
    }

    /// Forgets the strikes of one client.
    pub fn clear(&mut self, client: IpNet) {
        self.0.remove(&client);
    }

    /// Forgets the strikes of every client in a set that `clients_of` made, in one pass.
    pub fn clear_all(&mut self, clients: &PrefixSet) {
        self.0.retain(|client, _| clients.covering(*client).is_none());
    }

    /// Widens each prefix to a whole client. It is apart from `clear_all` so that it needs no lock.
    pub fn clients_of(prefixes: impl IntoIterator<Item = IpNet>) -> PrefixSet {
        let widen = |prefix: IpNet| {
            let client = subscriber(prefix.addr());
            if client.contains(&prefix) { client } else { prefix }
        };
        prefixes.into_iter().map(widen).collect()
    }
}

/// Whether a resolver that gives these names for `KNOWN_GOOD` is not to be believed.
pub fn denies_known_good(names: &Names, catalog: &Catalog) -> bool {
    let stands = |(name, forward): &(String, Forward)| {
        *forward != Forward::Denies && catalog.crawlers.iter().any(|crawler| crawler.is_named(name))
    };
    matches!(names, Names::Found(names) if !names.iter().any(stands))
}

/// Why the breaker has stopped new bans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Trip {
    #[strum(
        to_string = "the resolver denies 66.249.66.1, a known Googlebot address; check --resolver"
    )]
    ResolverIsWrong,
    #[strum(to_string = "more bans came in a minute than --ban-breaker permits")]
    TooManyBans,
}

/// Stops automatic bans for a while when they look more like a fault than like impostors.
#[derive(Default)]
pub struct Breaker {
    bans: Bucket,
    /// With the uptime at which it ends.
    tripped: Option<(Trip, Duration)>,
}

impl Breaker {
    pub fn trip(&self, now: Now) -> Option<Trip> {
        self.tripped.filter(|(_, until)| now.uptime < *until).map(|(trip, _)| trip)
    }

    /// Fails with the reason that no ban may start now.
    pub fn admit(
        &mut self,
        max_per_minute: NonZeroU32,
        resolver_is_wrong: bool,
        now: Now,
    ) -> Result<(), Trip> {
        let rate = Rate { count: max_per_minute, period: Duration::from_mins(1) };
        let until = now.uptime + BREAKER_COOLDOWN;
        if resolver_is_wrong {
            self.tripped = Some((Trip::ResolverIsWrong, until));
        } else if self.bans.take(rate, now.uptime).is_err() {
            self.tripped = Some((Trip::TooManyBans, until));
        }
        self.trip(now).map_or(Ok(()), Err)
    }
}
