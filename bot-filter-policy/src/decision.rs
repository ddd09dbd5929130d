//! What is known of a request's sender, and what the request can get.

use std::{sync::Arc, time::Duration};

use ipnet::IpNet;

use crate::{
    actions::PolicyEntry,
    bans::automatic::EarnedBan,
    identity::{crawler::Crawler, passes::pass::Pass, verdict::Judgement},
    keyword::keyword,
    networks::Networks,
    protection::Protection,
    request::client::Client,
    rule_set::Fitting,
};

/// Long enough for a look-up or a download to be tried again.
pub(crate) const RETRY_WHEN_IN_DOUBT: Duration = Duration::from_secs(30);

/// What is known of a request's client.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Facts<'a> {
    /// `None` if the web server named no address.
    pub client: Option<Client>,
    pub claims: &'a [Arc<Crawler>],
    pub judgement: &'a Judgement,
    pub protection: Protection<'a>,
    pub networks: &'a Networks,
    /// Whether a ban holds the address. Something else may still outrank it.
    pub is_banned: bool,
    /// Whether a rule with its own `dry-run` would have banned the address.
    pub would_be_banned: bool,
    /// It is a verified crawler, and asks for what robots.txt has long disallowed.
    pub breaks_robots: bool,
    pub pass: Option<Pass>,
    /// `None` leaves it to the rules to work out.
    pub fitting: Option<&'a Fitting>,
    /// Its web server can deliver the challenge's page.
    pub can_be_challenged: bool,
    pub is_dry_run: bool,
}

impl Facts<'_> {
    /// The facts as they are for a rule with its own `dry-run`.
    pub fn in_a_dry_run(self) -> Self {
        Self { is_banned: self.is_banned || self.would_be_banned, is_dry_run: true, ..self }
    }

    /// The client's network, if a table of networks is loaded.
    pub fn asn(&self) -> Option<u32> {
        self.networks.find(self.client?.address).asn
    }

    /// What an automatic ban of the client may hold of `wanted`, whatever has earned it. `None` if
    /// the client is never banned, or may not be who it seems.
    pub fn bannable(&self, wanted: IpNet, bans_proxied: bool) -> Option<IpNet> {
        let client = self.client?;
        let may_be_misjudged = self.judgement.false_claim().is_some_and(|claim| claim.never_ban);
        if may_be_misjudged
            || !(client.is_direct || bans_proxied)
            || self.protection.may_be_a_proxy(client)
        {
            return None;
        }
        self.protection.bannable(wanted, client.address)
    }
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
    /// A 429 that asks for a pass.
    Challenge {
        cause: Cause,
        form: Form,
        /// The time before which a new pass is sure to have to wait.
        first_turn: Duration,
    },
    /// A 429 for a pass whose turn has not come.
    Wait {
        cause: Cause,
        form: Form,
        retry_after: Duration,
    },
}

/// What a request gets, and what the rules with their own `dry-run` would have made of it.
pub struct Ruling {
    /// It is the same as if those rules were not there.
    pub decision: Decision,
    /// `None` unless they are stricter.
    pub dry_run: Option<Decision>,
}

impl From<Decision> for Ruling {
    fn from(decision: Decision) -> Self {
        Self { decision, dry_run: None }
    }
}

/// The body of a challenge or a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Page,
    Text,
}

/// Why a request does not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Banned,
    /// With the list's name.
    Blocklist(String),
    Robots,
    Policy(PolicyEntry),
    Rule {
        name: Arc<str>,
        /// The ban that this request has earned.
        ban: Option<Box<EarnedBan>>,
    },
}

impl Decision {
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Pass => None,
            Self::Refuse(cause)
            | Self::Limit { cause, .. }
            | Self::Challenge { cause, .. }
            | Self::Wait { cause, .. } => Some(cause),
        }
    }

    /// The ban that the request has earned by a rule.
    pub fn ban(&self) -> Option<&EarnedBan> {
        let Cause::Rule { ban, .. } = self.cause()? else { return None };
        ban.as_deref()
    }

    fn strictness(&self) -> (u8, Duration) {
        match self {
            Self::Pass => (0, Duration::ZERO),
            Self::Challenge { .. } | Self::Wait { .. } => (1, Duration::ZERO),
            Self::Limit { retry_after, .. } => (2, *retry_after),
            Self::Refuse(_) => (3, self.ban().map_or(Duration::ZERO, |ban| ban.period)),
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
            Self::Policy(entry) => entry.key.name(),
            Self::Rule { name, .. } => name,
        }
    }
}

keyword! {
    /// What really happens to a request, which in a dry run is not what was decided.
    pub enum Outcome { Pass, Refuse, Limit, Challenge, Wait, WouldRefuse, WouldChallenge }
}

impl Outcome {
    pub fn of(decision: &Decision, is_dry_run: bool) -> Self {
        match decision {
            Decision::Pass => Self::Pass,
            Decision::Challenge { .. } if is_dry_run => Self::WouldChallenge,
            _ if is_dry_run => Self::WouldRefuse,
            Decision::Refuse(_) => Self::Refuse,
            Decision::Limit { .. } => Self::Limit,
            Decision::Challenge { .. } => Self::Challenge,
            Decision::Wait { .. } => Self::Wait,
        }
    }

    /// Whether the request would have been stopped, but for the dry run.
    pub fn is_of_a_dry_run(self) -> bool {
        matches!(self, Self::WouldRefuse | Self::WouldChallenge)
    }
}
