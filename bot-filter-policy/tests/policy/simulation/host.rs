//! A daemon with the I/O taken out: it gathers facts from the `World`, and every decision is the real one.

use std::{collections::HashMap, net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use bot_filter_policy::{
    bans::{
        ledger::{Entry, Kind, Ledger},
        strikes::{
            AutomaticBans, Breaker, KNOWN_GOOD, MAX_LIST_AGE_FOR_A_BAN, Strike, Strikes, automatic,
            denies_known_good,
        },
    },
    decision::{Decision, Policy},
    identity::{judge::MAX_LIST_AGE_FOR_A_MISS, names::Names, verdict::Evidence},
    limits::Limits,
    list::{List, Origin, Role},
    list_set::ListSet,
};

use super::world::{ALLOWED, BANNED_RANGE, Sender, World};
use crate::fixtures::{CATALOG, Visit, change, download, judge, missing, policy, rules, visit};

const DAY: Duration = Duration::from_hours(24);
const BANS: AutomaticBans = AutomaticBans {
    after: NonZeroU32::new(3).unwrap(),
    first_period: Duration::from_mins(10),
    max_per_minute: NonZeroU32::new(100).unwrap(),
};

/// A fault that an earlier release had, put back to show that the simulation finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    BansOnTheCachedDenial,
    BansOnTheOldList,
    LocalPartsWaitForTheDownload,
}

/// What a restart loses.
#[derive(Default)]
struct Memory {
    /// Each answer, with the uptime at which it ends.
    dns: HashMap<IpAddr, (Names, Duration)>,
    limits: Limits,
    strikes: Strikes,
    breaker: Breaker,
    next_refresh: Duration,
}

pub struct Host {
    flaw: Option<Flaw>,
    policy: Policy,
    lists: ListSet,
    ledger: Ledger,
    memory: Memory,
    /// Whether a failure hid the truth about the latest request.
    pub was_in_doubt: bool,
}

impl Host {
    pub fn new(world: &World, flaw: Option<Flaw>) -> Self {
        let mut allow = missing("allow", Role::Allow);
        if flaw != Some(Flaw::LocalPartsWaitForTheDownload) {
            allow.local_part = Some(Arc::new([ALLOWED.into()].into_iter().collect()));
        }
        let mut ledger = Ledger::default();
        ledger.put(Entry::new(Kind::Ban, BANNED_RANGE.parse().unwrap(), "", "", world.now));
        let lists = vec![
            missing("google-common", Role::Crawler),
            missing("openai-gptbot", Role::Crawler),
            missing("hosting", Role::Block),
            allow,
        ];
        Self {
            flaw,
            policy: policy("unknown=refuse"),
            lists: lists.into(),
            ledger,
            memory: Memory::default(),
            was_in_doubt: false,
        }
    }

    pub fn with_rules(mut self, toml: &str) -> Self {
        self.policy.rules = change(&mut self.lists, |lists| rules(toml, lists));
        self
    }

    pub fn restart(&mut self) {
        self.memory = Memory::default();
        change(&mut self.lists, |lists| {
            for snapshot in lists.iter_mut().filter_map(|list| list.snapshot.as_mut()) {
                (snapshot.origin, snapshot.fetched_uptime) = (Origin::Cache, None);
            }
        });
    }

    pub fn maintain(&mut self, world: &mut World) {
        for entry in self.ledger.expired(world.now) {
            self.ledger.put(entry);
        }
        // A refresh takes time, so requests may come before it ends.
        if world.chance(30) {
            return;
        }
        let is_due = self.memory.next_refresh <= world.now.uptime;
        if is_due {
            self.memory.next_refresh = world.now.uptime + DAY;
        }
        self.fetch(world, |list| is_due || list.error.is_some());
    }

    fn fetch(&mut self, world: &mut World, is_wanted: impl Fn(&List) -> bool) {
        let is_due = |list: &List| list.spec.is_remote() && is_wanted(list);
        if !self.lists.iter().any(is_due) {
            return;
        }
        change(&mut self.lists, |lists| {
            for list in lists.iter_mut().filter(|list| is_due(list)) {
                let fetched = world.download(&list.spec.name);
                *list = list.after(fetched.map(|prefixes| download(prefixes, world.now)));
            }
        });
    }

    fn refetch(&mut self, world: &mut World, names: &[String], age: Duration) {
        let now = world.now;
        self.fetch(world, |list| names.contains(&list.spec.name) && list.is_older_than(age, now));
    }

    fn names(&mut self, world: &mut World, address: IpAddr) -> Names {
        match self.memory.dns.get(&address) {
            Some((names, until)) if world.now.uptime < *until => names.clone(),
            _ => self.names_now(world, address),
        }
    }

    fn names_now(&mut self, world: &mut World, address: IpAddr) -> Names {
        let names = world.look_up(address);
        let lifetime = if names.has_failure() { Duration::from_secs(10) } else { DAY };
        self.memory.dns.insert(address, (names.clone(), world.now.uptime + lifetime));
        names
    }

    pub fn has_banned(&self, address: IpAddr) -> bool {
        // A neighbour may earn a subnet's ban. Whether that stops this address shows in its answers.
        let is_own = |ban: &Entry| ban.is_automatic() && ban.prefix == address.into();
        self.ledger.covering(Kind::Ban, address.into()).any(is_own)
    }

    pub fn check(&mut self, world: &mut World, Sender { address, agent, .. }: Sender) -> Decision {
        let (now, claims) = (world.now, CATALOG.claims.find(agent.as_bytes()));
        let evidence = judge(&self.lists, now).claims(&claims, Some(address), None).evidence;
        let names = (evidence == Evidence::AwaitsDns).then(|| self.names(world, address));
        let chain = address.to_string();
        let visit = Visit {
            // An answer may come too late for the request that asked.
            names: names.filter(|_| !world.chance(10)),
            is_banned: self.ledger.covering(Kind::Ban, address.into()).any(|ban| ban.applies(now)),
            ..visit(&chain, agent)
        };
        let judgement =
            judge(&self.lists, now).claims(&claims, Some(address), visit.names.as_ref());
        self.was_in_doubt = judgement.evidence.is_in_doubt();
        let (decision, strike) = visit.decide(&self.policy, &self.lists, &self.memory.limits, now);
        if let Evidence::AwaitsList(_) = evidence {
            self.refetch(world, &claims[0].lists, MAX_LIST_AGE_FOR_A_MISS);
        }
        if let Some(strike) = strike
            && self.memory.strikes.add(strike.prefix(), BANS, now)
        {
            self.review(world, &strike);
        }
        if let Some((_, ban)) = decision.ban() {
            let false_claim =
                claims.first().map(|crawler| Strike { address, crawler: crawler.clone() });
            if false_claim.is_none_or(|claim| self.judge_again(world, &claim) == Some(false)) {
                let entry = Entry::new(Kind::Ban, ban.prefix, &ban.reason, "", now);
                self.ledger.put(automatic(
                    entry,
                    ban.period,
                    self.ledger.get((Kind::Ban, ban.prefix)),
                    now,
                ));
            }
        }
        decision
    }

    /// If the claim is still false, says whether the resolver denies a real crawler too.
    fn judge_again(&mut self, world: &mut World, strike: &Strike) -> Option<bool> {
        let (now, mut names, mut resolver_is_wrong) = (world.now, None, false);
        if judge(&self.lists, now).asks_dns(&strike.crawler, strike.address) {
            names = Some(match self.flaw {
                Some(Flaw::BansOnTheCachedDenial) => self.names(world, strike.address),
                _ => self.names_now(world, strike.address),
            });
            resolver_is_wrong = denies_known_good(&self.names_now(world, KNOWN_GOOD), &CATALOG);
        } else if self.flaw != Some(Flaw::BansOnTheOldList) {
            self.refetch(world, &strike.crawler.lists, MAX_LIST_AGE_FOR_A_BAN);
        }
        strike.stands(judge(&self.lists, now), names.as_ref()).then_some(resolver_is_wrong)
    }

    fn review(&mut self, world: &mut World, strike: &Strike) {
        let now = world.now;
        if let Some(resolver_is_wrong) = self.judge_again(world, strike)
            && self.memory.breaker.admit(BANS.max_per_minute, resolver_is_wrong, now).is_ok()
        {
            let ban = BANS.ban(strike, self.ledger.get((Kind::Ban, strike.prefix())), "", now);
            self.ledger.put(ban);
        }
    }
}
