//! Bans and allows when the database is lost or locked, and when commands are large.

use std::{fs, thread, time::Duration};

use aya::maps::{HashMap, LpmTrie, Map, MapData, lpm_trie::Key};
use lab::{
    BROWSER, GOOGLEBOT, Lab, Outcome, Process, Sandbox, Site,
    bulk::addresses,
    eventually,
    fleet::{PASSWORD, redis},
    frames::Frame,
    http::check,
    sh,
};
use nix::sys::signal::Signal;
use rusqlite::Connection;

use crate::bans::banned;

const DATABASE: &str = "state/bans.sqlite";

/// The database stays locked until the connection is dropped.
fn lock_database(lab: &Sandbox) -> Connection {
    let connection = Connection::open(lab.path(DATABASE)).unwrap();
    connection.execute_batch("BEGIN EXCLUSIVE").unwrap();
    connection
}

/// The daemon has the database open only while it uses it, or waits for its lock.
fn is_at_database(daemon: &Process) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.id())).unwrap().flatten();
    descriptors.flat_map(|fd| fs::read_link(fd.path())).any(|path| path.ends_with(DATABASE))
}

#[test]
#[ignore = "needs root"]
fn allows_are_recovered_with_the_bans_that_they_outrank() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let mut daemon = lab.filter("--persist");
    lab.cli("ban 203.0.113.0/24 2001:db8:99::/48").success();
    lab.cli("allow 203.0.113.9 203.0.113.10").success();
    lab.cli("allow 2001:db8:99::9 --for 1h").success();
    lab.cli("allow --remove 203.0.113.10").success();
    for _ in 0..2 {
        daemon.stop(Signal::SIGKILL);
        lab.write(DATABASE, "damage\n".repeat(100));
        daemon = lab.filter("--persist");
        assert!(lab.echoes("203.0.113.9", 443) && lab.echoes("2001:db8:99::9", 443));
        assert!(lab.is_udp_dropped("203.0.113.10", 443));
        let allows = &lab.json("bans")["allows"];
        assert!(allows[0]["expires_at"].is_null() && allows[1]["expires_at"].is_string());
    }
    let why = lab.cli("why 203.0.113.10").success();
    assert!(why.contains("recovered from the kernel") && !why.contains("1970"), "{why}");
}

#[test]
#[ignore = "needs root"]
fn a_start_waits_for_a_locked_database() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let daemon = lab.filter("--persist");
    lab.cli("ban 203.0.113.0/24 --note scraper").success();
    lab.cli("allow 203.0.113.9 --note office").success();
    let before = lab.json("bans");
    daemon.stop(Signal::SIGKILL);
    let lock = lock_database(&lab);
    let mut daemon = lab.spawn(&mut lab.command("run --iface web0 --offline --persist"));
    daemon.wait_until("it opens the database", is_at_database);
    // The lock's length is the input here: it outlasts the five seconds that rusqlite waits by default.
    thread::sleep(Duration::from_secs(7));
    drop(lock);
    daemon.wait_for_log("ready");
    assert_eq!(lab.json("bans"), before);
    assert!(lab.echoes("203.0.113.9", 443) && lab.is_udp_dropped("203.0.113.10", 443));
}

#[test]
#[ignore = "needs root"]
fn a_change_that_could_not_be_stored_is_stored_later() {
    let lab = Lab::enter();
    let daemon = lab.listen("--no-dns --ban-impostors --ban-after 1");
    lab.cli("ban 198.51.100.1").success();
    let is_pending = || lab.cli("status").stdout.contains("only until a restart");
    let lock = lock_database(&lab);
    check("203.0.113.9", GOOGLEBOT, &[]);
    eventually("a warning", is_pending);
    drop(lock);
    eventually("the warning's end", || !is_pending());
    daemon.stop(Signal::SIGKILL);
    let _daemon = lab.listen("--no-dns");
    assert_eq!(banned(&lab), ["198.51.100.1/32", "203.0.113.9/32"]);
}

#[test]
#[ignore = "needs root"]
fn a_ban_that_the_kernel_refuses_is_reported_and_tried_again() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let _daemon = lab.filter("--persist --max-bans 2");
    // A full map refuses a ban as a kernel that is short of memory does.
    let pin = sh("find /sys/fs/bpf/bot-filter -iname 'ban*ranges*v4'");
    let map = Map::LpmTrie(MapData::from_pin(pin.trim()).unwrap());
    let mut ranges = LpmTrie::<_, u32, u64>::try_from(map).unwrap();
    let fillers = [1, 2].map(|address| Key::new(32, address));
    for filler in &fillers {
        ranges.insert(filler, 0, 0).unwrap();
    }
    let is_warned = || lab.cli("status").stdout.contains("such as 203.0.113.0/28");
    lab.cli("ban 203.0.113.0/28").fails_with("kept and tried again");
    assert!(is_warned() && lab.echoes("203.0.113.9", 443));

    ranges.remove(&fillers[0]).unwrap();
    eventually("the warning's end", || !is_warned());
    assert!(lab.is_udp_dropped("203.0.113.9", 443));
}

#[test]
#[ignore = "needs root"]
fn the_kernels_maps_grow_with_the_bans_and_lose_none() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let pinned = |family: &str| {
        let pin = sh(&format!("find /sys/fs/bpf/bot-filter -iname 'ban*hosts*{family}'"));
        MapData::from_pin(pin.trim()).unwrap()
    };
    let capacities = || ["v4", "v6"].map(|family| pinned(family).info().unwrap().max_entries());
    let assert_all_are_banned = || {
        assert_eq!(capacities(), [262_144; 2]);
        let hosts = HashMap::<_, u32, u64>::try_from(Map::HashMap(pinned("v4"))).unwrap();
        assert_eq!(hosts.keys().count(), 9001);
        let filter = lab::Probe::new(&lab, "program_id");
        let passes = |source: &str| filter.passes(&Frame::from(source.parse().unwrap()).bytes());
        assert_eq!(["203.0.113.9", "2001:db8:9::9", "11.0.0.1"].map(passes), [false; 3]);
        assert!(passes("203.0.113.10"));
    };
    let daemon = lab.filter("--persist");
    lab.cli("ban 203.0.113.9 2001:db8:9::9").success();
    assert_eq!(capacities(), [8192; 2]);
    lab::Outcome::of(&mut lab.command("ban -"), &addresses(9000)).success();
    assert_all_are_banned();

    // A reboot leaves no pinned map.
    daemon.stop(Signal::SIGTERM);
    lab.cli("detach").success();
    let _daemon = lab.filter("--persist");
    assert_all_are_banned();
    lab.cli("unban 203.0.113.9").success();
    assert!(lab.echoes("203.0.113.9", 443));
}

#[test]
#[ignore = "needs root"]
fn check_answers_while_commands_wait_for_the_database() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--no-dns --ban-impostors --ban-after 1000000");
    lab.cli("ban 203.0.113.9").success();
    let many = addresses(20_000);
    // A ban applies once it is stored. An allow or an unban applies first, so each client passes.
    for (command, input, client) in [
        ("ban -", &*many, "11.0.0.1"),
        ("allow 11.0.0.2", &[], "11.0.0.2"),
        ("unban -", &many, "11.0.0.1"),
    ] {
        let (lock, mut command) = (lock_database(&lab), lab.command(command));
        thread::scope(|scope| {
            let running = scope.spawn(|| Outcome::of(&mut command, input));
            daemon.wait_until("it waits for the database", is_at_database);
            eventually("the answer", || check(client, BROWSER, &[]).status == 200);
            assert_eq!(check("203.0.113.9", BROWSER, &[]).status, 403);
            assert_eq!(check("198.51.100.1", GOOGLEBOT, &[]).status, 403);
            assert_eq!(lab.json("why 203.0.113.9")["blocked"], true);
            assert!(!running.is_finished());
            drop(lock);
            running.join().unwrap().success();
        });
    }
    assert_eq!(banned(&lab), ["203.0.113.9/32"]);
}

/// Starts a host of the fleet whose Redis is on the loopback address.
fn join(host: &Sandbox, options: &str) -> Process {
    let mut command = host.program(lab::binary());
    command.args("run --offline --no-dns --fleet redis://127.0.0.1".split(' '));
    command.args(options.split(' ')).env("BOT_FILTER_FLEET_PASSWORD", PASSWORD);
    let mut daemon = host.spawn(&mut command);
    daemon.wait_for_log("joined the fleet");
    daemon
}

#[test]
#[ignore = "needs root"]
fn a_huge_unban_stores_little_and_says_what_the_fleet_was_not_told() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let _daemon = join(&lab, "--listen 127.0.0.1:9811");
    lab.cli("ban 11.1.0.0").success();
    let outcome = Outcome::of(&mut lab.command("unban -"), &addresses(100_000));
    assert!(outcome.stderr.contains("89999 prefixes had no entry"), "{outcome:?}");
    assert_eq!(outcome.success(), "Bans lifted: 1\n");
    let database = Connection::open(lab.path(DATABASE)).unwrap();
    let rows = database.query_row("SELECT count(*) FROM entries", [], |row| row.get::<_, u32>(0));
    assert_eq!(rows.unwrap(), 10_001);
}

#[test]
#[ignore = "needs root"]
fn a_recovered_ban_never_undoes_an_unban_in_the_fleet() {
    let (lab, other) = (Lab::enter(), Sandbox::default());
    let _redis = redis(&lab, "");
    let other_daemon = join(&other, "--listen 127.0.0.1:9811 --fleet-name a");
    let start = || join(&lab, "--iface web0 --persist --fleet-name b");
    let daemon = start();
    other.cli("ban 203.0.113.1 203.0.113.2 198.51.100.1 --note scraper").success();
    eventually("the bans arrive", || banned(&lab).len() == 3);
    // The fleet's changes apply before they are stored.
    eventually("the database", || lab.path(DATABASE).exists());
    daemon.stop(Signal::SIGKILL);
    other.cli("unban 203.0.113.1 198.51.100.0/24").success();
    fs::remove_file(lab.path(DATABASE)).unwrap();

    let _daemon = start();
    // Once this ban has arrived, so has all that the host offered on joining.
    lab.cli("ban 203.0.113.200").success();
    for host in [&other, &*lab] {
        eventually("agreement", || banned(host) == ["203.0.113.2/32", "203.0.113.200/32"]);
        eventually("the note", || host.json("bans")["bans"][1]["reason"] == "scraper");
    }

    lab.cli("ban 198.51.100.0/24 --note fail2ban").success();
    lab.cli("ban 198.51.100.7 --note manual").success();
    eventually("the range arrives", || banned(&other).len() == 4);
    lab.cli("unban 198.51.100.0/24 --note fail2ban").success();
    eventually("only the range goes", || {
        banned(&other) == ["198.51.100.7/32", "203.0.113.2/32", "203.0.113.200/32"]
    });
    assert!(!other_daemon.log().contains("lost its data"), "joining reset the fleet");
}

#[test]
#[ignore = "needs root"]
fn a_timed_allow_that_ends_with_the_daemon_stopped_goes_at_the_next_start() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let daemon = lab.filter("--persist");
    lab.cli("ban 203.0.113.0/24").success();
    lab.cli("allow 203.0.113.9 --for 3s").success();
    // This ban ends in the kernel just after the allow's time is up.
    lab.cli("ban 198.51.100.1 --for 3s").success();
    daemon.stop(Signal::SIGKILL);
    eventually("the allow's time is up", || !lab.is_udp_dropped("198.51.100.1", 443));
    let _daemon = lab.filter("--persist");
    assert!(lab.is_udp_dropped("203.0.113.9", 443));
}
