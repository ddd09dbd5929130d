//! Explains what the kernel does with an address's packets, by reading its own maps.

use std::{net::IpAddr, time::Duration};

use anyhow::Result;

use crate::{
    daemon::{parts::Daemon, view::View},
    kernel::interface,
    policy::{
        address::is_local,
        packets::{Unverified, VERIFIED_BY_DNS},
        protection::precedence::Class,
    },
    system::clock,
};

pub struct Packets {
    pub is_dropped: bool,
    pub text: String,
}

/// `None` if there is no packet filter.
pub fn explain(daemon: &Daemon, view: &View, address: IpAddr) -> Result<Option<Packets>> {
    let Some(listing) = daemon.current.listing(address)? else { return Ok(None) };
    let policy = view.ruleset().policy;
    let held = |name: &str| {
        view.all_lists()
            .holder(address.into(), |spec| spec.name == name)
            .map_or(address.into(), |(_, prefix)| prefix)
    };
    let burst = Duration::from_secs(1) * policy.limit.burst.get() / policy.limit.per_second.get();
    let is_at_limit = listing
        .burst_whole_at
        .is_some_and(|whole_at| whole_at > clock::now().uptime + burst.mul_f64(0.8));
    let is_banned = daemon.bans.in_kernel(address) == Some(true);
    let is_own = interface::own_addresses().contains(&address);
    let (is_dropped, fate) = match Class::highest(listing.trusted, is_banned, listing.blocked) {
        Class::Banned | Class::Blocked(_) if is_own => {
            (false, "pass, because this host's own never meet the filter".into())
        }
        Class::Trusted(source) if source == VERIFIED_BY_DNS => {
            (false, "pass as verified, because DNS has verified a crawler there".into())
        }
        Class::Trusted(source) if source == "allowed" => {
            (false, "pass, as allowed or a trusted proxy's".into())
        }
        Class::Trusted(list) => {
            (false, format!("pass as verified, because the list {list} holds {}", held(&list)))
        }
        Class::Banned => (true, "dropped, because the address is banned".into()),
        Class::Blocked(list) => {
            (true, format!("dropped, because the blocklist {list} holds {}", held(&list)))
        }
        Class::Unverified => match policy.unverified {
            Unverified::Drop => {
                (true, "dropped, because no verified list holds it and --unverified is drop".into())
            }
            Unverified::Limit if is_at_limit => (
                true,
                format!(
                    "dropped when they open a connection, because it is over --limit-rate {}",
                    policy.limit.per_second
                ),
            ),
            Unverified::Limit if !is_local(address) => (
                false,
                format!(
                    "pass as unverified, up to {} new connections a second after a burst of {}",
                    policy.limit.per_second, policy.limit.burst
                ),
            ),
            _ => (false, "pass as unverified".into()),
        },
    };
    let ports: Vec<String> = policy.ports.iter().map(ToString::to_string).collect();
    let unless =
        if is_dropped && policy.dry_run { "pass; without the dry run they would be " } else { "" };
    let text = format!("{unless}{fate} (on {}; other ports are never touched)", ports.join(", "));
    Ok(Some(Packets { is_dropped, text }))
}
