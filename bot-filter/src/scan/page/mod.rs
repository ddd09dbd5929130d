//! The report as one web page. Its first screen says who loads the site, and what to do next.

mod chart;

use maud::{Markup, html};

use super::{
    errors, findings, overview, replay::ReplayReport, replay_words, report::Report, sections,
    tally::CrawlerRow,
};
use crate::presentation::{
    page::{
        Chapter, Page, TimeChart, code, fold, lead, note, pair, sentences, steps, table, titled,
        under,
    },
    words::{counted, size},
};

/// The page has every row that the report kept.
const ALL_ROWS: usize = usize::MAX;

pub fn page(report: &Report) -> String {
    let next = under("What to do next", &steps(&report.next_steps));
    let mut chapters = Vec::new();
    if let Some(replay) = report.replay.as_ref().filter(|_| report.total.requests > 0) {
        chapters.extend(replayed(replay, report, &next));
        let summary = summary(report, &html! {});
        chapters.push(Chapter::new("summary", "Findings", "Who loads the site", summary));
    } else {
        chapters.push(Chapter::new("summary", "Summary", "", summary(report, &next)));
    }
    if report.total.requests > 0 {
        let impostors = table(&sections::impostors(report, ALL_ROWS));
        chapters.extend([
            traffic(report),
            Chapter::new("errors", "Errors", "Errors that real crawlers got", all_errors(report)),
            Chapter::new("heaviest", "Heaviest", "The heaviest", heaviest(report)),
            Chapter::new("crawlers", "Crawlers", "Crawlers", crawlers(report)),
            Chapter::new("impostors", "Impostors", "Impostors", impostors),
        ]);
    }
    let doubt = (report.impostors_total > 0).then(|| report.note.to_owned());
    let footer: Vec<String> = doubt.into_iter().chain(overview::all_files(report)).collect();
    let page = Page {
        title: title(report),
        about: vec![overview::of(report).join(" ")],
        warnings: report.warnings.clone(),
        chapters,
        footer: footer.join(" "),
    };
    page.render()
}

fn title(report: &Report) -> String {
    let title = if report.replay.is_some() {
        "What these settings would do"
    } else {
        "Who loads this site"
    };
    report.filter.as_ref().map_or(title.into(), |filter| format!("{title} ({})", filter.flags))
}

fn replayed(replay: &ReplayReport, report: &Report, next: &Markup) -> [Chapter; 2] {
    let [harm_title, savings_title] = replay_words::TITLES;
    let [harm, savings] =
        replay_words::sentences(replay, report.total).map(|said| sentences(&said));
    let outcome =
        html! { (pair(&under(harm_title, &harm), &under(savings_title, &savings))) (next) };
    let tables = html! { @for section in replay_words::sections(replay).iter().flatten() { (titled(section)) } };
    [
        Chapter::new("replay", "Replay", "", outcome),
        Chapter::new("hit", "Who is hit", "Who would have been hit", tables),
    ]
}

fn summary(report: &Report, next: &Markup) -> Markup {
    let Some((headline, findings)) = report.findings.split_first() else { return html! {} };
    let [by_requests, by_bytes] = sections::leaders(report).map(|section| titled(&section));
    html! {
        (lead(headline))
        (pair(next, &under("Findings", &sentences(findings))))
        (pair(&by_requests, &by_bytes))
        @if let Some(swarm) = &report.swarm {
            (under("A rule for the swarm", &html! { p { (findings::about_the_rule(swarm)) } (code(&swarm.rule)) }))
        }
    }
}

/// The chart, and a note if it lacks some of `all` because their time is not known.
fn drawn(chart: &TimeChart, all: u64) -> Markup {
    let points = chart.series.iter().flat_map(|series| &series.points);
    let dated: u64 = points.map(|(_, amount)| amount).sum();
    html! {
        (chart.draw())
        @if (1..all).contains(&dated) {
            (note(&format!("The chart leaves out {} with no known time.", counted(all - dated, chart.noun))))
        }
    }
}

fn traffic(report: &Report) -> Chapter {
    let section = sections::traffic(report);
    let body = html! { (drawn(&chart::timeline(report), report.total.requests)) (table(&section)) };
    Chapter::new("traffic", "Traffic", section.title, body)
}

fn all_errors(report: &Report) -> Markup {
    let rows = errors::crawlers(report);
    let googlebot =
        sections::real_crawlers(report).into_iter().find(|row| row.crawler == "googlebot");
    html! {
        @match googlebot {
            None => p { "No request was verified as Googlebot's." },
            Some(row) if row.statuses.is_empty() => p { "The log does not show what Googlebot got." },
            Some(row) if row.errors.requests == 0 => p { "The real Googlebot got no 4xx or 5xx." },
            Some(_) => {}
        }
        @if !rows.is_empty() {
            (note("403, 429 and 5xx come first, since they turn a crawler away. A share is of the crawler's requests on that day."))
        }
        @for (index, row) in rows.into_iter().enumerate() { (errors_of(report, row, index == 0)) }
    }
}

fn errors_of(report: &Report, row: &CrawlerRow, is_open: bool) -> Markup {
    let statuses = errors::statuses_in_words(row.statuses.range(400..600));
    let summary = format!(
        "{} in {}: {statuses}",
        counted(row.errors.requests, "error"),
        counted(row.requests.verified, "request")
    );
    let body = html! {
        (pair(&titled(&errors::by_day(row)), &titled(&errors::by_path(report, row))))
        (drawn(&chart::errors(row), row.errors.requests))
    };
    fold(&errors::id_of(&row.crawler), &row.crawler, &summary, is_open, &body)
}

fn heaviest(report: &Report) -> Markup {
    let [networks, countries, addresses, agents, paths] =
        sections::heaviest(report, ALL_ROWS).map(|section| titled(&section));
    html! { @if !addresses.0.is_empty() {
        (note("These tables leave out verified crawlers. A heading sorts its table."))
        @if let Some(missing) = &report.networks_missing { (note(missing)) }
        (pair(&networks, &countries)) (addresses) (agents) (paths)
    } }
}

fn crawlers(report: &Report) -> Markup {
    let details = html! { @for row in sections::real_crawlers(report) { (crawler(report, row)) } };
    html! {
        (titled(&sections::crawlers(report, ALL_ROWS)))
        (under("Each one's days and paths", &details))
        (titled(&sections::unverified_claims(report, ALL_ROWS)))
    }
}

fn crawler(report: &Report, row: &CrawlerRow) -> Markup {
    let [statuses, _, paths] = sections::crawler_details(report, row, ALL_ROWS);
    let mut summary = counted(row.requests.verified, "request");
    if row.bytes.verified > 0 {
        summary = format!("{summary}, {}", size(row.bytes.verified));
    }
    let body = html! {
        @if let Some(devices) = sections::devices(row) { (note(&devices)) }
        (drawn(&chart::days(row), row.requests.verified))
        (pair(&titled(&paths), &titled(&statuses)))
    };
    fold(&sections::id_of(&row.crawler), &row.crawler, &summary, report.names_crawlers(), &body)
}
