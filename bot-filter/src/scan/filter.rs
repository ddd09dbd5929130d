//! Narrows a report to a time, some crawlers or some hosts.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp, civil, tz::Offset};

use crate::{
    formats::logs::{Part, Record},
    policy::{
        identity::{catalog::Catalog, crawler::Crawler},
        request::hosts::HostPattern,
    },
};

#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub struct Filter {
    /// Leave out what came before this date, time (UTC unless it has a zone) or age, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = start_of)]
    since: Option<Timestamp>,
    /// Leave out what came after it; a date lasts to its end
    #[arg(long, value_name = "WHEN", value_parser = end_of)]
    until: Option<Timestamp>,
    /// Keep only the requests that claim this crawler, and show its days and paths
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    crawler: Vec<String>,
    /// Keep only the requests to this host, such as example.com or *.example.com
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    host: Vec<HostPattern>,
}

fn start_of(text: &str) -> Result<Timestamp> {
    let text = text.trim();
    let age = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let time = text.parse().ok().or_else(in_utc).or_else(age);
    time.context(
        "write a date like 2026-12-20, a time like 2026-12-20T10:00:00Z, or an age like 7d",
    )
}

fn end_of(text: &str) -> Result<Timestamp> {
    let is_date =
        text.trim().len() == "2026-12-20".len() && text.trim().parse::<civil::Date>().is_ok();
    let length = SignedDuration::from_secs(if is_date { 86_400 } else { 0 });
    Ok(start_of(text)?.checked_add(length - SignedDuration::from_nanos(i64::from(is_date)))?)
}

impl Filter {
    pub fn check(&self, catalog: &Catalog) -> Result<()> {
        if let (Some(since), Some(until)) = (self.since, self.until) {
            anyhow::ensure!(since <= until, "--since is later than --until; swap them");
        }
        for id in &self.crawler {
            catalog.crawler(id).with_context(|| {
                format!("no crawler is named {id:?}; `bot-filter crawlers` lists them")
            })?;
        }
        Ok(())
    }

    pub fn names_crawlers(&self) -> bool {
        !self.crawler.is_empty()
    }

    pub fn keeps(&self, record: &Record, claims: &[Arc<Crawler>]) -> bool {
        let is_claimed = |id: &String| claims.iter().any(|claim| claim.id.eq_ignore_ascii_case(id));
        self.since.is_none_or(|since| record.time.is_some_and(|time| since <= time))
            && self.until.is_none_or(|until| record.time.is_some_and(|time| time <= until))
            && (self.crawler.is_empty() || self.crawler.iter().any(is_claimed))
            && (self.host.is_empty() || self.host.iter().any(|host| host.matches(&record.host)))
    }

    /// The parts that it needs, and what happens without each.
    pub fn needs(&self) -> Vec<(Part, String)> {
        let mut needs = Vec::new();
        if self.since.is_some() || self.until.is_some() {
            needs.push((Part::Time, "--since and --until leave all of it out".into()));
        }
        if !self.host.is_empty() {
            needs.push((Part::Host, "--host leaves all of it out".into()));
        }
        needs
    }
}
