//! Finds a swarm in a log: many addresses that each sent a few requests with a browser's User-Agent,
//! for deep pages that mostly differ, and fetched no style or image.

mod patterns;
mod sample;

use std::fmt::Write;

pub use sample::Sample;
use serde::Serialize;

use self::{
    patterns::Cover,
    sample::{DeepPage, Sender},
};
use crate::policy::{
    request::path::{Path, Pattern},
    rules::Rule,
};

const MIN_ADDRESSES: u64 = 300;
/// Any long log has that many strays, so a swarm also has to be one in this many of all requests.
const MIN_SHARE: u64 = 20;
const MIN_BUDGET: u64 = 20;

/// The fields are the keys of `swarm` in `scan --json`.
#[derive(Serialize)]
pub struct Swarm {
    pub requests: u64,
    pub bytes: u64,
    pub addresses: u64,
    /// Whether those three come from a sample of the addresses.
    pub is_estimate: bool,
    pub paths: Vec<String>,
    /// In requests a minute.
    pub budget: u64,
    /// A `[[rule]]` that holds it.
    pub rule: String,
    /// The recipe that covers most of its requests too.
    pub recipe: Option<&'static str>,
    /// The log shows nobody loading a style or an image, so people cannot be told from it.
    pub may_be_people: bool,
}

/// `all_requests` is how many the whole log has. `rules` are those in the settings.
pub fn find(sample: &Sample, all_requests: u64, rules: &[Rule]) -> Option<Swarm> {
    let (suspects, others): (Vec<&Sender>, Vec<&Sender>) =
        sample.senders().partition(|sender| sender.may_be_of_a_swarm());
    if suspects.len() as u64 * sample.scale() < MIN_ADDRESSES {
        return None;
    }
    let cover = patterns::cover(&paths_of(&suspects), &paths_of(&others));
    let is_covered = |page: &&DeepPage| {
        let path = Path::resolved(&page.target);
        cover.patterns.iter().any(|pattern| pattern.matches(&path))
    };
    let counts =
        suspects.iter().map(|sender| sender.pages.iter().filter(is_covered).count() as u64);
    let counts: Vec<u64> = counts.filter(|count| *count > 0).collect();
    let [requests, addresses] =
        [counts.iter().sum(), counts.len() as u64].map(|count| count * sample.scale());
    if addresses < MIN_ADDRESSES || requests * MIN_SHARE < all_requests {
        return None;
    }
    let times = |sender: &Sender| -> Vec<i64> {
        sender.pages.iter().filter(is_covered).filter_map(|page| page.second).collect()
    };
    let peak = |senders: &[&Sender]| {
        busiest_minute(senders.iter().flat_map(|sender| times(sender)).collect(), sample.scale())
    };
    let people: Vec<&Sender> = others.iter().copied().filter(|sender| sender.is_a_person).collect();
    // Some visitors of any site have its styles cached. They come when the others do, and are fewer.
    if peak(&suspects) < peak(&people) {
        return None;
    }
    // A heavy scraper beside the swarm must not raise the budget.
    let usual: Vec<&Sender> =
        others.into_iter().filter(|sender| sender.is_a_person || sender.is_light()).collect();
    // Nobody is bothered up to half a budget, and no address up to a tenth of it.
    let budget =
        (2 * peak(&usual)).max(10 * quick_reader(people.iter().map(|person| times(person))));
    let budget = budget.next_multiple_of(10).max(MIN_BUDGET);
    let pages = suspects.iter().flat_map(|sender| &sender.pages).filter(is_covered);
    let bytes = pages.fold(0, |sum, page| page.bytes.saturating_add(sum));
    Some(Swarm {
        requests,
        bytes: bytes.saturating_mul(sample.scale()),
        addresses,
        is_estimate: sample.scale() > 1,
        paths: cover.patterns.iter().map(ToString::to_string).collect(),
        budget,
        rule: rule(&free_name(rules), &cover, budget),
        recipe: cover.recipe.and_then(|rule| rule.recipe),
        may_be_people: people.is_empty(),
    })
}

fn paths_of<'a>(senders: &[&'a Sender]) -> Vec<Path<'a>> {
    senders
        .iter()
        .flat_map(|sender| &sender.pages)
        .map(|page| Path::resolved(&page.target))
        .collect()
}

/// The most requests in a minute of the whole log, from the seconds of those in a sample.
///
/// A sample of one address in `scale` has about as many requests in `scale` minutes as the log has in
/// one. Scaling one minute up would take a single visit for a rush.
fn busiest_minute(mut seconds: Vec<i64>, scale: u64) -> u64 {
    seconds.sort_unstable();
    let span = seconds.last().map_or(0, |last| last.abs_diff(seconds[0]));
    let minutes = scale.min(span / 60 + 1);
    let within_them = |(index, first): (usize, &i64)| {
        seconds[index..].partition_point(|second| second.abs_diff(*first) < 60 * minutes) as u64
    };
    seconds.iter().enumerate().map(within_them).max().unwrap_or_default() * scale / minutes
}

/// The pages a minute that 19 in 20 of these people never exceed. Each is the seconds of their pages.
fn quick_reader(people: impl Iterator<Item = Vec<i64>>) -> u64 {
    let readers = people.filter(|seconds| !seconds.is_empty());
    let mut peaks: Vec<u64> = readers.map(|seconds| busiest_minute(seconds, 1)).collect();
    peaks.sort_unstable();
    peaks.get(peaks.len() * 19 / 20).copied().unwrap_or_default()
}

/// A name that none of these rules has, in any letter case.
fn free_name(rules: &[Rule]) -> String {
    let (mut name, mut number) = ("swarm".to_owned(), 1);
    while rules.iter().any(|rule| rule.name.eq_ignore_ascii_case(&name)) {
        number += 1;
        name = format!("swarm-{number}");
    }
    name
}

fn rule(name: &str, Cover { patterns, recipe }: &Cover, budget: u64) -> String {
    let mut text = format!("[[rule]]\nname = \"{name}\"\naction = \"budget {budget}/m\"");
    let texts = |patterns: &[Pattern]| patterns.iter().map(ToString::to_string).collect::<Vec<_>>();
    let mut keys = vec![("path", texts(patterns))];
    keys.extend(match recipe {
        Some(rule) => vec![
            ("except", texts(&rule.exceptions)),
            ("except-query", texts(&rule.query_exceptions)),
            ("forms", texts(&rule.forms)),
            ("method", rule.methods.clone()),
        ],
        None => vec![
            ("except", ["*/api/", "*/feed/", "*.rss$", "*.atom$"].map(String::from).into()),
            ("method", ["GET", "HEAD"].map(String::from).into()),
        ],
    });
    for (key, values) in keys.into_iter().filter(|(_, values)| !values.is_empty()) {
        let _ = write!(text, "\n{key} = {}", array(&values));
    }
    text
}

/// A TOML array, on as many lines as a terminal needs.
fn array(values: &[String]) -> String {
    const WIDTH: usize = 72;
    let mut lines: Vec<String> = Vec::new();
    for value in values.iter().map(|value| toml::Value::from(&**value).to_string()) {
        match lines.last_mut().filter(|line| line.len() + value.len() < WIDTH) {
            Some(line) => *line = format!("{line}, {value}"),
            None => lines.push(value),
        }
    }
    match &lines[..] {
        [line] => format!("[{line}]"),
        _ => format!("[\n    {},\n]", lines.join(",\n    ")),
    }
}
