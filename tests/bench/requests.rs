//! The HTTP layer, under wrk.

use std::{
    net::UdpSocket,
    time::{Duration, Instant},
};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Outcome, Site,
    http::{CHECKS, check},
    proxy::{Proxy, backend},
};

use crate::results::{at_least, at_most, print, typical};

const ROUNDS: usize = 11;
/// After 11 rounds a ratio is still uncertain by about 0.05, which is too much to judge a target by.
const ROUNDS_WITH_A_TARGET: usize = 61;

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
    let count = if target.is_some() { ROUNDS_WITH_A_TARGET } else { ROUNDS };
    let rounds: Vec<[f64; 2]> = (0..count).map(|_| rates()).collect();
    let [without, with] = [0, 1]
        .map(|side| format!("{:.0}", typical(rounds.iter().map(|round| round[side]).collect())));
    let ratio = typical(rounds.iter().map(|[without, with]| with / without).collect());
    [
        name,
        without,
        with,
        format!("{ratio:.2}"),
        target.map(|least| at_least(ratio, least)).unwrap_or_default(),
    ]
}

pub fn run(lab: &Lab) {
    let _daemon =
        lab.listen("--iface web0 --no-dns --ban-impostors --ban-after 1 --ban-breaker 1000");
    let _backend = backend(lab);
    let visitor = "User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 \
                   (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";
    let mut rows = Vec::new();
    for proxy in Proxy::ALL {
        let rate = |snippet| {
            let _proxy = proxy.start(lab, snippet);
            wrk(lab, "http://127.0.0.1/", 1, &[visitor])
        };
        rows.push(compare(
            format!("Visitors through {proxy:?}"),
            (proxy == Proxy::Nginx).then_some(0.9),
            || [None, Some("--direct")].map(rate),
        ));
    }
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
