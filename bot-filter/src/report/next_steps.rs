//! What the report's reader should do about it.

use super::rows::Report;
use crate::{control::SavedHistory, presentation::Step};

pub const TITLE: &str = "What to do next";

pub fn of(report: &Report, history: &SavedHistory) -> Vec<Step> {
    let (totals, clients, mut steps) = (&report.totals, &report.clients, Vec::new());
    if let Some(row) = totals.crawlers.first() {
        let advice = format!(
            "Check that {} is meant to stop {}.",
            row.cause.with_name(&row.rule),
            row.crawler
        );
        steps.push(Step::new(advice).by_running("sudo bot-filter config show"));
    }
    if let Some(row) = clients.people.first().or(clients.useful_clients.first()) {
        let advice = format!(
            "See why {} hit a client that you may want. If it was wrong, loosen it or allow the address.",
            row.cause.with_name(&row.rule)
        );
        steps.push(Step::new(advice).by_running(format!("sudo bot-filter why {}", row.address)));
    }
    let condition = if steps.is_empty() { "If that looks right" } else { "Once that is settled" };
    if report.hours_recorded == 0 || totals.requests == 0 && totals.packets.is_empty() {
        let advice = "Check that the daemon runs, and that requests reach it.";
        steps.push(Step::new(advice).by_running("sudo bot-filter doctor"));
    } else if history.dry_run {
        let advice = format!("{condition}, end the dry run.");
        steps.push(Step::new(advice).by_running("sudo bot-filter init --enforce"));
    } else if let Some((rule, _)) = history.rules.iter().find(|(_, is_dry_run)| *is_dry_run) {
        let advice = format!("{condition}, take dry-run out of the rule {rule}, and reload.");
        steps.push(Step::new(advice).by_running("sudo bot-filter reload"));
    }
    if !history.follows_a_log && totals.requests > 0 && totals.bytes == 0 {
        steps.push(Step::new(
            "To count bytes, and the visitors that nginx or Apache need not ask about, name the \
             access log with --follow.",
        ));
    }
    steps
}
