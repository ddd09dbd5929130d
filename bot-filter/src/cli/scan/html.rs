//! A scan's report as one web page with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{summary, tally::Report};
use crate::{policy::verdict::Verdict, text::printable};

const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 160.0;

pub fn page(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "Crawler claims" }
            style { (PreEscaped(include_str!("page.css"))) }
            h1 { "Crawler claims" }
            @for warning in &report.warnings { p.warning { (printable(warning)) } }
            p { (summary::totals(report)) }
            @if !report.periods.is_empty() {
                h2 { "Claims over time" }
                (chart(report, &[Verdict::Verified, Verdict::Unknown, Verdict::Exempt, Verdict::Impostor]))
                @if !report.impostors.is_empty() {
                    h2 { "Impostors over time" }
                    (chart(report, &[Verdict::Impostor]))
                }
            }
            @for section in summary::sections(report) {
                h2 { (section.title) }
                div.scroll { table {
                    tr { @for heading in section.headings { th.number[heading.ends_with('>')] { (heading.trim_end_matches('>')) } } }
                    @for row in &section.rows {
                        tr { @for (cell, heading) in row.iter().zip(section.headings) { td.number[heading.ends_with('>')] { (printable(cell)) } } }
                    }
                } }
            }
            p.note { (report.note) }
        }
    };
    page.into_string()
}

#[expect(clippy::cast_precision_loss, reason = "for drawing")]
fn chart(report: &Report, verdicts: &[Verdict]) -> Markup {
    let (Some(first), Some(last)) = (report.periods.first(), report.periods.last()) else {
        return html! {};
    };
    let slot = |start: jiff::Timestamp| {
        ((start.as_second() - first.start.as_second()) / report.period_seconds) as f64
    };
    let width = WIDTH / (slot(last.start) + 1.0);
    let mut bars = Vec::new();
    for period in &report.periods {
        let mut top = 0;
        for (verdict, count) in period
            .requests
            .each()
            .into_iter()
            .filter(|(verdict, count)| verdicts.contains(verdict) && *count > 0)
        {
            top += count;
            bars.push((period.start, verdict, count, top));
        }
    }
    let most = bars.iter().map(|(.., top)| *top).max().unwrap_or(1);
    let scale = HEIGHT / most as f64;
    let when = |start: jiff::Timestamp| start.strftime("%Y-%m-%d %H:%M UTC").to_string();
    let period = humantime::format_duration(std::time::Duration::from_secs(
        report.period_seconds.unsigned_abs(),
    ));
    html! {
        p.note {
            @for verdict in verdicts { span class=(verdict) { "■ " } (verdict) " " }
            "· each bar is " (period) "; the tallest is " (most) " requests"
        }
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Requests in each period" {
            @for (start, verdict, count, top) in bars {
                rect class=(verdict) x=(slot(start) * width) y=(HEIGHT - top as f64 * scale) width=((width * 0.85).max(1.0)) height=(count as f64 * scale) {
                    title { (when(start)) ": " (count) " " (verdict) }
                }
            }
        }
        p.axis.note { span { (when(first.start)) } span { (when(last.start)) } }
    }
}
