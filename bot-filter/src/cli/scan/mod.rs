//! `scan`: judges every crawler claim in access logs.

mod html;
mod summary;
mod tally;

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Read, Write},
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use self::tally::{Claim, Tally};
use super::{Context, inquiry::Inquiry};
use crate::{
    config::options::Options,
    dns, files,
    logs::{self, Keys, Line, Lines, Record},
    policy::{
        client::Client,
        verdict::{Evidence, Verdict},
    },
    robots::{self, Robots},
    text::{excerpt, printable},
};

/// Claims are judged this many at a time, so that their look-ups overlap.
const BATCH: usize = 8192;

#[derive(clap::Args)]
pub struct Arguments {
    /// nginx, Apache, Caddy, Traefik or HAProxy logs, plain or gzipped; `-` is standard input
    #[arg(value_name = "LOG", default_value = "-")]
    logs: Vec<PathBuf>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print each unreadable line to standard error
    #[arg(long)]
    show_skipped: bool,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    options: Options,
}

struct Scan<'a> {
    arguments: &'a Arguments,
    inquiry: Inquiry,
    progress: ProgressBar,
    pending: Vec<Claim>,
    robots: Option<Robots>,
    tally: Tally,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<()> {
    let mut size = 0;
    for log in arguments.logs.iter().filter(|log| *log != Path::new("-")) {
        size += fs::metadata(log).with_context(|| format!("cannot read {}", log.display()))?.len();
        let is_page = arguments.html.as_ref().is_some_and(|page| {
            page.canonicalize().is_ok_and(|page| log.canonicalize().is_ok_and(|log| log == page))
        });
        ensure!(!is_page, "--html would overwrite the log {}; name another file", log.display());
    }
    let template = if size > 0 {
        "{wide_bar} {bytes}/{total_bytes}, {eta} left"
    } else {
        "{spinner} {bytes} read"
    };
    let settings = context.settings(arguments.options.clone())?;
    let mut robots = settings.read_robots()?;
    let is_ambiguous = robots.len() > 1;
    ensure!(
        !is_ambiguous || arguments.options.robots.is_none(),
        "scan takes one --robots file, since most logs do not name the host"
    );
    let mut scan = Scan {
        arguments,
        robots: robots.pop().filter(|_| !is_ambiguous),
        inquiry: Inquiry::new(settings)?,
        progress: ProgressBar::new(size).with_style(ProgressStyle::with_template(template)?),
        pending: Vec::new(),
        tally: Tally::default(),
    };
    scan.inquiry.fetch(|_| false)?;
    let read = arguments
        .logs
        .iter()
        .try_for_each(|log| scan.read(log).with_context(|| log.display().to_string()));
    let judged = read.and_then(|()| scan.judge_pending());
    scan.progress.finish_and_clear();
    judged?;

    let report = scan.tally.report();
    if let Some(page) = &arguments.html {
        files::replace(page, |file| Ok(file.write_all(html::page(&report).as_bytes())?))?;
    }
    context.output.report(&report, summary::describe)
}

impl Scan<'_> {
    fn read(&mut self, log: &Path) -> Result<()> {
        let input: Box<dyn Read> =
            if log == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(log)?) };
        let mut lines = Lines::new(self.progress.wrap_read(input))?;
        let (mut readable, mut has_agents) = (false, false);
        while let Some(line) = lines.read()? {
            self.tally.lines += 1;
            let text = match line {
                Line::Text(text) => text,
                Line::Unreadable(cause) => cause.as_bytes(),
            };
            if let Some(record) = logs::parse(text, &self.arguments.keys) {
                readable = true;
                has_agents |=
                    record.agent.as_deref().is_some_and(|agent| !matches!(agent, b"" | b"-"));
                self.take(&record);
            } else {
                self.tally.skipped += 1;
                if self.arguments.show_skipped {
                    let shown = String::from_utf8_lossy(text).into_owned();
                    self.progress.suspend(|| {
                        eprintln!(
                            "{}",
                            printable(&format!("{}:{}: {shown}", log.display(), lines.number))
                        );
                    });
                }
            }
            if self.pending.len() == BATCH {
                self.judge_pending()?;
            }
        }
        ensure!(
            readable,
            "no line is a request in a format that scan knows; --show-skipped prints them, and \
             --ip-key names a JSON log's address"
        );
        if !has_agents {
            self.tally.warnings.push(format!(
                "{} has no User-Agent field, so no claim can be found in it. Log that header, or \
                 name its JSON key with --user-agent-key.",
                log.display()
            ));
        }
        Ok(())
    }

    fn take(&mut self, record: &Record) {
        let judge = self.inquiry.judge();
        let address = Client::behind(
            record.peer,
            &String::from_utf8_lossy(&record.forwarded_for),
            judge.lists,
        )
        .address;
        self.tally.note_hidden(judge.hides_the_client(address));
        let agent = record.agent.as_deref().unwrap_or_default();
        let crawlers = self.inquiry.settings.catalog.claims.find(agent);
        if crawlers.is_empty() {
            return self.tally.add_visitor(address, agent);
        }
        self.pending.push(Claim {
            address,
            crawlers,
            time: record.timestamp(),
            status: record.status,
            bytes: record.bytes,
            target: excerpt(&String::from_utf8_lossy(&record.target), 2048).into(),
        });
    }

    fn judge_pending(&mut self) -> Result<()> {
        let claimed = self.pending.iter().flat_map(|claim| &claim.crawlers);
        let wanted: HashSet<&String> = claimed.flat_map(|crawler| &crawler.lists).collect();
        self.inquiry.fetch(|spec| wanted.contains(&spec.name))?;

        let (judge, resolver) = (self.inquiry.judge(), &self.inquiry.resolver);
        let awaits_dns = |claim: &&Claim| {
            judge.claims(&claim.crawlers, Some(claim.address), None).evidence == Evidence::AwaitsDns
        };
        let unlisted: HashSet<IpAddr> =
            self.pending.iter().filter(awaits_dns).map(|claim| claim.address).collect();
        let lookups =
            stream::iter(unlisted).map(async |address| (address, resolver.names(address).await));
        let names: HashMap<_, _> = self
            .inquiry
            .runtime
            .block_on(lookups.buffer_unordered(dns::MOST_IN_FLIGHT / 4).collect());
        for claim in self.pending.drain(..) {
            let judgement = judge.claims(
                &claim.crawlers,
                Some(claim.address),
                names.get(&claim.address).map(|names| &**names),
            );
            self.tally.add_claim(&claim, &judgement);
            if let (Some(robots), Verdict::Verified, Some(crawler)) =
                (&self.robots, judgement.verdict, &judgement.crawler)
                && robots.is_violated(
                    &self.inquiry.settings.catalog,
                    crawler,
                    &robots::Path::new(&claim.target),
                )
            {
                self.tally.add_violation(&claim, crawler);
            }
        }
        Ok(())
    }
}
