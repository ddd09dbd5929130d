//! Runs a log's requests through the settings, on the log's own clock. It changes no state.

mod effects;

use std::{net::IpAddr, slice, time::Duration};

pub use effects::{ClientRow, Outcome, ReplayReport, Stopped};
use jiff::{SignedDuration, Timestamp};

use self::effects::Effects;
use super::{batch::Request, tally::Top};
use crate::{
    config::Settings,
    policy::{
        bans::{
            automatic::{self, take_back},
            ledger::{Entry, Kind, Ledger},
            room::fit,
        },
        decision::{Cause, Decision},
        engine::{Context, Effect, Engine, Visit},
        identity::{
            judge::Judge,
            names::Names,
            verdict::{Evidence, Judgement},
        },
        networks::Networks,
        request::Seen,
        robots::history::Violation,
        time::Now,
    },
};

/// Servers log a request when it ends, so times go back a little. A longer step is another log.
const MAX_DISORDER: SignedDuration = SignedDuration::from_mins(10);
/// Nothing that the engine forgets by the clock is shorter than a day, so this is often enough.
const TICK_INTERVAL: Duration = Duration::from_hours(1);
/// What an impostor's ban is counted under.
const IMPOSTOR: &str = "impostor";

/// The log's time. Its uptime never goes back.
struct Clock {
    now: Option<Now>,
    steps_back: u64,
}

impl Clock {
    fn at(&mut self, time: Option<Timestamp>) -> Option<Now> {
        let Some(time) = time else { return self.now };
        let now = self.now.get_or_insert(Now { wall: time, uptime: Duration::ZERO });
        let step = time.duration_since(now.wall);
        if step.abs() > MAX_DISORDER || step.is_positive() {
            self.steps_back += u64::from(step.is_negative());
            *now = Now { wall: time, uptime: now.uptime + step.unsigned_abs() };
        }
        self.now
    }
}

pub struct Replay<'a> {
    settings: &'a Settings,
    networks: &'a Networks,
    clock: Clock,
    next_tick: Duration,
    engine: Engine,
    ledger: Ledger,
    effects: Effects,
}

impl<'a> Replay<'a> {
    pub fn new(settings: &'a Settings, networks: &'a Networks) -> Self {
        Self {
            settings,
            networks,
            clock: Clock { now: None, steps_back: 0 },
            next_tick: Duration::ZERO,
            engine: Engine::default(),
            ledger: Ledger::default(),
            effects: Effects::new(settings.policy.rules.all()),
        }
    }

    /// Returns what would have happened, and the rule, list or policy key that was the cause.
    pub fn take(
        &mut self,
        logged: &Request,
        judge: Judge,
        judgement: &Judgement,
        breaks_robots: bool,
    ) -> (Outcome, Option<String>) {
        // With no time at all, every rate would seem to be exceeded.
        let Some(now) = self.clock.at(logged.record.time) else {
            self.effects.add(logged, judgement, Outcome::Pass, None);
            return (Outcome::Pass, None);
        };
        let context = Context {
            policy: &self.settings.policy,
            judge,
            networks: self.networks,
            is_dry_run: false,
            kernel_sees_every_client: true,
            now,
        };
        if now.uptime >= self.next_tick {
            self.next_tick = now.uptime + TICK_INTERVAL;
            self.carry_out(self.engine.tick(now), &context, judgement);
        }
        let request = logged.record.request(Seen::InReplay, Duration::ZERO);
        let visit =
            Visit::new(&request, logged.client, logged.claims.as_deref().unwrap_or_default());
        let robots = |_: &_| breaks_robots.then_some(Violation::Settled);
        let answer = self.engine.decide(&context, &visit, judgement.clone(), robots);
        let (outcome, cause) = match answer.decision {
            Decision::Pass => (Outcome::Pass, None),
            Decision::Refuse(Cause::Banned) => {
                (Outcome::Drop, self.banned_by(logged.client.address, now))
            }
            Decision::Refuse(Cause::Blocklist(list)) => (Outcome::Drop, Some(list)),
            Decision::Refuse(cause) => (Outcome::Refuse, Some(cause.name().into())),
            Decision::Limit { cause, .. } => (Outcome::Limit, Some(cause.name().into())),
        };
        if !answer.effects.is_empty() {
            self.carry_out(answer.effects, &context, judgement);
        }
        self.effects.add(logged, judgement, outcome, cause.as_deref());
        (outcome, cause)
    }

    /// What made the narrowest ban that holds the address.
    fn banned_by(&self, address: IpAddr, now: Now) -> Option<String> {
        let bans = self.ledger.covering(Kind::Ban, address.into()).filter(|ban| ban.applies(now));
        bans.last().map(|ban| ban.rule().unwrap_or(IMPOSTOR).into())
    }

    fn carry_out(&mut self, effects: Vec<Effect>, context: &Context, judgement: &Judgement) {
        let now = context.now;
        for effect in effects {
            let (ledger, protection) = (&self.ledger, self.engine.protection(context.judge));
            match (effect, &judgement.evidence) {
                // The look-up was made long after the request, so a second one would show no more.
                (Effect::LookUpAgain(address), Evidence::Denied { names: Some(names), .. }) => {
                    let names = Names::Found(names.clone());
                    let effects = self.engine.dns_answer(context, address, &names);
                    self.carry_out(effects, context, judgement);
                }
                (Effect::Ban(ban), _) => {
                    let entries =
                        automatic::entries(slice::from_ref(&ban), ledger, protection, "", now);
                    for entry in &entries {
                        self.effects.add_ban(
                            entry.rule().unwrap_or(IMPOSTOR),
                            entry.prefix,
                            now.wall,
                        );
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

    pub fn warnings(&self, judge: Judge) -> Vec<String> {
        let rules = &self.settings.policy.rules;
        let mut warnings = Vec::from_iter(rules.skipped_warning(self.engine.counters().skipped()));
        warnings.extend(rules.waiting_warnings(judge.lists));
        warnings.extend(self.engine.protection(judge).warnings());
        if self.clock.steps_back > 0 {
            warnings.push(format!(
                "time goes back by over ten minutes {} times within a log, so rates near there may \
                 be wrong; if it joins several logs, name each apart, and the replay will merge them",
                self.clock.steps_back
            ));
        }
        warnings
    }

    pub fn finish(self, top: Top) -> ReplayReport {
        self.effects.finish(self.engine.counters().skipped(), top)
    }
}
