//! Reads and writes the history's files, and fills them as a busy site would.

use std::{
    fs,
    io::{Read, Write},
    path::PathBuf,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::{
    fixtures::GOOGLEBOT,
    http::check,
    network::{Lab, sh},
    sandbox::Sandbox,
};

pub const HOURS_OF_TOTALS: u32 = 90 * 24;
pub const HOURS_OF_SAMPLES: u32 = 7 * 24;

/// The names of this hour and of those before it, latest first.
pub fn hours(count: u32) -> Vec<String> {
    let script = format!("seq -f '%g hours ago' 0 {} | date -u -f - +%FT%H", count - 1);
    sh(&script).lines().map(Into::into).collect()
}

/// `kind` is `totals` or `samples`.
pub fn write(sandbox: &Sandbox, kind: &str, hour: &str, json: &str) -> PathBuf {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(json.as_bytes()).unwrap();
    sandbox.write(&format!("state/history/{kind}/{hour}.json.gz"), packed.finish().unwrap())
}

pub fn files(sandbox: &Sandbox, kind: &str) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(sandbox.path(&format!("state/history/{kind}"))).into_iter().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// The JSON of the fullest hour.
fn largest(sandbox: &Sandbox, kind: &str) -> String {
    let file = files(sandbox, kind).into_iter().max_by_key(|file| file.metadata().unwrap().len());
    let mut json = String::new();
    GzDecoder::new(fs::File::open(file.unwrap()).unwrap()).read_to_string(&mut json).unwrap();
    json
}

/// The space that the history takes on the disk.
pub fn megabytes(sandbox: &Sandbox) -> f64 {
    let used = sh(&format!("du -sB1 {} | cut -f1", sandbox.path("state/history").display()));
    used.trim().parse::<f64>().unwrap() / 1e6
}

/// Has the real daemon record an hour that reaches every limit, and copies that to ninety days.
///
/// It has 300 hosts, ten rules, and thousands of clients whose paths and User-Agents are long and
/// random, so that they do not compress. Each hour's clients have addresses of their own.
pub fn fill_ninety_busy_days(lab: &Lab) {
    let actions = ["refuse", "limit 1/h", "ban 1h", "challenge", "budget 10/h"].repeat(2);
    let rule = |(number, action)| {
        format!(
            "[[rule]]\nname = 'rule-number-{number}'\npath = '/{number}/'\naction = '{action}'\n"
        )
    };
    lab.configure(&actions.iter().enumerate().map(rule).collect::<String>());
    let daemon = lab.listen("--no-dns --ban-breaker 100000");
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..6000 {
        let [path, agent] =
            [(); 2].map(|()| (0..200).map(|_| rng.alphanumeric()).collect::<String>());
        let agent =
            if number % 10 == 0 { GOOGLEBOT.into() } else { format!("Mozilla/5.0 {agent}") };
        let headers = [
            format!("X-Forwarded-Host: www.customer-{}.example.com", rng.u32(..300)),
            format!("X-Forwarded-Uri: /{}/{path}", rng.u32(..12)),
        ];
        let address = format!("32.0.{}.{}", number / 250, 1 + number % 250);
        check(&address, &agent, &[&headers[0], &headers[1]]);
    }
    drop(daemon);
    let [totals, samples] = ["totals", "samples"].map(|kind| largest(lab, kind));
    for (hour, age) in hours(HOURS_OF_TOTALS + 1).iter().zip(0..) {
        write(lab, "totals", hour, &totals);
        if age <= HOURS_OF_SAMPLES {
            write(lab, "samples", hour, &samples.replace("\"32.0.", &format!("\"32.{age}.")));
        }
    }
}
