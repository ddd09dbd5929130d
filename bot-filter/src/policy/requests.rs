//! The operator's choices for requests, by verdict, category or crawler.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use anyhow::{Result, bail};
use percent_encoding::percent_decode_str;
use serde_with::DeserializeFromStr;

use super::{
    catalog::{Catalog, Category, Crawler},
    time::Rate,
    verdict::{Evidence, Judgement, Verdict},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, DeserializeFromStr)]
pub enum Treatment {
    Allow,
    Limit(Rate),
    Refuse,
}

impl FromStr for Treatment {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        Ok(match (&*lower, lower.strip_prefix("limit")) {
            ("allow", _) => Self::Allow,
            ("refuse", _) => Self::Refuse,
            (_, Some(rate)) => Self::Limit(rate.trim_start_matches([' ', ':']).parse()?),
            _ => bail!("{text:?} is not a policy; write \"allow\", \"refuse\" or \"limit 1/s\""),
        })
    }
}

impl fmt::Display for Treatment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Allow => out.write_str("allow"),
            Self::Limit(rate) => write!(out, "limit {rate}"),
            Self::Refuse => out.write_str("refuse"),
        }
    }
}

/// A treatment, and the key of `[policy]` that chose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule<'a> {
    pub key: &'a str,
    pub treatment: Treatment,
}

#[derive(Debug)]
pub struct RequestPolicy(BTreeMap<String, Treatment>);

impl RequestPolicy {
    pub fn new(
        rules: impl IntoIterator<Item = (String, Treatment)>,
        catalog: &Catalog,
    ) -> Result<Self> {
        let mut policy = BTreeMap::from([(Verdict::Impostor.to_string(), Treatment::Refuse)]);
        for (key, treatment) in rules {
            let is_verdict =
                matches!(key.parse(), Ok(Verdict::Verified | Verdict::Impostor | Verdict::Unknown));
            if !is_verdict
                && key.parse::<Category>().is_err()
                && catalog.crawler(key.trim()).is_none()
            {
                bail!(
                    "the policy names {key:?}; use verified, impostor or unknown, or a crawler or \
                     category from `bot-filter crawlers`"
                );
            }
            policy.insert(key.trim().to_ascii_lowercase(), treatment);
        }
        Ok(Self(policy))
    }

    fn rule(&self, key: &str) -> Option<Rule<'_>> {
        self.0.get_key_value(key).map(|(key, &treatment)| Rule { key, treatment })
    }

    /// A crawler's own rule, else its category's.
    fn named(&self, crawler: &Crawler) -> Option<Rule<'_>> {
        self.rule(&crawler.id).or_else(|| self.rule(crawler.category.into()))
    }

    /// `None` lets the request through.
    pub fn decide(
        &self,
        claims: &[Arc<Crawler>],
        Judgement { verdict, crawler, evidence }: &Judgement,
    ) -> Option<Rule<'_>> {
        let crawler = crawler.as_ref().filter(|_| *verdict != Verdict::Exempt)?;
        let refusal = claims
            .iter()
            .filter_map(|claim| self.named(claim))
            .find(|rule| rule.treatment == Treatment::Refuse);
        let by_verdict = self.rule(verdict.into()).filter(|rule| match verdict {
            Verdict::Impostor => true,
            _ if self.0.contains_key(&crawler.id) => false,
            // A failure of DNS or of a download is never a reason to refuse.
            Verdict::Unknown => {
                rule.treatment != Treatment::Refuse || *evidence == Evidence::NoMethod
            }
            _ => true,
        });
        let strictness = |rule: &Rule| match rule.treatment {
            Treatment::Allow => None,
            Treatment::Limit(rate) => Some(rate.period / rate.count.get()),
            Treatment::Refuse => Some(std::time::Duration::MAX),
        };
        let rules = [refusal, self.named(crawler), by_verdict].into_iter().flatten();
        rules.max_by_key(strictness).filter(|rule| rule.treatment != Treatment::Allow)
    }

    /// What the genuine crawler gets when nothing has failed.
    pub fn for_genuine(&self, crawler: &Arc<Crawler>) -> Treatment {
        let is_verifiable =
            crawler.token_only || !(crawler.lists.is_empty() && crawler.dns.is_empty());
        let verdict = if is_verifiable { Verdict::Verified } else { Verdict::Unknown };
        let judgement =
            Judgement { verdict, crawler: Some(crawler.clone()), evidence: Evidence::NoMethod };
        self.decide(std::slice::from_ref(crawler), &judgement)
            .map_or(Treatment::Allow, |rule| rule.treatment)
    }

    /// What the site loses by this policy.
    pub fn warnings(&self, catalog: &Catalog) -> Vec<String> {
        let refused = catalog.crawlers.iter().filter(|crawler| {
            crawler.category == Category::Search && self.for_genuine(crawler) == Treatment::Refuse
        });
        let loss = |crawler: &Arc<Crawler>| match &*crawler.id {
            "googlebot" => "refusing googlebot removes the site from Google Search, Discover, \
                            Images, Video, News and AI Overviews at once; to stay out of AI \
                            training only, refuse google-extended"
                .into(),
            id => format!(
                "refusing {id} removes the site from the search results of {} that it feeds",
                crawler.operator
            ),
        };
        refused.map(loss).collect()
    }
}

/// robots.txt and ACME challenges, which everyone may fetch.
pub fn always_passes(target: &str) -> bool {
    let path = target.split('?').next().unwrap_or_default();
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match percent_decode_str(segment).decode_utf8_lossy() {
            // Servers disagree on what these mean, so one of them might serve another path.
            segment if segment.contains(['/', '\\', '#', ';', '?']) => return false,
            segment if segment == ".." => _ = segments.pop(),
            segment if segment.is_empty() || segment == "." => {}
            segment => segments.push(segment),
        }
    }
    match &segments[..] {
        [file] => file == "robots.txt" && !path.ends_with('/'),
        [first, second, _token] => first == ".well-known" && second == "acme-challenge",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_paths_are_judged_after_normalising() {
        for open in [
            "/robots.txt",
            "//robots.txt?x=/..",
            "/a/../%72obots.txt",
            "/.well-known/acme-challenge/x-Y_z",
        ] {
            assert!(always_passes(open), "{open}");
        }
        for closed in [
            "",
            "/a/robots.txt",
            "/robots.txt/../a",
            "/a?/robots.txt",
            "/a#/../robots.txt",
            "/a%2f../robots.txt",
            "/.well-known/acme-challenge/../../a",
            "/.well-known/acme-challenge/%2e%2e",
            "/.well-known/acme-challenge/..%2f..%2fa",
        ] {
            assert!(!always_passes(closed), "{closed}");
        }
    }
}
