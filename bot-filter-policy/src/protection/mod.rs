//! Who is spared, and what outranks what. Every ban and every rule asks here.
//!
//! | | From a ban by command | From an automatic ban | From rules |
//! |---|---|---|---|
//! | Allowed addresses, trusted proxies, verified lists | yes | yes | yes |
//! | This host | at `/check` | yes | yes |
//! | A crawler that DNS has verified | yes | yes | as that crawler |
//! | Local addresses, CDNs, sure proxies | no | yes | yes |
//! | Other crawlers' lists, likely proxies | no | yes | no |

pub mod census;
pub mod learned;
pub mod precedence;

use std::{fmt, net::IpAddr};

use ipnet::IpNet;

use self::{
    learned::{Finding, Learned},
    precedence::{Class, Traffic},
};
use crate::{
    address::{NAT64, is_local, is_too_wide, shown, subscriber},
    identity::verdict::{Evidence, Judgement, Verdict},
    list::{ALLOW_COMMAND, List, ListSpec, Role, Standing},
    list_set::ListSet,
    prefixes::PrefixSet,
    request::client::{Client, Forwards},
};

/// Why a prefix may not be banned.
pub enum Spared<'a> {
    TooWide,
    /// It is NAT64's range, so it would hold nobody.
    Translated,
    /// With the list's prefix that is in the way.
    Listed(&'a List, IpNet),
    /// With the crawler's address.
    Crawler(IpNet),
}

impl fmt::Display for Spared<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooWide => out.write_str(
                "it is wider than /8, or /20 for IPv6; put so wide a range in a --block list",
            ),
            Self::Translated => out.write_str(
                "a visitor who comes through NAT64 counts as the IPv4 address inside; ban that",
            ),
            Self::Listed(List { spec, .. }, held) => {
                write!(out, "the {} list {} holds {held}", spec.role, spec.name)
            }
            Self::Crawler(address) => write!(
                out,
                "DNS has verified a crawler at {}; to keep it out, refuse it under [policy]. It can be \
                 banned once a request of its has been refused",
                shown(*address)
            ),
        }
    }
}

/// It is shown as a warning that names the fix.
pub struct UnnamedProxy(pub IpNet);

impl fmt::Display for UnnamedProxy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{0} seems to be a proxy or a load balancer, so it earns no automatic ban, and the \
             crawlers behind it stay unknown. If it is yours, add --trusted-proxy {0}, and any log \
             that bot-filter reads needs X-Forwarded-For; if not, `bot-filter ban` can stop it",
            shown(self.0)
        )
    }
}

#[derive(Clone, Copy)]
pub struct Protection<'a> {
    pub lists: &'a ListSet,
    pub learned: &'a Learned,
    /// Whether a list that has no copy is still being asked for.
    pub awaits_downloads: bool,
}

impl<'a> Protection<'a> {
    /// Why a command may not ban the prefix. It may ban a range around someone who is spared,
    /// because they outrank the ban.
    pub fn spared_from_a_command(self, prefix: IpNet) -> Option<Spared<'a>> {
        if prefix.addr() == NAT64.addr() && prefix.contains(&NAT64) {
            return Some(Spared::Translated);
        }
        let is_one_client = subscriber(prefix.addr()).contains(&prefix);
        let crawler = self.learned.overlapping(Finding::Crawler, prefix).filter(|_| is_one_client);
        self.outranks_all_of(prefix, ListSpec::is_trusted).or(crawler.map(Spared::Crawler))
    }

    /// Whether another host's ban is ignored. Only the settings count here: if the fleet's own
    /// allows kept bans out, the result would depend on which came first.
    pub fn ignores_the_fleets_ban(self, prefix: IpNet) -> bool {
        let is_configured = |spec: &ListSpec| spec.is_trusted() && spec.name != ALLOW_COMMAND;
        self.outranks_all_of(prefix, is_configured).is_some()
    }

    fn outranks_all_of(
        self,
        prefix: IpNet,
        is_chosen: impl Fn(&ListSpec) -> bool,
    ) -> Option<Spared<'a>> {
        if is_too_wide(&prefix) {
            return Some(Spared::TooWide);
        }
        self.lists.holder(prefix, is_chosen).map(|(list, held)| Spared::Listed(list, held))
    }

    /// Whether an automatic ban of the prefix would cut off someone who is spared. The trusted lists
    /// do not count, because they outrank any ban.
    pub fn is_harmed_by(self, prefix: IpNet) -> bool {
        let is_spared = |spec: &ListSpec| {
            let is_a_real_crawler = spec.role == Role::Crawler && !spec.is_shared;
            spec.standing == Standing::Unverified && (is_a_real_crawler || spec.role == Role::Cdn)
        };
        is_local(prefix.addr())
            || self.lists.overlapping(prefix, is_spared).is_some()
            || self.learned.own_address_in(prefix).is_some()
            || self.learned.overlapping(Finding::Crawler, prefix).is_some()
            || self.learned.overlapping(Finding::Proxy, prefix).is_some()
    }

    /// What an automatic ban of `client` may hold: all of `wanted` if nobody in it is spared, else
    /// the client's own part of it. `None` if the client itself is spared.
    pub fn bannable(self, wanted: IpNet, client: IpAddr) -> Option<IpNet> {
        // Any of its neighbours may be in a list that is yet to arrive.
        let lacks_a_list = self.lists.lacks_allowed() || self.expects_a_cdns_list();
        let own = subscriber(client);
        let widest_first = [if lacks_a_list { own } else { wanted }, own, client.into()];
        widest_first.into_iter().find(|prefix| {
            wanted.contains(prefix)
                && !self.is_harmed_by(*prefix)
                && self.lists.overlapping(*prefix, ListSpec::is_trusted).is_none()
        })
    }

    /// The list of a CDN that is yet to arrive. Until then, any proxy may be one of that CDN's.
    pub fn awaited_cdn(self) -> Option<&'a List> {
        self.lists.missing_cdn().filter(|_| self.awaits_downloads)
    }

    /// Whether a CDN's list is on its way, or is one whose source the operator has chosen. A host that
    /// cannot reach the publisher may never get the list, and must still be able to ban.
    fn expects_a_cdns_list(self) -> bool {
        let is_expected = |list: &List| {
            list.spec.role == Role::Cdn
                && list.origin().is_none()
                && (list.error.is_none() || !list.spec.is_from_its_publisher)
        };
        self.awaited_cdn().is_some() && self.lists.iter().any(is_expected)
    }

    /// Whether the client may be a proxy, although no list holds it.
    pub fn may_be_a_proxy(self, client: Client) -> bool {
        match client.forwards {
            Forwards::No => false,
            Forwards::NotLogged => self.expects_a_cdns_list(),
            Forwards::ByItsOwnWord => self.awaited_cdn().is_some(),
            Forwards::Surely => true,
        }
    }

    /// Why a claim that the address denies may still be true, since the address is not its sender's.
    pub fn hides_the_sender(self, client: Client) -> Option<Evidence> {
        let likely = || self.learned.overlapping(Finding::Proxy, client.address.into());
        match client.forwards {
            Forwards::Surely => Some(Evidence::UnnamedProxy(client.address.into())),
            Forwards::ByItsOwnWord if let Some(cdn) = self.awaited_cdn() => {
                Some(Evidence::NotFresh(cdn.spec.name.clone()))
            }
            _ => likely().map(Evidence::UnnamedProxy),
        }
    }

    /// Whether no rule applies to the address, whatever its requests claim.
    pub fn is_spared_from_rules(self, address: IpAddr) -> bool {
        let is_spared =
            |spec: &ListSpec| spec.role == Role::Allow || spec.standing == Standing::Verified;
        is_local(address)
            || self.lists.lacks_allowed()
            || self.lists.holder(address.into(), is_spared).is_some()
            || self.learned.is_own(address)
    }

    /// The class of a request's sender, as far as it matters: one that nothing would stop is not
    /// looked up in the trusted lists.
    #[inline]
    pub fn class_of(
        self,
        address: IpAddr,
        judgement: &Judgement,
        is_banned: bool,
        traffic: Traffic,
    ) -> Class<&'a List> {
        // Anyone can have a hosted browser sign for them.
        let is_a_hosted_browser =
            matches!(judgement.evidence, Evidence::Signed(_)) && judgement.is_rented();
        let is_verified = judgement.verdict == Verdict::Verified && !is_a_hosted_browser;
        if traffic == Traffic::Requests && is_verified
            || !is_banned && precedence::blocklist(address, self.lists, traffic).is_none()
            || self.has_learned_to_spare(address)
        {
            return Class::Unverified;
        }
        precedence::class(address, self.lists, is_banned, traffic)
    }

    /// Whether the address outranks every ban and blocklist, although no list holds it.
    pub fn has_learned_to_spare(self, address: IpAddr) -> bool {
        self.learned.is_own(address)
            || self.learned.overlapping(Finding::Crawler, address.into()).is_some()
    }

    /// The crawlers that DNS has verified, and that a ban or a blocklist holds. The kernel knows
    /// nothing of DNS, so it has to be told to trust these.
    pub fn crawlers_to_trust(self, is_banned: impl Fn(IpAddr) -> bool) -> PrefixSet {
        let is_stopped = |crawler: &IpNet| {
            let address = crawler.addr();
            let class =
                precedence::class(address, self.lists, is_banned(address), Traffic::Requests);
            matches!(class, Class::Banned | Class::Blocked(_))
        };
        self.learned.all(Finding::Crawler).into_iter().filter(is_stopped).collect()
    }

    /// The likely proxy at this address, if the operator has yet to name it.
    pub fn unnamed_proxy(self, address: IpAddr) -> Option<UnnamedProxy> {
        let proxy = self.learned.overlapping(Finding::Proxy, address.into())?;
        self.lists.overlapping(proxy, ListSpec::is_proxy).is_none().then_some(UnnamedProxy(proxy))
    }

    /// What the operator should name, so that bans can reach the clients behind it.
    pub fn warnings(self) -> Vec<String> {
        const MAX_NAMED: usize = 8;
        let learned = self.learned.all(Finding::Proxy).into_iter();
        let proxies: Vec<_> =
            learned.filter_map(|proxy| self.unnamed_proxy(proxy.addr())).collect();
        let mut warnings: Vec<String> =
            proxies.iter().take(MAX_NAMED).map(ToString::to_string).collect();
        if proxies.len() > MAX_NAMED {
            warnings
                .push(format!("{} more addresses seem to be proxies", proxies.len() - MAX_NAMED));
        }
        warnings
    }
}
