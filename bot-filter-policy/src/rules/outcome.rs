//! What one matching rule does with a request.

use std::time::Duration;

use ipnet::IpNet;

use super::{
    rule::{Per, Rule, RuleAction, RuleSettings},
    safeguards,
};
use crate::{
    address::subscriber,
    bans::{automatic::EarnedBan, cause::BanCause},
    counters::{Counted, Meter},
    decision::{Cause, Decision, Facts, RETRY_WHEN_IN_DOUBT},
    request::{Request, client::Client},
    time::Rate,
};

/// A log line that is older than this springs no trap.
const MAX_AGE_FOR_A_TRAP: Duration = Duration::from_mins(1);

/// A request that some rule matches, and that no safeguard spares.
pub struct MatchedRequest<'a> {
    pub settings: &'a RuleSettings,
    pub request: &'a Request<'a>,
    pub facts: &'a Facts<'a>,
    pub client: Client,
    pub meter: Meter<'a>,
}

fn refuse(rule: &Rule, ban: Option<EarnedBan>) -> Decision {
    Decision::Refuse(Cause::Rule { name: rule.name.clone(), ban: ban.map(Box::new) })
}

fn limit(rule: &Rule, retry_after: Duration) -> Decision {
    Decision::Limit { cause: Cause::Rule { name: rule.name.clone(), ban: None }, retry_after }
}

impl MatchedRequest<'_> {
    pub fn outcome(&self, rule: &Rule) -> Decision {
        match rule.action {
            RuleAction::Allow => Decision::Pass,
            RuleAction::Refuse if self.is_in_doubt() => limit(rule, RETRY_WHEN_IN_DOUBT),
            RuleAction::Refuse => refuse(rule, None),
            RuleAction::Limit(rate) => {
                let network = if rule.per == Per::Network { self.facts.asn() } else { None };
                let prefix = || Counted::Prefix(rule.per.prefix(self.client.address));
                let counted = network.map_or_else(prefix, Counted::Network);
                let admitted = self.meter.admit((rule.id, counted), rate);
                admitted.map_or_else(|wait| limit(rule, wait), |()| Decision::Pass)
            }
            RuleAction::Ban { period, after: None } => self.trap(rule, period),
            RuleAction::Ban { period, after: Some(rate) } => self.count(rule, period, rate),
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.facts.judgement.evidence.is_in_doubt()
    }

    fn bannable(&self, rule: &Rule) -> Option<IpNet> {
        self.facts.bannable(rule.per.prefix(self.client.address), self.settings.bans_proxied)
    }

    fn trap(&self, rule: &Rule, period: Duration) -> Decision {
        if self.request.age > MAX_AGE_FOR_A_TRAP {
            return Decision::Pass;
        }
        if self.is_in_doubt() {
            return limit(rule, RETRY_WHEN_IN_DOUBT);
        }
        let may_be_a_person =
            safeguards::may_be_a_person_in_a_trap(self.request, &self.settings.sites);
        let Some(prefix) = self.bannable(rule).filter(|_| !may_be_a_person) else {
            return refuse(rule, None);
        };
        let ban = self.earned(rule, prefix, period, "one request");
        self.ban(rule, Counted::Prefix(prefix), ban, MAX_AGE_FOR_A_TRAP)
    }

    fn count(&self, rule: &Rule, period: Duration, rate: Rate) -> Decision {
        if self.request.age > rate.period {
            return Decision::Pass;
        }
        let earns_bans = !self.is_in_doubt()
            && !safeguards::may_be_induced(self.request)
            && !self.meter.counters.is_tripped(rule.id, self.meter.now);
        let (address, whole) = (self.client.address, rule.per.prefix(self.client.address));
        let counted = match rule.per {
            _ if !earns_bans => Counted::Apart(whole),
            // Whether one client is spared matters only at its last request, which saves the work.
            Per::Address => Counted::Prefix(whole),
            // A client that is banned apart from its subnet answers only for its own requests.
            _ => match self.bannable(rule) {
                Some(prefix) if prefix == whole => Counted::Prefix(whole),
                Some(_) => Counted::Prefix(subscriber(address)),
                None => Counted::Apart(whole),
            },
        };
        let Err(wait) = self.meter.count((rule.id, counted), rate, self.request.age) else {
            return Decision::Pass;
        };
        let Some(prefix) = self.bannable(rule).filter(|_| earns_bans) else {
            return limit(rule, wait);
        };
        let what =
            format!("{} requests in {}", rate.count, humantime::format_duration(rate.period));
        self.ban(rule, counted, self.earned(rule, prefix, period, &what), wait)
    }

    fn earned(&self, rule: &Rule, prefix: IpNet, period: Duration, what: &str) -> EarnedBan {
        let cause = BanCause::Rule { rule: rule.name.clone(), client: Some(self.client.address) };
        EarnedBan { prefix, period, cause, reason: format!("rule {}: {what}", rule.name) }
    }

    /// With the breaker tripped, the client is told to wait instead.
    fn ban(&self, rule: &Rule, counted: Counted, ban: EarnedBan, wait: Duration) -> Decision {
        if self.meter.start_ban((rule.id, counted), self.settings.max_bans_per_minute) {
            refuse(rule, Some(ban))
        } else {
            limit(rule, wait)
        }
    }
}
