//! What the largest commands cost the daemon, and how long `/check` takes meanwhile.

use std::time::Instant;

use lab::{
    Lab, Outcome, Process,
    bulk::{COUNT_STRIKES, addresses, longest_wait_during, ranges, send_impostors},
    http::MAX_WAIT,
};

use crate::results::{at_most, print};

fn measure(lab: &Lab, daemon: &Process, case: &str, command: &str, input: &[u8]) -> [String; 7] {
    let (mut command, started, cpu_before) =
        (lab.command(command), Instant::now(), daemon.cpu_time());
    let wait = longest_wait_during(|| _ = Outcome::of(&mut command, input).success());
    let [wait, max_wait] = [wait, MAX_WAIT].map(|time| time.as_secs_f64() * 1e3);
    [
        case.into(),
        format!("{:.2}", started.elapsed().as_secs_f64()),
        format!("{:.2}", daemon.cpu_time().saturating_sub(cpu_before).as_secs_f64()),
        format!("{:.0}", daemon.megabytes("VmRSS")),
        format!("{:.0}", daemon.megabytes("VmHWM")),
        format!("{wait:.0}"),
        at_most(wait, max_wait),
    ]
}

pub fn run(lab: &Lab) {
    let start =
        |state: &str| lab.listen(&format!("--iface web0 {COUNT_STRIKES} --state-dir {state}"));
    let mut rows = Vec::new();

    let daemon = start("unknown");
    rows.push(measure(
        lab,
        &daemon,
        "Unban 1,000,000 that were never banned",
        "unban -",
        &addresses(1_000_000),
    ));
    drop(daemon);

    for (case, impostors) in
        [("Unban 5,000 ranges", 0), ("The same, after 60,000 impostors", 60_000)]
    {
        let daemon = start(&format!("after-{impostors}"));
        send_impostors(impostors);
        rows.push(measure(lab, &daemon, case, "unban -", &ranges(5000)));
    }

    let (daemon, many) = (start("full"), addresses(250_000));
    for (case, command, input) in [
        ("Ban 250,000", "ban -", &*many),
        ("List them", "bans", &[]),
        ("Ban one more", "ban 203.0.113.9", &[]),
        ("Unban the 250,000", "unban -", &many),
    ] {
        rows.push(measure(lab, &daemon, case, command, input));
    }
    print(
        "Large commands",
        ["Case", "Seconds", "CPU (s)", "Resident (MB)", "Peak (MB)", "Longest wait (ms)", "Target"],
        rows,
    );
}
