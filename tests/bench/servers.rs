//! What asking about every request costs each web server, and how much of that is the daemon's.

use lab::{
    Lab,
    proxy::{Proxy, backend},
};

use crate::{
    empty_handler,
    requests::{ROUNDS, VISITOR, wrk_with},
    results::{Ratios, print, typical},
};

const LATENCY_ROUNDS: usize = 5;
const ASKS_THE_DAEMON: &str = "--direct --check-all";

pub fn run(lab: &Lab) {
    let _servers = (lab.listen("--iface web0 --no-dns"), backend(lab), empty_handler::start(lab));
    let headings = [
        "Server",
        "No snippet",
        "Empty handler",
        "bot-filter",
        "Of no snippet",
        "Of the empty handler",
        "Target",
        "Added µs",
    ];
    let title = "Requests a second, when a server asks about each";
    print(title, headings, Proxy::ALL.map(|proxy| row(lab, proxy)));
}

fn row(lab: &Lab, proxy: Proxy) -> [String; 8] {
    let rate = |snippet: Option<&str>, connections: &str| {
        let server = proxy.start(lab, snippet);
        let (rate, report) = wrk_with(lab, &["-d1", connections, "http://127.0.0.1/"], &[VISITOR]);
        assert!(!report.contains("Non-2xx"), "{report}");
        // A server that fails open would seem fast.
        assert!(!server.log().contains("did not answer"), "{}", server.log());
        rate
    };
    let empty = if proxy == Proxy::Haproxy { empty_handler::SPOP } else { empty_handler::HTTP };
    let asks_nobody = format!("{ASKS_THE_DAEMON} --listen {empty}");
    let snippets = [None, Some(&*asks_nobody), Some(ASKS_THE_DAEMON)];
    let rounds: Vec<[f64; 3]> =
        (0..ROUNDS).map(|_| snippets.map(|snippet| rate(snippet, "-c32"))).collect();
    let [plain, empty, own] = [0, 1, 2]
        .map(|side| format!("{:.0}", typical(rounds.iter().map(|round| round[side]).collect())));
    let [of_plain, of_empty] =
        [0, 1].map(|side| Ratios::new(rounds.iter().map(|round| round[2] / round[side])));
    // On one connection, each request waits for the one before it.
    let added = |_| 1e6 / rate(Some(ASKS_THE_DAEMON), "-c1") - 1e6 / rate(None, "-c1");
    let is_nginx = matches!(proxy, Proxy::Nginx | Proxy::NginxWithoutLua);
    [
        format!("{proxy:?}"),
        plain,
        empty,
        own,
        of_plain.to_string(),
        of_empty.to_string(),
        if is_nginx { String::new() } else { of_empty.at_least(0.9) },
        format!("{:.0}", typical((0..LATENCY_ROUNDS).map(added).collect())),
    ]
}
