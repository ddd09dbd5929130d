//! The keys of passes, a dry run, and what the operator is told.

use std::{
    fs,
    io::{BufRead, BufReader, BufWriter, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
};

use lab::{
    BROWSER, Lab, Outcome, eventually,
    fleet::{Host, redis, redis_cli},
    http::{CHECKS, Response, check, request},
    swarm::{self, HTML, button, during_a_surge, solve},
};
use serde_json::json;

use super::{BUDGET, CHALLENGE, PERSON, count, start_site};

const PAGE: &str = "X-Forwarded-Uri: /page";

fn ask(more: &[&str]) -> Response {
    check(PERSON, BROWSER, &[&[PAGE, HTML], more].concat())
}

#[test]
#[ignore = "needs root"]
fn passes_outlast_a_restart_and_a_damaged_key_costs_one_more_challenge() {
    let lab = Lab::enter();
    lab.configure(CHALLENGE);
    let daemon = lab.listen("--no-dns");
    let pass = solve(&ask(&[]));
    let file = lab.path("state/pass-keys.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    drop(daemon);
    let daemon = lab.listen("--no-dns");
    assert_eq!(ask(&[&pass]).status, 200);
    drop(daemon);

    for (contents, warning, kept) in [
        ("{\"version\":2}", "a later release", "state/pass-keys.json"),
        ("{\"version\":1,\"ke", "damaged", "state/pass-keys.json.corrupt-1"),
    ] {
        fs::write(&file, contents).unwrap();
        let daemon = lab.listen("--no-dns");
        assert_eq!(ask(&[&solve(&ask(&[&pass]))]).status, 200);
        assert!(daemon.log().contains(warning) && lab.read(kept) == contents, "{}", daemon.log());
    }
}

#[test]
#[ignore = "needs root"]
fn a_fleets_hosts_accept_each_others_passes_also_while_redis_is_away() {
    let lab = Lab::enter();
    let server = redis(&lab, "--protected-mode no");
    let rules = lab.write("rules.toml", CHALLENGE);
    let options = format!("--listen {CHECKS} --config {}", rules.display());
    let [first, second] = [1, 2].map(|number| Host::join(number, &options));
    let keys = |host: &Host| host.read("state/pass-keys.json");
    eventually("the keys are pooled", || keys(&first) == keys(&second));
    redis_cli("flushall");
    eventually("they are offered again", || redis_cli("zcard '{bot-filter}:v1:pass-keys'") == "2");
    drop(server);

    let passes = [&first, &second].map(|host| host.namespace.enter(|| solve(&ask(&[]))));
    assert_eq!(first.namespace.enter(|| ask(&[&passes[1]]).status), 200);
    lab.write("state/pass-keys.json", keys(&second));
    let _restarted = lab.run(&format!("--offline --no-dns --fleet redis://127.0.0.1 {options}"));
    assert_eq!(ask(&[&passes[0]]).status, 200);
}

#[test]
#[ignore = "needs root"]
fn a_dry_run_issues_no_pass_and_reports_whom_it_would_challenge() {
    let lab = Lab::enter();
    lab.configure(BUDGET);
    let daemon = lab.listen("--no-dns");
    let page = during_a_surge("/page", || ask(&[]));
    drop(daemon);
    let _daemon = lab.listen("--no-dns --dry-run");
    let target = format!("X-Forwarded-Uri: {}", button(&page));
    let mut answers = vec![check(PERSON, BROWSER, &[&target, "X-Forwarded-Method: POST"])];
    answers.extend((0..400).map(|number| check(&swarm::address(number), BROWSER, &[PAGE])));
    let pass = solve(&page);
    answers.extend((0..50).map(|_| ask(&[&pass])).chain([ask(&[])]));
    for answer in answers {
        let issued = answer.header("set-cookie").or(answer.header("x-bot-challenge"));
        assert_eq!((answer.status, issued), (200, None));
    }
    assert!(count(&lab, "would-challenge") > 100);
    assert_eq!(["challenge", "wait", "would-refuse"].map(|action| count(&lab, action)), [0; 3]);
    assert!(lab.cli(&format!("why {PERSON}")).stdout.contains("would be challenged"));
}

#[test]
#[ignore = "needs root"]
fn status_why_the_log_and_the_metrics_show_a_surge() {
    let lab = Lab::enter();
    lab.configure(&BUDGET.replace("300/m", "20/h"));
    let mut daemon = lab.listen("--no-dns --metrics 127.0.0.1:9812");
    assert_eq!(lab.json("status")["rules"][0]["over_budget"], false);
    (0..13).for_each(|number| _ = check(&swarm::address(number), BROWSER, &[PAGE]));
    let pass = solve(&ask(&[]));
    let why = lab.json(&format!("why {PERSON}"));
    assert_eq!((&why["blocked"], &why["rule"]), (&json!(false), &json!("pages")));
    assert!(why["evidence"].to_string().contains("given a challenge by the rule pages"), "{why}");
    assert!(why["evidence"].to_string().contains("over the budget"), "{why}");
    assert_eq!(ask(&[&pass]).status, 429);
    assert!(lab.cli(&format!("why {PERSON}")).stdout.contains("told to wait"));

    let rule = &lab.json("status")["rules"][0];
    assert_eq!(rule["challenges"], json!({"shown": 4, "solved": 1, "waits": 1}));
    let words = lab.cli("status").success().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("pages over 4 25% 1"), "{words}");
    let metrics = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]).body;
    for line in [
        "bot_filter_rule_over_budget{rule=\"pages\"} 1",
        "bot_filter_rule_actions_total{rule=\"pages\",action=\"challenge\"} 4",
        "bot_filter_requests_total{crawler=\"\",verdict=\"none\",action=\"wait\"} 1",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    daemon.wait_for_log("demand is over the budget");
    assert!(!daemon.log().contains(pass.split_once('=').unwrap().1));
}

#[test]
#[ignore = "needs root"]
fn a_caller_that_cannot_deliver_the_page_gets_a_shared_limit_and_status_says_so() {
    let lab = Lab::enter();
    lab.configure(&(CHALLENGE.replace("pages", "all") + &BUDGET.replace("300/m", "20/h")));
    let _daemon = lab.listen("--no-dns");
    let answers = (0..30).map(|number| {
        let headers = [
            &format!("X-Forwarded-For: {}", swarm::address(number)),
            &format!("User-Agent: {BROWSER}"),
            PAGE,
            HTML,
        ];
        let answer = request(TcpStream::connect(CHECKS).unwrap(), "GET /check/snippet/1", &headers);
        assert!(answer.header("x-bot-challenge").is_none() && !answer.body.contains("<html"));
        answer.status
    });
    assert_eq!(answers.collect::<Vec<_>>(), [[200; 10], [429; 10], [429; 10]].concat());
    assert!(
        lab.json("status")["warnings"].to_string().contains("cannot deliver the challenge's page")
    );
}

#[test]
#[ignore = "needs root"]
fn doctor_finds_a_cdn_that_removes_the_cookie() {
    let lab = Lab::enter();
    let _site = start_site(&lab, CHALLENGE);
    let doctor = |port| {
        let mut command =
            lab.command(&format!("doctor --no-dns --url http://10.99.0.1:{port}/page"));
        lab.outside.enter(|| Outcome::of(&mut command, b""))
    };
    assert!(
        doctor(80).success().contains("ok       challenges: a challenge reaches the client whole")
    );
    let report = doctor(82);
    assert!(
        report.code == 1 && report.stdout.contains("problem  headers: /check did not get Cookie")
    );
}

/// Asks about each of these addresses on one connection, and returns how many were challenged.
fn flood(numbers: std::ops::Range<u32>) -> usize {
    let connection = TcpStream::connect(CHECKS).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut out = BufWriter::new(&connection);
            for address in numbers.map(swarm::address) {
                let headers =
                    format!("X-Forwarded-For: {address}\r\nUser-Agent: {BROWSER}\r\n{PAGE}");
                write!(out, "GET /check HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
            }
            out.flush().unwrap();
            connection.shutdown(std::net::Shutdown::Write).unwrap();
        });
        let lines = BufReader::new(&connection).split(b'\n').map(Result::unwrap);
        lines.filter(|line| line.starts_with(b"X-Bot-Challenge")).count()
    })
}

#[test]
#[ignore = "needs root"]
fn a_million_challenges_leave_memory_level() {
    let lab = Lab::enter();
    lab.configure(&BUDGET.replace("300/m", "300/h"));
    let daemon = lab.listen("--no-dns");
    let first = flood(0..500_000);
    // Saving the history takes some memory too, and must not first happen in the second half.
    (0..2).for_each(|_| drop(lab.cli("report").success()));
    let halfway = daemon.megabytes("VmHWM");
    assert_eq!(first + flood(500_000..1_000_150), 1_000_000);
    let peak = daemon.megabytes("VmHWM");
    assert!(peak < 150.0 && peak < halfway * 1.1, "{halfway} MB, and then {peak} MB");
}
