//! The daemon's time to start and to swap a list, and its memory.

use std::{
    collections::BTreeMap,
    fs,
    net::UdpSocket,
    time::{Duration, Instant},
};

use lab::{Lab, ListServer, Process, Reply, Site, http::check};

use crate::{
    results::{at_most, print, typical},
    samples::{Family, Lists, lines},
};

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

/// The kernel's memory for every map that the daemon holds.
fn table_megabytes(daemon: &Process) -> f64 {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", daemon.id())).unwrap().flatten();
    let map = |info: String| {
        let field = |name| {
            info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok())
        };
        field("map_id:").zip(field("memlock:"))
    };
    let maps: BTreeMap<u32, u32> =
        descriptors.filter_map(|entry| map(fs::read_to_string(entry.path()).ok()?)).collect();
    maps.values().map(|bytes| f64::from(*bytes) / 1e6).sum()
}

/// How long the refresh takes, and the longest that a datagram and a check take meanwhile.
fn refresh(lab: &Lab, name: &str) -> [f64; 2] {
    let socket =
        UdpSocket::from(lab.socket("66.249.66.1:0".parse().unwrap(), socket2::Type::DGRAM));
    std::thread::scope(|scope| {
        let update =
            scope.spawn(|| milliseconds(|| _ = lab.cli(&format!("lists update {name}")).success()));
        let mut longest = 0.0_f64;
        while !update.is_finished() {
            longest = longest.max(milliseconds(|| {
                socket.send_to(b"?", "10.99.0.1:443").and_then(|_| socket.recv(&mut [0])).unwrap();
                check("66.249.66.1", lab::GOOGLEBOT, &[]);
            }));
            std::thread::sleep(Duration::from_millis(1));
        }
        [update.join().unwrap(), longest]
    })
}

pub fn run(lab: &Lab, lists: &Lists) {
    let google = lines(&lists.google(lab));
    let (server, _site) = (ListServer::start(), Site::open(443));
    let mut rows = Vec::new();
    for (family, size) in [
        (Family::IPv4, 0),
        (Family::IPv4, 100_000),
        (Family::IPv4, 1_000_000),
        (Family::IPv6, 1_000_000),
    ] {
        let large = lines(&family.prefixes(size, 1));
        let mut figures = [const { Vec::new() }; 7];
        for _ in 0..4 {
            let url = server.set("/google", Reply::ok(google.clone()));
            lab.write("large", &large);
            let started = Instant::now();
            let daemon = lab.run(&format!(
                "--iface web0 --listen {} --list google-common={url} --block large",
                lab::http::CHECKS
            ));
            let start = started.elapsed().as_secs_f64() * 1e3;
            lab.cli("lists update google-common").success();
            let (resident, tables) = (daemon.megabytes("VmRSS"), table_megabytes(&daemon));
            server.set("/google", Reply::ok(format!("{google}\n192.0.2.0/27")));
            lab.write("large", format!("{large}\n203.0.113.9"));
            let ([small, first_wait], [whole, second_wait]) =
                (refresh(lab, "google-common"), refresh(lab, "large"));
            let round = [
                start,
                resident,
                daemon.megabytes("VmHWM"),
                tables,
                small,
                whole,
                first_wait.max(second_wait),
            ];
            figures.iter_mut().zip(round).for_each(|(values, value)| values.push(value));
        }
        let name = if size == 0 { "None".into() } else { format!("{size} {family:?}") };
        let [start, resident, peak, tables, small, whole, wait] = figures.map(typical);
        let [start, peak, small, whole, wait] =
            [start, peak, small, whole, wait].map(|figure| format!("{figure:.0}"));
        let [resident, tables] = [(resident, 20.0), (tables, 8.0)].map(|(megabytes, target)| {
            let verdict =
                if size == 0 { format!(", {}", at_most(megabytes, target)) } else { String::new() };
            format!("{megabytes:.1}{verdict}")
        });
        rows.push([name, start, resident, peak, tables, small, whole, wait]);
    }
    let headings = [
        "Blocklist",
        "Start (ms)",
        "Resident (MB)",
        "Peak (MB)",
        "Maps (MB)",
        "Swap Google's (ms)",
        "Swap it (ms)",
        "Longest wait (ms)",
    ];
    print("The daemon with Google's list and a blocklist", headings, rows);
}
