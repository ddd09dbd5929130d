//! Rules by each of their three ways: at `/check`, from a followed log, and in a replay.

use std::{fs, fs::File, io::Write, net::Ipv4Addr, time::Instant};

use lab::{
    BROWSER, Lab, Process, Site, eventually,
    http::{CHECKS, check},
    proxy::{Proxy, backend},
    sh,
    swarm::solve,
    traffic,
    traffic::Hit,
};

use crate::{
    requests::{compare, time_to_drop, wrk},
    results::{at_least, at_most, print, typical},
    samples::Lists,
    scan::{race, with_peak, write_inputs},
};

const LOGIN_RULE: &str =
    "[[rule]]\nname = 'login'\npath = '/wp-login.php'\naction = 'ban 10m'\nafter = '5/10m'\n";
/// The challenge stops any request whose pass is no good, and that fails the benchmark.
const BUDGET_AND_CHALLENGE: &str = "rule = [{name = 'challenge', action = 'challenge'}, \
                                    {name = 'budget', action = 'budget 100000000/m'}]";
const LAST_CLIENT: &str = "198.51.100.99";

pub fn run(lab: &Lab, lists: &Lists) {
    at_check(lab);
    let mut rows = following(lab);
    rows.extend(replaying(lab, lists));
    print("Following and replaying", ["Case", "Figure", "Beside it", "Target"], rows);
}

fn at_check(lab: &Lab) {
    let paths = (0..80).map(|index| {
        format!("path = ['/*/section-{index}/', '/page-{index}.php']\naction = 'limit 30/m'")
    });
    let agents = (0..10).map(|index| format!("agent = 'Scraper{index}'\naction = 'refuse'"));
    let sources = (0..9).map(|index| format!("from = '198.18.{index}.0/24'\naction = 'refuse'"));
    let everyone = "action = 'ban 1m'\nafter = '10000000/m'".to_owned();
    let rules = paths.chain(agents).chain(sources).chain([everyone]).enumerate();
    let rules: Vec<String> =
        rules.map(|(index, keys)| format!("[[rule]]\nname = 'r{index}'\n{keys}\n")).collect();
    lab.configure(&rules.concat());
    let daemon = lab.listen("--no-dns");
    let agent = format!("User-Agent: {BROWSER}");
    let headers = [
        &*agent,
        "X-Forwarded-For: 203.0.113.9",
        "X-Forwarded-Uri: /articles/2026/a-title?from=home",
    ];
    let rate = |path| wrk(lab, &format!("http://{CHECKS}/{path}"), 1, &headers);
    let mut rows =
        vec![compare("/check with 100 rules, beside an empty handler".into(), Some(0.85), || {
            ["ping", "check"].map(rate)
        })];
    drop(daemon);

    lab.configure(BUDGET_AND_CHALLENGE);
    let daemon = lab.listen("--no-dns");
    let pass = solve(&check("203.0.113.9", BROWSER, &["X-Forwarded-Uri: /challenge"]));
    let headers = [&headers[..], &[&pass]].concat();
    let rate = |path| wrk(lab, &format!("http://{CHECKS}/{path}"), 1, &headers);
    let case = "/check with a good pass under a budget, beside an empty handler";
    rows.push(compare(case.into(), Some(0.8), || ["ping", "check"].map(rate)));
    drop(daemon);

    lab.configure("recipe = ['git-forge', 'trap', 'probes']");
    let (_daemon, _backend) = (lab.listen("--no-dns"), backend(lab));
    let rate = |snippet| {
        let _proxy = Proxy::Nginx.start(lab, snippet);
        wrk(lab, "http://127.0.0.1/articles/2026/a-title?from=home", 1, &[&agent])
    };
    let case = "Visitors through nginx, with three recipes' paths";
    rows.push(compare(case.into(), Some(0.9), || [None, Some("--direct")].map(rate)));
    print("Requests a second", ["Case", "Without", "With", "Ratio", "Target"], rows);
}

fn cpu_seconds(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let fields: Vec<&str> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    fields[11..13].iter().map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Lines that are dated now.
fn fresh(hits: impl Iterator<Item = Hit>) -> String {
    let now = sh("LC_ALL=C date -u +%d/%b/%Y:%T");
    hits.map(|hit| Hit { second: 0, ..hit }.combined().replace("01/Dec/2026:00:00:00", now.trim()))
        .collect()
}

/// Appends this many lines, one in a hundred a login, and then five that earn a ban. Returns the
/// CPU seconds for each line, and the lines a second.
fn feed(lab: &Lab, follower: &Process, lines: u32, has_banned: impl Fn() -> bool) -> (f64, f64) {
    // Only the quiet addresses log in, so that none of them is banned.
    let with_logins = |(index, hit): (usize, Hit)| {
        let is_quiet = !hit.address.starts_with("203.") && !hit.address.starts_with("192.");
        if index % 100 == 0 && is_quiet {
            Hit { target: "/wp-login.php".into(), ..hit }
        } else {
            hit
        }
    };
    let usual = traffic::week(lines, 1_000_000).enumerate().map(with_logins);
    let text =
        fresh(usual.chain((0..5).map(|_| Hit::new(0, LAST_CLIENT, "/wp-login.php", BROWSER))));
    let (cpu, started) = (cpu_seconds(follower), Instant::now());
    append(lab, &text);
    eventually("the last client is banned", &has_banned);
    (
        (cpu_seconds(follower) - cpu) / f64::from(lines),
        f64::from(lines) / started.elapsed().as_secs_f64(),
    )
}

fn fail2ban(lab: &Lab) -> Process {
    let folder = lab.path("").display().to_string();
    let server = format!(
        "[Definition]\nloglevel = INFO\nlogtarget = STDERR\nsocket = {folder}/f2b.sock\npidfile = {folder}/f2b.pid\ndbfile = :memory:\nallowipv6 = yes\n"
    );
    lab.write("fail2ban/fail2ban.conf", server);
    lab.write("fail2ban/filter.d/login.conf", "[Definition]\nfailregex = ^<ADDR> \\S+ \\S+ \\[\\] \"\\S+ /wp-login\\.php\ndatepattern = ^[^\\[]*\\[({DATE})\n");
    let jail = format!(
        "[login]\nenabled = true\nfilter = login\nlogpath = {folder}/access.log\nbackend = polling\nusedns = no\nignoreself = false\nmaxretry = 5\nfindtime = 600\nbantime = 600\n"
    );
    lab.write("fail2ban/jail.conf", jail);
    let mut server = lab.spawn(lab.program("fail2ban-server").args([
        "-f",
        "-c",
        &format!("{folder}/fail2ban"),
        "start",
    ]));
    server.wait_for_log("Jail 'login' started");
    server
}

fn following(lab: &Lab) -> Vec<[String; 4]> {
    lab.write("access.log", "");
    let peer = fail2ban(lab);
    let (peer_cpu, _) =
        feed(lab, &peer, 100_000, || peer.log().contains(&format!("Ban {LAST_CLIENT}")));
    drop(peer);
    let own = |options: &str| {
        lab.write("access.log", "");
        lab.configure(LOGIN_RULE);
        let daemon = lab.filter(&format!(
            "--no-dns --follow access.log --state-dir {} {options}",
            fastrand::u32(..)
        ));
        feed(lab, &daemon, 1_000_000, || daemon.log().contains(LAST_CLIENT))
    };
    let ((cpu, _), (_, rate)) = (own(""), own("--recipe trap,probes,rate-cap"));

    let _site = Site::open(443);
    let _daemon = lab.filter("--no-dns --follow access.log --recipe trap");
    let trapped = |host| {
        let source = format!("203.0.113.{host}");
        let line = fresh([Hit::new(0, &source, "/do-not-follow/", BROWSER)].into_iter());
        time_to_drop(lab, &source, || append(lab, &line))
    };
    let delays: Vec<f64> = (1..=30).map(trapped).collect();
    let (worst, delay) = (delays.iter().copied().fold(0.0, f64::max), typical(delays));
    vec![
        [
            "CPU for each followed line".into(),
            format!("{:.2} µs", cpu * 1e6),
            format!("fail2ban: {:.1} µs, ratio {:.3}", peer_cpu * 1e6, cpu / peer_cpu),
            at_most(cpu / peer_cpu, 0.05),
        ],
        [
            "Followed lines a second, with three recipes".into(),
            format!("{rate:.0}"),
            String::new(),
            at_least(rate, 200_000.0),
        ],
        [
            "Deciding line to first drop".into(),
            format!("{delay:.0} ms"),
            format!("worst of 30: {worst:.0} ms"),
            at_most(worst, 100.0),
        ],
    ]
}

fn append(lab: &Lab, lines: &str) {
    let mut log = File::options().append(true).open(lab.path("access.log")).unwrap();
    log.write_all(lines.as_bytes()).unwrap();
}

/// Deals the log's lines out to this many files in turn, so that all cover the same time, as the logs
/// of a server's sites do. Returns their names.
fn deal_out(lab: &Lab, count: usize) -> Vec<String> {
    let mut files = vec![String::new(); count];
    for (index, line) in lab.read("combined").split_inclusive('\n').enumerate() {
        files[index % count].push_str(line);
    }
    let write = |(index, lines)| {
        let name = format!("sites-{count}/{index}.log");
        lab.write(&name, lines);
        name
    };
    files.into_iter().enumerate().map(write).collect()
}

fn replaying(lab: &Lab, lists: &Lists) -> Vec<[String; 4]> {
    write_inputs(lab, lists);
    let scan = "scan --no-dns --offline --json --networks networks";
    let recipes = "--recipe git-forge,mediawiki,search,trap,probes,rate-cap";
    let [plain, replay] =
        race(["", recipes].map(|options| lab.command(&format!("{scan} combined {options}"))));

    let [few, many] =
        race([10, 1000].map(|count| {
            lab.command(&format!("{scan} {recipes} {}", deal_out(lab, count).join(" ")))
        }));

    // One request in a thousand is the heavy client's, and all fall within one minute.
    let (report, peak) = with_peak(lab, &format!("{scan} --recipe rate-cap"), |input| {
        let rest = Hit::new(0, "", "/", BROWSER).combined();
        for index in 0..10_010_000_u32 {
            let address = if index % 1001 == 0 { 0xcb00_7109 } else { 0x2000_0000 + index * 37 };
            write!(input, "{}{rest}", Ipv4Addr::from(address)).unwrap();
        }
    });
    let bans = report["replay"]["bans"].as_array().unwrap();
    assert!(bans.len() == 1 && bans[0]["prefix"] == "203.0.113.9/32", "{bans:?}");
    vec![
        [
            "A replay of 2 million lines, with every recipe".into(),
            format!("{replay:.2} s"),
            format!("plain scan: {plain:.2} s, ratio {:.2}", replay / plain),
            at_most(replay / plain, 2.0),
        ],
        [
            "The same lines in 1,000 files".into(),
            format!("{many:.2} s"),
            format!("in 10 files: {few:.2} s, ratio {:.2}", many / few),
            at_most(many / few, 1.5),
        ],
        [
            "10 million addresses; the heavy one is caught".into(),
            format!("{peak:.0} MB"),
            String::new(),
            at_most(peak, 150.0),
        ],
    ]
}
