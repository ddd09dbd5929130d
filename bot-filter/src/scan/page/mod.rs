//! The report as one web page, which loads nothing from elsewhere.

mod chart;

use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use super::{
    findings, replay_words,
    report::Report,
    sections::{self, Section},
    tally::CrawlerRow,
    words::{counted, size},
};
use crate::terminal::text::printable;

const SCRIPT: &str = include_str!("sort.js");

pub fn page(report: &Report) -> String {
    // Only this script may run, whatever a log holds.
    let hash = base64::engine::general_purpose::STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    let policy =
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { "Who loads this site" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (content(report))
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn content(report: &Report) -> Markup {
    let [networks, countries, addresses, agents, paths] = sections::heaviest(report);
    html! {
        h1 { "Who loads this site" }
        p.note { (sections::overview(report)) }
        @for warning in &report.warnings {
            p.warning { @for line in warning.lines() { (printable(line)) "\n" } }
        }
        @if let Some(replayed) = &report.replay {
            @let halves = replay_words::sentences(replayed, report.total).into_iter().zip(replay_words::sections(replayed));
            @for (title, (sentences, tables)) in replay_words::TITLES.into_iter().zip(halves) {
                h2 { (title) }
                ul.findings { @for sentence in sentences { li { (sentence) } } }
                @for section in tables { (titled(&section)) }
            }
        }
        @if !report.findings.is_empty() {
            h2 { "Findings" }
            ul.findings { @for finding in &report.findings { li { (finding) } } }
        }
        @if let Some(swarm) = &report.swarm {
            p { (findings::about_the_rule(swarm)) }
            pre.scroll { (swarm.rule) }
        }
        h2 { "All traffic" }
        (chart::shares(report))
        (chart::timeline(report))
        (table(&sections::traffic(report)))
        h2 { "Who is loading the server" }
        p.note { "These tables leave out verified crawlers. A heading sorts its table." }
        @if let Some(missing) = &report.networks_missing { p.note { (printable(missing)) } }
        div.pair { (titled(&networks)) (titled(&countries)) }
        @for section in [addresses, agents, paths] { (titled(&section)) }
        (chapter(&sections::crawlers(report)))
        @for (index, row) in sections::real_crawlers(report).into_iter().enumerate() {
            (crawler(report, row, index == 0))
        }
        (chapter(&sections::unverified_claims(report)))
        (chapter(&sections::impostors(report)))
        p.note { (report.note) " Made by bot-filter." }
    }
}

fn crawler(report: &Report, row: &CrawlerRow, is_open: bool) -> Markup {
    let [statuses, _, paths] = sections::crawler_details(report, row);
    html! {
        details open[is_open] {
            summary {
                b { (row.crawler) }
                ": " (counted(row.requests.verified, "request")) ", " (size(row.bytes.verified))
            }
            @if let Some(devices) = sections::devices(row) { p.note { (devices) } }
            (chart::days(row))
            div.pair { (titled(&paths)) (titled(&statuses)) }
        }
    }
}

fn chapter(section: &Section) -> Markup {
    html! { @if !section.rows.is_empty() { h2 { (section.title) } (table(section)) } }
}

fn titled(section: &Section) -> Markup {
    html! { @if !section.rows.is_empty() { section { h3 { (section.title) } (table(section)) } } }
}

fn table(section: &Section) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for heading in &section.headings {
                th.share[*heading == "SHARE>"].number[heading.ends_with('>')] scope="col" {
                    button type="button" { (heading.trim_end_matches('>')) }
                }
            } } }
            tbody { @for row in &section.rows { tr { @for (cell, heading) in row.iter().zip(&section.headings) {
                td.share[*heading == "SHARE>"].number[cell.number.is_some()].long[cell.number.is_none() && cell.text.len() > 15] data-value=[cell.number] {
                    (printable(&cell.text))
                }
            } } } }
        } }
        @if let Some(caption) = section.caption(usize::MAX) { p.note { (caption) } }
    }
}
