use std::time::Duration;

use bot_filter_policy::{
    decision::Decision, engine::Counting, list::Role, robots::history::Violation,
};

use crate::fixtures::{
    BROWSER, START, Site, Visit, confirmed, missing, policy, silence, usual_lists, visit,
};

fn words(decision: &Decision) -> String {
    match decision {
        Decision::Challenge { .. } | Decision::Wait { .. } => unreachable!("there are no rules"),
        Decision::Pass => "pass".into(),
        Decision::Refuse(cause) => format!("403 {}", cause.name()),
        Decision::Limit { cause, .. } => format!("429 {}", cause.name()),
    }
}

fn first_decision(entries: &str, visit: &Visit) -> String {
    words(&Site::new(policy(entries), usual_lists()).decision(visit))
}

#[test]
fn the_strictest_entry_of_the_policy_decides() {
    let in_doubt = Visit { names: Some(silence()), ..visit("203.0.113.9", "Googlebot") };
    for (entries, visit, expected) in [
        ("", visit("203.0.113.9", BROWSER), "pass"),
        ("", visit("192.0.2.5", "Googlebot"), "pass"),
        ("", visit("203.0.113.9", "Googlebot"), "403 impostor"),
        ("search=allow,googlebot=allow", visit("203.0.113.9", "Googlebot"), "403 impostor"),
        ("impostor=allow", visit("203.0.113.9", "Googlebot"), "pass"),
        ("search=refuse", visit("192.0.2.5", "Googlebot"), "403 search"),
        ("search=refuse,Googlebot=allow", visit("192.0.2.5", "Googlebot"), "pass"),
        ("verified=refuse,googlebot=allow", visit("192.0.2.5", "Googlebot"), "pass"),
        ("verified=refuse,search=allow", visit("192.0.2.5", "Googlebot"), "403 verified"),
        ("gptbot=refuse", visit("192.0.2.5", "Googlebot GPTBot"), "403 gptbot"),
        ("search=refuse", visit("198.51.100.7", "Googlebot"), "pass"),
        ("unknown=refuse", visit("203.0.113.9", "MJ12bot"), "403 unknown"),
        ("unknown=refuse", visit("203.0.113.9", "ChatGPT-Agent"), "403 unknown"),
        ("unknown=refuse", visit("203.0.113.9", "ClaudeBot"), "pass"),
        ("unknown=refuse", in_doubt, "pass"),
        (
            "search=refuse",
            Visit { target: "/robots.txt", ..visit("192.0.2.5", "Googlebot") },
            "pass",
        ),
    ] {
        assert_eq!(first_decision(entries, &visit), expected, "{entries}: {}", visit.agent);
    }
}

#[test]
fn a_block_spares_the_verified_and_asks_a_claim_in_doubt_to_come_back() {
    let banned = |chain, agent| Visit { is_banned: true, ..visit(chain, agent) };
    let with = |names, visit| Visit { names, ..visit };
    for (entries, visit, expected) in [
        ("", visit("198.51.100.1", BROWSER), "403 hosting"),
        ("", visit("198.51.100.1, 198.51.100.8", BROWSER), "403 hosting"),
        ("", visit("198.51.100.7", BROWSER), "pass"),
        ("", visit("10.0.0.1", BROWSER), "pass"),
        ("", visit("192.0.2.5", BROWSER), "pass"),
        ("", banned("203.0.113.9", BROWSER), "403 ban"),
        ("", banned("198.51.100.7", BROWSER), "pass"),
        ("", banned("192.0.2.5", "Googlebot"), "pass"),
        ("", Visit { target: "/robots.txt", ..banned("203.0.113.9", BROWSER) }, "pass"),
        ("", with(Some(confirmed("a.yandex.ru")), banned("198.51.100.1", "YandexBot")), "pass"),
        ("", visit("198.51.100.1", "Googlebot"), "403 hosting"),
        ("", visit("198.51.100.1", "MJ12bot"), "403 hosting"),
        ("", with(Some(silence()), visit("198.51.100.1", "Googlebot")), "429 hosting"),
        ("", with(None, banned("203.0.113.9", "YandexBot")), "429 ban"),
        ("", visit("198.51.100.1", "ClaudeBot"), "429 hosting"),
        ("claudebot=refuse", visit("198.51.100.1", "ClaudeBot"), "403 hosting"),
    ] {
        assert_eq!(
            first_decision(entries, &visit),
            expected,
            "{} from {}",
            visit.agent,
            visit.chain
        );
    }
}

#[test]
fn blocklists_wait_for_an_allow_list_that_has_no_copy() {
    let lists = [&usual_lists()[..], &[missing("partners", Role::Allow)]].concat().into();
    let decision = Site::new(policy(""), lists).decision(&visit("198.51.100.1", BROWSER));
    assert_eq!(decision, Decision::Pass);
}

#[test]
fn only_a_settled_rule_of_robots_txt_is_enforced_and_only_on_the_chosen_categories() {
    for (chain, agent, violation, expected) in [
        ("192.0.2.65", "GPTBot", Violation::Settled, "403 robots.txt"),
        ("192.0.2.65", "GPTBot", Violation::InGrace, "pass"),
        ("192.0.2.5", "Googlebot", Violation::Settled, "pass"),
    ] {
        let visit = Visit { robots_violation: Some(violation), ..visit(chain, agent) };
        assert_eq!(first_decision("", &visit), expected, "{agent}");
    }
}

#[test]
fn a_limit_is_used_up_only_by_its_own_verdict_and_a_preview_agrees_without_using_it() {
    let mut site = Site::new(policy("search=limit 2/m,impostor=allow"), usual_lists());
    let (real, impostor) = (visit("192.0.2.5", "Googlebot"), visit("203.0.113.9", "Googlebot"));
    let robots_txt = Visit { target: "/robots.txt", ..real.clone() };
    for (second, visit, expected) in [
        (0, &impostor, "pass"),
        (0, &impostor, "pass"),
        (0, &impostor, "429 search"),
        (0, &robots_txt, "pass"),
        (0, &real, "pass"),
        (0, &real, "pass"),
        (29, &real, "429 search"),
        (30, &real, "pass"),
    ] {
        site.now = START.after(Duration::from_secs(second));
        let previewed = site.decision(&Visit { counting: Counting::Preview, ..visit.clone() });
        let decided = site.decision(visit);
        assert_eq!((&*words(&decided), &previewed), (expected, &decided), "at {second} s");
    }
}
