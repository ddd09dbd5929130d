//! The page's charts. They are HTML and not SVG, so that their text keeps its size on a phone.

use jiff::{SignedDuration, Timestamp, ToSpan};
use maud::{Markup, html};

use crate::{
    policy::identity::verdict::Verdict,
    scan::{
        report::Report,
        sections::kinds,
        tally::CrawlerRow,
        words::{count, counted, percent, share, size},
    },
};

const MAX_DAYS: usize = 120;
const MAX_LABELLED_BARS: usize = 7;

struct Bar {
    label: String,
    /// From the bottom up.
    parts: Vec<(Verdict, &'static str, u64)>,
}

impl Bar {
    fn total(&self) -> u64 {
        self.parts.iter().map(|(.., requests)| requests).sum()
    }
}

/// How the requests and the bytes divide.
pub fn shares(report: &Report) -> Markup {
    let requests = kinds(report).map(|(verdict, name, load)| (verdict, name, load.requests));
    let bytes = kinds(report).map(|(verdict, name, load)| (verdict, name, load.bytes));
    html! {
        p.legend { @for (verdict, name, _) in kinds(report) { span { i class=(verdict) {} (name) } } }
        div.shares {
            (stack("Requests", requests, report.total.requests, count))
            (stack("Bytes", bytes, report.total.bytes, size))
            span {}
            div.axis { @for tick in ["0%", "25%", "50%", "75%", "100%"] { span { (tick) } } }
        }
    }
}

fn stack(
    title: &str,
    parts: impl Iterator<Item = (Verdict, &'static str, u64)>,
    whole: u64,
    write: fn(u64) -> String,
) -> Markup {
    html! {
        span { (title) }
        div.stack { @for (verdict, name, amount) in parts.filter(|(.., amount)| *amount > 0) {
            div class=(verdict) tabindex="0" style=(format!("width:{:.2}%", percent(amount, whole))) {
                span.tip { (name) ": " (write(amount)) ", " (share(amount, whole)) }
            }
        } }
    }
}

pub fn timeline(report: &Report) -> Markup {
    let (seconds, periods) = (report.timeline.period_seconds, &report.timeline.periods);
    let (Some(first), Some(last)) = (periods.first(), periods.last()) else { return html! {} };
    let format = if seconds < 86_400 { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d" };
    let bar = |start: Timestamp| {
        let period = periods.iter().find(|period| period.start == start);
        let requests = |verdict| period.map_or(0, |period| period.requests.of(verdict));
        Bar {
            label: start.strftime(format).to_string(),
            parts: kinds(report)
                .map(|(verdict, name, _)| (verdict, name, requests(verdict)))
                .collect(),
        }
    };
    let next = |start: &Timestamp| start.checked_add(SignedDuration::from_secs(seconds)).ok();
    let starts = std::iter::successors(Some(first.start), next);
    let bars: Vec<Bar> = starts.take_while(|start| *start <= last.start).map(bar).collect();
    let period = match seconds {
        60 => "minute".into(),
        3600 => "hour".into(),
        86_400 => "day".into(),
        61..3600 => format!("{} minutes", seconds / 60),
        3601..86_400 => format!("{} hours", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    };
    columns(&format!("Requests per {period}, UTC"), &bars)
}

/// A crawler's latest days.
pub fn days(row: &CrawlerRow) -> Markup {
    let (Some(first), Some(last)) = (row.days.keys().next(), row.days.keys().last()) else {
        return html! {};
    };
    let days = last.series(-1.day()).take_while(|day| day >= first).take(MAX_DAYS);
    let mut bars: Vec<Bar> = days
        .map(|day| Bar {
            label: day.to_string(),
            parts: vec![(Verdict::Verified, "Verified", row.days.get(&day).copied().unwrap_or(0))],
        })
        .collect();
    bars.reverse();
    columns("Requests per day, UTC", &bars)
}

/// The least even, round number that is at least `most`, so that the middle tick is whole too.
fn axis_top(most: u64) -> u64 {
    let unit = 10_u64.pow(most.max(1).ilog10().saturating_sub(1));
    let steps = [2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100];
    steps.into_iter().map(|step| step * unit).find(|top| *top >= most).unwrap_or(most)
}

fn columns(unit: &str, bars: &[Bar]) -> Markup {
    let top = axis_top(bars.iter().map(Bar::total).max().unwrap_or(0));
    // A few bars each get a label. More get three, which stand at the axis's ends and middle.
    let has_few = bars.len() <= MAX_LABELLED_BARS;
    let labelled =
        if has_few { (0..bars.len()).collect() } else { vec![0, bars.len() / 2, bars.len() - 1] };
    html! {
        figure.chart {
            figcaption { (unit) }
            div.ticks { @for tick in [top, top / 2, 0] { span { (count(tick)) } } }
            div.plot { @for (index, bar) in bars.iter().enumerate() {
                div.bar.right[index * 2 >= bars.len()] tabindex="-1" {
                    @for (verdict, _, requests) in bar.parts.iter().filter(|(.., requests)| *requests > 0) {
                        div class=(verdict) style=(format!("height:{:.2}%", percent(*requests, top))) {}
                    }
                    span.tip {
                        b { (bar.label) ": " (counted(bar.total(), "request")) }
                        @for (_, name, requests) in bar.parts.iter().filter(|_| bar.parts.len() > 1) {
                            br; (name) ": " (count(*requests))
                        }
                    }
                }
            } }
            div.axis.few[has_few] { @for index in labelled { span { (bars[index].label) } } }
        }
    }
}
