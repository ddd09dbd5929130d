use std::time::Duration;

use bot_filter_policy::{
    identity::{
        judge::Judge,
        names::{Forward, Names},
        verdict::{
            Evidence, Judgement,
            Verdict::{Exempt, Impostor, Unknown, Verified},
        },
    },
    list::{List, Role},
    list_set::ListSet,
    time::Now,
};

use crate::fixtures::{
    CATALOG, START, confirmed, judge, list, missing, no_name, prefixes, silence, usual_lists,
};

fn judged(judge: Judge, agent: &str, address: &str, names: Option<&Names>) -> Judgement {
    judge.claims(&CATALOG.claims.find(agent.as_bytes()), address.parse().ok(), names)
}

#[test]
fn a_claim_is_an_impostors_only_when_every_method_says_no() {
    let named = |name: &str, forward| Names::Found(vec![(name.into(), forward)]);
    let forward = |forward| named("a.googlebot.com", forward);
    for (agent, address, names, verdict) in [
        ("Googlebot", "192.0.2.5", silence(), Verified),
        ("Googlebot", "203.0.113.9", confirmed("a.googlebot.com"), Verified),
        ("Googlebot", "203.0.113.9", no_name(), Impostor),
        ("Googlebot", "203.0.113.9", forward(Forward::Denies), Impostor),
        ("Googlebot", "203.0.113.9", confirmed("a.example.com"), Impostor),
        ("Googlebot", "203.0.113.9", forward(Forward::NoAnswer), Unknown),
        ("Googlebot", "203.0.113.9", silence(), Unknown),
        ("Baiduspider", "203.0.113.9", named("a.baidu.com", Forward::Denies), Unknown),
        ("Baiduspider", "203.0.113.9", named("a.example.com", Forward::NotAsked), Impostor),
        ("Googlebot", "10.0.0.1", no_name(), Unknown),
        ("Googlebot", "104.16.0.1", no_name(), Unknown),
        ("Googlebot", "198.51.100.8", no_name(), Unknown),
        ("Googlebot", "no address", no_name(), Unknown),
        ("Googlebot", "198.51.100.7", no_name(), Exempt),
        ("GPTBot", "192.0.2.65", silence(), Verified),
        ("GPTBot", "192.0.2.5", silence(), Impostor),
        ("ClaudeBot", "203.0.113.9", no_name(), Unknown),
        ("MJ12bot", "203.0.113.9", no_name(), Unknown),
        ("MJ12bot Googlebot", "203.0.113.9", no_name(), Impostor),
        ("GPTBot Googlebot", "192.0.2.5", no_name(), Verified),
    ] {
        let judgement = judged(judge(&usual_lists(), START), agent, address, Some(&names));
        assert_eq!(judgement.verdict, verdict, "{agent} from {address} with {names:?}");
    }
}

#[test]
fn googles_other_crawlers_borrow_addresses_and_googlebot_keeps_to_its_own() {
    let lists = usual_lists();
    let (common, special) =
        (confirmed("crawl-1.googlebot.com"), confirmed("rate-limited-proxy-1.google.com"));
    for (agent, address, names, verdict) in [
        ("FeedFetcher-Google", "192.0.2.33", no_name(), Verified),
        ("Google-Read-Aloud", "192.0.2.5", no_name(), Verified),
        ("Google-Agent", "192.0.2.33", no_name(), Verified),
        ("Google-Site-Verification", "203.0.113.9", special.clone(), Verified),
        ("Mediapartners-Google", "192.0.2.5", no_name(), Verified),
        ("Mediapartners-Google", "203.0.113.9", common.clone(), Verified),
        ("AdsBot-Google", "203.0.113.9", confirmed("a.gae.googleusercontent.com"), Impostor),
        ("AdsBot-Google", "203.0.113.9", confirmed("google-proxy-1.google.com"), Verified),
        ("Googlebot", "192.0.2.33", no_name(), Impostor),
        ("Googlebot", "203.0.113.9", special.clone(), Impostor),
    ] {
        assert_eq!(
            judged(judge(&lists, START), agent, address, Some(&names)).verdict,
            verdict,
            "{agent}"
        );
    }
    for agent in
        ["AdsBot-Google", "APIs-Google", "Google-Safety", "Google-Read-Aloud", "Google-Agent"]
    {
        for address in ["192.0.2.5", "192.0.2.33", "192.0.2.97", "192.0.2.113"] {
            let verdict = judged(judge(&lists, START), agent, address, Some(&no_name())).verdict;
            assert_eq!(verdict, Verified, "{agent} from {address}");
        }
    }
    for (address, names, owner) in [
        ("192.0.2.5", no_name(), "googlebot"),
        ("203.0.113.9", common, "googlebot"),
        ("192.0.2.33", no_name(), "apis-google"),
        ("203.0.113.9", special, "apis-google"),
    ] {
        let found = judge(&lists, START).owner(&CATALOG, address.parse().unwrap(), Some(&names));
        assert_eq!(found.crawler.unwrap().id, owner, "{address}");
    }
}

#[test]
fn a_miss_in_a_list_that_decides_alone_counts_for_a_quarter_of_an_hour() {
    let lists = usual_lists();
    let after = |minutes| START.after(Duration::from_mins(minutes));
    let miss = |judge, agent| judged(judge, agent, "203.0.113.9", Some(&no_name()));
    let awaits = Evidence::AwaitsList("openai-gptbot".into());
    assert_eq!(miss(judge(&lists, after(15)), "GPTBot").verdict, Impostor);
    assert_eq!(miss(judge(&lists, after(16)), "GPTBot").evidence, awaits);
    // Either clock may show the age, since one can be set and the other stops in a suspend.
    for now in [Now { wall: START.wall, ..after(16) }, Now { wall: after(16).wall, ..START }] {
        assert_eq!(miss(judge(&lists, now), "GPTBot").evidence, awaits);
    }
    let later = judge(&lists, after(600));
    assert_eq!(miss(later, "Googlebot").verdict, Impostor);
    assert_eq!(miss(Judge { uses_dns: false, ..later }, "Googlebot").verdict, Unknown);
    assert_eq!(miss(Judge { refetches: false, ..later }, "GPTBot").verdict, Impostor);
    assert_eq!(miss(judge(&lists, after(48 * 60)), "Googlebot").verdict, Unknown);
}

#[test]
fn a_lists_local_part_counts_before_its_download_and_nobody_is_accused_meanwhile() {
    let lists = ListSet::from(vec![
        list("google-common", Role::Crawler, "192.0.2.0/27"),
        List { local_part: Some(prefixes("203.0.113.9")), ..missing("allow", Role::Allow) },
    ]);
    let verdict =
        |address| judged(judge(&lists, START), "Googlebot", address, Some(&no_name())).verdict;
    assert_eq!([verdict("203.0.113.9"), verdict("203.0.113.8")], [Exempt, Unknown]);
}

#[test]
fn a_copy_that_was_made_a_year_ago_accuses_nobody_unless_its_publisher_or_dns_backs_it() {
    for (days, is_from_its_publisher, uses_dns, verdict, warnings) in [
        (364, false, false, Impostor, 0),
        (365, false, false, Unknown, 1),
        (365, true, false, Impostor, 0),
        (365, false, true, Impostor, 0),
    ] {
        let mut copy = list("bing", Role::Crawler, "192.0.2.0/27");
        copy.snapshot.as_mut().unwrap().created_at =
            Some(START.wall - Duration::from_hours(days * 24));
        std::sync::Arc::make_mut(&mut copy.spec).is_from_its_publisher = is_from_its_publisher;
        let lists = ListSet::from(vec![copy]);
        let judge = Judge { uses_dns, ..judge(&lists, START) };
        let of = |address| judged(judge, "bingbot", address, Some(&no_name())).verdict;
        assert_eq!([of("192.0.2.5"), of("203.0.113.9")], [Verified, verdict], "{days} days");
        assert_eq!(judge.outdated_lists(&CATALOG).len(), warnings);
    }
}
