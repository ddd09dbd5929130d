//! Reads the values of `--since` and `--until`.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp, civil, tz::Offset};

pub fn start_of(text: &str) -> Result<Timestamp> {
    let text = text.trim();
    let age = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let time = text.parse().ok().or_else(in_utc).or_else(age);
    time.context(
        "write a date like 2026-12-20, a time like 2026-12-20T10:00:00Z, or an age like 7d",
    )
}

/// A date lasts to its end.
pub fn end_of(text: &str) -> Result<Timestamp> {
    let is_date =
        text.trim().len() == "2026-12-20".len() && text.trim().parse::<civil::Date>().is_ok();
    let length = SignedDuration::from_secs(if is_date { 86_400 } else { 0 });
    Ok(start_of(text)?.checked_add(length - SignedDuration::from_nanos(i64::from(is_date)))?)
}

pub fn check_order(since: Option<Timestamp>, until: Option<Timestamp>) -> Result<()> {
    let is_in_order = since.zip(until).is_none_or(|(since, until)| since <= until);
    anyhow::ensure!(is_in_order, "--since is later than --until; swap them");
    Ok(())
}
