//! A history that is full, damaged or stalled delays no request and costs no ban.

use std::{fs, os::unix::fs::PermissionsExt};

use lab::{
    Lab, Sandbox, eventually,
    history::{self, HOURS_OF_SAMPLES, HOURS_OF_TOTALS},
    sh,
};

use super::{RULES, ask, refused};
use crate::bans::banned;

const EMPTY_TOTALS: &str = r#"{"format": 1, "hour": {"runs": [], "requests": [], "crawlers": [], "packets": [],
    "bans": [], "solved": [], "events": []}}"#;

fn warnings(sandbox: &Sandbox, command: &str) -> String {
    sandbox.json(command)["warnings"].to_string()
}

/// The next hour is among them, in case it begins during the test.
fn names_of_the_current_files(lab: &Lab) -> Vec<String> {
    let hours = sh("date -u +%FT%H; date -u -d '1 hour' +%FT%H");
    let folder = lab.path("state/history").display().to_string();
    let names = |hour| ["totals", "samples"].map(|kind| format!("{folder}/{kind}/{hour}.json.gz"));
    sh(&format!("mkdir -p {folder}/totals {folder}/samples"));
    hours.lines().flat_map(names).collect()
}

/// Earns a ban, and shows that it is on the disk.
#[track_caller]
fn assert_a_ban_is_stored(lab: &Lab, daemon: lab::Process) {
    assert_eq!(ask("203.0.113.9", "/trap"), 403);
    eventually("the ban", || banned(lab) == ["203.0.113.9/32"]);
    assert_eq!(daemon.stop(nix::sys::signal::Signal::SIGTERM), Some(0));
    let _daemon = lab.listen("--no-dns");
    assert_eq!(banned(lab), ["203.0.113.9/32"]);
}

#[test]
#[ignore = "needs root"]
fn it_leaves_the_end_of_a_disk_to_the_bans_and_catches_up_afterwards() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let state = lab.path("state").display().to_string();
    let fill = format!("head -c 3900000 /dev/zero > {state}/filler");
    sh(&format!("mkdir {state}; mount -t tmpfs -o size=4m none {state}; {fill}"));
    let daemon = lab.listen("--no-dns");
    assert_eq!(ask("203.0.113.1", "/closed"), 403);
    assert!(
        warnings(&lab, "report").contains("nearly full")
            && warnings(&lab, "status").contains("nearly full")
    );
    assert_eq!(lab.json("why 203.0.113.1")["rule"], "closed");

    sh(&format!("rm {state}/filler"));
    assert_eq!((refused(&lab), warnings(&lab, "status")), (1.into(), "[]".into()));
    sh(&fill);
    assert_a_ban_is_stored(&lab, daemon);
    sh(&format!("umount {state}"));
}

#[test]
#[ignore = "needs root"]
fn damage_costs_its_own_hour_and_is_named() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let old = history::write(&lab, "totals", &history::hours(4)[3], EMPTY_TOTALS);
    let mut flipped = fs::read(&old).unwrap();
    flipped[30] ^= 1;
    fs::write(&old, flipped).unwrap();
    for name in names_of_the_current_files(&lab) {
        fs::write(name, "damage").unwrap();
    }

    let daemon = lab.listen("--no-dns");
    assert_eq!(ask("203.0.113.1", "/closed"), 403);
    let warned = warnings(&lab, "report");
    assert!(warned.contains(&format!("{} is damaged", old.display())), "{warned}");
    assert!(warned.contains("started again") && refused(&lab) == 1, "{warned}");
    assert_a_ban_is_stored(&lab, daemon);
}

#[test]
#[ignore = "needs root"]
fn a_later_releases_files_are_left_as_they_are() {
    let lab = Lab::enter();
    lab.configure(RULES);
    let later = history::write(&lab, "totals", "later", r#"{"format": 2, "hour": []}"#);
    let names = names_of_the_current_files(&lab);
    for name in &names {
        fs::copy(&later, name).unwrap();
    }
    let daemon = lab.listen("--no-dns");
    assert!(warnings(&lab, "report").contains("a later release wrote it"));
    assert_a_ban_is_stored(&lab, daemon);
    assert!(names.iter().all(|name| fs::read(name).unwrap() == fs::read(&later).unwrap()));
}

#[test]
#[ignore = "needs root"]
fn a_file_that_never_answers_holds_up_no_request_no_ban_and_no_stop() {
    let lab = Lab::enter();
    lab.configure(RULES);
    sh(&format!("mkfifo {}", names_of_the_current_files(&lab).join(" ")));
    let daemon = lab.listen("--no-dns");
    assert_eq!([ask("203.0.113.1", "/"), ask("203.0.113.1", "/closed")], [200, 403]);
    assert_eq!(lab.json("why 203.0.113.1")["rule"], "closed");
    assert_eq!(lab.json("why 203.0.113.2")["blocked"], false);
    assert_a_ban_is_stored(&lab, daemon);
}

#[test]
#[ignore = "needs root"]
fn ninety_busy_days_fit_in_50_mb_and_older_files_go() {
    let lab = Lab::enter();
    history::fill_ninety_busy_days(&lab);
    assert!(history::megabytes(&lab) < 50.0, "{} MB", history::megabytes(&lab));
    let hours = history::hours(HOURS_OF_TOTALS + 3);
    let old = [
        history::write(&lab, "totals", &hours[HOURS_OF_TOTALS as usize + 2], EMPTY_TOTALS),
        history::write(&lab, "samples", &hours[HOURS_OF_SAMPLES as usize + 2], ""),
        lab.write("state/history/samples/.tmpAb12Cd", "a killed daemon's draft"),
    ];
    let _daemon = lab.listen("--no-dns");
    ask("203.0.113.1", "/0/");
    let report = lab.json("report --since 89d");
    assert!(
        report["hours_recorded"].as_u64() > Some(89 * 24)
            && report["warnings"] == serde_json::json!([]),
        "{}",
        report["warnings"]
    );
    assert!(old.iter().all(|file| !file.exists()));
    let latest = history::files(&lab, "samples").pop().unwrap();
    assert_eq!(latest.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
