//! `scan` beside GoAccess, on the same log.

use std::{fmt::Write, process::Command, time::Instant};

use lab::{BROWSER, GOOGLEBOT, Lab, Outcome};

use super::{
    at_least,
    samples::{Family, Lists},
    typical,
};

const COPIES: usize = 100;

fn stand_in() -> String {
    let mut log = String::new();
    for (index, address) in Family::IPv4.random().iter().take(10_000).enumerate() {
        let agent = if index % 10 == 0 { GOOGLEBOT } else { BROWSER };
        let request =
            format!("\"GET /page/{} HTTP/1.1\" 200 5000 \"https://example.com/\"", index % 1500);
        writeln!(log, "{address} - - [17/May/2015:10:05:03 +0000] {request} \"{agent}\"").unwrap();
    }
    log
}

fn seconds(command: &mut Command) -> f64 {
    let mut once = || {
        let started = Instant::now();
        Outcome::of(command, b"").success();
        started.elapsed().as_secs_f64()
    };
    typical((0..3).map(|_| once()).collect())
}

pub fn run(lab: &Lab, lists: &Lists) {
    lists.google(lab);
    lists.provide(lab, "log", "logs/elastic-apache-2015.log", stand_in);
    lab.write("log", lab.read("log").repeat(COPIES));
    let own = seconds(&mut lab.command("scan log --no-dns --offline --json"));
    let peer = seconds(
        lab.program("goaccess")
            .args("log --log-format=COMBINED --no-progress -o report.json".split(' ')),
    );
    let row = [
        format!("{own:.2}"),
        format!("{peer:.2}"),
        format!("{:.1}", peer / own),
        at_least(peer / own, 10.0),
    ];
    super::print(
        "Seconds to read a million log lines",
        ["scan", "GoAccess", "Times as fast", "Target"],
        [row],
    );
}
