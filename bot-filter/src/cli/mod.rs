//! The command line: one definition for parsing, help, the man page and completions.

mod bans;
mod check;
mod config;
mod crawlers;
mod detach;
mod doctor;
mod generate;
mod help;
mod lists;
mod output;
mod rates;
mod recipes;
mod robots;
mod scan;
mod snippet;
mod stats;
mod status;
mod top;
mod why;

use std::{path::Path, process::ExitCode};

use anyhow::{Result, anyhow};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::de::DeserializeOwned;

use self::output::{ClosedPipe, Output};
use crate::{
    config::{
        Invocation, Paths, Settings,
        advice::unknown_variables,
        options::Options,
        origins::{self, Origin, Setting},
        values::keywords,
    },
    control::{Call, ControlClient},
    daemon, kernel,
    policy::{bans::ledger::Kind, rules::Recipe},
    terminal::logging,
};

const ERROR: u8 = 2;

#[derive(Parser)]
#[command(name = "bot-filter", version, about, max_term_width = 110)]
#[command(after_help = "Examples:
  bot-filter scan /var/log/nginx/access.log                     Who loads the site?
  bot-filter scan /var/log/nginx/access.log --recipe rate-cap   Whom would this rule have hit?
  bot-filter why 203.0.113.9                                    Why is this address blocked?

Each option of `run` is also a BOT_FILTER_* variable and a key of the configuration file. Exit code 2 is any error.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(clap::Args)]
struct Context {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    output: Output,
    #[arg(skip)]
    given: Vec<Setting>,
}

impl Context {
    fn hidden_by_the_unit(&self, settings: &Settings) -> Vec<String> {
        if self.paths.is_the_units() {
            crate::config::unit::ask_systemd(settings)
        } else {
            Vec::new()
        }
    }

    fn invocation(&self, flags: Options) -> Invocation {
        Invocation { paths: self.paths.clone(), flags, given: self.given.clone() }
    }

    fn settings(&self, flags: Options) -> Result<Settings> {
        self.invocation(flags).settings()
    }

    /// The options that are on the command line, by their keys in the file.
    fn flags(&self) -> impl Iterator<Item = &str> {
        let given = self.given.iter().filter(|setting| setting.origin == Origin::Flag);
        given.map(|setting| setting.key.split('.').next().unwrap_or_default())
    }

    fn ask<T: DeserializeOwned>(&self, request: &Call) -> Result<T> {
        let socket = self.paths.socket();
        match ControlClient::find(&socket)? {
            Some(daemon) => daemon.ask(request),
            None => Err(no_daemon(&socket)),
        }
    }
}

/// This command as a shell would take it again.
fn command_line() -> String {
    let quoted = |word: std::ffi::OsString| {
        let word = word.to_string_lossy();
        let is_plain = word.chars().all(|each| each.is_alphanumeric() || "-_./:=,".contains(each));
        if is_plain && !word.is_empty() {
            word.into()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    let words = std::env::args_os().skip(1).map(quoted);
    std::iter::once("bot-filter".into()).chain(words).collect::<Vec<String>>().join(" ")
}

fn no_daemon(socket: &Path) -> anyhow::Error {
    let (socket, filtered) = (socket.display(), kernel::unattended_interfaces());
    if filtered.is_empty() {
        return anyhow!(
            "no daemon answers at {socket}; start one with `bot-filter run`, or name its socket \
             with --socket"
        );
    }
    anyhow!(
        "no daemon answers at {socket}, but the filter and its bans are still in force on {}. \
         Start the daemon with `systemctl start bot-filter` or `bot-filter run --persist`, or \
         remove the filter with `bot-filter detach`",
        filtered.join(", ")
    )
}

#[derive(Subcommand)]
enum Command {
    /// Report on access logs: who loads the site, and what real crawlers got
    Scan(scan::Arguments),
    /// Run the daemon. SIGHUP reloads; SIGINT and SIGTERM stop it
    Run(Options),
    /// Show what is attached, and the state of each list
    Status,
    /// Show the counters of packets and requests
    Stats {
        /// Print plain lines each second, until stopped
        #[arg(long)]
        watch: bool,
    },
    /// Watch the counters, bans and lists live
    Top,
    /// Show or refresh the lists
    Lists(lists::Arguments),
    /// Show the crawlers that bot-filter knows
    Crawlers,
    /// List the ready-made rules, or print one recipe's
    Recipes {
        /// The recipe to print
        #[arg(ignore_case = true, value_parser = keywords::<Recipe>())]
        name: Option<Recipe>,
    },
    /// Judge an address, or many. Exits 1 for an impostor, 3 if unknown
    Check(check::Arguments),
    /// Drop addresses in the kernel, and refuse them over HTTP
    Ban(bans::Addition),
    /// Lift the bans on a prefix and inside it, and forget what counted towards a new one
    Unban(bans::Removal),
    /// Never drop, refuse or ban these addresses
    Allow {
        #[command(flatten)]
        addition: bans::Addition,
        /// Remove them instead
        #[arg(long, conflicts_with_all = ["period", "note", "keep_longer"])]
        remove: bool,
    },
    /// List the bans and allows in force
    Bans,
    /// Explain what happens to an address now, and how to undo it
    Why(why::Arguments),
    /// Print configuration for a web server or nftables
    Snippet(snippet::Arguments),
    /// Check the host and the settings, and name each fix. Exits 1 if there is a problem
    Doctor(doctor::Arguments),
    /// Test a robots.txt, or write one from the policy
    #[command(subcommand)]
    Robots(robots::Action),
    /// Validate the configuration, or show the settings in force
    #[command(subcommand)]
    Config(config::Action),
    /// Make the daemon read its configuration again, and wait for the result
    Reload,
    /// Remove the kernel programs and their pins, and stop the daemon if it runs
    Detach,
    /// Print the man page or a shell's completions
    Generate {
        /// What to print
        #[arg(value_parser = keywords::<generate::Document>())]
        document: generate::Document,
    },
}

fn definition() -> clap::Command {
    help::arrange(Arguments::command())
}

fn dispatch(Arguments { command, context }: Arguments) -> Result<ExitCode> {
    if !matches!(command, Command::Run(_)) {
        logging::start_for_command();
    }
    // The other commands report these among their own warnings.
    if !matches!(
        command,
        Command::Run(_) | Command::Doctor(_) | Command::Config(config::Action::Check(_))
    ) {
        for warning in unknown_variables() {
            tracing::warn!("{warning}");
        }
    }
    match command {
        Command::Run(flags) => {
            let invocation = context.invocation(flags);
            let settings = invocation.settings()?;
            logging::start_for_daemon(settings.fixed.log_format);
            daemon::run(invocation, settings)?;
        }
        Command::Ban(addition) => bans::add(&context, Kind::Ban, addition)?,
        Command::Unban(removal) => bans::lift(&context, Kind::Ban, &removal.targets, removal.note)?,
        Command::Allow { addition, remove: false } => bans::add(&context, Kind::Allow, addition)?,
        Command::Allow { addition, remove: true } => {
            bans::lift(&context, Kind::Allow, &addition.targets, None)?;
        }
        Command::Bans => bans::list(&context)?,
        Command::Why(arguments) => why::run(&context, arguments)?,
        Command::Snippet(arguments) => snippet::run(&context, &arguments)?,
        Command::Robots(action) => return robots::run(&context, action),
        Command::Crawlers => crawlers::run(&context)?,
        Command::Recipes { name } => recipes::run(&context, name)?,
        Command::Check(arguments) => return check::run(&context, arguments),
        Command::Scan(arguments) => scan::run(&context, &arguments)?,
        Command::Status => status::run(&context)?,
        Command::Stats { watch: false } => stats::run(&context)?,
        Command::Stats { watch: true } => stats::watch(&context)?,
        Command::Top => top::run(&context)?,
        Command::Doctor(arguments) => return doctor::run(&context, arguments),
        Command::Generate { document } => generate::run(document)?,
        Command::Lists(arguments) => lists::run(&context, arguments)?,
        Command::Config(action) => config::run(&context, action)?,
        Command::Reload => config::reload(&context)?,
        Command::Detach => detach::run(&context)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let matches = definition().get_matches();
    let mut arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    arguments.context.given = origins::given(&matches);
    // Fails only if one is installed already.
    #[expect(deprecated, reason = "ring builds in seconds, and the lists are public")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let code = match dispatch(arguments) {
        Ok(code) => code,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            logging::write_line(output::lines(format!("error: {error:#}")));
            ExitCode::from(ERROR)
        }
    };
    logging::flush();
    code
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
