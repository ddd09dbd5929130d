//! Tells what a site does to a crawler on purpose from what goes wrong.

use super::tally::Incident;
use crate::{
    config::Settings,
    outcomes::brings_no_visitors,
    policy::{actions::Action, identity::crawler::Category},
};

/// What `[policy]` does with the real crawler. An incident has no host, so what only one host's table
/// asks for stays a finding.
pub fn action_for(crawler: &str, settings: &Settings) -> Action {
    let crawler = settings.catalog.crawler(crawler);
    crawler.map_or(Action::Allow, |crawler| settings.policy.actions.general.for_genuine(crawler))
}

/// Whether the settings ask for this answer. The web server's own refusals cannot be seen here, so
/// any refusal of a crawler that brings no visitors counts too.
pub fn is_intended(incident: &Incident, settings: &Settings) -> bool {
    let Some(crawler) = settings.catalog.crawler(&incident.crawler) else { return false };
    let category = crawler.category;
    match (incident.status, action_for(&crawler.id, settings)) {
        (Some(403), Action::Refuse) | (Some(429), Action::Limit(_)) => true,
        // A 403 costs a search crawler so much that it is never taken for one of these.
        (Some(403), _) if settings.policy.enforce_robots.contains(&category) => {
            category != Category::Search
        }
        (Some(403 | 429), _) => brings_no_visitors(category),
        _ => false,
    }
}
