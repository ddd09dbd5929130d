//! What a rule matches, and what it does.

use std::{
    fmt, net::IpAddr, num::NonZeroU32, ops::RangeInclusive, str::FromStr, sync::Arc, time::Duration,
};

use anyhow::{Context, Result, bail};
use ipnet::IpNet;
use serde_with::DeserializeFromStr;

use crate::{
    address::{subnet, subscriber},
    keyword::keyword,
    list::Location,
    request::{Seen, hosts::HostPattern, path::Pattern, resource::Resource},
    time::Rate,
};

const MAX_BAN: Duration = Duration::from_hours(366 * 24);

/// The settings that all rules share.
#[derive(Clone, Debug)]
pub struct RuleSettings {
    /// Whether a client that is known only through a trusted proxy can be banned.
    pub bans_proxied: bool,
    /// For each rule's breaker.
    pub max_bans_per_minute: NonZeroU32,
    /// The site's own hosts.
    pub sites: Vec<HostPattern>,
    /// Whether the daemon follows a log.
    pub follows: bool,
}

keyword! {
    /// What a rule counts and bans.
    pub enum Per { Address, Subnet, Network }
}

keyword! {
    /// What makes requests count as one towards an `after`: the same path, or the same pattern.
    pub enum Distinct { Path, Pattern }
}

impl Per {
    /// An address whose network is not known is counted by its subnet.
    pub fn prefix(self, address: IpAddr) -> IpNet {
        match self {
            Self::Address => subscriber(address),
            Self::Subnet | Self::Network => subnet(address),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeserializeFromStr)]
pub enum RuleAction {
    Allow,
    Refuse,
    Limit(Rate),
    /// With no `after`, it is a trap: the first request earns the ban.
    Ban {
        period: Duration,
        after: Option<Rate>,
    },
    /// With an `after`, that many requests need no pass.
    Challenge {
        after: Option<Rate>,
    },
    Budget(Rate),
}

impl FromStr for RuleAction {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        Ok(match lower.split_once([' ', ':']).unwrap_or((&lower, "")) {
            ("allow", "") => Self::Allow,
            ("refuse", "") => Self::Refuse,
            ("limit", rate) => Self::Limit(rate.trim().parse()?),
            ("challenge", "") => Self::Challenge { after: None },
            ("challenge", rate) => bail!(
                "a challenge takes no rate here; write \"challenge\" with after = {:?}, or use a budget",
                rate.trim()
            ),
            ("budget", rate) => Self::Budget(rate.trim().parse()?),
            ("ban", period) => {
                let period = humantime::parse_duration(period.trim()).ok();
                let period = period.filter(|period| period.as_secs() > 0 && *period <= MAX_BAN);
                let advice = "a ban needs a length from a second to a year, like \"ban 10m\"";
                Self::Ban { period: period.context(advice)?, after: None }
            }
            _ => bail!(
                "{text:?} is not an action; write \"allow\", \"refuse\", \"limit 30/m\", \"ban 1h\", \
                 \"challenge\" or \"budget 300/m\""
            ),
        })
    }
}

impl fmt::Display for RuleAction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Allow => out.write_str("allow"),
            Self::Refuse => out.write_str("refuse"),
            Self::Limit(rate) => write!(out, "limit {rate}"),
            Self::Ban { period, after } => {
                write!(out, "ban {}", humantime::format_duration(*period))?;
                after.map_or(Ok(()), |after| write!(out, " after {after}"))
            }
            Self::Challenge { after: None } => out.write_str("challenge"),
            Self::Challenge { after: Some(after) } => write!(out, "challenge after {after}"),
            Self::Budget(rate) => write!(out, "budget {rate}"),
        }
    }
}

/// A request matches when each key that has values matches; within a key, any value will do.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the rule")]
pub struct Rule {
    pub name: Arc<str>,
    /// Stands for the rule in the counters, which a reload keeps unless the rule's counting changes.
    pub id: u64,
    pub from: Vec<Location>,
    /// The index of the list that holds `from`, among the settings' lists.
    pub list: Option<usize>,
    pub paths: Vec<Pattern>,
    /// Whether `paths` see the path alone.
    pub ignores_query: bool,
    pub exceptions: Vec<Pattern>,
    /// Unlike `exceptions`, these see the query.
    pub query_exceptions: Vec<Pattern>,
    /// The paths at which it matches only a GET or a HEAD.
    pub forms: Vec<Pattern>,
    /// In upper case.
    pub methods: Vec<String>,
    pub resource: Option<Resource>,
    pub hosts: Vec<HostPattern>,
    /// In lower case.
    pub agents: Vec<String>,
    pub statuses: Vec<RangeInclusive<u16>>,
    pub from_log: bool,
    pub action: RuleAction,
    pub per: Per,
    pub distinct: Option<Distinct>,
    /// Whether a request that any page has led to earns no ban.
    pub spares_linked: bool,
    /// The count, below `after`'s, from which requests get 429.
    pub limit_after: Option<NonZeroU32>,
    /// Whether it only counts and records, and stops nobody.
    pub is_dry_run: bool,
    /// The recipe that it comes from.
    pub recipe: Option<&'static str>,
    /// Where it was written, for messages.
    pub place: String,
}

impl Rule {
    pub fn is_trap(&self) -> bool {
        matches!(self.action, RuleAction::Ban { after: None, .. })
    }

    pub fn bans(&self) -> bool {
        matches!(self.action, RuleAction::Ban { .. })
    }

    /// Whether it is a `challenge` or a `budget`.
    pub fn challenges(&self) -> bool {
        matches!(self.action, RuleAction::Challenge { .. } | RuleAction::Budget(_))
    }

    /// Whether its `path` leaves it no more than a part of a site.
    pub fn has_narrow_paths(&self) -> bool {
        !any_or_none(&self.paths, |path| matches!(path.longest_part(), b"" | b"/"))
    }

    /// A snippet joins a target's hint with any User-Agent's, so a rule has to withhold one of the two
    /// from everyone. It is the target's, unless that would leave a whole site with no hints for the
    /// sake of a few User-Agents.
    pub fn is_hinted_by_target(&self) -> bool {
        self.agents.is_empty() || self.has_narrow_paths()
    }

    pub fn fits_host(&self, host: &str) -> bool {
        any_or_none(&self.hosts, |own| own.matches(host.as_bytes()))
    }

    /// A request whose method is not known counts as a GET.
    #[inline]
    pub fn fits_method(&self, method: &str) -> bool {
        let method = if method.is_empty() { "GET" } else { method };
        any_or_none(&self.methods, |own| own.eq_ignore_ascii_case(method))
    }

    #[inline]
    pub fn fits_status(&self, status: u16) -> bool {
        any_or_none(&self.statuses, |statuses| statuses.contains(&status))
    }

    /// Whether `/check` leaves it to a followed log.
    pub fn needs_the_log(&self, follows: bool) -> bool {
        !self.statuses.is_empty() || self.from_log && follows
    }

    /// Each request counts once: at `/check` where it can, since that sees more.
    pub(super) fn applies_where(&self, seen: Seen, settings: &RuleSettings) -> bool {
        match seen {
            _ if self.action == RuleAction::Allow => true,
            Seen::AtCheck => !self.needs_the_log(settings.follows),
            Seen::InLog => self.bans(),
            Seen::InLogAndAtCheck => self.bans() && self.needs_the_log(true),
        }
    }
}

/// A key with no values matches everything.
pub fn any_or_none<T>(values: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(matches)
}
