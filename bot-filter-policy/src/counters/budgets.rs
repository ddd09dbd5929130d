//! Every rule's budget, and how many of its challenges were solved.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use foldhash::HashMap;

use super::budget::Budget;
use crate::{
    identity::passes::pass::Pass,
    shards::{Shards, Value, locked},
    time::{Now, Rate},
};

/// A pass that is first seen later than this counts as no solution. So neither a restart nor a full
/// table makes old passes count again.
const SOLVED_WITHIN: Duration = Duration::from_mins(5);
const TRACKED_PASSES: usize = 50_000;

impl Value for bool {}

/// A budget as its rule names it.
#[derive(Clone, Copy)]
pub struct BudgetOf<'a> {
    pub name: &'a Arc<str>,
    pub rate: Rate,
}

struct WatchedBudget {
    budget: Budget,
    /// What the operator was last told.
    was_over: bool,
}

pub struct Budgets {
    /// By the rule's name, so that they outlast a change of its rate.
    entries: Mutex<HashMap<Arc<str>, WatchedBudget>>,
    /// Whether a pass, by its id, has counted as a solution.
    seen: Shards<u64, bool>,
    /// By the name of the rule that first saw each pass.
    solved: Mutex<HashMap<Arc<str>, u64>>,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { entries: <_>::default(), seen: Shards::new(TRACKED_PASSES), solved: <_>::default() }
    }
}

impl Budgets {
    pub(super) fn update<T>(
        &self,
        rule: BudgetOf,
        uptime: Duration,
        change: impl FnOnce(&mut Budget) -> T,
    ) -> T {
        let mut entries = locked(&self.entries);
        let entry = entries.entry(rule.name.clone()).or_insert_with(|| WatchedBudget {
            budget: Budget::new(rule.rate, uptime),
            was_over: false,
        });
        entry.budget.set_rate(rule.rate, uptime);
        change(&mut entry.budget)
    }

    pub fn is_over(&self, rule: &str, now: Now) -> bool {
        locked(&self.entries).get(rule).is_some_and(|entry| entry.budget.is_over(now.uptime))
    }

    /// Returns the rules whose surge has begun or ended since the last call, and whether it is on.
    pub fn changes(&self, now: Now) -> Vec<(Arc<str>, bool)> {
        let mut changes = Vec::new();
        locked(&self.entries).retain(|name, entry| {
            let is_over = entry.budget.is_over(now.uptime);
            if std::mem::replace(&mut entry.was_over, is_over) != is_over {
                changes.push((name.clone(), is_over));
            }
            !entry.budget.is_idle(now.uptime)
        });
        changes
    }

    pub(super) fn note_pass(&self, rule: &Arc<str>, pass: Pass, now: Now) {
        if pass.age(now.wall) < SOLVED_WITHIN
            && !self.seen.update(pass.id, |seen| std::mem::replace(seen, true))
        {
            *locked(&self.solved).entry(rule.clone()).or_default() += 1;
        }
    }

    pub fn solved(&self, rule: &str) -> u64 {
        locked(&self.solved).get(rule).copied().unwrap_or_default()
    }
}
