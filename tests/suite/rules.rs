//! Rules at `/check`, through each web server, and in the kernel and the fleet.

use std::net::TcpStream;

use lab::{
    BROWSER, GOOGLEBOT, Lab, Site,
    dns_server::{DnsServer, EmptyReply},
    eventually,
    fleet::{Host, redis},
    http::{check, request},
    proxy::{Proxy, backend},
};

use crate::web_servers::for_each_server;

const RULES: &str = r#"
[[rule]]
name = "history"
path = ["/*/blame/", "/list?sort=", "/exact$"]
action = "refuse"

[[rule]]
name = "tools"
host = "example.com"
agent = "Wget (x)"
path = "/download/"
action = "limit 1/h"

[[rule]]
name = "elsewhere"
host = "*.example.org"
action = "refuse"

[[rule]]
name = "trap"
path = "/do-not-follow/"
action = "ban 1h"

[[rule]]
name = "forms"
path = "/form/"
except = "/form/open/"
method = "POST"
action = "refuse"
"#;

for_each_server!(enforces_rules);

fn enforces_rules(proxy: Proxy) {
    let lab = Lab::enter();
    lab.configure(RULES);
    let _daemon = lab.listen("--iface web0 --no-dns");
    let _servers = (backend(&lab), proxy.start(&lab, Some("--direct")));
    let get =
        |target, agent, headers: &[&str]| lab.get("203.0.113.9", target, agent, headers).status;
    for target in [
        "/a/blame/b",
        "/a/%62lame/b",
        "/a//blame/",
        "/a%2fblame/",
        "/a/x/../blame/",
        "/list?sort=1",
        "/exact",
    ] {
        assert_eq!(get(target, BROWSER, &[]), 403, "{target}");
    }
    assert_eq!([(); 2].map(|()| get("/download/a", "wget (X) 1", &[])), [200, 429]);
    assert_eq!(lab.get("192.0.2.5", "/a/blame/b", GOOGLEBOT, &[]).status, 200);

    for target in [
        "/",
        "/a/blamed",
        "/caf%C3%A9/a%20b?from=http://a/",
        "/exact/",
        "/download/a",
        "/.well-known/a",
    ] {
        assert_eq!(get(target, BROWSER, &[]), 200, "{target}");
    }

    // A hint from the GET must not cover the POST, and a client cannot name another method.
    assert_eq!(get("/form/a", BROWSER, &["X-Forwarded-Method: POST"]), 200);
    let post = |target: &str| {
        let headers =
            [&*format!("User-Agent: {BROWSER}"), "Content-Length: 0", "X-Forwarded-Method: GET"];
        request(lab.connect("203.0.113.9", 80), &format!("POST {target}"), &headers).status
    };
    assert_eq!(["/form/a", "/form/open/a", "/form/a?/form/open/"].map(post), [403, 200, 403]);

    for induced in [
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Dest: image",
        "Sec-Purpose: prefetch",
        "Referer: https://forum.test/",
    ] {
        assert_eq!(get("/do-not-follow/", BROWSER, &[induced]), 403);
        assert_eq!(check("203.0.113.9", BROWSER, &[]).status, 200, "{induced}");
    }
    assert_eq!(get("/do-not-follow/", BROWSER, &["Referer: http://example.com/"]), 403);
    eventually("the ban reaches the kernel", || lab.is_dropped("203.0.113.9", 80));
    assert_eq!(lab.json("status")["warnings"], serde_json::json!([]));
}

fn status_of(source: &str, target: &str) -> u16 {
    check(source, BROWSER, &[&format!("X-Forwarded-Uri: {target}")]).status
}

#[test]
#[ignore = "needs root"]
fn why_status_and_the_metrics_name_the_rule_and_unban_undoes_it() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let mut daemon = lab.listen("--no-dns --metrics 127.0.0.1:9812");
    assert_eq!(status_of("203.0.113.8", "/a/blame/"), 403);
    let why = lab.json("why 203.0.113.8");
    assert!(why["rule"] == "history" && why["blocked"] == false, "{why}");

    // A burst earns one ban, which holds from the next request on.
    assert_eq!(
        ["/do-not-follow/", "/do-not-follow/", "/"].map(|target| status_of("203.0.113.9", target)),
        [403; 3]
    );
    daemon.wait_for_log("banned");
    let why = lab.json("why 203.0.113.9");
    assert!(why["rule"] == "trap" && why["undo"] == "bot-filter unban 203.0.113.9/32", "{why}");
    let trap = &lab.json("status")["rules"][3];
    assert!(trap["name"] == "trap" && trap["bans"] == 1 && trap["requests"] == 1, "{trap}");
    assert_eq!(trap["blocked"], 2);
    assert!(
        lab.cli("status")
            .success()
            .lines()
            .any(|row| row.split_whitespace().eq(["trap", "ban", "1h", "3", "1"]))
    );
    let metrics = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]).body;
    assert!(
        metrics.contains(r#"bot_filter_rule_actions_total{rule="trap",action="ban"} 1"#),
        "{metrics}"
    );
    lab.cli("unban 203.0.113.9").success();
    assert_eq!(status_of("203.0.113.9", "/"), 200);

    lab::sh("ip addr add 198.51.100.80/32 dev web0");
    eventually("its own address is spared", || status_of("198.51.100.80", "/exact") == 200);
    assert_eq!(status_of("104.16.0.1", "/do-not-follow/"), 200);
    assert!(lab.cli("status").success().contains("skipped 1 of"));
}

#[test]
#[ignore = "needs root"]
fn a_reload_changes_the_rules_with_no_gap_and_keeps_their_counts() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let _daemon = lab.listen("--no-dns");
    let _servers = (backend(&lab), Proxy::Nginx.start(&lab, Some("--direct")));
    let download = || lab.get("203.0.113.9", "/download/", "wget (x)", &[]).status;
    assert_eq!(download(), 200);
    lab.configure(&format!("[[rule]]\nname = 'new'\npath = '/new'\naction = 'refuse'\n{RULES}"));
    std::thread::scope(|scope| {
        let reloads = scope.spawn(|| (0..5).for_each(|_| drop(lab.cli("reload").success())));
        while !reloads.is_finished() {
            assert_eq!(status_of("203.0.113.9", "/exact"), 403);
        }
    });
    assert_eq!((status_of("203.0.113.9", "/new"), download()), (403, 429));
    lab.configure("[[rule]]\nname = 'bad'\naction = 'ban'");
    lab.cli("reload").fails_with("line 4");
    assert_eq!(status_of("203.0.113.9", "/new"), 403);
}

#[test]
#[ignore = "needs root"]
fn a_dry_run_bans_nobody_and_a_proxied_client_needs_its_flag() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    lab.configure(RULES);
    let mut daemon = lab.listen("--iface web0 --no-dns --dry-run");
    assert_eq!([(); 3].map(|()| status_of("203.0.113.9", "/do-not-follow/")), [200; 3]);
    daemon.wait_for_log("would ban");
    assert_eq!(lab.json("why 203.0.113.9")["rule"], "trap");
    assert!(lab.cli("why 203.0.113.9").stdout.contains("in a dry run would have been"));
    assert!(
        lab.json("status")["rules"][3]["bans"] == 1 && lab.json("status")["bans"]["in_force"] == 0
    );
    drop(daemon);
    for (flag, afterwards) in [("", 200), ("--ban-proxied", 403)] {
        let _daemon = lab.listen(&format!("--no-dns --trusted-proxy cloudflare {flag}"));
        let answers =
            ["/do-not-follow/", "/"].map(|target| status_of("203.0.113.9, 104.16.0.1", target));
        assert_eq!((answers, status_of("203.0.113.8, 104.16.0.1", "/")), ([403, afterwards], 200));
    }
}

#[test]
#[ignore = "needs root"]
fn status_counts_a_dry_run_apart_from_what_was_really_done() {
    const TRAP: &str = "[[rule]]\nname = 'trap'\npath = '/trap'\naction = 'ban 1h'\n";
    let lab = Lab::enter();
    for (dry_run, client) in [
        (format!("dry-run = true\n{TRAP}"), "203.0.113.1"),
        (format!("{TRAP}dry-run = true"), "203.0.113.2"),
    ] {
        lab.configure(&dry_run);
        let _daemon = lab.listen("--no-dns");
        let counts = || {
            let rule = &lab.json("status")["rules"][0];
            ["requests", "bans", "blocked"].map(|key| rule[key].as_u64().unwrap())
        };
        assert_eq!(["/trap", "/", "/"].map(|target| status_of(client, target)), [200; 3]);
        assert_eq!(counts(), [1, 1, 2], "{dry_run}");

        lab.configure(TRAP);
        lab.cli("reload").success();
        assert_eq!(counts(), [0; 3], "{dry_run}");
        assert_eq!(status_of(client, "/trap"), 403);
        eventually("the real ban", || counts() == [1, 1, 0]);
    }
}

#[test]
#[ignore = "needs root"]
fn one_wrong_dns_answer_does_not_get_a_real_crawler_banned() {
    let lab = Lab::enter();
    let dns = DnsServer::start(
        &lab,
        &["203.0.113.5 PTR spider.yandex.com", "spider.yandex.com A 203.0.113.5"],
    );
    lab.configure(RULES);
    let mut daemon = lab.listen("");
    dns.misanswer_once("203.0.113.5", EmptyReply::NXDOMAIN);
    let crawl =
        || check("203.0.113.5", "YandexBot/3.0", &["X-Forwarded-Uri: /do-not-follow/"]).status;
    eventually("the wrong answer is used", || crawl() == 403);
    daemon.wait_for_log("spared");
    assert_eq!((crawl(), &lab.json("status")["bans"]["in_force"]), (200, &0.into()));
}

#[test]
#[ignore = "needs root"]
fn a_rule_s_ban_reaches_the_fleet() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let hosts = [Host::join(1, "--listen 127.0.0.1:9811 --recipe trap"), Host::join(2, "")];
    assert_eq!(hosts[0].namespace.enter(|| status_of("203.0.113.9", "/do-not-follow/")), 403);
    crate::fleet::converge(&hosts, "203.0.113.9", true);
    assert_eq!(hosts[1].json("why 203.0.113.9")["rule"], "trap");
}
