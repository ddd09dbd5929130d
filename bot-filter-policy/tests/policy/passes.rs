//! What is a pass, and what the page's button gives.

use std::time::Duration;

use bot_filter_policy::{
    identity::passes::{
        button::{self, Redirect},
        cookie,
        keys::{MAX_KEYS, PassKeys, Secret},
        pass::{Pass, PassKind},
        token,
    },
    request::Request,
};
use ring::digest::{SHA256, digest};

use crate::fixtures::{BROWSER, START};

const SHOWN: Pass = Pass { id: 7, issued: START.wall, kind: PassKind::Solved };
const HOUR: Duration = Duration::from_hours(1);

fn secret(number: u8) -> Secret {
    Secret { created: number.into(), bytes: [number; 32] }
}

fn keys() -> PassKeys {
    PassKeys::new(secret(1), [])
}

fn request(cookie: &str) -> Request<'_> {
    let (agent, cookie) = (BROWSER.as_bytes().into(), cookie.as_bytes().into());
    Request { agent, cookie, host: "example.com".into(), ..Request::default() }
}

/// The first cookie for this token whose hash starts with one of these numbers of zero bits.
fn cookie_with(token: &str, bits: std::ops::Range<u32>) -> String {
    let has_them = |value: &String| {
        let hash = digest(&SHA256, value.as_bytes());
        bits.contains(&u32::from_be_bytes(*hash.as_ref().first_chunk().unwrap()).leading_zeros())
    };
    let value = (0..u32::MAX).map(|nonce| format!("{token}.{nonce}")).find(has_them);
    format!("bot-filter-pass={}", value.unwrap())
}

fn solved(keys: &PassKeys) -> String {
    cookie_with(&token::sign(keys, SHOWN, &request("")), 16..33)
}

fn found(request: &Request, after: Duration) -> Option<Pass> {
    cookie::find(&keys(), request, START.wall + after)
}

#[test]
fn a_pass_is_good_for_one_host_and_user_agent_for_seven_days() {
    let good = solved(&keys());
    let among_others = format!("a=b;bot-filter-pass=old.1; {good} ; c");
    assert_eq!(found(&request(&among_others), 167 * HOUR), Some(SHOWN));
    let spelled = Request { host: "EXAMPLE.com.:8443".into(), ..request(&good) };
    assert_eq!(found(&spelled, Duration::ZERO), Some(SHOWN));

    assert_eq!(found(&request(&good), 168 * HOUR), None);
    assert_eq!(cookie::find(&keys(), &request(&good), START.wall - HOUR), None);
    for other in [
        Request { host: "www.example.com".into(), ..request(&good) },
        Request { agent: b"Mozilla/5.0".into(), ..request(&good) },
        Request {
            host: "example.co".into(),
            agent: format!("m{BROWSER}").into_bytes().into(),
            ..request(&good)
        },
    ] {
        assert_eq!(found(&other, Duration::ZERO), None);
    }
}

#[test]
fn a_wrong_nonce_fewer_bits_or_a_changed_token_is_no_pass() {
    let (good, token) = (solved(&keys()), token::sign(&keys(), SHOWN, &request("")));
    let mut bad = vec![
        cookie_with(&token, 0..1),
        cookie_with(&token, 15..16),
        format!("bot-filter-pass={token}"),
        format!("bot-filter-pass={token}."),
        format!("x{good}"),
        solved(&PassKeys::new(secret(2), [])),
        format!("{}{good}", "bot-filter-pass=a.1; ".repeat(3)),
    ];
    // The button's kind needs no work, so only the signature can catch a change to such a token.
    let pressed = token::sign(&keys(), Pass { kind: PassKind::Button, ..SHOWN }, &request(""));
    assert!(found(&request(&format!("bot-filter-pass={pressed}.0")), Duration::ZERO).is_some());
    for index in 0..pressed.len() {
        let other = if &pressed[index..=index] == "A" { "B" } else { "A" };
        bad.push(format!(
            "bot-filter-pass={}{other}{}.0",
            &pressed[..index],
            &pressed[index + 1..]
        ));
    }
    bad.push(format!("bot-filter-pass={}{}.0", &pressed[..2], &token[2..]));
    for cookie in bad {
        assert_eq!(found(&request(&cookie), Duration::ZERO), None, "{cookie}");
    }
}

#[test]
fn hosts_that_pool_their_keys_sign_with_the_oldest_and_keep_their_earlier_passes() {
    let newer = PassKeys::new(secret(2), []);
    let (earlier, pooled) = (solved(&newer), newer.pooled((1..50).rev().map(secret).collect()));
    assert_eq!(pooled.secrets().len(), MAX_KEYS);
    assert_eq!(cookie::find(&pooled, &request(&earlier), START.wall), Some(SHOWN));
    assert_eq!(found(&request(&solved(&pooled)), Duration::ZERO), Some(SHOWN));
}

fn action_for(target: &str) -> String {
    button::action(&keys(), &token::sign(&keys(), SHOWN, &request("")), target)
}

fn press(action: &str, like: Request, after: Duration) -> Option<Redirect> {
    let request = Request { target: action.into(), method: "POST".into(), ..like };
    assert!(button::is_pressed(&request));
    button::press(&keys(), &request, true, START.wall + after)
}

#[test]
fn the_button_gives_one_hour_with_the_turns_of_its_challenge() {
    let action = action_for("/a?b=c");
    let Redirect { location, cookie } = press(&action, request(""), HOUR / 2).unwrap();
    let cookie = cookie.unwrap();
    let (value, attributes) = cookie.split_once("; ").unwrap();
    assert_eq!((&*location, attributes), ("/a?b=c", "Max-Age=1800; Path=/; SameSite=Lax"));
    assert_eq!(found(&request(value), HOUR / 2), Some(Pass { kind: PassKind::Button, ..SHOWN }));
    assert_eq!(found(&request(value), HOUR), None);

    let over_tls = Request { forwarded_proto: "https".into(), ..request("") };
    assert!(press(&action, over_tls, HOUR / 2).unwrap().cookie.unwrap().ends_with("; Secure"));
    let good = solved(&keys());
    let cross_site = Request { fetch_site: "cross-site".into(), ..request("") };
    for (like, after) in [(request(&good), HOUR / 2), (cross_site, HOUR / 2), (request(""), HOUR)] {
        assert_eq!(press(&action, like, after).unwrap().cookie, None);
    }
}

#[test]
fn a_button_that_was_changed_or_is_anothers_gives_nothing() {
    let (action, other) = (action_for("/a"), action_for("/b"));
    let elsewhere = Request { host: "other.example".into(), ..request("") };
    assert!(press(&action, elsewhere, Duration::ZERO).is_none());
    let with_its_signature =
        [action.split_once("&signature=").unwrap().0, other.split_once("&signature=").unwrap().1];
    for changed in [
        &with_its_signature.join("&signature="),
        "/.bot-filter/pass",
        "/.bot-filter/pass?token=&to=",
    ] {
        assert!(press(changed, request(""), Duration::ZERO).is_none(), "{changed}");
    }
    assert!(!button::is_pressed(&Request { target: action.into(), ..request("") }));
}

#[test]
fn the_way_back_stays_on_this_site() {
    let long = format!("/a?{}", "b".repeat(5000));
    for (target, expected) in [
        ("//other.example/", "/other.example/"),
        ("/\\other.example/", "/%5Cother.example/"),
        ("/\t/other.example/", "/%09/other.example/"),
        ("javascript:alert(1)", "/"),
        ("/\"><script>", "/%22%3E%3Cscript%3E"),
        ("/a\r\nSet-Cookie: b", "/a%0D%0ASet-Cookie:%20b"),
        ("/é?a=%2F&b", "/%C3%A9?a=%2F&b"),
        (&long, "/a"),
    ] {
        assert_eq!(
            press(&action_for(target), request(""), Duration::ZERO).unwrap().location,
            expected
        );
    }
}
