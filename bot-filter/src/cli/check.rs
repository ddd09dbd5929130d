//! `check`: the verdict on an address, with its evidence and its network.

use std::{
    collections::HashSet,
    io,
    io::{BufRead, BufReader, Read},
    net::IpAddr,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, ensure};
use tracing::warn;

use super::context::{Context, ERROR};
use crate::{
    config::{Settings, options::Options},
    control::{JudgementReport, NetworkReport},
    evidence::standalone::Standalone,
    formats::text::{decode, excerpt},
    policy::{
        address::{address, parse_address},
        identity::{
            crawler::Crawler,
            verdict::{Evidence, Verdict},
        },
        list::Role,
    },
    system::clock,
    terminal::text::printable,
};

const NOT_A_CRAWLER: u8 = 1;
const UNKNOWN: u8 = 3;
const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
enum Subject {
    Address(IpAddr),
    StandardInput,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// As it appears in a log; `-` reads one from each line of standard input, with any User-Agent after it
    #[arg(value_name = "IP", value_parser = subject)]
    subject: Subject,
    /// The claim to judge; without it, every crawler is tried
    #[arg(long, value_name = "UA", allow_hyphen_values = true)]
    user_agent: Option<std::ffi::OsString>,
    #[command(flatten)]
    options: Options,
}

fn subject(text: &str) -> Result<Subject> {
    if text == "-" { Ok(Subject::StandardInput) } else { parse_address(text).map(Subject::Address) }
}

/// An address, and the claims of its User-Agent if it has one.
type Question = (IpAddr, Option<Vec<Arc<Crawler>>>);

struct Checker<'a> {
    context: &'a Context,
    settings: &'a Settings,
    standalone: Standalone,
    /// The exit codes that the answers so far call for.
    codes: HashSet<u8>,
}

pub fn run(
    context: &Context,
    Arguments { subject, user_agent, options }: Arguments,
) -> Result<ExitCode> {
    let settings = context.settings(options)?;
    let standalone =
        Standalone::open(&settings, |spec| !matches!(spec.role, Role::Block | Role::Rule))?;
    if let Some(missing) = standalone.missing_networks() {
        warn!("{missing}");
    }
    let mut checker = Checker { context, settings: &settings, standalone, codes: HashSet::new() };
    let agent = user_agent.as_ref().map(|agent| agent.as_encoded_bytes());
    match subject {
        Subject::Address(address) => checker.answer(&[checker.question(address, agent)])?,
        Subject::StandardInput => checker.answer_lines(agent)?,
    }
    if let Some(warning) = checker.standalone.dns_warning() {
        warn!("{warning}");
    }
    let worst =
        [ERROR, NOT_A_CRAWLER, UNKNOWN].into_iter().find(|code| checker.codes.contains(code));
    Ok(ExitCode::from(worst.unwrap_or(0)))
}

impl Checker<'_> {
    fn question(&self, address: IpAddr, agent: Option<&[u8]>) -> Question {
        (address, agent.map(|agent| self.settings.catalog.claims.find(agent)))
    }

    /// Answers as much as has arrived at a time, so that it keeps up with a pipe.
    fn answer_lines(&mut self, default_agent: Option<&[u8]>) -> Result<()> {
        let input = decode(io::stdin());
        let mut input = BufReader::with_capacity(1 << 16, input);
        let (mut questions, mut bytes) = (Vec::new(), Vec::new());
        for number in 1.. {
            bytes.clear();
            let length = (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
            ensure!((length as u64) < MAX_LINE_BYTES, "line {number} is longer than 64 KiB");
            match split_line(&String::from_utf8_lossy(&bytes), number) {
                Ok(Some((address, agent))) => {
                    questions
                        .push(self.question(address, agent.map(str::as_bytes).or(default_agent)));
                }
                Ok(None) => {}
                Err(error) => {
                    warn!("{}", printable(&format!("line {number}: {error}")));
                    self.codes.insert(ERROR);
                }
            }
            if !input.buffer().contains(&b'\n') {
                self.answer(&std::mem::take(&mut questions))?;
            }
            if length == 0 {
                break;
            }
        }
        Ok(())
    }

    fn answer(&mut self, questions: &[Question]) -> Result<()> {
        let everyone = &self.settings.catalog.crawlers;
        let mut candidates: Vec<&Arc<Crawler>> =
            questions.iter().flat_map(|(_, claims)| claims).flatten().collect();
        if questions.iter().any(|(_, claims)| claims.is_none()) {
            candidates = everyone.iter().collect();
        }
        if !candidates.is_empty() {
            let wanted: HashSet<&String> = candidates.iter().flat_map(|each| &each.lists).collect();
            self.standalone.fetch(|spec| wanted.contains(&spec.name))?;
        }
        let now = clock::now();
        let judge = |standalone: &Standalone, (address, claims): &Question| match claims {
            Some(claims) => standalone.judge(claims, *address, now),
            None => standalone.owner(*address, now),
        };
        let unlisted = questions
            .iter()
            .filter(|question| judge(&self.standalone, question).evidence == Evidence::AwaitsDns);
        let unlisted = unlisted.map(|(address, _)| *address).collect();
        self.standalone.look_up(unlisted);
        for question @ (address, claims) in questions {
            let mut judgement = judge(&self.standalone, question);
            if judgement.evidence == Evidence::AwaitsDns {
                // Making room for the new answers has pushed this one out.
                self.standalone.look_up(HashSet::from([*address]));
                judgement = judge(&self.standalone, question);
            }
            self.codes.extend(match judgement.verdict {
                Verdict::Impostor => Some(NOT_A_CRAWLER),
                Verdict::None if claims.is_none() => Some(NOT_A_CRAWLER),
                Verdict::Unknown => Some(UNKNOWN),
                _ => None,
            });
            let network = NetworkReport::new(self.standalone.networks.find(*address));
            let report = JudgementReport { network, ..JudgementReport::new(*address, &judgement) };
            self.context.output.report(&report, |report| match &report.network {
                Some(network) => printable(&format!("{report} [{network}]")),
                None => report.to_string(),
            })?;
        }
        Ok(())
    }
}

/// `None` for a blank line, a comment or a heading.
fn split_line(line: &str, number: u64) -> Result<Option<(IpAddr, Option<&str>)>> {
    let line = line.trim();
    ensure!(!line.contains('\r'), "it holds a carriage return; save it with LF line ends");
    let is_separator = |each: char| each.is_whitespace() || ",;".contains(each);
    let (first, rest) = line.split_once(is_separator).unwrap_or((line, ""));
    let first = first.trim_matches('"');
    let is_heading =
        number == 1 && ["ip", "address"].iter().any(|name| first.eq_ignore_ascii_case(name));
    if line.trim_matches(is_separator).is_empty() || line.starts_with('#') || is_heading {
        return Ok(None);
    }
    let agent = rest.trim_matches(is_separator).trim_matches('"');
    let agent = Some(agent).filter(|agent| !agent.is_empty() && !agent.starts_with('#'));
    let second = agent.and_then(|agent| address(agent.split(is_separator).next()?));
    ensure!(second.is_none(), "it has two addresses; give only the client's");
    // `parse_address` has the message, but would quote a line of any length.
    let address = address(first).map_or_else(|| parse_address(excerpt(first, 60)), Ok)?;
    Ok(Some((address, agent)))
}
