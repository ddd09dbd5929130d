use std::{fmt::Write as _, io::Write};

use lab::{BROWSER, GOOGLEBOT, Outcome, Sandbox};
use serde_json::json;

pub const SCAN: &str = "scan --offline --no-dns";

pub fn line(address: &str, target: &str, status: u16, agent: &str) -> String {
    format!(
        "{address} - - [17/May/2015:10:05:03 +0000] \"GET {target} HTTP/1.1\" {status} 100 \"-\" \"{agent}\"\n"
    )
}

fn sample() -> String {
    [
        line("192.0.2.5", "/", 200, GOOGLEBOT),
        line("192.0.2.5", "/broken", 503, GOOGLEBOT),
        line("203.0.113.9", "/", 200, GOOGLEBOT),
        line("203.0.113.9", "/Googlebot", 200, BROWSER).replace("\"-\"", "\"Googlebot/2.1\""),
        line("203.0.113.10", "/", 200, GOOGLEBOT),
    ]
    .concat()
}

#[test]
fn the_report_counts_claims_impostors_and_errors() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "log",
        sample() + "nonsense\n" + &"x".repeat(70_000) + &line("192.0.2.5", "/", 200, GOOGLEBOT),
    );
    let outcome = sandbox.cli(&format!("{SCAN} log --json --show-skipped"));
    let report = outcome.json();
    assert_eq!((&report["lines"], &report["skipped"]), (&json!(7), &json!(2)));
    assert_eq!(
        report["verdicts"],
        json!({"none": 1, "verified": 2, "impostor": 2, "unknown": 0, "exempt": 0})
    );
    assert_eq!(report["crawlers"][0]["bytes"]["impostor"], 200);
    assert_eq!(
        [0, 1].map(|row| report["impostors"][row]["browser_traffic"] == true),
        [true, false]
    );
    assert_eq!(
        report["turned_away"],
        json!([{"crawler": "googlebot", "status": 503, "requests": 1, "example": "/broken"}])
    );
    assert!(
        outcome.stderr.contains("log:6: nonsense") && outcome.stderr.contains("log:7: (longer")
    );
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::default();
    let scan =
        |log: &[u8]| Outcome::of(&mut sandbox.command(&format!("{SCAN} - --json")), log).success();
    let zip = |part: &str| {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipped.write_all(part.as_bytes()).unwrap();
        zipped.finish().unwrap()
    };
    let clean = sample();
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        clean.replace('\n', " \"-\" 0.003 upstream=a\n").into_bytes(),
        clean
            .replace("\"-\"", "\"caf? \\\"x\\\"\"")
            .bytes()
            .map(|byte| if byte == b'?' { 0xe9 } else { byte })
            .collect(),
        clean.lines().flat_map(|line| format!("example.com:443 {line}\n").into_bytes()).collect(),
        [zip(&clean[..200]), zip(&clean[200..])].concat(),
    ] {
        assert_eq!(scan(&variant), scan(clean.as_bytes()), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_export_that_nobody_reads_ends_quietly_unless_it_costs_the_page() {
    let sandbox = Sandbox::default();
    sandbox.write("log", sample().repeat(2000));
    for (flags, code) in [("", 0), ("--replay", 0), ("--html page.html", 2)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut scan = sandbox.command(&format!("{SCAN} log --export - {flags}"));
        let ended = scan.stdout(writer).output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert_eq!(ended.status.code(), Some(code), "{flags}: {said}");
        assert_eq!(said.contains("page.html was not written"), code != 0, "{flags}: {said}");
    }
}

#[test]
fn an_export_to_standard_output_says_how_many_lines_it_lacks() {
    let sandbox = Sandbox::default();
    let sound = line("203.0.113.9", "/", 200, "curl/8");
    for (damaged, is_warned) in [("", false), ("damage\n", true)] {
        sandbox.write("log", format!("{sound}{damaged}{sound}"));
        let exported = sandbox.cli(&format!("{SCAN} log --export -"));
        assert_eq!(exported.stderr.contains("1 of the lines"), is_warned, "{}", exported.stderr);
        assert_eq!(exported.success().lines().count(), 2);
    }
}

#[test]
fn a_request_with_no_status_still_counts() {
    let sandbox = Sandbox::default();
    sandbox.write("log", line("203.0.113.9", "/", 200, GOOGLEBOT).replace("200 100", "- -"));
    assert_eq!(sandbox.json(&format!("{SCAN} log"))["verdicts"]["impostor"], 1);
}

#[test]
fn a_log_that_cannot_answer_says_why_first() {
    let sandbox = Sandbox::default();
    let through_cdn = line("104.16.0.1", "/", 200, GOOGLEBOT).replace('\n', " \"192.0.2.5\"\n");
    for (log, cause) in [
        (line("172.17.0.1", "/", 200, GOOGLEBOT), "local"),
        (line("192.0.2.5", "/", 200, "").replace(" \"-\" \"\"", ""), "no User-Agent in any line"),
        (line("192.0.2.5", "/", 200, "-"), "no User-Agent in any line"),
        (r#"{"ip":"192.0.2.5","ua":"Googlebot"}"#.into(), "--user-agent-key"),
        (through_cdn, "--trusted-proxy cloudflare"),
    ] {
        sandbox.write("log", log);
        let report = sandbox.cli(&format!("{SCAN} log")).success();
        assert!(report.lines().next().unwrap().contains(cause), "{report}");
    }
    assert_eq!(
        sandbox.json(&format!("{SCAN} log --trusted-proxy cloudflare"))["verdicts"]["verified"],
        1
    );
    sandbox.write("log", r#"{"from":{"host":"192.0.2.5"},"ua":"Googlebot"}"#);
    sandbox.cli(&format!("{SCAN} log")).fails_with("--ip-key");
    assert_eq!(
        sandbox.json(&format!("{SCAN} log --ip-key from.host --user-agent-key ua"))["verdicts"]["verified"],
        1
    );
    sandbox.cli(&format!("{SCAN} log --html ./log")).fails_with("overwrite");
    sandbox.write("log", sample().replace('\n', "\r"));
    sandbox.cli(&format!("{SCAN} log --show-skipped")).fails_with("LF line ends");
}

#[test]
fn markup_and_escapes_stay_text() {
    let sandbox = Sandbox::default();
    sandbox.write("log", line("192.0.2.5", "/<script>\x1b[2J\u{9b}", 403, GOOGLEBOT) + "\x1b[2J\n");
    for options in ["--html page.html --show-skipped", "--json"] {
        let outcome = sandbox.cli(&format!("{SCAN} log {options}"));
        let shown = outcome.stdout + &outcome.stderr + &sandbox.read("page.html");
        assert!(shown.contains("&lt;script&gt;") && !shown.contains(['\x1b', '\u{9b}']), "{shown}");
    }
    assert_eq!(sandbox.read("page.html").matches("<script").count(), 1, "only its own");
}

#[test]
fn the_loudest_impostor_is_found_among_more_addresses_than_are_tracked() {
    let sandbox = Sandbox::default();
    let mut log = String::new();
    for index in 0..120_000_u32 {
        let address = if index % 1000 == 0 { 0xcb00_7109 } else { 0x0b00_0000 + index };
        write!(
            log,
            "{}",
            line(&std::net::Ipv4Addr::from(address).to_string(), "/", 200, "Googlebot")
        )
        .unwrap();
    }
    sandbox.write("log", log);
    let report = sandbox.json(&format!("{SCAN} log"));
    assert_eq!([&report["verdicts"]["impostor"], &report["impostors_total"]], [120_000, 119_881]);
    assert_eq!(
        (&report["impostors"][0]["address"], &report["impostors"][0]["requests"]),
        (&json!("203.0.113.9"), &json!(120))
    );
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn the_2015_log_has_four_googlebot_impostors() {
        let [log, list] =
            ["logs/elastic-apache-2015.log", "lists/google-common-crawlers.json"].map(lab::corpus);
        let report = Sandbox::default().json(&format!(
            "{SCAN} {} --list google-common={}",
            log.display(),
            list.display()
        ));
        let family = report["crawlers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["crawler"].as_str().unwrap().starts_with("googlebot"));
        let counts = ["verified", "impostor"]
            .map(|verdict| family.clone().map(|row| row[verdict].as_u64().unwrap()).sum::<u64>());
        assert_eq!(
            (&report["lines"], &report["skipped"], counts),
            (&json!(10_000), &json!(0), [539, 4])
        );
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn every_request_in_every_log_is_read() {
        for log in lab::corpus_files("logs") {
            let outcome =
                Sandbox::default().cli(&format!("{SCAN} {} --show-skipped", log.display()));
            // One log has a gzip file in its middle, and one a line of nginx's error log.
            let mut skipped_text = outcome
                .stderr
                .lines()
                .filter(|line| !line.contains('\u{fffd}') && !line.contains(" [error] "));
            assert!(
                outcome.code == 0 && !skipped_text.any(|line| line.contains("HTTP/")),
                "{outcome:#?}"
            );
        }
    }
}
