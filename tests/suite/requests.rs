//! `/check`, asked directly.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use lab::{
    BROWSER, GOOGLEBOT, Lab,
    dns_server::{DnsServer, SERVFAIL, SILENT, SLOW},
    eventually,
    http::{CHECKS, check, request},
};

#[test]
#[ignore = "needs root"]
fn the_client_is_found_through_trusted_proxies_only() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns --trusted-proxy 198.51.100.0/30,cloudflare");
    for (chain, outcome) in [
        ("::ffff:192.0.2.5", (200, "verified")),
        ("192.0.2.5:4000, 198.51.100.2, [::ffff:198.51.100.1]:80", (200, "verified")),
        ("192.0.2.5, 104.16.0.1, 198.51.100.1", (200, "verified")),
        ("192.0.2.5, 198.51.100.7, 198.51.100.1", (403, "impostor")),
        ("192.0.2.5, 203.0.113.9", (403, "impostor")),
        ("192.0.2.5, 104.16.0.2, 104.16.0.1", (200, "unknown")),
        ("192.0.2.5, junk, 198.51.100.1", (200, "unknown")),
        ("", (200, "unknown")),
    ] {
        assert_eq!(check(chain, GOOGLEBOT, &[]).outcome(), outcome, "{chain}");
    }
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &["X-Forwarded-For: 203.0.113.9"]).status, 403);
}

#[test]
#[ignore = "needs root"]
fn a_hidden_client_is_unknown_and_the_fix_is_named() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--no-dns --ban-impostors --ban-after 1");
    for (peer, fix) in [
        ("172.17.0.1", "name that with --trusted-proxy"),
        ("104.16.0.1", "--trusted-proxy cloudflare"),
    ] {
        assert_eq!(check(peer, GOOGLEBOT, &[]).outcome(), (200, "unknown"));
        daemon.wait_for_log(fix);
        assert!(lab.cli("status").success().contains(fix));
    }
    lab.cli("run --socket other --listen 0.0.0.0:9812").fails_with("--allow-remote-checks");
}

#[test]
#[ignore = "needs root"]
fn policy_goes_by_verdict_category_and_crawler() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(&lab, &[]);
    lab.configure("[policy]\nsearch = 'limit 2/h'\nAI-Training = 'Refuse'\nccbot = 'allow'\nunknown = 'refuse'\nbingbot = 'refuse'");
    let daemon = lab.listen("--list openai-gptbot=198.51.100.9 --allow 203.0.113.1");
    // The first answer may come before DNS does.
    eventually("DNS", || {
        check("203.0.113.9", GOOGLEBOT, &["X-Forwarded-Uri: /robots.txt"]).outcome().1 == "impostor"
    });
    let statuses = |address, agent| [(); 3].map(|()| check(address, agent, &[]).status);
    assert_eq!(statuses("203.0.113.9", GOOGLEBOT), [403; 3]);
    assert_eq!(statuses(SERVFAIL, GOOGLEBOT), [200, 200, 429]);
    assert_eq!(statuses("192.0.2.5", GOOGLEBOT), [200, 200, 429]);
    assert_eq!(check("198.51.100.9", "GPTBot/1.2", &[]).outcome(), (403, "verified"));
    assert_eq!(
        check("198.51.100.9", "GPTBot/1.2", &["X-Forwarded-Uri: /robots.txt"]).outcome(),
        (200, "verified")
    );
    assert_eq!(check("192.0.2.5", "Googlebot-Image GPTBot", &[]).status, 403);
    assert_eq!(check("203.0.113.1", "GPTBot/1.2", &[]).outcome(), (200, "exempt"));
    assert_eq!(check("203.0.113.9", "CCBot/2.0", &[]).outcome(), (200, "unknown"));
    assert_eq!(check("203.0.113.9", "Twitterbot/1.0", &[]).outcome(), (403, "unknown"));
    let visitor = check("192.0.2.5", BROWSER, &[]);
    assert_eq!(
        (visitor.outcome(), visitor.header("x-bot-name"), &*visitor.body),
        ((200, "none"), Some(""), "")
    );
    // The others cannot be verified, so `unknown` refuses them.
    assert!(daemon.log().contains("refusing bingbot, bravebot, daum, daumoa removes the site"));
}

#[test]
#[ignore = "needs root"]
fn a_dry_run_logs_escaped_text_at_a_bounded_rate_and_refuses_nothing() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--no-dns --dry-run --ban-impostors --ban-after 2");
    let started = std::time::Instant::now();
    for _ in 0..500 {
        assert_eq!(
            check("203.0.113.9", "Googlebot/2 \"\u{9b}2J\u{202e}", &[]).outcome(),
            (200, "impostor")
        );
    }
    daemon.wait_for_log("would ban");
    let logged = daemon.log().matches("action=would-refuse address=203.0.113.9").count() as u64;
    assert!(
        (1..=20 * (started.elapsed().as_secs() + 2)).contains(&logged)
            && !daemon.log().contains(['\u{9b}', '\u{202e}'])
    );
    assert_eq!(lab.json("status")["bans"]["in_force"], 0);
}

#[test]
#[ignore = "needs root"]
fn slow_dns_gives_unknown_and_one_query_serves_everyone() {
    let lab = Lab::enter();
    let dns = DnsServer::start(
        &lab,
        &[
            "203.0.113.251 PTR a.googlebot.com",
            "a.googlebot.com A 203.0.113.251",
            "203.0.113.7 PTR b.example.com brief",
        ],
    );
    let _daemon = lab.listen("");
    assert_eq!(check(SILENT, GOOGLEBOT, &[]).outcome(), (200, "unknown"));
    std::thread::scope(|scope| {
        (0..1000)
            .for_each(|_| _ = scope.spawn(|| assert_eq!(check(SLOW, GOOGLEBOT, &[]).status, 200)));
    });
    eventually("the look-up", || check(SLOW, GOOGLEBOT, &[]).outcome().1 == "verified");
    assert_eq!(dns.queries_about(SLOW), 1);
    eventually("a short TTL's end", || {
        check("203.0.113.7", GOOGLEBOT, &[]).status == 403 && dns.queries_about("203.0.113.7") > 1
    });
}

#[test]
#[ignore = "needs root"]
fn odd_slow_and_oversized_requests_hold_nothing_up() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    let slow: Vec<_> = (0..300).map(|_| TcpStream::connect(CHECKS).unwrap()).collect();
    for mut connection in &slow {
        connection.write_all(b"GET /check HTTP/1.1\r\nUser-").unwrap();
    }
    let ask =
        |start, header: &str| request(TcpStream::connect(CHECKS).unwrap(), start, &[header]).status;
    assert_eq!(ask("POST /check/any/path?x", "Content-Length: 100"), 200);
    assert_eq!(ask("GET /checkout", "A: b"), 404);
    assert_eq!(
        [130_000, 132_000]
            .map(|size| ask("GET /check", &format!("User-Agent: {}", "x".repeat(size)))),
        [200, 431]
    );
}

#[test]
#[ignore = "needs root"]
fn questions_are_answered_in_order_however_they_are_cut_and_a_body_is_never_one() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    let impostor =
        "/check HTTP/1.1\r\nuser-AGENT: Googlebot\r\nX-Forwarded-For: 203.0.113.9\r\n\r\n";
    let body = "GET /ping HTTP/1.1\r\n\r\n";
    let questions = format!(
        "\r\nHEAD {impostor}GET /nothing HTTP/1.1\n\nGET {impostor}\
         POST /check HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    for piece_length in [1, 2, 3, 7, 64, questions.len()] {
        let (mut connection, mut answers) = (TcpStream::connect(CHECKS).unwrap(), String::new());
        connection.set_nodelay(true).unwrap();
        for piece in questions.as_bytes().chunks(piece_length) {
            connection.write_all(piece).unwrap();
        }
        connection.read_to_string(&mut answers).unwrap();
        let answers: Vec<(&str, bool)> = (answers.split("HTTP/1.1 ").skip(1))
            .map(|answer| (&answer[..3], !answer.ends_with("\r\n\r\n")))
            .collect();
        let statuses_and_bodies = [("403", false), ("404", true), ("403", true), ("200", false)];
        assert_eq!(answers, statuses_and_bodies, "pieces of {piece_length}");
    }
}
