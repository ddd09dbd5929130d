//! One host: it drives the real engine, with the `World` for its network and memory for its disk.
//! It decides nothing.

use std::{collections::BTreeMap, net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use bot_filter_policy::{
    bans::{
        automatic::{self, take_back},
        changes::Addition,
        fleet::merge,
        ledger::{Entry, Kind, Ledger},
        strikes::AutomaticBans,
    },
    engine::{Answer, Effect, Engine, LookUp, Visit},
    identity::{
        name_cache::{CONTROL, NameCache},
        names::Names,
    },
    list::{List, Origin, Role},
    list_set::ListSet,
    policy::Policy,
    protection::{
        Protection,
        learned::{Finding, Lesson},
        precedence::{self, Class, Traffic},
    },
    request::{Request, client::Client},
    time::Now,
};
use ipnet::IpNet;

use super::world::{ALLOWED, HOSTS, Sender, TRUSTED_PROXY, World};
use crate::fixtures::{
    CATALOG, change, context, download, judge, missing, policy, prefixes, rules,
};

const BANS: AutomaticBans = AutomaticBans {
    after: NonZeroU32::new(3).unwrap(),
    first_period: Duration::from_mins(10),
    max_per_minute: NonZeroU32::new(100).unwrap(),
};

/// What a restart loses.
#[derive(Default)]
struct Memory {
    engine: Engine,
    names: NameCache,
    /// The effects that have yet to be carried out.
    effects: Vec<Effect>,
    next_refresh: Duration,
}

pub struct Host {
    number: usize,
    name: String,
    policy: Policy,
    lists: ListSet,
    pub ledger: Ledger,
    lessons: BTreeMap<(Finding, IpNet), Lesson>,
    /// The changes that wait to be sent to the other host.
    pub outbox: Vec<Entry>,
    memory: Memory,
}

impl Host {
    pub fn new(number: usize, rules_as_toml: &str, now: Now) -> Self {
        let mut proxy = missing("balancer", Role::TrustedProxy)
            .after(Ok(download(prefixes(TRUSTED_PROXY), now)));
        Arc::make_mut(&mut proxy.spec).locations.clear();
        let mut lists = vec![
            missing("google-common", Role::Crawler),
            missing("openai-gptbot", Role::Crawler),
            missing("hosting", Role::Block),
            missing("cdn", Role::Cdn),
            List {
                local_part: Some(prefixes(&ALLOWED.to_string())),
                ..missing("allow", Role::Allow)
            },
            proxy,
        ];
        let rules = rules(rules_as_toml, &mut lists);
        let mut host = Self {
            number,
            name: format!("web{number}"),
            policy: Policy { rules, automatic_bans: Some(BANS), ..policy("unknown=refuse") },
            lists: lists.into(),
            ledger: Ledger::default(),
            lessons: BTreeMap::new(),
            outbox: Vec::new(),
            memory: Memory::default(),
        };
        host.restart(now);
        host
    }

    pub fn restart(&mut self, now: Now) {
        self.memory = Memory::default();
        change(&mut self.lists, |lists| {
            for snapshot in lists.iter_mut().filter_map(|list| list.snapshot.as_mut()) {
                (snapshot.origin, snapshot.fetched_uptime) = (Origin::Cache, None);
            }
        });
        let engine = &self.memory.engine;
        engine.own_addresses(vec![HOSTS[self.number].into()]);
        engine.bans_changed(&self.ledger, self.ledger.all().map(|entry| entry.prefix));
        self.lessons.values().for_each(|lesson| engine.restore(*lesson));
        self.take_back(now);
    }

    /// Makes a change that starts on this host.
    fn share(&mut self, now: Now, decide: impl FnOnce(&Ledger, Protection, &str) -> Vec<Entry>) {
        let engine = &self.memory.engine;
        let changes = decide(&self.ledger, engine.protection(judge(&self.lists, now)), &self.name);
        self.outbox.extend(changes.clone());
        engine.put(&mut self.ledger, changes);
    }

    fn take_back(&mut self, now: Now) {
        self.share(now, |ledger, protection, _| {
            take_back(ledger.automatic(), ledger, protection, now)
        });
    }

    /// The operator's `ban` command.
    pub fn ban(&mut self, prefix: IpNet, period: Duration, now: Now) {
        let ban = Addition { kind: Kind::Ban, period: Some(period), note: "", keep_longer: false };
        self.share(now, |ledger, protection, host| {
            ban.plan(&[prefix].into(), ledger, protection, host, now).changes(ledger)
        });
    }

    pub fn receive(&mut self, arrivals: Vec<Entry>, now: Now) {
        let engine = &self.memory.engine;
        let protection = engine.protection(judge(&self.lists, now));
        let merged = merge(&self.ledger, arrivals, protection, now);
        engine.put(&mut self.ledger, merged.accepted);
        self.outbox
            .extend(merged.corrections.iter().filter_map(|key| self.ledger.get(*key)).cloned());
    }

    pub fn maintain(&mut self, world: &mut World) {
        let expired = self.ledger.expired(world.now);
        self.memory.engine.put(&mut self.ledger, expired);
        self.memory.effects.extend(self.memory.engine.tick(world.now));
        // A refresh takes time, so requests may come before it ends.
        if world.chance(70) {
            let is_due = self.memory.next_refresh <= world.now.uptime;
            if is_due {
                self.memory.next_refresh = world.now.uptime + Duration::from_hours(24);
            }
            self.fetch(world, |list| is_due || list.error.is_some());
        }
        self.carry_out(world);
    }

    fn fetch(&mut self, world: &mut World, is_wanted: impl Fn(&List) -> bool) {
        let is_due = |list: &List| list.spec.is_remote() && is_wanted(list);
        if self.lists.iter().any(is_due) {
            change(&mut self.lists, |lists| {
                for list in lists.iter_mut().filter(|list| is_due(list)) {
                    let fetched = world.download(&list.spec.name);
                    *list = list.after(fetched.map(|prefixes| download(prefixes, world.now)));
                }
            });
            self.take_back(world.now);
        }
        let effects = self.memory.engine.new_list(&context(&self.policy, &self.lists, world.now));
        self.memory.effects.extend(effects);
    }

    fn look_up(&self, world: &mut World, address: IpAddr) -> Arc<Names> {
        let answer = world.look_up(self.number, address);
        let control = answer.needs_the_control().then(|| self.look_up(world, CONTROL));
        self.memory.names.put(answer, control.as_deref(), world.now.uptime)
    }

    /// What the kernel's programs do, as their own tests show.
    pub fn drops(&self, peer: IpAddr, now: Now) -> bool {
        let trusted = self.memory.engine.crawlers_to_trust(judge(&self.lists, now));
        let is_banned = self.ledger.covering(Kind::Ban, peer.into()).any(|ban| ban.applies(now));
        let class = precedence::class(peer, &self.lists, is_banned, Traffic::Packets);
        matches!(class, Class::Banned | Class::Blocked(_))
            && trusted.covering(peer.into()).is_none()
    }

    pub fn check(&mut self, world: &mut World, sender: Sender) -> Answer {
        let context = context(&self.policy, &self.lists, world.now);
        let request = Request {
            agent: sender.agent.as_bytes().into(),
            target: "/".into(),
            ..Request::default()
        };
        let client = Client::from_chain(&sender.chain(), &self.lists).unwrap();
        let claims = CATALOG.claims.find(&request.agent);
        let (visit, engine) = (Visit::new(&request, client, &claims), &self.memory.engine);
        let judgement = engine.identify(context.judge, &visit).unwrap_or_else(|LookUp(address)| {
            let names = self.memory.names.get(address, world.now.uptime).or_else(|| {
                // An answer may come too late for the request that asked.
                Some(self.look_up(world, address)).filter(|_| !world.chance(10))
            });
            engine.identify_by(context.judge, &visit, names.as_deref())
        });
        let mut answer = engine.decide(&context, &visit, judgement, |_| None);
        self.memory.effects.append(&mut answer.effects);
        answer
    }

    pub fn carry_out(&mut self, world: &mut World) {
        let now = world.now;
        while !self.memory.effects.is_empty() {
            match self.memory.effects.remove(0) {
                Effect::LookUpAgain(address) => {
                    let (names, context) =
                        (self.look_up(world, address), context(&self.policy, &self.lists, now));
                    self.memory
                        .effects
                        .extend(self.memory.engine.dns_answer(&context, address, &names));
                }
                Effect::Fetch { lists, max_age } => self.fetch(world, |list| {
                    lists.contains(&list.spec.name) && list.is_older_than(max_age, now)
                }),
                Effect::Ban(ban) => {
                    self.share(now, |ledger, protection, host| {
                        automatic::entries(
                            std::slice::from_ref(&ban),
                            ledger,
                            protection,
                            host,
                            now,
                        )
                    });
                    self.memory.engine.settle(&ban);
                }
                Effect::Learn(lesson) => {
                    self.lessons.insert((lesson.finding, lesson.prefix), lesson);
                    self.share(now, |ledger, protection, _| {
                        take_back(
                            ledger.overlapping(Kind::Ban, lesson.prefix),
                            ledger,
                            protection,
                            now,
                        )
                    });
                }
                Effect::Report(_) => {}
            }
        }
    }
}
