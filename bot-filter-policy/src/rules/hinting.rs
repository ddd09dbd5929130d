//! The rules, sorted once by what they mean for hints.

use super::rule::{Rule, RuleAction, RuleSettings};
use crate::{request::Seen, rule_set::RuleSet};

#[derive(Debug)]
pub struct Hinting {
    /// Those that can stop or count a request at `/check`.
    pub checked: RuleSet,
    /// Of those, the ones that withhold the hint from the targets that they fit.
    pub by_target: RuleSet,
    /// Of those, the ones that leave their User-Agents no hint, whatever the target.
    pub withholding: RuleSet,
}

impl Hinting {
    pub fn new(rules: &[Rule], settings: &RuleSettings) -> Self {
        let checked_and = |is_chosen: fn(&Rule) -> bool| {
            let is_in = |index: &usize| {
                let rule = &rules[*index];
                rule.action != RuleAction::Allow
                    && rule.applies_where(Seen::AtCheck, settings)
                    && is_chosen(rule)
            };
            (0..rules.len()).filter(is_in).collect()
        };
        Self {
            checked: checked_and(|_| true),
            by_target: checked_and(Rule::is_hinted_by_target),
            withholding: checked_and(|rule| {
                let fits_every_target =
                    rule.paths.is_empty() && rule.exceptions.is_empty() && rule.hosts.is_empty();
                fits_every_target || !rule.is_hinted_by_target()
            }),
        }
    }
}
