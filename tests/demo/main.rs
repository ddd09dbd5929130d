//! Shows the real daemon at work on a private network.

use std::time::{Duration, Instant};

use lab::{
    BUILT_IN_LIST, Lab, ListServer, Reply, Site, VERIFIED_MARK, google_format,
    http::{CHECKS, check},
    swarm::{address, solve},
};

const GOOGLEBOT: &str = "66.249.66.1";
const STRANGER: &str = "203.0.113.9";
const VISITOR: &str = "203.0.113.20";
const SCRAPER: &str = "198.51.100.7";

fn show(lab: &Lab, command: &str) {
    println!("\n  $ bot-filter {command}");
    lab.cli(command).success().lines().for_each(|line| println!("  {line}"));
}

/// The scraper names no crawler, and Googlebot asks for more than it does.
fn stop_a_scraper(lab: &Lab, list_url: &str) {
    println!("\n== bot-filter run --iface web0 --listen {CHECKS} --recipe rate-cap\n");
    let mut daemon = lab.run(&format!(
        "--iface web0 --listen {CHECKS} --no-dns --recipe rate-cap --list google-common={list_url}"
    ));
    for (who, source, agent, requests) in [
        ("Googlebot", GOOGLEBOT, lab::GOOGLEBOT, 5000),
        ("A scraper, as Firefox,", SCRAPER, lab::BROWSER, 4200),
    ] {
        let served = (0..requests).filter(|_| check(source, agent, &[]).status == 200).count();
        println!("  {who} from {source} asks for {requests} pages at once: {served} are served");
    }
    daemon.wait_for_log("banned");
    for (who, source) in [("Googlebot", GOOGLEBOT), ("The scraper", SCRAPER)] {
        let outcome = if lab.is_dropped(source, 443) { "dropped in the kernel" } else { "served" };
        println!("  {who} connects again: {outcome}");
    }
    show(lab, "bans");
}

/// A few seconds of a swarm. A visitor who earned a pass at its start comes back while it goes on.
fn hold_a_swarm(lab: &Lab, list_url: &str) {
    const PAGE: &str = "X-Forwarded-Uri: /app.git/commit/?id=1";
    const LENGTH: Duration = Duration::from_secs(8);
    println!("\n== bot-filter run --listen {CHECKS} --recipe git-forge\n");
    let _daemon = lab.run(&format!(
        "--listen {CHECKS} --no-dns --recipe git-forge --list google-common={list_url}"
    ));
    let is_served = |source: &str, agent, more: &[&str]| {
        check(source, agent, &[&[PAGE], more].concat()).status == 200
    };
    let bot = |number: &u32| is_served(&address(*number), lab::BROWSER, &[]);
    let burst = (0..1000).take_while(bot).count();
    println!(
        "  The budget is 300 pages a minute. The first {burst} strangers get theirs with no challenge."
    );
    let pass = solve(&check(VISITOR, lab::BROWSER, &[PAGE]));
    println!(
        "  A visitor solves the challenge, and a swarm goes on, from a new address each time."
    );

    let (started, mut asked, mut served) = (Instant::now(), 0, 0);
    let (mut crawled, mut visited) = (0, 0);
    for second in 1..=LENGTH.as_secs() {
        while started.elapsed().as_secs() < second {
            asked += 1;
            served += u32::from(bot(&(1000 + asked)));
            std::thread::sleep(Duration::from_millis(1));
        }
        crawled += (0..20).filter(|_| is_served(GOOGLEBOT, lab::GOOGLEBOT, &[])).count();
        visited += u32::from(second % 2 == 0 && is_served(VISITOR, lab::BROWSER, &[&pass]));
    }
    println!("  The swarm, as Firefox, asks for {asked} pages: {served} are served");
    println!("  Meanwhile Googlebot asks for {}: {crawled} are served", 20 * LENGTH.as_secs());
    println!("  The visitor comes back for {}: {visited} are served at once", LENGTH.as_secs() / 2);
    show(lab, "stats");
}

fn main() {
    let lab = Lab::enter();
    let (server, _site) = (ListServer::start(), Site::open(443));
    let url = server.set("/common-crawlers.json", Reply::ok(google_format(BUILT_IN_LIST)));
    println!(
        "A private network with no uplink: a server on web0, port 443, and Google's list at {url}"
    );

    for mode in ["tag", "drop"] {
        println!("\n== bot-filter run --iface web0 --unverified {mode}\n");
        let _daemon =
            lab.run(&format!("--iface web0 --unverified {mode} --list google-common={url}"));
        lab.cli("lists update google-common").success();
        for (who, source) in [("Googlebot", GOOGLEBOT), ("A stranger", STRANGER)] {
            let outcome = if lab.is_dropped(source, 443) {
                "dropped".into()
            } else {
                let mark = lab.visit(source, 443);
                format!(
                    "served, tagged {} (mark {mark:#x})",
                    if mark == VERIFIED_MARK { "verified" } else { "unverified" }
                )
            };
            println!("  {who:<10} from {source:<12} {outcome}");
        }
        show(&lab, "stats");
    }
    println!(
        "\n== bot-filter run --iface web0 --listen {CHECKS} --no-dns --ban-impostors --ban-after 3\n"
    );
    let mut daemon = lab.run(&format!("--iface web0 --listen {CHECKS} --no-dns --ban-impostors --ban-after 3 --list google-common={url}"));
    lab.cli("lists update google-common").success();
    for source in [GOOGLEBOT, STRANGER, STRANGER, STRANGER] {
        let answer = check(source, lab::GOOGLEBOT, &[]);
        let (status, verdict) = answer.outcome();
        println!("  A web server asks about \"Googlebot\" from {source:<12} {status} {verdict}");
    }
    daemon.wait_for_log("banned");
    println!(
        "  The impostor connects again: {}",
        if lab.is_dropped(STRANGER, 443) { "dropped in the kernel" } else { "served" }
    );
    show(&lab, &format!("why {STRANGER}"));
    show(&lab, "stats");
    drop(daemon);
    stop_a_scraper(&lab, &url);
    hold_a_swarm(&lab, &url);
    println!(
        "\nThe private network is gone. To filter a real interface: cargo xtask run -- --iface eth0"
    );
}
