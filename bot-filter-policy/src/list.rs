//! What a list is, and when a new copy of it may replace the old.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_with::DeserializeFromStr;
use url::Url;

use crate::{address, networks::Selector, prefixes::PrefixSet, time::Now};

/// The hosts whose lists have a copy built in.
const BUILT_IN_PUBLISHERS: [&str; 2] = ["developers.google.com", "www.cloudflare.com"];
/// The list that holds the prefixes of the `allow` command.
pub const ALLOW_COMMAND: &str = "allow-command";
pub const MAX_PREFIXES: usize = 4_000_000;
const OUTDATED_AFTER: SignedDuration = SignedDuration::from_hours(365 * 24);
const FRESH_FOR: SignedDuration = SignedDuration::from_hours(48);

/// A URL or a file may end in `#key`, which names the part of it to read.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub enum Location {
    Url(Url),
    File(PathBuf),
    Inline(IpNet),
    Selector(Selector),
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
                ("file", Ok(mut path)) => {
                    if let Some(key) = url.fragment() {
                        let key = percent_decode_str(key).decode_utf8_lossy();
                        path.as_mut_os_string().push(format!("#{key}"));
                    }
                    Ok(Self::File(path))
                }
                _ => bail!("{text:?} is neither an http or https URL nor a file"),
            };
        }
        let meant_as_prefix = text.starts_with(|first: char| first.is_ascii_digit())
            && (text.chars()).all(|each| each.is_ascii_digit() || "./".contains(each));
        if meant_as_prefix || address::prefix(text).is_some() {
            return address::parse_prefix(text).map(Self::Inline);
        }
        // A file of this name wins, but only the caller can look for one.
        Ok(Selector::parse(text)?.map_or_else(|| Self::File(text.into()), Self::Selector))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            // A feed's password often sits in its query. The cache tells sources apart by this
            // text, so the `#key` must be in it.
            Self::Url(url) => {
                write!(out, "{}{}", url.origin().ascii_serialization(), url.path())?;
                url.fragment().map_or(Ok(()), |key| write!(out, "#{key}"))
            }
            Self::File(path) => path.display().fmt(out),
            Self::Inline(prefix) => prefix.fmt(out),
            Self::Selector(selector) => selector.fmt(out),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Crawler,
    Cdn,
    /// What a hosting company publishes. It counts only through `provider:`.
    Provider,
    Allow,
    TrustedProxy,
    Block,
    /// The `from` of a rule.
    Rule,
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
    /// Anyone can rent its addresses.
    pub is_shared: bool,
    /// It is downloaded from where the catalog says, and not from a mirror or a file.
    pub is_from_its_publisher: bool,
}

impl ListSpec {
    /// A list of the operator's own, with the standing that its role usually has.
    pub fn new(name: &str, role: Role, locations: Vec<Location>) -> Self {
        let standing = match role {
            Role::Allow | Role::TrustedProxy => Standing::Allowed,
            Role::Crawler => Standing::Verified,
            Role::Block => Standing::Blocked,
            Role::Cdn | Role::Provider | Role::Rule => Standing::Unverified,
        };
        Self {
            name: name.into(),
            role,
            standing,
            locations,
            format: Format::default(),
            is_shared: false,
            is_from_its_publisher: false,
        }
    }

    /// Whether the kernel lets its addresses through, whatever bans or blocks them.
    pub fn is_trusted(&self) -> bool {
        matches!(self.standing, Standing::Allowed | Standing::Verified)
    }

    pub fn is_remote(&self) -> bool {
        (self.locations.iter()).any(|location| matches!(location, Location::Url(_)))
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.locations.iter().filter_map(|location| match location {
            Location::Selector(selector) => Some(selector),
            _ => None,
        })
    }

    /// Whether any of its addresses come from the tables of networks.
    pub fn has_selectors(&self) -> bool {
        self.selectors().next().is_some()
    }

    /// Whether its addresses are a proxy's or a CDN's, trusted or not.
    pub fn is_proxy(&self) -> bool {
        matches!(self.role, Role::TrustedProxy | Role::Cdn)
    }

    pub fn is_trusted_proxy(&self) -> bool {
        self.is_proxy() && self.standing == Standing::Allowed
    }

    /// Whether a copy of one is a copy of the other.
    pub fn reads_like(&self, other: &Self) -> bool {
        (&self.name, self.role, &self.locations, &self.format)
            == (&other.name, other.role, &other.locations, &other.format)
    }

    /// Refuses a copy that is more likely a fault than the publisher's intent.
    pub fn accept(&self, new: &PrefixSet) -> Result<()> {
        let published = matches!(self.role, Role::Crawler | Role::Cdn | Role::Provider);
        // Emptying one's own file is how its last entry is removed.
        let may_be_empty = (!published || self.has_selectors()) && !self.is_remote();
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
    /// When the list says that it was made.
    pub created_at: Option<Timestamp>,
    pub fetched_at: Option<Timestamp>,
    /// The same moment on the clock that nobody can set, if this process made the download.
    pub fetched_uptime: Option<Duration>,
    pub validators: Validators,
}

/// What a list's selectors stand for.
#[derive(Clone, Debug, Default)]
pub struct Selected {
    pub prefixes: Arc<PrefixSet>,
    /// The selectors that match nothing.
    pub unmatched: Vec<String>,
}

impl Snapshot {
    /// A copy that was not downloaded.
    pub fn local(prefixes: Arc<PrefixSet>, origin: Origin) -> Self {
        Self {
            prefixes,
            origin,
            created_at: None,
            fetched_at: None,
            fetched_uptime: None,
            validators: Validators::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct List {
    pub spec: Arc<ListSpec>,
    /// The last good copy.
    pub snapshot: Option<Snapshot>,
    /// Why the latest fetch failed, if it did.
    pub error: Option<String>,
    /// The prefixes and files that are named beside a URL. They count with or without its copy.
    pub local_part: Option<Arc<PrefixSet>>,
    /// What its selectors stand for. `None` while they wait for a table of networks.
    pub selected: Option<Selected>,
}

impl List {
    pub fn new(spec: Arc<ListSpec>, snapshot: Option<Snapshot>) -> Self {
        Self { spec, snapshot, error: None, local_part: None, selected: None }
    }

    /// All that it holds now.
    pub fn parts(&self) -> impl Iterator<Item = &Arc<PrefixSet>> {
        let selected = self.selected.iter().map(|selected| &selected.prefixes);
        self.snapshot
            .iter()
            .map(|snapshot| &snapshot.prefixes)
            .chain(&self.local_part)
            .chain(selected)
    }

    /// The entry that holds all of `inner`. Each request asks every list, and this is several
    /// times as fast as going through `parts`.
    #[inline]
    pub fn covering(&self, inner: IpNet) -> Option<IpNet> {
        let in_snapshot = self.snapshot.as_ref().and_then(|own| own.prefixes.covering(inner));
        in_snapshot
            .or_else(|| self.local_part.as_ref()?.covering(inner))
            .or_else(|| self.selected.as_ref()?.prefixes.covering(inner))
    }

    /// Whether it is a download that succeeded, and may have done so longer ago than `age`.
    pub fn is_older_than(&self, age: Duration, now: Now) -> bool {
        let Some(Snapshot { fetched_at: Some(wall), fetched_uptime, .. }) = self.snapshot else {
            return false;
        };
        // The wall clock can be set, and the other stops while the machine sleeps.
        let is_old = now.wall.duration_since(wall).unsigned_abs() > age
            || fetched_uptime.is_none_or(|uptime| now.uptime > uptime + age);
        is_old && self.error.is_none()
    }

    /// `None` while any part of it has no copy.
    pub fn origin(&self) -> Option<Origin> {
        let is_waiting = self.selected.is_none() && self.spec.has_selectors();
        Some(self.snapshot.as_ref().filter(|_| !is_waiting)?.origin)
    }

    pub fn published(&self) -> usize {
        self.parts().map(|part| part.published()).sum()
    }

    /// Whether an address's absence from this list can be held against it.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        self.error.is_none() && self.has_a_current_copy(now)
    }

    /// Whether its copy is a file or a recent download, even if the latest refresh has failed.
    pub fn has_a_current_copy(&self, now: Timestamp) -> bool {
        let current = |snapshot: &Snapshot| {
            let recent = |at| now.duration_since(at).abs() < FRESH_FOR;
            snapshot.origin == Origin::File || snapshot.fetched_at.is_some_and(recent)
        };
        self.snapshot.as_ref().is_some_and(current)
    }

    /// Whether it is a file or a mirror's copy that was made over a year ago. What a publisher
    /// serves is current, however long ago it last changed.
    pub fn is_outdated(&self, now: Timestamp) -> bool {
        let created_at = self.snapshot.as_ref().and_then(|snapshot| snapshot.created_at);
        !self.spec.is_from_its_publisher
            && created_at.is_some_and(|at| now.duration_since(at) >= OUTDATED_AFTER)
    }

    /// This list after a fetch. A failure keeps the last good copy.
    pub fn after(&self, fetched: Result<Snapshot>) -> Self {
        let (snapshot, error) = match fetched {
            Ok(snapshot) => (Some(snapshot), None),
            Err(error) => (self.snapshot.clone(), Some(format!("{error:#}"))),
        };
        Self { snapshot, error, ..self.clone() }
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        self.parts().eq(other.parts())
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
        let entries = new.published();
        let before = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.prefixes.published());
        let local = self.local_part.as_ref().map_or(0, |part| part.published());
        ensure!(
            !downloaded || (entries + local) * 5 >= before + local,
            "held back: {} entries would replace {}; if that is right, run `bot-filter lists \
             update {} --force`",
            entries + local,
            before + local,
            self.spec.name
        );
        Ok(())
    }
}

pub fn check_total(prefixes: usize) -> Result<()> {
    ensure!(
        prefixes <= MAX_PREFIXES,
        "the limit is {MAX_PREFIXES} prefixes in all lists together; use fewer or smaller lists"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_shown_with_its_key_and_without_its_query() {
        for (source, shown) in [
            ("https://a.test/list?token=1", "https://a.test/list"),
            ("https://a.test/list?token=1#data.ip", "https://a.test/list#data.ip"),
            ("file:///list.csv#Source IP", "/list.csv#Source IP"),
        ] {
            assert_eq!(source.parse::<Location>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn freshness_and_shrinkage_depend_on_where_a_copy_came_from() {
        let fetched_at = Timestamp::UNIX_EPOCH;
        let mut list = List {
            spec: Arc::new(ListSpec::new("example", Role::Crawler, Vec::new())),
            snapshot: Some(Snapshot {
                prefixes: Arc::default(),
                origin: Origin::Cache,
                created_at: None,
                fetched_at: Some(fetched_at),
                fetched_uptime: None,
                validators: Validators::default(),
            }),
            error: None,
            local_part: None,
            selected: None,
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
