//! Large inputs for the daemon, and what they cost a request that comes meanwhile.

use std::{
    fmt::Write as _,
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use crate::{
    fixtures::{BROWSER, GOOGLEBOT},
    http::{CHECKS, check},
};

/// The daemon's options under which each impostor's strikes are counted, but earn no ban.
pub const COUNT_STRIKES: &str = "--no-dns --ban-impostors --ban-after 1000000";

fn lines(first: Ipv4Addr, length: u8, count: usize) -> Vec<u8> {
    let mut lines = String::new();
    for bits in (first.to_bits()..).step_by(1 << (32 - length)).take(count) {
        writeln!(lines, "{}/{length}", Ipv4Addr::from_bits(bits)).unwrap();
    }
    lines.into()
}

/// Single addresses from 11.0.0.0, one to a line.
pub fn addresses(count: usize) -> Vec<u8> {
    lines(Ipv4Addr::new(11, 0, 0, 0), 32, count)
}

/// Prefixes of /24 from 12.0.0.0, one to a line.
pub fn ranges(count: usize) -> Vec<u8> {
    lines(Ipv4Addr::new(12, 0, 0, 0), 24, count)
}

/// Sends one false Googlebot claim from each of `count` addresses, and waits for the refusals.
pub fn send_impostors(count: usize) {
    let connection = TcpStream::connect(CHECKS).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for client in (13 << 24..).take(count).map(Ipv4Addr::from_bits) {
                let request = format!(
                    "HEAD /check HTTP/1.1\r\nUser-Agent: {GOOGLEBOT}\r\nX-Forwarded-For: {client}\r\n\r\n"
                );
                (&connection).write_all(request.as_bytes()).unwrap();
            }
        });
        let lines = BufReader::new(&connection).lines().map(Result::unwrap);
        let statuses = lines.filter(|line| line.starts_with("HTTP/")).take(count);
        assert_eq!(statuses.filter(|status| status.contains(" 403 ")).count(), count);
    });
}

/// The longest that `/check` takes to answer a visitor or an impostor while `work` runs.
pub fn longest_wait_during(work: impl FnOnce() + Send) -> Duration {
    thread::scope(|scope| {
        let (working, mut longest) = (scope.spawn(work), Duration::ZERO);
        while !working.is_finished() {
            for (agent, status) in [(BROWSER, 200), (GOOGLEBOT, 403)] {
                let started = Instant::now();
                assert_eq!(check("198.51.100.1", agent, &[]).status, status);
                longest = longest.max(started.elapsed());
            }
            thread::sleep(Duration::from_millis(5));
        }
        longest
    })
}
