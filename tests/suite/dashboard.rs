//! The Grafana dashboard's queries, against a real Prometheus that scrapes the daemon.

use std::net::TcpStream;

use lab::{
    BROWSER, GOOGLE_RANGES, GOOGLEBOT, Lab, ListServer, Outcome, Reply, Site, eventually,
    google_format, http::check,
};
use serde_json::Value;

const PROMETHEUS: &str = "127.0.0.1:9090";
const CONFIG: &str = "
global: { scrape_interval: 200ms }
scrape_configs:
  - job_name: bot-filter
    static_configs: [{ targets: ['127.0.0.1:9812'] }]
";

fn promtool(lab: &Lab, arguments: &[&str]) -> String {
    Outcome::of(lab.program("promtool").arg("query").args(arguments), b"").success()
}

/// The values that a query gives, with Grafana's variables filled in.
fn values(lab: &Lab, query: &str) -> Vec<String> {
    let query = query.replace("$instance", ".*");
    let query = query.replace("$__rate_interval", "1m").replace("$__range", "6h");
    let server = format!("http://{PROMETHEUS}");
    let samples: Vec<Value> =
        serde_json::from_str(&promtool(lab, &["instant", "-o", "json", &server, &query])).unwrap();
    samples.iter().map(|sample| sample["value"][1].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "needs root"]
fn every_panel_has_data() {
    let (lab, lists, _site) = (Lab::enter(), ListServer::start(), Site::open(443));
    let url = lists.set("/google.json", Reply::ok(google_format(GOOGLE_RANGES)));
    let _daemon = lab.run(&format!(
        "--iface web0 --listen 127.0.0.1:9811 --metrics 127.0.0.1:9812 --no-dns --recipe probes,git-forge \
         --list google-common={url} --fleet redis://127.0.0.1:1"
    ));
    lab.cli("lists update google-common").success();
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &[]).status, 200);
    assert_eq!(check("203.0.113.9", GOOGLEBOT, &[]).status, 403);
    assert_eq!(check("198.51.100.7", BROWSER, &["X-Forwarded-Uri: /.env"]).status, 403);
    let bad_signature = ["Signature: x", "Signature-Input: x", "Signature-Agent: x"];
    assert_eq!(check("203.0.113.10", BROWSER, &bad_signature).status, 200);
    eventually("the ban", || lab.is_dropped("198.51.100.7", 443));

    lab.write("prometheus.yml", CONFIG);
    let _prometheus = lab.spawn(lab.program("prometheus").args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=samples",
        &format!("--web.listen-address={PROMETHEUS}"),
    ]));
    eventually("Prometheus", || {
        let ready = |stream| lab::http::request(stream, "GET /-/ready", &[]).status == 200;
        TcpStream::connect(PROMETHEUS).is_ok_and(ready)
    });
    eventually("two scrapes", || {
        !values(&lab, "count_over_time(bot_filter_bans[1m]) > 1").is_empty()
    });

    let dashboard: Value =
        serde_json::from_str(include_str!("../../packaging/dashboard.json")).unwrap();
    let mut figures = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let found = values(&lab, target["expr"].as_str().unwrap());
            assert!(!found.is_empty(), "{} is empty", panel["title"]);
            if panel["type"] == "stat" {
                figures.extend(found);
            }
        }
    }
    // The top row shows no fault, and one ban.
    assert_eq!(figures, ["0", "0", "0", "0", "0", "0", "0", "1"]);

    let hosts = &dashboard["templating"]["list"][1]["query"];
    assert_eq!(hosts, "label_values(bot_filter_bans, instance)");
    let server = format!("http://{PROMETHEUS}");
    let found = promtool(&lab, &["labels", "--match=bot_filter_bans", &server, "instance"]);
    assert_eq!(found.trim(), "127.0.0.1:9812");
}
