//! Builds the cuckoo hash table of single IPv4 hosts.
//!
//! Each host has one bucket on each side. When both are full, it takes the slot of another host,
//! which moves to its own other bucket. So no host is left over, and a look-up never has a third
//! place to try.

use bot_filter_common::{
    address::V4,
    blocks::ipv4::{Bucket, MIN_BUCKETS, Side},
    counters::Source,
};
use fastrand::Rng;

use super::writer::Writer;

/// Four slots in two buckets can be filled to about 89%, and take long to fill near that.
const HOSTS_PER_100_SLOTS: usize = 82;
const MAX_MOVES: usize = 500;

pub type Host = (V4, Source);
type Slots = [Option<Host>; 2];

/// Returns the number of buckets on a side, and the two sides. No host may come twice.
pub fn write(hosts: &[Host], writer: &mut Writer, rng: &mut Rng) -> (u32, [Side; 2]) {
    let mut buckets = ((hosts.len() * 100 / HOSTS_PER_100_SLOTS / 4) as u32).max(MIN_BUCKETS);
    loop {
        let mut table = Cuckoo::new(buckets, rng);
        if hosts.iter().all(|host| table.insert(*host, rng)) {
            return (buckets, [0, 1].map(|side| table.write(side, writer)));
        }
        // Other hash functions nearly always do, and more room makes sure that this ends.
        buckets += buckets / 32;
    }
}

struct Cuckoo {
    buckets: u32,
    sides: [Side; 2],
    slots: [Vec<Slots>; 2],
}

impl Cuckoo {
    fn new(buckets: u32, rng: &mut Rng) -> Self {
        Self {
            buckets,
            sides: [(); 2].map(|()| Side { factor: rng.u32(..) | 1, offset: 0 }),
            slots: [(); 2].map(|()| vec![Slots::default(); buckets as usize]),
        }
    }

    fn slots_of(&mut self, side: usize, address: V4) -> &mut Slots {
        let (index, _) = self.sides[side].locate(address, self.buckets);
        &mut self.slots[side][index as usize]
    }

    /// Returns false if some host has found no slot.
    fn insert(&mut self, mut homeless: Host, rng: &mut Rng) -> bool {
        for moves in 0..MAX_MOVES {
            for side in [0, 1] {
                let slots = self.slots_of(side, homeless.0);
                if let Some(free) = slots.iter_mut().find(|slot| slot.is_none()) {
                    *free = Some(homeless);
                    return true;
                }
            }
            // The sides take turns, so that a host is not put back where it has just been.
            let slot = &mut self.slots_of(moves % 2, homeless.0)[rng.usize(..2)];
            homeless = slot.replace(homeless).expect("the bucket is full");
        }
        false
    }

    fn write(&self, side: usize, writer: &mut Writer) -> Side {
        let word = |(address, source): Host| {
            let (_, key) = self.sides[side].locate(address, self.buckets);
            key | u32::from(source.0)
        };
        let bucket = |slots: &Slots| slots.map(|slot| slot.map_or(0, word));
        let buckets: Vec<Bucket> = self.slots[side].iter().map(bucket).collect();
        Side { offset: writer.add(&buckets), ..self.sides[side] }
    }
}
