//! Runs `scan` on the web server's logs.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    config::Settings,
    scan::{self, Report},
};

/// The rule that holds the logs' swarm, if they surely have one. In a log that shows nobody loading a
/// style, as when static files are not logged, the site's own readers look the same.
pub fn swarm_rule(logs: &[PathBuf], mut settings: Settings) -> Result<Option<String>> {
    // A swarm claims no crawler, so there is nothing to verify.
    (settings.offline, settings.uses_dns) = (true, false);
    let swarm = run(logs, &settings, false)?.swarm;
    Ok(swarm.filter(|swarm| !swarm.may_be_people).map(|swarm| swarm.rule))
}

pub fn replay(logs: &[PathBuf], settings: &Settings) -> Result<Report> {
    run(logs, settings, true)
}

fn run(logs: &[PathBuf], settings: &Settings, replays: bool) -> Result<Report> {
    let (filter, top) = (&scan::Filter::default(), scan::Top(3));
    let job = scan::Job { logs, filter, top, replays, show_skipped: false, robots: None };
    scan::run(job, None, settings)
}
