//! Explains what happens to an address now. The decision is the one that `/check` would make.

mod packets;
mod state;
mod words;

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Result;

use self::state::{Obstacles, State};
use super::{history::Records, parts::Daemon, view::View};
use crate::{
    control::{Explanation, JudgementReport, NetworkReport},
    history::{CauseKind, Decided, StoppedRequest},
    outcomes::{IMPOSTOR, Outcome},
    policy::{
        address,
        bans::{
            changes::undo,
            ledger::{Entry, Kind},
        },
        engine::{Counting, Visit},
        identity::{crawler::Crawler, verdict::Judgement},
        list::Role,
        packets::Unverified,
        protection::{
            UnnamedProxy,
            precedence::{self, Traffic},
        },
        request::{Request, client::Client, hosts},
        rules::RuleAction,
    },
    system::clock,
};

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub address: IpAddr,
    pub agent: Option<&'a str>,
    pub host: Option<&'a str>,
}

/// A request that is judged, and what it would get now.
struct Preview {
    judgement: Judgement,
    /// `None` if it would pass.
    decided: Option<Decided>,
}

pub async fn explain(
    daemon: &Daemon,
    question: Question<'_>,
    records: Records,
) -> Result<Explanation> {
    let (view, now, engine) = (daemon.current.view(), clock::now(), &daemon.effects.engine);
    let (address, listens) = (question.address, view.settings.fixed.listen.is_some());
    let entries = daemon.bans.covering(address);
    let packets = packets::explain(daemon, &view, address)?;
    // A request to another host says nothing of what this one does.
    let is_to_the_host = |record: &&StoppedRequest| {
        let recorded = hosts::bare(record.host.as_bytes());
        question.host.is_none_or(|host| recorded.eq_ignore_ascii_case(host.as_bytes()))
    };
    let record = records.latest.as_deref().filter(is_to_the_host);
    let host = question.host.or(record.map(|record| &*record.host)).unwrap_or_default();

    // Whether the address is blocked goes by the User-Agent that was given, or else by a browser's.
    let agent = question.agent.unwrap_or_default();
    let claims = view.settings.catalog.claims.find(agent.as_bytes());
    let asked = case(daemon, &view, address, request(agent, host, ""), &claims).await;
    let recalled = match question.agent {
        None => recalled_case(daemon, &view, (address, host), record, &entries).await,
        Some(_) => None,
    };
    let shown = recalled.as_ref().unwrap_or(&asked);
    let judgement = match (question.agent, &recalled) {
        (None, None) => view.verifier().owner(address, now).await,
        _ => shown.judgement.clone(),
    };

    let current = asked.decided.as_ref().filter(|_| listens);
    let earlier = record.map(|record| &record.decided);
    let earlier =
        earlier.filter(|decided| listens && still_matters(&view, address, decided, shown));
    let would_ban = engine.would_be_banned(&daemon.current.context(&view, now), address);
    let obstacles = Obstacles {
        is_dry_run: view.settings.packets.dry_run,
        is_dropped: packets.as_ref().is_some_and(|packets| packets.is_dropped),
        would_be_banned: would_ban.is_some(),
        now: current.map(|decided| &decided.stop),
        earlier: earlier.map(|decided| &decided.stop),
    };
    let state = obstacles.state();
    let cause = current.filter(|decided| !decided.stop.dry_run).or(earlier).or(current);
    let cause = if obstacles.is_dry_run { current.or(earlier) } else { cause };
    let proxy = engine.protection(view.verifier().judge(now)).unnamed_proxy(address);
    let undo = match cause {
        _ if would_ban.is_some() && matches!(state, State::DryRun) => None,
        _ if obstacles.is_dropped => Some(undo_block(&view, address, &entries)),
        Some(cause) if cause.stop.cause.is_a_block() => Some(undo_block(&view, address, &entries)),
        Some(cause) => Some(undo_stop(cause, address, proxy.as_ref(), &shown.judgement)),
        None => None,
    };

    let banned_by = entries.iter().filter(|entry| entry.applies(now)).find_map(Entry::rule);
    let stopped_by = cause.map(|cause| &cause.stop).filter(|stop| stop.cause.is_a_rules());
    let rule = (banned_by.or(stopped_by.map(|stop| &*stop.name)))
        .or(would_ban.as_ref().and_then(|cause| Some(&**cause.rule()?)))
        .map(String::from);

    let policy = &view.settings.policy;
    let mut evidence: Vec<String> = entries.iter().map(|entry| words::entry(entry, now)).collect();
    evidence.extend(would_ban.as_ref().map(words::would_ban));
    evidence.extend(words::rules_that_spare(policy, &judgement, question.agent));
    evidence.extend(words::other_hosts(&policy.actions, host, &judgement));
    match &records.latest {
        Some(record) => evidence.push(words::record(record)),
        None if listens => evidence.push(words::no_record(records.since)),
        None => {}
    }
    evidence.extend(rule.as_deref().and_then(|name| budget_of(daemon, &view, name)));
    let mut warnings = Vec::from_iter(proxy.as_ref().map(ToString::to_string));
    warnings.extend(daemon.gate.callers.warnings(&view.settings.callers, now));
    let records_since = listens.then_some(records.since);
    Ok(Explanation {
        summary: words::summary(address, state, records_since),
        blocked: matches!(state, State::Blocked | State::Limited),
        packets: packets.map(|packets| packets.text),
        requests: listens.then(|| words::prospect(asked.decided.as_ref(), shown.decided.as_ref())),
        judgement: JudgementReport {
            network: NetworkReport::new(view.networks().find(address)),
            ..JudgementReport::new(address, &judgement)
        },
        evidence,
        entries,
        undo,
        rule,
        warnings,
        records_since,
    })
}

/// Whether what stopped an earlier request could stop another. A record can be a week old, and the
/// settings may have changed since. A ban or a blocklist shows in what happens now.
fn still_matters(view: &View, address: IpAddr, earlier: &Decided, shown: &Preview) -> bool {
    let (stop, is_dry_run) = (&earlier.stop, view.settings.packets.dry_run);
    let is_allowed = view.all_lists().holder(address.into(), |spec| spec.role == Role::Allow);
    let is_in_force = match stop.cause {
        CauseKind::Rule => (view.settings.policy.rules.named(&stop.name))
            .is_some_and(|rule| !stop.dry_run || view.settings.is_in_a_dry_run(rule)),
        // The same claim has just been judged again. A limit may have room at this moment.
        CauseKind::Policy | CauseKind::Robots => {
            (!stop.dry_run || is_dry_run)
                && (shown.decided.is_some()
                    || stop.outcome == Outcome::Limit
                    || shown.judgement.crawler.is_none())
        }
        CauseKind::RuleBan | CauseKind::Blocklist | CauseKind::Ban => false,
    };
    is_in_force && is_allowed.is_none()
}

/// Says whether all are held to a rule's budget, or this address alone.
fn budget_of(daemon: &Daemon, view: &View, name: &str) -> Option<String> {
    let RuleAction::Budget(rate) = view.settings.policy.rules.named(name)?.action else {
        return None;
    };
    let is_over = daemon.effects.engine.counters().budgets.is_over(name, clock::now());
    Some(words::budget(name, rate, is_over))
}

fn request<'a>(agent: &'a str, host: &'a str, target: &'a str) -> Request<'a> {
    let agent = agent.as_bytes().into();
    Request { agent, host: host.into(), target: target.into(), ..Request::default() }
}

async fn case(
    daemon: &Daemon,
    view: &View,
    address: IpAddr,
    request: Request<'_>,
    claims: &[Arc<Crawler>],
) -> Preview {
    let visit = Visit::new(&request, Client::direct(address), claims);
    let visit = Visit { counting: Counting::Preview, ..visit };
    let answer = daemon.gate.answer(view, &visit, Duration::MAX, clock::now()).await;
    Preview { decided: Decided::of(&answer), judgement: answer.judgement }
}

/// The claim that the address is known to have made: in its record, or in the cause of its ban.
async fn recalled_case(
    daemon: &Daemon,
    view: &View,
    (address, host): (IpAddr, &str),
    record: Option<&StoppedRequest>,
    entries: &[Entry],
) -> Option<Preview> {
    let by_a_rule = record.filter(|record| record.decided.stop.cause == CauseKind::Rule);
    let mut ids: Vec<&str> = record.iter().flat_map(|own| &own.claims).map(|id| &**id).collect();
    if ids.is_empty() && by_a_rule.is_none() {
        ids.extend(entries.iter().find_map(|entry| entry.cause.as_ref()?.crawler()));
    }
    // A reload may have changed the catalog since.
    let claims: Vec<_> =
        ids.iter().filter_map(|id| view.settings.catalog.crawler(id)).cloned().collect();
    let agent = match by_a_rule {
        Some(record) => &record.agent,
        None => &claims.first()?.token,
    };
    let target = record.map_or("", |record| &record.target);
    Some(case(daemon, view, address, request(agent, host, target), &claims).await)
}

fn undo_block(view: &View, address: IpAddr, entries: &[Entry]) -> String {
    let now = clock::now();
    let bans = entries.iter().filter(|entry| entry.kind == Kind::Ban && entry.applies(now));
    let unbans: Vec<String> = bans.map(undo).collect();
    let has_another_cause = view.settings.packets.unverified == Unverified::Drop
        || precedence::blocklist(address, view.all_lists(), Traffic::Packets).is_some();
    if unbans.is_empty() || has_another_cause {
        return format!("bot-filter allow {address}");
    }
    unbans.join(" && ")
}

/// A crawler has many addresses, so allowing one would not undo what the settings do to it.
fn undo_stop(
    Decided { stop, policy, .. }: &Decided,
    address: IpAddr,
    proxy: Option<&UnnamedProxy>,
    judgement: &Judgement,
) -> String {
    let change = match (stop.cause, policy) {
        // Allowing a proxy would let everyone behind it past the rules.
        (CauseKind::Rule, _) if let Some(UnnamedProxy(proxy)) = proxy => {
            return format!(
                "add --trusted-proxy {} if it is your proxy, so that the rules see its clients",
                address::shown(*proxy)
            );
        }
        (CauseKind::Robots, _) => {
            let category = judgement.crawler.as_ref().map(|crawler| crawler.category.to_string());
            format!(
                "allow the path in robots.txt, or take {} out of enforce-robots",
                category.unwrap_or_default()
            )
        }
        (_, Some(line)) if stop.name != IMPOSTOR && stop.outcome == Outcome::Limit => {
            format!("raise or remove the limit on `{}` under {}", stop.name, line.table)
        }
        (_, Some(line)) if stop.name != IMPOSTOR => {
            format!("set `{} = \"allow\"` under {}", stop.name, line.table)
        }
        _ => return format!("bot-filter allow {address}"),
    };
    format!("{change}, then run `bot-filter reload`")
}
