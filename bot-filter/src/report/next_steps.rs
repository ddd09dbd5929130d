//! What the report's reader should do about it.

use super::rows::Report;
use crate::{control::SavedHistory, outcomes::brings_no_visitors, presentation::Step};

pub const TITLE: &str = "What to do next";

pub fn of(report: &Report, history: &SavedHistory, was_unasked: bool) -> Vec<Step> {
    let (totals, clients, mut steps) = (&report.totals, &report.clients, Vec::new());
    // Such a report has found no harm only because it has not looked.
    let is_blind =
        was_unasked || totals.requests == 0 && (history.sees_requests || totals.packets.is_empty());
    if is_blind {
        let later = if history.dry_run { " Then give the dry run another day." } else { "" };
        let advice =
            format!("Check that the daemon runs, and that it sees each site's requests.{later}");
        steps.push(Step::new(advice).by_running("sudo bot-filter doctor"));
    }
    if let Some(row) = totals.crawlers.first().filter(|row| !brings_no_visitors(row.category)) {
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
    let dry_rule = history.rules.iter().find(|(_, is_dry_run)| *is_dry_run && !is_blind);
    if history.dry_run && !is_blind {
        let advice = format!("{condition}, end the dry run.");
        steps.push(Step::new(advice).by_running("sudo bot-filter init --enforce"));
    } else if let Some((rule, _)) = dry_rule {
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
