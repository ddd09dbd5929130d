//! `status`: what is attached, and the state of the lists.

use std::fmt::Write;

use anyhow::Result;

use super::{
    context::Context,
    lists,
    output::{or_dash, table},
};
use crate::{
    control::{Call, Challenges, ListStatus, RuleStatus, Status},
    policy::list::Role,
};

/// With no way out to the internet, dozens of lists fail with the same error.
const MAX_FAILURES_SHOWN: usize = 3;

pub fn run(context: &Context) -> Result<()> {
    context.output.report(&context.ask(&Call::Status)?, describe)
}

fn describe(status: &Status) -> String {
    let mut text = format!("bot-filter {}, pid {}", status.version, status.pid);
    if status.dry_run {
        text += ", dry run";
    }
    let _ = write!(
        text,
        "\nBans in force: {} of at most {}",
        status.bans.in_force, status.bans.capacity
    );
    if let Some(listen) = &status.listen {
        let _ = write!(text, "\nAnswering web servers at {listen}");
    }
    if let Some(fleet) = &status.fleet {
        let state = fleet
            .error
            .as_ref()
            .map_or("connected".into(), |error| format!("not connected ({error})"));
        let _ = write!(
            text,
            "\nFleet at {}: {state}, lag {:.1}s, {} changes to send",
            fleet.server, fleet.lag_seconds, fleet.pending
        );
    }
    if !status.interfaces.is_empty() {
        let rows = status.interfaces.iter().map(|interface| {
            let error = interface.error.clone().or(interface.warning.clone()).unwrap_or_default();
            [interface.name.clone(), interface.mode.clone(), or_dash(interface.program_id), error]
        });
        let interfaces = table(["INTERFACE", "MODE", "PROGRAM>", ""], rows);
        let ports = status.ports.join(", ");
        let _ = write!(
            text,
            "\nGuarding {ports}; unverified sources: {}\n\n{interfaces}",
            status.unverified
        );
    }
    let _ = write!(text, "\n\n{}", describe_lists(&status.lists));
    if !status.rules.is_empty() {
        let _ = write!(text, "\n\n{}", describe_rules(status));
    }
    if !status.follow.is_empty() {
        let rows = status.follow.iter().map(|log| {
            [
                log.file.clone(),
                or_dash(log.format.as_ref()),
                log.requests.to_string(),
                log.skipped.to_string(),
            ]
        });
        let _ = write!(
            text,
            "\n\n{}",
            table(["FOLLOWED LOG", "FORMAT", "REQUESTS>", "UNREADABLE>"], rows)
        );
    }
    if let Some(networks) = lists::describe_networks(&status.networks) {
        let _ = write!(text, "\n\n{networks}");
    }
    if let Some(directories) = lists::describe_keys(&status.key_directories) {
        let _ = write!(text, "\n\n{directories}");
    }
    for warning in &status.warnings {
        let _ = write!(text, "\n\nWarning: {warning}");
    }
    text
}

fn describe_rules(status: &Status) -> String {
    let is_dry = |rule: &RuleStatus| status.dry_run || rule.dry_run;
    let drops = |rule: &RuleStatus| rule.bans > 0 && !status.interfaces.is_empty() && !is_dry(rule);
    let rows = status.rules.iter().map(|rule| {
        let stopped = match rule.requests + rule.blocked {
            0 if drops(rule) => "in the kernel".into(),
            requests if drops(rule) => format!("{requests}, and in the kernel"),
            requests => requests.to_string(),
        };
        let action = rule.action.clone() + if rule.dry_run { ", dry run" } else { "" };
        [rule.name.clone(), action, stopped, rule.bans.to_string()]
    });
    let mut text = table(["RULE", "ACTION", "STOPPED>", "BANS>"], rows);
    let challenging = status.rules.iter().filter_map(|rule| Some((rule, rule.challenges?)));
    let rows: Vec<_> = challenging
        .map(|(rule, Challenges { shown, solved, waits })| {
            let demand = rule.over_budget.map(|is_over| if is_over { "over" } else { "within" });
            // A pass may come from another rule's challenge, or another host's.
            let share =
                (solved * 100).checked_div(shown).map(|share| format!("{}%", share.min(100)));
            let share = share.filter(|_| !is_dry(rule));
            [
                rule.name.clone(),
                or_dash(demand),
                shown.to_string(),
                or_dash(share),
                waits.to_string(),
            ]
        })
        .collect();
    if !rows.is_empty() {
        text += "\n\n";
        text += &table(["RULE", "BUDGET", "CHALLENGES>", "SOLVED>", "WAITS>"], rows);
    }
    if status.rules.iter().any(drops) {
        let _ = write!(
            text,
            "\nPackets that the kernel has dropped for bans: {}. It cannot count the requests that they \
             would have made.",
            status.banned_packets
        );
    }
    text
}

/// It leaves out most of the crawlers' lists that have no copy.
fn describe_lists(all: &[ListStatus]) -> String {
    let (mut shown, mut failures) = (Vec::new(), 0);
    for list in all.iter().filter(|list| list.origin.is_some() || list.error.is_some()) {
        let is_a_failed_crawler_list = list.origin.is_none() && list.role == Role::Crawler;
        failures += usize::from(is_a_failed_crawler_list);
        if !is_a_failed_crawler_list || failures <= MAX_FAILURES_SHOWN {
            shown.push(list);
        }
    }
    let left_out = all.len() - shown.len();
    let mut text = lists::describe(shown);
    if left_out > 0 {
        let _ =
            write!(text, "\nOther lists with no copy: {left_out}; `bot-filter lists` shows them.");
    }
    text
}
