//! A full log pipe, idle connections and a missing resolver hold nothing up.

use std::{io::Write, net::TcpStream, process::Stdio, time::Duration};

use lab::{
    GOOGLEBOT, Lab,
    dns_server::DnsServer,
    eventually,
    http::{CHECKS, check, request},
    sh,
};
use nix::{
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::{Signal, kill},
    },
    unistd::Pid,
};

#[test]
#[ignore = "needs root"]
fn a_log_that_nobody_reads_loses_lines_and_stalls_nothing() {
    let lab = Lab::enter();
    let (_unread, mut pipe) = std::io::pipe().unwrap();
    // A pipe holds 64 KiB, so it is full before the first line.
    pipe.write_all(&vec![b'\n'; 64 << 10]).unwrap();
    let mut command = lab.command(&format!(
        "run --offline --no-dns --listen {CHECKS} --dry-run --ban-impostors --ban-after 1 \
         --ban-breaker 1000000 --metrics 127.0.0.1:9812"
    ));
    let mut daemon = command.stdin(Stdio::null()).stderr(pipe).spawn().unwrap();
    let works = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("the start", || lab.cli("status").code == 0);
        // In a dry run, each of these requests logs a ban.
        let mut clients = (1_u32..).map(|number| format!("2001:db8:1:{number:x}::1"));
        eventually("dropped lines", || {
            for client in clients.by_ref().take(500) {
                assert_eq!(check(&client, GOOGLEBOT, &[]).outcome().1, "impostor");
            }
            lab.cli("status").success().contains("log lines were dropped")
        });
        lab.cli("unban 203.0.113.9").success();
        let metrics = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]);
        assert!(metrics.body.contains("\nbot_filter_log_lines_dropped_total "));
        assert!(!metrics.body.contains("log_lines_dropped_total 0"));
    }));
    let signal = if works.is_ok() { Signal::SIGTERM } else { Signal::SIGKILL };
    kill(Pid::from_raw(daemon.id().cast_signed()), signal).unwrap();
    eventually("the exit", || daemon.try_wait().unwrap().is_some());
    assert_eq!(daemon.wait().unwrap().code(), Some(0));
}

/// Each new request must be answered long before the 30 s after which idle connections end anyway.
fn assert_answers(lab: &Lab) {
    let connection = TcpStream::connect(CHECKS).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    assert_eq!(request(connection, "GET /check", &[]).status, 200);
    lab.cli("ban 203.0.113.9").success();
    lab.cli("unban 203.0.113.9").success();
    assert!(lab.cli("status").success().contains("idle connections were closed"));
}

#[test]
#[ignore = "needs root"]
fn the_idlest_connections_make_room_for_new_ones() {
    let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors).unwrap();
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    let mut busy = TcpStream::connect(CHECKS).unwrap();
    let mut ping = || {
        busy.write_all(b"HEAD /ping HTTP/1.1\r\n\r\n").unwrap();
        assert!(std::io::Read::read(&mut busy, &mut [0; 512]).unwrap() > 0, "it was closed");
    };
    let mut idle = Vec::new();
    for _ in 0..42 {
        idle.extend((0..100).map(|_| TcpStream::connect(CHECKS).unwrap()));
        ping();
    }
    assert_answers(&lab);
    ping();
}

#[test]
#[ignore = "needs root"]
fn clients_that_never_read_cannot_use_up_the_descriptors() {
    let lab = Lab::enter();
    let daemon = lab.listen("--no-dns");
    let deaf_client = |_| {
        let mut connection = TcpStream::connect(CHECKS).unwrap();
        // The daemon may have closed it already.
        let _ = connection.write_all(&b"GET /check HTTP/1.1\r\n\r\n".repeat(20));
        connection
    };
    let mut deaf: Vec<TcpStream> = (0..150).map(deaf_client).collect();
    sh(&format!("prlimit --pid {} --nofile=100", daemon.id()));
    deaf.extend((0..150).map(deaf_client));
    assert_answers(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_resolver_that_appears_later_is_used_and_status_warns_until_then() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(
        &lab,
        &["203.0.113.1 PTR crawl.googlebot.com", "crawl.googlebot.com A 203.0.113.1"],
    );
    let warns = || lab.cli("status").success().contains("DNS is failing");
    let verdict = |address| check(address, GOOGLEBOT, &[]).outcome().1.to_owned();
    lab.write("resolv.conf", "");
    let _daemon = lab.listen("");
    eventually("a warning", warns);
    assert_eq!(verdict("203.0.113.1"), "unknown");

    lab.write("resolv.conf", "nameserver 127.0.0.1\n");
    eventually("the new resolver", || verdict("203.0.113.1") == "verified" && !warns());

    lab.write("resolv.conf", "nameserver 127.0.0.9\n");
    let mut hosts = (10..200).cycle().map(|host| format!("203.0.113.{host}"));
    eventually("a warning about a dead resolver", || {
        check(&hosts.next().unwrap(), GOOGLEBOT, &[]);
        warns()
    });
}
