//! Signed requests, from an independent signer through each web server to the daemon.

use std::{fs::File, io::Write};

use lab::{
    BROWSER, GOOGLEBOT, Lab, ListServer, Process, Reply, eventually,
    http::{CHECKS, Response, check, request},
    proxy::{Proxy, backend},
    sh,
    signer::{CATALOG_ENTRY, Draft, Signed},
    traffic::Hit,
};
use serde_json::Value;

use crate::web_servers::for_each_server;

const CLIENT: &str = "203.0.113.9";
const HOST: &str = "X-Forwarded-Host: example.com";
const REFUSE_EVERYONE: &str = "[[rule]]\nname = 'closed'\naction = 'refuse'\n";
const BAN_EVERYONE: &str = "[[rule]]\nname = 'closed'\naction = 'ban 1h'\n";

fn ask(signed: &Signed, agent: &str) -> Response {
    check(CLIENT, agent, &signed.with(&[HOST]))
}

/// `more` goes on with the agent's catalog entry.
fn with_key_file(lab: &Lab, more: &str, options: &str) -> (Process, Signed) {
    let signed = Draft::default().sign();
    lab.write("keys.json", &signed.directory);
    let file = lab.path("keys.json");
    lab.configure(&format!("{CATALOG_ENTRY}key-directory = '{}'\n{more}", file.display()));
    (lab.listen(&format!("--no-dns {options}")), signed)
}

fn directory(lab: &Lab) -> Value {
    let status = lab.json("status");
    let mut directories = status["key_directories"].as_array().unwrap().iter();
    directories.find(|each| each["crawlers"][0] == "exampleagent").unwrap().clone()
}

fn verifies_only_what_was_signed(proxy: Proxy) {
    const TARGET: &str = "/a%20b/c?x=1&y=2";
    let lab = Lab::enter();
    // Without Lua, nginx gives the application no verdict, so a rule shows it instead.
    let sites = "--site example.com --site '*.example.com'";
    let _daemon = with_key_file(&lab, REFUSE_EVERYONE, sites);
    let _servers = (backend(&lab), proxy.start(&lab, Some("--direct")));
    let send = |signed: &Signed, start: &str, host: &str, agent: &str| {
        let own =
            [&*format!("Host: {host}"), &*format!("User-Agent: {agent}"), "Content-Length: 0"];
        request(lab.connect(CLIENT, 80), start, &signed.with(&own))
    };
    let verifies =
        |signed: &Signed, start: &str, host: &str| send(signed, start, host, BROWSER).status == 200;
    let (get, post) = (&format!("GET {TARGET}"), &format!("POST {TARGET}"));

    let parts = Draft {
        method: "POST",
        url: &format!("http://example.com:8443{TARGET}"),
        components: &["@authority", "@method", "@path", "@query", "user-agent", "signature-agent"],
        ..Draft::default()
    };
    let signed = parts.sign();
    assert!(verifies(&signed, post, "example.com:8443"));
    assert_eq!(send(&signed, post, "example.com:8443", "curl/8").status, 403);
    // Without Lua, nginx before 1.23 also gives only the first of several lines.
    if proxy != Proxy::NginxWithoutLua {
        let other = ["Signature: other=:AA==:", "Signature-Input: other=();tag=\"other\""]
            .map(String::from);
        for headers in
            [[&other[..], &signed.headers].concat(), [&signed.headers[..], &other].concat()]
        {
            let on_two_lines = Signed { headers, directory: signed.directory.clone() };
            let told = send(&on_two_lines, post, "example.com:8443", BROWSER).body;
            assert_eq!(told, "verified exampleagent user-fetch");
        }
    }
    let mut as_a_post = parts.sign();
    as_a_post.headers.push("X-Forwarded-Method: POST".into());
    assert!(!verifies(&as_a_post, get, "example.com:8443"));
    for (start, host) in [
        (get, "example.com:8443"),
        (&post.replace("/c", "/d"), "example.com:8443"),
        (&post.replace("y=2", "y=3"), "example.com:8443"),
        (post, "example.com"),
        (post, "www.example.com:8443"),
    ] {
        assert!(!verifies(&signed, start, host), "{start} {host}");
    }
    for altered in
        [signed.altered("agent.test", "agent.test/"), signed.altered(";tag=", ";nonce=\"a\";tag=")]
    {
        assert!(!verifies(&altered, post, "example.com:8443"));
    }
    assert!(!verifies(&Draft { age_seconds: 3600, ..parts }.sign(), post, "example.com:8443"));

    let whole = |url: &str| {
        let components = &["@target-uri", r#""signature-agent";key="a""#];
        Draft { url, components, agent: r#"a="https://agent.test/keys""#, ..Draft::default() }
            .sign()
    };
    assert!(verifies(&whole(&format!("http://example.com{TARGET}")), get, "EXAMPLE.com:80"));
    assert!(!verifies(&whole(&format!("http://other.test{TARGET}")), get, "other.test"));
    let mut for_https = whole(&format!("https://example.com{TARGET}"));
    for_https.headers.push("X-Forwarded-Proto: https".into());
    assert!(!verifies(&for_https, get, "example.com"));
}

fn takes_the_scheme_from_a_trusted_proxy(proxy: Proxy) {
    let lab = Lab::enter();
    let _daemon =
        with_key_file(&lab, REFUSE_EVERYONE, "--site example.com --trusted-proxy 198.51.100.1");
    let _servers = (backend(&lab), proxy.start(&lab, Some("")));
    let signed =
        Draft { components: &["@target-uri", "signature-agent"], ..Draft::default() }.sign();
    let headers = signed.with(&["X-Forwarded-For: 203.0.113.9", "X-Forwarded-Proto: https"]);
    let status = |headers| lab.get("198.51.100.1", "/", BROWSER, headers).status;
    assert_eq!([status(&headers), status(&headers[..headers.len() - 1])], [200, 403]);
}

for_each_server!(verifies_only_what_was_signed, takes_the_scheme_from_a_trusted_proxy);

#[test]
#[ignore = "needs root"]
fn a_good_signature_speaks_for_one_agent_and_one_request() {
    let lab = Lab::enter();
    let (daemon, signed) = with_key_file(&lab, REFUSE_EVERYONE, "--site example.com --iface web0");
    assert_eq!(ask(&signed, BROWSER).outcome(), (200, "verified"));
    assert_eq!(ask(&signed, GOOGLEBOT).outcome(), (403, "impostor"));
    assert_eq!(check(CLIENT, BROWSER, &[HOST]).outcome(), (403, "none"));
    assert_eq!(
        ask(&signed.altered(";tag=", ";nonce=\"a\";tag="), BROWSER).outcome(),
        (403, "unknown")
    );
    let _site = lab::Site::open(443);
    assert_eq!(lab.visit(CLIENT, 443), lab::UNVERIFIED_MARK);
    let secret = signed.headers[0].rsplit(':').nth(1).unwrap();
    assert!(!(daemon.log() + &lab.cli(&format!("why {CLIENT}")).stdout).contains(secret));
    drop(daemon);

    let hosted =
        with_key_file(&lab, &format!("shared = true\n{REFUSE_EVERYONE}"), "--site example.com");
    assert_eq!(ask(&hosted.1, BROWSER).outcome(), (403, "verified"));
    drop(hosted);

    let (_daemon, signed) = with_key_file(&lab, "shared = true", "--site example.com");
    assert_eq!(ask(&signed, BROWSER).outcome(), (200, "verified"));
    lab.cli(&format!("ban {CLIENT}")).success();
    assert_eq!(ask(&signed, BROWSER).outcome(), (403, "verified"));
}

#[test]
#[ignore = "needs root"]
fn a_policy_refuses_a_good_signature_and_never_a_bad_one() {
    let lab = Lab::enter();
    let policy = "--policy user-fetch=refuse --policy unknown=refuse --allow 198.51.100.7";
    let (_daemon, signed) = with_key_file(&lab, "", &format!("--site example.com {policy}"));
    assert_eq!(ask(&signed, BROWSER).outcome(), (403, "verified"));
    assert_eq!(check("198.51.100.7", BROWSER, &signed.with(&[HOST])).outcome(), (200, "exempt"));
    for (text, other) in
        [("first", "other"), ("agent.test", "new.test"), ("=(", "=["), ("expires=", "expires=1")]
    {
        assert_eq!(
            ask(&signed.altered(text, other), BROWSER).outcome(),
            (200, "unknown"),
            "{other}"
        );
    }
    let bad = signed.altered("first", "other");
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &bad.with(&[HOST])).outcome(), (200, "verified"));

    for number in 0..200 {
        ask(&signed.altered("agent.test", &format!("{number}.test")), BROWSER);
        ask(&signed.altered("agent.test", "new.test"), BROWSER);
    }
    let unknown = &lab.json("stats")["signatures"]["unknown_agents"];
    assert_eq!(
        (unknown.as_object().unwrap().len(), &unknown["https://new.test"]),
        (64, &201.into())
    );
}

#[test]
#[ignore = "needs root"]
fn without_a_site_nothing_verifies_and_status_names_the_fix() {
    let lab = Lab::enter();
    let (_daemon, signed) = with_key_file(&lab, "", "--metrics 127.0.0.1:9812");
    assert_eq!(ask(&signed, BROWSER).outcome(), (200, "unknown"));
    let status = lab.cli("status").success();
    assert!(status.contains("signed as https://agent.test"), "{status}");
    assert!(status.contains("name them with --site"), "{status}");
    assert!(lab.cli("lists").success().contains("keys.json"));
    assert!(lab.cli("crawlers").success().contains("signature of https://agent.test"));
    let metrics = std::net::TcpStream::connect("127.0.0.1:9812").unwrap();
    let metrics = request(metrics, "GET /metrics", &[]).body;
    assert!(metrics.contains(r#"bot_filter_signatures_total{result="no-site"} 1"#), "{metrics}");
    assert!(metrics.contains("bot_filter_key_directory_fetched_timestamp_seconds{directory="));
}

/// The daemon downloads from the server. Every client that is not verified earns a ban.
fn with_key_server(lab: &Lab, server: &ListServer, reply: Reply) -> Process {
    let url = server.set("/keys", reply);
    lab.configure(&format!("{CATALOG_ENTRY}key-directory = '{url}'\n{BAN_EVERYONE}"));
    lab.run(&format!("--listen {CHECKS} --no-dns --site example.com"))
}

#[test]
#[ignore = "needs root"]
fn a_new_key_is_fetched_at_once_and_unknown_ids_fetch_no_more() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let [first, second] = ["first", "second"].map(|key| Draft { key, ..Draft::default() }.sign());
    let _daemon = with_key_server(&lab, &server, Reply::ok(first.directory.clone()));
    let becomes_verified = |signed| {
        eventually("the key is fetched", || {
            let response = ask(signed, BROWSER);
            assert_ne!(response.status, 403);
            response.outcome() == (200, "verified")
        });
    };
    eventually("the first download", || directory(&lab)["keys"] == 1);
    becomes_verified(&first);
    server.set("/keys", Reply::ok(second.directory.clone()));
    becomes_verified(&second);

    lab.write("config.toml", lab.read("config.toml").replace(BAN_EVERYONE, ""));
    lab.cli("reload").success();
    assert_eq!(ask(&first, BROWSER).outcome(), (200, "unknown"));
    for number in 0..2000 {
        let made_up = second.altered("second", &format!("key-{number}"));
        assert_eq!(ask(&made_up, BROWSER).outcome(), (200, "unknown"));
    }
    assert_eq!(ask(&second, BROWSER).outcome(), (200, "verified"));
    assert_eq!((server.requests().len(), &lab.json("status")["bans"]["in_force"]), (2, &0.into()));
}

#[test]
#[ignore = "needs root"]
fn a_directory_that_fails_keeps_its_keys_and_bans_nobody() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let [first, second] = ["first", "second"].map(|key| Draft { key, ..Draft::default() }.sign());
    let down = || Reply::Whole("503 Service Unavailable".into(), Vec::new());
    let daemon = with_key_server(&lab, &server, down());
    eventually("the first download", || directory(&lab)["error"].is_string());
    assert_eq!(ask(&first, BROWSER).outcome(), (429, "unknown"));

    // The built-in agents' directories are out of reach here, so the command itself fails.
    let update = |reply| {
        server.set("/keys", reply);
        lab.cli("lists update keys");
        directory(&lab)["error"].as_str().unwrap_or_default().to_owned()
    };
    eventually("the hurried download", || server.requests().len() == 2);
    eventually("a good download", || update(Reply::ok(first.directory.clone())).is_empty());
    let moved =
        format!("302 Found\r\nLocation: {}", server.set("/moved", Reply::ok("{\"keys\":[]}")));
    for (reply, cause) in [
        (down(), "503"),
        (Reply::Endless, "64 KiB"),
        (Reply::ok("<html>"), "not JSON"),
        (Reply::Whole(moved, Vec::new()), "302"),
    ] {
        assert!(update(reply).contains(cause), "{cause}");
        assert_eq!(ask(&first, BROWSER).outcome(), (200, "verified"), "{cause}");
        assert_eq!(ask(&second, BROWSER).outcome(), (429, "unknown"), "{cause}");
    }
    assert_eq!(lab.json("status")["bans"]["in_force"], 0);

    drop(daemon);
    let _daemon = with_key_server(&lab, &server, down());
    assert_eq!(ask(&first, BROWSER).outcome(), (200, "verified"));
    eventually("the first download", || directory(&lab)["error"].is_string());
    assert_eq!(
        (update(Reply::ok("{\"keys\":[]}")), &directory(&lab)["keys"]),
        (String::new(), &0.into())
    );
}

#[test]
#[ignore = "needs root"]
fn a_followed_log_bans_no_address_that_has_just_signed() {
    log_spares_the_signer(None, "verified");
}

#[test]
#[ignore = "needs root"]
fn a_followed_log_bans_no_signer_while_its_directory_is_down() {
    log_spares_the_signer(Some(Reply::Whole("503 Service Unavailable".into(), vec![])), "unknown");
}

fn log_spares_the_signer(failure: Option<Reply>, verdict: &str) {
    let (lab, server, signed) = (Lab::enter(), ListServer::start(), Draft::default().sign());
    let log = lab.write("access.log", "");
    let url = server.set("/keys", failure.unwrap_or(Reply::ok(signed.directory.clone())));
    let rule = "[[rule]]\nname = 'seen'\nstatus = 200\naction = 'ban 1h'\n";
    lab.configure(&format!("{CATALOG_ENTRY}key-directory = '{url}'\n{rule}"));
    // A log earns no ban while the first download of a CDN's list is under way.
    let mut daemon = lab.run(&format!(
        "--listen {CHECKS} --no-dns --site example.com --follow access.log \
         --list cloudfront=198.18.1.0/24 --list fastly=198.18.2.0/24"
    ));
    eventually("the first download", || {
        let directory = directory(&lab);
        directory["keys"] == 1 || directory["error"].is_string()
    });
    assert_eq!(ask(&signed, BROWSER).outcome(), (200, verdict));
    let now = sh("LC_ALL=C date -u +%d/%b/%Y:%T");
    let lines = [CLIENT, "198.51.100.7"].map(|client| Hit::new(0, client, "/", BROWSER).combined());
    let lines = lines.concat().replace("01/Dec/2026:00:00:00", now.trim());
    File::options().append(true).open(log).unwrap().write_all(lines.as_bytes()).unwrap();
    daemon.wait_for_log("198.51.100.7");
    assert_eq!(check(CLIENT, BROWSER, &[]).status, 200);
}
