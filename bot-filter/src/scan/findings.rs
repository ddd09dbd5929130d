//! What a site's owner should know first, in words.

use super::{
    errors,
    leaders::{HEAVY_PERCENT, Leader, MIN_HEAVY_BYTES, MIN_HEAVY_REQUESTS, Who},
    report::Report,
    swarm::Swarm,
    tally::{Incident, Load, PathRow},
};
use crate::{
    policy::identity::verdict::Verdict,
    presentation::words::{count, counted, part_of, percent, share, shortened, size},
};

const HEAVY_NETWORK_PERCENT: f64 = 20.0;
const HEAVY_PATH_PERCENT: f64 = 20.0;
const NOTABLY_HIDDEN_PERCENT: f64 = 10.0;
const MAX_INCIDENTS: usize = 4;

pub fn of(report: &Report) -> Vec<String> {
    let mut findings = vec![headline(report)];
    findings.extend(hidden_clients(report).filter(|hidden| *hidden != findings[0]));
    findings.extend(bad_answers(report));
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
    findings.extend(report.swarm.as_ref().map(|swarm| a_swarm(swarm, report)));
    findings.extend(heavy_clients(report));
    findings.extend(heavy_path(report));
    if report.impostors_total > 0 {
        findings.push(format!(
            "{} from {} named a crawler falsely.",
            counted(report.verdicts[&Verdict::Impostor], "request"),
            counted(report.impostors_total, "address")
        ));
    }
    findings
}

/// As in "44.2%". Under a filter it says what that is of, and gives the share of the log too.
fn share_of(report: &Report, part: Load, amount: fn(Load) -> u64) -> String {
    let of = |whole| share(amount(part).min(amount(whole)), amount(whole));
    match &report.filter {
        None => of(report.total),
        Some(filter) => {
            format!("{} of the selection, {} of the log", of(report.total), of(filter.whole_log))
        }
    }
}

/// As in "1,200 requests (44.2%)".
fn requests_of(report: &Report, requests: u64) -> String {
    let share = share_of(report, Load { requests, bytes: 0 }, |load| load.requests);
    format!("{} ({share})", counted(requests, "request"))
}

/// As in "1.25 GB (45.5%)".
fn bytes_of(report: &Report, load: Load) -> String {
    format!("{} ({})", size(load.bytes), share_of(report, load, |load| load.bytes))
}

/// Names the heaviest by requests and by bytes, or says why there is none.
fn headline(report: &Report) -> String {
    let Some(busiest) = report.leaders.by_requests.first() else {
        return hidden_clients(report).unwrap_or_else(|| match &report.filter {
            Some(filter) if filter.whole_log.requests > 0 => {
                format!("No request in the log is selected by {}.", filter.flags)
            }
            _ => "The log is empty: it holds no request.".into(),
        });
    };
    let (name, requests) = (busiest.who.name(), requests_of(report, busiest.load.requests));
    let Some(Leader { who, load }) = report.leaders.by_bytes.first() else {
        return format!("The heaviest is {name}, with {requests}.");
    };
    let bytes = bytes_of(report, *load);
    if who.name() == name {
        format!("The heaviest by requests and by bytes is {name}, with {requests} and {bytes}.")
    } else {
        format!(
            "The heaviest by requests is {name}, with {requests}; by bytes it is {}, with {bytes}.",
            who.name()
        )
    }
}

fn hidden_clients(report: &Report) -> Option<String> {
    let (hidden, all) = (report.leaders.hidden.requests, report.total.requests);
    (percent(hidden, all) >= NOTABLY_HIDDEN_PERCENT).then(|| {
        format!(
            "The log hides the sender of {}. It has only a proxy's address or a local one.",
            part_of(hidden, all, "request")
        )
    })
}

fn example(incident: &Incident) -> String {
    if incident.example.is_empty() {
        "one with no path".into()
    } else {
        shortened(&incident.example, 80)
    }
}

fn bad_answer(incident: &Incident, report: &Report) -> Option<String> {
    let row = report.crawlers.iter().find(|row| row.crawler == incident.crawler)?;
    let status = incident.status?;
    let requests = match (incident.requests, row.requests.verified) {
        (_, 1) => "its only request,".into(),
        (part, all) if part == all => format!("all of its {} requests, such as", count(all)),
        (1, all) => format!("1 of its {} requests,", count(all)),
        (part, all) => format!("{} of its {} requests, such as", count(part), count(all)),
    };
    let days = row.errors.days.iter().filter(|(_, statuses)| statuses.contains_key(&status));
    let when = match &days.map(|(day, _)| day).collect::<Vec<_>>()[..] {
        [] => String::new(),
        [day] => format!(", on {day}"),
        days @ [.., last] => format!(", on {} days up to {last}", days.len()),
    };
    let harm = match (incident.crawler.starts_with("googlebot"), status) {
        (false, _) => "",
        (true, 403) => " Google removes such pages from Search.",
        (true, _) => " Google crawls less when it does.",
    };
    Some(format!(
        "The real {} got {status} for {requests} {}{when}.{harm}",
        incident.crawler,
        example(incident)
    ))
}

/// The real crawlers that got a 403, 429 or 5xx which the site did not mean.
fn bad_answers(report: &Report) -> Vec<String> {
    let incidents = errors::unintended(report);
    let finding = |incident: &&Incident| bad_answer(incident, report);
    let mut findings: Vec<String> =
        incidents.iter().take(MAX_INCIDENTS).filter_map(finding).collect();
    if let Some(rest) = incidents.get(MAX_INCIDENTS..).filter(|rest| !rest.is_empty()) {
        findings.push(format!(
            "Real crawlers got 403, 429 or 5xx for {}.",
            counted(rest.iter().map(|incident| incident.requests).sum(), "more request")
        ));
    }
    findings
}

fn a_swarm(swarm: &Swarm, report: &Report) -> String {
    let about = if swarm.is_estimate { "about " } else { "" };
    let doubt = if swarm.may_be_people {
        " Nobody in this log did, so if it leaves such files out, these may be people."
    } else {
        ""
    };
    format!(
        "A swarm of {about}{} sent {about}{}, a few each, as browsers, and fetched no style or \
         image.{doubt}",
        counted(swarm.addresses, "address"),
        requests_of(report, swarm.requests)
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

/// A heavy address that the headline does not name, and a heavy network. A proxy is neither.
fn heavy_clients(report: &Report) -> Vec<String> {
    let all = report.basis().requests;
    let is_heavy =
        |requests, least| requests >= MIN_HEAVY_REQUESTS && percent(requests, all) >= least;
    let mut findings = Vec::new();
    let mut leaders = report.leaders.by_requests.iter().enumerate();
    let address = leaders.find(|(_, leader)| matches!(leader.who, Who::Address { .. }));
    let address = address.filter(|(_, row)| is_heavy(row.load.requests, HEAVY_PERCENT));
    if let Some((1.., Leader { who: who @ Who::Address { known_as: None, .. }, load })) = address {
        findings.push(format!(
            "One address, {}, sent {}, and is not a verified crawler.",
            who.name(),
            requests_of(report, load.requests)
        ));
    }
    let networks = report.heaviest.networks.iter();
    let own = networks.rev().map(|row| (row.load.requests - row.hidden_requests, row));
    // A network that is heavy only through that address is no news.
    let explained = |asn| match address {
        Some((_, Leader { who: Who::Address { network: Some(network), .. }, load }))
            if network.asn == Some(asn) =>
        {
            load.requests * 2
        }
        _ => 0,
    };
    if let Some((requests, row)) = own.max_by_key(|(requests, _)| *requests)
        && is_heavy(requests, HEAVY_NETWORK_PERCENT)
        && requests > explained(row.asn)
    {
        findings.push(format!(
            "One network, AS{} {}, sent {}, not counting verified crawlers.",
            row.asn,
            shortened(&row.name, 60),
            requests_of(report, requests)
        ));
    }
    findings
}

/// One large file can outweigh every client, when many fetch it.
fn heavy_path(report: &Report) -> Option<String> {
    let PathRow { path, load } = report.by_bytes.tables.paths.first()?;
    let is_heavy = load.bytes >= MIN_HEAVY_BYTES
        && percent(load.bytes, report.basis().bytes) >= HEAVY_PATH_PERCENT;
    is_heavy.then(|| {
        format!(
            "One path, {}, took {} in {}.",
            shortened(path, 80),
            bytes_of(report, *load),
            counted(load.requests, "request")
        )
    })
}
