//! Who may be banned, when an impostor has earned it, and for how long.

use std::{net::IpAddr, num::NonZeroU32, time::Duration};

use ipnet::IpNet;
use quick_cache::unsync::Cache;

use super::{
    address::{is_local, is_too_wide},
    catalog::Catalog,
    ledger::{Entry, State},
    list::{List, Role, Standing, holder},
    names::{Forward, Names},
    time::{Bucket, Now, Rate},
};

const STRIKE_WINDOW: Duration = Duration::from_mins(10);
const LONGEST_BAN: Duration = Duration::from_hours(24);
const BREAKER_HOLDS: Duration = Duration::from_mins(10);
const TRACKED_CLIENTS: usize = 65_536;
/// One of Googlebot's addresses, whose name Google itself gives as its example.
pub const KNOWN_GOOD: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(66, 249, 66, 1));

#[derive(Clone, Copy, Debug)]
pub struct AutomaticBans {
    pub after: NonZeroU32,
    pub first_period: Duration,
    pub most_a_minute: NonZeroU32,
}

impl AutomaticBans {
    /// The next ban's place in the row, and its length.
    pub fn next(self, previous: Option<&Entry>, now: Now) -> (u32, Duration) {
        let is_recent = |end| now.wall.duration_since(end).unsigned_abs() < LONGEST_BAN;
        let previous = previous.filter(|entry| {
            entry.state != State::Lifted && entry.expires_at.is_some_and(is_recent)
        });
        let earlier = previous.map_or(0, |entry| entry.repeat);
        (
            earlier.saturating_add(1),
            self.first_period
                .saturating_mul(1 << earlier.min(20))
                .min(LONGEST_BAN.max(self.first_period)),
        )
    }
}

/// What one subscriber usually holds: an IPv4 address or an IPv6 /64.
pub fn subscriber(address: IpAddr) -> IpNet {
    IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 }).trunc()
}

/// Why this prefix may not be banned, if it may not.
pub fn protection(prefix: IpNet, automatic: bool, lists: &[List]) -> Option<String> {
    if is_too_wide(&prefix) {
        return Some(
            "it is wider than /8, or /20 for IPv6; put so wide a range in a --block list".into(),
        );
    }
    let protects = |role, standing| {
        matches!(standing, Standing::Allowed | Standing::Verified) || automatic && role == Role::Cdn
    };
    match holder(lists, prefix, |spec| protects(spec.role, spec.standing)) {
        Some((list, held)) => {
            Some(format!("the {} list {} holds {held}", list.spec.role, list.spec.name))
        }
        None => (automatic && is_local(prefix.addr())).then(|| "it is a local address".into()),
    }
}

/// Whether a resolver that gives these names for `KNOWN_GOOD` is not to be believed.
pub fn denies_known_good(names: &Names, catalog: &Catalog) -> bool {
    let stands = |(name, forward): &(String, Forward)| {
        *forward != Forward::Denies && catalog.crawlers.iter().any(|crawler| crawler.is_named(name))
    };
    matches!(names, Names::Found(names) if !names.iter().any(stands))
}

pub struct Strikes(Cache<IpNet, (Duration, u32)>);

impl Default for Strikes {
    fn default() -> Self {
        Self(Cache::new(TRACKED_CLIENTS))
    }
}

impl Strikes {
    /// Whether this is the last strike, which also clears them.
    pub fn add(&mut self, client: IpNet, rule: AutomaticBans, now: Now) -> bool {
        let current =
            self.0.get(&client).copied().filter(|(since, _)| now.uptime < *since + STRIKE_WINDOW);
        let (since, count) = current.unwrap_or((now.uptime, 0));
        let is_last = count + 1 >= rule.after.get();
        if is_last {
            self.0.remove(&client);
        } else {
            self.0.insert(client, (since, count + 1));
        }
        is_last
    }

    pub fn clear(&mut self, prefix: IpNet) {
        self.0.remove(&subscriber(prefix.addr()));
        if prefix.prefix_len() < subscriber(prefix.addr()).prefix_len() {
            self.0.retain(|client, _| !prefix.contains(client));
        }
    }
}

#[derive(Default)]
pub struct Breaker {
    bans: Bucket,
    tripped: Option<(Duration, &'static str)>,
}

impl Breaker {
    pub fn cause(&self, now: Now) -> Option<&'static str> {
        self.tripped.filter(|(until, _)| now.uptime < *until).map(|(_, cause)| cause)
    }

    /// Fails with the reason why no ban may start now.
    pub fn admit(
        &mut self,
        rule: AutomaticBans,
        resolver_is_wrong: bool,
        now: Now,
    ) -> Result<(), &'static str> {
        let rate = Rate { count: rule.most_a_minute, period: Duration::from_mins(1) };
        let until = now.uptime + BREAKER_HOLDS;
        if resolver_is_wrong {
            self.tripped = Some((
                until,
                "the resolver denies 66.249.66.1, a known Googlebot address; check --resolver",
            ));
        } else if self.bans.take(rate, now.uptime).is_err() {
            self.tripped = Some((until, "more bans came in a minute than --ban-breaker permits"));
        }
        self.cause(now).map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::ledger::Kind, *};

    const START: Now = Now { wall: jiff::Timestamp::UNIX_EPOCH, uptime: Duration::ZERO };
    const THREE: NonZeroU32 = NonZeroU32::new(3).unwrap();
    const RULE: AutomaticBans =
        AutomaticBans { after: THREE, first_period: Duration::from_hours(5), most_a_minute: THREE };

    #[test]
    fn strikes_count_for_ten_minutes() {
        let mut strikes = Strikes::default();
        let bans = [0, 9, 10, 11, 12, 13].map(|minute| {
            strikes.add(IpNet::default(), RULE, START.after(Duration::from_mins(minute)))
        });
        assert_eq!(bans, [false, false, false, false, true, false]);
    }

    #[test]
    fn bans_double_up_to_a_day_and_start_again_after_a_quiet_one() {
        let (mut previous, mut now) = (None, START);
        let hours = [0, 0, 0, 0, 0, 25].map(|quiet| {
            now = now.after(Duration::from_hours(quiet));
            let (repeat, period) = RULE.next(previous.as_ref(), now);
            previous = Some(Entry {
                repeat,
                ..Entry::new(Kind::Ban, IpNet::default(), "", "", now).lasting(Some(period), now)
            });
            now = now.after(period);
            period.as_secs() / 3600
        });
        assert_eq!(hours, [5, 10, 20, 24, 24, 5]);
    }

    #[test]
    fn the_breaker_holds_for_ten_minutes() {
        let mut breaker = Breaker::default();
        let admitted = [0, 0, 0, 0, 9, 10].map(|minute| {
            breaker.admit(RULE, false, START.after(Duration::from_mins(minute))).is_ok()
        });
        assert_eq!(admitted, [true, true, true, false, false, true]);
    }
}
