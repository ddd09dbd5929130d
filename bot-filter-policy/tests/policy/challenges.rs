//! What `challenge` and `budget` do with one request, and beside other rules.

use std::time::Duration;

use bot_filter_policy::{
    decision::{Decision, Form},
    engine::Counting,
    identity::passes::pass::{Pass, PassKind},
    request::{Request, Seen},
};

use crate::fixtures::{BROWSER, START, Site, Visit, confirmed, silence, visit};

const CLIENT: &str = "203.0.113.9";
const CHALLENGE: &str = "name='r', action='challenge'";
const BUDGET: &str = "name='r', action='budget 100/m'";

fn pass(id: u64, seconds_before_the_start: u64) -> Pass {
    let issued = START.wall - Duration::from_secs(seconds_before_the_start);
    Pass { id, issued, kind: PassKind::Solved }
}

fn holder(chain: &str, pass: Pass) -> Visit<'_> {
    Visit { pass: Some(pass), ..visit(chain, BROWSER) }
}

fn with<'a>(method: &'a str, fetch_dest: &'a str, accept: &'a str) -> Visit<'a> {
    let (method, fetch_dest, accept) = (method.into(), fetch_dest.into(), accept.as_bytes().into());
    Visit {
        more: Request { method, fetch_dest, accept, ..<_>::default() },
        ..visit(CLIENT, BROWSER)
    }
}

/// How many of these requests pass, each from an address of its own.
fn served(site: &Site, requests: u32, like: &Visit) -> usize {
    let passes = |number: &u32| {
        let chain = &format!("32.0.{}.{}", number / 200, 1 + number % 200);
        site.decision(&Visit { chain, ..like.clone() }) == Decision::Pass
    };
    (0..requests).filter(passes).count()
}

/// A site whose budget of 100 a minute is over, and has had half a minute to fill again.
fn surging(rules: &[&str]) -> Site {
    let mut site = Site::with_rules(rules);
    assert_eq!(served(&site, 60, &visit("", BROWSER)), 50);
    site.now = START.after(Duration::from_secs(30));
    site
}

#[test]
fn a_challenge_stops_only_a_get_or_head_with_no_pass() {
    let site = Site::with_rules(&[CHALLENGE]);
    let answers = ["GET", "HEAD", "POST", "PUT"].map(|method| site.get(&with(method, "", "")));
    assert_eq!(answers, ["r challenges", "r challenges", "pass", "pass"]);
    assert_eq!(site.get(&holder(CLIENT, pass(1, 0))), "pass");
    assert_eq!(site.get(&Visit { can_be_challenged: false, ..visit(CLIENT, BROWSER) }), "pass");
}

#[test]
fn a_challenge_with_an_after_starts_only_past_that_rate() {
    let mut site = Site::with_rules(&["name='r', action='challenge', after='2/m', per='subnet'"]);
    let answers = [(0, CLIENT), (1, "203.0.113.8"), (2, CLIENT), (3, "203.0.114.8"), (61, CLIENT)]
        .map(|(second, chain)| site.at(second, &visit(chain, BROWSER)));
    assert_eq!(answers, ["pass", "pass", "r challenges", "pass", "pass"]);
}

#[test]
fn only_a_get_for_a_document_that_accepts_html_gets_the_page() {
    let site = Site::with_rules(&[CHALLENGE]);
    let is_a_page = |visit: &Visit| {
        matches!(site.decision(visit), Decision::Challenge { form: Form::Page, .. })
    };
    assert!(
        is_a_page(&with("GET", "", "text/html"))
            && is_a_page(&with("GET", "document", "TEXT/HTML,*/*"))
    );
    assert!(is_a_page(&Visit { fetch_mode: "navigate", ..with("GET", "empty", "text/html") }));
    for other in [
        with("HEAD", "document", "text/html"),
        with("GET", "", "*/*"),
        with("GET", "", "text/css,*/*"),
        with("GET", "empty", "text/html"),
        with("GET", "script", "text/html"),
        Visit { agent: "Mozilla/5.0 (compatible; Discordbot/2.0)", ..with("GET", "", "text/html") },
    ] {
        assert!(site.get(&other) == "r challenges" && !is_a_page(&other));
    }
}

#[test]
fn a_verified_crawler_meets_neither_action_and_one_in_doubt_gets_a_plain_429() {
    let yandex = |names| Visit {
        names: Some(names),
        agent: "Mozilla/5.0 (compatible; YandexBot/3.0)",
        chain: "5.255.0.1",
        ..with("GET", "", "text/html")
    };
    for is_a_budget in [false, true] {
        let site = if is_a_budget { surging(&[BUDGET]) } else { Site::with_rules(&[CHALLENGE]) };
        for spared in [
            visit("192.0.2.5", "Googlebot/2.1"),
            visit("198.51.100.7", BROWSER),
            yandex(confirmed("a.yandex.ru")),
        ] {
            assert!((0..200).all(|_| site.get(&spared) == "pass"));
        }
        let mut answers: Vec<String> = (0..30).map(|_| site.get(&yandex(silence()))).collect();
        answers.retain(|answer| answer != "pass");
        assert!(!answers.is_empty() && answers.iter().all(|answer| answer == "r limits"));
    }
}

#[test]
fn one_address_cannot_start_a_surge_and_alone_is_challenged() {
    let mut site = Site::with_rules(&[BUDGET]);
    let passed = (0..1000).filter(|_| site.get(&visit(CLIENT, BROWSER)) == "pass").count();
    assert_eq!((passed, served(&site, 40, &visit("", BROWSER))), (10, 40));
    assert_eq!(site.at(30, &visit(CLIENT, BROWSER)), "r challenges");
    assert_eq!(site.get(&holder(CLIENT, pass(1, 0))), "pass");
    assert_eq!(site.at(61, &visit(CLIENT, BROWSER)), "pass");
}

#[test]
fn a_surge_lasts_for_one_period_after_the_demand() {
    let mut site = surging(&[BUDGET]);
    assert_eq!(
        [59, 61].map(|second| site.at(second, &visit(CLIENT, BROWSER))),
        ["r challenges", "pass"]
    );
}

#[test]
fn a_reload_that_changes_the_budget_keeps_the_surge_and_the_spent_turns() {
    let mut site = surging(&[BUDGET]);
    assert_eq!(served(&site, 40, &holder("", pass(1, 3600))), 30);
    site.policy = Site::with_rules(&["name='r', action='budget 80/m'"]).policy;
    assert_eq!(served(&site, 40, &visit("", BROWSER)), 0);
    site.now = site.now.after(Duration::from_millis(5500));
    assert_eq!(site.get(&visit(CLIENT, BROWSER)), "r challenges");
    assert!((1..=5).contains(&served(&site, 40, &holder("", pass(1, 3600)))));
}

#[test]
fn a_hundred_addresses_with_one_pass_get_one_passs_turns() {
    let mut site = Site::with_rules(&["name='r', action='budget 1000/m'"]);
    assert_eq!(served(&site, 501, &visit("", BROWSER)), 500);
    let shared = holder("", pass(1, 3600));
    let turns = [30, 31, 32, 37].map(|second| {
        site.now = START.after(Duration::from_millis(second * 1001));
        served(&site, 100, &shared)
    });
    assert_eq!(turns, [30, 1, 1, 5]);
}

#[test]
fn a_new_pass_starts_with_nothing_and_the_buttons_earns_half_as_fast() {
    let mut site = surging(&[BUDGET]);
    let solved = Pass { issued: site.now.wall, ..pass(1, 0) };
    let pressed = Pass { id: 2, kind: PassKind::Button, ..solved };
    let answers = [30_500, 31_100, 31_200, 32_200].map(|millisecond| {
        site.now = START.after(Duration::from_millis(millisecond));
        [solved, pressed].map(|pass| site.get(&holder(CLIENT, pass)) == "pass")
    });
    assert_eq!(answers, [[false, false], [true, false], [false, false], [true, true]]);
}

#[test]
fn no_header_earns_more_than_a_fifth_of_the_budget() {
    for like in [
        with("POST", "document", ""),
        with("GET", "image", ""),
        with("HEAD", "", ""),
        visit("", "curl/8"),
    ] {
        let mut site = surging(&[BUDGET]);
        let mut in_each_minute = [0; 3];
        for second in 0..180 {
            site.now = START.after(Duration::from_secs(30 + second as u64));
            let chains = (1..=10).map(|host| format!("33.0.{second}.{host}"));
            in_each_minute[second / 60] +=
                chains.filter(|chain| site.get(&Visit { chain, ..like.clone() }) == "pass").count();
        }
        assert!(in_each_minute[0] <= 30 && in_each_minute[1..] == [20, 20], "{in_each_minute:?}");
    }
}

#[test]
fn a_light_client_is_served_beside_a_heavy_one_that_cannot_be_challenged() {
    for can_be_challenged in [true, false] {
        let mut site = surging(&[BUDGET]);
        let tool = |chain| Visit { can_be_challenged, ..visit(chain, "curl/8") };
        for second in 30..150 {
            site.now = START.after(Duration::from_secs(second));
            for host in 1..=5 {
                site.get(&visit(&format!("33.0.{second}.{host}"), BROWSER));
            }
            let heavy = [(); 5].map(|()| site.get(&tool(CLIENT)));
            assert!(heavy.iter().all(|answer| answer == "pass" || answer == "r limits"));
            assert!(second % 20 != 10 || site.get(&tool("203.0.113.8")) == "pass", "{second}");
        }
    }
}

#[test]
fn a_text_browser_that_is_crowded_out_gets_the_page() {
    let site = surging(&[BUDGET]);
    let lynx = Visit { agent: "Lynx/2.9", ..with("GET", "", "text/html") };
    assert_eq!(site.get(&lynx), "pass");
    served(&site, 50, &visit("", "curl/8"));
    assert!(matches!(site.decision(&lynx), Decision::Challenge { form: Form::Page, .. }));
}

#[test]
fn a_pass_never_outranks_a_refusal_a_limit_or_a_ban() {
    let site = surging(&[
        BUDGET,
        "name='no', action='refuse', path='/no'",
        "name='slow', action='limit 1/h', path='/slow'",
    ]);
    let answers = ["/no", "/slow", "/slow"]
        .map(|target| site.get(&Visit { target, ..holder(CLIENT, pass(1, 60)) }));
    assert_eq!(answers, ["no refuses", "pass", "slow limits"]);
    let mut button = Visit { target: "/.bot-filter/pass?token=a", ..with("POST", "", "") };
    assert!(site.answer(&button).is_for_the_button);
    button.is_banned = true;
    assert!(!site.answer(&button).is_for_the_button);
    assert_eq!(site.get(&holder(CLIENT, pass(1, 60))), "ban refuses");
}

#[test]
fn what_another_rule_stops_uses_up_no_budget() {
    for other in ["action='refuse'", "action='challenge'", "action='budget 2/h'"] {
        let site = Site::with_rules(&[
            "name='r', action='budget 1000/m'",
            &format!("name='other', path='/a', {other}"),
        ]);
        let passed = served(&site, 2000, &Visit { target: "/a", ..visit("", BROWSER) });
        assert_eq!(passed + served(&site, 600, &visit("", BROWSER)), 500, "{other}");
    }
    let site = Site::with_rules(&[CHALLENGE, "name='slow', action='limit 1/h'"]);
    assert_eq!(
        [visit(CLIENT, BROWSER), holder(CLIENT, pass(1, 0))].map(|each| site.get(&each)),
        ["r challenges", "pass"]
    );
}

#[test]
fn what_a_later_budget_stops_is_no_part_of_an_addresses_tenth() {
    let site = Site::with_rules(&[BUDGET, "name='other', path='/a', action='budget 2/h'"]);
    let on = |target| site.get(&Visit { target, ..visit(CLIENT, BROWSER) });
    assert_eq!(["/a"; 20].map(on).iter().filter(|answer| *answer == "pass").count(), 1);
    assert_eq!(["/"; 10].map(on).iter().filter(|answer| *answer == "pass").count(), 9);
}

#[test]
fn a_challenge_counts_towards_a_ban_and_a_wait_does_not() {
    for (rule, seen) in [("", Seen::AtCheck), (", status=429", Seen::InLogAndAtCheck)] {
        let site = surging(&[BUDGET, &format!("name='fast', action='ban 1m', after='3/m'{rule}")]);
        let ask = |visit: &Visit| {
            let at_check = site.get(visit);
            let more = Request { seen, status: 429, ..Request::default() };
            if seen == Seen::AtCheck {
                at_check
            } else {
                site.get(&Visit { more, ..visit.clone() })
            }
        };
        let waiting = holder("34.0.0.1", Pass { issued: site.now.wall, ..pass(1, 0) });
        assert!((0..20).all(|_| !ask(&waiting).contains("bans")));
        let answers = [(); 3].map(|()| ask(&visit("34.0.0.1", BROWSER)));
        assert_eq!(answers.map(|answer| answer.contains("bans")), [false, false, true]);
    }
}

#[test]
fn a_preview_a_log_and_an_untrusted_caller_use_up_no_budget() {
    let site = Site::with_rules(&[BUDGET]);
    let usual = visit("", BROWSER);
    for like in [
        Visit { counting: Counting::Preview, ..usual.clone() },
        Visit { counting: Counting::Apart, ..usual.clone() },
        Visit { more: Request { seen: Seen::InLog, ..Request::default() }, ..usual.clone() },
    ] {
        served(&site, 200, &like);
    }
    assert_eq!(served(&site, 200, &usual), 50);
    assert_eq!(
        site.get(&Visit { counting: Counting::Preview, ..visit(CLIENT, BROWSER) }),
        "r challenges"
    );
}

#[test]
fn a_solved_challenge_counts_once() {
    let site = Site::with_rules(&[CHALLENGE]);
    for pass in [pass(1, 1), pass(1, 1), pass(2, 1), pass(3, 3600)] {
        site.get(&holder(CLIENT, pass));
    }
    assert_eq!(site.engine.counters().budgets.solved("r"), 2);
}
