use std::{num::NonZeroU32, time::Duration};

use bot_filter_policy::{
    address::parse_prefix,
    bans::strikes::{
        AutomaticBans, Breaker, Strike, Strikes, Trip, claimed_crawler, denies_known_good,
    },
    limits::Limits,
};

use crate::fixtures::{
    CATALOG, START, Visit, confirmed, judge, no_name, policy, silence, usual_lists, visit,
};

const THREE: NonZeroU32 = NonZeroU32::new(3).unwrap();
const SETTINGS: AutomaticBans =
    AutomaticBans { after: THREE, first_period: Duration::from_hours(5), max_per_minute: THREE };

fn strike_of(visit: &Visit) -> Option<Strike> {
    visit.decide(&policy("ai-training=refuse"), &usual_lists(), &Limits::default(), START).1
}

#[test]
fn only_an_impostors_own_refused_request_is_a_strike() {
    let impostor = visit("203.0.113.9", "Googlebot");
    for (visit, counted_against) in [
        (impostor.clone(), Some("203.0.113.9/32")),
        (visit("2001:db8:99::7", "Googlebot"), Some("2001:db8:99::/64")),
        (Visit { fetch_mode: "CORS", ..impostor.clone() }, None),
        (Visit { target: "/robots.txt", ..impostor.clone() }, None),
        (Visit { is_banned: true, ..impostor.clone() }, None),
        (Visit { names: Some(silence()), ..impostor }, None),
        (visit("203.0.113.9, 198.51.100.8", "Googlebot"), None),
        (visit("203.0.113.9", "Baiduspider"), None),
        (visit("192.0.2.65", "GPTBot"), None),
        (visit("192.0.2.65", "Googlebot"), None),
    ] {
        let prefix = strike_of(&visit).map(|strike| strike.prefix().to_string());
        assert_eq!(prefix.as_deref(), counted_against, "{} from {}", visit.agent, visit.chain);
    }
}

#[test]
fn a_last_strike_stands_only_if_a_fresh_look_up_denies_too() {
    let strike = strike_of(&visit("203.0.113.9", "YandexBot")).unwrap();
    let stands = [Some(no_name()), Some(confirmed("a.yandex.ru")), Some(silence()), None]
        .map(|names| strike.stands(judge(&usual_lists(), START), names.as_ref()));
    assert_eq!(stands, [true, false, false, false]);
}

#[test]
fn strikes_count_for_ten_minutes() {
    let (mut strikes, client) = (Strikes::default(), parse_prefix("203.0.113.9").unwrap());
    let is_last = [0, 9, 10, 11, 12, 13]
        .map(|minute| strikes.add(client, SETTINGS, START.after(Duration::from_mins(minute))));
    assert_eq!(is_last, [false, false, false, false, true, false]);
}

#[test]
fn a_lift_clears_the_strikes_of_each_client_that_it_touches() {
    let clients = ["203.0.113.9", "203.0.113.200", "2001:db8:99::/64"]
        .map(|text| parse_prefix(text).unwrap());
    for (lifted, is_cleared) in [
        ("203.0.113.9", [true, false, false]),
        ("203.0.113.0/25 2001:db8:99::1", [true, false, true]),
        ("2001:db8::/32", [false, false, true]),
    ] {
        let mut strikes = Strikes::default();
        for client in [clients; 2].concat() {
            strikes.add(client, SETTINGS, START);
        }
        strikes.clear_all(&Strikes::clients_of(
            lifted.split(' ').map(|text| parse_prefix(text).unwrap()),
        ));
        assert_eq!(
            clients.map(|client| !strikes.add(client, SETTINGS, START)),
            is_cleared,
            "{lifted}"
        );
    }
}

#[test]
fn bans_double_up_to_a_day_and_start_again_after_a_quiet_one() {
    let strike = strike_of(&visit("203.0.113.9", "Googlebot")).unwrap();
    let (mut previous, mut now) = (None, START);
    let hours = [0, 0, 0, 0, 0, 25].map(|quiet_hours| {
        now = now.after(Duration::from_hours(quiet_hours));
        let ban = SETTINGS.ban(&strike, previous.as_ref(), "web1", now);
        assert_eq!(claimed_crawler(&ban), Some("googlebot"));
        let period = ban.deadline.unwrap().saturating_sub(now.uptime);
        (previous, now) = (Some(ban), now.after(period));
        period.as_secs() / 3600
    });
    assert_eq!(hours, [5, 10, 20, 24, 24, 5]);
}

#[test]
fn the_breaker_holds_for_ten_minutes() {
    let mut breaker = Breaker::default();
    let admitted = [0, 0, 0, 0, 9, 10].map(|minute| {
        breaker
            .admit(SETTINGS.max_per_minute, false, START.after(Duration::from_mins(minute)))
            .is_ok()
    });
    assert_eq!(admitted, [true, true, true, false, false, true]);
}

#[test]
fn a_resolver_that_denies_googlebots_own_address_trips_the_breaker() {
    let is_wrong = [confirmed("a.googlebot.com"), silence(), no_name(), confirmed("a.example.com")]
        .map(|names| denies_known_good(&names, &CATALOG));
    assert_eq!(is_wrong, [false, false, true, true]);
    assert_eq!(
        Breaker::default().admit(SETTINGS.max_per_minute, true, START),
        Err(Trip::ResolverIsWrong)
    );
}
