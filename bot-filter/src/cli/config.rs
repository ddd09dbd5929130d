//! `config check`, `config show` and `reload`.

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::{
    context::Context,
    output::{print, table},
};
use crate::{
    config::{
        options::Options,
        origins::{Origin, Setting},
    },
    control::{Call, Configuration, ControlClient, Status},
    kernel::interface,
    lists,
    lists::Cache,
    networks,
    policy::{identity::judge::Judge, list_set::ListSet},
    system::clock,
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Validate the configuration and the list files that it names, and warn about harmful settings
    Check(Options),
    /// Print the settings in force, and where each came from
    Show(Options),
}

pub fn run(context: &Context, action: Action) -> Result<()> {
    match action {
        Action::Check(options) => check(context, options),
        Action::Show(options) => show(context, options),
    }
}

pub fn reload(context: &Context) -> Result<()> {
    context.ask::<()>(&Call::Reload)?;
    let status = context.ask::<Status>(&Call::Status)?;
    for warning in status.warnings {
        tracing::warn!("{warning}");
    }
    // A script, which has the exit code, gets no output.
    if io::stdout().is_terminal() && !context.output.json {
        print(if status.dry_run {
            "Reloaded, in a dry run: nobody is stopped."
        } else {
            "Reloaded."
        })?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Checked {
    valid: bool,
    file: Option<String>,
    warnings: Vec<String>,
}

fn check(context: &Context, options: Options) -> Result<()> {
    let settings = context.settings(options)?;
    settings.check_files()?;
    settings.fixed.fleet.as_ref().map(crate::fleet::Server::client).transpose()?;
    let cache = Cache::untouched(&settings.fixed.state_dir);
    let sources = networks::open_all(settings.needed_networks(), &settings.fixed.state_dir)?;
    let networks = networks::combine(&sources, settings.needs_networks);
    // A rule's list is opened alone first, so that an error can name the rule's line.
    for rule in settings.policy.rules.all() {
        let Some(index) = rule.list else { continue };
        let open = || {
            let mut list = [lists::open(&settings.lists[index], &cache)?];
            networks.fill(&mut list, &settings.catalog);
            networks.check(&list)
        };
        open().with_context(|| rule.place.clone())?;
    }
    let mut lists = lists::open_all(&settings.lists, &cache)?;
    networks.fill(&mut lists, &settings.catalog);
    networks.check(&lists)?;
    let present = interface::all()?;
    let absent =
        settings.interfaces.iter().filter_map(|name| interface::usable(&present, name).err());
    let absent = absent.map(|error| format!("{error:#}")).collect();
    let (advice, lists) = (settings.advice(&lists), ListSet::from(lists));
    let judge =
        Judge { lists: &lists, uses_dns: settings.uses_dns, refetches: false, now: clock::now() };
    let report = Checked {
        valid: true,
        file: context.paths.config_file().map(|path| path.display().to_string()),
        warnings: [
            settings.warnings(&interface::ephemeral_ports()),
            advice,
            Vec::from_iter(settings.dry_rules_note()),
            judge.outdated_lists(&settings.catalog),
            Vec::from_iter(networks::waiting(&sources, &networks)),
            absent,
            context.hidden_by_the_unit(&settings),
        ]
        .concat(),
    };
    context.output.report(&report, |report| {
        let verdict = match &report.file {
            Some(file) => format!("{file} is valid."),
            None => "There is no configuration file; the options are valid.".into(),
        };
        report.warnings.iter().fold(verdict, |text, warning| text + "\nWarning: " + warning)
    })
}

#[derive(Serialize)]
struct Shown {
    /// Whether these are a running daemon's settings, or those that a new one would get.
    running: bool,
    #[serde(flatten)]
    configuration: Configuration,
    warnings: Vec<String>,
}

fn show(context: &Context, options: Options) -> Result<()> {
    let is_own_option = |setting: &Setting| {
        setting.origin == Origin::Flag && !["socket", "state-dir"].contains(&&*setting.key)
    };
    // With options on the command line, the user asks what those would give.
    let daemon = if context.given.iter().any(is_own_option) {
        None
    } else {
        ControlClient::find(&context.paths.socket())?
    };
    let shown = if let Some(daemon) = daemon {
        let configuration: Configuration = daemon.ask(&Call::Configuration)?;
        let warnings = Vec::from_iter(configuration.file_has_changed.then(|| {
            "the file has changed since the daemon read it; run `bot-filter reload`, which says if it takes a restart".into()
        }));
        Shown { running: true, configuration, warnings }
    } else {
        let configuration = Configuration::new(&context.paths, &context.settings(options)?);
        Shown { running: false, configuration, warnings: Vec::new() }
    };
    context.output.report(&shown, describe)
}

fn describe(Shown { running, configuration, warnings }: &Shown) -> String {
    let whose = if *running {
        "The running daemon's settings"
    } else {
        "The settings that `run` would get"
    };
    let file = match &configuration.file {
        Some(file) => format!("the file is {file}"),
        None => "there is no configuration file".into(),
    };
    let mut settings = configuration.settings.clone();
    settings.sort_by_key(|setting| setting.origin == Origin::Default);
    let rows = settings.into_iter().map(|Setting { key, value, origin }| {
        [key, origin.to_string(), if value.is_empty() { "-".into() } else { value }]
    });
    let text = format!("{whose}; {file}.\n\n{}", table(["KEY", "FROM", "VALUE"], rows));
    warnings.iter().fold(text, |text, warning| text + "\n\nWarning: " + warning)
}
