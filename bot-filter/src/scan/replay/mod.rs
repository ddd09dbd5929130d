//! Runs a log's requests through the settings, on the log's own clock. It changes no state.
//!
//! Each request takes the way that it would take through the daemon: the kernel, then `/check`, and
//! then the followed log.

mod account;
mod rows;

use std::{net::IpAddr, slice, sync::Arc, time::Duration};

use jiff::Timestamp;
use quick_cache::unsync::Cache;
pub use rows::{ClientRow, ReplayReport};

use self::account::{Account, Stop};
use super::{batch::Request, held::JudgedClaim, order::Turn, tally::Top};
use crate::{
    config::Settings,
    outcomes::{IMPOSTOR, Outcome},
    policy::{
        actions::{PolicyEntry, PolicyKey},
        bans::{
            automatic::{self, take_back},
            ledger::{Entry, Kind, Ledger},
            room::fit,
        },
        counters::TIDY_INTERVAL,
        decision::Cause,
        engine::{Context, Effect, Engine, Visit},
        identity::{
            judge::Judge,
            names::Names,
            passes::pass::{Pass, PassKind},
            verdict::{Evidence, Judgement},
        },
        networks::Networks,
        request::{self, Seen},
        robots::history::Violation,
        time::Now,
    },
};

/// A person's browser is taken to have come back with its pass after this time.
const TIME_TO_SOLVE: Duration = Duration::from_secs(2);
const REMEMBERED_PASSES: usize = 50_000;

pub struct Replay<'a> {
    settings: &'a Settings,
    networks: &'a Networks,
    /// Whether the web server asks, and whether its log is followed.
    listens: bool,
    follows: bool,
    /// The turn of the first request of this round.
    start: Option<Turn>,
    next_tick: Duration,
    engine: Engine,
    ledger: Ledger,
    account: Account,
    /// Of the people who have been challenged.
    passes: Cache<IpAddr, Pass>,
    /// What the earlier rounds' rules skipped.
    skipped_before: u64,
}

/// Whether the settings say how requests reach the daemon.
fn is_set_up(settings: &Settings) -> bool {
    settings.fixed.listen.is_some() || !settings.follow.is_empty()
}

impl<'a> Replay<'a> {
    pub fn new(settings: &'a Settings, networks: &'a Networks) -> Self {
        Self {
            settings,
            networks,
            listens: settings.fixed.listen.is_some() || !is_set_up(settings),
            follows: !settings.follow.is_empty() || !is_set_up(settings),
            start: None,
            next_tick: Duration::ZERO,
            engine: Engine::default(),
            ledger: Ledger::default(),
            account: Account::new(settings.policy.rules.all()),
            passes: Cache::new(REMEMBERED_PASSES),
            skipped_before: 0,
        }
    }

    /// Sees a request before its turn, since a person's page is logged before its style.
    pub fn foresee(&mut self, logged: &Request) {
        self.account.note_sign(logged);
    }

    /// The clock at a request's turn. A round goes back in time, so it starts with no bans and no counts.
    fn now(&mut self, turn: Turn) -> Now {
        if self.start.take_if(|start| start.round != turn.round).is_some() {
            self.start_again();
        }
        let start: Timestamp = self.start.get_or_insert(turn).time;
        Now { wall: turn.time, uptime: turn.time.duration_since(start).unsigned_abs() }
    }

    /// An engine is so large that every request would pay for its room on the stack, if this were inlined.
    #[inline(never)]
    fn start_again(&mut self) {
        self.skipped_before = self.skipped();
        (self.engine, self.ledger, self.next_tick) = <_>::default();
        self.passes.clear();
    }

    /// Returns what would have happened, and the rule, list or policy key that was the cause.
    pub fn take(
        &mut self,
        turn: Turn,
        logged: &Request,
        judge: Judge,
        claim: &JudgedClaim,
    ) -> (Outcome, Option<Arc<str>>) {
        // With no time at all, every rate would seem to be exceeded.
        if logged.record.time.is_none() {
            self.account.add(logged, &claim.judgement, None);
            return (Outcome::Pass, None);
        }
        let context = Context {
            policy: &self.settings.policy,
            judge,
            networks: self.networks,
            is_dry_run: false,
            kernel_sees_every_client: true,
            now: self.now(turn),
        };
        if context.now.uptime >= self.next_tick {
            // Nothing else that the engine forgets by the clock is shorter than this.
            self.next_tick = context.now.uptime + TIDY_INTERVAL;
            self.carry_out(self.engine.tick(context.now), logged, &context, &claim.judgement);
        }
        let mut stop = self.pass_through(logged, &context, claim);
        if let Some(challenge) = stop.as_mut().filter(|stop| stop.outcome == Outcome::Challenge)
            && self.account.looks_like_a_person(logged.client.address)
        {
            challenge.is_a_delay = true;
            self.give_a_pass(logged.client.address, turn);
            self.pass_through(logged, &context, claim);
        }
        self.account.add(logged, &claim.judgement, stop.as_ref());
        stop.map_or((Outcome::Pass, None), |stop| (stop.outcome, Some(stop.cause)))
    }

    fn give_a_pass(&mut self, address: IpAddr, turn: Turn) {
        let issued = turn.time.saturating_sub(TIME_TO_SOLVE).unwrap_or(turn.time);
        self.passes.insert(address, Pass { id: turn.arrival, issued, kind: PassKind::Solved });
    }

    fn pass_of(&self, address: IpAddr, now: Now) -> Option<Pass> {
        let pass = if self.passes.is_empty() { None } else { self.passes.get(&address) };
        pass.copied().filter(|pass| pass.time_left(now.wall).is_some())
    }

    /// Returns `None` if the request would have been served.
    fn pass_through(
        &mut self,
        logged: &Request,
        context: &Context,
        claim: &JudgedClaim,
    ) -> Option<Stop> {
        let mut request = logged.seen(if self.listens { Seen::AtCheck } else { Seen::InLog });
        request.is_replayed = true;
        let stop = self.decide(&request, logged, context, claim);
        let outcome = stop.as_ref().map_or(Outcome::Pass, |stop| stop.outcome);
        if !self.listens {
            // A log can only ban, and the kernel sees only those who connect by themselves.
            return stop.filter(|_| outcome == Outcome::Drop && logged.client.is_direct);
        }
        request.status = match outcome {
            Outcome::Pass => request.status,
            Outcome::Refuse => 403,
            Outcome::Limit | Outcome::Challenge | Outcome::Wait => 429,
            Outcome::Drop => return stop,
        };
        if self.follows
            && context.policy.rules.may_count_in_the_log(&request.method, request.status)
        {
            request.seen = Seen::InLogAndAtCheck;
            self.decide(&request, logged, context, claim);
        }
        stop
    }

    fn decide(
        &mut self,
        request: &request::Request,
        logged: &Request,
        context: &Context,
        claim: &JudgedClaim,
    ) -> Option<Stop> {
        let visit =
            Visit::new(request, logged.client, logged.claims.as_deref().unwrap_or_default());
        let pass = self.pass_of(logged.client.address, context.now);
        let visit = Visit { pass, fitting: Some(&logged.fitting), ..visit };
        let robots = |_: &_| claim.breaks_robots.then_some(Violation::Settled);
        let answer = self.engine.decide(context, &visit, claim.judgement.clone(), robots);
        if !answer.effects.is_empty() {
            self.carry_out(answer.effects, logged, context, &claim.judgement);
        }
        let (outcome, cause) = (Outcome::of(&answer.decision), answer.decision.cause()?);
        let is_meant_for_the_crawler = matches!(
            cause,
            Cause::Policy(PolicyEntry { key: PolicyKey::Category(_) | PolicyKey::Crawler(_), .. })
        );
        let cause = match cause {
            Cause::Banned => answer.banned_by.unwrap_or_else(|| IMPOSTOR.into()),
            Cause::Rule { name, .. } => name.clone(),
            _ => cause.name().into(),
        };
        Some(Stop {
            outcome,
            cause,
            is_meant_for_the_crawler,
            is_a_delay: outcome == Outcome::Wait,
        })
    }

    fn carry_out(
        &mut self,
        effects: Vec<Effect>,
        logged: &Request,
        context: &Context,
        judgement: &Judgement,
    ) {
        let now = context.now;
        for effect in effects {
            let (ledger, protection) = (&self.ledger, self.engine.protection(context.judge));
            match (effect, &judgement.evidence) {
                // The look-up was made long after the request, so a second one would show no more.
                (Effect::LookUpAgain(address), Evidence::Denied { names: Some(names), .. }) => {
                    let names = Names::Found(names.clone());
                    let effects = self.engine.dns_answer(context, address, &names);
                    self.carry_out(effects, logged, context, judgement);
                }
                (Effect::Ban(ban), _) => {
                    let entries =
                        automatic::entries(slice::from_ref(&ban), ledger, protection, "", now);
                    for entry in &entries {
                        let rule = entry.rule().unwrap_or(IMPOSTOR);
                        self.account.add_ban(rule, entry.prefix, now.wall, logged, judgement);
                    }
                    self.put(entries, now);
                    self.engine.settle(&ban);
                }
                (Effect::Learn(lesson), _) => {
                    let around = ledger.overlapping(Kind::Ban, lesson.prefix);
                    self.put(take_back(around, ledger, protection, now), now);
                }
                (Effect::LookUpAgain(_) | Effect::Fetch { .. } | Effect::Report(_), _) => {}
            }
        }
    }

    /// Keeps the ledger within `--max-bans`, as the daemon does.
    fn put(&mut self, entries: Vec<Entry>, now: Now) {
        let (ledger, capacity) =
            (&mut self.ledger, self.settings.fixed.installation.max_bans as usize);
        let expired = ledger.expired(now);
        self.engine.put(ledger, expired);
        let fitted = fit(ledger, entries, capacity, now);
        self.engine.put(ledger, fitted.entries);
        for key in ledger.forgettable(capacity, now) {
            ledger.remove(key);
        }
    }

    fn skipped(&self) -> u64 {
        self.skipped_before + self.engine.counters().skipped()
    }

    pub fn warnings(&self, judge: Judge) -> Vec<String> {
        let rules = &self.settings.policy.rules;
        let mut warnings = Vec::from_iter(rules.skipped_warning(self.skipped()));
        warnings.extend(rules.waiting_warnings(judge.lists));
        warnings.extend(self.engine.protection(judge).warnings());
        if is_set_up(self.settings) {
            warnings.extend(self.settings.idle_rules());
        }
        warnings
    }

    pub fn finish(self, top: Top) -> ReplayReport {
        let assumes = [("listen", self.listens), ("follow", self.follows)];
        ReplayReport {
            assumes: assumes.into_iter().filter_map(|(key, is_on)| is_on.then_some(key)).collect(),
            skipped: self.skipped(),
            ..self.account.finish(self.networks, top)
        }
    }
}
