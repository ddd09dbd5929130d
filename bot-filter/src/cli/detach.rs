//! `detach`: removes the programs and pins, whether or not a daemon is running.

use anyhow::Result;
use serde::Serialize;

use super::Context;
use crate::{
    daemon::api::{Client, Request},
    kernel,
};

#[derive(Serialize)]
struct Report {
    daemon_stopped: bool,
    programs_left_behind: usize,
}

pub fn run(context: &Context) -> Result<()> {
    let report = match Client::find(&context.paths.socket())? {
        Some(daemon) => daemon
            .ask(&Request::Detach)
            .map(|()| Report { daemon_stopped: true, programs_left_behind: 0 })?,
        None => Report { daemon_stopped: false, programs_left_behind: kernel::detach_leftovers()? },
    };
    context.output.report(&report, |report| match report.programs_left_behind {
        0 if report.daemon_stopped => "The daemon has detached its programs and stopped.".into(),
        0 => "Nothing was attached.".into(),
        programs => format!("Programs detached: {programs}."),
    })
}
