//! Who is spared from each kind of ban.

use std::{sync::Arc, time::Duration};

use bot_filter_policy::{
    address::parse_prefix,
    bans::{
        automatic::take_back,
        fleet::merge,
        ledger::{Entry, Kind},
    },
    decision::Decision,
    identity::verdict::Verdict,
    list::{List, Role, Standing},
    request::Request,
};

use crate::fixtures::{
    BROWSER, START, Site, Visit, change, confirmed, list, missing, policy, prefixes, visit,
};

const SUBNET_TRAP: &str = "name='r', action='ban 1h', per='subnet', path='/.env'";
const BALANCER: &str = "203.0.113.50";

fn probe(chain: &str) -> Visit<'_> {
    Visit { target: "/.env", ..visit(chain, "curl/8") }
}

fn yandexbot(address: &str) -> Visit<'_> {
    Visit { names: Some(confirmed("spider.yandex.ru")), ..visit(address, "YandexBot/3") }
}

fn add(site: &mut Site, list: List) {
    change(&mut site.lists, |lists| lists.push(list));
}

fn untrusted_crawlers(holds: &str) -> List {
    let mut list = list("bing", Role::Crawler, holds);
    Arc::make_mut(&mut list.spec).standing = Standing::Unverified;
    list
}

type MoveIn = fn(&mut Site);

/// Each puts someone who is spared at 203.0.113.80, and says whether the kernel trusts them.
const NEIGHBOURS: [(MoveIn, bool); 7] = [
    (|site| _ = site.engine.own_addresses(vec![[203, 0, 113, 80].into()]), false),
    (|site| add(site, list("fastly", Role::Cdn, "203.0.113.80/28")), false),
    (|site| add(site, untrusted_crawlers("203.0.113.80/28")), false),
    (|site| _ = site.take(&yandexbot("203.0.113.80")), false),
    (|site| _ = site.take(&visit("192.0.2.200, 203.0.113.80;proxy", BROWSER)), false),
    (|site| add(site, list("bing", Role::Crawler, "203.0.113.80/28")), true),
    (|site| add(site, list("friend", Role::Allow, "203.0.113.80")), true),
];

#[test]
fn a_subnet_ban_beside_anyone_who_is_spared_holds_only_the_offender() {
    let mut alone = Site::with_rules(&[SUBNET_TRAP]);
    alone.take(&probe("203.0.113.9"));
    assert_eq!(alone.bans(), "203.0.113.0/24");
    for (index, (move_in, _)) in NEIGHBOURS.iter().enumerate() {
        let mut site = Site::with_rules(&[SUBNET_TRAP]);
        move_in(&mut site);
        site.take(&probe("203.0.113.9"));
        site.take(&probe("203.0.113.80"));
        assert_eq!(site.bans(), "203.0.113.9/32", "neighbour {index}");
    }
}

#[test]
fn a_subnet_ban_that_came_first_or_from_another_host_is_narrowed() {
    for (index, (move_in, is_trusted)) in NEIGHBOURS.iter().enumerate() {
        let expected = if *is_trusted { "203.0.113.0/24" } else { "203.0.113.9/32" };
        let [mut first, mut second, mut third] = [(); 3].map(|()| Site::with_rules(&[SUBNET_TRAP]));
        first.take(&probe("203.0.113.9"));
        let ban: Vec<Entry> = first.ledger.all().cloned().collect();
        let receive = |site: &mut Site, arrivals| {
            let protection = site.engine.protection(site.context().judge);
            let merged = merge(&site.ledger, arrivals, protection, site.now);
            site.engine.put(&mut site.ledger, merged.accepted);
            merged.corrections.iter().map(|key| site.ledger.get(*key).unwrap().clone()).collect()
        };
        move_in(&mut second);
        let corrections: Vec<Entry> = receive(&mut second, ban.clone());
        receive(&mut third, [ban, corrections].concat());

        move_in(&mut first);
        let protection = first.engine.protection(first.context().judge);
        let changes = take_back(first.ledger.automatic(), &first.ledger, protection, START);
        first.engine.put(&mut first.ledger, changes);
        assert_eq!([first.bans(), second.bans(), third.bans()], [expected; 3], "neighbour {index}");
    }
}

#[test]
fn a_subnet_that_another_host_has_taken_back_is_not_banned_again() {
    let [mut site, mut other] = [(); 2].map(|()| Site::with_rules(&[SUBNET_TRAP]));
    other.take(&yandexbot("203.0.113.80"));
    site.take(&probe("203.0.113.9"));
    let protection = other.engine.protection(other.context().judge);
    let changes = take_back(site.ledger.automatic(), &site.ledger, protection, START);
    site.engine.put(&mut site.ledger, changes);

    site.take(&probe("203.0.113.10"));
    assert_eq!(site.bans(), "203.0.113.9/32 203.0.113.10/32");
    assert!(site.ledger.all().all(|ban| ban.repeat == 1 && &*ban.host == "web1"));
}

#[test]
fn a_client_in_this_hosts_own_64_is_banned_by_its_address() {
    let mut site = Site::with_rules(&["name='r', action='ban 1h', after='2/m'"]);
    site.engine.own_addresses(vec!["2001:db8::80".parse().unwrap()]);
    for _ in 0..2 {
        site.take(&probe("2001:db8::9"));
    }
    assert_eq!(site.bans(), "2001:db8::9/128");
}

#[test]
fn a_command_may_ban_a_range_around_those_who_outrank_it() {
    let mut site = Site::with_rules(&[SUBNET_TRAP]);
    site.engine.own_addresses(vec![[203, 0, 113, 80].into()]);
    site.take(&yandexbot("203.0.113.5"));
    let protection = site.engine.protection(site.context().judge);
    let may_ban = |text| protection.spared_from_a_command(parse_prefix(text).unwrap()).is_none();
    assert_eq!(["203.0.113.0/24", "203.0.113.5", "192.0.2.5"].map(may_ban), [true, false, false]);
    assert_eq!(["64:ff9b::/64", "64:ff9b::203.0.113.0/120"].map(may_ban), [false, true]);

    let ban = Entry::new(Kind::Ban, parse_prefix("203.0.113.0/24").unwrap(), "", "", START);
    site.engine.put(&mut site.ledger, vec![ban]);
    let passes = |visit: Visit| site.decision(&visit) == Decision::Pass;
    let visits = [visit("203.0.113.80", BROWSER), yandexbot("203.0.113.5"), probe("203.0.113.9")];
    assert_eq!(visits.map(passes), [true, true, false]);
    assert!(passes(visit("203.0.113.5", BROWSER)));
    assert_eq!(site.engine.crawlers_to_trust(site.context().judge), *prefixes("203.0.113.5"));
}

#[test]
fn a_crawler_is_forgotten_after_thirty_days_or_once_the_policy_refuses_it() {
    let is_known = |site: &Site| {
        let protection = site.engine.protection(site.context().judge);
        protection.is_harmed_by(parse_prefix("203.0.113.0/24").unwrap())
    };
    let mut site = Site::with_rules(&[SUBNET_TRAP]);
    site.take(&yandexbot("203.0.113.5"));
    let after = [30, 31].map(|days| {
        site.engine.tick(START.after(Duration::from_hours(days * 24)));
        is_known(&site)
    });
    assert_eq!(after, [true, false]);

    site.take(&yandexbot("203.0.113.5"));
    site.policy = policy("yandexbot=refuse");
    site.take(&yandexbot("203.0.113.5"));
    assert!(!is_known(&site));
}

/// Sends one request with each of `count` User-Agents.
fn browse(site: &mut Site, chain: &str, count: u32, status: u16) {
    for version in 0..count {
        let more = Request { status, ..Request::default() };
        site.take(&Visit { more, ..visit(chain, &format!("{BROWSER}.{version}")) });
    }
}

#[test]
fn an_address_that_carries_most_of_the_sites_browsers_is_taken_for_a_proxy() {
    for (other_clients, browsers, status, is_a_proxy) in [
        (0, 5, 200, true),
        (10, 20, 0, true),
        (0, 4, 200, false),
        (11, 20, 200, false),
        (33, 1000, 200, false),
        (0, 1000, 404, false),
    ] {
        let mut site = Site::with_rules(&["name='r', action='ban 1h', path='/.env'"]);
        for host in 0..other_clients {
            browse(&mut site, &format!("198.18.0.{host}"), 1, 200);
        }
        browse(&mut site, BALANCER, browsers, status);
        let verdict = site.answer(&visit(BALANCER, "Googlebot")).judgement.verdict;
        assert!(matches!(site.take(&probe(BALANCER)), Decision::Refuse(_)));
        let warnings = site.engine.protection(site.context().judge).warnings().concat();
        assert_eq!(
            [
                site.bans().is_empty(),
                verdict == Verdict::Unknown,
                warnings.contains("--trusted-proxy 203.0.113.50")
            ],
            [is_a_proxy; 3],
            "{browsers} browsers beside {other_clients} clients"
        );
    }
}

#[test]
fn three_browsers_show_a_proxy_if_each_request_says_whose_it_is() {
    let forwarded = format!("198.18.0.1, {BALANCER}");
    for (browsers, first_chain, is_a_proxy) in
        [(3, &*forwarded, true), (2, &*forwarded, false), (3, BALANCER, false)]
    {
        let mut site = Site::with_rules(&[SUBNET_TRAP]);
        browse(&mut site, first_chain, 1, 200);
        browse(&mut site, &forwarded, browsers, 200);
        site.take(&probe(&forwarded));
        assert_eq!(site.bans().is_empty(), is_a_proxy, "{browsers} after {first_chain}");
    }
}

#[test]
fn a_scraper_that_drowns_out_the_other_clients_is_never_taken_for_a_proxy() {
    let mut site = Site::with_rules(&[SUBNET_TRAP]);
    for second in 0..7200 {
        site.now = START.after(Duration::from_secs(second));
        if second > 600 {
            site.take(&visit(BALANCER, &format!("{BROWSER}.{second}")));
        }
        if second % 10 == 0 {
            browse(&mut site, &format!("198.18.0.{}", second / 10 % 250), 1, 200);
        }
    }
    assert_eq!(site.engine.protection(site.context().judge).warnings(), [""; 0]);
}

#[test]
fn only_the_web_server_or_googles_front_end_can_say_that_a_peer_is_a_proxy() {
    let mut site = Site::with_rules(&[SUBNET_TRAP]);
    add(&mut site, list("google", Role::TrustedProxy, "35.191.0.0/16"));
    for (chain, verdict) in [
        ("192.0.2.5, 203.0.113.1;proxy", Verdict::Unknown),
        ("192.0.2.5, 203.0.113.2;proxy-protocol", Verdict::Unknown),
        ("192.0.2.5, 203.0.113.3, 35.191.2.3", Verdict::Unknown),
        ("192.0.2.5, 198.51.100.8;proxy", Verdict::Verified),
        ("192.0.2.5, 203.0.113.9", Verdict::Impostor),
        ("192.0.2.5;proxy, 203.0.113.9", Verdict::Impostor),
        ("192.0.2.5, 203.0.113.9, 198.51.100.8;proxy", Verdict::Impostor),
        ("192.0.2.5, 203.0.113.9, 35.191.2.3;proxy-protocol", Verdict::Impostor),
        ("203.0.113.9, 35.191.2.3", Verdict::Impostor),
    ] {
        assert_eq!(site.answer(&visit(chain, "Googlebot")).judgement.verdict, verdict, "{chain}");
    }
    let warnings = |site: &Site| site.engine.protection(site.context().judge).warnings().len();
    assert_eq!(warnings(&site), 3);
    add(&mut site, list("named", Role::TrustedProxy, "203.0.113.0/30"));
    assert_eq!(warnings(&site), 0);
}

#[test]
fn until_a_cdns_list_arrives_whoever_may_be_its_proxy_is_not_accused() {
    let mut site = Site::with_rules(&[SUBNET_TRAP]);
    add(&mut site, missing("cloudfront", Role::Cdn));
    let verdicts = ["192.0.2.5, 203.0.113.7", "203.0.113.7"]
        .map(|chain| site.answer(&visit(chain, "Googlebot")).judgement.verdict);
    assert_eq!(verdicts, [Verdict::Unknown, Verdict::Impostor]);
    site.take(&probe("198.18.0.1, 203.0.113.7"));
    site.take(&probe("203.0.113.9"));
    assert_eq!(site.bans(), "203.0.113.9/32");
}

#[test]
fn a_matching_rule_does_not_bring_a_ban_down_on_a_crawlers_address() {
    let mut site = Site::with_rules(&["name='r', action='limit 100/m'"]);
    site.take(&yandexbot("203.0.113.80"));
    let banned = |address| site.get(&Visit { is_banned: true, ..visit(address, BROWSER) });
    assert_eq!(["203.0.113.80", "203.0.113.81"].map(banned), ["pass", "ban refuses"]);
}
