//! Writes the flat tables in front of the ban maps, straight into the kernel's memory.
//!
//! `bot_filter_common::bans` has the invariants that every write here keeps.

use std::{
    mem::offset_of,
    os::fd::BorrowedFd,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::Result;
use bot_filter_common::{
    address::{Address, V4, V6},
    bans::{
        BanFront, BanKey, HOSTS, Header, LATEST_END, MAX_FILTER_BITS, RANGES, SLOTS_PER_BUCKET,
        SUBNETS, TABLE_WORDS, TICK_SHIFT,
    },
    sieve::Sieve,
};
use ipnet::IpNet;
use memmap2::{MmapOptions, MmapRaw};

use super::{maps::is_host, sys, tables::set_sieve_bits};
use crate::{
    policy::prefixes::{Family, number},
    system::clock,
};

/// With two bits for each key, this lets about one stranger in a hundred through the filter.
const KEYS_PER_FILTER_WORD: usize = 3;
/// A filter this small stays in the nearest cache, so it can have a word for each key.
const SMALL_FILTER_WORDS: usize = 1024;
/// With this much room, about one ban in a hundred finds its bucket full.
const SLOTS_PER_KEY: usize = 3;
const MIN_KEYS: usize = 256;

/// A banned prefix, and its end on the monotonic clock if it has one.
pub type Ban = (IpNet, Option<Duration>);

fn family_of(prefix: IpNet) -> Family {
    if prefix.addr().is_ipv4() { Family::V4 } else { Family::V6 }
}

/// The prefix's bit of `Header::kinds`, and its key if it has one.
fn classify(prefix: IpNet) -> (u64, Option<BanKey>) {
    fn of<A: Address>(address: A, prefix: IpNet) -> (u64, Option<BanKey>) {
        if is_host(prefix) {
            (HOSTS, Some(BanKey::host(address)))
        } else if u32::from(prefix.prefix_len()) == A::SUBNET_LENGTH {
            (SUBNETS, Some(BanKey::subnet(address)))
        } else {
            (RANGES, None)
        }
    }
    match prefix {
        IpNet::V4(range) => of(V4(range.addr().to_bits()), prefix),
        IpNet::V6(range) => of(V6::from(range.addr().to_bits()), prefix),
    }
}

/// The kernel's count of ticks, which a program reads far faster than any clock.
struct Ticks {
    length: Duration,
    /// The count was at least this at `uptime`.
    count: u64,
    uptime: Duration,
}

impl Ticks {
    fn now() -> Result<Self> {
        // The count is read first, so that a delay here can only make an end earlier.
        let (count, length) = sys::kernel_ticks()?;
        Ok(Self { length, count, uptime: clock::now().uptime })
    }

    /// The last whole step of time before the deadline. The maps answer for the rest.
    fn end(&self, deadline: Option<Duration>) -> u64 {
        let Some(deadline) = deadline else { return LATEST_END };
        let left = deadline.saturating_sub(self.uptime).as_nanos() / self.length.as_nanos();
        let tick = self.count.saturating_add(left.try_into().unwrap_or(u64::MAX));
        (tick >> TICK_SHIFT).saturating_sub(1)
    }
}

pub struct BanFrontWriter {
    memory: MmapRaw,
    /// What was last written.
    header: Header,
    /// How many hosts and subnets each family has had since the tables were built.
    keys: [usize; 2],
    /// Bans that have gone since then, and whose bits only cost time.
    stale: usize,
}

impl BanFrontWriter {
    pub fn open(map: BorrowedFd) -> Result<Self> {
        let memory = MmapOptions::new().len(size_of::<BanFront>()).map_raw(&map)?;
        Ok(Self { memory, header: bytemuck::Zeroable::zeroed(), keys: [0; 2], stale: 0 })
    }

    /// The words from this many bytes into the `BanFront`.
    fn words(&self, offset: usize) -> &[AtomicU64] {
        #[expect(unsafe_code, reason = "memory that the kernel's programs read too")]
        // SAFETY: the mapping starts at a page, is this long and lives as long as `self`. All
        // access to it is atomic.
        let all = unsafe {
            std::slice::from_raw_parts(self.memory.as_ptr().cast(), size_of::<BanFront>() / 8)
        };
        &all[offset / 8..]
    }

    fn store(&self, offset: usize, values: &[u64]) {
        for (word, value) in self.words(offset).iter().zip(values) {
            word.store(*value, Ordering::Release);
        }
    }

    fn table(&self, family: usize) -> &[AtomicU64] {
        &self.words(offset_of!(BanFront, tables))[family * TABLE_WORDS..][..TABLE_WORDS]
    }

    /// Call it before the maps lose the ban.
    pub fn remove(&mut self, prefix: IpNet) {
        self.stale += 1;
        if let (_, Some(key)) = classify(prefix) {
            self.set_slot(key, None);
        }
    }

    /// Call it once the maps have the bans. `all` gives the `in_force` bans, with these among them.
    pub fn add<All: Iterator<Item = Ban>>(
        &mut self,
        bans: &[Ban],
        in_force: usize,
        all: impl Fn() -> All,
    ) -> Result<()> {
        for (prefix, _) in bans {
            self.keys[family_of(*prefix) as usize] += usize::from(classify(*prefix).1.is_some());
        }
        let has_outgrown = sizes(self.keys) != (self.header.filter_shift, self.header.table_shifts);
        if has_outgrown || self.stale * 8 > in_force {
            return self.rebuild(all);
        }
        let (ticks, mut ranges) = (Ticks::now()?, None);
        for &(prefix, deadline) in bans {
            let (kind, key) = classify(prefix);
            self.header.kinds[family_of(prefix) as usize] |= kind;
            let Some(key) = key else {
                add_range(ranges.get_or_insert_with(bytemuck::zeroed_box), prefix);
                continue;
            };
            self.set_slot(key, Some(ticks.end(deadline)));
            let filters = self.words(offset_of!(BanFront, filters));
            filters[key.filter_word(self.header.filter_shift)]
                .fetch_or(key.filter_bits(), Ordering::Release);
        }
        if let Some(ranges) = ranges {
            for (word, bits) in
                self.words(offset_of!(BanFront, ranges)).iter().zip(words_of(&ranges))
            {
                word.fetch_or(bits, Ordering::Release);
            }
        }
        self.publish_header();
        Ok(())
    }

    fn rebuild<All: Iterator<Item = Ban>>(&mut self, all: impl Fn() -> All) -> Result<()> {
        let ticks = Ticks::now()?;
        let (mut keys, mut kinds) = ([0; 2], [0; 2]);
        let mut ranges: Box<Sieve> = bytemuck::zeroed_box();
        for (prefix, _) in all() {
            let (family, (kind, key)) = (family_of(prefix) as usize, classify(prefix));
            kinds[family] |= kind;
            match key {
                Some(_) => keys[family] += 1,
                None => add_range(&mut ranges, prefix),
            }
        }
        let (filter_shift, table_shifts) = sizes(keys);
        (self.header, self.keys, self.stale) =
            (Header { kinds, filter_shift, table_shifts, ..self.header }, keys, 0);

        // While the tables are empty, or the header is still the old one, the maps answer.
        for word in self.table(V4::FAMILY).iter().chain(self.table(V6::FAMILY)) {
            word.store(0, Ordering::Release);
        }
        let mut filter = vec![0; 1 << (63 - filter_shift)];
        let start = filter.len();
        for (prefix, deadline) in all() {
            if let (_, Some(key)) = classify(prefix) {
                filter[key.filter_word(filter_shift) - start] |= key.filter_bits();
                self.set_slot(key, Some(ticks.end(deadline)));
            }
        }
        self.store(offset_of!(BanFront, filters) + start * 8, &filter);
        self.store(offset_of!(BanFront, ranges), &words_of(&ranges).collect::<Vec<_>>());
        self.publish_header();
        Ok(())
    }

    /// The sizes go first, so that a program that sees a first ban also sees where to look.
    fn publish_header(&self) {
        let (header, Header { kinds, filter_shift, table_shifts, .. }) =
            (offset_of!(BanFront, header), self.header);
        self.store(header + offset_of!(Header, filter_shift), &[filter_shift]);
        self.store(header + offset_of!(Header, table_shifts), &table_shifts);
        self.store(header + offset_of!(Header, kinds), &kinds);
    }

    /// Empties the key's slot if there is no end. A key that finds no room is left to the maps.
    fn set_slot(&self, key: BanKey, end: Option<u64>) {
        let bucket = &self.table(key.family)[key.bucket(self.header.table_shifts[key.family])..];
        let read = |word: usize| bucket.get(word).map_or(0, |word| word.load(Ordering::Relaxed));
        let own =
            (0..SLOTS_PER_BUCKET).find(|slot| key.owns(read(*slot), read(slot + SLOTS_PER_BUCKET)));
        let Some(slot) = own.or_else(|| (0..SLOTS_PER_BUCKET).find(|slot| read(*slot) == 0)) else {
            return;
        };
        if key.has_whole_key() {
            bucket[slot + SLOTS_PER_BUCKET].store(key.hash, Ordering::Release);
        }
        bucket[slot].store(end.map_or(0, |end| key.slot(end)), Ordering::Release);
    }
}

/// The `filter_shift` and `table_shifts` for so many keys.
fn sizes(keys: [usize; 2]) -> (u64, [u64; 2]) {
    let bits = |words: usize, max_words: usize| {
        u64::from(words.next_power_of_two().min(max_words).ilog2())
    };
    let all_keys = (keys[0] + keys[1]).max(MIN_KEYS);
    let filter_words = (all_keys / KEYS_PER_FILTER_WORD).max(all_keys.min(SMALL_FILTER_WORDS));
    let table_words = |family: usize| (keys[family].max(MIN_KEYS) * SLOTS_PER_KEY) << family;
    (
        63 - bits(filter_words, 1 << MAX_FILTER_BITS),
        [0, 1].map(|family| 64 - bits(table_words(family), TABLE_WORDS)),
    )
}

fn add_range(sieve: &mut Sieve, prefix: IpNet) {
    set_sieve_bits(sieve, family_of(prefix), number(prefix.network()), number(prefix.broadcast()));
}

fn words_of(sieve: &Sieve) -> impl Iterator<Item = u64> {
    bytemuck::bytes_of(sieve).as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_ends_shortly_before_its_ban_at_each_tick_rate() {
        for rate in [100, 250, 300, 1000] {
            let (length, uptime) = (Duration::from_secs(1) / rate, Duration::from_secs(77));
            let ticks = Ticks { length, count: (1 << 32) + 12_345, uptime };
            for seconds in [0, 1, 10, 86_400] {
                let end = ticks.end(Some(uptime + Duration::from_secs(seconds)));
                let key = BanKey::host(V4(0x0b00_0001));
                let holds_at = |tick: u64| {
                    key.is_in_bucket(
                        tick >> TICK_SHIFT,
                        |slot| if slot == 2 { key.slot(end) } else { 0 },
                    )
                };
                let deadline = ticks.count + seconds * u64::from(rate);
                assert!(
                    !holds_at(deadline) && holds_at(deadline - (2 << TICK_SHIFT)),
                    "{rate} {seconds}"
                );
            }
        }
    }
}
