//! A policy for each host.

use bot_filter_policy::{
    engine::Effect,
    host_policies::{HostPolicies, HostTable},
    policy::Policy,
    request::Request,
};

use crate::fixtures::{CATALOG, Site, Visit, confirmed, policy, usual_lists, visit};

/// Each table is a host and its entries, which are written as flags are.
fn site(general: &str, tables: &[(&str, &str)]) -> Site {
    let table = |(host, entries): &(&str, &str)| {
        let entries = entries.split(',').filter_map(|entry| entry.split_once('='));
        let entries = entries.map(|(key, action)| (key.into(), action.parse().unwrap()));
        HostTable { host: host.parse().unwrap(), entries: entries.collect() }
    };
    let tables: Vec<HostTable> = tables.iter().map(table).collect();
    let actions = HostPolicies::new(policy(general).actions.general, &tables, &CATALOG).unwrap();
    Site::new(Policy { actions, ..policy("") }, usual_lists())
}

fn to<'a>(host: &'a str, visit: Visit<'a>) -> Visit<'a> {
    Visit { more: Request { host: host.into(), ..Request::default() }, ..visit }
}

fn gptbot(host: &str) -> Visit<'_> {
    to(host, visit("192.0.2.70", "GPTBot/1.2"))
}

fn googlebot(host: &str) -> Visit<'_> {
    to(host, visit("192.0.2.5", "Googlebot/2.1"))
}

#[test]
fn a_hosts_table_replaces_only_its_own_keys_and_only_there() {
    let site = site("search=refuse", &[("Git.example.org", "ai-training=refuse")]);
    for (host, expected) in [
        ("git.example.org", "ai-training refuses"),
        ("GIT.example.org.:8443", "ai-training refuses"),
        ("example.org", "pass"),
        ("a.git.example.org", "pass"),
        ("", "pass"),
    ] {
        assert_eq!(site.get(&gptbot(host)), expected, "{host}");
        assert_eq!(site.get(&googlebot(host)), "search refuses", "{host}");
    }
    let impostor = to("git.example.org", visit("203.0.113.9", "GPTBot/1.2"));
    assert!(site.get(&impostor).ends_with("refuses"));
}

#[test]
fn the_narrowest_table_wins_in_any_order_and_inherits_from_the_wider() {
    let mut tables = [
        ("a.b.example.org", "ai-training=allow"),
        ("*.example.org", "ai-training=refuse,search=refuse"),
        ("*.b.example.org", "search=allow"),
    ];
    for _ in 0..tables.len() {
        tables.rotate_left(1);
        let site = site("", &tables);
        let passes = |host| [gptbot(host), googlebot(host)].map(|visit| site.get(&visit) == "pass");
        let hosts = ["example.org", "x.example.org", "x.b.example.org", "a.b.example.org"];
        assert_eq!(hosts.map(passes), [[true; 2], [false; 2], [false, true], [true; 2]]);
    }
}

#[test]
fn a_limit_is_shared_by_the_hosts_that_get_it_from_one_table() {
    let tables = [("own.example", "search=limit 2/h"), ("other.example", "seo=refuse")];
    let site = site("search=limit 1/h", &tables);
    let hosts = ["plain.example", "other.example", "own.example", "own.example", "own.example"];
    assert_eq!(
        hosts.map(|host| site.get(&googlebot(host)) == "pass"),
        [true, false, true, true, false]
    );
}

#[test]
fn a_crawler_that_any_host_wants_is_spared_from_bans() {
    for (entry, is_spared) in [("search=allow", true), ("seo=allow", false)] {
        let site = site("search=refuse", &[("shop.example", entry)]);
        let yandex = Visit {
            names: Some(confirmed("spider.yandex.com")),
            ..to("git.example", visit("203.0.113.5", "YandexBot/3.0"))
        };
        let effects = site.answer(&yandex).effects;
        assert_eq!(effects.iter().any(|effect| matches!(effect, Effect::Learn(_))), is_spared);
    }
}
