//! What a list is, and when a new copy of it may replace the old.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_with::DeserializeFromStr;
use url::Url;

use super::{address, catalog::BUILT_IN_PUBLISHERS, prefixes::PrefixSet};

pub const MOST_PREFIXES: usize = 4_000_000;
const FRESH_FOR: SignedDuration = SignedDuration::from_hours(48);

#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub enum Location {
    Url(Url),
    File(PathBuf),
    Inline(IpNet),
}

impl FromStr for Location {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(!text.is_empty(), "name a prefix, a file or a URL");
        if text.contains("://") {
            let url = Url::parse(text).with_context(|| format!("{text:?} is not a valid URL"))?;
            return match (url.scheme(), url.to_file_path()) {
                ("http" | "https", _) => Ok(Self::Url(url)),
                ("file", Ok(path)) => Ok(Self::File(path)),
                _ => bail!("{text:?} is neither an http or https URL nor a file"),
            };
        }
        let meant_as_prefix = text.starts_with(|first: char| first.is_ascii_digit())
            && (text.chars()).all(|each| each.is_ascii_digit() || "./".contains(each));
        if meant_as_prefix || address::prefix(text).is_some() {
            return address::parse_prefix(text).map(Self::Inline);
        }
        Ok(Self::File(text.into()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            // A feed's key often sits in its URL.
            Self::Url(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::File(path) => path.display().fmt(out),
            Self::Inline(prefix) => prefix.fmt(out),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Crawler,
    Cdn,
    Allow,
    TrustedProxy,
    Block,
}

/// What the kernel does with a list's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Allowed,
    Verified,
    Blocked,
    Unverified,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// The JSON sits in a code block of a web page.
    pub html: bool,
    /// Only entries whose `service` starts with this belong to the list.
    pub service: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListSpec {
    pub name: String,
    pub role: Role,
    pub standing: Standing,
    pub locations: Vec<Location>,
    pub format: Format,
}

impl ListSpec {
    pub fn is_remote(&self) -> bool {
        (self.locations.iter()).any(|location| matches!(location, Location::Url(_)))
    }

    pub fn is_trusted_proxy(&self) -> bool {
        matches!((self.role, self.standing), (Role::TrustedProxy | Role::Cdn, Standing::Allowed))
    }

    /// Whether a copy of one is a copy of the other.
    pub fn reads_like(&self, other: &Self) -> bool {
        (&self.name, self.role, &self.locations, &self.format)
            == (&other.name, other.role, &other.locations, &other.format)
    }

    /// Refuses a copy that is more likely a fault than the publisher's intent.
    pub fn accept(&self, new: &PrefixSet) -> Result<()> {
        let published = matches!(self.role, Role::Crawler | Role::Cdn);
        // Emptying one's own file is how its last entry is removed.
        let may_be_empty = !published && !self.is_remote();
        ensure!(new.published() > 0 || may_be_empty, "it holds no addresses or prefixes");
        if published && let Some(wide) = new.prefixes().iter().find(|p| address::is_too_wide(p)) {
            bail!("{wide} is wider than a {} list may be (/8, or /20 for IPv6)", self.role);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Download,
    Cache,
    File,
    BuiltIn,
}

/// What lets a server answer "not modified".
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub prefixes: Arc<PrefixSet>,
    pub origin: Origin,
    pub fetched_at: Option<Timestamp>,
    pub validators: Validators,
}

#[derive(Clone, Debug)]
pub struct List {
    pub spec: Arc<ListSpec>,
    /// The last good copy.
    pub snapshot: Option<Snapshot>,
    /// Why the latest fetch failed, if it did.
    pub error: Option<String>,
}

impl List {
    pub fn origin(&self) -> Option<Origin> {
        Some(self.snapshot.as_ref()?.origin)
    }

    pub fn published(&self) -> usize {
        (self.snapshot.as_ref()).map_or(0, |snapshot| snapshot.prefixes.published())
    }

    /// Whether an address's absence from this list can be held against it.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        let current = |snapshot: &Snapshot| {
            let recent = |at| now.duration_since(at).abs() < FRESH_FOR;
            snapshot.origin == Origin::File || snapshot.fetched_at.is_some_and(recent)
        };
        self.error.is_none() && self.snapshot.as_ref().is_some_and(current)
    }

    /// This list after a fetch. A failure keeps the last good copy.
    pub fn after(&self, fetched: Result<Snapshot>) -> Self {
        let (snapshot, error) = match fetched {
            Ok(snapshot) => (Some(snapshot), None),
            Err(error) => (self.snapshot.clone(), Some(format!("{error:#}"))),
        };
        Self { spec: self.spec.clone(), snapshot, error }
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|list| list.snapshot.as_ref().map(|copy| &copy.prefixes));
        own == others
    }

    pub fn check_shrinkage(&self, new: &PrefixSet) -> Result<()> {
        // A mirror's list need not resemble the built-in one.
        let from_publisher = |location: &Location| {
            let Location::Url(url) = location else { return false };
            url.host_str().is_some_and(|host| BUILT_IN_PUBLISHERS.contains(&host))
        };
        let downloaded = match self.origin() {
            Some(Origin::BuiltIn) => self.spec.locations.iter().all(from_publisher),
            origin => matches!(origin, Some(Origin::Download | Origin::Cache)),
        };
        ensure!(
            !downloaded || new.published() * 5 >= self.published(),
            "held back: {} entries would replace {}; if that is right, run `bot-filter lists \
             update {} --force`",
            new.published(),
            self.published(),
            self.spec.name
        );
        Ok(())
    }
}

/// The first of the chosen lists that holds all of `inner`, and its prefix that does.
pub fn holder(
    lists: &[List],
    inner: IpNet,
    chosen: impl Fn(&ListSpec) -> bool,
) -> Option<(&List, IpNet)> {
    let chosen = lists.iter().filter(|list| chosen(&list.spec));
    chosen
        .into_iter()
        .find_map(|list| Some((list, list.snapshot.as_ref()?.prefixes.covering(inner)?)))
}

/// With no copy of a list of proxies or allowed addresses, any address might be in it.
pub fn lacks_allowed(lists: &[List]) -> bool {
    lists.iter().any(|list| list.spec.standing == Standing::Allowed && list.snapshot.is_none())
}

pub fn check_total(prefixes: usize) -> Result<()> {
    ensure!(
        prefixes <= MOST_PREFIXES,
        "the limit is {MOST_PREFIXES} prefixes in all lists together; use fewer or smaller lists"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freshness_and_shrinkage_depend_on_where_a_copy_came_from() {
        let fetched_at = Timestamp::UNIX_EPOCH;
        let mut list = List {
            spec: Arc::new(ListSpec {
                name: "example".into(),
                role: Role::Crawler,
                standing: Standing::Verified,
                locations: Vec::new(),
                format: Format::default(),
            }),
            snapshot: Some(Snapshot {
                prefixes: Arc::default(),
                origin: Origin::Cache,
                fetched_at: Some(fetched_at),
                validators: Validators::default(),
            }),
            error: None,
        };
        let after = |hours| fetched_at + SignedDuration::from_hours(hours);
        assert!(list.is_fresh(after(47)));
        assert!(!list.is_fresh(after(48)));
        list.error = Some("refused".into());
        assert!(!list.is_fresh(after(1)));

        let one: PrefixSet = ["192.0.2.0/24".parse().unwrap()].into_iter().collect();
        let built_in = list.snapshot.as_mut().unwrap();
        (built_in.origin, built_in.prefixes) =
            (Origin::BuiltIn, Arc::new(PrefixSet::default().published_as(59)));
        for (source, accepted) in
            [("https://developers.google.com/list", false), ("https://mirror.test/list", true)]
        {
            Arc::make_mut(&mut list.spec).locations = vec![source.parse().unwrap()];
            assert_eq!(list.check_shrinkage(&one).is_ok(), accepted);
        }
    }
}
