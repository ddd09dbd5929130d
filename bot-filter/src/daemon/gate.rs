//! Answers a web server about one request: gathers the facts, asks `decide`, and acts on the result.

use std::{
    net::{IpAddr, UdpSocket},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;

use super::{
    autoban::AutoBans,
    bans::Bans,
    callers::{self, Callers},
    current::Current,
    journal::{Journal, Outcome},
    keys::Keys,
    probes::{self, Probes},
    refresh::Refresher,
    robots,
    rule_bans::{RuleBans, SPARED},
    signatures::Signatures,
    stops::stop_for,
    view::View,
};
use crate::{
    control::probes::SeenProbe,
    formats::text::excerpt,
    http::{self, Answer},
    kernel::interface,
    policy::{
        bans::strikes::{Strike, Trip},
        decision::{Cause, Decision, Facts, decide},
        identity::{
            crawler::Crawler,
            judge::MAX_LIST_AGE_FOR_A_MISS,
            verdict::{Evidence, Judgement, Verdict},
        },
        limits::{Limits, Meter, Preview},
        request::{Request, asked::AskedRequests, callers::Caller, client::Client, forwarded},
        rules::{Rule, hints::Hint},
        time::Now,
    },
    system::{clock, sync::locked},
};

/// `/check` answers within 150 ms, and this leaves time for the rest of the work.
const DNS_TIMEOUT: Duration = Duration::from_millis(120);

pub struct Gate {
    current: Arc<Current>,
    bans: Arc<Bans>,
    auto_bans: Arc<AutoBans>,
    rule_bans: Arc<RuleBans>,
    refresher: Arc<Refresher>,
    robots: Arc<robots::Watch>,
    limits: Limits,
    journal: Journal,
    signatures: Signatures,
    callers: Callers,
    /// It stays empty unless a log is followed.
    asked: Mutex<AskedRequests>,
    probes: Probes,
    own_addresses: ArcSwap<Vec<IpAddr>>,
    has_an_unfiltered_interface: AtomicBool,
}

impl http::Gate for Arc<Gate> {
    async fn check(&self, mut request: Request<'_>, caller: Caller) -> Answer {
        let (view, now) = (self.current.view(), clock::now());
        let settings = &view.settings;
        let mut claims = settings.catalog.claims.find(&request.agent);
        let client = Client::from_chain(&request.forwarded_for, view.all_lists());
        if let Some(parts) = &mut request.signed {
            let is_direct = client.is_none_or(|client| client.is_direct);
            parts.scheme = forwarded::scheme(&parts.scheme, is_direct);
        }
        let address = client.map(|client| client.address);
        let is_trusted = settings.callers.include(caller);
        self.callers.note(caller, is_trusted, now);
        // Nothing is held against an address on the word of a caller that is not trusted.
        let answerable = address.filter(|_| is_trusted);
        let hint = Hint::of(&request, &claims, &settings.policy.rules);
        if let Some(address) = answerable.filter(|_| hint.is_none() && !settings.follow.is_empty())
        {
            locked(&self.asked).add(address, &request.target, now.uptime);
        }
        if let Some(answer) = self.answer_probe(&view, &request, address, caller) {
            return answer;
        }

        let judgement = if let Some(parts) = &request.signed {
            let proof = self.signatures.check(settings, &request, parts, answerable, now);
            let unsettled = proof.unsettled(&claims);
            let by_address = view.verifier().verify(&unsettled, address, DNS_TIMEOUT, now).await;
            proof.judge(&mut claims, by_address, view.verifier().judge(now).allowed(address))
        } else {
            view.verifier().verify(&claims, address, DNS_TIMEOUT, now).await
        };
        self.refetch_for(&judgement);
        let facts = self.facts(&view, &request, client, &claims, &judgement, now);
        let limits = if is_trusted { &self.limits } else { self.callers.untrusted_limits() };
        let decision = decide(&settings.policy, &request, &facts, limits, now);
        if is_trusted {
            self.act(&view, &request, &facts, &decision, now);
        }
        let stop = if settings.packets.dry_run { None } else { stop_for(&decision, &judgement) };
        let may_hint = decision == Decision::Pass
            && request.signed.is_none()
            && !self.blocks_depend_on_http(&view);
        let hint = hint.filter(|_| may_hint);
        Answer { verdict: judgement.verdict, crawler: judgement.crawler, stop, hint }
    }

    fn note_outdated_snippet(&self) {
        self.callers.note_outdated_snippet(clock::now());
    }
}

impl Gate {
    pub fn new(
        current: Arc<Current>,
        bans: Arc<Bans>,
        auto_bans: Arc<AutoBans>,
        rule_bans: Arc<RuleBans>,
        refresher: Arc<Refresher>,
        robots: Arc<robots::Watch>,
        keys: Arc<Keys>,
    ) -> Self {
        Self {
            current,
            bans,
            auto_bans,
            rule_bans,
            refresher,
            robots,
            limits: Limits::default(),
            journal: Journal::new(clock::now().wall),
            signatures: Signatures::new(keys),
            callers: Callers::default(),
            asked: Mutex::default(),
            probes: Probes::default(),
            own_addresses: ArcSwap::from_pointee(interface::own_addresses()),
            has_an_unfiltered_interface: AtomicBool::default(),
        }
    }

    /// Follows the changes to this host's addresses and interfaces.
    pub fn maintain(&self) {
        self.own_addresses.store(Arc::new(interface::own_addresses()));
        let is_unfiltered = self.current.interfaces().iter().any(|each| each.error.is_some());
        self.has_an_unfiltered_interface.store(is_unfiltered, Ordering::Relaxed);
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    pub fn probes(&self) -> &Probes {
        &self.probes
    }

    pub fn callers(&self) -> &Callers {
        &self.callers
    }

    pub fn asked(&self) -> &Mutex<AskedRequests> {
        &self.asked
    }

    /// What `/check` would decide now. It counts nothing, and uses up no limit.
    pub async fn preview(
        &self,
        view: &View,
        request: &Request<'_>,
        address: IpAddr,
        claims: &[Arc<Crawler>],
    ) -> (Judgement, Decision) {
        let now = clock::now();
        let judgement = view.verifier().verify(claims, Some(address), Duration::MAX, now).await;
        self.refetch_for(&judgement);
        let client = Client { address, is_direct: true };
        let facts = self.facts(view, request, Some(client), claims, &judgement, now);
        let decision = decide(&view.settings.policy, request, &facts, &Preview(&self.limits), now);
        (judgement, decision)
    }

    /// A request of a followed log has had its answer, so all that can follow is a ban.
    pub fn take_logged(
        &self,
        view: &View,
        request: &Request,
        client: Client,
        claims: &[Arc<Crawler>],
        judgement: &Judgement,
        now: Now,
    ) {
        let listens = view.settings.fixed.listen.is_some();
        if listens && self.signatures.has_recently_signed(client.address, now) {
            return;
        }
        self.refetch_for(judgement);
        let facts = self.facts(view, request, Some(client), claims, judgement, now);
        let decision = decide(&view.settings.policy, request, &facts, &self.limits, now);
        if judgement.evidence.is_hidden_client() {
            self.journal.note_fault(&facts, now);
        }
        match decision.cause() {
            Some(Cause::Rule { ban: Some(_), .. }) => {
                let is_dry_run = view.settings.packets.dry_run;
                self.journal.remember(request, &facts, &decision, is_dry_run, now);
            }
            Some(Cause::Rule { name, ban: None }) => self.rule_bans.count(name, SPARED),
            _ => {}
        }
        self.start_bans(view, request, &facts, &decision, now);
    }

    /// Why each rule's bans have stopped, if they have, and how many requests the rules skipped.
    pub fn rule_state(&self, rules: &[Rule]) -> (Vec<Option<Trip>>, u64) {
        let now = clock::now();
        self.limits.with_counters(|counters| {
            (rules.iter().map(|rule| counters.trip(rule.id, now)).collect(), counters.skipped)
        })
    }

    fn facts<'a>(
        &self,
        view: &'a View,
        request: &Request,
        client: Option<Client>,
        claims: &'a [Arc<Crawler>],
        judgement: &'a Judgement,
        now: Now,
    ) -> Facts<'a> {
        let verified =
            judgement.crawler.as_ref().filter(|_| judgement.verdict == Verdict::Verified);
        let catalog = &view.settings.catalog;
        Facts {
            client,
            claims,
            judgement,
            lists: view.all_lists(),
            is_banned: (verified.is_none() || judgement.is_rented())
                && client.is_some_and(|client| self.is_banned(view, client.address, now)),
            is_this_host: client.is_some_and(|client| {
                self.own_addresses.load().binary_search(&client.address).is_ok()
            }),
            asn: client
                .filter(|_| !view.settings.policy.rules.is_empty())
                .and_then(|client| view.networks().find(client.address).asn),
            robots_violation: verified
                .and_then(|crawler| self.robots.violation(catalog, crawler, request, now.wall)),
        }
    }

    fn is_banned(&self, view: &View, address: IpAddr, now: Now) -> bool {
        // A ban stops being pending only after it is in force, so this order misses none.
        let is_pending = !view.settings.policy.rules.is_empty()
            && self.rule_bans.pending_rule(address, view.settings.packets.dry_run, now).is_some();
        is_pending || self.bans.is_banned(address, now)
    }

    /// Everything that follows from a decision, apart from the answer.
    fn act(&self, view: &View, request: &Request, facts: &Facts, decision: &Decision, now: Now) {
        let outcome = Outcome::of(decision, view.settings.packets.dry_run);
        self.journal.note(request, facts, decision, outcome, now);
        if let (Some(violation), Some(crawler)) = (facts.robots_violation, &facts.judgement.crawler)
        {
            self.robots.count(crawler, violation);
        }
        if let Some(Cause::Rule { name, .. }) = decision.cause() {
            self.rule_bans.count(name, outcome.into());
        }
        self.start_bans(view, request, facts, decision, now);
    }

    fn start_bans(
        &self,
        view: &View,
        request: &Request,
        facts: &Facts,
        decision: &Decision,
        now: Now,
    ) {
        if let Some((rule, ban)) = decision.ban() {
            self.rule_bans.start(rule, ban, facts, view.settings.packets.dry_run, now);
        }
        if let Some(settings) = view.settings.policy.automatic_bans
            && let Some(strike) = Strike::of(&view.settings.policy, request, facts, decision)
        {
            self.auto_bans.strike(strike, settings, now);
        }
    }

    fn refetch_for(&self, judgement: &Judgement) {
        if let (Evidence::AwaitsList(_), Some(crawler)) = (&judgement.evidence, &judgement.crawler)
        {
            self.refresher.start_if_older(&crawler.lists, MAX_LIST_AGE_FOR_A_MISS);
        }
    }

    /// Whether some banned or blocklisted client's packets get past the kernel.
    fn blocks_depend_on_http(&self, view: &View) -> bool {
        let settings = &view.settings;
        let kernel_misses_clients = settings.interfaces.is_empty()
            || settings.trusts_a_proxy()
            || self.has_an_unfiltered_interface.load(Ordering::Relaxed);
        kernel_misses_clients && (view.has_blocklists() || self.bans.has_bans())
    }

    fn answer_probe(
        &self,
        view: &View,
        request: &Request,
        client: Option<IpAddr>,
        caller: Caller,
    ) -> Option<Answer> {
        let hidden = |client| view.verifier().judge(clock::now()).hides_the_client(client);
        let kind = self.probes.recognise(&request.agent, |kind| SeenProbe {
            kind,
            forwarded_for: excerpt(request.forwarded_for.trim_start_matches([',', ' ']), 200)
                .into(),
            client,
            // Only one of this host's own addresses can be bound.
            is_from_this_host: client.is_some_and(|client| UdpSocket::bind((client, 0)).is_ok()),
            hidden_because: client.and_then(hidden).map(|evidence| evidence.to_string()),
            lost_headers: probes::lost_headers(request),
            untrusted_because: (!view.settings.callers.include(caller))
                .then(|| callers::why_untrusted(caller)),
        })?;
        Some(Answer { verdict: Verdict::None, crawler: None, stop: kind.stop(), hint: None })
    }
}
