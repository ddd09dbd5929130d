//! Counts what each rule does.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    control::RuleCount,
    policy::{
        bans::cause::BanCause,
        counters::Budgets,
        rules::{Rule, RuleAction},
    },
    system::sync::locked,
};

/// The action that a logged request is counted under when it matches a rule but can earn no ban.
pub const SPARED: &str = "spared";
/// The action for a request that one of the rule's bans has stopped, or would have but for the dry run.
pub const BLOCKED: &str = "blocked";
/// The action for a new pass that has come to the rule.
const SOLVED: &str = "solved";

/// Whether something was done, or would have been but for a dry run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Enforced,
    DryRun,
}

impl Mode {
    pub fn of(is_dry_run: bool) -> Self {
        if is_dry_run { Self::DryRun } else { Self::Enforced }
    }
}

type ByAction = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct RuleCounts(Mutex<BTreeMap<(Arc<str>, Mode), ByAction>>);

impl RuleCounts {
    /// Does nothing unless the cause is a rule.
    pub fn count_ban(&self, cause: &BanCause, mode: Mode) {
        if let Some(rule) = cause.rule() {
            self.count(rule, mode, if mode == Mode::DryRun { "would-ban" } else { "ban" });
        }
    }

    pub fn count(&self, rule: &Arc<str>, mode: Mode, action: &'static str) {
        *locked(&self.0).entry((rule.clone(), mode)).or_default().entry(action).or_default() += 1;
    }

    /// What one rule has done in one mode.
    pub fn of(&self, rule: &Arc<str>, mode: Mode) -> ByAction {
        locked(&self.0).get(&(rule.clone(), mode)).cloned().unwrap_or_default()
    }

    /// What a rule can do is there from the start, since Prometheus misses the step that makes a series.
    pub fn counts(&self, rules: &[Rule], budgets: &Budgets) -> Vec<RuleCount> {
        let mut counts: BTreeMap<(Arc<str>, &str), u64> = BTreeMap::new();
        for ((rule, _), by_action) in &*locked(&self.0) {
            for (action, count) in by_action {
                *counts.entry((rule.clone(), action)).or_default() += count;
            }
        }
        for rule in rules {
            let actions: &[&str] = match rule.action {
                RuleAction::Allow => &[],
                RuleAction::Limit(_) => &["limit"],
                RuleAction::Refuse => &["limit", "refuse"],
                RuleAction::Ban { .. } => &["ban", BLOCKED, "limit", "refuse"],
                RuleAction::Challenge { .. } => &["challenge", "limit"],
                RuleAction::Budget(_) => &["challenge", "limit", "wait"],
            };
            if rule.challenges() {
                counts.insert((rule.name.clone(), SOLVED), budgets.solved(&rule.name));
            }
            for action in actions {
                counts.entry((rule.name.clone(), action)).or_default();
            }
        }
        let count = |((rule, action), count): ((Arc<str>, &str), u64)| RuleCount {
            rule: rule.to_string(),
            action: action.into(),
            count,
        };
        counts.into_iter().map(count).collect()
    }
}
