//! What stopped a request, in a form that outlasts the settings.

use serde::{Deserialize, Serialize};

use crate::{
    outcomes::Outcome,
    policy::{
        actions::table_name,
        decision::{Cause, Decision},
        engine::Answer,
        keyword::keyword,
    },
};

/// The name of the bans that no rule has made.
pub const OTHER_BANS: &str = "ban";

keyword! {
    /// `RuleBan` is a ban that a rule has made, and `Ban` is any other.
    pub enum CauseKind { Rule, RuleBan, Policy, Robots, Blocklist, Ban }
}

impl CauseKind {
    pub fn is_a_rules(self) -> bool {
        matches!(self, Self::Rule | Self::RuleBan)
    }

    /// For a table's cell, where the name alone stands for a rule.
    pub fn short_name(self, name: &str) -> String {
        if self.is_a_rules() { name.into() } else { self.with_name(name).replacen("the ", "", 1) }
    }

    /// As in "the rule probes". A rule and a key of the policy can have the same name.
    pub fn with_name(self, name: &str) -> String {
        match self {
            Self::Rule | Self::RuleBan => format!("the rule {name}"),
            Self::Policy => format!("the policy for {name}"),
            Self::Robots => "robots.txt".into(),
            Self::Blocklist => format!("the blocklist {name}"),
            Self::Ban => "the bans of impostors and by hand".into(),
        }
    }

    /// Whether it holds for the address, whatever that asks for.
    pub fn is_a_block(self) -> bool {
        matches!(self, Self::RuleBan | Self::Blocklist | Self::Ban)
    }
}

/// Counting a request borrows the name, so that it copies nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stop<Name = String> {
    pub cause: CauseKind,
    /// Of the rule, the list or the policy's key.
    pub name: Name,
    pub outcome: Outcome,
    /// If so, the request was served.
    pub dry_run: bool,
}

impl<'a> Stop<&'a str> {
    /// Returns `None` if the request passes, and would have passed without a dry run too.
    pub fn of(answer: &'a Answer) -> Option<Self> {
        let cause = answer.decision.cause()?;
        let kind = match cause {
            Cause::Banned if answer.banned_by.is_some() => CauseKind::RuleBan,
            Cause::Banned => CauseKind::Ban,
            Cause::Blocklist(_) => CauseKind::Blocklist,
            Cause::Robots => CauseKind::Robots,
            Cause::Policy(_) => CauseKind::Policy,
            Cause::Rule { .. } => CauseKind::Rule,
        };
        Some(Self {
            cause: kind,
            name: answer.banned_by.as_deref().unwrap_or(cause.name()),
            outcome: Outcome::of(&answer.decision),
            dry_run: answer.outcome.is_of_a_dry_run(),
        })
    }

    pub fn owned(self) -> Stop {
        let Self { cause, name, outcome, dry_run } = self;
        Stop { cause, name: name.into(), outcome, dry_run }
    }
}

/// A stop, with what `why` needs to explain it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub stop: Stop,
    pub earned_a_ban: bool,
    /// `None` unless the cause is the policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyLine {
    /// Its heading in the configuration file.
    pub table: String,
    pub action: String,
}

impl Decided {
    pub fn of(answer: &Answer) -> Option<Self> {
        let policy = match &answer.decision {
            Decision::Refuse(Cause::Policy(entry))
            | Decision::Limit { cause: Cause::Policy(entry), .. } => Some(PolicyLine {
                table: table_name(entry.host.as_ref()),
                action: entry.action.to_string(),
            }),
            _ => None,
        };
        let earned_a_ban = answer.decision.ban().is_some();
        Some(Self { stop: Stop::of(answer)?.owned(), earned_a_ban, policy })
    }
}
