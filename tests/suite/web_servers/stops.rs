//! What the daemon stops is stopped, whole and soon.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Outcome, eventually,
    http::{check, request},
    proxy::Proxy,
};

use super::{
    CRAWLER, SHOW_VERDICT, STRANGER, TRANSPORTS, VERIFIED, asked, curl, for_each_server, start_all,
    start_server,
};

for_each_server!(
    crawlers_are_judged_and_limited,
    each_kind_of_stop_reaches_the_client_whole,
    a_stop_reaches_a_client_whose_body_comes_late,
    the_client_is_found_behind_a_trusted_proxy_over_a_unix_socket,
    a_change_needs_only_the_daemons_reload,
    checks_resume_when_the_daemon_is_back,
    a_burst_is_checked_whole,
    doctor_follows_requests_through_it_and_earns_no_strike,
);

fn crawlers_are_judged_and_limited(proxy: Proxy) {
    let lab = Lab::enter();
    let (daemon, _application, _server) = start_all(&lab, proxy, "--policy 'googlebot=limit 2/h'");
    let verdict = if proxy == Proxy::NginxWithoutLua { "" } else { VERIFIED };
    for crawler in [CRAWLER, "2001:db8:10::5"] {
        assert_eq!(lab.get(crawler, "/", GOOGLEBOT, &[SHOW_VERDICT]).body, verdict);
    }
    let limit = lab.get(CRAWLER, "/status/404", GOOGLEBOT, &[]);
    assert_eq!(limit.status, 429, "{limit:?}");
    assert!(limit.header("retry-after").unwrap().parse::<u32>().unwrap() > 1000);

    let refusal = lab.get(STRANGER, "/page.html", GOOGLEBOT, &["Cookie: session=top-secret"]);
    assert!(refusal.status == 403 && refusal.body.contains("browser extension"), "{refusal:?}");
    assert_eq!(lab.get(STRANGER, "/robots.txt", GOOGLEBOT, &[]).status, 200);
    // The check comes before the site's own password and redirects.
    if proxy != Proxy::NginxWithoutLua {
        for target in ["/private/", "/either/", "/account/", "/moved", "/denied"] {
            assert!(
                lab.get(STRANGER, target, GOOGLEBOT, &[]).body.contains("extension"),
                "{target}"
            );
        }
    }

    eventually("the refusal is logged", || daemon.log().contains("/page.html"));
    let said = [daemon.log(), lab.cli(&format!("why {STRANGER}")).stdout].concat();
    let stored = Outcome::of(lab.program("grep").args(["-r", "top-secret", "state"]), b"");
    assert!(!said.contains("top-secret") && stored.code == 1, "{said} {stored:?}");
}

/// Starts a round of `doctor`'s probes, and returns its secret.
fn start_probes(lab: &Lab) -> String {
    let mut control = BufReader::new(UnixStream::connect(lab.path("control.sock")).unwrap());
    control.get_mut().write_all(b"\"start-probes\"\n").unwrap();
    let reply = control.lines().next().unwrap().unwrap();
    serde_json::from_str::<serde_json::Value>(&reply).unwrap()["Ok"].as_str().unwrap().into()
}

fn each_kind_of_stop_reaches_the_client_whole(proxy: Proxy) {
    let lab = Lab::enter();
    let _all = start_all(&lab, proxy, "");
    for (kind, status, least_bytes) in [
        ("Refused", 403, 1),
        ("Limited", 429, 8192),
        ("Challenged", 429, 8192),
        ("Redirected", 303, 1),
    ] {
        let agent = format!("bot-filter-doctor ({kind} {})", start_probes(&lab));
        let given = check(STRANGER, &agent, &[]);
        assert!(given.status == status && given.body.len() >= least_bytes, "{given:?}");
        for transport in TRANSPORTS {
            for method in [&[][..], &["--data", "a=1"], &["--head"]] {
                let options = [&["-A", &agent], method].concat();
                let text = curl(&lab, transport, STRANGER, "/page", &options);
                assert!(!text.is_empty(), "no answer to {kind} {transport:?} {method:?}");
                let got = lab::http::Response::parse(&text);
                assert_eq!(got.status, status, "{transport:?} {method:?} {got:?}");
                for name in
                    ["x-bot-reason", "cache-control", "retry-after", "location", "set-cookie"]
                {
                    assert_eq!(
                        got.header(name),
                        given.header(name),
                        "{transport:?} {name} {got:?}"
                    );
                }
                // Without Lua, nginx writes a redirect's body itself.
                if (proxy, status) != (Proxy::NginxWithoutLua, 303) {
                    let body = if method == ["--head"] { "" } else { &given.body };
                    assert_eq!(got.header("content-type"), given.header("content-type"));
                    assert_eq!(got.body, body, "{transport:?} {method:?}");
                }
            }
        }
    }
}

/// A server may reset an HTTP/2 stream that it has answered, and curl then loses the answer.
fn a_stop_reaches_a_client_whose_body_comes_late(proxy: Proxy) {
    let lab = Lab::enter();
    let _all = start_all(&lab, proxy, "");
    // The rate holds back the second half. From a pipe, curl would end the stream in a frame of its
    // own, which Apache does not wait for.
    let body = "a".repeat(2048);
    let send = |transport, method| {
        let options = ["-A", GOOGLEBOT, "-X", method, "--data", &body, "--limit-rate", "1K"];
        let answer = curl(&lab, transport, STRANGER, "/page", &options);
        assert!(answer.contains("browser extension"), "{transport:?} {method}: {answer:?}");
    };
    // curl gets past about one reset in two, so each request is sent several times.
    std::thread::scope(|scope| {
        for transport in TRANSPORTS {
            for method in ["POST", "PUT"].repeat(6) {
                scope.spawn(move || send(transport, method));
            }
        }
    });
}

fn the_client_is_found_behind_a_trusted_proxy_over_a_unix_socket(proxy: Proxy) {
    let lab = Lab::enter();
    let listen = match proxy {
        Proxy::Traefik => lab::http::CHECKS.into(),
        _ => format!("unix:{}", lab.path("check.sock").display()),
    };
    let _daemon =
        lab.run(&format!("--offline --no-dns --listen {listen} --trusted-proxy 198.51.100.1"));
    let _servers = (super::start_application(&lab), start_server(&lab, proxy, Some("")));
    lab.cli("ban 203.0.113.7").success();
    let via_proxy = |lines: &[&str], agent| {
        let lines: Vec<String> =
            lines.iter().map(|line| format!("X-Forwarded-For: {line}")).collect();
        lab.get("198.51.100.1", "/", agent, &lines.iter().map(String::as_str).collect::<Vec<_>>())
            .status
    };
    assert_eq!(via_proxy(&[CRAWLER], GOOGLEBOT), 200);
    assert_eq!(via_proxy(&["192.0.2.5, 198.51.100.7"], GOOGLEBOT), 403);
    // Whichever line holds the client, it is found.
    assert_eq!(via_proxy(&[CRAWLER, "198.51.100.7"], GOOGLEBOT), 403);
    assert_eq!(via_proxy(&["198.51.100.7", "198.51.100.1"], GOOGLEBOT), 403);
    assert_eq!(
        [["203.0.113.8"], ["203.0.113.7"]].map(|chain| via_proxy(&chain, BROWSER)),
        [200, 403]
    );
    assert_eq!(
        lab.get("198.51.100.2", "/", GOOGLEBOT, &["X-Forwarded-For: 192.0.2.5"]).status,
        403
    );
    assert_eq!(lab.json("status")["warnings"], serde_json::json!([]));
}

fn a_change_needs_only_the_daemons_reload(proxy: Proxy) {
    let lab = Lab::enter();
    let _all = start_all(&lab, proxy, "");
    let cases = [
        (STRANGER, "/closed", BROWSER, 403),
        (STRANGER, "/", "Newt/1", 403),
        (CRAWLER, "/", GOOGLEBOT, 429),
        ("203.0.113.7", "/", "curl/8", 403),
    ];
    for (source, target, agent, _) in cases {
        assert_eq!(lab.get(source, target, agent, &[]).status, 200);
    }
    lab.configure(
        "policy = { newt = 'refuse', search = 'limit 1/h' }\n[catalog.crawlers.Newt]\n\
         [[rule]]\nname = 'closed'\npath = '/closed'\naction = 'refuse'",
    );
    lab.cli("reload").success();
    lab.cli("ban 203.0.113.7").success();
    // Asking all the time also shows that using a hint does not make it last.
    for (source, target, agent, status) in cases {
        eventually(agent, || lab.get(source, target, agent, &[]).status == status);
    }
    assert_eq!(lab.json("why 203.0.113.7")["blocked"], true);
    assert_eq!(lab.json("status")["warnings"], serde_json::json!([]));
}

fn checks_resume_when_the_daemon_is_back(proxy: Proxy) {
    let lab = Lab::enter();
    let (daemon, _application, server) = start_all(&lab, proxy, "");
    let status = || lab.get(STRANGER, "/", GOOGLEBOT, &[]).status;
    assert_eq!(status(), 403);
    drop(daemon);
    if proxy == Proxy::Haproxy {
        // Only then does a request pass without waiting for its timeout.
        eventually("HAProxy has noticed", || server.log().contains("bot-filter/daemon is DOWN"));
    }
    assert_eq!(status(), 200);
    let _daemon = lab.listen("--no-dns");
    eventually("the impostor is refused again", || status() == 403);
}

fn a_burst_is_checked_whole(proxy: Proxy) {
    let lab = Lab::enter();
    let _all = start_all(&lab, proxy, "");
    let before = asked(&lab);
    let sizes = [6, 20, 200, 6, 20, 200];
    for size in sizes {
        let connections: Vec<TcpStream> = (0..size).map(|_| lab.connect(STRANGER, 80)).collect();
        let all_ready = std::sync::Barrier::new(size);
        let send = |connection| {
            all_ready.wait();
            request(connection, "GET /", &[&format!("User-Agent: {GOOGLEBOT}")]).status
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                connections.into_iter().map(|each| scope.spawn(|| send(each))).collect();
            let statuses: Vec<u16> = threads.into_iter().map(|each| each.join().unwrap()).collect();
            assert_eq!(statuses, vec![403; size]);
        });
    }
    assert_eq!(asked(&lab) - before, sizes.iter().sum::<usize>() as u64);
}

fn doctor_follows_requests_through_it_and_earns_no_strike(proxy: Proxy) {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns --ban-impostors --ban-after 1");
    let _application = super::start_application(&lab);
    let doctor = || {
        let mut command = lab.command("doctor --no-dns --url http://10.99.0.1/page");
        lab.outside.enter(|| Outcome::of(&mut command, b""))
    };
    assert!(doctor().stdout.contains("start the web server"));
    let plain = start_server(&lab, proxy, None);
    let unprotected = doctor();
    assert!(unprotected.code == 1 && unprotected.stdout.contains("/check was not asked"));

    drop(plain);
    let _server = start_server(&lab, proxy, Some("--direct"));
    let before = asked(&lab);
    let report = doctor().stdout;
    for finding in [
        "ok       site: /check was asked about a visitor",
        "problem  client address: /check saw 10.99.0.2",
        "--trusted-proxy",
        "ok       headers: /check gets Cookie, Accept, Accept-Language",
        "ok       refusals",
        "ok       limits",
        "ok       challenges",
        "ok       redirects",
    ] {
        assert!(report.contains(finding), "{finding} in {report}");
    }
    let local = lab.cli("doctor --no-dns --url http://127.0.0.1/").stdout;
    assert!(local.contains("never left this host"), "{local}");
    // `doctor` reads the running nginx's own file, whose `satisfy any` only the Lua snippet suits.
    let problems: Vec<&str> = local.lines().filter(|line| line.starts_with("problem")).collect();
    assert!(problems.iter().all(|problem| problem.contains("under `satisfy any`")), "{local}");
    assert_eq!(problems.len(), usize::from(proxy == Proxy::NginxWithoutLua), "{local}");
    assert_eq!(asked(&lab), before);
    assert_eq!(lab.json("status")["bans"]["in_force"], 0);
}
