//! One rule's budget: whether demand is over it, and who is served while it is.
//!
//! Whatever is served is drawn from the [`Ceiling`], so nothing here can break that. The rest decides
//! who goes first. A request with a weaker claim has to leave more of the bucket to others:
//!
//! | Who | Leaves |
//! |---|---|
//! | A pass with five turns saved | Up to a quarter; the older it is, the less |
//! | A request that cannot be challenged | A quarter, and it shares a fifth of the rate |
//! | Any other pass with a turn | From three quarters when it is new, down to one quarter |
//!
//! So newcomers form a queue by the age of their passes, and a swarm that gives up is overtaken.

mod ceiling;
mod clock;
mod turns;

use std::{num::NonZeroU32, time::Duration};

use self::{ceiling::Ceiling, clock::MAX_SAVED, turns::Turns};
use super::fair::SharedLimit;
use crate::{
    identity::passes::pass::{Pass, PassKind},
    time::{Now, Rate},
};

/// The last part of the bucket, which is kept for passes with `TURNS_FOR_THE_RESERVE` saved.
const RESERVE: f64 = 0.25;
const TURNS_FOR_THE_RESERVE: f64 = 5.0;
/// The part above the reserve in which new passes queue. The clock slows across it, from full speed
/// to a standstill.
const QUEUE: f64 = 0.5;
/// At this age, in seconds, a new pass is halfway through the queue.
const HALFWAY: f64 = 20.0;
/// A page costs the button's pass this many turns, and it ages this many times as slowly.
const BUTTON_COST: f64 = 2.0;
/// A pass that finds too little in the bucket loses this many turns, though never its last. So one
/// that many clients share, and that asks without pause, soon has no savings to go first with.
const COST_OF_A_WAIT: f64 = 3.0;
/// A new pass has its first turn after this time, at the earliest.
pub const FIRST_TURN: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(20);

/// Who asks for a part of the budget. Each `f64` is what its address has asked for in about one period
/// of the rate that it shares.
#[derive(Clone, Copy)]
pub enum Applicant {
    Holder(Pass),
    /// It asks for a document as a browser does, and has no pass.
    Browser,
    /// It has no pass, and would not know what to do with a challenge.
    Other(f64),
    /// Its web server cannot deliver the page, so all who come that way share most of the rate.
    Unreachable(f64),
}

pub enum Denial {
    NeedsAPass,
    Wait(Duration),
    /// Those with no pass have used up their share.
    Crowded(Duration),
}

/// The parts of a budget that every request has a use for.
#[derive(Clone, Copy)]
struct Gauges {
    served: Ceiling,
    /// During a surge, the same bucket as it would be if everyone were served.
    demand: Ceiling,
    over_until: Duration,
    others: SharedLimit,
    unreachable: SharedLimit,
}

pub struct Budget {
    rate: Rate,
    gauges: Gauges,
    turns: Turns,
    last_asked: Duration,
}

fn part_of(rate: Rate, divisor: u32) -> NonZeroU32 {
    NonZeroU32::new(rate.count.get() / divisor).unwrap_or(NonZeroU32::MIN)
}

/// The most that one address counts for.
pub fn tenth_of(rate: Rate) -> Rate {
    Rate { count: part_of(rate, 10), ..rate }
}

/// The rate of the others, with a burst of half a period's worth, as the whole budget has.
pub fn fifth_of(rate: Rate) -> Rate {
    let count = part_of(rate, 10);
    Rate { count, period: rate.interval() * count.get() * 5 }
}

/// The rate of the unreachable: four fifths, with half of the ceiling's burst. So their limit, which
/// is fair, turns requests away before the ceiling does.
pub fn most_of(rate: Rate) -> Rate {
    let count = part_of(rate, 4);
    Rate { count, period: rate.interval() * count.get() * 5 / 4 }
}

fn cost(pass: Pass) -> f64 {
    if pass.kind == PassKind::Button { BUTTON_COST } else { 1.0 }
}

impl Budget {
    pub fn new(rate: Rate, uptime: Duration) -> Self {
        let gauges = Gauges {
            served: Ceiling::new(rate),
            demand: Ceiling::new(rate),
            over_until: Duration::ZERO,
            others: SharedLimit::default(),
            unreachable: SharedLimit::default(),
        };
        Self { rate, gauges, turns: Turns::new(uptime), last_asked: uptime }
    }

    /// Takes the rate of a reload. An operator who lowers it in a surge must not set a new burst free.
    pub fn set_rate(&mut self, rate: Rate, uptime: Duration) {
        if rate == self.rate {
            return;
        }
        let was_over = self.is_over(uptime);
        (self.rate, self.gauges) = (rate, Self::new(rate, uptime).gauges);
        if was_over {
            self.gauges.served.drain(uptime);
            self.begin_surge(uptime);
        }
    }

    /// A copy that gives the same answers to a request with no pass.
    pub fn preview(&self, uptime: Duration) -> Self {
        Self { gauges: self.gauges, ..Self::new(self.rate, uptime) }
    }

    pub fn is_over(&self, uptime: Duration) -> bool {
        uptime < self.gauges.over_until
    }

    /// Whether it is the same as a new one.
    pub fn is_idle(&self, uptime: Duration) -> bool {
        uptime > self.last_asked + 2 * self.rate.period + Duration::from_secs_f64(MAX_SAVED)
    }

    /// `count` counts the request for its address, and returns whether that is within its tenth. A
    /// request past it is no part of the demand, and is treated as in a surge.
    ///
    /// Returns whether it was served as that applicant, and not as just anyone.
    pub fn admit(
        &mut self,
        applicant: Applicant,
        count: impl FnOnce() -> bool,
        now: Now,
    ) -> Result<bool, Denial> {
        let uptime = now.uptime;
        self.last_asked = uptime;
        self.turns.clock.advance(self.speed(uptime), uptime);
        if self.is_over(uptime) {
            if !self.has_just_been_extended(uptime)
                && !self.follows_its_challenge(applicant, now)
                && count()
                && self.gauges.demand.take(0.0, uptime).is_err()
            {
                self.gauges.over_until = uptime + self.rate.period;
            }
        } else if count() {
            if self.gauges.served.take(0.0, uptime).is_ok() {
                return Ok(false);
            }
            self.begin_surge(uptime);
        }
        match applicant {
            Applicant::Holder(pass) => self.take_a_turn(pass, now).map_err(Denial::Wait)?,
            Applicant::Browser => return Err(Denial::NeedsAPass),
            Applicant::Other(demand) | Applicant::Unreachable(demand) => {
                self.share(applicant, demand, uptime).map_err(Denial::Crowded)?;
            }
        }
        Ok(true)
    }

    /// Undoes `admit`. `applicant` is `None` if the request was served as just anyone.
    pub fn give_back(&mut self, applicant: Option<Applicant>, now: Now) {
        self.gauges.served.give_back();
        match applicant {
            None | Some(Applicant::Browser) => {}
            Some(Applicant::Holder(pass)) => {
                self.turns.leave(pass, self.turns.saved(pass, now.wall) + cost(pass));
            }
            Some(sharing) => {
                let (limit, rate) = self.limit_of(sharing);
                limit.bucket.give_back(rate);
            }
        }
    }

    fn begin_surge(&mut self, uptime: Duration) {
        let gauges = &mut self.gauges;
        gauges.served.note_running_dry();
        gauges.demand = gauges.served;
        gauges.over_until = uptime + self.rate.period;
        // Their burst has been spent with everyone's, or it would now keep newcomers out.
        gauges.others.bucket.leave_one(fifth_of(self.rate), uptime);
        gauges.unreachable.bucket.leave_one(most_of(self.rate), uptime);
    }

    /// More demand would then tell nothing new. Leaving it uncounted keeps a large swarm from pushing
    /// everyone else out of the table of counts.
    fn has_just_been_extended(&self, uptime: Duration) -> bool {
        self.gauges.over_until + self.rate.period / 100 > uptime + self.rate.period
    }

    /// A newcomer asks for its first page two or three times. If each were demand, people alone could
    /// keep a surge going after the swarm has left.
    fn follows_its_challenge(&self, applicant: Applicant, now: Now) -> bool {
        matches!(applicant, Applicant::Holder(pass)
            if pass.age(now.wall) < self.rate.period && !self.turns.has_spent_any(pass))
    }

    /// In turns a second. It falls so steeply that a pass in the queue is served before it can have
    /// saved enough for the reserve.
    fn speed(&self, uptime: Duration) -> f64 {
        ((self.gauges.served.fullness(uptime) - RESERVE) / QUEUE).clamp(0.0, 1.0).powi(3)
    }

    fn take_a_turn(&mut self, pass: Pass, now: Now) -> Result<(), Duration> {
        let (saved, cost) = (self.turns.saved(pass, now.wall), cost(pass));
        // The longer a pass has waited, the more rarely it asks.
        let backoff = (pass.age(now.wall) / 4).clamp(FIRST_TURN, MAX_RETRY);
        if saved < cost {
            let seconds = (cost - saved) / self.speed(now.uptime);
            return Err(Duration::try_from_secs_f64(seconds).unwrap_or(backoff).min(backoff));
        }
        let age = pass.age(now.wall).as_secs_f64() / cost;
        let has_savings = saved >= TURNS_FOR_THE_RESERVE * cost;
        let share_to_leave = if !has_savings {
            RESERVE + QUEUE / (1.0 + age / HALFWAY)
        } else if self.is_over(now.uptime) {
            let seniority = age.ln_1p() / PassKind::Solved.lifetime().as_secs_f64().ln_1p();
            RESERVE * (1.0 - seniority).max(0.0)
        } else {
            // Outside a surge, the reserve is for the addresses that ask for little.
            RESERVE
        };
        let Err(wait) = self.gauges.served.take(share_to_leave, now.uptime) else {
            self.turns.leave(pass, saved - cost);
            return Ok(());
        };
        // A newcomer has nothing to lose, and must not take room in the table by waiting.
        if has_savings || self.turns.has_spent_any(pass) {
            self.turns.leave(pass, (saved - COST_OF_A_WAIT).max(cost));
        }
        Err(if has_savings { wait.min(MAX_RETRY) } else { backoff })
    }

    fn limit_of(&mut self, applicant: Applicant) -> (&mut SharedLimit, Rate) {
        match applicant {
            Applicant::Unreachable(_) => (&mut self.gauges.unreachable, most_of(self.rate)),
            _ => (&mut self.gauges.others, fifth_of(self.rate)),
        }
    }

    fn share(&mut self, applicant: Applicant, own: f64, uptime: Duration) -> Result<(), Duration> {
        let (limit, rate) = self.limit_of(applicant);
        limit.take(rate, own, uptime)?;
        self.gauges.served.take(RESERVE, uptime).inspect_err(|_| {
            self.limit_of(applicant).0.bucket.give_back(rate);
        })
    }
}
