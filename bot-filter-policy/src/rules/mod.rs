//! The operator's rules for traffic that is not a real crawler's.
//!
//! Every matching rule applies and the strictest result wins, but `allow` stops the rules below it.

mod hinting;
pub mod hints;
mod index;
mod outcome;
mod paths;
mod recipes;
mod rule;
mod safeguards;
mod strangers;
mod written;

use std::{cell::LazyCell, net::IpAddr};

pub use crate::rule_set::{Fitting, MAX_RULES};
use anyhow::{Result, bail, ensure};
pub use recipes::Recipe;
pub use rule::{Per, Rule, RuleAction, RuleSettings};

use self::{hinting::Hinting, index::WordIndex, outcome::MatchedRequest, paths::Readings};
use crate::{
    counters::Meter,
    decision::{Cause, Decision, Facts, Ruling},
    identity::passes::button,
    list::{List, ListSpec},
    list_set::ListSet,
    request::{Request, Seen, client::Forwards, resource::Resource},
    rule_set::RuleSet,
};

#[derive(Debug)]
pub struct Rules {
    all: Vec<Rule>,
    pub settings: RuleSettings,
    paths: WordIndex,
    exceptions: WordIndex,
    agents: WordIndex,
    has_paths: bool,
    /// The indices of the `allow` rules that have a list.
    allows_by_list: Vec<usize>,
    /// The ban rules that `/check` leaves to a followed log.
    counted_in_the_log: RuleSet,
    /// The challenges and the budgets.
    challenging: RuleSet,
    /// The rules with their own `dry-run`.
    dry: RuleSet,
    hinting: Hinting,
}

const TOO_MANY_REQUESTS: u16 = 429;

impl Rules {
    pub fn new(rules: Vec<Rule>, settings: RuleSettings) -> Result<Self> {
        ensure!(
            rules.len() <= MAX_RULES,
            "the limit is {MAX_RULES} rules; a key can hold many values"
        );
        for (index, rule) in rules.iter().enumerate() {
            if rules[..index].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&rule.name)) {
                bail!("{}: an earlier rule is named {:?} too; rename one", rule.place, rule.name);
            }
        }
        let is_allow_by_list = |index: &usize| {
            rules[*index].action == RuleAction::Allow && rules[*index].list.is_some()
        };
        let is_left_to_the_log =
            |index: &usize| rules[*index].bans() && rules[*index].needs_the_log(settings.follows);
        Ok(Self {
            counted_in_the_log: (0..rules.len()).filter(is_left_to_the_log).collect(),
            challenging: (0..rules.len()).filter(|index| rules[*index].challenges()).collect(),
            dry: (0..rules.len()).filter(|index| rules[*index].is_dry_run).collect(),
            paths: WordIndex::of_patterns(&rules, |rule| &rule.paths)?,
            exceptions: WordIndex::of_patterns(&rules, |rule| &rule.exceptions)?,
            agents: WordIndex::of_agents(&rules)?,
            has_paths: rules.iter().any(|rule| {
                let keys = [&rule.paths, &rule.exceptions, &rule.query_exceptions, &rule.forms];
                keys.iter().any(|patterns| !patterns.is_empty())
            }),
            allows_by_list: (0..rules.len()).filter(is_allow_by_list).collect(),
            hinting: Hinting::new(&rules, &settings),
            all: rules,
            settings,
        })
    }

    pub fn all(&self) -> &[Rule] {
        &self.all
    }

    pub fn named(&self, name: &str) -> Option<&Rule> {
        self.all.iter().find(|rule| *rule.name == *name)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether any rule is a `challenge` or a `budget`.
    pub fn have_challenges(&self) -> bool {
        !self.challenging.is_empty()
    }

    /// Whether the request is for the daemon itself, from the button of a challenge's page.
    pub(crate) fn is_for_the_button(&self, request: &Request, facts: &Facts) -> bool {
        !self.challenging.clone().without(&self.dry).is_empty()
            && facts.can_be_challenged
            && button::is_pressed(request)
    }

    /// The index of the first `allow` rule whose list has not loaded. The rules below it wait.
    fn first_waiting(&self, lists: &ListSet) -> Option<usize> {
        let lacks_a_copy = |index: &usize| {
            list_of(&self.all[*index], lists).is_none_or(|list| list.origin().is_none())
        };
        self.allows_by_list.iter().copied().find(lacks_a_copy)
    }

    /// Says which rules lack a list that they need.
    pub fn waiting_warnings(&self, lists: &ListSet) -> Vec<String> {
        if !self.is_empty() && lists.lacks_allowed() {
            return vec![
                "all rules wait until every allow list and trusted proxy's list has a copy".into(),
            ];
        }
        let lacks_a_copy =
            |rule: &&Rule| list_of(rule, lists).is_some_and(|list| list.origin().is_none());
        let warning = |rule: &Rule| {
            let effect = match rule.action {
                RuleAction::Allow => "the rules below it wait",
                _ => "it may match fewer clients than it should",
            };
            format!("the `from` of the rule {} has no copy yet, so {effect}", rule.name)
        };
        self.all.iter().filter(lacks_a_copy).map(warning).collect()
    }

    pub fn skipped_warning(&self, skipped: u64) -> Option<String> {
        (skipped > 0 && !self.is_empty()).then(|| {
            format!(
                "the rules skipped {skipped} of the requests, which show only a CDN's or proxy's \
                 address that many people share. Have the log or the web server pass on \
                 X-Forwarded-For, and name the proxy with --trusted-proxy if you have not"
            )
        })
    }

    /// The rules that would stop this User-Agent by name, if it were not a verified crawler's.
    pub fn naming(&self, agent: &[u8]) -> impl Iterator<Item = &Rule> {
        let rules = self.agents.find(agent).map(|index| &self.all[index]);
        rules.filter(|rule| !rule.agents.is_empty() && rule.action != RuleAction::Allow)
    }

    /// `earlier` is what `[policy]` has decided. The stricter of the two is returned.
    pub(crate) fn apply(
        &self,
        request: &Request,
        facts: &Facts,
        meter: Meter,
        earlier: Decision,
    ) -> Ruling {
        let Some(client) = facts.client else { return earlier.into() };
        if self.is_empty() || facts.judgement.is_a_real_crawler() || request.is_masked {
            return earlier.into();
        }
        if (request.seen, request.status) == (Seen::InLogAndAtCheck, TOO_MANY_REQUESTS)
            && meter.take_wait(client.address)
        {
            return earlier.into();
        }
        let lists = facts.protection.lists;
        let mut matching = self.matching(request, facts, client.address);
        let proxy = lists.holder(client.address.into(), ListSpec::is_proxy);
        let is_shared = proxy.is_some() || client.forwards == Forwards::Surely;
        if is_shared {
            let names_the_cdn = |index: &usize| {
                let both = list_of(&self.all[*index], lists).zip(proxy);
                both.is_some_and(|(from, cdn)| {
                    safeguards::names_the_cdn(from, cdn, facts, client.address)
                })
            };
            matching = matching.filter(names_the_cdn).collect();
            if matching.is_empty() && request.seen != Seen::InLogAndAtCheck {
                meter.note_skipped();
            }
        }
        if matching.is_empty()
            || facts.protection.is_spared_from_rules(client.address)
            || safeguards::is_open_to_all(request)
        {
            return earlier.into();
        }
        let apply = |rules: RuleSet, facts: &Facts, earlier: Decision| {
            if rules.is_empty() {
                return earlier;
            }
            // A banned client gets here with a rented identity, or in a log. It must not earn the ban again.
            if facts.is_banned
                && !is_shared
                && !facts.judgement.evidence.is_in_doubt()
                && !facts.protection.has_learned_to_spare(client.address)
            {
                return earlier.or_stricter(Decision::Refuse(Cause::Banned));
            }
            let matched =
                MatchedRequest { settings: &self.settings, request, facts, client, meter };
            self.apply_each(&matched, rules, earlier)
        };
        let dry = matching.clone().and(&self.dry);
        // A replay and the daemon's own dry run show what every rule would do, so none is set apart.
        if dry.is_empty() || facts.is_dry_run || request.is_replayed {
            return apply(matching, facts, earlier).into();
        }
        let decision = apply(matching.without(&dry), facts, earlier);
        let with_the_dry = apply(dry, &facts.in_a_dry_run(), decision.clone());
        Ruling { dry_run: (with_the_dry != decision).then_some(with_the_dry), decision }
    }

    fn apply_each(&self, matched: &MatchedRequest, rules: RuleSet, earlier: Decision) -> Decision {
        let challenging = rules.clone().and(&self.challenging);
        let (mut decision, mut passed) = (earlier, RuleSet::default());
        for index in rules {
            match matched.outcome(&self.all[index]) {
                Decision::Pass => passed.add(index),
                stop => decision = decision.or_stricter(stop),
            }
        }
        if decision == Decision::Pass
            && !challenging.is_empty()
            && !self.is_for_the_button(matched.request, matched.facts)
        {
            decision = matched.admit(challenging.map(|index| &self.all[index]));
            if matches!(decision, Decision::Wait { .. }) && !self.counted_in_the_log.is_empty() {
                matched.meter.note_wait(matched.client.address);
            }
        }
        // A request that is stopped costs the site nothing, so it uses up no other rule's limit.
        if decision != Decision::Pass {
            passed.for_each(|index| matched.give_back(&self.all[index], &decision));
        }
        decision
    }

    /// The rules that match, down to the first `allow` that does.
    fn matching(&self, request: &Request, facts: &Facts, address: IpAddr) -> RuleSet {
        let lists = facts.protection.lists;
        let end = self.first_waiting(lists).unwrap_or(self.all.len());
        let Fitting(fitting) = facts.fitting.cloned().unwrap_or_else(|| self.fitting(request));
        let fitting = self.agents.narrow(fitting, &request.agent);
        let mut matching = RuleSet::default();
        for index in fitting.take_while(|index| *index < end) {
            let rule = &self.all[index];
            if (rule.from.is_empty() || rule.list.is_some_and(|list| lists.holds(list, address)))
                && rule.applies_where(request.seen, &self.settings)
                && rule.fits_status(request.status)
            {
                if rule.action == RuleAction::Allow {
                    break;
                }
                matching.add(index);
            }
        }
        matching
    }

    /// It depends only on the host, the method, the target, `Sec-Fetch-Dest` and `Accept`.
    pub fn fitting(&self, request: &Request) -> Fitting {
        let resource =
            LazyCell::new(|| Resource::of(&request.fetch_dest, &request.accept, &request.target));
        let fits = |index: &usize| {
            let rule = &self.all[*index];
            rule.fits_method(&request.method) && rule.resource.is_none_or(|own| own == *resource)
        };
        let choose = |rules: RuleSet| rules.filter(fits).collect();
        Fitting(self.fitting_host_and_path(request, request.only_reads(), choose).collect())
    }

    /// The indices of the rules whose keys for the host and the path fit the request, among those that
    /// `choose` keeps.
    fn fitting_host_and_path(
        &self,
        request: &Request,
        only_reads: bool,
        choose: impl FnOnce(RuleSet) -> RuleSet,
    ) -> impl Iterator<Item = usize> {
        let readings =
            if self.has_paths { Readings::of(&request.target) } else { Readings::default() };
        let found_in = |index: &WordIndex| {
            readings
                .iter()
                .fold(RuleSet::default(), |all, path| all.or(&index.find(path.as_bytes())))
        };
        let candidates = choose(found_in(&self.paths));
        let by_exception =
            if candidates.is_empty() { RuleSet::default() } else { found_in(&self.exceptions) };
        candidates.filter(move |index| {
            let rule = &self.all[*index];
            rule.fits_host(&request.host)
                && readings.fit(rule, by_exception.has(*index))
                && !readings.are_let_off(rule, only_reads)
        })
    }

    /// Whether a request that `/check` has seen could still count once it is logged with this status.
    pub fn may_count_in_the_log(&self, method: &str, status: u16) -> bool {
        self.counted_in_the_log
            .clone()
            .any(|index| self.all[index].fits_status(status) && self.all[index].fits_method(method))
    }
}

fn list_of<'a>(rule: &Rule, lists: &'a [List]) -> Option<&'a List> {
    lists.get(rule.list?)
}
