//! Whether a request's path fits a rule's `path` and `except`.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::rule::{Distinct, Rule, RuleAction};
use crate::request::path::Path;

/// The paths that a server could take a target for. Servers disagree on escapes such as `%2F`.
#[derive(Default)]
pub struct Readings<'a> {
    resolved: Path<'a>,
    /// `None` if the target has no such escape.
    decoded: Option<Path<'a>>,
}

impl<'a> Readings<'a> {
    pub fn of(target: &'a str) -> Self {
        Self { resolved: Path::resolved(target), decoded: Path::fully_resolved(target) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Path<'a>> {
        [&self.resolved].into_iter().chain(&self.decoded)
    }

    /// Either reading stops a request, and only both together let it off.
    pub fn fit(&self, rule: &Rule, may_be_excepted: bool) -> bool {
        let has_the_path = |path| rule.paths.is_empty() || pattern_of(rule, path).is_some();
        let is_excepted = |path| may_be_excepted && is_excepted(rule, path);
        if rule.action == RuleAction::Allow {
            self.iter().all(has_the_path) && !self.iter().any(is_excepted)
        } else {
            self.iter().any(has_the_path) && !self.iter().all(is_excepted)
        }
    }

    /// Whether `except-query` or `forms` lets off a request that fits the rule.
    pub fn are_let_off(&self, rule: &Rule, only_reads: bool) -> bool {
        let is_let_off = |path: &Path| {
            rule.query_exceptions.iter().any(|exception| exception.matches(path))
                || !only_reads && rule.forms.iter().any(|form| form.matches(&path.without_query()))
        };
        self.iter().all(is_let_off)
    }

    /// A number that is the same for the requests that count as one.
    #[expect(clippy::cast_possible_truncation, reason = "a collision only lowers a count")]
    pub fn kind(&self, rule: &Rule, distinct: Distinct) -> u32 {
        match distinct {
            Distinct::Path => {
                FixedState::default().hash_one(self.resolved.without_query().as_bytes()) as u32
            }
            Distinct::Pattern => {
                self.iter().find_map(|path| pattern_of(rule, path)).unwrap_or_default() as u32
            }
        }
    }
}

/// The index of the first of the rule's patterns that matches.
fn pattern_of(rule: &Rule, path: &Path) -> Option<usize> {
    let path = if rule.ignores_query { &path.without_query() } else { path };
    rule.paths.iter().position(|pattern| pattern.matches(path))
}

fn is_excepted(rule: &Rule, path: &Path) -> bool {
    if rule.exceptions.is_empty() {
        return false;
    }
    let path = path.without_query();
    rule.exceptions.iter().any(|exception| exception.matches(&path))
}
