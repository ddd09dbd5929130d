//! A rule with its own `dry-run` counts and records, and stops nobody.

use std::time::Duration;

use bot_filter_policy::{
    decision::{Decision, Outcome},
    engine::{Answer, Effect, Report},
    identity::passes::pass::{Pass, PassKind},
    request::{Request, Seen},
};

use crate::fixtures::{BROWSER, START, Site, Visit, in_words, no_name, visit};

const CLIENT: &str = "203.0.113.9";
const ACTIONS: [&str; 8] = [
    "action='refuse'",
    "action='limit 3/m'",
    "action='limit 5/m', per='subnet'",
    "action='ban 20s'",
    "action='ban 20s', after='4/m'",
    "action='ban 20s', after='6/m', from-log=true",
    "action='challenge'",
    "action='budget 10/m'",
];

fn asking(target: &str) -> Visit<'_> {
    Visit { target, ..visit(CLIENT, BROWSER) }
}

/// What the client and the web server see of an answer, and the bans that follow.
fn carried_out(site: &mut Site, visit: &Visit) -> (Decision, bool, String) {
    let Answer { decision, outcome, is_for_the_button, effects, .. } = site.answer(visit);
    site.carry_out(effects, Some(&no_name()));
    let decision = if outcome.is_of_a_dry_run() { Decision::Pass } else { decision };
    (decision, is_for_the_button, site.bans())
}

#[test]
fn everyone_gets_just_what_they_would_get_without_the_rule() {
    let mut would_have_stopped = 0;
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rule = |number: usize| {
            let path = rng.choice(["/", "/a", "/b"]).unwrap();
            let (action, is_dry) = (rng.choice(ACTIONS).unwrap(), rng.bool());
            format!("name='r{number}', path='{path}', {action}, dry-run={is_dry}")
        };
        let mut rules: Vec<String> = (0..4).map(rule).collect();
        rules.push("name='last', path='/never', action='refuse', dry-run=false".into());
        let all: Vec<&str> = rules.iter().map(|rule| &**rule).collect();
        let enforced: Vec<&str> =
            all.iter().copied().filter(|rule| rule.ends_with("false")).collect();
        let [mut with, mut without] = [&all, &enforced].map(|rules| Site::with_rules(rules));
        for step in 0..150 {
            let now = START.after(Duration::from_millis(step * 400));
            (with.now, without.now) = (now, now);
            let chain = format!("203.0.113.{}", rng.u8(1..5));
            let (method, target) = rng
                .choice([("GET", "/a"), ("GET", "/b"), ("GET", "/"), ("POST", "/.bot-filter/pass")])
                .unwrap();
            let (seen, status) = rng
                .choice([
                    (Seen::AtCheck, 0),
                    (Seen::AtCheck, 0),
                    (Seen::InLog, 200),
                    (Seen::InLogAndAtCheck, 429),
                ])
                .unwrap();
            let pass = Pass { id: rng.u64(..3), issued: START.wall, kind: PassKind::Solved };
            let visit = Visit {
                target,
                more: Request { method: method.into(), seen, status, ..Request::default() },
                pass: (seen == Seen::AtCheck && rng.bool()).then_some(pass),
                ..visit(&chain, if rng.u8(..8) == 0 { "Googlebot/2.1" } else { BROWSER })
            };
            let [got, expected] = [&mut with, &mut without].map(|site| carried_out(site, &visit));
            assert_eq!(got, expected, "seed {seed}, step {step}: {rules:#?}");
            let address = chain.parse().unwrap();
            would_have_stopped +=
                u32::from(with.engine.would_be_banned(&with.context(), address).is_some());
        }
    }
    assert!(would_have_stopped > 1000, "the dry rules were hardly tried: {would_have_stopped}");
}

#[test]
fn each_action_says_what_it_would_have_done() {
    for (action, expected, outcome) in [
        ("refuse", "r refuses", Outcome::WouldRefuse),
        ("limit 1/h", "r limits", Outcome::WouldRefuse),
        ("challenge", "r challenges", Outcome::WouldChallenge),
        ("budget 1/h", "r challenges", Outcome::WouldChallenge),
    ] {
        let site = Site::with_rules(&[&format!("name='r', action='{action}', dry-run=true")]);
        let [_, second] = [(); 2].map(|()| site.answer(&asking("/")));
        assert_eq!((&*in_words(&second.decision), second.outcome), (expected, outcome));
    }
}

#[test]
fn its_ban_is_reported_once_and_counts_until_it_would_end_or_the_rule_is_enforced() {
    let trap = "name='trap', path='/trap', action='ban 1m'";
    let mut site = Site::with_rules(&[&format!("{trap}, dry-run=true")]);
    let would_ban =
        |answer: Answer| matches!(answer.effects[..], [Effect::Report(Report::WouldBan(_))]);
    assert_eq!([(); 2].map(|()| would_ban(site.answer(&asking("/trap")))), [true, false]);

    let elsewhere = site.answer(&asking("/"));
    assert_eq!(
        (elsewhere.outcome, elsewhere.banned_by.as_deref()),
        (Outcome::WouldRefuse, Some("trap"))
    );
    assert_eq!(site.answer(&asking("/robots.txt")).outcome, Outcome::Pass);
    site.now = START.after(Duration::from_mins(1));
    assert_eq!(site.answer(&asking("/")).outcome, Outcome::Pass);

    (site.now, site.policy) = (START, Site::with_rules(&[trap]).policy);
    assert_eq!(site.answer(&asking("/")).outcome, Outcome::Pass);
}

#[test]
fn it_counts_a_request_that_another_rule_stops() {
    let site = Site::with_rules(&[
        "name='no', action='refuse'",
        "name='cap', action='ban 1h', after='2/m', dry-run=true",
    ]);
    let [first, second] = [(); 2].map(|()| site.answer(&asking("/")));
    assert_eq!([first.outcome, second.outcome], [Outcome::Refuse; 2]);
    assert!(matches!(second.effects[..], [Effect::Report(Report::WouldBan(_))]));
}
