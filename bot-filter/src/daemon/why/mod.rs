//! Explains what happens to an address now. The decision is the one that `/check` would make.

mod packets;
mod words;

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Result;

use super::{journal::Record, parts::Daemon, view::View};
use crate::{
    control::{Explanation, JudgementReport, NetworkReport},
    policy::{
        actions::{Action, PolicyKey},
        address,
        bans::{
            changes::undo,
            ledger::{Entry, Kind},
        },
        decision::{Cause, Decision},
        engine::{Answer, Counting, Visit},
        identity::{
            crawler::Crawler,
            verdict::{Judgement, Verdict},
        },
        list::Role,
        packets::Unverified,
        protection::{
            UnnamedProxy,
            precedence::{self, Traffic},
        },
        request::{Request, client::Client},
        rules::RuleAction,
    },
    system::clock,
};

/// A request that is judged, and what it would get now.
struct Case {
    judgement: Judgement,
    decision: Decision,
}

pub async fn explain(daemon: &Daemon, address: IpAddr, agent: Option<&str>) -> Result<Explanation> {
    let (view, now, journal) = (daemon.current.view(), clock::now(), &daemon.effects.journal);
    let (listens, dry_run) = (view.settings.fixed.listen.is_some(), view.settings.packets.dry_run);
    let entries = daemon.bans.covering(address);
    let record = journal.record(address);
    let packets = packets::explain(daemon, &view, address)?;

    // Whether the address is blocked goes by the User-Agent that was given, or else by a browser's.
    let claims = view.settings.catalog.claims.find(agent.unwrap_or_default().as_bytes());
    let asked = case(daemon, &view, address, agent.unwrap_or_default(), &claims, None).await;
    let recalled = match agent {
        None => recalled_case(daemon, &view, address, record.as_deref(), &entries).await,
        Some(_) => None,
    };
    let shown = recalled.as_ref().unwrap_or(&asked);
    let judgement = match (agent, &recalled) {
        (None, None) => view.verifier().owner(address, now).await,
        _ => shown.judgement.clone(),
    };

    let is_dropped = packets.as_ref().is_some_and(|packets| packets.is_dropped);
    let cause = asked.decision.cause().filter(|_| listens);
    let is_allowed =
        view.all_lists().holder(address.into(), |spec| spec.role == Role::Allow).is_some();
    let claim_refused_for =
        (record.as_ref().and_then(|record| record.decision.cause())).filter(|cause| {
            matches!(cause, Cause::Policy { .. } | Cause::Robots | Cause::Rule { .. })
                && !is_allowed
                && listens
        });
    let would_ban = daemon.effects.engine.would_be_banned(address, now).filter(|_| dry_run);
    let latest = if cause.is_some() {
        Some(&asked.decision)
    } else {
        record.as_ref().map(|record| &record.decision)
    };
    let is_challenged = matches!(latest, Some(Decision::Challenge { .. } | Decision::Wait { .. }));
    let state = match is_dropped || cause.is_some() {
        _ if would_ban.is_some() => words::State::DryRun,
        false if claim_refused_for.is_none() => words::State::NotBlocked,
        _ if dry_run && is_challenged && !is_dropped => words::State::WouldBeChallenged,
        _ if dry_run => words::State::DryRun,
        _ if is_challenged && !is_dropped => words::State::Challenged,
        false if matches!(claim_refused_for, Some(Cause::Rule { .. })) => {
            words::State::RuleStoppedARequest
        }
        false => words::State::ClaimWasRefused,
        true if !is_dropped && matches!(asked.decision, Decision::Limit { .. }) => {
            words::State::Limited
        }
        true => words::State::Blocked,
    };
    let proxy = daemon.effects.engine.protection(view.verifier().judge(now)).unnamed_proxy(address);
    let undo = match cause.or(claim_refused_for.filter(|_| !is_dropped)) {
        _ if would_ban.is_some() => None,
        Some(Cause::Banned | Cause::Blocklist(_)) => Some(undo_block(&view, address, &entries)),
        _ if is_dropped => Some(undo_block(&view, address, &entries)),
        // Allowing a proxy would let everyone behind it past the rules.
        Some(Cause::Rule { .. }) if let Some(UnnamedProxy(proxy)) = &proxy => Some(format!(
            "add --trusted-proxy {} if it is your proxy, so that the rules see its clients",
            address::shown(*proxy)
        )),
        Some(cause) => Some(undo_policy(cause, address, &shown.judgement)),
        None => None,
    };

    let banned_by = entries
        .iter()
        .filter(|entry| entry.applies(now))
        .find_map(Entry::rule)
        .or(would_ban.as_ref().and_then(|cause| Some(&**cause.rule()?)));
    let rule = banned_by.or(match cause.or(claim_refused_for) {
        Some(Cause::Rule { name, .. }) => Some(name),
        _ => None,
    });
    let rule = rule.map(String::from);

    let mut evidence: Vec<String> = entries.iter().map(|entry| words::entry(entry, now)).collect();
    evidence.extend(would_ban.as_ref().map(words::would_ban));
    evidence.extend(words::rules_that_spare(&view.settings.policy, &judgement, agent));
    match &record {
        Some(record) => evidence.push(words::record(address, record)),
        None if listens => evidence.push(words::no_record(journal)),
        None => {}
    }
    evidence.extend(rule.as_deref().and_then(|name| budget_of(daemon, &view, name)));
    let mut warnings = Vec::from_iter(proxy.as_ref().map(ToString::to_string));
    warnings.extend(daemon.gate.callers.warnings(&view.settings.callers, now));
    Ok(Explanation {
        summary: words::summary(address, state, listens.then(|| journal.records_since())),
        blocked: matches!(state, words::State::Blocked | words::State::Limited),
        packets: packets.map(|packets| packets.text),
        requests: listens.then(|| words::decision(&shown.decision)),
        judgement: JudgementReport {
            network: NetworkReport::new(view.networks().find(address)),
            ..JudgementReport::new(address, &judgement)
        },
        evidence,
        entries,
        undo,
        rule,
        warnings,
        records_since: listens.then(|| journal.records_since()),
    })
}

/// Says whether all are held to a rule's budget, or this address alone.
fn budget_of(daemon: &Daemon, view: &View, name: &str) -> Option<String> {
    let rule = view.settings.policy.rules.all().iter().find(|rule| *rule.name == *name)?;
    let RuleAction::Budget(rate) = rule.action else { return None };
    let is_over = daemon.effects.engine.counters().budgets.is_over(name, clock::now());
    Some(words::budget(name, rate, is_over))
}

async fn case(
    daemon: &Daemon,
    view: &View,
    address: IpAddr,
    agent: &str,
    claims: &[Arc<Crawler>],
    record: Option<&Record>,
) -> Case {
    let request = Request {
        agent: agent.as_bytes().into(),
        host: record.map_or("", |record| &record.host).into(),
        target: record.map_or("", |record| &record.target).into(),
        ..Request::default()
    };
    let visit = Visit::new(&request, Client::direct(address), claims);
    let visit = Visit { counting: Counting::Preview, ..visit };
    let Answer { judgement, decision, .. } =
        daemon.gate.answer(view, &visit, Duration::MAX, clock::now()).await;
    Case { judgement, decision }
}

/// The claim that the address is known to have made: in its record, or in the cause of its ban.
async fn recalled_case(
    daemon: &Daemon,
    view: &View,
    address: IpAddr,
    record: Option<&Record>,
    entries: &[Entry],
) -> Option<Case> {
    let recorded = record.iter().flat_map(|record| &record.claims).map(|crawler| &*crawler.id);
    let mut ids: Vec<&str> = recorded.collect();
    if ids.is_empty() {
        ids.extend(entries.iter().find_map(|entry| entry.cause.as_ref()?.crawler()));
    }
    if let Some(by_a_rule) =
        record.filter(|record| matches!(record.decision.cause(), Some(Cause::Rule { .. })))
    {
        return Some(
            case(daemon, view, address, &by_a_rule.agent, &by_a_rule.claims, record).await,
        );
    }
    // A reload may have changed the catalog since.
    let claims: Vec<_> =
        ids.iter().filter_map(|id| view.settings.catalog.crawler(id)).cloned().collect();
    Some(case(daemon, view, address, &claims.first()?.token, &claims, record).await)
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
fn undo_policy(cause: &Cause, address: IpAddr, judgement: &Judgement) -> String {
    let change = match cause {
        Cause::Policy { key: PolicyKey::Verdict(Verdict::Impostor), .. } | Cause::Rule { .. } => {
            return format!("bot-filter allow {address}");
        }
        Cause::Policy { key, action: Action::Limit(_) } => {
            format!("raise or remove the limit on `{}` under [policy]", key.name())
        }
        Cause::Policy { key, .. } => format!("set `{} = \"allow\"` under [policy]", key.name()),
        _ => {
            let category = judgement.crawler.as_ref().map(|crawler| crawler.category.to_string());
            format!(
                "allow the path in robots.txt, or take {} out of enforce-robots",
                category.unwrap_or_default()
            )
        }
    };
    format!("{change}, then run `bot-filter reload`")
}
