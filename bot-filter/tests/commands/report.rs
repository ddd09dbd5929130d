//! What `scan` reports and exports.

use lab::{
    BROWSER, GOOGLEBOT, Sandbox,
    counts::ExactCounts,
    traffic::{self, Hit, NETWORKS},
};
use serde_json::{Value, json};

pub const SCAN: &str = "scan log --offline --no-dns --networks networks.tsv";

pub fn with_log(hits: impl IntoIterator<Item = Hit>) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("networks.tsv", NETWORKS);
    sandbox.write("log", hits.into_iter().map(|hit| hit.combined()).collect::<String>());
    sandbox
}

fn site() -> Sandbox {
    let googlebot = |second, target, status, bytes| Hit {
        status,
        bytes,
        ..Hit::new(second, "192.0.2.5", target, GOOGLEBOT)
    };
    let phone = format!("Mobile Safari/537.36 {GOOGLEBOT}");
    let crawl = [
        googlebot(0, "/a?page=2", 200, 100),
        googlebot(1, "/a", 429, 100),
        googlebot(2, "/robots.txt", 503, 100),
        googlebot(3, "/huge", 200, 3_000_000),
        googlebot(4, "/paper.pdf", 200, 3_000_000),
        Hit::new(86_400, "192.0.2.5", "/a", &phone),
        Hit::new(86_401, "198.51.100.7", "/a", GOOGLEBOT),
        Hit::new(86_402, "198.51.100.8", "/a", "MJ12bot/1"),
    ];
    let scraper = (0..120).map(|index| Hit::new(90_000 + index, "203.0.113.9", "/b", BROWSER));
    with_log(crawl.into_iter().chain(scraper))
}

#[test]
fn the_report_says_what_google_got_and_who_loads_the_site() {
    let sandbox = site();
    let report = sandbox.json(SCAN);
    let googlebot = &report["crawlers"][0];
    assert_eq!(googlebot["statuses"], json!({"200": 4, "429": 1, "503": 1}));
    assert_eq!(googlebot["days"], json!({"2026-12-01": 5, "2026-12-02": 1}));
    assert_eq!(googlebot["devices"], json!({"smartphone": 1, "desktop": 5}));
    assert_eq!(googlebot["paths"][0], json!({"path": "/a", "requests": 3, "bytes": 300}));
    assert_eq!(
        report["networks"][0],
        json!({"asn": 16509, "name": "Example Web Services", "requests": 120, "bytes": 12_000})
    );
    assert_eq!(report["countries"][1], json!({"country": "DE", "requests": 2, "bytes": 200}));
    assert_eq!(report["turned_away"].as_array().unwrap().len(), 1, "a 429 has a key of its own");

    let text = sandbox.cli(SCAN).success();
    let mut rest = &*text;
    for expected in [
        "The heaviest by requests is 203.0.113.9 (AS16509 Example Web Services, US), with 120 requests (93.8%)",
        "by bytes it is the real googlebot, with 6.00 MB (99.8%)",
        "googlebot got 503",
        "googlebot got 429 for 1 of its 6 requests",
        "robots.txt answered 5xx",
        "2 MB of a page, and 1 request got more, such as /huge",
        "What to do next",
        "--networks networks.tsv --crawler googlebot",
        "Everyone else",
        "Heaviest networks (2 networks)",
        "Heaviest paths",
        "Real crawlers",
        "Impostors (1 address)",
        "--networks networks.tsv --block 203.0.113.9",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("{expected:?} in\n{text}")).1;
    }
    assert!(
        sandbox.cli(&format!("{SCAN} --crawler Googlebot")).success().contains("googlebot by day")
    );
    assert!(sandbox.cli(&format!("{SCAN} --top 1")).success().contains("(1 of 3 addresses,"));
}

#[test]
fn filters_narrow_the_report() {
    let sandbox = site();
    for (filter, requests) in [
        ("--until 2026-12-01", 5),
        ("--since 2026-12-02", 123),
        ("--since 2026-12-01T01:00:01+01:00 --until '2026-12-01 00:00:03'", 3),
        ("--since 100y", 128),
        ("--crawler googlebot,mj12bot", 8),
    ] {
        let report = sandbox.json(&format!("{SCAN} {filter}"));
        assert_eq!([&report["requests"], &report["lines"]], [requests, 128], "{filter}");
    }
    sandbox.cli(&format!("{SCAN} --crawler gogglebot")).fails_with("bot-filter crawlers");
    sandbox.cli(&format!("{SCAN} --since yesteryear")).fails_with("2026-12-20");
    let hit = Hit::new(0, "203.0.113.9", "/", BROWSER).combined();
    sandbox.write("log", format!("WWW.example.com:443 {hit}example.org:443 {hit}"));
    assert_eq!(sandbox.json(&format!("{SCAN} --host *.example.com"))["requests"], 1);
}

#[test]
fn the_tables_agree_with_a_naive_count() {
    let sandbox = with_log(traffic::week(30_000, 3000));
    let mut counts = ExactCounts::default();
    for hit in traffic::week(30_000, 3000).filter(|hit| !hit.address.starts_with("192.0.2.")) {
        counts.add("addresses", &hit.address, hit.bytes);
        counts.add("agents", &hit.agent, hit.bytes);
        counts.add("paths", hit.target.split('?').next().unwrap(), hit.bytes);
    }
    let report = sandbox.json(SCAN);
    for (table, key) in [("addresses", "address"), ("agents", "agent"), ("paths", "path")] {
        assert_eq!(counts.check(&report, table, key), 0);
    }
    let periods = report["timeline"]["periods"].as_array().unwrap().iter();
    assert_eq!(
        periods.map(|period| period["none"].as_u64().unwrap()).sum::<u64>(),
        report["verdicts"]["none"]
    );
}

#[test]
fn an_export_has_a_row_for_each_request_and_no_formula() {
    let sandbox = with_log([
        Hit::new(0, "192.0.2.5", "/a?b=1", GOOGLEBOT),
        Hit::new(1, "203.0.113.200", "/a;=1+1", r#"=HYPERLINK(\"x\"),\x0A@2"#),
    ]);
    let lines = sandbox.cli(&format!("{SCAN} --export -")).success();
    let rows: Vec<Value> = lines.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    assert_eq!(
        rows[0],
        json!({
            "time": "2026-12-01T00:00:00Z", "address": "192.0.2.5", "host": null, "method": "GET",
            "target": "/a?b=1", "status": 200, "bytes": 100, "user_agent": GOOGLEBOT,
            "verdict": "verified", "crawler": "googlebot", "category": "search", "asn": 14061,
            "network": "Example Cloud", "country": "NL",
        })
    );
    assert_eq!(rows[1]["user_agent"], "=HYPERLINK(\"x\"),\n@2");
    sandbox.cli(&format!("{SCAN} --export rows.jsonl")).success();
    assert_eq!(sandbox.read("rows.jsonl"), lines);

    assert!(sandbox.cli(&format!("{SCAN} --export rows.CSV")).success().contains("2 requests"));
    assert_eq!(
        sandbox.read("rows.CSV").lines().collect::<Vec<_>>(),
        [
            "time,address,host,method,target,status,bytes,user_agent,verdict,crawler,category,asn,network,country",
            &format!(
                "2026-12-01T00:00:00Z,192.0.2.5,,GET,/a?b=1,200,100,{GOOGLEBOT},verified,googlebot,search,14061,Example Cloud,NL"
            ),
            r#"2026-12-01T00:00:01Z,203.0.113.200,,GET,/a;'=1+1,200,100,"'=HYPERLINK(""x""),\n@2",none,,,,,"#,
        ]
    );
    sandbox.cli(&format!("{SCAN} --export rows.xlsx")).fails_with(".csv or .jsonl");
    sandbox.cli("scan rows.jsonl --export rows.jsonl").fails_with("overwrite");
}

mod corpus {
    use super::*;

    /// The rows of the export give each request's verdict and network; the rest is cut from the lines.
    #[test]
    #[ignore = "needs the corpus"]
    fn the_tables_of_the_real_logs_agree_with_a_naive_count() {
        let sandbox = Sandbox::default();
        let table = lab::corpus("networks/ip2asn-combined.tsv.gz");
        for log in ["elastic-apache-2015", "advertools-nginx-2021"] {
            let log = lab::corpus(&format!("logs/{log}.log"));
            let scan =
                format!("scan {} --offline --no-dns --networks {}", log.display(), table.display());
            let (report, export) =
                (sandbox.json(&scan), sandbox.cli(&format!("{scan} --export -")).success());
            let text = String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned();
            let lines = text.lines().filter(|line| line.contains(" +0000] \""));
            let (mut counts, mut total) = (ExactCounts::default(), 0);
            for (line, row) in lines.zip(export.lines()) {
                let (row, parts): (Value, Vec<&str>) =
                    (serde_json::from_str(row).unwrap(), line.split('"').collect());
                let bytes = parts[2].split(' ').nth(2).unwrap().parse().unwrap_or(0);
                total += bytes;
                if row["verdict"] == "verified" {
                    continue;
                }
                counts.add("addresses", line.split(' ').next().unwrap(), bytes);
                counts.add("agents", if parts[5] == "-" { "" } else { parts[5] }, bytes);
                for (table, key) in [("networks", "asn"), ("countries", "country")] {
                    if !row[key].is_null() {
                        counts.add(table, row[key].to_string().trim_matches('"'), bytes);
                    }
                }
            }
            assert_eq!(report["bytes"], total);
            for (table, key) in [
                ("addresses", "address"),
                ("agents", "agent"),
                ("networks", "asn"),
                ("countries", "country"),
            ] {
                assert_eq!(counts.check(&report, table, key), 0);
            }
        }
    }
}
