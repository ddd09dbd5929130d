//! Describes the running state, from what each part reports of itself.

use anyhow::Result;

use super::{
    parts::Daemon,
    rule_counts::{BLOCKED, Mode, SPARED},
    view::View,
};
use crate::{
    config::unit,
    control::{Challenges, ListStatus, RuleCount, RuleStatus, Stats, Status},
    kernel::interface,
    networks::{self, Source},
    policy::{
        bans::breaker::TOO_MANY_BANS,
        identity::name_cache::DENIES_THE_CONTROL,
        policy::Policy,
        protection::Protection,
        rules::{Rule, RuleAction},
    },
    system::{clock, sync::locked},
    terminal::logging,
};

pub fn status(daemon: &Daemon) -> Status {
    let view = daemon.current.view();
    let policy = view.ruleset().policy;
    let (rules, rules_skipped) = rule_statuses(daemon, &view);
    Status {
        rules,
        rules_skipped,
        banned_packets: banned_packets(daemon),
        follow: daemon.following.progress().files,
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        interfaces: daemon.current.interfaces(),
        ports: policy.ports.iter().map(ToString::to_string).collect(),
        unverified: policy.unverified,
        dry_run: policy.dry_run,
        listen: view.settings.fixed.listen.clone(),
        fleet: daemon.fleet.as_ref().map(|fleet| fleet.status()),
        bans: daemon.bans.status(breaker(daemon, &view)),
        lists: view.configured_lists().iter().map(ListStatus::from).collect(),
        networks: view.network_sources().iter().map(Source::status).collect(),
        key_directories: daemon.keys.statuses(),
        warnings: warnings(daemon),
    }
}

/// The packets that the kernel has dropped for a ban.
fn banned_packets(daemon: &Daemon) -> u64 {
    let counts = daemon.current.packet_counts().unwrap_or_default();
    let dropped = counts.iter().filter(|count| count.source == "banned" && count.action == "drop");
    dropped.map(|count| count.packets).sum()
}

/// Why no impostor is being banned, if that is so.
pub fn breaker(daemon: &Daemon, view: &View) -> Option<&'static str> {
    view.settings.policy.automatic_bans?;
    if daemon.effects.engine.is_tripped(clock::now()) {
        return Some(TOO_MANY_BANS);
    }
    view.verifier().resolver().denies_the_control().then_some(DENIES_THE_CONTROL)
}

fn rule_counts(daemon: &Daemon, view: &View) -> Vec<RuleCount> {
    let budgets = &daemon.effects.engine.counters().budgets;
    daemon.effects.journal.rules.counts(view.settings.policy.rules.all(), budgets)
}

/// Each rule's state, and how many requests they all skipped.
pub fn rule_statuses(daemon: &Daemon, view: &View) -> (Vec<RuleStatus>, u64) {
    let rules = view.settings.policy.rules.all();
    let counters = daemon.effects.engine.counters();
    let status = |rule: &Rule| {
        let (mut requests, mut bans, mut blocked) = (0, 0, 0);
        let mut challenges =
            Challenges { solved: counters.budgets.solved(&rule.name), ..Challenges::default() };
        // Once a rule is enforced, what its dry run would have done must not look like harm done.
        let mode = Mode::of(view.settings.is_in_a_dry_run(rule));
        for (action, count) in daemon.effects.journal.rules.of(&rule.name, mode) {
            match action {
                SPARED => {}
                BLOCKED => blocked += count,
                "ban" | "would-ban" => bans += count,
                "challenge" | "would-challenge" => challenges.shown += count,
                "wait" => challenges.waits += count,
                _ => requests += count,
            }
        }
        let is_a_budget = matches!(rule.action, RuleAction::Budget(_));
        RuleStatus {
            name: rule.name.to_string(),
            action: rule.action.to_string(),
            dry_run: rule.is_dry_run,
            requests: requests + challenges.shown + challenges.waits,
            challenges: rule.challenges().then_some(challenges),
            over_budget: is_a_budget.then(|| counters.budgets.is_over(&rule.name, clock::now())),
            bans,
            blocked,
            breaker: counters.is_tripped(rule.id, clock::now()).then(|| TOO_MANY_BANS.into()),
        }
    };
    (rules.iter().map(status).collect(), counters.skipped())
}

fn rule_warnings(daemon: &Daemon, view: &View) -> Vec<String> {
    let (rules, (statuses, skipped)) = (&view.settings.policy.rules, rule_statuses(daemon, view));
    let mut warnings = rules.waiting_warnings(view.all_lists());
    warnings.extend(statuses.iter().filter_map(|rule| {
        Some(format!(
            "the breaker has stopped the bans of the rule {}: {}",
            rule.name,
            rule.breaker.as_ref()?
        ))
    }));
    let counts = rule_counts(daemon, view);
    let is_configured = |name: &str| rules.all().iter().any(|rule| *rule.name == *name);
    let spared = counts.iter().filter(|count| count.action == SPARED && is_configured(&count.rule));
    warnings.extend(spared.map(|RuleCount { rule, count, .. }| {
        format!(
            "{count} of the logged requests that reached the rule {rule} could earn no ban, and a \
             log cannot refuse them. The causes are a claim in doubt (see `bot-filter lists`), a \
             Referer outside --site, a proxied client without --ban-proxied, an address that is spared, \
             and the breaker"
        )
    }));
    let has_an_outdated_caller =
        daemon.gate.callers.outdated_snippet_warning(clock::now()).is_some();
    if has_an_outdated_caller && rules.have_challenges() {
        warnings.push(
            "an earlier version's snippet cannot deliver the challenge's page. For its requests, a \
             budget is a limit that all share, lightest address first, and `challenge` does nothing"
                .into(),
        );
    }
    warnings.extend(rules.skipped_warning(skipped));
    warnings.extend(daemon.following.warnings(&view.settings));
    warnings
}

/// A first download takes a moment, which is no news. One that has failed is.
fn awaited_cdn(protection: Protection, policy: &Policy) -> Option<String> {
    let list = protection.awaited_cdn()?;
    let bans = policy.automatic_bans.is_some() || policy.rules.all().iter().any(Rule::bans);
    (bans && list.error.is_some()).then(|| {
        format!(
            "the list {0} has no copy, so a client that looks like one of its proxies earns no ban; see \
             `bot-filter lists`, or give --list {0}=FILE",
            list.spec.name
        )
    })
}

pub fn stats(daemon: &Daemon) -> Result<Stats> {
    Ok(Stats {
        counters: daemon.current.packet_counts()?,
        requests: daemon.effects.journal.counts(),
        rules: rule_counts(daemon, &daemon.current.view()),
        robots_violations: daemon.robots.counts(),
        signatures: daemon.gate.signatures.counts(),
    })
}

pub fn warnings(daemon: &Daemon) -> Vec<String> {
    let view = daemon.current.view();
    let mut warnings = view.settings.warnings(&interface::ephemeral_ports());
    if let Some(error) = &*locked(&daemon.reload_error) {
        warnings.push(format!(
            "the latest reload failed, so the old configuration stays until you correct this and \
             reload: {error}"
        ));
    }
    warnings.extend(unit::look_from_inside(&view.settings));
    warnings.extend(networks::waiting(view.network_sources(), view.networks()));
    warnings.extend(view.networks().warnings(view.all_lists()));
    warnings.extend(rule_warnings(daemon, &view));
    warnings.extend(daemon.bans.warning());
    warnings.extend(daemon.history.warning());
    warnings.extend(daemon.notifier.warning());
    if daemon.effects.engine.is_tripped(clock::now()) {
        warnings.push(format!("the breaker has stopped new bans: {TOO_MANY_BANS}"));
    }
    let judge = view.verifier().judge(clock::now());
    let protection = daemon.effects.engine.protection(judge);
    warnings.extend(protection.warnings());
    warnings.extend(judge.outdated_lists(&view.settings.catalog));
    warnings.extend(awaited_cdn(protection, &view.settings.policy));
    warnings.extend(daemon.effects.journal.warnings(clock::now()));
    warnings.extend(daemon.gate.signatures.warnings(&view.settings, clock::now()));
    warnings.extend(daemon.gate.callers.warnings(&view.settings.callers, clock::now()));
    warnings.extend(view.verifier().resolver().warning());
    warnings.extend(daemon.connections.warning());
    if logging::dropped_lines() > 0 {
        warnings.push(format!(
            "{} log lines were dropped, because standard error was not read in time",
            logging::dropped_lines()
        ));
    }
    let waiting_for = view.ruleset().waiting_for;
    if !waiting_for.is_empty() {
        warnings.push(format!(
            "the filter only tags until there is a downloaded, cached or local copy of {}",
            waiting_for.join(", ")
        ));
    }
    warnings
}
