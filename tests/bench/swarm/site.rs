//! cgit behind nginx, with one protection.

use lab::{
    BROWSER, Lab, Process, forge,
    http::check,
    proxy::Proxy,
    sh,
    swarm::{address, solve},
};

/// In pages a minute.
pub const BUDGET: u32 = 120;
const STORED_PASSES: u32 = 2000;
const KEYS: &str = "state/pass-keys.json";

#[derive(Clone, Copy, PartialEq)]
pub enum Protection {
    None,
    PerAddress,
    WholeSite,
    Challenge,
    Budget,
}

impl Protection {
    pub const ALL: [Self; 5] =
        [Self::None, Self::PerAddress, Self::WholeSite, Self::Challenge, Self::Budget];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::PerAddress => "limit_req per address",
            Self::WholeSite => "limit_req for the site",
            Self::Challenge => "challenge",
            Self::Budget => "budget",
        }
    }
}

/// Passes from an earlier visit, as `Cookie` lines, with the keys that signed them.
pub struct Passes {
    keys: String,
    pub visitors: Vec<String>,
    pub swarm: Vec<String>,
}

impl Passes {
    /// The visitors' are no older than the swarm's, which is the worst case for them.
    pub fn earn(lab: &Lab) -> Self {
        lab.configure("[[rule]]\nname = 'all'\naction = 'challenge'");
        let _daemon = lab.listen("--no-dns");
        let earn =
            |number| solve(&check(&address(number), BROWSER, &["X-Forwarded-Host: example.com"]));
        let mut swarm: Vec<String> = (0..STORED_PASSES + 2).map(earn).collect();
        let middle = swarm.len() / 2;
        Self { keys: lab.read(KEYS), visitors: swarm.drain(middle..middle + 2).collect(), swarm }
    }
}

pub struct Site {
    /// The pages that a swarm would find. cgit caches none of them.
    pub pages: Vec<String>,
    _processes: Vec<Process>,
}

impl Site {
    pub fn start(lab: &Lab, protection: Protection, passes: &Passes) -> Self {
        // An overloaded cgit must not slow the other trials' clients and daemons.
        let mut processes =
            vec![forge::cgit(lab, concat!(env!("CARGO_MANIFEST_DIR"), "/.."), "nice")];
        let action = match protection {
            Protection::Challenge => Some("challenge".into()),
            Protection::Budget => Some(format!("budget {BUDGET}/m")),
            _ => None,
        };
        if let Some(action) = &action {
            lab.configure(&lab.cli("recipes git-forge").success().replace("budget 300/m", action));
            lab.write(KEYS, &passes.keys);
            processes.push(lab.listen("--no-dns"));
        }
        let (key, rate, burst) = match protection {
            Protection::PerAddress => ("$binary_remote_addr", 30, 30),
            Protection::WholeSite => ("site", BUDGET, BUDGET / 2),
            _ => ("''", 1, 1),
        };
        let locations = forge::LOCATIONS
            .replace("@limit@", &format!("limit_req zone=pages burst={burst} nodelay;"));
        let config = format!(
            "@http@ map $uri $key {{ ~/(commit|diff|log|tree|blame)/ {key}; }}
            limit_req_zone $key zone=pages:10m rate={rate}r/m; limit_req_status 429; limit_req_log_level info;
            log_format pages '$msec $request_time $upstream_addr $remote_addr $uri';
            server {{ listen 80; access_log @folder@/access.log pages; {locations} }}"
        );
        processes.push(Proxy::Nginx.start_site(lab, action.map(|_| "--direct"), &config));
        Self { pages: pages(lab), _processes: processes }
    }
}

fn pages(lab: &Lab) -> Vec<String> {
    let git = |command: &str| sh(&format!("git -C {} {command}", lab.path("app.git").display()));
    let mut pages = Vec::new();
    for commit in git("rev-list HEAD").lines() {
        for view in ["commit/", "diff/", "tree/", "log/README.md", "blame/README.md"] {
            pages.push(format!("/git/app/{view}?id={commit}"));
        }
    }
    fastrand::Rng::with_seed(1).shuffle(&mut pages);
    pages
}

/// The second at which each request was handed to cgit, in order. It leaves out Googlebot's, and the
/// clone's and the feed's.
pub fn handed_to_cgit(lab: &Lab, googlebot: &str) -> Vec<f64> {
    let mut times = Vec::new();
    for line in lab.read("access.log").lines() {
        let [end, duration, upstream, client, path] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let is_a_page = ["/commit/", "/diff/", "/log/", "/tree/", "/blame/"]
            .iter()
            .any(|view| path.contains(view));
        if upstream != "-" && client != googlebot && is_a_page {
            times.push(end.parse::<f64>().unwrap() - duration.parse::<f64>().unwrap());
        }
    }
    times.sort_by(f64::total_cmp);
    times
}
