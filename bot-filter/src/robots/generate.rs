//! Writes the robots.txt that says what the policy does.

use std::{collections::BTreeMap, sync::Arc};

use super::lineage;
use crate::policy::{
    catalog::{Catalog, Crawler},
    requests::{RequestPolicy, Treatment},
};

pub fn robots_txt(catalog: &Catalog, policy: &RequestPolicy) -> String {
    let is_refused = |crawler: &Arc<Crawler>| policy.for_genuine(crawler) == Treatment::Refuse;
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
        groups.entry(group).or_default().push(&crawler.token);
    }
    let groups = groups.iter().rev().map(|((rule, comment), tokens)| {
        format!("# {comment}\nUser-agent: {}\n{rule}: /\n\n", tokens.join("\nUser-agent: "))
    });
    groups
        .chain(["# Everyone else. The site's own rules go here.\nUser-agent: *\nAllow: /\n".into()])
        .collect()
}
