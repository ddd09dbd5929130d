//! `ban`, `unban`, `allow` and `bans`.

use std::{collections::BTreeSet, io::Read};

use anyhow::{Context as _, Result, ensure};
use ipnet::IpNet;
use tracing::warn;

use super::{
    context::Context,
    output::{distance, table},
};
use crate::{
    config::values::Period,
    control::{Call, ChangeReport, Entries, NewEntries},
    formats::lists::read,
    policy::{
        address::{parse_prefix, prefix},
        bans::{
            changes::Sample,
            ledger::{Entry, Kind},
        },
    },
};

const MAX_INPUT_BYTES: u64 = 32 << 20;
const MAX_NOTE_BYTES: usize = 200;
/// How many prefixes a message names before it only counts them.
const MAX_LINES: usize = 10;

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
    /// Where a prefix already has an entry that lasts at least as long, leave that one as it is
    #[arg(long)]
    keep_longer: bool,
}

#[derive(clap::Args)]
pub struct Removal {
    #[command(flatten)]
    pub targets: Targets,
    /// Lift only the bans that have exactly this note
    #[arg(long, alias = "reason")]
    pub note: Option<String>,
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
            std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut input)?;
            ensure!(
                input.len() as u64 <= MAX_INPUT_BYTES,
                "standard input is over 32 MiB; use a --block list for so many"
            );
            prefixes.extend(
                read(&input, &<_>::default()).context("nothing was changed: standard input")?,
            );
            refuse_host_bits(&String::from_utf8_lossy(&input), &prefixes)
                .context("nothing was changed: standard input")?;
        }
        Ok(prefixes)
    }
}

/// A list's reader clears host bits, but a command must mean the same however it gets a prefix.
/// `read` is what the reader made of `input`, and tells the entries from the notes beside them.
fn refuse_host_bits(input: &str, read: &BTreeSet<IpNet>) -> Result<()> {
    let is_separator = |each: char| !each.is_ascii_hexdigit() && !".:/".contains(each);
    let lines = input.lines().filter_map(|line| line.split('#').next());
    let words = lines.flat_map(|line| line.split(is_separator)).filter(|word| word.contains('/'));
    words
        .filter(|word| prefix(word).is_some_and(|prefix| read.contains(&prefix)))
        .try_for_each(|word| parse_prefix(word).map(drop))
}

pub fn add(context: &Context, kind: Kind, addition: Addition) -> Result<()> {
    let Addition { targets, period, note, keep_longer } = addition;
    ensure!(note.len() <= MAX_NOTE_BYTES, "a note is at most {MAX_NOTE_BYTES} bytes");
    let verb = if kind == Kind::Ban { "Banned" } else { "Allowed" };
    let end = period.map_or("until removed".into(), |period| format!("for {period}"));
    let prefixes = targets.read()?;
    let call = Call::AddEntries(NewEntries { kind, prefixes, period, note, keep_longer });
    change(context, &call, &format!("{verb} {end}"))
}

pub fn lift(context: &Context, kind: Kind, targets: &Targets, note: Option<String>) -> Result<()> {
    let done = if kind == Kind::Ban { "Bans lifted" } else { "Allows removed" };
    let prefixes = targets.read()?;
    change(context, &Call::LiftEntries { kind, prefixes, only_with_note: note }, done)
}

fn change(context: &Context, call: &Call, done: &str) -> Result<()> {
    let outcome: ChangeReport = context.ask(call)?;
    context.output.report(&outcome, |outcome| {
        let mut lines = vec![format!("{done}: {}", outcome.changed)];
        lines.extend(describe("Replaced", &outcome.replaced));
        lines.extend(describe("Kept", &outcome.kept));
        lines.join("\n")
    })?;
    for warning in &outcome.warnings {
        warn!("{warning}");
    }
    let shown = outcome.skipped.iter().take(MAX_LINES);
    let mut lines: Vec<String> =
        shown.map(|skipped| format!("{}: {}", skipped.prefix, skipped.reason)).collect();
    if outcome.skipped.len() > MAX_LINES {
        lines.push(format!("and {} more; --json lists them", outcome.skipped.len() - MAX_LINES));
    }
    ensure!(lines.is_empty(), lines.join("\n"));
    Ok(())
}

fn describe(verb: &str, sample: &Sample) -> Vec<String> {
    let line = |Entry { kind, prefix, expires_at, reason, .. }: &Entry| {
        let left = expires_at.map_or("no end".into(), |end| format!("{} left", distance(end)));
        let note = if reason.is_empty() { String::new() } else { format!(", note {reason:?}") };
        format!("{verb} the {kind} on {prefix} ({left}{note})")
    };
    let mut lines: Vec<String> = sample.first.iter().map(line).collect();
    if sample.count > lines.len() {
        lines.push(format!("{verb} {} more", sample.count - lines.len()));
    }
    lines
}

pub fn list(context: &Context) -> Result<()> {
    context.output.report(
        &context.ask(&Call::Entries { most: usize::MAX })?,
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
                    entry.host.to_string(),
                    entry.reason.to_string(),
                ]
            });
            table(["KIND", "PREFIX", "LEFT>", "MADE ON", "REASON"], rows)
        },
    )
}
