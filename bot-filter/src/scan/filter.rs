//! Narrows a report to a time, some crawlers or some hosts.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::{
    config::moments::{check_order, end_of, start_of},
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
    /// Keep only the requests that claim this crawler, and show its errors, days and paths
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    crawler: Vec<String>,
    /// Keep only the requests to this host, such as example.com or *.example.com
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    host: Vec<HostPattern>,
    /// The host of the requests in a log that names none, for a host's policy and rules
    #[arg(long, value_name = "HOST")]
    log_host: Option<HostPattern>,
}

impl Filter {
    pub fn check(&self, catalog: &Catalog) -> Result<()> {
        check_order(self.since, self.until)?;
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

    /// The options that it was made from, or `None` if it keeps everything.
    pub fn flags(&self) -> Option<String> {
        let time = |time: Option<Timestamp>| Vec::from_iter(time.map(|time| format!("{time:.0}")));
        let values = [
            ("--crawler", self.crawler.clone()),
            ("--host", self.host.iter().map(ToString::to_string).collect()),
            ("--since", time(self.since)),
            ("--until", time(self.until)),
        ];
        let given = values.into_iter().filter(|(_, values)| !values.is_empty());
        let flags: Vec<String> =
            given.map(|(flag, values)| format!("{flag} {}", values.join(","))).collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    #[inline]
    pub fn give_a_host(&self, record: &mut Record) {
        if let Some(host) = self.log_host.as_ref().filter(|_| !record.parts.has(Part::Host)) {
            record.host = host.to_string().into_bytes().into();
            record.parts = record.parts.with(Part::Host);
        }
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
