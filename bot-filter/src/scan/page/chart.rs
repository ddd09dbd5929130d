//! The page's charts.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::Offset};

use crate::{
    policy::identity::verdict::Verdict,
    presentation::page::{Colour, Series, TimeChart},
    scan::{report::Report, sections::kinds, tally::CrawlerRow},
};

const DAY_SECONDS: i64 = 86_400;

fn colour_of(verdict: Verdict) -> Colour {
    match verdict {
        Verdict::Verified => Colour::Blue,
        Verdict::Impostor => Colour::Red,
        Verdict::Unknown => Colour::Yellow,
        Verdict::Exempt => Colour::Green,
        Verdict::None => Colour::Grey,
    }
}

pub fn timeline(report: &Report) -> TimeChart {
    let periods = &report.timeline.periods;
    let series = kinds(report).map(|(verdict, name, _)| Series {
        label: name.into(),
        colour: colour_of(verdict),
        points: periods.iter().map(|period| (period.start, period.requests.of(verdict))).collect(),
    });
    TimeChart {
        title: "Requests".into(),
        noun: "request",
        period_seconds: report.timeline.period_seconds,
        span: None,
        series: series.collect(),
    }
}

fn points<T>(days: &BTreeMap<Date, T>, amount: impl Fn(&T) -> u64) -> Vec<(Timestamp, u64)> {
    let point = |(day, value): (&Date, &T)| {
        Some((Offset::UTC.to_timestamp((*day).into()).ok()?, amount(value)))
    };
    days.iter().filter_map(point).collect()
}

/// A real crawler's requests.
pub fn days(row: &CrawlerRow) -> TimeChart {
    let points = points(&row.days, |requests| *requests);
    TimeChart {
        title: "Requests".into(),
        noun: "request",
        period_seconds: DAY_SECONDS,
        span: None,
        series: vec![Series { label: row.crawler.clone(), colour: Colour::Blue, points }],
    }
}
