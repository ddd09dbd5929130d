//! What a site's owner can do about a report, the most pressing first.

use super::{
    errors, intent,
    leaders::{HEAVY_PERCENT, Leader, MIN_HEAVY_BYTES, MIN_HEAVY_REQUESTS, Who},
    report::Report,
    tally::AddressKind,
};
use crate::{
    config::Settings,
    outcomes::brings_no_visitors,
    policy::{actions::Action, identity::crawler::Category},
    presentation::{Step, words::percent},
};

const MAX_STEPS_FOR_LEADERS: usize = 2;

/// `again` is the command that reads the same logs with the same settings, for every crawler.
pub fn next_steps(report: &Report, settings: &Settings, again: &str) -> Vec<Step> {
    if report.total.requests == 0 {
        return vec![for_no_requests(report)];
    }
    if let Some(replay) = &report.replay {
        return vec![after_a_replay(replay.outcomes.stopped.total() + replay.bans_total)];
    }
    let mut steps = for_the_load(report, settings, again);
    let has_tried_nothing = steps.is_empty();
    steps.extend(for_errors(report, again));
    if has_tried_nothing {
        let advice = "See whom the rules against scanners and floods would stop.";
        steps.push(Step::new(advice).by_running(format!("{again} --recipe probes,rate-cap")));
    }
    if settings.fixed.listen.is_none() && settings.follow.is_empty() {
        let advice =
            "Set bot-filter up on the server. It starts with a dry run, which stops nobody.";
        steps.push(Step::new(advice).by_running("sudo bot-filter init"));
    }
    steps
}

fn for_no_requests(report: &Report) -> Step {
    match &report.filter {
        Some(filter) if filter.whole_log.requests > 0 => {
            Step::new(format!("Leave out {}, to see what the log covers.", filter.flags))
        }
        _ => Step::new("A log that was just rotated is empty, so name its older files too.")
            .by_running("bot-filter scan /var/log/nginx/access.log*"),
    }
}

fn after_a_replay(stops_and_bans: u64) -> Step {
    if stops_and_bans == 0 {
        return Step::new("Choose another rule to try with --recipe NAME.")
            .by_running("bot-filter recipes");
    }
    Step::new(
        "Have these settings in /etc/bot-filter/config.toml, where each flag is a key. Add \
         `dry-run = true` to watch them first. Bans need `iface` and `follow`. All other actions \
         need `listen` and your web server's snippet. This says what is still missing.",
    )
    .by_running("sudo bot-filter doctor")
}

fn for_the_load(report: &Report, settings: &Settings, again: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    if report.leaders.hidden.requests * 2 > report.total.requests {
        steps.push(Step::new(
            "Have the web server log X-Forwarded-For, and name your CDN or proxy with \
             --trusted-proxy. Until then, the report cannot tell its clients apart.",
        ));
    }
    if report.swarm.is_some() {
        let advice = "Put the rule for the swarm at the end of /etc/bot-filter/config.toml, \
                      or in a file for --config. Then see whom it would bother.";
        steps.push(Step::new(advice).by_running(format!("{again} --replay")));
    }
    let leaders = report.leaders.by_requests.iter().chain(&report.leaders.by_bytes);
    let heavy = leaders.filter(|leader| is_heavy(leader, report));
    let max_steps = steps.len() + MAX_STEPS_FOR_LEADERS;
    for step in heavy.filter_map(|leader| for_a_leader(&leader.who, report, settings, again)) {
        if steps.len() < max_steps && steps.iter().all(|known| known.command != step.command) {
            steps.push(step);
        }
    }
    steps
}

fn is_heavy(Leader { load, .. }: &Leader, report: &Report) -> bool {
    let all = report.basis();
    load.requests >= MIN_HEAVY_REQUESTS && percent(load.requests, all.requests) >= HEAVY_PERCENT
        || load.bytes >= MIN_HEAVY_BYTES && percent(load.bytes, all.bytes) >= HEAVY_PERCENT
}

fn for_a_leader(who: &Who, report: &Report, settings: &Settings, again: &str) -> Option<Step> {
    let (advice, option) = match who {
        Who::Crawler { crawler } | Who::Claim { crawler } => {
            return for_a_crawler(crawler, report, settings, again);
        }
        Who::Address { address, known_as: None, .. } => (
            format!("If you do not know {address}, see what blocking it would save."),
            format!("--block {address}"),
        ),
        Who::Address { address, known_as: Some(AddressKind::LikelyProxy), .. } => (
            format!("If {address} is your proxy, log X-Forwarded-For, and see who is behind it."),
            format!("--trusted-proxy {address}"),
        ),
        Who::Address { .. } | Who::Swarm { .. } => return None,
    };
    Some(Step::new(advice).by_running(format!("{again} {option}")))
}

/// There is no step against a crawler that a site lives by, or that it already turns away.
fn for_a_crawler(id: &str, report: &Report, settings: &Settings, again: &str) -> Option<Step> {
    let row = report.crawlers.iter().find(|row| row.crawler == id)?;
    let refused = errors::sum_of(&row.statuses, |status| matches!(status, 403 | 429));
    if refused * 2 > row.requests.total() {
        return None;
    }
    if intent::action_for(id, settings) != Action::Allow {
        let advice = format!("Your policy already covers {id}. Check that it is in force.");
        return Some(Step::new(advice).by_running("sudo bot-filter doctor"));
    }
    let (advice, option) = match row.category {
        category if brings_no_visitors(category) => (
            format!("See what refusing {id} would save. It brings you no visitors."),
            format!("--policy {id}=refuse"),
        ),
        Category::AiSearch | Category::UserFetch | Category::Other => (
            format!("See what slowing {id} down would save."),
            format!("--policy '{id}=limit 10/m'"),
        ),
        _ => return None,
    };
    Some(Step::new(advice).by_running(format!("{again} {option}")))
}

fn for_errors(report: &Report, again: &str) -> Option<Step> {
    let crawler = &errors::unintended(report).first()?.crawler;
    let what = format!("on which days and paths {crawler} got errors");
    // The text has those tables already when it is for chosen crawlers.
    let step = if report.names_crawlers() {
        Step::new(format!("See below {what}."))
    } else {
        Step::new(format!("See {what}.")).by_running(format!("{again} --crawler {crawler}"))
    };
    Some(step.linked_to(errors::id_of(crawler)))
}
