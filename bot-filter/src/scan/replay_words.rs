//! A replay for people: first whom it would have harmed, and then what it would have saved.

use super::{
    replay::{ClientRow, ReplayReport, Stopped},
    sections::{Cell, Section},
    tally::{Extent, Load},
    words::{count, counted, share, size},
};

pub const TITLES: [&str; 2] =
    ["Whom these settings would have harmed", "What they would have saved"];

/// The sentences on harm, and those on savings.
pub fn sentences(replay: &ReplayReport, total: Load) -> [Vec<String>; 2] {
    let crawlers = match replay.crawlers.iter().map(|row| row.stopped.total()).sum() {
        0 => "No verified crawler would have been hit.".into(),
        requests => format!("Verified crawlers would have lost {}.", counted(requests, "request")),
    };
    let clients = counted(replay.clients_hit.total, "client");
    let people = match (replay.clients_hit.total, replay.people_hit) {
        (0, _) => "No client would have been hit.".into(),
        (_, 0) => format!("Of the {clients} that would have been hit, none looked like a person."),
        (_, people) => format!(
            "Of the {clients} that would have been hit, {} looked like a person: a browser that also \
             fetched styles, scripts or images.",
            count(people)
        ),
    };
    let stopped = replay.outcomes.stopped;
    let mut saved = vec![format!(
        "{} of {} ({}) would have been stopped: {} refused, {} limited and {} dropped, with {}.",
        count(stopped.total()),
        counted(total.requests, "request"),
        share(stopped.total(), total.requests),
        count(stopped.refuse),
        count(stopped.limit),
        count(stopped.drop),
        counted(replay.bans_total, "ban")
    )];
    if replay.bytes_saved > 0 {
        let bytes = replay.bytes_saved;
        saved.push(format!(
            "That is {}, or {} of all bytes.",
            size(bytes),
            share(bytes, total.bytes)
        ));
    }
    [vec![crawlers, people], saved]
}

/// The tables on harm, and those on savings.
pub fn sections(replay: &ReplayReport) -> [[Section; 2]; 2] {
    let with_counts = |name: &str, stopped: Stopped| {
        let counts = [stopped.refuse, stopped.limit, stopped.drop].map(Cell::count);
        [Cell::text(name)].into_iter().chain(counts).collect::<Vec<Cell>>()
    };
    let crawlers = replay.crawlers.iter().map(|row| with_counts(&row.crawler, row.stopped));
    let causes = replay.rules.iter().chain(&replay.other_causes).map(|row| {
        let mut cells = with_counts(&row.rule, row.stopped);
        cells.extend([Cell::count(row.bans), Cell::size(row.bytes), Cell::count(row.people)]);
        cells
    });
    let clients = |title, rows: &[ClientRow], extent| {
        let cells = rows.iter().map(|row| {
            let address = Cell::text(row.address.to_string());
            vec![
                address,
                Cell::count(row.load.requests),
                Cell::text(&*row.rule),
                Cell::text(&row.example),
            ]
        });
        Section::new(title, &["ADDRESS", "STOPPED>", "FIRST BY", "AT"], cells).of(extent, "client")
    };
    let cause_headings = ["RULE", "REFUSED>", "LIMITED>", "DROPPED>", "BANS>", "BYTES>", "PEOPLE>"];
    [
        [
            Section::new(
                "Verified crawlers that would be hit",
                &["CRAWLER", "REFUSED>", "LIMITED>", "DROPPED>"],
                crawlers,
            ),
            clients(
                "Hit clients that look like people",
                &replay.people,
                Extent { total: replay.people_hit, ..replay.clients_hit },
            ),
        ],
        [
            Section::new("By rule, list or policy", &cause_headings, causes),
            clients("Most stopped", &replay.clients, replay.clients_hit),
        ],
    ]
}
