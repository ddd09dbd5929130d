//! `doctor`: checks the host and the configuration, names each fix, and changes nothing.

use std::{fmt::Write, process::ExitCode};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::Context;
use crate::{
    config::{Settings, options::Options},
    daemon::api::{Client, ListStatus, Request, Status},
    dns::Resolver,
    kernel::{
        host,
        interface::{self, Interface},
        pins, privileges,
    },
    lists::{self, Cache},
    policy::{
        bans::{KNOWN_GOOD, denies_known_good},
        catalog::MAIN_LIST,
        keyword::keyword,
        list::Role,
        names::Names,
        packets::MarkMask,
    },
    text::printable,
};

/// Above this, a frame needs more than one page, and so a driver with multi-buffer XDP.
const ONE_PAGE_MTU: u32 = 3498;

keyword! {
    enum Level { Ok, Warning, Problem }
}

#[derive(Serialize)]
struct Check {
    name: String,
    level: Level,
    message: String,
}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
}

impl Report {
    fn add(&mut self, name: &str, on_failure: Level, outcome: Result<String>) {
        let (level, message) = outcome.map_or_else(
            |error| (on_failure, format!("{error:#}")),
            |message| (Level::Ok, message),
        );
        self.checks.push(Check { name: name.into(), level, message });
    }
}

pub fn run(context: &Context, options: Options) -> Result<ExitCode> {
    let mut report = Report::default();
    let daemon = Client::find(&context.paths.socket())
        .and_then(|client| client.map(|client| client.ask::<Status>(&Request::Status)).transpose());
    let status = daemon.unwrap_or_else(|error| {
        report.add("daemon", Level::Warning, Err(error));
        None
    });
    match context.settings(options) {
        Ok(settings) => examine(&mut report, &settings, status)?,
        Err(error) => report.add("configuration", Level::Problem, Err(error)),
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
    let running = status.iter().flat_map(|status| &status.interfaces);
    let mut names: Vec<String> = settings
        .interfaces
        .iter()
        .cloned()
        .chain(running.clone().map(|interface| interface.name.clone()))
        .collect();
    names.sort();
    names.dedup();
    let if_filtering = if names.is_empty() { Level::Warning } else { Level::Problem };
    report.add("kernel", if_filtering, kernel());
    report.add(
        "capabilities",
        if_filtering,
        privileges::require().map(|()| "enough to filter".into()),
    );
    let if_persisting =
        if settings.fixed.installation.persist { Level::Problem } else { Level::Warning };
    report.add("bpffs", if_persisting, pins::require_bpffs().map(|()| "mounted".into()));

    let present = interface::all()?;
    if names.is_empty() {
        names.extend(
            present
                .iter()
                .filter(|interface| interface.has_ethernet_header && interface.name != "lo")
                .map(|interface| interface.name.clone()),
        );
    }
    for name in &names {
        let own = running
            .clone()
            .find(|interface| interface.name == *name)
            .filter(|own| own.error.is_none());
        match interface::usable(&present, name) {
            Ok(interface) => report.add(
                name,
                Level::Warning,
                device(interface, own.map(|own| (&*own.mode, own.program_id))),
            ),
            Err(error) => report.add(name, Level::Problem, Err(error)),
        }
    }
    if let Some(mask) = settings.packets.marks {
        report.add("marks", Level::Warning, marks(mask, &host::mark_rules()));
    }
    if settings.uses_dns {
        report.add("resolver", Level::Problem, resolver(settings));
    }
    let (lists, warnings) = if let Some(status) = status {
        (Ok(status.lists), status.warnings)
    } else {
        let lists = lists::open_all(&settings.lists, &Cache::untouched(&settings.fixed.state_dir));
        (
            lists.map(|lists| lists.iter().map(ListStatus::from).collect()),
            settings.warnings(&interface::ephemeral_ports()),
        )
    };
    match lists {
        Ok(lists) => report.add("lists", Level::Warning, freshness(&lists)),
        Err(error) => report.add("lists", Level::Problem, Err(error)),
    }
    for warning in warnings {
        report.add("settings", Level::Warning, Err(anyhow::Error::msg(warning)));
    }
    Ok(())
}

fn kernel() -> Result<String> {
    let ((release, version), (major, minor)) = (host::kernel_release(), host::OLDEST_KERNEL);
    ensure!(
        version >= Some(host::OLDEST_KERNEL),
        "Linux {release} is too old to filter packets; upgrade to {major}.{minor} or later, or \
         use --listen alone"
    );
    Ok(format!("Linux {release}"))
}

fn device(interface: &Interface, own: Option<(&str, Option<u32>)>) -> Result<String> {
    let facts = format!(
        "driver {}, MTU {}",
        host::driver(interface).unwrap_or("unknown".into()),
        interface.mtu
    );
    if let Some(occupant) =
        interface.occupant().filter(|_| own.is_none_or(|(_, id)| id != interface.xdp_program))
    {
        ensure!(
            !occupant.starts_with("bot_filter"),
            "{facts}; {occupant} is filtering with no daemon at this socket; start one, or run \
             `bot-filter detach`"
        );
        bail!(
            "{facts}; another XDP program, {occupant}, is attached, so --attach auto uses tc; \
             remove it for native XDP"
        );
    }
    if let Some((mode, _)) = own {
        return Ok(format!("{facts}; filtered in {mode} mode"));
    }
    ensure!(
        interface.mtu <= ONE_PAGE_MTU,
        "{facts}; many drivers refuse native XDP above MTU {ONE_PAGE_MTU}; --attach auto then \
         uses tc"
    );
    Ok(format!("{facts}; no XDP program attached"))
}

fn marks(mask: MarkMask, rules: &[String]) -> Result<String> {
    let touches = |rule: &&String| {
        let numbers = rule
            .split(|each: char| !each.is_ascii_alphanumeric())
            .filter_map(|word| u32::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        // A mask that keeps nearly every bit leaves these alone.
        numbers.into_iter().any(|bits| bits & mask.bits() != 0 && bits.count_ones() < 24)
    };
    if let Some(rule) = rules.iter().find(touches) {
        bail!(
            "a rule uses bits of {:#x}: `{rule}`; unless it is meant to read the tags, choose \
             another --mark-mask",
            mask.bits()
        );
    }
    Ok(format!("no firewall or routing rule that can be read uses {:#x}", mask.bits()))
}

fn resolver(settings: &Settings) -> Result<String> {
    let names = tokio::runtime::Runtime::new()?
        .block_on(Resolver::new(settings.resolver, settings.catalog.clone()).names(KNOWN_GOOD));
    if let Names::NoAnswer(cause) = &*names {
        bail!(
            "no answer about {KNOWN_GOOD} ({cause}), so unlisted claims stay unknown; give a \
             working --resolver, or --no-dns"
        );
    }
    ensure!(
        !denies_known_good(&names, &settings.catalog),
        "it denies {KNOWN_GOOD}, a known Googlebot address; give a --resolver that answers public \
         reverse look-ups"
    );
    Ok(format!("confirms {KNOWN_GOOD} as Googlebot"))
}

fn freshness(lists: &[ListStatus]) -> Result<String> {
    let stale: Vec<&ListStatus> = lists.iter().filter(|list| !list.fresh).collect();
    let vital = stale.iter().filter(|list| {
        list.name == MAIN_LIST
            || !matches!(list.role, Role::Crawler | Role::Cdn)
            || list.standing == crate::policy::list::Standing::Allowed
    });
    let vital: Vec<String> = vital
        .map(|list| {
            format!("{} ({})", list.name, list.error.as_deref().unwrap_or("not downloaded lately"))
        })
        .collect();
    ensure!(
        vital.is_empty(),
        "not fresh: {}; run `bot-filter lists update`, or name a mirror with --list",
        vital.join(", ")
    );
    Ok(format!(
        "{} of {} are fresh; `bot-filter lists` shows them",
        lists.len() - stale.len(),
        lists.len()
    ))
}
