//! The operator's choices for packets, and the tables that follow from them and the lists.

use std::{fmt, num::NonZeroU32, ops::RangeInclusive, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};

use serde_with::DeserializeFromStr;

use crate::{
    keyword::keyword,
    list::{List, Origin, Role, Standing},
    list_set::ListSet,
    prefixes::PrefixSet,
};

/// The name that packets are counted under if only DNS has verified their source.
pub const VERIFIED_BY_DNS: &str = "verified-by-dns";
/// Blocklists above this size get a table of their own, which a small list's refresh leaves alone.
const LARGE_LIST: usize = 20_000;

keyword! {
    pub enum Unverified {
        /// Mark the packet, and let it through
        Tag,
        /// Let it through unmarked
        Pass,
        /// Drop it; for a port or host set aside for crawlers
        Drop,
        /// Tag, and cap each source's rate of new connections
        Limit,
    }
}

keyword! {
    pub enum Attach {
        /// Native XDP where the driver offers it, else tc
        Auto,
        Native,
        Generic,
        Tc,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionLimit {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct Ports {
    pub tcp: bool,
    pub udp: bool,
    pub numbers: RangeInclusive<u16>,
}

impl FromStr for Ports {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (tcp, udp, numbers) = match lower.split_once('/') {
            None => (true, true, &*lower),
            Some(("tcp", numbers) | (numbers, "tcp")) => (true, false, numbers),
            Some(("udp", numbers) | (numbers, "udp")) => (false, true, numbers),
            Some(_) => bail!("{text:?} names no protocol; write it like tcp/443 or udp/443"),
        };
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let numbers = (first.parse().ok().zip(last.parse().ok()))
            .filter(|&(first, last)| 0 < first && first <= last)
            .map(|(first, last)| first..=last)
            .with_context(|| {
                format!("{text:?} is not a port from 1 to 65535; write tcp/443, 443 or 8000-8100")
            })?;
        Ok(Self { tcp, udp, numbers })
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.tcp, self.udp) {
            (true, false) => write!(out, "tcp/")?,
            (false, true) => write!(out, "udp/")?,
            _ => {}
        }
        match (self.numbers.start(), self.numbers.end()) {
            (first, last) if first == last => write!(out, "{first}"),
            (first, last) => write!(out, "{first}-{last}"),
        }
    }
}

/// The two bits of the skb mark that tags use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct MarkMask(u32);

impl Default for MarkMask {
    fn default() -> Self {
        Self(0x3000_0000)
    }
}

impl MarkMask {
    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn unverified(self) -> u32 {
        1 << self.0.trailing_zeros()
    }

    pub fn verified(self) -> u32 {
        self.0 ^ self.unverified()
    }
}

impl FromStr for MarkMask {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mask = match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16),
            None => text.parse(),
        };
        let mask = mask.unwrap_or(0);
        ensure!(mask.count_ones() == 2, "a mark mask has exactly two bits set, like 0x30000000");
        Ok(Self(mask))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PacketPolicy {
    pub ports: Vec<Ports>,
    pub unverified: Unverified,
    pub limit: ConnectionLimit,
    /// `None` turns tagging off.
    pub marks: Option<MarkMask>,
    pub dry_run: bool,
    pub log_drops: bool,
}

impl PacketPolicy {
    /// What the operator should know before these settings meet traffic.
    pub fn warnings(&self, ephemeral: &RangeInclusive<u16>) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.unverified == Unverified::Drop {
            warnings.push(
                "--unverified drop drops every human visitor on the guarded ports; it is for a \
                 port or host set aside for crawlers"
                    .into(),
            );
        }
        for ports in &self.ports {
            if ports.tcp && ports.numbers.contains(&22) {
                warnings.push(format!(
                    "{ports} guards port 22, which can lock you out of SSH; --allow your own \
                     address"
                ));
            }
            if ports.numbers.start() <= ephemeral.end() && ephemeral.start() <= ports.numbers.end()
            {
                warnings.push(format!(
                    "{ports} is in the ephemeral range, so replies to this host's own connections \
                     can be dropped; add it to net.ipv4.ip_local_reserved_ports"
                ));
            }
        }
        warnings
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    /// The name that its packets are counted under.
    pub source: String,
    pub prefixes: Arc<PrefixSet>,
}

/// Everything that one kernel program is built from. Within a table, the first layer wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruleset {
    pub policy: PacketPolicy,
    pub trusted: Vec<Layer>,
    /// The small blocklists, then the large.
    pub blocked: [Vec<Layer>; 2],
    /// The lists without which some drops are held back.
    pub waiting_for: Vec<String>,
}

impl Ruleset {
    /// `crawlers` are those that DNS has verified, and that would otherwise be dropped.
    pub fn new(
        policy: &PacketPolicy,
        lists: &ListSet,
        crawlers: &Arc<PrefixSet>,
        offline: bool,
    ) -> Self {
        let layers = |standing| {
            let chosen = lists.iter().filter(move |list| list.spec.standing == standing);
            chosen.flat_map(|list| layers_of(list, lists))
        };
        let mut policy = policy.clone();
        let drops = policy.unverified == Unverified::Drop;
        let blocks = policy.unverified == Unverified::Limit
            || lists.iter().any(|list| list.spec.standing == Standing::Blocked);
        let is_missing = |list: &&List| match (list.spec.standing, list.origin()) {
            (Standing::Allowed, None) => drops || blocks,
            (Standing::Verified, None) => drops,
            (Standing::Allowed | Standing::Verified, Some(Origin::BuiltIn)) => drops && !offline,
            _ => false,
        };
        let waiting_for: Vec<String> =
            lists.iter().filter(is_missing).map(|list| list.spec.name.clone()).collect();
        if !waiting_for.is_empty() && policy.unverified != Unverified::Pass {
            policy.unverified = Unverified::Tag;
        }
        let blocked = layers(Standing::Blocked).filter(|_| !lists.lacks_allowed());
        let (small, large) = blocked.partition(|layer| layer.prefixes.published() <= LARGE_LIST);
        let mut trusted: Vec<Layer> =
            layers(Standing::Allowed).chain(layers(Standing::Verified)).collect();
        if !crawlers.prefixes().is_empty() {
            trusted.push(Layer { source: VERIFIED_BY_DNS.into(), prefixes: crawlers.clone() });
        }
        Self { policy, trusted, blocked: [small, large], waiting_for }
    }
}

fn layers_of(list: &List, all: &[List]) -> Vec<Layer> {
    let is_blocked_crawler =
        (list.spec.role, list.spec.standing) == (Role::Crawler, Standing::Blocked);
    let layer = |part: &Arc<PrefixSet>| {
        let mut prefixes = part.clone();
        // Some crawlers share addresses, and blocking one must not block the other.
        if is_blocked_crawler {
            let permitted = all.iter().filter(|other| {
                other.spec.role == Role::Crawler && other.spec.standing != Standing::Blocked
            });
            let permitted: Vec<&PrefixSet> =
                permitted.flat_map(List::parts).map(Arc::as_ref).collect();
            prefixes = Arc::new(prefixes.without(&permitted));
        }
        let source =
            if list.spec.standing == Standing::Allowed { "allowed" } else { &list.spec.name };
        Layer { source: source.into(), prefixes }
    };
    list.parts().map(layer).collect()
}
