//! Judges whether an address belongs to the crawler that it claims to be.

use std::{net::IpAddr, sync::Arc, time::Duration};

use crate::{
    address::is_local,
    identity::{
        catalog::{Catalog, MAIN_LIST},
        crawler::Crawler,
        names::{Forward, Names},
        verdict::{Evidence, Judgement, Verdict},
    },
    list::{List, ListSpec, Role, Standing},
    list_set::ListSet,
    time::Now,
};

/// Operators add addresses to their lists every few days. So a miss in a copy that is older than
/// this accuses nobody until the list has been fetched again.
pub const MAX_LIST_AGE_FOR_A_MISS: Duration = Duration::from_mins(15);

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub lists: &'a ListSet,
    pub uses_dns: bool,
    /// Whether lists are downloaded again while requests are judged, as only a daemon does.
    pub refetches: bool,
    pub now: Now,
}

impl Judge<'_> {
    /// Of several claims, judges the one that can be verified and fares best.
    pub fn claims(
        self,
        claims: &[Arc<Crawler>],
        address: Option<IpAddr>,
        names: Option<&Names>,
    ) -> Judgement {
        let judge = |crawler: &Arc<Crawler>| {
            let evidence = address
                .map_or(Evidence::NoClient, |address| self.evidence(crawler, address, names));
            Judgement { verdict: evidence.verdict(), crawler: Some(crawler.clone()), evidence }
        };
        claims
            .iter()
            .map(judge)
            .min_by_key(|judgement| judgement.evidence.rank())
            .unwrap_or(Judgement::NO_CLAIM)
    }

    /// Finds whose an address is, when there is no User-Agent to judge.
    pub fn owner(self, catalog: &Catalog, address: IpAddr, names: Option<&Names>) -> Judgement {
        let judge = |crawler| self.claims(std::slice::from_ref(crawler), Some(address), names);
        let requesting = || catalog.crawlers.iter().filter(|crawler| !crawler.token_only);
        let verified = requesting().map(judge).filter(|judged| judged.verdict == Verdict::Verified);
        if let Some(owner) = verified.min_by_key(Judgement::remoteness) {
            return owner;
        }
        let main: Vec<_> =
            requesting().filter(|crawler| crawler.lists == [MAIN_LIST]).cloned().collect();
        let main = self.claims(&main, Some(address), names);
        let verdict = if main.verdict == Verdict::Impostor { Verdict::None } else { main.verdict };
        Judgement { verdict, crawler: None, evidence: main.evidence }
    }

    /// Names each list that is too old to show an impostor, and that no DNS name stands in for.
    pub fn outdated_lists(self, catalog: &Catalog) -> Vec<String> {
        let decides_alone = |list: &&List| {
            let mut crawlers = catalog.crawlers.iter().filter(|crawler| !crawler.verify_only);
            crawlers.any(|crawler| {
                crawler.lists.contains(&list.spec.name)
                    && (crawler.dns.is_empty() || !self.uses_dns)
            })
        };
        let outdated = self.lists.iter().filter(|list| list.is_outdated(self.now.wall));
        let warning = |list: &List| {
            format!(
                "the list {} says that it was made over a year ago, so a claim from outside it is \
                 unknown; get a newer copy, or let bot-filter download it from its publisher",
                list.spec.name
            )
        };
        outdated.filter(decides_alone).map(warning).collect()
    }

    /// Whether DNS is one of the methods for this claim.
    pub fn asks_dns(self, crawler: &Crawler, address: IpAddr) -> bool {
        self.uses_dns && !crawler.dns.is_empty() && (address.is_ipv4() || !crawler.dns_ipv4_only)
    }

    /// The evidence that the operator has allowed this address.
    pub fn allowed(self, address: Option<IpAddr>) -> Option<Evidence> {
        let (list, prefix) = self.lists.holder(address?.into(), |spec| spec.role == Role::Allow)?;
        Some(Evidence::Allowed(list.spec.name.clone(), prefix))
    }

    fn evidence(self, crawler: &Crawler, address: IpAddr, names: Option<&Names>) -> Evidence {
        if let Some(allowed) = self.allowed(Some(address)) {
            return allowed;
        }
        if let Some((list, prefix)) =
            self.lists.holder(address.into(), |spec| crawler.lists.contains(&spec.name))
        {
            return Evidence::Listed(list.spec.name.clone(), prefix);
        }
        let uses_dns = self.asks_dns(crawler, address);
        if crawler.lists.is_empty() && !uses_dns {
            let signs = !crawler.signature_agents.is_empty();
            return if signs { Evidence::Unsigned } else { Evidence::NoMethod };
        }
        // Tables of networks have errors, so they may verify but never accuse.
        let by_network = self
            .lists
            .iter()
            .find(|list| list.spec.has_selectors() && crawler.lists.contains(&list.spec.name));
        let unconfirmed = by_network.map(|list| match list.origin() {
            Some(_) => Evidence::Unconfirmed,
            None => Evidence::NotFresh(list.spec.name.clone()),
        });
        if !uses_dns && let Some(unconfirmed) = unconfirmed {
            return unconfirmed;
        }
        if let Some(hidden) = self.hides_the_client(address) {
            return hidden;
        }
        let names = match names.filter(|_| uses_dns) {
            None if uses_dns => return Evidence::AwaitsDns,
            None => None,
            Some(Names::NoAnswer(cause)) => return Evidence::NoDnsAnswer(cause.clone()),
            Some(Names::Found(names)) => Some(names),
        };
        let own = |wanted| {
            names?.iter().find(|(name, forward)| *forward == wanted && crawler.is_named(name))
        };
        if let Some((name, _)) = own(Forward::Confirms) {
            return Evidence::Named(name.clone());
        }
        if let Some((name, _)) = own(Forward::NoAnswer) {
            return Evidence::NoDnsAnswer(format!("{name} could not be looked up"));
        }
        if let Some((name, _)) = own(Forward::Denies).filter(|_| crawler.never_ban) {
            return Evidence::OneWayName(name.clone());
        }
        if let Some(unconfirmed) = unconfirmed {
            return unconfirmed;
        }
        // With no copy of a list of proxies or allowed addresses, this one might be in it.
        let leaves_doubt = |list: &&List| match list.spec.standing {
            Standing::Allowed => list.origin().is_none(),
            _ => crawler.lists.contains(&list.spec.name) && !list.is_fresh(self.now.wall),
        };
        if let Some(list) = self.lists.iter().find(leaves_doubt) {
            return Evidence::NotFresh(list.spec.name.clone());
        }
        // DNS knows a new address at once, so only a list that decides alone need be recent.
        if !uses_dns {
            for list in self.lists.iter().filter(|list| crawler.lists.contains(&list.spec.name)) {
                if list.is_outdated(self.now.wall) {
                    return Evidence::Outdated(list.spec.name.clone());
                }
                if self.refetches && list.is_older_than(MAX_LIST_AGE_FOR_A_MISS, self.now) {
                    return Evidence::AwaitsList(list.spec.name.clone());
                }
            }
        }
        if crawler.verify_only {
            return Evidence::Unconfirmed;
        }
        Evidence::Denied { lists: crawler.lists.clone(), names: names.cloned() }
    }

    /// Whether the address is a gateway's or a proxy's, and so says nothing of who sent the request.
    pub fn hides_the_client(self, address: IpAddr) -> Option<Evidence> {
        match self.lists.holder(address.into(), ListSpec::is_proxy) {
            Some((list, _)) if list.spec.standing == Standing::Allowed => {
                Some(Evidence::TrustedProxy(list.spec.name.clone()))
            }
            Some((list, _)) => Some(Evidence::UntrustedCdn(list.spec.name.clone())),
            None => is_local(address).then_some(Evidence::Local),
        }
    }
}
