//! Bans and allows, by hand and automatic.

use std::thread;

use lab::{BROWSER, GOOGLEBOT, Lab, Outcome, Site, dns_server::DnsServer, eventually, http::check};
use nix::sys::signal::Signal;

pub fn banned(lab: &lab::Sandbox) -> Vec<String> {
    let bans = lab.json("bans");
    let mut prefixes: Vec<String> = bans["bans"]
        .as_array()
        .unwrap()
        .iter()
        .map(|ban| ban["prefix"].as_str().unwrap().into())
        .collect();
    prefixes.sort();
    prefixes
}

#[test]
#[ignore = "needs root"]
fn bans_drop_with_no_rebuild_and_survive_a_restart_until_lifted() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let daemon = lab.filter("");
    let program = lab.json("status")["interfaces"].clone();
    let input = b"\xef\xbb\xbf# from fail2ban\r\n::ffff:203.0.113.9\r\n\r\n2001:DB8:99::/64\r\n";
    Outcome::of(
        &mut lab.command("ban - 198.51.100.0/24 2001:db8:98::1 --for 1h --note scraper"),
        input,
    )
    .success();
    Outcome::of(&mut lab.command("ban -"), b"203.0.113.1\noops\n").fails_with("line 2");
    assert_eq!(lab.json("status")["interfaces"], program);
    daemon.stop(Signal::SIGKILL);

    let daemon = lab.filter("");
    assert_eq!(
        banned(&lab),
        ["198.51.100.0/24", "2001:db8:98::1/128", "2001:db8:99::/64", "203.0.113.9/32"]
    );
    let sources = ["203.0.113.9", "198.51.100.77", "2001:db8:99::7", "2001:db8:98::1"];
    assert!(
        sources.iter().all(|source| lab.is_udp_dropped(source, 443))
            && lab.echoes("2001:db8:98::2", 443)
    );
    assert_eq!(lab.packets("banned", "drop"), 4);
    let why = lab.json("why 198.51.100.77");
    assert!(
        why["blocked"] == true
            && why["undo"] == "bot-filter unban 198.51.100.0/24"
            && why["entries"][0]["reason"] == "scraper"
    );
    lab.cli("unban 198.51.100.77").fails_with("unban 198.51.100.0/24");
    lab.cli("unban 198.51.100.0/24 203.0.113.9 2001:db8::/32").success();
    assert!(sources.iter().all(|source| lab.echoes(source, 443)));
    daemon.stop(Signal::SIGKILL);
    let _daemon = lab.filter("");
    assert!(banned(&lab).is_empty() && lab.echoes(sources[0], 443));
}

#[test]
#[ignore = "needs root"]
fn a_short_ban_inside_a_long_one_does_not_end_it() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let daemon = lab.filter("");
    lab.cli("ban 203.0.113.0/28 198.51.100.1 --for 2s").success();
    lab.cli("ban 203.0.113.0/24").success();
    daemon.signal(Signal::SIGSTOP);
    eventually("expiry in the kernel alone", || !lab.is_udp_dropped("198.51.100.1", 443));
    assert!(lab.is_udp_dropped("203.0.113.9", 443));
    daemon.signal(Signal::SIGCONT);
    let why = lab.cli("why 198.51.100.1").success();
    assert!(why.contains("bot-filter is not the cause") && why.contains("expired at"), "{why}");
}

#[test]
#[ignore = "needs root"]
fn the_kernel_has_each_entry_by_the_time_it_is_listed() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let _daemon = lab.filter("");
    let client = "203.0.113.9";
    let assert_once_listed = |command: &str, holds: &dyn Fn() -> bool| {
        let listed = || lab.cli("bans").success().lines().count();
        let (mut change, before) = (lab.command(command), listed());
        thread::scope(|scope| {
            scope.spawn(|| Outcome::of(&mut change, b"").success());
            eventually("the change is listed", || listed() != before);
            assert!(holds(), "the kernel did not have `{command}` yet");
        });
    };
    let is_dropped = || lab.is_udp_dropped(client, 443);
    assert_once_listed("ban 203.0.113.9", &is_dropped);
    // An allow needs a new program, so it takes longest to reach the kernel.
    for _ in 0..5 {
        assert_once_listed("allow 203.0.113.0/24", &|| lab.echoes(client, 443));
        assert_once_listed("allow --remove 203.0.113.0/24", &is_dropped);
    }
}

#[test]
#[ignore = "needs root"]
fn allows_and_crawler_lists_outrank_bans() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let _daemon = lab.listen("--iface web0 --no-dns --block 198.51.100.0/24");
    let passes =
        |source| [!lab.is_udp_dropped(source, 443), check(source, BROWSER, &[]).status == 200];
    lab.cli("ban 192.0.2.5").fails_with("google-common holds 192.0.2.0/27");
    lab.cli("ban 0.0.0.0/0").fails_with("wider");
    lab.cli("ban 203.0.113.5 192.0.2.40").success();
    assert!(
        lab.cli("why 198.51.100.9").success().contains("the blocklist block holds 198.51.100.0/24")
    );
    assert_eq!([passes("203.0.113.5"), passes("198.51.100.9")], [[false; 2]; 2]);
    lab.cli("allow 203.0.113.0/24 198.51.100.9").success();
    lab.write("google.txt", "192.0.2.0/26\n");
    lab.cli("lists update google-common").success();
    for source in ["203.0.113.5", "198.51.100.9", "192.0.2.40"] {
        assert!(lab.echoes(source, 443) && check(source, BROWSER, &[]).status == 200, "{source}");
    }
    lab.cli("allow --remove 198.51.100.9").success();
    lab.cli("allow 203.0.113.0/24 --for 1s").success();
    eventually("the allows' end", || {
        [passes("203.0.113.5"), passes("198.51.100.9")] == [[false; 2]; 2]
    });
}

#[test]
#[ignore = "needs root"]
fn an_impostor_that_moves_within_its_network_is_banned_and_earns_no_strike_meanwhile() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let mut daemon = lab.listen("--iface web0 --no-dns --ban-impostors --ban-after 3 --ban-for 1h");
    strike(2);
    lab.cli("unban 2001:db8:99::1").success();
    strike(2);
    assert_eq!(banned(&lab), [""; 0]);
    strike(1);
    daemon.wait_for_log("client=2001:db8:99::/64 crawler=\"googlebot\" seconds=3600");
    assert!(lab.is_udp_dropped("2001:db8:99::77", 443));
    strike(2);
    lab.cli("ban 2001:db8:99::/64 --for 1s").success();
    eventually("the ban's end", || banned(&lab).is_empty());
    strike(2);
    assert_eq!(banned(&lab), [""; 0], "requests during a ban were counted");
    strike(1);
    eventually("a second ban", || lab.is_udp_dropped("2001:db8:99::77", 443));
    lab.cli("unban 2001:db8:99::77").success();
    assert!(lab.echoes("2001:db8:99::77", 443));
}

/// Claims to be Googlebot from several addresses of one /64.
fn strike(times: u32) {
    for host in 0..times {
        assert_eq!(check(&format!("2001:db8:99::{host}"), GOOGLEBOT, &[]).status, 403);
    }
}

#[test]
#[ignore = "needs root"]
fn each_repeat_doubles_a_ban() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--no-dns --ban-impostors --ban-after 3 --ban-for 1s");
    for seconds in [1, 2] {
        eventually("the last ban's end", || banned(&lab).is_empty());
        strike(3);
        daemon.wait_for_log(&format!("seconds={seconds}"));
    }
}

#[test]
#[ignore = "needs root"]
fn people_proxies_and_third_parties_are_never_banned() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(&lab, &[]);
    let mut daemon = lab.listen("--ban-impostors --trusted-proxy 198.51.100.1");
    let repeat = |times, chain, agent, more| (0..times).for_each(|_| _ = check(chain, agent, more));
    repeat(61, "203.0.113.1", GOOGLEBOT, &[][..]);
    repeat(150, "203.0.113.2", GOOGLEBOT, &["Sec-Fetch-Mode: cors"]);
    repeat(150, "203.0.113.3, 198.51.100.1", GOOGLEBOT, &[]);
    repeat(150, "203.0.113.4", "Baiduspider/2.0", &[]);
    repeat(150, "203.0.113.5", "Safari/601 facebookexternalhit/1.1 Facebot Twitterbot/1.0", &[]);
    repeat(150, "203.0.113.6, 203.0.113.9", GOOGLEBOT, &[]);
    daemon.wait_for_log("banned");
    assert_eq!(banned(&lab), ["203.0.113.9/32"]);
    assert_eq!(check("203.0.113.9", BROWSER, &[]).status, 403);
    let why = lab.cli("why 203.0.113.1").success();
    assert!(
        why.contains("refused a crawler claim") && why.contains("bot-filter allow 203.0.113.1"),
        "{why}"
    );
}

#[test]
#[ignore = "needs root"]
fn the_breaker_stops_bans_when_their_rate_jumps() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--ban-impostors --ban-after 1 --no-dns --ban-breaker 3");
    for host in 1..10 {
        assert_eq!(check(&format!("203.0.113.{host}"), GOOGLEBOT, &[]).status, 403);
    }
    daemon.wait_for_log("--ban-breaker");
    eventually("the admitted bans", || banned(&lab).len() == 3);
    assert!(lab.json("status")["bans"]["breaker"].as_str().unwrap().contains("--ban-breaker"));
}

#[test]
#[ignore = "needs root"]
fn a_full_map_gives_up_the_automatic_ban_nearest_to_expiry() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let mut daemon = lab.listen("--iface web0 --no-dns --ban-impostors --ban-after 1 --max-bans 3");
    lab.cli("ban 198.51.100.1 --for 5m").success();
    for host in 1..=3 {
        check(&format!("203.0.113.{host}"), GOOGLEBOT, &[]);
        daemon.wait_for_log(&format!("client=203.0.113.{host}/32"));
    }
    assert_eq!(banned(&lab), ["198.51.100.1/32", "203.0.113.2/32", "203.0.113.3/32"]);
    assert!(lab.echoes("203.0.113.1", 443) && lab.is_udp_dropped("203.0.113.3", 443));
    assert_eq!(lab.json("status")["bans"]["overflows"], 1);
    lab.cli("ban 198.51.100.2 198.51.100.3 198.51.100.4")
        .fails_with("198.51.100.4/32: not banned, because 3 bans");
    assert_eq!(check("203.0.113.4", GOOGLEBOT, &[]).status, 403);
}

#[test]
#[ignore = "needs root"]
fn the_manuals_fail2ban_action_leaves_a_manual_ban_alone() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    let action = |name: &str, address| {
        let start = format!("{name} = bot-filter ");
        let mut lines = include_str!("../../docs/bans.md").lines();
        let command = lines.find_map(|line| line.strip_prefix(&start)).unwrap();
        let command = command.replace("<ip>", address).replace("<name>", "jail");
        lab.cli(&command.replace("<bantime>", "600")).success()
    };
    lab.cli("ban 203.0.113.1 --note manual").success();
    let kept = "Kept the ban on 203.0.113.1/32 (no end, note \"manual\")";
    assert!(action("actionban", "203.0.113.1").contains(kept));
    action("actionban", "203.0.113.2");
    assert_eq!(banned(&lab).len(), 2);
    assert!(action("actionunban", "203.0.113.1").contains(kept));
    assert_eq!(action("actionunban", "203.0.113.2"), "Bans lifted: 1\n");
    assert_eq!(banned(&lab), ["203.0.113.1/32"]);
    assert_eq!(
        lab.cli("ban 203.0.113.1 --for 10m").success(),
        "Banned for 10m: 1\nReplaced the ban on 203.0.113.1/32 (no end, note \"manual\")\n"
    );
}

#[test]
#[ignore = "needs root"]
fn a_prefix_with_host_bits_changes_nothing() {
    let lab = Lab::enter();
    let _daemon = lab.listen("--no-dns");
    lab.cli("ban 203.0.113.1").success();
    lab.cli("allow 203.0.113.2").success();
    let before = lab.json("bans");
    let readings = "write 203.0.113.9 for that one address, or 203.0.0.0/8 for all";
    for command in ["ban", "unban", "allow", "allow --remove"] {
        lab.cli(&format!("{command} 198.51.100.1 203.0.113.9/8")).fails_with(readings);
        for input in ["\u{feff}203.0.113.9/8 # a\r\n", r#"["198.51.100.1","203.0.113.9/8"]"#] {
            let mut piped = lab.command(&format!("{command} -"));
            Outcome::of(&mut piped, input.as_bytes()).fails_with(readings);
        }
    }
    assert_eq!(lab.json("bans"), before);

    let mut exact = lab.command("ban 203.0.113.9/32 ::ffff:198.51.100.0/120 -");
    let outcome = Outcome::of(&mut exact, b"11.0.0.0/8 # it was 11.0.0.1/8");
    assert_eq!(outcome.success(), "Banned until removed: 3\n");
}
