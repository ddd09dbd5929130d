//! The one decision about a request. `/check` acts on it, and `why` explains it.

use std::{net::IpAddr, sync::Arc, time::Duration};

use crate::{
    actions::{Action, PolicyKey, RequestPolicy},
    address::is_local,
    bans::strikes::AutomaticBans,
    identity::{
        crawler::{Category, Crawler},
        verdict::{Evidence, Judgement, Verdict},
    },
    limits::{LimitKey, Meter},
    list::{Role, Standing},
    list_set::ListSet,
    request::{Request, Seen, client::Client, open_paths::always_passes},
    robots::history::Violation,
    rules::{RuleBan, Rules},
    time::Now,
};

/// Long enough for a look-up or a download to be tried again.
pub(crate) const RETRY_WHEN_IN_DOUBT: Duration = Duration::from_secs(30);

/// The operator's choices for requests.
#[derive(Debug)]
pub struct Policy {
    pub actions: RequestPolicy,
    /// The categories whose verified crawlers are refused when they break robots.txt.
    pub enforce_robots: Vec<Category>,
    pub automatic_bans: Option<AutomaticBans>,
    pub rules: Rules,
}

/// What is known of a request's client.
pub struct Facts<'a> {
    /// `None` if the web server named no address.
    pub client: Option<Client>,
    pub claims: &'a [Arc<Crawler>],
    pub judgement: &'a Judgement,
    pub lists: &'a ListSet,
    /// Whether a ban holds the address. Something else may still outrank it.
    pub is_banned: bool,
    /// The address is one of this machine's own, as a cron job's or a health check's is.
    pub is_this_host: bool,
    /// The network of the address, if a table of networks is loaded.
    pub asn: Option<u32>,
    pub robots_violation: Option<Violation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Pass,
    /// A 403.
    Refuse(Cause),
    /// A 429.
    Limit {
        cause: Cause,
        retry_after: Duration,
    },
}

/// Why a request does not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Banned,
    /// With the list's name.
    Blocklist(String),
    Robots,
    Policy {
        key: PolicyKey,
        action: Action,
    },
    Rule {
        name: Arc<str>,
        /// The ban that this request has earned.
        ban: Option<Box<RuleBan>>,
    },
}

impl Decision {
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Pass => None,
            Self::Refuse(cause) | Self::Limit { cause, .. } => Some(cause),
        }
    }

    /// The ban that the request has earned, with its rule's name.
    pub fn ban(&self) -> Option<(&Arc<str>, &RuleBan)> {
        let Cause::Rule { name, ban } = self.cause()? else { return None };
        Some((name, ban.as_ref()?))
    }

    fn strictness(&self) -> (u8, Duration) {
        match self {
            Self::Pass => (0, Duration::ZERO),
            Self::Limit { retry_after, .. } => (1, *retry_after),
            Self::Refuse(_) => (2, self.ban().map_or(Duration::ZERO, |(_, ban)| ban.period)),
        }
    }

    pub(crate) fn or_stricter(self, other: Self) -> Self {
        if other.strictness() > self.strictness() { other } else { self }
    }
}

impl Cause {
    /// Its name in the log.
    pub fn name(&self) -> &str {
        match self {
            Self::Banned => "ban",
            Self::Blocklist(list) => list,
            Self::Robots => "robots.txt",
            Self::Policy { key, .. } => key.name(),
            Self::Rule { name, .. } => name,
        }
    }
}

pub fn decide(
    policy: &Policy,
    request: &Request,
    facts: &Facts,
    limits: &impl Meter,
    now: Now,
) -> Decision {
    if request.seen == Seen::InLogAndAtCheck {
        return policy.rules.apply(request, facts, limits, now);
    }
    let decision = before_rules(policy, request, facts, limits, now);
    if matches!(decision.cause(), Some(Cause::Banned | Cause::Blocklist(_))) {
        return decision;
    }
    decision.or_stricter(policy.rules.apply(request, facts, limits, now))
}

/// What bans, blocklists, robots.txt and `[policy]` decide.
fn before_rules(
    policy: &Policy,
    request: &Request,
    facts: &Facts,
    limits: &impl Meter,
    now: Now,
) -> Decision {
    let Judgement { verdict, crawler, evidence } = facts.judgement;
    let block = facts.client.and_then(|client| block(client.address, facts));
    // Most requests are visitors', and end here with no look at their path.
    if (block.is_none() && crawler.is_none()) || always_passes(&request.target) {
        return Decision::Pass;
    }
    let chosen = policy.actions.choose(facts.claims, facts.judgement);
    let is_refused_anyway = chosen.as_ref().is_some_and(|(_, action)| *action == Action::Refuse);
    if let Some(cause) = block {
        // This may be a real crawler that a failure hides. A 403 would cost the site its place in
        // the index, while a pass would let any blocked client in by naming a crawler.
        if evidence.is_in_doubt() && !is_refused_anyway {
            return Decision::Limit { cause, retry_after: RETRY_WHEN_IN_DOUBT };
        }
        return Decision::Refuse(cause);
    }
    let Some(crawler) = crawler else { return Decision::Pass };
    if *verdict == Verdict::Verified
        && facts.robots_violation == Some(Violation::Settled)
        && policy.enforce_robots.contains(&crawler.category)
    {
        return Decision::Refuse(Cause::Robots);
    }
    let Some((key, action)) = chosen else { return Decision::Pass };
    let cause = Cause::Policy { key, action };
    match action {
        Action::Allow => Decision::Pass,
        Action::Refuse => Decision::Refuse(cause),
        Action::Limit(rate) => {
            let key = LimitKey { crawler: crawler.id.clone(), verdict: *verdict };
            match limits.admit(key, rate, now) {
                Ok(()) => Decision::Pass,
                Err(retry_after) => Decision::Limit { cause, retry_after },
            }
        }
    }
}

/// The ban or blocklist that applies to an address, in the kernel's order of precedence.
fn block(address: IpAddr, facts: &Facts) -> Option<Cause> {
    // Anyone can have a hosted browser sign for them.
    let is_hosted_browser =
        matches!(facts.judgement.evidence, Evidence::Signed(_)) && facts.judgement.is_rented();
    if facts.judgement.verdict == Verdict::Verified && !is_hosted_browser {
        return None;
    }
    let cause = if facts.is_banned {
        Cause::Banned
    } else {
        let (list, _) = facts.lists.holder(address.into(), |spec| spec.role == Role::Block)?;
        if is_local(address) || facts.lists.lacks_allowed() {
            return None;
        }
        Cause::Blocklist(list.spec.name.clone())
    };
    let spared = facts.lists.holder(address.into(), |spec| {
        matches!(spec.standing, Standing::Allowed | Standing::Verified)
    });
    spared.is_none().then_some(cause)
}
