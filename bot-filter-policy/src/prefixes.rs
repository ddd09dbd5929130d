//! Sets of prefixes, and the laying of one set over another.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};

/// A part of the address space: each IPv4 /8 is one, and all of IPv6 is one more.
pub type Region = u16;
pub const REGIONS: usize = 257;

pub fn region_of(address: IpAddr) -> Region {
    match address {
        IpAddr::V4(address) => address.octets()[0].into(),
        IpAddr::V6(_) => 256,
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PrefixSet {
    /// Sorted, and none inside another.
    outermost: Vec<IpNet>,
    published: usize,
    regions: Vec<Region>,
}

impl FromIterator<IpNet> for PrefixSet {
    fn from_iter<I: IntoIterator<Item = IpNet>>(prefixes: I) -> Self {
        let mut outermost: Vec<IpNet> = prefixes.into_iter().collect();
        outermost.sort_unstable();
        outermost.dedup();
        let published = outermost.len();
        outermost.dedup_by(|inner, outer| outer.contains(&*inner));
        outermost.shrink_to_fit();
        let mut regions = Vec::new();
        for prefix in &outermost {
            let (first, last) = (region_of(prefix.network()), region_of(prefix.broadcast()));
            let first_new = regions.last().map_or(first, |known| first.max(known + 1));
            regions.extend(first_new..=last);
        }
        Self { outermost, published, regions }
    }
}

impl PrefixSet {
    /// For a set rebuilt from its outermost prefixes alone.
    pub fn published_as(self, published: usize) -> Self {
        Self { published, ..self }
    }

    /// The number of distinct entries that the publisher wrote.
    pub fn published(&self) -> usize {
        self.published
    }

    pub fn prefixes(&self) -> &[IpNet] {
        &self.outermost
    }

    /// The regions in which it has a prefix, in order.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// The published prefix that holds all of `inner`.
    #[inline]
    pub fn covering(&self, inner: IpNet) -> Option<IpNet> {
        // Most lists touch few regions, and need no longer search.
        self.regions.binary_search(&region_of(inner.addr())).ok()?;
        let after = self.outermost.partition_point(|prefix| *prefix <= inner);
        self.outermost[..after].last().copied().filter(|prefix| prefix.contains(&inner))
    }

    /// A published prefix that shares an address with `other`.
    pub fn overlapping(&self, other: IpNet) -> Option<IpNet> {
        let first_inside = self.outermost.partition_point(|prefix| *prefix < other);
        let inside = self.outermost.get(first_inside).filter(|prefix| other.contains(*prefix));
        inside.copied().or_else(|| self.covering(other))
    }

    pub fn without<'a>(&'a self, others: &[&'a Self]) -> Self {
        let kept = |family| {
            let layers = others.iter().map(|other| (false, *other)).chain([(true, self)]);
            flatten(layers, family)
                .into_iter()
                .filter(|span| span.label)
                .flat_map(move |span| span.prefixes(family))
        };
        Family::BOTH.into_iter().flat_map(kept).collect()
    }

    pub fn of(&self, family: Family) -> &[IpNet] {
        let split = (self.outermost).partition_point(|prefix| prefix.addr().is_ipv4());
        match family {
            Family::V4 => &self.outermost[..split],
            Family::V6 => &self.outermost[split..],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn bits(self) -> u32 {
        match self {
            Self::V4 => 32,
            Self::V6 => 128,
        }
    }
}

pub fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// A run of addresses of one family, ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<L> {
    pub first: u128,
    pub last: u128,
    pub label: L,
}

impl<L> Span<L> {
    /// The fewest prefixes that cover exactly this span.
    #[expect(clippy::cast_possible_truncation, reason = "IPv4 spans fit 32 bits")]
    pub fn prefixes(&self, family: Family) -> IpSubnets {
        match family {
            Family::V4 => {
                let [first, last] = [self.first, self.last].map(|end| Ipv4Addr::from(end as u32));
                Ipv4Subnets::new(first, last, 0).into()
            }
            Family::V6 => Ipv6Subnets::new(Ipv6Addr::from(self.first), self.last.into(), 0).into(),
        }
    }
}

/// Gives each address the label of the first layer that holds it, and merges equal neighbours.
pub fn flatten<'a, L: Copy + PartialEq>(
    layers: impl IntoIterator<Item = (L, &'a PrefixSet)>,
    family: Family,
) -> Vec<Span<L>> {
    layers.into_iter().fold(Vec::new(), |above, (label, set)| {
        let below = set.of(family).iter().map(|prefix| Span {
            first: number(prefix.network()),
            last: number(prefix.broadcast()),
            label,
        });
        overlay(above, below)
    })
}

fn overlay<L: Copy + PartialEq>(
    above: Vec<Span<L>>,
    below: impl ExactSizeIterator<Item = Span<L>>,
) -> Vec<Span<L>> {
    let mut merged: Vec<Span<L>> = Vec::with_capacity(above.len() * 2 + below.len());
    // Spans arrive in order of their start; each gets what its predecessors have left.
    let mut push = |mut span: Span<L>| {
        if let Some(previous) = merged.last_mut() {
            if previous.last >= span.last {
                return;
            }
            span.first = span.first.max(previous.last + 1);
            if previous.last + 1 == span.first && previous.label == span.label {
                previous.last = span.last;
                return;
            }
        }
        merged.push(span);
    };
    let mut above = above.into_iter().peekable();
    for span in below {
        while let Some(cover) = above.next_if(|cover| cover.first <= span.last) {
            if span.first < cover.first {
                let last = cover.first - 1;
                push(Span { last, ..span });
            }
            push(cover);
        }
        push(span);
    }
    above.for_each(push);
    merged
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn last_slash_24() -> impl Strategy<Value = IpNet> {
        (any::<u8>(), 24..=32u8).prop_map(|(host, length)| {
            IpNet::new_assert([255, 255, 255, host].into(), length).trunc()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn flattening_agrees_with_a_naive_scan(layers in vec(vec(last_slash_24(), 0..6), 0..5)) {
            let sets: Vec<PrefixSet> = layers.iter().map(|l| l.iter().copied().collect()).collect();
            let spans = flatten(sets.iter().enumerate(), Family::V4);
            for address in (0..=255).map(|host| IpAddr::from([255, 255, 255, host])) {
                let expected = layers.iter().position(|l| l.iter().any(|p| p.contains(&address)));
                let labels: Vec<usize> = (spans.iter())
                    .filter(|span| span.prefixes(Family::V4).any(|p| p.contains(&address)))
                    .map(|span| span.label)
                    .collect();
                prop_assert_eq!(labels, Vec::from_iter(expected));
            }
            for pair in spans.windows(2) {
                prop_assert!(pair[0].label != pair[1].label || pair[0].last + 1 < pair[1].first);
            }
        }
    }
}
