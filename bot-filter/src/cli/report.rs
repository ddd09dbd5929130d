//! `report`: what the daemon has stopped, and whom it may have harmed.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{context::Context, overwrite};
use crate::{
    config::{
        moments::{check_order, end_of, start_of},
        options::Options,
    },
    control::{Call, ControlClient, SavedHistory},
    report,
    system::files,
};

const DEFAULT_LENGTH: SignedDuration = SignedDuration::from_hours(24);
const DEFAULT_ROWS: usize = 100;
/// The text should be read at a glance.
const DEFAULT_TEXT_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// Start with the hour of this date, time (UTC unless it has a zone) or age, such as 7d [default: 24h]
    #[arg(long, value_name = "WHEN", value_parser = start_of)]
    since: Option<Timestamp>,
    /// End with the hour of this; a date lasts to its end
    #[arg(long, value_name = "WHEN", value_parser = end_of)]
    until: Option<Timestamp>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The rows of each table; 0 is all [default: 100, and 10 in the text]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<()> {
    overwrite::check("--html", arguments.html.as_deref(), overwrite::PAGE)?;
    check_order(arguments.since, arguments.until)?;
    let until = arguments.until.unwrap_or(Timestamp::MAX).min(Timestamp::now());
    let since = arguments.since.map_or_else(|| until.checked_sub(DEFAULT_LENGTH), Ok)?;
    anyhow::ensure!(
        since <= until,
        "--since is in the future; give a past time, or an age like 7d"
    );
    let rows = |default| match arguments.top.unwrap_or(default) {
        0 => usize::MAX,
        rows => rows,
    };
    let (history, networks) = (&find_history(context)?, &context.cached_networks());
    let top = rows(DEFAULT_ROWS);
    let report = report::build(&report::Job { history, since, until, top, networks })?;
    if let Some(page) = &arguments.html {
        files::replace(page, |file| Ok(file.write_all(report::page(&report, top).as_bytes())?))?;
    }
    context.output.report(&report, |report| report::describe(report, rows(DEFAULT_TEXT_ROWS)))
}

/// A running daemon saves what it holds first. The report needs none, since a crash is just what
/// it may have to explain.
fn find_history(context: &Context) -> Result<SavedHistory> {
    let named = context.paths.state_dir.as_ref().map(std::path::absolute).transpose()?;
    let warning = match ControlClient::find(&context.paths.socket())? {
        Some(daemon) => match daemon.ask::<SavedHistory>(&Call::SaveHistory) {
            Ok(saved) if named.is_none_or(|named| named == saved.state_dir) => return Ok(saved),
            Ok(saved) => {
                format!("the running daemon's history is in {}.", saved.state_dir.display())
            }
            Err(error) => format!("{error:#}"),
        },
        None => "the daemon is not running.".into(),
    };
    let stored = SavedHistory::new(&context.settings(Options::default())?, Some(warning));
    Ok(SavedHistory { dry_run: false, ..stored })
}
