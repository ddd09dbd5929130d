//! A replay of lines that are out of order.

use lab::{BROWSER, Sandbox, traffic::Hit};
use serde_json::{Value, json};

use crate::{replay::log, scan::SCAN};

const RULES: &str = "[[rule]]\nname = 'too-fast'\naction = 'ban 1m'\nafter = '30/10s'\n\
                     [[rule]]\nname = 'limit'\naction = 'limit 25/10s'\n";

/// Five minutes, from the thousandth second on.
fn steady(address: &str, per_second: u32) -> Vec<Hit> {
    (0..300 * per_second)
        .map(|index| Hit::new(1000 + index / per_second, address, "/", BROWSER))
        .collect()
}

fn replay(hits: Vec<Hit>) -> Value {
    let sandbox = Sandbox::default();
    sandbox.configure(RULES);
    sandbox.write("log", log(hits));
    sandbox.json(&format!("{SCAN} log --replay"))
}

#[test]
fn lines_out_of_order_give_the_result_of_the_same_lines_in_order() {
    let (person, scraper) = (steady("198.51.100.7", 1), steady("203.0.113.9", 5));
    let stray = |second, lines| vec![Hit::new(second, "198.51.100.8", "/", BROWSER); lines];
    let mut shuffled = [&person[..], &scraper].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for mut hits in [
        [&person[..], &scraper, &person].concat(),
        [&stray(1540, 1)[..], &person, &scraper].concat(),
        [&scraper[..200], &stray(100, 20), &scraper[200..]].concat(),
        shuffled,
    ] {
        let as_written = replay(hits.clone());
        hits.sort_by_key(|hit| hit.second);
        assert_eq!(as_written["replay"], replay(hits)["replay"]);
        let hit = as_written["replay"]["clients"].as_array().unwrap();
        assert!(hit.len() == 1 && hit[0]["address"] == "203.0.113.9", "{hit:?}");
        assert_eq!(as_written["warnings"], json!([]));
    }
}

#[test]
fn lines_too_far_out_of_order_invent_no_ban_and_get_a_warning() {
    let long = (0..52_000).map(|second| Hit::new(second, "198.51.100.7", "/", BROWSER));
    let report =
        replay(long.chain(steady("198.51.100.7", 1)).chain(steady("203.0.113.9", 5)).collect());
    let hit = report["replay"]["clients"].as_array().unwrap();
    assert!(hit.len() == 1 && hit[0]["address"] == "203.0.113.9", "{hit:?}");
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.contains("1,800 lines") && warning.contains("name each apart"), "{warning}");
}

#[test]
fn more_logs_than_may_be_open_give_the_result_of_one() {
    const LOGS: usize = 600;
    // Each log is several blocks long, and so are some of its lines.
    let hit = |index: u32| {
        let target =
            format!("/{}", "a".repeat(if index.is_multiple_of(9001) { 40_000 } else { 200 }));
        Hit::new(1000 + index / 4, "203.0.113.9", &target, BROWSER)
    };
    let hits: Vec<Hit> = (0..60_000).map(hit).collect();
    let sandbox = Sandbox::default();
    sandbox.configure(RULES);
    let write = |first: usize| {
        sandbox.write(&first.to_string(), log(hits[first..].iter().step_by(LOGS).cloned()));
        first.to_string()
    };
    let names: Vec<String> = (0..LOGS).map(write).collect();
    let with_open_files = |soft_and_hard: &str| {
        let mut scan = sandbox.program("prlimit");
        let plain = sandbox.command(&format!("{SCAN} --replay --json {}", names.join(" ")));
        scan.arg(format!("--nofile={soft_and_hard}"))
            .arg(plain.get_program())
            .args(plain.get_args());
        scan.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        lab::Outcome::of(&mut scan, b"")
    };
    with_open_files("256:256").fails_with("ulimit -Hn");
    let merged: Value = serde_json::from_str(&with_open_files("256:").success()).unwrap();
    assert_eq!(merged["requests"], hits.len());
    let whole = replay(hits);
    assert!(whole["replay"]["bans_total"].as_u64() > Some(5));
    assert_eq!(merged["replay"]["outcomes"], whole["replay"]["outcomes"]);
}
