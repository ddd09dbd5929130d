//! What `snippet` prints and saves.

use std::time::Duration;

use lab::{Lab, Outcome, Sandbox, Site, VERIFIED_MARK, sh};

const FOR_A_LISTENER: &str = "--direct --listen 127.0.0.1:9811";

#[test]
fn a_snippet_needs_to_know_where_requests_come_from() {
    let sandbox = Sandbox::default();
    sandbox.cli("snippet nginx --direct").fails_with("--listen");
    sandbox.cli("snippet nginx --listen 127.0.0.1:9811").fails_with("--direct");
    let printed = sandbox.cli("snippet nginx --listen 127.0.0.1:7 --trusted-proxy cloudflare");
    assert!(printed.success().contains(r#""127.0.0.1:7""#));
}

#[test]
fn no_setting_but_the_listener_changes_a_snippet() {
    let sandbox = Sandbox::default();
    let print = |options: &str| {
        ["nginx", "apache", "caddy", "traefik", "haproxy"].map(|server| {
            sandbox.cli(&format!("snippet {server} --listen 127.0.0.1:9811 {options}")).success()
        })
    };
    let plain = print("--direct");
    sandbox.configure(
        "recipe = ['rate-cap', 'git-forge']\nblock = ['203.0.113.9']\n\
         policy = { seo = 'limit 1/s' }\n[catalog.crawlers.Newt]",
    );
    assert_eq!(print("--trusted-proxy cloudflare"), plain);
}

#[test]
fn check_all_holds_only_for_the_command_that_has_it() {
    let sandbox = Sandbox::default();
    let uses_hints = ["--check-all", "", "--check-all=false"].map(|option| {
        sandbox.cli(&format!("snippet nginx {FOR_A_LISTENER} --output out {option}")).success();
        sandbox.read("out/bot-filter.lua").contains("USES_HINTS = true")
    });
    assert_eq!(uses_hints, [false, true, true]);
}

#[test]
#[ignore = "needs luacheck"]
fn luacheck_finds_nothing_in_the_scripts() {
    let sandbox = Sandbox::default();
    for (server, options) in [
        ("nginx", "--std ngx_lua"),
        ("apache", "--std min --read-globals apache2 --globals bot_filter"),
    ] {
        sandbox.cli(&format!("snippet {server} {FOR_A_LISTENER} --output .")).success();
        let mut luacheck = sandbox.program("luacheck");
        luacheck.args(["bot-filter.lua", "--no-max-line-length"]).args(options.split(' '));
        Outcome::of(&mut luacheck, b"").success();
    }
}

#[test]
fn a_web_servers_workers_can_read_the_script_whatever_the_umask() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::default();
    let script = r#"umask 077; "$0" snippet apache --direct --listen 127.0.0.1:9811 --output ."#;
    Outcome::of(sandbox.program("sh").args(["-c", script]).arg(lab::binary()), b"").success();
    let permissions = sandbox.path("bot-filter.lua").metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o644);
}

#[test]
fn output_writes_each_part_and_keeps_an_edited_file() {
    let sandbox = Sandbox::default();
    let snippet = |arguments: &str| {
        sandbox.cli(&format!("snippet {arguments} --direct --listen 127.0.0.1:9811"))
    };
    let written = snippet("caddy --output out").success();
    assert!(written.contains("out/bot-filter-top.caddy\n  Part top: once"), "{written}");
    let top = snippet("caddy --part top").success();
    assert_eq!(sandbox.read("out/bot-filter-top.caddy"), top);

    sandbox.write("out/bot-filter-top.caddy", "edited");
    assert!(snippet("caddy --output out").success().contains("bot-filter-top.caddy.old"));
    assert!(!snippet("caddy --output out").success().contains(".old"));
    assert_eq!(sandbox.read("out/bot-filter-top.caddy"), top);
    assert_eq!(sandbox.read("out/bot-filter-top.caddy.old"), "edited");

    snippet("haproxy --output out").success();
    let spoe = sandbox.path("out/bot-filter-spoe.conf");
    assert!(sandbox.read("out/bot-filter-frontend.conf").contains(spoe.to_str().unwrap()));
    snippet("haproxy --output 'a b'").fails_with("only letters");
    snippet("caddy --output google.txt").fails_with("google.txt");
}

#[test]
#[ignore = "needs root"]
fn nftables_sends_verified_crawlers_to_another_port() {
    let lab = Lab::enter();
    let (_daemon, _crawlers_only) = (lab.filter(""), Site::open(8443));
    sh(&format!("nft -f {}", lab.write("rules", lab.cli("snippet nftables").success()).display()));
    assert_eq!([lab.visit("192.0.2.5", 443), lab.visit("2001:db8:10::5", 443)], [VERIFIED_MARK; 2]);
    let stranger = lab.connect_within("203.0.113.9", 443, Duration::from_secs(20));
    assert_eq!(stranger.unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
    assert!(lab.is_dropped("203.0.113.9", 8443));
}
