//! The one engine: it takes events, and returns what is to be done.
//!
//! `/check`, a followed log, a replay, `why` and the simulation all drive it, and none of them
//! changes what it has decided. Any number of threads may call it at once.
//!
//! A request goes through two phases. [`Engine::identify`] says who sent it, and may first need a
//! look-up. [`Engine::decide`] says what it gets, and what follows from it.

mod events;
mod second_look;

use std::{net::IpAddr, sync::Arc};

pub use events::{Answer, Context, Counting, Effect, LookUp, Report, Visit};
use ipnet::IpNet;

use self::second_look::SecondLook;
use crate::{
    address::{is_local, subscriber},
    bans::{
        automatic::EarnedBan,
        cause::BanCause,
        index::BanIndex,
        ledger::{Entry, Ledger},
    },
    counters::{Counters, Meter},
    decision::{Cause, Decision, Facts, Outcome, Ruling},
    identity::{
        crawler::Crawler,
        judge::{Judge, MAX_LIST_AGE_FOR_A_MISS},
        names::Names,
        signatures::signers::Signers,
        verdict::{Evidence, Judgement, Verdict},
    },
    list::{ListSpec, Role},
    list_set::ListSet,
    prefixes::PrefixSet,
    protection::{
        Protection,
        census::{self, Census},
        learned::{Finding, Learned, Lesson},
    },
    request::{
        Request, Seen,
        client::{Client, Forwards},
    },
    robots::history::Violation,
    time::Now,
};

#[derive(Default)]
pub struct Engine {
    counters: Counters,
    /// What the callers that are not trusted have used up between them.
    counters_apart: Counters,
    bans: BanIndex,
    second_look: SecondLook,
    /// For the rules with their own `dry-run`. Their bans must take no room from real ones.
    dry_second_look: SecondLook,
    learned: Learned,
    census: Census,
    signers: Signers,
}

/// The events.
impl Engine {
    /// Judges a request's claims, unless they need a look-up. Then [`Self::identify_by`] follows.
    pub fn identify(&self, judge: Judge, visit: &Visit) -> Result<Judgement, LookUp> {
        let by_address = by_address(judge, visit, None);
        match visit.client {
            Some(client) if by_address.evidence == Evidence::AwaitsDns => {
                Err(LookUp(client.address))
            }
            _ => Ok(self.weigh(judge, visit, by_address)),
        }
    }

    /// Judges a request's claims with what DNS has said, which is `None` if it was too slow.
    pub fn identify_by(&self, judge: Judge, visit: &Visit, names: Option<&Names>) -> Judgement {
        self.weigh(judge, visit, by_address(judge, visit, names))
    }

    /// Sets what the address says beside the signs of a proxy, and beside the signatures.
    fn weigh(&self, judge: Judge, visit: &Visit, mut judgement: Judgement) -> Judgement {
        let hidden = |client| {
            let masked = visit.request.is_masked.then_some(Evidence::Masked);
            masked.or_else(|| self.protection(judge).hides_the_sender(client))
        };
        if judgement.verdict == Verdict::Impostor
            && let Some(evidence) = visit.client.and_then(hidden)
        {
            judgement = Judgement { verdict: evidence.verdict(), evidence, ..judgement };
        }
        let Some(proof) = visit.proof else { return judgement };
        let allowed = judge.allowed(visit.client.map(|client| client.address));
        proof.judge(visit.claims, judgement, allowed)
    }

    /// Decides what a request gets. `robots` says whether a crawler would break robots.txt with it.
    pub fn decide(
        &self,
        context: &Context,
        visit: &Visit,
        judgement: Judgement,
        robots: impl FnOnce(&Crawler) -> Option<Violation>,
    ) -> Answer {
        let (request, now) = (visit.request, context.now);
        let address = visit.client.map(|client| client.address);
        let is_logged = matches!(request.seen, Seen::InLog | Seen::InLogAndAtCheck);
        let is_a_signers_line =
            is_logged && address.is_some_and(|address| self.signers.include(address, now.uptime));
        let is_recorded = visit.counting == Counting::InFull && !is_a_signers_line;

        let mut effects = Vec::new();
        if let (Evidence::AwaitsList(_), Some(crawler)) = (&judgement.evidence, &judgement.crawler)
        {
            let lists = crawler.lists.clone();
            effects.push(Effect::Fetch { lists, max_age: MAX_LIST_AGE_FOR_A_MISS });
        }
        if is_recorded && !request.is_masked {
            self.learn(context, visit, &judgement, &mut effects);
        }
        let verified =
            judgement.crawler.as_ref().filter(|_| judgement.verdict == Verdict::Verified);
        let violation = verified.and_then(|crawler| robots(crawler));
        let facts = Facts {
            client: visit.client,
            claims: visit.claims,
            judgement: &judgement,
            protection: self.protection(context.judge),
            networks: context.networks,
            is_banned: address.is_some_and(|address| self.is_banned(context, address)),
            would_be_banned: address
                .is_some_and(|address| self.dry_ban(context, address).is_some()),
            breaks_robots: violation == Some(Violation::Settled),
            pass: visit.pass,
            fitting: visit.fitting,
            can_be_challenged: visit.can_be_challenged,
            is_dry_run: context.is_dry_run,
        };
        let Ruling { decision, dry_run } = if is_a_signers_line {
            Decision::Pass.into()
        } else {
            context.policy.decide(request, &facts, self.meter(visit.counting, now))
        };
        if is_recorded && decision != Decision::Pass {
            effects.extend(self.second_look.start(context, request, &facts, &decision));
        }
        if is_recorded && let Some(dry_run) = &dry_run {
            let context = context.in_a_dry_run();
            effects.extend(self.dry_second_look.start(&context, request, &facts, dry_run));
        }
        let is_for_the_button = decision == Decision::Pass
            && !context.is_dry_run
            && context.policy.rules.is_for_the_button(request, &facts);
        let (decision, is_dry_run) = match dry_run {
            Some(dry_run) if decision == Decision::Pass && !is_for_the_button => (dry_run, true),
            _ => (decision, context.is_dry_run),
        };
        let may_be_hinted = decision == Decision::Pass
            && visit.proof.is_none()
            && !self.blocks_depend_on_http(context);
        let hint = may_be_hinted.then(visit.hint).flatten();
        let outcome = Outcome::of(&decision, is_dry_run);
        let banned = address.filter(|_| decision.cause() == Some(&Cause::Banned));
        let banned_by =
            banned.and_then(|address| self.rule_that_banned(context, address, is_dry_run));
        Answer {
            judgement,
            decision,
            banned_by,
            outcome,
            hint,
            is_for_the_button,
            violation,
            is_recorded,
            effects,
        }
    }

    /// Learns from a request who must be spared.
    #[inline]
    fn learn(
        &self,
        context: &Context,
        visit: &Visit,
        judgement: &Judgement,
        effects: &mut Vec<Effect>,
    ) {
        let (Some(client), now) = (visit.client, context.now) else { return };
        if let Some(proof) = visit.proof {
            self.signers.note(client.address, proof, now.uptime);
        }
        if let (Evidence::Named(_), Some(crawler)) = (&judgement.evidence, &judgement.crawler)
            && judgement.is_a_real_crawler()
        {
            // The operator may ban a crawler that the policy refuses anyway.
            let lessons = if context.policy.actions.refuse_everywhere(crawler) {
                Vec::from_iter(self.learned.forget(Finding::Crawler, client.address.into()))
            } else {
                self.learned.learn(Finding::Crawler, client.address.into(), now.wall)
            };
            effects.extend(lessons.into_iter().map(Effect::Learn));
        }
        let Request { agent, status, .. } = visit.request;
        let browser = census::browser(agent, visit.claims, *status);
        effects.extend(self.watch_for_a_proxy(context.judge.lists, client, browser, now));
    }

    /// Learns whether the client is a proxy that nobody has named. `decide` does this too, so it is
    /// called alone only for a request that is not decided, such as in a report.
    #[inline]
    pub fn watch_for_a_proxy(
        &self,
        lists: &ListSet,
        client: Client,
        browser: Option<&[u8]>,
        now: Now,
    ) -> Vec<Effect> {
        let address = client.address;
        let proxy = match browser {
            _ if client.forwards == Forwards::Surely => address.into(),
            Some(agent) if self.census.is_like_a_proxy(client, agent, now.uptime) => {
                subscriber(address)
            }
            _ => return Vec::new(),
        };
        let is_known = |spec: &ListSpec| spec.is_trusted() || spec.role == Role::Cdn;
        if is_local(address)
            || self.learned.is_own(address)
            || lists.holder(address.into(), is_known).is_some()
        {
            return Vec::new();
        }
        self.learned.learn(Finding::Proxy, proxy, now.wall).into_iter().map(Effect::Learn).collect()
    }

    /// DNS has answered an [`Effect::LookUpAgain`].
    pub fn dns_answer(&self, context: &Context, address: IpAddr, names: &Names) -> Vec<Effect> {
        let mut effects = self.second_look.dns_answer(context, address, names);
        effects.extend(self.dry_second_look.dns_answer(&context.in_a_dry_run(), address, names));
        effects
    }

    /// A list has been fetched, or its fetch has failed.
    pub fn new_list(&self, context: &Context) -> Vec<Effect> {
        let mut effects = self.second_look.new_list(context);
        effects.extend(self.dry_second_look.new_list(&context.in_a_dry_run()));
        effects
    }

    /// Time has passed. The daemon calls it twice a second.
    pub fn tick(&self, now: Now) -> Vec<Effect> {
        self.second_look.tick(now);
        self.dry_second_look.tick(now);
        self.counters.tidy(now);
        let surges = self.counters.budgets.changes(now).into_iter();
        let reports =
            surges.map(|(rule, has_begun)| Effect::Report(Report::Surge { rule, has_begun }));
        self.learned
            .forget_the_old(now.wall)
            .into_iter()
            .map(Effect::Learn)
            .chain(reports)
            .collect()
    }

    /// The ledger's bans on these prefixes have changed. Two calls must not overlap.
    pub fn bans_changed(&self, ledger: &Ledger, prefixes: impl IntoIterator<Item = IpNet>) {
        self.bans.sync(ledger, prefixes);
    }

    /// Changes a ledger that only this engine's driver holds, as in a replay.
    pub fn put(&self, ledger: &mut Ledger, entries: Vec<Entry>) {
        let prefixes: Vec<IpNet> = entries.iter().map(|entry| entry.prefix).collect();
        for entry in entries {
            ledger.put(entry);
        }
        self.bans_changed(ledger, prefixes);
    }

    /// An [`Effect::Ban`] is in the ledger, or has been turned down.
    pub fn settle(&self, ban: &EarnedBan) {
        self.second_look.pending.remove(ban.prefix);
    }

    /// An operator has lifted these prefixes, so their clients start again with no strike.
    pub fn lifted(&self, prefixes: impl IntoIterator<Item = IpNet>) {
        self.second_look.strikes.clear(prefixes);
    }

    /// These are this host's addresses. Returns whether they have changed.
    pub fn own_addresses(&self, addresses: Vec<IpAddr>) -> bool {
        self.learned.set_own_addresses(addresses)
    }

    /// An earlier run stored this [`Effect::Learn`].
    pub fn restore(&self, lesson: Lesson) {
        self.learned.restore(lesson);
    }
}

/// What can be asked of it between events.
impl Engine {
    pub fn protection<'a>(&'a self, judge: Judge<'a>) -> Protection<'a> {
        Protection { lists: judge.lists, learned: &self.learned, awaits_downloads: judge.refetches }
    }

    /// The addresses that the kernel must trust, beyond its lists.
    pub fn crawlers_to_trust(&self, judge: Judge) -> PrefixSet {
        self.protection(judge).crawlers_to_trust(|address| self.bans.holds(address, judge.now))
    }

    /// The cause of the ban that would hold the address, but for a dry run.
    pub fn would_be_banned(&self, context: &Context, address: IpAddr) -> Option<BanCause> {
        let pending = self.second_look.pending.cause(address, true, context.now);
        pending.filter(|_| context.is_dry_run).or_else(|| self.dry_ban(context, address))
    }

    /// Whether the breaker has stopped the bans of impostors.
    pub fn is_tripped(&self, now: Now) -> bool {
        self.second_look.is_tripped(now)
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    fn meter(&self, counting: Counting, now: Now) -> Meter<'_> {
        let is_apart = counting == Counting::Apart;
        let counters = if is_apart { &self.counters_apart } else { &self.counters };
        Meter { counters, is_preview: counting == Counting::Preview, is_apart, now }
    }

    fn is_banned(&self, context: &Context, address: IpAddr) -> bool {
        // A ban stops being pending only after it is in force, so this order misses none.
        self.second_look.pending.cause(address, context.is_dry_run, context.now).is_some()
            || self.bans.holds(address, context.now)
    }

    /// The cause of the ban that a rule with its own `dry-run` would have put on the address.
    fn dry_ban(&self, context: &Context, address: IpAddr) -> Option<BanCause> {
        let cause = self.dry_second_look.pending.cause(address, true, context.now)?;
        // A reload may have ended the rule's dry run.
        context.policy.rules.named(cause.rule()?)?.is_dry_run.then_some(cause)
    }

    fn rule_that_banned(
        &self,
        context: &Context,
        address: IpAddr,
        is_dry_run: bool,
    ) -> Option<Arc<str>> {
        let pending = if is_dry_run {
            self.would_be_banned(context, address)
        } else {
            self.second_look.pending.cause(address, false, context.now)
        };
        match pending {
            Some(cause) => cause.rule().cloned(),
            None => self.bans.narrowest(address, context.now)?.rule,
        }
    }

    /// Whether some banned or blocklisted client's packets get past the kernel.
    fn blocks_depend_on_http(&self, context: &Context) -> bool {
        !context.kernel_sees_every_client
            && (context.judge.lists.has_blocklists() || self.bans.has_bans())
    }
}

/// Judges the claims that no signature settles.
fn by_address(judge: Judge, visit: &Visit, names: Option<&Names>) -> Judgement {
    let address = visit.client.map(|client| client.address);
    match visit.proof {
        Some(proof) => judge.claims(&proof.unsettled(visit.claims), address, names),
        None => judge.claims(visit.claims, address, names),
    }
}
