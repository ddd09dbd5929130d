//! Finds the interfaces that visitors arrive on, which are those of the default routes.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::{
    config::Settings,
    kernel::{self, host, interface, pins},
    policy::packets::Ruleset,
};

#[derive(Clone, Debug, Serialize)]
pub struct Uplink {
    pub name: String,
    pub driver: Option<String>,
}

/// It fails, with the reason, if the kernel can filter none.
pub fn find(settings: &Settings) -> Result<Vec<Uplink>> {
    let table = |name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    let (v4, v6, present) = (table("route"), table("ipv6_route"), interface::all()?);
    let usable =
        default_routes(&v4, &v6).into_iter().flat_map(|name| interface::usable(&present, name));
    let uplinks: Vec<Uplink> = usable
        .map(|interface| Uplink { name: interface.name.clone(), driver: host::driver(interface) })
        .collect();
    ensure!(!uplinks.is_empty(), "no default route leaves through an Ethernet device");
    pins::require_bpffs()?;
    let rules = Ruleset::new(&settings.packets, &<_>::default(), &<_>::default(), settings.offline);
    kernel::try_load(rules).ok().context("this kernel does not load the filter")?;
    Ok(uplinks)
}

/// Their devices, from the kernel's two tables. IPv6's has one on `lo` that rejects everything.
fn default_routes<'a>(v4: &'a str, v6: &'a str) -> BTreeSet<&'a str> {
    let fields = |line: &'a str| line.split_whitespace().collect::<Vec<_>>();
    let v4 = v4.lines().map(fields).filter(|route| route.get(7) == Some(&"00000000"));
    let v6 = v6.lines().map(fields).filter(|route| route.get(1) == Some(&"00"));
    let names = v4.map(|route| route[0]).chain(v6.filter_map(|route| route.get(9).copied()));
    names.filter(|name| *name != "lo").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_familys_default_route_counts_and_no_other_route_does() {
        let v4 = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n\
                  eth0\t00000000\t020200C0\t0003\t0\t0\t0\t00000000\n\
                  tun0\t00000000\t0100080A\t0003\t0\t0\t0\t00000080\n\
                  docker0\t000011AC\t00000000\t0001\t0\t0\t0\t0000FFFF\n";
        let v6 = "0 00 0 00 fe80 400 1 0 3 eth1\n0 00 0 00 0 ffffffff 1 0 200200 lo\n\
                  fe80 40 0 00 0 100 1 0 1 eth2\n";
        assert_eq!(default_routes(v4, v6), ["eth0", "eth1"].into());
    }
}
