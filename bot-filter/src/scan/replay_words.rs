//! A replay for people: first whom it would have harmed, and then what it would have saved.

use super::{
    replay::{ClientRow, ReplayReport},
    sections::or_none,
    tally::Load,
};
use crate::{
    outcomes::{Sign, Stopped},
    presentation::{
        Cell, Extent, Section,
        words::{count, counted, part_of, share, size},
    },
    terminal::table::or_dash,
};

pub const TITLES: [&str; 2] =
    ["Whom these settings would have harmed", "What they would have saved"];

const A_PERSON: &str = "a browser that was also served styles, scripts or a page's images";

/// The sentences on harm, and those on savings.
pub fn sentences(replay: &ReplayReport, total: Load) -> [Vec<String>; 2] {
    [harm(replay), savings(replay, total)]
}

fn harm(replay: &ReplayReport) -> Vec<String> {
    let mut sentences = Vec::new();
    let verified: u64 = replay.crawlers.iter().map(|row| row.stopped.total()).sum();
    let unverified: u64 = replay.unverified_crawlers.iter().map(|row| row.stopped.total()).sum();
    if replay.rules.is_empty() && replay.other_causes.is_empty() {
        sentences.push("These settings have no rule that stops anyone.".into());
    }
    if unverified > 0 {
        sentences.push(format!(
            "Crawlers that could not be verified, and may be real, would have lost {}.",
            counted(unverified, "request")
        ));
    }
    if verified > 0 {
        sentences
            .push(format!("Verified crawlers would have lost {}.", counted(verified, "request")));
    } else if unverified == 0 {
        sentences.push("No verified crawler would have been hit.".into());
    }
    let clients = counted(replay.clients_hit.total, "client");
    sentences.push(match (replay.clients_hit.total, replay.people_hit) {
        (0, _) => "No client would have been hit.".into(),
        (1, 0) => "One client would have been hit. It did not look like a person.".into(),
        (1, _) => format!("One client would have been hit. It looked like a person: {A_PERSON}."),
        (_, 0) => format!("Of the {clients} that would have been hit, none looked like a person."),
        (_, people) => format!(
            "Of the {clients} that would have been hit, {} looked like a person: {A_PERSON}.",
            count(people)
        ),
    });
    let stopped = replay.outcomes.stopped;
    if stopped.challenge > 0 {
        sentences.push(format!(
            "This assumes that the clients which look like people solve a challenge, and that no \
             others do. People would have been shown {}, and would have had to wait for {}. A swarm \
             that solves challenges makes newcomers wait longer.",
            counted(replay.challenges_solved, "challenge"),
            counted(stopped.wait, "more request")
        ));
    }
    if replay.useful_clients_hit > 0 {
        sentences.push(format!(
            "{} looked useful: signed in, git, a feed reader or a monitor.",
            counted(replay.useful_clients_hit, "other client")
        ));
    }
    sentences
}

fn savings(replay: &ReplayReport, total: Load) -> Vec<String> {
    let stopped = replay.outcomes.stopped;
    let unsolved = stopped.challenge - replay.challenges_solved;
    let for_good = stopped.refuse + stopped.limit + stopped.drop + unsolved;
    let challenged =
        if unsolved > 0 { format!("{} challenged, ", count(unsolved)) } else { String::new() };
    let part = part_of(for_good, total.requests, "request");
    let mut sentences = vec![format!(
        "{}{} ({}) would have been stopped: {challenged}{} refused, {} limited and {} dropped, with {}.",
        part[..1].to_uppercase(),
        &part[1..],
        share(for_good, total.requests),
        count(stopped.refuse),
        count(stopped.limit),
        count(stopped.drop),
        counted(replay.bans_total, "ban")
    )];
    if replay.requests_saved < for_good {
        sentences.push(format!(
            "Without the crawlers that may be real, that saves {}.",
            counted(replay.requests_saved, "request")
        ));
    }
    if replay.bytes_saved > 0 {
        let bytes = replay.bytes_saved;
        sentences.push(format!(
            "That is {}, or {} of the bytes.",
            size(bytes),
            share(bytes, total.bytes)
        ));
    }
    let is_credited = stopped.total() > stopped.drop;
    match replay.assumes[..] {
        ["follow"] => sentences.push(
            "With `follow` alone, only bans stop requests. Refusals, limits and challenges need `listen`.".into(),
        ),
        ["listen", "follow"] if is_credited => sentences.push(
            "All but the bans need `listen`. To see what following a log does alone, replay \
             with --follow LOG and no `listen`."
                .into(),
        ),
        _ => {}
    }
    sentences
}

/// The columns that count outcomes. The last two are shown only where a rule has challenged anyone.
const OUTCOMES: [&str; 5] = ["REFUSED>", "LIMITED>", "DROPPED>", "CHALLENGED>", "WAITS>"];

fn clients(title: &str, rows: &[ClientRow], extent: Extent) -> Section {
    let mut headings = vec!["ADDRESS", "STOPPED>", "FIRST BY", "AT"];
    let has_signs = rows.iter().any(|row| row.looks_like.is_some_and(|sign| sign != Sign::Person));
    let has_networks = rows.iter().any(|row| row.network.is_some());
    headings.extend(has_signs.then_some("LOOKS LIKE"));
    headings.extend(has_networks.then_some("NETWORK"));
    headings.push("USER-AGENT");
    let cells = rows.iter().map(|row| {
        let mut cells = vec![
            Cell::text(row.address.to_string()),
            Cell::count(row.load.requests),
            Cell::text(&*row.rule),
            Cell::text(&row.example),
        ];
        cells.extend(has_signs.then(|| Cell::text(or_dash(row.looks_like))));
        cells.extend(has_networks.then(|| Cell::text(or_dash(row.network.as_ref()))));
        cells.push(Cell::text(or_none(&row.user_agent)));
        cells
    });
    Section::new(title, &headings, cells).of(extent, "client")
}

/// The tables on harm, and those on savings.
pub fn sections(replay: &ReplayReport) -> [Vec<Section>; 2] {
    let outcomes = &OUTCOMES[..if replay.outcomes.stopped.challenge > 0 { 5 } else { 3 }];
    let with_counts = |name: &str, Stopped { refuse, limit, drop, challenge, wait }| {
        let counts = [refuse, limit, drop, challenge, wait].map(Cell::count);
        [Cell::text(name)].into_iter().chain(counts).take(1 + outcomes.len()).collect::<Vec<_>>()
    };
    let unverified = replay.unverified_crawlers.iter().map(|row| {
        let mut cells = with_counts(&row.crawler, row.stopped);
        cells.push(Cell::text(&row.because));
        cells
    });
    let crawlers = replay.crawlers.iter().map(|row| with_counts(&row.crawler, row.stopped));
    let causes = replay.rules.iter().chain(&replay.other_causes).map(|row| {
        let mut cells = with_counts(&row.rule, row.stopped);
        cells.extend([Cell::count(row.bans), Cell::size(row.bytes), Cell::count(row.people)]);
        cells
    });
    let crawler_headings = [&["CRAWLER"], outcomes, &["WHY"]].concat();
    let cause_headings = [&["RULE"], outcomes, &["BANS>", "BYTES>", "PEOPLE>"]].concat();
    let out_of = |total| Extent { total, ..replay.clients_hit };
    [
        vec![
            Section::new("Unverified crawlers that would be hit", &crawler_headings, unverified),
            Section::new(
                "Verified crawlers that would be hit",
                &crawler_headings[..=outcomes.len()],
                crawlers,
            ),
            clients("Hit clients that look like people", &replay.people, out_of(replay.people_hit)),
            clients(
                "Hit clients that look useful",
                &replay.useful_clients,
                out_of(replay.useful_clients_hit),
            ),
        ],
        vec![
            Section::new("By rule, list or policy", &cause_headings, causes),
            clients("Most stopped", &replay.clients, replay.clients_hit),
        ],
    ]
}
