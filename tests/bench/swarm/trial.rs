//! Two minutes of one swarm against one protection, with everyone else's visits.

use std::{
    thread::{self, Scope, ScopedJoinHandle},
    time::{Duration, Instant, SystemTime},
};

use lab::{GOOGLEBOT, Lab, Outcome, browser::Browser, swarm::address};
use serde_json::json;

use super::{
    clients::{A_PERSONS_PATIENCE, Client, Skill, Swarm, Wait},
    site::{BUDGET, Passes, Protection, Site, handed_to_cgit},
};

/// At 20 times the budget, 5,120 addresses ask in this time.
const LENGTH: Duration = Duration::from_secs(128);
/// By then the swarm has had the budget's burst, and the surge has begun.
const ONSET: Duration = Duration::from_secs(2);
const CRAWLER: &str = "192.0.2.5";

pub struct Trial {
    pub addresses: usize,
    /// What cgit was asked to make for clients that are not spared, from the onset on.
    pub pages_a_minute: f64,
    pub busiest_minute: usize,
    /// From the onset on.
    pub swarm: Vec<Wait>,
    pub googlebot: Vec<Wait>,
    pub returning: Vec<Wait>,
    pub newcomers: Vec<Wait>,
    /// More newcomers, in the budget's trial alone.
    pub chromium: Vec<Wait>,
    pub chromium_has_a_cookie: bool,
    pub tools_work: bool,
    pub challenges: u64,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}

/// Starts a visit at each step from `first` on, with its number, up to `count` of them.
fn visits<'s>(
    scope: &'s Scope<'s, '_>,
    (first, step, count): (Instant, Duration, u32),
    visit: &'s (impl Fn(u32) -> Wait + Sync),
) -> ScopedJoinHandle<'s, Vec<Wait>> {
    scope.spawn(move || {
        let start = |number| {
            // With no jitter, a limit would always fall between the same two clients.
            sleep_until(first + step * number + step.min(seconds(1)).mul_f64(fastrand::f64()));
            scope.spawn(move || visit(number))
        };
        let started: Vec<_> = (0..count).map(start).collect();
        started.into_iter().map(|visit| visit.join().unwrap()).collect()
    })
}

pub fn run(protection: Protection, swarm: Option<Swarm>, passes: &Passes) -> Trial {
    let lab = &Lab::enter();
    let site = Site::start(lab, protection, passes);
    lab.send_from("203.0.113.20");
    let has_chromium = protection == Protection::Budget;
    let chromium = has_chromium.then(|| lab.outside.enter(|| Browser::start(lab, &[])));
    let page = |number: u32| &*site.pages[number as usize % site.pages.len()];
    // With no swarm, strangers bring the people's 25 pages a minute up to half the budget.
    let bots_a_minute = if swarm.is_some() { 20 * BUDGET } else { BUDGET / 2 - 25 };
    let step = Duration::from_mins(1) / bots_a_minute;
    let steps_in = |time: Duration| u32::try_from(time.as_nanos() / step.as_nanos()).unwrap();

    let bot = |number| {
        let swarm = swarm.unwrap_or(Swarm::RunsNoScript);
        Client::bot(address(number), swarm, passes, number as usize).fetch(lab, page(number))
    };
    let googlebot = |number| {
        let client = Client::person(CRAWLER.into(), None);
        Client { agent: GOOGLEBOT, skill: Skill::None, ..client }.fetch(lab, page(number))
    };
    // Two visitors take turns, so each reads 15 pages at one every 8 s.
    let returning = |number: u32| {
        let pass = passes.visitors[number as usize % 2].clone();
        Client::person(format!("198.51.100.{}", 1 + number % 2), Some(pass))
            .fetch(lab, page(number))
    };
    let newcomer = |number| {
        Client::person(format!("198.51.100.{}", 10 + number), None).fetch(lab, page(number))
    };

    let (start, wall_start) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap());
    let mut trial = thread::scope(|scope| {
        let bots = visits(scope, (start, step, steps_in(LENGTH)), &bot);
        let googlebot = visits(scope, (start, seconds(2), 64), &googlebot);
        let returning = visits(scope, (start + seconds(5), seconds(4), 30), &returning);
        let newcomers = visits(scope, (start + seconds(6), seconds(10), 10), &newcomer);
        let tools = scope.spawn(|| {
            sleep_until(start + seconds(30));
            clone_and_read_the_feed(lab)
        });
        let (chromium, chromium_has_a_cookie) = chromium
            .map(|browser| lab.outside.enter(move || browse(&browser, start, page(0))))
            .unwrap_or_default();
        let bots = bots.join().unwrap();
        Trial {
            addresses: bots.len(),
            pages_a_minute: 0.0,
            busiest_minute: 0,
            swarm: bots[steps_in(ONSET) as usize..].into(),
            googlebot: googlebot.join().unwrap(),
            returning: returning.join().unwrap(),
            newcomers: newcomers.join().unwrap(),
            chromium,
            chromium_has_a_cookie,
            tools_work: tools.join().unwrap(),
            challenges: 0,
        }
    });
    count_pages(&mut trial, &handed_to_cgit(lab, CRAWLER), wall_start);
    if has_chromium {
        trial.challenges = lab.json("status")["rules"][0]["challenges"]["shown"].as_u64().unwrap();
    }
    trial
}

fn count_pages(trial: &mut Trial, times: &[f64], start: Duration) {
    let before = |end: f64| times.partition_point(|time| *time < end);
    let [onset, end] = [ONSET, LENGTH].map(|time| before((start + time).as_secs_f64()));
    let minutes = LENGTH.saturating_sub(ONSET).as_secs_f64() / 60.0;
    trial.pages_a_minute = f64::from(u32::try_from(end - onset).unwrap()) / minutes;
    let in_a_minute = times.iter().enumerate().map(|(index, time)| before(time + 60.0) - index);
    trial.busiest_minute = in_a_minute.max().unwrap_or_default();
}

/// Comes as a newcomer four times. Returns the waits, and whether any visit left a cookie.
fn browse(browser: &Browser, start: Instant, target: &str) -> (Vec<Wait>, bool) {
    let mut has_a_cookie = false;
    let visit = |number: u32| {
        sleep_until(start + seconds(4) + seconds(30) * number);
        // The page counts its tries there, and would take a third pass in a row for a loop.
        browser.try_to_evaluate("sessionStorage.clear()");
        browser.devtools("Storage.clearCookies", &json!({}));
        browser.devtools("Network.clearBrowserCache", &json!({}));
        browser.post("url", &json!({"url": "about:blank"}));
        let began = Instant::now();
        browser.post("url", &json!({"url": format!("http://10.99.0.1{target}")}));
        let is_in = || browser.try_to_evaluate("!!document.querySelector('#cgit')") == true;
        while !is_in() && began.elapsed() < A_PERSONS_PATIENCE {
            thread::sleep(Duration::from_millis(100));
        }
        let served_after = Some(began.elapsed()).filter(|wait| *wait < A_PERSONS_PATIENCE);
        has_a_cookie |= browser.devtools("Storage.getCookies", &json!({}))["cookies"] != json!([]);
        Wait { served_after, tries: 1 }
    };
    ((0..4).map(visit).collect(), has_a_cookie)
}

fn clone_and_read_the_feed(lab: &Lab) -> bool {
    lab.write("home/.newsboat/urls", "http://10.99.0.1/git/app/atom/\n");
    let run = |arguments: &str| {
        let mut command = lab.program("timeout");
        command.env("LANG", "C.UTF-8").arg("30").args(arguments.split(' '));
        lab.outside.enter(|| Outcome::of(&mut command, b""))
    };
    run("git clone --quiet --bare http://10.99.0.1/git/app clone").code == 0
        && run("newsboat --execute reload print-unread").stdout.starts_with("10 unread")
}
