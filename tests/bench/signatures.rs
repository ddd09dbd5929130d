//! `/check` while forged signatures arrive as fast as they can be sent.

use std::time::Instant;

use lab::{
    BROWSER, Lab,
    bulk::longest_wait_during,
    http::{CHECKS, MAX_WAIT, check},
    signer::{CATALOG_ENTRY, Draft, Signed},
};

use crate::{
    requests::wrk,
    results::{at_most, print},
};

const HOST: &str = "X-Forwarded-Host: example.com";

pub fn run(lab: &Lab) {
    let good = Draft::default().sign();
    let keys = lab.write("keys.json", &good.directory);
    lab.configure(&format!("{CATALOG_ENTRY}key-directory = '{}'", keys.display()));
    let daemon = lab.listen("--no-dns --site example.com");
    let flood = |(case, forged): (&str, Signed)| {
        let (cpu, started, mut rate, mut verified) = (daemon.cpu_time(), Instant::now(), 0.0, 0);
        let checked =
            || lab.json("stats")["signatures"]["results"]["invalid"].as_u64().unwrap_or(0);
        let before = checked();
        let wait = longest_wait_during(|| {
            std::thread::scope(|scope| {
                let headers = forged.with(&[HOST, "X-Forwarded-For: 198.51.100.7"]);
                let url = format!("http://{CHECKS}/check");
                let sender = scope.spawn(move || wrk(lab, &url, 5, &headers));
                for _ in 0..100 {
                    std::thread::sleep(std::time::Duration::from_millis(40));
                    let response = check("192.0.2.200", BROWSER, &good.with(&[HOST]));
                    verified += u32::from(response.outcome() == (200, "verified"));
                }
                rate = sender.join().unwrap();
            });
        });
        let cores = daemon.cpu_time().saturating_sub(cpu).div_duration_f64(started.elapsed());
        let [wait, limit] = [wait, MAX_WAIT].map(|time| time.as_secs_f64() * 1e3);
        [
            case.into(),
            format!("{rate:.0}"),
            ((checked() - before) / 5).to_string(),
            format!("{cores:.2}"),
            verified.to_string(),
            format!("{wait:.0}"),
            at_most(wait, limit),
        ]
    };
    print(
        "A flood of bad signatures",
        [
            "Signatures",
            "A second",
            "Of which checked",
            "Daemon's cores",
            "Good ones verified, of 100",
            "Longest wait (ms)",
            "Target",
        ],
        [
            ("Unknown key, so no cryptography", good.altered("first", "other")),
            ("Forged", good.altered(";tag=", ";nonce=\"forged\";tag=")),
        ]
        .map(flood),
    );
}
