//! What a replay says of those whom it hits, and what it credits.

use lab::{
    BROWSER, GOOGLEBOT, Sandbox,
    traffic::{Hit, NETWORKS},
};
use serde_json::{Value, json};

use crate::{
    replay::{TOO_FAST, log},
    scan::SCAN,
};

const CLIENT: &str = "203.0.113.9";

fn hit(target: &str, status: u16, agent: &str) -> Hit {
    Hit { status, ..Hit::new(0, CLIENT, target, agent) }
}

fn sandbox_with(rules: &str, log: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.configure(rules);
    sandbox.write("log", log);
    sandbox
}

#[test]
fn a_client_looks_like_what_the_site_served_it() {
    let for_a_page = |hit| Hit { referer: "https://example.com/".into(), ..hit }.combined();
    let signed_in = |hit: Hit| hit.combined().replace(" - - ", " - ann ");
    for (line, expected) in [
        (hit("/a.css", 304, BROWSER).combined(), json!("person")),
        (for_a_page(hit("/tiles/1.png", 200, BROWSER)), json!("person")),
        (for_a_page(hit("/old/jquery.js", 404, BROWSER)), Value::Null),
        (hit("/photo.png", 200, BROWSER).combined(), Value::Null),
        (for_a_page(hit("/a.git/plain/logo.png", 200, BROWSER)), Value::Null),
        (hit("/a/b/raw/branch/main/app.js", 200, BROWSER).combined(), Value::Null),
        (signed_in(hit("/files/a.pdf", 200, "sync/3")), json!("signed-in")),
        (signed_in(hit("/admin", 401, "curl/8")), Value::Null),
        (hit("/a.git/info/refs", 200, "git/2.47.0").combined(), json!("git")),
        (hit("/blog/feed/", 304, "Reader/2").combined(), json!("feed-reader")),
        (hit("/", 200, "Uptime-Kuma/1.23").combined(), json!("monitor")),
    ] {
        let sandbox = sandbox_with(TOO_FAST, &line.repeat(3));
        let replay = &sandbox.json(&format!("{SCAN} log --replay"))["replay"];
        assert_eq!(replay["clients"][0]["looks_like"], expected, "{line}");
        let is_useful = expected != "person" && !expected.is_null();
        assert_eq!(replay["people_hit"], u8::from(expected == "person"), "{line}");
        assert_eq!(replay["useful_clients_hit"], u8::from(is_useful), "{line}");
    }
}

#[test]
fn a_hit_client_is_shown_with_its_network_and_user_agent() {
    let sandbox = sandbox_with(TOO_FAST, &hit("/", 200, "git/2.47.0\x1b[2J").combined().repeat(3));
    sandbox.write("networks.tsv", NETWORKS);
    let command = format!("{SCAN} log --replay --networks networks.tsv");
    let client = &sandbox.json(&command)["replay"]["useful_clients"][0];
    assert!(
        client["network"]["asn"] == 16509 && client["user_agent"] == "git/2.47.0\x1b[2J",
        "{client}"
    );
    let text = sandbox.cli(&format!("{command} --html page.html")).success();
    let page = sandbox.read("page.html");
    for (report, end) in [(text, "What they would have saved"), (page, "By rule, list or policy")] {
        let harm = report.split(end).next().unwrap();
        let parts = ["1 other client looked useful", "AS16509 Example Web Services", "git/2.47.0"];
        assert!(parts.iter().all(|part| harm.contains(part)) && !harm.contains('\x1b'), "{harm}");
    }
}

#[test]
fn a_client_that_is_banned_for_its_last_request_has_been_hit() {
    let rule = "[[rule]]\nname = 'missing'\nstatus = 404\naction = 'ban 1h'";
    let sandbox = sandbox_with(rule, &log([hit("/a.css", 200, BROWSER), hit("/b", 404, BROWSER)]));
    for set_up in ["", "--follow log"] {
        let replay = &sandbox.json(&format!("{SCAN} log --replay {set_up}"))["replay"];
        assert!(replay["people_hit"] == 1 && replay["rules"][0]["people"] == 1, "{replay}");
        let person = &replay["people"][0];
        assert!(person["example"] == "/b" && person["requests"] == 0, "{person}");
    }
}

#[test]
fn a_log_that_is_named_twice_counts_once() {
    let sandbox = sandbox_with(TOO_FAST, &hit("/", 200, BROWSER).combined());
    std::os::unix::fs::symlink("log", sandbox.path("current")).unwrap();
    let report = sandbox.json(&format!("{SCAN} log log ./log current --replay"));
    assert!(report["requests"] == 1 && report["replay"]["bans_total"] == 0, "{report}");
}

#[test]
fn a_crawler_that_could_not_be_verified_is_listed_first_and_is_no_saving() {
    let crawler = hit("/", 200, "Mozilla/5.0 (compatible; bingbot/2.0)").combined();
    let scraper = Hit::new(0, "203.0.113.8", "/", BROWSER).combined();
    let rule = "[[rule]]\nname = 'slow'\naction = 'limit 1/h'";
    let sandbox = sandbox_with(rule, &(crawler.repeat(5) + &scraper.repeat(3)));
    let replay = &sandbox.json(&format!("{SCAN} log --replay"))["replay"];
    let row = &replay["unverified_crawlers"][0];
    assert!(row["crawler"] == "bingbot" && row["limit"] == 4, "{replay}");
    assert!(replay["requests_saved"] == 2 && replay["bytes_saved"] == 200, "{replay}");
    let text = sandbox.cli(&format!("{SCAN} log --replay")).success();
    assert!(text.contains("have harmed\n  - Crawlers that could not be verified"), "{text}");
    assert!(!text.contains("No verified crawler"), "{text}");
}

#[test]
fn a_replay_credits_only_what_the_set_up_can_do() {
    let rules = "[[rule]]\nname = 'no'\npath = '/no'\naction = 'refuse'\n\
                 [[rule]]\nname = 'missing'\nstatus = 404\naction = 'ban 1h'\nafter = '2/m'\n";
    let impostor = Hit::new(0, "203.0.113.8", "/", GOOGLEBOT);
    let hits = [("/no", 404), ("/a", 404), ("/b", 404), ("/", 200)]
        .map(|(target, status)| hit(target, status, BROWSER));
    let sandbox = sandbox_with(rules, &log([impostor].into_iter().chain(hits)));
    for (set_up, [pass, refuse, drop], warning) in [
        ("", [2, 2, 1], ""),
        ("--listen 127.0.0.1:1 --follow log", [2, 2, 1], ""),
        ("--follow log", [3, 0, 2], "add --listen"),
        ("--listen 127.0.0.1:1", [3, 2, 0], "add --follow"),
    ] {
        let report = sandbox.json(&format!("{SCAN} log --replay {set_up}"));
        let expected = json!({"pass": pass, "refuse": refuse, "limit": 0, "drop": drop, "challenge": 0, "wait": 0});
        assert_eq!(report["replay"]["outcomes"], expected, "{set_up}");
        let warnings = report["warnings"].as_array().unwrap();
        assert_eq!(warnings.len(), usize::from(!warning.is_empty()), "{warnings:?}");
        assert!(report["warnings"].to_string().contains(warning), "{warnings:?}");
    }
}

#[test]
fn masked_addresses_make_no_impostor_and_earn_no_ban() {
    let visits = |addresses: &[&str]| {
        let each = |address: &&str| {
            [Hit::new(0, address, "/", GOOGLEBOT), Hit::new(0, address, "/.env", BROWSER)]
        };
        log(addresses.iter().flat_map(each))
    };
    let masked =
        ["203.0.113.0", "127.0.0.1", "2001:db8:1::", "198.51.100.0", "198.18.1.0", "198.18.2.0"];
    for (log, caught, warns) in [
        (visits(&masked), 0, true),
        (visits(&["203.0.113.9"]) + &visits(&masked), 1, true),
        (visits(&["203.0.113.0", "203.0.113.9"]), 2, false),
    ] {
        let report = sandbox_with("", &log).json(&format!("{SCAN} log --recipe probes"));
        assert!(
            report["verdicts"]["impostor"] == caught && report["replay"]["bans_total"] == caught,
            "{log}"
        );
        assert_eq!(report["warnings"].to_string().contains("masked"), warns, "{log}");
    }
}
