//! The sentences of `why`.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::{
    control::JudgementReport,
    daemon::journal::{Journal, Record},
    policy::{
        actions::Action,
        bans::{
            cause::BanCause,
            ledger::{self, Entry},
        },
        counters::tenth_of,
        decision::{Cause, Decision},
        identity::verdict::Judgement,
        policy::Policy,
        time::{Now, Rate},
    },
};

#[derive(Clone, Copy)]
pub enum State {
    Blocked,
    Limited,
    Challenged,
    WouldBeChallenged,
    DryRun,
    ClaimWasRefused,
    RuleStoppedARequest,
    NotBlocked,
}

pub fn summary(address: IpAddr, state: State, records_since: Option<Timestamp>) -> String {
    let state = match (state, records_since) {
        (State::Blocked, _) => "is blocked by bot-filter",
        (State::Limited, _) => "is being told by bot-filter to come back later",
        (State::Challenged, _) => "is not blocked, but a rule has challenged it or made it wait",
        (State::WouldBeChallenged, _) => {
            "would be challenged, but this is a dry run: bot-filter is not the cause"
        }
        (State::DryRun, _) => {
            "would be blocked, but this is a dry run: bot-filter is not the cause"
        }
        (State::ClaimWasRefused, _) => {
            "is not blocked as an address, but bot-filter has refused a crawler claim from it"
        }
        (State::RuleStoppedARequest, _) => {
            "is not blocked as an address, but a rule has stopped a request from it"
        }
        (State::NotBlocked, None) => "is not blocked: bot-filter is not the cause",
        (State::NotBlocked, Some(since)) => &format!(
            "is not blocked: bot-filter is not the cause, as far as its records since {since:.0} show"
        ),
    };
    format!("{address} {state}.")
}

pub fn decision(decision: &Decision) -> String {
    let Some(cause) = decision.cause() else { return "pass".into() };
    let because = match cause {
        Cause::Banned => "the address is banned".into(),
        Cause::Blocklist(list) => format!("the blocklist {list} holds the address"),
        Cause::Rule { name, ban } => {
            return match (decision, ban) {
                (Decision::Limit { .. }, _) => {
                    format!("told to come back later by the rule {name}")
                }
                (Decision::Challenge { .. }, _) => {
                    format!("given a challenge by the rule {name}, for want of a pass")
                }
                (Decision::Wait { .. }, _) => {
                    format!("told to wait its pass's turn by the rule {name}")
                }
                (_, Some(_)) => format!("refused by the rule {name}, which earns a ban"),
                (_, None) => format!("refused by the rule {name}"),
            };
        }
        Cause::Robots => "robots.txt disallows its path".into(),
        Cause::Policy { key, action: Action::Refuse } => {
            return format!("refused by the policy for {}", key.name());
        }
        Cause::Policy { key, action } => {
            return format!("held to the policy for {}: {action}", key.name());
        }
    };
    match decision {
        Decision::Limit { .. } => {
            format!("told to come back later, because {because} and its claim is in doubt")
        }
        _ => format!("refused, because {because}"),
    }
}

pub fn record(address: IpAddr, record: &Record) -> String {
    let judged = JudgementReport::new(address, &record.judgement);
    if let Some(Cause::Rule { name: rule, ban: Some(_) }) = record.decision.cause()
        && record.is_from_a_log
    {
        let earned = if record.is_dry_run { "in a dry run would have earned" } else { "earned" };
        return format!(
            "A logged request at {:.0} for {} {earned} a ban by the rule {rule}.",
            record.time, record.target
        );
    }
    let is_by_a_rule = matches!(record.decision.cause(), Some(Cause::Rule { .. }));
    let target = if is_by_a_rule { format!(" for {}", record.target) } else { String::new() };
    let was = if record.is_dry_run { "in a dry run would have been" } else { "was" };
    format!(
        "A request at {:.0}{target} {was} {}. {judged}",
        record.time,
        decision(&record.decision)
    )
}

pub fn budget(rule: &str, rate: Rate, is_over: bool) -> String {
    if is_over {
        return format!("Demand is now over the budget of the rule {rule}, which is {rate}.");
    }
    format!(
        "Demand is now within the budget of the rule {rule}. It then holds up only an address that \
         asks for more than {}, which is a tenth of it.",
        tenth_of(rate)
    )
}

pub fn would_ban(cause: &BanCause) -> String {
    match cause.rule() {
        Some(rule) => format!("The rule {rule} would have banned it."),
        None => "It would have been banned as an impostor.".into(),
    }
}

/// Says of each rule that names a verified crawler why it lets that crawler pass.
pub fn rules_that_spare(
    policy: &Policy,
    judgement: &Judgement,
    agent: Option<&str>,
) -> Vec<String> {
    let Some(crawler) = judgement.crawler.as_ref().filter(|_| judgement.is_a_real_crawler()) else {
        return Vec::new();
    };
    let rules = policy.rules.naming(agent.unwrap_or(&crawler.token).as_bytes());
    rules.filter_map(|rule| Some(format!("The {}.", policy.spares(rule, crawler)?))).collect()
}

pub fn no_record(journal: &Journal) -> String {
    let forgotten =
        if journal.is_full() { " So many were refused that some are forgotten." } else { "" };
    format!(
        "No refused request is on record since the daemon started at {:.0}; earlier ones are in \
         its log.{forgotten}",
        journal.records_since()
    )
}

pub fn entry(entry: &Entry, now: Now) -> String {
    let Entry { kind, prefix, changed_at, host, reason, .. } = entry;
    if entry.state == ledger::State::Lifted {
        return format!("Any {kind} on {prefix} was lifted on {host} at {changed_at:.0}.");
    }
    if entry.was_taken_back() {
        return format!(
            "The {kind} on {prefix}, made on {host}, was taken back at {changed_at:.0}, because it \
             held someone who is spared."
        );
    }
    let end = match entry.expires_at {
        None => "has no end".into(),
        Some(end) if entry.applies(now) => format!("expires at {end:.0}"),
        Some(end) => format!("expired at {end:.0}"),
    };
    if entry.is_recovered() {
        return format!("The {kind} on {prefix}, {reason} on {host}, {end}.");
    }
    let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    format!("The {kind} on {prefix}, made on {host} at {changed_at:.0}, {end}{reason}.")
}
