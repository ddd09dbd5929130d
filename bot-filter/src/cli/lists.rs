//! `lists` and `lists update`: through the daemon if one runs, else on the cache.
//!
//! Lists that are named by flags are not the daemon's, so `lists` reads them itself.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    context::Context,
    output::{distance, or_dash, table},
};
use crate::{
    config::{Settings, options::Options},
    control::{Call, ControlClient, ListStatus, Status},
    key_directories,
    key_directories::DirectoryStatus,
    lists,
    lists::Cache,
    networks,
    networks::{Source, SourceStatus},
    policy::identity::agents::WELL_KNOWN_PATH,
};

/// The keys of the flags that name a list or a table.
const SOURCE_FLAGS: [&str; 5] = ["block", "allow", "trusted-proxy", "lists", "networks"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Refresh one list or all of them, and wait for the result
    Update {
        /// A list, `networks` for the tables of --networks, or `keys` for signing agents' keys
        name: Option<String>,
        /// Accept a download that has lost most of its entries
        #[arg(long)]
        force: bool,
    },
}

#[derive(Default, Serialize)]
struct Report {
    lists: Vec<ListStatus>,
    networks: Vec<SourceStatus>,
    key_directories: Vec<DirectoryStatus>,
}

pub fn run(context: &Context, Arguments { action, options }: Arguments) -> Result<()> {
    let updates = action.is_some();
    let names_networks = matches!(&action, Some(Action::Update { name: Some(name), .. })
        if name.eq_ignore_ascii_case(networks::NAME));
    let names_keys = matches!(&action, Some(Action::Update { name: Some(name), .. })
        if name.eq_ignore_ascii_case(key_directories::NAME));
    let updates_keys = names_keys || matches!(action, Some(Action::Update { name: None, .. }));
    let source_flag = context.flags().find(|flag| SOURCE_FLAGS.contains(flag));
    let daemon = ControlClient::find(&context.paths.socket())?;
    let report = match daemon.filter(|_| updates || source_flag.is_none()) {
        Some(_) if names_keys => {
            Some(Report { key_directories: context.ask(&Call::UpdateKeys)?, ..Report::default() })
        }
        Some(daemon) => through_daemon(context, daemon, action.as_ref(), names_networks)?,
        None => None,
    };
    let report = if let Some(report) = report {
        if let Some(flag) = source_flag {
            tracing::warn!(
                "the daemon updates its own sources, so the flag for `{flag}` is ignored"
            );
        }
        report
    } else {
        let settings = context.settings(options)?;
        let mut report = if names_keys {
            Report::default()
        } else {
            on_cache(&settings, action, names_networks)?
        };
        if updates_keys || !updates {
            report.key_directories = keys_on_cache(&settings, updates)?;
        }
        report
    };
    ensure!(
        !names_keys || !report.key_directories.is_empty(),
        "no key directory is in use; name the site's hosts with --site, and leave out --offline"
    );
    let lists = report.lists.iter().map(|list| (&list.name, &list.error));
    let failures: Vec<String> = lists
        .chain(report.networks.iter().map(|source| (&source.source, &source.error)))
        .chain(report.key_directories.iter().map(|each| (&each.source, &each.error)))
        .filter_map(|(name, error)| Some(format!("\n  {name}: {}", error.as_ref()?)))
        .collect();
    context.output.report(&report, |report| {
        let lists = (!report.lists.is_empty()).then(|| describe(&report.lists));
        lists
            .into_iter()
            .chain(describe_networks(&report.networks))
            .chain(describe_keys(&report.key_directories))
            .collect::<Vec<_>>()
            .join("\n\n")
    })?;
    ensure!(
        !updates || failures.is_empty(),
        "not updated; any last good copy stays:{}",
        failures.concat()
    );
    Ok(())
}

/// `None` if only the tables of networks are asked for, and the daemon has none.
fn through_daemon(
    context: &Context,
    daemon: ControlClient,
    action: Option<&Action>,
    names_networks: bool,
) -> Result<Option<Report>> {
    let Status { lists, networks, key_directories, .. } = daemon.ask(&Call::Status)?;
    let Some(Action::Update { name, force }) = action else {
        return Ok(Some(Report { lists, networks, key_directories }));
    };
    let mut report = Report::default();
    if !names_networks {
        report.lists = context.ask(&Call::Update { name: name.clone(), force: *force })?;
    } else if networks.is_empty() {
        return Ok(None);
    }
    if !networks.is_empty() && (names_networks || name.is_none()) {
        report.networks = context.ask(&Call::UpdateNetworks { force: *force })?;
    }
    if name.is_none() && !key_directories.is_empty() {
        report.key_directories = context.ask(&Call::UpdateKeys)?;
    }
    Ok(Some(report))
}

fn on_cache(settings: &Settings, action: Option<Action>, names_networks: bool) -> Result<Report> {
    let cache = Cache::new(&settings.fixed.state_dir);
    let mut lists = lists::open_all(&settings.lists, &cache)?;
    let locations = if names_networks { &settings.networks } else { settings.needed_networks() };
    let mut sources = networks::open_all(locations, &settings.fixed.state_dir)?;
    if let Some(Action::Update { name, force }) = action {
        let runtime = tokio::runtime::Runtime::new()?;
        if names_networks {
            lists.clear();
        } else {
            let chosen = lists::choose(&lists, name.as_deref(), settings.offline)?;
            lists = runtime.block_on(lists::refresh(chosen, &cache, force))?;
        }
        for source in sources.iter_mut().filter(|_| names_networks || name.is_none()) {
            if !(settings.offline && source.is_remote()) {
                *source = runtime.block_on(source.fetch(force));
            }
        }
    }
    let networks = networks::combine(&sources, settings.needs_networks);
    networks.fill(&mut lists, &settings.catalog);
    networks.check(&lists)?;
    Ok(Report {
        lists: lists.iter().map(ListStatus::from).collect(),
        networks: sources.iter().map(Source::status).collect(),
        key_directories: Vec::new(),
    })
}

fn keys_on_cache(settings: &Settings, updates: bool) -> Result<Vec<DirectoryStatus>> {
    let (state_dir, mut locations) =
        (&settings.fixed.state_dir, settings.catalog.agents.directories());
    locations.retain(|location| !updates || key_directories::may_fetch(location, settings));
    let mut directories: Vec<_> =
        locations.into_iter().map(|location| key_directories::open(location, state_dir)).collect();
    if updates {
        let fetches = directories.iter().map(|old| key_directories::fetch(old, state_dir));
        directories =
            tokio::runtime::Runtime::new()?.block_on(futures_util::future::join_all(fetches));
    }
    Ok(directories.iter().map(|directory| DirectoryStatus::new(directory, settings)).collect())
}

/// It leaves out the directories that have never been asked for.
pub fn describe_keys(directories: &[DirectoryStatus]) -> Option<String> {
    let tried = directories.iter().filter(|each| each.fetched_at.is_some() || each.error.is_some());
    let row = |directory: &DirectoryStatus| {
        let unusable = match directory.unusable_keys {
            0 => String::new(),
            1 => "1 key is not Ed25519, or not valid now".into(),
            keys => format!("{keys} keys are not Ed25519, or not valid now"),
        };
        [
            directory.source.replace(WELL_KNOWN_PATH, ""),
            directory.crawlers.join(", "),
            directory.keys.to_string(),
            or_dash(directory.fetched_at.map(distance)),
            directory.error.clone().unwrap_or(unusable),
        ]
    };
    let rows: Vec<_> = tried.map(row).collect();
    (!rows.is_empty())
        .then(|| table(["KEY DIRECTORY", "SIGNATURES OF", "KEYS>", "AGE>", "ERROR"], rows))
}

pub fn describe_networks(sources: &[SourceStatus]) -> Option<String> {
    let rows = sources.iter().map(|source| {
        [
            source.source.clone(),
            source.ranges.to_string(),
            or_dash(source.fetched_at.map(distance)),
            source.error.clone().unwrap_or_default(),
        ]
    });
    (!sources.is_empty()).then(|| table(["NETWORKS", "RANGES>", "AGE>", "ERROR"], rows))
}

pub fn describe<'a>(lists: impl IntoIterator<Item = &'a ListStatus>) -> String {
    let rows = lists.into_iter().map(|list| {
        [
            list.name.clone(),
            list.role.to_string(),
            list.standing.to_string(),
            list.prefixes.to_string(),
            or_dash(list.origin),
            or_dash(list.fetched_at.map(distance)),
            list.error.clone().unwrap_or_default(),
        ]
    });
    table(["LIST", "ROLE", "PACKETS", "PREFIXES>", "ORIGIN", "AGE>", "ERROR"], rows)
}
