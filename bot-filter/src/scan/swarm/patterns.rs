//! Finds a few path patterns that cover what a swarm asks for, and little else.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::policy::{
    request::path::{Path, Pattern},
    rules::{Recipe, Rule, RuleAction},
};
use strum::VariantArray;

const MAX_OWN_PATTERNS: usize = 12;
/// A pattern has to cover one in this many of the swarm's requests.
const MIN_SHARE: usize = 100;
/// Only this many of the commonest candidates are tried on every request.
const MAX_CANDIDATES: usize = 60;
const MAX_WORD_BYTES: usize = 40;
/// These match every deep page.
const LAST_RESORT: [&str; 2] = ["/*/", "/*?"];

pub struct Cover {
    pub patterns: Vec<Pattern>,
    /// The recipe's rule that covers over half of the swarm, if one does. It knows what to leave out.
    pub recipe: Option<Rule>,
}

fn matching<'a, 'p>(pattern: &Pattern, paths: &[&'a Path<'p>]) -> Vec<&'a Path<'p>> {
    paths.iter().copied().filter(|path| pattern.matches(path)).collect()
}

/// A swarm walks a site's links, so it asks for most of its pages once. Visitors share theirs.
fn mostly_differ(paths: &[&Path]) -> bool {
    let distinct: HashSet<&[u8]> = paths.iter().map(|path| path.as_bytes()).collect();
    distinct.len() * 2 > paths.len()
}

/// `others` are the deep pages that everyone else asked for.
pub fn cover(swarm: &[Path], others: &[Path]) -> Cover {
    let (mut left, others): (Vec<&Path>, Vec<&Path>) =
        (swarm.iter().collect(), others.iter().collect());
    let least = (swarm.len() / MIN_SHARE).max(1);
    let mut cover = Cover { patterns: Vec::new(), recipe: best_recipe(swarm) };
    let mut take = |pattern: Pattern, left: &mut Vec<&Path>| {
        let covered = matching(&pattern, left);
        let is_worth_it = covered.len() >= least && mostly_differ(&covered);
        if covered.len() >= least {
            left.retain(|path| !pattern.matches(path));
        }
        cover.patterns.extend(is_worth_it.then_some(pattern));
    };
    for pattern in cover.recipe.iter().flat_map(|rule| &rule.paths) {
        take(pattern.clone(), &mut left);
    }
    for _ in 0..MAX_OWN_PATTERNS {
        let Some(pattern) = best_candidate(&left, &others, least) else { break };
        take(pattern, &mut left);
    }
    if left.len() * 2 > swarm.len() {
        for text in LAST_RESORT {
            take(Pattern::new(text.as_bytes()), &mut left);
        }
    }
    cover
}

fn best_recipe(swarm: &[Path]) -> Option<Rule> {
    let rules = Recipe::VARIANTS.iter().flat_map(|recipe| recipe.rules().unwrap_or_default());
    let budgets =
        rules.filter(|rule| matches!(rule.action, RuleAction::Budget(_)) && rule.agents.is_empty());
    let covered = |rule: &Rule| {
        swarm.iter().filter(|path| rule.paths.iter().any(|pattern| pattern.matches(path))).count()
    };
    let (most, rule) =
        budgets.map(|rule| (covered(&rule), rule)).max_by_key(|(count, _)| *count)?;
    (most * 2 > swarm.len()).then_some(rule)
}

/// The pattern that covers the most of `left`, weighed by how much of `others` it leaves alone.
fn best_candidate(left: &[&Path], others: &[&Path], least: usize) -> Option<Pattern> {
    let mut counts = BTreeMap::<String, usize>::new();
    for text in left.iter().flat_map(|path| candidates(path)) {
        *counts.entry(text).or_default() += 1;
    }
    let mut commonest: Vec<_> = counts.into_iter().filter(|(_, count)| *count >= least).collect();
    commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let scored = commonest.into_iter().take(MAX_CANDIDATES).map(|(text, count)| {
        let pattern = Pattern::new(text.as_bytes());
        let spared = others.len() - matching(&pattern, others).len();
        // Of two that do as well, the one that starts with no wildcard and says more is the safer.
        ((count * (spared + 1), !text.starts_with("/*"), text.len()), pattern)
    });
    scored.max_by_key(|(score, _)| *score).map(|(_, pattern)| pattern)
}

/// Only plain words go in a pattern, so no client can write anything else into the printed rule.
fn is_a_word(text: &str) -> bool {
    text.len() <= MAX_WORD_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// The patterns that name one part of a target: a folder, the page of a query, or a parameter.
fn candidates(path: &Path) -> BTreeSet<String> {
    let target = String::from_utf8_lossy(path.as_bytes());
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let mut found = BTreeSet::new();
    for (depth, folder) in
        segments.iter().enumerate().rev().skip(1).filter(|(_, name)| is_a_word(name))
    {
        found.insert(if depth == 0 { format!("/{folder}/") } else { format!("/*/{folder}/") });
    }
    if !query.is_empty() && segments.iter().all(|name| name.is_empty() || is_a_word(name)) {
        found.insert(format!("{path}?"));
    }
    let keys = query.split('&').filter_map(|parameter| Some(parameter.split_once('=')?.0));
    found.extend(keys.filter(|key| is_a_word(key)).map(|key| format!("/*?*{key}=")));
    found.retain(|text| text.len() <= 4 * MAX_WORD_BYTES);
    found
}
