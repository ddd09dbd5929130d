//! Whom each recipe hits, at `/check` and from a log.

use std::time::Duration;

use bot_filter_policy::{
    decision::Decision,
    list::Role,
    policy::Policy,
    request::{Request, Seen},
    rules::Recipe,
};
use strum::VariantArray;

use crate::fixtures::{BROWSER, START, Site, Visit, in_words, list, policy, rules, visit};

const CLIENT: &str = "203.0.113.9";

fn site(recipe: Recipe) -> Site {
    let mut lists = vec![list("balancer", Role::TrustedProxy, "198.51.100.8")];
    let rules = rules(recipe.text(), &mut lists);
    Site::new(Policy { rules, ..policy("") }, lists.into())
}

/// Each request is a method, a target and the site's status. Each has the headers of `like`, and is
/// seen where it is. Returns the first rule that stops one, and whether anyone is banned in the end.
fn probe(like: &Request, requests: &str) -> (Option<String>, bool) {
    let (mut site, mut stopped_by) = (site(Recipe::Probes), None);
    for request in requests.split(',').map(str::trim).filter(|request| !request.is_empty()) {
        let [method, target, status] = request.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{request}")
        };
        let status = if like.seen == Seen::AtCheck { 0 } else { status.parse().unwrap() };
        let more = Request { method: method.into(), status, ..like.clone() };
        site.now = site.now.after(Duration::from_secs(2));
        let decision = site.take(&Visit { target, more, ..visit(CLIENT, BROWSER) });
        stopped_by = stopped_by.or(decision.cause().map(|cause| cause.name().into()));
    }
    (stopped_by, !site.bans().is_empty())
}

/// Returns the rule that bans, if one does. With no headers, no request may be stopped without a ban.
fn banned_by(seen: Seen, requests: &str) -> Option<String> {
    let (stopped_by, is_banned) = probe(&Request { seen, ..Request::default() }, requests);
    assert_eq!(stopped_by.is_some(), is_banned, "{requests}");
    stopped_by
}

#[test]
fn every_recipe_is_valid() {
    for recipe in Recipe::VARIANTS {
        assert!(!recipe.rules().unwrap().is_empty());
    }
}

/// Four requests that get 404, each with another digit in place of the `N`.
fn missing(target: &str) -> String {
    ["1", "2", "3", "4"].map(|digit| format!("GET {} 404", target.replace('N', digit))).join(",")
}

#[test]
fn probes_bans_nobody_whom_a_page_has_led_there() {
    let admin_pages =
        "GET /wp-login.php 404, GET /administrator/ 404, GET /adminer.php 404, GET /actuator/ 404";
    for requests in ["GET /.env 404", admin_pages, &missing("/N/.env")] {
        let from = |referer: &'static str, seen| Request {
            referer: referer.into(),
            host: "example.com".into(),
            seen,
            ..Request::default()
        };
        assert!(banned_by(Seen::InLog, requests).is_some(), "{requests}");
        for like in [
            from("https://example.com/forum/1", Seen::InLog),
            from("https://example.com/forum/1", Seen::AtCheck),
            from("https://hostile.example/", Seen::InLog),
            Request { fetch_dest: "image".into(), ..from("", Seen::AtCheck) },
        ] {
            let (_, is_banned) = probe(&like, requests);
            assert!(!is_banned, "{requests} from {}", like.referer);
        }
    }
}

#[test]
fn probes_spares_what_a_site_serves() {
    for requests in [
        "GET /a.git/tree/.env 200, GET /a.git/plain/.env 200, GET /b.git/tree/.env 200, GET /c/d/src/branch/main/.env 200, GET /a.git/tree/wp-config.php 200",
        "GET /a.git/tree/vendor/phpunit/phpunit/src/Util/PHP/eval-stdin.php 200",
        &"GET /a.git/tree/.env?id=1 404,".repeat(10),
        "PROPFIND /.env 404, PUT /.env 201, HEAD /dav/a/.env 404, HEAD /dav/b/.env 404, HEAD /dav/c/.env 404, HEAD /dav/d/.env 404",
        "GET /search?q=/a/.env 404, GET /find?q=/.env 404, GET /a?next=/wp-login.php 404, GET /b?/xmlrpc.php 404, GET /.envoy/ 200",
        &"GET /wp-admin/ 302, GET /wp-login.php 200, POST /wp-login.php 200, POST /wp-login.php?action=2fa 302, GET /phpmyadmin/ 200, GET /phpMyAdmin/ 404,".repeat(5),
        &"POST /xmlrpc.php?for=jetpack 200,".repeat(100),
        &missing("/a/b/src/branch/main/.env.N"),
        &missing("/cloud/remote.php/dav/files/a/N/.env"),
        &missing("/administrator/templates/N.png"),
        &missing("/php/app/tree/admin/N.php"),
    ] {
        assert_eq!([Seen::AtCheck, Seen::InLog].map(|seen| banned_by(seen, requests)), [None, None], "{requests}");
    }
}

#[test]
fn probes_bans_scanners() {
    let (secrets, admin) = (Some("probes-secrets"), Some("probes-admin"));
    for (requests, at_check, from_a_log) in [
        ("GET /.env 404", secrets, secrets),
        ("GET //%2eenv?a=1 200", secrets, secrets),
        ("POST /.env.production 405", secrets, secrets),
        (
            "GET /wp-login.php 200, GET /phpMyAdmin/ 200, GET /manager/html 200, GET /actuator/env 200",
            admin,
            admin,
        ),
        (
            "GET /app/.env 404, GET /api/.env 404, GET /old/.git/config 404, GET /blog/xmlrpc.php 404",
            None,
            Some("probes-missing"),
        ),
        (&"POST /wp-login.php 200,".repeat(20), None, Some("probes-passwords")),
    ] {
        assert_eq!(banned_by(Seen::AtCheck, requests).as_deref(), at_check, "{requests}");
        assert_eq!(banned_by(Seen::InLog, requests).as_deref(), from_a_log, "{requests}");
    }
}

/// What `rate-cap` makes of a client that sends this many requests a second, up to its first ban.
fn keep_up(visit: &Visit, per_second: u64, seconds: u64) -> Vec<Decision> {
    let (mut site, mut decisions) = (site(Recipe::RateCap), Vec::new());
    for index in 0..per_second * seconds {
        site.now = START.after(Duration::from_millis(index * 1000 / per_second));
        decisions.push(site.take(visit));
        if !site.bans().is_empty() {
            break;
        }
    }
    decisions
}

fn labelled<'a>(target: &'a str, fetch_dest: &'a str, seen: Seen) -> Visit<'a> {
    let more = Request { fetch_dest: fetch_dest.into(), seen, ..Request::default() };
    Visit { target, more, ..visit(CLIENT, BROWSER) }
}

#[test]
fn rate_cap_lets_an_album_a_map_and_a_sync_through() {
    for seen in [Seen::AtCheck, Seen::InLog] {
        for (target, fetch_dest, per_second, seconds) in [
            ("/thumbnail/1", "image", 150, 20),
            ("/tiles/1/2/3.png", "", 20, 150),
            ("/api/assets/1/thumbnail", "", 60, 20),
            ("/remote.php/dav/files/a/1.pdf", "", 20, 400),
            ("/nextcloud/remote.php/webdav/1.pdf", "", 20, 400),
            ("/public.php/dav/files/a/1.pdf", "", 20, 400),
            ("/seafhttp/repo/a/block/1", "", 20, 400),
        ] {
            let decisions = keep_up(&labelled(target, fetch_dest, seen), per_second, seconds);
            assert!(decisions.iter().all(|decision| *decision == Decision::Pass), "{target}");
        }
    }
}

#[test]
fn rate_cap_limits_and_then_bans_a_scraper_whatever_it_calls_its_pages() {
    for (target, fetch_dest) in [("/a", ""), ("/a", "document"), ("/a", "image"), ("/a/b.png", "")]
    {
        for seen in [Seen::AtCheck, Seen::InLog] {
            let decisions = keep_up(&labelled(target, fetch_dest, seen), 15, 300);
            assert_eq!(in_words(decisions.last().unwrap()), "rate-cap bans 203.0.113.9/32");
            let limited =
                decisions.iter().filter(|decision| matches!(decision, Decision::Limit { .. }));
            assert_eq!(limited.count() >= 500, seen == Seen::AtCheck, "{target} {fetch_dest}");
        }
    }
}

#[test]
fn rate_cap_holds_a_scraper_that_it_may_not_ban_to_429s() {
    let mut induced = labelled("/a", "image", Seen::AtCheck);
    let proxied = Visit { chain: "203.0.113.9, 198.51.100.8", ..induced.clone() };
    induced.more.fetch_site = "cross-site".into();
    for scraper in [induced, proxied] {
        let decisions = keep_up(&scraper, 30, 600);
        let limited =
            decisions.iter().filter(|decision| matches!(decision, Decision::Limit { .. }));
        assert_eq!((decisions.len(), limited.count()), (18_000, 18_000 - 2 * 3599));
    }
}

/// A site whose budgets a swarm with a browser's User-Agent has used up, by asking for these.
fn swarmed(recipe: Recipe, targets: &[&str]) -> Site {
    let site = site(recipe);
    for host in 10..210 {
        for target in targets {
            site.get(&Visit { target, ..visit(&format!("203.0.113.{host}"), BROWSER) });
        }
    }
    site
}

fn swarmed_forge() -> Site {
    swarmed(Recipe::GitForge, &["/a.git/commit/?id=1", "/a.git/snapshot/a-1.tar.gz"])
}

#[test]
fn git_forge_leaves_the_api_clones_feeds_and_build_jobs_alone() {
    for target in [
        "/api/v4/projects/1/repository/commits/abc",
        "/git/api/v1/repos/a/b/commits/abc/status",
        "/a/log/info/refs?service=git-upload-pack",
        "/a/log/git-upload-pack",
        "/a/log/objects/pack/pack-1.pack",
        "/a/tree/info/lfs/objects/batch",
        "/a/snapshot/info/refs",
        "/a/b/-/commits/main.atom",
        "/a/b/-/commits/main?format=atom",
        "/a.git/snapshot/a-1.tar.gz",
        "/a/b/archive/main.tar.gz",
        "/api/v1/repos/a/b/archive/main.zip",
    ] {
        let site = swarmed_forge();
        let answers = [(); 8].map(|()| site.get(&Visit { target, ..visit(CLIENT, "curl/8") }));
        assert_eq!(answers, ["pass"; 8], "{target}");
    }
}

#[test]
fn git_forge_covers_the_pages_of_cgit() {
    let site = swarmed_forge();
    for page in [
        "tree/",
        "tree/a.c?id=1",
        "plain/a.c",
        "refs/",
        "log/?h=main",
        "diff/a.c",
        "blame/a.c",
        "log/?a=/info/refs",
    ] {
        let target = &format!("/a.git/{page}");
        assert_eq!(
            site.get(&Visit { target, ..visit(CLIENT, BROWSER) }),
            "git-forge challenges",
            "{page}"
        );
    }
}

#[test]
fn git_forge_covers_the_files_and_archives_of_the_other_forges() {
    let site = swarmed_forge();
    for (target, rule) in [
        ("/a/b/src/branch/main/a.c", "git-forge"),
        ("/a/b/-/blob/main/a.c", "git-forge"),
        ("/?p=a.git;a=blob;f=a.c", "git-forge"),
        ("/a/b/archive/main.tar.gz", "git-forge-archives-browsers"),
        ("/a/b/-/archive/main/b-main.zip", "git-forge-archives-browsers"),
        ("/?p=a.git;a=snapshot;h=1", "git-forge-archives-browsers"),
    ] {
        let answer = site.get(&Visit { target, ..visit(CLIENT, BROWSER) });
        assert_eq!(answer, format!("{rule} challenges"), "{target}");
    }
}

#[test]
fn git_forge_serves_a_monitor_beside_a_scraper_and_beside_a_swarm() {
    for (agent, addresses) in [(BROWSER, 1), ("curl/8", 1), (BROWSER, 200)] {
        let mut site = site(Recipe::GitForge);
        for tick in 0..1800_u64 {
            site.now = START.after(Duration::from_millis(tick * 100));
            let scraper = &format!("203.0.113.{}", 10 + tick % addresses);
            site.get(&Visit { target: "/a.git/commit/?id=1", ..visit(scraper, agent) });
            let monitor = Visit { target: "/a.git/log/", ..visit(CLIENT, "Uptime-Kuma/1") };
            assert!(tick % 100 != 0 || site.get(&monitor) == "pass", "{agent} {tick}");
        }
    }
}

/// Asserts which requests, each a method and a target, a recipe holds during a surge.
fn assert_holds(recipe: Recipe, held: &[&str], left_alone: &[&str]) {
    let site = swarmed(recipe, &[held[0].strip_prefix("GET ").unwrap()]);
    for (requests, is_held) in [(held, true), (left_alone, false)] {
        for request in requests {
            let (method, target) = request.split_once(' ').unwrap();
            let more = Request { method: method.into(), ..Request::default() };
            let answer = site.get(&Visit { target, more, ..visit(CLIENT, BROWSER) });
            assert_eq!(answer != "pass", is_held, "{request}");
        }
    }
}

#[test]
fn git_forge_holds_a_post_to_a_page_and_none_to_a_form() {
    assert_holds(
        Recipe::GitForge,
        &[
            "GET /a/b/compare/main...c",
            "POST /a.git/commit/?id=1&a=/compare/",
            "POST /a.git/compare/..%2Fcommit/",
        ],
        &[
            "POST /a/b/compare/main...c",
            "POST /a/b/-/commit/1/revert",
            "PUT /a/b/-/blob/main/a.c",
            "POST /a/log/issues/new",
            "POST /user/login",
        ],
    );
}

#[test]
fn mediawiki_holds_what_is_not_cached_and_leaves_articles_edits_and_feeds_alone() {
    assert_holds(
        Recipe::Mediawiki,
        &[
            "GET /w/index.php?title=A&action=history",
            "GET /wiki/A?action=history",
            "GET /index.php?title=A&diff=2&oldid=1",
            "GET /index.php?title=A&diff=2&feed=atom",
            "GET /index.php?oldid=1",
            "GET /wiki/Special:RecentChangesLinked/A",
            "GET /index.php?title=Special%3AWhatLinksHere&target=A",
            "GET /w/index.php?search=a",
        ],
        &[
            "GET /wiki/Special_relativity",
            "GET /index.php?title=A&action=edit",
            "POST /index.php?title=A&action=submit&oldid=1",
            "POST /index.php?title=Special:UserLogin",
            "GET /w/api.php?action=feedrecentchanges&oldid=1",
            "GET /w/load.php?modules=a&title=Special:A",
            "GET /w/index.php?title=A&feed=atom&action=history",
            "GET /index.php?title=Special:RecentChanges&feed=atom",
            "GET /wiki/Special:FilePath/A.png",
        ],
    );
}

#[test]
fn search_holds_searches_and_filters_and_leaves_forms_feeds_and_images_alone() {
    assert_holds(
        Recipe::Search,
        &[
            "GET /search?q=a",
            "GET /de/search/a",
            "GET /?s=a",
            "GET /shop/?filter_colour=red&filter_size=9",
            "GET /shop/page/2/?a=1&orderby=price",
            "GET /catalog?f%5Bformat%5D%5B%5D=Book",
        ],
        &[
            "GET /research/a",
            "POST /search",
            "GET /api/search?q=a",
            "GET /?s=a&feed=rss2",
            "GET /search/a/feed/rss2/",
            "GET /search.rss?q=a",
            "GET /avatar/1?s=80",
            "GET /_next/image?q=75",
        ],
    );
}
