//! How an impostor earns a ban, and the second look before it.

use std::{num::NonZeroU32, time::Duration};

use bot_filter_policy::{
    address::parse_prefix,
    bans::strikes::AutomaticBans,
    engine::{Context, Counting, Effect, Report},
    list::Role,
    policy::Policy,
};

use crate::fixtures::{
    START, Site, Visit, change, confirmed, download, list, no_name, policy, prefixes, silence,
    usual_lists, visit,
};

const IMPOSTOR: &str = "203.0.113.9";

fn banning_after(strikes: u32) -> Site {
    let automatic_bans = Some(AutomaticBans {
        after: strikes.try_into().unwrap(),
        first_period: Duration::from_hours(5),
        max_per_minute: NonZeroU32::new(3).unwrap(),
    });
    Site::new(Policy { automatic_bans, ..policy("ai-training=refuse") }, usual_lists())
}

#[test]
fn only_an_impostors_own_refused_request_is_a_strike() {
    let impostor = visit(IMPOSTOR, "Googlebot");
    for (visit, banned) in [
        (impostor.clone(), "203.0.113.9/32"),
        (visit("2001:db8:99::7", "Googlebot"), "2001:db8:99::/64"),
        (Visit { fetch_mode: "CORS", ..impostor.clone() }, ""),
        (Visit { target: "/robots.txt", ..impostor.clone() }, ""),
        (Visit { is_banned: true, ..impostor.clone() }, ""),
        (Visit { counting: Counting::Apart, ..impostor.clone() }, ""),
        (Visit { counting: Counting::Preview, ..impostor.clone() }, ""),
        (Visit { names: Some(silence()), ..impostor }, ""),
        (visit("203.0.113.9, 198.51.100.8", "Googlebot"), ""),
        (visit(IMPOSTOR, "Baiduspider"), ""),
        (visit("192.0.2.65", "GPTBot"), ""),
        (visit("192.0.2.65", "Googlebot"), ""),
    ] {
        let mut site = banning_after(1);
        site.take(&visit);
        assert_eq!(site.bans(), banned, "{} from {}", visit.agent, visit.chain);
    }
}

#[test]
fn a_last_strike_stands_only_if_a_fresh_look_up_denies_too() {
    let banned = [no_name(), confirmed("a.yandex.ru"), silence()].map(|names| {
        let mut site = banning_after(1);
        let effects = site.answer(&visit(IMPOSTOR, "YandexBot")).effects;
        assert_eq!(effects, [Effect::LookUpAgain(IMPOSTOR.parse().unwrap())]);
        site.carry_out(effects, Some(&names));
        site.bans()
    });
    assert_eq!(banned, ["203.0.113.9/32", "", ""]);
}

#[test]
fn a_list_that_decides_alone_is_fetched_again_before_a_ban() {
    let banned = ["192.0.2.64/27", "192.0.2.64/27 203.0.113.9"].map(|fetched| {
        let mut site = banning_after(1);
        site.now = START.after(Duration::from_mins(2));
        let effects = site.answer(&visit(IMPOSTOR, "GPTBot")).effects;
        assert!(
            matches!(&effects[..], [Effect::Fetch { lists, .. }] if *lists == ["openai-gptbot"])
        );
        assert_eq!(site.engine.new_list(&site.context()), []);
        change(&mut site.lists, |lists| {
            lists.retain(|list| list.spec.name != "openai-gptbot");
            lists.push(
                list("openai-gptbot", Role::Crawler, "")
                    .after(Ok(download(prefixes(fetched), site.now))),
            );
        });
        site.carry_out(site.engine.new_list(&site.context()), None);
        site.bans()
    });
    assert_eq!(banned, ["203.0.113.9/32", ""]);
}

#[test]
fn a_dry_run_takes_the_same_steps_and_reports_the_ban() {
    let (site, address) = (banning_after(1), IMPOSTOR.parse().unwrap());
    site.answer(&visit(IMPOSTOR, "YandexBot"));
    let dry_run = Context { is_dry_run: true, ..site.context() };
    let effects = site.engine.dns_answer(&dry_run, address, &no_name());
    assert!(matches!(effects[..], [Effect::Report(Report::WouldBan(_))]), "{effects:?}");
    let would_be_banned = |hours| {
        let now = START.after(Duration::from_hours(hours));
        let context = Context { is_dry_run: true, now, ..site.context() };
        site.engine.would_be_banned(&context, address).is_some()
    };
    assert_eq!([4, 5].map(would_be_banned), [true, false]);
}

#[test]
fn strikes_count_for_ten_minutes() {
    let mut site = banning_after(3);
    let is_banned = [0, 9, 10, 19, 19].map(|minute| {
        site.now = START.after(Duration::from_mins(minute));
        site.take(&visit(IMPOSTOR, "YandexBot"));
        !site.bans().is_empty()
    });
    assert_eq!(is_banned, [false, false, false, false, true]);
}

#[test]
fn a_lift_clears_the_strikes_of_each_client_that_it_touches() {
    let clients = [IMPOSTOR, "203.0.113.200", "2001:db8:99::7"];
    for (lifted, banned) in [
        (IMPOSTOR, "203.0.113.200/32 2001:db8:99::/64"),
        ("2001:db8:99::1", "203.0.113.9/32 203.0.113.200/32"),
        ("203.0.113.0/25 2001:db8:99::1", "203.0.113.200/32"),
        ("2001:db8::/32", "203.0.113.9/32 203.0.113.200/32"),
    ] {
        let mut site = banning_after(2);
        for _ in 0..2 {
            site.engine.lifted(lifted.split(' ').map(|text| parse_prefix(text).unwrap()));
            for client in clients {
                site.take(&visit(client, "YandexBot"));
            }
        }
        assert_eq!(site.bans(), banned, "{lifted}");
    }
}

#[test]
fn bans_double_up_to_a_day_and_start_again_after_a_quiet_one() {
    let mut site = banning_after(1);
    let hours = [0, 0, 0, 0, 0, 25].map(|quiet_hours| {
        site.now = site.now.after(Duration::from_hours(quiet_hours));
        site.take(&visit(IMPOSTOR, "YandexBot"));
        let ban = site.ledger.all().next().unwrap();
        assert_eq!(ban.cause.as_ref().unwrap().crawler(), Some("yandexbot"));
        let period = ban.deadline.unwrap().saturating_sub(site.now.uptime);
        site.now = site.now.after(period);
        period.as_secs() / 3600
    });
    assert_eq!(hours, [5, 10, 20, 24, 24, 5]);
}

#[test]
fn the_breaker_holds_for_ten_minutes() {
    let (mut site, mut hosts) = (banning_after(1), 1..);
    let bans = [0, 0, 0, 0, 9, 10].map(|minute| {
        site.now = START.after(Duration::from_mins(minute));
        site.take(&visit(&format!("203.0.113.{}", hosts.next().unwrap()), "YandexBot"));
        site.ledger.all().count()
    });
    assert_eq!(bans, [1, 2, 3, 3, 3, 4]);
}
