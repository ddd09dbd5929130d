//! Checks the kernel, the interfaces and the firewall's marks.

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{
    checks::{Level, Report},
    config::Settings,
    control::Status,
    kernel,
    kernel::{InterfaceStatus, host, interface, interface::Interface, pins, privileges},
    policy::packets::{MarkMask, Ruleset},
};

/// Above this, a frame needs more than one page, and so a driver with multi-buffer XDP.
const ONE_PAGE_MTU: u32 = 3498;

pub(super) fn examine(
    report: &mut Report,
    settings: &Settings,
    status: Option<&Status>,
) -> Result<()> {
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
    let may_load = privileges::require();
    if may_load.is_ok() {
        report.add("kernel", if_filtering, trial_load(settings));
    } else {
        let release = host::kernel_release();
        let untried = anyhow!("Linux {release} was not tried; run `doctor` as root");
        report.add("kernel", Level::Warning, Err(untried));
    }
    report.add("capabilities", if_filtering, may_load.map(|()| "enough to filter".into()));
    let if_persisting =
        if settings.fixed.installation.persist { Level::Problem } else { Level::Warning };
    let mounted = "mounted, so the filter can stay in force while the daemon is stopped";
    report.add("bpffs", if_persisting, pins::require_bpffs().map(|()| mounted.into()));

    let present = interface::all()?;
    if names.is_empty() {
        names.extend(
            present
                .iter()
                .filter(|interface| interface.has_ethernet_header && interface.name != "lo")
                .map(|interface| interface.name.clone()),
        );
    }
    let unattended = kernel::unattended_interfaces();
    for name in &names {
        let interface = match interface::usable(&present, name) {
            Ok(interface) => interface,
            Err(error) => {
                report.add(name, Level::Problem, Err(error));
                continue;
            }
        };
        let own = running.clone().find(|own| interface.is_called(&own.name));
        if let Some(error) = own.and_then(|own| own.error.as_ref()) {
            report.add(name, Level::Problem, Err(anyhow!("not filtered: {error}")));
        } else {
            let is_unattended = unattended.contains(&interface.name);
            report.add(name, Level::Warning, device(interface, own, is_unattended));
        }
    }
    report.add("tunnels", Level::Warning, tunnels(&present, &names));
    if let Some(mask) = settings.packets.marks {
        report.add("marks", Level::Warning, marks(mask, &host::mark_rules()));
    }
    Ok(())
}

/// A version number would not do, since vendors add newer features to old kernels.
fn trial_load(settings: &Settings) -> Result<String> {
    let release = host::kernel_release();
    kernel::try_load(Ruleset::new(
        &settings.packets,
        &<_>::default(),
        &<_>::default(),
        settings.offline,
    ))
    .with_context(|| format!("Linux {release} cannot filter here, though --listen alone works"))?;
    Ok(format!("Linux {release} loads the filter"))
}

fn tunnels(present: &[Interface], filtered: &[String]) -> Result<String> {
    const LIMIT: &str = "the filter does not see packets inside PPPoE, IPIP, GRE or a VPN";
    let unseen: Vec<&str> = present
        .iter()
        .filter(|interface| interface.is_active_tunnel)
        .filter(|tunnel| !filtered.iter().any(|name| tunnel.is_called(name)))
        .map(|tunnel| &*tunnel.name)
        .collect();
    ensure!(
        unseen.is_empty(),
        "{LIMIT}, so what arrives on {} is neither dropped nor counted; if visitors come that \
         way, use --listen",
        unseen.join(", ")
    );
    Ok(format!("{LIMIT}; no unfiltered tunnel is up"))
}

fn device(
    interface: &Interface,
    own: Option<&InterfaceStatus>,
    is_unattended: bool,
) -> Result<String> {
    let facts = format!(
        "driver {}, MTU {}",
        host::driver(interface).unwrap_or("unknown".into()),
        interface.mtu
    );
    ensure!(
        !is_unattended,
        "{facts}; the filter is in force with no daemon; start one, or run `bot-filter detach`"
    );
    if let Some(warning) = own.and_then(|own| own.warning.as_ref()) {
        bail!("{facts}; {warning}");
    }
    let own_program = own.and_then(|own| own.program_id);
    let holds_hook = own_program.is_some_and(|id| interface.xdp_programs.contains(&id));
    if !holds_hook && let Some(occupant) = interface.occupant() {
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
    if let Some(InterfaceStatus { mode, .. }) = own {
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
