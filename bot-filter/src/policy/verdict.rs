//! The one function that judges a claim, for `check`, `scan`, `why` and `/check`.

use std::{fmt, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;

use super::{
    address::is_local,
    catalog::{Catalog, Crawler, MAIN_LIST},
    keyword::keyword,
    list::{List, Role, Standing, holder},
    names::{Forward, Names},
};

keyword! {
    pub enum Verdict { None, Verified, Impostor, Unknown, Exempt }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    NoClaim,
    NoClient,
    Allowed(String, IpNet),
    Listed(String, IpNet),
    Named(String),
    Local,
    TrustedProxy(String),
    UntrustedCdn(String),
    NoMethod,
    NotFresh(String),
    /// Not final: the caller looks the address up and asks again.
    AwaitsDns,
    NoDnsAnswer(String),
    Denied {
        lists: Vec<String>,
        names: Option<Vec<(String, Forward)>>,
    },
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub crawler: Option<Arc<Crawler>>,
    pub evidence: Evidence,
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub lists: &'a [List],
    pub uses_dns: bool,
    pub now: Timestamp,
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
        let nothing =
            Judgement { verdict: Verdict::None, crawler: None, evidence: Evidence::NoClaim };
        claims
            .iter()
            .map(judge)
            .min_by_key(|judgement| judgement.evidence.rank())
            .unwrap_or(nothing)
    }

    /// With no User-Agent, and so no `claims`, finds whose the address is.
    pub fn inquire(
        self,
        catalog: &Catalog,
        claims: Option<&[Arc<Crawler>]>,
        address: IpAddr,
        names: Option<&Names>,
    ) -> Judgement {
        if let Some(claims) = claims {
            return self.claims(claims, Some(address), names);
        }
        let mut crawlers: Vec<_> =
            catalog.crawlers.iter().filter(|crawler| !crawler.token_only).cloned().collect();
        // A family's shortest name is its best known.
        crawlers.sort_by_key(|crawler| crawler.id.len());
        let best = self.claims(&crawlers, Some(address), names);
        if best.verdict == Verdict::Verified {
            return best;
        }
        crawlers.retain(|crawler| crawler.lists == [MAIN_LIST]);
        let main = self.claims(&crawlers, Some(address), names);
        let verdict = if main.verdict == Verdict::Impostor { Verdict::None } else { main.verdict };
        Judgement { verdict, crawler: None, evidence: main.evidence }
    }

    fn evidence(self, crawler: &Crawler, address: IpAddr, names: Option<&Names>) -> Evidence {
        if let Some((list, prefix)) =
            holder(self.lists, address.into(), |spec| spec.role == Role::Allow)
        {
            return Evidence::Allowed(list.spec.name.clone(), prefix);
        }
        if let Some((list, prefix)) =
            holder(self.lists, address.into(), |spec| crawler.lists.contains(&spec.name))
        {
            return Evidence::Listed(list.spec.name.clone(), prefix);
        }
        let uses_dns = self.uses_dns
            && !crawler.dns.is_empty()
            && (address.is_ipv4() || !crawler.dns_ipv4_only);
        if crawler.lists.is_empty() && !uses_dns {
            return Evidence::NoMethod;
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
        // With no copy of a list of proxies or allowed addresses, this one might be in it.
        let leaves_doubt = |list: &&List| match list.spec.standing {
            Standing::Allowed => list.snapshot.is_none(),
            _ => crawler.lists.contains(&list.spec.name) && !list.is_fresh(self.now),
        };
        match self.lists.iter().find(leaves_doubt) {
            Some(list) => Evidence::NotFresh(list.spec.name.clone()),
            None => Evidence::Denied { lists: crawler.lists.clone(), names: names.cloned() },
        }
    }

    /// Whether the address is a gateway's or a proxy's, and so says nothing of who sent the request.
    pub fn hides_the_client(self, address: IpAddr) -> Option<Evidence> {
        match holder(self.lists, address.into(), |spec| {
            matches!(spec.role, Role::TrustedProxy | Role::Cdn)
        }) {
            Some((list, _)) if list.spec.standing == Standing::Allowed => {
                Some(Evidence::TrustedProxy(list.spec.name.clone()))
            }
            Some((list, _)) => Some(Evidence::UntrustedCdn(list.spec.name.clone())),
            None => is_local(address).then_some(Evidence::Local),
        }
    }
}

impl Evidence {
    fn verdict(&self) -> Verdict {
        match self {
            Self::NoClaim => Verdict::None,
            Self::Allowed(..) => Verdict::Exempt,
            Self::Listed(..) | Self::Named(_) => Verdict::Verified,
            Self::Denied { .. } => Verdict::Impostor,
            _ => Verdict::Unknown,
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Allowed(..) | Self::Listed(..) | Self::Named(_) => 0,
            Self::AwaitsDns => 1,
            Self::Denied { .. } => 3,
            Self::NoMethod => 4,
            _ => 2,
        }
    }

    pub fn method(&self) -> Option<&'static str> {
        match self {
            Self::Allowed(..) => Some("allow"),
            Self::Listed(..) | Self::Denied { names: None, .. } => Some("list"),
            Self::Named(_) | Self::Denied { .. } => Some("dns"),
            _ => None,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoClaim => write!(out, "the User-Agent claims no known crawler"),
            Self::NoClient => write!(
                out,
                "X-Forwarded-For holds no address; use the configuration that `bot-filter \
                 snippet` prints"
            ),
            Self::Allowed(list, prefix) => write!(out, "{prefix} is allowed ({list})"),
            Self::Listed(list, prefix) => write!(out, "the list {list} holds {prefix}"),
            Self::Named(name) => write!(out, "its name is {name}, which resolves back to it"),
            Self::Local => write!(
                out,
                "the address is local, so a gateway or proxy hides the client; name that with \
                 --trusted-proxy"
            ),
            Self::TrustedProxy(list) => {
                write!(out, "the address is a proxy's ({list}), and no client is named behind it")
            }
            Self::UntrustedCdn(cdn) => write!(
                out,
                "the address belongs to {cdn}; if the site is behind it, add --trusted-proxy {cdn}"
            ),
            Self::NoMethod => {
                write!(out, "there is no list or DNS method to verify this crawler by")
            }
            Self::NotFresh(list) => {
                write!(out, "there is no fresh copy of the list {list}; see `bot-filter lists`")
            }
            Self::AwaitsDns => write!(out, "DNS has not answered yet"),
            Self::NoDnsAnswer(cause) => write!(out, "DNS gave no answer: {cause}"),
            Self::Denied { lists, names } => {
                let mut parts: Vec<String> =
                    lists.iter().map(|list| format!("the address is not in {list}")).collect();
                parts.extend(
                    names
                        .as_ref()
                        .filter(|names| names.is_empty())
                        .map(|_| "it has no DNS name".into()),
                );
                parts.extend(names.iter().flatten().map(|(name, forward)| match forward {
                    Forward::Denies => format!("its name {name} does not resolve back to it"),
                    _ => format!("its name {name} is not the crawler's"),
                }));
                out.write_str(&parts.join("; "))
            }
        }
    }
}
