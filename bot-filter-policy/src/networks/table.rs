//! Who runs each range of addresses, by one source.

use std::{net::IpAddr, ops::Range};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::owner::{Country, Owner};
use crate::prefixes::{Family, Span};

pub const MAX_RANGES: usize = 8_000_000;

/// Ranges that are sorted and do not overlap. Each column is an array of its own, so that a search
/// reads only the first addresses.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ranges<A> {
    pub firsts: Vec<A>,
    pub lasts: Vec<A>,
    pub owners: Vec<u32>,
}

/// A table's contents, as they are stored.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub v4: Ranges<u32>,
    pub v6: Ranges<u128>,
    /// For each owner. Zero is no network.
    pub asns: Vec<u32>,
    /// For each owner. Zeros are no country.
    pub countries: Vec<[u8; 2]>,
    /// Where each owner's name ends in `names`.
    pub name_ends: Vec<u32>,
    pub names: String,
}

#[derive(Debug)]
pub struct Table {
    columns: Columns,
    /// For each /16, the number of IPv4 ranges that start before it.
    v4_index: Vec<u32>,
}

impl<A: Copy + Ord + Into<u128>> Ranges<A> {
    /// `starts` must hold every range that starts near the address.
    fn owner(&self, address: A, starts: Range<usize>) -> Option<u32> {
        let after = starts.start + self.firsts[starts].partition_point(|first| *first <= address);
        let index = after.checked_sub(1)?;
        (address <= self.lasts[index]).then(|| self.owners[index])
    }

    fn spans(&self) -> impl Iterator<Item = Span<u32>> {
        let ends = self.firsts.iter().zip(&self.lasts).zip(&self.owners);
        ends.map(|((first, last), owner)| Span {
            first: (*first).into(),
            last: (*last).into(),
            label: *owner,
        })
    }

    fn is_sound(&self, owners: usize) -> bool {
        self.firsts.len() == self.lasts.len()
            && self.firsts.len() == self.owners.len()
            && self.firsts.is_sorted()
            && self.owners.iter().all(|owner| (*owner as usize) < owners)
    }

    /// Neighbours with one owner become one range.
    fn push(&mut self, first: A, last: A, owner: u32) {
        if let Some(end) = self.lasts.last_mut()
            && self.owners.last() == Some(&owner)
            && (*end).into().checked_add(1) == Some(first.into())
        {
            *end = last;
            return;
        }
        self.firsts.push(first);
        self.lasts.push(last);
        self.owners.push(owner);
    }

    /// Where ranges overlap, the one that starts later wins, as a more specific route does.
    fn settle(self) -> Self
    where
        A: Default + TryFrom<u128>,
    {
        if self.lasts.iter().zip(self.firsts.iter().skip(1)).all(|(last, next)| last < next) {
            return self;
        }
        let mut spans: Vec<Span<u32>> = self.spans().collect();
        spans.sort_by_key(|span| (span.first, std::cmp::Reverse(span.last)));
        let mut settled = Self::default();
        // The spans that are still open, innermost last, and the first address with no owner yet.
        let (mut open, mut next) = (Vec::<Span<u32>>::new(), Some(0));
        for span in spans.into_iter().map(Some).chain([None]) {
            while let (Some(inner), Some(from)) = (open.last().copied(), next)
                && span.is_none_or(|span| from < span.first)
            {
                let to = span.map_or(inner.last, |span| inner.last.min(span.first - 1));
                if let (Ok(first), Ok(last), true) = (from.try_into(), to.try_into(), from <= to) {
                    settled.push(first, last, inner.label);
                    next = to.checked_add(1);
                }
                if to == inner.last {
                    open.pop();
                }
            }
            next = span.map(|span| span.first);
            open.extend(span);
        }
        settled
    }
}

impl Table {
    pub fn new(columns: Columns) -> Result<Self> {
        let Columns { v4, v6, asns, countries, name_ends, names } = &columns;
        let is_sound = v4.is_sound(asns.len())
            && v6.is_sound(asns.len())
            && countries.len() == asns.len()
            && name_ends.len() == asns.len()
            && name_ends.is_sorted()
            && name_ends.iter().all(|end| names.is_char_boundary(*end as usize));
        ensure!(is_sound, "its columns do not agree");
        let mut v4_index = vec![0_u32; (1 << 16) + 1];
        for first in &v4.firsts {
            v4_index[(first >> 16) as usize + 1] += 1;
        }
        for block in 1..v4_index.len() {
            v4_index[block] += v4_index[block - 1];
        }
        Ok(Self { columns, v4_index })
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    pub fn ranges(&self) -> usize {
        self.columns.v4.firsts.len() + self.columns.v6.firsts.len()
    }

    pub fn find(&self, address: IpAddr) -> Option<Owner<'_>> {
        let owner = match address {
            IpAddr::V4(address) => {
                let block = (address.to_bits() >> 16) as usize;
                let starts = self.v4_index[block] as usize..self.v4_index[block + 1] as usize;
                self.columns.v4.owner(address.to_bits(), starts)
            }
            IpAddr::V6(address) => {
                self.columns.v6.owner(address.to_bits(), 0..self.columns.v6.firsts.len())
            }
        };
        Some(self.owner(owner? as usize))
    }

    fn owner(&self, index: usize) -> Owner<'_> {
        let Columns { asns, countries, name_ends, names, .. } = &self.columns;
        let start = index.checked_sub(1).map_or(0, |previous| name_ends[previous]);
        Owner {
            asn: Some(asns[index]).filter(|asn| *asn != 0),
            name: &names[start as usize..name_ends[index] as usize],
            country: Country::new(&countries[index]),
        }
    }

    /// The ranges of the owners that are chosen.
    pub fn spans(&self, is_chosen: impl Fn(Owner) -> bool) -> Vec<(Family, Span<u32>)> {
        let chosen: Vec<bool> =
            (0..self.columns.asns.len()).map(|index| is_chosen(self.owner(index))).collect();
        let v4 = self.columns.v4.spans().map(|span| (Family::V4, span));
        let v6 = self.columns.v6.spans().map(|span| (Family::V6, span));
        v4.chain(v6).filter(|(_, span)| chosen[span.label as usize]).collect()
    }

    /// Refuses a download that is more likely cut off than its publisher's intent.
    pub fn check_shrinkage(&self, new: &Self) -> Result<()> {
        // A table of the whole internet changes by far less than a fifth from week to week.
        let fifths = if self.ranges() >= 10_000 { 4 } else { 1 };
        ensure!(
            new.ranges() * 5 >= self.ranges() * fifths,
            "held back: {} ranges would replace {}; if that is right, run `bot-filter lists update \
             networks --force`",
            new.ranges(),
            self.ranges()
        );
        Ok(())
    }
}

/// Takes ranges in any order.
#[derive(Default)]
pub struct Builder {
    columns: Columns,
    owners: HashMap<(Option<u32>, Option<Country>), u32>,
}

impl Builder {
    pub fn add(&mut self, first: IpAddr, last: IpAddr, owner: Owner) -> Result<()> {
        ensure!(first <= last, "the range ends before it starts");
        if owner.asn.is_none() && owner.country.is_none() {
            return Ok(());
        }
        let Columns { v4, v6, asns, countries, name_ends, names } = &mut self.columns;
        ensure!(v4.firsts.len() + v6.firsts.len() < MAX_RANGES, "the limit is {MAX_RANGES} ranges");
        let next = u32::try_from(asns.len())?;
        let index = *self.owners.entry((owner.asn, owner.country)).or_insert(next);
        if index == next {
            asns.push(owner.asn.unwrap_or(0));
            countries.push(owner.country.map_or([0; 2], |country| country.0));
            names.push_str(&owner.name[..owner.name.floor_char_boundary(200)]);
            name_ends.push(u32::try_from(names.len())?);
        }
        match (first, last) {
            (IpAddr::V4(first), IpAddr::V4(last)) => v4.push(first.into(), last.into(), index),
            (IpAddr::V6(first), IpAddr::V6(last)) => v6.push(first.into(), last.into(), index),
            _ => anyhow::bail!("the range runs from IPv4 to IPv6"),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Table> {
        let columns = self.columns;
        ensure!(!columns.asns.is_empty(), "it names no network and no country");
        Table::new(Columns { v4: columns.v4.settle(), v6: columns.v6.settle(), ..columns })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// These straddle two blocks of the index.
    fn address(offset: u8) -> IpAddr {
        IpAddr::V4((0x0a00_ff80 + u32::from(offset)).into())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_table_agrees_with_a_naive_scan(ends in vec(any::<(u8, u8)>(), 1..8)) {
            let ranges: Vec<(u8, u8, u32)> =
                ends.iter().zip(1..).map(|((a, b), asn)| (*a.min(b), *a.max(b), asn)).collect();
            let mut builder = Builder::default();
            for (first, last, asn) in &ranges {
                let owner = Owner { asn: Some(*asn), name: "", country: None };
                builder.add(address(*first), address(*last), owner).unwrap();
            }
            let table = builder.finish().unwrap();
            for offset in 0..=255 {
                let holders = ranges.iter().filter(|(first, last, _)| (first..=last).contains(&&offset));
                let innermost = holders.max_by_key(|(first, last, _)| (*first, 255 - last));
                let found = table.find(address(offset)).and_then(|owner| owner.asn);
                prop_assert_eq!(found, innermost.map(|(.., asn)| *asn));
            }
        }
    }
}
