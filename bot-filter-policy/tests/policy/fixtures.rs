//! Short ways to write lists, DNS answers and requests.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bot_filter_policy::{
    actions::RequestPolicy,
    address::parse_prefix,
    bans::{
        automatic::{self, take_back},
        ledger::{Entry, Kind, Ledger},
    },
    decision::Decision,
    engine::{self, Answer, Context, Counting, Effect, Engine},
    identity::{
        catalog::Catalog,
        judge::Judge,
        names::{Forward, Names},
        passes::pass::Pass,
    },
    list::{List, ListSpec, Origin, Role, Snapshot},
    list_set::ListSet,
    networks::Networks,
    policy::Policy,
    prefixes::PrefixSet,
    request::{Request, client::Client},
    robots::history::Violation,
    rules::{Rule, RuleSettings, Rules},
    time::Now,
};
use jiff::Timestamp;

pub const START: Now = Now { wall: Timestamp::constant(1_800_000_000, 0), uptime: Duration::ZERO };
pub const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(<_>::default()).unwrap());

pub fn prefixes(text: &str) -> Arc<PrefixSet> {
    Arc::new(text.split_whitespace().map(|word| parse_prefix(word).unwrap()).collect())
}

pub fn download(prefixes: Arc<PrefixSet>, now: Now) -> Snapshot {
    let (fetched_at, fetched_uptime) = (Some(now.wall), Some(now.uptime));
    Snapshot { fetched_at, fetched_uptime, ..Snapshot::local(prefixes, Origin::Download) }
}

/// A list that has never been downloaded.
pub fn missing(name: &str, role: Role) -> List {
    let locations = vec!["https://lists.example/".parse().unwrap()];
    List::new(Arc::new(ListSpec::new(name, role, locations)), None)
}

/// A list that was downloaded at `START`.
pub fn list(name: &str, role: Role, holds: &str) -> List {
    List { snapshot: Some(download(prefixes(holds), START)), ..missing(name, role) }
}

pub fn usual_lists() -> ListSet {
    ListSet::from(vec![
        list("google-common", Role::Crawler, "192.0.2.0/27"),
        list("google-special", Role::Crawler, "192.0.2.32/27"),
        list("google-fetchers", Role::Crawler, "192.0.2.96/28"),
        list("google-agents", Role::Crawler, "192.0.2.112/28"),
        list("openai-gptbot", Role::Crawler, "192.0.2.64/27"),
        missing("anthropic", Role::Crawler),
        list("cloudflare", Role::Cdn, "104.16.0.0/13"),
        list("office", Role::Allow, "198.51.100.7"),
        list("balancer", Role::TrustedProxy, "198.51.100.8"),
        list("hosting", Role::Block, "198.51.100.0/24 192.0.2.0/24 10.0.0.0/8"),
    ])
}

pub fn no_name() -> Names {
    Names::Found(Vec::new())
}

pub fn silence() -> Names {
    Names::NoAnswer("timed out".into())
}

pub fn confirmed(name: &str) -> Names {
    Names::Found(vec![(name.into(), Forward::Confirms)])
}

pub fn judge(lists: &ListSet, now: Now) -> Judge<'_> {
    Judge { lists, uses_dns: true, refetches: true, now }
}

pub fn context<'a>(policy: &'a Policy, lists: &'a ListSet, now: Now) -> Context<'a> {
    static NO_NETWORKS: Networks = Networks { tables: Vec::new(), is_waiting: false };
    Context {
        policy,
        judge: judge(lists, now),
        networks: &NO_NETWORKS,
        is_dry_run: false,
        kernel_sees_every_client: true,
        now,
    }
}

/// Entries are written as flags are, with commas between them.
pub fn policy(entries: &str) -> Policy {
    let entries = entries.split(',').filter_map(|entry| entry.split_once('='));
    let entries = entries.map(|(key, action)| (key.into(), action.parse().unwrap()));
    Policy {
        actions: RequestPolicy::new(entries, &CATALOG, true).unwrap().into(),
        enforce_robots: vec!["ai-training".parse().unwrap()],
        automatic_bans: None,
        rules: rules("", &mut Vec::new()),
    }
}

pub fn change<T>(lists: &mut ListSet, edit: impl FnOnce(&mut Vec<List>) -> T) -> T {
    let mut edited = lists.to_vec();
    let outcome = edit(&mut edited);
    *lists = edited.into();
    outcome
}

/// Reads `[[rule]]` tables, and adds a list for each `from`. Only prefixes in it have a copy.
pub fn rules(toml: &str, lists: &mut Vec<List>) -> Rules {
    let mut file: BTreeMap<String, Vec<Rule>> = toml::from_str(toml).unwrap();
    let mut rules = file.remove("rule").unwrap_or_default();
    for rule in rules.iter_mut().filter(|rule| !rule.from.is_empty()) {
        let sources: Vec<String> = rule.from.iter().map(ToString::to_string).collect();
        let is_remote = sources[0].contains("://");
        let mut from = if is_remote {
            missing(&rule.name, Role::Rule)
        } else {
            list(&rule.name, Role::Rule, &sources.join(" "))
        };
        Arc::make_mut(&mut from.spec).locations.clone_from(&rule.from);
        rule.list = Some(lists.len());
        lists.push(from);
    }
    let settings = RuleSettings {
        bans_proxied: false,
        max_bans_per_minute: 5.try_into().unwrap(),
        sites: vec!["*.example.com".parse().unwrap()],
        follows: true,
    };
    Rules::new(rules, settings).unwrap()
}

/// A request with all that is known of it.
#[derive(Clone)]
pub struct Visit<'a> {
    pub chain: &'a str,
    pub agent: &'a str,
    pub target: &'a str,
    pub fetch_mode: &'a str,
    /// The rest of the request.
    pub more: Request<'a>,
    pub names: Option<Names>,
    pub pass: Option<Pass>,
    pub can_be_challenged: bool,
    pub is_banned: bool,
    pub counting: Counting,
    pub robots_violation: Option<Violation>,
}

pub fn visit<'a>(chain: &'a str, agent: &'a str) -> Visit<'a> {
    Visit {
        chain,
        agent,
        target: "/",
        fetch_mode: "",
        more: Request::default(),
        names: Some(no_name()),
        pass: None,
        can_be_challenged: true,
        is_banned: false,
        counting: Counting::InFull,
        robots_violation: None,
    }
}

/// An engine with its settings and its ledger.
pub struct Site {
    pub policy: Policy,
    pub lists: ListSet,
    pub engine: Engine,
    pub ledger: Ledger,
    pub now: Now,
}

impl Site {
    pub fn new(policy: Policy, lists: ListSet) -> Self {
        Self { policy, lists, engine: Engine::default(), ledger: Ledger::default(), now: START }
    }

    /// Each rule is the inside of an inline table. There is no blocklist.
    pub fn with_rules(each: &[&str]) -> Self {
        let mut lists = usual_lists().to_vec();
        lists.retain(|list| list.spec.role != Role::Block);
        let rules = rules(&format!("rule = [{{{}}}]", each.join("}, {")), &mut lists);
        Self::new(Policy { rules, ..policy("") }, lists.into())
    }

    pub fn context(&self) -> Context<'_> {
        context(&self.policy, &self.lists, self.now)
    }

    pub fn answer(&self, visit: &Visit) -> Answer {
        let request = Request {
            agent: visit.agent.as_bytes().into(),
            target: visit.target.into(),
            fetch_mode: visit.fetch_mode.into(),
            ..visit.more.clone()
        };
        let client = Client::from_chain(visit.chain, &self.lists).unwrap();
        if visit.is_banned {
            let ban = Entry::new(Kind::Ban, client.address.into(), "", "", self.now);
            self.engine.put(&mut Ledger::default(), vec![ban]);
        }
        let (claims, context) = (CATALOG.claims.find(&request.agent), self.context());
        let asked = engine::Visit::new(&request, client, &claims);
        let Visit { counting, pass, can_be_challenged, .. } = *visit;
        let asked = engine::Visit { pass, can_be_challenged, counting, ..asked };
        let judgement = self.engine.identify_by(context.judge, &asked, visit.names.as_ref());
        self.engine.decide(&context, &asked, judgement, |_| visit.robots_violation)
    }

    /// Puts no ban in force, so that one client can show what several requests would get.
    pub fn decision(&self, visit: &Visit) -> Decision {
        let decision = self.answer(visit).decision;
        decision.ban().inspect(|ban| self.engine.settle(ban));
        decision
    }

    /// The decision, in words.
    pub fn get(&self, visit: &Visit) -> String {
        in_words(&self.decision(visit))
    }

    /// The same, at a number of seconds after the start.
    pub fn at(&mut self, second: u64, visit: &Visit) -> String {
        self.now = START.after(Duration::from_secs(second));
        self.get(visit)
    }

    /// Carries out the effects too. A second look-up gives the same names as the first.
    pub fn take(&mut self, visit: &Visit) -> Decision {
        let Answer { decision, effects, .. } = self.answer(visit);
        self.carry_out(effects, visit.names.as_ref());
        decision
    }

    pub fn carry_out(&mut self, effects: Vec<Effect>, names: Option<&Names>) {
        for effect in effects {
            let (protection, now) = (self.engine.protection(self.context().judge), self.now);
            let changes = match effect {
                Effect::LookUpAgain(address) => {
                    let effects = self.engine.dns_answer(&self.context(), address, names.unwrap());
                    self.carry_out(effects, None);
                    continue;
                }
                Effect::Ban(ban) => {
                    self.engine.settle(&ban);
                    automatic::entries(&[ban], &self.ledger, protection, "web1", now)
                }
                Effect::Learn(lesson) => {
                    let around = self.ledger.overlapping(Kind::Ban, lesson.prefix);
                    take_back(around, &self.ledger, protection, now)
                }
                Effect::Fetch { .. } | Effect::Report(_) => continue,
            };
            self.engine.put(&mut self.ledger, changes);
        }
    }

    /// The bans that apply, with spaces between them.
    pub fn bans(&self) -> String {
        let bans = self.ledger.all().filter(|ban| ban.applies(self.now));
        bans.map(|ban| ban.prefix.to_string()).collect::<Vec<_>>().join(" ")
    }
}

pub fn in_words(decision: &Decision) -> String {
    match (decision, decision.ban()) {
        (_, Some(ban)) => format!("{} bans {}", ban.cause.rule().unwrap(), ban.prefix),
        (Decision::Pass, _) => "pass".into(),
        (Decision::Refuse(cause), _) => format!("{} refuses", cause.name()),
        (Decision::Limit { cause, .. }, _) => format!("{} limits", cause.name()),
        (Decision::Challenge { cause, .. }, _) => format!("{} challenges", cause.name()),
        (Decision::Wait { cause, .. }, _) => format!("{} makes wait", cause.name()),
    }
}
