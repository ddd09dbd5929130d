//! `scan --replay`, the recipes, and what `config check` says of rules.

use lab::{
    BROWSER, GOOGLEBOT, Sandbox,
    traffic::{Hit, NETWORKS},
};
use serde_json::{Value, json};

use crate::scan::SCAN;

pub const TOO_FAST: &str = "[[rule]]\nname = 'too-fast'\naction = 'ban 10s'\nafter = '3/m'\n";

pub fn log(hits: impl IntoIterator<Item = Hit>) -> String {
    hits.into_iter().map(|hit| hit.combined()).collect()
}

#[test]
fn a_replay_shows_the_harm_first_and_changes_nothing() {
    let sandbox = Sandbox::default();
    sandbox.configure(&format!("policy.googlebot = 'limit 4/h'\n{TOO_FAST}"));
    let scraper = [0, 1, 2, 3, 12, 13, 14, 33, 34]
        .map(|second| Hit::new(second, "203.0.113.9", "/", BROWSER));
    let person =
        ["/", "/a.css", "/b.PNG?v=1"].map(|target| Hit::new(40, "198.51.100.7", target, BROWSER));
    let google = (0..5).map(|_| Hit::new(41, "192.0.2.5", "/", GOOGLEBOT));
    sandbox.write("log", log(scraper.into_iter().chain(person).chain(google)));
    assert!(sandbox.json(&format!("{SCAN} log")).get("replay").is_none());

    let replay = &sandbox.json(&format!("{SCAN} log --replay"))["replay"];
    assert_eq!(
        replay["outcomes"],
        json!({"pass": 11, "refuse": 3, "limit": 1, "drop": 2, "challenge": 0, "wait": 0})
    );
    assert_eq!(
        replay["rules"],
        json!([{"rule": "too-fast", "refuse": 3, "limit": 0, "drop": 2, "challenge": 0, "wait": 0, "bans": 3, "bytes": 500, "people": 1}])
    );
    assert_eq!(
        replay["bans"][1],
        json!({"prefix": "203.0.113.9/32", "rule": "too-fast", "at": "2026-12-01T00:00:14Z"})
    );
    assert_eq!(
        replay["crawlers"],
        json!([{"crawler": "googlebot", "refuse": 0, "limit": 1, "drop": 0, "challenge": 0, "wait": 0}])
    );
    assert_eq!(
        [&replay["bytes_saved"], &replay["people"][0]["address"]],
        [&json!(600), &json!("198.51.100.7")]
    );

    let text =
        sandbox.cli(&format!("{SCAN} log --replay --export rows.csv --html page.html")).success();
    let places = ["googlebot", "198.51.100.7", "would have been stopped"]
        .map(|part| text.find(part).unwrap());
    assert!(places.is_sorted(), "{text}");
    assert!(sandbox.read("rows.csv").lines().nth(4).unwrap().ends_with(",drop,too-fast"));
    assert!(sandbox.read("page.html").contains("too-fast") && !sandbox.path("state").exists());
}

#[test]
fn a_replay_ends_with_how_to_enforce_a_rule_or_else_with_other_rules_to_try() {
    let sandbox = Sandbox::default();
    sandbox.configure(TOO_FAST);
    for (requests, next) in [(3, "sudo bot-filter doctor"), (2, "bot-filter recipes")] {
        sandbox
            .write("log", log((0..requests).map(|at| Hit::new(at, "203.0.113.9", "/", BROWSER))));
        let text = sandbox.cli(&format!("{SCAN} log --replay")).success();
        assert!(text.trim_end().ends_with(next), "{text}");
    }
}

#[test]
fn logs_are_merged_by_time() {
    let sandbox = Sandbox::default();
    sandbox.configure(TOO_FAST);
    let visitor = |second: u32| {
        Hit::new(second, &format!("11.0.{}.{}", second / 256, second % 256), "/", BROWSER)
    };
    for (name, first) in [("a", 0), ("b", 1), ("c", 2)] {
        let scraper = Hit::new(9000 + first, "203.0.113.9", "/", BROWSER);
        let seconds = (first..18_000).step_by(3);
        sandbox.write(
            name,
            log(seconds.map(|second| {
                if second == scraper.second { scraper.clone() } else { visitor(second) }
            })),
        );
    }
    sandbox.write("later", log([visitor(20_000)]));
    let rows = sandbox.cli(&format!("{SCAN} later c a b --replay --export -")).success();
    let rows: Vec<Value> = rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    assert!(
        rows.len() == 18_001
            && rows.is_sorted_by_key(|row| row["time"].as_str().unwrap().to_owned())
    );
    let stopped = rows.iter().enumerate().filter(|(_, row)| row["outcome"] != "pass");
    assert_eq!(stopped.map(|(index, _)| index).collect::<Vec<_>>(), [9002]);
}

#[test]
fn a_policy_flag_implies_a_replay() {
    let sandbox = Sandbox::default();
    sandbox.write("networks.tsv", NETWORKS);
    let blame =
        (0..40).map(|host| Hit::new(0, &format!("203.0.113.{host}"), "/a/b/blame/c", BROWSER));
    let others = ["192.0.2.5", "198.51.100.1", "198.51.100.1", "104.16.0.1"]
        .map(|address| Hit::new(1, address, "/", GOOGLEBOT));
    sandbox.write("log", log(blame.chain(others)));
    let report = |options| sandbox.json(&format!("{SCAN} log --networks networks.tsv {options}"));
    assert_eq!(report("--block provider:all")["replay"]["outcomes"]["drop"], 40);
    assert_eq!(report("--ban-impostors --ban-after 1")["replay"]["bans"][0]["rule"], "impostor");
    sandbox.configure("[[rule]]\nname = 'r'\nfrom = 'provider:all'\npath = '/*/blame/'\naction = 'limit 30/m'\nper = 'network'");
    let forge = report("--recipe probes");
    assert_eq!(forge["replay"]["rules"][0]["limit"], 10, "one network shares the limit");
    assert!(forge["warnings"][0].as_str().unwrap().contains("skipped 1 of"), "{forge}");
}

#[test]
fn config_check_names_the_line_of_a_bad_rule() {
    let sandbox = Sandbox::default();
    for (keys, line, cause) in [
        ("name = 'b'\naction = 'block'", 9, "\"refuse\""),
        ("name = 'b'\naction = 'ban'", 9, "ban 10m"),
        ("name = 'b'\naction = 'refuse'\npaths = ['/a']", 10, "unknown field"),
        ("name = 'b'\naction = 'refuse'\npath = ['admin']", 10, "start it with /"),
        ("name = 'b'\naction = 'refuse'\nfrom = []", 10, "empty array"),
        ("name = 'b'\naction = 'refuse'\nstatus = 44", 10, "not a status"),
        ("name = 'b'\naction = 'refuse'\nafter = '1/m'", 7, "only with a ban"),
        ("name = 'b'\naction = 'ban 1h'\nper = 'network'", 7, "only with a limit"),
        ("name = 'b'\naction = 'refuse'\nfrom = 'provider:amazon'", 7, "aws"),
        ("name = 'b'\naction = 'refuse'\nfrom = 'missing.txt'", 7, "missing.txt"),
        ("name = 'TOO-FAST'\naction = 'refuse'", 7, "rename"),
        ("action = 'refuse'", 7, "name"),
        ("name = 'b'\naction = 'refuse'\nexcept = '/a?b'", 10, "does not see the query"),
        ("name = 'b'\naction = 'refuse'\nmethod = 'GET, POST'", 10, "several like"),
        ("name = 'b'\naction = 'refuse'\npath = '/a?b'\nignore-query = true", 7, "never matches"),
        ("name = 'b'\naction = 'refuse'\nexcept = '/'", 7, "covers all"),
        ("name = 'b'\naction = 'refuse'\npath = '/api/a*b'\nexcept = '/api/'", 7, "covers all"),
        ("name = 'b'\naction = 'refuse'\nspare-linked = true", 7, "only with a ban"),
        ("name = 'b'\naction = 'refuse'\ndistinct = 'path'", 7, "has an `after`"),
        ("name = 'b'\naction = 'ban 1h'\nafter = '5/m'\nlimit-after = 5", 7, "must be below"),
        ("name = 'b'\naction = 'ban 1h'\nafter = '5/m'\nlimit-after = '5'", 7, "must be below"),
        ("name = 'b'\naction = 'ban 1h'\nafter = '5/m'\nlimit-after = '3/m'", 11, "not a count"),
        ("name = 'b'\naction = 'ban 1h'\nafter = '50/m'\ndistinct = 'path'", 7, "up to 32"),
        ("name = 'b'\naction = 'ban 1h'\nafter = '5/m'\ndistinct = 'pattern'", 7, "has 0"),
        ("name = 'b'\naction = 'refuse'\nagent = 'curl|wget'", 10, "plain text"),
        ("name = 'b'\naction = 'refuse'\nhost = '.example.com'", 10, "*.example.com"),
        ("name = 'b'\naction = 'ban 1h'\nafter = 5", 10, "30/m"),
        ("name = 'b'\naction = 'challenge 20/m'", 9, "after = \"20/m\""),
        ("name = 'b'\naction = 'challenge'\nmethod = 'POST'", 7, "only a GET or a HEAD"),
        ("name = 'b'\naction = 'budget 300'", 9, "30/m"),
        ("name = 'b'\naction = 'budget 9/m'\nper = 'address'", 7, "one for all clients"),
        ("name = 'b'\naction = 'budget 9/m'\nafter = '1/m'", 7, "rate in `action`"),
        ("name = 'b'\naction = 'challenge'\nper = 'subnet'", 7, "without `after`"),
        (
            "name = 'b'\naction = 'challenge'\nafter = '5/m'\ndistinct = 'path'",
            7,
            "only with a ban",
        ),
        ("name = 'b'\naction = 'challenge'\nexcept-query = '/a'", 7, "needs a `?`"),
        ("name = 'b'\naction = 'allow'\nforms = '/a'", 7, "do not go with an allow"),
    ] {
        sandbox.configure(&format!("{TOO_FAST}\n[[rule]]\n{keys}"));
        let outcome = sandbox.cli("config check");
        assert!(outcome.stderr.contains(&format!("line {line}")), "{keys}: {outcome:?}");
        outcome.fails_with(cause);
    }
}

#[test]
fn config_check_warns_of_rules_that_do_nothing_or_harm() {
    let sandbox = Sandbox::default();
    for (keys, options, warning) in [
        ("action = 'allow'\npath = '/a'", "--listen 127.0.0.1:1", "move it up"),
        ("action = 'refuse'\nfrom = '10.1.0.0/16'", "--listen 127.0.0.1:1", "never apply to local"),
        ("action = 'limit 1/s'", "--follow a.log", "add --listen"),
        ("action = 'challenge'", "--follow a.log", "a followed log cannot"),
        ("action = 'budget 300/m'", "--listen 127.0.0.1:1", "images and styles"),
        ("action = 'ban 1h'\nstatus = 404", "--listen 127.0.0.1:1", "add --follow"),
        ("action = 'refuse'", "--listen 127.0.0.1:1", "every person"),
        ("action = 'ban 1h'\nafter = '20/m'", "--listen 127.0.0.1:1", "can ban a person"),
        ("action = 'ban 1h'\npath = '/a'", "--follow a.log", "hostile page"),
    ] {
        sandbox.configure(&format!("[[rule]]\nname = 'r'\n{keys}"));
        let report = sandbox.cli(&format!("config check {options}")).success();
        assert!(report.contains(warning), "{report}");
    }
    sandbox.configure("recipe = ['probes', 'rate-cap']\nfollow = ['a.log']");
    assert!(!sandbox.cli("config check").success().contains("hostile page"));
}

#[test]
fn a_value_in_another_encoding_is_refused_and_a_comment_is_not() {
    let sandbox = Sandbox::default();
    sandbox
        .write("config.toml", b"# caf\xe9\n[[rule]]\nname = 'r'\naction = 'refuse'\npath = '/a'");
    sandbox.cli("config check").success();
    sandbox.write("config.toml", b"[[rule]]\nname = 'r'\naction = 'refuse'\npath = '/caf\xe9'");
    sandbox.cli("config check").fails_with("UTF-8");
}

#[test]
fn a_recipe_can_be_copied_and_its_trap_is_in_robots_txt() {
    let sandbox = Sandbox::default();
    assert!(!sandbox.cli("robots generate").success().contains("do-not-follow"));
    sandbox.configure(&sandbox.cli("recipes trap").success().replace("follow/\"]", "go/\"]"));
    let robots = sandbox.cli("robots generate --recipe trap").success();
    assert!(robots.ends_with("User-agent: *\nDisallow: /do-not-go/\nAllow: /\n"), "{robots}");
}

mod corpus {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn the_recipes_catch_added_scrapers_and_no_person_in_the_real_logs() {
        let sandbox = Sandbox::default();
        let logs = ["elastic-apache-2015", "advertools-nginx-2021", "advertools-latin1-2023"]
            .map(|name| lab::corpus(&format!("logs/{name}.log")).display().to_string());
        let flood = log((0..5000).map(|index| Hit::new(index / 100, "203.0.113.9", "/", BROWSER)));
        sandbox.write("flood", flood.replace("01/Dec/2026:00:00", "18/May/2015:10:05"));
        let table = lab::corpus("networks/ip2asn-combined.tsv.gz");
        let google = lab::corpus("lists/google-common-crawlers.json");
        let recipes = format!(
            "--recipe git-forge,mediawiki,search,trap,probes,rate-cap --list google-common={}",
            google.display()
        );
        let report = sandbox.json(&format!(
            "{SCAN} {} flood --networks {} {recipes}",
            logs.join(" "),
            table.display()
        ));
        let replay = &report["replay"];
        assert_eq!(replay["crawlers"], json!([]));
        assert!(replay["rules"].as_array().unwrap().iter().all(|rule| rule["people"] == 0));
        let capped: Vec<&Value> = replay["bans"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|ban| ban["rule"] == "rate-cap")
            .collect();
        assert!(capped.len() == 1 && capped[0]["prefix"] == "203.0.113.9/32", "{capped:?}");
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn probes_bans_nearly_all_who_ask_for_secrets_in_the_real_logs() {
        const SECRETS: &str = "[[rule]]\nname = 'secrets'\naction = 'ban 10m'\npath = ['/.env', '/*/.env$', \
            '/.git/config', '/.git/HEAD', '/.aws/credentials', '/.ssh/id_', '/wp-config.php', \
            '*/phpunit/src/Util/PHP/eval-stdin.php', '/boaform/admin/', '/HNAP1']";
        let sandbox = Sandbox::default();
        sandbox.write("secrets.toml", SECRETS);
        let logs = lab::corpus("logs").display().to_string();
        let banned = |options| {
            let logs =
                format!("{logs}/advertools-nginx-2021.log {logs}/advertools-latin1-2023.log");
            let report = sandbox.json(&format!("{SCAN} {logs} {options}"));
            let bans = report["replay"]["bans"].as_array().unwrap().iter();
            bans.map(|ban| ban["prefix"].to_string()).collect::<BTreeSet<_>>()
        };
        let asked = banned("--config secrets.toml --replay");
        for options in ["--recipe probes --listen 127.0.0.1:1", "--recipe probes --follow log"] {
            let caught = banned(options).intersection(&asked).count();
            println!("{options}: {caught} of {}", asked.len());
            assert!(asked.len() > 20 && caught * 100 >= asked.len() * 85);
        }
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn the_recipes_stop_no_request_of_the_innocent_clients() {
        let (sandbox, table) = (Sandbox::default(), lab::corpus("networks/ip2asn-combined.tsv.gz"));
        let forge = format!("--recipe git-forge --networks {}", table.display());
        for (names, options) in [
            (
                "webdav-env forge-env wordpress-login jetpack immich-album-900 nextcloud-sync-fast relay-tiles-akamai",
                "--recipe probes,rate-cap --site example.org",
            ),
            ("forge-api forge-clone forge-snapshot", &forge),
        ] {
            for (name, set_up) in names
                .split(' ')
                .flat_map(|name| [(name, "--listen 127.0.0.1:1"), (name, "--follow log")])
            {
                let log = lab::corpus(&format!("field-rules/{name}.log"));
                let report =
                    sandbox.json(&format!("{SCAN} {} {options} {set_up} --top 0", log.display()));
                let hit = report["replay"]["clients"].as_array().unwrap();
                let is_of_the_swarm =
                    |client: &Value| client["example"].as_str().unwrap().contains("/commit/?id=");
                assert!(
                    hit.iter().all(is_of_the_swarm) && report["replay"]["bans_total"] == 0,
                    "{name} {set_up}"
                );
            }
        }
    }
}
