//! Rules out most rules with one pass over a request's path, and one over its User-Agent.

use aho_corasick::{AhoCorasick, AhoCorasickBuilder, AhoCorasickKind};
use anyhow::Result;

use super::rule::Rule;
use crate::{request::path::Pattern, rule_set::RuleSet};

/// A DFA is the quickest kind of search, but takes about 256 bytes for each byte of its words.
const MAX_BYTES_FOR_A_DFA: usize = 4096;

/// Finds the rules of which a text holds some word.
#[derive(Debug)]
pub struct WordIndex {
    /// `None` if no rule has a word.
    search: Option<AhoCorasick>,
    /// The rule of each word.
    rules: Vec<usize>,
    /// The rules that need no word.
    always: RuleSet,
}

impl WordIndex {
    pub fn of_patterns(rules: &[Rule], patterns_of: fn(&Rule) -> &[Pattern]) -> Result<Self> {
        Self::new(
            rules,
            |rule| patterns_of(rule).iter().map(Pattern::longest_part).collect(),
            // A path is too short for a prefilter to pay.
            AhoCorasick::builder().prefilter(false),
        )
    }

    pub fn of_agents(rules: &[Rule]) -> Result<Self> {
        Self::new(
            rules,
            |rule| rule.agents.iter().map(String::as_bytes).collect(),
            AhoCorasick::builder().ascii_case_insensitive(true),
        )
    }

    /// A rule with no words, or with an empty one, is found in every text.
    fn new(
        rules: &[Rule],
        words_of: impl Fn(&Rule) -> Vec<&[u8]>,
        builder: &mut AhoCorasickBuilder,
    ) -> Result<Self> {
        let mut index = Self { search: None, rules: Vec::new(), always: RuleSet::default() };
        let mut words = Vec::new();
        for (rule, own) in rules.iter().map(words_of).enumerate() {
            if own.is_empty() || own.iter().any(|word| word.is_empty()) {
                index.always.add(rule);
            } else {
                index.rules.extend(own.iter().map(|_| rule));
                words.extend(own);
            }
        }
        if words.iter().map(|word| word.len()).sum::<usize>() <= MAX_BYTES_FOR_A_DFA {
            builder.kind(Some(AhoCorasickKind::DFA));
        }
        if !words.is_empty() {
            index.search = Some(builder.build(words)?);
        }
        Ok(index)
    }

    /// Keeps those of `rules` that are found, and searches only if one of them needs a word.
    pub fn narrow(&self, rules: RuleSet, text: &[u8]) -> RuleSet {
        if self.always.clone().and(&rules) == rules { rules } else { rules.and(&self.find(text)) }
    }

    pub fn find(&self, text: &[u8]) -> RuleSet {
        let mut found = self.always.clone();
        if let Some(search) = &self.search {
            for word in search.find_overlapping_iter(text) {
                found.add(self.rules[word.pattern()]);
            }
        }
        found
    }
}
