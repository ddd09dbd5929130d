//! The report as one web page.

mod chart;

use maud::{Markup, html};

use super::{findings, replay_words, report::Report, sections, tally::CrawlerRow};
use crate::presentation::{
    page::{Chapter, Page, code, fold, note, pair, sentences, table, titled},
    words::{counted, size},
};

pub fn page(report: &Report) -> String {
    let mut chapters = Vec::new();
    if let Some(replayed) = &report.replay {
        let halves = replay_words::sentences(replayed, report.total)
            .into_iter()
            .zip(replay_words::sections(replayed));
        let names =
            [("harm", "Harm"), ("savings", "Savings")].into_iter().zip(replay_words::TITLES);
        for (((id, label), title), (said, tables)) in names.zip(halves) {
            let body = html! { (sentences(&said)) @for section in &tables { (titled(section)) } };
            chapters.push(Chapter::new(id, label, title, body));
        }
    }
    let findings = html! {
        (sentences(&report.findings))
        @if let Some(swarm) = &report.swarm {
            p { (findings::about_the_rule(swarm)) }
            (code(&swarm.rule))
        }
    };
    let traffic = html! { (chart::timeline(report).draw()) (table(&sections::traffic(report))) };
    let [networks, countries, addresses, agents, paths] = sections::heaviest(report);
    let heaviest = html! {
        (note("These tables leave out verified crawlers. A heading sorts its table."))
        @if let Some(missing) = &report.networks_missing { (note(missing)) }
        (pair(&titled(&networks), &titled(&countries)))
        @for section in [addresses, agents, paths] { (titled(&section)) }
    };
    let crawlers = html! {
        (table(&sections::crawlers(report)))
        @for row in sections::real_crawlers(report) { (crawler(report, row)) }
        (titled(&sections::unverified_claims(report)))
    };
    chapters.extend([
        Chapter::new("findings", "Findings", "Findings", findings),
        Chapter::new("traffic", "Traffic", "All traffic", traffic),
        Chapter::new("heaviest", "Heaviest", "Who is loading the server", heaviest),
        Chapter::new("crawlers", "Crawlers", "Real crawlers", crawlers),
        Chapter::new("impostors", "Impostors", "Impostors", table(&sections::impostors(report))),
    ]);
    let page = Page {
        title: "Who loads this site".into(),
        about: vec![sections::overview(report)],
        warnings: report.warnings.clone(),
        chapters,
        footer: report.note.into(),
    };
    page.render()
}

fn crawler(report: &Report, row: &CrawlerRow) -> Markup {
    let [statuses, _, paths] = sections::crawler_details(report, row);
    let summary =
        format!("{}, {}", counted(row.requests.verified, "request"), size(row.bytes.verified));
    let body = html! {
        @if let Some(devices) = sections::devices(row) { (note(&devices)) }
        (chart::days(row).draw())
        (pair(&titled(&paths), &titled(&statuses)))
    };
    fold(&format!("crawler-{}", row.crawler), &row.crawler, &summary, false, &body)
}
