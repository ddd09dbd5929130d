//! What a challenge costs the daemon.

use lab::{
    BROWSER, Lab,
    http::{CHECKS, check},
    swarm::{HTML, solve},
};

use crate::{
    requests::{compare, wrk_with},
    results::{at_most, print},
};

/// For wrk. Each request comes from another address, on both sides of a comparison.
const SCRIPT: &str = r#"
local before, after
function init()
    wrk.headers["X-Forwarded-For"] = "ADDRESS"
    before, after = wrk.format():match("(.*)ADDRESS(.*)")
    math.randomseed(os.time())
end
function request()
    return before .. "32." .. math.random(255) .. "." .. math.random(255) .. "." .. math.random(254) .. after
end"#;

pub fn run(lab: &Lab) {
    lab.configure("recipe = ['git-forge']");
    lab.write("addresses.lua", SCRIPT);
    let daemon = lab.listen("--no-dns");
    let (agent, target) =
        (format!("User-Agent: {BROWSER}"), "X-Forwarded-Uri: /git/app/commit/?id=1");
    let rate = |path: &str, more: &[&str]| {
        let headers = [&[&agent, target, "Accept-Language: de,en;q=0.5"], more].concat();
        wrk_with(lab, &["-d1", "-s", "addresses.lua", &format!("http://{CHECKS}/{path}")], &headers)
            .0
    };
    let challenges = || lab.json("status")["rules"][0]["challenges"]["shown"].as_u64().unwrap();
    let memory = [500_000, 1_000_000, 2_000_000].map(|count| {
        while challenges() < count {
            rate("check", &[HTML]);
        }
        let megabytes = daemon.megabytes("VmHWM");
        [count.to_string(), format!("{megabytes:.0}"), at_most(megabytes, 150.0)]
    });

    // Each is a real pass for another host, so nothing but its signature shows that it is no good.
    let other_host = solve(&check("203.0.113.9", BROWSER, &[target, "X-Forwarded-Host: other"]));
    let forged = format!("Cookie: {}", [other_host.trim_start_matches("Cookie: "); 20].join("; "));
    let rows = [
        ("A challenge, as a page", vec![HTML], Some(0.6)),
        ("A challenge, as a line of text", vec!["Accept: */*"], Some(0.6)),
        ("The page, for 20 forged passes", vec![HTML, &forged], None),
    ];
    let rows = rows.map(|(name, headers, target)| {
        compare(name.into(), target, || ["ping", "check"].map(|path| rate(path, &headers)))
    });
    print("Requests a second", ["Case", "Empty handler", "/check", "Ratio", "Target"], rows);
    print("The daemon's peak memory", ["Challenges", "MB", "Target"], memory);
}
