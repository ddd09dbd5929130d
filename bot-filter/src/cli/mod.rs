//! The command line: one definition for parsing, help, the man page and completions.

mod bans;
mod check;
mod config;
mod context;
mod crawlers;
mod detach;
mod doctor;
mod generate;
mod help;
mod init;
mod lists;
mod notify;
mod output;
mod overwrite;
mod rates;
mod recipes;
mod report;
mod robots;
mod scan;
mod scan_again;
mod snippet;
mod stats;
mod status;
mod top;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    context::{Context, ERROR},
    output::ClosedPipe,
};
use crate::{
    config::{advice::unknown_variables, options::Options, origins, values::keywords},
    daemon,
    policy::{bans::ledger::Kind, rules::Recipe},
    terminal::logging,
};

#[derive(Parser)]
#[command(name = "bot-filter", version, about, max_term_width = 110)]
#[command(after_help = "Examples:
  sudo bot-filter init                                          Protect this host, in a dry run first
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

#[derive(Subcommand)]
enum Command {
    /// Set this host up, in a dry run: find the web server, propose rules, and start the daemon
    Init(init::Arguments),
    /// Report on access logs: who loads the site, and what real crawlers got
    Scan(scan::Arguments),
    /// Say what was stopped, or would have been in a dry run, and who may have been harmed
    Report(report::Arguments),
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
    /// Send a test message to the daemon's webhook
    Notify,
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
        Command::Init(arguments) => return init::run(&context, &arguments),
        Command::Scan(arguments) => scan::run(&context, &arguments)?,
        Command::Report(arguments) => report::run(&context, &arguments)?,
        Command::Notify => notify::run(&context)?,
        Command::Status => status::run(&context)?,
        Command::Stats { watch: false } => stats::run(&context)?,
        Command::Stats { watch: true } => stats::watch(&context)?,
        Command::Top => top::run(&context)?,
        Command::Doctor(arguments) => return doctor::run(&context, arguments),
        Command::Generate { document } => generate::run(document, definition())?,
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
