//! Which of DNS's answers are believed, and for how long.
//!
//! A resolver that filters or is broken can deny every name. So a denial is believed only if the
//! resolver, asked right afterwards, confirms a name that surely exists.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use super::names::{Forward, Names};

/// One of Googlebot's addresses, whose name Google itself gives as its example.
pub const CONTROL: IpAddr = IpAddr::V4(Ipv4Addr::new(66, 249, 66, 1));
pub const DENIES_THE_CONTROL: &str = "the resolver denies 66.249.66.1, a known Googlebot address";

const MAX_ADDRESSES: usize = 50_000;
const MAX_TTL: Duration = Duration::from_hours(24);
/// One wrong NXDOMAIN must not refuse a real crawler for its whole TTL.
const MAX_FIRST_DENIAL_TTL: Duration = Duration::from_mins(1);
const MAX_FAILURE_TTL: Duration = Duration::from_secs(10);

/// What one look-up has found.
pub struct DnsAnswer {
    pub address: IpAddr,
    pub names: Names,
    /// The shortest TTL of the records behind it.
    pub ttl: Duration,
}

impl DnsAnswer {
    /// Whether [`CONTROL`] must be looked up now, before this answer is put in the cache.
    pub fn needs_the_control(&self) -> bool {
        self.address != CONTROL && confirms_nothing(&self.names)
    }

    fn believed(self, control: Option<&Names>) -> Names {
        if !confirms_nothing(&self.names) {
            return self.names;
        }
        match control {
            Some(control) if control.any(Forward::Confirms) => self.names,
            Some(failure @ Names::NoAnswer(_)) => failure.clone(),
            None if !self.names.has_failure() => Names::NoAnswer(DENIES_THE_CONTROL.into()),
            _ => Names::NoAnswer(format!("the name of {CONTROL} could not be looked up")),
        }
    }
}

#[derive(Clone)]
struct Entry {
    names: Arc<Names>,
    valid_until: Duration,
}

/// An expired entry is kept, because it shows whether the next denial is the first.
pub struct NameCache(quick_cache::sync::Cache<IpAddr, Entry>);

impl Default for NameCache {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(MAX_ADDRESSES))
    }
}

impl NameCache {
    pub fn get(&self, address: IpAddr, uptime: Duration) -> Option<Arc<Names>> {
        self.0.get(&address).filter(|entry| entry.valid_until > uptime).map(|entry| entry.names)
    }

    /// Returns what the answer counts as. `control` is what this cache made of [`CONTROL`]'s.
    pub fn put(&self, answer: DnsAnswer, control: Option<&Names>, uptime: Duration) -> Arc<Names> {
        let (address, ttl) = (answer.address, answer.ttl);
        let names = Arc::new(answer.believed(control));
        let was_denied = self.0.peek(&address).is_some_and(|last| is_denial(&last.names));
        let max_ttl = if names.has_failure() {
            MAX_FAILURE_TTL
        } else if is_denial(&names) && !was_denied {
            MAX_FIRST_DENIAL_TTL
        } else {
            MAX_TTL
        };
        let valid_until = uptime + ttl.min(max_ttl);
        self.0.insert(address, Entry { names: names.clone(), valid_until });
        names
    }

    pub fn forget_failures(&self) {
        self.0.retain(|_, entry| !entry.names.has_failure());
    }
}

/// Whether DNS has answered, and no name in its answer resolves back.
fn confirms_nothing(names: &Names) -> bool {
    matches!(names, Names::Found(_)) && !names.any(Forward::Confirms)
}

/// Whether DNS gave the address no crawler's name, or one that does not resolve back.
fn is_denial(names: &Names) -> bool {
    names.any(Forward::Denies) || confirms_nothing(names) && !names.has_failure()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

    fn named(forward: Forward) -> Names {
        Names::Found(vec![("host.example.com".into(), forward)])
    }

    fn answer(address: IpAddr, names: Names) -> DnsAnswer {
        DnsAnswer { address, names, ttl: Duration::from_hours(1) }
    }

    #[test]
    fn only_a_repeated_denial_is_cached_for_more_than_a_minute() {
        let (cache, mut now) = (NameCache::default(), Duration::ZERO);
        for (names, seconds) in [
            (Names::Found(Vec::new()), 60),
            (Names::Found(Vec::new()), 3600),
            (named(Forward::Confirms), 3600),
            (named(Forward::Denies), 60),
            (named(Forward::Confirms), 3600),
            (named(Forward::NotAsked), 60),
            (named(Forward::NotAsked), 3600),
            (Names::NoAnswer("timed out".into()), 10),
            (Names::Found(Vec::new()), 60),
        ] {
            cache.put(answer(ADDRESS, names.clone()), Some(&named(Forward::Confirms)), now);
            now += Duration::from_secs(seconds - 1);
            assert_eq!(cache.get(ADDRESS, now).as_deref(), Some(&names));
            now += Duration::from_secs(1);
            assert_eq!(cache.get(ADDRESS, now), None, "{names:?}");
        }
    }

    #[test]
    fn no_kind_of_denial_is_believed_unless_the_control_confirms() {
        let denials = [Names::Found(Vec::new()), named(Forward::Denies), named(Forward::NotAsked)];
        let failures = [Names::NoAnswer("timed out".into()), named(Forward::NoAnswer)];
        let cache = NameCache::default();
        for of_the_control in denials.iter().chain(&failures) {
            let control = cache.put(answer(CONTROL, of_the_control.clone()), None, Duration::ZERO);
            for denial in denials.clone() {
                let denial = answer(ADDRESS, denial);
                assert!(denial.needs_the_control());
                let believed = cache.put(denial, Some(&control), Duration::ZERO);
                assert!(matches!(*believed, Names::NoAnswer(_)), "{believed:?}");
            }
        }
    }
}
