//! Decides what `init` changes, from the facts about the host.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use toml::{Table, Value};

use super::{
    additions::{Addition, DRY_RUN, RULE},
    front::Front,
    installation::CONFIG,
    uplinks::Uplink,
};
use crate::{
    formats::logs::Record,
    http::Endpoint,
    policy::{
        address::shown,
        keyword::Keyword,
        request::path::Path,
        rules::{Recipe, Rule},
    },
    web_servers::{page::Page, server::Server, snippets::program::Program, wiring::Wiring},
};

/// These suit any site.
const USUAL_RECIPES: [Recipe; 2] = [Recipe::Probes, Recipe::RateCap];
/// These are proposed for a site that serves many of their pages.
const BUDGET_RECIPES: [Recipe; 3] = [Recipe::GitForge, Recipe::Mediawiki, Recipe::Search];
const MIN_PAGES_FOR_A_BUDGET: usize = 20;
/// One in this many of the pages that were served.
const MIN_SHARE_FOR_A_BUDGET: usize = 20;
/// The tests show that these keep their link when native XDP is attached. Many cards reset theirs.
const STEADY_DRIVERS: [&str; 2] = ["virtio_net", "veth"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    Stopped,
    /// It is stopped, and its filter is still in force.
    LeftItsFilter,
    InADryRun,
    Enforcing,
}

/// What is known of bot-filter itself.
pub struct State {
    /// The configuration file's settings.
    pub written: Table,
    /// The keys that an earlier `init` added.
    pub added_keys: Vec<String>,
    pub daemon: Daemon,
    pub is_enabled: bool,
}

impl State {
    /// Whether the operator relies on bot-filter already. A dry run would then take that protection
    /// away, and new rules without one would be in force untried, so `init` leaves such a host alone.
    pub fn is_enforcing(&self) -> bool {
        match self.written.get(DRY_RUN).and_then(Value::as_bool) {
            _ if self.daemon == Daemon::Enforcing => true,
            Some(is_dry) => !is_dry,
            None => {
                // A daemon that only listens leaves nothing behind while it is stopped.
                let is_resting = self.daemon == Daemon::Stopped
                    && self.is_enabled
                    && self.written.contains_key("listen");
                is_resting || self.daemon == Daemon::LeftItsFilter || !self.may_add(DRY_RUN)
            }
        }
    }

    /// A key that `init` added and that is gone now was removed on purpose.
    pub fn may_add(&self, key: &str) -> bool {
        !self.written.contains_key(key) && !self.added_keys.iter().any(|added| added == key)
    }

    fn lists(&self, key: &str, value: &str) -> bool {
        let values = self.written.get(key).and_then(Value::as_array);
        values.is_some_and(|values| values.contains(&value.into()))
    }

    pub fn may_add_a_swarm_rule(&self) -> bool {
        let rules = self.written.get(RULE).and_then(Value::as_array).into_iter().flatten();
        let mut names = rules.filter_map(|rule| rule.get("name")?.as_str());
        !names.any(|name| name == "swarm") && !self.added_keys.iter().any(|key| key == RULE)
    }
}

#[derive(Serialize)]
#[serde(tag = "set_up", rename_all = "kebab-case")]
pub enum WebServer {
    None,
    /// `init` cannot wire it.
    ByHand {
        program: Program,
        because: Option<String>,
    },
    ByInit {
        #[serde(flatten)]
        server: Server,
        #[serde(flatten)]
        wiring: Wiring,
        /// The wiring is proved there.
        #[serde(skip)]
        page: Box<Page>,
    },
}

#[derive(Serialize)]
pub struct Facts {
    pub uplinks: Vec<Uplink>,
    /// Why the kernel can filter no interface, if it cannot.
    pub unfiltered_because: Option<String>,
    pub web_server: WebServer,
    /// The users of its workers whom the daemon would not believe.
    pub untrusted_users: Vec<String>,
    pub logs: Vec<PathBuf>,
    pub unreadable_logs: Vec<PathBuf>,
    /// Those that `follow` leaves out, once that key is no longer `init`'s to add.
    pub unfollowed_logs: Vec<PathBuf>,
    /// Whether the logs hold any.
    pub has_requests: bool,
    pub front: Front,
    /// The operator's own, or a free one.
    pub listen: Endpoint,
    pub recipes: Vec<Recipe>,
    pub swarm_rule: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a step")]
pub struct Plan {
    pub additions: Vec<Addition>,
    pub wires: bool,
    pub starts: bool,
    pub restarts: bool,
    pub enables: bool,
}

impl Plan {
    /// `named_proxies` are those of the command line.
    pub fn new(state: &State, facts: &Facts, named_proxies: &[String]) -> Result<Self> {
        let additions = additions(state, facts, named_proxies)?;
        let wires =
            matches!(&facts.web_server, WebServer::ByInit { wiring, .. } if !wiring.is_empty());
        let is_running = state.daemon == Daemon::InADryRun;
        Ok(Self {
            starts: !is_running,
            restarts: is_running && (wires || !additions.is_empty()),
            enables: !state.is_enabled,
            additions,
            wires,
        })
    }

    pub fn is_empty(&self) -> bool {
        !(self.starts || self.restarts || self.enables)
    }
}

fn additions(state: &State, facts: &Facts, named_proxies: &[String]) -> Result<Vec<Addition>> {
    let at_risk: Vec<String> = facts.front.at_risk.iter().copied().map(shown).collect();
    ensure!(
        state.may_add("trusted-proxy")
            || named_proxies.iter().all(|proxy| state.lists("trusted-proxy", proxy)),
        "init leaves `trusted-proxy` to you now; add {} to it in {CONFIG}",
        named_proxies.join(", ")
    );
    ensure!(
        at_risk.is_empty() || state.may_add("allow"),
        "{} seems to be your load balancer, and a limit on it would hit every visitor. Name it with \
         --trusted-proxy, or add it to `allow` in {CONFIG}. If it is not yours, give --direct",
        at_risk.join(", ")
    );

    let interfaces: Vec<&str> = facts.uplinks.iter().map(|uplink| &*uplink.name).collect();
    let is_steady =
        |uplink: &Uplink| STEADY_DRIVERS.contains(&uplink.driver.as_deref().unwrap_or(""));
    let logs = facts.logs.iter().map(|log| glob::Pattern::escape(&log.to_string_lossy()));
    let recipes: Vec<&str> = facts.recipes.iter().map(|recipe| recipe.word()).collect();
    let list = |key, values: Vec<Value>, comment| {
        (!values.is_empty()).then(|| Addition::new(key, values, comment))
    };
    let candidates = [
        Some(Addition::new(
            DRY_RUN,
            true,
            "With `true`, nobody is stopped. With `false`, the rules apply.",
        )),
        list(
            "iface",
            values(interfaces),
            "The kernel drops banned addresses here, on ports 80 and 443.",
        ),
        (state.may_add("iface") && !facts.uplinks.iter().all(is_steady)).then(|| {
            Addition::new(
                "attach",
                "tc",
                "\"auto\" is faster, but some cards drop their link for it.",
            )
        }),
        Some(Addition::new(
            "listen",
            facts.listen.to_string(),
            "The web server asks here about each request.",
        )),
        list(
            "check-user",
            values(facts.untrusted_users.clone()),
            "The web server's workers run as this user.",
        ),
        list("follow", values(logs), "Some rules need the site's answer, which only a log has."),
        trusted_proxies(state, &facts.front, named_proxies),
        list("allow", values(at_risk), "This seems to be a load balancer, so it is never stopped."),
        list("recipe", values(recipes), "Ready-made rules. `bot-filter recipes` explains them."),
    ];
    let mut additions: Vec<Addition> = candidates.into_iter().flatten().collect();
    additions.retain(|addition| state.may_add(&addition.key));
    if let Some(rule) = facts.swarm_rule.clone().filter(|_| state.may_add_a_swarm_rule()) {
        let comment = "The log shows a swarm. Raise the budget to what the site can make.".into();
        additions.push(Addition { key: RULE.into(), comment, text: rule });
    }
    Ok(additions)
}

/// Those of the command line take the place of those that were found.
pub fn trusted_proxies(state: &State, front: &Front, named: &[String]) -> Option<Addition> {
    let proxies = if named.is_empty() { &front.to_trust } else { named };
    (state.may_add("trusted-proxy") && !proxies.is_empty())
        .then(|| Addition::new("trusted-proxy", proxies.to_vec(), "Visitors come through here."))
}

fn values(texts: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
    texts.into_iter().map(Into::into).collect()
}

/// The recipes to propose for a site that got these requests.
pub fn recipes_for(requests: &[Record]) -> Result<Vec<Recipe>> {
    let served = requests.iter().filter(|request| (200..300).contains(&request.status));
    let targets: HashSet<_> =
        served.map(|request| String::from_utf8_lossy(&request.target)).collect();
    let pages: Vec<Path> = targets.iter().map(|target| Path::resolved(target)).collect();
    let mut recipes = Vec::from(USUAL_RECIPES);
    for recipe in BUDGET_RECIPES {
        let rules = recipe.rules()?;
        let covers = |rule: &Rule, page: &Path| {
            rule.paths.iter().any(|pattern| pattern.matches(page))
                && !rule.exceptions.iter().any(|pattern| pattern.matches(&page.without_query()))
        };
        let covered =
            pages.iter().filter(|page| rules.iter().any(|rule| covers(rule, page))).count();
        if covered >= MIN_PAGES_FOR_A_BUDGET.max(pages.len() / MIN_SHARE_FOR_A_BUDGET) {
            recipes.push(recipe);
        }
    }
    Ok(recipes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        formats::logs::Choice,
        init::{additions::add, sample::requests_in},
    };

    fn state(config: &str, daemon: Daemon) -> State {
        let is_enabled = daemon != Daemon::Stopped;
        State { written: config.parse().unwrap(), added_keys: Vec::new(), daemon, is_enabled }
    }

    fn facts() -> Facts {
        Facts {
            uplinks: vec![Uplink { name: "eth0".into(), driver: Some("virtio_net".into()) }],
            unfiltered_because: None,
            web_server: WebServer::None,
            untrusted_users: Vec::new(),
            logs: vec!["/l/[a].log".into()],
            unreadable_logs: Vec::new(),
            unfollowed_logs: Vec::new(),
            has_requests: true,
            front: Front::default(),
            listen: "127.0.0.1:9811".parse().unwrap(),
            recipes: USUAL_RECIPES.into(),
            swarm_rule: Some("[[rule]]\nname = \"swarm\"".into()),
        }
    }

    fn added(state: &State, facts: &Facts) -> Vec<String> {
        let additions = Plan::new(state, facts, &[]).unwrap().additions;
        additions.into_iter().map(|addition| addition.text).collect()
    }

    #[test]
    fn a_new_host_gets_a_dry_run_and_a_second_run_has_nothing_to_do() {
        let new = state("", Daemon::Stopped);
        let wanted = [
            "dry-run = true",
            r#"iface = ["eth0"]"#,
            r#"listen = "127.0.0.1:9811""#,
            r#"follow = ["/l/[[]a[]].log"]"#,
            r#"recipe = ["probes", "rate-cap"]"#,
            "[[rule]]\nname = \"swarm\"",
        ];
        assert_eq!(added(&new, &facts()), wanted);
        let first = Plan::new(&new, &facts(), &[]).unwrap();
        assert!(first.starts && first.enables && !first.restarts);
        let set_up = state(&add("", &first.additions), Daemon::InADryRun);
        assert!(Plan::new(&set_up, &facts(), &[]).unwrap().is_empty());
    }

    #[test]
    fn a_key_that_the_operator_wrote_or_removed_is_left_alone() {
        let added_keys = ["follow", RULE].map(String::from).into();
        let config = "dry-run = true\nrecipe = []\niface = [\"eth1\"]";
        let edited = State { added_keys, ..state(config, Daemon::InADryRun) };
        assert_eq!(added(&edited, &facts()), [r#"listen = "127.0.0.1:9811""#]);
        assert!(Plan::new(&edited, &facts(), &[]).unwrap().restarts);
    }

    #[test]
    fn a_host_that_relies_on_bot_filter_is_never_put_in_a_dry_run() {
        for (config, daemon, is_enforcing) in [
            ("", Daemon::Stopped, false),
            ("dry-run = true", Daemon::LeftItsFilter, false),
            ("dry-run = true", Daemon::Enforcing, true),
            ("dry-run = false", Daemon::Stopped, true),
            ("dry-run = false", Daemon::InADryRun, true),
            ("", Daemon::LeftItsFilter, true),
        ] {
            assert_eq!(state(config, daemon).is_enforcing(), is_enforcing, "{config} {daemon:?}");
        }
        let resting = state("listen = '127.0.0.1:9811'", Daemon::Stopped);
        assert!(State { is_enabled: true, ..resting }.is_enforcing());
        let added_keys = vec![DRY_RUN.into()];
        assert!(State { added_keys, ..state("", Daemon::Stopped) }.is_enforcing());
    }

    #[test]
    fn a_card_that_may_drop_its_link_is_filtered_through_tc() {
        let uplinks = vec![Uplink { name: "eno1".into(), driver: Some("ixgbe".into()) }];
        let settings = added(&state("", Daemon::Stopped), &Facts { uplinks, ..facts() });
        assert!(settings.contains(&r#"attach = "tc""#.into()));
    }

    #[test]
    fn an_unnamed_balancer_is_allowed_or_else_nothing_is_done() {
        let front = Front { at_risk: vec!["198.51.100.7/32".parse().unwrap()], ..Front::default() };
        let facts = Facts { front, ..facts() };
        let settings = added(&state("", Daemon::Stopped), &facts).join("\n");
        assert!(settings.contains(r#"allow = ["198.51.100.7"]"#) && !settings.contains("trusted"));
        let refusal = Plan::new(&state("allow = []", Daemon::Stopped), &facts, &[]).unwrap_err();
        assert!(refusal.to_string().contains("--trusted-proxy"));
    }

    #[test]
    fn a_named_proxy_is_never_silently_left_out() {
        let plan =
            |config| Plan::new(&state(config, Daemon::Stopped), &facts(), &["fastly".into()]);
        assert!(
            plan("").unwrap().additions.iter().any(|addition| addition.text.contains("fastly"))
        );
        assert!(plan("trusted-proxy = [\"fastly\"]").is_ok());
        assert!(plan("trusted-proxy = [\"cloudflare\"]").is_err());
    }

    #[test]
    fn a_budget_is_proposed_for_pages_that_the_site_really_serves() {
        let recipes = |status| {
            let line = |index| {
                let request =
                    format!("\"GET /a/b/commit/{index} HTTP/1.1\" {status} 5 \"-\" \"a\"");
                format!("203.0.113.9 - - [20/Dec/2026:10:00:00 +0000] {request}\n")
            };
            let log: String = (0..30).map(line).collect();
            recipes_for(&requests_in(log.as_bytes(), &Choice::new(None, &[]))).unwrap()
        };
        assert_eq!(recipes(200), [Recipe::Probes, Recipe::RateCap, Recipe::GitForge]);
        assert_eq!(recipes(404), USUAL_RECIPES);
    }
}
