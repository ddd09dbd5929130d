//! What version 0.1.0 stored opens whole. The fixtures and the bytes here are what that version
//! wrote, so they never change. `interfaces` tests which daemon gets its pinned links.

use std::{fs, path::Path};

use aya::{
    Pod,
    maps::{
        Array, HashMap, IterableMap, LpmTrie, MapData, PerCpuArray, PerCpuValues, lpm_trie::Key,
    },
    programs::{
        SchedClassifier, TcAttachType,
        tc::{NlOptions, TcAttachOptions, TcHandle},
    },
};
use lab::{
    GOOGLEBOT, Lab, Sandbox, Site, Traffic, VERIFIED_MARK, eventually,
    fleet::{Host, redis, redis_cli},
    http::check,
    sh,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::bans::banned;

const TESTS: &str = env!("CARGO_MANIFEST_DIR");
const LISTED_CRAWLER: &str = "192.0.2.5";

fn copy_state_folder(lab: &Lab) {
    sh(&format!("cp -r {TESTS}/state-v1 {}", lab.path("state").display()));
}

/// `bans` shows exactly these entries, each with at least these fields.
#[track_caller]
fn assert_entries(host: &Sandbox, expected: &[Value]) {
    let shown = host.json("bans");
    let entries = ["bans", "allows"].map(|kind| shown[kind].as_array().unwrap().clone()).concat();
    assert_eq!(entries.len(), expected.len(), "{shown}");
    for expected in expected {
        let entry = entries.iter().find(|entry| entry["prefix"] == expected["prefix"]).unwrap();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(entry[field], *value, "{field} in {entry}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_cached_lists_and_the_database_open() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    copy_state_folder(&lab);
    let _daemon = lab.filter("--list google-common=http://127.0.0.1:1/list");
    let list = lab.list("google-common");
    assert_eq!((&list["origin"], &list["prefixes"]), (&json!("cache"), &json!(2)));
    assert_eq!(lab.visit(LISTED_CRAWLER, 443), VERIFIED_MARK);

    let entries = [
        ("allow", "198.51.100.0/24", "office", "2026-12-25T20:24:00.236002911Z", None),
        ("ban", "203.0.113.9/32", "scraper", "2026-12-25T20:24:00.222221542Z", None),
        (
            "ban",
            "2001:db8:99::/64",
            "",
            "2026-12-25T20:24:00.229725201Z",
            Some("2116-12-26T08:24:00.229725201Z"),
        ),
    ];
    let entries = entries.map(|(kind, prefix, reason, changed_at, expires_at)| {
        json!({
            "kind": kind, "prefix": prefix, "reason": reason, "host": "web1",
            "changed_at": changed_at, "expires_at": expires_at,
        })
    });
    assert_entries(&lab, &entries);
    assert!(lab.is_udp_dropped("203.0.113.9", 443) && lab.is_udp_dropped("2001:db8:99::1", 443));
    assert!(lab.echoes("203.0.113.10", 443), "a lifted ban is back");
}

#[test]
#[ignore = "needs root"]
fn the_history_of_robots_txt_opens() {
    let lab = Lab::enter();
    copy_state_folder(&lab);
    // Only the history can tell that the rule for /new is younger than its file claims.
    let file = lab.write("robots.txt", "User-agent: *\nDisallow: /old\nDisallow: /new");
    sh(&format!("touch --date '2 days ago' {}", file.display()));
    let _daemon = lab.listen("--no-dns --robots example.com=robots.txt --enforce-robots search");
    let crawl = |path| {
        let headers = ["X-Forwarded-Host: example.com", &format!("X-Forwarded-Uri: {path}")];
        check(LISTED_CRAWLER, GOOGLEBOT, &headers).status
    };
    assert_eq!(["/old", "/new", "/freed"].map(crawl), [403, 200, 200]);
}

#[test]
#[ignore = "needs root"]
fn the_keys_in_redis_open() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let fixture = format!("{TESTS}/fixtures/fleet-v1.redis");
    redis_cli(&format!("< {fixture}"));
    let commands = fs::read_to_string(fixture).unwrap();
    let in_force = commands.lines().filter(|line| line.contains("in-force")).map(|line| {
        let json = &line[line.find(r#"{"kind""#).unwrap()..];
        serde_json::from_str(json.trim_end_matches('\'')).unwrap()
    });
    let in_force: Vec<Value> = in_force.collect();

    let first = Host::join(2, "");
    eventually("the bans arrive", || banned(&first).len() == 5);
    assert_entries(&first, &in_force);
    let sources = ["203.0.113.1", "2001:db8:99::1", "203.0.113.9", "198.51.100.7"];
    assert_eq!(sources.map(|source| first.drops(source)), [true, true, false, false]);

    // The keys also carry changes to what they hold.
    first.cli("unban 198.51.100.9").success();
    first.cli("ban 198.51.100.7").success();
    let second = Host::join(3, "");
    eventually("the changes arrive", || banned(&second) == banned(&first));
}

/// A ban of each kind that 0.2.0 made by itself: its prefix, its reason, and its cause today.
fn automatic_bans() -> [(&'static str, &'static str, Value); 2] {
    [
        (
            "203.0.113.0/24",
            "rule probes: one request",
            json!({"type": "rule", "rule": "probes", "client": null}),
        ),
        (
            "198.18.0.9/32",
            "100 requests as googlebot, which it is not",
            json!({"type": "impostor", "crawler": "googlebot", "client": null}),
        ),
    ]
}

#[test]
#[ignore = "needs root"]
fn stored_bans_gain_their_causes_and_keep_them_through_the_migration() {
    let lab = Lab::enter();
    copy_state_folder(&lab);
    let database = rusqlite::Connection::open(lab.path("state/bans.sqlite")).unwrap();
    for (prefix, reason, _) in automatic_bans() {
        let row = "INSERT INTO entries VALUES ('ban', ?, 'in-force', '2116-01-01T00:00:00Z', ?, 2,
            '2026-12-25T00:00:00Z', 'web1', 0, 'another boot', 1, NULL)";
        database.execute(row, [prefix, reason]).unwrap();
    }
    let version =
        || database.pragma_query_value(None, "user_version", |row| row.get::<_, u8>(0)).unwrap();
    let daemon = lab.listen("--no-dns");
    let before = lab.json("bans");
    for (prefix, reason, cause) in automatic_bans() {
        let ban = before["bans"].as_array().unwrap().iter().find(|ban| ban["prefix"] == prefix);
        assert_eq!(ban.map(|ban| (&ban["reason"], &ban["cause"])), Some((&json!(reason), &cause)));
    }
    assert_eq!(lab.json("why 203.0.113.77")["rule"], "probes");
    assert_eq!(lab.json("why 198.18.0.9")["crawler"], "googlebot");

    lab.cli("unban 198.18.1.1").success();
    drop(daemon);
    let _daemon = lab.listen("--no-dns");
    assert_eq!((version(), lab.json("bans")), (2, before));
}

#[test]
#[ignore = "needs root"]
fn a_fleet_is_upgraded_one_host_at_a_time() {
    let lab = Lab::enter();
    let _redis = redis(&lab, "");
    let host = Host::join(1, "--listen 127.0.0.1:9811 --recipe trap");
    // A host that still runs 0.2.0 writes no cause.
    let [(prefix, reason, _), _] = automatic_bans();
    let old = json!({
        "kind": "ban", "prefix": prefix, "state": "in-force", "expires_at": "2116-01-01T00:00:00Z",
        "reason": reason, "repeat": 1, "changed_at": "2026-12-25T00:00:00Z", "lifted_at": null,
        "host": "web2", "shortens": false,
    });
    redis_cli(&format!("hset {{bot-filter}}:v1:entries 'ban {prefix}' '{:060}{old}'", 1));
    let position = redis_cli("hincrby {bot-filter}:v1:state position 1");
    redis_cli(&format!("zadd {{bot-filter}}:v1:order {position} 'ban {prefix}'"));
    eventually("its ban arrives", || host.json("why 203.0.113.77")["rule"] == "probes");

    // It skips the fields that it does not know, and finds the rule in the reason.
    host.namespace.enter(|| check("198.18.0.1", "curl/8", &["X-Forwarded-Uri: /do-not-follow/"]));
    let stored = || redis_cli("hget {bot-filter}:v1:entries 'ban 198.18.0.1/32'");
    eventually("the new ban", || !stored().is_empty());
    let mut new: Value = serde_json::from_str(&stored()[60..]).unwrap();
    let fields = new.as_object_mut().unwrap();
    assert_eq!(fields.remove("cause").unwrap()["rule"], "trap");
    assert!(fields.keys().eq(old.as_object().unwrap().keys()), "{fields:?}");
    assert_eq!(new["reason"], "rule trap: one request");
}

fn pin<K: Pod, V>(map: &impl IterableMap<K, V>, path: &Path) {
    map.map().pin(path).unwrap();
}

/// Pins the maps of a daemon that had four bans, and had dropped a million packets for them.
fn pin_maps(folder: &Path) {
    const MAX_BANS: u32 = 262_144;
    const NO_PREALLOC: u32 = 1;
    const FOREVER: u64 = u64::MAX;
    const IN_A_CENTURY: u64 = 0x2bc3_e12e_6c2f_459a;
    const BANNED_AND_DROPPED: u32 = 10;

    let mut hosts = HashMap::<MapData, u32, u64>::create(MAX_BANS, NO_PREALLOC).unwrap();
    hosts.insert(0xc633_6409, FOREVER, 0).unwrap();
    pin(&hosts, &folder.join("BAN_HOSTS_V4"));
    let mut hosts = HashMap::<MapData, u64, u64>::create(MAX_BANS, NO_PREALLOC).unwrap();
    hosts.insert(0x2001_0db8_0099_0000, IN_A_CENTURY, 0).unwrap();
    pin(&hosts, &folder.join("BAN_HOSTS_V6"));
    let mut ranges = LpmTrie::<MapData, [u8; 4], u64>::create(MAX_BANS, NO_PREALLOC).unwrap();
    ranges.insert(&Key::new(24, [203, 0, 113, 0]), FOREVER, 0).unwrap();
    pin(&ranges, &folder.join("BAN_RANGES_V4"));
    let mut ranges = LpmTrie::<MapData, [u8; 16], u64>::create(MAX_BANS, NO_PREALLOC).unwrap();
    ranges.insert(&Key::new(48, (0x2001_0db8_0098_u128 << 80).to_be_bytes()), FOREVER, 0).unwrap();
    pin(&ranges, &folder.join("BAN_RANGES_V6"));
    // The flat table in front of the bans had another layout, and must not be used again.
    pin(&Array::<MapData, [u8; 1_572_864]>::create(1, 0).unwrap(), &folder.join(":bss:bans"));

    let mut counters = PerCpuArray::<MapData, [u64; 2]>::create(1024, 0).unwrap();
    let mut on_each_cpu = vec![[0, 0]; aya::util::nr_cpus().unwrap()];
    on_each_cpu[0] = [1_000_000, 60_000_000];
    counters.set(BANNED_AND_DROPPED, PerCpuValues::try_from(on_each_cpu).unwrap(), 0).unwrap();
    pin(&counters, &folder.join("COUNTERS"));
    let mut names = Array::<MapData, [u8; 64]>::create(256, 0).unwrap();
    for (row, name) in (0..).zip(["unverified", "allowed", "banned", "unparsed", "google-common"]) {
        let mut padded = [0; 64];
        padded[..name.len()].copy_from_slice(name.as_bytes());
        names.set(row, padded, 0).unwrap();
    }
    pin(&names, &folder.join("SOURCE_NAMES"));
}

#[test]
#[ignore = "needs root"]
fn pinned_bans_and_counters_are_taken_over_with_no_gap() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    // Only a daemon can leave a link. Its program stands in for the old one, and its maps go.
    lab.filter("--persist --no-tag --block 203.0.113.9,198.51.100.7").stop(Signal::SIGTERM);
    let folder = sh("cd /sys/fs/bpf/bot-filter/v1/net-*
        mv state-*/link-native* link-native-web0; rm -r state-*; pwd");
    pin_maps(Path::new(folder.trim()));

    let mut daemon = None;
    let traffic = Traffic { lab: &lab, permitted: LISTED_CRAWLER, refused: "203.0.113.9" };
    traffic.during(|| daemon = Some(lab.filter("--persist")));
    let bans = ["198.51.100.9/32", "2001:db8:98::/48", "2001:db8:99::/64", "203.0.113.0/24"];
    assert_eq!(banned(&lab), bans);
    assert!(lab.echoes("198.51.100.7", 443), "the old program goes on dropping");
    assert_eq!(sh("find /sys/fs/bpf -name :bss:bans"), "");

    let counted = lab.packets("banned", "drop");
    let sources = ["198.51.100.9", "2001:db8:98:1::1", "2001:db8:99::1", "203.0.113.1"];
    assert_eq!(sources.map(|source| lab.is_udp_dropped(source, 443)), [true; 4]);
    assert!(counted >= 1_000_000 && lab.packets("banned", "drop") == counted + 4);
    lab.cli("unban 0.0.0.0/0 ::/0").success();
    assert_eq!(sources.map(|source| lab.echoes(source, 443)), [true; 4]);
}

#[test]
#[ignore = "needs root"]
fn a_classic_tc_filter_that_names_no_owner_is_replaced() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let daemon = lab.filter("--attach tc --no-tag --block 203.0.113.9");
    let program = lab::program(&lab, "program_id");
    let mut old = SchedClassifier::from_program_info(program, "bot_filter_tc".into()).unwrap();
    drop(daemon);
    sh("tc qdisc replace dev web0 clsact");
    let options = NlOptions { priority: 7, handle: TcHandle::new(0xb0f, 2), classid: None };
    let options = TcAttachOptions::Netlink(options);
    old.attach_with_options("web0", TcAttachType::Ingress, options).unwrap();
    assert!(lab.is_udp_dropped("203.0.113.9", 443));

    let _daemon = lab.filter("");
    assert!(lab.echoes("203.0.113.9", 443));
}
