//! Real crawlers, people and impostors visit a host while lists go stale, downloads and DNS fail,
//! the clock jumps and the daemon restarts.
//!
//! No failure may cause a 403 or a ban, and no real crawler or allowed address is ever banned.

mod host;
mod world;

use bot_filter_policy::{
    decision::{Cause, Decision},
    identity::judge::MAX_LIST_AGE_FOR_A_MISS,
};
use host::{Flaw, Host};
use world::{Kind, Sender, World};

const SEEDS: std::ops::Range<u64> = 0..20;
const STEPS: u32 = 400;
/// It matches as 0.0.0.0/0 would, and is far quicker to index again after each download.
const FROM_EVERY_SENDER: &str =
    "from = ['5.0.0.0/8', '20.0.0.0/8', '66.0.0.0/8', '192.0.0.0/8', '198.0.0.0/8', '203.0.0.0/8']";

/// What happened in a run, to show that it tested something.
#[derive(Debug, Default)]
struct Totals {
    crawlers_served: u32,
    crawlers_deferred: u32,
    impostors_refused: u32,
    impostors_banned: u32,
    stopped_by_rules: u32,
}

/// Names the promise that a decision breaks, if it breaks one.
fn broken_promise(
    world: &World,
    host: &Host,
    sender: Sender,
    decision: &Decision,
    was_lied_to: bool,
    has_rules: bool,
) -> Option<&'static str> {
    // A wrong answer is no failure, and neither is a list that was right a few minutes ago.
    let is_excused = was_lied_to || world.is_new(sender.address, MAX_LIST_AGE_FOR_A_MISS);
    match sender.kind {
        Kind::RealCrawler if host.has_banned(sender.address) => Some("a real crawler was banned"),
        Kind::RealCrawler if matches!(decision, Decision::Refuse(_)) && !is_excused => {
            Some("a real crawler was refused")
        }
        Kind::Allowed if host.has_banned(sender.address) || *decision != Decision::Pass => {
            Some("an allowed address was stopped")
        }
        Kind::RealCrawler if is_by_a_rule(decision) && !is_excused && !host.was_in_doubt => {
            Some("a rule stopped a verified crawler")
        }
        Kind::Person if *decision != Decision::Pass && !has_rules => Some("a person was stopped"),
        _ => None,
    }
}

fn is_by_a_rule(decision: &Decision) -> bool {
    matches!(decision.cause(), Some(Cause::Rule { .. }))
}

/// Up to four rules of any kind, which may match everyone.
fn any_rules(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let actions = ["'refuse'", "'limit 1/m'", "'ban 1h'", "'ban 1m'\nafter = '2/m'", "'allow'"];
    let keys =
        ["", "", "per = 'subnet'", "agent = 'bot'", FROM_EVERY_SENDER, "from = '5.255.0.0/16'"];
    let rules = (0..rng.u8(1..5)).map(|index| {
        let (action, key) = (rng.choice(actions).unwrap(), rng.choice(keys).unwrap());
        format!("[[rule]]\nname = 'r{index}'\naction = {action}\n{key}\n")
    });
    rules.collect::<Vec<_>>().concat()
}

fn run(seed: u64, flaw: Option<Flaw>, rules: &str, totals: &mut Totals) -> Result<(), String> {
    let mut world = World::new(seed);
    let mut host = Host::new(&world, flaw).with_rules(rules);
    for step in 0..STEPS {
        world.advance();
        if world.chance(3) {
            host.restart();
        }
        host.maintain(&mut world);
        let sender = world.sender();
        for _ in 0..world.rng.u8(1..6) {
            // A review may put the wrong answer right before the request is over.
            let was_lied_to = world.was_wrongly_denied(sender.address);
            let lies = world.lies;
            let decision = host.check(&mut world, sender);
            if let Some(promise) = broken_promise(
                &world,
                &host,
                sender,
                &decision,
                was_lied_to || world.lies > lies,
                !rules.is_empty(),
            ) {
                return Err(format!(
                    "{promise}: seed {seed}, step {step}, {sender:?} got {decision:?}"
                ));
            }
            totals.stopped_by_rules += u32::from(is_by_a_rule(&decision));
            match (sender.kind, decision) {
                (Kind::RealCrawler, Decision::Pass) => totals.crawlers_served += 1,
                (Kind::RealCrawler, Decision::Limit { .. }) => totals.crawlers_deferred += 1,
                (Kind::Impostor, Decision::Refuse(_)) => totals.impostors_refused += 1,
                _ => {}
            }
        }
        totals.impostors_banned +=
            u32::from(sender.kind == Kind::Impostor && host.has_banned(sender.address));
    }
    Ok(())
}

#[test]
fn no_failure_harms_a_real_crawler_a_person_or_an_allowed_address() {
    let mut totals = Totals::default();
    for seed in SEEDS {
        run(seed, None, "", &mut totals).unwrap();
    }
    let Totals { crawlers_served, crawlers_deferred, impostors_refused, impostors_banned, .. } =
        totals;
    let counts = [crawlers_served, crawlers_deferred, impostors_refused, impostors_banned];
    assert!(counts.iter().all(|count| *count > 100), "{totals:?}");
}

#[test]
fn no_rule_harms_a_real_crawler_or_an_allowed_address() {
    let mut totals = Totals::default();
    for seed in SEEDS {
        let rules = any_rules(seed);
        run(seed, None, &rules, &mut totals).unwrap_or_else(|broken| panic!("{broken}\n{rules}"));
    }
    assert!(totals.stopped_by_rules > 1000 && totals.crawlers_served > 1000, "{totals:?}");
}

#[test]
fn it_finds_each_fault_when_its_fix_is_taken_out() {
    for (flaw, promise) in [
        (Flaw::BansOnTheCachedDenial, "a real crawler was banned"),
        (Flaw::BansOnTheOldList, "a real crawler was banned"),
        (Flaw::LocalPartsWaitForTheDownload, "an allowed address was stopped"),
    ] {
        let found = SEEDS
            .into_iter()
            .find_map(|seed| run(seed, Some(flaw), "", &mut Totals::default()).err());
        assert!(
            found.as_ref().is_some_and(|found| found.starts_with(promise)),
            "{flaw:?}: {found:?}"
        );
    }
}
