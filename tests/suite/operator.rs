//! What tells the operator whether the set-up works: `config show`, `status` and their warnings.

use std::os::unix::process::CommandExt;

use lab::{Lab, Outcome, eventually, sh};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::web_servers::warnings;

#[test]
#[ignore = "needs root"]
fn config_show_gives_what_the_daemon_runs_with_not_what_the_file_now_says() {
    let lab = Lab::enter();
    lab.configure("max-bans = 7\nban-after = 20");
    let _daemon = lab.listen("--no-dns");
    lab.configure("max-bans = 8\nban-after = 30");
    let shown = |key: &str| {
        let report = lab.json("config show");
        assert_eq!(report["running"], true);
        let settings = report["settings"].as_array().unwrap();
        let setting = settings.iter().find(|setting| setting["key"] == key).unwrap();
        format!("{} {}", setting["value"].as_str().unwrap(), setting["origin"].as_str().unwrap())
    };
    assert_eq!([shown("no-dns"), shown("ban-after")], ["true flag", "20 file"]);
    assert!(lab.json("config show")["warnings"].to_string().contains("bot-filter reload"));
    assert!(lab.cli("reload").stderr.contains("these changes take a restart: max-bans"));
    assert!(warnings(&lab).contains("max-bans"));
    assert_eq!([shown("max-bans"), shown("ban-after")], ["7 file", "30 file"]);
}

#[test]
#[ignore = "needs root"]
fn status_warns_of_a_failed_reload_until_one_succeeds() {
    let lab = Lab::enter();
    let mut daemon = lab.listen("--no-dns");
    lab.configure("block = ['absent.txt']");
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("not reloaded");
    let warned = warnings(&lab);
    assert!(warned.contains("reload failed") && warned.contains("absent.txt"), "{warned}");
    lab.configure("");
    lab.cli("reload").success();
    assert!(!warnings(&lab).contains("reload failed"));
}

#[test]
#[ignore = "needs root"]
fn with_no_way_to_download_status_stays_short_and_check_names_the_fix() {
    let lab = Lab::enter();
    let _daemon = lab.run("--listen 127.0.0.1:9811 --no-dns");
    let failed = || {
        let lists = lab.json("status")["lists"].as_array().unwrap().clone();
        let is_failed = |list: &&Value| list["role"] == "crawler" && list["error"].is_string();
        lists.iter().filter(is_failed).count()
    };
    eventually("many downloads fail", || failed() > 10);
    let status = lab.cli("status").success();
    let rows = status.lines().filter(|line| line.split_whitespace().nth(1) == Some("crawler"));
    assert_eq!(rows.count(), 4, "the one with a copy, and three that failed: {status}");
    assert!(status.contains("`bot-filter lists` shows them"), "{status}");

    let said = lab.cli("check 203.0.113.9 --user-agent GPTBot --no-dns").stderr;
    assert!(said.contains("could not download") && said.contains("--list NAME=FILE"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn a_user_who_may_not_test_nginxs_configuration_is_told_to_use_sudo() {
    const NOBODY: u32 = 65534;
    let lab = Lab::enter();
    // The checkout may be in a folder that this user cannot enter.
    sh(&format!(
        "cp '{}' {folder}; chown {NOBODY} {folder}",
        lab::binary().display(),
        folder = lab.path("").display()
    ));
    lab.configure("listen = '127.0.0.1:9811'");
    let mut snippet = lab.program(lab.path("bot-filter"));
    snippet.uid(NOBODY).gid(NOBODY).args(["snippet", "nginx", "--direct", "--output", "parts"]);
    let said = Outcome::of(&mut snippet, b"").success();
    assert!(said.contains("use sudo"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn adding_a_listener_to_a_following_daemon_says_what_is_left_to_do() {
    let lab = Lab::enter();
    lab.write("access.log", "");
    let following = "iface = ['web0']\nfollow = ['access.log']\nrecipe = ['rate-cap']";
    lab.configure(following);
    let _daemon = lab.run("--no-dns");
    lab.configure(&format!("{following}\nlisten = '127.0.0.1:9811'"));
    assert!(lab.cli("reload").stderr.contains("listen. Run `systemctl restart bot-filter`"));
    assert!(lab.cli("doctor --url http://127.0.0.1/").stdout.contains("has no listener"));
}

#[test]
#[ignore = "needs root"]
fn a_list_that_a_flag_names_is_read_while_a_daemon_runs() {
    let lab = Lab::enter();
    let _daemon = lab.filter("");
    lab.write("scrapers", "203.0.113.9");
    assert!(lab.cli("lists --block scrapers").success().contains("scrapers"));
    lab.write("scrapers", "203.0.113.9 255.255.255.0");
    lab.cli("lists --block scrapers").fails_with("line 1");
    assert!(lab.cli("lists --block scrapers update google-common").stderr.contains("is ignored"));
}

#[test]
#[ignore = "needs root"]
fn with_the_daemon_stopped_commands_say_that_the_filter_is_still_in_force() {
    let lab = Lab::enter();
    drop(lab.filter("--persist"));
    for command in ["why 203.0.113.9", "unban 203.0.113.9", "status"] {
        lab.cli(command).fails_with("still in force on web0");
    }
    lab.cli("detach").success();
    assert!(!lab.cli("status").stderr.contains("in force"));
}

#[test]
#[ignore = "needs root"]
fn a_socket_in_the_file_starts_from_the_files_folder() {
    let lab = Lab::enter();
    lab.write("etc/own.toml", "listen = 'unix:check.sock'\nmetrics = 'unix:metrics.sock'");
    let _daemon = lab.run("--offline --no-dns --config etc/own.toml");
    assert!(lab.path("etc/check.sock").exists() && lab.path("etc/metrics.sock").exists());
}

#[test]
#[ignore = "needs root"]
fn a_new_password_for_the_fleet_asks_for_a_restart() {
    let lab = Lab::enter();
    lab.configure("fleet = 'redis://:old@127.0.0.1:6390'");
    let _daemon = lab.listen("--no-dns");
    assert!(!lab.cli("reload").stderr.contains("take a restart"));
    lab.configure("fleet = 'redis://:new@127.0.0.1:6390'");
    assert!(lab.cli("reload").stderr.contains("these changes take a restart: fleet"));
}

#[test]
#[ignore = "needs root"]
fn in_a_dry_run_why_says_that_a_blocked_addresses_packets_pass() {
    let lab = Lab::enter();
    let _daemon = lab.filter("--no-dns --dry-run --block 203.0.113.0/28");
    let text = lab.cli("why 203.0.113.9").stdout;
    assert!(text.contains("pass; without the dry run they would be dropped, because"), "{text}");
}
