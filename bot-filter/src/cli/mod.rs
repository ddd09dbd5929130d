//! The command line: one definition for parsing, help, the man page and completions.

mod bans;
mod check;
mod config;
mod crawlers;
mod detach;
mod doctor;
mod generate;
mod inquiry;
mod lists;
mod logging;
mod output;
mod rates;
mod robots;
mod scan;
mod snippet;
mod stats;
mod status;
mod top;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::de::DeserializeOwned;

use self::output::{ClosedPipe, Output};
use crate::{
    config::{
        Invocation, Paths, Settings,
        options::{self, Options},
    },
    daemon::{
        self,
        api::{Client, Request},
    },
    policy::ledger::Kind,
};

const ERROR: u8 = 2;

#[derive(Parser)]
#[command(name = "bot-filter", version, about, max_term_width = 110)]
#[command(after_help = "Each option is also a BOT_FILTER_* variable and a key of the \
                        configuration file. Exit code 2 is any error.")]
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
}

impl Context {
    fn invocation(&self, flags: Options) -> Invocation {
        Invocation { paths: self.paths.clone(), flags }
    }

    fn settings(&self, flags: Options) -> Result<Settings> {
        self.invocation(flags).settings()
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        Client::connect(&self.paths.socket())?.ask(request)
    }
}

#[derive(Subcommand)]
enum Command {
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
    /// Judge one address. Exits 1 for an impostor, 3 if unknown
    Check(check::Arguments),
    /// Judge every crawler claim in access logs
    Scan(scan::Arguments),
    /// Drop addresses in the kernel, and refuse them over HTTP
    Ban(bans::Addition),
    /// Lift the bans on a prefix and inside it, and clear its strikes
    Unban(bans::Targets),
    /// Never drop, refuse or ban these addresses
    Allow {
        #[command(flatten)]
        addition: bans::Addition,
        /// Remove them instead
        #[arg(long, conflicts_with_all = ["period", "note"])]
        remove: bool,
    },
    /// List the bans and allows in force
    Bans,
    /// Explain what happens to an address now, and how to undo it
    Why(why::Arguments),
    /// Print configuration for a web server or nftables
    Snippet(snippet::Arguments),
    /// Check the host and the settings, and name each fix. Exits 1 if there is a problem
    Doctor(Options),
    /// Test a robots.txt, or write one from the policy
    #[command(subcommand)]
    Robots(robots::Action),
    /// Validate the configuration
    #[command(subcommand)]
    Config(config::Action),
    /// Make the daemon read its configuration again, and wait for the result
    Reload,
    /// Remove the kernel programs and their pins, and stop the daemon if it runs
    Detach,
    /// Print the man page or a shell's completions
    Generate { document: generate::Document },
}

fn definition() -> clap::Command {
    Arguments::command().mut_subcommands(|command| match command.get_name() {
        "run" => Options::present(command, options::HEADINGS),
        "robots" => command.mut_subcommands(|inner| Options::present(inner, &[options::REQUESTS])),
        "doctor" => Options::present(command, &[options::PACKETS, options::LISTS]),
        "lists" | "check" | "scan" => Options::present(command, &[options::LISTS]),
        _ => Options::present(command, &[]).mut_subcommands(|inner| Options::present(inner, &[])),
    })
}

fn dispatch(Arguments { command, context }: Arguments) -> Result<ExitCode> {
    if !matches!(command, Command::Run(_)) {
        logging::start(None);
    }
    match command {
        Command::Run(flags) => {
            let invocation = context.invocation(flags);
            let settings = invocation.settings()?;
            logging::start(Some(settings.fixed.log_format));
            daemon::run(invocation, settings)?;
        }
        Command::Ban(addition) => bans::add(&context, Kind::Ban, addition)?,
        Command::Unban(targets) => bans::lift(&context, Kind::Ban, &targets)?,
        Command::Allow { addition, remove: false } => bans::add(&context, Kind::Allow, addition)?,
        Command::Allow { addition, remove: true } => {
            bans::lift(&context, Kind::Allow, &addition.targets)?;
        }
        Command::Bans => bans::list(&context)?,
        Command::Why(arguments) => why::run(&context, arguments)?,
        Command::Snippet(arguments) => snippet::run(&context, &arguments)?,
        Command::Robots(action) => return robots::run(&context, action),
        Command::Crawlers => crawlers::run(&context)?,
        Command::Check(arguments) => return check::run(&context, arguments),
        Command::Scan(arguments) => scan::run(&context, &arguments)?,
        Command::Status => status::run(&context)?,
        Command::Stats { watch: false } => stats::run(&context)?,
        Command::Stats { watch: true } => stats::watch(&context)?,
        Command::Top => top::run(&context)?,
        Command::Doctor(options) => return doctor::run(&context, options),
        Command::Generate { document } => generate::run(document)?,
        Command::Lists(arguments) => lists::run(&context, arguments)?,
        Command::Config(action) => config::run(&context, action)?,
        Command::Reload => context.ask(&Request::Reload)?,
        Command::Detach => detach::run(&context)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let arguments = Arguments::from_arg_matches(&definition().get_matches())
        .unwrap_or_else(|error| error.exit());
    // Fails only if one is installed already.
    #[expect(deprecated, reason = "ring builds in seconds, and the lists are public")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match dispatch(arguments) {
        Ok(code) => code,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::lines(format!("{error:#}")));
            ExitCode::from(ERROR)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
