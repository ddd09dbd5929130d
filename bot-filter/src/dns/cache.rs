//! Remembers each address's names, for as long as they can be trusted.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::policy::identity::names::{Forward, Names};

const MAX_ADDRESSES: usize = 50_000;
const MAX_TTL: Duration = Duration::from_hours(24);
/// One wrong NXDOMAIN must not refuse a real crawler for its whole TTL.
const MAX_FIRST_DENIAL_TTL: Duration = Duration::from_mins(1);

#[derive(Clone)]
struct Entry {
    names: Arc<Names>,
    valid_until: Instant,
}

/// An expired entry is kept, because it shows whether the next denial is the first.
pub struct Cache(quick_cache::sync::Cache<IpAddr, Entry>);

impl Cache {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::new(MAX_ADDRESSES))
    }

    pub fn get(&self, address: IpAddr, now: Instant) -> Option<Arc<Names>> {
        self.0.get(&address).filter(|entry| entry.valid_until > now).map(|entry| entry.names)
    }

    pub fn insert(&self, address: IpAddr, names: Arc<Names>, valid_until: Instant, now: Instant) {
        let was_denied = self.0.peek(&address).is_some_and(|last| is_denial(&last.names));
        let max_ttl = if is_denial(&names) && !was_denied { MAX_FIRST_DENIAL_TTL } else { MAX_TTL };
        self.0.insert(address, Entry { names, valid_until: valid_until.min(now + max_ttl) });
    }

    pub fn forget_failures(&self) {
        self.0.retain(|_, entry| !entry.names.has_failure());
    }
}

/// Whether DNS gave the address no crawler's name, or one that does not resolve back.
fn is_denial(names: &Names) -> bool {
    let Names::Found(found) = names else { return false };
    let any = |wanted| found.iter().any(|(_, forward)| *forward == wanted);
    any(Forward::Denies) || !(any(Forward::Confirms) || any(Forward::NoAnswer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repeated_denial_is_cached_for_more_than_a_minute() {
        let named = |forward| Names::Found(vec![("host.example.com".into(), forward)]);
        let (cache, address, mut now) = (Cache::new(), [192, 0, 2, 1].into(), Instant::now());
        for (names, seconds) in [
            (Names::Found(Vec::new()), 60),
            (Names::Found(Vec::new()), 3600),
            (named(Forward::Confirms), 3600),
            (named(Forward::Denies), 60),
            (named(Forward::Confirms), 3600),
            (named(Forward::NotAsked), 60),
            (named(Forward::NotAsked), 3600),
            (Names::NoAnswer("timed out".into()), 3600),
            (Names::Found(Vec::new()), 60),
        ] {
            cache.insert(address, Arc::new(names.clone()), now + Duration::from_hours(1), now);
            now += Duration::from_secs(seconds - 1);
            assert_eq!(cache.get(address, now).as_deref(), Some(&names));
            now += Duration::from_secs(1);
            assert_eq!(cache.get(address, now), None, "{names:?}");
        }
    }
}
