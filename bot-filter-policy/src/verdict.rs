//! Judges whether an address belongs to the crawler that it claims to be.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use ipnet::IpNet;

use crate::{
    address::is_local,
    catalog::{Catalog, Crawler, MAIN_LIST},
    keyword::keyword,
    list::{List, ListSpec, Role, Standing},
    list_set::ListSet,
    names::{Forward, Names, matches},
    signatures::Failure,
    time::Now,
};

/// Operators add addresses to their lists every few days. So a miss in a copy that is older than
/// this accuses nobody until the list has been fetched again.
pub const MAX_LIST_AGE_FOR_A_MISS: Duration = Duration::from_mins(15);

keyword! {
    pub enum Verdict { None, Verified, Impostor, Unknown, Exempt }
}

/// Why a claim has its verdict. Each `String` is a list's name, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    NoClaim,
    NoClient,
    Allowed(String, IpNet),
    Listed(String, IpNet),
    /// With the DNS name that confirms.
    Named(String),
    /// With the agent's name. It holds for one request, and says nothing of the address.
    Signed(Arc<str>),
    BadSignature(Failure),
    Local,
    TrustedProxy(String),
    UntrustedCdn(String),
    NoMethod,
    /// Only a signature verifies this crawler.
    Unsigned,
    /// The crawler's methods can confirm it but never deny it, and none has confirmed.
    Unconfirmed,
    NotFresh(String),
    /// The caller should fetch the crawler's lists again.
    AwaitsList(String),
    /// The caller should look the address up, and ask again.
    AwaitsDns,
    /// With the cause.
    NoDnsAnswer(String),
    /// Every method said no. `names` is `None` if DNS is not one of them.
    Denied {
        lists: Vec<String>,
        names: Option<Vec<(String, Forward)>>,
    },
}

/// A verdict on a request, with the claim that was judged and the evidence.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub crawler: Option<Arc<Crawler>>,
    pub evidence: Evidence,
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub lists: &'a ListSet,
    pub uses_dns: bool,
    /// Whether the caller acts on `Evidence::AwaitsList`.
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
        let nothing =
            Judgement { verdict: Verdict::None, crawler: None, evidence: Evidence::NoClaim };
        claims
            .iter()
            .map(judge)
            .min_by_key(|judgement| judgement.evidence.rank())
            .unwrap_or(nothing)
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
        let may_lack_it = |list: &&List| {
            crawler.lists.contains(&list.spec.name)
                && list.is_older_than(MAX_LIST_AGE_FOR_A_MISS, self.now)
        };
        if self.refetches
            && !uses_dns
            && let Some(list) = self.lists.iter().find(may_lack_it)
        {
            return Evidence::AwaitsList(list.spec.name.clone());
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

impl Judgement {
    /// Whether what verified it is something that anyone can rent.
    pub fn is_rented(&self) -> bool {
        let mut shared = self.crawler.iter().flat_map(|crawler| &crawler.shared_methods);
        match &self.evidence {
            Evidence::Listed(list, _) => shared.any(|shared| shared == list),
            Evidence::Named(name) => {
                shared.any(|shared| shared.contains('*') && matches(shared, name))
            }
            Evidence::Signed(_) => self.crawler.as_ref().is_some_and(|crawler| crawler.shared),
            _ => false,
        }
    }

    /// Ranks the crawlers that one address verifies. A crawler's first list and first pattern are
    /// its own, and the others are borrowed. Within a family, the shortest name is the best known.
    fn remoteness(&self) -> (Option<usize>, usize) {
        let Some(crawler) = &self.crawler else { return (None, 0) };
        let position = match &self.evidence {
            Evidence::Listed(list, _) => crawler.lists.iter().position(|own| own == list),
            Evidence::Named(name) => crawler.dns.iter().position(|pattern| matches(pattern, name)),
            _ => None,
        };
        (position, crawler.id.len())
    }
}

impl Evidence {
    /// Whether the claim is unknown only because DNS or a download has not answered.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::AwaitsDns | Self::NoDnsAnswer(_) | Self::NotFresh(_) | Self::AwaitsList(_) => {
                true
            }
            Self::BadSignature(failure) => failure.is_in_doubt(),
            _ => false,
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match self {
            Self::NoClaim => Verdict::None,
            Self::Allowed(..) => Verdict::Exempt,
            Self::Listed(..) | Self::Named(_) | Self::Signed(_) => Verdict::Verified,
            Self::Denied { .. } => Verdict::Impostor,
            _ => Verdict::Unknown,
        }
    }

    /// Whether the set-up hides who sent the request.
    pub fn is_hidden_client(&self) -> bool {
        matches!(self, Self::NoClient | Self::Local | Self::TrustedProxy(_) | Self::UntrustedCdn(_))
    }

    /// Of several claims, the one with the lowest rank is judged.
    fn rank(&self) -> u8 {
        match self {
            Self::Allowed(..) | Self::Listed(..) | Self::Named(_) => 0,
            Self::AwaitsDns => 1,
            Self::Denied { .. } => 3,
            Self::NoMethod | Self::Unsigned | Self::Unconfirmed => 4,
            _ => 2,
        }
    }

    pub fn method(&self) -> Option<&'static str> {
        match self {
            Self::Allowed(..) => Some("allow"),
            Self::Listed(..) | Self::Denied { names: None, .. } => Some("list"),
            Self::Named(_) | Self::Denied { .. } => Some("dns"),
            Self::Signed(_) => Some("signature"),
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
            Self::Signed(agent) => write!(out, "the request is signed by {agent}"),
            Self::BadSignature(failure) => {
                write!(out, "the signature proves nothing, because {}", failure.explanation())
            }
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
            Self::Unsigned => write!(out, "only a signed request can verify this crawler"),
            Self::Unconfirmed => {
                write!(out, "nothing confirms it, and this crawler's methods cannot prove it false")
            }
            Self::NotFresh(list) => {
                write!(out, "there is no fresh copy of the list {list}; see `bot-filter lists`")
            }
            Self::AwaitsList(list) => {
                write!(
                    out,
                    "the list {list} may have gained the address, and is being fetched again"
                )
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
