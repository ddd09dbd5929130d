//! The size of ninety days of history, and the time of a report on them.

use std::time::Instant;

use lab::{Lab, history, sh};

use crate::results::{at_most, print, typical};

const ROUNDS: usize = 9;

fn seconds(work: impl Fn()) -> f64 {
    let round = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    typical((0..ROUNDS).map(round).collect())
}

pub fn run(lab: &Lab) {
    history::fill_ninety_busy_days(lab);
    let _daemon = lab.listen("--no-dns");
    let folder = lab.path("state/history");
    let peer = seconds(|| drop(sh(&format!("zcat {}/*/*.gz > /dev/null", folder.display()))));
    let row = |command: &str| {
        let own = seconds(|| drop(lab.cli(command).success()));
        [command.into(), format!("{own:.2}"), format!("{:.2}", own / peer), at_most(own, 1.0)]
    };
    let commands = [
        "report --since 90d",
        "report --since 90d --json",
        "report --since 90d --html report.html",
        "report",
        "why 203.0.113.9",
    ];
    let megabytes = history::megabytes(lab);
    print(
        &format!(
            "Ninety busy days take {megabytes:.1} MB ({}); zcat reads them in {peer:.2} s",
            at_most(megabytes, 50.0)
        ),
        ["Command", "Seconds", "Beside zcat", "Target"],
        commands.map(row),
    );
}
