//! Nothing that a client sends gets it past the check, or speaks for the daemon.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use lab::{BROWSER, GOOGLEBOT, Lab, http::request, proxy::Proxy};
use nix::sys::signal::Signal;

use super::{
    CRAWLER, SHOW_VERDICT, STRANGER, VERIFIED, curl, for_each_server, start_all, start_application,
    start_server,
};

for_each_server!(
    no_spelling_of_a_clients_verdict_reaches_the_application,
    a_client_cannot_name_another_path,
    no_size_or_oddity_makes_the_check_fail_open,
);

fn forged_headers() -> Vec<String> {
    let mut headers = Vec::new();
    for first in ['-', '_', '.'] {
        for second in ['-', '_', '.'] {
            headers.push(format!("X{first}Bot{second}Verdict: forged"));
            headers.push(format!("x{first}bOT{second}nAME: forged"));
            headers.push(format!("X{first}Bot{second}Anything: forged"));
        }
    }
    headers.push("X-Bot-Verdict: forged again".into());
    headers
}

fn no_spelling_of_a_clients_verdict_reaches_the_application(proxy: Proxy) {
    let lab = Lab::enter();
    let (daemon, _application, _server) = start_all(&lab, proxy, "");
    let forged = forged_headers();
    let headers: Vec<&str> = forged.iter().map(String::as_str).chain([SHOW_VERDICT]).collect();
    let never_arrives = || {
        // Some of these reach the application as an error page or as a sign-on.
        for target in ["/", "/private/", "/denied", "/down", "/status/404", "/account/", "/file"] {
            let response = lab.get(STRANGER, target, BROWSER, &headers);
            assert!(!response.body.contains("forged"), "{target} {response:?}");
        }
        // nginx and Apache turn these away before the check, and then show their error page.
        let early_error = [&headers[..], &["Content-Length: x"]].concat();
        let response = request(lab.connect(STRANGER, 80), "GET /", &early_error);
        assert!(response.status == 400 && !response.body.contains("forged"), "{response:?}");
        let options: Vec<&str> = headers.iter().flat_map(|header| ["-H", header]).collect();
        for scheme in [("https", "--http2"), ("http", "--http1.1")] {
            let to_the_tls_port =
                [&["--connect-to", "example.com:443:10.99.0.1:443"], &options[..]].concat();
            let response = curl(&lab, scheme, STRANGER, ":443/", &to_the_tls_port);
            assert!(!response.contains("forged"), "{response}");
        }
    };
    never_arrives();
    let crawler = lab.get(CRAWLER, "/", GOOGLEBOT, &headers);
    // Without Lua, nginx cannot remove a header, so it turns the request away.
    if proxy == Proxy::NginxWithoutLua {
        assert_eq!(crawler.status, 400);
    } else {
        assert_eq!(crawler.body, VERIFIED);
        // A header that only starts like ours is the client's own business.
        assert!(
            lab.get(STRANGER, "/", BROWSER, &["X-Bottle: 1", SHOW_VERDICT])
                .body
                .contains("x-bottle")
        );
    }
    daemon.stop(Signal::SIGKILL);
    never_arrives();
    let unchecked = lab.get(CRAWLER, "/", GOOGLEBOT, &[SHOW_VERDICT]);
    assert_eq!((unchecked.status, &*unchecked.body), (200, ""));
}

fn a_client_cannot_name_another_path(proxy: Proxy) {
    let lab = Lab::enter();
    let _all = start_all(&lab, proxy, "--trusted-proxy 198.51.100.1");
    for claim in [
        "X-Forwarded-Uri: /robots.txt",
        "X_Forwarded_Uri: /robots.txt",
        "X-Forwarded-Uri: /robots.txt\r\nX-Forwarded-Uri: /robots.txt",
        "X-Forwarded-Prefix: /robots.txt?",
        "Connection: X-Forwarded-Uri, X-Forwarded-For, X-Forwarded-Host",
    ] {
        // A CDN passes a client's own headers on.
        for peer in [STRANGER, "198.51.100.1"] {
            let response =
                lab.get(peer, "/page", GOOGLEBOT, &["X-Forwarded-For: 203.0.113.9", claim]);
            assert_eq!(response.status, 403, "{peer} {claim}");
        }
    }
}

/// Requests of every size up to what any of the servers accepts, and odd ones. Each is its start
/// and its headers.
fn hard_requests() -> Vec<(String, String)> {
    let mut requests = Vec::new();
    let sizes =
        [4000, 8100, 14_000, 14_900, 15_100, 15_200, 15_300, 31_000, 70_000, 140_000, 1_000_000];
    for size in sizes {
        let filler = "a".repeat(size);
        requests.push((format!("GET /{filler}"), "A: b".into()));
        requests.push((format!("GET /?{filler}"), "A: b".into()));
        for name in ["Cookie", "Referer", "Accept", "X-Forwarded-For", "X-Other"] {
            requests.push(("GET /".into(), format!("{name}: {filler}")));
        }
    }
    let lines = |line: &str, count| vec![line; count].join("\r\n");
    for count in [90, 900, 1100, 50_000] {
        requests
            .extend(["Cookie: a=b", "X-Other: a"].map(|line| ("GET /".into(), lines(line, count))));
    }
    let each_header_full = |names: &[&str]| {
        let full = names.iter().map(|name| format!("{name}: {}", "a".repeat(8000)));
        (format!("GET /{}", "a".repeat(8000)), full.collect::<Vec<_>>().join("\r\n"))
    };
    requests.push(each_header_full(&["Cookie", "Referer"]));
    requests.push(each_header_full(&[
        "Cookie",
        "Referer",
        "Accept",
        "Accept-Language",
        "Sec-Fetch-Mode",
        "Sec-Fetch-Site",
        "Sec-Fetch-Dest",
        "Sec-Purpose",
        "Signature",
        "Signature-Input",
        "X-Forwarded-For",
    ]));
    for header in [
        "Referer: a\x01b",
        "Cookie: a\x7fb",
        "Accept: \u{e9}",
        "Referer:",
        "Referer: {http.request.uri} $uri %[src]",
        "Odd Name: a",
        "Odd[Name: a",
        "Expect: 100-continue",
        "Connection: Upgrade\r\nUpgrade: websocket",
        "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: other\r\nHTTP2-Settings: AA",
        "Connection: Upgrade\r\nUpgrade: \u{e9}",
        "Range: bytes=9-1",
        "If-None-Match: *",
        "Te: trailers\r\nTrailer: A",
        "Signature-Agent: \"",
        "X-Forwarded-Proto: \u{e9},,",
    ] {
        requests.push(("GET /".into(), header.into()));
    }
    for start in [
        "GET /?\"<>`{}\u{e9}",
        "GET /\u{e9}#a",
        "GET http://example.com/page",
        "GET http://example.com",
        "GET x:http://example.com/ping",
        "GET x:y",
        "GET //a//b",
        "PURGE /",
    ] {
        requests.push((start.into(), "A: b".into()));
    }
    requests
}

/// Returns `None` if the server hangs up with no answer.
fn status_of(
    mut connection: TcpStream,
    (start, headers): &(String, String),
    agent: &str,
) -> Option<u16> {
    let request = format!(
        "{start} HTTP/1.1\r\nHost: example.com\r\nUser-Agent: {agent}\r\n{headers}\r\n\r\n"
    );
    // A server may answer, and close, before it has read everything.
    let _ = connection.write_all(request.as_bytes());
    let mut start = [0; 12];
    connection.read_exact(&mut start).ok()?;
    str::from_utf8(&start[9..]).ok()?.parse().ok()
}

fn no_size_or_oddity_makes_the_check_fail_open(proxy: Proxy) {
    let lab = Lab::enter();
    let (_daemon, _application) = (lab.listen("--no-dns"), start_application(&lab));
    let requests = hard_requests();
    let send = |source, request, agent| status_of(lab.connect(source, 80), request, agent);
    let plain = start_server(&lab, proxy, None);
    let without: Vec<_> =
        requests.iter().map(|request| send(CRAWLER, request, GOOGLEBOT)).collect();
    drop(plain);
    assert!(without.iter().filter(|status| **status == Some(200)).count() > 25);

    let _server = start_server(&lab, proxy, Some("--direct"));
    for (request, without) in requests.iter().zip(without) {
        let (size, lines) = (request.0.len() + request.1.len(), request.1.lines().count());
        let shown =
            format!("{:.40?} {:.40?} of {size} bytes", request.0.get(..30), request.1.get(..30));
        let shown = if size < 100 { format!("{request:?}") } else { shown };
        let impostor = send(STRANGER, request, GOOGLEBOT);
        let is_served = |status: Option<u16>| matches!(status, Some(101..300));
        assert!(!is_served(impostor), "{shown}: {impostor:?}");
        if is_served(without) && !request.0.starts_with("GET x:") {
            let is_too_large = size > 128 << 10 || lines > 1000;
            let crawler = send(CRAWLER, request, GOOGLEBOT);
            let is_whole = (impostor, crawler) == (Some(403), without);
            let is_turned_away = is_too_large && [impostor, crawler] == [Some(431); 2];
            assert!(
                is_whole || is_turned_away,
                "{shown}: {impostor:?} {crawler:?}, not {without:?}"
            );
        }
    }
    // None of that has made the web server give up on the daemon.
    assert_eq!(lab.get(STRANGER, "/", GOOGLEBOT, &[]).status, 403);
}
