//! The report's sentences, for the terminal and the web page alike.

use std::time::Duration;

use super::rows::{CrawlerRow, Report};
use crate::{
    outcomes::{Stopped, brings_no_visitors},
    presentation::words::{count, counted, part_of, share, size},
};

pub const HARM: &str = "Whom it may have harmed";
pub const STOPPED: &str = "What it stopped";
pub const EVENTS: &str = "What happened";
const MAX_CRAWLERS: usize = 3;

pub fn minute(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M").to_string()
}

/// The time that the report covers.
pub fn about(report: &Report) -> String {
    let mut parts = vec![format!("From {} to {} UTC.", minute(report.since), minute(report.until))];
    if report.hours_recorded == 0 {
        parts.push("Nothing is on record for this time.".into());
    }
    let lengths = report.totals.downtime.iter().map(|gap| gap.until.duration_since(gap.from));
    let minutes = lengths.map(|length| length.as_secs().unsigned_abs()).sum::<u64>() / 60;
    if minutes > 0 {
        parts.push(format!(
            "The daemon was down for {} of that, and counted nothing then.",
            humantime::format_duration(Duration::from_mins(minutes))
        ));
    }
    if report.is_dry_run {
        parts.push("The daemon is in a dry run, and stops nobody.".into());
    }
    parts.join(" ")
}

/// One sentence on each of the crawlers that the site would miss most.
fn crawlers(kind: &str, rows: &[CrawlerRow]) -> Vec<String> {
    let wanted: Vec<_> = rows.iter().filter(|row| !brings_no_visitors(row.category)).collect();
    let sentence = |row: &&CrawlerRow| {
        format!(
            "{kind} {} {} {}, because of {}.",
            row.crawler,
            if row.dry_run { "would have lost" } else { "lost" },
            counted(row.stopped.total(), "request"),
            row.cause.with_name(&row.rule)
        )
    };
    let mut sentences: Vec<String> = wanted.iter().take(MAX_CRAWLERS).map(sentence).collect();
    if wanted.len() > MAX_CRAWLERS {
        sentences.push("The table has more such crawlers.".into());
    }
    sentences
}

pub fn harm(report: &Report) -> Vec<String> {
    let (totals, clients) = (&report.totals, &report.clients);
    let has_a_dry_run =
        report.is_dry_run || totals.dry_run.stopped.total() + totals.dry_run.bans > 0;
    let has_stopped = totals.outcomes.stopped.total() + totals.bans_total > 0;
    let were = match (has_stopped, has_a_dry_run) {
        (true, true) => "were or would have been",
        (false, true) => "would have been",
        (_, false) => "were",
    };
    let was = were.replace("were", "was");

    let mut sentences = crawlers("The real", &totals.crawlers);
    if sentences.is_empty() {
        let but =
            if totals.crawlers.is_empty() { "" } else { ", other than for AI training or SEO" };
        sentences.push(format!("No verified crawler {was} stopped{but}."));
    }
    sentences.extend(crawlers("A client that may be the real", &totals.unverified_crawlers));

    let hit = clients.clients_hit;
    let those =
        format!("{} that {} hit", counted(hit, "client"), if hit == 1 { &was } else { were });
    sentences.push(match (hit, clients.people_hit) {
        (0, _) => format!("No client is on record that {was} hit."),
        (1, 0) => format!("The {those} did not look like a person."),
        (_, 0) => format!("Of the {those}, none looked like a person."),
        (_, people) => format!(
            "Of the {those}, {} looked like a person: a browser that also loaded styles, scripts or \
             a page's images.",
            count(people)
        ),
    });
    if clients.useful_clients_hit > 0 {
        sentences.push(format!(
            "{} looked useful: signed in, git, a feed reader or a monitor.",
            counted(clients.useful_clients_hit, "other client")
        ));
    }
    if totals.outcomes.stopped.wait > 0 {
        sentences.push(format!(
            "Clients that had passed a challenge had to wait for {}.",
            counted(totals.outcomes.stopped.wait, "request")
        ));
    }
    if clients.is_a_sample {
        sentences.push(
            "In some hours more clients were hit than the history keeps. It kept first those that \
             look wanted."
                .into(),
        );
    }
    if report.clients_since > report.since {
        sentences.push(format!(
            "Addresses are kept for seven days, so the clients are those since {} UTC.",
            minute(report.clients_since)
        ));
    }
    sentences
}

/// As in "3 refused, 20 blocked".
pub fn in_words(stopped: Stopped) -> String {
    let Stopped { refuse, limit, drop, challenge, wait } = stopped;
    let parts = [
        (challenge, "challenged"),
        (wait, "told to wait"),
        (refuse, "refused"),
        (limit, "limited"),
        (drop, "blocked"),
    ];
    let parts = parts.iter().filter(|(requests, _)| *requests > 0);
    parts
        .map(|(requests, word)| format!("{} {word}", count(*requests)))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn stopped(report: &Report) -> Vec<String> {
    let (totals, mut sentences) = (&report.totals, Vec::new());
    let part = |stopped: Stopped| {
        let (part, all) = (stopped.total(), totals.requests);
        format!("{} ({}): {}", part_of(part, all, "request"), share(part, all), in_words(stopped))
    };
    let packets = |action: &str| {
        let rows = totals.packets.iter().filter(|row| row.action == action);
        rows.map(|row| row.packets).sum::<u64>()
    };
    let (real, dry) = (totals.outcomes.stopped, &totals.dry_run);
    sentences.push(match (real.total(), totals.requests) {
        (0, 0) => "It saw no request.".into(),
        (0, all) => format!("It saw {}, and stopped none.", counted(all, "request")),
        _ => format!("It stopped {}.", part(real)),
    });
    if real.challenge + totals.challenges_solved > 0 {
        sentences.push(format!(
            "It showed {}, and clients solved {}.",
            counted(real.challenge, "challenge"),
            count(totals.challenges_solved)
        ));
    }
    if totals.bans_total > 0 {
        sentences.push(format!("It made {}.", counted(totals.bans_total, "ban")));
    }
    if packets("drop") > 0 {
        sentences.push(format!(
            "The kernel dropped {}. The requests that those would have made are in no count and no log.",
            counted(packets("drop"), "packet")
        ));
    }
    if dry.stopped.total() > 0 {
        let bytes = (dry.bytes > 0).then(|| {
            format!(
                " That is {}, or {} of the bytes.",
                size(dry.bytes),
                share(dry.bytes, totals.bytes)
            )
        });
        // A rule's own dry run, or one that is over, is only a part of what the report covers.
        let start = if report.is_dry_run {
            "Without the dry run, it would"
        } else {
            "What was in a dry run would also"
        };
        sentences.push(format!(
            "{start} have stopped {}.{}",
            part(dry.stopped),
            bytes.unwrap_or_default()
        ));
    }
    if dry.bans > 0 {
        sentences.push(format!("It would have made {}.", counted(dry.bans, "ban")));
    }
    if packets("would-drop") > 0 {
        sentences.push(format!(
            "The kernel would have dropped {}.",
            counted(packets("would-drop"), "packet")
        ));
    }
    let served: u64 = totals.crawlers_served.values().sum();
    if served > 0 {
        let of_google = totals.crawlers_served.get("googlebot");
        let of_google =
            of_google.map(|requests| format!(", {} of them Googlebot's", count(*requests)));
        sentences.push(format!(
            "It let through {} of verified crawlers{}.",
            counted(served, "request"),
            of_google.unwrap_or_default()
        ));
    }
    sentences
}

/// The latest `most` events and restarts, in order.
pub fn events(report: &Report, most: usize) -> Vec<String> {
    let events = report.totals.events.iter().map(|event| (event.at, event.sentence(str::to_owned)));
    let restarts = report.totals.downtime.iter().map(|gap| {
        let how = if gap.crashed { "was killed or crashed at about this time" } else { "stopped" };
        (gap.from, format!("The daemon {how}, and started again at {}.", minute(gap.until)))
    });
    let mut all: Vec<_> = events.chain(restarts).collect();
    all.sort();
    let earlier = all.len().saturating_sub(most);
    let left_out = (earlier > 0)
        .then(|| format!("{} came earlier; --top 0 shows all.", counted(earlier as u64, "event")));
    let shown = all[earlier..].iter().map(|(at, sentence)| format!("{}: {sentence}", minute(*at)));
    left_out.into_iter().chain(shown).collect()
}
