//! What a web server need not ask about again. This makes visitors nearly free for nginx and Apache.

use std::{sync::Arc, time::Duration};

use crate::{
    identity::crawler::Crawler,
    keyword::keyword,
    request::Request,
    rules::{Rule, RuleAction, RuleSettings, Rules, index::RuleSet},
};

/// A snippet forgets a hint after this time, so a reload or a ban takes no longer to reach it.
pub const HINT_LIFETIME: Duration = Duration::from_secs(4);

keyword! {
    pub enum Hint {
        /// No request with this User-Agent can be stopped.
        Agent,
        /// Neither the catalog nor a rule for a whole site names this User-Agent, and no rule can
        /// match this host and target for any such User-Agent.
        Target,
    }
}

impl Hint {
    /// Returns `None` if the request could be stopped or counted for what it asks or claims.
    ///
    /// It looks at no address, so it holds only while no ban or blocklist depends on HTTP.
    pub fn of(request: &Request, claims: &[Arc<Crawler>], rules: &Rules) -> Option<Self> {
        if !claims.is_empty() {
            return None;
        }
        let Hinting { checked, by_target, withholding } = &rules.hinting;
        let for_this_agent = rules.agents.narrow(checked.clone(), &request.agent);
        if for_this_agent.is_empty() {
            return Some(Self::Agent);
        }
        if !for_this_agent.and(withholding).is_empty() {
            return None;
        }
        // The target's hint goes for every address, every method and every such User-Agent.
        let mut fitting = rules.fitting_host_and_path(request, true, |all| all.and(by_target));
        fitting.next().is_none().then_some(Self::Target)
    }
}

/// The rules, sorted once by what they mean for hints.
#[derive(Debug)]
pub(super) struct Hinting {
    /// Those that can stop or count a request at `/check`.
    checked: RuleSet,
    /// Of those, the ones that withhold the hint from the targets that they fit.
    by_target: RuleSet,
    /// Of those, the ones that leave their User-Agents no hint, whatever the target.
    withholding: RuleSet,
}

impl Hinting {
    pub(super) fn new(rules: &[Rule], settings: &RuleSettings) -> Self {
        let checked_and = |is_chosen: fn(&Rule) -> bool| {
            let is_in = |index: &usize| {
                let rule = &rules[*index];
                rule.action != RuleAction::Allow
                    && !rule.needs_the_log(settings.follows)
                    && is_chosen(rule)
            };
            (0..rules.len()).filter(is_in).collect()
        };
        Self {
            checked: checked_and(|_| true),
            by_target: checked_and(Rule::is_hinted_by_target),
            withholding: checked_and(|rule| {
                let fits_every_target =
                    rule.paths.is_empty() && rule.exceptions.is_empty() && rule.hosts.is_empty();
                fits_every_target || !rule.is_hinted_by_target()
            }),
        }
    }
}
