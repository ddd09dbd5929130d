//! The operator's choices for requests, by verdict, category or crawler.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde_with::DeserializeFromStr;

use crate::{
    identity::{
        catalog::Catalog,
        crawler::{Category, Crawler},
        verdict::{Evidence, Judgement, Verdict},
    },
    request::hosts::HostPattern,
    time::Rate,
};

/// A limit that keeps a search crawler waiting longer than this for each request starves it.
const MAX_HARMLESS_INTERVAL: Duration = Duration::from_secs(10);

/// What an entry of `[policy]` does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeserializeFromStr)]
pub enum Action {
    Allow,
    Limit(Rate),
    Refuse,
}

impl Action {
    /// The time that it keeps between requests.
    fn strictness(self) -> Duration {
        match self {
            Self::Allow => Duration::ZERO,
            Self::Limit(rate) => (rate.period / rate.count.get()).max(Duration::from_nanos(1)),
            Self::Refuse => Duration::MAX,
        }
    }
}

impl FromStr for Action {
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

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Allow => out.write_str("allow"),
            Self::Limit(rate) => write!(out, "limit {rate}"),
            Self::Refuse => out.write_str("refuse"),
        }
    }
}

/// A key of `[policy]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyKey {
    Verdict(Verdict),
    Category(Category),
    /// With the crawler's id.
    Crawler(String),
}

impl PolicyKey {
    fn parse(text: &str, catalog: &Catalog) -> Result<Self> {
        if let Ok(verdict @ (Verdict::Verified | Verdict::Impostor | Verdict::Unknown)) =
            text.parse()
        {
            return Ok(Self::Verdict(verdict));
        }
        if let Ok(category) = text.parse() {
            return Ok(Self::Category(category));
        }
        match catalog.crawler(text.trim()) {
            Some(crawler) => Ok(Self::Crawler(crawler.id.clone())),
            None => bail!(
                "the policy names {text:?}; use verified, impostor or unknown, or a crawler or \
                 category from `bot-filter crawlers`"
            ),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Verdict(verdict) => verdict.into(),
            Self::Category(category) => category.into(),
            Self::Crawler(id) => id,
        }
    }
}

/// One line of `[policy]`, or of a host's table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyEntry {
    pub key: PolicyKey,
    pub action: Action,
    /// The host whose table holds it. `None` is `[policy]` itself.
    pub host: Option<HostPattern>,
}

/// The heading of a host's table in the configuration file, or else `[policy]`.
pub fn table_name(host: Option<&HostPattern>) -> String {
    host.map_or_else(|| "[policy]".into(), |host| format!("[policy.\"{host}\"]"))
}

/// The entries that are in force on one host.
#[derive(Clone, Debug)]
pub struct RequestPolicy {
    entries: BTreeMap<PolicyKey, PolicyEntry>,
    /// Without DNS, a genuine crawler that has no other method is `unknown`.
    uses_dns: bool,
}

impl RequestPolicy {
    pub fn new(
        entries: impl IntoIterator<Item = (String, Action)>,
        catalog: &Catalog,
        uses_dns: bool,
    ) -> Result<Self> {
        let defaults = [(Verdict::Impostor.to_string(), Action::Refuse)];
        let mut policy = Self { entries: BTreeMap::new(), uses_dns };
        policy.replace(defaults.into_iter().chain(entries), None, catalog)?;
        Ok(policy)
    }

    /// Puts the entries of `host`'s table in place of those with the same keys.
    pub(crate) fn replace(
        &mut self,
        entries: impl IntoIterator<Item = (String, Action)>,
        host: Option<&HostPattern>,
        catalog: &Catalog,
    ) -> Result<()> {
        for (key, action) in entries {
            let key = PolicyKey::parse(&key, catalog)?;
            self.entries.insert(key.clone(), PolicyEntry { key, action, host: host.cloned() });
        }
        Ok(())
    }

    /// Whether the operator has set anything beyond the default.
    pub fn is_chosen(&self) -> bool {
        self.entries.len() > 1
    }

    pub fn refuses_unknown(&self) -> bool {
        self.action_for(Verdict::Unknown) == Some(Action::Refuse)
    }

    fn action_for(&self, verdict: Verdict) -> Option<Action> {
        Some(self.entries.get(&PolicyKey::Verdict(verdict))?.action)
    }

    fn own_entry(&self, crawler: &Crawler) -> Option<&PolicyEntry> {
        // Keys sort by kind, and most policies name no crawler, so this saves copying an id.
        let (PolicyKey::Crawler(_), _) = self.entries.last_key_value()? else { return None };
        self.entries.get(&PolicyKey::Crawler(crawler.id.clone()))
    }

    /// A crawler's own entry, else its category's.
    fn entry_by_name(&self, crawler: &Crawler) -> Option<&PolicyEntry> {
        self.own_entry(crawler).or_else(|| self.entries.get(&PolicyKey::Category(crawler.category)))
    }

    fn entry_by_verdict(&self, judgement: &Judgement, crawler: &Crawler) -> Option<&PolicyEntry> {
        let entry = self.entries.get(&PolicyKey::Verdict(judgement.verdict))?;
        let applies = match judgement.verdict {
            Verdict::Impostor => true,
            _ if self.own_entry(crawler).is_some() => false,
            // A failure of DNS or of a download is never a reason to refuse.
            Verdict::Unknown => {
                entry.action != Action::Refuse
                    || matches!(
                        judgement.evidence,
                        Evidence::NoMethod | Evidence::Unsigned | Evidence::Unconfirmed
                    )
            }
            _ => true,
        };
        applies.then_some(entry)
    }

    /// The strictest entry that applies to a request. `None` lets it through.
    pub fn choose(&self, claims: &[Arc<Crawler>], judgement: &Judgement) -> Option<&PolicyEntry> {
        let crawler =
            judgement.crawler.as_ref().filter(|_| judgement.verdict != Verdict::Exempt)?;
        // Refusing a crawler refuses any request that names it, even beside another.
        let mut named = claims.iter().filter_map(|claim| self.entry_by_name(claim));
        let refusal = named.find(|entry| entry.action == Action::Refuse);
        let entries =
            [refusal, self.entry_by_name(crawler), self.entry_by_verdict(judgement, crawler)];
        let strictest = entries.into_iter().flatten().max_by_key(|entry| entry.action.strictness());
        strictest.filter(|entry| entry.action != Action::Allow)
    }

    /// What the genuine crawler gets when nothing has failed.
    pub fn for_genuine(&self, crawler: &Arc<Crawler>) -> Action {
        let is_verifiable = crawler.token_only || crawler.has_a_method(self.uses_dns);
        let verdict = if is_verifiable { Verdict::Verified } else { Verdict::Unknown };
        let judgement =
            Judgement { verdict, crawler: Some(crawler.clone()), evidence: Evidence::NoMethod };
        self.choose(std::slice::from_ref(crawler), &judgement)
            .map_or(Action::Allow, |entry| entry.action)
    }

    fn search_crawlers<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = (&'a str, Action)> {
        let searching =
            catalog.crawlers.iter().filter(|crawler| crawler.category == Category::Search);
        searching.map(|crawler| (&*crawler.id, self.for_genuine(crawler)))
    }

    /// What the site loses by this policy.
    pub fn warnings(&self, catalog: &Catalog) -> Vec<String> {
        let refused = self.search_crawlers(catalog).filter(|(_, action)| *action == Action::Refuse);
        let (google, others): (Vec<&str>, Vec<&str>) =
            refused.map(|(id, _)| id).partition(|id| *id == "googlebot");
        let mut warnings = Vec::new();
        if !google.is_empty() {
            warnings.push(
                "refusing googlebot removes the site from Google Search, Discover, Images, Video, \
                 News and AI Overviews at once; to stay out of AI training only, refuse \
                 google-extended"
                    .into(),
            );
        }
        if !others.is_empty() {
            let others = others.join(", ");
            warnings.push(format!(
                "refusing {others} removes the site from search results; to keep one, give it its \
                 own \"allow\""
            ));
        }
        warnings
    }

    /// Entries that are valid, but probably not meant.
    pub fn advice(&self, catalog: &Catalog) -> Vec<String> {
        let mut advice = Vec::new();
        let is_starved = |action: Action| {
            action != Action::Refuse && action.strictness() > MAX_HARMLESS_INTERVAL
        };
        if let Some((id, action)) =
            self.search_crawlers(catalog).find(|(_, action)| is_starved(*action))
        {
            advice.push(format!(
                "`{action}` gives {id} mostly 429, and search engines drop pages that they cannot \
                 fetch for days; raise the limit"
            ));
        }
        if self.action_for(Verdict::Impostor) == Some(Action::Allow) {
            advice.push("`impostor = \"allow\"` lets in everyone who poses as a crawler; to try the policy out, use --dry-run".into());
        }
        advice
    }
}
