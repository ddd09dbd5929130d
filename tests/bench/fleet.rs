//! How long a ban takes to reach every host's kernel.

use std::time::Instant;

use lab::{
    Lab, Outcome, Probe, eventually,
    fleet::{Host, redis},
    frames::Frame,
};

use crate::results::{at_most, print, typical};

pub fn run(lab: &Lab) {
    let _redis = redis(lab, "");
    let hosts = [1, 2, 3].map(|number| Host::join(number, ""));
    let probes = hosts.each_ref().map(|host| Probe::new(host, "program_id"));
    let converge = |addresses: std::ops::Range<u32>| {
        let addresses: Vec<std::net::IpAddr> =
            addresses.map(|number| (0x0b00_0000 + number).to_be_bytes().into()).collect();
        let (input, last) = (
            super::samples::lines(&addresses),
            Frame::from(addresses[addresses.len() - 1]).bytes(),
        );
        let started = Instant::now();
        Outcome::of(&mut hosts[0].command("ban - --for 1h"), input.as_bytes()).success();
        // Bans travel in order of address.
        eventually("convergence", || probes.iter().all(|probe| !probe.passes(&last)));
        started.elapsed().as_secs_f64()
    };
    let (one, many) = (
        typical((0..20).map(|number| converge(number..number + 1)).collect()),
        converge(100..100_100),
    );
    assert!(hosts.iter().all(|host| host.json("status")["bans"]["in_force"] == 100_020));
    let rows = [
        ["1".into(), format!("{one:.2}"), at_most(one, 1.0)],
        ["100,000".into(), format!("{many:.2}"), String::new()],
    ];
    print(
        "Seconds from the ban command to three hosts' kernels",
        ["Bans", "Seconds", "Target"],
        rows,
    );
}
