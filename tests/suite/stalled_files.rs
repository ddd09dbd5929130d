//! A file that does not answer fails the reload, and holds up nothing else.

use std::{fs::File, net::TcpStream, os::fd::AsRawFd, path::PathBuf};

use lab::{
    BROWSER, GOOGLEBOT, Lab, Process,
    http::{check, request},
    sh,
};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::Signal,
};

/// Each file has a folder of its own, so that it can stall alone.
const FILES: [&str; 5] = [
    "config/config.toml",
    "block/list.json",
    "networks/table.tsv",
    "robots/robots.txt",
    "keys/keys.json",
];
const BLOCKED: &str = "203.0.113.9";
const CONFIG: &str = "
    iface = ['web0']
    lists.google-common = '../google.txt'
    block = ['../block/list.json#prefixes']
    robots = ['../robots/robots.txt']
    enforce-robots = ['search']
    follow = ['../log/access.log']
    [catalog.crawlers.Mine]
    signature-agents = ['https://agent.test']
    key-directory = '../keys/keys.json'";

fn start(lab: &Lab) -> Process {
    let list = format!(r#"{{"prefixes": ["{BLOCKED}"]}}"#);
    let robots = "User-agent: *\nDisallow: /private";
    let contents = [CONFIG, &list, lab::traffic::NETWORKS, robots, r#"{"keys": []}"#];
    for (file, contents) in FILES.into_iter().zip(contents) {
        sh(&format!("touch --date '2 days ago' {}", lab.write(file, contents).display()));
    }
    lab.write("log/access.log", "");
    lab.listen(
        "--no-dns --config config/config.toml --networks networks/table.tsv --metrics 127.0.0.1:9812",
    )
}

/// A FUSE mount whose server never answers. Every use of the folder waits, as on a dead NFS mount.
struct StalledMount {
    folder: PathBuf,
    _server: File,
}

impl StalledMount {
    fn over(folder: PathBuf) -> Self {
        let server = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", server.as_raw_fd());
        mount(Some("stalled"), &folder, Some("fuse"), MsFlags::empty(), Some(&*options)).unwrap();
        Self { folder, _server: server }
    }

    /// Brings the real folder back. Whoever is waiting on the mount goes on waiting.
    fn detach(&self) -> nix::Result<()> {
        umount2(&self.folder, MntFlags::MNT_DETACH)
    }
}

impl Drop for StalledMount {
    fn drop(&mut self) {
        _ = self.detach();
    }
}

#[track_caller]
fn assert_all_else_goes_on(lab: &Lab) {
    lab.cli("status").success();
    let health = request(TcpStream::connect("127.0.0.1:9812").unwrap(), "GET /healthz", &[]);
    assert_eq!(health.status, 200);
    assert!(lab.is_udp_dropped(BLOCKED, 443));
    lab.cli(&format!("allow {BLOCKED}")).success();
    assert_eq!(check(BLOCKED, BROWSER, &[]).status, 200);
    lab.cli(&format!("allow --remove {BLOCKED}")).success();
    assert_eq!(check(BLOCKED, BROWSER, &[]).status, 403);
}

#[test]
#[ignore = "needs root"]
fn a_pipe_in_place_of_a_file_fails_the_reload() {
    let lab = Lab::enter();
    let daemon = start(&lab);
    for file in FILES {
        let path = lab.path(file).display().to_string();
        sh(&format!("mv {path} {path}.good; mkfifo {path}"));
        let outcome = lab.cli("reload");
        assert!(outcome.stderr.contains(file), "{outcome:?}");
        outcome.fails_with("it is a pipe");
        assert!(lab.cli("status").success().contains("the latest reload failed"));
        assert_all_else_goes_on(&lab);
        sh(&format!("mv {path}.good {path}"));
        lab.cli("reload").success();
    }
    assert_eq!(daemon.stop(Signal::SIGTERM), Some(0));
}

fn a_stalled_mount_under(file: &str) {
    let lab = Lab::enter();
    let daemon = start(&lab);
    let folder = lab.path(file).parent().unwrap().to_owned();
    let first = StalledMount::over(folder.clone());
    std::thread::scope(|scope| {
        let reload = scope.spawn(|| lab.cli("reload"));
        while !reload.is_finished() {
            assert_all_else_goes_on(&lab);
        }
        let outcome = reload.join().unwrap();
        assert!(outcome.stderr.contains(file), "{outcome:?}");
        outcome.fails_with("has not answered in 5 s");
    });
    assert_all_else_goes_on(&lab);
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &["X-Forwarded-Uri: /private"]).status, 403);

    first.detach().unwrap();
    lab.cli("reload").success();
    // The daemon's first threads are still waiting on the old mount.
    assert_eq!(daemon.stop(Signal::SIGTERM), Some(0));
}

#[test]
#[ignore = "needs root"]
fn a_stalled_mount_fails_the_reload() {
    // A thread can enter only one lab.
    std::thread::scope(|scope| {
        for file in FILES {
            scope.spawn(move || a_stalled_mount_under(file));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_stalled_log_does_not_keep_new_settings_out() {
    let lab = Lab::enter();
    let daemon = start(&lab);
    let _mount = StalledMount::over(lab.path("log"));
    lab.write("block/list.json", format!(r#"{{"prefixes": ["{BLOCKED}", "203.0.113.10"]}}"#));
    lab.cli("reload").success();
    assert!(lab.is_udp_dropped("203.0.113.10", 443));
    assert_all_else_goes_on(&lab);
    assert_eq!(daemon.stop(Signal::SIGTERM), Some(0));
}

#[test]
fn a_command_still_reads_a_pipe() {
    let sandbox = lab::Sandbox::default();
    let mut command = sandbox.command("lists --block piped=/dev/stdin --json");
    let lists =
        lab::Outcome::of(&mut command, b"203.0.113.9\n203.0.113.77\n198.51.100.1").success();
    assert!(lists.contains(r#""sources":["/dev/stdin"],"prefixes":3"#), "{lists}");
}
