//! Log files as people have them: rotated, compressed, cut off and in their own formats.

use std::net::UdpSocket;

use lab::{GOOGLEBOT, Outcome, Sandbox, traffic};
use serde_json::{Value, json};

use crate::scan::{SCAN, line};

fn compressed(sandbox: &Sandbox, program: &str, name: &str) -> Vec<u8> {
    Outcome::of(sandbox.program("sh").args(["-c", &format!("{program} <{name} >packed")]), b"")
        .success();
    std::fs::read(sandbox.path("packed")).unwrap()
}

#[test]
#[ignore = "needs xz, zstd and bzip2"]
fn every_compression_gives_the_same_report() {
    let sandbox = Sandbox::default();
    sandbox.write("log", traffic::week(5000, 100).map(|hit| hit.combined()).collect::<String>());
    let scan =
        |log: &[u8]| Outcome::of(&mut sandbox.command(&format!("{SCAN} --json")), log).json();
    let plain = scan(sandbox.read("log").as_bytes());
    assert_eq!(plain["requests"], 5000);
    for program in ["gzip", "zstd", "xz", "bzip2"] {
        let packed = compressed(&sandbox, program, "log");
        assert_eq!(scan(&packed), plain, "{program}");
        assert_eq!(scan(&packed.repeat(2))["requests"], 10_000, "{program}, twice over");
    }
}

#[test]
fn a_bad_file_is_a_warning_while_another_can_be_read() {
    let sandbox = Sandbox::default();
    sandbox.write("good", traffic::week(5000, 100).map(|hit| hit.combined()).collect::<String>());
    let whole = compressed(&sandbox, "gzip", "good");
    sandbox.write("cut.gz", &whole[..whole.len() / 2]);
    sandbox.write("empty", "");
    sandbox.write("prose", "not a log\n");
    let report = sandbox.json(&format!("{SCAN} empty cut.gz prose . good"));
    assert!((6000..9000).contains(&report["requests"].as_u64().unwrap()), "{report}");
    assert_eq!(report["skipped"], 1);
    assert_eq!(
        (&report["formats"]["good"], &report["formats"]["empty"]),
        (&json!("combined"), &Value::Null)
    );
    let warnings = report["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    for (warning, start) in
        warnings.iter().zip(["cut.gz is cut off", "prose has no line", ". is a folder"])
    {
        assert!(warning.as_str().unwrap().starts_with(start), "{warning}");
    }
    assert!(sandbox.cli(&format!("{SCAN} empty")).success().contains("The log is empty"));
    sandbox.cli(&format!("{SCAN} empty prose")).fails_with("--format");
    sandbox.write("packed.zip", "PK\x03\x04\0\0");
    sandbox.cli(&format!("{SCAN} packed.zip")).fails_with("zip");
    sandbox.cli(&format!("{SCAN} good missing")).fails_with("missing");
}

#[test]
fn a_log_with_two_readings_waits_for_its_format() {
    let sandbox = Sandbox::default();
    sandbox.write("log", line("203.0.113.9 192.0.2.5", "/", 200, GOOGLEBOT));
    sandbox
        .cli(&format!("{SCAN} log"))
        .fails_with("--format '$remote_addr $http_x_forwarded_for - ");
    let format = r#"'%h %{X-Forwarded-For}i %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'"#;
    assert_eq!(sandbox.json(&format!("{SCAN} log --format {format}"))["verdicts"]["impostor"], 1);
}

#[test]
fn a_warning_names_what_a_log_lacks_and_the_fix() {
    let sandbox = Sandbox::default();
    let traefik =
        line("192.0.2.5", "/", 200, "-").replace('\n', " 1 \"a@file\" \"http://b\" 2ms\n");
    let json = r#"{"ip":"192.0.2.5","agent":"Googlebot","answer":{"code":403}}"#;
    for (log, options, expected) in [
        (traefik, "", "accessLog.fields.headers.names.User-Agent"),
        (line("192.0.2.5", "/", 200, "https://example.com/"), "", "mostly URLs"),
        (
            line("104.16.0.1", "/", 200, GOOGLEBOT),
            "--trusted-proxy cloudflare",
            "no forwarded chain",
        ),
        (line("192.0.2.5", "/", 200, GOOGLEBOT), "--host example.com", "no host field"),
        (line("192.0.2.5", "/", 200, GOOGLEBOT), "--iface nope", "ignores --iface"),
        (line("192.0.2.5", "/", 200, "example.com"), "", "mostly addresses or hosts"),
        (line("203.0.113.9, 192.0.2.5", "/", 200, GOOGLEBOT), "", "can forge"),
        (
            line("192.0.2.5", "/", 200, GOOGLEBOT).replace(" 100 ", " 0.003 100 "),
            "",
            "no bytes field",
        ),
        (
            line("104.16.0.1", "/", 200, GOOGLEBOT).replace('\n', " \"192.0.2.5:80\"\n"),
            "--trusted-proxy cloudflare",
            "no forwarded chain",
        ),
        (json.replace("\"agent", "\"peer\":\"203.0.113.9\",\"agent"), "", "--ip-key"),
        (json.into(), "--field host=typo", "typo"),
        (json.into(), "", "--field status=KEY"),
    ] {
        sandbox.write("log", log);
        let warnings = sandbox.json(&format!("{SCAN} log {options}"))["warnings"].to_string();
        assert!(warnings.contains(expected), "{warnings}");
    }
    let report = sandbox.json(&format!("{SCAN} log --field status=answer.code"));
    assert_eq!(report["crawlers"][0]["statuses"], json!({"403": 1}));
}

#[test]
fn a_line_that_is_not_whole_is_counted_and_shown_with_its_number() {
    let sandbox = Sandbox::default();
    let [first, second] = ["192.0.2.5", "203.0.113.9"].map(|peer| line(peer, "/", 200, "curl/8"));
    let (start, end) = first.split_at(20);
    let log = [("P", &*format!("{start}\n")), ("F", end), ("F", &format!("{start}{second}"))]
        .map(|(mark, text)| format!("2026-01-01T00:00:00Z stdout {mark} {text}"));
    sandbox.write("log", log.concat());
    let report = sandbox.json(&format!("{SCAN} log"));
    assert_eq!([&report["requests"], &report["skipped"]], [1, 1]);
    assert!(report["warnings"].to_string().contains("1 line left out"), "{report}");
    let shown = sandbox.cli(&format!("{SCAN} log --show-skipped"));
    assert!((shown.stdout + &shown.stderr).contains("log:3: (not one whole line)"));
}

#[test]
fn an_output_never_replaces_a_log() {
    let sandbox = Sandbox::default();
    for name in ["access.json", "access.json.1"] {
        sandbox.write(name, r#"{"ip":"192.0.2.5"}"#);
    }
    for flag in ["--html", "--export"] {
        sandbox
            .cli(&format!("{SCAN} {flag} access.json access.json.1"))
            .fails_with("did not write");
        for _ in 0..2 {
            sandbox.cli(&format!("{SCAN} {flag} out{flag}.json access.json")).success();
        }
    }
}

#[test]
fn a_heading_applies_to_every_later_block() {
    let sandbox = Sandbox::default();
    let log = [
        "#Fields: c-ip s-ip cs(User-Agent)\n".into(),
        "192.0.2.5 203.0.113.9 Googlebot\n".repeat(20_000),
        "#Fields: s-ip c-ip cs(User-Agent)\n".into(),
        "192.0.2.5 203.0.113.9 Googlebot\n".repeat(40_000),
    ];
    sandbox.write("log", log.concat());
    let verdicts = &sandbox.json(&format!("{SCAN} log"))["verdicts"];
    assert_eq!([&verdicts["verified"], &verdicts["impostor"]], [20_000, 40_000]);
}

#[test]
fn a_resolver_that_never_answers_is_soon_left_alone() {
    let (sandbox, silent) = (Sandbox::default(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let claim =
        |host: u32| line(&format!("11.0.{}.{}", host / 256, host % 256), "/", 200, "YandexBot/3");
    sandbox.write("log", (0..1000).map(claim).collect::<String>());
    let report =
        sandbox.json(&format!("scan log --offline --resolver {}", silent.local_addr().unwrap()));
    assert_eq!(report["verdicts"]["unknown"], 1000);
    assert!(report["warnings"][0].as_str().unwrap().contains("DNS does not answer"));
    silent.set_nonblocking(true).unwrap();
    let (mut query, mut names) = ([0; 512], std::collections::HashSet::new());
    while let Ok(length) = silent.recv(&mut query) {
        names.insert(query[12..length].to_ascii_lowercase());
    }
    assert!((1..200).contains(&names.len()), "{}", names.len());
}

mod corpus {
    use super::*;

    fn rows(arguments: &str) -> Result<Vec<Value>, String> {
        let list = lab::corpus("lists/google-common-crawlers.json");
        let list = format!("--list google-common={}", list.display());
        let outcome = Sandbox::default().cli(&format!("{SCAN} {list} --export - {arguments}"));
        if outcome.code != 0 {
            return Err(outcome.stderr);
        }
        Ok(outcome.stdout.lines().map(|row| serde_json::from_str(row).unwrap()).collect())
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn every_log_from_the_field_gives_its_expected_result() {
        let cases = std::fs::read_to_string(lab::corpus("field/expected.tsv")).unwrap();
        let cases: Vec<&str> = cases.lines().filter(|case| case.starts_with("logs/")).collect();
        assert!(!cases.is_empty());
        for case in cases {
            let [file, options, format, expected] = case.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{case}")
            };
            let check = |rows: Vec<Value>| {
                let result = |row: &Value| match row["verdict"].as_str().unwrap() {
                    "none" => "1 none".into(),
                    "verified" => {
                        format!("verified {} with status {}", row["address"], row["status"])
                    }
                    verdict => format!("{verdict} {}", row["address"]),
                };
                let mut found: Vec<String> = rows.iter().map(result).collect();
                found.extend(
                    expected
                        .contains("target")
                        .then(|| format!("the target is {}", rows[0]["target"])),
                );
                assert_eq!(found.join("; ").replace('"', ""), expected, "{file}");
            };
            let arguments = format!("{} {options}", lab::corpus("field").join(file).display());
            match rows(&arguments) {
                Ok(rows) => check(rows),
                Err(message) => {
                    assert!(!format.is_empty() && message.contains("--format '"), "{message}");
                }
            }
            if !format.is_empty() {
                check(rows(&format!("{arguments} --format '{format}'")).unwrap());
            }
        }
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn awkward_logs_give_the_right_requests() {
        let thrice = ["verified"; 3].join("; ");
        for (file, options, columns, expected) in [
            ("cri-split.log", "", "address", "203.0.113.9"),
            (
                "caddy-client-ip.log",
                "--trusted-proxy 172.64.0.0/13",
                "verdict address",
                "impostor 203.0.113.9",
            ),
            ("caddy-error.log", "", "status", "502"),
            ("hap-zone.log", "", "time status bytes", "2026-12-29T10:00:00Z 200 512"),
            ("iis.log", "--trusted-proxy 10.0.0.0/8", "verdict", &thrice),
            ("azure.log", "", "verdict", "verified; impostor; none"),
            ("bunkerweb-docker.log", "--host example.org", "status", "403; 200; 200"),
            ("gcp-array.json", "", "status", "200; 200"),
        ] {
            let path = lab::corpus("field-rules").join(file);
            let rows = rows(&format!("{} {options}", path.display())).unwrap();
            let cells = |row: &Value| {
                columns
                    .split(' ')
                    .map(|column| row[column].to_string())
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let found: Vec<String> = rows.iter().map(cells).collect();
            assert_eq!(found.join("; ").replace('"', ""), expected, "{file}");
        }
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn other_projects_samples_are_read() {
        for (file, requests, first) in [
            ("aws-alb-crowdsec", 14, "192.168.1.10 www.example.com:80 / 200 366 curl/7.46.0"),
            (
                "aws-cloudfront-crowdsec",
                2,
                "1.2.3.4 hub-cdn.crowdsec.net /testseb?query_param=42 400 703 curl/7.81.0",
            ),
            ("caddy-compose-lnav", 4, "172.19.0.1 localhost /"),
            ("cloudflare-lnav", 1, "87.226.160.250 www.ripe.net / 301 570"),
            ("docker-crowdsec", 3, "192.168.61.205 null / 200 13 Mozilla/5.0 (X11;"),
            (
                "envoy-crowdsec",
                10,
                "10.0.0.12 www.example.com /assets/image.webp 200 121258 Mozilla/4.0",
            ),
            (
                "nginx-proxy-manager-crowdsec",
                12,
                "1.2.3.4 openresty.local /sdfdsf 404 192 Mozilla/5.0 (X11;",
            ),
            (
                "w3c-lnav",
                210,
                "157.55.39.146 null /robots.txt 404 1405 Mozilla/5.0 (compatible; bingbot/2.0; +http://",
            ),
        ] {
            let rows = rows(&lab::corpus(&format!("log-formats/{file}.log")).display().to_string())
                .unwrap();
            let columns = ["address", "host", "target", "status", "bytes", "user_agent"];
            let found =
                columns.map(|column| rows[0][column].to_string()).join(" ").replace('"', "");
            assert!(found.starts_with(first), "{file}: {found}");
            assert_eq!(rows.len(), requests, "{file}");
        }
    }
}
