//! The sentences of `why`.

use std::net::IpAddr;

use jiff::Timestamp;

use super::state::State;
use crate::{
    control::JudgementReport,
    history::{CauseKind, Decided, StoppedRequest},
    outcomes::Outcome,
    policy::{
        actions::{Action, RequestPolicy, table_name},
        bans::{
            cause::BanCause,
            ledger::{self, Entry},
        },
        counters::tenth_of,
        host_policies::HostPolicies,
        identity::verdict::Judgement,
        policy::Policy,
        time::{Now, Rate},
    },
};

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
        (State::WouldHaveBeenStopped, _) => {
            "would have had a request stopped, but this is a dry run: bot-filter is not the cause"
        }
        (State::ClaimWasRefused, _) => {
            "is not blocked as an address, but bot-filter has limited or refused a crawler claim from it"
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

/// What requests would get now: a `plain` one, and one like the address's own on record.
pub fn prospect(plain: Option<&Decided>, recalled: Option<&Decided>) -> String {
    match recalled {
        None => "pass".into(),
        Some(decided) if decided.stop.dry_run => {
            let which = if plain.is_some() { "they" } else { "one like its last" };
            format!("pass; without the dry run {which} would be {}", decision(decided))
        }
        Some(decided) if plain.is_none() => {
            format!("pass, but one like its last would be {}", decision(decided))
        }
        Some(decided) => decision(decided),
    }
}

fn decision(Decided { stop, earned_a_ban, policy }: &Decided) -> String {
    let name = &stop.name;
    if let Some(line) = policy {
        let is_a_hosts = line.table != table_name(None);
        let table = if is_a_hosts { format!(" in {}", line.table) } else { String::new() };
        return match stop.outcome {
            Outcome::Limit => format!("held to the policy for {name}{table}: {}", line.action),
            _ => format!("refused by the policy for {name}{table}"),
        };
    }
    let because = match (stop.cause, stop.outcome) {
        (CauseKind::RuleBan, _) if stop.dry_run => format!("of a ban by the rule {name}"),
        (CauseKind::Ban | CauseKind::RuleBan, _) => "the address is banned".into(),
        (CauseKind::Blocklist, _) => format!("the blocklist {name} holds the address"),
        (CauseKind::Robots, _) => "robots.txt disallows its path".into(),
        (_, Outcome::Limit) => return format!("told to come back later by the rule {name}"),
        (_, Outcome::Challenge) => {
            return format!("given a challenge by the rule {name}, since it had no pass");
        }
        (_, Outcome::Wait) => return format!("told to wait its pass's turn by the rule {name}"),
        _ if *earned_a_ban => return format!("refused by the rule {name}, which earns a ban"),
        _ => return format!("refused by the rule {name}"),
    };
    match stop.outcome {
        Outcome::Limit => {
            format!("told to come back later, because {because} and its claim is in doubt")
        }
        _ => format!("refused, because {because}"),
    }
}

pub fn record(record: &StoppedRequest) -> String {
    let StoppedRequest { at, target, decided, .. } = record;
    let stop = &decided.stop;
    if record.from_a_log && decided.earned_a_ban {
        let earned = if stop.dry_run { "in a dry run would have earned" } else { "earned" };
        return format!(
            "A logged request at {at:.0} for {target} {earned} a ban by the rule {}.",
            stop.name
        );
    }
    let judged = JudgementReport {
        address: record.address,
        verdict: record.verdict,
        crawler: record.crawler.clone(),
        reason: record.evidence.clone(),
        category: None,
        method: None,
        network: None,
    };
    let target =
        if stop.cause == CauseKind::Rule { format!(" for {target}") } else { String::new() };
    let was = if stop.dry_run { "in a dry run would have been" } else { "was" };
    format!("A request at {at:.0}{target} {was} {}. {judged}", decision(decided))
}

/// Says on which other hosts the policy treats this claim differently.
pub fn other_hosts(policies: &HostPolicies, host: &str, judgement: &Judgement) -> Vec<String> {
    let Some(crawler) = &judgement.crawler else { return Vec::new() };
    let action = |policy: &RequestPolicy| {
        let chosen = policy.choose(std::slice::from_ref(crawler), judgement);
        chosen.map_or(Action::Allow, |entry| entry.action)
    };
    let named = policies.hosts().iter().map(|(host, policy)| (host.to_string(), policy));
    let others = named.chain([("the hosts with no table of their own".into(), &policies.general)]);
    others
        .filter(|(_, policy)| action(policy) != action(policies.on(host)))
        .map(|(hosts, policy)| {
            format!("On {hosts}, the policy for {} is `{}`.", crawler.id, action(policy))
        })
        .collect()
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

pub fn no_record(since: Timestamp) -> String {
    format!(
        "No stopped request is on record since {since:.0}. In an hour when hundreds of clients are \
         stopped, only some are kept."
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
