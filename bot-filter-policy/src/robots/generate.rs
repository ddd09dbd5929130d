//! Writes the robots.txt that says what the policy does.

use std::{collections::BTreeMap, sync::Arc};

use super::{lineage, token};
use crate::{
    actions::Action,
    identity::{catalog::Catalog, crawler::Crawler},
    policy::Policy,
    rules::Rule,
};

/// Its own token, and each other name that a robots.txt can state.
fn tokens_of(crawler: &Crawler) -> impl Iterator<Item = &str> {
    let aliases = crawler.aliases.iter().filter(|alias| token(alias.as_bytes()) == **alias);
    [&crawler.token].into_iter().chain(aliases).map(String::as_str)
}

/// With no `host`, it states `[policy]` and the traps of every host.
pub fn robots_txt(catalog: &Catalog, policy: &Policy, host: Option<&str>) -> String {
    let is_on_the_host = |rule: &&Rule| host.is_none_or(|host| rule.fits_host(host));
    let rules = policy.rules.all().iter().filter(is_on_the_host);
    let policy = policy.actions.on(host.unwrap_or_default());
    // Only a trap that is set for everyone can be stated for everyone.
    let traps = rules.filter(|rule| {
        rule.is_trap() && rule.from.is_empty() && rule.agents.is_empty() && rule.statuses.is_empty()
    });
    let traps = traps.flat_map(|rule| &rule.paths).map(|path| format!("Disallow: {path}\n"));
    let traps = traps.collect::<Vec<_>>().concat();
    let is_refused = |crawler: &Arc<Crawler>| policy.for_genuine(crawler) == Action::Refuse;
    let mut groups = BTreeMap::<(&str, String), Vec<&str>>::new();
    for crawler in &catalog.crawlers {
        let inherits_refusal = lineage(catalog, &crawler.id)
            .iter()
            .filter_map(|token| catalog.crawler(token))
            .any(is_refused);
        let group = match (is_refused(crawler), inherits_refusal) {
            (true, _) => ("Disallow", format!("Refused: {}", crawler.category)),
            (_, true) => ("Allow", "These would otherwise follow a refused crawler's group".into()),
            _ => continue,
        };
        groups.entry(group).or_default().extend(tokens_of(crawler));
    }
    let groups = groups.iter().rev().map(|((rule, comment), tokens)| {
        let traps = if *rule == "Allow" { &traps } else { "" };
        format!("# {comment}\nUser-agent: {}\n{traps}{rule}: /\n\n", tokens.join("\nUser-agent: "))
    });
    let others =
        format!("# Everyone else. The site's own rules go here.\nUser-agent: *\n{traps}Allow: /\n");
    groups.chain([others]).collect()
}
