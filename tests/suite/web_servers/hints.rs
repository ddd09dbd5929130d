//! nginx and Apache skip the questions whose answers cannot matter, and no others.

use lab::{
    BROWSER, GOOGLEBOT, Lab,
    application::Application,
    eventually,
    http::{CHECKS, check},
    proxy::{Proxy, backend},
    sh,
};

use super::{CRAWLER, STRANGER, asked};

const ONE_PATH: &str = "[[rule]]\nname = 'closed'\npath = '/closed'\naction = 'refuse'\n";

fn hint(agent: &str, target: &str, more: &[&str]) -> String {
    let target = format!("X-Forwarded-Uri: {target}");
    let answer =
        check(STRANGER, agent, &[&["X-Forwarded-Host: example.com", &target], more].concat());
    answer.header("x-bot-hint").unwrap_or("none").into()
}

#[test]
#[ignore = "needs root"]
fn a_hint_covers_only_requests_that_nothing_could_stop() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    assert_eq!([hint(BROWSER, "/", &[]), hint("MJ12bot/1", "/", &[])], ["agent", "none"]);
    assert_eq!(hint(BROWSER, "/", &["Signature-Agent: \"https://agent.test\""]), "none");
    for (rule, expected) in [
        ("path = '/closed'", "target"),
        ("host = 'other.example'", "target"),
        ("agent = 'Wget'", "agent"),
        ("agent = 'Firefox'\npath = '/closed'", "target"),
        ("path = '/open'", "none"),
        // These do not match this request, but would match another with the same hint.
        ("from = '198.51.100.0/24'", "none"),
        ("from = '198.51.100.0/24'\npath = '/open'", "none"),
        ("agent = 'Firefox'\nhost = 'other.example'", "none"),
    ] {
        lab.configure(&format!("[[rule]]\nname = 'a'\naction = 'limit 100/s'\n{rule}"));
        lab.cli("reload").success();
        assert_eq!(hint(BROWSER, "/open", &[]), expected, "{rule}");
    }
    // A snippet would use the browser's hint for this target on the other User-Agent's requests.
    let other = "[[rule]]\nname = 'a'\naction = 'refuse'\nagent = 'Wget'\npath = '/open'";
    lab.configure(&format!("{ONE_PATH}{other}"));
    lab.cli("reload").success();
    assert_eq!([hint(BROWSER, "/open", &[]), hint("Wget/1", "/", &[])], ["none", "target"]);

    lab.configure("recipe = ['git-forge', 'mediawiki', 'search', 'trap', 'probes']");
    lab.cli("reload").success();
    assert_eq!(hint(BROWSER, "/open", &[]), "target", "these recipes leave other paths free");
}

#[test]
#[ignore = "needs root"]
fn no_hint_is_given_while_only_http_can_enforce_a_ban_or_a_blocklist() {
    let lab = Lab::enter();
    for (index, (options, expected)) in [
        ("--iface web0", "agent"),
        ("", "none"),
        ("--iface web0 --trusted-proxy 198.51.100.1", "none"),
    ]
    .into_iter()
    .enumerate()
    {
        let options = format!("--no-dns --state-dir state-{index} {options}");
        let daemon = lab.listen(&format!("{options} --block 203.0.113.7"));
        assert_eq!(hint(BROWSER, "/", &[]), expected, "{options}");
        drop(daemon);

        let _daemon = lab.listen(&options);
        lab.cli("ban 203.0.113.7").success();
        assert_eq!(hint(BROWSER, "/", &[]), expected, "{options}");
        lab.cli("unban 203.0.113.7").success();
        assert_eq!(hint(BROWSER, "/", &[]), "agent", "{options}");
    }
}

/// Whether the daemon is asked about a request.
fn is_asked(lab: &Lab, target: &str, headers: &[&str]) -> bool {
    let before = asked(lab);
    lab.get(STRANGER, target, BROWSER, headers);
    asked(lab) > before
}

fn hints_are_used_and_hide_nothing(proxy: Proxy) {
    let lab = Lab::enter();
    let (_daemon, _backend) = (lab.listen("--no-dns"), backend(&lab));
    let server = proxy.start(&lab, Some("--direct"));
    // Each of Apache's threads has to get the hint for itself.
    let becomes_free = |target| eventually("a hint is used", || !is_asked(&lab, target, &[]));
    becomes_free("/");
    for _ in 0..50 {
        lab.get(STRANGER, "/", BROWSER, &[]);
        assert!(is_asked(&lab, "/", &["Signature-Agent: \"https://agent.test\""]));
        assert!(is_asked(&lab, "/.bot-filter/a", &[]));
    }
    drop(server);

    lab.configure(ONE_PATH);
    lab.cli("reload").success();
    let server = proxy.start(&lab, Some("--direct"));
    becomes_free("/open");
    for _ in 0..100 {
        let statuses = [("/open", BROWSER), ("/closed", BROWSER), ("/open", GOOGLEBOT)]
            .map(|(target, agent)| lab.get(STRANGER, target, agent, &[]).status);
        assert_eq!(statuses, [200, 403, 403]);
    }
    drop(server);

    let _server = proxy.start(&lab, Some("--direct --check-all"));
    let before = asked(&lab);
    (0..200).for_each(|_| _ = lab.get(STRANGER, "/open", BROWSER, &[]));
    assert_eq!(asked(&lab) - before, 200);
}

#[test]
#[ignore = "needs root"]
fn nginx_uses_hints_and_they_hide_nothing() {
    hints_are_used_and_hide_nothing(Proxy::Nginx);
}

#[test]
#[ignore = "needs root"]
fn apache_uses_hints_and_they_hide_nothing() {
    hints_are_used_and_hide_nothing(Proxy::Apache);
}

#[test]
#[ignore = "needs root"]
fn many_targets_do_not_push_a_user_agents_hint_out() {
    const ANSWERS: [&str; 2] = [
        "HTTP/1.1 200 OK\r\nX-Bot-Hint: agent\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        "HTTP/1.1 200 OK\r\nX-Bot-Hint: target\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
    ];
    let lab = Lab::enter();
    let _backend = backend(&lab);
    let _nginx = Proxy::Nginx.start(&lab, Some(&format!("--direct --listen {CHECKS}")));
    // nginx reads the script at its first request. With this, only a full table can end a hint.
    let script = lab.read("parts/bot-filter.lua");
    lab.write("parts/bot-filter.lua", script.replace("HINT_SECONDS = 4", "HINT_SECONDS = 4000"));
    let answering = |answer| {
        eventually("the port is free", || std::net::TcpStream::connect(CHECKS).is_err());
        Application::answering(CHECKS, answer)
    };
    let status = |target: &str, agent| lab.get(STRANGER, target, agent, &[]).status;

    let stand_in = answering(ANSWERS[0]);
    status("/", "free");
    drop(stand_in);
    let stand_in = answering(ANSWERS[1]);
    (0..5000).for_each(|number| _ = status(&format!("/{number}"), "plain"));
    drop(stand_in);

    let _stand_in =
        answering("HTTP/1.1 403 No\r\nX-Bot-Reason: asked\r\nContent-Length: 0\r\n\r\n");
    assert_eq!(
        [status("/a", "free"), status("/4999", "plain"), status("/0", "plain")],
        [200, 200, 403]
    );
}

#[test]
#[ignore = "needs root"]
fn nginx_keeps_its_connections_to_the_daemon() {
    let lab = Lab::enter();
    let (_daemon, _backend) = (lab.listen("--no-dns"), backend(&lab));
    for proxy in [Proxy::Nginx, Proxy::NginxWithoutLua] {
        let _nginx = proxy.start(&lab, Some("--direct"));
        let before = asked(&lab);
        for source in [CRAWLER, STRANGER].into_iter().cycle().take(1000) {
            lab.get(source, "/", GOOGLEBOT, &[]);
        }
        assert_eq!(asked(&lab) - before, 1000);
        assert!(sh("ss -Htan sport = :9811 or dport = :9811").lines().count() < 50, "{proxy:?}");
    }
}
