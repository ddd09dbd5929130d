//! The turns that each pass has saved. Only a pass that has lost some takes any room.
//!
//! The invariant: a turn that has been spent is never there again, however full the table is.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::clock::{Clock, MAX_SAVED};
use crate::identity::passes::pass::Pass;

const MAX_PASSES: usize = 50_000;

/// A pass's time and id, so that the youngest sorts last.
type Key = (Timestamp, u64);

/// Stands for the passes that the table had no room for.
#[derive(Clone, Copy)]
struct Forgotten {
    /// No pass before this one has been forgotten.
    oldest: Key,
    spent_until: f64,
}

pub struct Turns {
    pub clock: Clock,
    /// The reading of the clock up to which each pass has spent what it earned.
    spent_until: BTreeMap<Key, f64>,
    forgotten: Option<Forgotten>,
    /// The reading at which a search for passes that have saved up again is next worth its time.
    next_tidying: f64,
}

fn key(pass: Pass) -> Key {
    (pass.issued, pass.id)
}

impl Turns {
    pub fn new(uptime: Duration) -> Self {
        let (clock, spent_until) = (Clock::new(uptime), BTreeMap::new());
        Self { clock, spent_until, forgotten: None, next_tidying: 0.0 }
    }

    pub fn has_spent_any(&self, pass: Pass) -> bool {
        self.spent(pass).is_some()
    }

    fn spent(&self, pass: Pass) -> Option<f64> {
        let forgotten = self.forgotten.filter(|forgotten| forgotten.oldest <= key(pass));
        self.spent_until.get(&key(pass)).copied().or(forgotten.map(|all| all.spent_until))
    }

    pub fn saved(&self, pass: Pass, now: Timestamp) -> f64 {
        let at_issue = self.clock.reading_before(pass.age(now));
        let since = self.spent(pass).map_or(at_issue, |spent| spent.max(at_issue));
        (self.clock.reading() - since).min(MAX_SAVED)
    }

    /// The pass now has this many turns left.
    pub fn leave(&mut self, pass: Pass, turns: f64) {
        self.spent_until.insert(key(pass), self.clock.reading() - turns);
        self.forget_the_recovered();
        if self.spent_until.len() > MAX_PASSES
            && let Some((youngest, spent_until)) = self.spent_until.pop_last()
        {
            let others = self.forgotten.unwrap_or(Forgotten { oldest: youngest, spent_until });
            self.forgotten = Some(Forgotten {
                oldest: others.oldest.min(youngest),
                spent_until: others.spent_until.max(spent_until),
            });
        }
    }

    /// A pass that has saved all that it can is the same as one that was never served.
    fn forget_the_recovered(&mut self) {
        let reading = self.clock.reading();
        if reading >= self.next_tidying {
            self.next_tidying = reading + MAX_SAVED / 2.0;
            self.spent_until.retain(|_, spent| *spent > reading - MAX_SAVED);
            self.forgotten.take_if(|forgotten| forgotten.spent_until <= reading - MAX_SAVED);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::passes::pass::PassKind;

    #[test]
    fn a_full_table_gives_no_turn_back_and_costs_older_passes_nothing() {
        let now = Timestamp::constant(1_800_000_000, 0);
        let pass = |id, hours| Pass {
            id,
            issued: now - Duration::from_hours(hours),
            kind: PassKind::Solved,
        };
        let (mut turns, swarm) = (Turns::new(Duration::ZERO), 0..2 * MAX_PASSES as u64);
        swarm.clone().for_each(|id| turns.leave(pass(id, 1), 0.0));
        assert_eq!(turns.spent_until.len(), MAX_PASSES);
        assert!(swarm.clone().all(|id| turns.saved(pass(id, 1), now) <= 0.0));
        assert!(turns.saved(pass(0, 2), now) >= MAX_SAVED);

        turns.clock.advance(1.0, Duration::from_mins(1));
        turns.leave(pass(0, 2), 0.0);
        assert!(turns.spent_until.len() == 1 && turns.forgotten.is_none());
    }
}
