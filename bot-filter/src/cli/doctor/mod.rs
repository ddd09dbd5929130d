//! `doctor`: checks the host and the configuration, names each fix, and changes nothing.

mod host;

use std::{fmt::Write, process::ExitCode};

use anyhow::{Result, anyhow, bail, ensure};

use super::context::Context;
use crate::{
    checks::{Check, Level, Report},
    config::{Settings, options::Options},
    control::{Call, ControlClient, ListStatus, Status},
    dns::Resolver,
    kernel::interface,
    lists,
    lists::Cache,
    policy::{
        identity::{
            catalog::MAIN_LIST,
            name_cache::{CONTROL, DENIES_THE_CONTROL},
            names::Names,
        },
        list::Role,
    },
    terminal::text::printable,
    web_servers::{nginx::survey::Survey, page::Page, proof},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also send five requests to this page of your own site, and say what the daemon saw of them
    #[arg(long)]
    url: Option<url::Url>,
    #[command(flatten)]
    options: Options,
}

pub fn run(context: &Context, Arguments { url, options }: Arguments) -> Result<ExitCode> {
    let mut report = Report::default();
    let daemon = ControlClient::find(&context.paths.socket())
        .and_then(|client| client.map(|client| client.ask::<Status>(&Call::Status)).transpose());
    let status = daemon.unwrap_or_else(|error| {
        report.add("daemon", Level::Warning, Err(error));
        None
    });
    match context.settings(options) {
        Ok(settings) => {
            let mut hidden = context.hidden_by_the_unit(&settings);
            // A running daemon's own warnings are shown below.
            hidden.retain(|text| status.as_ref().is_none_or(|own| !own.warnings.contains(text)));
            for warning in hidden {
                report.add("sandbox", Level::Warning, Err(anyhow::Error::msg(warning)));
            }
            examine(&mut report, &settings, status)?;
        }
        Err(error) => report.add("configuration", Level::Problem, Err(error)),
    }
    if let Some(url) = url {
        proof::examine(&mut report, &|call| context.ask(call), &Page::public(url));
    }
    context.output.report(&report, |report| {
        report.checks.iter().fold(String::new(), |mut text, Check { name, level, message }| {
            let _ = writeln!(
                text,
                "{level:<8} {name}: {}",
                message.lines().map(printable).collect::<Vec<_>>().join("\n         ")
            );
            text
        })
    })?;
    Ok(u8::from(report.checks.iter().any(|check| check.level == Level::Problem)).into())
}

fn examine(report: &mut Report, settings: &Settings, status: Option<Status>) -> Result<()> {
    host::examine(report, settings, status.as_ref())?;
    let listens = settings.fixed.listen.is_some()
        || status.as_ref().is_some_and(|status| status.listen.is_some());
    if listens {
        nginx(report);
    }
    if settings.uses_dns {
        report.add("resolver", Level::Problem, resolver(settings));
    }
    let opened = lists::open_all(&settings.lists, &Cache::untouched(&settings.fixed.state_dir));
    let advice = settings.advice(opened.as_deref().unwrap_or_default());
    if let Err(error) = settings.check_files() {
        report.add("files", Level::Problem, Err(error));
    }
    for directory in status.iter().flat_map(|status| &status.key_directories) {
        if let Some(error) = &directory.error {
            let error = anyhow!(
                "{} is not fresh ({error}); `bot-filter lists update keys` tries again",
                directory.source
            );
            report.add("keys", Level::Warning, Err(error));
        }
    }
    let (lists, warnings) = match status {
        Some(status) => (Ok(status.lists), status.warnings),
        None => (
            opened.map(|lists| lists.iter().map(ListStatus::from).collect()),
            settings.warnings(&interface::ephemeral_ports()),
        ),
    };
    match lists {
        Ok(lists) => report.add("lists", Level::Warning, freshness(&lists)),
        Err(error) => report.add("lists", Level::Problem, Err(error)),
    }
    for warning in warnings.into_iter().chain(advice) {
        report.add("settings", Level::Warning, Err(anyhow::Error::msg(warning)));
    }
    Ok(())
}

fn nginx(report: &mut Report) {
    let survey = match Survey::take() {
        Ok(Some(survey)) => survey,
        Ok(None) => return,
        Err(error) => return report.add("nginx", Level::Warning, Err(error)),
    };
    let mut add_each = |level, findings: Vec<String>| {
        for finding in findings {
            report.add("nginx", level, Err(anyhow::Error::msg(finding)));
        }
    };
    let problems = survey.problems();
    if !problems.is_empty() {
        add_each(Level::Problem, problems);
    } else if survey.has_a_snippet() {
        report.add("nginx", Level::Problem, Ok("its configuration suits the snippet".into()));
    } else {
        // Another web server may be the one that asks, so none of this is a problem.
        add_each(
            Level::Warning,
            vec!["it includes no snippet yet, so it checks no request".into()],
        );
        add_each(Level::Warning, survey.obstacles_with_lua());
    }
}

fn resolver(settings: &Settings) -> Result<String> {
    let names = tokio::runtime::Runtime::new()?
        .block_on(Resolver::new(settings.resolver, settings.catalog.clone()).names(CONTROL));
    if let Names::NoAnswer(cause) = &*names {
        ensure!(
            cause != DENIES_THE_CONTROL,
            "it denies {CONTROL}, a known Googlebot address; give a --resolver that answers public \
             reverse look-ups"
        );
        bail!(
            "no answer about {CONTROL} ({cause}), so unlisted claims stay unknown; give a working \
             --resolver, or --no-dns"
        );
    }
    Ok(format!("confirms {CONTROL} as Googlebot"))
}

fn freshness(lists: &[ListStatus]) -> Result<String> {
    let stale: Vec<&ListStatus> = lists.iter().filter(|list| !list.fresh).collect();
    let vital = stale.iter().filter(|list| {
        list.name == MAIN_LIST
            || !matches!(list.role, Role::Crawler | Role::Cdn | Role::Provider)
            || list.standing == crate::policy::list::Standing::Allowed
    });
    let vital: Vec<String> = vital
        .map(|list| {
            format!("{} ({})", list.name, list.error.as_deref().unwrap_or("not downloaded lately"))
        })
        .collect();
    ensure!(
        vital.is_empty(),
        "not fresh: {}. Such a list shows no impostor. Run `bot-filter lists update`, or with \
         --offline name a file with --list",
        vital.join(", ")
    );
    Ok(format!(
        "{} of {} are fresh; `bot-filter lists` shows them",
        lists.len() - stale.len(),
        lists.len()
    ))
}
