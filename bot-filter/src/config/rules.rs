//! Works out the rules from the file and the recipes, and says what they need.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{options::Options, settings::Settings};
use crate::{
    formats::logs::Part,
    policy::{
        address::local_prefixes,
        identity::catalog::Catalog,
        list::{ListSpec, Location, Role},
        networks::Selection,
        rules::{Per, Rule, RuleAction, RuleSettings, Rules},
    },
};

/// The busiest person in the real logs sent 108 requests in a minute.
const REQUESTS_OF_A_BUSY_MINUTE: u64 = 200;
const MAX_SHORT_BAN_SECONDS: u64 = 3600;

/// Adds a list to `lists` for each `from`. Rules with the same sources share one.
pub fn build(
    options: &Options,
    catalog: &Catalog,
    lists: &mut Vec<Arc<ListSpec>>,
) -> Result<Rules> {
    let mut rules: Vec<Rule> = options.rule.iter().map(|rule| rule.get_ref().clone()).collect();
    for recipe in options.recipe.iter().flatten() {
        for rule in recipe.rules()? {
            // A copy in the file takes the recipe's place.
            if !rules.iter().any(|own| own.name.eq_ignore_ascii_case(&rule.name)) {
                rules.push(rule);
            }
        }
    }
    for rule in rules.iter_mut().filter(|rule| !rule.from.is_empty()) {
        rule.list = Some(list_for(rule, catalog, lists).with_context(|| rule.place.clone())?);
    }
    let settings = RuleSettings {
        bans_proxied: options.ban_proxied.unwrap_or_default(),
        max_bans_per_minute: options.ban_breaker.unwrap_or(100.try_into()?),
        sites: options.site.clone().unwrap_or_default(),
        follows: options.follow.as_ref().is_some_and(|logs| !logs.is_empty()),
    };
    Rules::new(rules, settings)
}

fn list_for(rule: &Rule, catalog: &Catalog, lists: &mut Vec<Arc<ListSpec>>) -> Result<usize> {
    for location in &rule.from {
        if let Location::Selector(selector) = location
            && let Selection::Provider(name) = &selector.selection
        {
            catalog.provider(name)?;
        }
    }
    if let Some(place) =
        lists.iter().position(|spec| spec.role == Role::Rule && spec.locations == rule.from)
    {
        return Ok(place);
    }
    let name = format!("rule-{}", rule.name.to_ascii_lowercase());
    ensure!(
        lists.iter().all(|spec| spec.name != name),
        "a list is named {name:?} too; rename this rule"
    );
    lists.push(Arc::new(ListSpec::new(&name, Role::Rule, rule.from.clone())));
    Ok(lists.len() - 1)
}

impl Settings {
    fn rules(&self) -> &[Rule] {
        self.policy.rules.all()
    }

    pub fn counts_from_the_log(&self, rule: &Rule) -> bool {
        !self.follow.is_empty()
            && rule.bans()
            && (self.fixed.listen.is_none() || rule.needs_the_log(true))
    }

    /// The parts of a log line that the chosen rules need, and what happens without each.
    pub fn log_needs(&self, is_chosen: impl Fn(&Rule) -> bool) -> Vec<(Part, String)> {
        let mut needs: Vec<(Part, String)> = Vec::new();
        for rule in self.rules().iter().filter(|rule| is_chosen(rule)) {
            let never = format!("the rule {} never matches in it", rule.name);
            for (part, is_needed, loss) in [
                (Part::Host, !rule.hosts.is_empty(), never.clone()),
                (Part::Target, !rule.paths.is_empty(), never.clone()),
                (
                    Part::Target,
                    !rule.exceptions.is_empty(),
                    format!("the rule {} makes no exception in it", rule.name),
                ),
                (
                    Part::Method,
                    !rule.methods.is_empty(),
                    format!("the rule {} takes each request for a GET", rule.name),
                ),
                (Part::Status, !rule.statuses.is_empty(), never.clone()),
                (Part::UserAgent, !rule.agents.is_empty(), never),
                (
                    Part::Referer,
                    rule.is_trap() || rule.spares_linked,
                    format!("the rule {} also bans whom another site led there", rule.name),
                ),
            ] {
                if is_needed && needs.iter().all(|(needed, _)| *needed != part) {
                    needs.push((part, loss));
                }
            }
        }
        needs
    }

    /// What the policy needs of a log line, and what happens without it.
    pub fn policy_log_needs(&self) -> Option<(Part, String)> {
        let (host, _) = self.policy.actions.hosts().first()?;
        Some((Part::Host, format!("its requests get [policy], and never the table for {host}")))
    }

    /// `dry-run` at the end of the file lands in its last rule, although it may be meant for all.
    pub fn dry_rules_note(&self) -> Option<String> {
        let dry = self.rules().iter().filter(|rule| rule.is_dry_run && !self.packets.dry_run);
        let names: Vec<&str> = dry.map(|rule| &*rule.name).collect();
        (!names.is_empty()).then(|| {
            format!(
                "`dry-run` is set only inside these rules: {}. All else is enforced. For a dry run of \
                 everything, put the key above the first table",
                names.join(", ")
            )
        })
    }

    /// Names each rule that can do nothing as things are set up.
    pub fn idle_rules(&self) -> Vec<String> {
        let (listens, follows) = (self.fixed.listen.is_some(), !self.follow.is_empty());
        let problem = |rule: &Rule| match rule.action {
            RuleAction::Allow => None,
            _ if is_only_for_the_spared(rule) => {
                Some("rules never apply to local addresses or to robots.txt")
            }
            _ if self.counts_from_the_log(rule) => None,
            RuleAction::Ban { .. } if rule.needs_the_log(follows) => {
                Some("only a log knows the status; add --follow")
            }
            _ if rule.needs_the_log(follows) => Some(
                "`status` and `from-log` go by the log, and only a ban can follow a logged request",
            ),
            _ if listens => None,
            RuleAction::Ban { .. } => Some("it needs --listen or --follow to see requests"),
            _ if rule.challenges() => Some(
                "only a web server can challenge a request, and a followed log cannot; add --listen",
            ),
            _ => Some("only a web server can refuse or limit a request; add --listen"),
        };
        // A recipe has rules for each set-up, and the operator needs to hear only if none of them works.
        let is_of_a_working_recipe = |rule: &Rule| {
            let works = |other: &Rule| other.recipe == rule.recipe && problem(other).is_none();
            rule.recipe.is_some() && self.rules().iter().any(works)
        };
        let warning = |rule: &Rule| {
            let problem = problem(rule).filter(|_| !is_of_a_working_recipe(rule))?;
            Some(format!("the rule {} does nothing: {problem}", rule.name))
        };
        self.rules().iter().filter_map(warning).collect()
    }

    /// Such a rule stops only the crawler's impostors, which is rarely what was meant.
    fn rules_that_name_a_crawler(&self) -> Vec<String> {
        let mut advice = Vec::new();
        for rule in self.rules().iter().filter(|rule| rule.action != RuleAction::Allow) {
            let named =
                rule.agents.iter().flat_map(|agent| self.catalog.claims.find(agent.as_bytes()));
            let verifiable =
                named.filter(|crawler| crawler.has_a_method(self.uses_dns) && !crawler.shared);
            let spared = verifiable.filter_map(|crawler| self.policy.spares(rule, &crawler));
            advice.extend(spared.map(|spared| format!("the {spared}")));
        }
        advice
    }

    pub(super) fn rule_advice(&self) -> Vec<String> {
        let mut advice: Vec<String> = self.rules().iter().filter_map(harm_of).collect();
        for (place, allow) in
            self.rules().iter().enumerate().filter(|(_, rule)| rule.action == RuleAction::Allow)
        {
            let has_no_keys = allow.from.is_empty()
                && allow.paths.is_empty()
                && allow.exceptions.is_empty()
                && allow.methods.is_empty()
                && allow.resource.is_none()
                && allow.hosts.is_empty()
                && allow.agents.is_empty()
                && allow.statuses.is_empty();
            let is_last = self.rules()[place..].iter().all(|rule| rule.action == RuleAction::Allow);
            let effect = match (is_last, has_no_keys) {
                (true, _) => {
                    "does nothing, since an allow stops only the rules below it; move it up"
                }
                (false, true) => "matches every request, and so turns off all the rules below it",
                (false, false) => continue,
            };
            advice.push(format!("the rule {} ({}) {effect}", allow.name, allow.place));
        }
        advice.extend(self.rules_that_name_a_crawler());
        let logged = self.rules().iter().filter(|rule| self.counts_from_the_log(rule));
        // The recipes' bans are short already.
        let logged: Vec<&Rule> = logged.filter(|rule| rule.recipe.is_none()).collect();
        if !logged.is_empty() {
            let is_long = |rule: &&Rule| matches!(rule.action, RuleAction::Ban { period, .. } if period.as_secs() > MAX_SHORT_BAN_SECONDS);
            let long = logged
                .iter()
                .copied()
                .find(is_long)
                .map(|rule| format!(", unlike {}'s", rule.name));
            advice.push(format!(
                "a log does not show the Sec- headers, so a hostile page can get its own visitor \
                 banned by a rule that counts from --follow; keep such bans short{}",
                long.unwrap_or_default()
            ));
        }
        let can_ban = self.policy.rules.settings.bans_proxied || !self.trusts_a_proxy();
        if self.rules().iter().any(Rule::bans) && !can_ban {
            advice.push(
                "rules ban no client that comes through a trusted proxy, unless --ban-proxied is set"
                    .into(),
            );
        }
        advice
    }
}

fn is_only_for_the_spared(rule: &Rule) -> bool {
    let is_local = |source: &Location| matches!(source, Location::Inline(prefix) if local_prefixes().any(|local| local.contains(prefix)));
    !rule.from.is_empty() && rule.from.iter().all(is_local)
        || !rule.paths.is_empty()
            && rule.paths.iter().all(|path| path.longest_part() == b"/robots.txt")
}

/// How a rule is likely to hit people.
fn harm_of(rule: &Rule) -> Option<String> {
    let is_for_any_page = rule.agents.is_empty()
        && rule.fits_method("GET")
        && rule.statuses.is_empty()
        && !rule.has_narrow_paths();
    let harm = match rule.action {
        RuleAction::Refuse | RuleAction::Ban { after: None, .. }
            if is_for_any_page && rule.from.is_empty() =>
        {
            "stops every person who visits; give it a `path`, `from`, `agent` or `after`"
        }
        RuleAction::Ban { after: Some(rate), .. }
            if is_for_any_page
                && rule.from.is_empty()
                && u64::from(rate.count.get()) < REQUESTS_OF_A_BUSY_MINUTE =>
        {
            "can ban a person, since one page can bring a hundred requests; raise `after`"
        }
        RuleAction::Budget(rate)
            if is_for_any_page
                && rule.resource.is_none()
                && rule.from.is_empty()
                && u64::from(rate.count.get()) < 10 * REQUESTS_OF_A_BUSY_MINUTE =>
        {
            "also counts each page's images and styles, so one visit can use up a person's turns; \
             give it the `path` of the expensive pages"
        }
        RuleAction::Ban { .. } if rule.per == Per::Subnet => {
            "bans a client's neighbours with it, and the kernel drops a crawler among them that \
             only DNS verifies, if this is its first visit"
        }
        _ => return None,
    };
    Some(format!(
        "the rule {} ({}) {harm}. `bot-filter scan --replay` shows whom it hits",
        rule.name, rule.place
    ))
}
