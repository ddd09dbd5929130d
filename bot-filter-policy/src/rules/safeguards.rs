//! Which requests the rules leave alone, and which never earn a ban. Nothing turns these off.

use std::net::IpAddr;

use ipnet::IpNet;

use super::rule::Rule;
use crate::{
    address::is_too_wide,
    decision::Facts,
    list::{List, Location, Role},
    networks::Selection,
    request::{
        Request,
        hosts::{self, HostPattern},
        open_paths::always_passes,
    },
};

/// With a query, robots.txt could be asked for without end, past any cache.
pub fn is_open_to_all(request: &Request) -> bool {
    always_passes(&request.target) && !request.target.contains('?')
}

/// Whether a rule's list names this CDN's network or range itself, and does not merely cover it.
pub fn names_the_cdn(
    from: &List,
    (cdn, range): (&List, IpNet),
    facts: &Facts,
    address: IpAddr,
) -> bool {
    let is_named = |location: &Location| match location {
        Location::Selector(selector) => {
            facts.asn().map(Selection::Network).as_ref() == Some(&selector.selection)
        }
        Location::Inline(prefix) => prefix.contains(&address) && !is_too_wide(prefix),
        Location::File(_) | Location::Url(_) => false,
    };
    let written = from.snapshot.iter().map(|snapshot| &snapshot.prefixes).chain(&from.local_part);
    let mut entries = written.filter_map(|part| part.covering(address.into()));
    cdn.spec.role == Role::Cdn
        && (from.spec.locations.iter().any(is_named) || entries.any(|entry| range.contains(&entry)))
}

/// Whether a page may have made a person's browser send it, so that it earns no ban by this rule.
pub fn may_be_induced(request: &Request, rule: &Rule, sites: &[HostPattern]) -> bool {
    if is_cross_site_or_a_prefetch(request) {
        true
    } else if rule.spares_linked {
        is_embedded(request) || !request.referer.is_empty()
    } else if rule.is_trap() {
        // A trap bans at once, but its own hidden link has to count.
        is_embedded(request) || comes_from_another_host(request, sites)
    } else {
        false
    }
}

fn is_cross_site_or_a_prefetch(request: &Request) -> bool {
    request.is_cross_site() || request.purpose.to_ascii_lowercase().contains("prefetch")
}

/// Whether a page has loaded it without a click.
fn is_embedded(request: &Request) -> bool {
    let is_other_than =
        |value: &str, usual| !value.is_empty() && !value.trim().eq_ignore_ascii_case(usual);
    // A caller of `/check` may pass the mode on, and not the destination.
    if request.fetch_dest.is_empty() {
        is_other_than(&request.fetch_mode, "navigate")
    } else {
        is_other_than(&request.fetch_dest, "document")
    }
}

fn comes_from_another_host(request: &Request, sites: &[HostPattern]) -> bool {
    if request.referer.is_empty() {
        return false;
    }
    let after_scheme = request.referer.split_once("://").map_or("", |(_, rest)| rest);
    let from = after_scheme.split(['/', '?', '#']).next().unwrap_or_default().as_bytes();
    if request.host.is_empty() {
        return !sites.iter().any(|site| site.matches(from));
    }
    !hosts::bare(from).eq_ignore_ascii_case(hosts::bare(request.host.as_bytes()))
}
