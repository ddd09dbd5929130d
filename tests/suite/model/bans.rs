//! Bans, while their tables change and expire.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use bot_filter_common::{address::V4, bans::BanKey};
use fastrand::Rng;
use ipnet::IpNet;
use lab::{Lab, Probe, frames::Frame};
use nix::sys::signal::Signal;

use super::{edges, holds, prefixes};

/// More IPv4 hosts than a bucket of the table of bans has room for, all with the same bucket.
fn hosts_that_share_a_bucket() -> [IpAddr; 6] {
    let bucket = |host: u32| BanKey::host(V4(host)).hash >> 48;
    let first = 0x0b00_0001;
    let mut hosts = (first..).filter(|host| bucket(*host) == bucket(first));
    [(); 6].map(|()| hosts.next().unwrap().to_be_bytes().into())
}

/// Runs `work` while another thread keeps checking that these sources are dropped and passed.
fn while_probing<T>(
    filter: &Probe,
    dropped: &[IpAddr],
    passed: &[IpAddr],
    work: impl FnOnce() -> T,
) -> T {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                for source in dropped.iter().chain(passed) {
                    let got_through = filter.passes(&Frame::from(*source).bytes());
                    assert_eq!(got_through, passed.contains(source), "{source}");
                }
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn change_bans(lab: &Lab, command: &str, prefixes: &[IpNet]) {
    let lines: Vec<String> = prefixes.iter().map(IpNet::to_string).collect();
    lab::Outcome::of(&mut lab.command(command), lines.join("\n").as_bytes()).success();
}

/// A host, a subnet or another range, among few enough addresses that they overlap.
fn ban_prefix(rng: &mut Rng) -> IpNet {
    let (address, lengths) = if rng.bool() {
        (IpAddr::from((0x0c00_0000 + rng.u32(..1 << 22)).to_be_bytes()), [32, 24, 22, 29])
    } else {
        (
            IpAddr::from((0x2a01_u128 << 112 | rng.u128(..1 << 30) << 64).to_be_bytes()),
            [64, 48, 46, 56],
        )
    };
    IpNet::new_assert(address, lengths[[0, 0, 0, 0, 0, 1, 1, 2, 3][rng.usize(..9)]]).trunc()
}

#[test]
#[ignore = "needs root"]
fn bans_agree_with_the_model_while_their_tables_change_under_the_program() {
    let lab = Lab::enter();
    let _daemon = lab.filter("");
    let filter = Probe::new(&lab, "program_id");
    let steady = prefixes(
        "13.0.0.1/32 13.0.1.0/24 13.0.8.0/22 2a02::/64 2a02:0:1::/48 2a02:1::/40".split(' '),
    );
    change_bans(&lab, "ban -", &steady);
    let dropped: Vec<IpAddr> = steady.iter().map(IpNet::broadcast).collect();
    let passed: Vec<IpAddr> = steady.iter().map(|prefix| edges(prefix)[3]).collect();
    let (mut rng, mut banned, mut tried) = (Rng::with_seed(6), Vec::<IpNet>::new(), Vec::new());
    while_probing(&filter, &dropped, &passed, || {
        // The tables grow and shrink through several sizes, and also change in place.
        for (added, lifted) in [(0, 2), (20, 3), (3, 1), (1500, 10), (5, 1000), (40, 0), (0, 600)] {
            let mut new: Vec<IpNet> = (0..added).map(|_| ban_prefix(&mut rng)).collect();
            new.extend(hosts_that_share_a_bucket().map(IpNet::from));
            change_bans(&lab, "ban - --for 1h", &new);
            banned.extend(&new);
            rng.shuffle(&mut banned);
            let gone = banned.split_off(banned.len().saturating_sub(lifted));
            if !gone.is_empty() {
                let lines: Vec<String> = gone.iter().map(IpNet::to_string).collect();
                let unban =
                    lab::Outcome::of(&mut lab.command("unban -"), lines.join("\n").as_bytes());
                // It lifts what it can, and says so when a wider ban stays.
                assert!(unban.code == 0 || unban.stderr.contains("still covers it"), "{unban:?}");
            }
            banned.retain(|prefix| !gone.iter().any(|range| range.contains(prefix)));
            tried.extend(new.iter().rev().take(60).chain(gone.iter().take(60)).flat_map(edges));
            for source in &tried {
                assert_eq!(
                    filter.passes(&Frame::from(*source).bytes()),
                    !holds(&banned, *source),
                    "{source}"
                );
            }
        }
    });
}

#[test]
#[ignore = "needs root"]
fn each_kind_of_ban_ends_on_time_with_no_daemon() {
    const PERIOD: Duration = Duration::from_secs(12);
    let lab = Lab::enter();
    let daemon = lab.filter("--persist");
    let filter = Probe::new(&lab, "program_id");
    let bans = prefixes(
        "13.0.0.1/32 13.0.1.0/24 13.0.8.0/22 2a02::/64 2a02:0:1::/48 2a02:1::/40".split(' '),
    );
    let before = Instant::now();
    change_bans(&lab, "ban - --for 12s", &bans);
    let after = Instant::now();
    daemon.stop(Signal::SIGKILL);
    lab::eventually("every ban has ended", || {
        let started = Instant::now();
        let passes =
            bans.iter().filter(|ban| filter.passes(&Frame::from(ban.addr()).bytes())).count();
        // The programs' clocks move in ticks, which come late on a busy emulated machine.
        assert!(
            passes == 0 || before.elapsed() + Duration::from_secs(1) >= PERIOD,
            "a ban ended early"
        );
        assert!(
            passes == bans.len() || started < after + PERIOD + Duration::from_secs(1),
            "a ban ended late"
        );
        passes == bans.len()
    });
}
