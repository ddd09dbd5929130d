//! The HTTP layer, under wrk.

use std::{
    net::UdpSocket,
    time::{Duration, Instant},
};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Outcome, Process, Site,
    http::{CHECKS, check},
    proxy::{Proxy, backend},
};

use crate::results::{Ratios, at_most, print, typical};

pub const ROUNDS: usize = 21;
pub const VISITOR: &str = "User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 \
                           (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

/// nginx hands each request to itself once more, which is the least that a proxy in front can cost.
const ONE_MORE_HOP: &str = "proxy_http_version 1.1; proxy_set_header Connection '';
    upstream hop { server 127.0.0.1:8081; keepalive 128; keepalive_requests 1000000; }
    upstream site { server 127.0.0.1:8080; keepalive 128; }
    server { listen [::]:80 ipv6only=off; location / { proxy_pass http://hop; } }
    server { listen 127.0.0.1:8081; location / { proxy_pass http://site; } }";

/// Requests a second.
pub fn wrk(lab: &Lab, url: &str, seconds: u32, headers: &[&str]) -> f64 {
    let (rate, report) = wrk_with(lab, &[&format!("-d{seconds}"), url], headers);
    assert!(!report.contains("Non-2xx"), "{report}");
    rate
}

/// Requests a second, whatever their answers, and wrk's whole report.
pub fn wrk_with(lab: &Lab, arguments: &[&str], headers: &[&str]) -> (f64, String) {
    let mut wrk = lab.program("wrk");
    wrk.args(["-t1", "-c32"])
        .args(arguments)
        .args(headers.iter().flat_map(|header| ["-H", header]));
    let report = Outcome::of(&mut wrk, b"").success();
    let (_, rest) = report.split_once("Requests/sec:").unwrap();
    (rest.split_whitespace().next().unwrap().parse().unwrap(), report)
}

pub fn compare(
    name: String,
    target: Option<f64>,
    mut rates: impl FnMut() -> [f64; 2],
) -> [String; 5] {
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(|_| rates()).collect();
    let [without, with] = [0, 1]
        .map(|side| format!("{:.0}", typical(rounds.iter().map(|round| round[side]).collect())));
    let ratio = Ratios::new(rounds.iter().map(|[without, with]| with / without));
    [
        name,
        without,
        with,
        ratio.to_string(),
        target.map(|least| ratio.at_least(least)).unwrap_or_default(),
    ]
}

pub fn run(lab: &Lab) {
    let _backend = backend(lab);
    let mut rows = Vec::new();
    let through = |server: Process| {
        let rate = wrk(lab, "http://127.0.0.1/", 1, &[VISITOR]);
        assert!(!server.log().contains("did not answer"), "{}", server.log());
        rate
    };
    let beside_a_hop = |options: &str| {
        let hop = through(Proxy::Nginx.start_site(lab, None, ONE_MORE_HOP));
        [hop, through(Proxy::Nginx.start(lab, Some(&format!("--direct --check-all {options}"))))]
    };
    let socket = format!("--listen unix:{}", lab.path("check.sock").display());
    let daemon = lab.run(&format!("--no-dns {socket}"));
    let case = "nginx asks over a Unix socket, beside one more hop";
    let over_a_socket = compare(case.into(), Some(1.0), || beside_a_hop(&socket));
    drop(daemon);

    let _daemon =
        lab.listen("--iface web0 --no-dns --ban-impostors --ban-after 1 --ban-breaker 1000");
    for (proxy, target) in [(Proxy::Nginx, Some(0.9)), (Proxy::Apache, None)] {
        rows.push(compare(format!("Visitors through {proxy:?}"), target, || {
            [None, Some("--direct")].map(|snippet| through(proxy.start(lab, snippet)))
        }));
    }
    let case = "nginx asks over TCP, beside one more hop";
    rows.extend([compare(case.into(), Some(1.0), || beside_a_hop("")), over_a_socket]);
    for (case, agent) in [("a visitor", BROWSER), ("Googlebot", GOOGLEBOT)] {
        let rate = |path| {
            wrk(
                lab,
                &format!("http://{CHECKS}/{path}"),
                1,
                &[&format!("User-Agent: {agent}"), "X-Forwarded-For: 192.0.2.5"],
            )
        };
        rows.push(compare(
            format!("/check for {case}, beside an empty handler"),
            Some(0.8),
            || ["ping", "check"].map(rate),
        ));
    }
    print("Requests a second", ["Case", "Without", "With", "Ratio", "Target"], rows);

    let _site = Site::open(443);
    let impostor = |host| {
        let source = format!("203.0.113.{host}");
        time_to_drop(lab, &source, || drop(check(&source, GOOGLEBOT, &[])))
    };
    let delay = typical((1..=40).map(impostor).collect());
    print(
        "From the deciding request to the first dropped packet",
        ["Milliseconds", "Target"],
        [[format!("{delay:.2}"), at_most(delay, 10.0)]],
    );
}

/// Milliseconds from the start of `earn_a_ban` to the source's first dropped packet.
pub fn time_to_drop(lab: &Lab, source: &str, earn_a_ban: impl FnOnce()) -> f64 {
    let socket = UdpSocket::from(
        lab.socket((source.parse::<std::net::IpAddr>().unwrap(), 0).into(), socket2::Type::DGRAM),
    );
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let started = Instant::now();
    earn_a_ban();
    loop {
        let sent = started.elapsed();
        assert!(sent.as_secs() < 5, "{source} was never banned");
        socket.send_to(b"?", "10.99.0.1:443").unwrap();
        if socket.recv(&mut [0]).is_err() {
            return sent.as_secs_f64() * 1e3;
        }
    }
}
