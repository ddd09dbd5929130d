//! What a site's owner should know first, in words.

use std::cmp::Reverse;

use super::{report::Report, swarm::Swarm, tally::Incident};
use crate::{
    policy::identity::verdict::Verdict,
    presentation::words::{count, counted, percent, share, shortened},
};

/// Below this, one person's visit can be most of a log.
const MIN_HEAVY_REQUESTS: u64 = 100;
const HEAVY_ADDRESS_PERCENT: f64 = 10.0;
const HEAVY_NETWORK_PERCENT: f64 = 20.0;
const MAX_INCIDENTS: usize = 6;

pub fn of(report: &Report) -> Vec<String> {
    let mut findings = bad_answers(report);
    if report.robots_errors > 0 {
        findings.push(format!(
            "robots.txt answered 5xx to {}. Google stops crawling a site while it does.",
            counted(report.robots_errors, "request")
        ));
    }
    findings.extend(report.too_large.iter().map(|incident| {
        format!(
            "Googlebot reads only the first 2 MB of a page, and {} got more, such as {}.",
            counted(incident.requests, "request"),
            example(incident)
        )
    }));
    findings.extend(report.robots_violations.iter().map(|incident| {
        format!(
            "The real {} made {} that today's robots.txt disallows, such as {}.",
            incident.crawler,
            counted(incident.requests, "request"),
            example(incident)
        )
    }));
    findings.extend(report.swarm.as_ref().map(|swarm| a_swarm(swarm, report.total.requests)));
    findings.extend(heavy_clients(report));
    if report.impostors_total > 0 {
        findings.push(format!(
            "{} from {} named a crawler that they are not.",
            counted(report.verdicts[&Verdict::Impostor], "request"),
            counted(report.impostors_total, "address")
        ));
    }
    findings
}

fn example(incident: &Incident) -> String {
    if incident.example.is_empty() {
        "one with no path".into()
    } else {
        shortened(&incident.example, 80)
    }
}

/// The real crawlers that got 403, 429 or 5xx. Googlebot's come first, and then the commonest.
fn bad_answers(report: &Report) -> Vec<String> {
    let mut incidents: Vec<&Incident> = report.turned_away.iter().chain(&report.limited).collect();
    incidents.sort_by_key(|incident| (incident.crawler != "googlebot", Reverse(incident.requests)));
    let finding = |incident: &&Incident| {
        let row = report.crawlers.iter().find(|row| row.crawler == incident.crawler);
        let status = incident.status.unwrap_or_default();
        let harm = match (incident.crawler.starts_with("googlebot"), status) {
            (false, _) => "",
            (true, 403) => " Google removes such pages from Search.",
            (true, _) => " Google crawls less when it does.",
        };
        format!(
            "The real {} got {status} for {} of its {}, such as {}.{harm}",
            incident.crawler,
            count(incident.requests),
            counted(row.map_or(0, |row| row.requests.verified), "request"),
            example(incident)
        )
    };
    let mut findings: Vec<String> = incidents.iter().take(MAX_INCIDENTS).map(finding).collect();
    if let Some(rest) = incidents.get(MAX_INCIDENTS..).filter(|rest| !rest.is_empty()) {
        findings.push(format!(
            "Real crawlers got 403, 429 or 5xx for {} more.",
            counted(rest.iter().map(|incident| incident.requests).sum(), "request")
        ));
    }
    findings
}

fn a_swarm(swarm: &Swarm, all_requests: u64) -> String {
    let about = if swarm.is_estimate { "about " } else { "" };
    let doubt = if swarm.may_be_people {
        " Nobody in this log did, so if it leaves such files out, these may be people."
    } else {
        ""
    };
    format!(
        "A swarm of {about}{} sent {about}{} ({}), a few each, as browsers, and fetched no style or \
         image.{doubt}",
        counted(swarm.addresses, "address"),
        counted(swarm.requests, "request"),
        share(swarm.requests.min(all_requests), all_requests)
    )
}

/// What comes before the rule that holds a swarm.
pub fn about_the_rule(swarm: &Swarm) -> String {
    let recipe = swarm.recipe.map(|name| {
        format!("\nThe recipe {name} covers over half of these pages, and others of their kind.")
    });
    format!(
        "This rule would hold the swarm. Its budget is about the least that leaves your other traffic\n\
         alone. Raise it to what the site can make, and fewer people will be challenged or wait.{}",
        recipe.unwrap_or_default()
    )
}

fn heavy_clients(report: &Report) -> Vec<String> {
    let all = report.total.requests;
    let is_heavy =
        |requests, least| requests >= MIN_HEAVY_REQUESTS && percent(requests, all) >= least;
    let mut findings = Vec::new();
    let address = report.heaviest.addresses.first();
    let address = address.filter(|row| is_heavy(row.load.requests, HEAVY_ADDRESS_PERCENT));
    if let Some(row) = address {
        let network = row.network.as_ref().map(|network| format!(" ({network})"));
        findings.push(format!(
            "One address, {}{}, sent {} of all requests, and is not a verified crawler.",
            row.address,
            shortened(&network.unwrap_or_default(), 80),
            share(row.load.requests, all)
        ));
    }
    // A network that is heavy only through that address is no news.
    let explained = address.map_or(0, |row| row.load.requests * 2);
    if let Some(row) = report.heaviest.networks.first()
        && is_heavy(row.load.requests, HEAVY_NETWORK_PERCENT)
        && row.load.requests > explained
    {
        findings.push(format!(
            "One network, AS{} {}, sent {} of all requests, not counting verified crawlers.",
            row.asn,
            shortened(&row.name, 60),
            share(row.load.requests, all)
        ));
    }
    findings
}
