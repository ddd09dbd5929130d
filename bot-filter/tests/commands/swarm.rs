//! `scan` finds a swarm and prints a rule, and a replay shows whom that rule would bother.

use fastrand::Rng;
use lab::{BROWSER, GOOGLEBOT, Sandbox, swarm::address, traffic::Hit};
use serde_json::{Value, json};

use crate::{replay::log, scan::SCAN};

const HOUR: u32 = 3600;

/// Two hours of people who each read three pages and load a style, of Googlebot and of git.
fn usual_traffic(page: impl Fn(u32) -> String) -> Vec<Hit> {
    let mut hits = Vec::new();
    for second in (0..2 * HOUR).step_by(30) {
        let person = &address(1_000_000 + second);
        hits.extend(
            [0, 5, 12]
                .map(|later| Hit::new(second + later, person, &page(second + later), BROWSER)),
        );
        hits.push(Hit::new(second + 1, person, "/site.css", BROWSER));
        hits.push(Hit::new(second, "192.0.2.5", &page(second), GOOGLEBOT));
        hits.push(Hit::new(
            second,
            "203.0.113.5",
            "/app.git/info/refs?service=git-upload-pack",
            "git/2.47",
        ));
    }
    hits
}

/// Each address sends two requests, during the second hour.
fn crowd(addresses: u32, page: impl Fn(u32) -> String) -> Vec<Hit> {
    let mut rng = Rng::with_seed(1);
    let hit =
        |number| Hit::new(HOUR + rng.u32(..HOUR), &address(number / 2), &page(number), BROWSER);
    (0..2 * addresses).map(hit).collect()
}

fn forge_page(number: u32) -> String {
    format!("/app.git/{}/?id={number:x}", ["commit", "blame", "diff"][number as usize % 3])
}

fn write_log(sandbox: &Sandbox, [mut hits, more]: [Vec<Hit>; 2]) -> Value {
    hits.extend(more);
    hits.sort_by_key(|hit| hit.second);
    sandbox.write("log", log(hits));
    sandbox.json(&format!("{SCAN} log"))["swarm"].take()
}

#[test]
fn the_printed_rule_holds_the_swarm_and_only_delays_people() {
    let sandbox = Sandbox::default();
    let mut usual = usual_traffic(forge_page);
    usual.extend((0..200).map(|number| Hit::new(60, "203.0.113.9", &forge_page(number), BROWSER)));
    let swarm = write_log(&sandbox, [usual, crowd(4000, forge_page)]);
    let facts = ["requests", "addresses", "paths", "budget", "recipe", "is_estimate"]
        .map(|key| &swarm[key]);
    assert_eq!(
        json!(facts),
        json!([8000, 4000, ["/*/blame/", "/*/commit/", "/*/diff/"], 30, "git-forge", false])
    );

    let text = sandbox.cli(&format!("{SCAN} log --html page.html")).success();
    assert!(
        text.contains("A swarm of 4,000 addresses sent 8,000 requests")
            && text.contains("by bytes is a swarm of 4,000 addresses, with 8,000 requests")
            && text.trim_end().ends_with("--replay")
    );
    assert!(sandbox.read("page.html").contains("budget 30/m"));
    let printed = text.split_once("[[rule]]").unwrap().1.split_once("Next:").unwrap().0;
    sandbox.configure(&format!("[[rule]]{printed}"));

    let replay = &sandbox.json(&format!("{SCAN} log --replay"))["replay"];
    let count = |key: &str| replay[key].as_u64().unwrap();
    assert!(count("requests_saved") > 8100, "{replay}");
    assert_eq!([&replay["crawlers"], &replay["useful_clients"]], [&json!([]); 2]);
    // The 120 people of the second hour are each challenged once, and nobody before it is.
    assert!(
        (118..=122).contains(&count("challenges_solved"))
            && count("people_hit") == count("challenges_solved")
    );
    assert_eq!(
        replay["outcomes"]["challenge"],
        count("requests_saved") + count("challenges_solved")
    );
    let text = sandbox.cli(&format!("{SCAN} log --replay --export rows.csv")).success();
    assert!(text.contains("look like people solve a challenge, and that no others do"), "{text}");
    assert!(sandbox.read("rows.csv").contains(",challenge,swarm\n"));

    let followed = sandbox.json(&format!("{SCAN} log --replay --follow log"));
    assert_eq!(followed["replay"]["outcomes"]["challenge"], 0);
    assert!(followed["warnings"].to_string().contains("a followed log cannot"));
}

#[test]
fn the_printed_rule_has_a_name_that_no_other_rule_has() {
    let sandbox = Sandbox::default();
    let rule = |name| format!("[[rule]]\nname = '{name}'\npath = '/x/'\naction = 'refuse'\n");
    let rules = rule("Swarm") + &rule("swarm-2");
    sandbox.configure(&rules);
    let swarm = write_log(&sandbox, [usual_traffic(forge_page), crowd(1000, forge_page)]);
    sandbox.configure(&(rules + swarm["rule"].as_str().unwrap()));
    let replay = &sandbox.json(&format!("{SCAN} log --replay"))["replay"];
    assert_eq!(replay["rules"][2]["rule"], "swarm-3");
}

#[test]
fn a_site_with_no_recipe_gets_patterns_that_leave_its_articles_alone() {
    let sandbox = Sandbox::default();
    let page = |number: u32| match number % 4 {
        0 => format!("/events/day/{number}"),
        1 => format!("/shop/list?colour={number}"),
        2 => format!("/u{number}/gallery/{number}"),
        _ => format!("/%22]%0aaction=%22refuse/\\x22\\x1b{number}/"),
    };
    let swarm = write_log(
        &sandbox,
        [usual_traffic(|number| format!("/shop/item/{number}")), crowd(2000, page)],
    );
    let mut paths: Vec<String> = serde_json::from_value(swarm["paths"].clone()).unwrap();
    paths.sort();
    assert_eq!(paths, ["/*/gallery/", "/events/", "/shop/list?"]);
    sandbox.configure(swarm["rule"].as_str().unwrap());
    assert_eq!(sandbox.json(&format!("{SCAN} log --replay"))["replay"]["people_hit"], 0);
}

#[test]
fn a_large_swarm_is_estimated_from_a_sample_and_the_budget_follows_the_other_traffic() {
    let people = (0..24_000).flat_map(|number| {
        let (second, person) = (number * 3 / 10, address(1_000_000 + number));
        [forge_page(number), "/site.css".into()]
            .map(|target| Hit::new(second, &person, &target, BROWSER))
    });
    let swarm = write_log(&Sandbox::default(), [people.collect(), crowd(40_000, forge_page)]);
    let count = |key: &str| swarm[key].as_u64().unwrap();
    assert!(swarm["is_estimate"] == true && count("addresses").abs_diff(40_000) < 2000, "{swarm}");
    assert!((400..=520).contains(&count("budget")), "people ask for 200 a minute: {swarm}");
}

#[test]
fn scanners_a_rush_on_a_few_pages_and_a_few_strays_are_no_swarm() {
    let missing = crowd(3000, forge_page).into_iter().map(|hit| Hit { status: 404, ..hit });
    let tools =
        crowd(3000, forge_page).into_iter().map(|hit| Hit { agent: "curl/8".into(), ..hit });
    for others in [
        crowd(3000, |_| "/".into()),
        crowd(3000, |number| format!("/news/story-{}", number % 20)),
        missing.collect(),
        tools.collect(),
        crowd(100, forge_page),
    ] {
        let first = others[0].combined();
        assert_eq!(
            write_log(&Sandbox::default(), [usual_traffic(forge_page), others]),
            json!(null),
            "{first}"
        );
    }
}

#[test]
fn a_wikis_readers_are_no_swarm_whether_or_not_they_have_its_styles_cached() {
    let article = |number: u32| {
        Hit::new(number, &address(number / 3), &format!("/wiki/Page_{number}"), BROWSER)
    };
    let style =
        |number: u32| Hit::new(number * 3, &address(number), "/w/load.php?only=styles", BROWSER);
    let styles = (0..3000).filter(|number| number % 10 >= 3).map(style);
    let swarm =
        write_log(&Sandbox::default(), [(0..9000).map(article).collect(), styles.collect()]);
    assert_eq!(swarm, json!(null));
}

#[test]
fn a_log_with_no_styles_says_that_its_swarm_may_be_people() {
    let sandbox = Sandbox::default();
    assert_eq!(write_log(&sandbox, [Vec::new(), crowd(1000, forge_page)])["may_be_people"], true);
    assert!(sandbox.cli(&format!("{SCAN} log")).success().contains("these may be people"));
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn the_real_logs_hold_no_swarm() {
        for name in ["elastic-apache-2015", "advertools-nginx-2021", "advertools-latin1-2023"] {
            let log = lab::corpus(&format!("logs/{name}.log"));
            let report = Sandbox::default().json(&format!("{SCAN} {}", log.display()));
            assert_eq!(report.get("swarm"), Some(&Value::Null), "{name}");
        }
    }
}
