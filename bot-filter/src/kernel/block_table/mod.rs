//! Builds the table of blocklists that `bot_filter_common::blocks` describes.
#![expect(clippy::cast_possible_truncation, reason = "the limit on prefixes keeps offsets small")]

mod hosts;
mod ipv4;
mod ipv6;
mod trie;
mod writer;

use bot_filter_common::{
    blocks::{Layout, PADDING},
    sieve::Sieve,
};
use fastrand::Rng;

use self::writer::Writer;
use super::tables::Layers;

pub struct Blocks {
    pub bytes: Vec<u8>,
    pub layout: Layout,
    pub sieve: Box<Sieve>,
}

/// `rng` chooses the hash functions. If a list's author knew them, the list could be made not to fit.
pub fn build(layers: &Layers, rng: &mut Rng) -> Blocks {
    let (mut writer, mut sieve) = (Writer::default(), bytemuck::zeroed_box());
    let v4 = ipv4::write(layers, &mut writer, &mut sieve, rng);
    let v6 = ipv6::write(layers, &mut writer, &mut sieve);
    let mut bytes = writer.into_bytes();
    let layout = Layout { length: bytes.len() as u32, v4, v6 };
    bytes.extend([0; PADDING]);
    Blocks { bytes, layout, sieve }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use bot_filter_common::{
        address::{V4, V6},
        blocks::find,
        counters::Source,
    };
    use ipnet::IpNet;

    use super::*;
    use crate::policy::{
        address::is_local,
        prefixes::{PrefixSet, number},
    };

    #[test]
    fn a_table_of_any_shape_agrees_with_the_lists() {
        for seed in 0..40 {
            let mut rng = Rng::with_seed(seed);
            let (is_v4, count) = (seed % 2 == 0, if seed < 2 { 40_000 } else { 400 });
            let bits = if is_v4 { 32 } else { 128 };
            let (base, shortest) =
                ([0, u128::MAX, rng.u128(..)][rng.usize(..3)], rng.u8(bits / 8 * 3..=bits));
            let mut prefix = |_| {
                let spread = if seed < 2 { 0 } else { 128 - rng.u8(1..=bits) };
                IpNet::new_assert(
                    address(base ^ rng.u128(..) >> spread, is_v4),
                    rng.u8(shortest.max(bits / 4 * 3 * u8::from(seed < 2))..=bits),
                )
                .trunc()
            };
            let lists: [PrefixSet; 2] = [(); 2].map(|()| (0..count).map(&mut prefix).collect());
            check(&lists, &format!("seed {seed}"));
        }
    }

    #[test]
    fn a_large_ipv6_list_that_is_mostly_of_one_length_is_hashed() {
        for length in [48, 64] {
            let mut rng = Rng::with_seed(length.into());
            // They are so close that some are neighbours, and some hold others.
            let mut prefix = |index| {
                let number = 0x2001_u128 << 112 | rng.u128(..1 << (152 - length));
                let length = if index % 10 == 0 { rng.u8(length - 4..=128) } else { length };
                IpNet::new_assert(number.to_be_bytes().into(), length).trunc()
            };
            let lists = [(); 2].map(|()| (0..40_000).map(&mut prefix).collect());
            let table = check(&lists, &format!("/{length}"));
            assert_eq!(table.layout.v6.hashed_length, u32::from(length));
        }
    }

    #[test]
    fn ipv4_hosts_of_any_pattern_are_named_among_ranges_and_take_little_room() {
        let mut rng = Rng::with_seed(0);
        let prefix = |number: u32, length| IpNet::new_assert(number.to_be_bytes().into(), length);
        // A step of 1 is a solid block, and a power of two is hard on a hash that only multiplies.
        for step in [1, 3, 256, 1 << 14, 0x9e37_79b9_u32] {
            let host = |index: u32| 0x0b00_0000_u32.wrapping_add(index.wrapping_mul(step));
            let mut list = |first| {
                let hosts = (first..first + 20_000).map(|index| prefix(host(index), 32));
                let range = |_| prefix(host(rng.u32(..30_000)), rng.u8(24..32)).trunc();
                hosts.chain((0..20).map(range)).collect()
            };
            let table = check(&[list(0), list(10_000)], &format!("step {step}"));
            assert!(table.bytes.len() < 700_000, "step {step}: {}", table.bytes.len());
        }
    }

    /// Builds the table, and asks it about both sides of each end of every prefix.
    fn check(lists: &[PrefixSet; 2], case: &str) -> Blocks {
        let layers = [(Source(4), &lists[0]), (Source(255), &lists[1])];
        let table = build(&layers, &mut Rng::with_seed(1));
        for prefix in lists.iter().flat_map(PrefixSet::prefixes) {
            let [first, last] = [prefix.network(), prefix.broadcast()].map(number);
            for edge in [first.wrapping_sub(1), first, last, last.wrapping_add(1)] {
                let edge = address(edge, prefix.addr().is_ipv4());
                let holder = layers
                    .iter()
                    .find(|(_, list)| list.covering(edge.into()).is_some() && !is_local(edge));
                let found = match edge {
                    IpAddr::V4(edge) => find(&*table.bytes, &table.layout, V4(edge.to_bits())),
                    IpAddr::V6(edge) => {
                        find(&*table.bytes, &table.layout, V6::from(edge.to_bits()))
                    }
                };
                assert_eq!(
                    found,
                    holder.map_or(Source::UNVERIFIED, |(source, _)| *source),
                    "{case}: {edge}"
                );
            }
        }
        table
    }

    fn address(number: u128, is_v4: bool) -> IpAddr {
        if is_v4 { (number as u32).to_be_bytes().into() } else { number.to_be_bytes().into() }
    }
}
