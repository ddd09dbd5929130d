//! Runs a log's requests through the settings, on the log's own clock. It changes no state.

mod effects;
mod words;

use std::{net::IpAddr, time::Duration};

pub use effects::{Outcome, ReplayReport};
use foldhash::HashMap;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
pub use words::{TITLES, sections, sentences};

use self::effects::Effects;
use super::{batch::Request, tally::Top};
use crate::{
    config::Settings,
    policy::{
        address::is_local,
        bans::{
            ledger::{Entry, Kind},
            strikes::{Breaker, Strike, Strikes, automatic},
        },
        decision::{Cause, Decision, Facts, decide},
        identity::verdict::Judgement,
        limits::{Limits, Meter},
        list::Standing,
        list_set::ListSet,
        request::Seen,
        robots::history::Violation,
        rules::{Per, rule_of},
        time::Now,
    },
};

/// Servers log a request when it ends, so times go back a little. A longer step is another log.
const MAX_DISORDER: SignedDuration = SignedDuration::from_mins(10);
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
    clock: Clock,
    limits: Limits,
    strikes: Strikes,
    breaker: Breaker,
    bans: HashMap<IpNet, Entry>,
    effects: Effects,
}

impl<'a> Replay<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            clock: Clock { now: None, steps_back: 0 },
            limits: Limits::default(),
            strikes: Strikes::default(),
            breaker: Breaker::default(),
            bans: HashMap::default(),
            effects: Effects::new(settings.policy.rules.all()),
        }
    }

    /// Returns what would have happened, and the rule, list or policy key that was the cause.
    pub fn take(
        &mut self,
        logged: &Request,
        judgement: &Judgement,
        breaks_robots: bool,
        lists: &ListSet,
    ) -> (Outcome, Option<String>) {
        // With no time at all, every rate would seem to be exceeded.
        let Some(now) = self.clock.at(logged.record.time) else {
            self.effects.add(logged, judgement, Outcome::Pass, None);
            return (Outcome::Pass, None);
        };
        let address = logged.client.address;
        let banned_by = self.banned_by(address, now).map(String::from);
        let in_kernel =
            logged.client.is_direct.then(|| kernel_drops(address, banned_by.as_deref(), lists));
        let (outcome, cause) = if let Some(cause) = in_kernel.flatten() {
            (Outcome::Drop, Some(cause.to_owned()))
        } else {
            let facts = Facts {
                client: Some(logged.client),
                claims: logged.claims.as_deref().unwrap_or_default(),
                judgement,
                lists,
                is_banned: banned_by.is_some(),
                is_this_host: false,
                asn: logged.owner.asn,
                robots_violation: breaks_robots.then_some(Violation::Settled),
            };
            match self.answer(logged, &facts, now) {
                Decision::Pass => (Outcome::Pass, None),
                Decision::Refuse(Cause::Banned) => (Outcome::Drop, banned_by),
                Decision::Refuse(Cause::Blocklist(list)) => (Outcome::Drop, Some(list)),
                Decision::Refuse(cause) => (Outcome::Refuse, Some(cause.name().into())),
                Decision::Limit { cause, .. } => (Outcome::Limit, Some(cause.name().into())),
            }
        };
        self.effects.add(logged, judgement, outcome, cause.as_deref());
        (outcome, cause)
    }

    fn banned_by(&self, address: IpAddr, now: Now) -> Option<&str> {
        if self.bans.is_empty() {
            return None;
        }
        let mut bans = [Per::Address, Per::Subnet]
            .into_iter()
            .filter_map(|per| self.bans.get(&per.prefix(address)));
        bans.find(|ban| ban.applies(now)).map(|ban| rule_of(ban).unwrap_or(IMPOSTOR))
    }

    fn answer(&mut self, logged: &Request, facts: &Facts, now: Now) -> Decision {
        let (policy, request) =
            (&self.settings.policy, logged.record.request(Seen::InReplay, Duration::ZERO));
        let decision = decide(policy, &request, facts, &self.limits, now);
        if let Some((rule, ban)) = decision.ban() {
            let entry = Entry::new(Kind::Ban, ban.prefix, &ban.reason, "", now);
            self.ban(rule, automatic(entry, ban.period, self.bans.get(&ban.prefix), now), now);
        } else if let Some(settings) = policy.automatic_bans
            && let Some(strike) = Strike::of(policy, &request, facts, &decision)
            && self.strikes.add(strike.prefix(), settings, now)
            && self.breaker.admit(settings.max_per_minute, false, now).is_ok()
        {
            self.ban(
                IMPOSTOR,
                settings.ban(&strike, self.bans.get(&strike.prefix()), "", now),
                now,
            );
        }
        decision
    }

    fn ban(&mut self, rule: &str, ban: Entry, now: Now) {
        let capacity = self.settings.fixed.installation.max_bans as usize;
        if self.bans.len() >= capacity {
            // As in the daemon, the bans that end soonest make room.
            let mut ends: Vec<_> = self.bans.values().map(|ban| ban.deadline).collect();
            let cut = *ends.select_nth_unstable(capacity / 8).1;
            self.bans.retain(|_, ban| ban.deadline > cut);
        }
        self.effects.add_ban(rule, ban.prefix, now.wall);
        self.bans.insert(ban.prefix, ban);
    }

    pub fn warnings(&self, lists: &ListSet) -> Vec<String> {
        let rules = &self.settings.policy.rules;
        let skipped = self.limits.with_counters(|counters| counters.skipped);
        let mut warnings = Vec::from_iter(rules.skipped_warning(skipped));
        warnings.extend(rules.waiting_warnings(lists));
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
        self.effects.finish(self.limits.with_counters(|counters| counters.skipped), top)
    }
}

/// The ban or list by which the kernel would drop an address. It knows only crawlers with a list.
fn kernel_drops<'a>(
    address: IpAddr,
    banned_by: Option<&'a str>,
    lists: &'a ListSet,
) -> Option<&'a str> {
    let blocked_by = || {
        let (list, _) = lists.holder(address.into(), |spec| spec.standing == Standing::Blocked)?;
        (!is_local(address) && !lists.lacks_allowed()).then_some(&*list.spec.name)
    };
    let cause = banned_by.or_else(blocked_by)?;
    let trusted = lists.holder(address.into(), |spec| {
        matches!(spec.standing, Standing::Allowed | Standing::Verified)
    });
    trusted.is_none().then_some(cause)
}
