//! The lists in force, indexed so that a request looks at few of them.

use std::{net::IpAddr, ops::Deref};

use ipnet::IpNet;

use crate::{
    list::{List, ListSpec, Role, Standing},
    prefixes::{REGIONS, region_of},
};

/// It never changes, so its index cannot fall behind its lists.
#[derive(Clone, Debug, Default)]
pub struct ListSet {
    lists: Vec<List>,
    /// For each region, the indices of the lists that have a prefix in it, in order.
    by_region: Vec<Vec<usize>>,
    lacks_allowed: bool,
    has_blocklists: bool,
    has_dropped_crawlers: bool,
    /// The index of the first list of a CDN that has no copy.
    missing_cdn: Option<usize>,
}

impl From<Vec<List>> for ListSet {
    fn from(lists: Vec<List>) -> Self {
        let mut by_region = vec![Vec::new(); REGIONS];
        for (index, list) in lists.iter().enumerate() {
            for region in list.parts().flat_map(|part| part.regions()) {
                let indices = &mut by_region[usize::from(*region)];
                if indices.last() != Some(&index) {
                    indices.push(index);
                }
            }
        }
        let is_a_missing_allow =
            |list: &List| list.spec.standing == Standing::Allowed && list.origin().is_none();
        let is_a_missing_cdn = |list: &List| list.spec.role == Role::Cdn && list.origin().is_none();
        let is_a_dropped_crawler = |list: &List| {
            list.spec.role == Role::Crawler && list.spec.standing == Standing::Blocked
        };
        Self {
            lacks_allowed: lists.iter().any(is_a_missing_allow),
            has_blocklists: lists.iter().any(|list| list.spec.role == Role::Block),
            has_dropped_crawlers: lists.iter().any(is_a_dropped_crawler),
            missing_cdn: lists.iter().position(is_a_missing_cdn),
            lists,
            by_region,
        }
    }
}

impl Deref for ListSet {
    type Target = [List];

    fn deref(&self) -> &[List] {
        &self.lists
    }
}

impl ListSet {
    /// The first of the chosen lists that holds all of `inner`, and its prefix that does.
    #[inline]
    pub fn holder(
        &self,
        inner: IpNet,
        is_chosen: impl Fn(&ListSpec) -> bool,
    ) -> Option<(&List, IpNet)> {
        let mut chosen = self.near(inner).filter(|list| is_chosen(&list.spec));
        chosen.find_map(|list| Some((list, list.covering(inner)?)))
    }

    /// The first of the chosen lists that shares an address with `prefix`, and its prefix that does.
    /// `prefix` must not be wider than a region.
    pub fn overlapping(
        &self,
        prefix: IpNet,
        is_chosen: impl Fn(&ListSpec) -> bool,
    ) -> Option<(&List, IpNet)> {
        let mut chosen = self.near(prefix).filter(|list| is_chosen(&list.spec));
        chosen
            .find_map(|list| Some((list, list.parts().find_map(|part| part.overlapping(prefix))?)))
    }

    #[inline]
    fn near(&self, prefix: IpNet) -> impl Iterator<Item = &List> {
        self.indices_near(prefix.addr()).iter().map(|index| &self.lists[*index])
    }

    #[inline]
    fn indices_near(&self, address: IpAddr) -> &[usize] {
        self.by_region.get(usize::from(region_of(address))).map_or(&[], Vec::as_slice)
    }

    /// Whether the list with this index holds the address.
    #[inline]
    pub fn holds(&self, index: usize, address: IpAddr) -> bool {
        self.indices_near(address).contains(&index)
            && self.lists[index].covering(address.into()).is_some()
    }

    pub fn has_blocklists(&self) -> bool {
        self.has_blocklists
    }

    /// Whether `--drop-crawler` names any list.
    pub fn has_dropped_crawlers(&self) -> bool {
        self.has_dropped_crawlers
    }

    pub fn missing_cdn(&self) -> Option<&List> {
        Some(&self.lists[self.missing_cdn?])
    }

    /// With no copy of a list of proxies or allowed addresses, any address might be in it.
    pub fn lacks_allowed(&self) -> bool {
        self.lacks_allowed
    }
}

#[cfg(test)]
mod tests {
    use std::{net::IpAddr, sync::Arc};

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Prefixes so wide that they often overlap, and often span several regions.
    fn wide_prefix() -> impl Strategy<Value = IpNet> {
        (any::<bool>(), any::<u16>(), 2..12_u8).prop_map(|(is_ipv4, top, length)| {
            let address = if is_ipv4 {
                IpAddr::from((u32::from(top) << 16).to_be_bytes())
            } else {
                IpAddr::from([top, 0, 0, 0, 0, 0, 0, 0])
            };
            IpNet::new_assert(address, length).trunc()
        })
    }

    fn list((index, prefixes): (usize, &Vec<IpNet>)) -> List {
        let spec = ListSpec::new(&index.to_string(), Role::Block, Vec::new());
        let local_part = Some(Arc::new(prefixes.iter().copied().collect()));
        List { local_part, ..List::new(Arc::new(spec), None) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_index_agrees_with_a_naive_scan(
            written in vec(vec(wide_prefix(), 0..8), 0..6),
            asked in vec(wide_prefix(), 20),
        ) {
            let lists = ListSet::from(written.iter().enumerate().map(list).collect::<Vec<_>>());
            for inner in asked {
                let expected = written.iter().position(|own| own.iter().any(|p| p.contains(&inner)));
                let found = lists.holder(inner, |_| true).map(|(list, _)| list.spec.name.clone());
                prop_assert_eq!(found, expected.map(|index| index.to_string()));
                if inner.prefix_len() >= 8 {
                    let overlaps = |own: &IpNet| own.contains(&inner) || inner.contains(own);
                    let expected = written.iter().position(|own| own.iter().any(overlaps));
                    let found = lists.overlapping(inner, |_| true).map(|(list, _)| list.spec.name.clone());
                    prop_assert_eq!(found, expected.map(|index| index.to_string()));
                }
            }
        }
    }
}
