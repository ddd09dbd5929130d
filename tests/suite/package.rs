//! The .deb and the tarball, each installed into a folder of its own.

use std::os::unix::net::UnixDatagram;

use lab::{Lab, Outcome, Site, sh};

#[test]
#[ignore = "needs root and the package"]
fn installing_attaches_nothing_and_removing_leaves_nothing_attached() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let package = std::env::var("LAB_PACKAGE").expect("run `cargo xtask test`");
    let root = lab.path("root").display().to_string();
    // The scripts must not reach this machine's systemd.
    sh(&format!("mount -t tmpfs none /run; mkdir -p {root}/var/lib/dpkg"));
    let dpkg = |arguments: &str| {
        let arguments = format!(
            "--root={root} --log={root}.log --force-script-chrootless --force-depends {arguments}"
        );
        Outcome::of(lab.program("dpkg").args(arguments.split(' ')), b"").success()
    };
    dpkg(&format!("--install {package}"));
    assert_eq!(lab.visit("203.0.113.9", 443), 0);
    assert!(sh(&format!("dpkg-deb --field {package} Suggests")).contains("libnginx-mod-http-lua"));
    let manual = sh(&format!("man --warnings -l {root}/usr/share/man/man1/bot-filter.1* 2>&1"));
    assert!(manual.contains("--unverified") && !manual.contains("warning:"), "{manual}");
    sh(&format!("bash -n {root}/usr/share/bash-completion/completions/bot-filter"));
    let unit = lab
        .read("root/usr/lib/systemd/system/bot-filter.service")
        .replace("/usr/bin/", &format!("{root}/usr/bin/"));
    let unit = lab.write("bot-filter.service", unit);
    assert_eq!(
        sh(&format!("MANPATH={root}/usr/share/man systemd-analyze verify {} 2>&1", unit.display())),
        ""
    );

    // With the unit's command, capabilities and way of hearing that it is ready.
    let uncommented = lab
        .read("root/etc/bot-filter/config.toml")
        .lines()
        .map(|line| {
            line.strip_prefix('#')
                .filter(|rest| !rest.starts_with([' ', '#']))
                .unwrap_or("")
                .to_owned()
                + "\n"
        })
        .collect::<String>();
    lab.write("config.toml", uncommented);
    lab.write("webhook.url", lab::webhook::URL);
    let systemd = UnixDatagram::bind(lab.path("notify")).unwrap();
    let start = || {
        let mut command = lab.program("setpriv");
        command.env("NOTIFY_SOCKET", lab.path("notify")).args([
            "--bounding-set=-all,+bpf,+net_admin,+perfmon,+dac_read_search",
            "--no-new-privs",
        ]);
        command.arg(format!("{root}/usr/bin/bot-filter")).args(
            "run --persist --iface web0 --unverified drop --dry-run=false --offline".split(' '),
        );
        let mut daemon = lab.spawn(&mut command);
        daemon.wait_for_log("ready");
        assert_eq!(systemd.recv(&mut [0; 64]).unwrap(), "READY=1\n".len());
        daemon
    };
    drop(start());
    lab::Traffic { lab: &lab, permitted: "66.249.66.1", refused: "203.0.113.9" }.during(|| {
        dpkg(&format!("--install {package}"));
        drop(start());
    });
    dpkg("--remove bot-filter");
    assert_eq!(
        (lab.visit("203.0.113.9", 443), sh("find /sys/fs/bpf -name bot-filter")),
        (0, String::new())
    );
}

#[test]
#[ignore = "needs the package"]
fn unpacking_the_tarball_keeps_the_configuration() {
    let sandbox = lab::Sandbox::default();
    let package = std::env::var("LAB_PACKAGE").expect("run `cargo xtask test`");
    let tarball = std::path::Path::new(&package).with_extension("tar.gz");
    sandbox.write("etc/bot-filter/config.toml", "max-bans = 7");
    Outcome::of(sandbox.program("tar").arg("-xzf").arg(tarball), b"").success();
    assert_eq!(sandbox.read("etc/bot-filter/config.toml"), "max-bans = 7");
    assert!(sandbox.read("etc/bot-filter/config.toml.example").contains("#iface"));
}
