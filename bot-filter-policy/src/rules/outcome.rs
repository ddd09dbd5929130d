//! What one matching rule does with a request.

use std::{sync::Arc, time::Duration};

use ipnet::IpNet;

use super::{
    Per, Rule, RuleAction, RuleSettings,
    counters::{Counters, Who},
    safeguards,
};
use crate::{
    decision::{Cause, Decision, Facts, RETRY_WHEN_IN_DOUBT},
    identity::verdict::Verdict,
    request::{Request, client::Client},
    time::{Now, Rate},
};

/// A log line that is older than this springs no trap.
const MAX_AGE_FOR_A_TRAP: Duration = Duration::from_mins(1);

/// A ban that a request has earned. Its caller puts it in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleBan {
    pub prefix: IpNet,
    /// The length of a first ban.
    pub period: Duration,
    pub reason: String,
}

/// The rule that made an automatic ban. Only the ban's reason stores it.
pub fn rule_of(ban: &crate::bans::ledger::Entry) -> Option<&str> {
    let rest = ban.reason.strip_prefix("rule ").filter(|_| ban.is_automatic())?;
    rest.split(':').next()
}

/// A request that no safeguard spares.
pub struct Case<'a> {
    pub settings: &'a RuleSettings,
    pub request: &'a Request<'a>,
    pub facts: &'a Facts<'a>,
    pub client: Client,
    /// The address is a CDN's, which a rule names.
    pub is_shared: bool,
    pub now: Now,
}

fn cause(name: &Arc<str>, ban: Option<RuleBan>) -> Cause {
    Cause::Rule { name: name.clone(), ban: ban.map(Box::new) }
}

fn limit(rule: &Rule, retry_after: Duration) -> Decision {
    Decision::Limit { cause: cause(&rule.name, None), retry_after }
}

impl Case<'_> {
    pub fn outcome(&self, rule: &Rule, counters: &mut Counters) -> Decision {
        match rule.action {
            RuleAction::Allow => Decision::Pass,
            RuleAction::Refuse if self.is_in_doubt() => limit(rule, RETRY_WHEN_IN_DOUBT),
            RuleAction::Refuse => Decision::Refuse(cause(&rule.name, None)),
            RuleAction::Limit(rate) => {
                let who = match (rule.per, self.facts.asn) {
                    (Per::Network, Some(asn)) => Who::Network(asn),
                    _ => Who::Prefix(rule.per.prefix(self.client.address)),
                };
                let admitted = counters.admit((rule.id, who), rate, self.now);
                admitted.map_or_else(|wait| limit(rule, wait), |()| Decision::Pass)
            }
            RuleAction::Ban { period, after: None } => self.trap(rule, period, counters),
            RuleAction::Ban { period, after: Some(rate) } => {
                self.count(rule, period, rate, counters)
            }
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.facts.judgement.evidence.is_in_doubt()
    }

    /// What a ban would hold, or `None` if this client is never banned.
    fn bannable(&self, rule: &Rule, counters: &Counters) -> Option<IpNet> {
        let judgement = self.facts.judgement;
        let may_be_misjudged = judgement.verdict == Verdict::Impostor
            && judgement.crawler.as_ref().is_some_and(|crawler| crawler.never_ban);
        if may_be_misjudged
            || self.is_shared
            || !(self.client.is_direct || self.settings.bans_proxied)
        {
            return None;
        }
        let widest_first = [rule.per, Per::Address].map(|per| per.prefix(self.client.address));
        widest_first.into_iter().find(|prefix| !counters.holds_a_crawler(*prefix))
    }

    fn trap(&self, rule: &Rule, period: Duration, counters: &mut Counters) -> Decision {
        if self.request.age > MAX_AGE_FOR_A_TRAP {
            return Decision::Pass;
        }
        if self.is_in_doubt() {
            return limit(rule, RETRY_WHEN_IN_DOUBT);
        }
        let may_be_a_person =
            safeguards::may_be_a_person_in_a_trap(self.request, &self.settings.sites);
        let Some(prefix) = self.bannable(rule, counters).filter(|_| !may_be_a_person) else {
            return Decision::Refuse(cause(&rule.name, None));
        };
        let ban = RuleBan { prefix, period, reason: format!("rule {}: one request", rule.name) };
        self.ban(rule, ban, MAX_AGE_FOR_A_TRAP, counters)
    }

    fn count(
        &self,
        rule: &Rule,
        period: Duration,
        rate: Rate,
        counters: &mut Counters,
    ) -> Decision {
        if self.request.age > rate.period {
            return Decision::Pass;
        }
        let earns_bans = !self.is_in_doubt()
            && !safeguards::may_be_induced(self.request)
            && counters.trip(rule.id, self.now).is_none();
        let bannable = self.bannable(rule, counters).filter(|_| earns_bans);
        let who =
            bannable.map_or_else(|| Who::Apart(rule.per.prefix(self.client.address)), Who::Prefix);
        match (counters.count((rule.id, who), rate, self.now, self.request.age), bannable) {
            (Ok(()), _) => Decision::Pass,
            (Err(wait), None) => limit(rule, wait),
            (Err(wait), Some(prefix)) => {
                let within = humantime::format_duration(rate.period);
                let reason = format!("rule {}: {} requests in {within}", rule.name, rate.count);
                self.ban(rule, RuleBan { prefix, period, reason }, wait, counters)
            }
        }
    }

    /// With the breaker tripped, the client is told to wait instead.
    fn ban(&self, rule: &Rule, ban: RuleBan, wait: Duration, counters: &mut Counters) -> Decision {
        let key = (rule.id, Who::Prefix(ban.prefix));
        if counters.trip(rule.id, self.now).is_none()
            && counters.start_ban(key, self.settings.max_bans_per_minute, self.now)
        {
            Decision::Refuse(cause(&rule.name, Some(ban)))
        } else {
            limit(rule, wait)
        }
    }
}
