//! Warns about settings that are valid, but harmful or without effect.

use std::{
    env,
    net::{IpAddr, Ipv4Addr},
    ops::RangeInclusive,
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use ipnet::IpNet;

use super::{origins, settings::Settings};
use crate::{
    policy::{
        actions::RequestPolicy,
        address::{is_too_wide, local_prefixes},
        identity::catalog::{MAIN_LIST, META_LIST},
        list::{List, ListSpec, Role, Standing},
        networks::Selection,
        packets::Unverified,
        request::hosts::HostPattern,
    },
    system::stalls,
};

/// One page that a person loads with a changed User-Agent can bring about this many requests.
const REQUESTS_OF_ONE_PAGE: u32 = 10;
/// Multicast and reserved addresses, which many blocklists hold.
const RESERVED: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(224, 0, 0, 0)), 3);
const BROWSERS: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; Macintosh; iPhone; Linux; Android) \
    AppleWebKit/537.36 (KHTML) Gecko/1 Firefox/1 Chrome/1 Version/1 Mobile Safari/1 Edg/1";
const LIST_STAYS_FRESH: Duration = Duration::from_hours(48);

/// Names each `BOT_FILTER_*` variable that is not an option.
pub fn unknown_variables() -> Vec<String> {
    let known = origins::variables();
    let names = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let unknown = names.filter(|name| {
        name.to_ascii_uppercase().starts_with("BOT_FILTER_") && !known.contains(name)
    });
    let warn = |name: String| {
        let distance = |known: &&String| strsim::levenshtein(known, &name.to_ascii_uppercase());
        let nearest = known.iter().min_by_key(distance).filter(|nearest| distance(nearest) <= 3);
        let fix = match nearest {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "`bot-filter run --help` lists the options".into(),
        };
        format!("the variable {name} is not an option, and is ignored; {fix}")
    };
    unknown.map(warn).collect()
}

impl Settings {
    /// The warnings that the daemon also logs and shows in `status`.
    pub fn warnings(&self, ephemeral_ports: &RangeInclusive<u16>) -> Vec<String> {
        let mut warnings = self.packets.warnings(ephemeral_ports);
        if self.robots.is_empty() && !self.policy.enforce_robots.is_empty() {
            warnings.push("--enforce-robots does nothing without --robots".into());
        }
        warnings.extend(self.policy.actions.remarks(|policy| policy.warnings(&self.catalog)));
        if self.policy.automatic_bans.is_some()
            && self.fixed.listen.is_none()
            && self.follow.is_empty()
        {
            warnings.push(
                "--ban-impostors does nothing without --listen or --follow, since only a web \
                 server sees the User-Agent"
                    .into(),
            );
        }
        if !self.awaiting_restart.is_empty() {
            warnings.push(format!(
                "these changes take a restart: {}. Run `systemctl restart bot-filter`",
                self.awaiting_restart.join(", ")
            ));
        }
        warnings.extend(self.idle_rules());
        let only_follows = !self.follow.is_empty() && self.fixed.listen.is_none();
        if only_follows && self.interfaces.is_empty() && self.fixed.fleet.is_none() {
            warnings.push("the bans from --follow stop nobody without --iface".into());
        }
        warnings.extend(unknown_variables());
        warnings
    }

    /// The warnings for `config check` and `doctor` alone. An operator may have reasons to keep
    /// such settings, and should not be told again in each `status`.
    pub fn advice(&self, lists: &[List]) -> Vec<String> {
        let mut advice = Vec::from_iter(self.blocks_certificates(lists));
        advice.extend(lists.iter().filter_map(holds_too_much));
        advice.extend(self.policy.actions.remarks(|policy| policy.advice(&self.catalog)));
        advice.extend(self.hosts_outside_the_site());
        advice.extend(self.exposed_webhook());
        advice.extend(self.refuses_meta());
        advice.extend(self.claimed_by_browsers());
        advice.extend(self.blocked_networks());
        advice.extend(self.rule_advice());
        if self.packets.unverified == Unverified::Limit
            && self.packets.limit.burst.get() < REQUESTS_OF_ONE_PAGE
        {
            advice.push(
                "a browser opens several connections for one page, and so low a --limit-burst \
 drops some; the default is 500"
                    .into(),
            );
        }
        let main = self.lists.iter().find(|spec| spec.name == MAIN_LIST).map(|spec| spec.standing);
        let drops_strangers = self.packets.unverified == Unverified::Drop;
        if main == Some(Standing::Blocked) || drops_strangers && main != Some(Standing::Verified) {
            advice.push(format!(
                "Googlebot's packets are dropped, which removes the site from Google Search; put \
                 {MAIN_LIST} in --verified, and not in --drop-crawler"
            ));
        }
        if self.policy.automatic_bans.is_some_and(|bans| bans.after.get() < REQUESTS_OF_ONE_PAGE) {
            advice.push(
                "so low a --ban-after bans a person who loads one page with a changed User-Agent, \
                 and everyone who shares that address; the default is 100"
                    .into(),
            );
        }
        if self.refresh >= LIST_STAYS_FRESH && !self.offline {
            advice.push(
                "a list is stale after 48 hours, and then shows no impostor; set --refresh to 24h \
                 or less"
                    .into(),
            );
        }
        if self.fixed.listen.is_none()
            && !self.interfaces.is_empty()
            && self.policy.actions.all().any(RequestPolicy::is_chosen)
        {
            advice.push(
                "the policy does nothing without --listen, since only a web server sees the \
                 User-Agent"
                    .into(),
            );
        }
        advice
    }

    fn blocked_networks(&self) -> Vec<String> {
        let selectors = |standing| {
            let lists = self.lists.iter().filter(move |spec| spec.standing == standing);
            lists.flat_map(|spec| spec.selectors().map(move |each| (&spec.name, &each.selection)))
        };
        let mut advice = Vec::new();
        for (_, blocked) in selectors(Standing::Blocked) {
            if *blocked == Selection::Provider("all".into()) {
                advice.push(
                    "blocking provider:all also blocks people on VPNs, who come from hosting \
                     networks; a rule with `from` and a `limit` action harms them less"
                        .into(),
                );
            }
            if let Some((name, _)) =
                selectors(Standing::Verified).find(|(_, each)| *each == blocked)
            {
                advice.push(format!(
                    "a blocked network is the verified list {name}, which outranks the block; use \
                     --drop-crawler {name}"
                ));
            }
        }
        if selectors(Standing::Blocked).next().is_some() && !self.interfaces.is_empty() {
            advice.push(
                "a block of a network spares the crawlers that have a list, but the kernel drops \
                 those known only by DNS, such as PetalBot; a rule with `from` and the `refuse` \
                 action spares them all"
                    .into(),
            );
        }
        advice
    }

    /// A misspelt host's table would never apply.
    fn hosts_outside_the_site(&self) -> Vec<String> {
        let is_outside = |host: &&HostPattern| {
            let overlaps = |site: &HostPattern| site.covers(host) || host.covers(site);
            !self.sites().is_empty() && !self.sites().iter().any(overlaps)
        };
        let hosts = self.policy.actions.hosts().iter().map(|(host, _)| host).filter(is_outside);
        hosts
            .map(|host| format!("{host} has a policy, but is not in `site`; is it misspelt?"))
            .collect()
    }

    fn exposed_webhook(&self) -> Option<String> {
        let file = self.webhook.as_ref()?.file()?;
        let is_readable_by_all = stalls::metadata(file).ok()?.permissions().mode() & 0o004 != 0;
        is_readable_by_all.then(|| {
            format!("every user can read the webhook's URL; run `chmod 600 {}`", file.display())
        })
    }

    fn refuses_meta(&self) -> Option<String> {
        let needs_the_table =
            self.lists.iter().any(|spec| spec.name == META_LIST && spec.has_selectors());
        let refuses_unknown = self.policy.actions.all().any(RequestPolicy::refuses_unknown);
        (refuses_unknown && needs_the_table && !self.needs_networks).then(|| {
            format!(
                "`unknown = \"refuse\"` refuses Meta's crawlers, and so its link previews, because \
                 they verify by their network; to load the table of networks, set `networks = [\"{}\"]`",
                crate::networks::DEFAULT_SOURCE
            )
        })
    }

    fn claimed_by_browsers(&self) -> Option<String> {
        let crawler = self.catalog.claims.find(BROWSERS.as_bytes()).pop()?;
        Some(format!(
            "people's browsers send the token {}, so they count as that crawler; choose another \
             token, or add `only-with`",
            crawler.token
        ))
    }

    /// The kernel sees no path, so it cannot let ACME challenges through as `/check` does.
    fn blocks_certificates(&self, lists: &[List]) -> Option<String> {
        let guards_port_80 =
            self.packets.ports.iter().any(|ports| ports.tcp && ports.numbers.contains(&80));
        let blocklists = lists.iter().filter(|list| list.spec.role == Role::Block);
        let mut causes: Vec<String> = blocklists
            .filter(|list| may_hold_ranges(list))
            .map(|list| format!("the blocklist {}", list.spec.name))
            .collect();
        if self.packets.unverified == Unverified::Drop {
            causes.push("--unverified drop".into());
        }
        if self.interfaces.is_empty() || !guards_port_80 || causes.is_empty() {
            return None;
        }
        Some(format!(
            "{} can stop certificates from renewing: Let's Encrypt checks port 80 from hosting \
             providers' addresses, and the kernel cannot tell an ACME challenge from other \
             requests. Leave tcp/80 out with --ports tcp/443,udp/443, or use the DNS-01 challenge",
            causes.join(" and ")
        ))
    }
}

fn may_hold_ranges(list: &List) -> bool {
    let is_range = |prefix: &IpNet| prefix.prefix_len() < prefix.max_prefix_len();
    list.origin().is_none() || list.parts().flat_map(|part| part.prefixes()).any(is_range)
}

fn holds_too_much(list: &List) -> Option<String> {
    let ListSpec { name, role, .. } = &*list.spec;
    let harm = match role {
        Role::TrustedProxy => "anyone there can pose as any address, Googlebot's too",
        Role::Allow => "nobody there is ever refused or dropped",
        Role::Block => "a large share of all visitors is blocked",
        Role::Crawler | Role::Cdn | Role::Provider | Role::Rule => return None,
    };
    let is_public =
        |prefix: &&IpNet| !local_prefixes().chain([RESERVED]).any(|local| local.contains(*prefix));
    let wide = list
        .parts()
        .flat_map(|part| part.prefixes())
        .filter(is_public)
        .find(|prefix| is_too_wide(prefix))?;
    Some(format!("the {role} list {name} holds {wide}, so {harm}; narrow it"))
}
