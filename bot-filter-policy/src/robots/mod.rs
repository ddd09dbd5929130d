//! robots.txt, as RFC 9309 and Google's crawlers read it. Nothing here does I/O.

pub mod generate;
pub mod history;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{
    identity::{catalog::Catalog, crawler::Obedience},
    request::path::{Path, Pattern},
};

pub const MAX_BYTES: usize = 500 << 10;
const EVERYONE: &str = "*";

#[derive(Debug)]
struct Rule {
    allows: bool,
    pattern: Pattern,
    line: usize,
    text: String,
}

#[derive(Debug, Default)]
pub struct Robots {
    groups: Vec<Vec<Rule>>,
    /// The groups that name each token, which is in lower case.
    named: HashMap<String, Vec<usize>>,
    pub is_truncated: bool,
}

#[derive(Serialize)]
pub struct Decision {
    pub allowed: bool,
    /// The token of the group that applies.
    pub group: Option<String>,
    pub line: Option<usize>,
    pub rule: Option<String>,
}

/// A line's key in lower case, and its value. Like Google, takes a missing colon between two words.
fn field(line: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let line = line.split(|byte| *byte == b'#').next()?.trim_ascii();
    let has_colon = line.iter().position(|byte| *byte == b':');
    let at = has_colon.or_else(|| line.iter().position(u8::is_ascii_whitespace))?;
    let value = line[at + 1..].trim_ascii();
    (has_colon.is_some() || !value.iter().any(u8::is_ascii_whitespace))
        .then(|| (line[..at].trim_ascii().to_ascii_lowercase(), value))
}

/// The product token that starts a `User-agent` value, or a User-Agent.
pub fn token(value: &[u8]) -> String {
    if matches!(value, [b'*'] | [b'*', b' ' | b'\t', ..]) {
        return EVERYONE.into();
    }
    let name =
        value.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte));
    name.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// The tokens whose rules a crawler follows, most specific first.
pub fn lineage(catalog: &Catalog, token: &str) -> Vec<String> {
    let fallback = |token: &String| catalog.crawler(token)?.robots_fallback.clone();
    std::iter::successors(Some(token.to_owned()), fallback).take(8).collect()
}

impl Robots {
    pub fn parse(file: &[u8]) -> Result<Self> {
        ensure!(
            !matches!(file, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
            "it is saved as UTF-16, which crawlers cannot read; save it as UTF-8"
        );
        let mut robots = Self { is_truncated: file.len() > MAX_BYTES, ..Self::default() };
        // Half a rule would forbid more than the whole.
        let end = file
            .get(..=MAX_BYTES)
            .map_or(file.len(), |read| memchr::memrchr2(b'\n', b'\r', read).unwrap_or(0));
        let mark =
            file[..end].iter().zip(b"\xef\xbb\xbf").take_while(|(byte, mark)| byte == mark).count();
        let lines = file[mark..end]
            .split(|byte| *byte == b'\n')
            .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|byte| *byte == b'\r'));
        let mut is_naming = false;
        for (number, line) in (1..).zip(lines) {
            let Some((key, value)) = field(line) else { continue };
            match &key[..] {
                b"user-agent" | b"useragent" | b"user agent" => {
                    robots.name(token(value), !std::mem::replace(&mut is_naming, true));
                }
                b"allow" | b"disallow" | b"dissallow" | b"dissalow" | b"disalow" | b"diasllow"
                | b"disallaw" => {
                    is_naming = false;
                    robots.add(key == b"allow", value, number, line);
                }
                _ => {}
            }
        }
        Ok(robots)
    }

    fn name(&mut self, token: String, starts_group: bool) {
        self.groups.extend(starts_group.then(Vec::new));
        let (groups, current) = (self.named.entry(token).or_default(), self.groups.len() - 1);
        groups.extend((groups.last() != Some(&current)).then_some(current));
    }

    fn add(&mut self, allows: bool, value: &[u8], line: usize, text: &[u8]) {
        let Some(group) = self.groups.last_mut().filter(|_| !value.is_empty()) else { return };
        // To Google, allowing a folder's index page allows the folder's own URL.
        let folder = value
            .strip_suffix(b"/index.html")
            .or(value.strip_suffix(b"/index.htm"))
            .filter(|_| allows);
        let patterns = [Pattern::new(value)]
            .into_iter()
            .chain(folder.map(|folder| Pattern::new(&[folder, b"/$"].concat())));
        group.extend(patterns.map(|pattern| Rule {
            allows,
            pattern,
            line,
            text: String::from_utf8_lossy(text.trim_ascii()).into(),
        }));
    }

    /// `token` is in lower case, and need not be in the catalog.
    pub fn decide(&self, catalog: &Catalog, token: &str, path: &Path) -> Decision {
        let follows_everyone =
            catalog.crawler(token).is_none_or(|crawler| crawler.robots == Obedience::Obeys);
        let mut tokens =
            lineage(catalog, token).into_iter().chain(follows_everyone.then(|| EVERYONE.into()));
        let group = tokens.find(|token| !token.is_empty() && self.named.contains_key(token));
        let rules = group
            .iter()
            .flat_map(|token| &self.named[token])
            .flat_map(|group| &self.groups[*group]);
        let matching = rules.filter(|rule| !path.is_robots_txt() && rule.pattern.matches(path));
        let rule = matching
            .max_by_key(|rule| (rule.pattern.length(), rule.allows, std::cmp::Reverse(rule.line)));
        Decision {
            allowed: rule.is_none_or(|rule| rule.allows),
            line: rule.map(|rule| rule.line),
            rule: rule.map(|rule| rule.text.clone()),
            group,
        }
    }

    /// A crawler that is documented to ignore robots.txt breaks no promise.
    pub fn is_violated(
        &self,
        catalog: &Catalog,
        crawler: &crate::identity::crawler::Crawler,
        path: &Path,
    ) -> bool {
        crawler.robots != Obedience::Ignores && !self.decide(catalog, &crawler.id, path).allowed
    }
}
