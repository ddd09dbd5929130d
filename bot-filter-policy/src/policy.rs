//! The operator's choices for requests, and what they make of one request.

use std::sync::Arc;

use crate::{
    actions::{Action, RequestPolicy},
    bans::strikes::AutomaticBans,
    counters::Meter,
    decision::{Cause, Decision, Facts, RETRY_WHEN_IN_DOUBT, Ruling},
    host_policies::HostPolicies,
    identity::{
        crawler::{Category, Crawler},
        verdict::Judgement,
    },
    protection::precedence::{Class, Traffic},
    request::{Request, Seen, open_paths::always_passes},
    rules::{Rule, RuleAction, Rules},
};

#[derive(Debug)]
pub struct Policy {
    pub actions: HostPolicies,
    /// The categories whose verified crawlers are refused when they break robots.txt.
    pub enforce_robots: Vec<Category>,
    pub automatic_bans: Option<AutomaticBans>,
    pub rules: Rules,
}

impl Policy {
    /// Says that a rule which names a crawler does not stop the real one, unless `[policy]` does.
    pub fn spares(&self, rule: &Rule, crawler: &Arc<Crawler>) -> Option<String> {
        let action = match rule.action {
            RuleAction::Limit(rate) | RuleAction::Budget(rate) => Action::Limit(rate),
            _ => Action::Refuse,
        };
        let is_let_in = |policy: &RequestPolicy| policy.for_genuine(crawler) == Action::Allow;
        self.actions.all().all(is_let_in).then(|| {
            format!(
                "rule {} does not stop the real {}, since rules never apply to a verified crawler; \
                 for that, set `{} = \"{action}\"` under [policy]",
                rule.name, crawler.token, crawler.id
            )
        })
    }

    pub(crate) fn decide(&self, request: &Request, facts: &Facts, meter: Meter) -> Ruling {
        let mut ruling = self.apply(request, facts, meter);
        // A dry run's bans reach no kernel, so the requests that they would have kept out still come.
        // A hint lets some of those past `/check`, and then only the log shows them.
        let is_unchecked = facts.is_dry_run && request.seen == Seen::InLogAndAtCheck;
        if (facts.would_be_banned || is_unchecked)
            && ruling.decision == Decision::Pass
            && !always_passes(&request.target)
            && let Some(cause) = block(&facts.in_a_dry_run(), Traffic::Requests)
        {
            ruling.dry_run = Some(Decision::Refuse(cause));
        }
        ruling
    }

    fn apply(&self, request: &Request, facts: &Facts, meter: Meter) -> Ruling {
        if request.seen == Seen::InLogAndAtCheck {
            return self.rules.apply(request, facts, meter, Decision::Pass);
        }
        // A replayed request has not been through the kernel, which sees no path and no claim.
        if request.is_replayed
            && facts.client.is_some_and(|client| client.is_direct)
            && let Some(cause) = block(facts, Traffic::Packets)
        {
            return Decision::Refuse(cause).into();
        }
        let decision = self.before_rules(request, facts, meter);
        if matches!(decision.cause(), Some(Cause::Banned | Cause::Blocklist(_))) {
            return decision.into();
        }
        self.rules.apply(request, facts, meter, decision)
    }

    /// What bans, blocklists, robots.txt and `[policy]` decide.
    fn before_rules(&self, request: &Request, facts: &Facts, meter: Meter) -> Decision {
        let Judgement { verdict, crawler, evidence } = facts.judgement;
        let block = block(facts, Traffic::Requests);
        // Most requests are visitors', and end here with no look at their path.
        if (block.is_none() && crawler.is_none()) || always_passes(&request.target) {
            return Decision::Pass;
        }
        let chosen = self.actions.on(&request.host).choose(facts.claims, facts.judgement);
        let is_refused_anyway = chosen.is_some_and(|entry| entry.action == Action::Refuse);
        if let Some(cause) = block {
            // This may be a real crawler that a failure hides. A 403 would cost the site its place in
            // the index, while a pass would let any blocked client in by naming a crawler.
            if evidence.is_in_doubt() && !is_refused_anyway {
                return Decision::Limit { cause, retry_after: RETRY_WHEN_IN_DOUBT };
            }
            return Decision::Refuse(cause);
        }
        let Some(crawler) = crawler else { return Decision::Pass };
        if facts.breaks_robots && self.enforce_robots.contains(&crawler.category) {
            return Decision::Refuse(Cause::Robots);
        }
        let Some(entry) = chosen else { return Decision::Pass };
        let cause = Cause::Policy(entry.clone());
        match entry.action {
            Action::Allow => Decision::Pass,
            Action::Refuse => Decision::Refuse(cause),
            Action::Limit(rate) => {
                let key = (crawler.id.clone(), *verdict, entry.host.clone());
                match meter.admit_crawler(key, rate) {
                    Ok(()) => Decision::Pass,
                    Err(retry_after) => Decision::Limit { cause, retry_after },
                }
            }
        }
    }
}

/// The ban or blocklist that applies to the client.
fn block(facts: &Facts, traffic: Traffic) -> Option<Cause> {
    let address = facts.client?.address;
    match facts.protection.class_of(address, facts.judgement, facts.is_banned, traffic) {
        Class::Banned => Some(Cause::Banned),
        Class::Blocked(list) => Some(Cause::Blocklist(list.spec.name.clone())),
        Class::Trusted(_) | Class::Unverified => None,
    }
}
