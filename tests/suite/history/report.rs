//! The report counts what happened, once, and says first who may have been harmed.

use lab::{
    BROWSER, GOOGLEBOT, Lab, Site, eventually,
    http::check,
    proxy::{Proxy, backend},
    swarm,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{RULES, ask, columns, refused};
use crate::bans::banned;

const SITE: &str = "@http@ server {
    listen 80; access_log access.log;
    location / { proxy_pass http://127.0.0.1:8080; }
    location /big { return 200 '0123456789'; }
}";

/// Waits until the report has read the log to its end, and returns it.
fn report_on_the_whole_log(lab: &Lab, lines: usize) -> Value {
    eventually("every line is read", || lab.json("status")["follow"][0]["requests"] == lines);
    let bytes_of = |line: &str| line.split(' ').nth(9).unwrap().parse::<u64>().unwrap();
    let bytes: u64 = lab.read("access.log").lines().map(bytes_of).sum();
    eventually("every byte is counted", || lab.json("report")["bytes"] == bytes);
    lab.json("report")
}

#[test]
#[ignore = "needs root"]
fn a_request_counts_once_whether_nginx_asks_about_it_or_has_a_hint() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    lab.configure(RULES);
    let _daemon = lab.listen("--no-dns --follow access.log");
    let _servers = (backend(&lab), Proxy::Nginx.start_site(&lab, Some("--direct"), SITE));
    for (source, target, agent, times) in [
        ("203.0.113.1", "/big", BROWSER, 30),
        ("203.0.113.2", "/closed?a=1", BROWSER, 5),
        ("203.0.113.3", "/", GOOGLEBOT, 3),
        ("192.0.2.5", "/big", GOOGLEBOT, 4),
        ("203.0.113.4", "/trap", BROWSER, 2),
    ] {
        (0..times).for_each(|_| drop(lab.get(source, target, agent, &[])));
    }
    let report = report_on_the_whole_log(&lab, 44);
    let asked = columns(&lab.json("stats")["requests"], &["requests"]);
    let asked: u64 = asked.as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap()).sum();
    assert!(asked < 44, "no request had a hint");
    assert_eq!(
        report["outcomes"],
        json!({"pass": 34, "refuse": 9, "limit": 0, "drop": 1, "challenge": 0, "wait": 0})
    );
    assert_eq!(
        columns(&report["rules"], &["rule", "refuse", "drop", "bans"]),
        json!([["closed", 5, 0, 0], ["trap", 1, 1, 1]])
    );
    assert_eq!(columns(&report["other_causes"], &["rule", "refuse"]), json!([["impostor", 3]]));
    assert_eq!(
        report["verdicts"]["verified"],
        json!({"requests": 4, "bytes": 40, "stopped": 0, "would_stop": 0})
    );
    assert_eq!(report["crawlers_served"], json!({"googlebot": 4}));

    // The visitor's line comes last, so its bytes show that the probes' lines have been read.
    drop(lab.cli("doctor --url http://127.0.0.1/"));
    lab.get("203.0.113.1", "/big", BROWSER, &[]);
    let bytes = report["bytes"].as_u64().unwrap() + 10;
    eventually("the visitor is counted", || lab.json("report")["bytes"] == bytes);
    assert!(lab.read("access.log").lines().count() > 45, "no probe was logged");
    assert_eq!(lab.json("report")["requests"], 45);
}

#[test]
#[ignore = "needs root"]
fn late_lines_give_their_bytes_to_their_own_requests_also_behind_a_proxy() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    lab.configure("[[rule]]\nname = 'slow'\naction = 'limit 2/h'\ndry-run = true");
    let _daemon = lab.listen("--no-dns --follow access.log --trusted-proxy 10.0.0.1");
    (0..3).for_each(|_| _ = ask("203.0.113.1, 10.0.0.1", "/page"));
    let now = lab::sh("date -u '+%d/%b/%Y:%T +0000'");
    let line = |bytes| {
        format!(
            "10.0.0.1 - - [{}] \"GET /page HTTP/1.1\" 200 {bytes} \"-\" \"{BROWSER}\"\n",
            now.trim()
        )
    };
    lab.write("access.log", [1, 20, 300].map(line).concat());
    let report = report_on_the_whole_log(&lab, 3);
    assert_eq!((&report["requests"], &report["dry_run"]["bytes"]), (&json!(3), &json!(300)));
}

#[test]
#[ignore = "needs root"]
fn after_a_dry_run_it_lists_who_would_have_been_banned_and_marks_a_person() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    lab.configure(RULES);
    let options = "--iface web0 --no-dns --follow access.log --dry-run";
    let daemon = lab.listen(options);
    let _servers = (backend(&lab), Proxy::Nginx.start_site(&lab, Some("--direct"), SITE));
    let get = |source, target| {
        let status = lab.get(source, target, BROWSER, &["Referer: http://example.com/"]).status;
        assert_eq!(status, 200);
    };
    get("203.0.113.1", "/trap/1");
    (0..20).for_each(|_| get("203.0.113.1", "/big"));
    get("203.0.113.2", "/trap/2");
    get("203.0.113.2", "/site.css");
    report_on_the_whole_log(&lab, 23);
    drop(daemon);

    let _daemon = lab.listen(options);
    let report = lab.json("report");
    assert_eq!(
        columns(&report["bans"], &["address", "rule", "example", "looks_like", "dry_run"]),
        json!([
            ["203.0.113.2", "trap", "/trap/2", "person", true],
            ["203.0.113.1", "trap", "/trap/1", null, true]
        ])
    );
    assert_eq!((&report["outcomes"]["pass"], &report["bans_total"]), (&json!(23), &json!(0)));
    assert_eq!(
        columns(&json!([report["dry_run"]]), &["refuse", "drop", "bans"]),
        json!([[2, 21, 2]])
    );
    assert!(report["dry_run"]["bytes"].as_u64().unwrap() >= 200 && banned(&lab).is_empty());

    let text = lab.cli("report").success();
    let parts = [
        "1 looked like a person",
        "would have stopped",
        "Who would have been banned",
        "init --enforce",
    ];
    assert!(parts.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
    let why = lab.cli("why 203.0.113.1").success();
    assert!(
        why.contains("this is a dry run") && why.contains("/trap/1 in a dry run would"),
        "{why}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_log_alone_gives_the_bans_and_the_kernel_its_packets_once_across_a_restart() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    lab.write("access.log", "");
    lab.configure(RULES);
    let options = "--persist --no-dns --follow access.log";
    let daemon = lab.filter(options);
    let _servers = (backend(&lab), Proxy::Nginx.start_site(&lab, None, SITE));
    for target in ["/closed", "/trap"] {
        assert_eq!(lab.get("203.0.113.1", target, BROWSER, &[]).status, 200);
    }
    eventually("the ban", || banned(&lab) == ["203.0.113.1/32"]);
    assert!(lab.is_udp_dropped("203.0.113.1", 443));
    drop(daemon);

    let _daemon = lab.filter(options);
    assert!(lab.is_udp_dropped("203.0.113.1", 443));
    let report = lab.json("report");
    assert_eq!((&report["outcomes"]["pass"], &report["bans_total"]), (&json!(2), &json!(1)));
    assert_eq!(
        columns(&report["bans"], &["address", "example"]),
        json!([["203.0.113.1", "/trap"]])
    );
    assert_eq!(columns(&report["downtime"], &["crashed"]), json!([[false]]));
    let packets = columns(&report["packets"], &["source", "action", "packets"]);
    let dropped = json!(["banned", "drop", lab.packets("banned", "drop")]);
    assert!(packets.as_array().unwrap().contains(&dropped), "{dropped} in {packets}");
}

#[test]
#[ignore = "needs root"]
fn it_names_the_crawlers_and_people_that_were_hit_and_counts_challenges() {
    let lab = Lab::enter();
    lab.configure(
        "policy.googlebot = 'limit 1/h'\n[[rule]]\nname = 'pages'\npath = '/page'\naction = 'challenge'\n\
         [[rule]]\nname = 'new'\npath = '/new'\naction = 'refuse'\ndry-run = true",
    );
    let _daemon = lab.listen("--no-dns");
    (0..3)
        .for_each(|_| drop(check("192.0.2.5", GOOGLEBOT, &["X-Forwarded-Host: Shop.example:443"])));
    let page = "X-Forwarded-Uri: /page";
    let cookie = swarm::solve(&check("203.0.113.1", BROWSER, &[page]));
    assert_eq!(check("203.0.113.1", BROWSER, &[page, &cookie]).status, 200);
    check("203.0.113.1", BROWSER, &["X-Forwarded-Uri: /a.css", "Referer: http://example.com/page"]);
    assert_eq!([ask("203.0.113.2", "/page"), ask("203.0.113.3", "/new")], [429, 200]);

    let report = lab.json("report");
    assert_eq!(columns(&report["crawlers"], &["crawler", "limit"]), json!([["googlebot", 2]]));
    assert_eq!(columns(&report["people"], &["address", "challenge"]), json!([["203.0.113.1", 1]]));
    assert_eq!(
        columns(&report["rules"], &["rule", "challenge", "solved", "refuse", "people", "dry_run"]),
        json!([["pages", 2, 1, 0, 1, false], ["new", 0, 0, 1, 0, true]])
    );
    assert_eq!(columns(&report["hosts"], &["host", "stopped"])[1], json!(["shop.example", 2]));
    let why = lab.json("why 203.0.113.3");
    assert!(
        why["blocked"] == false && why["summary"].as_str().unwrap().contains("dry run"),
        "{why}"
    );
    assert!(lab.cli("status").success().contains("refuse, dry run"));
}

#[test]
#[ignore = "needs root"]
fn a_swarm_does_not_push_the_few_out_of_the_sample() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let daemon = lab.listen("--no-dns");
    ask("203.0.113.1", "/trap");
    for number in 0..1000 {
        (0..2).for_each(|_| _ = ask(&swarm::address(number), "/closed"));
    }
    ask("203.0.113.2", "/closed");
    check("203.0.113.2", BROWSER, &["X-Forwarded-Uri: /a.js", "Referer: http://example.com/"]);
    drop(daemon);
    let report = lab.json("report --top 0");
    assert!(report["is_a_sample"] == true && report["outcomes"]["refuse"] == 2002, "{report}");
    let clients = report["clients"].to_string();
    assert!(clients.contains("203.0.113.1") && report["people"][0]["address"] == "203.0.113.2");
}

#[test]
#[ignore = "needs root"]
fn a_killed_daemon_has_saved_by_itself_and_the_next_one_adds_to_that() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let daemon = lab.listen("--no-dns");
    ask("203.0.113.1", "/closed");
    // With another socket the report does not find the daemon, so it cannot ask for a save.
    eventually("a save", || lab.json("report --socket none")["outcomes"]["refuse"] == 1);
    daemon.stop(Signal::SIGKILL);
    assert_eq!(refused(&lab), 1);

    let _daemon = lab.listen("--no-dns");
    ask("203.0.113.2", "/closed");
    assert_eq!(refused(&lab), 2);
    assert_eq!(columns(&lab.json("report")["downtime"], &["crashed"]), json!([[true]]));
    assert_eq!(lab.json("report --state-dir another")["requests"], 0);
    assert_eq!(lab.json("why 203.0.113.1")["rule"], "closed");
}

#[test]
#[ignore = "needs root"]
fn the_worst_harm_comes_first_and_not_the_most_frequent() {
    let lab = Lab::enter();
    lab.configure(&format!(
        "{RULES}[[rule]]\nname = 'pages'\npath = '/page'\naction = 'challenge'"
    ));
    let _daemon = lab.listen(
        "--no-dns --list openai-gptbot=198.51.100.9 --policy 'ai-training=refuse,search=limit 1/h'",
    );
    (0..20).for_each(|_| drop(check("198.51.100.9", "GPTBot/1.2", &[])));
    let text = lab.cli("report").success();
    assert!(text.contains("other than for AI training") && !text.contains("Check that"), "{text}");

    (0..2).for_each(|_| drop(check("192.0.2.5", GOOGLEBOT, &[])));
    for (person, target, times) in [("203.0.113.1", "/page", 10), ("203.0.113.2", "/trap", 1)] {
        check(person, BROWSER, &["X-Forwarded-Uri: /a.css", "Referer: http://example.com/"]);
        (0..times).for_each(|_| _ = ask(person, target));
    }
    eventually("the ban", || lab.json("report")["bans_total"] == 1);
    let steps = lab.json("report")["next_steps"].take();
    assert!(steps[0]["advice"].as_str().unwrap().ends_with("stop googlebot."), "{steps}");
    assert_eq!(steps[1]["command"], "sudo bot-filter why 203.0.113.2");
    let text = lab.cli("report").success();
    let mut rules = text.lines().skip_while(|line| !line.contains("STOPPED")).skip(1);
    assert!(rules.next().unwrap().contains("ai-training") && !text.contains("closed"), "{text}");

    ask("203.0.113.1", "/closed");
    let people = lab.json("report")["people"].take();
    assert_eq!(
        columns(&people, &["rule", "also_by"]),
        json!([["trap", []], ["closed", ["pages"]]])
    );
    let prospect = "pass, but one like its last would be refused by the rule closed";
    assert_eq!(lab.json("why 203.0.113.1")["requests"], prospect);
}

#[test]
#[ignore = "needs root"]
fn a_dry_run_that_has_tried_nothing_earns_no_advice_to_enforce() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    let _daemon = lab.listen("--no-dns --follow access.log --dry-run --policy search=refuse");
    let advises_a_check = || {
        let text = lab.cli("report").success();
        text.contains("bot-filter doctor") && !text.contains("--enforce")
    };
    assert!(advises_a_check());
    let _servers = (backend(&lab), Proxy::Nginx.start_site(&lab, None, SITE));
    (0..10).for_each(|_| drop(lab.get("192.0.2.5", "/", GOOGLEBOT, &[])));
    eventually("the warning", || {
        lab.json("report")["warnings"].to_string().contains("did not ask")
    });
    assert!(advises_a_check());
}
