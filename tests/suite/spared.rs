//! Those whom no ban may cut off: this host, proxies, CDNs and the crawlers that DNS verifies.

use std::{fs::File, io::Write};

use lab::{
    BROWSER, GOOGLEBOT, Lab, ListServer, Probe, Reply, Sandbox,
    dns_server::DnsServer,
    eventually,
    fleet::{Host, redis},
    frames::Frame,
    http::check,
    proxy::{Proxy, backend},
    sh,
};
use nix::sys::signal::Signal;

use crate::{bans::banned, fleet::converge, follow::followed};

const SUBNET_TRAP: &str =
    "[[rule]]\nname = 'secrets'\npath = '/.env'\naction = 'ban 1h'\nper = 'subnet'\n";
const YANDEXBOT: &str = "203.0.113.5";
const YANDEX: [&str; 2] = ["203.0.113.5 PTR spider.yandex.com", "spider.yandex.com A 203.0.113.5"];
const BALANCER: &str = "198.51.100.50";

fn probe(client: &str) {
    assert_eq!(check(client, "curl/8", &["X-Forwarded-Uri: /.env"]).status, 403);
}

fn crawl_until_verified() {
    eventually("DNS", || check(YANDEXBOT, "YandexBot/3.0", &[]).outcome() == (200, "verified"));
}

fn drops(host: &Sandbox, source: &str) -> bool {
    !Probe::new(host, "program_id").passes(&Frame::from(source.parse().unwrap()).bytes())
}

fn warnings(lab: &Lab) -> String {
    lab.json("status")["warnings"].to_string()
}

/// Adds a line in the combined format, which has no `X-Forwarded-For`.
fn log(lab: &Lab, peer: &str, target: &str, status: u16, agent: &str) {
    let time = sh("LC_ALL=C date -u '+%d/%b/%Y:%T +0000'");
    let line = format!(
        "{peer} - - [{}] \"GET {target} HTTP/1.1\" {status} 9 \"-\" \"{agent}\"\n",
        time.trim()
    );
    let mut file = File::options().append(true).create(true).open(lab.path("access.log")).unwrap();
    file.write_all(line.as_bytes()).unwrap();
}

fn browse_through_the_balancer(lab: &Lab) {
    (0..6).for_each(|version| log(lab, BALANCER, "/", 200, &format!("{BROWSER}.{version}")));
}

/// Returns once a probe through the balancer has had its turn, and a later one has earned a ban.
fn probe_through_the_balancer(lab: &Lab, next_prober: &str) {
    log(lab, BALANCER, "/.env", 404, "curl/8");
    log(lab, next_prober, "/.env", 404, "curl/8");
    eventually("the prober's ban", || drops(lab, next_prober));
    assert!(!drops(lab, BALANCER));
    assert!(warnings(lab).contains("--trusted-proxy 198.51.100.50"), "{}", warnings(lab));
}

#[test]
#[ignore = "needs root"]
fn a_load_balancer_that_is_not_named_earns_no_ban_also_after_a_restart() {
    const OPTIONS: &str = "--no-dns --follow access.log --recipe probes";
    let lab = Lab::enter();
    lab.write("access.log", "");
    let daemon = lab.filter(OPTIONS);
    browse_through_the_balancer(&lab);
    probe_through_the_balancer(&lab, "203.0.113.1");
    let why = lab.cli(&format!("why {BALANCER}")).success();
    assert!(why.contains("--trusted-proxy 198.51.100.50") && !why.contains("allow"), "{why}");
    let replay = lab.json("scan access.log --offline --no-dns --recipe probes");
    assert_eq!(replay["replay"]["bans_total"], 1);
    assert!(replay["warnings"].to_string().contains("--trusted-proxy 198.51.100.50"));

    daemon.stop(Signal::SIGTERM);
    lab.write("access.log", "");
    let daemon = lab.filter(OPTIONS);
    probe_through_the_balancer(&lab, "203.0.113.2");
    drop(daemon);
    let _daemon = lab.filter(&format!("{OPTIONS} --trusted-proxy {BALANCER}"));
    assert!(!warnings(&lab).contains("seems to be a proxy"));
}

#[test]
#[ignore = "needs root"]
fn a_first_start_knows_a_load_balancer_from_the_end_of_the_log() {
    let lab = Lab::enter();
    browse_through_the_balancer(&lab);
    log(&lab, "203.0.113.2", "/.env", 404, "curl/8");
    let _daemon = lab.filter("--no-dns --follow access.log --recipe probes");
    probe_through_the_balancer(&lab, "203.0.113.1");
    assert_eq!(banned(&lab), ["203.0.113.1/32"]);
}

#[test]
#[ignore = "needs root"]
fn a_log_earns_no_ban_until_the_cdns_lists_have_arrived() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let cloudfront = server.set("/cloudfront", Reply::Whole("503 Busy".into(), Vec::new()));
    lab.write("access.log", "");
    let _daemon = lab.run(&format!(
        "--iface web0 --no-dns --follow access.log --recipe probes --metrics 127.0.0.1:9812 \
         --list cloudfront={cloudfront} --list fastly=151.101.0.0/16"
    ));
    log(&lab, BALANCER, "/.env", 404, "curl/8");
    eventually("the line and the warning", || {
        followed(&lab) == 1 && warnings(&lab).contains("the list cloudfront has no copy")
    });
    let ranges = r#"{"prefixes": [{"ip_prefix": "198.51.100.48/28", "service": "CLOUDFRONT"}]}"#;
    server.set("/cloudfront", Reply::ok(ranges));
    lab.cli("lists update cloudfront").success();
    log(&lab, BALANCER, "/.env", 404, "curl/8");
    log(&lab, "203.0.113.1", "/.env", 404, "curl/8");
    eventually("only the prober's ban", || banned(&lab) == ["203.0.113.1/32"]);
}

#[test]
#[ignore = "needs root"]
fn a_log_earns_bans_on_a_host_that_cannot_reach_the_cdns() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    lab.configure(SUBNET_TRAP);
    let _daemon = lab.run("--iface web0 --no-dns --follow access.log");
    eventually("both downloads fail", || {
        ["cloudfront", "fastly"].iter().all(|name| lab.list(name)["error"].is_string())
    });
    log(&lab, "203.0.113.1", "/.env", 404, "curl/8");
    eventually("the ban", || banned(&lab) == ["203.0.113.0/24"]);
}

#[test]
#[ignore = "needs root"]
fn a_peer_that_the_web_server_takes_for_a_proxy_is_no_impostor() {
    // The lab's servers believe the `X-Forwarded-For` of this address.
    const PEER: &str = "203.0.113.9";
    for proxy in [Proxy::Nginx, Proxy::NginxWithoutLua, Proxy::Apache] {
        // Each lab takes a thread for good.
        let test = move || {
            let lab = Lab::enter();
            let _daemon = lab.listen("--no-dns --ban-impostors --ban-after 1");
            let _servers = (backend(&lab), proxy.start(&lab, Some("--direct")));
            let crawl =
                |peer| lab.get(peer, "/", GOOGLEBOT, &["X-Forwarded-For: 192.0.2.5"]).status;
            assert_eq!([crawl(PEER), crawl("203.0.113.8")], [200, 403]);
            eventually("the impostor's ban", || banned(&lab) == ["203.0.113.8/32"]);
            assert!(warnings(&lab).contains("--trusted-proxy 203.0.113.9,"), "{}", warnings(&lab));
        };
        std::thread::spawn(test).join().unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_subnet_ban_spares_this_host_and_a_narrow_cdn_whichever_comes_first() {
    let lab = Lab::enter();
    lab.configure(SUBNET_TRAP);
    sh("ip addr add 198.51.100.80/32 dev web0");
    lab.write("fastly", "203.0.113.16/28");
    let options = "--iface web0 --no-dns --list fastly=fastly";
    let daemon = lab.listen(options);
    for client in ["198.51.100.9", "203.0.113.9", "198.18.1.9", "198.18.2.9", "198.18.3.9"] {
        probe(client);
    }
    let expect = |bans: &str| {
        let expected = format!("{bans} 198.51.100.9/32 203.0.113.9/32");
        eventually(&expected, || banned(&lab).join(" ") == expected);
    };
    expect("198.18.1.0/24 198.18.2.0/24 198.18.3.0/24");
    sh("ip addr add 198.18.1.80/32 dev web0");
    lab.write("fastly", "203.0.113.16/28\n198.18.2.16/28");
    lab.cli("reload").success();
    expect("198.18.1.9/32 198.18.2.9/32 198.18.3.0/24");

    daemon.stop(Signal::SIGTERM);
    lab.write("fastly", "198.18.3.16/28");
    let _daemon = lab.listen(options);
    assert_eq!(["198.18.3.17", "198.18.3.9"].map(|source| drops(&lab, source)), [false, true]);
    assert_eq!(lab.json("why 198.18.3.9")["rule"], "secrets");
    lab.cli("ban 198.51.100.0/24").success();
    let statuses =
        ["198.51.100.80", "198.51.100.81"].map(|client| check(client, BROWSER, &[]).status);
    assert_eq!(statuses, [200, 403]);
    assert_eq!(lab.json("why 198.51.100.80")["blocked"], false);
}

#[test]
#[ignore = "needs root"]
fn a_crawler_that_dns_has_verified_is_served_after_a_restart() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(&lab, &YANDEX);
    lab.configure(SUBNET_TRAP);
    let daemon = lab.listen("--iface web0");
    crawl_until_verified();
    daemon.stop(Signal::SIGTERM);

    let daemon = lab.listen("--iface web0");
    probe("203.0.113.9");
    eventually("only the prober's ban", || banned(&lab) == ["203.0.113.9/32"]);
    assert!(lab.cli("ban 203.0.113.5").stderr.contains("DNS has verified a crawler"));
    lab.cli("ban 203.0.113.0/24").success();
    let is_the_only_one_served = || !drops(&lab, YANDEXBOT) && drops(&lab, "203.0.113.6");
    assert!(is_the_only_one_served());
    for agent in ["", "--user-agent YandexBot"] {
        let why = lab.json(&format!("why 203.0.113.5 {agent}"));
        assert!(why["blocked"] == false && why["verdict"] == "verified", "{why}");
    }

    daemon.stop(Signal::SIGTERM);
    let _daemon = lab.listen("--iface web0 --block 203.0.113.0/25");
    assert!(is_the_only_one_served());
    lab.cli("unban 203.0.113.0/24").success();
    assert!(is_the_only_one_served());
}

#[test]
#[ignore = "needs root"]
fn another_hosts_ban_does_not_drop_a_crawler_that_this_one_has_verified() {
    let lab = Lab::enter();
    let (_dns, _redis) = (DnsServer::start(&lab, &YANDEX), redis(&lab, ""));
    lab.write("password", lab::fleet::PASSWORD);
    let _daemon =
        lab.listen("--iface web0 --fleet redis://127.0.0.1 --fleet-password-file password");
    crawl_until_verified();
    let config = lab.write("other.toml", SUBNET_TRAP);
    let other = [Host::join(1, &format!("--listen 127.0.0.1:9811 --config {}", config.display()))];

    other[0].namespace.enter(|| probe("203.0.113.9"));
    eventually("both hosts ban only the prober", || {
        assert!(!drops(&lab, YANDEXBOT));
        [banned(&lab), banned(&other[0])] == [["203.0.113.9/32"]; 2]
    });
    converge(&other, YANDEXBOT, false);
    assert!(other[0].cli("why 203.0.113.9").success().contains("was taken back"));
    other[0].cli("ban 203.0.113.0/24").success();
    eventually("the operator's ban arrives", || {
        assert!(!drops(&lab, YANDEXBOT));
        drops(&lab, "203.0.113.6")
    });
}

#[test]
#[ignore = "needs root"]
fn a_resolver_that_denies_everything_makes_no_impostor() {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &YANDEX);
    let _daemon = lab.listen("--ban-impostors");
    eventually("an impostor's refusal", || check("203.0.113.9", "YandexBot/3", &[]).status == 403);
    dns.deny_everything(true);
    eventually("the warning", || {
        assert_eq!(check(YANDEXBOT, "YandexBot/3", &[]).outcome(), (200, "unknown"));
        warnings(&lab).contains("denies 66.249.66.1")
    });
    assert!(lab.json("status")["bans"]["breaker"].to_string().contains("denies 66.249.66.1"));
    let checked = lab.cli("check 203.0.113.5 --offline --user-agent YandexBot");
    assert!(checked.code == 3 && checked.stderr.contains("denies 66.249.66.1"), "{checked:?}");
    dns.deny_everything(false);
    crawl_until_verified();
    eventually("the warning ends", || warnings(&lab) == "[]");
}

#[test]
#[ignore = "needs root"]
fn behind_nat64_the_ipv4_address_is_the_client_for_requests_and_for_packets() {
    let lab = Lab::enter();
    let _daemon =
        lab.listen("--iface web0 --no-dns --recipe probes --block 198.51.100.0/24,192.0.2.0/24");
    assert_eq!(check("64:ff9b::c000:205", GOOGLEBOT, &[]).outcome(), (200, "verified"));
    probe("64:ff9b::cb00:7109");
    eventually("the prober's ban", || banned(&lab) == ["203.0.113.9/32"]);
    let sources =
        ["64:ff9b::cb00:7109", "64:ff9b::cb00:7108", "64:ff9b::c633:6401", "64:ff9b::c000:205"];
    eventually("the kernel", || {
        sources.map(|source| drops(&lab, source)) == [true, false, true, false]
    });
    assert_eq!(lab.json("why 64:ff9b::cb00:7109")["undo"], "bot-filter unban 203.0.113.9/32");
}

#[test]
#[ignore = "needs root"]
fn a_rule_that_names_a_verified_crawler_points_to_the_policy() {
    const FIX: &str = "set `gptbot = \"refuse\"` under [policy]";
    const OPTIONS: &str = "--no-dns --list openai-gptbot=20.0.0.0/24";
    let lab = Lab::enter();
    lab.configure("[[rule]]\nname = 'no-ai'\nagent = ['GPTBot']\naction = 'refuse'");
    let advises = |more| {
        let checked = lab.cli(&format!("config check --listen 127.0.0.1:1 {OPTIONS} {more}"));
        (checked.stdout + &checked.stderr).contains(FIX)
    };
    assert_eq!([advises(""), advises("--policy gptbot=refuse")], [true, false]);
    let _daemon = lab.listen(OPTIONS);
    for question in ["why 20.0.0.1", "why 20.0.0.1 --user-agent GPTBot/1.2"] {
        assert!(lab.cli(question).stdout.contains(FIX), "{question}");
    }
}
