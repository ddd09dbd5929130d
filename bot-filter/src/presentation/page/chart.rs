//! A chart of stacked bars over time. It is HTML and not SVG, so that its text keeps its size on a
//! phone.

use std::{collections::BTreeMap, ops::RangeInclusive};

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    parts::note,
    periods::{Periods, date, span_without_strays},
};
use crate::{
    presentation::words::{count, counted, percent},
    terminal::text::printable,
};

/// A phone has room for this many labels below a chart. With more, it shows every second one.
const MAX_LABELS_ON_A_PHONE: usize = 5;

/// These stay apart for colour-blind readers.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Colour {
    Blue,
    Red,
    Yellow,
    Green,
    Purple,
    Grey,
}

pub struct Series {
    pub label: String,
    pub colour: Colour,
    /// The start of each period that has an amount, in any order.
    pub points: Vec<(Timestamp, u64)>,
}

/// It joins periods until all of them fit, and says what it leaves out.
pub struct TimeChart {
    /// What is counted, such as "Requests". The chart adds its own period, as in "per hour".
    pub title: String,
    /// One of what is counted, such as "request".
    pub noun: &'static str,
    /// The length of the series' periods, each of which starts at a multiple of it.
    pub period_seconds: i64,
    /// The time to show, even where it is empty. With `None` it is that of the points, apart from a
    /// few that lie far from the rest.
    pub span: Option<RangeInclusive<Timestamp>>,
    /// From the bottom up. One that has no amount is left out.
    pub series: Vec<Series>,
}

struct Bar {
    start: i64,
    /// One for each series.
    amounts: Vec<u64>,
}

impl Bar {
    fn total(&self) -> u64 {
        self.amounts.iter().sum()
    }
}

impl TimeChart {
    /// The sum of the series at each time.
    fn totals(&self) -> BTreeMap<i64, u64> {
        let mut totals = BTreeMap::new();
        let points = self.series.iter().flat_map(|series| &series.points);
        for (time, amount) in points.filter(|(_, amount)| *amount > 0) {
            *totals.entry(time.as_second()).or_default() += amount;
        }
        totals
    }

    /// The time that it shows. Another chart can be given the same.
    pub fn shown_span(&self) -> Option<RangeInclusive<Timestamp>> {
        self.span.clone().or_else(|| {
            let span = span_without_strays(&self.totals(), self.period_seconds)?;
            let time = |second: &i64| Timestamp::from_second(*second).ok();
            Some(time(span.start())?..=time(span.end())?)
        })
    }

    pub fn draw(&self) -> Markup {
        let totals = self.totals();
        let Some(span) = self.shown_span().filter(|_| !totals.is_empty()) else { return html! {} };
        let periods =
            Periods::new(self.period_seconds, &(span.start().as_second()..=span.end().as_second()));
        let has_an_amount = |series: &&Series| series.points.iter().any(|(_, amount)| *amount > 0);
        let series: Vec<&Series> = self.series.iter().filter(has_an_amount).collect();
        let bars = bars(&series, &periods);
        let title = format!("{} {}, UTC", printable(&self.title), periods.unit());
        let top = axis_top(bars.iter().map(Bar::total).max().unwrap_or(0));
        let sum_of = |index: usize| bars.iter().map(|bar| bar.amounts[index]).sum();
        let all = counted(bars.iter().map(Bar::total).sum(), self.noun);
        html! {
            figure.chart {
                figcaption { (title) }
                div.ticks aria-hidden="true" { @for tick in [top, top / 2, 0] { span { (count(tick)) } } }
                div.plot tabindex="0" role="slider" aria-label=(title) aria-valuemin="1"
                    aria-valuemax=(bars.len()) aria-valuenow="1" {
                    (self.columns(&bars, &series, &periods, top))
                }
                // The script shows the chosen bar's values here, in place of the sums.
                div.readout {
                    strong { "In all: " (all) }
                    @if series.len() > 1 { @for (index, each) in series.iter().enumerate() {
                        span { i class=(each.colour) {} (printable(&each.label)) ": " data { (count(sum_of(index))) } }
                    } } @else if let Some(only) = series.first() {
                        span { i class=(only.colour) {} (printable(&only.label)) }
                    }
                }
            }
            @if let Some(left_out) = self.left_out(&totals, &periods) { (note(&left_out)) }
        }
    }

    fn columns(&self, bars: &[Bar], series: &[&Series], periods: &Periods, top: u64) -> Markup {
        let labelled: Vec<(i64, [String; 2])> =
            bars.iter().filter_map(|bar| Some((bar.start, periods.label(bar.start)?))).collect();
        let is_crowded = labelled.len() > MAX_LABELS_ON_A_PHONE;
        html! { @for bar in bars {
            @let summary = format!("{}: {}", periods.name(bar.start), counted(bar.total(), self.noun));
            @let amounts: Vec<String> = bar.amounts.iter().copied().map(count).collect();
            div.bar data-summary=(summary) data-amounts=(amounts.join(" ")) {
                @for (each, amount) in series.iter().zip(&bar.amounts).filter(|(_, amount)| **amount > 0) {
                    div class=(each.colour) style=(format!("height:{:.2}%", percent(*amount, top))) {}
                }
                @if let Some(nth) = labelled.iter().position(|(start, _)| *start == bar.start) {
                    @let [first, second] = &labelled[nth].1;
                    span.label.spare[is_crowded && nth % 2 == 1] { (first) br; (second) }
                }
            }
        } }
    }

    fn left_out(&self, totals: &BTreeMap<i64, u64>, periods: &Periods) -> Option<String> {
        let outside = || totals.iter().filter(|(time, _)| periods.index_of(**time).is_none());
        let (first, last) = (*outside().next()?.0, *outside().next_back()?.0);
        let [first, last] = [first, last + self.period_seconds - 1].map(date);
        let when = if first == last { first } else { format!("{first} to {last}") };
        let amount = counted(outside().map(|(_, amount)| amount).sum(), self.noun);
        Some(format!("The chart leaves out {amount} dated {when}, far from the rest."))
    }
}

fn bars(series: &[&Series], periods: &Periods) -> Vec<Bar> {
    let empty = |start| Bar { start, amounts: vec![0; series.len()] };
    let mut bars: Vec<Bar> = periods.starts().map(empty).collect();
    for (nth, each) in series.iter().enumerate() {
        for (time, amount) in &each.points {
            if let Some(index) = periods.index_of(time.as_second()) {
                bars[index].amounts[nth] += amount;
            }
        }
    }
    bars
}

/// The least even, round number that is at least `most`, so that the middle tick is whole too.
fn axis_top(most: u64) -> u64 {
    let unit = 10_u64.pow(most.max(1).ilog10().saturating_sub(1));
    let steps = [2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100];
    steps.into_iter().map(|step| step * unit).find(|top| *top >= most).unwrap_or(most)
}
