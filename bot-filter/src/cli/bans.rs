//! `ban`, `unban`, `allow` and `bans`.

use std::{collections::BTreeSet, io::Read};

use anyhow::{Context as _, Result, ensure};
use ipnet::IpNet;

use super::{
    Context,
    output::{distance, table},
};
use crate::{
    config::values::Period,
    daemon::api::{Changed, Entries, Request},
    lists::read::read,
    policy::{address::parse_prefix, ledger::Kind},
};

const MOST_INPUT_BYTES: u64 = 32 << 20;
const LONGEST_NOTE: usize = 200;

#[derive(clap::Args)]
pub struct Targets {
    /// Addresses or prefixes; `-` reads one from each line of standard input
    #[arg(value_name = "CIDR", required = true)]
    prefixes: Vec<String>,
}

#[derive(clap::Args)]
pub struct Addition {
    #[command(flatten)]
    pub targets: Targets,
    /// How long it lasts, such as 10m or 7d [default: until it is removed]
    #[arg(long = "for", value_name = "DURATION")]
    period: Option<Period>,
    /// Why, for `bans` and `why` to show
    #[arg(long, alias = "reason", default_value = "", hide_default_value = true)]
    note: String,
}

impl Targets {
    fn read(&self) -> Result<BTreeSet<IpNet>> {
        let mut prefixes = BTreeSet::new();
        for text in &self.prefixes {
            if text != "-" {
                prefixes.insert(parse_prefix(text)?);
                continue;
            }
            let mut input = Vec::new();
            std::io::stdin().take(MOST_INPUT_BYTES + 1).read_to_end(&mut input)?;
            ensure!(
                input.len() as u64 <= MOST_INPUT_BYTES,
                "standard input is over 32 MiB; use a --block list for so many"
            );
            prefixes.extend(
                read(&input, &<_>::default()).context("nothing was changed: standard input")?,
            );
        }
        Ok(prefixes)
    }
}

pub fn add(
    context: &Context,
    kind: Kind,
    Addition { targets, period, note }: Addition,
) -> Result<()> {
    ensure!(note.len() <= LONGEST_NOTE, "a note is at most {LONGEST_NOTE} bytes");
    let verb = if kind == Kind::Ban { "Banned" } else { "Allowed" };
    let end = period.map_or("until removed".into(), |period| format!("for {period}"));
    change(
        context,
        &Request::Add { kind, prefixes: targets.read()?, period, note },
        &format!("{verb} {end}"),
    )
}

pub fn lift(context: &Context, kind: Kind, targets: &Targets) -> Result<()> {
    let done = if kind == Kind::Ban { "Bans lifted" } else { "Allows removed" };
    change(context, &Request::Lift { kind, prefixes: targets.read()? }, done)
}

fn change(context: &Context, request: &Request, done: &str) -> Result<()> {
    let outcome: Changed = context.ask(request)?;
    context.output.report(&outcome, |outcome| format!("{done}: {}", outcome.changed))?;
    let mut lines: Vec<String> = outcome
        .skipped
        .iter()
        .take(10)
        .map(|skipped| format!("{}: {}", skipped.prefix, skipped.reason))
        .collect();
    lines.extend(
        outcome
            .skipped
            .len()
            .checked_sub(11)
            .map(|more| format!("and {} more; --json lists them", more + 1)),
    );
    ensure!(lines.is_empty(), lines.join("\n"));
    Ok(())
}

pub fn list(context: &Context) -> Result<()> {
    context.output.report(
        &context.ask(&Request::Entries { most: usize::MAX })?,
        |Entries { bans, allows }| {
            if bans.is_empty() && allows.is_empty() {
                return "No ban or allow is in force.".into();
            }
            let rows = allows.iter().chain(bans).map(|entry| {
                let left = entry.expires_at.map_or("no end".into(), distance);
                [
                    entry.kind.to_string(),
                    entry.prefix.to_string(),
                    left,
                    entry.host.clone(),
                    entry.reason.clone(),
                ]
            });
            table(["KIND", "PREFIX", "LEFT>", "MADE ON", "REASON"], rows)
        },
    )
}
