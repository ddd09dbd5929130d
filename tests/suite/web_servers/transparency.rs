//! A request that is not stopped gets what the site would give with no snippet.

use std::io::{BufRead, BufReader, Write};

use lab::{
    BROWSER, GOOGLEBOT, Lab,
    application::{Application, WEBSOCKET_KEY},
    http::CHECKS,
    proxy::Proxy,
};
use nix::sys::signal::Signal;

use super::{
    CRAWLER, STRANGER, TRANSPORTS, asked, curl, for_each_server, start_all, start_application,
    start_server,
};

for_each_server!(
    the_site_answers_as_it_does_with_no_snippet,
    any_other_answer_lets_the_request_pass
);

const UPGRADE: [&str; 6] =
    ["-H", "Connection: Upgrade", "-H", "Upgrade: websocket", "-H", WEBSOCKET_KEY];

/// Each target, the options of curl, and the statuses that the servers give with no snippet.
const REQUESTS: [(&str, &[&str], &[u16]); 22] = [
    ("/page?a=b", &["-H", "X-Real-IP: 10.0.0.1", "-H", "X-Remote-User: root"], &[200]),
    ("/page", &["--head"], &[200]),
    ("/a%2Fb/%7e", &[], &[200]),
    ("/form", &["--data", "a=1&b=2"], &[200]),
    ("/form", &["--data", "in chunks", "-H", "Transfer-Encoding: chunked"], &[200]),
    ("/form", &["--request", "PUT", "--data-binary", "@upload", "-H", "Expect:"], &[200]),
    ("/private/", &[], &[401]),
    ("/private/", &["--user", "user:wrong"], &[401]),
    ("/private/", &["--user", "user:secret"], &[200]),
    ("/either/", &[], &[401]),
    ("/either/", &["--user", "user:secret"], &[200]),
    ("/denied", &[], &[403]),
    ("/account/", &["-H", "X-Remote-User: root"], &[401, 403]),
    ("/account/", &["-H", "X-Remote-User: root", "--cookie", "session=good"], &[200]),
    ("/internal/file", &[], &[403, 404]),
    ("/file", &[], &[200]),
    ("/status/403", &[], &[403]),
    ("/status/404", &[], &[404]),
    ("/status/500", &[], &[500]),
    ("/down", &[], &[502, 503]),
    ("/moved", &[], &[200, 301]),
    ("/socket", &UPGRADE, &[101]),
];

/// Every response, with its headers in order and without its date.
fn visit(lab: &Lab, source: &str, agent: &str) -> Vec<String> {
    let send = |transport, (target, options, statuses): (&str, &[&str], &[u16])| {
        let response = curl(lab, transport, source, target, &[&["-A", agent], options].concat());
        let (head, body) = response.split_once("\r\n\r\n").expect(target);
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        // Apache and Caddy give an error page the status that the application gave it.
        let is_an_error_page = statuses[0] >= 400 && body.starts_with("GET /error/page");
        assert!(
            statuses.contains(&status) || is_an_error_page,
            "{transport:?} {target} {options:?}: {response}"
        );
        let mut lines: Vec<&str> = head.lines().collect();
        lines.retain(|line| !line.to_ascii_lowercase().starts_with("date:"));
        lines.sort_unstable();
        format!("{transport:?} {target} {options:?}\n{}\n\n{body}", lines.join("\n"))
    };
    let mut responses = Vec::new();
    for transport in TRANSPORTS {
        // HTTP/2 has no Upgrade.
        let is_possible =
            |(_, options, _): &(_, &[&str], _)| transport.1 != "--http2" || *options != UPGRADE;
        // With a frozen daemon each request waits, so they go side by side.
        std::thread::scope(|scope| {
            let requests = REQUESTS.into_iter().filter(is_possible);
            let threads: Vec<_> =
                requests.map(|each| scope.spawn(move || send(transport, each))).collect();
            responses.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        });
    }
    assert_eq!(echo_over_a_websocket(lab, source, agent), "hello\n");
    responses
}

fn echo_over_a_websocket(lab: &Lab, source: &str, agent: &str) -> String {
    let mut connection = BufReader::new(lab.connect(source, 80));
    let opening = format!(
        "GET /socket/echo HTTP/1.1\r\nHost: example.com\r\nUser-Agent: {agent}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n{WEBSOCKET_KEY}\r\n\r\n"
    );
    connection.get_mut().write_all(opening.as_bytes()).unwrap();
    (&mut connection).lines().map(Result::unwrap).find(String::is_empty).unwrap();
    connection.get_mut().write_all(b"hello\n").unwrap();
    let mut echo = String::new();
    connection.read_line(&mut echo).unwrap();
    echo
}

fn the_site_answers_as_it_does_with_no_snippet(proxy: Proxy) {
    let lab = Lab::enter();
    // nginx's workers keep a body of this size in memory.
    lab.write("upload", "0123456789".repeat(700));
    let (daemon, _application) = (lab.listen("--no-dns"), start_application(&lab));
    let clients = [(STRANGER, BROWSER), (CRAWLER, GOOGLEBOT)];
    let visit_as_both = || clients.map(|(source, agent)| visit(&lab, source, agent)).concat();
    let plain = start_server(&lab, proxy, None);
    let without = visit_as_both();
    drop(plain);

    let _server = start_server(&lab, proxy, Some("--direct"));
    let assert_the_same = |state: &str| {
        for (with, without) in visit_as_both().iter().zip(&without) {
            assert_eq!(with, without, "with the daemon {state}");
        }
    };
    assert_the_same("running");
    // A request counts once, however many internal redirects it takes.
    for target in ["/page", "/file", "/status/404"] {
        let before = asked(&lab);
        lab.get(CRAWLER, target, GOOGLEBOT, &[]);
        assert_eq!(asked(&lab) - before, 1, "{target}");
    }
    daemon.signal(Signal::SIGSTOP);
    assert_the_same("frozen");
    daemon.stop(Signal::SIGKILL);
    assert_the_same("stopped");
}

fn any_other_answer_lets_the_request_pass(proxy: Proxy) {
    let lab = Lab::enter();
    let (daemon, _application, _server) = start_all(&lab, proxy, "");
    drop(daemon);
    let mut answers = vec![
        "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        "HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        "HTTP/1.1 500 Oops\r\nX-Bot-Reason: none\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        "",
    ];
    // Without Lua, nginx takes this for an answer in HTTP/0.9.
    if proxy != Proxy::NginxWithoutLua {
        answers.push("SSH-2.0-Another program has the port\r\n");
    }
    // Traefik can go by the status alone.
    if proxy != Proxy::Traefik {
        answers
            .insert(0, "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    }
    for answer in answers {
        lab::eventually("the port is free", || std::net::TcpStream::connect(CHECKS).is_err());
        let _other_program = Application::answering(CHECKS, answer);
        assert_eq!(lab.get(STRANGER, "/page", GOOGLEBOT, &[]).status, 200, "{answer}");
    }
}
