//! A generated swarm against Debian's cgit behind nginx, with each way of holding it.

mod clients;
pub mod cost;
mod site;
mod trial;

use std::time::Duration;

use lab::Lab;

use self::{
    clients::{Swarm, Wait},
    site::{BUDGET, Passes, Protection},
    trial::Trial,
};
use crate::results::print;

const ROWS: [(Option<Swarm>, &str); 8] = [
    (None, "None; half the budget"),
    (Some(Swarm::RunsNoScript), "Runs no JavaScript"),
    (Some(Swarm::Solves), "Solves, waits 10 s"),
    (Some(Swarm::SharesPasses), "Shares 20 passes"),
    (Some(Swarm::TakesTheButton), "Takes the button"),
    (Some(Swarm::SendsCurl), "Sends curl's User-Agent"),
    (Some(Swarm::Posts), "Uses POST"),
    (Some(Swarm::StoredPasses), "Stored up 2,000 passes"),
];

pub fn run(lab: &Lab) {
    let passes = &Passes::earn(lab);
    let (mut rows, mut targets) = (Vec::new(), Vec::new());
    for (swarm, name) in ROWS {
        eprintln!("Swarm: {name}");
        // Each has a network of its own, and they run side by side.
        let trials = std::thread::scope(|scope| {
            let start = |protection| scope.spawn(move || trial::run(protection, swarm, passes));
            Protection::ALL.map(start).map(|trial| trial.join().expect("a trial failed"))
        });
        for (protection, trial) in Protection::ALL.into_iter().zip(&trials) {
            rows.push([
                name.into(),
                protection.name().into(),
                format!("{:.0}", trial.pages_a_minute),
                trial.busiest_minute.to_string(),
                served(&trial.googlebot),
                served(&trial.returning),
                served(&trial.newcomers),
                if trial.tools_work { "work" } else { "fail" }.into(),
            ]);
            if protection == Protection::Budget {
                targets.push(judge(name, swarm, trial));
            }
        }
    }
    print(
        &format!(
            "A budget of {BUDGET} a minute. Clients: the share served, the median wait and the longest"
        ),
        [
            "Swarm",
            "Protection",
            "Pages a minute",
            "Busiest minute",
            "Googlebot",
            "Earlier pass",
            "Newcomers",
            "Clone and feed",
        ],
        rows,
    );
    print(
        "With the budget",
        [
            "Swarm",
            "Addresses",
            "Challenges",
            "Swarm served",
            "Earlier pass: at once",
            "Chromium",
            "Targets",
        ],
        targets,
    );
}

#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}

fn served(waits: &[Wait]) -> String {
    let mut times: Vec<f64> =
        waits.iter().filter_map(|wait| Some(wait.served_after?.as_secs_f64())).collect();
    times.sort_by(f64::total_cmp);
    let share = percent(times.len(), waits.len());
    match times.last() {
        Some(longest) => format!("{share:.0}%, {:.1} s, {longest:.1} s", times[times.len() / 2]),
        None => "0%".into(),
    }
}

fn all_within(waits: &[Wait], seconds: u64) -> bool {
    waits
        .iter()
        .all(|wait| wait.served_after.is_some_and(|time| time <= Duration::from_secs(seconds)))
}

fn judge(name: &str, swarm: Option<Swarm>, trial: &Trial) -> [String; 7] {
    let is_prompt = |wait: &&Wait| wait.served_after.is_some() && wait.tries == 1;
    let at_once = percent(trial.returning.iter().filter(is_prompt).count(), trial.returning.len());
    let got_in = trial.swarm.iter().filter(|wait| wait.served_after.is_some()).count();
    let swarm_served = percent(got_in, trial.swarm.len());
    let own_target = match swarm {
        None => trial.challenges == 0 && !trial.chromium_has_a_cookie,
        Some(Swarm::RunsNoScript) => swarm_served < 1.0 && all_within(&trial.chromium, 3),
        Some(Swarm::Solves) => all_within(&trial.chromium, 30) && all_within(&trial.newcomers, 30),
        Some(_) => true,
    };
    let targets = [
        (
            "the ceiling",
            trial.pages_a_minute <= f64::from(BUDGET)
                && trial.busiest_minute * 2 <= 3 * BUDGET as usize,
        ),
        ("Googlebot", all_within(&trial.googlebot, 10)),
        ("clone and feed", trial.tools_work),
        ("earlier pass", at_once >= 99.0 || swarm == Some(Swarm::StoredPasses)),
        ("this row's own", own_target),
    ];
    let missed: Vec<&str> =
        targets.iter().filter(|(_, is_met)| !is_met).map(|(name, _)| *name).collect();
    [
        name.into(),
        trial.addresses.to_string(),
        trial.challenges.to_string(),
        format!("{swarm_served:.1}%"),
        format!("{at_once:.0}% of {}", trial.returning.len()),
        served(&trial.chromium),
        if missed.is_empty() { "met".into() } else { format!("MISSED: {}", missed.join(", ")) },
    ]
}
