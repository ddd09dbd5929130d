//! What one matching rule does with a request.

use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;

use super::{
    paths::Readings,
    rule::{Per, Rule, RuleAction, RuleSettings},
    safeguards,
};
use crate::{
    address::subscriber,
    bans::{automatic::EarnedBan, cause::BanCause},
    counters::{Counted, CounterKey, Hit, Meter},
    decision::{Cause, Decision, Facts, RETRY_WHEN_IN_DOUBT},
    request::{Request, Seen, client::Client, made_at::BadTime},
    time::Rate,
};

/// A trap is a rule whose first request is its last. With its breaker tripped, a client waits this long.
const TRAP: Rate = Rate::new(1, 60);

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
            // Challenges and budgets have their turn once all other rules have passed a request.
            RuleAction::Allow | RuleAction::Challenge { .. } | RuleAction::Budget(_) => {
                Decision::Pass
            }
            RuleAction::Refuse if self.is_in_doubt() => limit(rule, RETRY_WHEN_IN_DOUBT),
            RuleAction::Refuse => refuse(rule, None),
            RuleAction::Limit(rate) => {
                let key = self.limit_key(rule);
                let admitted = match rule.per {
                    Per::Address => self.meter.admit(key, rate),
                    _ => self.meter.admit_fairly(key, self.client.address, rate),
                };
                admitted.map_or_else(|wait| limit(rule, wait), |()| Decision::Pass)
            }
            RuleAction::Ban { period, after: None } => self.trap(rule, period),
            RuleAction::Ban { period, after: Some(rate) } => self.count(rule, period, rate),
        }
    }

    /// Returns what a request that passed this rule has used of its limit.
    /// Only a pass holder's wait also stops counting towards a ban.
    pub fn give_back(&self, rule: &Rule, stop: &Decision) {
        match (rule.action, stop) {
            (RuleAction::Limit(rate), _) => {
                self.meter.give_back(self.limit_key(rule), rate, rule.per != Per::Address);
            }
            (RuleAction::Ban { after: Some(rate), .. }, Decision::Wait { .. }) => {
                let key = (rule.id, self.counted(rule, self.earns_bans(rule)));
                self.meter.uncount(key, rate, self.hit_at(rule, self.meter.now.wall));
            }
            _ => {}
        }
    }

    pub fn limit_key(&self, rule: &Rule) -> CounterKey {
        let network = if rule.per == Per::Network { self.facts.asn() } else { None };
        let prefix = || Counted::Prefix(rule.per.prefix(self.client.address));
        (rule.id, network.map_or_else(prefix, Counted::Network))
    }

    fn is_in_doubt(&self) -> bool {
        self.facts.judgement.evidence.is_in_doubt()
    }

    fn may_be_induced(&self, rule: &Rule) -> bool {
        safeguards::may_be_induced(self.request, rule, &self.settings.sites)
    }

    fn bannable(&self, rule: &Rule) -> Option<IpNet> {
        let wanted = rule.per.prefix(self.client.address);
        self.facts.bannable(wanted, self.settings.bans_proxied).filter(|_| !self.meter.is_apart)
    }

    fn trap(&self, rule: &Rule, period: Duration) -> Decision {
        let at = match self.request.made_at.believed(Duration::ZERO, self.meter.now) {
            Ok(at) => at,
            // No rate depends on its time, and its line has only just been written.
            Err(BadTime::Missing) => self.meter.now.wall,
            Err(_) => return Decision::Pass,
        };
        if self.is_in_doubt() {
            return limit(rule, RETRY_WHEN_IN_DOUBT);
        }
        let Some(prefix) = self.bannable(rule).filter(|_| !self.may_be_induced(rule)) else {
            return refuse(rule, None);
        };
        let counted = Counted::Prefix(prefix);
        match self.meter.count((rule.id, counted), TRAP, 1, Hit { at, kind: None }) {
            // It is the late line of a request that an earlier ban has answered for.
            Ok(()) => Decision::Pass,
            Err(_) => self.ban(
                rule,
                counted,
                self.earned(rule, prefix, period, "one request"),
                TRAP.period,
            ),
        }
    }

    fn hit_at(&self, rule: &Rule, at: Timestamp) -> Hit {
        let kind = |distinct| Readings::of(&self.request.target).kind(rule, distinct);
        Hit { at, kind: rule.distinct.map(kind) }
    }

    fn earns_bans(&self, rule: &Rule) -> bool {
        !self.is_in_doubt()
            && !self.may_be_induced(rule)
            && !self.meter.counters.is_tripped(rule.id, self.meter.now)
    }

    /// Whose count a request goes to, under a ban's `after`.
    fn counted(&self, rule: &Rule, earns_bans: bool) -> Counted {
        let (address, whole) = (self.client.address, rule.per.prefix(self.client.address));
        match rule.per {
            _ if !earns_bans => Counted::Apart(whole),
            // Whether one client is spared matters only at its last request, which saves the work.
            Per::Address => Counted::Prefix(whole),
            // A client that is banned apart from its subnet answers only for its own requests.
            _ => match self.bannable(rule) {
                Some(prefix) if prefix == whole => Counted::Prefix(whole),
                Some(_) => Counted::Prefix(subscriber(address)),
                None => Counted::Apart(whole),
            },
        }
    }

    fn count(&self, rule: &Rule, period: Duration, rate: Rate) -> Decision {
        let Ok(at) = self.request.made_at.believed(rate.period, self.meter.now) else {
            return Decision::Pass;
        };
        let (hit, earns_bans) = (self.hit_at(rule, at), self.earns_bans(rule));
        let counted = self.counted(rule, earns_bans);
        let (key, last) = ((rule.id, counted), rate.count.get());
        // A logged request has had its answer, so it cannot be told to slow down.
        let limit_after = rule.limit_after.filter(|_| self.request.seen == Seen::AtCheck);
        let Err(reached) =
            self.meter.count(key, rate, limit_after.unwrap_or(rate.count).get(), hit)
        else {
            return Decision::Pass;
        };
        let Some(prefix) = self.bannable(rule).filter(|_| earns_bans) else {
            return limit(rule, reached.wait);
        };
        // A request that is told to slow down still brings the ban nearer.
        if reached.count < last && self.meter.count(key, rate, last, hit).is_ok() {
            return limit(rule, reached.wait);
        }
        let noun = if rule.distinct.is_some() { "different paths" } else { "requests" };
        let what = format!("{last} {noun} in {}", humantime::format_duration(rate.period));
        self.ban(rule, counted, self.earned(rule, prefix, period, &what), reached.wait)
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
