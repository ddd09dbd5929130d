//! `scan`: the report on access logs.

use std::{
    collections::HashSet,
    fs, io,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use tracing::warn;

use super::{context::Context, output::ClosedPipe, overwrite, scan_again};
use crate::{
    config::{Settings, options, options::Options},
    presentation::Step,
    scan,
    scan::{Export, ExportKind, Filter, Layout, Report, Top},
    system::{files, memory},
};

/// The options that a replay acts on. Each implies `--replay` when it is given as a flag.
pub const REPLAY_FLAGS: [&str; 12] = [
    "replay",
    "recipe",
    "policy",
    "block",
    "drop-crawler",
    "enforce-robots",
    "site",
    "ban-impostors",
    "ban-after",
    "ban-for",
    "ban-breaker",
    "ban-proxied",
];
const DEFAULT_ROWS: usize = 20;
/// The text has up to eight tables, and should be read at a glance.
const DEFAULT_TEXT_ROWS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Access logs, plain or compressed; `-` is standard input
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write one row for each request, to a .csv or .jsonl file; `-` is JSON Lines in place of the report
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// The rows of each table; 0 is all that were kept [default: 20, and 5 in the text]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    /// Show whom the configured rules, policy and blocklists would have hit, and what they would have saved
    #[arg(long)]
    replay: bool,
    /// Print each unreadable line to standard error
    #[arg(long)]
    show_skipped: bool,
    #[command(flatten)]
    options: Options,
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<()> {
    // The blocks of lines, which come and go, are smaller than this.
    memory::keep_blocks_apart_from(1 << 20);
    arguments.check_paths()?;
    let settings = context.settings(arguments.options.clone())?;
    arguments.filter.check(&settings.catalog)?;
    let replays = arguments.replay || context.flags().any(|flag| REPLAY_FLAGS.contains(&flag));
    let scan = |export: Option<Export>| arguments.scan(&settings, replays, export);
    let mut report = match &arguments.export {
        None => scan(None)?,
        Some(path) if is_standard(path) => {
            let mut out = io::stdout();
            scan(Some(Export::new(ExportKind::JsonLines, &mut out, replays)?))
                .map_err(|error| closed_pipe(error, arguments.html.as_deref()))?
        }
        Some(path) => {
            let kind = ExportKind::of(path)?;
            let mut draft = files::Draft::new(path)?;
            let report = scan(Some(Export::new(kind, draft.file(), replays)?))?;
            draft.finish()?;
            report
        }
    };
    report.warnings.extend(ignored_flags(context));
    report.next_steps = scan::next_steps(&report, &settings, &scan_again::command(&arguments.logs));
    if let Some(page) = &arguments.html {
        files::replace(page, |file| Ok(file.write_all(scan::page(&report).as_bytes())?))?;
    }
    if arguments.export.as_deref().is_some_and(is_standard) {
        report.warnings.iter().for_each(|warning| warn!("{warning}"));
        // No report is printed, and it alone would show this.
        if report.skipped > 0 {
            warn!(
                "{} of the lines could not be read, so the export lacks them; --show-skipped prints them",
                report.skipped
            );
        }
        return Ok(());
    }
    let shows_details = arguments.filter.names_crawlers();
    let default_rows = if shows_details { DEFAULT_ROWS } else { DEFAULT_TEXT_ROWS };
    let layout = Layout {
        max_rows: Top(arguments.top.unwrap_or(default_rows)).rows(),
        shows_details,
        next: last_lines(&report.next_steps),
    };
    context.output.report(&report, |report| scan::describe(report, &layout))
}

/// A reader that has had enough is no failure, unless it leaves a page unwritten.
fn closed_pipe(error: anyhow::Error, page: Option<&Path>) -> anyhow::Error {
    if error.downcast_ref::<io::Error>().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) {
        return error;
    }
    match page {
        Some(page) => anyhow::anyhow!(
            "the export's reader stopped early, so {} was not written; export to a file instead",
            page.display()
        ),
        None => ClosedPipe.into(),
    }
}

/// The first step that has a command. The text ends with it.
fn last_lines(steps: &[Step]) -> String {
    let lines = |step: &Step| {
        Some(format!("Next: {}\n  {}", step.advice.replace(". ", ".\n"), step.command.as_ref()?))
    };
    steps.iter().find_map(lines).unwrap_or_default()
}

fn ignored_flags(context: &Context) -> Option<String> {
    let is_used = |flag: &&str| {
        let heading = options::heading_of(flag);
        heading.is_none_or(|heading| [options::LISTS, options::LOGS].contains(&&*heading))
            || REPLAY_FLAGS.contains(flag)
            || ["verified", "max-bans", "listen", "follow"].contains(flag)
    };
    let ignored: Vec<String> =
        context.flags().filter(|flag| !is_used(flag)).map(|flag| format!("--{flag}")).collect();
    (!ignored.is_empty()).then(|| format!("scan ignores {}.", ignored.join(", ")))
}

impl Arguments {
    fn check_paths(&self) -> Result<()> {
        overwrite::check("--html", self.html.as_deref(), overwrite::PAGE)?;
        let export = self.export.as_deref().filter(|path| !is_standard(path));
        overwrite::check("--export", export, "\"verdict\":")?;
        for log in self.logs.iter().filter(|log| !is_standard(log)) {
            let about = fs::metadata(log);
            if about.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
                continue;
            }
            about.with_context(|| format!("cannot read {}", log.display()))?;
            for (flag, output) in [("--html", &self.html), ("--export", &self.export)] {
                let output = output.as_ref().and_then(|output| output.canonicalize().ok());
                ensure!(
                    output.is_none() || output != log.canonicalize().ok(),
                    "{flag} would overwrite the log {}; name another file",
                    log.display()
                );
            }
        }
        Ok(())
    }

    /// Overlapping patterns and links can name a log twice, and a replay of both would invent bans.
    fn distinct_logs(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let is_new = |log: &&PathBuf| seen.insert(log.canonicalize().unwrap_or((*log).clone()));
        self.logs.iter().filter(is_new).cloned().collect()
    }

    fn scan(&self, settings: &Settings, replays: bool, export: Option<Export>) -> Result<Report> {
        let mut robots = settings.read_robots()?;
        let is_ambiguous = robots.len() > 1;
        ensure!(
            !is_ambiguous || self.options.robots.is_none(),
            "scan takes one --robots file, since most logs do not name the host"
        );
        let job = scan::Job {
            logs: &self.distinct_logs(),
            filter: &self.filter,
            top: Top(self.top.unwrap_or(DEFAULT_ROWS)),
            replays,
            show_skipped: self.show_skipped,
            robots: robots.pop().filter(|_| !is_ambiguous),
        };
        scan::run(job, export, settings)
    }
}
