//! Forward-confirmed reverse DNS, against a real server.

use std::{io::Write, net::TcpStream, time::Instant};

use lab::{
    GOOGLEBOT, Lab, ListServer, Reply,
    dns_server::{DnsServer, EmptyReply, REFUSED, SERVFAIL, SILENT},
    eventually,
    http::{CHECKS, MAX_WAIT, check},
};

const YANDEXBOT: &str = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)";
const REAL_YANDEXBOT: &str = "203.0.113.1";
const REAL_CRAWLERS: [&str; 2] =
    ["203.0.113.1 PTR spider.yandex.com", "spider.yandex.com A 203.0.113.1"];

#[test]
#[ignore = "needs root"]
fn only_the_crawlers_own_confirmed_name_verifies() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(
        &lab,
        &[
            "203.0.113.1 PTR Crawl-1.GoogleBot.com",
            "crawl-1.googlebot.com A 203.0.113.200",
            "crawl-1.googlebot.com A 203.0.113.1",
            "2001:db8:99::1 PTR a.example.com",
            "2001:db8:99::1 PTR crawl-1.googlebot.com",
            "crawl-1.googlebot.com AAAA 2001:db8:99::1",
            "203.0.113.2 PTR crawl-1.googlebot.com",
            "203.0.113.3 PTR absent.googlebot.com",
            "203.0.113.4 PTR x.notgooglebot.com",
            "x.notgooglebot.com A 203.0.113.4",
            "203.0.113.5 PTR 5.bc.googleusercontent.com",
            "5.bc.googleusercontent.com A 203.0.113.5",
            "203.0.113.6 PTR rate-limited-proxy-6.google.com",
            "rate-limited-proxy-6.google.com A 203.0.113.6",
            r"203.0.113.7 PTR evil\.googlebot.com",
            r"evil\.googlebot.com A 203.0.113.7",
        ],
    );
    for (address, verdict, evidence) in [
        ("203.0.113.1", "verified", "crawl-1.googlebot.com"),
        ("2001:db8:99::1", "verified", "crawl-1.googlebot.com"),
        ("203.0.113.2", "impostor", "does not resolve back"),
        ("203.0.113.3", "impostor", "does not resolve back"),
        ("203.0.113.4", "impostor", "not the crawler's"),
        ("203.0.113.5", "impostor", "not the crawler's"),
        ("203.0.113.6", "impostor", "not the crawler's"),
        ("203.0.113.7", "impostor", "not the crawler's"),
        ("203.0.113.9", "impostor", "no DNS name"),
        (SERVFAIL, "unknown", "no answer"),
        (REFUSED, "unknown", "no answer"),
        (SILENT, "unknown", "no answer"),
    ] {
        let finding = lab.json(&format!("check {address} --offline --user-agent '{GOOGLEBOT}'"));
        assert!(
            finding["verdict"] == verdict && finding["reason"].as_str().unwrap().contains(evidence),
            "{finding}"
        );
    }
    let finding = lab.json("check 203.0.113.1 --offline --resolver 127.0.0.1:5353");
    assert!(finding["crawler"] == "googlebot" && finding["method"] == "dns", "{finding}");
}

#[test]
#[ignore = "needs root"]
fn with_no_resolver_the_list_still_verifies() {
    let lab = Lab::enter();
    for resolvers in ["nameserver 127.0.0.1\n", ""] {
        lab.write("resolv.conf", resolvers);
        let check =
            |address| lab.cli(&format!("check {address} --offline --user-agent Googlebot")).code;
        assert_eq!([check("192.0.2.5"), check("203.0.113.9")], [0, 3]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_list_whose_latest_fetch_failed_verifies_but_accuses_nobody() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let url = server.set("/list", Reply::ok("198.51.100.0/24"));
    let check = |address, more| {
        lab.cli(&format!("check {address} --user-agent GPTBot --list openai-gptbot={url} {more}"))
            .code
    };
    assert_eq!(
        [check("198.51.100.1", ""), check("203.0.113.9", ""), check("203.0.113.9", "--offline")],
        [0, 1, 1]
    );
    server.set("/list", Reply::Whole("500 Oops".into(), Vec::new()));
    assert_eq!(
        [check("198.51.100.1", ""), check("203.0.113.9", ""), check("203.0.113.9", "--offline")],
        [0, 3, 3]
    );
}

#[test]
#[ignore = "needs root"]
fn a_scan_asks_once_about_each_claimant_and_never_about_a_visitor() {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &[r"203.0.113.9 PTR <b>\027[2J.example.com"]);
    let line = |(address, agent)| format!("{{\"ip\":\"{address}\",\"user_agent\":\"{agent}\"}}\n");
    lab.write(
        "log",
        [("203.0.113.9", GOOGLEBOT), ("203.0.113.8", lab::BROWSER)]
            .map(line)
            .concat()
            .repeat(10_000),
    );
    let report = lab.cli("scan log --offline --html page.html").success();
    assert!(
        report.contains("10,000 requests from 1 address named a crawler")
            && report.contains("example.com")
            && !report.contains('\x1b'),
        "{report}"
    );
    assert!(!lab.read("page.html").contains("<b>"));
    assert_eq!([dns.queries_about("203.0.113.9"), dns.queries_about("203.0.113.8")], [1, 0]);
}

#[test]
#[ignore = "needs root"]
fn an_empty_reply_from_a_server_that_does_not_recurse_is_no_answer() {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &REAL_CRAWLERS);
    let verdict = || {
        lab.json(&format!("check {REAL_YANDEXBOT} --offline --user-agent YandexBot"))["verdict"]
            .clone()
    };
    for subject in [REAL_YANDEXBOT, "spider.yandex.com"] {
        dns.misanswer_once(subject, EmptyReply::NO_RECURSION);
        assert_eq!(verdict(), "unknown", "{subject}");
        dns.misanswer_once(subject, EmptyReply::NXDOMAIN);
        assert_eq!(verdict(), "impostor", "{subject}");
    }
    assert_eq!(verdict(), "verified");
}

#[test]
#[ignore = "needs root"]
fn one_wrong_nxdomain_does_not_get_a_real_crawler_banned() {
    for subject in [REAL_YANDEXBOT, "spider.yandex.com"] {
        // Each lab takes a thread for good.
        std::thread::spawn(move || is_spared_after_one_denial_of(subject)).join().unwrap();
    }
}

fn is_spared_after_one_denial_of(subject: &str) {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &REAL_CRAWLERS);
    let mut daemon = lab.listen("--ban-impostors --ban-after 1");
    dns.misanswer_once(subject, EmptyReply::NXDOMAIN);
    eventually("the wrong refusal", || check(REAL_YANDEXBOT, YANDEXBOT, &[]).status == 403);
    daemon.wait_for_log("spared");
    assert_eq!(check(REAL_YANDEXBOT, YANDEXBOT, &[]).outcome(), (200, "verified"));

    eventually("an impostor's refusal", || check("203.0.113.9", YANDEXBOT, &[]).status == 403);
    eventually("its ban", || !crate::bans::banned(&lab).is_empty());
    assert_eq!(crate::bans::banned(&lab), ["203.0.113.9/32"]);
}

#[test]
#[ignore = "needs root"]
fn silent_zones_do_not_starve_a_real_crawlers_look_up() {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &REAL_CRAWLERS);
    let _daemon = lab.listen("");
    // They are more than the look-ups that may wait at once, and each is in a network of its own.
    let claim = |network| {
        let mut connection = TcpStream::connect(CHECKS).unwrap();
        let request = format!(
            "GET /check HTTP/1.1\r\nUser-Agent: YandexBot\r\nX-Forwarded-For: 3fff:{network:x}::1\r\n\r\n"
        );
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    for batch in 0..3 {
        let connections: Vec<_> = (batch * 100..batch * 100 + 100).map(claim).collect();
        for connection in connections {
            connection.peek(&mut [0]).unwrap();
        }
    }
    // This one request must start the look-up, while the silent ones are still waiting.
    assert_eq!(check(REAL_YANDEXBOT, YANDEXBOT, &[]).status, 200);
    eventually("a query", || dns.queries_about(REAL_YANDEXBOT) > 0);
    eventually("the verdict", || {
        check(REAL_YANDEXBOT, YANDEXBOT, &[]).outcome() == (200, "verified")
    });
}

#[test]
#[ignore = "needs root"]
fn check_answers_in_time_while_dns_is_silent() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(&lab, &[]);
    let _daemon = lab.listen("");
    // A busy machine may delay some answers. Waiting for DNS would delay all, as no address repeats.
    let mut hosts = 1..=u16::MAX;
    eventually("an answer in time", || {
        let (client, started) = (format!("3fff::{:x}", hosts.next().unwrap()), Instant::now());
        assert_eq!(check(&client, YANDEXBOT, &[]).outcome(), (200, "unknown"));
        started.elapsed() < MAX_WAIT
    });
}
