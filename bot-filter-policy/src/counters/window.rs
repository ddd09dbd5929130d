//! Counts one client's requests in a sliding period, whatever order they arrive in.
//!
//! Each request is kept at its own tick, and ticks are cut from the wall clock alone. So a count
//! depends only on which requests have arrived, and all that it counts fell within one period.
//! Forgetting a request can only lower a count.

use std::time::Duration;

use jiff::Timestamp;
use smallvec::SmallVec;

use crate::{
    request::made_at::{MAX_DELAY, MAX_LEAD},
    shards::Value,
    time::{Now, Rate},
};

/// Up to this count a tick is a millisecond.
pub const MAX_EXACT_COUNT: u32 = 32;
/// For a higher count. With a period of a minute, a tick is then the second that logs have.
const TICKS_PER_PERIOD: i64 = 60;
/// These hold two periods, which is all that a line that is one period late can need.
const MAX_SLOTS: usize = 128;
/// These take about as much memory as a client's place in the table.
const SLOTS_PER_PLACE: usize = 8;

/// A request, as a window takes it.
#[derive(Clone, Copy)]
pub struct Hit {
    pub at: Timestamp,
    /// Where only different requests count, this is the same for those that count as one.
    pub kind: Option<u32>,
}

/// A request that has reached a window's ceiling.
pub struct Reached {
    /// The requests of the period, with this one.
    pub count: u32,
    /// The time until the oldest of them leaves the period.
    pub wait: Duration,
}

#[derive(Clone, Copy)]
struct Slot {
    tick: i64,
    kind: u32,
    requests: u32,
}

/// How a rate's period is cut into ticks.
#[derive(Clone, Copy)]
struct Scale {
    tick_ms: i64,
    period_ticks: i64,
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Scale {
    fn of(rate: Rate) -> Self {
        let period = milliseconds(rate.period);
        let tick_ms =
            if rate.count.get() <= MAX_EXACT_COUNT { 1 } else { period / TICKS_PER_PERIOD };
        Self { tick_ms, period_ticks: period / tick_ms }
    }

    fn tick(self, time: Timestamp) -> i64 {
        time.as_millisecond().div_euclid(self.tick_ms)
    }
}

#[derive(Clone, Default)]
pub struct Window {
    /// They are in order of time.
    slots: SmallVec<[Slot; 1]>,
    /// The second in which the latest ban began. That ban has answered for all earlier requests.
    banned_in: Option<i64>,
    /// The second of the wall clock at which the uptime was zero. It moves when the clock is set.
    boot_second: i64,
    /// The second of the uptime after which no request, however late, can need what it holds.
    needed_until: u64,
}

impl Value for Window {
    fn places(&self) -> u64 {
        (1 + self.slots.capacity() / SLOTS_PER_PLACE) as u64
    }
}

fn boot_second(now: Now) -> i64 {
    now.wall.as_second() - now.uptime.as_secs().cast_signed()
}

impl Window {
    /// Counts a request, unless it would bring some period's count to `ceiling`.
    pub fn add(&mut self, rate: Rate, ceiling: u32, hit: Hit, now: Now) -> Result<(), Reached> {
        // A clock that was set back would lay new requests over the old ones.
        if self.boot_second.abs_diff(boot_second(now)) > 1 {
            *self = Self { boot_second: boot_second(now), ..Self::default() };
        }
        let memory = MAX_DELAY + 2 * rate.period;
        self.needed_until = (now.uptime + MAX_LEAD + memory).as_secs();
        if self.banned_in.is_some_and(|second| hit.at.as_second() < second) {
            return Ok(());
        }
        let scale = Scale::of(rate);
        let tick = scale.tick(hit.at);
        let index = self.slots.partition_point(|slot| slot.tick <= tick);
        // The fullest period that holds the request ends with it, or with a later one.
        let later = self.slots[index..].iter().map(|slot| slot.tick);
        for end in [tick].into_iter().chain(later).take_while(|end| end - tick < scale.period_ticks)
        {
            let slots = self.period_until(end, scale);
            let count = count_with(slots, hit);
            if count >= ceiling {
                let oldest = slots.first().map_or(tick, |slot| slot.tick.min(tick));
                let wait_ms = (oldest + scale.period_ticks - tick) * scale.tick_ms;
                return Err(Reached { count, wait: Duration::from_millis(wait_ms.unsigned_abs()) });
            }
        }
        self.insert(index, Slot { tick, kind: hit.kind.unwrap_or_default(), requests: 1 });
        if let Some(kind) = hit.kind {
            self.drop_repeats(kind, scale);
        }
        self.forget_before(scale.tick(now.wall) - milliseconds(memory) / scale.tick_ms);
        Ok(())
    }

    /// Undoes `add`.
    pub fn remove(&mut self, rate: Rate, hit: Hit) {
        let wanted = (Scale::of(rate).tick(hit.at), hit.kind.unwrap_or_default());
        if let Some(index) = self.slots.iter().rposition(|slot| (slot.tick, slot.kind) == wanted) {
            self.slots[index].requests -= 1;
            if self.slots[index].requests == 0 {
                self.slots.remove(index);
            }
        }
    }

    /// The count starts again with a ban.
    pub fn restart(&mut self, now: Now) {
        (self.slots, self.banned_in) = (SmallVec::new(), Some(now.wall.as_second()));
    }

    pub fn is_needed(&self, now: Now) -> bool {
        now.uptime.as_secs() <= self.needed_until
    }

    fn period_until(&self, end: i64, scale: Scale) -> &[Slot] {
        let first = self.slots.partition_point(|slot| slot.tick <= end - scale.period_ticks);
        &self.slots[first..self.slots.partition_point(|slot| slot.tick <= end)]
    }

    fn insert(&mut self, index: usize, new: Slot) {
        let has_room = self.slots.len() < MAX_SLOTS;
        match self.slots[..index].last_mut() {
            Some(slot) if (slot.tick, slot.kind) == (new.tick, new.kind) => slot.requests += 1,
            _ if has_room => self.slots.insert(index, new),
            _ if index > 0 => {
                self.slots.remove(0);
                self.slots.insert(index - 1, new);
            }
            _ => {}
        }
    }

    /// Of three requests of one kind within a period, the middle one changes no count. Dropping it
    /// keeps a client from pushing its other requests out by repeating one.
    fn drop_repeats(&mut self, kind: u32, scale: Scale) {
        let of_the_kind = self.slots.iter().enumerate().filter(|(_, slot)| slot.kind == kind);
        let ticks: SmallVec<[(usize, i64); 8]> =
            of_the_kind.map(|(index, slot)| (index, slot.tick)).collect();
        let mut threes = ticks.array_windows::<3>();
        if let Some([_, (middle, _), _]) =
            threes.find(|[(_, first), _, (_, last)]| last - first < scale.period_ticks)
        {
            self.slots.remove(*middle);
        }
    }

    fn forget_before(&mut self, tick: i64) {
        if self.slots.first().is_some_and(|slot| slot.tick < tick) {
            self.slots.retain(|slot| slot.tick >= tick);
        }
    }
}

fn count_with(slots: &[Slot], hit: Hit) -> u32 {
    let Some(kind) = hit.kind else {
        return 1 + slots.iter().map(|slot| slot.requests).sum::<u32>();
    };
    let mut kinds: SmallVec<[u32; 16]> = slots.iter().map(|slot| slot.kind).chain([kind]).collect();
    kinds.sort_unstable();
    kinds.dedup();
    kinds.len().try_into().unwrap_or(u32::MAX)
}
