//! The report's two questions: who loads the site, and what did Google get?

use lab::{BROWSER, GOOGLEBOT, Sandbox, swarm::address, traffic::Hit};
use serde_json::{Value, json};

use crate::report::{SCAN, with_log};

const DAY: u32 = 86_400;
const GPTBOT: &str = "Mozilla/5.0 (compatible; GPTBot/1.2)";
/// With this, the fixture's addresses verify that crawler too.
const GPTBOT_LIST: &str = "--list openai-gptbot=google.txt";

fn times(count: usize, hit: Hit) -> impl Iterator<Item = Hit> {
    std::iter::repeat_n(hit, count)
}

fn googlebot(day: u32, target: &str, status: u16) -> Hit {
    Hit { status, ..Hit::new(day * DAY, "192.0.2.5", target, GOOGLEBOT) }
}

/// Each has an address and a page of its own.
fn visitors(count: u32) -> impl Iterator<Item = Hit> {
    (0..count)
        .map(|number| Hit::new(number % DAY, &address(number), &format!("/{number}"), BROWSER))
}

fn commands(report: &Value) -> Vec<&str> {
    let steps = report["next_steps"].as_array().unwrap().iter();
    steps.filter_map(|step| step["command"].as_str()).collect()
}

/// The text and the page.
fn both_forms(sandbox: &Sandbox, options: &str) -> [String; 2] {
    let text = sandbox.cli(&format!("{SCAN} {options} --html page.html")).success();
    [text, sandbox.read("page.html")]
}

#[track_caller]
fn assert_says(reports: &[String], expected: &[&str]) {
    for report in reports {
        for part in expected {
            assert!(report.contains(part), "{part:?} in\n{report}");
        }
    }
}

#[test]
fn every_table_has_the_heaviest_by_bytes_however_few_their_requests() {
    let large =
        |address, target, agent| Hit { bytes: 7_000_000, ..Hit::new(0, address, target, agent) };
    let small = (0..60).flat_map(|number| {
        let target = format!("/{}", number % 30);
        [
            Hit::new(0, &address(number % 30), &target, &format!("Googlebot/{}", number % 30)),
            googlebot(0, &target, 200),
        ]
    });
    let sandbox = with_log(small.chain([
        large("203.0.113.9", "/film", "Googlebot/large"),
        large("192.0.2.5", "/book.pdf", GOOGLEBOT),
    ]));
    let report = sandbox.json(SCAN);
    for (table, key, name) in [
        ("addresses", "address", "203.0.113.9"),
        ("impostors", "address", "203.0.113.9"),
        ("agents", "agent", "Googlebot/large"),
        ("paths", "path", "/film"),
    ] {
        let row = &report["by_bytes"][table][0];
        assert!(row[key] == name && row["bytes"] == 7_000_000, "{row}");
        assert_eq!(report[table].as_array().unwrap().len(), 20);
        assert!(!report[table].to_string().contains(name), "{table} goes by requests");
    }
    assert_eq!(report["crawlers"][0]["paths_by_bytes"][0]["path"], "/book.pdf");
    assert_says(&both_forms(&sandbox, ""), &["/film", "Googlebot/large"]);
    assert_says(&both_forms(&sandbox, "--crawler googlebot --top 3"), &["/book.pdf", "/film"]);
}

#[test]
fn one_large_download_is_found_among_more_paths_than_are_tracked() {
    let film = Hit { bytes: 1 << 30, ..Hit::new(0, "203.0.113.9", "/film", BROWSER) };
    let long = |hit: Hit| Hit { target: format!("{:-<290}", hit.target), ..hit };
    let report = with_log([film].into_iter().chain(visitors(25_000).map(long))).json(SCAN);
    assert_eq!(report["tables"]["paths"]["exact"], false);
    assert_eq!(
        report["by_bytes"]["paths"][0],
        json!({"path": "/film", "requests": 1, "bytes": 1 << 30})
    );
}

#[test]
fn googles_errors_have_their_days_and_paths() {
    let usual = [200, 301, 302, 304, 404].into_iter();
    let sandbox =
        with_log(usual.flat_map(|status| times(9, googlebot(0, "/old", status))).chain([
            googlebot(1, "/first", 503),
            googlebot(3, "/search?q=1", 503),
            googlebot(3, "/search?q=2", 503),
        ]));
    let report = sandbox.json(SCAN);
    assert_eq!(
        report["crawlers"][0]["errors"],
        json!({
            "requests": 12,
            "days": {"2026-12-01": {"404": 9}, "2026-12-02": {"503": 1}, "2026-12-04": {"503": 2}},
            "paths": [
                {"path": "/search", "status": 503, "requests": 2},
                {"path": "/first", "status": 503, "requests": 1},
                {"path": "/old", "status": 404, "requests": 9},
            ],
            "paths_total": 3,
        })
    );
    assert_says(
        &both_forms(&sandbox, ""),
        &[
            "got 503 for 3 of its 48 requests, such as /search?q=1, on 2 days up to 2026-12-04.",
            "200 (9), 301 (9), 302 (9), 304 (9), 404 (9), 503 (3)",
        ],
    );
    let text = sandbox.cli(commands(&report)[0].trim_start_matches("bot-filter")).success();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_says(
        &[words],
        &["STATUSES 2026-12-04 2 100.0% 503 (2)", "PATH 2 503 /search 1 503 /first"],
    );
}

#[test]
fn a_flood_of_404s_does_not_hide_the_path_of_one_503() {
    let gone = (0..8000).map(|number| googlebot(0, &format!("/gone/{number}"), 404));
    let report = with_log([googlebot(0, "/broken", 503)].into_iter().chain(gone)).json(SCAN);
    assert_eq!(report["crawlers"][0]["errors"]["paths"][0]["path"], "/broken");
    assert_eq!(report["tables"]["error_paths"]["exact"], false);
}

#[test]
fn a_heavy_real_crawler_is_named_first_and_the_next_step_stops_it() {
    let sandbox = with_log(times(870, Hit::new(0, "192.0.2.5", "/", GPTBOT)).chain(visitors(130)));
    let report = sandbox.json(&format!("{SCAN} {GPTBOT_LIST} --html page.html"));
    let headline = "The heaviest by requests and by bytes is the real gptbot, with 870 requests \
                    (87.0%) and 87.00 kB (87.0%).";
    assert_eq!(report["findings"], json!([headline]));
    assert_eq!(
        report["leaders"]["by_bytes"][0],
        json!({"kind": "crawler", "crawler": "gptbot", "requests": 870, "bytes": 87_000})
    );
    let refuse = format!("bot-filter {SCAN} {GPTBOT_LIST} --policy gptbot=refuse");
    assert_eq!(commands(&report), [&refuse, "sudo bot-filter init"]);
    assert_says(&[sandbox.read("page.html")], &[headline, &refuse]);
    let replay = &sandbox.json(refuse.trim_start_matches("bot-filter"))["replay"];
    assert_eq!(replay["outcomes"]["refuse"], 870);
}

#[test]
fn no_step_is_against_a_search_crawler_or_an_allowed_address() {
    let monitor = Hit::new(0, "203.0.113.9", "/", "curl/8");
    let sandbox = with_log(times(300, googlebot(0, "/", 200)).chain(times(400, monitor)));
    let report = sandbox.json(&format!("{SCAN} --allow 203.0.113.9"));
    assert_says(&[report["findings"].to_string()], &["US; allowed), with 400 requests"]);
    assert!(commands(&report)[0].ends_with("--recipe probes,rate-cap"), "{}", report["next_steps"]);
}

#[test]
fn the_sites_own_cdn_is_not_blamed() {
    let through_the_cdn = times(900, Hit::new(0, "104.16.0.1", "/", BROWSER));
    let sandbox =
        with_log(through_the_cdn.chain(times(5, Hit::new(0, "203.0.113.9", "/", BROWSER))));
    sandbox.write("networks.tsv", "104.16.0.0\t104.16.255.255\t13335\tUS\tThe CDN\n");
    for options in ["", "--trusted-proxy cloudflare"] {
        let report = sandbox.json(&format!("{SCAN} {options}"));
        assert_eq!(
            report["findings"],
            json!([
                "The heaviest by requests and by bytes is 203.0.113.9, with 5 requests (0.6%) and 500 B (0.6%).",
                "The log hides the sender of 900 of 905 requests. It has only a proxy's address or a local one.",
            ])
        );
        assert_eq!(report["addresses"][0]["known_as"], "proxy");
        assert_says(&[report["next_steps"][0].to_string()], &["X-Forwarded-For"]);
    }
}

#[test]
fn a_refusal_that_the_site_means_is_no_finding() {
    for (agent, status, policy, is_a_finding) in [
        (GOOGLEBOT, 403, "", true),
        (GOOGLEBOT, 403, "search = 'refuse'", false),
        (GOOGLEBOT, 429, "googlebot = 'limit 1/s'", false),
        (GOOGLEBOT, 403, "googlebot = 'limit 1/s'", true),
        (GPTBOT, 403, "", false),
        (GPTBOT, 503, "gptbot = 'refuse'", true),
    ] {
        let sandbox = with_log(times(200, Hit { status, ..Hit::new(0, "192.0.2.5", "/", agent) }));
        sandbox.configure(&format!("[policy]\n{policy}"));
        let report = sandbox.json(&format!("{SCAN} {GPTBOT_LIST}"));
        let said = format!("{} {}", report["findings"], report["next_steps"]);
        assert_eq!(said.contains(" got "), is_a_finding, "{policy}: {said}");
        assert!(!said.contains("--policy"), "{said}");
        assert_eq!(report["crawlers"][0]["errors"]["requests"], 200);
    }
}

#[test]
fn a_filtered_report_names_its_filter_and_its_files() {
    let impostor = Hit::new(0, "203.0.113.9", "/", GOOGLEBOT);
    let claims = times(150, impostor).chain(times(50, googlebot(0, "/", 200)));
    let sandbox = with_log(claims.chain(visitors(9800)));
    let reports = both_forms(&sandbox, "--crawler googlebot");
    assert_says(
        &reports,
        &[
            "only what --crawler googlebot selects: 200 of 10,000 requests in the log",
            "Read 10,000 lines of log (combined)",
            "150 requests (75.0% of the selection, 1.5% of the log)",
            "The selected traffic",
        ],
    );
    assert_says(&reports[1..], &["<h1>Who loads this site (--crawler googlebot)</h1>"]);
    assert!(
        reports.iter().all(|report| !report.contains("All traffic") && !report.contains("--block"))
    );
    assert_eq!(
        sandbox.json(&format!("{SCAN} --until 2026-12-01 --crawler googlebot"))["filter"],
        json!({
            "flags": "--crawler googlebot --until 2026-12-01T23:59:59Z",
            "whole_log": {"requests": 10_000, "bytes": 1_000_000},
        })
    );
}

#[test]
fn an_impostor_is_also_a_browser_even_if_the_filter_leaves_those_requests_out() {
    let sandbox =
        with_log([GOOGLEBOT, BROWSER].map(|agent| Hit::new(0, "203.0.113.9", "/", agent)));
    let report = sandbox.json(&format!("{SCAN} --crawler googlebot"));
    assert!(
        report["requests"] == 1 && report["impostors"][0]["browser_traffic"] == true,
        "{report}"
    );
}

#[test]
fn a_next_step_is_short_and_repeats_no_output_file_or_secret() {
    let sandbox = with_log(visitors(1));
    for name in ["log.1", "log.2", "log.3"] {
        sandbox.write(name, sandbox.read("log"));
    }
    let options = "--offline --list 'bing=https://lists.invalid/?key=secret'";
    let outputs = "--html=page.html --export rows.csv";
    let report = sandbox.json(&format!("scan log log.1 log.2 log.3 {options} {outputs}"));
    assert_eq!(
        commands(&report)[0],
        "bot-filter scan log* --offline --list 'bing=https://…' --recipe probes,rate-cap"
    );
    assert_says(
        &[sandbox.read("page.html")],
        &["log and 3 more files", "log, log.1, log.2, log.3."],
    );
    assert!(commands(&sandbox.json("scan log log.1 --offline"))[0].contains("scan log log.1 --"));
}

#[test]
fn a_chart_shows_all_of_a_long_log_and_says_which_strays_it_leaves_out() {
    let sandbox = with_log([]);
    let on = |date: String| googlebot(0, "/", 503).combined().replace("01/Dec/2026", &date);
    let first = jiff::civil::date(2026, 1, 1);
    let days = first.series(jiff::Span::new().days(1)).take(300);
    let log: String = days.map(|day| on(day.strftime("%d/%b/%Y").to_string())).collect();
    sandbox.write("log", on("01/Jan/1970".into()) + &log);
    assert_eq!(sandbox.json(SCAN)["timeline"]["period_seconds"], 7 * DAY);
    let [_, page] = both_forms(&sandbox, "");
    for (part, charts) in [
        ("In all: 300 requests", 2),
        ("In all: 300 errors", 1),
        ("The chart leaves out 1 request dated 1970-01-01", 2),
        ("The chart leaves out 1 error dated 1970-01-01", 1),
        ("<figcaption>Requests per 7 days", 1),
        ("<figcaption>Requests per 4 days", 1),
    ] {
        assert_eq!(page.matches(part).count(), charts, "{part}");
    }
}

#[test]
fn a_chart_says_how_many_requests_have_no_time() {
    let sandbox = with_log(visitors(3));
    sandbox.write("untimed", r#"{"remote_addr":"203.0.113.9","http_user_agent":"curl/8"}"#);
    let [_, page] = both_forms(&sandbox, "untimed");
    assert_says(&[page], &["In all: 3 requests", "leaves out 1 request with no known time"]);
}

#[test]
fn long_text_is_cut_between_characters_and_ends_in_an_ellipsis() {
    let (long, rule) =
        (format!("/{}", "語".repeat(900)), "[[rule]]\nname = 'no'\naction = 'refuse'");
    let sandbox =
        with_log([Hit::new(0, "203.0.113.9", &long, &long[1..]), googlebot(0, &long, 503)]);
    sandbox.configure(rule);
    let report = sandbox.json(&format!("{SCAN} --replay"));
    let (crawler, client) = (&report["crawlers"][0], &report["replay"]["clients"][0]);
    for text in [
        &report["paths"][0]["path"],
        &report["agents"][0]["agent"],
        &report["turned_away"][0]["example"],
        &crawler["paths"][0]["path"],
        &crawler["errors"]["paths"][0]["path"],
        &client["example"],
        &client["user_agent"],
    ] {
        assert!(text.as_str().unwrap().ends_with("語…"), "{text}");
    }
    sandbox.write("log", long);
    sandbox.cli(SCAN).fails_with("語…");
}

#[test]
fn one_request_and_none_read_well() {
    assert_says(
        &both_forms(&with_log([googlebot(0, "/a", 503)]), ""),
        &["got 503 for its only request, /a, on 2026-12-01."],
    );
    assert_says(
        &both_forms(&with_log([Hit::new(0, "203.0.113.9", "/", GOOGLEBOT)]), "--replay"),
        &["One client would have been hit.", "The only request (100.0%) would have been stopped"],
    );
    for options in ["", "--replay", "--crawler googlebot"] {
        let reports = both_forms(&with_log([]), options);
        assert_says(&reports, &["The log is empty", "name its older files too"]);
        assert!(reports.iter().all(|report| !report.contains("REQUESTS")), "{reports:?}");
    }
    assert_says(
        &both_forms(&with_log(visitors(1)), "--crawler bingbot"),
        &["No request in the log is selected by --crawler bingbot."],
    );
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn the_2015_logs_largest_path_has_few_requests() {
        let sandbox = with_log([]);
        sandbox.write("log", std::fs::read(lab::corpus("logs/elastic-apache-2015.log")).unwrap());
        let lines = sandbox.read("log");
        let of_the_path = lines.lines().filter(|line| line.contains("\"GET /misc/sample.log"));
        let bytes: u64 =
            of_the_path.map(|line| line.split(' ').nth(9).unwrap().parse().unwrap_or(0)).sum();
        // The fixture's list verifies nobody in this log, so the table leaves nothing out.
        let row = &sandbox.json(SCAN)["by_bytes"]["paths"][0];
        assert!(row["path"] == "/misc/sample.log" && row["bytes"] == bytes, "{row}");
        let list = lab::corpus("lists/google-common-crawlers.json");
        let reports = both_forms(&sandbox, &format!("--list google-common={}", list.display()));
        assert_says(
            &reports,
            &["One path, /misc/sample.log, took 1.25 GB (45.5%) in 23 requests."],
        );
    }
}
