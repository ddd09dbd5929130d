//! `/check`, a followed log and a replay make the same bans of the same requests.

use std::{
    fs::File,
    io::Write,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use fastrand::Rng;
use lab::{
    BROWSER, GOOGLEBOT, Lab, Process, Sandbox,
    dns_server::DnsServer,
    eventually,
    http::{CHECKS, check},
};
use serde_json::json;

use crate::follow::followed;

/// The short bans and periods. A round of requests takes far less.
const SHORT: Duration = Duration::from_secs(8);
const PROXY: &str = "198.18.0.1";
const CLOUDFLARE: &str = "104.16.0.1";
/// Only DNS verifies it, and it lives among the scrapers.
const YANDEXBOT: &str = "203.0.113.5";
const REQUESTS_A_ROUND: u64 = 120;

struct Request {
    /// The client, if a proxy is the peer.
    forwarded_for: Option<String>,
    peer: String,
    target: &'static str,
    agent: &'static str,
}

fn any_rules(rng: &mut Rng) -> String {
    let rules = (0..4).map(|index| {
        let [length, period] = [(); 2].map(|()| rng.choice(["1h", "8s"]).unwrap());
        let action = match rng.u8(..8) {
            0 => "'allow'\nagent = 'curl'".into(),
            1 => "'limit 3/h'".into(),
            2 => format!("'ban {length}'\nagent = 'wget'"),
            _ => format!("'ban {length}'\nafter = '{}/{period}'", rng.u8(2..8)),
        };
        let keys = [
            "",
            "path = '/a'",
            "path = ['/b', '*.php$']",
            "per = 'subnet'\npath = '/a'",
            "from = '203.0.113.0/24'",
        ];
        format!("[[rule]]\nname = 'r{index}'\naction = {action}\n{}\n", rng.choice(keys).unwrap())
    });
    rules.collect::<Vec<_>>().concat()
}

fn any_request(rng: &mut Rng) -> Request {
    let network =
        rng.choice(["203.0.113.", "198.51.100.", "192.0.2.", "10.0.0.", "2001:db8:5:"]).unwrap();
    let end = if network.contains(':') { "::1" } else { "" };
    let (client, agent) = match rng.u8(..10) {
        0 => (YANDEXBOT.into(), "YandexBot/3.0"),
        1 => ("192.0.2.5".into(), GOOGLEBOT),
        _ => {
            let agent = rng.choice([BROWSER, BROWSER, "curl/8", "Wget/1", "GPTBot/1.2"]).unwrap();
            (format!("{network}{}{end}", rng.u8(30..34)), agent)
        }
    };
    let target = rng.choice(["/", "/a", "//a/b", "/b?c", "/c.php", "/robots.txt"]).unwrap();
    match rng.choice([None, None, None, Some(PROXY), Some(CLOUDFLARE)]).unwrap() {
        Some(proxy) => Request { forwarded_for: Some(client), peer: proxy.into(), target, agent },
        None => Request { forwarded_for: None, peer: client, target, agent },
    }
}

/// Asks one daemon about the request, and logs it for the other.
fn send(following: &Sandbox, Request { forwarded_for, peer, target, agent }: &Request) {
    let chain = forwarded_for.as_ref().map_or(peer.clone(), |client| format!("{client}, {peer}"));
    check(&chain, agent, &[&format!("X-Forwarded-Uri: {target}")]);
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let line = json!({
        "ts": time, "ip": peer, "x_forwarded_for": forwarded_for.as_deref().unwrap_or_default(),
        "uri": target, "status": 200, "agent": agent,
    });
    let mut log = File::options().append(true).open(following.path("access.log")).unwrap();
    log.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Every ban that it has made, as its prefix and its rule, in order.
fn bans_of(daemon: &Process) -> Vec<String> {
    let log = daemon.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let bans = lines.filter(|line| line["message"] == "banned");
    sorted(
        bans.map(|ban| format!("{} {}", ban["client"], ban["rule"].as_str().unwrap_or("impostor"))),
    )
}

fn replayed_bans(following: &Sandbox, options: &str) -> Vec<String> {
    let report = following.json(&format!("scan access.log --replay {options}"));
    let bans = report["replay"]["bans"].as_array().unwrap().iter();
    sorted(bans.map(|ban| format!("{} {}", ban["prefix"], ban["rule"].as_str().unwrap())))
}

fn sorted(bans: impl Iterator<Item = String>) -> Vec<String> {
    let mut bans: Vec<String> = bans.collect();
    bans.sort();
    bans
}

/// Returns the bans of two rounds, between which every short ban and period runs out.
fn bans_with(seed: u64) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let (checking, following, rules) =
        (Sandbox::default(), Sandbox::default(), any_rules(&mut rng));
    let options = format!(
        "--offline --list openai-gptbot=20.0.0.0/24 --trusted-proxy {PROXY} --ban-impostors \
         --ban-after 2 --ban-for 8s {}",
        if seed.is_multiple_of(2) { "--ban-proxied" } else { "" }
    );
    following.write("access.log", "");
    let daemons = [
        (&checking, format!("--listen {CHECKS}")),
        (&following, "--follow access.log --metrics 127.0.0.1:9812".into()),
    ]
    .map(|(sandbox, input)| {
        sandbox.configure(&rules);
        sandbox.run(&format!("{options} {input} --log-format json"))
    });

    // A request that waits for DNS is taken out of its turn, so both daemons meet the crawler first.
    eventually("DNS", || {
        check(YANDEXBOT, "YandexBot/3.0", &["X-Forwarded-Uri: /robots.txt"]).outcome().1
            == "verified"
    });
    send(
        &following,
        &Request {
            forwarded_for: None,
            peer: YANDEXBOT.into(),
            target: "/robots.txt",
            agent: "YandexBot/3.0",
        },
    );
    eventually("the first line", || followed(&following) == 1);
    following.cli(&format!("why {YANDEXBOT} --user-agent YandexBot")).success();

    let (mut replayed, mut quiet_since) = (Vec::new(), None::<Instant>);
    for round in 1..=2 {
        let has_run_out = |since: Instant| since.elapsed() > SHORT + Duration::from_secs(2);
        eventually("the short periods run out", || quiet_since.is_none_or(has_run_out));
        (0..REQUESTS_A_ROUND).for_each(|_| send(&following, &any_request(&mut rng)));
        replayed = replayed_bans(&following, &options);
        eventually("every line", || followed(&following) == 1 + round * REQUESTS_A_ROUND);
        for daemon in &daemons {
            eventually("as many bans", || bans_of(daemon).len() >= replayed.len());
            assert_eq!(bans_of(daemon), replayed, "seed {seed}, round {round}\n{rules}");
        }
        quiet_since = Some(Instant::now());
    }
    replayed
}

#[test]
#[ignore = "needs root"]
fn check_follow_and_replay_make_the_same_bans() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(
        &lab,
        &["203.0.113.5 PTR spider.yandex.com", "spider.yandex.com A 203.0.113.5"],
    );
    let runs: Vec<Vec<String>> = (0..5).map(bans_with).collect();
    let repeats =
        runs.iter().flat_map(|bans| bans.windows(2)).filter(|pair| pair[0] == pair[1]).count();
    let count = |part: &str| runs.iter().flatten().filter(|ban| ban.contains(part)).count();
    assert!(count("") > 60 && count("/48") > 0 && count("impostor") > 0 && repeats > 5, "{runs:?}");
    assert_eq!([count("203.0.113.0/24"), count("104.16."), count("198.18.")], [0; 3]);
}
