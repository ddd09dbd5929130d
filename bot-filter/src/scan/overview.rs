//! Says what a report covers: its requests, its filter and its files.

use super::report::Report;
use crate::presentation::words::{count, counted, part_of, shortened, size};

const MAX_NAMED_FILES: usize = 3;

/// One sentence each.
pub fn of(report: &Report) -> Vec<String> {
    [Some(requests(report)), selection(report), Some(files(report))].into_iter().flatten().collect()
}

fn requests(report: &Report) -> String {
    let mut text = counted(report.total.requests, "request");
    if report.total.bytes > 0 {
        text = format!("{text} and {}", size(report.total.bytes));
    }
    if let (Some(first), Some(last)) = (report.first, report.last) {
        let [first, last] = [first, last].map(|time| time.strftime("%Y-%m-%d %H:%M"));
        text = format!("{text}, from {first} to {last} UTC");
    }
    text + "."
}

fn selection(report: &Report) -> Option<String> {
    let filter = report.filter.as_ref()?;
    let part = part_of(report.total.requests, filter.whole_log.requests, "request");
    Some(format!("This is only what {} selects: {part} in the log.", filter.flags))
}

fn files(report: &Report) -> String {
    let mut formats: Vec<&str> = report.formats.values().flatten().map(|name| &**name).collect();
    formats.sort_unstable();
    formats.dedup();
    let formats =
        if formats.is_empty() { String::new() } else { format!(" ({})", formats.join(", ")) };
    let mut names: Vec<String> = file_names(report).map(|name| shortened(name, 80)).collect();
    if names.len() > MAX_NAMED_FILES {
        names = vec![format!("{} and {}", names[0], counted(names.len() as u64 - 1, "more file"))];
    }
    let skipped = match report.skipped {
        0 => String::new(),
        skipped => format!(", {} unreadable (see --show-skipped)", count(skipped)),
    };
    format!("Read {} of {}{formats}{skipped}.", counted(report.lines, "line"), names.join(", "))
}

fn file_names(report: &Report) -> impl Iterator<Item = &str> {
    report.formats.keys().map(|name| if name == "-" { "standard input" } else { name })
}

/// Every file's name, if there are too many for the overview.
pub fn all_files(report: &Report) -> Option<String> {
    let names: Vec<&str> = file_names(report).collect();
    (names.len() > MAX_NAMED_FILES).then(|| format!("The files are {}.", names.join(", ")))
}
