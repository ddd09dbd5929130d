//! `detach`: removes the programs and pins, whether or not a daemon is running.

use anyhow::Result;
use serde::Serialize;

use super::context::Context;
use crate::{
    control::{Call, ControlClient},
    kernel,
};

#[derive(Serialize)]
struct Report {
    daemon_stopped: bool,
    programs_left_behind: usize,
    /// The interfaces on which a stopped daemon with another state folder still has a filter.
    still_filtered: Vec<String>,
}

pub fn run(context: &Context) -> Result<()> {
    let (daemon_stopped, programs_left_behind) = match ControlClient::find(&context.paths.socket())?
    {
        Some(daemon) => daemon.ask(&Call::Detach).map(|()| (true, 0))?,
        None => (false, kernel::detach_leftovers()?),
    };
    let still_filtered = kernel::unattended_interfaces();
    let report = Report { daemon_stopped, programs_left_behind, still_filtered };
    context.output.report(&report, |report| match report.programs_left_behind {
        _ if !report.still_filtered.is_empty() => format!(
            "Detached, but another installation's filter is still in force on {}. Run \
             `bot-filter detach` again to remove that too.",
            report.still_filtered.join(", ")
        ),
        0 if report.daemon_stopped => "The daemon has detached its programs and stopped.".into(),
        0 => "Nothing was attached.".into(),
        programs => format!("Programs detached: {programs}."),
    })
}
