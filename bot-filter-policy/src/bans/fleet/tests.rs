//! Random histories of a small fleet, checked against a plain reading of the merge's rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ipnet::IpNet;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::bans::tests::no_protection;

const HOSTS: usize = 3;
const PREFIXES: [&str; 4] =
    ["203.0.113.0/24", "203.0.113.0/25", "203.0.113.9/32", "203.0.113.200/32"];
/// Time passes in microseconds, so that changes often tie. By this time the short entries are over.
const END: Duration = Duration::from_secs(1);
const PERIODS: [Option<Duration>; 4] =
    [None, None, Some(Duration::from_micros(3)), Some(Duration::from_hours(1))];

#[derive(Clone, Debug)]
enum Step {
    Add(Key, Option<Duration>),
    Lift(Key),
    Exchange { batch_size: usize, loss: Option<Loss> },
    Wait,
    RedisLosesItsData,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Request,
    Reply,
}

/// Like the script, it keeps the highest version of each entry, in the order of their arrival.
#[derive(Default)]
struct Redis {
    entries: BTreeMap<usize, Entry>,
    position: usize,
}

impl Redis {
    fn store(&mut self, entry: &Entry) {
        let outranks = |old: &Entry| old.key() == entry.key() && version(old) >= version(entry);
        if !self.entries.values().any(outranks) {
            self.entries.retain(|_, old| old.key() != entry.key());
            self.position += 1;
            self.entries.insert(self.position, entry.clone());
        }
    }
}

#[derive(Default)]
struct Host {
    name: String,
    clock_skew: Duration,
    ledger: Ledger,
    outbox: BTreeSet<Key>,
    position: usize,
}

impl Host {
    fn now(&self, uptime: Duration) -> Now {
        Now { wall: Timestamp::from_second(1 << 30).unwrap() + uptime + self.clock_skew, uptime }
    }

    fn record(&mut self, entries: Vec<Entry>) -> Vec<Entry> {
        let changes: Vec<_> =
            entries.into_iter().map(|entry| self.ledger.supersede(entry)).collect();
        for change in &changes {
            self.outbox.insert(change.key());
            self.ledger.put(change.clone());
        }
        changes
    }

    fn receive(&mut self, arrivals: Vec<Entry>, uptime: Duration) {
        let now = self.now(uptime);
        let merged = merge(&self.ledger, arrivals, no_protection(), now);
        self.outbox.extend(merged.corrections);
        for entry in merged.accepted {
            self.ledger.put(entry);
        }
        for entry in self.ledger.expired(now) {
            self.ledger.put(entry);
        }
    }

    fn exchange(&mut self, redis: &mut Redis, size: usize, loss: Option<Loss>, uptime: Duration) {
        if loss == Some(Loss::Request) {
            return;
        }
        let keys: Vec<Key> = self.outbox.iter().copied().take(size).collect();
        for key in &keys {
            redis.store(self.ledger.get(*key).unwrap());
        }
        if loss == Some(Loss::Reply) {
            return;
        }
        self.outbox.retain(|key| !keys.contains(key));
        let mut arrivals = Vec::new();
        for (position, entry) in redis.entries.range(self.position + 1..).take(size) {
            self.position = *position;
            arrivals.push(entry.clone());
        }
        self.receive(arrivals, uptime);
    }

    fn in_force(&self) -> BTreeSet<(Key, Timestamp, String)> {
        self.ledger.all().filter(|entry| entry.applies(self.now(END))).map(identity).collect()
    }
}

fn identity(entry: &Entry) -> (Key, Timestamp, String) {
    (entry.key(), entry.changed_at, entry.host.to_string())
}

#[derive(Default)]
struct Fleet {
    hosts: Vec<Host>,
    redis: Redis,
    /// Every change that an operator made, on any host.
    changes: Vec<Entry>,
}

impl Fleet {
    fn after(clock_skews: &[u64], steps: Vec<(usize, Step)>) -> Self {
        let (mut fleet, mut uptime) = (Self::default(), Duration::ZERO);
        for (number, skew) in clock_skews.iter().enumerate() {
            let (name, clock_skew) = (format!("web{number}"), Duration::from_micros(*skew));
            fleet.hosts.push(Host { name, clock_skew, ..Host::default() });
        }
        for (number, step) in steps {
            let host = &mut fleet.hosts[number];
            let now = host.now(uptime);
            match step {
                Step::Add((kind, prefix), period) => {
                    let entry = Entry::new(kind, prefix, "", &host.name, now).lasting(period, now);
                    fleet.changes.extend(host.record(vec![entry]));
                }
                Step::Lift((kind, prefix)) => {
                    let inside = host.ledger.within(kind, prefix).map(|entry| entry.prefix);
                    let prefixes: BTreeSet<IpNet> = inside.chain([prefix]).collect();
                    let lift = |prefix| Entry::new(kind, prefix, "", &host.name, now).lifted(now);
                    let lifts = prefixes.into_iter().map(lift).collect();
                    fleet.changes.extend(host.record(lifts));
                }
                Step::Exchange { batch_size, loss } => {
                    host.exchange(&mut fleet.redis, batch_size, loss, uptime);
                }
                Step::Wait => uptime += Duration::from_micros(1),
                Step::RedisLosesItsData => {
                    fleet.redis = Redis::default();
                    for host in &mut fleet.hosts {
                        let offered = host.ledger.all().filter(|entry| is_worth_offering(entry));
                        host.outbox.extend(offered.map(Entry::key));
                        host.position = 0;
                    }
                }
            }
        }
        fleet
    }

    /// Exchanges until no host has anything to send or to read.
    fn settle(&mut self) {
        for _ in 0..20 {
            for host in &mut self.hosts {
                host.exchange(&mut self.redis, usize::MAX, None, END);
            }
            let is_idle =
                |host: &Host| host.outbox.is_empty() && host.position == self.redis.position;
            if self.hosts.iter().all(is_idle) {
                return;
            }
        }
        panic!("the corrections never end");
    }

    /// The changes that nothing has replaced or lifted, and that have not run out.
    fn expected(&self) -> BTreeSet<(Key, Timestamp, String)> {
        let ends = |other: &Entry, change: &Entry| {
            let replaces = other.key() == change.key() && version(other) > version(change);
            let covers = other.kind == change.kind && other.prefix.contains(&change.prefix);
            replaces
                || covers && other.state == State::Lifted && other.changed_at > change.changed_at
        };
        let stands = |change: &&Entry| {
            change.applies(self.hosts[0].now(END))
                && !self.changes.iter().any(|other| ends(other, change))
        };
        self.changes.iter().filter(stands).map(identity).collect()
    }
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let key = || {
        (select(vec![Kind::Ban, Kind::Ban, Kind::Ban, Kind::Allow]), select(&PREFIXES[..]))
            .prop_map(|(kind, prefix)| (kind, prefix.parse().unwrap()))
    };
    let loss = select(vec![None, None, None, Some(Loss::Request), Some(Loss::Reply)]);
    let step = prop_oneof![
        6 => (key(), select(&PERIODS[..])).prop_map(|(key, period)| Step::Add(key, period)),
        3 => key().prop_map(Step::Lift),
        6 => (1..5_usize, loss).prop_map(|(batch_size, loss)| Step::Exchange { batch_size, loss }),
        4 => Just(Step::Wait),
        1 => Just(Step::RedisLosesItsData),
    ];
    vec((0..HOSTS, step), 0..30)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_host_and_a_late_joiner_end_in_the_same_state(
        clock_skews in vec(0..4_u64, HOSTS),
        steps in steps(),
    ) {
        let mut fleet = Fleet::after(&clock_skews, steps);
        fleet.settle();
        fleet.hosts.push(Host::default());
        fleet.settle();
        for host in &fleet.hosts {
            prop_assert_eq!(host.in_force(), fleet.expected(), "on {:?}", host.name);
        }
    }

    #[test]
    fn order_repeats_and_batches_do_not_matter_even_without_corrections(
        clock_skews in vec(0..4_u64, HOSTS),
        steps in steps(),
        seed in any::<u64>(),
    ) {
        let (fleet, mut rng) = (Fleet::after(&clock_skews, steps), fastrand::Rng::with_seed(seed));
        let mut arrivals = fleet.changes.clone();
        arrivals.extend(fleet.changes.iter().filter(|_| rng.bool()).cloned());
        rng.shuffle(&mut arrivals);
        let mut host = Host::default();
        for batch in arrivals.chunks(rng.usize(1..6)) {
            host.receive(batch.to_vec(), Duration::ZERO);
        }
        prop_assert_eq!(host.in_force(), fleet.expected());
    }
}
