//! Divides a chart's time into bars, and says which of them get a label. Times are Unix seconds.

use std::{collections::BTreeMap, ops::RangeInclusive};

use jiff::Timestamp;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MAX_BARS: i64 = 125;
const MAX_LABELS: i64 = 8;
/// Up to one in this many of a chart's amount, at either end, may be strays.
const STRAY_SHARE: u64 = 20;

/// The lengths of time that people count in, shortest first.
fn round_lengths() -> impl Iterator<Item = i64> {
    let minutes = [1, 2, 5, 10, 30].map(|count| count * MINUTE);
    let hours = [1, 2, 3, 6, 12].map(|count| count * HOUR);
    let days = [1, 2, 4, 7, 14, 28, 56, 112].map(|count| count * DAY);
    let years = (0..16).map(|doublings| (364 * DAY) << doublings);
    minutes.into_iter().chain(hours).chain(days).chain(years)
}

/// The shortest round multiple of `period` that divides the span into at most this many parts.
fn fitting(period: i64, span: &RangeInclusive<i64>, max_parts: i64) -> i64 {
    let fits = |length: &i64| {
        span.end().div_euclid(*length) - span.start().div_euclid(*length) < max_parts
    };
    // A period that is not round itself may have no round multiple that is near enough.
    let enough = period * ((span.end() - span.start()) / period / (max_parts - 1) + 1);
    let mut lengths =
        [period].into_iter().chain(round_lengths().take_while(|length| *length <= 4 * enough));
    lengths.find(|length| length % period == 0 && fits(length)).unwrap_or(enough)
}

/// The time that holds all the amounts but a few far from the rest, such as a line from 1970.
pub fn span_without_strays(
    amounts: &BTreeMap<i64, u64>,
    period: i64,
) -> Option<RangeInclusive<i64>> {
    let times: Vec<i64> = amounts.keys().copied().collect();
    let total: u64 = amounts.values().sum();
    let max_strays = if total < 3 { 0 } else { (total / STRAY_SHARE).max(1) };
    let mut first = how_many_within(amounts.values(), max_strays);
    let mut last =
        times.len().checked_sub(1 + how_many_within(amounts.values().rev(), max_strays))?;
    // The middle takes in its neighbours, for as long as a gap leaves it half of the chart.
    loop {
        let max_gap = (times[last] - times[first]).max(period * MAX_BARS / 2);
        if first > 0 && times[first] - times[first - 1] <= max_gap {
            first -= 1;
        } else if times.get(last + 1).is_some_and(|next| next - times[last] <= max_gap) {
            last += 1;
        } else {
            return Some(times[first]..=times[last]);
        }
    }
}

/// How many of the first amounts add up to no more than the limit.
fn how_many_within<'a>(amounts: impl Iterator<Item = &'a u64>, limit: u64) -> usize {
    let mut sum = 0;
    amounts
        .take_while(|amount| {
            sum += **amount;
            sum <= limit
        })
        .count()
}

/// The bars of a chart. Each starts at a multiple of their length.
pub struct Periods {
    length: i64,
    /// The starts of the first bar and of the last.
    starts: RangeInclusive<i64>,
}

impl Periods {
    /// `period` is the shortest length that the amounts allow.
    pub fn new(period: i64, span: &RangeInclusive<i64>) -> Self {
        let length = fitting(period, span, MAX_BARS);
        let floor = |time: &i64| time - time.rem_euclid(length);
        Self { length, starts: floor(span.start())..=floor(span.end()) }
    }

    pub fn starts(&self) -> impl Iterator<Item = i64> {
        let starts = std::iter::successors(Some(*self.starts.start()), |at| Some(at + self.length));
        starts.take_while(|start| start <= self.starts.end())
    }

    /// The index of the bar that holds this time.
    pub fn index_of(&self, time: i64) -> Option<usize> {
        let start = time - time.rem_euclid(self.length);
        let index = usize::try_from((start - self.starts.start()) / self.length).ok();
        index.filter(|_| self.starts.contains(&start))
    }

    /// As in "per hour" and "per 7 days".
    pub fn unit(&self) -> String {
        let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")];
        let unit = units.into_iter().find(|(unit, _)| self.length % unit == 0);
        let (unit, name) = unit.unwrap_or((1, "second"));
        match self.length / unit {
            1 => format!("per {name}"),
            count => format!("per {count} {name}s"),
        }
    }

    /// The time that a bar covers, in words.
    pub fn name(&self, start: i64) -> String {
        let end = start + self.length;
        match self.length {
            ..=MINUTE => written(start, "%Y-%m-%d %H:%M"),
            DAY => date(start),
            length if length < DAY => {
                format!("{} to {}", written(start, "%Y-%m-%d %H:%M"), written(end, "%H:%M"))
            }
            _ => format!("{} to {}", date(start), date(end - 1)),
        }
    }

    /// The two short lines below a bar, if it is one of the few that have them.
    pub fn label(&self, start: i64) -> Option<[String; 2]> {
        let every = fitting(self.length, &self.starts, MAX_LABELS);
        let formats = if self.length < DAY { ["%H:%M", "%-d %b"] } else { ["%-d %b", "%Y"] };
        (start % every == 0).then(|| formats.map(|format| written(start, format)))
    }
}

pub fn date(time: i64) -> String {
    written(time, "%Y-%m-%d")
}

fn written(time: i64, format: &str) -> String {
    let time = time.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(time).unwrap_or_default().strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_few_amounts_far_from_the_rest_are_strays() {
        let span = |days: &[(i64, u64)]| {
            let amounts = days.iter().map(|(day, amount)| (day * DAY, *amount)).collect();
            span_without_strays(&amounts, DAY).map(|span| (span.start() / DAY, span.end() / DAY))
        };
        assert_eq!(span(&[]), None);
        assert_eq!(span(&[(0, 1), (9000, 5), (9001, 5), (30_000, 1)]), Some((9000, 9001)));
        assert_eq!(span(&[(8990, 1), (9000, 500), (9030, 1)]), Some((8990, 9030)));
        assert_eq!(span(&[(0, 400), (9000, 500)]), Some((0, 9000)));
    }

    #[test]
    fn any_span_fits_the_bars_and_has_a_few_labels() {
        for period in [MINUTE, 7 * MINUTE, HOUR, DAY, 7 * DAY] {
            for count in [0, 1, 8, 124, 125, 126, 400, 20_000] {
                let span = 2900 * period..=(2900 + count) * period;
                let periods = Periods::new(period, &span);
                let bars = periods.starts().count();
                let labels = periods.starts().filter_map(|start| periods.label(start)).count();
                assert!(bars <= 126 && (1..=9).contains(&labels), "{period} {count}");
                assert_eq!(periods.index_of(*span.start()), Some(0));
                assert_eq!(periods.index_of(*span.end()), Some(bars - 1));
            }
        }
    }
}
