//! Attaching, falling back, refusing and reloading.

use lab::{Lab, Outcome, Site, UNVERIFIED_MARK, sh};
use nix::sys::signal::Signal;

#[test]
#[ignore = "needs root"]
fn a_refused_native_attach_falls_back_and_changes_no_setting() {
    let lab = Lab::enter();
    let settings = || sh("ip -d link show lo; ethtool -k lo");
    let before = settings();
    lab.cli("run --offline --iface lo --attach native").fails_with("--attach auto");
    let daemon = lab.run("--offline --iface lo --iface web0");
    let interfaces = &lab.json("status")["interfaces"];
    assert_eq!([&interfaces[0]["mode"], &interfaces[1]["mode"]], ["tc", "native"]);
    assert!(daemon.log().contains("lo refused native XDP"));
    assert_eq!(settings(), before);
}

#[test]
#[ignore = "needs root"]
fn another_xdp_program_is_named_and_left_alone() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    let mut other = aya::EbpfLoader::new()
        .default_map_pin_directory("/sys/fs/bpf")
        .load_file(lab::xdp_filter())
        .unwrap();
    let program: &mut aya::programs::Xdp =
        other.program_mut("xdpfilt_alw_ip").unwrap().try_into().unwrap();
    program.load().unwrap();
    program.attach("web0", aya::programs::XdpMode::Driver).unwrap();

    lab.cli("run --offline --iface web0 --attach generic").fails_with("xdpfilt_alw_ip");
    let daemon = lab.filter("--unverified drop");
    assert_eq!(lab.json("status")["interfaces"][0]["mode"], "tc");
    assert!(daemon.log().contains("xdpfilt_alw_ip") && lab.is_dropped("203.0.113.9", 443));
    drop(daemon);
    assert!(sh("ip link show web0").contains(&format!("id {}", program.info().unwrap().id())));
}

#[test]
#[ignore = "needs root"]
fn each_obstacle_has_its_own_fix() {
    let lab = Lab::enter();
    lab.cli("run --offline --iface web9").fails_with("give --iface one of: lo, ");
    sh("ip tuntap add tun0 mode tun");
    lab.cli("run --offline --iface tun0").fails_with("tun0 has no Ethernet header");
    let mut powerless = lab.program("setpriv");
    powerless.args(["--bounding-set=-all", "--inh-caps=-all"]).arg(lab.path("copy"));
    std::fs::copy(lab::binary(), lab.path("copy")).unwrap();
    Outcome::of(powerless.args(["run", "--offline", "--iface", "web0"]), b"")
        .fails_with("needs CAP_BPF");
    assert!(!sh("ip link show web0").contains("xdp"));
}

#[test]
#[ignore = "needs root"]
fn sighup_reloads_and_a_bad_configuration_keeps_the_old_one() {
    let lab = Lab::enter();
    let _site = Site::open(443);
    lab.configure("iface = ['web0']");
    let mut daemon = lab.run("--offline");
    assert_eq!(lab.visit("203.0.113.9", 443), UNVERIFIED_MARK);

    lab.configure("iface = ['web0', 'lo']\nunverified = 'drop'");
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("reloaded");
    assert!(lab.packets("unverified", "tag") > 0, "the counters were reset");
    for (bad, cause) in [
        ("iface = ['web0']\nunverifed = 'tag'", "line 3"),
        ("iface = ['web0']\nblock = ['absent.txt']", "absent.txt"),
        ("iface = ['web9']", "web9"),
    ] {
        lab.configure(bad);
        daemon.signal(Signal::SIGHUP);
        daemon.wait_for_log(cause);
        assert!(lab.is_dropped("203.0.113.9", 443), "{bad}");
        assert_eq!(lab.json("status")["interfaces"].as_array().unwrap().len(), 2);
    }
    assert_eq!(daemon.stop(Signal::SIGINT), Some(0));
    assert_eq!(lab.visit("203.0.113.9", 443), 0);
}
