//! Short ways to write lists, DNS answers and requests.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bot_filter_policy::{
    actions::RequestPolicy,
    address::parse_prefix,
    bans::strikes::Strike,
    decision::{Decision, Facts, Policy, decide},
    identity::{
        catalog::Catalog,
        judge::Judge,
        names::{Forward, Names},
    },
    limits::Meter,
    list::{List, ListSpec, Origin, Role, Snapshot, Standing},
    list_set::ListSet,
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
    Snapshot {
        prefixes,
        origin: Origin::Download,
        fetched_at: Some(now.wall),
        fetched_uptime: Some(now.uptime),
        validators: <_>::default(),
    }
}

/// A list that has never been downloaded.
pub fn missing(name: &str, role: Role) -> List {
    let standing = match role {
        Role::Crawler => Standing::Verified,
        Role::Cdn | Role::Rule => Standing::Unverified,
        Role::Allow | Role::TrustedProxy => Standing::Allowed,
        Role::Block => Standing::Blocked,
    };
    let locations = vec!["https://lists.example/".parse().unwrap()];
    let spec = ListSpec { name: name.into(), role, standing, locations, format: <_>::default() };
    List::new(Arc::new(spec), None)
}

/// A list that was downloaded at `START`.
pub fn list(name: &str, role: Role, holds: &str) -> List {
    List { snapshot: Some(download(prefixes(holds), START)), ..missing(name, role) }
}

pub fn usual_lists() -> ListSet {
    ListSet::from(vec![
        list("google-common", Role::Crawler, "192.0.2.0/27"),
        list("google-special", Role::Crawler, "192.0.2.32/27"),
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

/// Entries are written as flags are, with commas between them.
pub fn policy(entries: &str) -> Policy {
    let entries = entries.split(',').filter_map(|entry| entry.split_once('='));
    let entries = entries.map(|(key, action)| (key.into(), action.parse().unwrap()));
    Policy {
        actions: RequestPolicy::new(entries, &CATALOG, true).unwrap(),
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
    pub is_banned: bool,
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
        is_banned: false,
        robots_violation: None,
    }
}

impl Visit<'_> {
    pub fn decide(
        &self,
        policy: &Policy,
        lists: &ListSet,
        limits: &impl Meter,
        now: Now,
    ) -> (Decision, Option<Strike>) {
        let request = Request {
            agent: self.agent.as_bytes().into(),
            target: self.target.into(),
            fetch_mode: self.fetch_mode.into(),
            ..self.more.clone()
        };
        let (client, claims) =
            (Client::from_chain(self.chain, lists), CATALOG.claims.find(&request.agent));
        let address = client.map(|client| client.address);
        let facts = Facts {
            client,
            claims: &claims,
            judgement: &judge(lists, now).claims(&claims, address, self.names.as_ref()),
            lists,
            is_banned: self.is_banned,
            is_this_host: false,
            asn: None,
            robots_violation: self.robots_violation,
        };
        let decision = decide(policy, &request, &facts, limits, now);
        let strike = Strike::of(policy, &request, &facts, &decision);
        (decision, strike)
    }
}
