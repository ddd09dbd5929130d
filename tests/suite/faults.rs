//! Things break under steady traffic. No permitted packet is lost, and no acknowledged ban.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpStream},
    time::Duration,
};

use lab::{
    GOOGLE_RANGES, GOOGLEBOT, Lab, ListServer, Process, Reply, Site, Traffic,
    http::{CHECKS, check},
    sh,
};
use nix::sys::signal::Signal;

use crate::bans::banned;

const OPTIONS: &str = "--iface web0 --persist --listen 127.0.0.1:9811 --no-dns";

/// Gives `work` a daemon that has downloaded Google's list and banned 203.0.113.9, and a way to start another.
fn under_traffic(lab: &Lab, more: &str, work: impl FnOnce(Process, &str, &ListServer)) {
    let (_site, server) = (Site::open(443), ListServer::start());
    let options = format!(
        "{OPTIONS} --list google-common={} {more}",
        server.set("/list", Reply::ok(GOOGLE_RANGES))
    );
    let daemon = lab.run(&options);
    lab.cli("lists update google-common").success();
    lab.cli("ban 203.0.113.9").success();
    Traffic { lab, permitted: "192.0.2.5", refused: "203.0.113.9" }
        .during(|| work(daemon, &options, &server));
}

#[test]
#[ignore = "needs root"]
fn a_hundred_kills_at_random_moments() {
    let lab = Lab::enter();
    under_traffic(&lab, "", |daemon, options, _| {
        drop(daemon);
        let (mut rng, mut acknowledged) = (fastrand::Rng::with_seed(1), Vec::new());
        for round in 0..100 {
            // Half die while they start, and half while they store bans.
            let daemon = if round % 2 == 0 {
                lab.run(options)
            } else {
                lab.spawn(&mut lab.command(&format!("run {options}")))
            };
            let life = Duration::from_millis(rng.u64(..200));
            std::thread::scope(|scope| {
                let killer = scope.spawn(move || {
                    std::thread::sleep(life);
                    assert_eq!(daemon.stop(Signal::SIGKILL), None, "it ended by itself");
                });
                let prefixes = (0..=255)
                    .map(|host| format!("11.0.{round}.{host}/32"))
                    .take_while(|_| !killer.is_finished());
                acknowledged
                    .extend(prefixes.filter(|prefix| lab.cli(&format!("ban {prefix}")).code == 0));
            });
        }
        let _daemon = lab.run(options);
        let stored = banned(&lab);
        assert!(
            !acknowledged.is_empty() && acknowledged.iter().all(|prefix| stored.contains(prefix))
        );
        assert_eq!(lab.json("status")["warnings"], serde_json::json!([]));
    });
}

#[test]
#[ignore = "needs root"]
fn a_frozen_daemon() {
    let lab = Lab::enter();
    under_traffic(&lab, "", |daemon, _, _| {
        daemon.signal(Signal::SIGSTOP);
        assert!(
            (0..100).all(|_| lab.visit("192.0.2.5", 443) == lab::VERIFIED_MARK)
                && lab.is_dropped("203.0.113.9", 443)
        );
        daemon.signal(Signal::SIGCONT);
        assert_eq!(banned(&lab).len(), 1);
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_or_read_only_state_folder() {
    let lab = Lab::enter();
    let state = lab.path("state").display().to_string();
    sh(&format!("mkdir {state}; mount -t tmpfs -o size=1m tmpfs {state}"));
    under_traffic(&lab, "", |mut daemon, options, _| {
        for (harm, cure) in [
            ("cat /dev/zero > filler || true", "rm filler"),
            ("mount -o remount,ro $PWD", "mount -o remount,rw $PWD"),
        ] {
            lab.cli("ban 198.51.100.1").success();
            sh(&format!("cd {state}; {harm}"));
            drop(daemon);
            daemon = lab.run(options);
            lab.cli("lists update google-common").success();
            lab.cli("ban 198.51.100.2").fails_with("cannot write");
            lab.cli("unban 198.51.100.1").fails_with("only until a restart");
            assert!(lab.echoes("198.51.100.1", 443) && banned(&lab) == ["203.0.113.9/32"]);
            assert_eq!(check("192.0.2.5", GOOGLEBOT, &[]).outcome(), (200, "verified"));
            sh(&format!("cd {state}; {cure}"));
        }
    });
    sh(&format!("umount --lazy {state}"));
}

#[test]
#[ignore = "needs root"]
fn a_corrupt_cache_and_database_are_set_aside() {
    let lab = Lab::enter();
    under_traffic(&lab, "", |mut daemon, options, server| {
        server.set("/list", Reply::Silence);
        for round in 1..=2 {
            drop(daemon);
            let files = ["state/bans.sqlite", "state/lists/google-common.list"];
            for file in files {
                lab.write(file, "damage\n".repeat(round * 100));
            }
            daemon = lab.run(options);
            let status = lab.cli("status").success();
            for file in files.map(|file| format!("{file}.corrupt-{round}")) {
                assert!(status.contains(&file) && lab.read(&file).len() == round * 700, "{status}");
            }
            assert_eq!(banned(&lab), ["203.0.113.9/32"]);
            assert_eq!(check("192.0.2.5", GOOGLEBOT, &[]).outcome(), (200, "unknown"));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_gzip_bomb_and_then_a_start_with_no_list_server() {
    let lab = Lab::enter();
    under_traffic(&lab, "", |daemon, options, server| {
        let bomb = lab::Outcome::of(
            lab.program("sh").args(["-c", "head -c 400M /dev/zero | gzip -1 > bomb"]),
            b"",
        );
        bomb.success();
        server.set(
            "/list",
            Reply::Whole(
                "200 OK\r\nContent-Encoding: gzip".into(),
                std::fs::read(lab.path("bomb")).unwrap(),
            ),
        );
        lab.cli("lists update google-common").fails_with("128 MiB");
        assert!(daemon.megabytes("VmHWM") < 300.0);
        drop(daemon);
        sh("ip link set lo down");
        let _daemon = lab.run(options);
        assert_eq!(lab.list("google-common")["origin"], "cache");
    });
}

#[test]
#[ignore = "needs root"]
fn a_million_impostors_in_bounded_memory() {
    let lab = Lab::enter();
    under_traffic(&lab, "--ban-impostors", |daemon, _, _| {
        let connection = TcpStream::connect(CHECKS).unwrap();
        let mut answers = BufReader::new(&connection)
            .lines()
            .map(Result::unwrap)
            .filter(|line| line.starts_with("HTTP/"));
        let mut flood = |batches: std::ops::Range<u32>| {
            for batch in batches {
                let request = |host| {
                    format!(
                        "HEAD /check HTTP/1.1\r\nUser-Agent: Googlebot\r\nX-Forwarded-For: {}\r\n\r\n",
                        Ipv4Addr::from(0x0b00_0000 + batch * 200 + host)
                    )
                };
                (&connection)
                    .write_all((0..200).map(request).collect::<String>().as_bytes())
                    .unwrap();
                assert!(answers.by_ref().take(200).all(|status| status.contains("403")));
            }
            daemon.megabytes("VmRSS")
        };
        let (early, late) = (flood(0..1000), flood(1000..5000));
        assert!(late < early + 15.0, "{early} MB grew to {late}");
    });
}
