//! The report as one web page.

use maud::{Markup, html};

use super::{
    next_steps,
    rows::{Report, Traffic},
    sections, sentences,
};
use crate::presentation::{
    Section,
    page::{self, Chapter, Colour, Page, Series, TimeChart, pair, steps, titled, under},
};

/// `top` is the most rows in a table.
pub fn page(report: &Report, top: usize) -> String {
    let tables = |sections: &[Section]| html! { @for section in sections { (titled(section)) } };
    let next = under(next_steps::TITLE, &steps(&report.next_steps));
    let summary = if report.hours_recorded == 0 { next } else { summary(report, &next) };
    let [would_ban, banned] = sections::bans(report, top);
    let stopped = [sections::causes(report), would_ban, banned, sections::most_stopped(report)];
    let traffic = html! {
        (pair(&titled(&sections::verdicts(report)), &titled(&sections::hosts(report, top))))
        (pair(&titled(&sections::crawlers_served(report, top)), &titled(&sections::packets(report, top))))
    };
    let events = page::sentences(&sentences::events(report, top));
    let page = Page {
        title: "What bot-filter did".into(),
        about: vec![sentences::about(report)],
        warnings: report.warnings.clone(),
        chapters: vec![
            Chapter::new("summary", "Summary", "", summary),
            Chapter::new("harm", "Harm", sentences::HARM, tables(&sections::harm(report))),
            Chapter::new("stopped", "Stopped", sentences::STOPPED, tables(&stopped)),
            Chapter::new("events", "Events", sentences::EVENTS, events),
            Chapter::new("traffic", "Traffic", "All traffic", traffic),
        ],
        footer: String::new(),
    };
    page.render()
}

fn summary(report: &Report, next: &Markup) -> Markup {
    let harm = under(sentences::HARM, &page::sentences(&sentences::harm(report)));
    let stopped = under(sentences::STOPPED, &page::sentences(&sentences::stopped(report)));
    html! { (pair(&harm, &stopped)) (next) (timeline(report).draw()) }
}

fn timeline(report: &Report) -> TimeChart {
    let series = |label: &str, colour, amount: fn(&Traffic) -> u64| Series {
        label: label.into(),
        colour,
        points: report
            .totals
            .timeline
            .iter()
            .map(|hour| (hour.start, amount(&hour.traffic)))
            .collect(),
    };
    TimeChart {
        title: "Requests".into(),
        noun: "request",
        period_seconds: 3600,
        span: Some(report.since..=report.until),
        series: vec![
            series("Stopped", Colour::Red, |hour| hour.stopped),
            series("Would have been stopped", Colour::Yellow, |hour| hour.would_stop),
            series("Passed", Colour::Grey, |hour| hour.requests - hour.stopped - hour.would_stop),
        ],
    }
}
