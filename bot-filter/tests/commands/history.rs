//! `report` on a stored history, with no daemon. The fixtures are version 1, so they never change.

use lab::{Sandbox, history};
use serde_json::json;

const TOTALS: &str = include_str!("../../../tests/fixtures/history-v1/totals.json");
const SAMPLES: &str = include_str!("../../../tests/fixtures/history-v1/samples.json");

#[test]
fn version_1_opens_whole() {
    let sandbox = Sandbox::default();
    history::write(&sandbox, "totals", "2026-12-20T20", TOTALS);
    history::write(&sandbox, "samples", "2026-12-20T20", SAMPLES);
    let report = sandbox.json("report --since 2026-12-20 --until 2026-12-20");
    assert_eq!(report["warnings"], json!(["the daemon is not running."]));
    assert_eq!(
        report["outcomes"],
        json!({"pass": 17, "refuse": 2, "limit": 2, "drop": 1, "challenge": 2, "wait": 1})
    );
    assert_eq!(
        report["rules"][0],
        json!({"rule": "new", "cause": "rule", "refuse": 1, "limit": 0, "drop": 3, "challenge": 0, "wait": 0,
            "bans": 1, "bytes": 120_000, "people": 0, "solved": 0, "dry_run": true})
    );
    for (pointer, expected) in [
        ("/bytes", json!(340_480)),
        ("/challenges_solved", json!(1)),
        ("/crawlers/0/limit", json!(2)),
        ("/crawlers_served/googlebot", json!(5)),
        ("/hosts/0/host", json!("git.example.org")),
        ("/packets/0/packets", json!(12)),
        ("/events/1/event", json!("budget-exceeded")),
        ("/since", json!("2026-12-20T20:10:00Z")),
        (
            "/downtime",
            json!([{"from": "2026-12-20T20:12:00Z", "until": "2026-12-20T20:16:04Z", "crashed": true}]),
        ),
        ("/clients_hit", json!(6)),
        ("/people/0/address", json!("198.51.100.7")),
        ("/bans/0/example", json!("/search?q=2")),
        ("/bans/1/user_agent", json!("curl/8.5.0")),
    ] {
        assert_eq!(report.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn it_covers_the_hours_that_were_asked_for_and_says_which_it_lacks() {
    let sandbox = Sandbox::default();
    let hours = history::hours(31);
    for age in [2, 5, 30] {
        let totals = TOTALS.replace("2026-12-20T20", &hours[age]);
        history::write(&sandbox, "totals", &hours[age], &totals);
    }
    let requests = |options: &str| sandbox.json(&format!("report {options}"))["requests"].take();
    let options = ["", "--since 3h", "--since 7d", "--until 4h", "--since 7d --until 26h"];
    assert_eq!(options.map(requests), [50, 25, 75, 25, 25]);
    let span = format!("report --since {}:00 --until {}:00", hours[5], hours[2]);
    let text = sandbox.cli(&span).success();
    assert!(text.contains("The daemon was down for 3h 2m of that"), "{text}");
    sandbox.cli("report --since 1h --until 2h").fails_with("swap them");
    sandbox.cli("report --since 2999-01-01").fails_with("in the future");
    sandbox.cli("report --since yesterday").fails_with("an age like 7d");
}

#[test]
fn with_no_history_it_says_so_and_claims_nothing() {
    let sandbox = Sandbox::default();
    let text = sandbox.cli("report --html report.html").success();
    for shown in [text, sandbox.read("report.html")] {
        assert!(shown.contains("Nothing is on record") && shown.contains("bot-filter doctor"));
        assert!(!shown.contains("No verified crawler"), "{shown}");
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_page_replaces_no_log_and_no_link() {
    let sandbox = Sandbox::default();
    sandbox.write("access.log", "a line\n");
    std::os::unix::fs::symlink("/dev/null", sandbox.path("link")).unwrap();
    for command in ["report", "scan --offline --no-dns access.log"] {
        for name in ["access.log", "link"] {
            sandbox.cli(&format!("{command} --html {name}")).fails_with("would overwrite");
        }
    }
    assert!(sandbox.path("link").is_symlink() && sandbox.read("access.log") == "a line\n");
}

#[test]
fn an_outage_that_has_not_ended_is_dated() {
    let (sandbox, hour) = (Sandbox::default(), &history::hours(6)[5]);
    history::write(&sandbox, "totals", hour, &TOTALS.replace("2026-12-20T20", hour));
    let expected = format!("nothing is on record after {}:", hour.replace('T', " "));
    assert!(sandbox.json("report")["warnings"].to_string().contains(&expected));
}
