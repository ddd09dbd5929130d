//! What rules do, and whom their safeguards spare.

use bot_filter_policy::{
    decision::Decision,
    engine::Counting,
    list::Role,
    request::{Request, Seen},
};

use crate::fixtures::{BROWSER, Site, Visit, change, confirmed, list, missing, silence, visit};

const SCRAPER: &str = "203.0.113.9";

fn page(target: &str) -> Visit<'_> {
    Visit { target, ..visit(SCRAPER, BROWSER) }
}

fn with(more: Request) -> Visit {
    Visit { more, ..page("/") }
}

#[test]
fn a_rule_matches_when_each_of_its_keys_does() {
    let site = Site::with_rules(&[
        "name='r', action='refuse', from='203.0.113.0/24', path=['/*/blame/', '/a?b=1$'], host='*.example.com', agent=['curl', 'FIREFOX']",
    ]);
    let usual = Visit {
        target: "/x/blame/y",
        ..with(Request { host: "Git.example.com:443".into(), ..Request::default() })
    };
    for target in ["/x/blame/y", "//x/./z/../%62lame/", "/a?b=1", "/x/y/..%2fblame%2F"] {
        assert_eq!(site.get(&Visit { target, ..usual.clone() }), "r refuses", "{target}");
    }
    for other in [
        Visit { target: "/a?b=12", ..usual.clone() },
        Visit { target: "/x/blame/../y", ..usual.clone() },
        Visit { chain: "203.0.114.9", ..usual.clone() },
        Visit { agent: "Wget/1", ..usual.clone() },
        page("/x/blame/y"),
    ] {
        assert_eq!(site.get(&other), "pass");
    }
}

#[test]
fn the_strictest_result_wins_and_an_allow_stops_the_rules_below() {
    let site = Site::with_rules(&[
        "name='slow', action='limit 1/h'",
        "name='docs', action='allow', path='/docs/'",
        "name='short', action='ban 1m', path='*.php'",
        "name='long', action='ban 1h', path='/admin', per='subnet'",
        "name='no', action='refuse', path='/a'",
    ]);
    let answers = ["/docs/a.php", "/docs/a.php", "/a", "/a.php", "/admin.php"]
        .map(|target| site.get(&page(target)));
    assert_eq!(
        answers,
        [
            "pass",
            "slow limits",
            "no refuses",
            "short bans 203.0.113.9/32",
            "long bans 203.0.113.0/24"
        ]
    );
}

#[test]
fn an_allow_holds_only_if_every_server_would_serve_its_path() {
    let site = Site::with_rules(&[
        "name='docs', action='allow', path='/docs/'",
        "name='r', action='refuse'",
    ]);
    assert_eq!(
        ["/docs/a%2Fb", "/docs/..%2Fadmin"].map(|target| site.get(&page(target))),
        ["pass", "r refuses"]
    );
}

#[test]
fn a_ban_comes_with_the_nth_request_in_the_period() {
    let mut site = Site::with_rules(&["name='r', action='ban 1m', after='3/10s'"]);
    let preview = site.decision(&Visit { counting: Counting::Preview, ..page("/") });
    let answers = [0, 8, 10, 12, 13].map(|second| site.at(second, &page("/")));
    assert_eq!(
        (preview, answers.join(", ")),
        (Decision::Pass, "pass, pass, pass, r bans 203.0.113.9/32, pass".into())
    );
    let answers =
        ["2001:db8::1", "2001:db8::2", "2001:db8::3"].map(|chain| site.get(&visit(chain, BROWSER)));
    assert_eq!(answers[2], "r bans 2001:db8::/64");
}

#[test]
fn the_safeguards_spare_whom_they_name() {
    let mut site = Site::with_rules(&["name='r', action='ban 1m'"]);
    let yandex =
        Visit { names: Some(confirmed("a.yandex.ru")), ..visit("5.255.0.1", "YandexBot/3") };
    for spared in [
        visit("198.51.100.7", BROWSER),
        visit("10.0.0.1", BROWSER),
        visit("192.0.2.5", "Googlebot/2.1"),
        visit("192.0.2.5", BROWSER),
        visit("104.16.0.1", BROWSER),
        visit("198.51.100.8", BROWSER),
        yandex,
        page("/robots.txt"),
        page("/.well-known/acme-challenge/token"),
    ] {
        assert_eq!(site.get(&spared), "pass", "{} {}", spared.chain, spared.target);
    }
    let rented = Visit {
        names: Some(confirmed("a.gae.googleusercontent.com")),
        ..visit("34.0.0.1", "FeedFetcher-Google")
    };
    for (hit, expected) in [
        (page("/robots.txt?again"), "r bans 203.0.113.9/32"),
        (rented, "r bans 34.0.0.1/32"),
        (visit("203.0.113.9, 198.51.100.8", BROWSER), "r refuses"),
        (visit("5.255.0.1", BROWSER), "r refuses"),
        (visit(SCRAPER, "Baiduspider/2"), "impostor refuses"),
        (Visit { names: Some(silence()), ..visit(SCRAPER, "YandexBot/3") }, "r limits"),
    ] {
        assert_eq!(site.get(&hit), expected, "{} {}", hit.chain, hit.agent);
    }
    change(&mut site.lists, |lists| lists.push(missing("friends", Role::Allow)));
    assert_eq!(site.get(&page("/")), "pass");
}

#[test]
fn a_cdn_s_address_is_skipped_unless_a_rule_names_it() {
    for (from, expected) in
        [("104.16.0.0/12", "r refuses"), ("104.16.0.1", "r refuses"), ("0.0.0.0/0", "pass")]
    {
        let site = Site::with_rules(&[&format!("name='r', action='ban 1m', from='{from}'")]);
        assert_eq!(site.get(&visit("104.16.0.1", BROWSER)), expected, "{from}");
    }
}

#[test]
fn the_rules_below_an_allow_with_no_copy_wait() {
    let mut site = Site::with_rules(&[
        "name='above', action='refuse', path='/a'",
        "name='friends', action='allow', from='https://lists.example/'",
        "name='below', action='refuse'",
    ]);
    assert_eq!(["/a", "/b"].map(|target| site.get(&page(target))), ["above refuses", "pass"]);
    assert!(site.policy.rules.waiting_warnings(&site.lists)[0].contains("below it wait"));
    let friends = list("friends", Role::Rule, "198.18.0.1");
    change(&mut site.lists, |lists| *lists.last_mut().unwrap() = friends);
    assert_eq!(site.get(&page("/b")), "below refuses");
}

#[test]
fn a_trap_bans_nobody_whom_a_page_may_have_led_there() {
    let request = |name, value: &'static str, host: &'static str| {
        let mut request = Request { host: host.into(), ..Request::default() };
        *match name {
            "site" => &mut request.fetch_site,
            "dest" => &mut request.fetch_dest,
            "purpose" => &mut request.purpose,
            _ => &mut request.referer,
        } = value.into();
        request
    };
    for (name, value, host, bans) in [
        ("site", "cross-site", "a.test", false),
        ("site", "same-origin", "a.test", true),
        ("dest", "image", "a.test", false),
        ("dest", "document", "a.test", true),
        ("purpose", "prefetch;prerender", "a.test", false),
        ("referer", "https://a.test.evil.test/a.test", "a.test", false),
        ("referer", "https://A.test:8443/", "a.test", true),
        ("referer", "https://www.example.com/", "", true),
        ("referer", "https://a.test/", "", false),
    ] {
        let answer =
            Site::with_rules(&["name='r', action='ban 1m'"]).get(&with(request(name, value, host)));
        assert_eq!(
            answer,
            if bans { "r bans 203.0.113.9/32" } else { "r refuses" },
            "{name}: {value}"
        );
    }
}

#[test]
fn requests_that_earn_no_ban_are_counted_apart_and_then_limited() {
    let site = Site::with_rules(&["name='r', action='ban 1m', after='3/m'"]);
    let induced = with(Request { fetch_site: "cross-site".into(), ..Request::default() });
    assert_eq!([(); 4].map(|()| site.get(&induced)), ["pass", "pass", "r limits", "r limits"]);
    assert_eq!([(); 2].map(|()| site.get(&page("/"))), ["pass", "pass"]);
}

#[test]
fn each_rule_has_a_breaker_of_its_own() {
    let mut site = Site::with_rules(&[
        "name='a', action='ban 1m', path='/a'",
        "name='b', action='ban 1m', path='/b'",
    ]);
    let answers = [(); 7].map(|()| site.get(&page("/a")));
    assert_eq!(answers[4..], ["a bans 203.0.113.9/32", "a limits", "a limits"]);
    assert_eq!(site.get(&page("/b")), "b bans 203.0.113.9/32");
    assert_eq!(site.at(601, &page("/a")), "a bans 203.0.113.9/32");
}

#[test]
fn each_rule_counts_a_request_in_one_place() {
    for (keys, expected) in [
        ("action='ban 1m'", [true, true, false]),
        ("action='ban 1m', from-log=true", [false, true, true]),
        ("action='ban 1m', status='4xx'", [false, true, true]),
        ("action='refuse'", [true, false, false]),
    ] {
        let site = Site::with_rules(&[&format!("name='r', {keys}")]);
        let hits = |seen| {
            let status = if seen == Seen::AtCheck { 0 } else { 404 };
            site.get(&with(Request { seen, status, ..Request::default() })) != "pass"
        };
        assert_eq!(
            [Seen::AtCheck, Seen::InLog, Seen::InLogAndAtCheck].map(hits),
            expected,
            "{keys}"
        );
    }
}

#[test]
fn an_exception_sees_no_query_and_needs_both_readings() {
    let site = Site::with_rules(&["name='r', action='refuse', except=['/api/', '*/info/refs$']"]);
    for target in ["/api/a", "//x/../api/a%2Fb", "/a/info/refs?service=git-upload-pack"] {
        assert_eq!(site.get(&page(target)), "pass", "{target}");
    }
    for target in ["/", "/a?/api/", "/a?b=/info/refs", "/api/../a", "/api/..%2Fa", "/api%2Fa"] {
        assert_eq!(site.get(&page(target)), "r refuses", "{target}");
    }
}

#[test]
fn either_reading_of_an_exception_keeps_an_allow_from_matching() {
    let site = Site::with_rules(&[
        "name='docs', action='allow', path='/docs/', except='/docs/search/'",
        "name='r', action='refuse'",
    ]);
    let answers =
        ["/docs/a", "/docs/search/a", "/docs/search%2Fa"].map(|target| site.get(&page(target)));
    assert_eq!(answers, ["pass", "r refuses", "r refuses"]);
}

#[test]
fn a_method_that_is_not_known_counts_as_a_get() {
    let site = Site::with_rules(&[
        "name='writes', action='refuse', method=['post', 'PUT']",
        "name='reads', action='refuse', method='GET'",
    ]);
    let answers = ["POST", "put", "GET", "", "HEAD"]
        .map(|method| site.get(&with(Request { method: method.into(), ..Request::default() })));
    assert_eq!(
        answers,
        ["writes refuses", "writes refuses", "reads refuses", "reads refuses", "pass"]
    );
}

#[test]
fn a_request_that_is_stopped_uses_up_no_other_limit() {
    for per in ["address", "subnet"] {
        let site = Site::with_rules(&[
            &format!("name='all', action='limit 3/h', per='{per}'"),
            "name='search', action='limit 1/h', path='/search'",
        ]);
        let answers =
            ["/search", "/search", "/search", "/", "/", "/"].map(|target| site.get(&page(target)));
        assert_eq!(
            answers,
            ["pass", "search limits", "search limits", "pass", "pass", "all limits"]
        );
    }
}

#[test]
fn repeating_a_path_neither_counts_nor_pushes_the_others_out() {
    let mut site = Site::with_rules(&["name='r', action='ban 1m', after='3/10m', distinct='path'"]);
    assert_eq!(site.at(0, &page("/a")), "pass");
    assert!((1..500).all(|second| site.at(second, &page(&format!("/b?{second}"))) == "pass"));
    assert_eq!(site.at(500, &page("/c")), "r bans 203.0.113.9/32");
}

#[test]
fn a_client_is_told_to_slow_down_before_its_ban_and_one_that_is_spared_keeps_that_rate() {
    let mut site = Site::with_rules(&["name='r', action='ban 1m', after='5/m', limit-after=3"]);
    let answers = [(); 5].map(|()| site.get(&page("/")));
    assert_eq!(answers, ["pass", "pass", "r limits", "r limits", "r bans 203.0.113.9/32"]);

    let proxied = visit("203.0.113.8, 198.51.100.8", BROWSER);
    let served = (0..600).filter(|second| site.at(*second, &proxied) == "pass");
    assert_eq!(served.count(), 20);
}

#[test]
fn tidying_forgets_no_count_that_is_still_needed() {
    for (keys, last) in [
        ("action='limit 1/d'", "r limits"),
        ("action='ban 1m', after='2/d'", "r bans 203.0.113.9/32"),
    ] {
        let mut site = Site::with_rules(&[&format!("name='r', {keys}")]);
        assert_eq!(site.get(&page("/")), "pass");
        site.engine.tick(site.now.after(std::time::Duration::from_secs(86_000)));
        assert_eq!(site.at(86_000, &page("/")), last);
    }
}

#[test]
fn through_a_caller_that_is_not_trusted_a_ban_rule_only_limits() {
    let site = Site::with_rules(&["name='r', action='ban 1h', after='3/m'"]);
    let answers = [(); 5].map(|()| site.get(&Visit { counting: Counting::Apart, ..page("/") }));
    assert_eq!(answers, ["pass", "pass", "r limits", "r limits", "r limits"]);
}
