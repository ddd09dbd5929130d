//! The report on the history: first whom the daemon may have harmed, and then what it has stopped.

mod clients;
mod next_steps;
mod page;
mod rows;
mod sections;
mod sentences;
mod sums;
mod text;

use std::{ops::RangeInclusive, thread};

use anyhow::Result;
use jiff::Timestamp;
pub use page::page;
pub use rows::Report;
pub use text::describe;

use self::{clients::Clients, sums::Sums};
use crate::{
    control::SavedHistory,
    history::{Event, EventKind, Folder, Hour, HourFile, Sample, Totals},
    policy::networks::Networks,
    presentation::words::counted,
};

pub struct Job<'a> {
    pub history: &'a SavedHistory,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The most rows in each table of clients.
    pub top: usize,
    pub networks: &'a Networks,
}

/// What came of reading one kind of file.
struct Reading {
    /// There is no such file, for any hour.
    is_empty: bool,
    files: usize,
    errors: Vec<anyhow::Error>,
}

/// One hour is in memory at a time, and an hour that cannot be read costs only itself.
fn read<T: HourFile>(
    folder: &Folder,
    span: &RangeInclusive<Hour>,
    mut add: impl FnMut(Hour, T),
) -> Result<Reading> {
    let hours = folder.hours::<T>()?;
    let mut reading = Reading { is_empty: hours.is_empty(), files: 0, errors: Vec::new() };
    for hour in hours.into_iter().filter(|hour| span.contains(hour)) {
        reading.files += 1;
        match folder.read(hour) {
            Ok(contents) => add(hour, contents),
            Err(error) => reading.errors.push(error),
        }
    }
    Ok(reading)
}

pub fn build(job: &Job) -> Result<Report> {
    let folder = Folder::new(&job.history.state_dir);
    let span = Hour::of(job.since)..=Hour::of(job.until);
    let (mut sums, mut clients) = (Sums::new(&job.history.rules), Clients::default());
    let (totals, samples) = thread::scope(|scope| {
        let samples = scope.spawn(|| read::<Sample>(&folder, &span, |_, hour| clients.add(hour)));
        let totals = read::<Totals>(&folder, &span, |hour, totals| sums.add(hour, totals));
        anyhow::Ok((totals?, samples.join().expect("reading does not panic")?))
    })?;

    let clients = clients.finish(job.top, job.networks, |stop| sums.add_a_person(stop));
    let since = span.start().start().max(sums.first_start().unwrap_or_default()).min(job.until);
    let oldest_sample = Folder::oldest_sample(Hour::of(Timestamp::now()));
    // An outage between two runs is in the totals. One that has not ended has no run after it.
    let is_up_to_now = *span.end() == Hour::of(Timestamp::now());
    let last_save = sums.last_save().filter(|_| is_up_to_now && job.history.warning.is_some());
    let mut report = Report {
        since,
        until: job.until,
        hours_recorded: totals.files,
        clients_since: since.max(oldest_sample.start()),
        is_dry_run: job.history.dry_run,
        warnings: Vec::from_iter(job.history.warning.clone()),
        next_steps: Vec::new(),
        totals: sums.finish(),
        clients,
    };
    if let Some(time) = last_save.filter(|time| job.until.duration_since(*time).as_mins() > 1) {
        report
            .warnings
            .push(format!("nothing is on record after {} UTC.", sentences::minute(time)));
    }
    if totals.is_empty {
        let advice =
            if nix::unistd::geteuid().is_root() { "" } else { " The service's own takes sudo." };
        report.warnings.push(format!("{} holds no history.{advice}", folder.path().display()));
    }
    report.warnings.extend(unreadable(totals.errors.into_iter().chain(samples.errors).collect()));
    let restarted = folder.restarted_hours()?.into_iter().find(|hour| span.contains(hour));
    report.warnings.extend(restarted.map(|hour| {
        format!("the totals of {hour}:00 UTC were damaged and started again, so they lack a part.")
    }));
    let is_unasked = |event: &Event| event.kind == EventKind::WebServerNotAsking;
    let was_unasked = job.history.is_unasked || report.totals.events.iter().any(is_unasked);
    if was_unasked {
        report.warnings.push(
            "the web server did not ask about some requests. Only bans can stop those, so the policy \
             and the other rules were not tried on them."
                .into(),
        );
    }
    report.next_steps = next_steps::of(&report, job.history, was_unasked);
    Ok(report)
}

fn unreadable(errors: Vec<anyhow::Error>) -> Option<String> {
    let files = counted(errors.len() as u64, "file");
    let first = errors.into_iter().next()?;
    Some(format!("the report lacks {files} of the history, an hour each: {first:#}"))
}
