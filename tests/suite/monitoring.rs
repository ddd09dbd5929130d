//! `top`, `stats --watch`, the metrics, the log and `doctor`.

use std::net::TcpStream;

use lab::{
    GOOGLEBOT, Lab, Outcome, Process, Site,
    dns_server::DnsServer,
    eventually,
    http::{check, request},
    sh,
};

fn busy_daemon(lab: &Lab, options: &str) -> Process {
    let (daemon, _site) =
        (lab.listen(&format!("--iface web0 --no-dns {options}")), Site::open(443));
    assert!(lab.echoes("192.0.2.5", 443) && check("203.0.113.9", GOOGLEBOT, &[]).status == 403);
    lab.cli("ban 198.51.100.7 --for 1h --note 'bad\x1b[2J'").success();
    daemon
}

#[test]
#[ignore = "needs root"]
fn metrics_are_valid_name_no_client_and_feed_the_alerts() {
    let lab = Lab::enter();
    let options = "--metrics 127.0.0.1:9812 --log-format json --recipe git-forge";
    let mut daemon = busy_daemon(&lab, &format!("{options} --policy 'search=limit 1/h'"));
    assert_eq!([(); 2].map(|()| check("192.0.2.5", GOOGLEBOT, &[]).status), [200, 429]);
    let metrics = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /metrics", &[]).body;
    for line in [
        r#"bot_filter_packets_total{source="google-common",action="pass"} 1"#,
        r#"bot_filter_requests_total{crawler="googlebot",verdict="impostor",action="refuse"} 1"#,
        r#"bot_filter_attached{interface="web0"} 1"#,
        "bot_filter_bans 1",
        r#"bot_filter_search_refusals_total{crawler="googlebot",action="limit"} 1"#,
        r#"bot_filter_search_refusals_total{crawler="googlebot",action="refuse"} 0"#,
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} in {metrics}");
    }
    assert!(!metrics.contains("203.0.113") && !metrics.contains("Mozilla"));
    let lint = Outcome::of(lab.program("promtool").args(["check", "metrics"]), metrics.as_bytes());
    assert!(!lint.stderr.contains("parsing error"), "{lint:?}");

    let packaging = format!("{}/../packaging", env!("CARGO_MANIFEST_DIR"));
    sh(&format!("cd {packaging}; promtool test rules alerts.test.yml"));
    let rules = std::fs::read_to_string(format!("{packaging}/alerts.yml")).unwrap();
    let used = rules
        .split(|each: char| !each.is_ascii_lowercase() && each != '_')
        .filter(|word| word.starts_with("bot_filter_"));
    used.filter(|name| !name.contains("fetched"))
        .for_each(|name| assert!(metrics.contains(name), "{name}"));

    daemon.wait_for_log("added");
    let events: Vec<serde_json::Value> =
        daemon.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events
            .iter()
            .any(|event| event["address"] == "203.0.113.9" && event["user_agent"] == GOOGLEBOT)
    );
}

#[test]
#[ignore = "needs root"]
fn top_fits_a_narrow_or_wide_terminal_and_watch_suits_a_pipe() {
    let lab = Lab::enter();
    let _daemon = busy_daemon(&lab, "");
    let binary = lab::binary().display().to_string();
    for width in [60, 160] {
        let tmux = |arguments: &str| {
            Outcome::of(
                lab.program("tmux")
                    .args(["-S", &format!("tmux-{width}")])
                    .args(arguments.split(' ')),
                b"",
            )
        };
        tmux(&format!("new-session -d -x {width} -y 24 {binary} top")).success();
        let parts = [
            "web0 native",
            "google-common  pass",
            "googlebot  impostor  refuse",
            "198.51.100.7/32",
            r"bad\u{1b}[2J",
            "PREFIXES",
        ];
        eventually("the screen", || {
            let screen = tmux("capture-pane -p").stdout;
            parts.iter().all(|part| screen.contains(part))
        });
        tmux("send-keys q").success();
        eventually("quitting", || tmux("has-session").code != 0);
    }
    lab.cli("top").fails_with("stats --watch");
    let with_no_keyboard = format!("setsid --wait {binary} top < /dev/null");
    let typescript =
        Outcome::of(lab.program("script").args(["-qec", &with_no_keyboard, "/dev/null"]), b"");
    assert!(typescript.code != 0 && typescript.stdout.contains("stats --watch"));
    let piped = Outcome::of(
        lab.program("bash").args([
            "-o",
            "pipefail",
            "-c",
            &format!("{binary} stats --watch | head -1"),
        ]),
        b"",
    )
    .success();
    assert!(piped.contains("source=google-common action=pass packets=1 "), "{piped}");
}

#[test]
#[ignore = "needs root"]
fn doctor_names_each_fix_and_changes_nothing() {
    let lab = Lab::enter();
    let dns = DnsServer::start(&lab, &[]);
    let healthy = lab.cli("doctor --iface web0").success();
    assert!(
        healthy.lines().all(|line| line.starts_with("ok"))
            && healthy.contains("driver veth, MTU 1500"),
        "{healthy}"
    );

    drop(dns);
    lab.write("state/lists/bing.list", "damage");
    sh(
        "ip link set web0 mtu 9000; ip rule add fwmark 0x10000000 table 7; umount /sys/fs/bpf; mount -t tmpfs none /sys/fs/bpf",
    );
    let host = || sh(&format!("ip -d link; find {}", lab.path("state").display()));
    let before = host();
    let sick =
        lab.cli("doctor --iface web0,web9 --persist --list google-common=http://127.0.0.1:1/");
    for fix in [
        "mount -t bpf",
        "above MTU",
        "give --iface one of",
        "--mark-mask",
        "--resolver",
        "lists update",
    ] {
        assert!(sick.code == 1 && sick.stdout.contains(fix), "{fix} in {}", sick.stdout);
    }
    assert_eq!(host(), before);
}
