//! Puts a stream that is nearly in order of time into order, in bounded memory.
//!
//! Items wait here, and the earliest leaves first. One that comes after a later one has left waits for
//! the next round, which starts when nothing else is left. So each round is in order, and a stream
//! whose items are all near enough to their place has only one.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use jiff::Timestamp;

/// Moving this many items in the queue is still quicker than the heap.
const NEAR: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub round: u64,
    pub time: Timestamp,
    /// Items of one time keep the order in which they came.
    pub arrival: u64,
    /// Where the caller keeps the item.
    pub slot: usize,
}

#[derive(Default)]
pub struct Order {
    /// Nearly all come near their place, and a queue is much quicker than a heap.
    queue: VecDeque<Turn>,
    others: BinaryHeap<Reverse<Turn>>,
    latest_to_leave: Option<Turn>,
    arrivals: u64,
    /// How many came too late for their round.
    pub late: u64,
}

impl Order {
    pub fn len(&self) -> usize {
        self.queue.len() + self.others.len()
    }

    pub fn push(&mut self, time: Timestamp, slot: usize) {
        let is_late = self.latest_to_leave.is_some_and(|left| time < left.time);
        let round = self.latest_to_leave.map_or(0, |left| left.round) + u64::from(is_late);
        let turn = Turn { round, time, arrival: self.arrivals, slot };
        self.arrivals += 1;
        self.late += u64::from(is_late);
        if self.queue.back().is_none_or(|last| *last < turn) {
            return self.queue.push_back(turn);
        }
        let (mut first, mut end) = (self.queue.len().saturating_sub(NEAR), self.queue.len());
        if first > 0 && turn < self.queue[first] {
            return self.others.push(Reverse(turn));
        }
        // A `VecDeque` has no binary search of a part of it.
        while first < end {
            let middle = first.midpoint(end);
            (first, end) =
                if self.queue[middle] < turn { (middle + 1, end) } else { (first, middle) };
        }
        self.queue.insert(first, turn);
    }

    /// The slots of the items that will probably leave next.
    pub fn next_slots(&self) -> impl Iterator<Item = usize> {
        self.queue.iter().map(|turn| turn.slot)
    }

    pub fn pop(&mut self) -> Option<Turn> {
        let is_first =
            |next: &mut Turn| self.others.peek().is_none_or(|Reverse(other)| *next < *other);
        let turn = self.queue.pop_front_if(is_first).or_else(|| Some(self.others.pop()?.0))?;
        self.latest_to_leave = Some(turn);
        Some(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(seed: u64, items: u16, held: u16, spread: u16) {
        let (mut random, mut order) = (fastrand::Rng::with_seed(seed), Order::default());
        let mut left = Vec::new();
        for slot in 0..items {
            let second = i64::from(slot) + random.i64(0..spread.into());
            order.push(Timestamp::from_second(second).unwrap(), slot.into());
            if order.len() > held.into() {
                left.extend(order.pop());
            }
        }
        left.extend(std::iter::from_fn(|| order.pop()));
        assert!(left.len() == usize::from(items) && left.is_sorted(), "seed {seed}");
        assert_eq!(order.late > 0, spread > held, "seed {seed}");
    }

    #[test]
    fn nothing_is_lost_and_each_round_is_in_order() {
        for seed in 0..200 {
            check(seed, 300, 20, if seed % 2 == 0 { 20 } else { 200 });
        }
        // These are far enough from their places to reach the heap.
        for seed in 0..20 {
            check(seed, 3000, 600, if seed % 2 == 0 { 600 } else { 2000 });
        }
    }
}
