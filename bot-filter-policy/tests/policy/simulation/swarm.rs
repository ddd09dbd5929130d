//! A swarm meets a budget, beside Googlebot, an allowed address, a returning visitor and newcomers.
//!
//! Whatever the swarm does, the ceiling must hold, and nobody who is spared may notice anything.

use std::{cmp::Reverse, collections::BinaryHeap, net::Ipv4Addr, time::Duration};

use bot_filter_policy::{
    decision::Decision,
    identity::passes::pass::{Pass, PassKind},
    request::Request,
    time::Rate,
};
use fastrand::Rng;

use crate::fixtures::{BROWSER, START, Site, Visit, visit};

const SECOND: Duration = Duration::from_secs(1);
/// Of the passes that a swarm brings with it.
const SWARMS_AGE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tactic {
    RunsNoScript,
    /// With the seconds for which it then waits its turn.
    Solves(u64),
    TakesTheButton,
    SharesPasses,
    StoredPasses,
    SendsCurl,
    Posts,
}

const TACTICS: [Tactic; 9] = [
    Tactic::RunsNoScript,
    Tactic::Solves(0),
    Tactic::Solves(10),
    Tactic::Solves(60),
    Tactic::TakesTheButton,
    Tactic::SharesPasses,
    Tactic::StoredPasses,
    Tactic::SendsCurl,
    Tactic::Posts,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Bot(Tactic),
    Googlebot,
    Allowed,
    Returning,
    Newcomer,
}

/// One page that someone wants, through all of their tries.
struct Errand {
    who: Who,
    address: String,
    began: Duration,
    pass: Option<Pass>,
}

#[derive(Default)]
struct Results {
    /// When each request of a client that is not spared was served.
    served: Vec<Duration>,
    bots_served: Vec<Duration>,
    bots_asked: usize,
    returning_delayed: usize,
    newcomer_waits: Vec<Duration>,
    challenges: usize,
}

struct Run {
    seed: u64,
    rate: Rate,
    rng: Rng,
    /// Of the returning visitor's pass.
    visitors_age: Duration,
    site: Site,
    errands: Vec<Errand>,
    /// The time of each errand's next try.
    due: BinaryHeap<Reverse<(Duration, usize)>>,
    results: Results,
}

fn old_pass(id: u64, age: Duration) -> Pass {
    Pass { id, issued: START.wall - age, kind: PassKind::Solved }
}

impl Run {
    fn new(seed: u64, budget: &str) -> Self {
        Self {
            seed,
            rate: budget.parse().unwrap(),
            rng: Rng::with_seed(seed),
            visitors_age: Duration::from_mins(1),
            site: Site::with_rules(&[&format!("name='r', action='budget {budget}'")]),
            errands: Vec::new(),
            due: BinaryHeap::new(),
            results: Results::default(),
        }
    }

    fn send(&mut self, who: Who, began: Duration) {
        let (address, pass) = match who {
            Who::Googlebot => ("192.0.2.5".into(), None),
            Who::Allowed => ("198.51.100.7".into(), None),
            Who::Returning => ("203.0.113.7".into(), Some(old_pass(0, self.visitors_age))),
            Who::Newcomer | Who::Bot(_) => {
                let stored = match who {
                    Who::Bot(Tactic::SharesPasses) => Some(self.rng.u64(1..=20)),
                    Who::Bot(Tactic::StoredPasses) => Some(self.rng.u64(1..=5000)),
                    _ => None,
                };
                let address = Ipv4Addr::from(0x2000_0000 + self.rng.u32(..1 << 20));
                (address.to_string(), stored.map(|id| old_pass(id, SWARMS_AGE)))
            }
        };
        self.due.push(Reverse((began, self.errands.len())));
        self.errands.push(Errand { who, address, began, pass });
    }

    /// Bots come at random, at this many times the budget's rate.
    fn swarm(&mut self, tactics: &[Tactic], times: f64, from: Duration, until: Duration) {
        let mut at = from;
        while at < until {
            let tactic = *self.rng.choice(tactics).unwrap();
            self.send(Who::Bot(tactic), at);
            self.results.bots_asked += 1;
            at += self.rate.interval().mul_f64(-(1.0 - self.rng.f64()).ln() / times);
        }
    }

    fn every(&mut self, who: Who, seconds: std::ops::Range<u64>, step: usize) {
        seconds.step_by(step).for_each(|second| self.send(who, Duration::from_secs(second)));
    }

    fn ask(&mut self, index: usize, at: Duration) -> Decision {
        let Errand { who, ref address, pass, .. } = self.errands[index];
        let agent = match who {
            Who::Googlebot => "Mozilla/5.0 (compatible; Googlebot/2.1)",
            Who::Bot(Tactic::SendsCurl) => "curl/8",
            _ => BROWSER,
        };
        let method = if who == Who::Bot(Tactic::Posts) { "POST" } else { "GET" };
        let more = Request { method: method.into(), ..Request::default() };
        self.site.now = START.after(at);
        self.site.decision(&Visit { more, pass, ..visit(address, agent) })
    }

    /// Returns the time until the errand's next try, if it has one.
    fn try_once(&mut self, index: usize, at: Duration) -> Option<Duration> {
        let decision = self.ask(index, at);
        let (errand, results) = (&mut self.errands[index], &mut self.results);
        if matches!(errand.who, Who::Googlebot | Who::Allowed) {
            assert!(decision == Decision::Pass, "a spared client was held up: seed {}", self.seed);
            return None;
        }
        let patience = match errand.who {
            Who::Bot(Tactic::Solves(seconds)) => Duration::from_secs(seconds),
            Who::Bot(Tactic::RunsNoScript | Tactic::SendsCurl | Tactic::Posts) => Duration::ZERO,
            Who::Bot(_) => 10 * SECOND,
            _ => Duration::from_mins(5),
        };
        let pause = match decision {
            Decision::Pass => {
                results.served.push(at);
                match errand.who {
                    Who::Bot(_) => results.bots_served.push(at),
                    Who::Newcomer => results.newcomer_waits.push(at.saturating_sub(errand.began)),
                    _ => results.returning_delayed += usize::from(at > errand.began),
                }
                return None;
            }
            Decision::Challenge { first_turn, .. } => {
                let is_button = errand.who == Who::Bot(Tactic::TakesTheButton);
                let kind = if is_button { PassKind::Button } else { PassKind::Solved };
                errand.pass = Some(Pass { id: self.rng.u64(..), issued: self.site.now.wall, kind });
                results.challenges += 1;
                first_turn + SECOND / 10
            }
            // A bot asks as often as it likes, and a browser as the page tells it to.
            Decision::Wait { .. } if matches!(errand.who, Who::Bot(_)) => SECOND,
            Decision::Wait { retry_after, .. } => {
                retry_after.max(SECOND).mul_f64(1.0 + self.rng.f64() / 2.0)
            }
            _ => return None,
        };
        (at + pause <= errand.began + patience).then_some(pause)
    }

    fn finish(mut self) -> Results {
        while let Some(Reverse((at, index))) = self.due.pop() {
            if let Some(pause) = self.try_once(index, at) {
                self.due.push(Reverse((at + pause, index)));
            }
        }
        let (served, Rate { count, period }) = (&self.results.served, self.rate);
        let (count, seed) = (f64::from(count.get()), self.seed);
        for (index, start) in (0_u32..).zip(served) {
            let until = |end| u32::try_from(served.partition_point(|at| *at < end)).unwrap();
            let in_a_period = f64::from(until(*start + period) - index);
            assert!(in_a_period <= 1.5 * count, "a period had over 1.5 budgets: seed {seed}");
            let allowance = count * start.div_duration_f64(period) + (count / 2.0).max(1.0);
            assert!(f64::from(index) < allowance, "the average was over the budget: seed {seed}");
        }
        self.results
    }
}

/// Two minutes of a swarm at 20 times a budget of 120 a minute.
fn surge(seed: u64, tactic: Tactic) -> Results {
    let mut run = Run::new(seed, "120/m");
    run.swarm(&[tactic], 20.0, Duration::ZERO, Duration::from_mins(2));
    run.every(Who::Googlebot, 0..120, 1);
    run.every(Who::Returning, 4..120, 8);
    run.every(Who::Newcomer, 5..90, 7);
    let results = run.finish();
    assert_eq!(results.newcomer_waits.len(), 13, "a newcomer never got in: seed {seed}");
    results
}

fn longest(waits: &[Duration]) -> Duration {
    *waits.iter().max().unwrap()
}

#[test]
fn whatever_a_swarm_does_the_ceiling_holds_and_the_spared_never_notice() {
    let mut served = 0;
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let budgets = ["1/m", "3/10s", "5/s", "9/m", "20/m", "45/30s", "60/m", "100/h"];
        let mut run = Run::new(seed, rng.choice(budgets).unwrap());
        let (period, mut from) = (run.rate.period, Duration::ZERO);
        // Waves of any strength, with lulls in which the bucket and the passes' turns fill again.
        for _ in 0..4 {
            let tactics = rng.choose_multiple(TACTICS, rng.clone().usize(1..4));
            let times = rng.choice([0.7, 1.1, 2.0, 10.0, 400.0]).unwrap();
            let until = from + period.mul_f64(rng.f64() * f64::min(2.0, 5.0 / times));
            run.swarm(&tactics, times, from, until);
            for who in [Who::Googlebot, Who::Allowed, Who::Returning, Who::Newcomer] {
                run.send(who, until);
            }
            from = until + period.mul_f64(rng.f64() * 1.5);
        }
        served += run.finish().bots_served.len();
    }
    assert!(served > 2000, "{served}");
}

#[test]
fn nobody_is_bothered_while_no_period_has_over_half_the_budget() {
    for seed in 0..20 {
        let mut run = Run::new(seed, "120/m");
        let mut times = vec![Duration::ZERO; 60];
        for index in 0..240 {
            let slack =
                if run.rng.u8(..20) == 0 { SECOND.mul_f64(run.rng.f64()) } else { Duration::ZERO };
            times.push((times[index] + run.rate.period).max(times[index + 59]) + slack);
        }
        for at in times {
            run.send(Who::Bot(Tactic::RunsNoScript), at);
        }
        assert_eq!(run.finish().bots_served.len(), 300, "someone was bothered: seed {seed}");
    }
}

#[test]
fn a_swarm_that_runs_no_script_gets_nothing_and_newcomers_hardly_wait() {
    let results = surge(1, Tactic::RunsNoScript);
    assert!(longest(&results.bots_served) < 3 * SECOND && results.bots_asked > 4000);
    assert!(longest(&results.newcomer_waits) < 3 * SECOND, "{:?}", results.newcomer_waits);
    assert_eq!(results.returning_delayed, 0);
}

#[test]
fn newcomers_overtake_a_swarm_that_gives_up_and_earlier_passes_never_wait() {
    for (seed, tactic, seconds) in [
        (1, Tactic::Solves(10), 25),
        (2, Tactic::Solves(10), 25),
        (3, Tactic::Solves(60), 110),
        (4, Tactic::TakesTheButton, 15),
        (5, Tactic::SendsCurl, 8),
        (6, Tactic::Posts, 8),
    ] {
        let results = surge(seed, tactic);
        assert!(
            longest(&results.newcomer_waits) < seconds * SECOND,
            "a newcomer waited too long: seed {seed}"
        );
        assert!(results.returning_delayed == 0, "an earlier pass had to wait: seed {seed}");
        let is_challenged = !matches!(tactic, Tactic::SendsCurl | Tactic::Posts);
        let after_the_burst = results.bots_served.len() - 60;
        assert!(is_challenged || (40..=56).contains(&after_the_burst), "{after_the_burst}");
    }
}

#[test]
fn a_visitor_goes_before_shared_passes_of_any_age_and_before_younger_ones_that_were_stored_up() {
    for (tactic, age) in
        [(Tactic::SharesPasses, SWARMS_AGE / 2), (Tactic::StoredPasses, Duration::from_hours(24))]
    {
        for seed in 0..3 {
            let mut run = Run { visitors_age: age, ..Run::new(seed, "120/m") };
            run.swarm(&[tactic], 20.0, Duration::ZERO, Duration::from_mins(2));
            run.every(Who::Returning, 8..128, 8);
            let results = run.finish();
            assert!(results.returning_delayed == 0, "an earlier pass had to wait: seed {seed}");
        }
    }
}

#[test]
fn a_surge_ends_after_the_swarm_has_gone_even_if_every_visitor_is_new() {
    let mut run = Run::new(1, "120/m");
    run.swarm(&[Tactic::RunsNoScript], 20.0, Duration::ZERO, 10 * SECOND);
    for tenth in (100..3000).step_by(7) {
        run.send(Who::Newcomer, Duration::from_millis(100 * tenth));
    }
    let waits = run.finish().newcomer_waits;
    assert!(waits[waits.len() / 2..].iter().all(Duration::is_zero));
}
