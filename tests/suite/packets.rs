//! Real TCP and UDP over veth.

use std::net::{TcpListener, UdpSocket};

use lab::{GOOGLE_RANGES, Lab, ListServer, Reply, Site, UNVERIFIED_MARK, VERIFIED_MARK, sh};

const MODES: [&str; 4] = ["auto", "native", "generic", "tc"];
const CRAWLERS: [&str; 2] = ["192.0.2.5", "2001:db8:10::5"];
const STRANGERS: [&str; 2] = ["203.0.113.9", "2001:db8:99::9"];

#[test]
#[ignore = "needs root"]
fn tags_reach_the_accepted_socket_in_every_mode() {
    let lab = Lab::enter();
    let _sites = [443, 8080].map(Site::open);
    for mode in MODES {
        let _daemon = lab.filter(&format!("--attach {mode} --allow 198.51.100.1"));
        assert_eq!(lab.json("status")["interfaces"][0]["mode"], mode.replace("auto", "native"));
        for (crawler, stranger) in CRAWLERS.into_iter().zip(STRANGERS) {
            assert_eq!(lab.visit(crawler, 443), VERIFIED_MARK, "{mode}");
            assert_eq!(lab.visit(stranger, 443), UNVERIFIED_MARK, "{mode}");
            assert_eq!(lab.visit(stranger, 8080), 0, "{mode}");
        }
        assert_eq!(lab.visit("198.51.100.1", 443), 0);
        for (source, action) in
            [("google-common", "pass"), ("unverified", "tag"), ("allowed", "pass")]
        {
            assert!(lab.packets(source, action) > 0, "{mode} {source}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn strangers_are_dropped_in_every_mode() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    for mode in MODES {
        let mut daemon = lab.filter(&format!("--attach {mode} --unverified drop --log-drops"));
        for (crawler, stranger) in CRAWLERS.into_iter().zip(STRANGERS) {
            assert_eq!(lab.visit(crawler, 443), VERIFIED_MARK);
            assert!(lab.echoes(crawler, 443));
            assert!(
                lab.is_dropped(stranger, 443) && lab.is_udp_dropped(stranger, 443),
                "{mode} {stranger}"
            );
        }
        assert!(lab.packets("unverified", "drop") >= 4);
        assert!(daemon.log().contains("drops every human visitor"));
        daemon.wait_for_log(r#"action="drop" source="unverified" address=203.0.113.9"#);
        drop(daemon);
        assert_eq!(lab.visit(STRANGERS[0], 443), 0, "{mode} is still attached");
    }
}

#[test]
#[ignore = "needs root"]
fn a_dry_run_counts_and_logs_but_passes() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    let mut daemon = lab.filter("--unverified drop --dry-run");
    assert!(lab.echoes(STRANGERS[1], 443));
    assert_eq!(
        (lab.packets("unverified", "would-drop"), lab.packets("unverified", "drop")),
        (1, 0)
    );
    daemon.wait_for_log(r#"action="would-drop" source="unverified" address=2001:db8:99::9"#);
}

#[test]
#[ignore = "needs root"]
fn pass_marks_only_crawlers_and_no_tag_marks_nobody() {
    let lab = Lab::enter();
    let _site = Site::open(80);
    for (options, marks) in [
        ("--unverified pass", [VERIFIED_MARK, 0]),
        ("--no-tag", [0, 0]),
        ("--mark-mask 0x6", [4, 2]),
    ] {
        let _daemon = lab.filter(options);
        assert_eq!(
            [CRAWLERS[0], STRANGERS[0]].map(|source| lab.visit(source, 80)),
            marks,
            "{options}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn nftables_matches_the_tag() {
    let lab = Lab::enter();
    let _site = Site::open(80);
    let _daemon = lab.filter("");
    sh("nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }
        add rule inet t c meta mark & 0x30000000 == 0x10000000 drop'");
    assert_eq!(lab.visit(CRAWLERS[0], 80), VERIFIED_MARK);
    assert!(lab.is_dropped(STRANGERS[0], 80));
}

#[test]
#[ignore = "needs root"]
fn drop_leaves_neighbour_discovery_dhcp_and_ssh_alone() {
    let lab = Lab::enter();
    let _sites = [22, 68, 546].map(Site::open);
    let _daemon = lab.filter("--unverified drop");
    sh("ip neigh flush dev web0");
    lab.outside.enter(|| sh("ip neigh flush dev peer0"));
    for (stranger, dhcp) in STRANGERS.into_iter().zip([68, 546]) {
        assert_eq!(lab.visit(stranger, 22), 0);
        assert!(lab.echoes(stranger, dhcp));
    }
    assert_eq!(lab.json("stats")["counters"], serde_json::json!([]));
}

#[test]
#[ignore = "needs root"]
fn the_hosts_own_queries_and_downloads_work_when_their_servers_are_blocked() {
    let lab = Lab::enter();
    let listener = lab.socket("203.0.113.80:443".parse().unwrap(), socket2::Type::STREAM);
    listener.listen(8).unwrap();
    let server = ListServer::on(TcpListener::from(listener));
    let url = server.set("/list", Reply::ok(GOOGLE_RANGES));
    let _daemon = lab.run(&format!(
        "--iface web0 --unverified drop --block 203.0.113.0/24 --list google-common={url}"
    ));
    lab.cli("lists update google-common").success();
    assert_eq!(lab.json("status")["unverified"], "drop");
    lab.cli("lists update google-common").success();

    let resolver =
        UdpSocket::from(lab.socket("203.0.113.53:53".parse().unwrap(), socket2::Type::DGRAM));
    let own = UdpSocket::bind("10.99.0.1:0").unwrap();
    own.set_read_timeout(resolver.read_timeout().unwrap()).unwrap();
    resolver.send_to(b"answer", own.local_addr().unwrap()).unwrap();
    assert_eq!(own.recv(&mut [0; 16]).unwrap(), 6);
}

#[test]
#[ignore = "needs root"]
fn blocklists_spare_crawlers_allowed_and_local_addresses() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    lab.write(
        "bad.txt",
        "192.0.2.5\n10.0.0.0/8\n127.0.0.0/8\nfc00::/7\n203.0.113.0/24\n2001:db8::/32\n",
    );
    let _daemon = lab.filter("--block bad.txt --allow 203.0.113.0/29");
    for spared in ["192.0.2.5", "2001:db8:10::5", "10.99.0.2", "fd99::2", "203.0.113.7"] {
        assert!(lab.echoes(spared, 443), "{spared}");
    }
    assert!(STRANGERS.iter().all(|stranger| lab.is_udp_dropped(stranger, 443)));
    assert_eq!(lab.packets("bad", "drop"), 2);
}

#[test]
#[ignore = "needs root"]
fn dropping_a_crawler_spares_what_it_shares_with_a_permitted_one() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    let _daemon = lab.filter(
        "--list openai-gptbot=198.51.100.0/24 --list openai-searchbot=198.51.100.0/25 --drop-crawler openai-gptbot",
    );
    assert_eq!(lab.visit("198.51.100.1", 443), VERIFIED_MARK);
    assert!(lab.is_udp_dropped("198.51.100.200", 443));
    assert_eq!(lab.packets("openai-gptbot", "drop"), 1);
}

#[test]
#[ignore = "needs root"]
fn a_dropped_crawler_spares_a_permitted_one_that_is_not_verified() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let _daemon = lab.filter("--list ccbot=198.51.100.0/24 --list bing=198.51.100.0/25 --drop-crawler ccbot --verified google-common");
    assert!(lab.echoes("198.51.100.1", 443) && lab.is_udp_dropped("198.51.100.200", 443));
}

#[test]
#[ignore = "needs root"]
fn verified_names_the_lists_that_count() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    let lists = "--list bing=198.51.100.1 --list google-customer-fetchers=198.51.100.2";
    for (options, passes) in [
        ("--block 198.51.100.0/24", [true, false]),
        ("--unverified drop", [false, false]),
        ("--unverified drop --verified Bing,google-customer-fetchers", [true, true]),
    ] {
        let _daemon = lab.filter(&format!("{lists} {options}"));
        for (source, passes) in ["198.51.100.1", "198.51.100.2"].into_iter().zip(passes) {
            assert!(
                if passes { lab.echoes(source, 443) } else { lab.is_udp_dropped(source, 443) },
                "{options}"
            );
        }
    }
}
