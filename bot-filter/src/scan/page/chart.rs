//! The page's charts.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::Offset};

use crate::{
    policy::identity::verdict::Verdict,
    presentation::page::{Colour, Series, TimeChart},
    scan::{
        errors::sum_of,
        report::Report,
        sections::kinds,
        tally::{CrawlerRow, turns_away},
    },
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

/// A real crawler's errors, over the same days as its requests.
pub fn errors(row: &CrawlerRow) -> TimeChart {
    let series = |label: &str, colour, is_chosen: fn(u16) -> bool| Series {
        label: label.into(),
        colour,
        points: points(&row.errors.days, |statuses| sum_of(statuses, is_chosen)),
    };
    TimeChart {
        title: "Errors".into(),
        noun: "error",
        period_seconds: DAY_SECONDS,
        span: days(row).shown_span(),
        series: vec![
            series("Server errors (5xx)", Colour::Red, |status| status >= 500),
            series("Refused (403)", Colour::Purple, |status| status == 403),
            series("Limited (429)", Colour::Yellow, |status| status == 429),
            series("404 and other 4xx", Colour::Grey, |status| !turns_away(status)),
        ],
    }
}
