//! The daemon's time to start, and its memory.

use std::time::Instant;

use lab::{Lab, ListServer, Reply};

use super::{samples::Lists, typical};

pub fn run(lab: &Lab, lists: &Lists) {
    lists.google(lab);
    let server = ListServer::start();
    let url = server.set("/google", Reply::ok(lab.read("google.txt")));
    let mut figures = [const { Vec::new() }; 3];
    for _ in 0..5 {
        let started = Instant::now();
        let daemon = lab.run(&format!("--iface web0 --list google-common={url}"));
        figures[0].push(started.elapsed().as_secs_f64() * 1e3);
        lab.cli("lists update google-common").success();
        figures[1].push(daemon.megabytes("VmRSS"));
        figures[2].push(daemon.megabytes("VmHWM"));
    }
    let [start, resident, peak] = figures.map(|values| format!("{:.0}", typical(values)));
    let row = ["Google's, downloaded".into(), start, resident, peak];
    super::print("Start-up", ["List", "In force after (ms)", "Resident (MB)", "Peak (MB)"], [row]);
}
