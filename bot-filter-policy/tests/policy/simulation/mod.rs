//! Crawlers, people and scrapers visit a fleet of two hosts, directly and through proxies. Meanwhile
//! lists go stale, downloads and DNS fail, the resolver lies, the clock jumps and the daemons restart.
//!
//! No failure may cause a 403 or a ban, and no ban may cut off anyone who is spared.
//! `cargo xtask mutants` shows that it notices when a safeguard is taken out.

mod host;
mod swarm;
mod world;

use std::{collections::HashMap, net::IpAddr, time::Duration};

use bot_filter_policy::{
    decision::{Cause, Decision},
    engine::Answer,
    identity::{judge::MAX_LIST_AGE_FOR_A_MISS, verdict::Evidence},
};
use host::Host;
use jiff::{SignedDuration, Timestamp};
use world::{BANNED_RANGE, Kind, Route, Sender, World};

const SEEDS: std::ops::Range<u64> = 0..20;
const STEPS: u32 = 600;
/// It matches as 0.0.0.0/0 would, and is far quicker to index again after each download.
const FROM_EVERY_SENDER: &str =
    "from = ['5.0.0.0/8', '20.0.0.0/8', '66.0.0.0/8', '192.0.0.0/8', '198.0.0.0/8', '202.0.0.0/7']";

/// What happened in the runs, to show that they tested something.
#[derive(Debug, Default)]
struct Totals {
    crawlers_served: u32,
    crawlers_deferred: u32,
    crawlers_served_despite_a_lie: u32,
    scrapers_refused: u32,
    scrapers_dropped: u32,
    stopped_by_rules: u32,
    subnet_bans: u32,
}

struct Run<'a> {
    world: World,
    hosts: [Host; 2],
    has_rules: bool,
    /// The addresses that each host has met as a crawler's or a proxy's, each with the time until
    /// which the manual says that it remembers them, less the time between two renewals.
    known: HashMap<(usize, IpAddr), Timestamp>,
    totals: &'a mut Totals,
}

type Promise = Result<(), &'static str>;

fn promise(is_kept: bool, otherwise: &'static str) -> Promise {
    if is_kept { Ok(()) } else { Err(otherwise) }
}

impl Run<'_> {
    /// Lets time pass, with all that a host and its operator do between two visits.
    fn advance(&mut self) {
        let (world, hosts) = (&mut self.world, &mut self.hosts);
        world.advance();
        self.known.retain(|_, until| world.now.wall < *until);
        for number in 0..2 {
            if world.chance(3) {
                hosts[number].restart(world.now);
            }
            if world.chance(2) {
                hosts[number].ban(
                    BANNED_RANGE.parse().unwrap(),
                    Duration::from_hours(1),
                    world.now,
                );
            }
            hosts[number].maintain(world);
            if world.chance(70) {
                let changes = std::mem::take(&mut hosts[number].outbox);
                self.totals.subnet_bans += u32::from(changes.iter().any(|ban| {
                    ban.is_automatic() && ban.prefix.prefix_len() == 24 && ban.applies(world.now)
                }));
                hosts[1 - number].receive(changes, world.now);
            }
        }
    }

    /// One sender's burst of requests to one host.
    fn visit(&mut self, number: usize, sender: Sender) -> Promise {
        // A host's own packets do not pass through the filter.
        if sender.kind != Kind::ThisHost && self.hosts[number].drops(sender.peer(), self.world.now)
        {
            self.totals.scrapers_dropped += u32::from(sender.kind == Kind::Scraper);
            return self.check_drop(number, sender);
        }
        for _ in 0..self.world.rng.u8(1..6) {
            let answer = self.hosts[number].check(&mut self.world, sender);
            self.check_answer(number, sender, &answer)?;
            self.note(number, sender, &answer);
            if self.world.chance(50) {
                self.hosts[number].carry_out(&mut self.world);
            }
        }
        self.hosts[number].carry_out(&mut self.world);
        let mut causes = self.hosts[number].ledger.all().filter_map(|ban| ban.cause.as_ref());
        let has_earned_a_ban = causes.any(|cause| cause.client() == Some(sender.peer()));
        match sender.kind {
            _ if sender.route != Route::Direct => promise(!has_earned_a_ban, "a proxy was banned"),
            Kind::RealCrawler => promise(!has_earned_a_ban, "a real crawler was banned"),
            _ => Ok(()),
        }
    }

    fn check_drop(&self, number: usize, sender: Sender) -> Promise {
        // Nobody can know of a crawler or a proxy that has no list, and that has never come.
        let is_known = self.known.contains_key(&(number, sender.peer()));
        match (sender.route, sender.kind) {
            (Route::Direct, Kind::RealCrawler) => {
                promise(!is_known, "a verified crawler was dropped")
            }
            (Route::Direct, Kind::Allowed) => Err("an allowed address was dropped"),
            (Route::Direct, Kind::Person) => promise(self.has_rules, "a person was dropped"),
            (Route::Direct, _) => Ok(()),
            (Route::UnnamedProxy, _) => promise(!is_known, "a proxy was dropped"),
            (Route::TrustedProxy | Route::Cdn, _) => Err("a CDN or a trusted proxy was dropped"),
        }
    }

    fn check_answer(&self, number: usize, sender: Sender, answer: &Answer) -> Promise {
        let Answer { decision, judgement, .. } = answer;
        if *decision == Decision::Pass {
            return Ok(());
        }
        // One wrong answer is no failure, and neither is a list that was right a few minutes ago.
        let is_excused = self.world.was_wrongly_denied(number, sender.address)
            || self.world.is_new(sender.address, MAX_LIST_AGE_FOR_A_MISS);
        match sender.kind {
            Kind::RealCrawler if is_excused => Ok(()),
            Kind::RealCrawler if matches!(decision, Decision::Refuse(_)) => {
                Err("a real crawler was refused")
            }
            Kind::RealCrawler if matches!(decision, Decision::Challenge { .. }) => {
                Err("a real crawler was challenged")
            }
            Kind::RealCrawler => {
                promise(judgement.evidence.is_in_doubt(), "a verified crawler had to wait")
            }
            Kind::Allowed => Err("an allowed address was stopped"),
            Kind::ThisHost => Err("this host was stopped"),
            Kind::Person => promise(self.has_rules, "a person was stopped"),
            Kind::Scraper => Ok(()),
        }
    }

    fn note(&mut self, number: usize, sender: Sender, answer: &Answer) {
        let memory = match (sender.route, &answer.judgement.evidence) {
            (Route::UnnamedProxy, _) => Some((sender.peer(), 23)),
            (_, Evidence::Named(_)) => Some((sender.address, 28 * 24)),
            _ => None,
        };
        if let Some((address, hours)) = memory {
            self.known
                .insert((number, address), self.world.now.wall + SignedDuration::from_hours(hours));
        }
        let totals = &mut *self.totals;
        totals.stopped_by_rules +=
            u32::from(matches!(answer.decision.cause(), Some(Cause::Rule { .. })));
        match (sender.kind, &answer.decision) {
            (Kind::RealCrawler, Decision::Pass) => {
                totals.crawlers_served += 1;
                let is_unanswered = matches!(answer.judgement.evidence, Evidence::NoDnsAnswer(_));
                totals.crawlers_served_despite_a_lie +=
                    u32::from(self.world.resolver_lies && is_unanswered);
            }
            (Kind::RealCrawler, Decision::Limit { .. }) => totals.crawlers_deferred += 1,
            (Kind::Scraper, Decision::Refuse(_)) => totals.scrapers_refused += 1,
            _ => {}
        }
    }
}

/// Up to four rules of any kind, which may match everyone.
fn any_rules(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let actions = [
        "'refuse'",
        "'limit 1/m'",
        "'ban 1h'",
        "'ban 1m'\nafter = '2/m'",
        "'allow'",
        "'challenge'\nafter = '1/m'",
        "'budget 2/m'",
    ];
    let keys = ["", "per = 'subnet'", "agent = 'bot'", FROM_EVERY_SENDER, "from = '5.255.0.0/16'"];
    let rules = (0..rng.u8(1..5)).map(|index| {
        let (action, key) = (rng.choice(actions).unwrap(), rng.choice(keys).unwrap());
        let key = if action.contains("budget") && key.starts_with("per") { "" } else { key };
        format!("[[rule]]\nname = 'r{index}'\naction = {action}\n{key}\n")
    });
    rules.collect::<Vec<_>>().concat()
}

/// Runs every seed with the rules that `rules_of` gives it.
fn run(rules_of: impl Fn(u64) -> String) -> Totals {
    let mut totals = Totals::default();
    for seed in SEEDS {
        let (world, rules) = (World::new(seed), rules_of(seed));
        let hosts = [0, 1].map(|number| Host::new(number, &rules, world.now));
        let mut run = Run {
            world,
            hosts,
            has_rules: !rules.is_empty(),
            known: HashMap::new(),
            totals: &mut totals,
        };
        for step in 0..STEPS {
            run.advance();
            let number = run.world.rng.usize(..2);
            let sender = run.world.sender(number);
            if let Err(broken) = run.visit(number, sender) {
                panic!("{broken}: seed {seed}, step {step}, web{number}, {sender:?}\n{rules}");
            }
        }
    }
    totals
}

#[test]
fn no_failure_harms_a_real_crawler_a_person_or_an_allowed_address() {
    let totals = run(|_| String::new());
    let counts = [
        totals.crawlers_served,
        totals.crawlers_deferred,
        totals.crawlers_served_despite_a_lie,
        totals.scrapers_refused,
        totals.scrapers_dropped,
    ];
    assert!(counts.iter().all(|count| *count > 100), "{totals:?}");
}

#[test]
fn no_rule_harms_anyone_who_is_spared() {
    let totals = run(any_rules);
    assert!(totals.stopped_by_rules > 1000 && totals.crawlers_served > 1000, "{totals:?}");
}

#[test]
fn no_subnet_ban_takes_anyone_who_is_spared_with_it() {
    let totals = run(|_| "[[rule]]\nname = 'r'\naction = 'ban 2h'\nper = 'subnet'".into());
    assert!(totals.subnet_bans > 100 && totals.crawlers_served > 1000, "{totals:?}");
}
